"""Arrow's arrays, which pandas holds too. narwhals reports many of their types as one."""

from collections.abc import Hashable
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .casting import as_counts, as_decimals, within_range
from .column import Column, from_codes, from_times, from_values, is_missing, recoded
from .tables import Fill
from .time_objects import TimeForm
from .time_units import DAY, NAT, library_unit


class Dictionary(NamedTuple):
    """A dictionary type with its levels, which Arrow keeps in the data and not in the type."""

    type: Any
    levels: list[Any]


def arrow_dtype(array: Any) -> Any:
    """What `write_arrow` needs to make more cells like those of a chunked array."""
    import pyarrow as pa

    if not pa.types.is_dictionary(array.type):
        return array.type
    levels = array.combine_chunks().dictionary.to_pylist()
    return Dictionary(array.type, [level for level in levels if not is_missing(level)])


def read_arrow(array: Any, name: Hashable) -> Column:
    import pyarrow as pa

    kind = array.type
    is_whole = pa.types.is_integer(kind) or pa.types.is_boolean(kind)
    declared = pa.types.is_dictionary(kind)
    if pa.types.is_floating(kind):
        return from_values(array.cast(pa.float64()).to_numpy(), name)
    if _is_temporal(kind):
        return _read_times(array, name)
    if is_whole and not array.null_count:
        return from_values(array.to_numpy(), name)
    if declared or is_whole or kind in (pa.string(), pa.large_string(), pa.string_view()):
        coded = (array if declared else array.dictionary_encode()).combine_chunks()
        codes = coded.indices.cast(pa.int64()).fill_null(-1).to_numpy()
        return from_codes(coded.dictionary.to_pylist(), codes, name, declared)
    return from_values(np.fromiter(array.to_pylist(), object, len(array)), name)


def write_arrow(column: Column, dtype: Any) -> Any:
    """An array of this dtype or, for None, of the one that the values suggest."""
    import pyarrow as pa

    if isinstance(dtype, nw.dtypes.DType):  # As in the files of release 0.1.0.
        dtype = None if dtype == nw.Unknown else nw.Schema({"": dtype}).to_arrow().types[0]
    if isinstance(dtype, pa.DictionaryType):
        dtype = Dictionary(dtype, [])
    if isinstance(dtype, Dictionary):
        return _write_dictionary(column, dtype)
    if not len(column.levels):
        return pa.nulls(len(column.codes), dtype)
    if column.is_text:  # Arrow cannot take from an array of string views.
        return pa.array(column.spread(column.levels, None).tolist(), dtype)
    places = column.places()
    return _levels(column, dtype).take(pa.array(places, mask=places < 0))


def fill_arrow(array: Any, fill: Fill) -> Any:
    import pyarrow as pa

    if pa.types.is_dictionary(array.type):
        new = write_arrow(fill.new, arrow_dtype(array))  # Its levels start with the array's.
        codes = fill.observed.places()
        codes[fill.rows] = new.indices.to_numpy()
        return _dictionary_array(codes, new.dictionary, array.type)
    if fill.new.is_text:
        return write_arrow(fill.joined(), array.type)
    new = write_arrow(fill.new, array.type)
    return pa.chunked_array([*array.chunks, new]).take(fill.order())


def _write_dictionary(column: Column, dtype: Dictionary) -> Any:
    import pyarrow as pa

    kind = dtype.type
    if not column.is_text and len(column.levels):  # Levels must match as the type holds them.
        held = _levels(column, kind.value_type).to_pylist()
        column = column._replace(levels=np.array(held, object))
    levels, codes = recoded(column, dtype.levels)
    return _dictionary_array(codes, pa.array(levels, kind.value_type), kind)


def _dictionary_array(codes: np.ndarray, dictionary: Any, kind: Any) -> Any:
    import pyarrow as pa

    indices = pa.array(codes, kind.index_type, mask=codes < 0)
    return pa.DictionaryArray.from_arrays(indices, dictionary, ordered=kind.ordered)


def _is_temporal(kind: Any) -> bool:
    import pyarrow as pa

    return pa.types.is_temporal(kind) and not pa.types.is_interval(kind)


def _read_times(array: Any, name: Hashable) -> Column:
    import pyarrow as pa

    kind = array.type
    counts = array.cast(f"int{kind.bit_width}").cast(pa.int64()).fill_null(NAT).to_numpy()
    if pa.types.is_date(kind):
        values = counts.view("M8[D]" if kind == pa.date32() else "M8[ms]").astype("M8[D]")
    else:
        values = counts.view(f"{'M' if pa.types.is_timestamp(kind) else 'm'}8[{kind.unit}]")
    return from_times(values, TimeForm(pa.types.is_time(kind), getattr(kind, "tz", None)), name)


def _write_times(column: Column, kind: Any) -> Any:
    import pyarrow as pa

    if kind is None or pa.types.is_null(kind):
        unit = library_unit(column.levels.dtype)
        if column.form.of_day:
            kind = pa.time64("ns" if unit == "ns" else "us")
        elif column.levels.dtype.kind == "m":
            kind = pa.duration(unit)
        else:
            kind = pa.date32() if column.is_dates else pa.timestamp(unit, column.form.zone)
    if kind == pa.date64():  # Whole days, in milliseconds.
        counts = as_counts(column, "D", 32) * (1000 * DAY)
    else:
        counts = as_counts(column, getattr(kind, "unit", "D"), kind.bit_width)
    return pa.array(counts.astype(f"int{kind.bit_width}")).cast(kind)


def _levels(column: Column, kind: Any) -> Any:
    """The levels of a column that is not text."""
    import pyarrow as pa

    if column.is_temporal:
        return _write_times(column, kind)
    values = column.levels
    if kind is None or pa.types.is_null(kind):
        return pa.array(values)
    if pa.types.is_decimal(kind):
        return pa.array(as_decimals(values, kind.precision, kind.scale), kind)
    plain = pa.array([], kind).to_numpy(zero_copy_only=False).dtype
    return pa.array(within_range(values, plain), kind)
