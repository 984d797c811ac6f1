"""Likelihood as a mixture is learned, and as it grows."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._estimators.tree_mixture import TreeMixtureDensity
from ._arguments import check_fitted
from ._canvas import FAINT, PLAIN, import_pyplot
from ._names import one_line

if TYPE_CHECKING:
    from matplotlib.axes import Axes

type Mixtures = TreeMixtureDensity | Mapping[Any, TreeMixtureDensity]

_MOST_MARKERS = 40


def plot_em_history(density: Mixtures, *, ax: Axes | None = None) -> Axes:
    """Draw EM's objective after each iteration.

    That is ``lower_bounds_``: the training log-likelihood, with the prior and the edge penalties.

    Parameters
    ----------
    density : TreeMixtureDensity or dict
        A mixture fitted with ``strategy="em"``, or several by the names for the legend.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that hold the curves.
    """
    curves = [mixture.lower_bounds_.tolist() for mixture in _mixtures(density)]
    if not all(curves):
        raise ValueError("Only a mixture fitted with strategy='em' has iterations to plot.")
    ax = _draw(density, curves, ax, "plot_em_history")
    ax.set(xlabel="EM iteration", ylabel="Penalised log-likelihood (nats a row)")
    if max(map(len, curves)) == 1:
        reasons = sorted(set(map(_why_one_step, _mixtures(density))))
        note = "\n".join(["EM took a single step, so there is no curve:", *reasons])
        ax.text(0.5, 0.96, note, transform=ax.transAxes, ha="center", va="top", color=FAINT)
        for [objective] in curves:
            ax.annotate(f"{objective:.4g}", (1, objective), (6, -3), textcoords="offset points")
        ax.margins(y=0.5)
    return ax


def plot_staged_score(density: Mixtures, X: Any, *, ax: Axes | None = None) -> Axes:
    """Draw the score of the first tree, of the first two, and so on.

    Parameters
    ----------
    density : TreeMixtureDensity or dict
        A fitted mixture, or several by the names for the legend.
    X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
        The rows to score, which are best held out from fitting.
    ax : matplotlib Axes, default=None
        Where to draw. By default, a new figure.

    Returns
    -------
    ax : matplotlib Axes
        The axes that hold the curves.
    """
    curves = [list(mixture.staged_score(X)) for mixture in _mixtures(density)]
    ax = _draw(density, curves, ax, "plot_staged_score")
    ax.set(xlabel="Number of trees", ylabel="Log-likelihood (nats a row)")
    return ax


def _why_one_step(mixture: TreeMixtureDensity) -> str:
    if mixture.n_components_ == 1:
        return "one component needs no more."
    if mixture.max_iter == 1:
        return "max_iter is 1."
    if mixture.max_iter == "auto":
        return "more gained nothing; set max_iter and tol to see them."
    return "it gained less than tol."


def _mixtures(density: Mixtures) -> list[TreeMixtureDensity]:
    mixtures = list(density.values()) if isinstance(density, Mapping) else [density]
    if not mixtures:
        raise ValueError("density is an empty dict: give at least one mixture.")
    for mixture in mixtures:
        check_fitted(mixture, TreeMixtureDensity)
    return mixtures


def _draw(
    density: Mixtures, curves: Sequence[list[float]], ax: Axes | None, needed_by: str
) -> Axes:
    pyplot = import_pyplot(needed_by)
    from matplotlib.ticker import MaxNLocator

    if ax is None:
        ax = pyplot.subplots(figsize=(6, 4), layout="constrained")[1]
    lines: list[Any] = []
    for curve in curves:
        marker = "o" if len(curve) <= _MOST_MARKERS else ""
        lines += ax.plot(np.arange(1, len(curve) + 1), curve, marker=marker, markersize=3.5)
    ax.xaxis.set_major_locator(MaxNLocator(integer=True, min_n_ticks=1, steps=[1, 2, 5, 10]))
    ax.grid(alpha=0.3)
    if n_impossible := np.isinf(np.concatenate(curves)).sum():
        note = f"Not drawn: {n_impossible:,} at -inf, where a row has probability 0"
        ax.set_title(note, loc="right", fontsize=9, style="italic", color=FAINT)
    if isinstance(density, Mapping):
        # The names go in afterwards, since a legend drops those that start with an underscore.
        legend = ax.legend(lines, ["name"] * len(lines))
        for line, text, name in zip(lines, legend.get_texts(), density, strict=True):
            line.set_label(one_line(name))
            text.set(text=one_line(name), **PLAIN)
    return ax
