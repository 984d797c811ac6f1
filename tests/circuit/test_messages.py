"""Messages where they are hardest: grouped rows, full workspaces, underflow and zeros."""

import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import logsumexp, softmax

from skdensity_trees._circuit import junction_tree
from skdensity_trees._circuit.networks import networks_of
from skdensity_trees._circuit.passes import (
    complete_rows,
    expected_counts,
    log_likelihood,
    missing_marginals,
)
from skdensity_trees._statistics.evidence import MISSING, Evidence, Likelihoods

from ..helpers import assert_frequencies, count_rows, leaf_of, log, marginal, restricted


def random_network(rng, n_states, families, floor=0.0):
    """With a `floor`, half of each table is about that small."""
    tables, operands = [], []
    for family in families:
        table = rng.exponential(size=n_states[family])
        table[..., 1:] *= np.where(rng.random(table[..., 1:].shape) < 0.5, floor, 1)
        tables.append(table / table.sum(axis=-1, keepdims=True))
        operands += [tables[-1].astype(np.longdouble), family]
    return leaf_of(n_states, families, tables), np.einsum(*operands, range(len(n_states)))


STRUCTURES = {
    "tree": ([14, 11, 12, 9], [[0], [0, 1], [1, 2], [1, 3]]),
    "chordal": ([5, 4, 6, 3, 4, 2], [[0], [0, 1], [1, 0, 2], [0, 2, 1, 3], [3, 1, 4], [2, 5]]),
    "loop": ([6, 7, 5, 6, 5], [[0], [0, 1], [0, 2], [1, 3], [2, 3, 4]]),
}


@pytest.mark.parametrize("structure", STRUCTURES)
@pytest.mark.parametrize("floor", [0.0, 1e-55, 1e-70])
@pytest.mark.parametrize("absent", [None, 0, 2])
def test_grouped_rows_equal_enumeration(structure, floor, absent, rng):
    """Large tables make rows go in groups. Tiny entries bring rescaling, and then logarithms."""
    n_states, families = np.array(STRUCTURES[structure][0]), STRUCTURES[structure][1]
    circuit, joint = random_network(rng, n_states, families, floor)
    states = rng.integers(n_states, size=(1100, len(n_states))).T.astype(np.uint8, order="C")
    states[rng.random(states.shape) < 0.15] = MISSING
    if absent is not None:
        states[absent] = MISSING
    evidence, weights = Evidence(states), rng.random(1100)
    marginals, scores = missing_marginals(circuit, evidence, np.arange(len(states)))
    filled = np.zeros_like(joint)
    for place, row in enumerate(states.T):
        cells = tuple(slice(None) if state == MISSING else state for state in row)
        total = joint[cells].sum()
        assert scores[place] == pytest.approx(log(total), abs=1e-10)
        filled[cells] += weights[place] * joint[cells] / (total or 1)
        if place % 25 == 0:
            kept = restricted(joint, row) / (total or 1)
            truth = [marginal(kept, [k]) * (state == MISSING) for k, state in enumerate(row)]
            assert_allclose(marginals[:, place], np.concatenate(truth), atol=1e-10)
    counts = expected_counts(circuit, evidence, weights).counts
    truth = np.concatenate([marginal(filled, family).ravel() for family in families])
    assert_allclose(counts, truth, atol=1e-8)

    (best, _), best_scores = complete_rows(circuit, evidence, None)
    tops = [restricted(joint, row).max() for row in states.T[:60]]
    assert_allclose(best_scores[:60], log(np.array(tops)), atol=1e-10)
    assert_allclose(joint[tuple(best[:, :60])], tops, rtol=1e-10)


@pytest.mark.parametrize("structure", STRUCTURES)
def test_draws_and_likelihoods_in_grouped_rows(structure, rng):
    n_states, families = np.array(STRUCTURES[structure][0]), STRUCTURES[structure][1]
    circuit, joint = random_network(rng, n_states, families, floor=0.3)
    states = rng.integers(n_states, size=(10, len(n_states))).T.astype(np.uint8)
    states[:3, 0] = states[1, 1] = states[[0, 3], 2] = MISSING
    likelihood = rng.random((n_states[1], 1))
    evidence = Evidence(
        np.tile(states, 4000), likelihoods=Likelihoods.of({1: likelihood}, len(states))
    )
    (drawn, _), scores = complete_rows(circuit, evidence, rng)
    for place, row in enumerate(states.T[:3]):
        table = restricted(joint, row).astype(np.float64)
        table *= likelihood[np.indices(joint.shape)[1], 0] if row[1] == MISSING else 1
        assert scores[place] == pytest.approx(np.log(table.sum()))
        assert_frequencies(count_rows(drawn[:, place::10], joint.shape), table / table.sum())


def test_long_chain_is_rescaled(rng):
    table = rng.dirichlet(np.ones(3), 3)
    families = [[0], *itertools.pairwise(range(3000))]
    chain = leaf_of(np.full(3000, 3), families, [table[0]] + [table] * 2999)
    # So many rows and columns overflow the workspace, and the block is halved.
    states = rng.integers(3, size=(3000, 300)).astype(np.uint8)
    states[rng.random(states.shape) < 0.5] = MISSING
    forward = np.where(np.arange(3) == 0, np.zeros((300, 1)), -np.inf)
    for cells in states[:, :, None]:
        forward = logsumexp(forward[:, :, None] + np.log(table), axis=1)
        forward[(cells != MISSING) & (cells != np.arange(3))] = -np.inf
    marginals, scores = missing_marginals(chain, Evidence(states), np.array([2999]))
    assert_allclose(scores, logsumexp(forward, axis=1), rtol=1e-11)
    assert_allclose(marginals.T, softmax(forward, axis=1) * (cells == MISSING), atol=1e-10)


@pytest.mark.parametrize("prior", [[0.3, 0.7], [0.0, 1.0]])
def test_two_hubs_that_must_agree_but_are_pulled_apart(prior):
    """Each hub alone rules out a state to within 1e-1900, and yet that state is still possible."""
    noisy = np.array([[0.9, 0.1], [0.1, 0.9]])
    families = [[0], [0, 1], *([child % 2, child] for child in range(2, 4003))]
    hubs = leaf_of(np.full(4003, 2), families, [np.array(prior), np.eye(2)] + [noisy] * 4001)
    states = np.tile(np.arange(4003, dtype=np.uint8)[:, None] % 2, 3)
    states[:2, 0] = states[0, 1] = states[1, 2] = MISSING
    states[0, 2] = 0
    log_joint = log(np.array(prior)) + np.log(noisy) @ [2001, 2000]
    marginals, scores = missing_marginals(hubs, Evidence(states), np.array([0, 1]))
    assert_allclose(scores, [logsumexp(log_joint), log_joint[1], log_joint[0]], rtol=1e-11)
    assert_allclose(marginals[:, 0], np.tile(softmax(log_joint), 2), rtol=1e-7)


def test_complete_rows_need_no_junction_tree(rng, monkeypatch):
    n_states, families = np.array(STRUCTURES["loop"][0]), STRUCTURES["loop"][1]
    circuit, joint = random_network(rng, n_states, families, floor=0.5)
    assert networks_of(circuit).size == 6 + 42 + 30 + 42 + 150
    monkeypatch.setattr(junction_tree, "MAX_CLIQUE_CELLS", 150)
    scores = log_likelihood(circuit, Evidence(np.zeros((5, 1), np.uint8)))
    assert scores == pytest.approx(np.log(joint.flat[0]))
    with pytest.raises(ValueError, match="too densely connected"):
        log_likelihood(circuit, Evidence.of_nothing(5))
