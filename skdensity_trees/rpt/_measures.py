"""What `factorize` measures on a table, and the thresholds that it holds the measures to.

Variables are axes here, and `joint` is a table that sums to 1.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import kernel, routine
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.dependence import (
    SMALLEST_THRESHOLD,
    DependenceGraph,
    distance_from_uniform,
    link_threshold,
)
from .._statistics.information import table_information

# Cells that differ by less than this share differ by rounding.
_ROUNDING = 1e-12
# A probability below this adds nothing to a sum, and its reciprocal could overflow.
_NEGLIGIBLE = 1e-300


class Thresholds(NamedTuple):
    """Either δ or a fixed ε; the other is 0."""

    delta: float
    epsilon: float

    def link(self, shape: Sequence[int], given_shape: Sequence[int]) -> np.ndarray:
        """The information that links each two variables: equations 7 and 9, or else ε."""
        log_sizes, log_given = np.log(shape), math.log(math.prod(given_shape))
        by_delta = link_threshold(self.delta, log_sizes[:, None], log_sizes, log_given)
        return np.maximum(by_delta, self.epsilon)

    def share(self, shape: Sequence[int]) -> float:
        """δ log|X|, or ε / 2, for each variable: the gain of a Split, or the loss of a division.

        A link's threshold is the shares of its two ends, under δ and ε alike.
        """
        nats = self.delta * math.log(math.prod(shape)) + self.epsilon * len(shape) / 2
        return max(nats, SMALLEST_THRESHOLD)


def are_close(first: np.ndarray, second: np.ndarray, rounding: float = _ROUNDING) -> bool:
    """Whether every cell is the same up to rounding, however small it is."""
    return bool((np.abs(first - second) <= rounding * second).all())


def is_constant(table: np.ndarray) -> bool:
    return are_close(table.min(), table.max())


def varies_along(table: np.ndarray, axis: int) -> bool:
    slabs = table.swapaxes(0, axis)
    # One line of cells usually settles it.
    line = slabs.T[(0,) * (table.ndim - 1)]
    return not (are_close(line, line[0]) and are_close(slabs[1:], slabs[0]))


def fingerprint(table: np.ndarray) -> int:
    """A hash that proportional tables share. Single precision hides rounding errors from it."""
    return hash((table / table.max()).astype(np.float32).tobytes())


def repeated_share(table: np.ndarray, axis: int) -> float:
    """The share of a variable's branches that are proportional to an earlier one."""
    # With two states that would be independence, which is the graph's to find.
    if table.shape[axis] == 2:
        return 0.0
    found = [fingerprint(branch) for branch in table.swapaxes(0, axis) if branch.any()]
    return (len(found) - len(set(found))) / table.shape[axis]


def grouped(table: np.ndarray, groups: Sequence[Sequence[int]]) -> np.ndarray:
    """The table with one axis for each group of its axes."""
    shape = [math.prod(table.shape[axis] for axis in group) for group in groups]
    return table.transpose([axis for group in groups for axis in group]).reshape(shape)


def split_gain(joint: np.ndarray, axis: int) -> float:
    around_it = joint.reshape(math.prod(joint.shape[:axis]), joint.shape[axis], -1)
    return distance_from_uniform(np.einsum("avb->v", around_it))


def pair_information(joint: np.ndarray, free: Sequence[int], given: Sequence[int]) -> np.ndarray:
    """I(X, Y | given) for each two of the free variables, above the diagonal of a matrix."""
    n_states = np.array([joint.shape[axis] for axis in free])
    contexts = np.ascontiguousarray(grouped(joint, [given, free]))
    # No two variables have more cells than the two largest.
    largest = np.sort(n_states)[-2:]
    return _pair_information(contexts, n_states, np.empty(largest.prod()), np.empty(largest[-1]))


def dependence_graph(information: np.ndarray, threshold: np.ndarray | float) -> DependenceGraph:
    first, second = np.nonzero(information > threshold)
    return DependenceGraph(len(information), first, second, information[first, second])


def division_fits(
    joint: np.ndarray, parts: Sequence[Sequence[int]], given: Sequence[int], budget: float
) -> bool:
    """Whether taking the parts as independent given the rest loses at most `budget` nats.

    With no budget the cells themselves must agree, since KL divergence overlooks rare ones.
    """
    table = grouped(joint, [given, *parts])
    n_contexts = len(table)
    margins, rest = [], table
    for n_cells in table.shape[1:]:
        rest = rest.reshape(n_contexts, n_cells, -1)
        margins.append(np.einsum("cpr->cp", rest))
        rest = np.einsum("cpr->cr", rest)
    divided = margins.pop()
    for margin in reversed(margins):
        divided = conditional(margin, rest)[:, :, None] * divided.reshape(n_contexts, 1, -1)
    exact, divided = table.ravel(), divided.ravel()
    if budget <= SMALLEST_THRESHOLD:
        return are_close(divided, exact)
    log_ratio = np.log(np.maximum(exact, _NEGLIGIBLE) / np.maximum(divided, _NEGLIGIBLE))
    return bool((exact * log_ratio).sum() <= budget)


def conditional(table: np.ndarray, marginal: np.ndarray) -> np.ndarray:
    """The table over its marginal, with 0 / 0 = 0."""
    return table / np.where(marginal > 0, marginal, 1.0)


@kernel
def _pair_information(
    contexts: Matrix[float],
    n_states: Vector[int],
    pair: Mutable[Vector[float]],
    columns: Mutable[Vector[float]],
) -> np.ndarray:
    """Each row of `contexts` is a flat table. Partial sums give all its pairs in linear time.

    `pair` and `columns` are scratch, for the largest table of two variables and one of its rows.
    """
    n_variables = len(n_states)
    information = np.zeros((n_variables, n_variables))
    from_first, up_to_second = np.empty(contexts.shape[1]), np.empty(contexts.shape[1])
    for context in contexts:
        length = len(context)
        for cell in range(length):
            from_first[cell] = context[cell]
        for first in range(n_variables - 1):
            for cell in range(length):
                up_to_second[cell] = from_first[cell]
            height = n_states[first]
            between = length = length // height
            for second in range(n_variables - 1, first, -1):
                width = n_states[second]
                between //= width
                _take_pair(up_to_second, height, between, width, pair)
                information[first, second] += table_information(pair, height, width, columns)
            for state in range(1, height):
                for cell in range(length):
                    from_first[cell] += from_first[state * length + cell]
    return information


@routine
def _take_pair(table: np.ndarray, height: int, between: int, width: int, pair: np.ndarray) -> None:
    """Sum a (height, between, width) table into `pair`, and sum out its last axis in place."""
    for cell in range(height * width):
        pair[cell] = 0.0
    for row in range(height):
        for line in range(row * between, (row + 1) * between):
            line_total = 0.0
            for column in range(width):
                pair[row * width + column] += table[line * width + column]
                line_total += table[line * width + column]
            table[line] = line_total
