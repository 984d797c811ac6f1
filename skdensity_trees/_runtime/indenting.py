"""Trees as indented text."""

from collections.abc import Callable, Iterator, Sequence


def indented_lines[Node](
    roots: Sequence[Node], read: Callable[[Node], tuple[str, Sequence[Node]]]
) -> Iterator[str]:
    """A line for each node, depth first. `read` gives its text and its children, when needed."""
    pending = [(0, root) for root in reversed(roots)]
    while pending:
        depth, node = pending.pop()
        text, children = read(node)
        yield "  " * depth + text
        pending.extend((depth + 1, child) for child in reversed(children))
