"""A density's samples beside the data, by column or by pair of columns."""

from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._columns.codec import Codec
from .._columns.encoder import Encoder
from .._estimators.base import BaseDensity
from .._statistics.evidence import MISSING, Evidence
from ._arguments import ANY_DENSITY, check_axes, check_fitted, check_limit
from ._canvas import FAINT, PLAIN, import_pyplot
from ._draws import encoded_draws
from ._names import column_name, one_line, shorten

if TYPE_CHECKING:
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis

_DATA, _MODEL = "#b8c4d0", "#d9480f"
_PANELS_ACROSS, _MOST_BARS, _MOST_LABELS, _MOST_POINTS = 4, 40, 12, 1500
_TAIL = 0.002  # The share of the data that is left out at each end, so that the rest can be seen.


class _Scale(NamedTuple):
    """One column laid along an axis. A cell that is not shown is NaN."""

    name: str
    data: np.ndarray
    drawn: np.ndarray
    edges: np.ndarray  # of the bars
    ticks: dict[Any, str] | None  # None leaves them to matplotlib
    is_number: bool


def plot_marginals(
    density: BaseDensity,
    X: Any,
    columns: Sequence[Hashable] | None = None,
    *,
    max_columns: int | None = 12,
    ax: Axes | Sequence[Axes] | np.ndarray | None = None,
) -> np.ndarray:
    """Draw the model against the data, with a panel for each column or pair of columns.

    The model is shown by samples, which are the same at each call.

    Parameters
    ----------
    density : TreeMixtureDensity, RPTDensity or EnsembleDensity
        A fitted density.
    X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
        The rows to compare with, which are best held out from fitting.
    columns : list, default=None
        Each entry is a column, for a histogram, or a tuple of two, for a scatter plot. By default,
        the first columns of the table.
    max_columns : int or None, default=12
        The most columns to draw by default.
    ax : matplotlib Axes or sequence of Axes, default=None
        One for each panel. By default, a new figure.

    Returns
    -------
    axes : ndarray of Axes
        One for each panel.
    """
    pyplot = import_pyplot("plot_marginals")
    check_fitted(density, BaseDensity, ANY_DENSITY)
    encoder, limit = density._encoder, check_limit("max_columns", max_columns)
    panels = _read_panels(encoder, columns, limit)
    data = encoder.encode(density._read(X), False, with_numbers=True).evidence
    drawn = encoded_draws(density)

    if ax is None:
        across = min(len(panels), _PANELS_ACROSS)
        down = -(-len(panels) // across)
        figure = pyplot.figure(figsize=(3.2 * across, 2.7 * down + 0.3), layout="constrained")
        ax = [figure.add_subplot(down, across, place + 1) for place in range(len(panels))]
        if columns is None and len(panels) < len(encoder.codecs):
            note = f"The first {len(panels):,} of {len(encoder.codecs):,} columns"
            figure.supxlabel(note, fontsize=9, style="italic", color=FAINT)
    axes = check_axes(ax, len(panels), "panel")
    for panel, positions in zip(axes, panels, strict=True):
        scales = [_scale_of(encoder, position, data, drawn) for position in positions]
        (_draw_shares if len(scales) == 1 else _draw_points)(panel, *scales)
        panel.spines[["top", "right"]].set_visible(False)
    axes[0].legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=2, frameon=False, fontsize=9)
    return axes


def _read_panels(encoder: Encoder, columns: Any, limit: int) -> list[list[int]]:
    if columns is None:
        return [[position] for position in range(min(limit, len(encoder.codecs)))]
    panels = []
    entries: Any = columns if isinstance(columns, list | range) else [columns]
    for entry in entries:
        is_pair = isinstance(entry, tuple | list) and entry not in (encoder.layout.names or ())
        panels.append(
            [encoder.position(each, "columns") for each in (entry if is_pair else [entry])]
        )
    if not panels or any(len(panel) not in (1, 2) for panel in panels):
        raise ValueError(f"columns must list columns, or pairs of them; got {columns!r}.")
    return panels


def _scale_of(encoder: Encoder, position: int, data: Evidence, drawn: Evidence) -> _Scale:
    codec, name = encoder.codecs[position], shorten(column_name(encoder, position), 32)
    if (
        codec.core.line is None
        or data.numbers is None
        or drawn.numbers is None
        or codec.axis is None
    ):
        return _scale_of_labels(codec, name, data.states[position], drawn.states[position])
    both = [each.positions[each.lines(position)] for each in (data.numbers, drawn.numbers)]
    seen, made = (np.where(np.isfinite(each), each, np.nan) for each in both)
    low, high = np.nanquantile(made if np.isnan(seen).all() else seen, [_TAIL, 1 - _TAIL])
    width = np.ceil((high - low + 1) / _MOST_BARS)  # in whole steps, or the bars would be uneven
    edges = np.floor(low) - 0.5 + width * np.arange((high - np.floor(low) + 0.5) // width + 2)
    if codec.kind == "date":
        places = np.linspace(low, high, 3).round()
        dates = codec.conform(codec.values_at(places)).levels
        ticks = {at: str(date).replace("T", " ") for at, date in zip(places, dates, strict=True)}
        return _Scale(name, seen, made, edges, ticks, True)
    seen, made, edges = (codec.core.means_at(each).levels for each in (seen, made, edges))
    return _Scale(name, seen, made, edges, None, True)


def _scale_of_labels(codec: Codec, name: str, seen: np.ndarray, made: np.ndarray) -> _Scale:
    shown = np.arange(codec.n_states)
    if len(shown) > _MOST_LABELS and not codec.n_bins:
        shown = np.argsort(-np.bincount(seen, minlength=MISSING)[shown], kind="stable")[
            :_MOST_LABELS
        ]
        name = f"{name} ({_MOST_LABELS} commonest of {codec.n_states})"
    places = np.full(MISSING + 1, -1.0)  # The others count, but lie outside the panel.
    places[shown], places[MISSING], names = np.arange(len(shown)), np.nan, codec.state_names()
    ticks = {place: shorten(one_line(names[state]), 16) for place, state in enumerate(shown)}
    return _Scale(name, places[seen], places[made], np.arange(len(shown) + 1) - 0.5, ticks, False)


def _draw_shares(ax: Axes, scale: _Scale) -> None:
    seen, made = (
        np.histogram(cells[~np.isnan(cells)], scale.edges)[0] / max(np.sum(~np.isnan(cells)), 1)
        for cells in (scale.data, scale.drawn)
    )
    if scale.is_number:
        ax.stairs(seen, scale.edges, fill=True, color=_DATA, label="data")
        ax.stairs(made, scale.edges, color=_MODEL, lw=1.4, label="model")
    else:
        ax.bar(np.arange(len(seen)), seen, color=_DATA, label="data")
        ax.plot(made, "D", color=_MODEL, markersize=3.5, label="model")
    ax.set_ylabel("share", fontsize=9)
    _label(ax.xaxis, scale)


def _draw_points(ax: Axes, across: _Scale, up: _Scale) -> None:
    rng, n_points = np.random.default_rng(0), min(len(across.data), len(across.drawn), _MOST_POINTS)
    for label, colour, cells in (
        ("data", FAINT, (across.data, up.data)),
        ("model", _MODEL, (across.drawn, up.drawn)),
    ):
        rows = rng.choice(len(cells[0]), n_points, replace=False)
        x, y = (
            each[rows] + rng.uniform(-0.35, 0.35, n_points) * (not scale.is_number)
            for each, scale in zip(cells, (across, up), strict=True)
        )
        ax.scatter(x, y, s=6, color=colour, alpha=0.4, linewidths=0, label=label)
    ax.set(xlim=across.edges[[0, -1]], ylim=up.edges[[0, -1]])
    _label(ax.xaxis, across)
    _label(ax.yaxis, up)


def _label(axis: Axis, scale: _Scale) -> None:
    axis.set_label_text(scale.name, **PLAIN)
    axis.set_tick_params(labelsize=8)
    if scale.ticks is not None:
        is_crowded = axis is axis.axes.xaxis and sum(map(len, scale.ticks.values())) > 30
        slant: Any = (
            {"rotation": 35, "ha": "right", "rotation_mode": "anchor"} if is_crowded else {}
        )
        axis.set_ticks(list(scale.ticks), list(scale.ticks.values()), **PLAIN, **slant)
