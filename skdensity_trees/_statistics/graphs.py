"""Maximum spanning trees and forests, by Prim's algorithm."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import kernel, routine
from .._runtime.signatures import Matrix, Mutable, Vector
from .information import Pairs, column_batches, measure, measured, select


class Tree(NamedTuple):
    """A forest over the columns; or several, if both arrays have a further first axis."""

    order: np.ndarray  # (n_columns,) every parent before its children
    parent: np.ndarray  # (n_columns,) by column; -1 for a root


def chow_liu_trees(pairs: Pairs, edge_penalty: float = 0.0) -> Tree:
    """For each set of weights, the tree of most information, less `edge_penalty` nats for each
    free parameter. Any penalty above 0 leaves out the edges that do not pay for themselves.
    """
    floor = 0.0 if edge_penalty > 0 else -np.inf
    search = start_prim(len(pairs.weightings.totals), len(pairs.gain), floor)
    for start, stop in column_batches(pairs):
        _grow_by_information(pairs, float(edge_penalty), search, start, stop)
    return Tree(search.order, search.parent)


def maximum_spanning_tree(weights: np.ndarray, floor: float = -np.inf) -> Tree:
    """The heaviest forest among the edges of a symmetric matrix that weigh more than `floor`."""
    search = start_prim(1, len(weights), floor)
    _grow_by_matrix(weights, search)
    return Tree(search.order[0], search.parent[0])


class Prim(NamedTuple):
    """Trees that are being grown. Their columns have joined up to some step of `order`."""

    order: Matrix[int]  # (n_trees, n_columns) as in `Tree`
    parent: Matrix[int]  # (n_trees, n_columns) as in `Tree`
    best: Matrix[float]  # (n_trees, n_columns) the weight of each column's edge to its parent
    offers: Vector[float]  # (n_columns,) scratch


def start_prim(n_trees: int, n_columns: int, floor: float) -> Prim:
    """Return `n_trees` trees without edges, which take only edges that weigh more than `floor`."""
    shape = (n_trees, n_columns)
    order = np.empty(shape, np.int64)
    order[:] = np.arange(n_columns)
    return Prim(order, np.full(shape, -1), np.full(shape, floor), np.empty(n_columns))


@routine
def join_next(search: Prim, tree_index: int, step: int, offers: np.ndarray) -> None:
    """Offer the edges of the column joined at `step`, and choose the column to join after it."""
    order = search.order[tree_index]
    parent = search.parent[tree_index]
    best = search.best[tree_index]
    chosen, top = step + 1, -np.inf
    for place in range(step + 1, len(order)):
        column = order[place]
        if offers[column] > best[column] or (
            offers[column] == best[column] and order[step] < parent[column]
        ):
            best[column] = offers[column]
            parent[column] = order[step]
        if best[column] > top or (best[column] == top and column < order[chosen]):
            chosen, top = place, best[column]
    if chosen < len(order):
        order[step + 1], order[chosen] = order[chosen], order[step + 1]


@kernel
def _grow_by_information(
    pairs: Pairs, penalty: float, search: Mutable[Prim], start: int, stop: int
) -> None:
    n_states = pairs.bitsets.n_states
    offers = search.offers
    for tree_index in range(len(search.order)):
        select(pairs, tree_index)
        for step in range(start, min(stop, len(offers) - 1)):
            column = search.order[tree_index, step]
            measure(pairs, tree_index, column)
            charge = penalty / (pairs.total[0] or 1.0) * (n_states[column] - 1)
            for other in range(len(offers)):
                offers[other] = measured(pairs, other) - charge * (n_states[other] - 1)
            join_next(search, tree_index, step, offers)


@kernel
def _grow_by_matrix(weights: Matrix[float], search: Mutable[Prim]) -> None:
    for step in range(len(weights) - 1):
        join_next(search, 0, step, weights[search.order[0, step]])
