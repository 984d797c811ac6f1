"""A table as a frame of another library, column by column so that each keeps its type.

The libraries' own conversions need pyarrow, and turn decimals into objects.
"""

from typing import Any

import narwhals.stable.v2 as nw

from .column import Column
from .containers import read_table, write_table
from .frames import numpy_twin, polars_time_dtype, time_twin
from .pandas_frames import pandas_time_dtype
from .tables import Layout


def as_frame(X: Any, library: str) -> Any:
    """X in "pandas" or "polars", with columns named by position if it had to be converted.

    Numeric arrays and sparse matrices stay as they are, since one dtype describes them.
    """
    table = read_table(X)
    if table.container == library or (table.names is None and X.dtype.kind in "biuf"):
        return X
    positions = range(table.n_columns)
    columns = [table.column(position) for position in positions]
    names: list[Any] = list(map(str, positions))
    if table.names is None:
        return write_table(Layout(library, names, [None] * len(names)), columns)
    source = nw.from_native(X.set_axis(names, axis=1) if table.container == "pandas" else X)
    dtypes = source.schema.dtypes()
    twin = _pandas_dtype if library == "pandas" else _polars_dtype
    frame = write_table(
        Layout(library, names, list(map(twin, dtypes, columns, strict=True))), columns
    )
    # A column holds decimals as floats, which would drop digits.
    decimals = [
        _decimals(source[:, position].to_list(), names[position], dtype, library)
        for position, dtype in enumerate(dtypes)
        if dtype == nw.Decimal
    ]
    return nw.from_native(frame).with_columns(*decimals).to_native()


def _pandas_dtype(dtype: Any, column: Column) -> Any:
    import pandas as pd

    if dtype in (nw.Categorical, nw.Enum) and not column.is_temporal:
        return pd.CategoricalDtype(pd.unique(column.levels).tolist(), ordered=dtype == nw.Enum)
    return pandas_time_dtype(*time_twin(dtype)) if dtype.is_temporal() else numpy_twin(dtype)


def _polars_dtype(dtype: Any, column: Column) -> Any:
    if dtype in (nw.Categorical, nw.Enum):  # polars has categoricals only of text.
        if not column.is_text:
            return None
        return nw.Enum(dict.fromkeys(column.levels.tolist())) if dtype == nw.Enum else dtype
    if dtype.is_temporal():  # narwhals may spell the zone in a way that polars does not know.
        plain, form = time_twin(dtype)
        return polars_time_dtype(plain, column.form if column.is_temporal else form)
    return None if numpy_twin(dtype) is None else dtype


def _decimals(cells: list[Any], name: str, dtype: Any, library: str) -> nw.Series[Any]:
    if library == "polars":
        return nw.new_series(name, cells, dtype, backend="polars")
    import pandas as pd
    import pyarrow as pa

    exact = pd.ArrowDtype(pa.decimal128(dtype.precision, dtype.scale))
    return nw.from_native(pd.Series(cells, dtype=exact, name=name), series_only=True)
