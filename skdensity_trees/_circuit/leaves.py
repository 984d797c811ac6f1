"""What every kind of leaf does.

A leaf is a normalised distribution over some columns. One `Leaves` object holds all the leaves of
its kind in a circuit, in the order of their nodes, so that a compiled loop can run over thousands
of them. Nothing outside a kind knows how it stores them.
"""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, NamedTuple, Self

import numpy as np

from .._runtime.fields import Record
from .._runtime.signatures import Mutable, Vector
from .._statistics.cell_numbers import Axis
from .._statistics.evidence import Evidence
from .number_posteriors import Part


class LeafVisits(NamedTuple):
    """The rows that reach each leaf. A *visit* is one row at one leaf."""

    start: Vector[int]  # (n_leaves,) where the leaf's visits lie in the arrays below
    stop: Vector[int]
    row: Vector[np.uint64]  # of the evidence; ascending for each leaf
    log_value: Mutable[Vector[float]]  # what the leaf gives the row
    # the weight that the row puts on the leaf a posteriori; skip it if that is 0
    flow: Vector[float]

    @classmethod
    def of_all(cls, rows: np.ndarray, n_leaves: int) -> LeafVisits:
        """Of each row to each leaf, with no flow."""
        start = np.arange(0, (n_leaves + 1) * len(rows), len(rows))
        every = np.empty((n_leaves, len(rows)), np.uint64)
        every[:] = rows
        return cls(start[:-1], start[1:], every.ravel(), np.empty(every.size), np.empty(0))


class Marginals(NamedTuple):
    """Distributions of the missing cells of some columns."""

    start: np.ndarray  # (n_columns,) into `probabilities`; -1 for a column that is not asked for
    probabilities: np.ndarray  # (those columns' states end to end, n_rows)
    # In the columns listed here, Gaussian factors keep their numbers apart from the above.
    parts: dict[int, list[Part]] | None = None

    def add(self, column: int, axis: Axis, part: Part) -> None:
        if self.parts and column in self.parts and not part.is_absent:
            self.parts[column].append(part.without_traces())
        else:
            part.add_bins(axis, self.probabilities[self.start[column] :])


class Drawn(NamedTuple):
    """Whole rows. A cell has a position if a Gaussian factor gave it, and otherwise a state."""

    states: np.ndarray  # (n_columns, n_rows)
    positions: dict[int, np.ndarray]  # by column; NaN where the state holds

    def set_positions(self, columns: np.ndarray, rows: np.ndarray, positions: np.ndarray) -> None:
        for column, own in zip(columns.tolist(), positions, strict=True):
            if column not in self.positions:
                self.positions[column] = np.full(self.states.shape[1], np.nan)
            self.positions[column][rows] = own


class Leaves(ABC):
    code: ClassVar[int]  # the kind of its nodes, in a circuit and in a saved file

    # Storage

    @classmethod
    @abstractmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        """All the leaves of the parts, in order."""

    @abstractmethod
    def part(self, start: int, stop: int) -> Self:
        """A run of the leaves."""

    @abstractmethod
    def scopes(self) -> tuple[np.ndarray, np.ndarray]:
        """The number of columns in each leaf, and those columns end to end."""

    def number_columns(self) -> set[int]:
        """The columns in which some leaf reads `Evidence.numbers`, and not the states."""
        return set()

    def most_expansions(self, evidence: Evidence) -> int:
        """How many times the work of a visit may be multiplied by what the first row lacks."""
        return 1

    @abstractmethod
    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The leaf, the parent and the child of every direct link between two columns."""

    def tree_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Those of the `edges` that stand for a leaf as one of a mixture's trees."""
        return self.edges()

    @abstractmethod
    def n_parameters(self) -> int:
        """The number of free parameters."""

    @property
    def size(self) -> int:
        """The number of parameters, free or not."""
        return self.n_parameters()

    @abstractmethod
    def describe(self) -> Record:
        """The saved form: arrays, under names that no other kind uses."""

    @classmethod
    @abstractmethod
    def restore(cls, record: Record, n_states: np.ndarray) -> Self:
        """Rebuild from a saved form, none of which is taken on trust."""

    # Queries

    @abstractmethod
    def score(self, evidence: Evidence, visits: LeafVisits, maximize: bool) -> None:
        """Set each visit's log-value, summed over its missing cells or else maximised."""

    @abstractmethod
    def add_marginals(self, evidence: Evidence, visits: LeafVisits, marginals: Marginals) -> None:
        """Add each visit's flow times the distribution of each missing cell."""

    @abstractmethod
    def fill(
        self, evidence: Evidence, visits: LeafVisits, rng: np.random.Generator | None, drawn: Drawn
    ) -> None:
        """Write a draw of the missing cells; with no `rng`, the most probable."""

    @abstractmethod
    def draw(self, leaf: int, rows: np.ndarray, rng: np.random.Generator, drawn: Drawn) -> None:
        """Write independent draws of one leaf's columns."""

    @abstractmethod
    def conditioned(self, evidence: Evidence, visits: LeafVisits) -> Self:
        """Leaves whose draws are given one row. Those with no flow may stay as they are."""

    @abstractmethod
    def without_states(self, last_states: np.ndarray) -> Self:
        """The leaves with the last state of some columns ruled out; `MISSING` rules out none."""
