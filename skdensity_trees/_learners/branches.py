"""The rows and columns that reach one node of a recursive probability tree, or one cluster."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._statistics.probabilities import normalize_counts
from .._statistics.rows import Rows
from . import defaults
from .holdout import thin


class Branch(NamedTuple):
    rows: Rows  # the branch's own, and then those that it borrows from outside
    validation: np.ndarray  # (n_own,) the part of each own row's weight that judges Splits
    columns: np.ndarray  # the table's positions of the columns of `rows`
    allowed: np.ndarray  # (n_columns, most states) the states that the Splits above let in
    depth: int
    share: float = 1.0  # of the table's weight
    table_counts: np.ndarray | None = None  # the table's `state_counts`; None for the whole table

    @property
    def n_own(self) -> int:
        return len(self.validation)

    def narrowed(self, kept: np.ndarray) -> Branch:
        """The same rows, over some of the columns."""
        if len(kept) == len(self.columns):
            return self
        rows = self.rows.narrowed(kept)
        return self._replace(
            rows=rows,
            columns=self.columns[kept],
            allowed=self.allowed[kept],
            table_counts=None if self.table_counts is None else self.table_counts[kept],
        )

    def make_base_measure(self) -> np.ndarray:
        """Return the weights of the states toward which a table with no parent is smoothed.

        They are the whole table's frequencies, but uniform for the branch's fraction of the table.
        All the branches together then add no more uniform pseudo-counts than one network does.
        """
        if self.table_counts is None:
            return self.allowed.astype(np.float64)
        frequencies = normalize_counts(self.table_counts * self.allowed)
        uniform = self.allowed / self.allowed.sum(axis=1, keepdims=True)
        return (1 - self.share) * frequencies + max(self.share, 1e-9) * uniform

    def fitting_rows(self) -> Rows:
        weights = self.rows.weights.copy()
        weights[: self.n_own] -= self.validation
        return self.rows.reweighted(weights) if weights.any() else self.rows

    @property
    def weight(self) -> float:
        return float(self.rows.weights[: self.n_own].sum())

    def state_counts(self, column: int, weights: np.ndarray | None = None) -> np.ndarray:
        """The weight of each state among the own rows."""
        weights = self.rows.weights[: self.n_own] if weights is None else weights
        cells = self.rows.states[column, : self.n_own]
        return np.bincount(cells, weights, self.rows.n_states[column])


def whole_table(rows: Rows, validation: np.ndarray | None = None) -> Branch:
    validation = np.zeros(rows.n_rows) if validation is None else validation
    allowed = np.arange(rows.n_states.max()) < rows.n_states[:, None]
    return Branch(rows, validation, np.arange(rows.n_columns), allowed, 0)


def group_states(branch: Branch, column: int, neighbours: np.ndarray) -> np.ndarray:
    """Divide a column's states in two groups, so that the rows of each are alike.

    Giving each state its own branch would leave too few rows in each. The division is along
    the first axis of a correspondence analysis against the column's neighbours.
    """
    rows, n_states = branch.rows, branch.rows.n_states[column]
    counts = branch.state_counts(column)
    if np.count_nonzero(counts) <= 2:
        return (np.arange(n_states) != counts.argmax()).astype(np.int64)
    own = slice(branch.n_own)
    cells = rows.states[column, own].astype(np.intp)
    tables = []
    for other in neighbours:
        width = rows.n_states[other]
        index = cells * width + rows.states[other, own]
        tables.append(np.bincount(index, rows.weights[own], n_states * width).reshape(-1, width))
    joint = np.hstack(tables)
    expected = np.outer(counts, joint.sum(axis=0)) / counts.sum()
    residuals = (joint - expected) / np.sqrt(expected + 1e-12)
    axis = np.linalg.eigh(np.einsum("ac,bc->ab", residuals, residuals))[1][:, -1]
    # The commonest state is in group 0, and so is any that has no rows.
    sign = np.sign(axis[counts.argmax()]) or 1.0
    return ((axis * sign < -1e-9) & (counts > 0)).astype(np.int64)


def descend(
    branch: Branch,
    column: int,
    admitted: np.ndarray,
    shrinkage: float,
    rng: np.random.Generator,
) -> Branch:
    """The branch for the `admitted` states of `column`.

    It borrows the rest of its parent's rows, at `shrinkage` rows' worth of the parent.
    """
    rows = branch.rows
    inside = rows.weights * admitted[rows.states[column]]
    inside[branch.n_own :] = 0.0
    below, own = _borrow(rows, inside, shrinkage, rng)
    states, allowed = below.states, branch.allowed.copy()
    allowed[column, : len(admitted)] &= admitted
    # Borrowed rows must not show the column's other states, which would look like dependence.
    if allowed[column].sum() == 1:
        states[column] = allowed[column].argmax()
    else:
        states[column, len(own) :] = rng.choice(states[column, : len(own)], below.n_rows - len(own))
    share = branch.share * inside.sum() / branch.weight
    table_counts = branch.table_counts
    if table_counts is None:
        padding = allowed.shape[1] - rows.n_states.max()
        table_counts = np.pad(rows.state_counts, ((0, 0), (0, padding)))
    validation = branch.validation[own]
    return Branch(below, validation, branch.columns, allowed, branch.depth + 1, share, table_counts)


def cluster_branch(
    rows: Rows, responsibilities: np.ndarray, shrinkage: float, rng: np.random.Generator
) -> Branch:
    """The branch of a soft cluster, which holds a part of each row and borrows the rest."""
    below, own = _borrow(rows, rows.weights * responsibilities, shrinkage, rng)
    branch = whole_table(below, np.zeros(len(own)))
    return branch._replace(
        share=min(branch.weight / rows.total, 1.0), table_counts=rows.state_counts
    )


def _borrow(
    rows: Rows, inside: np.ndarray, shrinkage: float, rng: np.random.Generator
) -> tuple[Rows, np.ndarray]:
    """The rows with weights `inside`, then a sample of the others; and where the first were."""
    own = np.flatnonzero(inside)
    outside = (rows.weights - inside) * (shrinkage / (rows.total + shrinkage))
    n_rows = np.clip(defaults.ROWS_TO_BORROW * shrinkage, *defaults.BORROWED_ROWS)
    borrowed, borrowed_weights = thin(outside, int(n_rows), rng)
    taken = rows.take(np.concatenate((own, borrowed)))
    return replace(taken, weights=np.concatenate((inside[own], borrowed_weights))), own
