"""Growing a forest of extremely randomised trees (Geurts, Ernst and Wehenkel, 2006).

Each tree gets a random share of the units. A node tries a few random thresholds in a few random
columns, and takes the one that leaves the classes purest by Gini's index, until none can be parted.
"""

from typing import NamedTuple

import numpy as np

from .._learners import defaults
from .._learners.holdout import draw_share
from .._runtime.compiling import kernel, routine, summation
from .._runtime.parallel import run_tasks
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.cell_numbers import Axis
from .._statistics.disclosure import find_rounded_range, round_between
from .._statistics.evidence import MISSING
from .._statistics.instructions import uniform_at
from .forest import (
    CLASS,
    LEAF,
    NODE_DTYPES,
    ORDERED,
    Forest,
    Nodes,
    Trees,
    label_starts,
    ranked_cells,
)
from .labelled import Labelled

_TREES_PER_TASK = 8
_LABEL_PRIOR_ROWS = 2.0  # of no leaning, which keep a rare label from an end of the order
_LEAST_SHARE = 1e-6  # so that neither way out of a node has probability 0 in a float32


class _Table(NamedTuple):
    """What all the trees share."""

    cells: Matrix[np.uint8]  # (n_columns, n_rows) as from `ranked_cells`
    label_start: Vector[int]  # (n_columns,) as in `Trees`
    n_states: Vector[int]
    n_columns_tried: int
    n_thresholds_tried: int


class _Sample(NamedTuple):
    """One tree's rows, in the order of their classes."""

    rows: Vector[int]
    weights: Vector[np.float32]
    classes: Vector[int]
    leanings: Vector[float]  # a random number for each row's class, by which labels are ordered
    seed: int


class _Workspace(NamedTuple):
    # A column is read when a node first tries it, which in a wide table may be never.
    is_read: Vector[bool]  # (n_columns,)
    ranks: Matrix[np.uint8]  # (n_columns, n_sampled)
    below: Matrix[float]  # (n_columns, 256) the weight of the lower ranks
    by_label: Matrix[float]  # (2, 256)
    columns: Vector[int]  # shuffled as they are tried, with those that are constant in a node first
    order: Vector[np.uint32]  # of the sampled rows; each node has a run
    # The rest is about one node.
    spare: Vector[np.uint32]
    node_ranks: Vector[np.uint8]
    node_weights: Vector[np.float32]
    class_start: Vector[int]  # into the node's rows
    class_weights: Vector[np.float32]


class _Cut(NamedTuple):
    column: int
    threshold: int
    n_constant: int  # the columns that are now known to be constant


def grow_forest(
    data: Labelled, judged: np.ndarray, rng: np.random.Generator, n_jobs: int | None
) -> tuple[Forest, np.ndarray]:
    """The forest; and the weight that each tree left out of the `judged` rows, as `says`."""
    rows, edges = data.rows, {}
    if rows.numbers is not None:
        lines = zip(rows.numbers.axes.items(), rows.numbers.positions, strict=True)
        edges = {column: _edges(axis, positions) for (column, axis), positions in lines}
    n_tried = min(rows.n_columns, round(defaults.COLUMNS_TRIED * rows.n_columns**0.5))
    starts, width = label_starts(rows.n_states, edges)
    table = _Table(
        ranked_cells(rows, edges), starts, rows.n_states, n_tried, defaults.THRESHOLDS_TRIED
    )
    work = min(rows.n_rows, defaults.MAX_TREE_ROWS) * n_tried
    n_trees = np.clip(defaults.FOREST_WORK / work, *defaults.FOREST_TREES)
    seeds = rng.integers(2**63, size=round(n_trees / _TREES_PER_TASK))
    tasks = [(data, table, width, judged, seed) for seed in seeds]
    grown = run_tasks(_grow_trees, tasks, n_jobs, work=50 * work * n_trees)
    nodes, label_ranks, says = zip(*(tree for trees in grown for tree in trees), strict=True)
    start = np.cumsum([0, *(len(each.column) for each in nodes)])
    joined = Nodes(*map(np.concatenate, zip(*nodes, strict=True)))
    trees = Trees(joined, start, starts, np.array(label_ranks))
    return Forest(trees, edges, data.frequencies), np.array(says, np.float32)


def _edges(axis: Axis, positions: np.ndarray) -> np.ndarray:
    """Half follow the quantiles, for detail. Half are evenly spaced, to put cuts in the gaps."""
    seen = np.sort(positions[np.isfinite(positions)])
    if not len(seen):
        return seen
    steps = np.linspace(0, 1, min(MISSING // 2, len(seen) + 1) + 1)[1:-1]
    distinct = np.unique(seen)
    gaps = np.unique(distinct.searchsorted(seen[(steps * (len(seen) - 1)).astype(np.intp)]))
    gaps = gaps.clip(max=len(distinct) - 2)[: len(distinct) - 1]
    low, high = find_rounded_range(distinct).clip(*axis.finite_range)
    even_edges = low + steps * (high - low)
    return np.union1d(
        round_between(distinct[gaps], distinct[gaps + 1], axis.rounded),
        np.floor(even_edges) + 0.5 if axis.rounded else even_edges,
    )


def _grow_trees(
    data: Labelled, table: _Table, n_labels: int, judged: np.ndarray, seed: int
) -> list[tuple[Nodes, np.ndarray, np.ndarray]]:
    rng, rows, grown = np.random.default_rng(seed), data.rows, []
    share = min(defaults.TREE_SHARE, defaults.MAX_TREE_ROWS / rows.n_rows)
    for _ in range(_TREES_PER_TASK):
        weights = draw_share(rows, share, rng)
        weights = weights if weights.any() else rows.weights
        chosen, leanings = np.flatnonzero(weights), rng.normal(size=data.n_classes)
        leanings -= leanings @ data.frequencies
        classes, own_weights = data.class_of_row[chosen], weights[chosen].astype(np.float32)
        sample = _Sample(chosen, own_weights, classes, leanings[classes], int(rng.integers(2**62)))
        nodes = Nodes(*(np.zeros(2 * len(chosen), dtype) for dtype in NODE_DTYPES))
        label_ranks = np.zeros(n_labels, np.uint8)
        n_nodes = _grow(table, sample, _workspace(table, len(chosen)), nodes, label_ranks)
        nodes = Nodes(*(each[:n_nodes].copy() for each in nodes))
        grown.append((nodes, label_ranks, rows.weights[judged] - weights[judged]))
    return grown


def _workspace(table: _Table, n_rows: int) -> _Workspace:
    n_columns = len(table.cells)
    return _Workspace(
        is_read=np.zeros(n_columns, np.bool_),
        ranks=np.empty((n_columns, n_rows), np.uint8),
        below=np.empty((n_columns, 256)),
        by_label=np.empty((2, 256)),
        columns=np.arange(n_columns),
        order=np.arange(n_rows, dtype=np.uint32),
        spare=np.empty(n_rows, np.uint32),
        node_ranks=np.empty(n_rows, np.uint8),
        node_weights=np.empty(n_rows, np.float32),
        class_start=np.empty(n_rows + 1, np.int64),
        class_weights=np.empty(n_rows, np.float32),
    )


@kernel
def _grow(
    table: _Table,
    sample: _Sample,
    space: Mutable[_Workspace],
    nodes: Mutable[Nodes],
    label_ranks: Mutable[Vector[np.uint8]],
) -> int:
    """Fill in one tree, and return its number of nodes."""
    parents = np.empty(len(nodes.column), np.int64)
    # A node's run of rows, its parent, and the columns that are constant there.
    waiting = np.empty((4, len(sample.rows) + 1), np.int64)
    first, last, parent, n_constant, n_waiting = 0, len(sample.rows), -1, 0, 0
    for node in range(len(parents)):
        parents[node], rows = parent, space.order[first:last]
        n_classes = _weigh_classes(sample, space, rows)
        if n_classes == 1:
            nodes.column[node], nodes.skip[node] = LEAF, sample.classes[rows[0]]
            if not n_waiting:
                return node + 1
            n_waiting -= 1
            first, last = waiting[0, n_waiting], waiting[1, n_waiting]
            parent, n_constant = waiting[2, n_waiting], waiting[3, n_waiting]
            nodes.skip[parent] = node + 1 - parent
            continue
        seed = sample.seed + node
        cut = _best_cut(table, sample, space, label_ranks, rows, n_classes, n_constant, seed)
        nodes.column[node], nodes.threshold[node] = cut.column, cut.threshold
        n_left = space.class_start[n_classes // 2]
        if cut.column != CLASS:
            n_left = _part(rows, space.ranks[cut.column], cut.threshold, space.spare)
            nodes.base_share[node] = _base_share(nodes, parents, node, space.below[cut.column])
        left = total = 0.0
        for place in range(len(rows)):
            total += sample.weights[rows[place]]
            left = total if place < n_left else left
        nodes.share[node] = _share(left, total)
        waiting[0, n_waiting], waiting[1, n_waiting] = first + n_left, last
        waiting[2, n_waiting], waiting[3, n_waiting] = node, cut.n_constant
        last, parent, n_constant, n_waiting = first + n_left, node, cut.n_constant, n_waiting + 1
    return len(parents)


@routine
def _weigh_classes(sample: _Sample, space: _Workspace, rows: np.ndarray) -> int:
    """Find the run and the weight of each class among a node's rows, and return their number."""
    n_classes, current = 0, -1
    for place in range(len(rows)):
        if sample.classes[rows[place]] != current:
            current = sample.classes[rows[place]]
            space.class_start[n_classes], space.class_weights[n_classes] = place, 0.0
            n_classes += 1
        space.node_weights[place] = sample.weights[rows[place]]
        space.class_weights[n_classes - 1] += space.node_weights[place]
    space.class_start[n_classes] = len(rows)
    return n_classes


@routine
def _best_cut(
    table: _Table,
    sample: _Sample,
    space: _Workspace,
    label_ranks: np.ndarray,
    rows: np.ndarray,
    n_classes: int,
    n_constant: int,
    seed: int,
) -> _Cut:
    columns, ranks = space.columns, space.node_ranks[: len(rows)]
    best, best_column, best_threshold, n_tried = -1.0, CLASS, 0, 0
    for place in range(n_constant, len(columns)):
        drawn = place + int(uniform_at(seed, 2 * place) * (len(columns) - place))
        column, columns[drawn] = columns[drawn], columns[place]
        columns[place] = column
        if not space.is_read[column]:
            _read_column(table, sample, space, label_ranks, column)
        low, high = _gather(space.ranks[column], rows, ranks)
        if low == high:
            columns[place], columns[n_constant] = columns[n_constant], column
            n_constant += 1
            continue
        n_thresholds = min(table.n_thresholds_tried, high - low)
        offset = uniform_at(seed, 2 * place + 1)
        for step in range(n_thresholds):
            threshold = min(low + int((step + offset) / n_thresholds * (high - low)), high - 1)
            purity = _purity(space, n_classes, np.uint8(threshold))
            if purity > best:
                best, best_column, best_threshold = purity, column, threshold
        n_tried += 1
        if n_tried == table.n_columns_tried:
            break
    return _Cut(best_column, best_threshold, n_constant)


@routine
def _read_column(
    table: _Table, sample: _Sample, space: _Workspace, label_ranks: np.ndarray, column: int
) -> None:
    cells, ranks, below = table.cells[column], space.ranks[column], space.below[column]
    n_present = 0
    for place in range(len(ranks)):
        ranks[place], space.spare[n_present] = cells[sample.rows[place]], place
        n_present += ranks[place] != MISSING
    start = table.label_start[column]
    if start != ORDERED:
        _rank_labels(sample, space, ranks, label_ranks[start : start + table.n_states[column]])
    for rank in range(len(below)):
        below[rank] = 0.0
    for place in range(len(ranks)):
        if ranks[place] == MISSING:  # It takes another row's cell, and so tells nothing.
            other = int(uniform_at(~sample.seed, column * len(ranks) + place) * n_present)
            ranks[place] = ranks[space.spare[other]] if n_present else 0
        below[ranks[place] + 1] += sample.weights[place]
    for rank in range(1, len(below)):
        below[rank] += below[rank - 1]
    space.is_read[column] = True


@routine
def _rank_labels(sample: _Sample, space: _Workspace, cells: np.ndarray, ranks: np.ndarray) -> None:
    """Order the labels by the mean leaning of their rows, and put their ranks in the cells."""
    means, totals = space.by_label[0], space.by_label[1]
    for label in range(len(means)):
        means[label], totals[label] = 0.0, _LABEL_PRIOR_ROWS
    for place in range(len(cells)):
        means[cells[place]] += sample.weights[place] * sample.leanings[place]
        totals[cells[place]] += sample.weights[place]
    for label in range(len(ranks)):
        means[label] /= totals[label]
        for other in range(label):
            ranks[label if means[label] >= means[other] else other] += 1
    for place in range(len(cells)):
        if cells[place] != MISSING:
            cells[place] = ranks[cells[place]]


@routine
def _gather(ranks: np.ndarray, rows: np.ndarray, gathered: np.ndarray) -> tuple[int, int]:
    """Copy the ranks of some rows, and return the lowest and the highest."""
    for place in range(len(rows)):
        gathered[place] = ranks[rows[place]]
    low = high = gathered[0]
    for place in range(len(rows)):
        low, high = min(low, gathered[place]), max(high, gathered[place])
    return int(np.int64(low)), int(np.int64(high))  # To numba, int() alone keeps a byte unsigned.


@summation
def _purity(space: _Workspace, n_classes: int, threshold: np.uint8) -> float:
    """Σ over the two sides of their weight × (1 - Gini's index)."""
    left = right = 1e-300
    left_squares = right_squares = 0.0
    for number in range(n_classes):
        run = slice(space.class_start[number], space.class_start[number + 1])
        ranks, weights, below = space.node_ranks[run], space.node_weights[run], np.float32(0)
        for place in range(len(ranks)):
            below += weights[place] if ranks[place] <= threshold else np.float32(0)
        on_left = float(np.float64(below))
        on_right = max(space.class_weights[number] - on_left, 0.0)
        left, left_squares = left + on_left, left_squares + on_left**2
        right, right_squares = right + on_right, right_squares + on_right**2
    return left_squares / left + right_squares / right


@routine
def _part(rows: np.ndarray, ranks: np.ndarray, threshold: int, spare: np.ndarray) -> int:
    """Put the rows that go left first, each side in its order, and return their number."""
    n_left = 0
    for place in range(len(rows)):
        # Written to both sides and kept by moving on, which spares a mispredicted branch.
        row = rows[n_left] = spare[place - n_left] = rows[place]
        n_left += ranks[row] <= threshold
    for place in range(n_left, len(rows)):
        rows[place] = spare[place - n_left]
    return n_left


@routine
def _base_share(nodes: Nodes, parents: np.ndarray, node: int, below: np.ndarray) -> float:
    """Among all the tree's rows within the node's range of its column, the share that goes left."""
    column, middle = nodes.column[node], below[nodes.threshold[node] + 1]
    low, high = 0.0, below[-1]
    while node > 0:
        parent = parents[node]
        if nodes.column[parent] == column:
            edge = below[nodes.threshold[parent] + 1]
            low, high = (low, min(high, edge)) if node == parent + 1 else (max(low, edge), high)
        node = parent
    return _share(middle - low, high - low)


@routine
def _share(part: float, whole: float) -> float:
    return min(max(part / (whole + 1e-300), _LEAST_SHARE), 1 - _LEAST_SHARE)
