"""The outline of a tree over columns."""

from .._columns.encoder import Encoder
from .._estimators.tree_mixture import TreeMixtureDensity
from ._edges import Edge, strongest_columns, tree_edges
from ._names import column_name
from ._outline import Item, Outline

type Neighbours = dict[int, dict[int, float]]


def outline_tree(mixture: TreeMixtureDensity, component: int, max_columns: int) -> Outline:
    edges = tree_edges(mixture._circuit.components()[component])
    title = "Tree"
    if mixture.n_components_ > 1:
        weight = mixture.weights_[component]
        title = f"Tree {component} (weight {weight:.3g} among {mixture.n_components_:,} trees)"
    return outline_forest(edges, mixture._encoder, title, max_columns)


def outline_forest(edges: list[Edge], encoder: Encoder, title: str, max_columns: int) -> Outline:
    n_columns = len(encoder.codecs)
    shown = strongest_columns(edges, n_columns, max_columns)
    neighbours: Neighbours = {column: {} for column in shown}
    kept = [edge for edge in edges if edge.one in neighbours and edge.other in neighbours]
    for one, other, strength in sorted(kept, key=lambda edge: -edge.strength):
        neighbours[one][other] = neighbours[other][one] = strength

    items: list[Item] = []
    place: dict[int, int] = {}
    for start in sorted(shown, key=lambda column: -max(neighbours[column].values(), default=-1)):
        if start in place:
            continue
        for column, parent in _search(neighbours, _centre(neighbours, start)).items():
            place[column] = len(items)
            name = column_name(encoder, column)
            if parent < 0:
                items.append(Item(-1, "column", name))
            else:
                strength = neighbours[column][parent]
                label = f"{strength:.2f}" if strength >= 0.1 else f"{strength:.3f}"
                items.append(Item(place[parent], "column", name, label, strength))

    note = ""
    if len(shown) < n_columns:
        note = (
            f"Showing {len(shown):,} of {n_columns:,} columns, around the strongest "
            f"links, and {len(kept):,} of {len(edges):,} edges"
        )
    return Outline(items, f"{title}, with mutual information in nats", note)


def _search(neighbours: Neighbours, root: int) -> dict[int, int]:
    """The parent of each column that `root` reaches, breadth first."""
    parents, order = {root: -1}, [root]
    for column in order:
        new = [other for other in neighbours[column] if other not in parents]
        parents.update(dict.fromkeys(new, column))
        order.extend(new)
    return parents


def _centre(neighbours: Neighbours, start: int) -> int:
    """The middle of the longest path. Any root gives the same model; this is the shallowest."""
    parents = _search(neighbours, next(reversed(_search(neighbours, start))))
    path = [next(reversed(parents))]
    while parents[path[-1]] >= 0:
        path.append(parents[path[-1]])
    return path[len(path) // 2]
