"""The columns that a Gaussian factor can take, and their point masses."""

from typing import NamedTuple

import numpy as np

from .._statistics.cell_numbers import ABSENT, Axis
from .._statistics.disclosure import MIN_OBSERVATIONS, find_rounded_range
from .._statistics.rows import Rows
from . import defaults


class NumberColumn(NamedTuple):
    """What the training rows show of one column."""

    axis: Axis
    positions: np.ndarray  # distinct and ascending
    counts: np.ndarray
    is_mass: np.ndarray

    @classmethod
    def of(cls, axis: Axis, cells: np.ndarray, row_weights: np.ndarray) -> NumberColumn:
        present = np.isfinite(cells)
        positions, of_row = np.unique(cells[present], return_inverse=True)
        counts, is_mass = np.bincount(of_row, row_weights[present]), np.zeros(len(positions), bool)
        if len(positions) > 4 and (len(axis.spikes) or axis.of_labels):
            # Among many common values, as on a price list, none stands apart from the rest.
            fourth = np.sort(counts)[-4]
            least = max(defaults.MASS_SHARE * counts.sum(), defaults.MASS_RATIO * fourth)
            is_spike = np.isin(positions, axis.spikes)
            if axis.of_labels:
                neighbours = np.maximum(np.append(counts[1:], 0), np.append(0, counts[:-1]))
                is_spike = counts >= defaults.SPIKE_RATIO * neighbours
            is_mass = (counts >= least) & is_spike
        return cls(axis, positions, counts, is_mass)

    @property
    def masses(self) -> np.ndarray:
        """The positions of the point masses, of which being missing may be the last."""
        return np.append(self.positions[self.is_mass], self.axis.spikes[self.axis.spikes == ABSENT])

    @property
    def values(self) -> np.ndarray:
        """The ordinary positions."""
        return self.positions[~self.is_mass]

    @property
    def weights(self) -> np.ndarray:
        return self.counts[~self.is_mass]

    def round_range(self, positions: np.ndarray) -> np.ndarray:
        """Return a range that holds some of the sorted `positions`, and discloses none of them."""
        if self.axis.of_labels:
            return positions[[0, -1]]
        margin = 0.5 * self.axis.rounded
        low, high = self.axis.finite_range
        return find_rounded_range(positions).clip(low + margin, high - margin)

    def recount(self, positions: np.ndarray, row_weights: np.ndarray) -> NumberColumn:
        """Return the column with the counts of some of its rows. Other values keep a trace."""
        is_present = np.isfinite(positions)
        indices = self.positions.searchsorted(positions[is_present])
        counts = np.bincount(indices, row_weights[is_present], len(self.positions))
        return self._replace(counts=counts + 1e-9)

    def without_masses(self) -> NumberColumn:
        return self._replace(is_mass=np.zeros_like(self.is_mass))


def number_columns(rows: Rows, top_share: float = 1.0) -> dict[int, NumberColumn]:
    """Those that vary and have enough values, of which at most `top_share` are equal."""
    if rows.numbers is None:
        return {}
    lines = zip(rows.numbers.axes.items(), rows.numbers.positions, strict=True)
    found = {at: NumberColumn.of(axis, cells, rows.weights) for (at, axis), cells in lines}
    return {
        at: column
        for at, column in found.items()
        if len(column.positions) > 1
        and column.weights.sum() >= MIN_OBSERVATIONS
        and column.counts.max() <= top_share * column.counts.sum()
    }


def without_foreseen_masses(
    columns: dict[int, NumberColumn], rows: Rows
) -> dict[int, NumberColumn]:
    """A point mass is an ordinary value if the other numbers foretell it as they do the rest.

    A tip of 0 is part of a total like any tip, whereas 0 for "not measured" says nothing.
    """
    numbers, with_masses = rows.numbers, [at for at, each in columns.items() if each.is_mass.any()]
    assert numbers is not None
    if not with_masses or len(numbers.axes) > defaults.MAX_FULL_COLUMNS:
        return columns
    columns = dict(columns)
    present = np.isfinite(numbers.positions)
    cells = np.where(present, numbers.positions, 0.0)
    cells -= present * (cells.sum(axis=1) / np.maximum(present.sum(axis=1), 1))[:, None]
    cells /= np.maximum(np.abs(cells).max(axis=1, keepdims=True), 1e-300)
    for at in with_masses:
        line, column = numbers.lines(at), columns[at]
        own, others = cells[line], cells.copy()
        others[line] = 1.0  # the intercept
        ordinary = present[line] & ~np.isin(numbers.positions[line], column.masses)
        if ordinary.sum() < defaults.ROWS_FOR_JOINT_MAPS * len(cells):
            continue
        errors = own - np.linalg.lstsq(others[:, ordinary].T, own[ordinary])[0] @ others
        is_mass = column.is_mass.copy()
        for place in np.flatnonzero(is_mass):
            on_mass = numbers.positions[line] == column.positions[place]
            if on_mass.any():
                by_chance = np.mean((own[ordinary] - own[on_mass][0]) ** 2)
                is_mass[place] = np.mean(errors[on_mass] ** 2) > defaults.FORESEEN_MASS * by_chance
        columns[at] = column._replace(is_mass=is_mass)
    return columns
