"""Chow and Liu's (1968) tree, and mixtures of trees that all take their tables from all the rows.

The tree of highest likelihood is the spanning tree with the most mutual information in its edges.
The mixtures differ in how they vary it: by Schnitzler's budget for each edge, by bootstrap samples,
or at random.
"""

from collections.abc import Iterator
from functools import partial
from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables
from .._circuit.passes import log_likelihood
from .._circuit.structure import Circuit, make_sum
from .._runtime.parallel import run_tasks
from .._runtime.progress import Progress
from .._statistics.bitsets import BitSets, Weightings, pack, weigh
from .._statistics.graphs import Tree, chow_liu_trees, maximum_spanning_tree
from .._statistics.information import information_matrix, prepare_pairs
from .._statistics.probabilities import fit_mixture_weights
from .._statistics.rows import Rows
from .._statistics.tree_counts import count_edges
from . import defaults
from .branches import whole_table
from .holdout import draw_bootstrap, make_folds
from .parameter_em import Draft, finish
from .smoothing import fit_tables, smoothing_for_trees
from .trees import (
    choose_smoothing,
    find_uniform_fractions,
    make_independent_row,
    one_uniform_row,
    sum_state_counts,
    tree_tables,
)

MAX_CONSTRAINT_COLUMNS = 16_000
"""The constraint method keeps a budget for every pair of columns: 2 GB at this width."""


class TreeSettings(NamedTuple):
    strategy: str
    n_components: int
    smoothing: float | None  # None: chosen from the counts
    edge_penalty: float
    budget_power: float = 1.0
    forests: bool = False
    learn_weights: bool = False
    tol: float = 1e-3


class Counted(NamedTuple):
    """Rows, ready for counting."""

    rows: Rows
    bitsets: BitSets
    weighting: Weightings


def learn_trees(
    rows: Rows, settings: TreeSettings, rng: np.random.Generator, n_jobs: int | None, verbose: int
) -> tuple[Circuit, float]:
    """The mixture, and the smoothing of its tables."""
    strategy, n_trees = settings.strategy, settings.n_components
    if strategy == "constraint" and rows.n_columns > MAX_CONSTRAINT_COLUMNS:
        raise ValueError(
            f"strategy='constraint' takes at most {MAX_CONSTRAINT_COLUMNS:,} columns, and X has "
            f"{rows.n_columns:,}. Choose another strategy, such as 'bagging'."
        )
    progress = Progress(strategy, 2 * n_trees, verbose)
    if strategy == "chow_liu":
        fitted = _smooth_one_tree(rows, *count_chow_liu(rows, settings.edge_penalty), settings)
        progress.finish()
        return fitted
    resampled = strategy == "bagging" or settings.learn_weights
    rows = rows.merged() if resampled else rows
    bitsets = pack(rows, reweighable=resampled)
    data = Counted(rows, bitsets, weigh(bitsets, rows.weights))

    if strategy == "bagging":
        tasks = [(data, settings.edge_penalty, seed) for seed in rng.integers(2**63, size=n_trees)]
        work = n_trees * bitsets.bits.shape[1] ** 2 * (len(bitsets.bits) + 4)
        trees = run_tasks(_bootstrap_tree, tasks, n_jobs, work=work, progress=progress)
    else:
        trees = []
        for tree in _sequence_of_trees(data, settings, rng):
            trees.append(tree)
            progress.advance()

    counts = count_edges(rows.states, bitsets, data.weighting, trees[0])
    first, smoothing = _smooth_one_tree(rows, trees[0], counts, settings)
    work = n_trees * rows.states.size * (30 if rows.has_missing else 1)
    fits = [(data, tree, smoothing, settings) for tree in trees[1:]]
    leaves = [first, *run_tasks(_fit_tables, fits, n_jobs, work=work, progress=progress)]
    progress.finish()
    if n_trees == 1:
        return first, smoothing
    weights = np.ones(n_trees)
    if settings.learn_weights:
        weights = _cross_fit_weights(data, trees, smoothing, rng)
    return make_sum(leaves, weights), smoothing


def count_chow_liu(rows: Rows, edge_penalty: float = 0.0) -> tuple[Tree, np.ndarray]:
    """The Chow-Liu tree, and the counts of its tables."""
    if rows.chow_liu is not None and not edge_penalty:
        return rows.chow_liu
    bitsets = pack(rows, reweighable=False)
    weighting = weigh(bitsets, rows.weights)
    tree = _best_tree(bitsets, weighting, edge_penalty)
    return tree, count_edges(rows.states, bitsets, weighting, tree)


def constraint_trees(
    information: np.ndarray, n_trees: int, power: float = 1.0, forests: bool = False
) -> Iterator[Tree]:
    """Schnitzler's trees, in which each edge appears about as often as its information asks.

    The matrix becomes the budget of edges, in place. Edges marked -inf are never used.
    """
    budget, n_columns = information, len(information)
    top = budget.max()
    if top > 0:
        usable = budget > 0
        np.power(np.divide(budget, top, out=budget), power, out=budget, where=usable)
        budget *= n_trees * (n_columns - 1) / (budget.sum(where=usable) / 2)
    for _ in range(n_trees):
        tree = maximum_spanning_tree(budget, floor=0.0 if forests else -np.inf)
        children = np.flatnonzero(tree.parent >= 0)
        budget[children, tree.parent[children]] -= 1
        budget[tree.parent[children], children] -= 1
        yield tree


def random_tree(n_columns: int, rng: np.random.Generator) -> Tree:
    """A draw from all labelled trees alike, by Aldous's construction."""
    order = rng.permutation(n_columns)
    parent = np.full(n_columns, -1)
    attached_to = np.minimum(rng.integers(n_columns, size=n_columns - 1), np.arange(n_columns - 1))
    parent[order[1:]] = order[attached_to]
    return Tree(order, parent)


def _sequence_of_trees(
    data: Counted, settings: TreeSettings, rng: np.random.Generator
) -> Iterator[Tree]:
    if settings.strategy == "random":
        return (random_tree(data.rows.n_columns, rng) for _ in range(settings.n_components))
    information = information_matrix(prepare_pairs(data.bitsets, data.weighting))
    if settings.edge_penalty > 0:
        free = data.rows.n_states - 1
        for row, own_free in zip(information, free, strict=True):
            row -= settings.edge_penalty / data.rows.total * own_free * free
            row[row <= 0] = -np.inf
    return constraint_trees(
        information, settings.n_components, settings.budget_power, settings.forests
    )


def _bootstrap_tree(data: Counted, edge_penalty: float, seed: int) -> Tree:
    weights = draw_bootstrap(data.rows, np.random.default_rng(seed))
    return _best_tree(data.bitsets, weigh(data.bitsets, weights), edge_penalty)


def _best_tree(bitsets: BitSets, weighting: Weightings, edge_penalty: float) -> Tree:
    [order], [parent] = chow_liu_trees(prepare_pairs(bitsets, weighting), edge_penalty)
    return Tree(order, parent)


def _smooth_one_tree(
    rows: Rows, tree: Tree, counts: np.ndarray, settings: TreeSettings
) -> tuple[Circuit, float]:
    tables, smoothing = tree_tables(tree, rows.n_states), settings.smoothing
    smoothing = choose_smoothing(tables, rows, counts) if smoothing is None else smoothing
    return _smooth_and_refine(rows, tables, counts, smoothing, settings), smoothing


def _fit_tables(data: Counted, tree: Tree, smoothing: float, settings: TreeSettings) -> Circuit:
    counts = count_edges(data.rows.states, data.bitsets, data.weighting, tree)
    return _smooth_and_refine(
        data.rows, tree_tables(tree, data.rows.n_states), counts, smoothing, settings
    )


def _smooth_and_refine(
    rows: Rows, tables: Tables, counts: np.ndarray, smoothing: float, settings: TreeSettings
) -> Circuit:
    if settings.smoothing is not None:
        pseudo_counts = smoothing * one_uniform_row(tables)
    elif rows.n_bins is not None:
        _, pseudo_counts = fit_tables(tables, whole_table(rows), smoothing_for_trees(rows))
    else:
        state_counts = sum_state_counts(tables, counts)
        fractions = find_uniform_fractions(state_counts, rows.n_states, smoothing)
        pseudo_counts = smoothing * make_independent_row(tables, state_counts, fractions)
    draft = Draft.of_counts(tables, counts, pseudo_counts)
    return finish(draft, rows, defaults.MAX_EXACT_STEPS, settings.tol / 100)


def _cross_fit_weights(
    data: Counted, trees: list[Tree], smoothing: float, rng: np.random.Generator
) -> np.ndarray:
    """Weights from rows that the tables have not seen: on their own rows the first tree wins."""
    rows, folds = data.rows, make_folds(data.rows, rng, enough=np.inf)
    if not folds:
        return np.ones(len(trees))
    held_out = [rows.reweighted(fold.held_out) for fold in folds]
    weightings = [weigh(data.bitsets, fold.fitting) for fold in folds]

    def score(tree: Tree, weighting: Weightings, scored: Rows) -> np.ndarray:
        tables = tree_tables(tree, rows.n_states)
        counts = count_edges(rows.states, data.bitsets, weighting, tree)
        draft = Draft.of_counts(tables, counts, smoothing * one_uniform_row(tables))
        return log_likelihood(draft.circuit, scored)

    scores = [
        np.hstack(list(map(partial(score, tree), weightings, held_out, strict=True)))
        for tree in trees
    ]
    weights = np.concatenate([each.weights for each in held_out])
    return fit_mixture_weights(np.array(scores), weights, prior=len(trees))
