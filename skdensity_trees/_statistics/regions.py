"""Sets of values, as a set or a range in a question picks them out."""

from typing import NamedTuple

import numpy as np

from .cell_numbers import ABSENT


class Region(NamedTuple):
    """Disjoint, ascending spans of positions. Each holds its low end and not its high one.

    The position of a label is its place among the column's categories.
    """

    lows: np.ndarray
    highs: np.ndarray
    absent: bool = False  # whether it holds a missing cell, where that is a state

    @classmethod
    def between(cls, low: float, high: float) -> Region:
        return cls(*np.array([[low], [high]])[:, : int(low < high)])

    @classmethod
    def around(cls, positions: np.ndarray) -> Region:
        """One step about each position."""
        positions = np.unique(positions)
        starts_run = np.diff(positions, prepend=-np.inf) > 1
        return cls(positions[starts_run] - 0.5, positions[np.roll(starts_run, -1)] + 0.5)

    @classmethod
    def unite(cls, spans: np.ndarray, absent: bool) -> Region:
        """Return the union of `spans`, of shape (2, n_spans), which may overlap."""
        lows, highs = np.sort(spans, axis=1)
        is_start = np.append(True, lows[1:] > highs[:-1])[: len(lows)]
        return cls(lows[is_start], highs[np.roll(is_start, -1)], absent)

    @property
    def spans(self) -> np.ndarray:
        return np.array([self.lows, self.highs])

    @property
    def is_empty(self) -> bool:
        return not (len(self.lows) or self.absent)

    def holds(self, positions: np.ndarray) -> np.ndarray:
        inside = self.lows.searchsorted(positions, "right") > self.highs.searchsorted(
            positions, "right"
        )
        return np.where(positions == ABSENT, self.absent, inside)

    def overlap(self, other: Region) -> Region:
        ends = np.unique(np.concatenate((*self[:2], *other[:2])))
        kept = np.flatnonzero(self.holds(ends[:-1]) & other.holds(ends[:-1]))
        return Region(ends[kept], ends[kept + 1], self.absent and other.absent)

    def add_reflections(self, bounds: Region) -> Region:
        """Return the positions that fall in the region when reflected into the span of `bounds`."""
        [low], [high] = bounds.spans
        spans = [self.overlap(bounds).spans]
        for mirror, far_end, infinity in ((low, high, -np.inf), (high, low, np.inf)):
            if np.isfinite(mirror):  # What would be reflected past the far end stops there.
                spans.append(np.where(spans[0] == far_end, infinity, 2 * mirror - spans[0])[::-1])
        return Region.unite(np.hstack(spans), self.absent)

    def nearest(self, positions: np.ndarray, spans: np.ndarray, rounded: bool) -> np.ndarray:
        """Positions that were drawn in some spans, on their steps and with no error of rounding."""
        inside = positions.clip(self.lows[spans], np.nextafter(self.highs[spans], -np.inf))
        return np.ceil(inside - 0.5).clip(self.lows[spans] + 0.5) if rounded else inside
