"""Folds, resamples and the search along a grid."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdensity_trees._learners.holdout import draw_bootstrap, draw_share, hill_climb, make_folds
from skdensity_trees._statistics.rows import Rows


def test_random_parts_take_whole_units():
    rng = np.random.default_rng(0)
    weights, unit_weights = np.array([10_000, 1, 0.3, 7.5, 400]), np.array([1, 1, 0.3, 2.5, 400])
    rows = Rows(np.arange(5, dtype=np.uint8)[None], weights, np.array([5]), unit_weights)
    folds = np.array([fold.held_out for fold in make_folds(rows, rng, enough=np.inf)])
    assert_allclose(folds.sum(axis=0), weights)
    assert_allclose(folds[:, 0], 2000, atol=200)
    shares = np.array([draw_share(rows, 0.25, rng) for _ in range(4000)])
    assert_allclose(shares.mean(axis=0), weights / 4, rtol=0.1)
    samples = np.array([draw_bootstrap(rows, rng) for _ in range(4000)])
    assert_allclose((samples / unit_weights).sum(axis=1), 10_006)
    assert_allclose(samples.mean(axis=0), weights, rtol=0.1)
    for parts in (folds, shares, samples):
        assert_allclose(parts / unit_weights, np.rint(parts / unit_weights))


@pytest.mark.parametrize(("n_rows", "n_folds"), [(1, 0), (200, 5), (1000, 2), (5000, 1)])
def test_a_smaller_table_lends_more_folds(n_rows, n_folds, rng):
    rows = Rows(np.zeros((1, n_rows), np.uint8), np.ones(n_rows), np.array([1]))
    folds = make_folds(rows, rng)
    assert len(folds) == n_folds
    assert all((fold.fitting + fold.held_out == 1).all() for fold in folds)
    assert np.all(sum(fold.held_out for fold in folds) <= 1)


def test_hill_climbing_crosses_a_dip_only_with_patience():
    scores = {0: -9.0, 1: -5.0, 2: -6.0, 3: -1.0, 4: -2.0}
    found = [hill_climb(scores.get, list(scores), *setup) for setup in [(0, 1), (0, 2), (4, 1)]]
    assert found == [1, 3, 3]
