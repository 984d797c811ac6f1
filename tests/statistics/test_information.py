"""Counts, information and spanning trees, against direct formulas and brute force."""

import itertools

import numba
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.sparse.csgraph import minimum_spanning_tree
from scipy.special import xlogy

from skdensity_trees._learners.mixture_em import Prior, TreeEM
from skdensity_trees._statistics import information
from skdensity_trees._statistics.bitsets import pack, weigh
from skdensity_trees._statistics.evidence import MISSING
from skdensity_trees._statistics.graphs import Tree, chow_liu_trees, maximum_spanning_tree
from skdensity_trees._statistics.information import information_matrix, prepare_pairs
from skdensity_trees._statistics.instructions import vector_log, x_log_x
from skdensity_trees._statistics.rows import Rows
from skdensity_trees._statistics.tree_counts import count_edges

from ..helpers import all_spanning_trees, edges_of, mutual_information, related_rows, rngs

# Each kind takes another way through the counting loops.
WEIGHTS = {
    "equal": lambda rng, n: np.ones(n),
    "whole": lambda rng, n: np.append(1.0, rng.integers(4, size=n - 1)),
    "fractional": lambda rng, n: rng.exponential(size=n),
    "huge": lambda rng, n: rng.integers(1, 4, size=n) * 1e12,
}


def random_rows(rng, weights="fractional", missing_share=0.0, most_states=6):
    n_rows = rng.choice([1, 5, 63, 64, 65, 300, 2200])
    n_states = rng.integers(1, most_states + 1, rng.integers(2, 7))
    states = related_rows(rng, n_rows, n_states).T.astype(np.uint8, order="C")
    states[rng.random(states.shape) < missing_share] = MISSING
    return Rows(states, WEIGHTS[weights](rng, n_rows), n_states)


def counts_of(rows, columns):
    """The weighted table of the rows that have all the columns."""
    states = rows.states[list(columns)]
    whole = (states != MISSING).all(axis=0)
    table = np.zeros(rows.n_states[list(columns)])
    np.add.at(table, tuple(states[:, whole]), rows.weights[whole])
    return table


def direct_information(rows, pseudo_counts=lambda pair: 0.0, pseudo_total=0.0):
    matrix = np.zeros((rows.n_columns,) * 2)
    for pair in itertools.permutations(range(rows.n_columns), 2):
        table = counts_of(rows, pair) + pseudo_counts(pair)
        if table.any():
            matrix[pair] = mutual_information(table) * table.sum() / (rows.total + pseudo_total)
    return matrix


def pairs_of(rows, reweighable=True):
    bitsets = pack(rows, reweighable=reweighable)
    return prepare_pairs(bitsets, weigh(bitsets, rows.weights))


def chow_liu_tree(pairs, penalty=0.0):
    [order], [parent] = chow_liu_trees(pairs, penalty)
    return Tree(order, parent)


def weight_of(edges, matrix):
    return sum(matrix[edge] for edge in edges)


def assert_parents_come_first(tree):
    assert sorted(tree.order) == list(range(len(tree.order)))
    place = np.argsort(tree.order)
    assert (place[tree.parent] < place)[tree.parent >= 0].all()


@pytest.mark.parametrize("weights", WEIGHTS)
@given(rngs, st.sampled_from([0.0, 0.3]), st.sampled_from([2, 6, 255]), st.booleans())
def test_information(weights, rng, missing_share, most_states, reweighable):
    rows = random_rows(rng, weights, missing_share, most_states)
    found = information_matrix(pairs_of(rows, reweighable))
    assert_allclose(found, direct_information(rows), atol=1e-10)


@given(rngs, st.sampled_from([0.0, 0.3]), st.sampled_from([0, 2.5]), st.sampled_from([0, 7.0]))
def test_information_with_a_prior(rng, missing_share, smoothing, shrinkage):
    rows = random_rows(rng, missing_share=missing_share)
    own = Rows(rows.states, rows.weights * rng.random(rows.n_rows), rows.n_states)
    em = TreeEM(rows)
    prior = em.pair_prior(Prior(smoothing, shrinkage, 0.0))
    found = information_matrix(prepare_pairs(em.bitsets, weigh(em.bitsets, own.weights), prior))

    def pseudo_counts(pair):
        table = counts_of(rows, pair)
        return smoothing / table.size + shrinkage * table / rows.total

    assert_allclose(
        found, direct_information(own, pseudo_counts, smoothing + shrinkage), atol=1e-10
    )


def test_independent_columns_have_exactly_no_information():
    states = np.indices((3, 2, 5), np.uint8).reshape(3, -1)
    weights = np.einsum("i,j,k->ijk", [0.1, 0.7, 3], [1.3, 2], [1, 2, 3, 4, 5.5]).ravel()
    assert not information_matrix(pairs_of(Rows(states, weights, np.array([3, 2, 5])))).any()


@given(rngs, st.sampled_from(list(WEIGHTS)), st.sampled_from([0.0, 0.3]))
def test_each_tree_of_a_batch_has_its_own_edges_and_counts(rng, weights, missing_share):
    rows, penalty = random_rows(rng, weights, missing_share), rng.choice([0.0, 1.0, 1e15])
    sets = np.array([WEIGHTS[weights](rng, rows.n_rows) for _ in range(3)])
    bitsets, truth = pack(rows), []
    trees = chow_liu_trees(prepare_pairs(bitsets, weigh(bitsets, sets)), penalty)
    for own, order, parent in zip(sets, *trees, strict=True):
        alone = Rows(rows.states, own, rows.n_states)
        assert_array_equal(chow_liu_tree(pairs_of(alone), penalty), (order, parent))
        truth += [counts_of(alone, [c] if parent[c] < 0 else [parent[c], c]).ravel() for c in order]
    # Without atol, an empty cell must be exactly 0, though it may come from a subtraction.
    found = count_edges(rows.states, bitsets, weigh(bitsets, sets), trees)
    assert_allclose(found, np.concatenate(truth))


@given(rngs)
def test_spanning_tree_equals_scipys(rng):
    upper = np.triu(rng.normal(size=(rng.integers(1, 40),) * 2), 1)
    tree = maximum_spanning_tree(upper + upper.T)
    oracle = minimum_spanning_tree(np.triu(100 - upper, 1))
    assert edges_of(tree.parent) == {tuple(sorted(e)) for e in zip(*oracle.nonzero(), strict=True)}
    assert_parents_come_first(tree)


@given(rngs)
def test_spanning_trees_and_forests_are_optimal_despite_ties(rng):
    upper = np.triu(rng.integers(-3, 3, (5, 5)), 1).astype(float)
    matrix, trees = upper + upper.T, list(all_spanning_trees(5))
    assert len(trees) == 5**3
    tree, forest = maximum_spanning_tree(matrix), maximum_spanning_tree(matrix, floor=0.0)
    assert len(edges_of(tree.parent)) == 4
    assert weight_of(edges_of(tree.parent), matrix) == max(weight_of(t, matrix) for t in trees)
    best_forest = max(weight_of(t, matrix.clip(0)) for t in trees)
    assert weight_of(edges_of(forest.parent), matrix) == best_forest
    assert all(matrix[edge] > 0 for edge in edges_of(forest.parent))
    assert_parents_come_first(forest)


@given(rngs, st.sampled_from([0.0, 0.5, 3.0]), st.sampled_from([0.0, 0.3]))
def test_chow_liu_tree_has_the_most_penalised_information(rng, penalty, missing_share):
    rows = random_rows(rng, missing_share=missing_share)
    free = rows.n_states - 1
    gain = direct_information(rows) - penalty * np.outer(free, free) / rows.total
    oracle = minimum_spanning_tree(np.triu(100 - gain.clip(0), 1))
    tree = chow_liu_tree(pairs_of(rows), penalty)
    best = gain.clip(0)[oracle.nonzero()].sum()
    assert weight_of(edges_of(tree.parent), gain) == pytest.approx(best, abs=1e-9)
    assert_parents_come_first(tree)


def test_ties_go_to_the_lowest_index():
    assert_array_equal(maximum_spanning_tree(np.ones((5, 5))).parent, [-1, 0, 0, 0, 0])
    # Column 2 joins before column 1, and both offer column 3 the same.
    matrix = np.array([[0, 0, 9, 0], [0, 0, 8, 5], [9, 8, 0, 5], [0, 5, 5, 0.0]])
    assert_array_equal(maximum_spanning_tree(matrix).parent, [-1, 2, 0, 1])

    # Relabelled copies have the same information, summed in another order.
    rng = np.random.default_rng(0)
    column = rng.integers(5, size=500)
    states = np.array([rng.permutation(5)[column] for _ in range(6)], np.uint8)
    rows = Rows(states, rng.exponential(size=500), np.full(6, 5))
    assert_array_equal(chow_liu_tree(pairs_of(rows)).parent, [-1, 0, 0, 0, 0, 0])


def test_batches_of_columns_change_nothing(monkeypatch):
    states = related_rows(np.random.default_rng(0), 200, [3] * 9).T.astype(np.uint8, order="C")
    pairs = pairs_of(Rows(states, np.ones(200), np.full(9, 3)))
    matrix, tree = information_matrix(pairs), chow_liu_tree(pairs)
    monkeypatch.setattr(information, "_WORK_PER_CALL", 1)
    assert_array_equal(information_matrix(pairs), matrix)
    assert_array_equal(chow_liu_tree(pairs), tree)


@numba.njit
def _logarithms(values):
    return [vector_log(abs(x) + (x == 0)) for x in values], [x_log_x(x) for x in values]


def test_vector_log():
    rng = np.random.default_rng(0)
    # The mantissa wraps round at the square root of 2, where the series is at its worst.
    seams = np.outer([0.5**0.5, 1, 2**0.5, 2], 1 + np.arange(-50, 50) * 2.0**-52).ravel()
    values = np.concatenate((10 ** rng.uniform(-299, 300, 5000), rng.uniform(0.5, 2, 5000), seams))
    logs, products = _logarithms(values)
    assert_allclose(logs, np.log(values), rtol=2e-15)
    assert_allclose(products, xlogy(values, values), rtol=2e-15)
    assert _logarithms(np.array([0.0, -1e-17, 1.0]))[1] == [0, 0, 0]
