"""Merging and rescaling weighted rows."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees._statistics.cell_numbers import CellNumbers
from skdensity_trees._statistics.evidence import MISSING
from skdensity_trees._statistics.rows import Rows


def test_merged_rows_are_sorted_and_keep_their_weight():
    states = np.array([[1, 0, 1, 0, 0], [0, MISSING, 0, 1, 1]], np.uint8)
    merged = Rows(states, np.array([1, 2, 3, 4, 0.5]), np.array([2, 2])).merged()
    assert_array_equal(merged.states, [[0, 0, 1], [1, MISSING, 0]])
    assert_array_equal(merged.weights, [4.5, 2, 4])


def test_rescaled_weights_add_up_to_the_effective_sample_size():
    states, n_states = np.array([[0, 1, 1]], np.uint8), np.array([2])
    rows = Rows(states, np.array([6.0, 2.5, 4]), n_states, np.array([2, 2.5, 4])).rescaled()
    each_unit = np.array([2, 2, 2, 2.5, 4])
    assert rows.total == pytest.approx(each_unit.sum() ** 2 / (each_unit**2).sum(), rel=1e-4)
    assert_allclose(rows.weights / rows.total, [0.48, 0.2, 0.32])
    assert_array_equal(rows.merged().units, [3, 2])


@pytest.mark.parametrize("n_columns", [1, 5, 300])
def test_merged_rows_are_the_sorted_distinct_rows(n_columns):
    rng = np.random.default_rng(0)
    originals = rng.choice([0, 1, 2, MISSING], (40, n_columns)).astype(np.uint8)
    originals[:20, :-1] = originals[0, :-1]  # These differ only in the last column.
    X, weights = originals[rng.integers(40, size=200)], rng.random(200)
    merged = Rows(np.ascontiguousarray(X.T), weights, np.full(n_columns, 3)).merged()
    distinct, group = np.unique(X, axis=0, return_inverse=True)
    assert np.array_equal(merged.states.T, distinct)
    assert np.allclose(merged.weights, np.bincount(group.ravel(), weights))


def test_numbers_follow_their_rows_and_keep_them_apart():
    states = np.array([[0, 0, 0, 0], [1, 0, 1, 1]], np.uint8)
    positions = np.array([[7.5, 2.0, 7.25, 7.5]])
    numbers = CellNumbers({1: "axis"}, positions, -positions)
    merged = Rows(states, np.array([1.0, 2, 3, 4]), np.array([1, 2]), numbers=numbers).merged()
    assert_array_equal(merged.weights, [2, 3, 5])
    both = Rows.stack([merged.take(np.array([2])), merged.reweighted(np.array([1.0, 1, 0]))])
    kept = both.narrowed(np.array([1])).numbers
    assert kept.axes == {0: "axis"}
    assert_array_equal([kept.positions, -kept.log_in_state], [[[7.5, 2, 7.25]]] * 2)
    assert both.narrowed(np.array([0])).numbers is None
