"""The four kinds of node as data, which is all that the algorithms need.

The public classes in `_nodes` add those algorithms as methods.
"""

import math
from collections.abc import Hashable, Iterable
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from ._checks import Domain, check_table, merge_domains

# Numbers whose logarithm is within this of 0 are well inside the range of a float.
LOG_RANGE = 700.0


class Node:
    children: tuple[Node, ...] = ()
    _domain: Domain
    _mentions: frozenset[Hashable]  # the variables of `_domain` that occur in the tree

    def _adopt(self, children: Iterable[Node], own: Domain) -> None:
        """Take on the children and their variables, after the node's `own`."""
        self.children = tuple(children)
        for child in self.children:
            if not isinstance(child, Node):
                raise TypeError(f"A child must be a node, not {type(child).__name__}.")
        distinct = dict.fromkeys(self.children)
        self._domain = merge_domains((own, *(child._domain for child in distinct)))
        self._mentions = frozenset(own).union(*(child._mentions for child in distinct))


class Value(Node):
    def __init__(self, number: float) -> None:
        self.number = float(number)
        if not 0 <= self.number < math.inf:
            raise ValueError(f"A Value must be finite and not negative, but it is {number}.")
        self.log_number = math.log(self.number) if self.number else -math.inf
        self._domain, self._mentions = {}, frozenset()

    @classmethod
    def from_log(cls, log_number: float) -> Self:
        """The constant with this natural logarithm, however small or large."""
        if not log_number < math.inf:
            raise ValueError(f"A Value must be finite, but its logarithm is {log_number}.")
        value = cls(0)
        with np.errstate(over="ignore", under="ignore"):
            value.number, value.log_number = float(np.exp(log_number)), float(log_number)
        return value

    @property
    def is_zero(self) -> bool:
        """Whether it is truly 0, and not just too small for a float."""
        return self.log_number == -math.inf

    def power(self, exponent: int) -> Self:
        """The constant raised to a whole power."""
        log_number = exponent * self.log_number if exponent else 0.0
        if abs(log_number) < LOG_RANGE:
            return type(self)(self.number**exponent)
        return self.from_log(log_number)

    @property
    def _fits_float(self) -> bool:
        return abs(self.log_number) < LOG_RANGE or self.is_zero

    def _times(self, other: Value) -> Value:
        log_number = self.log_number + other.log_number
        if self._fits_float and other._fits_float and abs(log_number) < LOG_RANGE:
            return Value(self.number * other.number)
        return Value.from_log(log_number)


class Potential(Node):
    def __init__(self, table: ArrayLike, variables: Iterable[Hashable]) -> None:
        self._hold(*check_table(table, variables))

    @classmethod
    def _unchecked(cls, table: np.ndarray, variables: Iterable[Hashable]) -> Potential | Value:
        """A leaf for a table that this package computed."""
        if table.ndim == 0:
            return Value(float(table))
        node = cls.__new__(cls)
        node._hold(table, dict(zip(variables, table.shape, strict=True)))
        return node

    def _hold(self, table: np.ndarray, domain: Domain) -> None:
        table.flags.writeable = False
        self.table, self.axes = table, tuple(domain)
        self._domain, self._mentions = domain, frozenset(domain)


class List(Node):
    def __init__(self, children: Iterable[Node]) -> None:
        self._adopt(children, {})


class Split(Node):
    def __init__(self, variable: Hashable, children: Iterable[Node]) -> None:
        children = tuple(children)
        if not children:
            raise ValueError(f"A Split needs a child for each state of {variable!r}.")
        self.variable = variable
        self._adopt(children, {variable: len(children)})

    def branches(self) -> dict[Node, list[int]]:
        """Each distinct child, with the states that lead to it."""
        states: dict[Node, list[int]] = {}
        for state, child in enumerate(self.children):
            states.setdefault(child, []).append(state)
        return states


def bottom_up(root: Node, reading: Iterable[Hashable] | None = None) -> list[Node]:
    """Each node once, after its children; with `reading`, only nodes that read one of those."""
    order, seen, path = [], {root}, [(root, iter(root.children))]
    wanted = None if reading is None else frozenset(reading)
    while path:
        for child in path[-1][1]:
            if child not in seen and (wanted is None or not wanted.isdisjoint(child._mentions)):
                seen.add(child)
                path.append((child, iter(child.children)))
                break
        else:
            order.append(path.pop()[0])
    return order
