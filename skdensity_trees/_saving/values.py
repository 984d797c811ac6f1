"""Parameters, names and labels in a file.

None, booleans, integers, finite floats and text are plain JSON. Anything else is a list that
starts with a tag, and only the tags below are ever acted on.
"""

import datetime
import math
from collections.abc import Mapping
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from typing import Any
from zoneinfo import ZoneInfo

import narwhals.stable.v2 as nw
import numpy as np

from .._runtime.fields import Record, require
from .dtypes import describe_dtype, restore_dtype
from .generators import describe_generator, restore_generator
from .pandas_values import describe_pandas, restore_pandas

_PLAIN = (type(None), bool, int, float, str)
_COLLECTIONS = {"list": list, "tuple": tuple, "set": set, "frozenset": frozenset}
_ISO: dict[str, Any] = {"date": datetime.date, "time": datetime.time, "datetime": datetime.datetime}


@dataclass(frozen=True)
class Values:
    estimators: dict[str, type]  # the only classes that a file may name

    def describe_estimator(self, estimator: Any) -> Record:
        """The class and the parameters, without what was fitted."""
        names = [name for name, kind in self.estimators.items() if kind is type(estimator)]
        if not names:
            raise TypeError(
                f"{type(estimator).__name__} cannot be saved: save takes only skdensity_trees' "
                f"own {', '.join(self.estimators)}. Use pickle or joblib instead."
            )
        parameters = estimator.get_params(deep=False).items()
        return {"class": names[0], "parameters": {k: self.describe(v) for k, v in parameters}}

    def restore_estimator(self, record: Record) -> Any:
        require(record["class"] in self.estimators, "it names an unknown estimator")
        parameters = {name: self.restore(value) for name, value in record["parameters"].items()}
        return self.estimators[record["class"]](**parameters)

    def describe(self, value: Any) -> Any:
        kind = type(value)
        if kind in _PLAIN:
            return ["float", str(value)] if kind is float and not math.isfinite(value) else value
        if kind in _COLLECTIONS.values():
            return [kind.__name__, *map(self.describe, value)]
        if isinstance(value, Mapping):
            return ["dict", *([self.describe(k), self.describe(v)] for k, v in value.items())]
        if isinstance(value, np.str_):  # An array would drop trailing null characters.
            return ["numpy_text", str.__str__(value)]
        if isinstance(value, np.generic):
            return ["scalar", np.asarray(value)]
        if isinstance(value, np.ndarray):
            if value.dtype.kind not in "OT":
                return ["array", value]
            dtype = describe_dtype(value.dtype, self.describe)
            return ["objects", self.describe(value.ravel().tolist()), dtype, list(value.shape)]
        if isinstance(value, np.random.Generator | np.random.RandomState):
            return ["generator", self.describe(describe_generator(value))]
        if hasattr(value, "get_params"):
            return ["estimator", self.describe_estimator(value)]
        if nw.dependencies.is_polars_series(value):
            dtype = describe_dtype(nw.from_native(value, series_only=True).dtype, self.describe)
            return ["polars_series", value.name, self.describe(value.to_list()), dtype]
        if kind.__module__.partition(".")[0] == "pandas" and (
            description := describe_pandas(value, self.describe)
        ):
            return ["pandas", *description]
        return _describe_standard(value)

    def restore(self, description: Any) -> Any:
        if type(description) in _PLAIN:
            return description
        match description:
            case [str(tag), *items] if tag in _COLLECTIONS:
                return _COLLECTIONS[tag](map(self.restore, items))
            case ["dict", *pairs]:
                return {self.restore(key): self.restore(value) for key, value in pairs}
            case ["numpy_text", str(text)]:
                return np.str_(text)
            case ["scalar", np.ndarray(ndim=0) as array]:
                return array[()]
            case ["array", np.ndarray() as array]:
                return array
            case ["objects", cells, dtype, shape]:
                objects = np.fromiter(self.restore(cells), object).reshape(shape)
                dtype = restore_dtype(dtype, self.restore)
                require(dtype.kind in "OT", "an array of objects has another dtype")
                return objects.astype(dtype)
            case ["generator", state]:
                return restore_generator(self.restore(state))
            case ["estimator", record]:
                return self.restore_estimator(record)
            case ["polars_series", name, cells, dtype]:
                dtype = restore_dtype(dtype, self.restore)
                return nw.new_series(name, self.restore(cells), dtype, backend="polars").to_native()
            case ["pandas", *rest]:
                return restore_pandas(rest, self.restore)
        return _restore_standard(description)


def _describe_standard(value: Any) -> list[Any]:
    """The types of the standard library."""
    match value:
        case range():
            return ["range", value.start, value.stop, value.step]
        case bytes():
            return ["bytes", value.hex()]
        case Decimal():
            return ["decimal", str(value)]
        case Fraction():
            return ["fraction", value.numerator, value.denominator]
        case datetime.timedelta():
            return ["timedelta", value.days, value.seconds, value.microseconds]
        case datetime.timezone():
            return ["utc_offset", value.utcoffset(None).total_seconds()]
        case ZoneInfo(key=str(key)):
            return ["zone", key]
    if type(value) in _ISO.values():
        return [type(value).__name__, value.isoformat()]
    raise TypeError(
        f"{value!r} cannot be saved, since it is a {type(value).__name__}. Use numbers, text, "
        "lists, tuples, dicts and arrays in parameters, labels and column names."
    )


def _restore_standard(description: Any) -> Any:
    match description:
        case ["float", "nan" | "inf" | "-inf" as text]:
            return float(text)
        case ["range", start, stop, step]:
            return range(start, stop, step)
        case ["bytes", digits]:
            return bytes.fromhex(digits)
        case ["decimal", str(text)]:
            return Decimal(text)
        case ["fraction", int(numerator), int(denominator)]:
            return Fraction(numerator, denominator)
        case ["timedelta", days, seconds, microseconds]:
            return datetime.timedelta(days, seconds, microseconds)
        case ["utc_offset", seconds]:
            return datetime.timezone(datetime.timedelta(seconds=seconds))
        case ["zone", key]:
            return ZoneInfo(key)
        case [str(tag), text] if tag in _ISO:
            return _ISO[tag].fromisoformat(text)
    raise ValueError("a value is of an unknown kind")
