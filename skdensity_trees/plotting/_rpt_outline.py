"""The outline of a recursive probability tree. Only the nodes that are shown are read."""

import heapq
from collections.abc import Callable, Hashable
from functools import partial
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from .. import rpt
from .._circuit.networks import Networks, networks_of
from .._circuit.structure import SUM, Circuit
from .._estimators.rpt_density import RPTDensity
from ._arguments import check_fitted
from ._names import column_name, describe_states, list_some, one_line
from ._outline import Item, Outline

_MOST_CELLS_SHOWN = 4
# What it costs to show one more sibling, where going a level down costs 1.
_SIBLING_COST = 0.6


class _Reading(NamedTuple):
    kind: str
    text: str
    children: list[tuple[str, Hashable]]  # each branch's label, and the node to read there


def outline_rpt(tree: RPTDensity | rpt.Node, max_nodes: int) -> Outline:
    if isinstance(tree, rpt.Node):
        return _outline(tree, _read_node, max_nodes)
    check_fitted(tree, RPTDensity, "an RPTDensity or an rpt node")
    return _outline(("node", 0), partial(_read_density, tree), max_nodes)


def _outline(root: Hashable, read: Callable[[Any], _Reading], max_nodes: int) -> Outline:
    """Grow from the root, so that neither a long List nor a deep branch takes all the room."""
    items: list[Item] = []
    children: dict[int, list[tuple[str, Hashable]]] = {-1: [("", root)]}
    first_place: dict[Hashable, int] = {}
    tags: dict[int, int] = {}
    frontier = [(0.0, -1, 0)]  # cost, parent, rank among its children
    while frontier and len(items) < max_nodes:
        cost, parent, rank = heapq.heappop(frontier)
        branch, node = children[parent][rank]
        if rank + 1 < len(children[parent]):
            heapq.heappush(frontier, (cost + _SIBLING_COST, parent, rank + 1))
        place = len(items)
        first = first_place.setdefault(node, place)
        if first < place and items[first].kind != "Value":
            tag = tags.setdefault(first, len(tags) + 1)
            items.append(Item(parent, "elsewhere", f"same as #{tag}", branch))
            continue
        kind, text, children[place] = read(node)
        items.append(Item(parent, kind, text, branch))
        if children[place]:
            heapq.heappush(frontier, (cost + 1, place, 0))

    for place, tag in tags.items():
        items[place] = items[place]._replace(text=f"{items[place].text} #{tag}".strip())
    left_out = {parent: len(children[parent]) - rank for _, parent, rank in frontier}
    note = (
        f"Showing {len(items):,} nodes; {sum(left_out.values()):,} more are left out, "
        "with all that is below them"
    )
    items += [Item(parent, "elsewhere", f"… {count:,} more") for parent, count in left_out.items()]
    return Outline(items, "Recursive probability tree", note if left_out else "")


def _read_node(node: rpt.Node) -> _Reading:
    if isinstance(node, rpt.Value):
        return _Reading("Value", node.to_text().removeprefix("Value "), [])
    if isinstance(node, rpt.Potential):
        if node.table.size > _MOST_CELLS_SHOWN:
            cells = f"{node.table.size:,} cells"
        else:
            cells = " ".join(f"{cell:.3g}" for cell in node.table.flat)
        return _Reading("Potential", f"{', '.join(map(one_line, node.axes))}: {cells}", [])
    if isinstance(node, rpt.Split):
        branches = node.branches().items()
        return _Reading("Split", one_line(node.variable), [(list_some(s), c) for c, s in branches])
    return _Reading("List", "", [("", child) for child in node.children])


def _read_density(density: RPTDensity, key: tuple[Any, ...]) -> _Reading:
    """Read the arrays, since `to_rpt` would first build every table of a large model."""
    circuit, encoder = density._circuit, density._encoder
    nodes, (role, index, *_) = circuit.nodes, key
    if role == "weight":
        return _Reading("Value", f"{np.exp(nodes.log_weight[index]):.3g}", [])
    if role == "factor":
        return _Reading("Potential", _describe_factor(density, index, key[2], list(key[3:])), [])

    below = circuit.children_of(index).tolist()
    if role == "node" and nodes.kind[index] == SUM:
        column = int(nodes.gate[below[0]])
        states = [np.flatnonzero(nodes.admits[child]).tolist() for child in below]
        labels = [describe_states(encoder.codecs[column], each) for each in states]
        branches = zip(labels, [("branch", child) for child in below], strict=True)
        return _Reading("Split", column_name(encoder, column), list(branches))

    # A branch is its weight times its node. One List holds both, where the node is a product.
    parts: list[tuple[Any, ...]] = [("weight", index)] if role == "branch" else []
    if nodes.kind[index] == SUM:
        parts.append(("node", index))
    else:
        leaves = [node for node in [index, *below] if circuit.is_leaf(node)]
        parts += [("node", child) for child in below if not circuit.is_leaf(child)]
        for leaf in leaves:
            parts += _factors_of(circuit, leaf)
    return _Reading("List", "", [("", part) for part in parts])


def _describe_factor(density: RPTDensity, node: int, letter: str, family: list[int]) -> str:
    circuit, encoder = density._circuit, density._encoder
    *parents, own = (column_name(encoder, column) for column in family)
    given = f" | {', '.join(parents)}" if parents else ""
    if circuit.nodes.kind[node] != Networks.code:
        return f"{letter}({own}{given})"
    networks = networks_of(circuit)
    factors = networks.factors(circuit.leaf_at(node))
    place = networks.scopes()[1][factors.start : factors.stop].tolist().index(family[-1])
    table = networks.factor(factors[place])[1]
    *of_parents, names = ([one_line(x) for x in encoder.codecs[j].state_names()] for j in family)
    possible = np.flatnonzero(table.reshape(-1, len(names)).any(axis=0))
    if not parents and len(possible) <= _MOST_CELLS_SHOWN:
        return f"P({own}): " + ", ".join(f"{names[k]} {table[k]:.2g}" for k in possible)
    if len(possible) == 2 and table[..., 0].size <= _MOST_CELLS_SHOWN:
        lines = zip(product(*of_parents), table[..., possible[1]].flat, strict=True)
        chances = ", ".join(f"{'/'.join(states)} {chance:.2g}" for states, chance in lines)
        return f"P({own} = {names[possible[1]]}{given}): {chances}"
    return f"P({own}{given})"


def _factors_of(circuit: Circuit, node: int) -> list[tuple[Any, ...]]:
    """A key for each column of a leaf: P for a table or N for a normal, its parents and itself."""
    place = circuit.leaf_at(node)
    leaf = circuit.leaves[circuit.nodes.kind[node]].part(place, place + 1)
    families: dict[int, list[int]] = {column: [] for column in leaf.scopes()[1].tolist()}
    for parent, child in np.transpose(leaf.edges()[1:]).tolist():
        families[child].append(parent)
    normal = leaf.number_columns()
    return [
        ("factor", node, "N" if own in normal else "P", *parents, own)
        for own, parents in families.items()
    ]
