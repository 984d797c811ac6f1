"""From a tree's edges and counts to a smoothed network.

Each table gets a total pseudo-count of `smoothing`. If the user gives it, it is spread evenly: the
BDeu prior. If it is chosen from the data, most of it follows the columns' own frequencies, so that
it weakens dependences and leaves the marginals as they are.
"""

import numpy as np

from .._circuit.conditional_tables import Tables, cells_of, family_of
from .._circuit.structure import LIST, SUM, Circuit
from .._runtime.compiling import kernel
from .._runtime.signatures import Vector
from .._statistics.graphs import Tree
from .._statistics.rows import Rows
from . import defaults
from .smoothing import count_squares, left_out_weight


def tree_tables(trees: Tree, n_states: np.ndarray) -> Tables:
    """The structure of a tree or of several, with no parameters yet."""
    n_columns = len(n_states)
    order, parent = trees.order.reshape(-1, n_columns), trees.parent.reshape(-1, n_columns)
    families = np.empty((order.size, 2), np.int32)
    families[:, 0] = parent[np.arange(len(order))[:, None], order].ravel()
    families[:, 1] = order.ravel()
    return Tables.of_padded(n_states, families, len(order))


def tree_parents(mixture: Circuit) -> np.ndarray:
    """Each column's parent in each tree of a mixture; -1 for a root."""
    [leaves] = mixture.leaves.values()
    tree, parent, child = leaves.tree_edges()
    parents = np.full((len(mixture.component_weights()), len(mixture.n_states)), -1)
    parents[tree, child] = parent
    return parents


def is_mixture_of_trees(circuit: Circuit) -> bool:
    kind, _, _, gate, _ = circuit.nodes
    one_kind = len(circuit.leaves) == 1 and gate.max() < 0
    if kind[0] == LIST or not one_kind or np.isin(kind[1:], (LIST, SUM)).any():
        return False
    [leaves] = circuit.leaves.values()
    leaf, _, child = leaves.tree_edges()
    return len(np.unique(leaf * len(circuit.n_states) + child)) == len(child)


def one_uniform_row(tables: Tables) -> np.ndarray:
    """Pseudo-counts that spread one row evenly over each table."""
    sizes = tables.table_sizes()
    return (1.0 / sizes).repeat(sizes)


def find_uniform_fractions(
    state_counts: np.ndarray, n_states: np.ndarray, total_smoothing: float
) -> np.ndarray:
    """Return the fraction of a model's `total_smoothing` that may be uniform, for each column.

    That part moves the count of no state by more than one standard error.
    """
    totals = np.maximum(state_counts.sum(axis=1, keepdims=True), 1e-300)
    frequencies = state_counts / totals
    errors = np.sqrt(state_counts * (1 - frequencies).clip(0) + 1)
    is_state = np.arange(state_counts.shape[1]) < n_states[:, None]
    shifts = np.abs(1 / n_states[:, None] - frequencies) * is_state
    uniform_counts = 1 / np.maximum((shifts / errors).max(axis=1), 1e-6)
    return np.minimum(uniform_counts / total_smoothing + uniform_counts / totals[:, 0].clip(1), 1.0)


def make_independent_row(
    tables: Tables, state_counts: np.ndarray, uniform_fractions: np.ndarray
) -> np.ndarray:
    """Return pseudo-counts that spread one row over each table of some trees, as if independent.

    Each column has the frequencies of its `state_counts`, mixed with a uniform distribution.
    """
    if uniform_fractions.min() == 1:
        return one_uniform_row(tables)
    totals = state_counts.sum(axis=1, keepdims=True)
    fractions = np.where(totals > 0, uniform_fractions[:, None], 1.0)
    marginals = (1 - fractions) / np.maximum(totals, 1e-300) * state_counts
    marginals += fractions / tables.n_states[:, None]
    child, parent_state, child_state = tables.index_entries()
    parent = tables.members[tables.family_start[:-1]].repeat(tables.table_sizes())
    is_root = parent == child
    return marginals[child, child_state] * np.where(is_root, 1.0, marginals[parent, parent_state])


def sum_state_counts(tables: Tables, counts: np.ndarray) -> np.ndarray:
    """Return the `state_counts` that follow from the `counts` of one tree."""
    child, _, child_state = tables.index_entries()
    shape = len(tables.n_states), tables.n_states.max()
    return np.bincount(child * shape[1] + child_state, counts, np.prod(shape)).reshape(shape)


def choose_smoothing(tables: Tables, rows: Rows, counts: np.ndarray) -> float:
    """The rows of uniform pseudo-counts under which each unit, left out, is best predicted."""
    squares = count_squares(tables, rows, rows.n_rows, counts)
    best, best_score = 0.0, -np.inf
    for smoothing in 2.0 ** np.arange(-1, 10):
        score = leave_one_out_score(tables, counts, squares, smoothing)
        if score <= best_score + 1e-9:
            break
        best, best_score = smoothing, score
    return float(defaults.SELECTION_FACTOR * best)


@kernel
def leave_one_out_score(
    tables: Tables, counts: Vector[float], squares: Vector[float], smoothing: float
) -> float:
    score = 0.0
    for factor in range(tables.network_start[-1]):
        table, own_squares = cells_of(tables, factor, counts), cells_of(tables, factor, squares)
        width, pseudo_count = tables.n_states[family_of(tables, factor)[-1]], smoothing / len(table)
        for head in range(0, len(table), width):
            total = width * pseudo_count
            for cell in range(head, head + width):
                total += table[cell]
            for cell in range(head, head + width):
                if table[cell] > 0:
                    left_out = left_out_weight(table[cell], own_squares[cell])
                    chance = (table[cell] - left_out + pseudo_count) / (total - left_out)
                    score += table[cell] * np.log(chance)
    return score
