"""Which factors must be summed together, and in what order to sum their variables."""

from collections.abc import Hashable, Sequence

from ._bare_nodes import Node


def find_holders(factors: Sequence[Node], summed: frozenset[Hashable]) -> dict[Hashable, set[int]]:
    """For each summed variable, the positions of the factors that read it."""
    holders: dict[Hashable, set[int]] = {}
    for position, factor in enumerate(factors):
        for variable in factor._mentions & summed:
            holders.setdefault(variable, set()).add(position)
    return holders


def linked_groups(factors: Sequence[Node], summed: frozenset[Hashable]) -> list[list[Node]]:
    """The factors, in groups that have no summed variable in common."""
    holders = find_holders(factors, summed)
    groups, seen = [], set()
    for first in range(len(factors)):
        if first in seen:
            continue
        seen.add(first)
        members = [first]
        for member in members:
            for variable in factors[member]._mentions & summed:
                found = holders.pop(variable, set()) - seen
                seen |= found
                members.extend(found)
        groups.append([factors[member] for member in sorted(members)])
    return groups
