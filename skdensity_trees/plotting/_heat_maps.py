"""A mixture's edges beside the mutual information of the data."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from .._estimators.tree_mixture import TreeMixtureDensity
from .._statistics.bitsets import pack, weigh
from .._statistics.information import information_matrix, prepare_pairs
from .._statistics.rows import Rows
from ._arguments import check_axes, check_fitted, check_limit
from ._canvas import PLAIN, import_pyplot
from ._edges import Edge, strongest_columns
from ._names import column_name, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_TICKS = 50


def plot_edge_counts(
    density: TreeMixtureDensity,
    X: Any = None,
    *,
    max_columns: int | None = 30,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw how many trees hold each edge, beside the mutual information in the data.

    Parameters
    ----------
    density : TreeMixtureDensity
        A fitted mixture.
    X : array-like, dataframe or sparse matrix of shape (n_samples, n_features), default=None
        Rows whose mutual information is measured, over the model's labels and bins. Without
        them, only the counts are drawn.
    max_columns : int or None, default=30
        The most columns to draw. Those around the commonest edges are kept.
    ax : matplotlib Axes or sequence of Axes, default=None
        One for each heat map. By default, a new figure.

    Returns
    -------
    axes : ndarray of Axes
        The counts, and then the information if X is given.
    """
    pyplot = import_pyplot("plot_edge_counts")
    from matplotlib.ticker import MaxNLocator

    check_fitted(density, TreeMixtureDensity)
    counts, n_columns = density.edge_counts_, density.n_features_in_
    cells = counts.tocoo()
    edges = list(
        map(Edge, cells.row.tolist(), cells.col.tolist(), cells.data.tolist(), strict=True)
    )
    shown = strongest_columns(edges, n_columns, check_limit("max_columns", max_columns, 2))
    panels = [
        (f"Trees with the edge, of {density.n_components_:,}", counts[shown][:, shown].toarray())
    ]
    if X is not None:
        panels.append(("Mutual information in the data (nats)", _information(density, X, shown)))

    names = [shorten(column_name(density._encoder, column), 28) for column in shown]
    if ax is None:
        side = 3 + 0.06 * min(len(shown), _MOST_TICKS) + 0.06 * max(map(len, names))
        size = ((side + 0.8) * len(panels), side + 0.3)
        ax = pyplot.subplots(1, len(panels), figsize=size, layout="constrained")[1]
    axes = check_axes(ax, len(panels), "map")

    colours = pyplot.get_cmap("Blues").with_extremes(bad="#e4e7eb")
    step = -(-len(shown) // _MOST_TICKS)
    ticks = range(0, len(shown), step)
    font = {"fontsize": 9 if len(ticks) <= 20 else 7, **PLAIN}
    for panel, (title, matrix) in zip(axes, panels, strict=True):
        off_diagonal = np.ma.array(matrix, mask=np.eye(len(shown), dtype=bool))
        image = panel.imshow(off_diagonal, cmap=colours, vmin=0, vmax=matrix.max() or 1)
        scale = MaxNLocator(5, integer=matrix.dtype.kind == "i", steps=[1, 2, 5, 10])
        panel.figure.colorbar(image, cax=panel.inset_axes((1.03, 0, 0.04, 1)), ticks=scale)
        panel.set_title(title, fontsize=11)
        panel.set_xticks(ticks, names[::step], rotation=90, **font)
        panel.set_yticks(ticks, names[::step], **font)
        panel.tick_params(length=0)
        if len(shown) < n_columns:
            note = f"{len(shown):,} of {n_columns:,} columns, around the commonest edges"
            panel.set_xlabel(note, style="italic", fontsize=9)
    return axes


def _information(density: TreeMixtureDensity, X: Any, columns: list[int]) -> np.ndarray:
    states = density._over_blocks(X, lambda rows: rows.evidence.states[columns].T)
    weights = np.ones(len(states))
    bitsets = pack(
        Rows(np.ascontiguousarray(states.T), weights, density._circuit.n_states[columns])
    )
    return information_matrix(prepare_pairs(bitsets, weigh(bitsets, weights)))
