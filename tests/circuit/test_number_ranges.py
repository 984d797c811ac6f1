"""Ranges of Gaussian numbers, against SciPy's normal distribution function and rejection."""

import numpy as np
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import stats

from skdensity_trees._circuit.number_ranges import Box
from skdensity_trees._statistics.regions import Region

from ..helpers import rngs
from .test_gaussians import (
    conditional,
    evidence_of,
    make_form,
    random_factors,
    random_families,
    straight_map,
)


def box_of(factors, row, regions):
    return Box(factors, regions, factors.form.read(evidence_of(row[:, None]), np.arange(1)).cells)


def random_box(rng, n_factors):
    """Five columns, of which one to four have ranges, and the others are seen or missing."""
    factors = random_factors(
        rng, make_form([straight_map()] * 5, random_families(rng, 5)), n_factors
    )
    ranged = np.sort(rng.permutation(5)[: rng.integers(1, 5)])
    row = np.where(rng.random(5) < 0.5, rng.normal(size=5), np.nan)
    row[ranged], lows = np.nan, rng.uniform(-2, 0.5, len(ranged))
    highs = np.where(rng.random(len(ranged)) < 0.3, np.inf, lows + rng.uniform(1, 3, len(ranged)))
    regions = dict(zip(ranged.tolist(), map(Region.between, lows, highs, strict=True), strict=True))
    mean, covariance = conditional(factors, n_factors - 1, row)
    normal = stats.multivariate_normal(mean[ranged], covariance[ranged][:, ranged], seed=0)
    return box_of(factors, row, regions), normal, lows, highs


@settings(max_examples=30)
@given(rngs)
def test_the_probability_of_a_box(rng):
    box, normal, lows, highs = random_box(rng, 3)
    truth = normal.cdf(highs, lower_limit=lows)
    assert_allclose(box.probabilities()[0, 2], truth, rtol=1e-9 if len(lows) == 1 else 0.005)


@settings(max_examples=15)
@given(rngs)
def test_draws_are_those_that_rejection_keeps(rng):
    box, normal, lows, highs = random_box(rng, 1)
    offered = normal.rvs(300_000).reshape(300_000, -1)
    kept = offered[((offered >= lows) & (offered < highs)).all(axis=1)]
    drawn = box.draw(np.zeros(3000, np.intp), rng).T
    assert ((drawn >= lows) & (drawn < highs)).all()
    for direction in (*np.eye(len(lows)), np.ones(len(lows))):
        assert stats.ks_2samp(drawn @ direction, kept @ direction).pvalue > 1e-4


def test_a_far_tail_keeps_its_precision(rng):
    factors = random_factors(rng, make_form([straight_map()], [[0]]), 1)
    normal = stats.norm(factors.effects.item(), np.sqrt(factors.coefficients.item()))
    box = box_of(factors, np.array([np.nan]), {0: Region.between(normal.isf(1e-80), np.inf)})
    assert_allclose(box.probabilities(), 1e-80, rtol=1e-6)
    assert (
        stats.kstest(1e80 * normal.sf(box.draw(np.zeros(500, np.intp), rng)[0]), "uniform")[1]
        > 0.01
    )


def test_a_point_mass_in_a_region_leaves_the_other_numbers_free(rng):
    form = make_form([straight_map()] * 2, [[0], [0, 1]], masses=[(0, 7.0)])
    factors, nothing = random_factors(rng, form, 1), np.full(2, np.nan)
    (on_mass, ordinary), (mean, covariance) = (
        np.exp(factors.log_chances[:, 0]),
        conditional(factors, 0, nothing),
    )
    regions = {
        0: Region(np.array([-np.inf, 6.9]), np.array([0, 7.1])),
        1: Region.between(-np.inf, 1),
    }
    by_mass = on_mass * stats.norm.cdf(1, mean[1], np.sqrt(covariance[1, 1]))
    truth = by_mass + ordinary * stats.multivariate_normal.cdf([0, 1], mean, covariance)
    box = box_of(factors, nothing, regions)
    assert_allclose(box.probabilities(), truth, rtol=0.003)
    assert_allclose(
        np.mean(box.draw(np.zeros(4000, np.intp), rng)[0] == 7), by_mass / truth, atol=0.03
    )
