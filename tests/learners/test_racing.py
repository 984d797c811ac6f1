"""Racing, and the corrections of small clusters, against models of known quality."""

from functools import partial

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdensity_trees._circuit.passes import log_likelihood
from skdensity_trees._circuit.structure import make_sum
from skdensity_trees._learners.cluster_corrections import match_marginals
from skdensity_trees._learners.racing import Race
from skdensity_trees._statistics.evidence import Evidence
from skdensity_trees._statistics.rows import Rows

from ..helpers import all_states, leaf_of


def make_coin_rows(n_heads, n_tails):
    return Rows(np.array([[0, 1]], np.uint8), np.array([n_tails, n_heads], float), np.array([2]))


def fit_fixed_coin(probability, calls, rows, rng):
    calls.append(probability)
    return leaf_of(rows.n_states, [[0]], [np.array([1 - probability, probability])])


def run_race(rows, probabilities, preferred):
    calls = []
    learners = {str(value): partial(fit_fixed_coin, value, calls) for value in probabilities}
    return Race(rows, np.random.default_rng(0), preferred).find_winner(learners), calls


def test_clear_loser_leaves_after_one_fold():
    winner, calls = run_race(make_coin_rows(1400, 600), [0.2, 0.69, 0.7], preferred=())
    assert winner in ("0.69", "0.7")
    assert calls.count(0.2) == 1 and calls.count(0.7) == 5


@pytest.mark.parametrize(("preferred", "expected"), [("0.69", "0.69"), ("0.5", "0.7")])
def test_preferred_learner_wins_only_within_a_standard_error(preferred, expected):
    rows = make_coin_rows(1400, 600)
    assert run_race(rows, [0.7, float(preferred)], [preferred])[0] == expected


def test_matched_marginals_are_within_a_standard_error_by_enumeration(rng):
    n_states = np.array([3, 4])
    trees = [
        leaf_of(n_states, [[0], [0, 1]], [rng.dirichlet([5] * 3), rng.dirichlet([5] * 4, 3)])
        for _ in range(3)
    ]
    states = np.array(
        [rng.choice(3, 900, p=[0.8, 0.15, 0.05]), rng.integers(4, size=900)], np.uint8
    )
    mixture = match_marginals(make_sum(trees, np.ones(3)), Rows(states, np.ones(900), n_states))
    joint = np.exp(log_likelihood(mixture, Evidence(all_states(n_states)))).reshape(3, 4)
    assert joint.sum() == pytest.approx(1)
    for column in (0, 1):
        assert_allclose(joint.sum(axis=1 - column), np.bincount(states[column]) / 900, atol=0.015)
