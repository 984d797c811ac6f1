"""`factorize` on the paper's examples, on any table, and on tables with planted structure."""

import itertools
import re
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import rel_entr

from skdensity_trees.rpt import List, Potential, Split, Value, factorize
from skdensity_trees.rpt._measures import dependence_graph, pair_information, split_gain

# The paper prints 0.27 for the last entry but one; its own factors give 0.28.
EXAMPLE_1 = np.array(
    [
        [0.03, 0.04, 0.07, 0.06],
        [0.18, 0.24, 0.42, 0.36],
        [0.27, 0.36, 0.63, 0.54],
        [0.12, 0.16, 0.28, 0.24],
    ]
).reshape(2, 2, 2, 2)
EXAMPLE_2 = np.reshape([0.3, 0.3, 0.3, 0.3, 0.1, 0.2, 0.75, 0.25], (2, 2, 2))

seeded = settings(max_examples=120, derandomize=True, deadline=None, database=None)
deltas = st.sampled_from([0, 1e-4, 1e-3, 1e-2, 0.1])


@st.composite
def tables(draw):
    shape = draw(st.lists(st.sampled_from([2, 2, 3, 4, 1]), min_size=1, max_size=5))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    kind = draw(st.sampled_from(["random", "zeros", "few values", "parity", "product", "steep"]))
    table = rng.random(shape)
    if kind == "zeros":
        table *= rng.random(shape) < 0.5
    elif kind == "few values":
        table = np.floor(3 * table)
    elif kind == "parity":
        table = np.indices(shape).sum(axis=0) % 2 + rng.choice([0, 0.5])
    elif kind == "product":
        spans = [np.where(rng.random(len(shape)) < 0.5, shape, 1) for _ in range(3)]
        table = reduce(np.multiply, map(rng.random, spans), np.ones(shape))
    elif kind == "steep":
        table = 10 ** (-40 * table)
    return table if table.any() else table + 1


def marginal(table, axes):
    return table.sum(tuple(set(range(table.ndim)) - set(axes)), keepdims=True)


def structure(tree):
    """The text form without its numbers."""
    return re.sub(r"\[.*\]|(?<=Value).*", "", tree.to_text())


def test_example_1():
    information = pair_information(EXAMPLE_1 / EXAMPLE_1.sum(), range(4), [])
    assert_allclose([information[0, 1], information[2, 3]], [0.1484, 0.0055], atol=5e-5)
    assert_allclose(information[:2, 2:], 0, atol=1e-15)

    tree = factorize(EXAMPLE_1, epsilon=1e-6, variables="XYZW")
    assert isinstance(tree, List)
    first, second, constant = tree.children
    assert (first.axes, second.axes) == (("X", "Y"), ("Z", "W"))
    assert_allclose(first.table.ravel(), [0.2, 1.2, 1.8, 0.8])
    assert_allclose(second.table.ravel(), [0.6, 0.8, 1.4, 1.2])
    assert constant.number == pytest.approx(0.25)
    assert_allclose(tree.to_table(), EXAMPLE_1)


def test_example_2():
    joint = EXAMPLE_2 / EXAMPLE_2.sum()
    graph = dependence_graph(pair_information(joint, range(3), []), 0.001)
    assert_allclose(graph.information, [0.0398, 0.0122, 0.0212], atol=1e-4)
    assert_allclose(graph.strength, [0.052, 0.061, 0.0334], atol=1e-4)
    assert EXAMPLE_2.sum() * split_gain(joint, 1) == pytest.approx(0.0993, abs=1e-4)

    tree = factorize(EXAMPLE_2, epsilon=0.001, variables="XYZ")
    assert isinstance(tree, Split)
    assert tree.variable == "Y"
    assert [child.axes for child in tree.children] == [("X", "Z")] * 2
    assert_array_equal(tree.children[0].table.ravel(), [0.3, 0.3, 0.1, 0.2])
    assert_array_equal(tree.children[1].table.ravel(), [0.3, 0.3, 0.75, 0.25])
    assert_array_equal(tree.to_table(), EXAMPLE_2)


@pytest.mark.parametrize("given_axes", [[], [3], [4, 1]])
def test_conditional_information_follows_its_definition(given_axes):
    joint = np.random.default_rng(0).dirichlet(np.full(240, 0.3)).reshape(3, 2, 5, 4, 2)
    free = [axis for axis in range(5) if axis not in given_axes]
    found = pair_information(joint, free, given_axes)
    for (row, x), (column, y) in itertools.combinations(enumerate(free), 2):
        xyz, xz, yz, z = (marginal(joint, [*own, *given_axes]) for own in ([x, y], [x], [y], []))
        assert found[row, column] == pytest.approx(rel_entr(xyz, xz * yz / z).sum())


@seeded
@given(tables())
def test_delta_0_is_lossless_in_every_cell(table):
    tree = factorize(table, delta=0)
    assert tree.shape == table.shape
    assert_allclose(tree.to_table(), table, rtol=1e-10)


@seeded
@given(tables())
def test_delta_1_gives_independence(table):
    margins = [marginal(table, [axis]) / table.sum() for axis in range(table.ndim)]
    assert_allclose(factorize(table, delta=1).to_table(), reduce(np.multiply, margins, table.sum()))


@seeded
@given(tables(), deltas)
def test_an_approximation_keeps_the_sum_and_every_possible_cell(table, delta):
    found = factorize(table, delta=delta).to_table()
    assert found.sum() == pytest.approx(table.sum(), rel=1e-10, abs=0)
    assert (found[table > 0] > 0).all()


@seeded
@given(tables(), deltas, st.sampled_from([1e-150, 1e-3, 3, 1e150]))
def test_scale_does_not_change_the_structure(table, delta, scale):
    tree, scaled = factorize(table, delta=delta), factorize(table * scale, delta=delta)
    assert structure(scaled) == structure(tree)
    assert_allclose(scaled.to_table(), tree.to_table() * scale, rtol=1e-9)


@pytest.mark.parametrize("scale", [1e-305, 1.7e308])
def test_cells_at_the_ends_of_the_range_of_floats(scale):
    tree = factorize(EXAMPLE_1 * scale)
    assert tree.size == 9
    assert_allclose(tree.to_table(), EXAMPLE_1 * scale, rtol=1e-10)


@pytest.mark.parametrize("delta", [0, 0.001])
def test_parity_is_not_taken_for_independence(delta):
    table = np.indices([2] * 8).sum(axis=0) % 2
    tree = factorize(table, delta=delta)
    assert_array_equal(tree.to_table(), table)
    assert tree.size == 8


@pytest.mark.parametrize("delta", [0, 1e-3])
def test_planted_independence(delta):
    rng = np.random.default_rng(0)
    table = np.einsum("ace,bd->abcde", rng.random((6, 5, 6)), rng.random((7, 7)))
    tree = factorize(table, delta=delta, variables="abcde")
    assert isinstance(tree, List)
    assert ["".join(sorted(child.variables)) for child in tree.children] == ["ace", "bd", ""]
    assert tree.size == 180 + 49 + 1


def test_weak_links_do_not_hide_an_exact_independence():
    blocks = np.random.default_rng(0).random((2, *[2] * 7))
    tree = factorize(np.multiply.outer(*blocks), delta=0.003)
    assert isinstance(tree, List)
    assert all(len({name < 7 for name in child.variables}) <= 1 for child in tree.children)


def test_planted_context_specific_independence():
    rng = np.random.default_rng(0)
    rising = np.arange(1.0, 6) ** 3
    apart = reduce(np.multiply.outer, [rising] * 3)
    together = rng.random((5, 5, 5)) * apart[::-1, ::-1, ::-1]
    tree = factorize(np.stack([apart, together], axis=1), variables="aCbd")
    assert tree.variable == "C"
    assert [child.variables for child in tree.children[0].children] == [("a",), ("b",), ("d",), ()]
    assert tree.size == 16 + 125


def test_factors_over_a_separator_count_its_marginal_once():
    step = np.array([[0.65, 0.35], [0.3, 0.7]])
    table = reduce(lambda table, _: table[..., None] * step, range(11), np.array([0.3, 0.7]))
    tree = factorize(table, epsilon=0.02)
    assert isinstance(tree, List)
    assert sum(len(child.variables) for child in tree.children) > 12
    assert tree.size < 60
    assert_allclose(tree.to_table(), table)


def test_proportional_branches_share_a_factor():
    rng = np.random.default_rng(0)
    first, second = rng.random((2, 4, 4)) * 0.1
    first[0, 0] = second[3, 3] = 5
    third = np.roll(first, (1, 1), (0, 1)) + np.roll(second, 1, 0)
    table = np.stack([first, second, 3 * first, third, second / 7, first])
    tree = factorize(table)
    assert_allclose(tree.to_table(), table)
    assert tree.variable == 0
    assert tree.children[5] is tree.children[0] is tree.children[2].children[0]
    assert tree.size == 3 * 16 + 2


def test_constant_parts_become_values():
    assert isinstance(factorize(np.full((2, 3), 0.5)), Value)
    table = np.full((3, 3, 3), 2.0)
    table[:, 1] = np.diag([90.0, 1, 1]) + 0.5
    table[:, 2] = 7
    tree = factorize(table)
    assert [type(child) for child in tree.children] == [Value, Potential, Value]
    assert tree.size == 11
    assert_array_equal(tree.to_table(), table)


def test_a_variable_that_vanishes_keeps_its_axis():
    table = np.broadcast_to(np.array([[1.0, 2], [5, 3]])[:, None], (2, 3, 2))
    tree = factorize(table, variables="xyz")
    assert isinstance(tree, Potential)
    assert (tree.size, tree.variables) == (4, ("x", "y", "z"))
    assert_array_equal(tree.to_table(), table)
    assert_array_equal(tree.marginalize("y").to_table(), table.sum(axis=1))
    assert List([tree]).shape == (2, 3, 2)


def test_twenty_binary_variables():
    blocks = np.random.default_rng(0).random((5, 2, 2, 2, 2))
    table = reduce(np.multiply.outer, blocks)
    tree = factorize(table)
    assert tree.size == 5 * 16 + 1
    assert_allclose(tree.to_table(), table)


@pytest.mark.parametrize(
    ("table", "options", "message"),
    [
        ([1, -1], {}, "negative"),
        ([1, np.nan], {}, "NaN"),
        ([1, np.inf], {}, "infinity"),
        ([0, 0], {}, "all zeros"),
        ([], {}, "needs a state"),
        (np.broadcast_to(1.0, [2] * 40), {}, "past the limit"),
        ([1, 2], {"variables": "ab"}, "1 axes"),
        ([1, 2], {"delta": 1.5}, "from 0 to 1"),
        ([1, 2], {"delta": np.nan}, "from 0 to 1"),
        ([1, 2], {"epsilon": -1}, "0 or more"),
        ([1, 2], {"delta": 0, "epsilon": 0}, "not both"),
    ],
)
def test_errors(table, options, message):
    with pytest.raises(ValueError, match=message):
        factorize(table, **options)


@st.composite
def wide_tables(draw):
    """Tables whose cells span up to the whole range of a float."""
    shape = draw(st.lists(st.sampled_from([2, 3]), min_size=1, max_size=5))
    rng = np.random.default_rng(draw(st.integers(0, 2**32)))
    low, high = draw(st.sampled_from([(-300, 300), (-323, 308), (0, 300), (-320, -100), (-45, 45)]))
    kind = draw(st.sampled_from(["random", "extremes", "product"]))
    shares = rng.random(shape)
    if kind == "extremes":
        shares = 0.001 * shares + 0.999 * (rng.random(shape) < 0.3)
    elif kind == "product":
        spans = [np.where(rng.random(len(shape)) < 0.5, shape, 1) for _ in range(3)]
        shares = sum((rng.integers(2, size=span) for span in spans), np.zeros(shape)) / 3
    table = 10.0 ** (low + (high - low) * shares)
    table.flat[1:] *= rng.random(table.size - 1) >= draw(st.sampled_from([0, 0.2]))
    return table


@settings(seeded, max_examples=300)
@given(wide_tables())
def test_cells_of_any_magnitude_are_kept(table):
    assert_allclose(factorize(table).to_table(), table, rtol=1e-10)


@seeded
@given(wide_tables(), st.sampled_from([1e-3, 0.1, 1]))
def test_an_approximation_keeps_a_sum_of_any_magnitude(table, delta):
    total = factorize(table, delta=delta).marginalize(range(table.ndim))
    expected = np.logaddexp.reduce(np.log(table[table > 0]))
    assert_allclose(total.log_evaluate({}), expected, atol=1e-9)


def test_independence_is_found_from_1e_minus_300_to_1e300():
    table = reduce(np.multiply.outer, [np.array([1e-100, 1, 1e100])] * 3)
    tree = factorize(table)
    assert tree.size == 10
    assert_allclose(tree.to_table(), table, rtol=1e-11)
