"""The numbers behind the states of numeric columns, for the leaves that read them.

A number is a *position*: how many recording steps it lies from some origin.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

ABSENT = np.inf
"""The position of a cell whose being missing is a state."""


class Axis(NamedTuple):
    """A column's number line, cut into pieces that give its shape within each state."""

    edges: np.ndarray  # (n_pieces + 1,) from -inf to inf
    states: np.ndarray  # (n_pieces,) ascending
    log_shares: np.ndarray  # (n_pieces,) log P(piece | its state)
    bounds: np.ndarray  # (2,) the positions between which samples stay
    spikes: np.ndarray  # the positions that hold most of their states; the last may be `ABSENT`
    rounded: bool = True  # whether positions are whole, and stand for half a step on either side
    of_labels: bool = False  # whether the positions are the states, and no others can occur

    @property
    def bin_edges(self) -> np.ndarray:
        return self.edges[self._first_pieces()]

    @property
    def finite_range(self) -> np.ndarray:
        """The positions between the two outer tails."""
        return self.bounds if self.of_labels else self.edges[[1, -2]]

    @property
    def repeats(self) -> bool:
        """Whether two rows may well have the very same position."""
        return self.rounded or not np.diff(self.edges).all()

    def states_at(self, positions: np.ndarray) -> np.ndarray:
        return self.states[locate(self.edges, positions)] + (positions == ABSENT)

    def along(self, places: np.ndarray) -> np.ndarray:
        """The position so many pieces along. The endless ones are crossed ever faster."""
        inner = self.edges[1:-1]
        beyond = np.sinh(20 * (places - places.clip(1, len(inner)))) * (np.ptp(inner) + 1) / 1000
        return np.interp(places - 1, np.arange(len(inner)), inner) + beyond

    def divided(self, n_parts: int) -> tuple[np.ndarray, np.ndarray]:
        """About so many spans for each state, shape (2, n_spans); and a position in each.

        A spike has a span to itself.
        """
        first = self._first_pieces().clip(1, len(self.states) - 1)
        cuts = self.along(np.linspace(first[:-1], first[1:], n_parts + 1).ravel())
        cuts = np.floor(cuts) + 0.5 if self.rounded else cuts
        spikes, half = self.spikes[self.spikes < ABSENT], 0.5 * self.rounded
        cuts = np.unique(np.concatenate(([-np.inf, np.inf], cuts, spikes - half, spikes + half)))
        cuts = np.sort(np.append(cuts, spikes[spikes + half == spikes]))
        spans = np.array([cuts[:-1], cuts[1:]])
        middles = spans.clip(cuts[1] - 1, cuts[-2] + 1).mean(axis=0)
        middles = np.floor(middles) if self.rounded else middles
        if ABSENT in self.spikes:
            return np.hstack((spans, [[ABSENT], [ABSENT]])), np.append(middles, ABSENT)
        return spans, middles

    def _first_pieces(self) -> np.ndarray:
        return np.searchsorted(self.states, np.arange(int(self.states[-1]) + 2))


def locate(edges: np.ndarray, positions: np.ndarray) -> np.ndarray:
    """The piece of each position. The outermost pieces stand for everything beyond them."""
    pieces = np.searchsorted(edges[1:-1], positions, side="right")
    on_point = edges[pieces - 1] == positions  # The piece before this one has width 0.
    return pieces - on_point


@dataclass(frozen=True, eq=False)
class CellNumbers:
    """Each array has a line for each column of `axes`, and a place in it for each row."""

    axes: dict[int, Axis]  # by column, ascending
    positions: np.ndarray  # NaN for a missing cell
    # log P(position | state), which the encoder adds to every score. A leaf that gives the
    # position itself a probability subtracts it.
    log_in_state: np.ndarray
    # (2, n_lines, n_rows) the ends of the range that a position stands for; NaN if only for itself
    spans: np.ndarray | None = None

    @classmethod
    def of_nothing(cls, axes: dict[int, Axis], n_rows: int) -> CellNumbers:
        shape = len(axes), n_rows
        return cls(axes, np.full(shape, np.nan), np.zeros(shape))

    @classmethod
    def stack(cls, parts: Sequence[CellNumbers]) -> CellNumbers:
        positions = np.hstack([part.positions for part in parts])
        return cls(parts[0].axes, positions, np.hstack([part.log_in_state for part in parts]))

    @cached_property
    def columns(self) -> np.ndarray:
        return np.fromiter(self.axes, np.int64, len(self.axes))

    def lines(self, columns: np.ndarray | int) -> np.ndarray:
        return np.searchsorted(self.columns, np.asarray(columns))

    def take(self, rows: np.ndarray) -> CellNumbers:
        spans = None if self.spans is None else self.spans.take(rows, axis=2)
        positions, log_in_state = self.positions.take(rows, 1), self.log_in_state.take(rows, 1)
        return CellNumbers(self.axes, positions, log_in_state, spans)

    def narrowed(self, columns: np.ndarray) -> CellNumbers | None:
        """Over some of the columns, which ascend and are numbered anew."""
        kept = {place: at for place, at in enumerate(columns.tolist()) if at in self.axes}
        if not kept:
            return None
        axes, lines = {k: self.axes[at] for k, at in kept.items()}, self.lines(columns[list(kept)])
        return CellNumbers(axes, self.positions[lines], self.log_in_state[lines])

    def without_extremes(self) -> CellNumbers:
        """Return the numbers with those in an outer tail of their axis missing.

        Among training rows those are isolated values, which would dominate a mean or a covariance.
        """
        ranges = np.array([axis.finite_range for axis in self.axes.values()])
        is_outside = (self.positions < ranges[:, :1]) | (self.positions > ranges[:, 1:])
        is_outside &= self.positions != ABSENT
        return self.without(is_outside) if is_outside.any() else self

    def without(self, hidden: np.ndarray) -> CellNumbers:
        """With the marked cells missing."""
        return replace(
            self,
            positions=np.where(hidden, np.nan, self.positions),
            log_in_state=np.where(hidden, 0.0, self.log_in_state),
        )
