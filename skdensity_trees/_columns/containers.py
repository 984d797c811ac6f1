"""The way in and the way out for every kind of container."""

from collections import Counter
from collections.abc import Sequence
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from scipy import sparse

from .column import Column
from .frames import ArrowTable, NarwhalsTable, PolarsTable, write_arrow_table, write_frame
from .pandas_frames import PandasTable, write_pandas
from .tables import ArrayTable, Layout, SparseTable, Table, write_array

MAX_COLUMNS = 200_000


def read_table(X: Any) -> Table:
    table = _wrap(X)
    shape = (table.n_rows, table.n_columns)
    for size, noun in zip(shape, ("sample", "feature"), strict=True):
        if size == 0:
            raise ValueError(f"Found 0 {noun}(s) (shape={shape}) while a minimum of 1 is required.")
    if table.n_columns > MAX_COLUMNS:
        raise ValueError(
            f"X has {table.n_columns:,} columns, and the limit is {MAX_COLUMNS:,}. Select some "
            "first, for example with the max_features of a vectorizer."
        )
    if table.names is not None and len(set(table.names)) < table.n_columns:
        repeated = Counter(table.names).most_common(1)[0][0]
        raise ValueError(f"X has several columns named {repeated!r}. Give each its own name.")
    return table


def write_table(layout: Layout, columns: Sequence[Column]) -> Any:
    if layout.names is None:
        return write_array(layout, columns)
    writers = {"pandas": write_pandas, "pyarrow": write_arrow_table}
    return writers.get(layout.container, write_frame)(layout, columns)


def _wrap(X: Any) -> Table:
    if not isinstance(X, np.ndarray):
        X = nw.to_native(X, pass_through=True)
        if nw.dependencies.is_pandas_dataframe(X):
            return PandasTable(X)
        if nw.dependencies.is_polars_dataframe(X):
            return PolarsTable(X)
        if nw.dependencies.is_pyarrow_table(X):
            return ArrowTable(X)
        if nw.dependencies.is_into_dataframe(X):
            return NarwhalsTable(X)
        if not isinstance(X, list | tuple) and isinstance(
            nw.from_native(X, pass_through=True), nw.LazyFrame
        ):
            raise TypeError("X is a lazy frame. Compute it first, for example with X.collect().")
        if sparse.issparse(X) and X.ndim == 2:
            matrix = X.tocsr()
            if not matrix.has_canonical_format:
                matrix = matrix.copy()
                matrix.sum_duplicates()
            return SparseTable(matrix)
    array = _as_array(X)
    if array.ndim != 2:
        raise ValueError(
            f"Expected a 2D table with rows of equal length, got {array.ndim}D input instead. "
            "Reshape your data: X.reshape(-1, 1) is one column, and X.reshape(1, -1) one row."
        )
    return ArrayTable(array.astype(str) if array.dtype.kind == "S" else array)


def _as_array(X: Any) -> np.ndarray:
    if isinstance(X, np.ma.MaskedArray):
        if X.dtype.kind in "Mm":
            return np.where(np.ma.getmaskarray(X), np.array("NaT", X.dtype), X.data)
        exact = X.dtype.kind == "f"
        return np.where(np.ma.getmaskarray(X), np.nan, X.data if exact else X.data.astype(object))
    if not isinstance(X, list | tuple):
        return np.asarray(X)
    if X and all(isinstance(row, np.ndarray) and row.dtype.kind in "Mm" for row in X):
        X = [list(row) for row in X]  # As objects, their nanoseconds would become integers.
    # NumPy would turn numbers that stand beside text into text, and booleans into numbers.
    array = np.array(X, object)
    kinds = set(map(type, array.flat))
    only_numbers = all(issubclass(kind, float | int | np.number) for kind in kinds)
    if not only_numbers or np.timedelta64 in kinds or (bool in kinds and len(kinds) > 1):
        return array
    numeric = np.array(X)
    # It would also round large whole numbers that stand beside fractions.
    rounded = numeric.dtype.kind == "f" and kinds != {float} and (np.abs(numeric) >= 2.0**53).any()
    return array if rounded else numeric
