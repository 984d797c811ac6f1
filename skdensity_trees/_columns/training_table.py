"""A table that is being fitted: read once, and searched for rows that repeat."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import inlined, kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.evidence import MISSING
from .._statistics.instructions import scramble
from .column import Column
from .tables import Table

MAX_CELLS = 2**33
_ROWS_IN_CACHE = 2048


class Distinct(NamedTuple):
    first: np.ndarray  # (n_distinct,) where each first stands
    of_row: np.ndarray  # (n_rows,) which of them each row is


class TrainingTable:
    def __init__(self, table: Table) -> None:
        if table.n_rows * table.n_columns > MAX_CELLS:
            raise ValueError(
                f"X has {table.n_rows:,} × {table.n_columns:,} cells, and fit takes at most "
                f"{MAX_CELLS:,}, at a byte each. Use fewer rows or columns."
            )
        self.table = table
        self.cells = np.empty((table.n_columns, table.n_rows), np.uint8)
        self.in_bytes = table.read_bytes(self.cells)
        self.highest = self.cells.max(axis=1)  # `MISSING` where a column of bytes has one
        self._columns: dict[int, Column] = {}

    def column(self, position: int) -> Column:
        column = self._columns.get(position) or self.table.column(position)
        # Other numbers are quick to read again, and would make a sparse table dense.
        if column.is_text or column.codes.dtype == np.uint8:
            self._columns[position] = column
        return column

    def empty_rows(self) -> np.ndarray:
        if (self.in_bytes & (self.highest < MISSING)).any():
            return np.zeros(self.table.n_rows, np.bool_)
        missing = self.column(0).missing()
        for position in range(1, self.table.n_columns):
            if not missing.any():
                break
            missing &= self.column(position).missing()
        return missing

    def find_distinct(self, rows: np.ndarray, classes: np.ndarray | None) -> Distinct:
        """Which of `rows` have the same values, and the same class."""
        keys = np.zeros(self.table.n_rows, np.uint64)
        _add_bytes(self.cells, np.flatnonzero(self.in_bytes), keys)
        for position in np.flatnonzero(~self.in_bytes).tolist():
            column = self.column(position)
            if column.codes.dtype == np.uint8:
                _add_bytes(column.codes[None].copy(), np.zeros(1, np.int64), keys)
            else:
                _add_words(np.ascontiguousarray(_as_words(column).view(np.uint64)), keys)
        if classes is not None:
            _add_words(classes.astype(np.uint64), keys)
        return Distinct(*_group_keys(keys if len(rows) == len(keys) else keys[rows]))


def _as_words(column: Column) -> np.ndarray:
    """64 bits a cell, which tell the values apart."""
    if column.is_text:
        return column.codes.astype(np.int64)
    if column.levels.dtype.kind == "f":
        return column.spread(column.levels + 0.0, np.nan)  # The sum makes -0.0 into 0.0.
    return column.spread(column.levels.astype(np.int64), np.iinfo(np.int64).min)


@kernel
def _add_bytes(
    cells: Matrix[np.uint8], positions: Vector[int], keys: Mutable[Vector[np.uint64]]
) -> None:
    """Stir the columns at `positions` into each row's key, eight at a time."""
    for start in range(0, len(keys), _ROWS_IN_CACHE):
        block = keys[start : start + _ROWS_IN_CACHE]
        for first in range(0, len(positions), 8):
            a, b, c, d = _four_columns(cells, positions, first, start)
            e, f, g, h = _four_columns(cells, positions, first + 4, start)
            for row in range(len(block)):
                low = np.uint32(a[row] | b[row] << 8 | c[row] << 16 | d[row] << 24)
                high = np.uint32(e[row] | f[row] << 8 | g[row] << 16 | h[row] << 24)
                block[row] = scramble(block[row] + (np.uint64(high) << np.uint64(32) | low))


@inlined
def _four_columns(
    cells: np.ndarray, positions: np.ndarray, first: int, start: int
) -> tuple[np.ndarray, ...]:
    """From row `start` on. The last column stands in for any beyond it."""
    last = len(positions) - 1
    a, b = cells[positions[min(first, last)]], cells[positions[min(first + 1, last)]]
    c, d = cells[positions[min(first + 2, last)]], cells[positions[min(first + 3, last)]]
    return a[start:], b[start:], c[start:], d[start:]


@kernel
def _add_words(words: Vector[np.uint64], keys: Mutable[Vector[np.uint64]]) -> None:
    for row in range(len(keys)):
        keys[row] = scramble(keys[row] + words[row])


@kernel
def _group_keys(keys: Vector[np.uint64]) -> tuple[np.ndarray, np.ndarray]:
    """By a hash table. Two different rows share a key once in 2**64 pairs."""
    size = 1
    while size < 3 * len(keys):
        size *= 2
    slots, mask = np.zeros(size, np.uint32), np.uint64(size - 1)  # A group's number, plus 1.
    first, of_row, n_groups = np.empty(len(keys), np.int64), np.empty(len(keys), np.int64), 0
    for row in range(len(keys)):
        slot = keys[row] & mask
        while slots[slot] and keys[first[slots[slot] - 1]] != keys[row]:
            slot = (slot + np.uint64(1)) & mask
        if not slots[slot]:
            first[n_groups] = row
            n_groups += 1
            slots[slot] = n_groups
        of_row[row] = slots[slot] - 1
    return first[:n_groups], of_row
