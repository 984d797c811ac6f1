"""What `Node.to_text` says of each node."""

from collections import Counter
from itertools import islice

from .._runtime.indenting import indented_lines
from ._bare_nodes import Node, Potential, Split, Value, bottom_up

_MOST_CELLS_SHOWN = 8


def to_text(root: Node, max_lines: int | None) -> str:
    n_parents = Counter(child for node in bottom_up(root) for _, child in _labelled_children(node))
    tags: dict[Node, int] = {}

    def read(branch: tuple[str, Node]) -> tuple[str, list[tuple[str, Node]]]:
        label, node = branch
        if node in tags:
            return f"{label}same as #{tags[node]}", []
        if n_parents[node] > 1 and not isinstance(node, Value):
            tags[node] = len(tags) + 1
            label += f"#{tags[node]} "
        return label + _describe(node), _labelled_children(node)

    lines = indented_lines([("", root)], read)
    shown = list(islice(lines, max_lines))
    return "\n".join(shown if next(lines, None) is None else [*shown, "..."])


def _labelled_children(node: Node) -> list[tuple[str, Node]]:
    if isinstance(node, Split):
        branches = node.branches().items()
        return [(", ".join(map(str, states)) + ": ", child) for child, states in branches]
    return [("", child) for child in node.children]


def _describe(node: Node) -> str:
    if isinstance(node, Value):
        return f"Value {node.number:.4g}" if node._fits_float else f"Value e^{node.log_number:.6g}"
    if isinstance(node, Potential):
        names = ", ".join(map(repr, node.axes))
        if node.table.size > _MOST_CELLS_SHOWN:
            return f"Potential ({names}) of shape {node.table.shape}"
        cells = " ".join(f"{cell:.4g}" for cell in node.table.flat)
        return f"Potential ({names}) [{cells}]"
    return f"Split {node.variable!r}" if isinstance(node, Split) else "List"
