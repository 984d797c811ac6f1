"""A block of rows at one junction tree, grouped by the cells that they lack.

A column is *open* in a row if messages range over its states there, and otherwise only picks a
part of each table. A missing cell is always open. Where tables are small, a column that some rows
lack is opened in all of them, with the likelihood 1 or 0 for a state that was observed or not. That
saves sorting the rows. Where tables are large, each clique sorts the rows into groups that lack the
same members, so that the work follows the cells that are really missing.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, routine
from .._statistics.evidence import MISSING
from .conditional_tables import Tables, family_of, is_run

# In the time of one table cell for one row of an unsorted block: the same in a group; sorting one
# row; and starting one loop.
_GROUPED_CELL, _SORTING, _LOOP = 6.0, 25.0, 60.0


class Block(NamedTuple):
    states: np.ndarray  # (n_columns, most rows)
    n_missing: np.ndarray  # (n_columns,)
    n_open: np.ndarray  # (n_columns,) the rows in which the column is open

    # Set by `group_rows`, for one clique.
    pattern: np.ndarray  # (most rows,) which of the members are open; 0 for none
    cell: np.ndarray  # (most rows,) in the table, with the open members in state 0
    group_start: np.ndarray  # (n_groups + 1,) into the next two
    grouped_rows: np.ndarray
    grouped_cells: np.ndarray
    tally: np.ndarray  # (most patterns,) scratch

    # Set by `open_group`, for one group.
    width: np.ndarray  # (n_columns,) the number of states if it is open, or else 1
    stride: np.ndarray  # (n_columns,) scratch
    cell_map: np.ndarray  # set by `map_cells`


@routine
def load_block(
    cliques: Tables, first: int, last: int, states: np.ndarray, rows: np.ndarray, block: Block
) -> None:
    """Copy the rows' cells in the columns of a run of cliques, and choose which to open."""
    n_rows, run = len(rows), is_run(rows)
    unsorted = grouped = 0.0
    for clique in range(first, last):
        family = family_of(cliques, clique)
        source, cells = states[family[-1]], block.states[family[-1]]
        if run:
            source = source[np.int64(rows[0]) :]
            for row in range(n_rows):
                cells[row] = source[row]
        else:
            for row in range(n_rows):
                cells[row] = source[rows[row]]
        n_missing = np.uint16(0)
        for row in range(n_rows):
            n_missing = np.uint16(n_missing + (cells[row] == MISSING))
        block.n_missing[family[-1]] = block.n_open[family[-1]] = n_missing
        if n_rows == 1:  # There is nothing to choose.
            continue

        n_cells, mean_cells, n_groups = 1.0, 1.0, 1.0
        for column in family:
            if block.n_missing[column]:
                n_cells *= cliques.n_states[column]
                mean_cells *= 1 + (cliques.n_states[column] - 1) * block.n_missing[column] / n_rows
                n_groups *= 1 if block.n_missing[column] == n_rows else 2
        unsorted += n_cells * (n_rows + _LOOP) * len(family) / 2
        grouped += (mean_cells * _GROUPED_CELL + (n_groups > 1) * _SORTING) * n_rows
        grouped += min(n_cells + 4 * n_groups, mean_cells * n_rows) * _LOOP
    if unsorted < grouped:
        for clique in range(first, last):
            column = family_of(cliques, clique)[-1]
            block.n_open[column] = n_rows if block.n_missing[column] else 0


@formula
def count_open(family: np.ndarray, block: Block, n_rows: int) -> tuple[int, int]:
    """How many of the columns are open in some rows at least, and in all."""
    in_some = in_all = 0
    for column in family:
        in_some += block.n_open[column] > 0
        in_all += block.n_open[column] == n_rows
    return in_some, in_all


@routine
def group_rows(n_states: np.ndarray, family: np.ndarray, block: Block, n_rows: int) -> int:
    """Sort the rows that have an open member by their pattern, and return the number of groups."""
    pattern, cell, rows = block.pattern[:n_rows], block.cell[:n_rows], block.grouped_rows
    in_some, in_all = count_open(family, block, n_rows)
    for row in range(n_rows):
        pattern[row], cell[row] = in_all > 0, 0
    for column in family if in_all < len(family) else family[:0]:
        states, width = block.states[column], np.uint32(n_states[column])
        closed_below = np.uint8(0 if block.n_open[column] == n_rows else MISSING)
        for row in range(n_rows):
            state = states[row] if states[row] < closed_below else np.uint8(0)
            cell[row] = cell[row] * width + state
        if 0 < block.n_open[column] < n_rows:
            for row in range(n_rows):
                pattern[row] = pattern[row] * np.uint32(2) + np.uint32(states[row] == MISSING)
    block.group_start[0] = 0
    if in_some == in_all:
        for row in range(n_rows):
            rows[row], block.grouped_cells[row] = row, cell[row]
        block.group_start[1] = n_rows
        return 1 if in_all else 0

    listed, n_listed = rows[n_rows:], 0
    for row in range(n_rows):  # Written in any case and kept by moving on, to spare a branch.
        listed[np.uint64(n_listed)] = row
        n_listed += pattern[row] > 0
    tally = block.tally[: 2 << (in_some - in_all)]
    for place in range(len(tally)):
        tally[place] = 0
    for place in range(n_listed):
        tally[pattern[listed[place]]] += np.uint32(1)
    n_groups = 0
    for place in range(len(tally)):
        if tally[place]:
            block.group_start[n_groups + 1] = block.group_start[n_groups] + tally[place]
            tally[place] = block.group_start[n_groups]
            n_groups += 1
    for place in range(n_listed):
        row = listed[place]
        slot = tally[pattern[row]]
        rows[slot], block.grouped_cells[slot] = row, cell[row]
        tally[pattern[row]] = slot + np.uint32(1)
    return n_groups


class Group(NamedTuple):
    """Rows in which the same members of a clique are open."""

    rows: np.ndarray  # of the block
    cells: np.ndarray  # where each row's part of the table starts; empty if that is all of it
    n_above: int  # configurations of the open parents
    n_own: int  # states of the clique's own column, if that is open; otherwise 1
    own_is_open: bool


@formula
def open_group(
    n_states: np.ndarray, family: np.ndarray, block: Block, n_rows: int, number: int
) -> Group:
    start, stop = block.group_start[number], block.group_start[number + 1]
    example, n_closed, is_open = block.grouped_rows[start], 0, False
    for column in family:
        is_open = block.n_open[column] == n_rows or block.states[column, example] == MISSING
        block.width[column] = n_states[column] if is_open else 1
        n_closed += not is_open
    cells = block.grouped_cells[start : stop if n_closed else start]
    n_above, n_own = count_cells(family[:-1], block.width), block.width[family[-1]]
    return Group(block.grouped_rows[start:stop], cells, n_above, n_own, is_open)


@formula
def count_cells(columns: np.ndarray, width: np.ndarray) -> int:
    n_cells = 1
    for column in columns:
        n_cells *= width[column]
    return n_cells


@formula
def map_cells(source: np.ndarray, target: np.ndarray, sizes: np.ndarray, block: Block) -> None:
    """For each configuration of the open `source` columns, its cell in a table over `target`."""
    stride, cell_map = block.stride, block.cell_map
    for column in source:
        stride[column] = 0
    n_cells = 1
    for place in range(len(target) - 1, -1, -1):
        stride[target[place]] = n_cells
        n_cells *= sizes[target[place]]
    cell_map[0], n_cells = 0, 1
    for place in range(len(source) - 1, -1, -1):
        column = source[place]
        for cell in range(n_cells * (block.width[column] - 1)):
            cell_map[n_cells + cell] = cell_map[cell] + stride[column]
        n_cells *= block.width[column]
