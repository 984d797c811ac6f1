"""The distribution of a missing number in each of some rows.

Tables give each bin a probability, and Gaussian factors add normals and point masses to that.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._runtime.compiling import kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.cell_numbers import ABSENT, Axis
from .._statistics.normal import normal_below
from .._statistics.number_line import NumberLine
from .monotone_maps import Maps, images_of, positions_of

_BISECTIONS = 22
_TRACE = 1e-8  # a weight too small to move a mean or a quantile, however many there are
# The trapezoidal rule, which suits a map with corners better than Gauss and Hermite's does.
_NODES = np.linspace(-4.5, 4.5, 19)
_NODE_WEIGHTS = softmax(-(_NODES**2) / 2)


class Normals(NamedTuple):
    """Weighted normal distributions on the scale of one map."""

    maps: Maps
    place: int
    rows: np.ndarray  # ascending; the row to which each belongs
    weights: np.ndarray
    means: np.ndarray
    deviations: np.ndarray

    @property
    def is_absent(self) -> bool:
        return False

    def without_traces(self) -> Normals:
        kept = np.flatnonzero(self.weights > _TRACE)
        return Normals(self.maps, self.place, *(each[kept] for each in self[2:]))

    def add_bins(self, axis: Axis, probabilities: np.ndarray) -> None:
        """`probabilities` has shape (n_states, n_rows)."""
        self.add_between(axis.bin_edges[1:-1], probabilities)

    def add_between(self, cuts: np.ndarray, probabilities: np.ndarray) -> None:
        """The same, for the spans into which some ascending positions cut the line."""
        _add_bins(images_of(self.maps, self.place, cuts), *self[2:], probabilities)

    def add_weight_below(self, positions: np.ndarray, totals: np.ndarray) -> None:
        """Both have a place for each row."""
        _add_below(images_of(self.maps, self.place, positions), *self[2:], totals)

    def mean_positions(self) -> np.ndarray:
        found, bounds = np.zeros(len(self.rows)), self.maps.bounds[self.place]
        for node, weight in zip(_NODES, _NODE_WEIGHTS, strict=True):
            images = self.means + node * self.deviations
            found += weight * positions_of(self.maps, self.place, images).clip(*bounds)
        return found


class Masses(NamedTuple):
    """Weights on one position. The methods are those of `Normals`."""

    position: float
    rows: np.ndarray
    weights: np.ndarray

    @property
    def is_absent(self) -> bool:
        return self.position == ABSENT

    def without_traces(self) -> Masses:
        rows, of_row = np.unique(self.rows, return_inverse=True)
        return Masses(self.position, rows, np.bincount(of_row, self.weights, len(rows)))

    def add_bins(self, axis: Axis, probabilities: np.ndarray) -> None:
        [state] = axis.states_at(np.array([self.position]))
        np.add.at(probabilities[state], self.rows, self.weights)

    def add_weight_below(self, positions: np.ndarray, totals: np.ndarray) -> None:
        totals[self.rows] += self.weights * (self.position < positions[self.rows])

    def mean_positions(self) -> np.ndarray:
        return np.full(len(self.rows), self.position)


type Part = Normals | Masses


class Posterior(NamedTuple):
    """Of one column. Its methods take the cell to have a value, even if missing is a state."""

    by_state: np.ndarray  # (n_states, n_rows)
    parts: list[Part]
    axis: Axis | None  # if there are parts

    def means(self, line: NumberLine) -> np.ndarray:
        sums = np.einsum("sr,s->r", self.by_state[: line.n_states], line.means)
        for part in self.parts:
            sums += np.bincount(part.rows, part.weights * part.mean_positions(), len(sums))
        return sums / self._totals(line)

    def quantiles(self, line: NumberLine, level: float) -> np.ndarray:
        by_state, targets = self.by_state[: line.n_states], level * self._totals(line)
        rows, before = np.arange(len(targets)), by_state.cumsum(axis=0) - by_state
        if self.axis is None or not self.parts:
            states = np.count_nonzero(before[1:] < targets, axis=0)
            depths = (targets - before[states, rows]) / np.maximum(by_state[states, rows], 1e-300)
            return line.invert(states, depths).clip(*line.bounds)
        # The search runs over a piece plus a share of it.
        width, low = float(len(line.states)), np.zeros(len(rows))
        for _ in range(_BISECTIONS):
            width /= 2
            positions = self.axis.along(low + width)
            ranks = line.ranks(positions)
            states = np.minimum(ranks.astype(np.intp), line.n_states - 1)
            below = before[states, rows] + (ranks - states) * by_state[states, rows]
            for part in self.parts:
                part.add_weight_below(positions, below)
            low[below < targets] += width
        positions = self.axis.along(low).clip(*line.bounds)
        for part in self.parts:
            if isinstance(part, Normals):  # An outlier is followed no further than draws follow it.
                positions = positions.clip(*part.maps.bounds[part.place])
        return np.floor(positions + 0.5) if line.rounded else positions

    def _totals(self, line: NumberLine) -> np.ndarray:
        totals = self.by_state[: line.n_states].sum(axis=0) + 1e-300
        return totals + sum(np.bincount(p.rows, p.weights, len(totals)) for p in self.parts)


@kernel
def _add_bins(
    cuts: Vector[float],
    rows: Vector[int],
    weights: Vector[float],
    means: Vector[float],
    deviations: Vector[float],
    probabilities: Mutable[Matrix[float]],
) -> None:
    below, start = np.empty(len(weights)), 0
    while start < len(rows):
        stop = start + 1
        while stop < len(rows) and rows[stop] == rows[start]:
            stop += 1
        weight, mean, deviation = weights[start:stop], means[start:stop], deviations[start:stop]
        before = 0.0
        for state in range(len(cuts) + 1):
            cut = cuts[state] if state < len(cuts) else 1e100
            for at in range(len(weight)):
                below[at] = weight[at] * normal_below((cut - mean[at]) / deviation[at])
            total = 0.0
            for at in range(len(weight)):
                total += below[at]
            probabilities[state, rows[start]] += max(total - before, 0.0)
            before = total
        start = stop


@kernel
def _add_below(
    images: Vector[float],
    rows: Vector[int],
    weights: Vector[float],
    means: Vector[float],
    deviations: Vector[float],
    totals: Mutable[Vector[float]],
) -> None:
    below = np.empty(len(rows))
    for at in range(len(rows)):
        below[at] = images[rows[at]]
    for at in range(len(rows)):
        below[at] = weights[at] * normal_below((below[at] - means[at]) / deviations[at])
    for at in range(len(rows)):
        totals[rows[at]] += below[at]
