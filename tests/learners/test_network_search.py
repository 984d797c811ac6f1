"""The search over networks, against brute force on its scores, its moves and its cap."""

import math

import networkx as nx
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from skdensity_trees._learners import defaults
from skdensity_trees._learners.network_search import search_network
from skdensity_trees._learners.parent_sets import choose_parent_sets
from skdensity_trees._statistics.rows import Rows

from ..helpers import count_rows, eliminated_cliques, mutual_information, rngs, rows_with_contexts
from .test_parent_sets import LIMITS, dependencies, families_of, noisy_and, score


def random_rows(rng, n_columns):
    n_states = rng.integers(2, 4, n_columns)
    states = rows_with_contexts(rng, 400, n_states).T.astype(np.uint8, order="C")
    return Rows(states, rng.uniform(0.5, 1.5, 400), n_states)


def search(rows, limits, n_sweeps=6):
    found = dependencies(rows)
    start = choose_parent_sets(found, limits)
    return start, search_network(start, found, limits, n_sweeps, has_trials=True)


def value(rows, family, limits):
    *parents, column = family
    return score(rows, column, parents, [], limits) - limits.parent_cost * len(parents)


@given(rngs, st.integers(2, 3))
def test_no_single_link_improves_the_result(rng, max_parents):
    rows, limits = random_rows(rng, 6), LIMITS._replace(max_parents=max_parents)
    start, families = map(families_of, search(rows, limits))
    graph = nx.DiGraph([(parent, own) for *parents, own in families for parent in parents])
    graph.add_nodes_from(range(6))
    totals = [sum(value(rows, family, limits) for family in each) for each in (start, families)]
    assert totals[1] > totals[0] - 0.05
    placed = []
    for *parents, own in families:
        assert set(parents) <= set(placed) and len(parents) <= max_parents
        placed.append(own)
        present = value(rows, [*parents, own], limits)
        for other in set(range(6)) - {own} - nx.descendants(graph, own):
            changed = list(set(parents) ^ {other})
            if len(changed) <= max_parents:  # A small gain may not pay for its cells.
                assert value(rows, [*changed, own], limits) < present + 0.3
    assert sorted(placed) == list(range(6))


@given(rngs, st.sampled_from([1, 12, 40, 150]))
def test_its_turns_prove_the_cap(rng, cap):
    rows = random_rows(rng, 9)
    _, tables = search(rows, LIMITS._replace(most_cells=cap, most_in_clique=cap, parent_cost=-3.0))
    order = tables.own_columns()[np.argsort(tables.turns)].tolist()
    for clique in eliminated_cliques(families_of(tables), order):
        assert len(clique) <= 2 or math.prod(rows.n_states[list(clique)]) <= cap


def test_causes_that_a_chordal_network_must_join_stay_apart(rng):
    start, tables = search(noisy_and(rng), LIMITS)
    assert sum(map(len, families_of(start))) == 6
    assert sorted(map(sorted, families_of(tables))) == [[0], [0, 1, 2], [1]]


@pytest.mark.parametrize("share", [0.999, 1.001])
def test_a_further_parent_needs_the_information_of_equation_9(rng, share):
    rows = noisy_and(rng)
    joint = count_rows(rows.states, (2, 2, 2)) / 2000
    given_first = sum(mutual_information(part / part.sum()) * part.sum() for part in joint)
    limits = LIMITS._replace(delta=share * given_first / (4 * np.log(2)))
    start = choose_parent_sets(dependencies(rows, [(0, 2)]), limits)
    effect_first = dependencies(rows)._replace(priority=np.arange(3.0))
    tables = search_network(start, effect_first, limits, n_sweeps=1, has_trials=False)
    assert ([0, 1, 2] in map(sorted, families_of(tables))) == (share < 1)


def test_few_candidates_still_hold_the_start(rng, monkeypatch):
    monkeypatch.setattr(defaults, "N_CANDIDATES", 4)
    rows = random_rows(rng, 9)
    totals = [sum(value(rows, f, LIMITS) for f in families_of(t)) for t in search(rows, LIMITS)]
    assert totals[1] > totals[0] - 0.05
