"""The model, and how larger models are put together from smaller ones.

A circuit is a tree of nodes, each a normalised distribution over some columns:

- a **sum** mixes its children, which all cover the same columns;
- a **Split** is a sum whose children each admit other states of one column. The column stays in
  the children, with probability 0 for the states that they do not admit, so queries treat a
  Split as any other sum and only skip the children that a row cannot reach;
- a **List** multiplies children that cover disjoint columns;
- a **leaf** is of some kind, which stores it and answers for it: see `Leaves`.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from .._runtime.signatures import Matrix, Vector
from .._statistics.probabilities import safe_log
from .leaves import Leaves

LIST, SUM = 1, 2
"""Any other kind of node is the `code` of a kind of leaf."""


class Nodes(NamedTuple):
    """Depth first, so that a node's descendants follow it directly."""

    kind: Vector[np.int8]  # (n_nodes,)
    parent: Vector[int]  # (n_nodes,) -1 for the root
    log_weight: Vector[float]  # (n_nodes,) in the parent, if that is a sum; otherwise 0
    gate: Vector[int]  # (n_nodes,) the column of the parent, if that is a Split; otherwise -1
    admits: Matrix[bool]  # (n_nodes, most states) which states of `gate` reach the node


@dataclass(frozen=True, eq=False)
class Circuit:
    n_states: np.ndarray  # (n_columns,)
    nodes: Nodes
    leaves: dict[int, Leaves]  # by kind

    @property
    def n_nodes(self) -> int:
        return len(self.nodes.kind)

    @cached_property
    def leaf_nodes(self) -> dict[int, np.ndarray]:
        """For each kind, the node of each leaf."""
        return {code: np.flatnonzero(self.nodes.kind == code) for code in self.leaves}

    @cached_property
    def n_mixed(self) -> int:
        """About how many leaves each cell of a complete row reaches."""
        return max(1, len(self._mixing_parents()))

    @cached_property
    def number_columns(self) -> set[int]:
        """The columns in which some leaf reads the numbers themselves."""
        return set().union(*(leaves.number_columns() for leaves in self.leaves.values()))

    @property
    def reads_numbers(self) -> bool:
        return bool(self.number_columns)

    @property
    def size(self) -> int:
        """The number of the leaves' parameters, free or not."""
        return sum(leaves.size for leaves in self.leaves.values())

    def is_leaf(self, node: int) -> bool:
        return self.nodes.kind[node] not in (LIST, SUM)

    def leaf_at(self, node: int) -> int:
        """A leaf's place among those of its kind."""
        return int(np.searchsorted(self.leaf_nodes[self.nodes.kind[node]], node))

    def children_of(self, node: int) -> np.ndarray:
        return np.flatnonzero(self.nodes.parent == node)

    def components(self) -> list[Circuit]:
        """The children of the root, which share its arrays. A leaf is its own component."""
        if self.is_leaf(0):
            return [self]
        starts = self.children_of(0).tolist()
        return list(map(self._subtree, starts, [*starts[1:], self.n_nodes], strict=True))

    def component_weights(self) -> np.ndarray:
        return np.ones(1) if self.is_leaf(0) else np.exp(self.nodes.log_weight[self.children_of(0)])

    def is_deterministic(self) -> bool:
        """Whether every complete row has one way down: no sum mixes several children."""
        parents = self._mixing_parents()
        return len(parents) == len(np.unique(parents))

    def n_parameters(self) -> int:
        """The number of free parameters."""
        is_sum = self.nodes.kind == SUM
        in_sums = is_sum[self.nodes.parent[1:]].sum() - is_sum.sum()
        return int(in_sums) + sum(leaves.n_parameters() for leaves in self.leaves.values())

    def reweighted(self, node_counts: np.ndarray) -> Circuit:
        """With the weights of each sum in proportion to counts, if it has any."""
        parent = self.nodes.parent[1:]
        totals = np.bincount(parent, node_counts[1:], self.n_nodes)[parent]
        counted = (self.nodes.kind[parent] == SUM) & (totals > 0)
        log_weight = self.nodes.log_weight.copy()
        log_weight[1:][counted] = safe_log(node_counts[1:][counted] / totals[counted])
        return replace(self, nodes=self.nodes._replace(log_weight=log_weight))

    def _mixing_parents(self) -> np.ndarray:
        """The parent of each node that lies in a sum other than a Split."""
        kind, parent, _, gate, _ = self.nodes
        return parent[1:][(kind[parent[1:]] == SUM) & (gate[1:] < 0)]

    def _subtree(self, start: int, stop: int) -> Circuit:
        root = _unlinked([self.nodes.kind[start]], self.n_states)
        nodes = _concatenate([root, Nodes(*(array[start + 1 : stop] for array in self.nodes))])
        nodes.parent[1:] -= start
        runs = {code: np.searchsorted(at, [start, stop]) for code, at in self.leaf_nodes.items()}
        leaves = {code: self.leaves[code].part(*run) for code, run in runs.items() if np.ptp(run)}
        return Circuit(self.n_states, nodes, leaves)


def make_leaf(n_states: np.ndarray, leaf: Leaves) -> Circuit:
    """A circuit of one leaf."""
    return Circuit(n_states, _unlinked([leaf.code], n_states), {leaf.code: leaf})


def make_mixture(n_states: np.ndarray, leaves: Leaves, weights: np.ndarray) -> Circuit:
    """A sum of leaves that are stored together already."""
    nodes = _unlinked([SUM] + [leaves.code] * len(weights), n_states)
    nodes.parent[1:], nodes.log_weight[1:] = 0, safe_log(weights / weights.sum())
    return Circuit(n_states, nodes, {leaves.code: leaves})


def make_list(children: Sequence[Circuit]) -> Circuit:
    return children[0] if len(children) == 1 else _join(LIST, children)


def make_sum(children: Sequence[Circuit], weights: np.ndarray) -> Circuit:
    circuit = _join(SUM, children)
    circuit.nodes.log_weight[circuit.children_of(0)] = safe_log(weights / weights.sum())
    return circuit


def make_split(
    children: Sequence[Circuit], weights: np.ndarray, column: int, branch_of_state: np.ndarray
) -> Circuit:
    """A Split. Each child must give probability 0 to the states of the other branches."""
    circuit = make_sum(children, weights)
    for branch, root in enumerate(circuit.children_of(0)):
        circuit.nodes.gate[root] = column
        circuit.nodes.admits[root, : len(branch_of_state)] = branch_of_state == branch
    return circuit


def _unlinked(kinds: list[int], n_states: np.ndarray) -> Nodes:
    n_nodes = len(kinds)
    return Nodes(
        np.array(kinds, np.int8),
        np.full(n_nodes, -1),
        np.zeros(n_nodes),
        np.full(n_nodes, -1),
        np.zeros((n_nodes, n_states.max()), np.bool_),
    )


def _concatenate(parts: list[Nodes]) -> Nodes:
    return Nodes(*map(np.concatenate, zip(*parts, strict=True)))


def _join(kind: int, children: Sequence[Circuit]) -> Circuit:
    """The children under a new root."""
    n_states = children[0].n_states
    nodes = _concatenate([_unlinked([kind], n_states), *(child.nodes for child in children)])
    sizes = [child.n_nodes for child in children]
    roots = np.cumsum([1, *sizes[:-1]])
    nodes.parent[1:] += np.repeat(roots, sizes)
    nodes.parent[roots] = 0
    by_kind: dict[int, list[Leaves]] = {}
    for child in children:
        for code, leaves in child.leaves.items():
            by_kind.setdefault(code, []).append(leaves)
    return Circuit(n_states, nodes, {code: each[0].join(each) for code, each in by_kind.items()})
