"""Values brought within a dtype. A draw from a far tail must neither wrap round nor overflow."""

from decimal import MAX_PREC, Context, Decimal

import numpy as np

from .column import Column
from .time_objects import write_time_objects
from .time_units import DAY, PER_SECOND, counts_in, unit_of

_EXACT = Context(prec=MAX_PREC)


def within_range(values: np.ndarray, dtype: np.dtype) -> np.ndarray:
    """The nearest values that a NumPy dtype holds."""
    if dtype.kind in "Mm" and values.dtype.kind == dtype.kind:
        unit = unit_of(dtype)
        values = counts_in(values, unit).view(f"{dtype.kind}8[{unit}]")
    elif dtype.kind in "iu" and values.dtype.kind in "iu":
        own, wanted = np.iinfo(values.dtype), np.iinfo(dtype)
        values = values.clip(max(own.min, wanted.min), min(own.max, wanted.max))
    elif dtype.kind in "iu" and values.dtype.kind == "f":
        # As a float, the largest integer of 64 bits would round up and out of range.
        top = np.floor(np.nextafter(np.iinfo(dtype).max + 1.0, 0))
        values = np.rint(values).clip(np.iinfo(dtype).min, top)
    elif dtype.kind == "f" and dtype.itemsize < 8 and values.dtype.kind in "iuf":
        top = float(np.finfo(dtype).max)
        values = values.astype(np.float64).clip(-top, top)
    return values.astype(dtype)


def as_counts(column: Column, unit: str, bits: int = 64) -> np.ndarray:
    """Temporal levels as the nearest counts of a unit that fit in `bits` and, if times, a day."""
    if not column.form.of_day:
        top = 2 ** (bits - 1) - 1
        return counts_in(column.levels, unit).clip(-top, top)
    return counts_in(column.levels, unit).clip(0, DAY * PER_SECOND.get(unit, 1) - 1)


def as_objects(column: Column) -> np.ndarray:
    """The levels as Python objects."""
    if column.is_temporal:
        return write_time_objects(column.levels, column.form)
    return column.levels.astype(object)


def as_decimals(values: np.ndarray, precision: int, scale: int) -> list[Decimal]:
    """The nearest numbers that have `precision` digits, `scale` of them after the point."""
    top = Decimal((0, (9,) * precision, -scale))
    bottom = top.copy_negate()
    numbers = values.astype(np.uint8) if values.dtype == np.bool_ else values
    # By way of text, so that 0.1 does not bring its binary error into a wide scale.
    return [
        _EXACT.quantize(min(max(Decimal(str(number)), bottom), top), top)
        for number in numbers.tolist()
    ]
