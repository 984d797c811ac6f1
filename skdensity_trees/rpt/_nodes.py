"""The public nodes: bare nodes, with the algorithms as methods."""

import numbers
from collections.abc import Hashable, Mapping
from typing import Any, Self, SupportsIndex, cast

import numpy as np
from numpy.typing import ArrayLike

from . import _bare_nodes as bare
from ._algebra import product, restrict
from ._bare_nodes import bottom_up
from ._checks import Domain, check_states, check_variables, merge_domains
from ._elimination import sum_out, total
from ._evaluation import evaluate, to_table
from ._text import to_text


class Node(bare.Node):
    """A non-negative function of discrete variables, held as a tree.

    Nodes never change, so one node may have several parents. A variable is any hashable name,
    and its states are the positions 0, 1, ...

    Examples
    --------
    >>> tree = Split("rain", [Value(0.25), Potential([0.1, 0.4], ["wet"])])
    >>> tree
    Split 'rain'
      0: Value 0.25
      1: Potential ('wet') [0.1 0.4]
    >>> tree.evaluate({"rain": [0, 1], "wet": 1})
    array([0.25, 0.4 ])
    >>> tree.restrict({"wet": 0}).to_table()
    array([0.25, 0.1 ])
    >>> tree.marginalize("rain").to_table()
    array([0.35, 0.65])
    """

    # Makes `array * node` come here, rather than build an array of nodes.
    __array_ufunc__ = None

    @property
    def variables(self) -> tuple[Hashable, ...]:
        """The variables in the order of the table's axes, even those that the tree never reads."""
        return tuple(self._domain)

    @property
    def shape(self) -> tuple[int, ...]:
        """The number of states of each variable."""
        return tuple(self._domain.values())

    @property
    def size(self) -> int:
        """How many numbers the tree stores. A shared node counts once."""
        nodes = bottom_up(self)
        tables = {id(node.table): node.table.size for node in nodes if isinstance(node, Potential)}
        return sum(tables.values()) + sum(isinstance(node, Value) for node in nodes)

    def over(self, n_states: Mapping[Hashable, int]) -> Self:
        """The same tree as a function of these variables, in this order.

        Parameters
        ----------
        n_states : mapping
            The number of states of each variable. It must cover all that the tree reads.

        Examples
        --------
        >>> Value(2).over({"a": 3}).to_table()
        array([2., 2., 2.])
        """
        if list(n_states.items()) == list(self._domain.items()):
            return self
        for variable in merge_domains((self._domain, n_states)):
            if variable in self._mentions and variable not in n_states:
                raise ValueError(f"The tree reads {variable!r}, which is left out.")
        if min(n_states.values(), default=1) < 1:
            raise ValueError("Every variable needs a state.")
        node = object.__new__(type(self))
        vars(node).update(vars(self), _domain=dict(n_states))
        return node

    def evaluate(self, configurations: Mapping[Any, ArrayLike]) -> np.ndarray:
        """The function at many configurations.

        Parameters
        ----------
        configurations : mapping
            An array of states for each variable that the tree reads. The arrays broadcast
            together. Names that are not variables of the tree are ignored.

        Returns
        -------
        ndarray of the broadcast shape
        """
        return evaluate(self, configurations, log=False)

    def log_evaluate(self, configurations: Mapping[Any, ArrayLike]) -> np.ndarray:
        """The natural logarithm of `evaluate`, which does not underflow on many factors."""
        return evaluate(self, configurations, log=True)

    def to_table(self) -> np.ndarray:
        """The function as an array with an axis for each of `variables`.

        Raises ValueError, before taking any memory, past `MAX_TABLE_CELLS` cells.
        """
        return to_table(self)

    def restrict(self, states: Mapping[Any, int]) -> Node:
        """The function of the other variables, with each of these fixed at one state."""
        fixed = {}
        for name in check_variables(list(states), self._domain):
            state = check_states(states[name], name, self._domain[name])
            if state.ndim:
                raise ValueError(f"Give one state for {name!r}, not an array.")
            fixed[name] = int(state)
        return published(restrict(self, fixed)).over(self._domain_without(fixed))

    def marginalize(self, variables: Any) -> Node:
        """Sum out a variable, or a list of them. Factors that do not read them are kept.

        Name them all in one call: that lets the cheapest go first.
        """
        summed = {name: self._domain[name] for name in check_variables(variables, self._domain)}
        return published(sum_out(self, summed)).over(self._domain_without(summed))

    def normalize(self) -> Node:
        """The tree times the constant that makes it sum to 1."""
        mass = total(self)
        if mass.is_zero:
            raise ValueError("The tree is zero everywhere, so it cannot be normalised.")
        return self * published(mass.power(-1))

    def to_text(self, max_lines: int | None = None) -> str:
        """The tree, a node to a line. A shared node is written once, and then referred to."""
        return to_text(self, max_lines)

    def __mul__(self, other: Node | float) -> Node:
        if isinstance(other, numbers.Real):
            other = Value(float(other))
        if not isinstance(other, Node):
            return NotImplemented
        return published(product((self, other))).over(merge_domains((self._domain, other._domain)))

    __rmul__ = __mul__

    def __repr__(self) -> str:
        return self.to_text(max_lines=60)

    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        """The nodes as a flat list, since pickle and deepcopy would recurse into children."""
        if not self.children:
            return super().__reduce_ex__(protocol)
        nodes = bottom_up(self)
        position = {node: index for index, node in enumerate(nodes)}
        records = [
            (type(node), vars(node) | {"children": [position[child] for child in node.children]})
            if node.children
            else node
            for node in nodes
        ]
        return _from_records, (records,)

    def _domain_without(self, removed: Mapping[Hashable, int]) -> Domain:
        return {name: count for name, count in self._domain.items() if name not in removed}


class Value(bare.Value, Node):
    """A non-negative constant.

    Attributes
    ----------
    number : float
    log_number : float
        It stays right when a product leaves `number` too small or too large for a float.
    """


class Potential(bare.Potential, Node):
    """A table, stored whole.

    Parameters
    ----------
    table : array-like
        Finite, non-negative numbers. They are copied.
    variables : sequence of hashable
        A name for each axis.

    Attributes
    ----------
    table : ndarray
        Read-only.
    axes : tuple
        The variable on each axis of `table`.
    """


class List(bare.List, Node):
    """The product of its children, which may have variables in common.

    Parameters
    ----------
    children : iterable of Node
    """


class Split(bare.Split, Node):
    """A choice among its children by the state of one variable.

    Parameters
    ----------
    variable : hashable
    children : iterable of Node
        One for each state. States may share a child. A child that reads `variable` itself
        reads it at the state that led there.
    """


_PUBLIC = {bare.Value: Value, bare.Potential: Potential, bare.List: List, bare.Split: Split}


def published(root: bare.Node) -> Node:
    """The result of an algorithm, whose new nodes become public in place and so stay shared."""
    pending = [root]
    while pending:
        node = pending.pop()
        if type(node) in _PUBLIC:
            node.__class__ = _PUBLIC[type(node)]
            pending.extend(node.children)
    return cast(Node, root)


def _from_records(records: list[Node | tuple[type[Node], dict[str, Any]]]) -> Node:
    """Undo `Node.__reduce_ex__`. Pickles hold this function's name."""
    nodes: list[Node] = []
    for record in records:
        if isinstance(record, Node):
            node = record
        else:
            kind, attributes = record
            node = object.__new__(kind)
            children = tuple(nodes[index] for index in attributes["children"])
            vars(node).update(attributes, children=children)
        nodes.append(node)
    return nodes[-1]
