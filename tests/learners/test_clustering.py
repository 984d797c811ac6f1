"""Cross-fitted clusters, against the same steps on one-hot arrays."""

from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.special import softmax
from sklearn.metrics import adjusted_rand_score

from skdensity_trees._learners import clustering, defaults
from skdensity_trees._learners.clustering import Clusterer, drop_negligible
from skdensity_trees._statistics.bitsets import pack
from skdensity_trees._statistics.evidence import MISSING
from skdensity_trees._statistics.rows import Rows

from ..helpers import related_rows, rngs


def cluster(rows, n_clusters, seed, sharpness=1.0):
    clusterer = Clusterer(rows, pack(rows))
    return clusterer.responsibilities(n_clusters, np.random.default_rng(seed), sharpness)


def cluster_directly(rows, n_clusters, seed, sharpness):
    marks = [
        cells[:, None] == np.arange(n) for cells, n in zip(rows.states, rows.n_states, strict=True)
    ]
    found = np.random.default_rng(seed).dirichlet(np.ones(n_clusters), rows.n_rows)
    fold_of_row, prior = (
        np.arange(rows.n_rows) % defaults.CLUSTER_FOLDS,
        defaults.CLUSTER_PRIOR_ROWS,
    )
    for sweep in range(1, defaults.CLUSTER_SWEEPS + 1):
        for fold in range(defaults.CLUSTER_FOLDS):
            inside = fold_of_row == fold
            counted = found * (rows.weights - inside)[:, None]  # One unit of each row is left out.
            log_joint = np.log(counted.sum(axis=0) + prior)
            for mark in marks:
                overall = (rows.weights @ mark + 1 / mark.shape[1]) / (rows.total + 1)
                counts = mark.T @ counted + prior * overall[:, None]
                log_joint = log_joint + mark[inside] @ np.log(counts / counts.sum(axis=0))
            power = sharpness if sweep == defaults.CLUSTER_SWEEPS else 1
            found[inside] = softmax(power * log_joint, axis=1)
    return found.T


@given(rngs, st.sampled_from([0.0, 0.2]), st.sampled_from([1, 3]), st.sampled_from([0.5, 1.0]))
def test_clusters_equal_cross_fitted_em(rng, missing_share, most_units, sharpness):
    n_states = rng.integers(2, 5, 5)
    states = related_rows(rng, 80, n_states).T.astype(np.uint8, order="C")
    states[rng.random(states.shape) < missing_share] = MISSING
    rows = Rows(states, rng.integers(1, most_units + 1, 80).astype(float), n_states)
    truth = cluster_directly(rows, 3, 0, sharpness)
    assert_allclose(cluster(rows, 3, 0, sharpness), truth, atol=1e-8)
    with mock.patch.multiple(clustering, _VISITS_PER_TASK=1, _LEAST_MARKS_PER_TASK=60):
        assert len(Clusterer(rows, pack(rows)).folds[0]) > 2
        assert_allclose(cluster(rows, 3, 0, sharpness), truth, atol=1e-8)


@pytest.mark.parametrize("most_rows", [20_000, 150])
def test_planted_clusters_are_found(most_rows, rng, monkeypatch):
    monkeypatch.setattr(defaults, "MAX_CLUSTERED_ROWS", most_rows)
    planted, centres = rng.integers(2, size=600), rng.random((2, 60)) < 0.5
    states = (centres[planted] ^ (rng.random((600, 60)) < 0.1)).T.astype(np.uint8, order="C")
    found = cluster(Rows(states, np.ones(600), np.full(60, 2)), 2, seed=1)
    assert adjusted_rand_score(planted, found.argmax(axis=0)) == 1


def test_negligible_responsibilities_go_to_the_other_clusters():
    responsibilities = np.array([[0.05, 0.4], [0.38, 0.35], [0.57, 0.25]])
    assert_allclose(drop_negligible(responsibilities, 0.1), [[0, 0.4], [0.4, 0.35], [0.6, 0.25]])
    assert_allclose(drop_negligible(responsibilities, 0.9), [[0, 1], [0, 0], [1, 0]])
