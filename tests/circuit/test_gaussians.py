"""Gaussian factors against SciPy's multivariate normal, and against sums over every row."""

import itertools

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import logsumexp

from skdensity_trees._circuit import queries
from skdensity_trees._circuit.gaussian_factors import Form, GaussianFactors
from skdensity_trees._circuit.gaussian_leaves import GaussianLeaves
from skdensity_trees._circuit.monotone_maps import Maps, images_of, map_positions
from skdensity_trees._circuit.networks import Networks, networks_of
from skdensity_trees._circuit.passes import (
    complete_rows,
    draw_rows,
    log_likelihood,
    missing_marginals,
)
from skdensity_trees._circuit.siblings import Siblings
from skdensity_trees._circuit.structure import make_mixture
from skdensity_trees._learners.gaussian_moments import measure_moments
from skdensity_trees._learners.regression import precision_entries, regress
from skdensity_trees._statistics.cell_numbers import Axis, CellNumbers
from skdensity_trees._statistics.evidence import MISSING, Evidence

from ..helpers import assert_frequencies, leaf_of, rngs

CUTS = np.array([-1.5, -0.5, 0.5, 2.5])


def make_axis(rounded, spikes=()):
    edges = np.array([-np.inf, -30.5, *CUTS, 30.5, np.inf])
    states, shares = (
        np.array([0, 0, 1, 2, 3, 4, 4], np.uint8),
        np.log([0.5, 0.5, 1, 1, 1, 0.5, 0.5]),
    )
    return Axis(edges, states, shares, edges[[0, -1]], np.array(spikes), rounded)


def straight_map(rounded=False, slope=1.0):
    knots = np.array([-1e3, 1e3])
    return Maps.of(knots, slope * knots, knots + 0.5, make_axis(rounded))


def make_form(maps, families, shifters=None, masses=()):
    places, positions = np.reshape(masses, (-1, 2)).T
    start, members = np.cumsum([0, *map(len, families)]), np.concatenate(families)
    columns = np.arange(len(maps))
    return Form(
        columns, Maps.join(maps), start, members, shifters or {}, places.astype(int), positions
    )


def random_families(rng, n_columns):
    """Each column's parents are a parent and some of that one's, which keeps them all linked."""
    families, share = [[0]], rng.choice([0.0, 0.6, 1.0])
    for own in range(1, n_columns):
        *others, parent = families[own - 1 if share == 1 else rng.integers(own)]
        kept = [other for other in others if rng.random() < share]
        families.append([*kept, parent, own] if rng.random() < 0.9 else [own])
    return families


def random_factors(rng, form, n_factors, weight=0.8):
    coefficients = rng.uniform(-weight, weight, (len(form.members), n_factors))
    coefficients[form.own_entries] = rng.uniform(0.3, 2, (len(form.columns), n_factors))
    effects = rng.normal(0, 0.6, (form.n_effects, len(form.columns), n_factors))
    log_chances = form.log_shares(rng.uniform(0.3, 1, (len(form.outcome_places), n_factors)))
    return GaussianFactors(form, effects, coefficients, 0 * effects[0], log_chances)


def random_network(rng):
    n_columns = rng.integers(1, 9)
    form = make_form([straight_map()] * n_columns, random_families(rng, n_columns))
    return random_factors(rng, form, rng.choice([1, 2, 5, 130]))


def covariance_of(factors, number):
    form = factors.form
    weights = np.zeros((len(form.columns),) * 2)
    weights[form.owners, form.members] = factors.coefficients[:, number]
    noise = np.diag(np.diag(weights))
    spread = np.linalg.inv(np.eye(len(noise)) - (weights - noise))
    return spread @ noise @ spread.T


def conditional(factors, number, row):
    """The mean and the covariance of a row, given its cells that are not NaN."""
    mean, covariance, seen = (
        factors.effects[0, :, number],
        covariance_of(factors, number),
        row == row,
    )
    gain = covariance[:, seen] @ np.linalg.inv(covariance[seen][:, seen])
    return mean + gain @ (row - mean)[seen], covariance - gain @ covariance[seen]


def evidence_of(positions, labels=(), axes=None):
    positions = np.array(positions, float)
    axes = axes or [make_axis(False)] * len(positions)
    states = np.where(np.isnan(positions), MISSING, np.searchsorted(CUTS, positions))
    numbers = CellNumbers(dict(enumerate(axes)), positions, np.zeros_like(positions))
    return Evidence(np.vstack((states, *labels)).astype(np.uint8), numbers=numbers)


def random_rows(rng, factors, n_rows=12):
    positions = rng.normal(0, 0.5, (len(factors.form.columns), n_rows))
    patterns = rng.random((len(positions), 4)) < rng.random(4)
    positions[patterns[:, rng.integers(4, size=n_rows)]] = np.nan
    return positions, factors.form.read(evidence_of(positions), np.arange(n_rows))


@given(rngs)
def test_scores_are_those_of_the_marginal_normal(rng):
    factors = random_network(rng)
    positions, reading = random_rows(rng, factors)
    number, found = rng.integers(factors.n_factors), factors.score(reading)
    mean, covariance = factors.effects[0, :, number], covariance_of(factors, number)
    for row, score in zip(positions.T, found[:, number], strict=True):
        seen, expected = ~np.isnan(row), 0.0
        if seen.any():
            expected = stats.multivariate_normal.logpdf(
                row[seen], mean[seen], covariance[seen][:, seen]
            )
        assert_allclose(score, expected, atol=1e-9)


@given(rngs)
def test_missing_cells_and_moments_are_those_of_the_conditional_normal(rng):
    factors = random_network(rng)
    form, (positions, reading) = factors.form, random_rows(rng, factors)
    number, weights = rng.integers(factors.n_factors), rng.random((12, factors.n_factors))
    means, variances = factors.infer(reading.cells, form.columns)[..., number]
    products = np.zeros((len(form.columns),) * 2)
    for place, row in enumerate(positions.T):
        (mean, covariance), missing = conditional(factors, number, row), np.isnan(row)
        assert_allclose(means[missing, place], mean[missing], atol=1e-9)
        assert_allclose(variances[missing, place], np.diag(covariance)[missing], atol=1e-9)
        deviation = mean - factors.effects[0, :, number]
        products += weights[place, number] * (covariance + np.outer(deviation, deviation))
    moments = measure_moments(factors, reading.cells, weights, np.ones(12))
    assert_allclose(moments.products[:, number], products[form.owners, form.members], atol=1e-8)


@given(rngs)
def test_regression_and_precision_undo_the_covariance(rng):
    factors = random_network(rng).take(np.zeros(2, int))
    form, covariance = factors.form, covariance_of(factors, 0)
    entries = np.tile(covariance[form.owners, form.members, None], 2)
    assert_allclose(regress(form, entries, factors.rounding), factors.coefficients, atol=1e-9)
    precision = np.linalg.inv(covariance)[form.owners, form.members]
    assert_allclose(precision_entries(form, factors.coefficients)[:, 1], precision, atol=1e-9)


@settings(max_examples=15)
@given(rngs)
def test_draws_follow_the_conditional_normal(rng):
    single = random_network(rng).take(np.zeros(1, int))
    row = np.where(rng.random(len(single.form.columns)) < 0.4, 1.0, np.nan)
    cells = single.form.read(evidence_of(np.tile(row[:, None], 40_000)), np.arange(40_000)).cells
    (mean, covariance), missing = conditional(single, 0, row), np.isnan(row)
    drawn, scale = single.fill(cells, rng)[missing], np.sqrt(np.diag(covariance)[missing])
    standard = (drawn - mean[missing, None]) / scale[:, None]
    correlation = covariance[missing][:, missing] / np.outer(scale, scale)
    assert_allclose(standard @ standard.T / 40_000, correlation, atol=0.035)
    assert_allclose(single.fill(cells, None)[missing, 0], mean[missing], atol=1e-9)


@pytest.mark.parametrize("deviation", [0.05, 0.7, 16.0, 17.0, 1e4])
def test_a_rounded_number_has_the_probability_of_its_cell(deviation):
    form, positions = make_form([straight_map(True)], [[0]]), np.array([0.0, 1, -2, 30, -900])
    zeros, variance = np.zeros((1, 1, 1)), np.full((1, 1), deviation**2)
    factors = GaussianFactors(form, zeros, variance, zeros[0], np.empty((0, 1)))
    near, far = (stats.norm.logsf(abs(positions) + end, scale=deviation) for end in (-0.5, 0.5))
    found = factors.score(form.read(evidence_of([positions]), np.arange(5)))[:, 0]
    expected, is_near = near + np.log(-np.expm1(far - near)), abs(positions) < 5 * deviation + 0.5
    assert_allclose(found[is_near], expected[is_near], rtol=1e-7, atol=1e-8)
    assert (found[~is_near] > -50).all()
    assert (np.diff(found) < 0).all()


def test_maps_grow_as_logarithms_beyond_their_knots():
    maps = Maps.of(
        np.array([0.0, 1, 3]), np.array([-1.0, 1, 2]), np.array([-9.0, 9]), make_axis(False)
    )
    positions = np.array([-5.0, 0.5, 2, 7])
    assert_allclose(images_of(maps, 0, positions), [-1 - np.log(11), 0, 1.5, 2 + np.log(3)])
    slopes = np.exp(map_positions(maps, positions[None]).log_width)
    assert_allclose(slopes, [2 / 11, 2, 0.5, 0.5 / 3])


@pytest.mark.parametrize("rounded", [False, True])
def test_what_lies_beyond_the_limits_has_the_normal_tails_probability(rounded):
    maps = straight_map(rounded)._replace(limits=np.array([[-2.5, 1.5]]))
    form, means = make_form([maps], [[0]]), np.array([[[0.0, 1.0]]])
    factors = GaussianFactors(form, means, np.ones((1, 2)), 0 * means[0], np.empty((0, 2)))
    steps = np.arange(10**6 + 1.0) if rounded else np.append(0, np.geomspace(1e-4, 1e6, 10**5))
    for limit, sign in ((-2.5, -1), (1.5, 1)):
        positions = limit + sign * (steps[1:] + steps[:-1]) / 2
        scores = factors.score(form.read(evidence_of([positions]), np.arange(len(positions))))
        tails = stats.norm.sf(sign * (limit - means[0, 0]))
        assert_allclose(np.diff(steps) @ np.exp(scores), tails, rtol=1e-5)
        assert_allclose(np.diff(scores)[:, 0], np.diff(np.log(tails))[0], atol=1e-9)


class Mixed:
    """Two components over two rounded numbers and three labels, two of which shift the means."""

    GRID = np.arange(-60.0, 61)

    def __init__(self, rng, slope=0.25):
        self.axes, self.n_states = (
            [make_axis(True, [0.0]), make_axis(True)],
            np.array([5, 5, 2, 3, 2]),
        )
        knots = np.array([-99, -0.5, 0.5, 4, 99])  # The first column has a point mass at 0.
        bent = Maps.of(
            knots, slope * np.array([-99, 0, 0, 4.5, 80]), knots[[0, -1]] + 0.5, self.axes[0]
        )
        form = make_form([bent, straight_map(True, slope)], [[0], [0, 1]], {2: 2, 3: 3}, [(0, 0.0)])
        shapes = [(2,), (2, 3), (3, 2)]
        networks = [
            leaf_of(
                self.n_states,
                [[2], [2, 3], [3, 4]],
                [rng.dirichlet(np.ones(shape[-1]) * 3, shape[:-1]) for shape in shapes],
            )
            for _ in range(2)
        ]
        group = Siblings(
            random_factors(rng, form, 2), Networks.join(list(map(networks_of, networks)))
        )
        self.circuit = make_mixture(self.n_states, GaussianLeaves((group,)), np.array([0.3, 0.7]))
        every = np.array(list(itertools.product(self.GRID, self.GRID, *map(range, (2, 3, 2))))).T
        self.joint = np.exp(self.score(every)).reshape(121, 121, 2, 3, 2)
        of_state = np.searchsorted(CUTS, self.GRID)[:, None] == np.arange(5)
        self.of_states = lambda joint: np.einsum("xy...,xa,yb->ab...", joint, of_state, of_state)

    def evidence(self, rows):
        rows = np.reshape(rows, (5, -1))
        return evidence_of(rows[:2], np.nan_to_num(rows[2:], nan=MISSING), self.axes)

    def score(self, rows):
        return log_likelihood(self.circuit, self.evidence(rows))

    def restricted(self, row):
        cells = [at + shift for at, shift in zip(row, [60, 60, 0, 0, 0], strict=True)]
        chosen = tuple(slice(None) if np.isnan(at) else int(at) for at in cells)
        kept = np.zeros_like(self.joint)
        kept[chosen] = self.joint[chosen]
        return kept


@pytest.fixture(scope="module")
def mixed():
    return Mixed(np.random.default_rng(0))


@pytest.mark.parametrize("slope", [0.25, 1.0, 6.0])
def test_rows_sum_to_one_however_coarse_the_rounding(slope):
    model = Mixed(np.random.default_rng(1), slope)
    assert_allclose(model.joint.sum(), 1, atol=1e-7)
    lacking = np.array([[np.nan, y, np.nan, z, np.nan] for y in model.GRID for z in range(3)]).T
    assert_allclose(logsumexp(model.score(lacking)), 0, atol=1e-7)


ROWS = [
    np.where(hidden, np.nan, row)
    for row in ([3, -2, 1, 2, 0], [0, 5, 0, 1, 1])
    for hidden in itertools.product([False, True], repeat=5)
]


def test_marginals_are_the_sums_of_their_completions(mixed):
    sums = np.log([mixed.restricted(row).sum() for row in ROWS])
    found = mixed.score(np.transpose(ROWS))
    has_parent = ~np.isnan(ROWS)[:, 0]
    assert_allclose(found[has_parent], sums[has_parent], atol=1e-7)
    assert_allclose(found, sums, atol=0.005)


def test_posteriors_of_labels_and_bins_are_those_of_the_joint(mixed):
    evidence = mixed.evidence(np.transpose(ROWS))
    found, _ = missing_marginals(mixed.circuit, evidence, np.arange(5))
    for row, own in zip(ROWS, found.T, strict=True):
        joint = mixed.of_states(mixed.restricted(row))
        expected = [np.einsum(joint, range(5), [at]) * np.isnan(row[at]) for at in range(5)]
        assert_allclose(own, np.concatenate(expected) / joint.sum(), atol=0.003)


@pytest.mark.parametrize("most_visits", [2**21, 0], ids=["spans", "draws"])
def test_joint_bins_of_two_numbers_are_those_of_the_joint(mixed, most_visits, monkeypatch):
    monkeypatch.setattr(queries, "_MAX_VISITS_TO_SPANS", most_visits)
    row = np.array([np.nan, np.nan, np.nan, 1, np.nan])
    joint = mixed.of_states(mixed.restricted(row))
    found = queries.joint_distribution(mixed.circuit, [1, 2, 0], mixed.evidence(row))
    assert_allclose(found, np.einsum(joint, range(5), [1, 2, 0]) / joint.sum(), atol=0.004)


@pytest.mark.parametrize("row", [[np.nan] * 5, [2, np.nan, np.nan, 1, np.nan], [0, *[np.nan] * 4]])
@pytest.mark.parametrize("by_filling", [False, True])
def test_draws_have_the_frequencies_of_the_joint(mixed, rng, row, by_filling):
    evidence = mixed.evidence(row)
    if by_filling:
        (states, positions), _ = complete_rows(
            mixed.circuit, evidence.take(np.zeros(40_000, int)), rng
        )
    else:
        given_row = mixed.circuit if np.isnan(row).all() else queries.given(mixed.circuit, evidence)
        states, positions = draw_rows(given_row, 40_000, rng)
    first = positions[0] if np.isnan(row[0]) else np.full(40_000, row[0])
    counts, joint = np.zeros_like(mixed.joint), mixed.restricted(np.array(row))
    np.add.at(counts, (first.astype(int) + 60, positions[1].astype(int) + 60, *states[2:]), 1)
    assert_frequencies(counts, joint / joint.sum())
