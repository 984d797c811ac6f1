"""Where the boxes of a forest go, so that none overlap."""

from typing import NamedTuple

import numpy as np

from ._outline import Outline

_LEVEL_GAPS = (32.0, 16.0)  # rightward, downward
_SIBLING_GAP = 7.0


class Layout(NamedTuple):
    """Positions in points from the top left corner, each of shape (n_items, 2)."""

    centres: np.ndarray
    labels: np.ndarray  # the middle of the label of the edge from the parent
    entries: np.ndarray  # where that edge stops bending
    exits: np.ndarray  # where the edges to the children start to bend
    size: np.ndarray  # (2,) of the whole
    axis: int  # along which the levels follow each other


def lay_out(outline: Outline, boxes: np.ndarray, labels: np.ndarray, axis: int) -> Layout:
    """Lay out boxes and edge labels of these widths and heights: rightward (0) or downward (1)."""
    parents = [item.parent for item in outline.items]
    children = outline.children()
    depth = np.zeros(len(parents), int)
    for place, parent in enumerate(parents):
        depth[place] = depth[parent] + 1 if parent >= 0 else 0

    box_room, label_room = np.zeros((2, depth.max() + 1))
    # Only boxes with children hold the next level back: nothing lies beyond the others.
    inner = np.array([bool(children[place]) for place in range(len(parents))])
    np.maximum.at(box_room, depth[inner], boxes[inner, axis])
    np.maximum.at(label_room, depth, labels[:, axis])
    level_end = np.cumsum(label_room + box_room + _LEVEL_GAPS[axis]) - _LEVEL_GAPS[axis]
    box_start = (level_end - box_room)[depth]

    span = np.maximum(boxes, labels)[:, 1 - axis] + _SIBLING_GAP
    for place in reversed(range(len(parents))):
        span[place] = max(span[place], span[children[place]].sum())
    breadth = span[children[-1]].sum()
    across = np.empty(len(parents))
    for place, below in children.items():
        middle = across[place] if place >= 0 else breadth / 2
        across[below] = middle - span[below].sum() / 2 + np.cumsum(span[below]) - span[below] / 2

    order = [axis, 1 - axis]

    def points(along: np.ndarray) -> np.ndarray:
        return np.column_stack((along, across))[:, order]

    return Layout(
        centres=points(box_start + boxes[:, axis] / 2),
        labels=points(box_start - label_room[depth] / 2),
        entries=points(box_start - label_room[depth]),
        exits=points(level_end[depth]),
        size=np.array([(box_start + boxes[:, axis]).max(), breadth])[order],
        axis=axis,
    )
