"""The smoothing of tables, against its formula written out on dense arrays."""

import itertools
from unittest import mock

import numpy as np
import pytest
from hypothesis import given
from numpy.testing import assert_allclose
from scipy.special import softmax

from skdensity_trees._circuit.conditional_tables import Tables
from skdensity_trees._learners import defaults
from skdensity_trees._learners.branches import Branch, whole_table
from skdensity_trees._learners.smoothing import (
    Smoothing,
    count_squares,
    fit_tables,
    validation_scores,
)
from skdensity_trees._learners.trees import choose_smoothing, leave_one_out_score
from skdensity_trees._statistics.rows import Rows

from ..helpers import related_rows, rngs

NO_RATIOS = {"TRANSFER": 0.0, "SHARED_EFFECT": (1.0, 0.0, 1.0)}


def random_branch(rng, binned):
    """Own and borrowed rows of up to four columns; the last may have a state that is not let in."""
    n_states = rng.integers(2, 6, rng.integers(1, 5))
    states = related_rows(rng, 60, n_states).T.astype(np.uint8, order="C")
    allowed = np.arange(n_states.max()) < n_states[:, None]
    if n_states[-1] > 2 and rng.random() < 0.5:
        allowed[-1, 1] = False
        states[-1, :40][states[-1, :40] == 1] = 0
    weights = np.append(rng.integers(1, 3, 40), rng.random(20))
    n_bins = np.maximum(n_states - rng.integers(3, size=len(n_states)), 0) if binned else None
    rows = Rows(states, weights, n_states, n_bins=n_bins)
    return Branch(rows, weights[:40] * (rng.random(40) < 0.4), np.arange(len(states)), allowed, 0)


def one_table(n_states):
    return Tables.of_families(n_states, [len(n_states)], np.arange(len(n_states)))


def table_of(branch, part, weights=None):
    counts = np.zeros(branch.rows.n_states)
    weights = branch.rows.weights[part] if weights is None else weights
    np.add.at(counts, tuple(branch.rows.states[:, part]), weights)
    return counts


def normalized(table):
    return table / table.sum(axis=-1, keepdims=True)


def levels_of(table):
    """With no parent, with the first, and so on."""
    return [table.sum(axis=tuple(range(k, table.ndim - 1))) for k in range(table.ndim)]


def outside_ratios(branch):
    width, unit = branch.rows.n_states[-1], branch.rows.weights[40:].mean()
    first, *others = levels_of(
        table_of(branch, slice(40, None)) * branch.allowed[-1, :width] / unit
    )
    ratios, table = [1.0], normalized(first + 1 / width)
    for counts in others:
        smaller = table[..., None, :]
        table = normalized(counts + defaults.OUTSIDE_STRENGTH * smaller)
        ratios.append((table / smaller) ** defaults.TRANSFER)
    return ratios


def label_ratios(branch):
    ratios, rough = outside_ratios(branch), branch.allowed[-1, : branch.rows.n_states[-1]] * 1.0
    doubt, power, strength = defaults.SHARED_EFFECT
    for level, counts in enumerate(levels_of(table_of(branch, slice(40)))):
        rough, earlier = rough[..., None, :] if level else rough, tuple(range(level - 1))
        expected = normalized(ratios[level] * rough) * counts.sum(-1, keepdims=True)
        seen, foreseen = (t.sum(earlier, keepdims=True) - t + doubt for t in (counts, expected))
        ratios[level] = ratios[level] * (seen / foreseen) ** power
        rough = normalized(counts + (strength if level else 1) * normalized(ratios[level] * rough))
    return ratios


def neighbour_ratios(branch):
    n_states, n_bins = branch.rows.n_states, branch.rows.n_bins
    if n_bins is None or n_bins.max() < 2:
        return label_ratios(branch)

    def around(table):
        near = table
        for axis, column in enumerate([*range(table.ndim - 1), -1]):
            kernel, bins = np.eye(n_states[column]), np.arange(n_bins[column])
            kernel[: len(bins), : len(bins)] = defaults.NEARNESS ** abs(bins - bins[:, None])
            near = np.moveaxis(np.tensordot(kernel, near, (1, axis)), 0, axis)
        return near - table + defaults.NEAR_PRIOR

    ratios, rough = [], branch.allowed[-1, : n_states[-1]] * 1.0
    for level, counts in enumerate(levels_of(table_of(branch, slice(40)))):
        rough = rough[..., None, :] if level else rough
        ratios.append(around(counts) / around(normalized(rough) * counts.sum(-1, keepdims=True)))
        rough = normalized(counts + defaults.NEAR_PRIOR * normalized(ratios[-1] * rough))
    return ratios


def estimate(branch, strength, prior_weight, own):
    allowed = branch.allowed[-1, : branch.rows.n_states[-1]] * 1.0
    counts = levels_of(own + prior_weight * table_of(branch, slice(40, None)) * allowed)
    table = allowed
    for level, ratio in enumerate(neighbour_ratios(branch)):
        guess = normalized(ratio * (table[..., None, :] if level else table))
        pull = strength if level else min(strength, len(allowed) / 2)
        table = normalized(counts[level] + pull * guess)
    return table


def left_out_score(branch, strength, prior_weight, scored):
    """By refitting without a unit of each cell in turn."""
    own, score = table_of(branch, slice(40)), 0.0
    for cell in zip(*np.nonzero(scored), strict=True):
        fewer = own.copy()
        fewer[cell] -= 1
        score += scored[cell] * np.log(estimate(branch, strength, prior_weight, fewer)[cell])
    return score


def fitted_table(branch, smoothing):
    n_states = branch.rows.n_states
    return normalized(sum(fit_tables(one_table(n_states), branch, smoothing)).reshape(n_states))


@pytest.mark.parametrize("binned", [False, True])
@given(rngs)
def test_tables_equal_their_formula(binned, rng):
    branch, strength, prior_weight = random_branch(rng, binned), *rng.exponential(3, 2)
    truth = estimate(branch, strength, prior_weight, table_of(branch, slice(40)))
    assert_allclose(fitted_table(branch, Smoothing((strength,), (prior_weight,))), truth)


@pytest.mark.parametrize(("constants", "error"), [(NO_RATIOS, 1e-9), ({}, 0.05)])
@given(rngs)
def test_validation_scores_equal_refits_without_each_unit(constants, error, rng):
    branch, strength, prior_weight = random_branch(rng, binned=False), *rng.exponential(3, 2)
    smoothing = Smoothing((strength,), (prior_weight,))
    scored = table_of(branch, slice(40), branch.validation)
    with mock.patch.dict(vars(defaults), constants):
        [found] = validation_scores(one_table(branch.rows.n_states), branch, smoothing)
        truth = left_out_score(branch, strength, prior_weight, scored)
    assert found == pytest.approx(truth, abs=error * scored.sum())


@pytest.mark.parametrize("seed", range(8))
@mock.patch.dict(vars(defaults), NO_RATIOS)
def test_each_table_takes_the_posterior_mean_of_the_grid(seed):
    branch = random_branch(np.random.default_rng(seed), binned=False)
    own = table_of(branch, slice(40))
    grid = list(itertools.product(defaults.STRENGTHS, defaults.PRIOR_WEIGHTS))
    scores = np.array([left_out_score(branch, *setting, own) for setting in grid])
    posterior = softmax(scores)
    for _ in range(6):  # The prior over the grid is fitted by EM, here to this one table.
        posterior = softmax(scores + np.log(posterior + 2 / len(grid)))
    truth = estimate(branch, *np.exp(posterior @ np.log(grid)), own)
    assert_allclose(fitted_table(branch, Smoothing()), truth)


def test_leaving_one_out_takes_a_whole_unit():
    states = np.array([[0, 0, 1, 1], [0, 1, 0, 1]], np.uint8)
    units, unit_weights = np.array([3, 1, 2, 1]), np.array([0.5, 6.0, 1.0, 0.2])
    rows = Rows(states, units * unit_weights, np.array([2, 2]), unit_weights)
    tables = one_table(rows.n_states)
    counts, truth = tables.count_rows(states, rows.weights), 0.0
    for row in range(4):
        table = (rows.weights - unit_weights * (np.arange(4) == row)).reshape(2, 2) + 0.5
        truth += rows.weights[row] * np.log(normalized(table).flat[row])
    squares = count_squares(tables, rows, 4, counts)
    assert leave_one_out_score(tables, counts, squares, 2.0) == pytest.approx(truth)

    # The same in a network, on a table with no parent and one row of uniform prior.
    rows = Rows(np.arange(4, dtype=np.uint8)[None], rows.weights, np.array([4]), unit_weights)
    chances = (rows.weights - unit_weights + 0.25) / (rows.total - unit_weights + 1)
    branch = whole_table(rows, rows.weights)
    scores = validation_scores(one_table(rows.n_states), branch, Smoothing((1.0,)))
    assert scores == pytest.approx(rows.weights @ np.log(chances))


@pytest.mark.parametrize("concentration", [0.05, 0.5, 5])
def test_uniform_smoothing_follows_the_best_left_out_score(concentration, rng):
    counts = rng.multinomial(200, rng.dirichlet(np.full(20, concentration))).astype(float)
    rows = Rows(np.arange(20, dtype=np.uint8)[None], counts, np.array([20]))
    grid, seen = 2.0 ** np.arange(-1, 10), counts[counts > 0]
    scores = [seen @ np.log((seen - 1 + extra / 20) / (199 + extra)) for extra in grid]
    found = choose_smoothing(one_table(rows.n_states), rows, counts)
    assert found == defaults.SELECTION_FACTOR * grid[np.argmax(scores)]
