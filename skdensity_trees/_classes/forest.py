"""A generative forest (Correia, Peharz and de Campos, 2020): trees that are each a joint density.

A tree cuts the columns and the class into boxes. A box has the share of the rows that fell in it,
and within it the columns are independent, with their overall distributions. The class is one more
column, which is always missing, so a leaf has a single class.

A complete row follows one path, as in a decision tree. Where a cell is missing it takes both ways,
and the sum over its leaves is exactly the tree's marginal.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import kernel, routine
from .._runtime.parallel import run_tasks
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.evidence import MISSING, Evidence

LEAF, CLASS = -1, -2
"""What stands for a node's column in a leaf, and in a node that parts the classes."""
ORDERED = -1

_ROWS_PER_TASK = 4096
# The votes that every class gets in proportion to its frequency, so that none is ruled out.
# Saved classifiers rely on it.
_PRIOR_VOTES = 0.3


class Nodes(NamedTuple):
    """Depth first, so that a node's left child follows it directly."""

    column: Vector[np.int32]
    threshold: Vector[np.uint8]  # the highest rank that goes left
    skip: Vector[np.int32]  # how far on the right child lies; in a leaf, the class
    share: Vector[np.float32]  # of the node's rows that went left
    base_share: Vector[np.float32]  # the same, by the column's overall distribution


NODE_DTYPES = np.int32, np.uint8, np.int32, np.float32, np.float32


class Trees(NamedTuple):
    nodes: Nodes
    start: Vector[int]  # (n_trees + 1,) into the nodes
    # Each tree puts the labels of a column in an order of its own, and cuts that.
    label_start: Vector[int]  # (n_columns,) into a line of `label_ranks`, or else `ORDERED`
    label_ranks: Matrix[np.uint8]  # (n_trees, the labels end to end)


@dataclass(frozen=True, eq=False)
class Forest:
    trees: Trees
    edges: dict[int, np.ndarray]  # by column of numbers: the positions at which trees may cut
    frequencies: np.ndarray  # (n_classes,)

    @property
    def n_trees(self) -> int:
        return len(self.trees.start) - 1

    @property
    def reads_numbers(self) -> bool:
        return bool(self.edges)

    def score(
        self, evidence: Evidence, n_jobs: int | None = 1, says: np.ndarray | None = None
    ) -> np.ndarray:
        """The log of the trees' mean P(class | row), over P(class): shape (n_rows, n_classes).

        `says` weighs each tree for each row, shape (n_trees, n_rows).
        """
        cells = ranked_cells(evidence, self.edges)
        if says is None:
            says = np.broadcast_to(np.float32(1), (self.n_trees, evidence.n_rows))
        runs = (slice(at, at + _ROWS_PER_TASK) for at in range(0, evidence.n_rows, _ROWS_PER_TASK))
        tasks = [(self, cells[:, run], says[:, run]) for run in runs]
        votes = np.vstack(run_tasks(Forest._votes, tasks, n_jobs, work=50.0 * says.size))
        chances = votes / np.maximum(votes.sum(axis=1, keepdims=True), 1e-300)
        return np.log(chances / self.frequencies + _PRIOR_VOTES / self.n_trees)

    def _votes(self, cells: np.ndarray, says: np.ndarray) -> np.ndarray:
        votes = np.zeros((cells.shape[1], len(self.frequencies)))
        _vote(self.trees, cells.T.copy(), says.copy(), votes)
        return votes


def label_starts(n_states: np.ndarray, edges: dict[int, np.ndarray]) -> tuple[np.ndarray, int]:
    """`Trees.label_start`, and the number of labels that it lays out."""
    sizes = np.where(n_states > 2, n_states, 0)
    sizes[list(edges)] = 0
    return np.where(sizes > 0, np.cumsum(sizes) - sizes, ORDERED), int(sizes.sum())


def ranked_cells(evidence: Evidence, edges: dict[int, np.ndarray]) -> np.ndarray:
    """The states, but with each number's rank among its column's edges."""
    cells, numbers = evidence.states.copy(), evidence.numbers
    for column, own in edges.items():
        assert numbers is not None
        positions = numbers.positions[numbers.lines(column)]
        cells[column] = np.where(np.isnan(positions), MISSING, own.searchsorted(positions))
    return cells


class _Reached(NamedTuple):
    """A stack of nodes, with the density that a row has gathered on its way to each."""

    nodes: np.ndarray
    densities: np.ndarray


@kernel
def _vote(
    trees: Trees, cells: Matrix[np.uint8], says: Matrix[np.float32], votes: Mutable[Matrix[float]]
) -> None:
    """Add up each tree's P(class | row). `cells` has shape (n_rows, n_columns)."""
    most = 0
    for tree in range(len(says)):
        most = max(most, trees.start[tree + 1] - trees.start[tree])
    waiting = _Reached(np.empty(most, np.int64), np.empty(most))
    leaves = _Reached(np.empty(most, np.int64), np.empty(most))
    for tree in range(len(says)):
        _add_votes(trees, tree, cells, says[tree], waiting, leaves, votes)


@routine
def _add_votes(
    trees: Trees,
    tree: int,
    cells: np.ndarray,
    says: np.ndarray,
    waiting: _Reached,
    leaves: _Reached,
    votes: np.ndarray,
) -> None:
    nodes, ranks = trees.nodes, trees.label_ranks[tree]
    for row in range(len(cells)):
        waiting.nodes[0], waiting.densities[0] = trees.start[tree], 1.0
        n_waiting, n_leaves, total = int(says[row] > 0), 0, 1e-300
        while n_waiting:
            n_waiting -= 1
            node, density = waiting.nodes[n_waiting], waiting.densities[n_waiting]
            while nodes.column[node] != LEAF:
                column, share = nodes.column[node], nodes.share[node]
                cell = MISSING if column == CLASS else cells[row, column]
                if cell == MISSING:
                    waiting.nodes[n_waiting] = node + nodes.skip[node]
                    waiting.densities[n_waiting] = density * (1 - share)
                    node, density, n_waiting = node + 1, density * share, n_waiting + 1
                    continue
                if trees.label_start[column] != ORDERED:
                    cell = ranks[trees.label_start[column] + cell]
                if cell <= nodes.threshold[node]:
                    density *= share / nodes.base_share[node]
                    node += 1
                else:
                    density *= (1 - share) / (1 - nodes.base_share[node])
                    node += nodes.skip[node]
            leaves.nodes[n_leaves], leaves.densities[n_leaves] = node, min(density, 1e250)
            n_leaves, total = n_leaves + 1, total + leaves.densities[n_leaves]
        for leaf in range(n_leaves):
            votes[row, nodes.skip[leaves.nodes[leaf]]] += says[row] * leaves.densities[leaf] / total
