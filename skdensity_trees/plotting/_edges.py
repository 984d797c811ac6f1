"""The edges of a tree, and which columns matter most."""

import heapq
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .._circuit.gaussian_leaves import GaussianLeaves
from .._circuit.networks import make_network, networks_of
from .._circuit.passes import expected_counts
from .._circuit.structure import Circuit
from .._statistics.evidence import Evidence
from .._statistics.information import mutual_information

# An edge that touches a chosen column counts this many times, or a large tree would come out as
# scattered pairs.
_TOUCHING_BONUS = 1.5


class Edge(NamedTuple):
    one: int
    other: int
    strength: float


def tree_edges(tree: Circuit) -> list[Edge]:
    """Each edge, with the mutual information of its ends under the tree, in nats."""
    [leaves] = tree.leaves.values()
    if isinstance(leaves, GaussianLeaves):
        [group] = leaves.groups
        of_numbers = map(
            Edge, *(each.tolist() for each in next(group.factors.strongest_trees())), strict=True
        )
        return [
            *of_numbers,
            *(tree_edges(make_network(group.networks.tables)) if group.networks else ()),
        ]
    network, n_states = networks_of(tree), tree.n_states
    # The expected counts of a row of which nothing is known are each family's joint distribution.
    expected = expected_counts(tree, Evidence.of_nothing(len(n_states)), np.ones(1))
    (_, columns), (_, parents, children) = network.scopes(), network.edges()
    heights = np.ones_like(n_states)
    heights[children] = n_states[parents]
    strengths = mutual_information(expected.counts, heights[columns], n_states[columns])
    of_children = strengths[np.isin(columns, children)]
    return list(map(Edge, parents.tolist(), children.tolist(), of_children.tolist(), strict=True))


def strongest_columns(edges: list[Edge], n_columns: int, limit: int) -> list[int]:
    """At most `limit` columns, in table order: the ends of strong edges, and then any."""
    edges_at: dict[int, list[Edge]] = defaultdict(list)
    for edge in edges:
        edges_at[edge.one].append(edge)
        edges_at[edge.other].append(edge)
    queue = sorted((-edge.strength, edge) for edge in edges)
    chosen: set[int] = set()
    while queue and len(chosen) < limit:
        edge = heapq.heappop(queue)[1]
        new = {edge.one, edge.other} - chosen
        if len(chosen) + len(new) > limit:
            continue
        chosen |= new
        for column in new:
            for touching in edges_at[column]:
                heapq.heappush(queue, (-_TOUCHING_BONUS * touching.strength, touching))
    others = [column for column in range(n_columns) if column not in chosen]
    return sorted([*chosen, *others[: limit - len(chosen)]])
