"""The structure of a network: a chordal graph, grown greedily one column at a time.

Parents U of a column X are compared by the Bayesian Dirichlet score (Heckerman et al., 1995),

    Σ_u [ log Γ(α) - log Γ(α + n(u)) + Σ_x (log Γ(α q(x) + n(u, x)) - log Γ(α q(x))) ],

where q lies between the column's own frequencies and equal ones. Every column not yet placed
keeps the best parents found for it so far. The column that gains most is placed, and its neighbours
in the dependence graph may then choose parents from the new family, by forward selection. So every
parent set lies within an earlier family; it is the separator Y2 of Cano et al.
"""

from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables
from .._runtime.compiling import formula, kernel, routine, summation
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.dependence import DependenceGraph, link_threshold
from .._statistics.evidence import MISSING
from .._statistics.instructions import log_gamma, x_log_x
from .._statistics.rows import Rows

MAX_TABLE_CELLS = 4096
"""Of a table with several parents."""
# Combinations of states and missing cells in a family that keeps to those limits.
_MAX_COMBINATIONS = 2**18
_ROWS_PER_CALL = 2**24


class Dependencies(NamedTuple):
    """How the columns of some rows depend on each other."""

    rows: Rows  # with neighbouring bins merged
    n_states: np.ndarray  # before that
    default: np.ndarray  # each column's commonest state
    list_start: np.ndarray  # (n_columns + 1,) into `listed`
    listed: np.ndarray  # each column's other rows
    triples: np.ndarray  # as from `find_interactions`
    graph: DependenceGraph
    priority: np.ndarray  # of each column, as a root or for a Split


class Limits(NamedTuple):
    max_parents: int
    delta: float
    parent_cost: float  # in nats, for having been chosen among many
    prior_rows: float  # α
    prior_even: float  # the share of q that is spread evenly
    most_cells: int  # in a table with several parents
    most_in_clique: int
    most_offers: int  # up to which a family goes to its first parent's neighbours too


class _Search(NamedTuple):
    states: Matrix[np.uint8]
    weights: Vector[float]
    n_states: Vector[int]
    table_states: Vector[int]  # what the tables will have, which may be more
    default: Vector[int]  # (n_columns,) the state that `listed` leaves out
    has_missing: bool
    list_start: Vector[int]
    listed: Vector[np.uint32]  # each column's other rows
    neighbour_start: Vector[int]
    neighbours: Vector[int]
    # By column, the best choice so far.
    gain: Mutable[Vector[float]]  # -inf once placed
    # (n_columns, max_parents + 1) strongest first, then itself; -1 after that
    parents: Mutable[Matrix[int]]
    order: Mutable[Vector[int]]


class _Groups(NamedTuple):
    """The rows, grouped by their cells in the newest family."""

    of_row: Vector[np.uint32]  # (n_rows,)
    of_combination: Vector[np.int32]  # -1 between uses
    combination: Vector[np.uint32]  # (groups,)
    cells: Matrix[np.uint8]  # (family, groups)
    totals: Vector[float]  # (groups,)
    counts: Vector[float]  # (groups × (states + 1),) of the column that is choosing; missing last
    # (3, groups) into a table over the parents: chosen, tried, and tried without
    lines: Matrix[int]
    table: Vector[float]  # 0 between uses
    prior: Matrix[float]  # (2, states) pseudo-counts, and their log Γ
    terms: Matrix[float]  # (2, cells + 1) the arguments of log Γ that add, and that take away


def choose_parent_sets(found: Dependencies, limits: Limits) -> Tables:
    """Where no column gains from a parent, the one of highest priority becomes a root."""
    rows, graph = found.rows, found.graph
    n_columns, n_rows = rows.states.shape
    ends = np.concatenate((graph.first, graph.second))
    degrees = np.bincount(ends, minlength=n_columns)
    search = _Search(
        states=rows.states,
        weights=rows.weights,
        n_states=rows.n_states,
        table_states=found.n_states,
        default=found.default,
        has_missing=rows.has_missing,
        list_start=found.list_start,
        listed=found.listed,
        neighbour_start=np.concatenate(([0], np.cumsum(degrees))),
        neighbours=np.concatenate((graph.second, graph.first))[np.argsort(ends, kind="stable")],
        gain=np.zeros(n_columns),
        parents=np.full((n_columns, limits.max_parents + 1), -1),
        order=np.argsort(-found.priority, kind="stable"),
    )
    search.parents[:, 0] = np.arange(n_columns)
    widest = int(rows.n_states.max()) + 1
    n_combinations = min(_MAX_COMBINATIONS, widest ** (limits.max_parents + 1))
    n_groups = min(n_rows, n_combinations)
    n_cells = max(limits.most_cells, widest**2)
    groups = _Groups(
        of_row=np.empty(n_rows, np.uint32),
        of_combination=np.full(n_combinations, -1, np.int32),
        combination=np.empty(n_groups, np.uint32),
        cells=np.empty((limits.max_parents + 1, n_groups), np.uint8),
        totals=np.empty(n_groups),
        counts=np.empty(n_groups * widest),
        lines=np.empty((3, n_groups), np.int64),
        table=np.zeros(n_cells),
        prior=np.empty((2, widest)),
        terms=np.empty((2, n_cells + 1)),
    )
    batch = _ROWS_PER_CALL // n_rows + 1
    for start in range(0, n_columns, batch):
        _place_columns(search, groups, limits, start, min(start + batch, n_columns))
    return Tables.of_padded(found.n_states, search.parents[search.order])


def list_rows(is_listed: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """`list_start` and `listed`, from marks of shape (n_columns, n_rows)."""
    start = np.zeros(len(is_listed) + 1, np.int64)
    listed = np.empty(np.count_nonzero(is_listed) + 1, np.uint32)
    _list_rows(is_listed, start, listed)
    return start, listed


@kernel
def _list_rows(
    is_listed: Matrix[bool], start: Mutable[Vector[int]], listed: Mutable[Vector[np.uint32]]
) -> None:
    end = 0
    for column in range(len(is_listed)):
        marks = is_listed[column]
        for row in range(len(marks)):  # Written in any case and kept by moving on: no branch.
            listed[end] = row
            end += marks[row]
        start[column + 1] = end


@kernel
def _place_columns(
    search: _Search, groups: Mutable[_Groups], limits: Limits, start: int, stop: int
) -> None:
    order, chosen = search.order, np.empty(limits.max_parents + 1, np.int64)
    for step in range(start, stop):
        best = step
        for place in range(step + 1, len(order)):
            if search.gain[order[place]] > search.gain[order[best]]:
                best = place
        column = order[best]
        for place in range(best, step, -1):
            order[place] = order[place - 1]
        order[step], search.gain[column] = column, -np.inf

        size = 1
        while search.parents[column, size - 1] != column:
            size += 1
        family, n_groups = search.parents[column, :size], 0
        first, last = search.neighbour_start[column], search.neighbour_start[column + 1]
        # Two causes of one column may have no link, so its other neighbours get the offer too.
        beside = search.neighbour_start[family[0]]
        n_beside = search.neighbour_start[family[0] + 1] - beside
        if size == 1 or last - first + n_beside > limits.most_offers:
            n_beside = 0
        for link in range(first, last + n_beside):
            other = search.neighbours[link if link < last else beside + link - last]
            if search.gain[other] == -np.inf or not limits.max_parents:
                continue
            if n_groups == 0:
                n_groups = _group_rows(search, family, groups)
            _count_groups(search, other, limits, groups, n_groups)
            gain, n_chosen = _choose_parents(
                search, family, other, groups, n_groups, limits, chosen
            )
            if gain > search.gain[other] + 1e-9:
                search.gain[other] = gain
                for place in range(len(chosen)):
                    search.parents[other, place] = family[chosen[place]] if place < n_chosen else -1
                search.parents[other, n_chosen] = other


@routine
def _group_rows(search: _Search, family: np.ndarray, groups: _Groups) -> int:
    of_row = groups.of_row
    for row in range(len(of_row)):
        of_row[row] = 0
    for place in range(len(family)):
        cells, width = search.states[family[place]], np.uint32(search.n_states[family[place]])
        for row in range(len(of_row)):
            of_row[row] = of_row[row] * (width + np.uint32(1)) + min(np.uint32(cells[row]), width)
    n_groups = 0
    for row in range(len(of_row)):
        group = groups.of_combination[of_row[row]]
        if group < 0:
            group = groups.of_combination[of_row[row]] = n_groups
            groups.combination[group], groups.totals[group] = of_row[row], 0.0
            for place in range(len(family)):
                groups.cells[place, group] = search.states[family[place], row]
            n_groups += 1
        of_row[row] = group
        groups.totals[np.uint32(group)] += search.weights[row]
    for group in range(n_groups):
        groups.of_combination[groups.combination[group]] = -1
    return n_groups


@routine
def _count_groups(
    search: _Search, column: int, limits: Limits, groups: _Groups, n_groups: int
) -> None:
    """Count a column's states in each group, and set its prior."""
    width, default, counts = search.n_states[column], search.default[column], groups.counts
    for cell in range(n_groups * (width + 1)):
        counts[cell] = 0.0
    cells, listed = search.states[column], search.listed[search.list_start[column] :]
    for place in range(search.list_start[column + 1] - search.list_start[column]):
        row = listed[place]
        cell = groups.of_row[row] * (width + 1) + min(cells[row], width)
        counts[np.uint64(cell)] += search.weights[row]
    for state in range(width):
        groups.prior[0, state] = 0.0
    for group in range(n_groups):
        own, rest = counts[group * (width + 1) :], groups.totals[group]
        for state in range(width + 1):
            rest -= own[state]
        own[default] = rest if rest > 1e-12 * groups.totals[group] else 0.0
        for state in range(width):
            groups.prior[0, state] += own[state]
    set_prior(groups.prior, width, limits)


@routine
def set_prior(prior: np.ndarray, width: int, limits: Limits) -> None:
    """Turn a column's counts, in the first line, into pseudo-counts and their log Γ."""
    total = 1.0
    for state in range(width):
        total += prior[0, state]
    for state in range(width):
        own_share = (1 - limits.prior_even) * (prior[0, state] + 1 / width) / total
        prior[0, state] = limits.prior_rows * (own_share + limits.prior_even / width)
        prior[1, state] = log_gamma(prior[0, state])


@routine
def _choose_parents(
    search: _Search,
    family: np.ndarray,
    column: int,
    groups: _Groups,
    n_groups: int,
    limits: Limits,
    chosen: np.ndarray,
) -> tuple[float, int]:
    """Add the best member of the family while one pays. Returns the gain and their number."""
    current, tried = groups.lines[0, :n_groups], groups.lines[1, :n_groups]
    without, width, weight = groups.lines[2, :n_groups], search.n_states[column], 0.0
    for group in range(n_groups):
        current[group] = 0
        weight += groups.totals[group]
    score = _score(groups, current, width, limits.prior_rows)
    gain, n_chosen, height, taken, n_cells = 0.0, 0, 1, 0, search.table_states[column]
    while n_chosen < limits.max_parents:
        best, best_step, best_score = -1, 0.0, 0.0
        for place in range(len(family)):
            size = search.n_states[family[place]]
            too_large = n_cells * search.table_states[family[place]] > limits.most_cells
            if taken >> place & 1 or (n_chosen and too_large):
                continue
            _extend(current, groups.cells[place], size, tried)
            before, after = score, _score(groups, tried, width, limits.prior_rows)
            if search.has_missing:  # Compare on the same rows.
                for group in range(n_groups):
                    without[group] = current[group] if tried[group] >= 0 else -1
                before = _score(groups, without, width, limits.prior_rows)
            step = after - before - limits.parent_cost
            if step <= best_step + 1e-9:
                continue
            if limits.delta > 0:
                needed = link_threshold(limits.delta, np.log(width), np.log(size), np.log(height))
                if _information(groups, current, tried, width) <= needed * weight:
                    continue
            best, best_step, best_score = place, step, after
        if best < 0:
            break
        _extend(current, groups.cells[best], search.n_states[family[best]], current)
        chosen[n_chosen], taken = best, taken | 1 << best
        gain, score, n_chosen = gain + best_step, best_score, n_chosen + 1
        height *= search.n_states[family[best]]
        n_cells *= search.table_states[family[best]]
    return gain, n_chosen


@routine
def _extend(index: np.ndarray, cells: np.ndarray, size: int, extended: np.ndarray) -> None:
    """Index a table with one more parent; -1 where a parent is missing."""
    for group in range(len(index)):
        known = index[group] >= 0 and cells[group] != MISSING
        extended[group] = index[group] * size + cells[group] if known else -1


@routine
def _information(groups: _Groups, fewer: np.ndarray, more: np.ndarray, width: int) -> float:
    """What the counted column gains in log-likelihood from the further parent that `more` tells."""
    gain, known = 0.0, groups.lines[2, : len(more)]
    for group in range(len(more)):
        known[group] = fewer[group] if more[group] >= 0 else -1
    for index, sign in ((more, 1.0), (known, -1.0)):
        table = groups.table[: _tabulate(groups, index, width)]
        gain += sign * log_likelihood_of(table, width)
        for cell in range(len(table)):
            table[cell] = 0.0
    return gain


@routine
def log_likelihood_of(table: np.ndarray, width: int) -> float:
    """Of the counts in a table, under its own conditional frequencies."""
    found = 0.0
    for head in range(0, len(table), width):
        total = 0.0
        for count in table[head : head + width]:
            found, total = found + x_log_x(count), total + count
        found -= x_log_x(total)
    return found


@formula
def _tabulate(groups: _Groups, index: np.ndarray, width: int) -> int:
    """Add the groups' counts into `table`, and return the cells that it then spans."""
    last = -1
    for group in range(len(index)):
        if index[group] >= 0:
            target = groups.table[index[group] * width :]
            source, last = groups.counts[group * (width + 1) :], max(last, index[group])
            for state in range(width):
                target[state] += source[state]
    return (last + 1) * width


@routine
def _score(groups: _Groups, index: np.ndarray, width: int, prior_rows: float) -> float:
    """The log marginal likelihood of the counted column, given the parents that `index` tells."""
    table, terms, n_terms = groups.table, groups.terms, (0, 0)
    _tabulate(groups, index, width)
    score = 0.0
    for group in range(len(index)):
        if index[group] >= 0:
            line = table[index[group] * width :]
            known, n_terms = list_terms(line, width, groups.prior, prior_rows, terms, n_terms)
            score += known
            for state in range(width):
                line[state] = 0.0
    return score + sum_terms(terms, n_terms, prior_rows)


@formula
def list_terms(
    line: np.ndarray,
    width: int,
    prior: np.ndarray,
    prior_rows: float,
    terms: np.ndarray,
    n_terms: tuple[int, int],
) -> tuple[float, tuple[int, int]]:
    """Append a line's arguments of log Γ, and return the part of its score that needs none.

    They are written in any case and kept by moving on, to be summed later in vectors.
    """
    (n_counts, n_totals), known, total = n_terms, 0.0, 0.0
    for state in range(width):
        terms[0, n_counts], total = line[state] + prior[0, state], total + line[state]
        known -= prior[1, state] * (line[state] > 0)
        n_counts += line[state] > 0
    terms[1, n_totals] = total + prior_rows
    return known, (n_counts, n_totals + (total > 0))


@summation
def sum_terms(terms: np.ndarray, n_terms: tuple[int, int], prior_rows: float) -> float:
    score, of_counts, of_totals = n_terms[1] * log_gamma(prior_rows), terms[0], terms[1]
    for at in range(n_terms[0]):
        score += log_gamma(of_counts[at])
    for at in range(n_terms[1]):
        score -= log_gamma(of_totals[at])
    return score
