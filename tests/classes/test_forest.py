"""The generative forest, against a table of each tree's joint distribution."""

from unittest import mock

import numpy as np
from hypothesis import given, settings
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees._classes.forest import CLASS, LEAF, ORDERED
from skdensity_trees._classes.forest_growing import grow_forest
from skdensity_trees._learners import defaults
from skdensity_trees._statistics.evidence import MISSING, Evidence

from ..helpers import related_rows, restricted, rngs
from .helpers import labelled_numbers, labelled_states


def grown(data, rng, share=1.0):
    with mock.patch.multiple(defaults, TREE_SHARE=share, FOREST_TREES=(8, 8)):
        return grow_forest(data, np.arange(data.rows.n_rows), rng, None)


def classes_below(nodes, node):
    if nodes.column[node] == LEAF:
        return [nodes.skip[node]]
    return classes_below(nodes, node + 1) + classes_below(nodes, node + nodes.skip[node])


def joint_table(trees, tree, cells, weights, sizes):
    """From the cuts alone, with the class last: each box's weight, spread by the margins."""
    nodes, last = trees.nodes, len(sizes) - 1
    margins = [np.bincount(line, weights, size) for line, size in zip(cells, sizes, strict=True)]

    def table(node, box):
        column = nodes.column[node]
        if column == LEAF:
            inside = np.all([allowed[line] for allowed, line in zip(box, cells, strict=True)], 0)
            assert set(cells[last, inside]) == {nodes.skip[node]}
            found = weights[inside].sum()
            for margin, allowed in zip(margins[:last], box, strict=False):
                found = np.multiply.outer(found, margin * allowed / (margin @ allowed))
            return np.multiply.outer(found, np.arange(sizes[last]) == nodes.skip[node])
        if column == CLASS:
            column, left = last, np.isin(np.arange(sizes[last]), classes_below(nodes, node + 1))
        else:
            start, ranks = trees.label_start[column], np.arange(sizes[column])
            ranks = ranks if start == ORDERED else trees.label_ranks[tree, start + ranks]
            left = ranks <= nodes.threshold[node]
        return sum(
            table(child, [*box[:column], box[column] & side, *box[column + 1 :]])
            for child, side in ((node + 1, left), (node + nodes.skip[node], ~left))
        )

    return table(trees.start[tree], [np.ones(size, bool) for size in sizes])


@settings(max_examples=25)
@given(rngs)
def test_missing_cells_are_summed_out_of_each_tree(rng):
    sizes = rng.integers(2, 6, rng.integers(2, 6))
    X = related_rows(rng, 80, sizes)
    X[:6] = np.arange(6)[:, None] % sizes  # Every state occurs.
    data = labelled_states(X[:, :-1], X[:, -1], sizes[:-1], rng.uniform(0.5, 2, 80))
    forest, _ = grown(data, rng)
    cells = np.vstack((data.rows.states, data.class_of_row))
    asked = rng.integers(sizes[:-1], size=(30, len(sizes) - 1)).astype(np.uint8)
    asked[rng.random(asked.shape) < 0.4] = MISSING
    truth = np.zeros((30, sizes[-1]))
    for tree in range(8):
        joint = joint_table(forest.trees, tree, cells, data.rows.weights, sizes)
        sums = np.array([restricted(joint, row).reshape(-1, sizes[-1]).sum(0) for row in asked])
        truth += sums / sums.sum(axis=1, keepdims=True) / 8
    ratios = np.exp(forest.score(Evidence(asked.T.copy())))
    assert_allclose(ratios - 0.3 / 8, truth / data.frequencies, atol=1e-4)


def test_a_tree_has_a_say_only_on_the_rows_that_it_left_out(rng):
    X, y = rng.normal(size=(600, 5)), rng.integers(2, size=600)
    data, _ = labelled_numbers(X, y)
    forest, says = grown(data, rng, share=0.5)
    assert 0.45 < says.mean() < 0.55
    assert np.mean(forest.score(data.rows).argmax(axis=1) == data.class_of_row) > 0.85
    assert np.mean(forest.score(data.rows, 1, says).argmax(axis=1) == data.class_of_row) < 0.56


def test_cuts_are_finer_than_bins(rng):
    X = rng.random((1000, 1))
    data, _ = labelled_numbers(X, (X[:, 0] > 0.4321).astype(int))
    found = grown(data, rng)[0].score(data.rows).argmax(axis=1)
    assert np.count_nonzero(found != data.class_of_row) <= 4


def test_identical_rows_of_other_classes_share_the_votes(rng):
    y = np.array([0, 1, 2, 2])
    data = labelled_states(np.array([[0], [0], [0], [1]]), y, [2], np.array([1.0, 3, 4, 8]))
    ratios = np.exp(grown(data, rng)[0].score(Evidence(np.zeros((1, 1), np.uint8)))) - 0.3 / 8
    assert_allclose(ratios * data.frequencies, [[1 / 8, 3 / 8, 4 / 8]], atol=1e-6)


def test_a_column_with_no_cells_is_never_cut(rng):
    X = np.column_stack((np.full(40, MISSING), np.arange(40) % 4))
    forest, _ = grown(labelled_states(X, X[:, 1] % 2, [3, 4]), rng)
    assert_array_equal(np.unique(forest.trees.nodes.column), [LEAF, 1])
