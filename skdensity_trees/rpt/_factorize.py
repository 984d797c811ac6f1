"""Algorithms 1 to 6 of Cano et al.: from a table to a tree."""

import math
import numbers
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._statistics.dependence import SMALLEST_THRESHOLD, DependenceGraph
from . import _nodes
from ._algebra import choice, product
from ._bare_nodes import Node, Potential, Value
from ._checks import check_table
from ._measures import (
    Thresholds,
    are_close,
    conditional,
    dependence_graph,
    division_fits,
    fingerprint,
    grouped,
    is_constant,
    pair_information,
    repeated_share,
    split_gain,
    varies_along,
)
from ._nodes import published

MAX_CONTEXTS = 2**10
"""About how many sub-tables a table is cut into. Past that, only independence is looked for."""

# A table is rescaled if its largest cell, or its sums, come near these powers of 2.
_SMALLEST_EXPONENT, _LARGEST_EXPONENT = -900, 1020
# If a cell is a smaller share of the largest than this, the search's products may underflow.
_SMALLEST_SAFE_RATIO = 1e-100
# Such a tree is evaluated in logarithms, which keep fewer digits.
_ROUNDING_IN_LOGS = 1e-11

_Names = tuple[Hashable, ...]
# Makes a node from a table, its variables, and the number of sub-tables it may be cut into.
_Builder = Callable[[np.ndarray, _Names, float], Node]


def factorize(
    table: ArrayLike,
    *,
    delta: float | None = None,
    epsilon: float | None = None,
    variables: Iterable[Hashable] | None = None,
) -> _nodes.Node:
    """Find independence, context-specific independence and proportionality in a table.

    Parameters
    ----------
    table : array-like
        Finite, non-negative numbers, not all zero, with an axis for each variable. They need
        not sum to 1. At most `MAX_TABLE_CELLS` cells.
    delta : float from 0 to 1, optional
        The share of the greatest possible information that counts as none. At 0, the default,
        the tree equals the table; at 1 it is the product of the table's marginals.
    epsilon : float, optional
        In place of `delta`, the information in nats that counts as none.
    variables : sequence of hashable, optional
        A name for each axis. By default they are 0, 1, ...

    Returns
    -------
    Node
        A tree over the same variables, with the same sum as the table.

    Examples
    --------
    >>> table = np.multiply.outer([1, 3], [[0.4, 0.1], [0.2, 0.3]])
    >>> tree = factorize(table, variables="abc")
    >>> tree
    List
      Potential ('a') [1 3]
      Potential ('b', 'c') [1.6 0.4 0.8 1.2]
      Value 0.25
    >>> tree.size, np.allclose(tree.to_table(), table)
    (7, True)
    """
    thresholds = check_thresholds(delta, epsilon)
    cells, domain = check_table(table, variables)
    if not cells.any():
        raise ValueError("The table is all zeros, so it is not a distribution at any scale.")
    is_exact = thresholds.share(cells.shape) <= SMALLEST_THRESHOLD
    may_underflow = cells[cells > 0].min() < _SMALLEST_SAFE_RATIO * cells.max()
    factorizer = _Factorizer(thresholds, verify=is_exact and may_underflow)
    return published(product([factorizer.tree(cells, tuple(domain), MAX_CONTEXTS)])).over(domain)


def check_thresholds(delta: float | None, epsilon: float | None) -> Thresholds:
    if delta is not None and epsilon is not None:
        raise ValueError("Give delta or epsilon, not both.")
    if delta is not None and not (isinstance(delta, numbers.Real) and 0 <= delta <= 1):
        raise ValueError(f"delta must be a number from 0 to 1, not {delta!r}.")
    if epsilon is not None and not (isinstance(epsilon, numbers.Real) and 0 <= epsilon < math.inf):
        raise ValueError(f"epsilon must be a finite number, 0 or more, not {epsilon!r}.")
    return Thresholds(float(delta or 0), float(epsilon or 0))


class _Division(NamedTuple):
    """Parts that are independent given a separator."""

    parts: list[_Names]  # the paper's Z_i
    chain: _Names  # Y1, the separator's variables that become Splits
    shared: _Names  # Y2, those that every factor keeps


class _Factorizer:
    """One factorisation. It remembers its sub-tables, so that proportional ones share a tree."""

    def __init__(self, thresholds: Thresholds, verify: bool) -> None:
        self.thresholds = thresholds
        self.verify = verify
        self.known: dict[tuple[_Names, int], tuple[np.ndarray, Node]] = {}

    def tree(self, table: np.ndarray, names: _Names, allowance: float) -> Node:
        shift = _excess_exponent(table)
        if not shift:
            return self._reuse(self._search, table, names, allowance)
        node = self._reuse(self._search, np.ldexp(table, -shift), names, allowance)
        return self._verified(product([node, Value(2).power(shift)]), table, names)

    def _verified(self, node: Node, table: np.ndarray, names: _Names) -> Node:
        """The node, or the table whole if underflow hid from the search a cell that differs."""
        if not self.verify:
            return node
        with np.errstate(over="ignore"):
            found = published(node).over(dict(zip(names, table.shape, strict=True))).to_table()
        if are_close(found, table, _ROUNDING_IN_LOGS):
            return node
        return Potential._unchecked(table.copy(), names)

    def _reuse(self, build: _Builder, table: np.ndarray, names: _Names, allowance: float) -> Node:
        """A Value for a constant table, a multiple of an earlier tree, or else a new tree."""
        if is_constant(table):
            return Value(table.flat[0])
        peak = table.max()
        key = names, fingerprint(table)
        if key in self.known:
            earlier, node = self.known[key]
            if are_close(table / peak, earlier / earlier.max()):
                if not are_close(peak, earlier.max()):
                    node = product([node, Value(peak), Value(earlier.max()).power(-1)])
                return self._verified(node, table, names)
        node = self._verified(build(table, names, allowance), table, names)
        self.known[key] = table, node
        return node

    def _search(self, table: np.ndarray, names: _Names, allowance: float) -> Node:
        """Algorithms 1 and 3: take out variables until the graph falls apart, or else split."""
        varies = [varies_along(table, axis) for axis in range(table.ndim)]
        if not all(varies):
            table = table[tuple(slice(None) if kept else 0 for kept in varies)]
            names = tuple(name for name, kept in zip(names, varies, strict=True) if kept)
            return self.tree(table, names, allowance)
        if table.ndim == 1:
            return Potential._unchecked(table.copy(), names)

        joint = np.ascontiguousarray(table / table.sum())
        budget = self.thresholds.share(table.shape)
        free = list(range(table.ndim))
        separator: list[int] = []
        chain: list[int] = []
        while True:
            information = pair_information(joint, free, separator)
            shapes = ([table.shape[axis] for axis in axes] for axes in (free, separator))
            graph = dependence_graph(information, self.thresholds.link(*shapes))
            for components in _candidates(graph, information):
                parts = [[free[index] for index in component] for component in components]
                if division_fits(joint, parts, separator, budget):
                    division = _Division(
                        [_pick(names, part) for part in parts],
                        _pick(names, chain),
                        _pick(names, [axis for axis in separator if axis not in chain]),
                    )
                    return self._divide(division, table, names, allowance)
            if len(free) == 2 or allowance <= 1:
                break
            strength = graph.strength
            chosen = int(np.argmax(strength >= strength.max() - SMALLEST_THRESHOLD))
            n_links = np.count_nonzero((graph.first == chosen) | (graph.second == chosen))
            axis = free.pop(chosen)
            separator.append(axis)
            if n_links == len(free):
                chain.append(axis)
                bound = self.thresholds.share([table.shape[axis]])
                if len(separator) == 1 and split_gain(joint, axis) >= bound:
                    break
        if not separator:
            return Potential._unchecked(table.copy(), names)
        # A Split on another variable would cut proportional branches up before they are shared.
        repeats = [repeated_share(table, axis) for axis in range(table.ndim)]
        axis = int(np.argmax(repeats)) if any(repeats) else separator[0]
        return self._split(self._search, names[axis], table, names, allowance)

    def _split(
        self,
        build: _Builder,
        variable: Hashable,
        table: np.ndarray,
        names: _Names,
        allowance: float,
    ) -> Node:
        """Algorithm 4. Constant branches leave their part of the allowance to the others."""
        branches = np.moveaxis(table, names.index(variable), 0)
        others = tuple(name for name in names if name != variable)
        allowance /= max(1, sum(not is_constant(branch) for branch in branches))
        children = [self._reuse(build, branch, others, allowance) for branch in branches]
        return choice(variable, _share_values(children))

    def _divide(
        self, division: _Division, table: np.ndarray, names: _Names, allowance: float
    ) -> Node:
        """Algorithms 2, 5 and 6: Splits on Y1, and under them a List of factors that share Y2."""
        parts, chain, shared = division
        if chain and allowance > 1:
            build = partial(self._divide, division._replace(chain=chain[1:]))
            return self._split(build, chain[0], table, names, allowance)
        shared += chain
        if shared:
            allowance /= len(parts)
        mass = table.sum()
        contexts = _sum_onto(table, names, shared) / mass
        context_weights = np.ones_like(contexts)
        factors: list[Node] = []
        for part in parts:
            margin = _sum_onto(table, names, part + shared)
            if factors:  # Only the first factor keeps the distribution of Y2.
                margin = conditional(margin, contexts)
            domain = {n: r for n, r in zip(names, table.shape, strict=True) if n in part + shared}
            factor = self.tree(margin.reshape(list(domain.values())), tuple(domain), allowance)
            factors.append(factor)
            # The factor may be approximate, so the constant must come from what it holds.
            found = published(factor).over(domain).to_table().reshape(margin.shape)
            context_weights = context_weights * (_sum_onto(found, names, shared) / mass)
        constant = [Value(mass).power(1 - len(parts)), Value(1 / context_weights.sum())]
        return product([*factors, *constant])


def _excess_exponent(table: np.ndarray) -> int:
    """The power of 2 to divide a table by. A large one is cut no more than its sums need."""
    exponent = math.frexp(table.max())[1]
    if exponent < _SMALLEST_EXPONENT:
        return exponent
    # A factor may sum to the whole table's sum in each of its contexts.
    return max(0, exponent + 2 * table.size.bit_length() - _LARGEST_EXPONENT)


def _candidates(graph: DependenceGraph, information: np.ndarray) -> Iterator[list[np.ndarray]]:
    """The ways to divide: by the graph, and failing that by exact independence alone.

    Weak links may together hold too much to cut. They must not hide parts with no link at all.
    """
    components = graph.components()
    if len(components) > 1:
        yield components
    n_pairs = math.comb(len(information), 2)
    if len(components) > 2 and np.count_nonzero(information > SMALLEST_THRESHOLD) < n_pairs:
        exact = dependence_graph(information, SMALLEST_THRESHOLD).components()
        if 1 < len(exact) < len(components):
            yield exact


def _share_values(nodes: list[Node]) -> list[Node]:
    """The nodes, with equal Values made one."""
    values: dict[tuple[float, float], Node] = {}
    return [
        values.setdefault((node.number, node.log_number), node) if isinstance(node, Value) else node
        for node in nodes
    ]


def _pick(names: _Names, axes: Sequence[int]) -> _Names:
    return tuple(names[axis] for axis in axes)


def _sum_onto(table: np.ndarray, names: _Names, kept: _Names) -> np.ndarray:
    """The marginal, with length 1 on the other axes."""
    axes = [axis for axis, name in enumerate(names) if name in kept]
    others = [axis for axis, name in enumerate(names) if name not in kept]
    shape = [length if name in kept else 1 for name, length in zip(names, table.shape, strict=True)]
    return np.einsum("ko->k", grouped(table, [axes, others])).reshape(shape)
