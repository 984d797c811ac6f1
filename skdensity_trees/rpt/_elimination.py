"""Summing variables out of a tree: variable elimination in Lists, branch by branch in Splits."""

import math
from collections import Counter
from collections.abc import Generator, Hashable, Iterable, Sequence

import numpy as np

from .._statistics.min_weight import eliminate
from ._algebra import choice, factors_of, product, restrict
from ._bare_nodes import Node, Potential, Split, Value
from ._checks import Domain
from ._evaluation import contract
from ._ordering import find_holders, linked_groups
from ._recursion import Call, run

SMALL_TABLE_CELLS = 2**14
"""Factors that must be summed together are multiplied out if they span no more than this."""

_Names = frozenset[Hashable]


def sum_out(root: Node, summed: Domain) -> Node:
    return run(_Summation(root._domain).sum([root], frozenset(summed)))


def total(root: Node) -> Value:
    """The sum over all the variables."""
    mass = sum_out(root, root._domain)
    assert isinstance(mass, Value)
    return mass


class _Summation:
    """One marginalisation. It remembers its results, so that a shared node is summed once."""

    def __init__(self, domain: Domain) -> None:
        self.domain = domain
        self.sums: dict[tuple[tuple[Node, ...], _Names], Node] = {}
        self.additions: dict[tuple[Node, ...], Node] = {}
        self.restrictions: dict[tuple[Hashable, int], dict[Node, Node]] = {}

    def sum(self, nodes: Iterable[Node], summed: _Names) -> Call[Node]:
        """The product of the nodes, summed over `summed`, whether they read those or not."""
        factors = factors_of(nodes)
        if any(isinstance(factor, Value) and factor.is_zero for factor in factors):
            return Value(0)
        results, unread = [], set(summed)
        for group in linked_groups(factors, summed):
            own = _read_by(group) & summed
            unread -= own
            results.append((yield self._sum_group(group, own)) if own else group[0])
        counts = Counter(self.domain[variable] for variable in unread)
        results += [Value(n_states).power(count) for n_states, count in sorted(counts.items())]
        return product(results)

    def _sum_group(self, factors: list[Node], summed: _Names) -> Call[Node]:
        """Sum factors that are linked by the summed variables, and read them all."""
        key = tuple(factors), summed
        if key in self.sums:
            return self.sums[key]
        domain = _domain_of(factors)
        widest = max(factors, key=lambda factor: len(factor._mentions))
        is_lone_split = len(factors) == 1 and isinstance(widest, Split)
        if len(widest._mentions) == len(domain) or _is_small(domain):
            split = widest if is_lone_split else _split_to_follow(factors, domain)
            result = yield self._sum_at_once(factors, domain, summed, split)
        else:
            result = yield self._eliminate(factors, summed)
        self.sums[key] = result
        return result

    def _sum_at_once(
        self, factors: list[Node], domain: Domain, summed: _Names, split: Node | None
    ) -> Call[Node]:
        if not isinstance(split, Split):
            return contract(factors, domain, summed)
        variable, n_states = split.variable, len(split.children)
        is_summed = variable in summed
        # States that take the same branch of every factor are summed once, together.
        branches: dict[tuple[Node, ...], list[int]] = {}
        for state in range(n_states):
            taken = tuple(_branch(factor, variable, state) for factor in factors)
            branches.setdefault(taken, []).append(state)

        results = []
        for taken, states in branches.items():
            if len(states) == 1:
                fixed = [self._restrict(node, variable, states[0]) for node in taken]
                branch = self.sum(fixed, summed - {variable})
            elif is_summed:
                admits = np.bincount(states, minlength=n_states).astype(np.float64)
                branch = self.sum([*taken, Potential._unchecked(admits, [variable])], summed)
            else:
                branch = self.sum(taken, summed)
            results.append((yield branch))
        if is_summed:
            return (yield self._add(results))
        pairs = zip(results, branches.values(), strict=True)
        child_of = {state: result for result, states in pairs for state in states}
        return choice(variable, [child_of[state] for state in range(n_states)])

    def _eliminate(self, factors: list[Node], summed: _Names) -> Call[Node]:
        """Variable elimination: replace the factors that read a variable by their sum, in turn."""
        factors = list(factors)
        holders = find_holders(factors, summed)
        live = set(range(len(factors)))

        def replace(positions: set[int]) -> Generator[Call[Node], Node]:
            bucket = [factors[position] for position in sorted(positions)]
            domain = _domain_of(bucket)
            touched = [name for name in domain if name in holders]
            own = frozenset(name for name in touched if holders[name] <= positions)
            split = _split_to_follow(bucket, domain)
            result = yield self._sum_at_once(bucket, domain, own, split)
            live.difference_update(positions)
            for name in touched:
                holders[name] -= positions
            for name in own:
                del holders[name]
            for factor in factors_of([result]):
                for name in factor._mentions & summed:
                    holders[name].add(len(factors))
                live.add(len(factors))
                factors.append(factor)

        # Variables that one factor has to itself go first, and are kept out of the ordering.
        for position in sorted({min(held) for held in holders.values() if len(held) == 1}):
            yield from replace({position})
        rest = [factors[position] for position in sorted(live)]
        scopes = [factor._mentions for factor in rest]
        for variable, _ in eliminate(scopes, _domain_of(rest), frozenset(holders)):
            if holders.get(variable):
                yield from replace(set(holders[variable]))
            if not holders:
                break
        # What is left in `holders` has dropped out of every factor.
        return (
            yield self.sum([factors[position] for position in sorted(live)], frozenset(holders))
        )

    def _add(self, terms: list[Node]) -> Call[Node]:
        """The sum of trees. Factors that all of them have stay outside it."""
        terms = [term for term in terms if not (isinstance(term, Value) and term.is_zero)]
        if len(terms) < 2:
            return terms[0] if terms else Value(0)
        key = tuple(terms)
        if key in self.additions:
            return self.additions[key]
        counts = [Counter(factors_of([term])) for term in terms]
        common = counts[0].copy()
        for count in counts[1:]:
            common &= count
        parts = [list((count - common).elements()) for count in counts]
        factors = [factor for part in parts for factor in part]
        domain = _domain_of(factors)
        split = _split_to_follow(factors, domain)
        if split is None:
            which = object()
            stacked = Split(which, [product(part) for part in parts])
            result = contract([stacked], {which: len(parts), **domain}, [which])
        else:
            children = []
            for state in range(len(split.children)):
                fixed = [[self._restrict(f, split.variable, state) for f in part] for part in parts]
                children.append((yield self._add([self._product(part) for part in fixed])))
            result = choice(split.variable, children)
        self.additions[key] = product([*common.elements(), result])
        return self.additions[key]

    def _product(self, factors: list[Node]) -> Node:
        """The same node for the same factors, so that equal terms are recognised."""
        key: tuple[tuple[Node, ...], _Names] = tuple(factors), frozenset()
        if key not in self.sums:
            self.sums[key] = product(factors)
        return self.sums[key]

    def _restrict(self, node: Node, variable: Hashable, state: int) -> Node:
        done = self.restrictions.setdefault((variable, state), {})
        return restrict(node, {variable: state}, done)


def _split_to_follow(factors: Sequence[Node], domain: Domain) -> Split | None:
    """The widest Split among the factors, or None if they are better multiplied out."""
    if _is_small(domain):
        return None
    splits = [factor for factor in factors if isinstance(factor, Split)]
    return max(splits, key=lambda split: len(split._mentions), default=None)


def _branch(node: Node, variable: Hashable, state: int) -> Node:
    return node.children[state] if isinstance(node, Split) and node.variable == variable else node


def _is_small(domain: Domain) -> bool:
    return math.prod(domain.values()) <= SMALL_TABLE_CELLS


def _read_by(factors: Iterable[Node]) -> _Names:
    return frozenset().union(*(factor._mentions for factor in factors))


def _domain_of(factors: Iterable[Node]) -> Domain:
    """The variables that the factors read."""
    domain: Domain = {}
    for factor in factors:
        if len(factor._domain) == len(factor._mentions):
            domain.update(factor._domain)
        else:
            domain.update(pair for pair in factor._domain.items() if pair[0] in factor._mentions)
    return domain
