"""What a diagram or an export shows of a model, whatever the medium."""

from typing import NamedTuple

FILLS = {
    "column": "#e3eefa",
    "Split": "#fdd9a8",
    "List": "#cde9d3",
    "Potential": "#d5e5f7",
    "Value": "#e8dcf3",
    "elsewhere": "#ffffff",
}


class Item(NamedTuple):
    parent: int  # an earlier item, or -1
    kind: str  # a key of FILLS; "elsewhere" stands for nodes that are shared or left out
    text: str
    branch: str = ""  # the label of the edge from the parent
    strength: float | None = None  # that edge's mutual information


class Outline(NamedTuple):
    items: list[Item]
    title: str
    note: str  # what was left out

    def children(self) -> dict[int, list[int]]:
        """The items below each item. The roots are below -1."""
        below: dict[int, list[int]] = {place: [] for place in range(-1, len(self.items))}
        for place, item in enumerate(self.items):
            below[item.parent].append(place)
        return below

    def shares(self) -> list[float]:
        """The strength of each item's edge, as a share of the strongest."""
        strengths = [item.strength or 0.0 for item in self.items]
        # The floor keeps rounding error from looking like a strong edge.
        strongest = max(*strengths, 1e-6)
        return [strength / strongest for strength in strengths]
