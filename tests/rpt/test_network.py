"""Queries on Bayesian networks, against enumeration and against pgmpy."""

import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdensity_trees.rpt import BayesianNetwork, List, _elimination


def random_tables(seed, n_variables=8):
    """Conditional tables in which one context of the first parent makes the others irrelevant."""
    rng = np.random.default_rng(seed)
    n_states = rng.integers(2, 4, n_variables)
    tables = {}
    for name in range(n_variables):
        parents = rng.permutation(name)[: rng.integers(1, 4)].tolist()
        table = rng.dirichlet(np.ones(n_states[name]), tuple(n_states[parents]))
        if len(parents) > 1:
            table[0] = np.eye(n_states[name])[0]
        tables[name] = parents, table
    return tables


def enumerate_joint(tables):
    operands = [x for name, (parents, table) in tables.items() for x in (table, [*parents, name])]
    return np.einsum(*operands, list(tables))


@pytest.mark.parametrize("small", [1, _elimination.SMALL_TABLE_CELLS])
@pytest.mark.parametrize("seed", range(8))
def test_queries_equal_enumeration(seed, small, monkeypatch):
    monkeypatch.setattr(_elimination, "SMALL_TABLE_CELLS", small)
    tables = random_tables(seed)
    network, joint = BayesianNetwork(tables), enumerate_joint(tables)
    assert isinstance(network.tree, List)
    assert_allclose(network.tree.to_table(), joint, rtol=1e-10)
    rng = np.random.default_rng(seed)
    for n_given in range(5):
        order = rng.permutation(joint.ndim).tolist()
        row = np.unravel_index(rng.choice(joint.size, p=joint.ravel()), joint.shape)
        given = {name: row[name] for name in order[:n_given]}
        rest = joint.transpose(order)[tuple(given.values())]
        expected = rest.sum(tuple(range(rest.ndim - 2))) / rest.sum()
        assert_allclose(network.query(order[-2:], given), expected, rtol=1e-10)


def test_a_larger_delta_trades_error_for_size():
    tables = random_tables(0)
    networks = [BayesianNetwork(tables, delta=delta) for delta in (0, 0.03, 1)]
    n_cells = sum(table.size for _, table in tables.values())
    assert n_cells > networks[0].size > networks[1].size > networks[2].size
    exact, near, far = (network.query(list(tables)) for network in networks)
    assert near.sum() == pytest.approx(1)
    assert 0 < np.abs(near - exact).sum() < np.abs(far - exact).sum()


def test_barren_variables_cost_nothing():
    # Summing out the children would join 30 roots in one table.
    tables = {root: ([], [0.3, 0.7]) for root in range(30)}
    table = np.random.default_rng(0).dirichlet([1, 1], (2, 2))
    tables |= {f"{a}-{b}": ([a, b], table) for a in range(30) for b in range(a)}
    assert_allclose(BayesianNetwork(tables).query(0), [0.3, 0.7])


def test_much_evidence_does_not_underflow():
    tables = {"cause": ([], [0.5, 0.5])}
    tables |= {sign: (["cause"], [[0.001, 0.999], [0.00101, 0.99899]]) for sign in range(200)}
    odds = 1.01**200
    found = BayesianNetwork(tables).query("cause", dict.fromkeys(range(200), 0))
    assert_allclose(found, [1 / (1 + odds), odds / (1 + odds)])


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_queries_equal_pgmpy():
    pytest.importorskip("pgmpy")
    from pgmpy.factors.discrete import TabularCPD
    from pgmpy.inference import VariableElimination
    from pgmpy.models import DiscreteBayesianNetwork

    tables = {f"v{name}": ([f"v{p}" for p in up], t) for name, (up, t) in random_tables(1).items()}
    states = {
        name: ["yes", "no", "maybe"][: table.shape[-1]] for name, (_, table) in tables.items()
    }
    model = DiscreteBayesianNetwork([(p, name) for name, (up, _) in tables.items() for p in up])
    for name, (parents, table) in tables.items():
        columns = table.reshape(-1, table.shape[-1]).T
        labels = {member: states[member] for member in (name, *parents)}
        model.add_cpds(TabularCPD(name, len(columns), columns, parents, table.shape[:-1], labels))

    network = BayesianNetwork.from_pgmpy(model)
    assert network.states == {name: tuple(labels) for name, labels in states.items()}
    for given in ({}, {"v7": "no", "v2": "yes"}):
        for name in tables.keys() - given.keys():
            expected = VariableElimination(model).query([name], given, show_progress=False)
            assert_allclose(network.query(name, given), expected.values, atol=1e-12)
    with pytest.raises(TypeError, match="DiscreteBayesianNetwork"):
        BayesianNetwork.from_pgmpy(tables)


def test_a_missing_extra_is_named(monkeypatch):
    monkeypatch.setitem(sys.modules, "pgmpy.models", None)
    with pytest.raises(ImportError, match=r"skdensity-trees\[pgmpy\]"):
        BayesianNetwork.from_pgmpy(object())


COPY = {"a": ([], [1, 0]), "b": (["a"], np.eye(2))}


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: BayesianNetwork({"b": COPY["b"]}), "'a' is a parent of 'b'"),
        (lambda: BayesianNetwork({**COPY, "a": (["b"], np.eye(2))}), "cycle"),
        (lambda: BayesianNetwork({"a": ([], [0.5, 0.6])}), "'a' does not sum to 1"),
        (lambda: BayesianNetwork({"a": ([], [2, -1])}), "table of 'a'.*negative"),
        (lambda: BayesianNetwork({**COPY, "a": ([], [1, 0, 0])}), "'a' has 3 states"),
        (lambda: BayesianNetwork(COPY, states={"a": ["x", "x"]}), "2 distinct state names"),
        (lambda: BayesianNetwork(COPY, delta=2), "from 0 to 1"),
        (lambda: BayesianNetwork(COPY).query("z"), "no variable 'z'"),
        (lambda: BayesianNetwork(COPY).query("a", {"b": "wet"}), "no state 'wet'"),
        (lambda: BayesianNetwork(COPY).query("a", {"a": 0}), "both asked for and given"),
        (lambda: BayesianNetwork(COPY).query("a", {"b": 1}), "probability 0"),
    ],
)
def test_errors(call, message):
    with pytest.raises(ValueError, match=message):
        call()
