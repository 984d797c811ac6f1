"""Every operation on a tree against the same operation on its table."""

import copy
import math
import pickle
import tracemalloc
from unittest import mock

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees.rpt import List, Potential, Split, Value, _elimination

N_STATES = {"a": 2, 7: 3, ("c", 0): 4, None: 1, "e": 2, "f": 3}
NAMES = list(N_STATES)
SHAPE = tuple(N_STATES.values())
GRID = dict(zip(NAMES, np.indices(SHAPE), strict=True))

seeded = settings(max_examples=150, derandomize=True, deadline=None, database=None)
subsets = st.lists(st.sampled_from(NAMES), unique=True)


@st.composite
def trees(draw):
    """A tree with shared nodes and zeros, and its table, worked out without the package."""
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    pool = []
    for _ in range(rng.integers(2, 8)):
        names = [NAMES[index] for index in rng.permutation(len(NAMES))[: rng.integers(4)]]
        shape = [N_STATES[name] for name in names]
        table = np.asarray((rng.random(shape) + 0.1) * (rng.random(shape) > 0.1))
        node = Potential(table, names) if names else Value(table)
        pool.append((node, np.broadcast_to(table[tuple(GRID[name] for name in names)], SHAPE)))
    for _ in range(rng.integers(8)):
        name = NAMES[rng.integers(len(NAMES))]
        is_split = rng.random() < 0.6
        picks = rng.integers(len(pool), size=N_STATES[name] if is_split else rng.integers(2, 6))
        picks[rng.integers(len(picks))] = -1
        nodes, tables = zip(*(pool[pick] for pick in picks), strict=True)
        if is_split:
            pool.append((Split(name, nodes), np.choose(GRID[name], tables)))
        else:
            pool.append((List(nodes), np.prod(tables, axis=0)))
    return pool[-1][0].over(N_STATES), pool[-1][1]


@seeded
@given(trees())
def test_evaluation(pair):
    tree, table = pair
    assert_allclose(tree.to_table(), table, rtol=1e-12)
    assert_allclose(tree.evaluate(GRID), table, rtol=1e-12)
    assert_allclose(np.exp(tree.log_evaluate(GRID)), table, rtol=1e-11)


@seeded
@given(trees(), trees())
def test_product(first, second):
    assert_allclose((2 * first[0] * second[0]).to_table(), 2 * first[1] * second[1], rtol=1e-12)


@seeded
@given(trees(), subsets, st.integers(0, 11))
def test_restriction(pair, names, draw):
    tree, table = pair
    states = {name: draw % N_STATES[name] for name in names}
    result = tree.restrict(states)
    assert result.variables == tuple(name for name in NAMES if name not in names)
    expected = table[tuple(states.get(name, slice(None)) for name in NAMES)]
    assert_allclose(result.to_table(), expected, rtol=1e-12)


# The low limits send these small trees down the paths that large ones take.
@pytest.mark.parametrize("small", [0, 1, 8, _elimination.SMALL_TABLE_CELLS])
@seeded
@given(trees(), trees(), subsets)
def test_marginalisation(small, first, second, names):
    axes = tuple(NAMES.index(name) for name in names)
    for tree, table in (first, (first[0] * second[0], first[1] * second[1])):
        with mock.patch.object(_elimination, "SMALL_TABLE_CELLS", small):
            result = tree.marginalize(names)
        assert result.variables == tuple(name for name in NAMES if name not in names)
        assert_allclose(result.to_table(), table.sum(axes), rtol=1e-11)


@seeded
@given(trees())
def test_normalisation(pair):
    tree, table = pair
    if table.any():
        assert_allclose(tree.normalize().to_table(), table / table.sum(), rtol=1e-11)
    else:
        with pytest.raises(ValueError, match="zero everywhere"):
            tree.normalize()


def test_operations_keep_the_factors_they_do_not_touch():
    untouched = Potential([[1, 2], [3, 4]], "xy")
    tree = Split("a", [List([untouched, Potential(row, "b")]) for row in ([1, 2], [5, 3])])
    for result in (tree.marginalize("a"), tree.restrict({"a": 1}), tree.marginalize(["a", "b"])):
        assert untouched in result.children
    assert tree.normalize().size == tree.size + 1


def test_a_tuple_may_name_one_variable():
    tree = Potential([[1, 2], [3, 4]], [("c", 0), "d"])
    assert_array_equal(tree.marginalize(("c", 0)).to_table(), [4, 6])


def test_a_shared_node_is_counted_and_written_once():
    shared = Potential([1, 2], ["b"])
    tree = Split("a", [shared, List([shared, Value(3)]), shared])
    assert tree.size == pickle.loads(pickle.dumps(tree)).size == 3
    assert tree.to_text().splitlines() == [
        "Split 'a'",
        "  0, 2: #1 Potential ('b') [1 2]",
        "  1: List",
        "    same as #1",
        "    Value 3",
    ]
    assert tree.to_text(max_lines=1) == "Split 'a'\n..."


def test_shared_nodes_do_not_multiply_the_work():
    depth, tree = 60, Value(1)
    for name in range(depth):
        low = List([tree, Potential([1, 2, 9], [name])])
        tree = Split(name, [low, low, List([Value(4), tree])])
    assert tree.size == 4 * depth + 1
    assert tree.marginalize(range(depth)).number == pytest.approx(7.0**depth)
    assert_allclose(tree.normalize().marginalize(range(1, depth)).to_table(), np.r_[1, 2, 4] / 7)
    assert tree.restrict({0: 1}).size <= tree.size + depth
    rows = np.random.default_rng(0).integers(3, size=(depth, 50))
    assert_allclose(tree.log_evaluate(dict(enumerate(rows))), rows.sum(axis=0) * math.log(2))


def test_branches_that_read_their_splits_variable_are_summed_once():
    depth, n_states = 6, 40

    def grow(level, factors):
        if level == depth:
            return List(factors)
        halves = np.eye(2).repeat(n_states // 2, axis=1) / n_states
        low, high = (grow(level + 1, [*factors, Potential(half, [level])]) for half in halves)
        return Split(level, [low] * (n_states // 2) + [high] * (n_states // 2))

    marginal = grow(0, []).marginalize(range(depth - 1))
    assert_allclose(marginal.to_table(), np.full(n_states, 1 / n_states))


def test_thousands_of_factors_do_not_underflow():
    n_leaves = 3000
    tree = List(Potential([[0.1, 0.2], [0.2, 0.1]], ["hub", leaf]) for leaf in range(n_leaves))
    states = {leaf: int(leaf > n_leaves // 2) for leaf in range(n_leaves)}
    expected = 1501 * math.log(0.1) + 1499 * math.log(0.2)
    assert tree.log_evaluate({**states, "hub": 0}) == pytest.approx(expected)
    assert tree.restrict({**states, "hub": 0}).log_number == pytest.approx(expected)
    assert_allclose(tree.restrict(states).normalize().to_table(), [0.2, 0.8])
    assert_allclose(tree.normalize().marginalize(range(n_leaves)).to_table(), [0.5, 0.5])


def test_a_long_chain_in_any_order_is_summed_link_by_link():
    step = np.array([[0.999, 0.001], [0.002, 0.998]])
    links = np.random.default_rng(0).permutation(500).tolist()
    ends = List(Potential(step, [link, link + 1]) for link in links).marginalize(range(1, 500))
    assert_allclose(ends.over({0: 2, 500: 2}).to_table(), np.linalg.matrix_power(step, 500))


def test_a_table_is_copied():
    table = np.ones(2)
    tree = Potential(table, "a")
    table[0] = tree.to_table()[1] = 5
    assert_array_equal(tree.to_table(), [1, 1])


def test_large_tables_are_refused_before_taking_memory():
    star = List(Potential(np.ones((2, 2)), ["hub", leaf]) for leaf in range(27))
    tracemalloc.start()
    try:
        for call in (star.to_table, lambda: star.marginalize("hub")):
            with pytest.raises(ValueError, match="past the limit"):
                call()
        assert tracemalloc.get_traced_memory()[1] < 2**22
    finally:
        tracemalloc.stop()


PAIR = Potential([[1, 2], [3, 4]], "ab")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: Value(-1), ValueError, "not negative"),
        (lambda: Value(np.nan), ValueError, "finite"),
        (lambda: Potential([1, 2], "ab"), ValueError, "1 axes"),
        (lambda: Potential([[1]], "aa"), ValueError, "named twice"),
        (lambda: Split("a", []), ValueError, "needs a child"),
        (lambda: Split("a", [PAIR] * 3), ValueError, "'a' has 3 states"),
        (lambda: List([PAIR, 2]), TypeError, "must be a node"),
        (lambda: PAIR * Potential([1, 2, 3], "b"), ValueError, "'b' has 2 states"),
        (lambda: PAIR.evaluate({"a": [0]}), ValueError, "no state for 'b'"),
        (lambda: PAIR.evaluate({"a": [0], "b": [-1]}), ValueError, "from 0 to 1"),
        (lambda: PAIR.evaluate({"a": [0], "b": [0.5]}), TypeError, "integers"),
        (lambda: PAIR.restrict({"a": 2}), ValueError, "from 0 to 1"),
        (lambda: PAIR.restrict({"a": [0, 1]}), ValueError, "one state"),
        (lambda: PAIR.marginalize("z"), ValueError, "no variable 'z'"),
        (lambda: PAIR.over({"a": 2}), ValueError, "reads 'b'"),
    ],
)
def test_errors(call, error, message):
    with pytest.raises(error, match=message):
        call()


def first_one(depth, stop):
    """The chance that the first variable in state 1 is the one it is, if each is with `stop`."""
    tree = Value(1)
    for variable in reversed(range(depth)):
        tree = Split(variable, [List([tree, Value(1 - stop)]), Value(stop)])
    return tree


def test_sums_over_deeply_nested_splits():
    depth = 400
    tree = first_one(depth, 0.5)
    # Stopping at k has the value 2^-(k + 1), at each of 2^(depth - k - 1) configurations.
    mass = sum(2.0 ** (depth - 2 * k - 2) for k in range(depth)) + 2.0**-depth
    zeros = dict.fromkeys(range(depth), 0)
    assert_allclose(tree.marginalize(range(depth)).to_table(), mass)
    assert_allclose(tree.normalize().log_evaluate(zeros), -depth * math.log(2) - math.log(mass))
    assert_allclose(tree.marginalize(depth - 1).evaluate(zeros), 2 * 2.0**-depth)
    assert_allclose(tree.restrict({depth - 1: 1}).evaluate(zeros), 2.0**-depth)


def test_adding_deeply_nested_splits():
    depth = 1100
    tree = Split("top", [first_one(depth, 0.001), first_one(depth, 0.002)]).marginalize("top")
    stops = np.array([0, 7, depth - 1])
    states = {variable: stops == variable for variable in range(depth)}
    assert_allclose(tree.evaluate(states), 0.001 * 0.999**stops + 0.002 * 0.998**stops)


@pytest.mark.parametrize(
    "duplicate", [copy.copy, copy.deepcopy, lambda tree: pickle.loads(pickle.dumps(tree))]
)
def test_a_deep_tree_is_copied_with_its_shared_nodes(duplicate):
    tree = Potential([1, 3], ["b"])
    for _ in range(2000):
        tree = Split("a", [tree, Value(2), tree])
    tree = tree.over({"c": 1, "b": 2, "a": 3})
    twin = duplicate(tree)
    assert twin.children[0] is twin.children[2]
    assert (twin.variables, twin.size, repr(twin)) == (("c", "b", "a"), 2002, repr(tree))
    assert twin.to_text() == tree.to_text()
    assert_array_equal(twin.to_table(), [[[1, 2, 1], [3, 2, 3]]])


def test_a_sum_keeps_cells_far_below_its_largest():
    table = Potential([[1e-300, 2e-300], [1e300, 3e300]], "ab")
    tree = List([table, Potential([1e100, 1e100], "b"), Potential([1e-100, 1e-100], "b")])
    assert_allclose(tree.marginalize("b").to_table(), [3e-300, 4e300], rtol=1e-11)
