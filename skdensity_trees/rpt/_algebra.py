"""Product and restriction, which never compute a new table."""

from collections.abc import Hashable, Iterable, Mapping

from ._bare_nodes import List, Node, Potential, Split, Value, bottom_up


def product(nodes: Iterable[Node]) -> Node:
    """One List of the nodes' factors, with the constants multiplied into a last Value."""
    factors: list[Node] = []
    constant = None
    for factor in factors_of(nodes):
        if isinstance(factor, Value):
            constant = factor if constant is None else constant._times(factor)
        else:
            factors.append(factor)
    if constant is not None:
        if constant.is_zero:
            return constant
        factors.append(constant)
    if not factors:
        return Value(1)
    return factors[0] if len(factors) == 1 else List(factors)


def factors_of(nodes: Iterable[Node]) -> list[Node]:
    """The nodes, with Lists opened at every depth."""
    factors, pending = [], list(nodes)[::-1]
    while pending:
        node = pending.pop()
        if isinstance(node, List):
            pending.extend(reversed(node.children))
        else:
            factors.append(node)
    return factors


def choice(variable: Hashable, children: list[Node]) -> Node:
    """A Split, unless every state has the same child."""
    if all(child is children[0] for child in children):
        return children[0]
    return Split(variable, children)


def restrict(
    root: Node, states: Mapping[Hashable, int], done: dict[Node, Node] | None = None
) -> Node:
    """The tree with some variables fixed. Parts that do not read them are kept as they are.

    Calls with the same `states` can share `done`, and then share their results' nodes too.
    """
    if root._mentions.isdisjoint(states):
        return root
    done = {} if done is None else done
    if root in done:
        return done[root]
    for node in bottom_up(root, reading=states):
        if node in done:
            continue
        children = [done.get(child, child) for child in node.children]
        if isinstance(node, Potential):
            index = tuple(states.get(name, slice(None)) for name in node.axes)
            kept = [name for name in node.axes if name not in states]
            done[node] = Potential._unchecked(node.table[index], kept)
        elif not isinstance(node, Split):
            done[node] = _shallow_product(children)
        elif node.variable in states:
            done[node] = children[states[node.variable]]
        else:
            done[node] = choice(node.variable, children)
    return done[root]


def _shallow_product(nodes: list[Node]) -> Node:
    """As `product`, but inner Lists stay whole, since other parents may share them."""
    lists = [node for node in nodes if isinstance(node, List)]
    rest = [node for node in nodes if not isinstance(node, List)]
    if not lists:
        return product(rest)
    return List([*lists, *factors_of([product(rest)] if rest else [])])
