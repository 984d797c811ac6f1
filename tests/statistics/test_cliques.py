"""Cliques of an elimination against sets, and triples that only depend on each other together."""

import math

import numpy as np
from hypothesis import given

from skdensity_trees._statistics.cliques import N_CELLS, min_fill_turns, triangulate
from skdensity_trees._statistics.interactions import find_interactions

from ..helpers import eliminated_cliques, rngs


def flat(families):
    return np.cumsum([0, *map(len, families)]), np.concatenate(families).astype(np.int32)


@given(rngs)
def test_cliques_equal_those_of_eliminating_sets(rng):
    n_states, order = rng.integers(1, 4, 10), rng.permutation(10)
    families = [rng.choice(10, rng.integers(1, 4), replace=False).tolist() for _ in range(10)]
    truth = eliminated_cliques(families, order.tolist())
    sizes = [math.prod(n_states[list(clique)]) for clique in truth]
    largest = max((n for n, each in zip(sizes, truth, strict=True) if len(each) > 2), default=0)
    cliques = triangulate(n_states, np.argsort(order), *flat(families), int(largest))
    assert [{own, *cliques.others[own, : cliques.n_others[own]]} for own in order] == truth
    assert cliques.tally[N_CELLS] == sum(sizes)
    if largest:
        assert triangulate(n_states, np.argsort(order), *flat(families), int(largest) - 1) is None


@given(rngs)
def test_min_fill_adds_no_link_to_a_tree_and_few_to_a_ring(rng):
    n_states, names = rng.integers(2, 4, 70), rng.permutation(70)
    tree = [names[[rng.integers(own), own]].tolist() for own in range(1, 70)]
    ring = [names[[own - 1, own]].tolist() for own in range(70)]
    for families, width in ((tree, 2), (ring, 3)):
        order = np.argsort(min_fill_turns(n_states, *flat(families))).tolist()
        assert max(map(len, eliminated_cliques(families, order))) == width


def test_a_planted_triple_interacts(rng):
    marks = rng.random((30, 1000)) < rng.uniform(0.2, 0.5, (30, 1))
    assert not len(find_interactions(marks))
    marks[[4, 20]] = rng.random((2, 1000)) < 0.5
    marks[11] = marks[4] ^ marks[20] ^ (rng.random(1000) < 0.2)
    found = find_interactions(marks).tolist()
    assert [20, 11, 4] in found
    assert len(found) <= 2  # One in twenty tables has another by chance.
