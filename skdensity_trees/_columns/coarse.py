"""A coarse discretization of a training table, on which the probability of duplicates is estimated.

Each column has a few states, of which a missing value is one. No estimator parameter affects it.
"""

from collections.abc import Iterator
from itertools import chain

import numpy as np

from .column import Column
from .grid import as_whole
from .identifier_rules import MAX_UNPROTECTED_VALUES
from .training_table import TrainingTable

# A column's values are grouped if it has over `_MAX_STATES`, or over `_MAX_UNGROUPED_VALUES` that
# are mostly distinct.
_MAX_STATES = 32
_MAX_UNGROUPED_VALUES = 10
_TINY = np.finfo(float).tiny


def are_small(training: TrainingTable) -> np.ndarray:
    """Which columns hold whole numbers so small that they are their own coarse states."""
    return training.in_bytes & (training.highest < _MAX_STATES)


def compute_coarse_states(
    training: TrainingTable,
    row_indices: np.ndarray,
    weights: np.ndarray,
    n_distinct_rows: int,
    class_of_row: np.ndarray | None,
    discount_unique: bool,
) -> tuple[np.ndarray, np.ndarray]:
    """Return the states of the rows at `row_indices`, and log P(their values | their states).

    `class_of_row` becomes a last column. With `discount_unique`, a value that occurs in one row
    does not get its own frequency, but the probability that it would have had without that row.
    """
    has_all_rows = len(row_indices) == training.table.n_rows
    states = training.cells if has_all_rows else training.cells.take(row_indices, axis=1)
    is_small = are_small(training)
    columns: Iterator[Column] = map(training.column, np.flatnonzero(~is_small).tolist())
    log_within_states = np.zeros(len(row_indices))
    if class_of_row is not None:
        columns = chain(columns, [Column(np.arange(class_of_row.max() + 1), class_of_row)])
        states = np.vstack((states, states[0]))
        is_small = np.append(is_small, False)
    elif not is_small.all():
        states = states.copy()
    for index, column in zip(np.flatnonzero(~is_small), columns, strict=True):
        subset = Column(column.levels, column.codes if has_all_rows else column.codes[row_indices])
        if subset.is_text and len(subset.levels) <= _MAX_UNGROUPED_VALUES:
            ranks = np.argsort(np.argsort(subset.levels)).astype(np.uint8)
            states[index] = subset.spread(ranks, len(ranks))
            continue
        states[index], log_fractions = _group_values(
            subset, weights, n_distinct_rows, discount_unique
        )
        log_within_states += log_fractions
    return states, log_within_states


def _group_values(
    column: Column, weights: np.ndarray, n_distinct_rows: int, discount_unique: bool
) -> tuple[np.ndarray, np.ndarray]:
    """Return each row's state, and log P(its value | that state)."""
    used_levels = np.flatnonzero(column.tally())
    values, ranks = np.unique(column.levels[used_levels], return_inverse=True)
    rank_of_level = np.zeros(len(column.levels), np.intp)
    rank_of_level[used_levels] = ranks
    rank_of_row = column.spread(rank_of_level, len(values))  # A missing value ranks last.
    masses = np.bincount(rank_of_row, weights, len(values) + 1)

    state_of_rank = np.arange(len(values) + 1)
    if len(values) > min(_MAX_STATES, max(_MAX_UNGROUPED_VALUES, n_distinct_rows // 2)):
        n_groups = min(_MAX_STATES, round(n_distinct_rows ** (1 / 3)))
        midpoints = np.cumsum(masses[:-1]) - masses[:-1] / 2
        groups = midpoints / masses[:-1].sum() * n_groups
        state_of_rank = np.append(groups, n_groups).astype(np.intp)
    fractions = masses / np.maximum(np.bincount(state_of_rank, masses)[state_of_rank], _TINY)
    if discount_unique and len(values) > MAX_UNPROTECTED_VALUES:
        unique_ranks = np.flatnonzero(np.bincount(rank_of_row)[: len(values)] == 1)
        group_sizes = np.bincount(state_of_rank)[state_of_rank[unique_ranks]]
        fractions[unique_ranks] = _measure_occupancy(values)[unique_ranks] / group_sizes
    log_fractions = np.log(np.maximum(fractions, _TINY))
    return state_of_rank.astype(np.uint8)[rank_of_row], log_fractions[rank_of_row]


def _measure_occupancy(values: np.ndarray) -> np.ndarray:
    """Return the fraction of the possible values near each sorted value that occur; 0 for text."""
    if values.dtype == object:
        return np.zeros(len(values))
    values = values.view(np.int64) if values.dtype.kind in "Mm" else as_whole(values)
    gaps = np.diff(values if values.dtype.kind == "f" else values.astype(np.uint64)).astype(float)
    return 2 * gaps.min() / (np.append(gaps, gaps[-1]) + np.append(gaps[0], gaps))
