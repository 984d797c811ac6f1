"""The pool of opinions, against weights that are known."""

import numpy as np
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.special import softmax

from skdensity_trees._classes.labelled import Labelled
from skdensity_trees._classes.pooling import fit_pool, opinion
from skdensity_trees._statistics.rows import Rows

from ..helpers import rngs

FREQUENCIES = np.array([0.6, 0.3, 0.1])


def pooled(opinions, classes, weights):
    rows = Rows(np.zeros((1, len(classes)), np.uint8), weights, np.array([2]))
    return fit_pool(opinions, Labelled(rows, classes, 3), FREQUENCIES)


def draw_classes(rng, scores):
    return (scores + np.log(FREQUENCIES) + rng.gumbel(size=scores.shape)).argmax(axis=1)


def test_the_weights_that_drew_the_classes_are_found(rng):
    opinions, offsets = rng.normal(size=(3, 40_000, 3)), np.array([0.4, -0.1, -0.3])
    classes = draw_classes(rng, np.tensordot([1.5, 0.5, 0.0], opinions, 1) + offsets)
    pool = pooled(opinions, classes, np.ones(40_000))
    assert_allclose(pool.weights, [1.5, 0.5, 0.0], atol=0.04)
    assert_allclose(pool.offsets, offsets, atol=0.04)


def test_an_expert_that_misleads_gets_no_say(rng):
    opinions = rng.normal(size=(2, 2000, 3))
    pool = pooled(opinions, draw_classes(rng, opinions[0] - opinions[1]), np.ones(2000))
    assert pool.weights[0] > 0.5 and pool.weights[1] == 0


def test_weights_of_rows_are_repeats(rng):
    opinions, counts = rng.normal(size=(2, 100, 3)), rng.integers(1, 4, 100)
    classes, again = draw_classes(rng, opinions.sum(axis=0)), np.repeat(np.arange(100), counts)
    repeated = pooled(opinions[:, again], classes[again], np.ones(len(again)))
    assert_allclose(pooled(opinions, classes, counts * 1.0).weights, repeated.weights, atol=1e-6)


@given(rngs)
def test_an_opinion_is_a_squashed_likelihood_ratio(rng):
    scores = rng.normal(size=(20, 3)) * 5
    ratios = softmax(scores + np.log(FREQUENCIES), axis=1) / FREQUENCIES
    assert_allclose(opinion(scores, FREQUENCIES, 1e8), np.log(ratios), atol=1e-4)
    assert (np.sign(opinion(scores, FREQUENCIES, 3.0)) == np.sign(np.log(ratios))).all()


def test_no_opinion_is_infinite():
    scores = np.array([[-np.inf, 0, -1e300], [-np.inf] * 3, [7.0] * 3])
    found = opinion(scores, FREQUENCIES, 3.0)
    assert np.isfinite(found).all()
    assert_allclose(found[1:], 0, atol=1e-12)
