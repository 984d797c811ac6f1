"""The junction tree of a Bayesian network, on which missing cells are summed out.

It has a clique for each column: that column, and the neighbours that it has when it is eliminated.
Each clique holds P(its column | the others), so the tree is itself a network, whose every parent
set lies within one earlier family. A chordal network is its own junction tree. Any other is
triangulated first, in the order of its turns, and then has larger tables than complete rows need.
"""

from functools import partial
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import kernel, routine
from .._runtime.signatures import Mutable, Vector
from .._statistics.cliques import MAX_CLIQUE_CELLS, N_LINKS, Cliques, cover
from .._statistics.instructions import log_of, vector_exp
from .conditional_tables import Tables, cells_of, family_of
from .semirings import least

_MAX_CELLS_IN_ALL = 2**29
_ROOT, _NOT_CHORDAL = -1, -2


class JunctionTrees(NamedTuple):
    """One for each network."""

    cliques: Tables
    probabilities: Vector[float]  # the exponentials of the cliques' log tables
    least: Vector[float]  # (n_cliques,) the smallest probability above 0
    first_child: Vector[int]  # (n_cliques,) -1 if there is none
    next_sibling: Vector[int]  # (n_cliques,)
    # (n_cliques,) the trailing members on which the children's messages depend: 1, or all
    n_informed: Vector[int]


def build_junction_trees(tables: Tables) -> tuple[JunctionTrees, np.ndarray | None]:
    """The trees; and unless their cliques are the tables, the clique that holds each family."""
    cliques, hosts, parent = tables, None, _find_parent_cliques(tables)
    if parent.min() == _NOT_CHORDAL:
        cliques, hosts = _triangulate(tables)
        parent = _find_parent_cliques(cliques)
    trees = JunctionTrees(
        cliques,
        np.empty(len(cliques.log_tables)),
        np.empty(len(parent)),
        np.full(len(parent), -1),
        np.empty(len(parent), np.int64),
        np.ones(len(parent), np.int64),
    )
    _exponentiate_tables(cliques.table_start, cliques.log_tables, trees.probabilities, trees.least)
    _link_cliques(
        cliques.family_start, parent, trees.first_child, trees.next_sibling, trees.n_informed
    )
    return trees, hosts


@kernel
def _find_parent_cliques(tables: Tables) -> np.ndarray:
    """For each factor, the factor of its latest parent, if that family has all the others."""
    parent = np.empty(tables.network_start[-1], np.int64)
    factor_of = np.empty(len(tables.n_states), np.int64)
    for factor in range(len(parent)):
        family = family_of(tables, factor)
        latest = _ROOT
        for column in family[:-1]:
            latest = max(latest, int(factor_of[column]))
        parent[factor], factor_of[family[-1]] = latest, factor
        for column in family[:-1]:
            if column not in family_of(tables, latest):
                parent[factor] = _NOT_CHORDAL
    return parent


@kernel
def _exponentiate_tables(
    table_start: Vector[int],
    log_tables: Vector[float],
    probabilities: Mutable[Vector[float]],
    minima: Mutable[Vector[float]],
) -> None:
    """Write `probabilities`, and to `minima` the smallest positive entry of each table."""
    for entry in range(len(log_tables)):
        # What is too small for a float must still force logarithms.
        is_possible = log_tables[entry] > -np.inf
        probabilities[entry] = max(vector_exp(log_tables[entry]), 1e-300) if is_possible else 0.0
    for clique in range(len(minima)):
        minima[clique] = least(probabilities[table_start[clique] : table_start[clique + 1]])


@kernel
def _link_cliques(
    family_start: Vector[int],
    parents: Vector[int],
    first_child: Mutable[Vector[int]],
    next_sibling: Mutable[Vector[int]],
    n_informed: Mutable[Vector[int]],
) -> None:
    """Write the fields of `JunctionTrees` that have these names, given each clique's parent."""
    for clique, parent in enumerate(parents):
        if parent != _ROOT:
            next_sibling[clique] = first_child[parent]
            first_child[parent] = clique
            if family_start[clique + 1] - family_start[clique] > 2:
                n_informed[parent] = family_start[parent + 1] - family_start[parent]


def _triangulate(tables: Tables) -> tuple[Tables, np.ndarray]:
    """The same distributions as chordal networks, by variable elimination with no evidence."""
    n_states, n_factors = tables.n_states, np.diff(tables.network_start)
    order = np.lexsort((~tables.turns, np.repeat(np.arange(len(n_factors)), n_factors)))
    own, work = tables.own_columns()[order], Cliques.unlinked(n_states, np.empty_like(n_states))
    sizes, hosts = np.empty((2, len(own)), np.int64)
    find = partial(_find_cliques, tables, own, work, MAX_CLIQUE_CELLS, sizes, hosts)
    if not find(np.empty(0, np.int32)) <= _MAX_CELLS_IN_ALL:
        raise ValueError("a network is too densely connected for exact queries")
    find(members := np.empty(sizes.sum(), np.int32))
    cliques = Tables.of_families(n_states, sizes, members)
    log_tables = np.zeros(cliques.table_start[-1])
    cliques = cliques._replace(network_start=tables.network_start, log_tables=log_tables)
    index = np.empty(cliques.table_sizes().max(), np.int64)
    _eliminate(tables, cliques, hosts, _find_parent_cliques(cliques), index, log_tables)
    return cliques, hosts


@kernel
def _find_cliques(
    tables: Tables,
    own: Vector[np.int32],
    work: Cliques,
    most_cells: int,
    sizes: Mutable[Vector[int]],
    hosts: Mutable[Vector[int]],
    members: Mutable[Vector[np.int32]],
) -> float:
    """Returns their cells, or infinity. `members` is filled in unless it is empty."""
    n_cells, end = 0.0, 0
    for network in range(len(tables.network_start) - 1):
        factors = range(tables.network_start[network], tables.network_start[network + 1])
        work.tally[N_LINKS] = 0
        for clique in factors:
            column = own[clique]
            work.turn[column], work.n_others[column] = -clique, 0
            work.n_cells[column] = work.n_states[column]
        for factor in factors:
            if not cover(work, family_of(tables, factor), most_cells, np.inf):
                return np.inf
            hosts[factor] = 0
            for column in family_of(tables, factor):
                hosts[factor] = max(hosts[factor], -work.turn[column])
        for clique in factors:
            column, size = own[clique], work.n_others[own[clique]]
            sizes[clique], n_cells = size + 1, n_cells + work.n_cells[column]
            for place in range(size + 1 if len(members) else 0):
                members[end], end = work.others[column, place] if place < size else column, end + 1
    return n_cells


@kernel
def _eliminate(
    tables: Tables,
    cliques: Tables,
    hosts: Vector[int],
    parent: Vector[int],
    index: Mutable[Vector[int]],
    log_tables: Mutable[Vector[float]],
) -> None:
    """Multiply `tables` into the cliques' `log_tables`; normalise each, and pass its totals up."""
    for factor, host in enumerate(hosts):
        _map_cells(cliques, host, family_of(tables, factor), index)
        source = cells_of(tables, factor, tables.log_tables)
        target = cells_of(cliques, host, log_tables)
        for cell in range(len(target)):
            target[cell] += source[index[cell]]
    log_totals = np.empty(len(index))
    for clique in range(len(parent) - 1, -1, -1):
        family = family_of(cliques, clique)
        log_table = cells_of(cliques, clique, log_tables)
        width = cliques.n_states[family[-1]]
        for line in range(len(log_table) // width):
            log_totals[line] = _normalize(log_table[line * width : (line + 1) * width])
        if parent[clique] != _ROOT:
            _map_cells(cliques, parent[clique], family[:-1], index)
            target = cells_of(cliques, parent[clique], log_tables)
            for cell in range(len(target)):
                target[cell] += log_totals[index[cell]]


@routine
def _normalize(log_line: np.ndarray) -> float:
    """Returns the logarithm of its total. An impossible line becomes uniform."""
    top, total = -np.inf, 0.0
    for term in log_line:
        top = max(top, term)
    for state in range(len(log_line)):
        log_line[state] = log_line[state] - top if top > -np.inf else 0.0
        total += vector_exp(log_line[state])
    log_total = log_of(total)
    for state in range(len(log_line)):
        log_line[state] -= log_total
    return top + log_total


def sum_to_tables(
    tables: Tables, cliques: Tables, hosts: np.ndarray, clique_counts: np.ndarray
) -> np.ndarray:
    """Counts that are laid out as the cliques are, as the tables are."""
    counts, index = np.zeros(tables.table_start[-1]), np.empty(cliques.table_sizes().max(), int)
    _sum_to_tables(tables, cliques, hosts, clique_counts, counts, index)
    return counts


@kernel
def _sum_to_tables(
    tables: Tables,
    cliques: Tables,
    hosts: Vector[int],
    clique_counts: Vector[float],
    counts: Mutable[Vector[float]],
    index: Mutable[Vector[int]],
) -> None:
    for factor, host in enumerate(hosts):
        _map_cells(cliques, host, family_of(tables, factor), index)
        source, target = cells_of(cliques, host, clique_counts), cells_of(tables, factor, counts)
        for cell in range(len(source)):
            target[index[cell]] += source[cell]


@routine
def _map_cells(cliques: Tables, clique: int, scope: np.ndarray, index: np.ndarray) -> None:
    """For each cell of a clique, its cell in a table over some of its columns."""
    family, n_cells, index[0] = family_of(cliques, clique), 1, 0
    for place in range(len(family) - 1, -1, -1):
        column, stride = family[place], 0
        for other in scope:
            stride = 1 if other == column else stride * cliques.n_states[other]
        for cell in range(n_cells, n_cells * cliques.n_states[column]):
            index[cell] = index[cell - n_cells] + stride
        n_cells *= cliques.n_states[column]
