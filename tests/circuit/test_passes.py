"""Every query on the shared circuit, against enumeration of a dense table."""

from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees._circuit import networks, passes, queries, visits
from skdensity_trees._circuit.networks import Networks, networks_of
from skdensity_trees._circuit.passes import (
    complete_rows,
    draw_rows,
    expected_counts,
    log_likelihood,
    missing_marginals,
)
from skdensity_trees._circuit.queries import (
    information_about,
    joint_distribution,
)
from skdensity_trees._circuit.structure import LIST, SUM, make_list, make_split, make_sum
from skdensity_trees._runtime import parallel
from skdensity_trees._statistics.evidence import MISSING, Evidence, Likelihoods

from ..helpers import (
    all_states,
    assert_frequencies,
    count_rows,
    leaf_of,
    log,
    marginal,
    mutual_information,
    random_circuit,
    random_states,
    restricted,
    rngs,
)


def enumerated_scores(joint, states):
    return log(np.array([restricted(joint, row).sum() for row in states.T]))


def possible_evidence(rng, joint, missing=()):
    """A row with missing cells, and the table conditioned on it."""
    evidence = all_states(joint.shape)[:, rng.choice(joint.size, p=joint.ravel())].copy()
    evidence[rng.random(joint.ndim) < 0.6] = MISSING
    evidence[list(missing)] = MISSING
    kept = restricted(joint, evidence)
    return Evidence(evidence[:, None].copy()), kept / kept.sum()


def test_random_circuits_cover_every_kind_of_structure():
    found = set()
    for seed in range(60):
        circuit, joint = random_circuit(np.random.default_rng(seed))
        assert joint.sum() == pytest.approx(1)
        gate, parent = circuit.nodes.gate[1:], circuit.nodes.parent[1:]
        features = {
            "list": circuit.nodes.kind == LIST,
            "sum": (circuit.nodes.kind[parent] == SUM) & (gate < 0),
            "grouped states": circuit.nodes.admits.sum(axis=1) > 1,
            "nested split": (gate >= 0) & (circuit.nodes.gate[parent] >= 0),
            "column split twice": (gate >= 0) & (circuit.nodes.gate[parent] == gate),
            "three parents": np.diff(networks_of(circuit).tables.family_start) == 4,
            "not chordal": np.array(networks_of(circuit)._junction[1] is not None),
            "zero weight": np.isinf(circuit.nodes.log_weight),
            "zero cell": np.isinf(networks_of(circuit).tables.log_tables),
        }
        found |= {name for name, present in features.items() if present.any()}
    assert found == set(features)


@given(rngs)
def test_complete_rows(rng):
    circuit, joint = random_circuit(rng)
    scores = log_likelihood(circuit, Evidence(all_states(joint.shape)))
    assert_allclose(scores, log(joint.ravel()), atol=1e-12)


@given(rngs)
def test_missing_cells_are_summed_out(rng):
    circuit, joint = random_circuit(rng)
    states = random_states(rng, joint, 40)
    states[:, 0] = MISSING
    scores = log_likelihood(circuit, Evidence(states))
    assert_allclose(scores, enumerated_scores(joint, states), atol=1e-12)
    assert scores[0] == 0


@given(rngs)
def test_missing_column_of_the_root_split(rng):
    circuit, joint = random_circuit(rng, root="split")
    states = random_states(rng, joint, 30, missing_share=0.1)
    states[circuit.nodes.gate[1]] = MISSING
    assert_allclose(
        log_likelihood(circuit, Evidence(states)), enumerated_scores(joint, states), atol=1e-12
    )


@given(rngs)
def test_components_add_up_to_their_sum(rng):
    circuit, joint = random_circuit(rng, root="sum")
    parts = [
        np.exp(log_likelihood(part, Evidence(all_states(joint.shape))))
        for part in circuit.components()
    ]
    assert_allclose(circuit.component_weights() @ parts, joint.ravel(), atol=1e-14)


@given(rngs)
def test_marginals_of_missing_cells(rng):
    circuit, joint = random_circuit(rng)
    states = random_states(rng, joint, 20)
    columns = rng.permutation(joint.ndim)[: rng.integers(1, joint.ndim + 1)]
    marginals, scores = missing_marginals(circuit, Evidence(states), columns)
    assert_allclose(scores, enumerated_scores(joint, states), atol=1e-12)
    for row, found in zip(states.T, marginals.T, strict=True):
        kept = restricted(joint, row)
        truth = [marginal(kept, [column]) * (row[column] == MISSING) for column in columns]
        assert_allclose(found, np.concatenate(truth) / (kept.sum() or 1), atol=1e-12)


@given(rngs)
def test_expected_counts_of_a_leaf(rng):
    circuit, joint = random_circuit(rng, root="leaf")
    states, weights = random_states(rng, joint, 20), rng.exponential(size=20)
    tables = [restricted(joint, row) for row in states.T]
    filled = sum(w * table / (table.sum() or 1) for w, table in zip(weights, tables, strict=True))
    families = np.split(
        networks_of(circuit).tables.members, networks_of(circuit).tables.family_start[1:-1]
    )
    truth = np.concatenate([marginal(filled, family).ravel() for family in families])
    assert_allclose(
        expected_counts(circuit, Evidence(states), weights).counts,
        truth,
        atol=1e-11,
    )


def dense_table(circuit, node=0):
    """A node's table, read straight from the arrays."""
    if circuit.is_leaf(node):
        rows, table, leaves = all_states(circuit.n_states), 1.0, networks_of(circuit)
        for family, entries in map(leaves.factor, leaves.factors(circuit.leaf_at(node))):
            table = table * entries[tuple(rows[family])]
        return table.reshape(circuit.n_states)
    children = np.flatnonzero(circuit.nodes.parent == node)
    parts = [
        np.exp(circuit.nodes.log_weight[child]) * dense_table(circuit, child) for child in children
    ]
    return np.prod(parts, axis=0) if circuit.nodes.kind[node] == LIST else np.sum(parts, axis=0)


@settings(max_examples=30)
@given(rngs)
def test_expected_counts_of_any_model(rng):
    circuit, joint = random_circuit(rng)
    states, weights = random_states(rng, joint, 8), rng.exponential(size=8)
    expected = expected_counts(circuit, Evidence(states), weights)
    assert_allclose(expected.log_likelihood, enumerated_scores(joint, states), atol=1e-12)

    # A row's probability is linear in each parameter: its share is what is lost without it.
    def lost_in(changed):
        lost = joint - dense_table(changed)
        shares = [restricted(lost, r).sum() / (restricted(joint, r).sum() or 1) for r in states.T]
        return weights @ shares

    def zeroed(values, place):
        return np.where(np.arange(len(values)) == place, -np.inf, values)

    counts, tables = expected.counts, networks_of(circuit).tables
    for cell in np.append(rng.choice(len(counts), 4), np.argsort(counts)[-4:]):
        leaves = Networks(tables._replace(log_tables=zeroed(tables.log_tables, cell)))
        changed = replace(circuit, leaves={Networks.code: leaves})
        assert counts[cell] == pytest.approx(lost_in(changed), abs=1e-8)
    for node in rng.permutation(np.arange(1, circuit.n_nodes))[:5]:
        nodes = circuit.nodes._replace(log_weight=zeroed(circuit.nodes.log_weight, node))
        lost = lost_in(replace(circuit, nodes=nodes))
        assert expected.node_counts[node] == pytest.approx(lost, abs=1e-8)


@given(rngs)
def test_conditioned_model(rng):
    circuit, joint = random_circuit(rng)
    evidence, truth = possible_evidence(rng, joint)
    assert_allclose(dense_table(queries.given(circuit, evidence)), truth, atol=1e-12)


@given(rngs)
def test_joint_distribution(rng):
    circuit, joint = random_circuit(rng)
    columns = rng.permutation(joint.ndim)[: rng.integers(1, 4)].tolist()
    evidence, truth = possible_evidence(rng, joint, missing=columns)
    found = joint_distribution(circuit, columns, evidence)
    assert_allclose(found, marginal(truth, columns), atol=1e-12)


@given(rngs)
def test_column_posteriors(rng):
    circuit, joint = random_circuit(rng)
    states, column = random_states(rng, joint, 15, missing_share=0.2), rng.integers(joint.ndim)
    states[column] = MISSING
    found, scores = missing_marginals(circuit, Evidence(states), np.array([column]))
    for state in range(joint.shape[column]):
        states[column] = state
        truth = np.exp(enumerated_scores(joint, states))
        assert_allclose(found[state] * np.exp(scores), truth, atol=1e-14)


def weighed_rows(rng, joint, n_rows):
    """Rows with likelihoods in some columns, sets among them; and the table given each row."""
    states, width = random_states(rng, joint, n_rows), rng.choice([1, n_rows])
    by_column = {
        column: rng.random((size, width)) ** rng.choice([0, 1]) * (rng.random((size, width)) > 0.3)
        for column, size in enumerate(joint.shape)
        if rng.random() < 0.7
    }
    tables, grid = [], np.indices(joint.shape)
    for place, row in enumerate(states.T):
        tables.append(restricted(joint, row))
        for column, values in by_column.items():
            if row[column] == MISSING:
                tables[-1] *= values[grid[column], place % width]
    return Evidence(states, likelihoods=Likelihoods.of(by_column, joint.ndim)), tables


@given(rngs)
def test_likelihoods_weigh_the_states_of_missing_cells(rng):
    circuit, joint = random_circuit(rng)
    evidence, tables = weighed_rows(rng, joint, 12)
    marginals, scores = missing_marginals(circuit, evidence, np.arange(joint.ndim))
    assert_allclose(scores, log([table.sum() for table in tables]), atol=1e-12)
    for row, table, found in zip(evidence.states.T, tables, marginals.T, strict=True):
        truth = [marginal(table, [k]) * (row[k] == MISSING) for k in range(joint.ndim)]
        assert_allclose(found, np.concatenate(truth) / (table.sum() or 1), atol=1e-12)

    one, table = evidence.take(np.array([scores.argmax()])), tables[scores.argmax()]
    columns = np.flatnonzero(one.states == MISSING).tolist()
    if table.any() and columns:
        table = table / table.sum()
        assert_allclose(dense_table(queries.given(circuit, one)), table, atol=1e-12)
        found = joint_distribution(circuit, columns, one)
        assert_allclose(found, marginal(table, columns), atol=1e-12)


@given(rngs)
def test_information_about_a_target(rng):
    circuit, joint = random_circuit(rng)
    target = int(rng.integers(joint.ndim))
    evidence, truth = possible_evidence(rng, joint, missing=[target])
    gains = [
        0 if column == target else mutual_information(marginal(truth, [target, column]))
        for column in range(joint.ndim)
    ]
    assert_allclose(information_about(circuit, target, evidence), gains, atol=1e-12)


@pytest.mark.parametrize(
    "ask",
    [
        queries.given,
        lambda circuit, evidence: joint_distribution(circuit, [1], evidence),
        lambda circuit, evidence: information_about(circuit, 1, evidence),
    ],
)
def test_impossible_evidence_is_refused(ask):
    tables = [np.array([1.0, 0.0]), np.full((2, 2), 0.5)]
    circuit = leaf_of(np.array([2, 2]), [[0], [0, 1]], tables)
    with pytest.raises(ValueError, match="probability 0"):
        ask(circuit, Evidence(np.array([[1], [MISSING]], np.uint8)))


@given(rngs)
def test_best_completions(rng):
    circuit, joint = random_circuit(rng, mixtures=False)
    evidence, tables = weighed_rows(rng, joint, 20)
    (completed, _), scores = complete_rows(circuit, evidence, None)
    observed = evidence.states != MISSING
    assert_array_equal(completed[observed], evidence.states[observed])
    for table, best, score in zip(tables, completed.T, scores, strict=True):
        assert score == pytest.approx(log(table.max()), abs=1e-12)
        if score > -np.inf:
            assert table[tuple(best)] == pytest.approx(table.max(), rel=1e-12)


@settings(max_examples=30)
@given(rngs)
def test_drawn_completions_follow_the_posterior(rng):
    circuit, joint = random_circuit(rng)
    cases = [possible_evidence(rng, joint) for _ in range(2)]
    # Interleaved, so that anything one row leaves in the workspace would spoil the next.
    states = np.tile(np.column_stack([evidence.states for evidence, _ in cases]), 5000)
    (completed, _), scores = complete_rows(circuit, Evidence(states), rng)
    assert_allclose(scores[:2], enumerated_scores(joint, states[:, :2]), atol=1e-12)
    for place, (_, truth) in enumerate(cases):
        assert_frequencies(count_rows(completed[:, place::2], joint.shape), truth)


@given(rngs)
def test_drawn_rows_follow_the_model(rng):
    circuit, joint = random_circuit(rng)
    assert_frequencies(count_rows(draw_rows(circuit, 30_000, rng).states, joint.shape), joint)


@pytest.mark.parametrize("lag", [1, 1024])
def test_drawn_rows_are_independent_of_each_other(lag):
    rng = np.random.default_rng(3)
    circuit, joint = random_circuit(rng, root="sum")
    pairs = (
        draw_rows(circuit, 2**16, rng).states[0].reshape(-1, 2, lag).swapaxes(0, 1).reshape(2, -1)
    )
    first = marginal(joint, [0])
    assert_frequencies(count_rows(pairs, (len(first),) * 2), np.outer(first, first))


@pytest.mark.parametrize("seed", range(8))
def test_small_blocks_change_no_answer(seed, monkeypatch):
    rng = np.random.default_rng(seed)
    circuit, joint = random_circuit(rng, root="split")
    states, weights = random_states(rng, joint, 50, missing_share=0.2), rng.random(50)

    evidence = Evidence(states)

    def answers():
        return [
            log_likelihood(circuit, evidence),
            *expected_counts(circuit, evidence, weights),
            *missing_marginals(circuit, evidence, np.arange(joint.ndim)),
            complete_rows(circuit, evidence, None)[1],
            joint_distribution(circuit, [1, 0], Evidence.of_nothing(joint.ndim)),
        ]

    whole = answers()
    monkeypatch.setattr(visits, "WINDOW", 7)
    monkeypatch.setattr(visits, "_MAX_VISITS", 16)
    monkeypatch.setattr(networks, "_MESSAGES_PER_CALL", 3)
    monkeypatch.setattr(queries, "_CELLS_PER_BLOCK", 0)
    monkeypatch.setattr(passes, "_CELLS_PER_DRAW", 4000)
    for found, truth in zip(answers(), whole, strict=True):
        assert_allclose(found, truth, atol=1e-12)
    assert_frequencies(count_rows(draw_rows(circuit, 10_000, rng).states, joint.shape), joint)


def test_scores_do_not_depend_on_the_workers(rng, monkeypatch):
    circuit, joint = random_circuit(rng, root="sum")
    states = random_states(rng, joint, 7000, missing_share=0.0)
    states[:, :3000][rng.random((joint.ndim, 3000)) < 0.2] = MISSING
    alone = log_likelihood(circuit, Evidence(states))
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)
    for n_jobs in (2, 3):
        assert_array_equal(passes.score_in_parallel(circuit, Evidence(states), n_jobs), alone)


def test_hub_with_thousands_of_children_does_not_underflow():
    n_children = 5000
    prior, copy = np.array([0.3, 0.7]), np.array([[0.9, 0.1], [0.1, 0.9]])
    families = [[0], *([0, child] for child in range(1, n_children + 1))]
    tables = [prior] + [copy] * n_children
    hub = leaf_of(np.full(n_children + 1, 2), families, tables)
    circuit = make_sum([hub, hub], np.array([0.4, 0.6]))
    # All the zeros come together, so that either state falls far behind before it recovers.
    row = np.array([MISSING] + [0] * 2501 + [1] * 2499, np.uint8)
    log_joint = np.log(prior) + np.log(copy) @ [2501, 2499]
    log_total = np.logaddexp(*log_joint)
    posterior = np.exp(log_joint - log_total)

    states = row[:, None].copy()
    assert log_likelihood(circuit, Evidence(states))[0] == pytest.approx(log_total, rel=1e-11)
    assert_allclose(
        missing_marginals(circuit, Evidence(states), np.array([0]))[0][:, 0], posterior, rtol=1e-7
    )
    (drawn, _), _ = complete_rows(
        circuit, Evidence(states.repeat(500, axis=1)), np.random.default_rng(0)
    )
    assert_frequencies(np.bincount(drawn[0], minlength=2), posterior)
    (best, _), score = complete_rows(hub, Evidence(states), None)
    assert best[0, 0] == 0
    assert score[0] == pytest.approx(log_joint[0], rel=1e-11)


def test_columns_of_255_states():
    rng = np.random.default_rng(0)
    root, table = rng.dirichlet(np.ones(255)), rng.dirichlet(np.ones(255), 255)
    circuit = leaf_of(np.array([255, 255]), [[0], [0, 1]], [root, table])
    joint = root[:, None] * table
    states = np.array([[254, 254, MISSING, 0], [254, MISSING, 254, 254]], np.uint8)
    assert_allclose(log_likelihood(circuit, Evidence(states)), enumerated_scores(joint, states))
    assert_allclose(joint_distribution(circuit, [1, 0], Evidence.of_nothing(2)), joint.T)
    assert_frequencies(np.bincount(draw_rows(circuit, 50_000, rng).states[1]), joint.sum(axis=0))


def test_tables_without_counts_stay_as_they_were_or_are_uniform():
    tables = [np.array([0.5, 0.5]), np.array([[0.2, 0.8], [0.9, 0.1]])]
    leaf = leaf_of(np.array([2, 2]), [[0], [0, 1]], tables)
    counts = np.array([4.0, 0, 3, 1, 0, 0])
    old = networks_of(leaf).tables
    assert_allclose(np.exp(old.with_counts(counts).log_tables), [1, 0, 0.75, 0.25, 0.9, 0.1])
    fresh = old._replace(log_tables=np.empty(0)).with_counts(counts)
    assert_allclose(np.exp(fresh.log_tables), [1, 0, 0.75, 0.25, 0.5, 0.5])


def test_free_parameters():
    n_states = np.array([2, 3])
    chain = leaf_of(n_states, [[0], [0, 1]], [np.ones(2) / 2, np.ones((2, 3)) / 3])
    alone = [leaf_of(n_states, [[k]], [np.ones(n) / n]) for k, n in enumerate(n_states)]
    assert chain.n_parameters() == 1 + 2 * 2
    assert make_list(alone).n_parameters() == 1 + 2
    assert make_sum([chain, make_list(alone)], np.ones(2)).n_parameters() == 5 + 3 + 1


def test_split_worked_by_hand():
    n_states = np.array([3, 2])
    branches = [
        leaf_of(n_states, [[0], [1]], [np.array(gate), np.array(other)])
        for gate, other in [([0.5, 0, 0.5], [0.9, 0.1]), ([0, 1.0, 0], [0.2, 0.8])]
    ]
    circuit = make_split(branches, np.array([3.0, 1.0]), 0, np.array([0, 1, 0]))
    states = np.array([[2, 1, MISSING, 1], [0, 1, 1, MISSING]], np.uint8)
    assert_allclose(np.exp(log_likelihood(circuit, Evidence(states))), [0.3375, 0.2, 0.275, 0.25])
