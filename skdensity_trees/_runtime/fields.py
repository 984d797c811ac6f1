"""Reading the fields of a file, none of which is taken on trust."""

from typing import Any, get_args

import numpy as np
from numpy.typing import DTypeLike

type Record = dict[str, Any]
"""A JSON object, in which arrays may stand as values."""

TOLERANCE = 1e-5
"""How far from 1 the sum of a distribution may be."""


def require(holds: Any, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def read_field(record: Record, name: str, kind: Any) -> Any:
    """`kind` is a type or a union of types, and is matched exactly."""
    kinds = get_args(kind) or (kind,)
    require(type(record[name]) in kinds, f"{name} is not of type {kinds[0].__name__}")
    return record[name]


def read_array(record: Record, name: str, dtype: DTypeLike, *shape: int | None) -> np.ndarray:
    """An array of exactly this dtype and shape. An axis of None may have any length."""
    array = read_field(record, name, np.ndarray)
    require(array.dtype == dtype, f"{name} has dtype {array.dtype}, not {np.dtype(dtype)}")
    fits = array.ndim == len(shape) and all(
        wanted in (None, size) for wanted, size in zip(shape, array.shape, strict=True)
    )
    require(fits, f"{name} has the wrong shape")
    return array


def require_within(name: str, values: np.ndarray, low: int, high: int) -> None:
    """Both ends are included."""
    within = not values.size or low <= values.min() <= values.max() <= high
    require(within, f"{name} is out of range")


def require_starts(name: str, starts: np.ndarray, total: int, least: int) -> None:
    """The starts must cut `total` items into runs of at least `least`."""
    require_within(name, starts, 0, total)
    whole = len(starts) > 1 and starts[0] == 0 and starts[-1] == total
    require(whole and np.diff(starts).min() >= least, f"{name} does not divide its array")
