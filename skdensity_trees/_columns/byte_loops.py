"""The compiled loops over a table's bytes."""

import numpy as np

from .._runtime.compiling import kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.instructions import transpose_8_by_8


@kernel
def transpose(block: Matrix[np.uint8], cells: Mutable[Matrix[np.uint8]], offset: int) -> None:
    """Write rows of bytes into columns, from row `offset` on."""
    n_rows, n_columns = block.shape
    if min(n_rows, n_columns) < 8:
        for column in range(n_columns):
            for row in range(n_rows):
                cells[column, offset + row] = block[row, column]
        return
    length = cells.shape[1]
    for start in range(0, n_rows, 256):
        for left in range(0, n_columns, 8):
            for top in range(start, min(start + 256, n_rows), 8):
                row, column = min(top, n_rows - 8), min(left, n_columns - 8)  # The last overlap.
                source, target = row * n_columns + column, column * length + offset + row
                transpose_8_by_8(block, source, n_columns, cells, target, length)


@kernel
def translate(
    codes: Vector[np.uint8], table: Vector[np.uint8], cells: Mutable[Vector[np.uint8]]
) -> None:
    """Look each code up in a table."""
    for row in range(len(codes)):
        cells[row] = table[codes[row]]


@kernel
def translate_columns(
    cells: Mutable[Matrix[np.uint8]],
    table_of: Vector[int],
    tables: Matrix[np.int16],
    done: Mutable[Vector[bool]],
) -> None:
    """Look up the `done` columns in place, and unmark those that meet an entry of -1."""
    for position in range(len(cells)):
        if not done[position]:
            continue
        column, table = cells[position], tables[table_of[position]]
        beyond = np.uint8(0)  # The largest value plus 1; a missing cell wraps round to 0.
        for row in range(len(column)):
            beyond = max(beyond, np.uint8(column[row] + 1))
        unchanged = table[255] == 255
        for value in range(beyond):
            unchanged &= table[value] == value
        if not unchanged:
            lowest = 0
            for row in range(len(column)):
                lowest = min(lowest, table[column[row]])
                column[row] = table[column[row]]
            done[position] = lowest >= 0


@kernel
def count_bytes(
    cells: Matrix[np.uint8],
    positions: Vector[int],
    weights: Vector[float],
    counts: Mutable[Matrix[float]],
) -> None:
    """Add up the weight of each byte in the columns at `positions`."""
    # Four columns at once: in one, each addition would wait for the last.
    for first in range(0, len(positions), 4):
        for row in range(len(weights)):
            for place in range(first, min(first + 4, len(positions))):
                counts[place, cells[np.uint64(positions[place]), row]] += weights[row]
