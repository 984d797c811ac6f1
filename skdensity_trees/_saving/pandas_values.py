"""pandas' own scalars and sequences in a file: they occur as levels, names and parameters."""

from typing import Any

import numpy as np

from .dtypes import Convert, describe_dtype, restore_dtype, restore_zone


def describe_pandas(value: Any, describe: Convert) -> list[Any] | None:
    """None for an object that has no place in the format."""
    import pandas as pd

    if value is pd.NA or value is pd.NaT:
        return ["NA" if value is pd.NA else "NaT"]
    if isinstance(value, pd.Interval):
        return ["interval", describe(value.left), describe(value.right), value.closed]
    if isinstance(value, pd.Timestamp):
        return ["timestamp", describe(value.to_datetime64()), describe(value.tz)]
    if isinstance(value, pd.Timedelta):
        return ["timedelta", describe(value.to_timedelta64())]
    if isinstance(value, pd.Period):
        return ["period", value.ordinal, value.freqstr]
    if isinstance(value, pd.Series):
        return ["series", describe(value.array), describe(value.index), describe(value.name)]
    if isinstance(value, pd.MultiIndex):
        return ["multi_index", *(describe(value.get_level_values(k)) for k in range(value.nlevels))]
    if isinstance(value, pd.Index | pd.api.extensions.ExtensionArray):
        dtype = value.dtype
        if isinstance(value, pd.arrays.NumpyExtensionArray) and hasattr(dtype, "numpy_dtype"):
            dtype = dtype.numpy_dtype
        cells = [describe(value.tolist()), describe_dtype(dtype, describe)]
        if isinstance(value, pd.Index):
            return ["index", *cells, describe(value.name)]
        return ["array", *cells]
    return None


def restore_pandas(description: list[Any], restore: Convert) -> Any:
    import pandas as pd

    match description:
        case ["NA"]:
            return pd.NA
        case ["NaT"]:
            return pd.NaT
        case ["interval", left, right, closed]:
            return pd.Interval(restore(left), restore(right), closed)
        case ["timestamp", moment, zone]:
            stamp = pd.Timestamp(np.datetime64(restore(moment)))
            return (
                stamp
                if zone is None
                else stamp.tz_localize("UTC").tz_convert(restore_zone(zone, restore))
            )
        case ["timedelta", span]:
            return pd.Timedelta(restore(span))
        case ["period", ordinal, frequency]:
            return pd.Period(ordinal=ordinal, freq=frequency)
        case ["series", cells, index, name]:
            return pd.Series(restore(cells), restore(index), name=restore(name))
        case ["multi_index", *levels]:
            return pd.MultiIndex.from_arrays(list(map(restore, levels)))
        case ["index", cells, dtype, name]:
            dtype = restore_dtype(dtype, restore)
            return pd.Index(restore(cells), dtype=dtype, name=restore(name), tupleize_cols=False)
        case ["array", cells, dtype]:
            return pd.array(restore(cells), restore_dtype(dtype, restore))
    raise ValueError("a pandas value is unknown")
