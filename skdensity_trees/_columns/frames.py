"""The dataframes that are read through narwhals: those of polars, Arrow and the rest."""

from collections.abc import Hashable, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from .arrow_arrays import arrow_dtype, fill_arrow, read_arrow, write_arrow
from .casting import as_counts, as_decimals, as_objects, within_range
from .column import Column, from_codes, from_times, from_values, refusal
from .tables import ArrayTable, Fill, Layout, Table
from .time_objects import TimeForm
from .time_units import DATE_UNITS, NAT, library_unit, unit_of

# Up to this many rows, a dict of Python objects finds a column's levels sooner than the library.
_FEW_ROWS = 4000
_INTEGERS = (nw.Int8, nw.Int16, nw.Int32, nw.Int64, nw.UInt8, nw.UInt16, nw.UInt32, nw.UInt64)
_WIDE = (nw.Int128, nw.UInt128)  # NumPy has no such types.


class NarwhalsTable(Table):
    def __init__(self, data: Any) -> None:
        self._frame = nw.from_native(data, eager_only=True)
        self.container = self._frame.implementation.value
        super().__init__(data, list(self._frame.columns))

    @cached_property
    def _dtypes(self) -> list[Any]:
        return list(self._frame.schema.values())

    def read_bytes(self, cells: np.ndarray) -> np.ndarray:
        if all(
            dtype.is_float() or (dtype.is_integer() and dtype not in _WIDE)
            for dtype in self._dtypes
        ):
            return ArrayTable(self._frame.to_numpy()).read_bytes(cells)
        return super().read_bytes(cells)

    def objects_of(self, positions: list[int]) -> list[list[object]]:
        return [self._frame.get_column(str(self.name(at))).to_list() for at in positions]

    def column(self, position: int) -> Column:
        name, dtype = self.name(position), self._dtypes[position]
        series = self._frame.get_column(str(name))
        if series.null_count() == self.n_rows and dtype != nw.Enum:
            return Column(np.empty(0), np.full(self.n_rows, -1))
        if dtype.is_temporal():
            plain, form = time_twin(dtype)
            counts = series.cast(nw.Int64).fill_null(NAT).to_numpy()
            return from_times(counts.view(plain), form, name)
        if dtype.is_nested():
            raise refusal(name, series.drop_nulls()[:1].to_list()[0])
        if dtype == nw.Decimal:
            return from_values(series.cast(nw.Float64).to_numpy(), name)
        if dtype.is_float() or (dtype in (nw.Boolean, *_INTEGERS) and not series.null_count()):
            return from_values(series.to_numpy(), name)
        if dtype == nw.Enum:
            levels = list(dtype.categories)
        elif self.n_rows > _FEW_ROWS and dtype != nw.Object:
            levels = series.unique().drop_nulls().to_list()
        else:
            return from_values(np.fromiter(series.to_list(), object, self.n_rows), name)
        return from_codes(levels, _codes(series, levels), name, declared=dtype == nw.Enum)

    def layout(self) -> Layout:
        return Layout(self.container, self.names, self._dtypes)

    def take(self, rows: slice | np.ndarray) -> Self:
        return type(self)(self._frame[rows].to_native())

    def filled(self, fills: Mapping[int, Fill], fitted: Layout) -> Any:
        dtypes, columns = self.layout().dtypes, []
        for position, fill in fills.items():
            name, dtype = str(self.name(position)), dtypes[position]
            if fill.is_whole_column and self._dtypes[position] != nw.Enum:
                dtype = fitted.dtype_in(self.container, position)
                series = _write_series(fill.new, name, dtype, self.container)
            elif self._dtypes[position] == nw.Object:
                cells = np.fromiter(self._frame.get_column(name).to_list(), object, self.n_rows)
                cells[fill.rows] = fill.new.spread(as_objects(fill.new), None)
                series = nw.new_series(name, cells.tolist(), nw.Object(), backend="polars")
            elif fill.new.is_text:  # Categoricals with other levels may not concatenate.
                series = _write_series(fill.joined(), name, dtype, self.container)
            else:
                new = _write_series(fill.new, name, dtype, self.container)
                both = nw.concat([self._frame[:, [position]], new.to_frame()])
                series = both.get_column(name)[fill.order()]
            columns.append(series)
        return self._frame.with_columns(*columns).to_native()


class PolarsTable(NarwhalsTable):
    def objects_of(self, positions: list[int]) -> list[list[object]]:
        return [self.data.to_series(position).to_list() for position in positions]

    def layout(self) -> Layout:
        """narwhals' dtypes where they lose nothing, since a model opens them without polars."""
        twins = self._frame.schema.to_polars().dtypes()
        dtypes = [
            dtype if twin == native or dtype == nw.Unknown else native
            for dtype, twin, native in zip(self._dtypes, twins, self.data.dtypes, strict=True)
        ]
        return Layout(self.container, self.names, dtypes)


class ArrowTable(NarwhalsTable):
    def objects_of(self, positions: list[int]) -> list[list[object]]:
        return [self.data.column(position).to_pylist() for position in positions]

    def column(self, position: int) -> Column:
        return read_arrow(self.data.column(position), self.name(position))

    def layout(self) -> Layout:
        dtypes = list(map(arrow_dtype, self.data.columns))
        not_null = frozenset(field.name for field in self.data.schema if not field.nullable)
        return Layout(self.container, self.names, dtypes, not_null=not_null)

    def filled(self, fills: Mapping[int, Fill], fitted: Layout) -> Any:
        table = self.data
        for position, fill in fills.items():
            if fill.is_whole_column and self._dtypes[position] != nw.Categorical:
                array = write_arrow(fill.new, fitted.dtype_in(self.container, position))
            else:
                array = fill_arrow(table.column(position), fill)
            table = table.set_column(position, table.field(position).with_type(array.type), array)
        return table


def write_frame(layout: Layout, columns: Sequence[Column]) -> Any:
    assert layout.names is not None
    named = {
        str(name): _write_series(column, name, dtype, layout.container)
        for column, name, dtype in zip(columns, layout.names, layout.dtypes, strict=True)
    }
    return nw.from_dict(named).to_native()


def write_arrow_table(layout: Layout, columns: Sequence[Column]) -> Any:
    import pyarrow as pa

    assert layout.names is not None
    arrays = list(map(write_arrow, columns, layout.dtypes, strict=True))
    for position, name in enumerate(layout.names):
        if name in layout.not_null and pa.types.is_floating(arrays[position].type):
            # Such a field holds its missing cells as NaN.
            arrays[position] = pa.array(arrays[position].to_numpy(zero_copy_only=False))
    fields = [
        pa.field(name, array.type, nullable=name not in layout.not_null)
        for name, array in zip(layout.names, arrays, strict=True)
    ]
    return pa.table(arrays, schema=pa.schema(fields))


def numpy_twin(dtype: Any) -> np.dtype | None:
    """The NumPy dtype of the same numbers as a narwhals dtype, if there is one."""
    if dtype == nw.Boolean:
        return np.dtype(np.bool_)
    return np.dtype(str(dtype).lower()) if dtype in _INTEGERS or dtype.is_float() else None


def time_twin(dtype: Any) -> tuple[np.dtype, TimeForm]:
    """The NumPy dtype that has the same counts as a temporal one of narwhals, and their form."""
    if dtype == nw.Date:
        return np.dtype("M8[D]"), TimeForm()
    if dtype == nw.Time:
        return np.dtype("m8[ns]"), TimeForm(of_day=True)
    if dtype == nw.Duration:
        return np.dtype(f"m8[{dtype.time_unit}]"), TimeForm()
    return np.dtype(f"M8[{dtype.time_unit}]"), TimeForm(zone=dtype.time_zone)


def polars_time_dtype(plain: np.dtype, form: TimeForm) -> Any:
    """The dtype, as narwhals has it, in which polars holds such values."""
    unit: Any = library_unit(plain, "ms")
    if plain.kind == "m":
        return nw.Time() if form.of_day else nw.Duration(unit)
    if unit_of(plain) in DATE_UNITS:
        return nw.Date()
    zone = form.zone
    if zone is not None and zone[0] in "+-":  # polars has offsets only as zones of whole hours.
        zone = f"Etc/GMT{-int(zone[:3]):+}" if zone.endswith("00") else "UTC"
    return nw.Datetime(unit, zone)


def _codes(series: nw.Series[Any], levels: list[Any]) -> np.ndarray:
    if series.implementation.is_polars() and isinstance(levels[0], str):
        # A cast to an Enum is several times faster than a replacement.
        physical = series.cast(nw.Enum(levels)).to_native().to_physical()
        coded = nw.from_native(physical, series_only=True).cast(nw.Int32)
    else:
        coded = series.replace_strict(levels, range(len(levels)), return_dtype=nw.Int32)
    return coded.fill_null(-1).to_numpy()


def _write_series(column: Column, name: Hashable, dtype: Any, backend: Any) -> nw.Series[Any]:
    """`dtype` is narwhals' or polars' or, to let the values decide, None."""
    native = None
    levels: list[Any]
    if dtype is None:
        dtype = nw.Unknown()
    elif not isinstance(dtype, nw.dtypes.DType):
        native, dtype = dtype, nw.Schema.from_polars({"": dtype})[""]
    stored = None
    if column.is_temporal:
        if not dtype.is_temporal():
            native, dtype = None, polars_time_dtype(column.levels.dtype, column.form)
        unit = unit_of(time_twin(dtype)[0])
        levels, stored = as_counts(column, unit, 32 if unit == "D" else 64).tolist(), nw.Int64()
    elif dtype == nw.Decimal:
        levels = as_decimals(column.levels, dtype.precision, dtype.scale)
    elif (plain := numpy_twin(dtype)) is not None:
        levels = within_range(column.levels, plain).tolist()
    else:
        levels = column.levels.tolist()
    if dtype == nw.Enum:
        dtype = nw.Enum(dict.fromkeys([*dtype.categories, *levels]))
    series = nw.new_series(str(name), [*levels, None], stored, backend=backend)
    if native is not None:
        series = nw.from_native(series.to_native().cast(native), series_only=True)
    elif dtype not in (nw.Unknown, nw.Object):
        series = series.cast(dtype)
    return series[column.spread(np.arange(len(levels)), len(levels))]
