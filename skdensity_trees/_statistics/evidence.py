"""What is known of some rows: a state for each observed cell, and perhaps more."""

from collections.abc import Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np

from .._runtime.signatures import Matrix, Vector
from .cell_numbers import CellNumbers
from .probabilities import safe_log
from .regions import Region

MAX_STATES = 255
MISSING = 255
"""The state of a missing cell."""


def incomplete(states: np.ndarray, axis: int | None) -> np.ndarray:
    """Whether a cell is missing: in each row for axis 0, each column for 1, or at all for None."""
    return states.max(axis=axis, initial=0) == MISSING


class Likelihoods(NamedTuple):
    """P(what is known of a missing cell | each state), from 0 to 1, in some columns."""

    start: Vector[int]  # (n_columns,) into `values`; -1 where every state has likelihood 1
    values: Matrix[float]  # (those columns' states end to end, n_rows), or (..., 1) for every row

    @classmethod
    def of(cls, by_column: Mapping[int, np.ndarray], n_columns: int) -> Likelihoods | None:
        """From an array of shape (n_states, n_rows) or (n_states, 1) for each of some columns."""
        if not by_column:
            return None
        sizes = [len(values) for values in by_column.values()]
        start = np.full(n_columns, -1)
        start[list(by_column)] = np.cumsum(sizes) - sizes
        width = max(values.shape[1] for values in by_column.values())
        values = np.empty((sum(sizes), width))
        for column, part in by_column.items():
            values[start[column] : start[column] + len(part)] = part
        return cls(start, values)

    def log_of(self, columns: list[int], states: np.ndarray) -> np.ndarray:
        """For the first row, the log-likelihood of each combination of some columns' states."""
        starts = self.start[columns, None]
        return safe_log(self.values[(starts + states)[starts[:, 0] >= 0], 0]).sum(axis=0)


@dataclass(eq=False)
class Evidence:
    """A set, a range or a noisy reading is a missing cell with a likelihood for each state."""

    states: np.ndarray  # (n_columns, n_rows) uint8, so that each column is contiguous
    _: KW_ONLY
    numbers: CellNumbers | None = None  # only for those who ask, since they take 16 bytes a cell
    likelihoods: Likelihoods | None = None
    # By column, the set or range behind a likelihood, for the leaves that read numbers. It holds
    # for every row, and the rows must then lack the same numbers.
    regions: Mapping[int, Region] | None = None

    @classmethod
    def of_nothing(cls, n_columns: int) -> Evidence:
        """One row in which every cell is missing."""
        return Evidence(np.full((n_columns, 1), MISSING, np.uint8))

    @property
    def n_columns(self) -> int:
        return self.states.shape[0]

    @property
    def n_rows(self) -> int:
        return self.states.shape[1]

    @cached_property
    def has_missing(self) -> bool:
        return bool(incomplete(self.states, None))

    def take(self, chosen: np.ndarray) -> Self:
        """The rows at the given positions."""
        numbers, likelihoods = self.numbers and self.numbers.take(chosen), self.likelihoods
        if likelihoods is not None and likelihoods.values.shape[1] > 1:
            likelihoods = likelihoods._replace(values=likelihoods.values.take(chosen, axis=1))
        states = self.states.take(chosen, axis=1)
        return replace(self, states=states, numbers=numbers, likelihoods=likelihoods)

    def with_column(self, states: np.ndarray | int) -> Self:
        """The same rows, with a last column of labels."""
        cells = np.full(self.n_rows, states, np.uint8)
        return replace(self, states=np.vstack((self.states, cells)))

    def without_cells(self, hidden: np.ndarray) -> Self:
        """The same rows, with the marked cells missing."""
        numbers = self.numbers and self.numbers.without(hidden[self.numbers.columns])
        return replace(self, states=np.where(hidden, MISSING, self.states), numbers=numbers)

    def with_states(self, columns: list[int] | slice, states: np.ndarray | int) -> Self:
        """The same rows, with other states and no numbers in some columns."""
        changed = replace(self, states=self.states.copy())
        changed.states[columns] = states
        if self.numbers is not None:
            hidden = np.isin(self.numbers.columns, np.arange(self.n_columns)[columns])
            changed.numbers = self.numbers.without(hidden[:, None])
        return changed
