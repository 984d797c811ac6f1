"""What the encoder needs of a table, and how arrays provide it."""

from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import sparse

from .._statistics.evidence import MISSING
from .byte_loops import transpose
from .casting import as_objects, within_range
from .column import Column, as_bytes, from_values

_CELLS_IN_CACHE = 2**18
_SHORT = 256


class Layout(NamedTuple):
    """What it takes to write rows as the user gave them."""

    container: str  # "numpy", "csr_array", "csr_matrix", or the name of a dataframe library
    names: list[Hashable] | None
    dtypes: list[Any]  # one for each column of a frame; one in all for an array
    column_index: Any = None  # pandas' index of the columns, if it is more than their names
    not_null: frozenset[Hashable] = frozenset()  # Arrow's fields that are declared so

    def dtype_in(self, container: str, position: int) -> Any:
        """The dtype for an empty column, whose own says nothing of what belongs there."""
        return self.dtypes[position] if container == self.container else None


class Fill(NamedTuple):
    """Values for the missing cells of a column."""

    observed: Column
    rows: np.ndarray  # ascending
    new: Column  # a cell for each of `rows`

    @property
    def is_whole_column(self) -> bool:
        return len(self.rows) == len(self.observed.codes)

    def order(self) -> np.ndarray:
        """Where each row's cell lies once the new cells are appended to the user's column."""
        order = np.arange(len(self.observed.codes))
        order[self.rows] = len(order) + np.arange(len(self.rows))
        return order

    def joined(self) -> Column:
        """The whole column. Only for text, since the levels of numbers may be rounded."""
        codes = self.observed.places()
        codes[self.rows] = len(self.observed.levels) + self.new.places()
        return Column(np.concatenate((self.observed.levels, self.new.levels)), codes)


class Readable(ABC):
    """A user's table, read without being changed."""

    def __init__(self, data: Any, names: list[Hashable] | None = None) -> None:
        self.data = data
        self.names = names
        self.n_rows, self.n_columns = data.shape

    def name(self, position: int) -> Hashable:
        return position if self.names is None else self.names[position]

    def read_bytes(self, cells: np.ndarray) -> np.ndarray:
        """Read at once the columns that hold whole numbers below 255, and say which they are.

        `cells` has shape (n_columns, n_rows).
        """
        return np.zeros(self.n_columns, np.bool_)

    @property
    def is_short(self) -> bool:
        """Whether its cells are quicker to read as Python objects."""
        return self.n_rows <= _SHORT

    @abstractmethod
    def objects_of(self, positions: list[int]) -> list[list[object]]:
        """The cells of some columns of a short table, as Python objects."""

    @abstractmethod
    def column(self, position: int) -> Column: ...

    @abstractmethod
    def take(self, rows: slice | np.ndarray) -> Self: ...


class Table(Readable):
    """One that can also be written again."""

    container: str  # as in `Layout`

    @abstractmethod
    def layout(self) -> Layout: ...

    @abstractmethod
    def filled(self, fills: Mapping[int, Fill], fitted: Layout) -> Any:
        """A copy of the data with its missing cells filled, and every other cell as it is."""


class ArrayTable(Table):
    container = "numpy"

    def read_bytes(self, cells: np.ndarray) -> np.ndarray:
        if self.data.dtype.kind not in "biuf":
            return super().read_bytes(cells)
        fits = np.ones(self.n_columns, np.bool_)
        block = max(64, _CELLS_IN_CACHE // self.n_columns)
        for start in range(0, self.n_rows, block):
            small, block_fits = as_bytes(self.data[start : start + block])
            fits &= block_fits
            if not fits.any():
                break
            if small.strides[0] == 1:
                cells[:, start : start + block] = small.T
            else:
                transpose(np.ascontiguousarray(small), cells, start)
        return fits

    @property
    def is_short(self) -> bool:
        """As objects, nanoseconds and complex numbers might pass for known labels."""
        return super().is_short and self.data.dtype.kind not in "Mmc"

    def objects_of(self, positions: list[int]) -> list[list[object]]:
        return self.data[:, positions].T.tolist()

    def column(self, position: int) -> Column:
        return from_values(self.data[:, position], position)

    def layout(self) -> Layout:
        return Layout(self.container, None, [self.data.dtype])

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.data[rows])

    def filled(self, fills: Mapping[int, Fill], fitted: Layout) -> np.ndarray:
        dtype = self.data.dtype
        kinds = {fill.new.levels.dtype.kind for fill in fills.values()}
        if dtype.kind == "f" and kinds & set("OMm"):
            array = self.data.astype(object)
        elif dtype.kind in "Mm" and np.datetime_data(dtype)[0] == "generic":  # Only NaT, no unit.
            array = np.full(self.data.shape, None, fitted.dtype_in(self.container, 0) or object)
        else:
            array = self.data.astype(dtype)
        for position, fill in fills.items():
            array[fill.rows, position] = cells_of(fill.new, array.dtype)
        return array


class SparseTable(Table):
    """A matrix in CSR form, made dense only as bytes or one column at a time."""

    def __init__(self, data: Any) -> None:
        super().__init__(data)
        self.container = type(data).__name__
        self._by_column: Any = None

    def read_bytes(self, cells: np.ndarray) -> np.ndarray:
        fits = np.ones(self.n_columns, np.bool_)
        cells[:] = 0
        if self.data.nnz and self.data.dtype.kind in "biuf":
            small, entry_fits = as_bytes(self.data.data[None, :])
            fits[self.data.indices[~entry_fits]] = False
            rows = np.repeat(np.arange(self.n_rows), np.diff(self.data.indptr))
            cells[self.data.indices, rows] = small[0]
        return fits

    def objects_of(self, positions: list[int]) -> list[list[object]]:
        return self.data[:, positions].T.toarray().tolist()

    def column(self, position: int) -> Column:
        if self._by_column is None:
            self._by_column = self.data.tocsc()
        start, stop = self._by_column.indptr[position : position + 2]
        values = np.zeros(self.n_rows, self.data.dtype)
        values[self._by_column.indices[start:stop]] = self._by_column.data[start:stop]
        return from_values(values, position)

    def layout(self) -> Layout:
        return Layout(self.container, None, [self.data.dtype])

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.data[rows])

    def filled(self, fills: Mapping[int, Fill], fitted: Layout) -> Any:
        matrix = self.data.tocsc(copy=True)
        for position, fill in fills.items():  # Missing cells are stored NaNs, in the order of rows.
            stored = matrix.data[slice(*matrix.indptr[position : position + 2])]
            stored[np.isnan(stored)] = cells_of(fill.new, matrix.dtype)
        matrix.eliminate_zeros()
        return matrix.tocsr()


class WithGap(Readable):
    """A frame that lacks one column, read as if that held only missing cells."""

    def __init__(self, others: Readable, position: int, names: list[Hashable] | None) -> None:
        super().__init__(others.data, names)
        self.others, self.position, self.n_columns = others, position, others.n_columns + 1

    def objects_of(self, positions: list[int]) -> list[list[object]]:
        """They must not include the gap."""
        return self.others.objects_of([at - (at > self.position) for at in positions])

    def column(self, position: int) -> Column:
        if position == self.position:
            return Column(np.empty(0), np.full(self.n_rows, -1))
        return self.others.column(position - (position > self.position))

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.others.take(rows), self.position, self.names)


def write_array(layout: Layout, columns: Sequence[Column]) -> Any:
    dtype = layout.dtypes[0]
    if dtype.kind == "U":  # A declared label may be longer than any that was seen.
        dtype = np.result_type(*(column.levels.astype(str) for column in columns), dtype)
    if layout.container != "numpy":
        stack = [sparse.csr_array(cells_of(column, dtype)[None, :]) for column in columns]
        return getattr(sparse, layout.container)(sparse.vstack(stack, dtype=dtype).T)
    array = np.empty((len(columns), len(columns[0].codes)), dtype)
    for position, column in enumerate(columns):
        array[position] = cells_of(column, dtype)
    return array.T


def cells_of(column: Column, dtype: np.dtype) -> np.ndarray:
    """A column as an array that casts to the dtype without loss. It may be narrower."""
    levels = as_objects(column) if dtype.kind == "O" else within_range(column.levels, dtype)
    if dtype.kind in "Mm":
        return column.spread(levels, "NaT")
    few_numbers = dtype.kind in "iuf" and 0 < len(levels) < MISSING
    if (
        few_numbers
        and np.array_equal(levels, np.arange(len(levels)))
        and not column.missing().any()
    ):
        return column.codes
    return column.spread(levels, np.nan if dtype.kind in "fO" else getattr(dtype, "na_object", 0))
