"""The cliques that arise when columns are summed out in some order, kept up as families are added.

A column's clique is itself and the *others* that are linked with it when its turn comes. Those are
then linked with each other, so they lie within the clique of whichever of them goes next.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, inlined, kernel, routine
from .._runtime.signatures import Matrix, Mutable, Vector
from .instructions import lowest_bit, without_lowest_bit

MAX_CLIQUE_COLUMNS = 20
MAX_CLIQUE_CELLS = 2**20

N_LINKS, N_CELLS = 0, 1
"""The places in `Cliques.tally`."""


class Cliques(NamedTuple):
    """By column."""

    n_states: Vector[int]
    turn: Mutable[Vector[int]]
    others: Mutable[Matrix[np.int32]]  # (n_columns, MAX_CLIQUE_COLUMNS - 1)
    n_others: Mutable[Vector[int]]
    n_cells: Mutable[Vector[int]]
    # the column that took each link, so that links can be taken back
    journal: Mutable[Vector[np.int32]]
    tally: Mutable[Vector[int]]  # the links and the cells of all the cliques

    @classmethod
    def unlinked(cls, n_states: np.ndarray, turn: np.ndarray) -> Cliques:
        others = np.empty((len(turn), MAX_CLIQUE_COLUMNS - 1), np.int32)
        n_others, journal = np.zeros(len(turn), np.int64), np.empty(others.size, np.int32)
        tally = np.array([0, n_states.sum()])
        return cls(n_states, turn, others, n_others, n_states.copy(), journal, tally)


@routine
def cover(cliques: Cliques, family: np.ndarray, most_cells: int, most_in_all: float) -> bool:
    """Grow the cliques until one holds the family or, if they would grow too large, leave them.

    A clique of two columns is never too large.
    """
    before, is_growing = cliques.tally[N_LINKS], True
    while is_growing:
        first, is_growing = family[0], False
        for column in family:
            first = column if cliques.turn[column] < cliques.turn[first] else first
        size = cliques.n_others[first]
        for column in family:
            if column == first or _holds(cliques.others[first], size, column):
                continue
            n_cells = cliques.n_cells[first] * cliques.n_states[column]
            total = cliques.tally[N_CELLS] + n_cells - cliques.n_cells[first]
            is_large = n_cells > most_cells or total > most_in_all
            if size == MAX_CLIQUE_COLUMNS - 1 or (size > 0 and is_large):
                take_back(cliques, before)
                return False
            cliques.others[first, size], size, is_growing = column, size + 1, True
            cliques.n_others[first], cliques.n_cells[first] = size, n_cells
            cliques.journal[cliques.tally[N_LINKS]] = first
            cliques.tally[N_LINKS], cliques.tally[N_CELLS] = cliques.tally[N_LINKS] + 1, total
        family = cliques.others[first][:size]
    return True


@formula
def _holds(columns: np.ndarray, size: int, column: int) -> bool:
    found = False
    for place in range(size):
        found |= columns[place] == column
    return found


@routine
def take_back(cliques: Cliques, n_links: int) -> None:
    """Return to the time when the cliques had so many links."""
    for link in range(cliques.tally[N_LINKS] - 1, n_links - 1, -1):
        column = cliques.journal[link]
        cliques.n_others[column] -= 1
        cliques.tally[N_CELLS] -= cliques.n_cells[column]
        cliques.n_cells[column] //= cliques.n_states[
            cliques.others[column, cliques.n_others[column]]
        ]
        cliques.tally[N_CELLS] += cliques.n_cells[column]
    cliques.tally[N_LINKS] = n_links


def triangulate(
    n_states: np.ndarray,
    turn: np.ndarray,
    family_start: np.ndarray,
    members: np.ndarray,
    most_cells: int,
) -> Cliques | None:
    """The cliques of some families that lie end to end; None if one would be too large."""
    cliques = Cliques.unlinked(n_states, turn)
    return cliques if _cover_all(cliques, family_start, members, most_cells) else None


@kernel
def _cover_all(
    cliques: Cliques, family_start: Vector[int], members: Vector[np.int32], most_cells: int
) -> bool:
    for number in range(len(family_start) - 1):
        family = members[family_start[number] : family_start[number + 1]]
        if not cover(cliques, family, most_cells, np.inf):
            return False
    return True


def min_fill_turns(
    n_states: np.ndarray, family_start: np.ndarray, members: np.ndarray
) -> np.ndarray:
    """Each column's turn, if next is the one that adds the fewest links, or else fewest cells."""
    n_columns = len(n_states)
    linked, turn = np.zeros((n_columns, n_columns // 64 + 1), np.uint64), np.full(n_columns, -1)
    scratch = np.empty((2, n_columns), np.int32)
    _eliminate(np.log(n_states), family_start, members, linked, turn, np.empty(n_columns), scratch)
    return turn


@kernel
def _eliminate(
    log_states: Vector[float],
    family_start: Vector[int],
    members: Vector[np.int32],
    linked: Mutable[Matrix[np.uint64]],
    turn: Mutable[Vector[int]],
    costs: Mutable[Vector[float]],
    scratch: Mutable[Matrix[np.int32]],
) -> None:
    for number in range(len(family_start) - 1):
        _link_all(linked, members[family_start[number] : family_start[number + 1]])
    for column in range(len(turn)):
        costs[column] = _cost(log_states, linked, _neighbours(linked[column], scratch[1]))
    for step in range(len(turn)):
        first = 0
        for column in range(len(turn)):
            first = column if costs[column] < costs[first] else first
        turn[first], costs[first] = step, np.inf
        others = _neighbours(linked[first], scratch[0])
        if len(others) < MAX_CLIQUE_COLUMNS:  # Otherwise this order is of no use anyway.
            _link_all(linked, others)
        for column in others:
            linked[column, first >> 6] &= ~(np.uint64(1) << np.uint64(first & 63))
        for column in others:
            costs[column] = _cost(log_states, linked, _neighbours(linked[column], scratch[1]))


@routine
def _link_all(linked: np.ndarray, columns: np.ndarray) -> None:
    for one in columns:
        for other in columns:
            linked[one, other >> 6] |= np.uint64(one != other) << np.uint64(other & 63)


@inlined
def _neighbours(words: np.ndarray, found: np.ndarray) -> np.ndarray:
    n_found = 0
    for word, bits in enumerate(words):
        while bits:
            found[n_found], n_found = 64 * word + lowest_bit(bits), n_found + 1
            bits = without_lowest_bit(bits)
    return found[:n_found]


@routine
def _cost(log_states: np.ndarray, linked: np.ndarray, others: np.ndarray) -> float:
    if len(others) >= MAX_CLIQUE_COLUMNS:
        return 1e6 + len(others)
    cost = 0.0
    for place, one in enumerate(others):
        cost += 0.01 * log_states[one]
        for other in others[:place]:
            cost += not linked[one, other >> 6] >> np.uint64(other & 63) & np.uint64(1)
    return cost
