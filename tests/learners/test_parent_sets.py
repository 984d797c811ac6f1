"""The search for parents, against the same rules carried out by brute force."""

import itertools

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import gammaln

from skdensity_trees._learners.parent_sets import (
    Dependencies,
    Limits,
    choose_parent_sets,
    list_rows,
)
from skdensity_trees._statistics.dependence import DependenceGraph
from skdensity_trees._statistics.evidence import MISSING
from skdensity_trees._statistics.rows import Rows

from ..helpers import count_rows, mutual_information, rngs, rows_with_contexts

LIMITS = Limits(3, 0.0, 0.5, 4.0, 0.2, most_cells=4096, most_in_clique=4096, most_offers=0)


def dependencies(rows, links=None):
    links = np.array(links or list(itertools.combinations(range(rows.n_columns), 2))).T
    graph = DependenceGraph(rows.n_columns, *links, np.ones(links.shape[1]))
    default, priority = np.zeros(rows.n_columns, np.int64), -np.arange(rows.n_columns, dtype=float)
    lists, triples = list_rows(rows.states != 0), np.empty((0, 3), np.int64)
    return Dependencies(rows, rows.n_states, default, *lists, triples, graph, priority)


def families_of(tables):
    return [family.tolist() for family in np.split(tables.members, tables.family_start[1:-1])]


def search(rows, limits, links=None):
    """The families, in the order in which they were placed."""
    return families_of(choose_parent_sets(dependencies(rows, links), limits))


def score(rows, column, parents, required, limits):
    """The Bayesian Dirichlet score, on the rows that have the `required` columns too."""
    width, seen = rows.n_states[column], rows.states[column] != MISSING
    frequencies = np.bincount(rows.states[column, seen], rows.weights[seen], width) + 1 / width
    even = limits.prior_even
    prior = limits.prior_rows * ((1 - even) * frequencies / frequencies.sum() + even / width)
    whole = (rows.states[[column, *required]] != MISSING).all(axis=0)
    counts = np.zeros(rows.n_states[[*parents, column]])
    np.add.at(counts, tuple(rows.states[[*parents, column]][:, whole]), rows.weights[whole])
    of_lines = gammaln(prior.sum()) - gammaln(prior.sum() + counts.sum(axis=-1))
    return np.sum(of_lines) + np.sum(gammaln(prior + counts) - gammaln(prior))


def select_forward(rows, column, offered, limits):
    parents, gain = [], 0.0
    while len(parents) < min(limits.max_parents, len(offered)):
        steps = {
            other: score(rows, column, [*parents, other], [*parents, other], limits)
            - score(rows, column, parents, [*parents, other], limits)
            - limits.parent_cost
            for other in offered
            if other not in parents
        }
        best = max(steps, key=steps.get)
        if steps[best] <= 0:
            break
        parents, gain = [*parents, best], gain + steps[best]
    return gain, parents


@given(rngs, st.sampled_from([0.0, 0.15]), st.integers(0, 3))
def test_each_step_places_the_column_that_gains_most(rng, missing_share, max_parents):
    n_states = rng.integers(2, 4, 6)
    states = rows_with_contexts(rng, 300, n_states).T.astype(np.uint8, order="C")
    states[rng.random(states.shape) < missing_share] = MISSING
    rows = Rows(states, rng.uniform(0.5, 1.5, 300), n_states)
    limits = LIMITS._replace(max_parents=max_parents)
    best = dict.fromkeys(range(6), (0.0, []))
    for *parents, column in search(rows, limits):
        # The kernel's log Γ is approximate, so near ties may go either way.
        gain, _ = best.pop(column)
        assert gain > max((other for other, _ in best.values()), default=0) - 0.02
        assert select_forward(rows, column, parents, limits)[0] == pytest.approx(gain, abs=0.02)
        for other in best:
            best[other] = max(best[other], select_forward(rows, other, [*parents, column], limits))
    assert not best


def noisy_and(rng):
    causes = rng.integers(2, size=(2, 2000))
    effect = causes[0] & causes[1] ^ (rng.random(2000) < 0.05)
    return Rows(np.array([*causes, effect], np.uint8), np.ones(2000), np.full(3, 2))


def test_a_cause_is_offered_the_family_of_a_link_that_it_lacks(rng):
    rows, links = noisy_and(rng).narrowed(np.array([2, 0, 1])), [(0, 1), (0, 2)]  # The effect is 0.
    assert sorted(map(len, search(rows, LIMITS, links))) == [1, 2, 2]
    assert sorted(map(len, search(rows, LIMITS._replace(most_offers=40), links))) == [1, 2, 3]


@pytest.mark.parametrize("missing_share", [0, 0.2])
def test_delta_is_compared_with_information_by_equations_7_and_9(rng, missing_share):
    rows = noisy_and(rng).narrowed(np.array([2, 0, 1]))
    rows.states[2, rng.random(2000) < missing_share] = MISSING
    rows = Rows(rows.states, rows.weights, rows.n_states)
    joint = count_rows(rows.states[:, rows.states[2] != MISSING], (2, 2, 2))
    given_effect = sum(mutual_information(part / part.sum()) * part.sum() for part in joint) / 2000
    bound = given_effect / (4 * np.log(2))
    assert sum(map(len, search(rows, LIMITS._replace(delta=0.999 * bound)))) == 6
    assert sum(map(len, search(rows, LIMITS._replace(delta=1.001 * bound)))) == 5


def test_delta_and_the_cost_of_a_parent_refuse_weak_ones(rng):
    rows = noisy_and(rng)
    assert sum(map(len, search(rows, LIMITS))) == 6
    for limits in (LIMITS._replace(delta=0.5), LIMITS._replace(parent_cost=2000.0)):
        assert search(rows, limits) == [[0], [1], [2]]
