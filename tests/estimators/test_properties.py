"""What holds for every default density, on seeded random mixed tables of 30 to 5,000 rows.

Set the environment variable RANDOM_TABLES to try more of them.
"""

import os
from functools import cache

import numpy as np
import pytest

from skdensity_trees import RPTDensity, TreeMixtureDensity

from ..random_tables import EXTREME_VALUE, make_random_table
from .defaults import DEFAULT_DENSITIES, find_saved_text, measure_distances, read_saved_numbers

N_SAMPLES = 20_000


@cache
def score_special_cases(seed):
    train, test, _ = make_random_table(seed)
    densities = RPTDensity(max_parents=0, max_depth=0), TreeMixtureDensity(strategy="chow_liu")
    return [density.fit(train).score_samples(test) for density in densities]


def list_events(column):
    """Return conditions on a column, each with a function that tells which values meet it."""
    if column.dtype.kind not in "if":
        return [([value], type(column).isin, [value]) for value in column.unique()]
    quantiles = np.unique(column.quantile([0, 0.05, 0.25, 0.5, 0.75, 0.95, 1], "lower"))
    return [(slice(None, value), type(column).le, value) for value in quantiles]


def assert_marginal_matches(column, samples):
    """A category's frequency is within 3 standard errors, and a CDF within the 99% DKW band."""
    n_rows = len(column)
    for _, compare, value in list_events(column):
        frequency = compare(column, value).mean()
        tolerance = 3 * np.sqrt((frequency * (1 - frequency) + 1 / n_rows) / n_rows)
        if column.dtype.kind in "if":
            tolerance = np.sqrt(np.log(2 / 0.01) / (2 * n_rows))
        assert compare(samples, value).mean() == pytest.approx(frequency, abs=tolerance)


def assert_queries_agree(density, column, samples):
    """Beside sampling noise, a draw that was reflected at a bound moves the other columns."""
    tolerance = 4 * np.sqrt(0.25 / N_SAMPLES) + 0.5 / len(column)
    for condition, compare, value in list_events(column):
        probability = density.probability({column.name: condition})
        assert probability == pytest.approx(compare(samples, value).mean(), abs=tolerance)
    answer = density.query(column.name)
    edges = density.bin_edges_[list(density.feature_names_in_).index(column.name)]
    if edges is None:
        frequencies = [np.mean(samples == label) for label in answer.labels[0]]
        np.testing.assert_allclose(answer.probabilities, frequencies, atol=tolerance)
    else:
        is_distinct = np.append(np.diff(edges[1:]) > 0, True)  # A point mass may have no width.
        frequencies = [np.mean(samples <= edge) for edge in edges[1:][is_distinct]]
        cumulative = answer.probabilities.cumsum()[is_distinct]
        at_point = [np.mean(samples == edge) > 0.001 for edge in edges[1:][is_distinct]]
        errors = np.abs(cumulative - frequencies)[np.logical_not(at_point)]
        assert errors.max() <= tolerance


def assert_rare_values_are_not_saved(density, train, directory):
    """Only values with many digits are checked, since others equal a stored number by chance."""
    for name in train.columns.intersection(["length", "width", "income", "spending"]):
        index = list(train).index(name)
        if density.column_kinds_[index] == "categorical":
            continue
        saved_numbers = read_saved_numbers(density, index, directory)
        if (train[name] == EXTREME_VALUE).any():
            assert measure_distances(saved_numbers, [EXTREME_VALUE]) > 1e-3 * EXTREME_VALUE
        if name in ("length", "width"):
            assert measure_distances(saved_numbers, train[name]).min() > 1e-11
        counts = train[name].value_counts()
        point_masses = density._encoder.codecs[index].repeated
        assert (counts[point_masses] >= 5).all()


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("name", DEFAULT_DENSITIES)
@pytest.mark.parametrize("seed", range(int(os.environ.get("RANDOM_TABLES", 12))))
def test_default_density_on_a_random_table(name, seed, tmp_path):
    train, test, identifier_columns = make_random_table(seed)
    density = DEFAULT_DENSITIES[name]().fit(train)
    samples = density.sample(N_SAMPLES, 0)
    for column_name in train.columns.difference(identifier_columns):
        assert_marginal_matches(train[column_name], samples[column_name])
        assert_queries_agree(density, train[column_name], samples[column_name])

    # The noise of a comparison is that of the test rows, and that of estimating from the training
    # rows: about half a nat in all for each parameter that differs, of which each column has some.
    scores = density.score_samples(test)
    for special_scores in score_special_cases(seed):
        differences = scores - special_scores
        noise = 3 * differences.std() / np.sqrt(len(test)) + 3 * train.shape[1] / len(train)
        assert differences.mean() > -noise

    for column_name in identifier_columns:
        if column_name == "email" or train[column_name].nunique() > 15:
            assert not find_saved_text(density, train[column_name], tmp_path)
    assert_rare_values_are_not_saved(density, train, tmp_path)
