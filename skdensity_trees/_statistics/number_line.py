"""The distribution of a number within each of its column's bins.

The line of positions is cut into pieces, which are grouped in bins. A piece is flat, or else a
*tail*, in which the share that lies further than d from the data is (1 + d / scale)⁻³. A piece of
width 0 is a point mass, and is scored as if it were one step wide.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from .probabilities import invert_shares
from .regions import Region

TAIL_POWER = 3.0
_QUANTILES_FOR_MEANS = 1024
_NEGLIGIBLE_FRACTION = 0.01  # of an outer bin, which holds a few percent of a column


@dataclass(frozen=True, eq=False)
class NumberLine:
    edges: np.ndarray  # (n_pieces + 1,) halfway between steps, if the values were rounded
    states: np.ndarray  # (n_pieces,) uint8, ascending
    log_shares: np.ndarray  # (n_pieces,) log P(piece | its state)
    scales: np.ndarray  # (n_pieces,) of a tail, negative if it falls to the left; 0 if flat
    bounds: np.ndarray  # (2,) the positions between which samples stay
    rounded: bool

    @classmethod
    def join(cls, lines: Sequence[NumberLine]) -> NumberLine:
        """Lines end to end, with a spare piece between each two. It serves `log_in_state` alone."""
        edges = np.concatenate([line.edges for line in lines])
        states, log_shares, scales = (
            np.concatenate([np.append(each, each[:1] * 0) for each in arrays])[:-1]
            for arrays in zip(*((e.states, e.log_shares, e.scales) for e in lines), strict=True)
        )
        return cls(edges, states, log_shares, scales, lines[0].bounds, lines[0].rounded)

    @property
    def n_states(self) -> int:
        return int(self.states[-1]) + 1

    @cached_property
    def sample_region(self) -> Region:
        """The positions within the `bounds`."""
        low, high = self.bounds
        if self.rounded:
            return Region.between(low - 0.5, high + 0.5)
        return Region.between(low, np.nextafter(high, np.inf))

    def compute_sampling_probabilities(self, region: Region) -> np.ndarray | None:
        """Return P(region | state) among draws, or None if the bounds cut off only a trace."""
        totals = self.chances(self.sample_region)
        if totals.min() > 1 - _NEGLIGIBLE_FRACTION:
            return None
        return self.chances(region.overlap(self.sample_region)) / np.maximum(totals, 1e-300)

    def log_in_state(self, pieces: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """log P(the step at each position | its state)."""
        found, in_tail = self._log_heights[pieces], np.flatnonzero(self.scales[pieces])
        if len(in_tail):
            found[in_tail] += self._log_tail(pieces[in_tail], positions[in_tail])
        return found

    def invert(self, states: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
        """The position at a quantile of each state."""
        pieces, depths = invert_shares(self.states, self.log_shares, states, quantiles)
        scales, reach = self.scales[pieces], self._reach[pieces]
        offsets, tails = depths * reach, np.flatnonzero(scales)
        outward = np.where(scales[tails] > 0, depths[tails], (1 - 1e-12) - depths[tails])
        growth = np.expm1(np.log1p(-outward * reach[tails]) / -TAIL_POWER)
        offsets[tails] = scales[tails] * growth
        positions = self.edges[pieces + (scales < 0)] + offsets
        return np.floor(positions + 0.5) if self.rounded else positions

    def ranks(self, positions: np.ndarray) -> np.ndarray:
        """The states wholly below each position, plus the share of the next that lies below it."""
        positions = positions.clip(-1e300, 1e300)
        pieces = np.searchsorted(self.edges[1:-1], positions)
        scales = self.scales[pieces]
        distances = np.abs(positions - self.edges[pieces + (scales < 0)])
        depths = (_covered(distances, scales) / np.maximum(self._reach[pieces], 1e-300)).clip(0, 1)
        depths = np.where(scales < 0, 1 - depths, depths)
        return self._ranks_of_pieces[pieces] + depths * np.exp(self.log_shares[pieces])

    def chances(self, region: Region) -> np.ndarray:
        """P(region | state), for each state."""
        lows, highs = (
            (self.ranks(ends)[:, None] - np.arange(self.n_states)).clip(0, 1) for ends in region[:2]
        )
        return (highs - lows).sum(axis=0).clip(0, 1)

    def draw_within(
        self, region: Region, states: np.ndarray, rng: np.random.Generator
    ) -> np.ndarray:
        """A position of the region in each of the states."""
        lows, chances = self.ranks(region.lows), self.chances(region)
        # The ranks that the region holds are laid end to end, and each state has a run of them.
        starts = np.append(0.0, np.cumsum(self.ranks(region.highs) - lows)[:-1])
        drawn = np.cumsum(chances)[states] - chances[states] * (1 - rng.random(len(states)))
        spans = np.searchsorted(starts[1:], drawn, "right")
        quantiles = (lows[spans] - states + (drawn - starts[spans])).clip(0, 1)
        return region.nearest(self.invert(states, quantiles), spans, self.rounded)

    @cached_property
    def means(self) -> np.ndarray:
        """The mean position in each state, within the bounds."""
        states = np.repeat(np.arange(self.n_states), _QUANTILES_FOR_MEANS)
        quantiles = (np.arange(len(states)) % _QUANTILES_FOR_MEANS + 0.5) / _QUANTILES_FOR_MEANS
        return self.invert(states, quantiles).clip(*self.bounds).reshape(self.n_states, -1).mean(1)

    @cached_property
    def _ranks_of_pieces(self) -> np.ndarray:
        shares = np.exp(self.log_shares)
        before = np.cumsum(shares) - shares
        return self.states + (before - before[np.searchsorted(self.states, self.states)])

    @cached_property
    def _reach(self) -> np.ndarray:
        return _covered(np.abs(np.diff(self.edges)), self.scales)

    @cached_property
    def _log_heights(self) -> np.ndarray:
        return self.log_shares - np.log(np.where(self._reach > 0, self._reach, 1.0))

    def _log_tail(self, pieces: np.ndarray, positions: np.ndarray) -> np.ndarray:
        """The log of an endless tail's share for each step."""
        scales = self.scales[pieces]
        inner = np.where(scales > 0, self.edges[pieces], self.edges[pieces + 1])
        scales = np.abs(scales)
        far = scales + np.maximum(np.abs(positions - inner) - 0.5 * self.rounded, 0.0)
        log_beyond = TAIL_POWER * (np.log(scales) - np.log(far))
        if not self.rounded:
            return log_beyond + np.log(TAIL_POWER) - np.log(far)
        return log_beyond + np.log(-np.expm1(-TAIL_POWER * np.log1p(1 / far)))


def _covered(distances: np.ndarray, scales: np.ndarray) -> np.ndarray:
    """In a tail, the share of an endless one that lies within a distance; else that distance."""
    shares = -np.expm1(-TAIL_POWER * np.log1p(distances / (np.abs(scales) + (scales == 0))))
    return np.where(scales != 0, shares, distances)
