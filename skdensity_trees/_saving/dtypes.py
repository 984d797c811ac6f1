"""The dtypes of NumPy, pandas, polars, Arrow and narwhals in a file."""

import re
from collections.abc import Callable
from datetime import tzinfo
from typing import Any

import narwhals.stable.v2 as nw
import numpy as np

from .._columns.arrow_arrays import Dictionary
from .._columns.zones import zone_name, zone_named
from .._runtime.fields import Record, read_field, require

type Convert = Callable[[Any], Any]
"""Describes or restores a value inside a dtype, such as the levels of a categorical."""

_NUMPY = re.compile(r"[<>|]([biuf]\d{1,2}|[US]\d{1,7}|O|[mM]8(\[\w{1,8}\])?)")
_INTEGERS = tuple(f"{sign}Int{bits}" for sign in ("", "U") for bits in (8, 16, 32, 64))
_NULLABLE = (*_INTEGERS, "Float32", "Float64", "boolean")
# Each with the attributes that are its arguments.
_NARWHALS: dict[str, tuple[str, ...]] = {
    **dict.fromkeys((*_INTEGERS, "Int128", "UInt128", "Float16", "Float32", "Float64"), ()),
    **dict.fromkeys(("Boolean", "String", "Categorical", "Object", "Unknown"), ()),
    **dict.fromkeys(("Binary", "Date", "Time"), ()),
    "Enum": ("categories",),
    "Decimal": ("precision", "scale"),
    "Datetime": ("time_unit", "time_zone"),
    "Duration": ("time_unit",),
}
_ARGUMENT_TYPES = {
    "categories": (tuple, list),
    "precision": (int,),
    "scale": (int,),
    "time_unit": (str,),
    "time_zone": (str, type(None)),
}
_ARROW = (
    *map(str.lower, _INTEGERS),
    *("halffloat", "float", "double", "bool", "null", "string", "large_string", "string_view"),
    *("binary", "large_binary", "date32[day]", "date64[ms]"),
    *("time32[s]", "time32[ms]", "time64[us]", "time64[ns]"),
    *(f"duration[{unit}]" for unit in ("s", "ms", "us", "ns")),
)
_ARROW_DECIMALS = tuple(f"decimal{bits}" for bits in (32, 64, 128, 256))


def describe_dtype(dtype: Any, describe: Convert) -> Record:
    if isinstance(dtype, np.dtype):
        if dtype.kind == "T":
            missing = [dtype.na_object] if hasattr(dtype, "na_object") else []
            return {"library": "numpy", "name": "text", "blank": describe(missing)}
        if _NUMPY.fullmatch(dtype.str):
            return {"library": "numpy", "name": dtype.str}
    elif isinstance(dtype, Dictionary):
        kind, levels = _describe_arrow(dtype.type), describe(dtype.levels)
        return {"library": "pyarrow", "name": "dictionary", "type": kind, "levels": levels}
    elif (library := type(dtype).__module__.partition(".")[0]) == "pyarrow":
        return {"library": "pyarrow", "name": "plain", "type": _describe_arrow(dtype)}
    elif library == "polars":
        return {"library": "polars", **_describe_polars(dtype)}
    elif not isinstance(dtype, nw.dtypes.DType):
        return {"library": "pandas", **_describe_pandas(dtype, describe)}
    elif (name := type(dtype).__name__) in _NARWHALS:
        arguments = [getattr(dtype, each) for each in _NARWHALS[name]]
        return {"library": "narwhals", "name": name, "arguments": describe(arguments)}
    raise _refusal(dtype)


def restore_dtype(record: Record, restore: Convert) -> Any:
    library, name = record["library"], record["name"]
    if library == "pandas":
        return _restore_pandas(record, restore)
    if library == "narwhals" and name in _NARWHALS:
        return _restore_narwhals(name, _restore_as(list, record["arguments"], restore))
    if library == "polars":
        return _restore_polars(record)
    if library == "pyarrow" and name == "plain":
        return _restore_arrow(record["type"])
    if library == "pyarrow" and name == "dictionary":
        return _restore_dictionary(record, restore)
    require(library == "numpy" and (name == "text" or _NUMPY.fullmatch(name)), "a dtype is unknown")
    if name != "text":
        return np.dtype(name)
    missing = _restore_as(list, record["blank"], restore)
    require(not any(map(np.ndim, missing)), "the missing value of a dtype is a sequence")
    return np.dtypes.StringDType(na_object=missing[0]) if missing else np.dtypes.StringDType()


def restore_zone(description: Any, restore: Convert) -> tzinfo:
    zone = restore(description)
    require(isinstance(zone, tzinfo), "a time zone is unknown")  # pandas may read text as a path.
    return zone


def _restore_as(kind: type, description: Any, restore: Convert) -> Any:
    """The libraries take None for "not known yet", and would fail only on use."""
    value = restore(description)
    require(isinstance(value, kind), f"a dtype has {value!r} where it needs a {kind.__name__}")
    return value


def _restore_narwhals(name: str, arguments: list[Any]) -> Any:
    for attribute, argument in zip(_NARWHALS[name], arguments, strict=False):
        require(type(argument) in _ARGUMENT_TYPES[attribute], f"a dtype has a bad {attribute}")
    if name == "Enum":
        levels = arguments[0]
        distinct = set(map(type, levels)) <= {str} and len(set(levels)) == len(levels)
        require(distinct, "the levels of an Enum are not distinct text")
    return getattr(nw, name)(*arguments)


def _describe_polars(dtype: Any) -> Record:
    """Only the dtypes that narwhals does not describe in full."""
    import polars as pl

    if not isinstance(dtype, pl.Categorical):
        raise _refusal(dtype)
    pool = dtype.categories
    return {"name": "categories", "pool": [pool.name(), pool.namespace(), str(pool.physical())]}


def _restore_polars(record: Record) -> Any:
    import polars as pl

    match record:
        case {
            "name": "categories",
            "pool": [str(name), str(namespace), "UInt8" | "UInt16" | "UInt32" as codes],
        }:
            return pl.Categorical(pl.Categories(name, namespace, getattr(pl, codes)))
    raise ValueError("a dtype is unknown")


def _describe_pandas(dtype: Any, describe: Convert) -> Record:
    import pandas as pd

    if isinstance(dtype, pd.CategoricalDtype):
        levels = describe(dtype.categories)
        return {"name": "category", "levels": levels, "ordered": bool(dtype.ordered)}
    if isinstance(dtype, pd.StringDtype):
        return {"name": "string", "storage": dtype.storage, "nan": dtype.na_value is not pd.NA}
    if isinstance(dtype, pd.SparseDtype):
        cells = describe_dtype(dtype.subtype, describe)
        return {"name": "sparse", "cells": cells, "fill": describe(dtype.fill_value)}
    if isinstance(dtype, pd.IntervalDtype):
        ends = describe_dtype(dtype.subtype, describe)
        return {"name": "interval", "ends": ends, "closed": dtype.closed}
    if isinstance(dtype, pd.DatetimeTZDtype):
        return {"name": "zoned", "unit": dtype.unit, "zone": describe(_standard_zone(dtype.tz))}
    if isinstance(dtype, pd.PeriodDtype):
        return {"name": "period", "frequency": dtype.name.removeprefix("period[")[:-1]}
    if isinstance(dtype, pd.ArrowDtype):
        return {"name": "arrow", "type": _describe_arrow(dtype.pyarrow_dtype)}
    if dtype.name in _NULLABLE:
        return {"name": dtype.name}
    raise _refusal(dtype)


def _standard_zone(zone: tzinfo) -> tzinfo:
    """The twin of a zone of pytz or dateutil. One without a name stays, to be refused."""
    name = zone_name(zone)
    return zone if name == "UTC" and zone.utcoffset(None) is None else zone_named(name)


def _restore_pandas(record: Record, restore: Convert) -> Any:
    import pandas as pd

    match record["name"]:
        case "category":
            levels = _restore_as(pd.Index, record["levels"], restore)
            return pd.CategoricalDtype(levels, read_field(record, "ordered", bool))
        case "string":
            storage = read_field(record, "storage", str)
            return pd.StringDtype(storage, np.nan if read_field(record, "nan", bool) else pd.NA)
        case "sparse":
            return pd.SparseDtype(restore_dtype(record["cells"], restore), restore(record["fill"]))
        case "interval":
            return pd.IntervalDtype(restore_dtype(record["ends"], restore), record["closed"])
        case "zoned":
            return pd.DatetimeTZDtype(record["unit"], restore_zone(record["zone"], restore))
        case "period":
            return pd.PeriodDtype(record["frequency"])
        case "arrow":
            return pd.ArrowDtype(_restore_arrow(record["type"]))
    require(record["name"] in _NULLABLE, "a dtype is unknown")
    return pd.api.types.pandas_dtype(record["name"])


def _describe_arrow(kind: Any) -> list[Any]:
    import pyarrow as pa

    if pa.types.is_dictionary(kind):
        parts = map(_describe_arrow, (kind.index_type, kind.value_type))
        return ["dictionary", *parts, bool(kind.ordered)]
    if pa.types.is_decimal(kind):
        return [f"decimal{kind.bit_width}", kind.precision, kind.scale]
    if pa.types.is_timestamp(kind):
        return ["timestamp", kind.unit, kind.tz]
    if str(kind) in _ARROW:
        return [str(kind)]
    raise _refusal(kind)


def _restore_arrow(description: list[Any]) -> Any:
    import pyarrow as pa

    match description:
        case ["dictionary", codes, levels, bool(ordered)]:
            return pa.dictionary(_restore_arrow(codes), _restore_arrow(levels), ordered)
        case [name, precision, scale] if name in _ARROW_DECIMALS:
            require(type(precision) is type(scale) is int, "a decimal has bad digits")
            return getattr(pa, name)(precision, scale)
        case ["timestamp", str(unit), str() | None as zone]:
            return pa.timestamp(unit, zone)
        case [name] if name in _ARROW:
            return pa.type_for_alias(name)
    raise ValueError("a dtype is unknown")


def _restore_dictionary(record: Record, restore: Convert) -> Dictionary:
    import pyarrow as pa

    kind, levels = _restore_arrow(record["type"]), _restore_as(list, record["levels"], restore)
    require(not pa.array(levels, kind.value_type).null_count, "a level is missing")
    return Dictionary(kind, levels)


def _refusal(dtype: Any) -> TypeError:
    return TypeError(f"The dtype {dtype} cannot be saved. Convert that column, and fit again.")
