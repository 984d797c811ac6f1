"""From a tree to numbers: at chosen configurations, or as a table.

Numbers are multiplied as they are, which is fast and keeps every digit. Only if that leaves the
range of a float is the work done again in logarithms.
"""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import logsumexp

from ._bare_nodes import LOG_RANGE, List, Node, Potential, Split, Value, bottom_up
from ._checks import Domain, check_size, check_states

# Rows that reach a node, and how many times each does: None for once.
_Arrival = tuple[np.ndarray, np.ndarray | None]


def evaluate(root: Node, configurations: Mapping[Any, ArrayLike], log: bool) -> np.ndarray:
    states = {}
    for variable, n_states in root._domain.items():
        if variable in configurations:
            states[variable] = check_states(configurations[variable], variable, n_states)
        elif variable in root._mentions:
            raise ValueError(f"The configurations give no state for {variable!r}.")
    shape = np.broadcast_shapes(*{array.shape for array in states.values()})
    columns = {name: np.broadcast_to(array, shape).ravel() for name, array in states.items()}

    def compute(log: bool) -> np.ndarray:
        return _multiply_leaves(root, columns, int(np.prod(shape)), log).reshape(shape)

    return compute(True) if log else _plain_numbers(compute)


def to_table(root: Node) -> np.ndarray:
    shape = tuple(root._domain.values())
    check_size(shape, "Marginalize or restrict the tree first, or evaluate it.")
    axis_of = {variable: axis for axis, variable in enumerate(root._domain)}
    table = _plain_numbers(lambda log: _expand(root, axis_of, log))
    return np.array(np.broadcast_to(table, shape), order="C")


def contract(factors: Sequence[Node], domain: Domain, summed: Collection[Hashable]) -> Node:
    """The product of the factors, which read just `domain`, with `summed` summed out of it."""
    check_size(domain.values(), "The sum does not factorise: sum out more variables, or fix some.")
    # With the summed axes first, NumPy adds whole slabs.
    kept = [variable for variable in domain if variable not in summed]
    order = [variable for variable in domain if variable in summed] + kept
    axis_of = {variable: axis for axis, variable in enumerate(order)}
    axes = tuple(range(len(order) - len(kept)))

    def joint(log: bool) -> np.ndarray:
        return _multiply([_expand(factor, axis_of, log) for factor in factors], log)

    try:
        with np.errstate(under="raise", over="raise"):
            return Potential._unchecked(np.add.reduce(joint(False), axes), kept)
    except FloatingPointError:
        log_table = np.asarray(logsumexp(joint(True), axes))
    log_cells = log_table[log_table > -np.inf]
    if not log_cells.size:
        return Value(0)
    # The largest cell becomes 1, or as much more as it takes to keep the smallest.
    log_scale = log_cells.max() - np.clip(np.ptp(log_cells) - LOG_RANGE, 0, LOG_RANGE)
    table = np.exp(log_table - log_scale)
    return List((Potential._unchecked(table, kept), Value.from_log(log_scale)))


def _plain_numbers(compute: Callable[[bool], np.ndarray]) -> np.ndarray:
    try:
        with np.errstate(under="raise", over="raise"):
            return compute(False)
    except FloatingPointError:
        return np.asarray(np.exp(compute(True)))


def _numbers(leaf: Node, log: bool) -> np.ndarray:
    """What a leaf holds."""
    if isinstance(leaf, Potential):
        if not log:
            return leaf.table
        with np.errstate(divide="ignore"):
            return np.log(leaf.table)
    assert isinstance(leaf, Value)
    if not log and not leaf._fits_float:
        raise FloatingPointError
    return np.array(leaf.log_number if log else leaf.number)


def _multiply(tables: list[np.ndarray], log: bool) -> np.ndarray:
    if not tables:
        return np.array(0.0 if log else 1.0)
    # Small tables go first, so that few products are of full size.
    result, *others = sorted(tables, key=lambda table: table.size)
    for table in others:
        result = result + table if log else result * table
    return result


def _multiply_leaves(
    root: Node, columns: Mapping[Hashable, np.ndarray], n_rows: int, log: bool
) -> np.ndarray:
    """Send the rows down the tree, a node at a time, and multiply the leaves that each reaches."""
    result = np.full(n_rows, 0.0 if log else 1.0)
    arrivals: dict[Node, list[_Arrival]] = {root: [(np.arange(n_rows), None)]}
    for node in reversed(bottom_up(root)):
        if node not in arrivals:
            continue
        rows, times = _merge(arrivals.pop(node))
        index = slice(None) if len(rows) == n_rows else rows
        if isinstance(node, List):
            for child in node.children:
                arrivals.setdefault(child, []).append((rows, times))
        elif isinstance(node, Split):
            states = columns[node.variable][index]
            for child, own_states in node.branches().items():
                admits = np.zeros(len(node.children), np.bool_)
                admits[own_states] = True
                taken = admits[states]
                if taken.any():
                    arrival = rows[taken], None if times is None else times[taken]
                    arrivals.setdefault(child, []).append(arrival)
        else:
            axes = node.axes if isinstance(node, Potential) else ()
            found = _numbers(node, log)[tuple(columns[name][index] for name in axes)]
            if log:
                result[index] += found if times is None else found * times
            else:
                result[index] *= found if times is None else found**times
    return result


def _merge(arrivals: list[_Arrival]) -> _Arrival:
    """The rows from all of a node's parents, in order."""
    if len(arrivals) == 1:
        return arrivals[0]
    rows, position = np.unique(np.concatenate([rows for rows, _ in arrivals]), return_inverse=True)
    counts = [np.ones(len(rows)) if times is None else times for rows, times in arrivals]
    times = np.bincount(position, np.concatenate(counts))
    return rows, None if (times == 1).all() else times


def _expand(root: Node, axis_of: Mapping[Hashable, int], log: bool) -> np.ndarray:
    """The tree's table, with length 1 on the axes of the variables that it does not read."""
    if isinstance(root, Potential):
        return _align(_numbers(root, log), root.axes, axis_of)
    nodes = bottom_up(root)
    n_uses = Counter(child for node in nodes for child in node.children)
    tables: dict[Node, np.ndarray] = {}
    for node in nodes:
        parts = [tables[child] for child in node.children]
        if isinstance(node, Split):
            tables[node] = _stack(node, parts, axis_of)
        elif isinstance(node, Potential):
            tables[node] = _expand(node, axis_of, log)
        else:
            table = _multiply(parts, log) if isinstance(node, List) else _numbers(node, log)
            tables[node] = table if table.ndim else table.reshape([1] * len(axis_of))
        for child in node.children:
            n_uses[child] -= 1
            if not n_uses[child]:
                del tables[child]
    return tables[root]


def _align(
    table: np.ndarray, variables: Sequence[Hashable], axis_of: Mapping[Hashable, int]
) -> np.ndarray:
    axes = [axis_of[variable] for variable in variables]
    shape = [1] * len(axis_of)
    for axis, length in zip(axes, table.shape, strict=True):
        shape[axis] = length
    return table.transpose(sorted(range(len(axes)), key=axes.__getitem__)).reshape(shape)


def _stack(split: Split, parts: list[np.ndarray], axis_of: Mapping[Hashable, int]) -> np.ndarray:
    table = np.empty([split._domain[name] if name in split._mentions else 1 for name in axis_of])
    axis = axis_of[split.variable]
    slabs = table.swapaxes(0, axis)
    for state, part in enumerate(parts):
        slabs[state] = part.swapaxes(0, axis)[state if part.shape[axis] > 1 else 0]
    return table
