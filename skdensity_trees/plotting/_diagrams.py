"""Trees as boxes and lines."""

from typing import TYPE_CHECKING

import numpy as np

from .. import rpt
from .._estimators.base import BaseDensity
from .._estimators.rpt_density import RPTDensity
from .._estimators.tree_mixture import TreeMixtureDensity
from ._arguments import ANY_DENSITY, check_component, check_fitted, check_limit
from ._canvas import FAINT, INK, PLAIN, import_pyplot
from ._draws import strongest_forest
from ._layout import Layout, lay_out
from ._names import shorten
from ._outline import FILLS, Outline
from ._rpt_outline import outline_rpt
from ._tree_outline import outline_forest, outline_tree

if TYPE_CHECKING:
    from matplotlib.axes import Axes

# Lengths are in points, before the drawing is scaled to its axes.
_FONT, _SMALL_FONT, _MARGIN = 10.0, 8.5, 8.0
_PAGE = np.array([720.0, 540.0])
_MOST_INCHES = 40
_RPT_KINDS = ("Split", "List", "Potential", "Value")


def plot_tree(
    density: TreeMixtureDensity,
    component: int | None = None,
    *,
    max_columns: int | None = 30,
    ax: Axes | None = None,
) -> Axes:
    """Draw one tree, with the strength of each edge.

    An edge's label and width give the mutual information of its two columns under that tree.
    Edges have no direction, and the tree is drawn from its centre.

    Parameters
    ----------
    density : TreeMixtureDensity
        A fitted mixture, or a single tree.
    component : int, default=None
        The tree's position in ``weights_``. By default, the heaviest.
    max_columns : int or None, default=30
        The most columns to draw. Those around the strongest edges are kept.
    ax : matplotlib Axes, default=None
        Where to draw; the text shrinks to fit. By default, a new figure of the right size.

    Returns
    -------
    ax : matplotlib Axes
        The axes that hold the drawing.
    """
    check_fitted(density, TreeMixtureDensity, "a TreeMixtureDensity (plot_dependencies takes any)")
    limit = check_limit("max_columns", max_columns, 2)
    return _draw(outline_tree(density, check_component(density, component), limit), ax, "plot_tree")


def plot_dependencies(
    density: BaseDensity, *, max_columns: int | None = 30, ax: Axes | None = None
) -> Axes:
    """Draw the strongest links between columns under any density, as a tree.

    An edge's label and width give the mutual information of its two columns, over their labels
    and bins. It is measured on samples, which are the same at each call. A column that depends on
    no other stands alone.

    Parameters
    ----------
    density : TreeMixtureDensity, RPTDensity or EnsembleDensity
        A fitted density.
    max_columns : int or None, default=30
        The most columns to draw. Those around the strongest edges are kept.
    ax : matplotlib Axes, default=None
        Where to draw; the text shrinks to fit. By default, a new figure of the right size.

    Returns
    -------
    ax : matplotlib Axes
        The axes that hold the drawing.
    """
    check_fitted(density, BaseDensity, ANY_DENSITY)
    limit = check_limit("max_columns", max_columns, 2)
    outline = outline_forest(strongest_forest(density), density._encoder, "Strongest links", limit)
    return _draw(outline, ax, "plot_dependencies")


def plot_rpt(
    tree: RPTDensity | rpt.Node, *, max_nodes: int | None = 30, ax: Axes | None = None
) -> Axes:
    """Draw a recursive probability tree, with a colour for each kind of node.

    A table shows its probabilities if four of them tell all.

    Parameters
    ----------
    tree : RPTDensity or rpt.Node
        A fitted density, whose branches show its labels and ranges, or a node, whose branches
        show the positions of states.
    max_nodes : int or None, default=30
        The most nodes to draw. Those nearest the root are kept, and each cut is marked.
    ax : matplotlib Axes, default=None
        Where to draw; the text shrinks to fit. By default, a new figure of the right size.

    Returns
    -------
    ax : matplotlib Axes
        The axes that hold the drawing.
    """
    return _draw(outline_rpt(tree, check_limit("max_nodes", max_nodes)), ax, "plot_rpt")


def _draw(outline: Outline, ax: Axes | None, needed_by: str) -> Axes:
    pyplot = import_pyplot(needed_by)
    texts = [
        f"×{item.text}" if item.kind == "List" else shorten(item.text, 120)
        for item in outline.items
    ]
    branches = [shorten(item.branch, 36) for item in outline.items]
    boxes, labels = _measure(texts, _FONT), _measure(branches, _SMALL_FONT)
    has_legend = outline.items[0].kind != "column"
    footer = 20.0 * has_legend + 16.0 * bool(outline.note)
    least_width = _measure([outline.title, outline.note], _FONT)[:, 0].max() + 100 * has_legend

    def extent(layout: Layout) -> np.ndarray:
        return np.maximum(layout.size + np.array([0, footer]), [least_width, 0]) + 2 * _MARGIN

    room = _PAGE if ax is None else np.array(ax.bbox.size) * 72 / ax.figure.dpi
    layouts = [lay_out(outline, boxes, labels, axis) for axis in (0, 1)]
    layout = min(layouts, key=lambda layout: max(*(extent(layout) / room), 1.0))
    size = extent(layout)
    if ax is None:
        room, title_room = size * min(1.0, _MOST_INCHES * 72 / size.max()), 28
        figure = pyplot.figure(figsize=(room[0] / 72, (room[1] + title_room) / 72))
        ax = figure.add_axes((0, 0, 1, room[1] / (room[1] + title_room)))
    scale = min(*(room / size), 1.2)
    middle, half = (layout.size + np.array([0, footer])) / 2, room / scale / 2
    ax.set_xlim(middle[0] - half[0], middle[0] + half[0])
    ax.set_ylim(middle[1] + half[1], middle[1] - half[1])
    ax.set_axis_off()
    ax.set_title(outline.title, fontsize=max(11 * scale, 8), color=INK)

    _draw_edges(ax, outline, layout, scale)
    centred = {"ha": "center", "va": "center", **PLAIN}
    for place, item in enumerate(outline.items):
        colour = FAINT if item.kind == "elsewhere" else INK
        box = {"boxstyle": "round,pad=0.4", "fc": FILLS[item.kind], "ec": FAINT, "lw": 0.7 * scale}
        box["ls"] = ":" if item.kind == "elsewhere" else "-"
        x, y = layout.centres[place]
        ax.text(x, y, texts[place], size=_FONT * scale, color=colour, bbox=box, **centred)
        if item.branch:
            box = {"boxstyle": "round,pad=0.15", "fc": "white", "ec": "none"}
            x, y = layout.labels[place]
            ax.text(x, y, branches[place], size=_SMALL_FONT * scale, color=INK, bbox=box, **centred)
    if outline.note:
        y = layout.size[1] + 10
        ax.text(middle[0], y, outline.note, size=9 * scale, color=FAINT, style="italic", **centred)
    if has_legend:
        _draw_legend(ax, scale)
    return ax


def _measure(texts: list[str], font_size: float) -> np.ndarray:
    """The width and height of the box around each text; 0 if there is no text."""
    from matplotlib.font_manager import FontProperties
    from matplotlib.textpath import text_to_path

    font, sizes = FontProperties(size=font_size), np.zeros((len(texts), 2))
    for place, text in enumerate(texts):
        if text:
            width = text_to_path.get_text_width_height_descent(text, font, ismath=False)[0]
            sizes[place] = 1.03 * width + 1.4 * font_size, 1.9 * font_size
    return sizes


def _draw_edges(ax: Axes, outline: Outline, layout: Layout, scale: float) -> None:
    from matplotlib import colormaps
    from matplotlib.patches import PathPatch
    from matplotlib.path import Path

    codes = [Path.MOVETO, Path.LINETO, *[Path.CURVE4] * 3, Path.LINETO]
    for place, (item, share) in enumerate(zip(outline.items, outline.shares(), strict=True)):
        if item.parent < 0:
            continue
        start, end = layout.exits[item.parent], layout.entries[place]
        bend = np.eye(2)[layout.axis] * (end - start) / 2
        points = [layout.centres[item.parent], start, start + bend, end - bend, end]
        path = Path(np.array([*points, layout.centres[place]]), codes)
        colour = "#9aa5b1" if item.strength is None else colormaps["Blues"](0.35 + 0.55 * share)
        ax.add_patch(PathPatch(path, fill=False, edgecolor=colour, lw=(1 + 4.5 * share**2) * scale))


def _draw_legend(ax: Axes, scale: float) -> None:
    from matplotlib.patches import Patch

    names = {"List": "List (product)"}
    handles = [Patch(fc=FILLS[k], ec=FAINT, lw=0.7, label=names.get(k, k)) for k in _RPT_KINDS]
    ax.legend(
        handles=handles,
        loc="lower center",
        ncols=len(handles),
        frameon=False,
        fontsize=_SMALL_FONT * scale,
        columnspacing=1.2,
        handlelength=1.2,
    )
