"""A circuit in a file, and the checks that stand in for the kernels' missing bounds checks."""

from collections.abc import Set

import numpy as np

from .._circuit.gaussian_leaves import GaussianLeaves
from .._circuit.leaves import Leaves
from .._circuit.networks import Networks
from .._circuit.structure import LIST, SUM, Circuit, Nodes
from .._runtime.compiling import kernel
from .._runtime.fields import TOLERANCE, Record, read_array, require, require_within
from .._runtime.signatures import Vector

LEAF_KINDS: list[type[Leaves]] = [Networks, GaussianLeaves]

# The name in a file: the field of `Nodes`, and the dtype.
_SAVED = {
    "node_kinds": ("kind", np.int8),
    "node_parents": ("parent", np.int64),
    "node_log_weights": ("log_weight", np.float64),
    "node_gates": ("gate", np.int64),
    "node_admits": ("admits", np.bool_),
}


def describe_circuit(circuit: Circuit) -> Record:
    record = {name: getattr(circuit.nodes, field) for name, (field, _) in _SAVED.items()}
    for leaves in circuit.leaves.values():
        record |= leaves.describe()
    return {"state_counts": np.asarray(circuit.n_states, np.int64), **record}


def restore_circuit(record: Record, n_states: np.ndarray, with_numbers: Set[int]) -> Circuit:
    """A circuit that is safe to run on columns with these numbers of states."""
    saved_states = read_array(record, "state_counts", np.int64, None)
    require(np.array_equal(saved_states, n_states), "state_counts disagrees with the columns")
    nodes = Nodes(
        **{
            field: read_array(record, name, dtype, *[None] * (2 if field == "admits" else 1))
            for name, (field, dtype) in _SAVED.items()
        }
    )
    # Each check indexes only by what the ones before it have passed.
    _check_ranges(nodes, n_states)
    _check_nodes(nodes)
    kinds = [kind for kind in LEAF_KINDS if kind.code in nodes.kind]
    circuit = Circuit(
        n_states, nodes, {kind.code: kind.restore(record, n_states) for kind in kinds}
    )
    _check_coverage(circuit)
    numeric = circuit.number_columns <= with_numbers
    require(numeric, "a Gaussian factor has a column that does not hold numbers")
    return circuit


def _check_ranges(nodes: Nodes, n_states: np.ndarray) -> None:
    n_nodes = len(nodes.kind)
    alike = all(len(array) == n_nodes > 0 for array in nodes)
    require(
        alike and nodes.admits.shape[1] == n_states.max(), "the model's arrays disagree in length"
    )
    known = np.isin(nodes.kind, [LIST, SUM, *(kind.code for kind in LEAF_KINDS)])
    require(known.all(), "node_kinds is out of range")
    require_within("node_gates", nodes.gate, -1, len(n_states) - 1)
    require_within("node_parents", nodes.parent[1:], 0, n_nodes - 1)
    rooted = nodes.parent[0] == -1 and (nodes.parent < np.arange(n_nodes)).all()
    require(rooted, "node_parents is not a tree")


def _check_nodes(nodes: Nodes) -> None:
    n_nodes, parent = len(nodes.kind), nodes.parent[1:]
    has_children = np.bincount(parent, minlength=n_nodes) > 0
    is_inner = np.isin(nodes.kind, (LIST, SUM))
    require(np.array_equal(is_inner, has_children), "node_kinds disagrees with the nodes' children")
    in_sum = np.append(False, nodes.kind[parent] == SUM)
    totals = np.bincount(parent, np.exp(nodes.log_weight[1:].clip(max=1)), n_nodes)
    require(
        not nodes.log_weight[~in_sum].any()
        and (np.abs(totals[nodes.kind == SUM] - 1) < TOLERANCE).all(),
        "node_log_weights is not normalised",
    )
    # A node's first child follows it directly.
    same_gate = np.array_equal(nodes.gate[1:], nodes.gate[parent + 1])
    require(same_gate and (nodes.gate[~in_sum] < 0).all(), "node_gates does not describe Splits")
    branches, states = np.nonzero(nodes.admits & (nodes.gate >= 0)[:, None])
    ways = nodes.parent[branches] * nodes.admits.shape[1] + states
    require(len(np.unique(ways)) == len(ways), "node_admits sends a state down two branches")


def _check_coverage(circuit: Circuit) -> None:
    leaves, columns = [], []
    for code, at in circuit.leaf_nodes.items():
        sizes, scopes = circuit.leaves[code].scopes()
        require(len(sizes) == len(at), "node_kinds disagrees with the leaves")
        leaves.append(np.repeat(at, sizes))
        columns.append(scopes)
    leaf_of_column = np.concatenate(leaves)
    order = np.argsort(leaf_of_column, kind="stable")
    start = np.searchsorted(leaf_of_column[order], np.arange(circuit.n_nodes + 1))
    scopes = np.concatenate(columns, dtype=np.int64)[order]
    fault = _fault_in_coverage(circuit.nodes, start, scopes, len(circuit.n_states))
    require(not fault, fault)


@kernel
def _fault_in_coverage(
    nodes: Nodes, start: Vector[int], scopes: Vector[int], n_columns: int
) -> str:
    """Whichever child each sum takes, the leaves must give every column exactly once.

    That is so if no List has a column twice, and each choice gives the right number of columns.
    """
    n_nodes = len(nodes.kind)
    path, depth = np.zeros(n_nodes, np.int64), 0
    last_leaf = np.full(n_columns, -1)
    for node in range(n_nodes):
        while depth > 0 and path[depth - 1] != nodes.parent[node]:
            depth -= 1
        if node > 0 and depth == 0:
            return "the nodes are not in depth-first order"
        path[depth] = node
        depth += 1
        for column in scopes[start[node] : start[node + 1]]:
            if last_leaf[column] >= 0:
                # The two leaves part at the last node of the path that precedes both.
                low, high = 0, depth
                while high - low > 1:
                    middle = (low + high) // 2
                    low, high = (
                        (middle, high) if path[middle] <= last_leaf[column] else (low, middle)
                    )
                if nodes.kind[path[low]] != SUM:
                    return "a column is covered twice"
            last_leaf[column] = node

    n_covered = np.zeros(n_nodes, np.int64)
    for node in range(n_nodes - 1, -1, -1):
        n_covered[node] += start[node + 1] - start[node]
        if node == 0:
            break
        parent = nodes.parent[node]
        if nodes.kind[parent] == LIST or n_covered[parent] == 0:
            n_covered[parent] += n_covered[node]
        elif n_covered[parent] != n_covered[node]:
            return "the children of a sum cover different columns"
    return "" if n_covered[0] == n_columns else "a column is not covered"
