"""Models as indented text and as Graphviz source."""

from collections.abc import Iterator

import numpy as np

from .. import rpt
from .._estimators.rpt_density import RPTDensity
from .._estimators.tree_mixture import TreeMixtureDensity
from .._runtime.indenting import indented_lines
from ._arguments import check_fitted, check_limit
from ._outline import FILLS, Item, Outline
from ._rpt_outline import outline_rpt
from ._tree_outline import outline_tree

type Exportable = TreeMixtureDensity | RPTDensity | rpt.Node

# Graphviz reads backslash escapes and HTML entities even within quotes.
_DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})


def export_text(
    model: Exportable, *, max_nodes: int | None = 100, max_trees: int | None = 5
) -> str:
    """Write a tree, a mixture or an RPT as indented text.

    Parameters
    ----------
    model : TreeMixtureDensity, RPTDensity or rpt.Node
        A fitted density, or a node.
    max_nodes : int or None, default=100
        The most columns of each tree, or nodes of an RPT.
    max_trees : int or None, default=5
        The most trees of a mixture. The heaviest come first.

    Returns
    -------
    text : str
        A node to a line. It says what was left out.

    Examples
    --------
    >>> from skdensity_trees import TreeMixtureDensity
    >>> X = [["rain", "wet"], ["sun", "dry"]] * 5
    >>> print(export_text(TreeMixtureDensity(strategy="chow_liu", smoothing=0).fit(X)))
    Tree, with mutual information in nats
    x1
      x0 (0.69)
    """
    outlines, note = _outlines(model, max_nodes, max_trees)
    return "\n\n".join(filter(None, [*map(_text, outlines), note]))


def export_graphviz(
    model: Exportable, *, max_nodes: int | None = 100, max_trees: int | None = 5
) -> str:
    """Write a tree, a mixture or an RPT in Graphviz's DOT language.

    Parameters
    ----------
    model : TreeMixtureDensity, RPTDensity or rpt.Node
        A fitted density, or a node.
    max_nodes : int or None, default=100
        The most columns of each tree, or nodes of an RPT.
    max_trees : int or None, default=5
        The most trees of a mixture. The heaviest are kept.

    Returns
    -------
    source : str
        Save it as UTF-8, and render it with ``dot -Tsvg``. It says what was left out.
    """
    outlines, note = _outlines(model, max_nodes, max_trees)
    lines = [
        "graph model {",
        f'  graph [rankdir=LR, fontname="Helvetica", nodesep=0.15, label={_quote(note)}];',
        '  node [shape=box, style="rounded,filled", fontname="Helvetica", height=0.3];',
        '  edge [color="#5b87b5", fontname="Helvetica", fontsize=11];',
    ]
    for number, outline in enumerate(outlines):
        lines += _dot_lines(outline, number)
    return "\n".join([*lines, "}", ""])


def _outlines(
    model: Exportable, max_nodes: int | None, max_trees: int | None
) -> tuple[list[Outline], str]:
    """An outline for each tree, and a note on the trees that have none."""
    n_nodes, n_trees = check_limit("max_nodes", max_nodes), check_limit("max_trees", max_trees)
    if isinstance(model, RPTDensity | rpt.Node):
        return [outline_rpt(model, n_nodes)], ""
    check_fitted(model, TreeMixtureDensity, "a TreeMixtureDensity, an RPTDensity or an rpt node")
    shown = np.argsort(-model.weights_, kind="stable")[:n_trees].tolist()
    note = (
        f"Showing the {len(shown):,} heaviest of {model.n_components_:,} trees, "
        f"with {model.weights_[shown].sum():.0%} of the weight"
    )
    outlines = [outline_tree(model, component, n_nodes) for component in shown]
    return outlines, note if len(shown) < model.n_components_ else ""


def _describe(item: Item) -> str:
    if item.kind in ("column", "elsewhere"):
        return item.text
    return f"{item.kind} {item.text}" if item.text else item.kind


def _text(outline: Outline) -> str:
    children = outline.children()

    def read(place: int) -> tuple[str, list[int]]:
        item = outline.items[place]
        line = _describe(item)
        if item.branch:
            line = f"{item.branch}: {line}" if item.strength is None else f"{line} ({item.branch})"
        return line, children[place]

    return "\n".join([outline.title, *indented_lines(children[-1], read), outline.note]).rstrip(
        "\n"
    )


def _dot_lines(outline: Outline, number: int) -> Iterator[str]:
    yield f"  subgraph cluster_{number} {{"
    yield f'    graph [label={_quote(outline.title, outline.note)}, color="#cbd2d9"];'
    for place, (item, share) in enumerate(zip(outline.items, outline.shares(), strict=True)):
        node = f"n{number}_{place}"
        yield f'    {node} [label={_quote(_describe(item))}, fillcolor="{FILLS[item.kind]}"];'
        if item.parent >= 0:
            style = f"label={_quote(item.branch)}, penwidth={1 + 4 * share:.2f}"
            yield f"    n{number}_{item.parent} -- {node} [{style}];"
    yield "  }"


def _quote(*lines: str) -> str:
    return '"' + "\\n".join(line.translate(_DOT_ESCAPES) for line in lines if line) + '"'
