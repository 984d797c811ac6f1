"""The dependencies of any density, as a graph."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from .._circuit.structure import Circuit
from .._estimators.base import BaseDensity
from .._estimators.tree_mixture import TreeMixtureDensity
from .._runtime.extras import import_extra
from ._arguments import ANY_DENSITY, check_fitted
from ._edges import tree_edges

if TYPE_CHECKING:
    import networkx


def to_networkx(density: BaseDensity) -> networkx.Graph:
    """The columns that a density links directly, as an undirected graph.

    A column is linked to its parents, and to the column of each Split above it. In a mixture or
    an ensemble, columns that share no edge may still depend on each other through the choice
    of the member.

    Parameters
    ----------
    density : TreeMixtureDensity, RPTDensity or EnsembleDensity
        A fitted density.

    Returns
    -------
    graph : networkx.Graph
        A node for each column, by name or else by position. An edge's ``weight`` is the total
        probability of the trees and branches that have it. For a ``TreeMixtureDensity``, its
        ``count`` is the number of those trees, and its ``information`` is the mutual information
        in each of them, in nats, times the tree's weight and summed.
    """
    graph = import_extra("networkx", "networkx", "to_networkx").Graph()
    check_fitted(density, BaseDensity, ANY_DENSITY)
    n_columns = density.n_features_in_
    names = [density._encoder.name(column) for column in range(n_columns)]
    graph.add_nodes_from(names)

    links, reach = zip(*_links_by_leaf(density._circuit), strict=True)
    pairs, which = np.unique(np.concatenate(links), return_inverse=True)
    weights = np.bincount(which, np.repeat(reach, [len(each) for each in links]))
    for pair, weight in zip(pairs.tolist(), weights.tolist(), strict=True):
        graph.add_edge(names[pair // n_columns], names[pair % n_columns], weight=min(weight, 1.0))

    if isinstance(density, TreeMixtureDensity):
        for tree, weight in zip(
            density._circuit.components(), density.weights_.tolist(), strict=True
        ):
            for one, other, information in tree_edges(tree):
                edge = graph.edges[names[one], names[other]]
                edge["count"] = edge.get("count", 0) + 1
                edge["information"] = edge.get("information", 0.0) + weight * information
    return graph


def _links_by_leaf(circuit: Circuit) -> Iterator[tuple[np.ndarray, float]]:
    """Each leaf's links, as lower column × n_columns + higher, and the chance of reaching it."""
    nodes, reach, gates_above = circuit.nodes, {-1: 1.0}, {-1: dict[int, None]()}
    for node, (parent, gate) in enumerate(np.column_stack((nodes.parent, nodes.gate)).tolist()):
        reach[node] = reach[parent] * float(np.exp(nodes.log_weight[node]))
        gates_above[node] = gates_above[parent] | ({gate: None} if gate >= 0 else {})
        if not circuit.is_leaf(node):
            continue
        place = circuit.leaf_at(node)
        leaf = circuit.leaves[nodes.kind[node]].part(place, place + 1)
        (_, columns), (_, parents, children) = leaf.scopes(), leaf.edges()
        ends = [np.stack((parents, children))]
        for column in gates_above[node]:
            # A Split's column is linked only to Splits above it, or the pair would count twice.
            columns = columns[columns != column]
            ends.append(np.stack((np.full(len(columns), column), columns)))
        low, high = np.sort(np.concatenate(ends, axis=1, dtype=np.int64), axis=0)
        yield np.unique(low * len(circuit.n_states) + high), reach[node]
