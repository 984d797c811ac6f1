"""Applies ``weight_type``: from a table and its ``sample_weight`` to weighted observations."""

import math
import warnings
from typing import NamedTuple

import numpy as np

from .._columns.coarse import compute_coarse_states
from .._columns.training_table import TrainingTable
from .._learners import defaults
from .._learners.effective_sample_size import (
    MAX_OBSERVATIONS,
    are_integer_counts,
    are_small_counts,
    cap_copy_counts,
    is_catalogue,
    is_frequency_table,
    remove_common_factor,
    score_under_tree,
)
from .._statistics.rows import Rows

WEIGHT_TYPES = ("auto", "frequency", "sampling")

# Squares of relative weights below this would underflow in the learners.
_MIN_RELATIVE_WEIGHT = 2.0**-200


class Observations(NamedTuple):
    """The rows to fit on. Each is ``weights / unit_weights`` independent observations."""

    row_indices: np.ndarray
    weights: np.ndarray
    unit_weights: np.ndarray
    # The coarse rows whose Chow-Liu tree capped the copies, if they have the same weights.
    coarse_rows: Rows | None = None

    def keep_fractions(self, fractions: np.ndarray) -> Observations:
        """Return the given fraction of the observations of each row."""
        mask = fractions > 0
        weights = self.weights * fractions
        return Observations(self.row_indices[mask], weights[mask], self.unit_weights[mask])


def count_observations(
    table: TrainingTable,
    is_usable: np.ndarray,
    sample_weight: np.ndarray | None,
    weight_type: str,
    class_of_row: np.ndarray | None,
) -> Observations:
    """Count the observations among the `is_usable` rows. The class is treated as a column."""
    if sample_weight is not None:
        is_usable = is_usable & (_normalize_weights(sample_weight) > _MIN_RELATIVE_WEIGHT)
    row_indices = np.flatnonzero(is_usable)
    if not len(row_indices):
        raise ValueError("Every row of X is blank or has a weight of zero: nothing can be learned.")
    weights = np.ones(len(row_indices)) if sample_weight is None else sample_weight[row_indices]
    if weight_type == "frequency":
        _check_frequencies(weights)
        return Observations(row_indices, weights, np.ones(len(weights)))
    if weight_type == "sampling":
        weights = _normalize_weights(weights)
        return Observations(row_indices, weights, weights)
    return _AutoWeighting(table, row_indices, class_of_row).count_observations(weights)


class _AutoWeighting:
    """Applies the rule of `effective_sample_size` to the rows at `row_indices`."""

    def __init__(
        self, table: TrainingTable, row_indices: np.ndarray, class_of_row: np.ndarray | None
    ) -> None:
        self.table = table
        self.row_indices = row_indices
        self.class_of_row = class_of_row
        self.first_indices, self.group_of_row = table.find_distinct(row_indices, class_of_row)
        self.has_duplicates = len(self.first_indices) < len(row_indices)

    def count_observations(self, weights: np.ndarray) -> Observations:
        if not self.has_duplicates and weights.max() < 2:
            weights = _normalize_weights(weights)
            return Observations(self.row_indices, weights, weights)
        if weights.min() == weights.max() == 1 or are_small_counts(weights):
            return self._count_copies(np.rint(weights))
        if not self.has_duplicates and is_frequency_table(weights, self._measure_coverage(weights)):
            return Observations(
                self.row_indices, remove_common_factor(weights), np.ones(len(weights))
            )
        if weights.min() == weights.max():
            return self._count_copies(np.ones(len(weights)))
        if are_integer_counts(weights) and is_catalogue(weights):
            warnings.warn(
                "sample_weight holds integers that could be counts or sampling weights, and they "
                "were taken as sampling weights: each row is one observation. If they are counts, "
                "set weight_type='frequency'. To silence this, set weight_type='sampling'.",
                stacklevel=2,
            )
        weights = _normalize_weights(weights)
        _, copies_per_observation, _ = self._cap_copies(np.ones(len(weights)))
        unit_weights = weights * copies_per_observation[self.group_of_row]
        return Observations(self.row_indices, weights, unit_weights)

    def _count_copies(self, weights: np.ndarray) -> Observations:
        copy_counts, unit_weights, coarse_rows = self._cap_copies(weights)
        if weights.max() == 1 and unit_weights.min() >= defaults.MIN_COPIES_TO_WARN:
            warnings.warn(
                f"Every row of X has {copy_counts.min():.0f} or more copies, in nearly equal "
                "numbers, so they were taken for duplicates of one observation. If each row is an "
                "observation, set weight_type='frequency'; otherwise drop the duplicates.",
                stacklevel=2,
            )
        # Unmerged rows are quicker to count, but a class may have no single row to set its scale.
        if self.class_of_row is None and weights.max() == 1 == copy_counts.min():
            return Observations(
                self.row_indices, weights, unit_weights[self.group_of_row], coarse_rows
            )
        distinct_indices = self.row_indices[self.first_indices]
        return Observations(distinct_indices, copy_counts, unit_weights, coarse_rows)

    def _cap_copies(self, weights: np.ndarray) -> tuple[np.ndarray, np.ndarray, Rows | None]:
        """Return each distinct row's copies and copies per observation, and any coarse rows."""
        copy_counts = np.bincount(self.group_of_row, weights)
        counts = remove_common_factor(copy_counts).copy()
        repeated = np.flatnonzero(counts > 1)
        if not len(repeated) or is_catalogue(counts):
            return copy_counts, copy_counts / counts, None
        coarse_rows, scores, entropy = self._score_distinct_rows(weights, repeated, False)
        n_single = len(counts) - len(repeated)
        counts[repeated] = cap_copy_counts(counts[repeated], scores, entropy, n_single)
        return copy_counts, copy_counts / counts, coarse_rows

    def _measure_coverage(self, weights: np.ndarray) -> float:
        """Return the total probability of the rows, to which a key column adds nothing."""
        groups = np.arange(len(self.first_indices))
        _, scores, _ = self._score_distinct_rows(_normalize_weights(weights), groups, True)
        return float(np.exp(scores).sum())

    def _score_distinct_rows(
        self, weights: np.ndarray, groups: np.ndarray, discount_unique: bool
    ) -> tuple[Rows, np.ndarray, float]:
        """Return the coarse rows, log p of the distinct rows in `groups`, and the entropy."""
        states, log_within_states = compute_coarse_states(
            self.table,
            self.row_indices,
            weights,
            len(self.first_indices),
            self.class_of_row,
            discount_unique,
        )
        coarse_rows = Rows(states, weights, states.max(axis=1).astype(np.int64) + 1)
        indices = self.first_indices[groups]
        scores, entropy = score_under_tree(coarse_rows, indices)
        return coarse_rows, scores + log_within_states[indices], entropy


def _normalize_weights(weights: np.ndarray) -> np.ndarray:
    """Scale the largest weight into [1, 2) by a power of 2, which is exact and avoids overflow."""
    return np.ldexp(weights, 1 - math.frexp(weights.max())[1])


def _check_frequencies(weights: np.ndarray) -> None:
    if weights.max() > MAX_OBSERVATIONS or not 1 <= weights.sum() <= MAX_OBSERVATIONS:
        raise ValueError(
            "With weight_type='frequency', sample_weight counts observations, so its sum must be "
            f"from 1 to {MAX_OBSERVATIONS:.0e}; its largest entry is {weights.max():g}. For "
            "relative weights, set weight_type='sampling'."
        )
