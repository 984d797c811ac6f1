"""pandas' frames, read directly since their codes are free to read."""

import numbers
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from .arrow_arrays import Dictionary, arrow_dtype, fill_arrow, read_arrow, write_arrow
from .casting import as_objects, within_range
from .column import Column, from_codes, from_times, from_values, recoded
from .tables import ArrayTable, Fill, Layout, Table
from .time_objects import TimeForm, read_periods, write_periods
from .time_units import library_unit
from .zones import zone_name, zone_named

# Up to this many rows, a dict of Python objects finds a column's levels sooner than pandas.
_FEW_ROWS = 500
_NUMPY_NUMBERS = frozenset((np.float64, np.float32, np.int64, np.int32))


class PandasTable(Table):
    container = "pandas"

    def __init__(self, data: Any) -> None:
        super().__init__(data, data.columns.tolist())

    @cached_property
    def _dtypes(self) -> list[Any]:
        return self.data.dtypes.tolist()

    @cached_property
    def _is_plain_numbers(self) -> bool:
        """Whether all its columns are NumPy's numbers, or else all its booleans."""
        if not all(isinstance(dtype, np.dtype) for dtype in self._dtypes):
            return False
        kinds = {dtype.kind for dtype in self._dtypes}
        return kinds == {"b"} or kinds <= set("iuf")

    def read_bytes(self, cells: np.ndarray) -> np.ndarray:
        if self._is_plain_numbers:
            return ArrayTable(self.data.to_numpy()).read_bytes(cells)
        return super().read_bytes(cells)

    @cached_property
    def _series(self) -> list[Any]:
        return [series for _, series in self.data.items()]

    def objects_of(self, positions: list[int]) -> list[list[object]]:
        # A row is several times quicker to take than each column, if one dtype surely holds it.
        if self.n_rows == 1 and (any(map(_is_text, self._dtypes)) or self._is_plain_numbers):
            row = self.data.iloc[0].tolist()
            cells = (row[position] for position in positions)
            return [[cell.item() if type(cell) in _NUMPY_NUMBERS else cell] for cell in cells]
        return [_objects_of(self._series[at].array, self._dtypes[at]) for at in positions]

    def column(self, position: int) -> Column:
        series, name, dtype = self._series[position], self.name(position), self._dtypes[position]
        if isinstance(dtype, np.dtype) and dtype.kind != "O":
            return from_values(series.to_numpy(), name)
        if dtype.name == "category":
            return from_codes(category_labels(dtype), series.array.codes, name, declared=True)
        if _is_arrow(dtype):
            return read_arrow(_arrow_of(series), name)
        if getattr(dtype, "tz", None) is not None:
            instants = series.array.tz_convert(None).to_numpy()
            return from_times(instants, TimeForm(zone=zone_name(dtype.tz)), name)
        if dtype.name.startswith("period"):
            form = TimeForm(frequency=series.array.freqstr)
            return from_times(read_periods(series.array), form, name)
        if self.n_rows > _FEW_ROWS:
            try:
                codes, levels = series.array.factorize()
                return from_codes(levels.tolist(), codes, name)
            except TypeError:
                pass  # An unhashable cell, which the slower way names.
        return from_values(np.asarray(series.array, object), name)

    def layout(self) -> Layout:
        import pandas as pd

        dtypes = list(self._dtypes)
        for position, dtype in enumerate(dtypes):
            if _is_arrow(dtype):
                own = arrow_dtype(_arrow_of(self._series[position]))
                dtypes[position] = own if isinstance(own, Dictionary) else dtype
        index = self.data.columns
        plain = (
            not isinstance(index, pd.MultiIndex)
            and index.name is None
            and index.dtype == _plain_index(self.names).dtype
        )
        return Layout(self.container, self.names, dtypes, None if plain else index.copy())

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self.data.iloc[rows])

    def filled(self, fills: Mapping[int, Fill], fitted: Layout) -> Any:
        frame = self.data.copy()
        for position, fill in fills.items():
            if fill.is_whole_column and self._dtypes[position].name != "category":
                series = _write_series(fill.new, fitted.dtype_in(self.container, position))
            else:
                series = _fill_series(self._series[position], fill)
            frame.isetitem(position, series.set_axis(frame.index))
        return frame


def write_pandas(layout: Layout, columns: Sequence[Column]) -> Any:
    import pandas as pd

    series = map(_write_series, columns, layout.dtypes, strict=True)
    index = _plain_index(layout.names) if layout.column_index is None else layout.column_index
    return pd.DataFrame(dict(enumerate(series)), copy=False).set_axis(index.copy(), axis=1)


def _write_series(column: Column, dtype: Any) -> Any:
    import pandas as pd

    if isinstance(dtype, Dictionary) or _is_arrow(dtype):
        return _from_arrow(write_arrow(column, getattr(dtype, "pyarrow_dtype", dtype)))
    if dtype is not None and dtype.name == "category":
        labels, codes = recoded(column, category_labels(dtype))
        if new := labels[len(dtype.categories) :]:
            dtype = pd.CategoricalDtype([*dtype.categories, *new], dtype.ordered)
        return pd.Series(pd.Categorical.from_codes(codes, dtype=dtype, validate=False))
    if column.is_temporal and dtype is None:
        dtype = pandas_time_dtype(column.levels.dtype, column.form)
    levels = _time_levels(column, dtype) if column.is_temporal else column.levels
    if not len(levels) and dtype is not None:
        levels = pd.array([], dtype)  # Floats, even none, do not cast to every dtype.
    elif dtype is not None and dtype.kind in "biuf":
        levels = within_range(levels, np.dtype(getattr(dtype, "numpy_dtype", dtype.type)))
    cells = pd.Series(levels, dtype=dtype).array.take(column.places(), allow_fill=True)
    return pd.Series(cells, dtype=dtype if dtype == np.dtype(object) else None, copy=False)


def pandas_time_dtype(plain: np.dtype, form: TimeForm) -> Any:
    """The dtype in which pandas holds such values."""
    import pandas as pd

    if form.of_day:
        return np.dtype(object)
    if form.frequency is not None:
        return pd.PeriodDtype(form.frequency)
    if form.zone is not None:
        return pd.DatetimeTZDtype(library_unit(plain), zone_named(form.zone))
    return np.dtype(f"{plain.kind}8[{library_unit(plain)}]")


def _time_levels(column: Column, dtype: Any) -> Any:
    import pandas as pd

    if isinstance(dtype, pd.PeriodDtype):
        return write_periods(column.levels, dtype.name.removeprefix("period[")[:-1])
    if isinstance(dtype, pd.DatetimeTZDtype):
        instants = pd.array(within_range(column.levels, dtype.base))
        return instants.tz_localize("UTC").tz_convert(dtype.tz)
    if dtype.kind in "Mm":
        return within_range(column.levels, getattr(dtype, "subtype", dtype))
    return as_objects(column)


def _fill_series(series: Any, fill: Fill) -> Any:
    import pandas as pd

    if _is_arrow(series.dtype):
        return _from_arrow(fill_arrow(_arrow_of(series), fill))
    new = _write_series(fill.new, series.dtype)  # A categorical may gain levels.
    both = pd.concat([series.astype(new.dtype), new], ignore_index=True)
    return both.take(fill.order()).astype(new.dtype)


def category_labels(dtype: Any) -> list[Any]:
    """The levels of a categorical. Intervals, as from ``pd.cut``, are read as text."""
    plain = str | numbers.Number
    return [x if isinstance(x, plain) else str(x) for x in dtype.categories.tolist()]


def _is_text(dtype: Any) -> bool:
    return (dtype.categories.dtype if dtype.name == "category" else dtype).name in ("str", "object")


def _objects_of(array: Any, dtype: Any) -> list[object]:
    """`tolist` would box the cells one at a time."""
    if isinstance(dtype, np.dtype):
        return array.tolist() if dtype.kind in "Mm" else np.asarray(array).tolist()
    if dtype.name == "category":
        return list(map([*dtype.categories.tolist(), None].__getitem__, array.codes.tolist()))
    if getattr(dtype, "storage", None) == "pyarrow":
        return array.__arrow_array__().to_pylist()
    return array.to_numpy(object, na_value=None).tolist()


def _plain_index(names: Any) -> Any:
    import pandas as pd

    return pd.Index(names, tupleize_cols=False)


def _is_arrow(dtype: Any) -> bool:
    import pandas as pd

    return isinstance(dtype, pd.ArrowDtype)


def _arrow_of(series: Any) -> Any:
    return series.array.__arrow_array__()


def _from_arrow(array: Any) -> Any:
    import pandas as pd

    return pd.Series(pd.arrays.ArrowExtensionArray(array))
