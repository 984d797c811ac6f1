"""From a user's table and weights to what the learners see."""

from typing import NamedTuple

import numpy as np

from .._columns.coarse import are_small
from .._columns.encoder import Encoder
from .._columns.fitting import EncoderSettings, fit_encoder
from .._columns.kinds import RowCounts
from .._columns.tables import Table
from .._columns.training_table import TrainingTable
from .._statistics.rows import Rows, effective_weights
from .weighting import Observations, count_observations

MAX_NUMBERS = 2**27
"""For Gaussian factors, which keep some 100 bytes for each while they are fitted."""


class TrainingConfig(NamedTuple):
    """An estimator's parameters about its training table."""

    encoder: EncoderSettings
    weight_type: str
    numeric_model: str  # the parameter, or "gaussian_if_wide"; it tells which fits need the numbers


class Training(NamedTuple):
    encoder: Encoder
    rows: Rows
    observations: Observations  # one for each of `rows`


def prepare_training(
    table: Table,
    sample_weight: np.ndarray | None,
    config: TrainingConfig,
    class_of_row: np.ndarray | None = None,
) -> Training:
    """Count the observations among the rows that have a value and a weight, and encode them."""
    training_table = TrainingTable(table)
    if config.encoder.missing_is_state:
        is_usable = np.ones(table.n_rows, np.bool_)
    else:
        is_usable = ~training_table.empty_rows()
    observations = count_observations(
        training_table, is_usable, sample_weight, config.weight_type, class_of_row
    )
    training = encode_observations(training_table, observations, config)
    if class_of_row is not None:  # Each of a classifier's densities rescales the rows that it gets.
        training.rows.weights = observations.weights
        training.rows.unit_weights = observations.unit_weights
    elif observations.coarse_rows is not None and _keeps_bytes(training.encoder, training_table):
        training.rows.share_tree_of(observations.coarse_rows)
    return training


def encode_observations(
    training_table: TrainingTable,
    observations: Observations,
    config: TrainingConfig,
    reference: Encoder | None = None,
) -> Training:
    """Fit an encoder, and encode the rows. A fold takes the column kinds of the `reference`."""
    n_rows = training_table.table.n_rows
    weights, unit_weights = effective_weights(observations.weights, observations.unit_weights)
    row_counts = _count_by_row(observations, weights, n_rows)
    encoder, states = fit_encoder(training_table, row_counts, config.encoder, reference)
    n_numbers = 0 if config.numeric_model == "bins" else len(encoder.axes) * n_rows
    if config.numeric_model == "gaussian_if_wide" and len(encoder.axes) <= weights.sum():
        n_numbers = 0
    if n_numbers > MAX_NUMBERS and config.numeric_model == "gaussian":
        raise ValueError(
            f"numeric_model='gaussian' takes at most {MAX_NUMBERS:,} numbers, and X has "
            f"{n_numbers:,}. Fit on fewer rows, or choose 'bins'."
        )
    numbers = None
    if 0 < n_numbers <= MAX_NUMBERS:
        numbers = encoder.read_numbers(training_table.column, states).without_extremes()
    if len(observations.row_indices) < n_rows:
        states = states.take(observations.row_indices, axis=1)
        numbers = numbers and numbers.take(observations.row_indices)
    rows = Rows(states, weights, encoder.n_states, unit_weights, encoder.n_bins, numbers=numbers)
    return Training(encoder, rows, observations)


def _count_by_row(observations: Observations, weights: np.ndarray, n_rows: int) -> RowCounts:
    def expand_to_table(values: np.ndarray) -> np.ndarray:
        if len(values) == n_rows:
            return values
        return np.bincount(observations.row_indices, values, n_rows)

    row_weights = expand_to_table(weights)
    counts = observations.weights / observations.unit_weights
    # Equal arrays are one object, which saves counting by each of them.
    are_equal = np.array_equal(counts, weights)
    return RowCounts(row_weights, row_weights if are_equal else expand_to_table(counts))


def _keeps_bytes(encoder: Encoder, training: TrainingTable) -> bool:
    """Whether every cell is a small whole number that is its own state, coarse or not."""
    return bool(are_small(training).all()) and all(
        codec.kind == "categorical" and codec.categories.tolist() == list(range(codec.n_states))
        for codec in set(encoder.codecs)
    )
