"""The conditional tables of Bayesian networks, and all that needs no summing out.

A network is a product of *factors*, one for each of its columns, parents first. A factor's
*family* is its parents and then its own column, and its table holds log P(own | parents) in C order
over the family. So a complete row costs one look-up for each column.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, inlined, kernel, routine
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.evidence import MISSING
from .._statistics.instructions import log_of, uniform_at
from .leaves import LeafVisits

_ROWS_IN_CACHE = 1024
_FEW_ROWS = 6  # Up to here, starting loops over rows costs more than it saves.


class Tables(NamedTuple):
    """The factors of one or more networks, end to end."""

    n_states: Vector[int]  # (n_columns,) of the whole table
    network_start: Vector[int]  # (n_networks + 1,) into the factors
    family_start: Vector[int]  # (n_factors + 1,) into `members`
    members: Vector[np.int32]  # the families' columns
    table_start: Vector[int]  # (n_factors + 1,) into `log_tables`
    turns: Vector[np.int32]  # (n_factors,) queries sum out the column of least turn first
    log_tables: Vector[float]  # empty in a structure that has no parameters yet

    @classmethod
    def of_families(
        cls, n_states: np.ndarray, sizes: np.ndarray, members: np.ndarray, n_networks: int = 1
    ) -> Tables:
        """The structure of equally long networks, whose families of these sizes lie end to end."""
        family_start, members = _starts(sizes), members.astype(np.int32)
        table_start = _starts(np.multiply.reduceat(n_states[members], family_start[:-1]))
        network_start = np.arange(n_networks + 1) * (len(sizes) // n_networks)
        turns = children_first(len(sizes))
        return cls(n_states, network_start, family_start, members, table_start, turns, np.empty(0))

    @classmethod
    def of_padded(cls, n_states: np.ndarray, families: np.ndarray, n_networks: int = 1) -> Tables:
        """The same, from a line for each family in which -1 is no column."""
        is_member = families >= 0
        return cls.of_families(n_states, is_member.sum(axis=1), families[is_member], n_networks)

    @classmethod
    def join(cls, parts: Sequence[Tables]) -> Tables:
        def joined(name: str) -> np.ndarray:
            arrays = [getattr(part, name) for part in parts]
            if name.endswith("_start"):
                return _starts(np.concatenate([each[1:] - each[:-1] for each in arrays]))
            return np.concatenate(arrays)

        return cls(parts[0].n_states, *map(joined, cls._fields[1:]))

    def part(self, start: int, stop: int) -> Tables:
        """A run of the networks, which shares these tables."""
        first, last = self.network_start[[start, stop]]
        family_start = self.family_start[first : last + 1]
        table_start = self.table_start[first : last + 1]
        return Tables(
            self.n_states,
            self.network_start[start : stop + 1] - first,
            family_start - family_start[0],
            self.members[family_start[0] : family_start[-1]],
            table_start - table_start[0],
            self.turns[first:last],
            self.log_tables[table_start[0] : table_start[-1]],
        )

    def within(self, columns: np.ndarray, n_states: np.ndarray) -> Tables:
        """The same tables, where these `columns` of a wider table stand for ours."""
        return self._replace(n_states=n_states, members=columns[self.members].astype(np.int32))

    def own_columns(self) -> np.ndarray:
        """The column whose distribution each factor gives."""
        return self.members[self.family_start[1:] - 1]

    def children(self) -> np.ndarray:
        """The own column of the family to which each of `members` belongs."""
        return np.repeat(self.own_columns(), np.diff(self.family_start))

    def table_sizes(self) -> np.ndarray:
        return self.table_start[1:] - self.table_start[:-1]

    def line_lengths(self) -> np.ndarray:
        """The cells of each distribution: there is one for each configuration of the parents."""
        widths = self.n_states[self.own_columns()]
        return np.repeat(widths, self.table_sizes() // widths)

    def index_entries(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """Return each entry's child column, its parent configuration and its child state."""
        sizes = self.table_sizes()
        child = self.own_columns().repeat(sizes)
        offsets = np.arange(self.table_start[-1]) - self.table_start[:-1].repeat(sizes)
        configuration, child_state = np.divmod(offsets, self.n_states[child])
        return child, configuration, child_state

    def with_counts(self, counts: np.ndarray) -> Tables:
        """Tables in proportion to counts. A line with none stays as it was, or else is uniform."""
        log_tables = np.empty(len(counts))
        _normalize(self, counts, log_tables)
        return Tables(*self[:-1], log_tables)

    def count_rows(self, states: np.ndarray, weights: np.ndarray, offset: int = 0) -> np.ndarray:
        """Count the rows from `offset` on, each in the tables whose columns it has."""
        counts = np.zeros(self.table_start[-1] + 1)
        _count_rows(self, states, offset, weights, counts)
        return counts[:-1]


def children_first(n_factors: int) -> np.ndarray:
    """The turns that suit a chordal network."""
    return np.arange(n_factors, 0, -1, dtype=np.int32)


def _starts(sizes: np.ndarray) -> np.ndarray:
    starts = np.zeros(len(sizes) + 1, np.int64)
    np.add.accumulate(sizes, out=starts[1:])
    return starts


@inlined
def family_of(tables: Tables, factor: int) -> np.ndarray:
    return tables.members[tables.family_start[factor] : tables.family_start[factor + 1]]


@inlined
def cells_of(tables: Tables, factor: int, values: np.ndarray) -> np.ndarray:
    """A factor's part of an array that is laid out as the tables are."""
    return values[tables.table_start[factor] : tables.table_start[factor + 1]]


@kernel
def _normalize(tables: Tables, counts: Vector[float], log_tables: Mutable[Vector[float]]) -> None:
    for factor in range(tables.network_start[-1]):
        width = tables.n_states[family_of(tables, factor)[-1]]
        for start in range(tables.table_start[factor], tables.table_start[factor + 1], width):
            total = 0.0
            for cell in range(start, start + width):
                total += counts[cell]
            line, own_counts = log_tables[start : start + width], counts[start:]
            if total > 0:
                for state in range(width):
                    line[state] = log_of(own_counts[state] / total)
            else:
                for state in range(width):
                    had_one = len(tables.log_tables) > 0
                    line[state] = tables.log_tables[start + state] if had_one else -np.log(width)


@kernel
def _count_rows(
    tables: Tables,
    states: Matrix[np.uint8],
    offset: int,
    weights: Vector[float],
    counts: Mutable[Vector[float]],
) -> None:
    index = np.empty(len(weights), np.uint32)
    for factor in range(tables.network_start[-1]):
        table = counts[tables.table_start[factor] :]
        size = np.uint32(tables.table_start[factor + 1] - tables.table_start[factor])
        for row in range(len(index)):
            index[row] = 0
        for column in family_of(tables, factor):
            cells, width = states[column][offset:], np.uint32(tables.n_states[column])
            for row in range(len(index)):  # Incomplete rows go to the cell after the table.
                cell = min(np.uint32(index[row] * width + cells[row]), size)
                index[row] = size if cells[row] == MISSING else cell
        for row in range(len(index)):
            table[index[row]] += weights[row]
        table[size] = 0.0


@kernel
def score_complete(
    tables: Tables, states: Matrix[np.uint8], visits: LeafVisits, first: int, last: int
) -> None:
    """Set the log-values of the visits to a run of the networks. No cell may be missing."""
    most = 0
    for network in range(first, last):
        most = max(most, visits.stop[network] - visits.start[network])
    index, gathered = np.empty(most, np.uint32), np.empty((len(states), most), np.uint8)
    for network in range(first, last):
        rows = visits.row[visits.start[network] : visits.stop[network]]
        sums = visits.log_value[visits.start[network] : visits.stop[network]]
        if len(rows):
            _score_network(tables, network, states, rows, gathered, index, sums)


@routine
def _score_network(
    tables: Tables,
    network: int,
    states: np.ndarray,
    rows: np.ndarray,
    gathered: np.ndarray,
    index: np.ndarray,
    sums: np.ndarray,
) -> None:
    for place in range(len(sums)):
        sums[place] = 0.0
    in_place = is_run(rows)
    source, offset = (states, int(np.int64(rows[0]))) if in_place else (gathered, 0)
    for factor in range(tables.network_start[network], tables.network_start[network + 1]):
        if not in_place:
            column = family_of(tables, factor)[-1]
            cells, chosen = states[column], gathered[column]
            for place in range(len(rows)):
                chosen[place] = cells[rows[place]]
        look_up(tables, factor, source, offset, index, sums)


@formula
def is_run(rows: np.ndarray) -> bool:
    """Whether some ascending rows have no gaps."""
    return np.int64(rows[-1] - rows[0]) == len(rows) - 1


@formula
def look_up(
    tables: Tables,
    factor: int,
    states: np.ndarray,
    offset: int,
    index: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add a table's entries for the rows from `offset` on. A column alone may be missing."""
    if len(sums) > _FEW_ROWS:
        family, log_table = family_of(tables, factor), cells_of(tables, factor, tables.log_tables)
        _look_up_many(tables.n_states, family, log_table, states, offset, index, sums)
        return
    for row in range(len(sums)):
        cell = state = 0
        for place in range(tables.family_start[factor], tables.family_start[factor + 1]):
            column = np.uint32(tables.members[place])
            state = states[column, offset + row]
            cell = cell * tables.n_states[column] + state
        if state != MISSING:
            sums[row] += tables.log_tables[tables.table_start[factor] + cell]


@routine
def _look_up_many(
    n_states: np.ndarray,
    family: np.ndarray,
    log_table: np.ndarray,
    states: np.ndarray,
    offset: int,
    index: np.ndarray,
    sums: np.ndarray,
) -> None:
    own = states[family[-1]][offset:]
    # Choosing among a few numbers is several times faster than looking them up.
    if len(family) == 1 and len(log_table) == 2:
        off, on = log_table[0], log_table[1]
        for row in range(len(sums)):
            sums[row] += off if own[row] == 0 else on if own[row] == 1 else 0.0
    elif len(family) == 1:
        last = np.uint8(len(log_table) - 1)
        for row in range(len(sums)):
            entry = log_table[min(own[row], last)]
            sums[row] += entry if own[row] != MISSING else 0.0
    elif len(family) == 2 and len(log_table) == 4 and n_states[family[-1]] == 2:
        above = states[family[0]][offset:]
        off_off, off_on, on_off, on_on = log_table[0], log_table[1], log_table[2], log_table[3]
        for row in range(len(sums)):
            if_off = off_on if own[row] else off_off
            if_on = on_on if own[row] else on_off
            sums[row] += if_on if above[row] else if_off
    else:
        _index_cells(n_states, family, states, offset, index[: len(sums)])
        for row in range(len(sums)):
            sums[row] += log_table[index[row]]


@routine
def _index_cells(
    n_states: np.ndarray,
    family: np.ndarray,
    states: np.ndarray,
    offset: int,
    index: np.ndarray,
) -> None:
    """Where each row from `offset` on falls in a family's table."""
    for row in range(len(index)):
        index[row] = 0
    for column in family:
        cells, width = states[column][offset:], np.uint32(n_states[column])
        for row in range(len(index)):
            index[row] = index[row] * width + cells[row]


@kernel
def draw_ancestrally(
    tables: Tables,
    network: int,
    rows: Vector[np.uint64],
    seed: int,
    states: Mutable[Matrix[np.uint8]],
) -> None:
    """Draw each of a network's columns given its parents, into some rows of `states`."""
    first, last = tables.network_start[network], tables.network_start[network + 1]
    origin = tables.table_start[first]
    # Running sums, divided by their end so that the last possible state reaches exactly 1.
    cumulative = np.empty(tables.table_start[last] - origin)
    for factor in range(first, last):
        width = tables.n_states[family_of(tables, factor)[-1]]
        for head in range(tables.table_start[factor], tables.table_start[factor + 1], width):
            total = 0.0
            for cell in range(head, head + width):
                total += np.exp(tables.log_tables[cell])
                cumulative[cell - origin] = total
            for cell in range(head, head + width):
                cumulative[cell - origin] /= total

    block = min(len(rows), _ROWS_IN_CACHE)
    drawn = np.empty((len(states), block), np.uint8)
    index, uniforms = np.empty(block, np.uint32), np.empty(block)
    for start in range(0, len(rows), block):
        chunk = rows[start : start + block]
        for factor in range(first, last):
            family = family_of(tables, factor)
            own, count = drawn[family[-1]], (factor - first) * len(rows) + start
            for place in range(len(chunk)):
                own[place] = 0
                uniforms[place] = uniform_at(seed, count + place)
            _index_cells(tables.n_states, family, drawn, 0, index[: len(chunk)])
            for state in range(tables.n_states[family[-1]] - 1):
                limits = cumulative[tables.table_start[factor] - origin + state :]
                for place in range(len(chunk)):
                    own[place] += uniforms[place] >= limits[index[place]]
            target = states[family[-1]]
            for place in range(len(chunk)):
                target[chunk[place]] = own[place]
