"""A circuit as the nodes of `rpt`."""

from collections.abc import Hashable, Sequence

import numpy as np

from .. import rpt
from .networks import networks_of
from .structure import LIST, Circuit


def to_rpt(circuit: Circuit, names: Sequence[Hashable]) -> rpt.Node:
    """Convert a circuit whose every sum is a Split, and whose every leaf is a network."""
    nodes, networks = circuit.nodes, networks_of(circuit)
    built: dict[int, rpt.Node] = {}
    for node in reversed(range(circuit.n_nodes)):
        children = circuit.children_of(node)
        below = [built.pop(child) for child in children]
        if circuit.is_leaf(node):
            factors = map(networks.factor, networks.factors(circuit.leaf_at(node)))
            built[node] = rpt.List(
                rpt.Potential(table, [names[column] for column in family])
                for family, table in factors
            )
        elif nodes.kind[node] == LIST:
            built[node] = rpt.List(below)
        else:
            weights = np.exp(nodes.log_weight[children])
            branches = [rpt.List([rpt.Value(w), b]) for w, b in zip(weights, below, strict=True)]
            column = nodes.gate[children[0]]
            of_state = nodes.admits[children, : circuit.n_states[column]].argmax(axis=0)
            built[node] = rpt.Split(names[column], [branches[k] for k in of_state])
    return built[0].over(dict(zip(names, circuit.n_states.tolist(), strict=True)))
