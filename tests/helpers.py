"""The densities under test, and truth that owes nothing to the package's algorithms."""

import itertools
from functools import partial
from typing import NamedTuple

import numpy as np
from hypothesis import strategies as st
from scipy import stats

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity
from skdensity_trees._circuit.conditional_tables import Tables
from skdensity_trees._circuit.networks import make_network
from skdensity_trees._circuit.structure import Circuit, make_list, make_split, make_sum
from skdensity_trees._statistics.evidence import MISSING

rngs = st.integers(0, 2**32).map(np.random.default_rng)

STRATEGIES = ("chow_liu", "constraint", "em", "bagging", "random")

DENSITIES = {
    strategy: partial(TreeMixtureDensity, n_components=3, strategy=strategy, random_state=0)
    for strategy in STRATEGIES
} | {
    # With few parents and few rows to a leaf, even small tables get Splits.
    f"rpt_{splitter}": partial(
        RPTDensity, splitter=splitter, max_parents=max_parents, min_samples_leaf=5, random_state=0
    )
    for splitter, max_parents in (("best", 1), ("random", 1))
}
DENSITIES["ensemble"] = partial(EnsembleDensity, n_estimators=4, random_state=0)
"""Every density, set up to fit quickly. A new entry gets all the estimator-level tests."""


class Known(NamedTuple):
    """A circuit and its dense table, which has an axis of length 1 for each column it lacks."""

    circuit: Circuit
    joint: np.ndarray


def log(probabilities):
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def leaf_of(n_states, families, tables, turns=None):
    structure = Tables.of_families(n_states, list(map(len, families)), np.concatenate(families))
    log_tables = log(np.concatenate([table.ravel() for table in tables]))
    turns = structure.turns if turns is None else turns.astype(np.int32)
    return make_network(structure._replace(turns=turns, log_tables=log_tables))


def random_circuit(rng, *, root=None, mixtures=True):
    """Up to three levels of sums, Splits and Lists over two to five columns."""
    n_states = rng.integers(2, 7, rng.integers(2, 6))
    allowed = {column: np.ones(size, bool) for column, size in enumerate(n_states)}
    kinds = ["leaf", "list", "split", "split"] + ["sum"] * mixtures
    return _random_node(rng, n_states, allowed, kinds, 3, root)


def _random_node(rng, n_states, allowed, kinds, depth, kind=None):
    """`allowed` has the node's columns, each with the states that the Splits above let through."""
    kind = kind or (rng.choice(kinds) if depth else "leaf")
    child = partial(_random_node, rng, n_states, kinds=kinds, depth=depth - 1)
    divisible = [column for column, states in allowed.items() if states.sum() > 1]
    if kind == "list" and len(allowed) > 1:
        parts = [child({c: allowed[c] for c in part}) for part in _partition(rng, list(allowed))]
        joint = np.prod(np.broadcast_arrays(*(part.joint for part in parts)), axis=0)
        return Known(make_list([part.circuit for part in parts]), joint)
    if kind == "sum":
        parts = [child(allowed) for _ in range(rng.integers(1, 4))]
        join = make_sum
    elif kind == "split" and divisible:
        column = rng.choice(divisible)
        branch_of_state = np.full(n_states[column], -1)
        groups = _partition(rng, np.flatnonzero(allowed[column]))
        for branch, group in enumerate(groups):
            branch_of_state[group] = branch
        parts = [child(allowed | {column: branch_of_state == k}) for k in range(len(groups))]
        join = partial(make_split, column=column, branch_of_state=branch_of_state)
    else:
        return _random_leaf(rng, n_states, allowed)
    weights = _random_table(rng, (len(parts),), np.ones(len(parts), bool))
    joint = sum(weight * part.joint for weight, part in zip(weights, parts, strict=True))
    return Known(join([part.circuit for part in parts], weights), joint)


def _partition(rng, items):
    return np.array_split(rng.permutation(items), rng.integers(2, min(len(items), 3) + 1))


def _random_leaf(rng, n_states, allowed):
    """Parents are any earlier columns, so the network need not be chordal."""
    families, tables, joint = [], [], np.ones([1] * len(n_states))
    order = rng.permutation(list(allowed))
    for place, column in enumerate(order):
        parents = rng.permutation(order[:place])[: rng.choice([0, 1, 1, 2, 2, 3])]
        family = np.array([*parents, column])
        table = _random_table(rng, n_states[family], allowed[column])
        shape = [size if axis in family else 1 for axis, size in enumerate(n_states)]
        joint = joint * table.transpose(np.argsort(family)).reshape(shape)
        families.append(family)
        tables.append(table)
    return Known(leaf_of(n_states, families, tables, np.argsort(order)), joint)


def _random_table(rng, shape, allowed):
    """Distributions along the last axis, with some zeros."""
    table = (0.05 + rng.exponential(size=shape)) * (rng.random(shape) > 0.12) * allowed
    table = np.where(table.any(axis=-1, keepdims=True), table, allowed)
    return table / table.sum(axis=-1, keepdims=True)


def all_states(n_states):
    """Every row, shape (n_columns, n_rows), in the order of a flattened table."""
    return np.indices(tuple(n_states), np.uint8).reshape(len(n_states), -1)


def random_states(rng, joint, n_rows, missing_share=0.5):
    """Mostly possible rows, with missing cells."""
    chances = 0.8 * joint.ravel() + 0.2 / joint.size
    states = all_states(joint.shape).take(rng.choice(joint.size, n_rows, p=chances), axis=1)
    states[rng.random(states.shape) < missing_share] = MISSING
    return states


def restricted(joint, row):
    """The table, with 0 wherever it disagrees with a row."""
    cells = tuple(slice(None) if state == MISSING else state for state in row)
    kept = np.zeros_like(joint)
    kept[cells] = joint[cells]
    return kept


def marginal(joint, columns):
    return np.einsum(joint, range(joint.ndim), [int(column) for column in columns])


def mutual_information(table):
    table = table / table.sum()
    product = np.outer(table.sum(axis=1), table.sum(axis=0))
    return np.sum(table[table > 0] * np.log(table[table > 0] / product[table > 0]))


def assert_frequencies(counts, probabilities):
    """Nothing impossible was drawn, and a chi-squared test finds no fault."""
    counts, expected = np.ravel(counts), np.ravel(probabilities) * np.sum(counts)
    assert not counts[expected == 0].any()
    # The test needs large expectations, so small cells join the smallest of the others.
    large = expected >= 10
    group = np.where(large, np.arange(len(counts)), np.where(large, expected, np.inf).argmin())
    counts, expected = np.bincount(group, counts), np.bincount(group, expected)
    used = expected > 0
    statistic = np.sum((counts[used] - expected[used]) ** 2 / expected[used])
    assert stats.chi2.sf(statistic, max(used.sum() - 1, 1)) > 1e-5


def count_rows(states, shape):
    counts = np.zeros(shape)
    np.add.at(counts, tuple(states), 1)
    return counts


def edges_of(parent):
    return {(min(a, int(b)), max(a, int(b))) for a, b in enumerate(parent) if b >= 0}


def eliminated_cliques(families, order):
    """Each column in turn, with those that then share a factor with it."""
    factors, cliques = list(map(set, families)), []
    for column in order:
        cliques.append({column}.union(*(each for each in factors if column in each)))
        factors = [each for each in factors if column not in each] + [cliques[-1] - {column}]
    return cliques


def all_spanning_trees(n_columns):
    """The edges of every tree: the sets of n - 1 edges that close no cycle."""
    pairs = itertools.combinations(range(n_columns), 2)
    for edges in itertools.combinations(pairs, n_columns - 1):
        group = np.arange(n_columns)
        for a, b in edges:
            group[group == group[a]] = group[b]
        if len(set(group)) == 1:
            yield edges


def all_rows(density):
    """Every combination of a fitted density's labels."""
    labels = [column.tolist() for column in density.categories_]
    return [list(row) for row in itertools.product(*labels)]


def related_rows(rng, n_rows, n_states):
    """Shape (n_rows, n_columns): each column often repeats an earlier one."""
    X = rng.integers(n_states, size=(n_rows, len(n_states)))
    for column in range(1, len(n_states)):
        copied = rng.random(n_rows) < rng.uniform(0.2, 0.8)
        X[copied, column] = X[copied, rng.integers(column)] % n_states[column]
    return X


def rows_with_contexts(rng, n_rows, n_states):
    """Shape (n_rows, n_columns): column 0 decides how all the others relate."""
    X = rng.integers(n_states, size=(n_rows, len(n_states)))
    for context in range(n_states[0]):
        order = 1 + rng.permutation(len(n_states) - 1)
        for place, column in enumerate(order[1:], 1):
            set_here = (X[:, 0] == context) & (rng.random(n_rows) < 0.8)
            sources = order[max(place - 1 - context % 2, 0) : place]
            X[set_here, column] = (X[set_here][:, sources].sum(axis=1) + context) % n_states[column]
        skewed = (X[:, 0] == context) & (rng.random(n_rows) < 0.3)
        X[skewed, 1:] = context % np.array(n_states[1:])
    return X


def with_missing(rng, X, share):
    """A frame or an array of numbers, with about this share of its cells missing."""
    missing = rng.random(X.shape) < share
    return X.mask(missing) if hasattr(X, "mask") else np.where(missing, np.nan, X)
