"""Dates, times and durations as Python objects: from them to NumPy's dtypes, and back."""

import datetime
from collections.abc import Hashable
from typing import Any, NamedTuple

import numpy as np

from .time_units import (
    DATE_UNITS,
    DAY,
    UNITS,
    clip_seconds,
    counts_in,
    join_seconds,
    split_seconds,
    unit_of,
)
from .zones import calendar_in, zone_name, zone_named

CELL_TYPES = ("standard", "numpy", "pandas")

_STANDARD = (datetime.date, datetime.time, datetime.timedelta)
_NUMPY = (np.datetime64, np.timedelta64)
_EPOCH_DAY = datetime.date(1970, 1, 1).toordinal()
# For each frequency of pandas, the finer one whose ordinals are counts of a unit of NumPy.
_PERIOD_BASES = {"Y": "M", "Q": "M", "W": "D", "B": "D"}


class TimeForm(NamedTuple):
    """What datetime64 or timedelta64 values do not say of themselves."""

    of_day: bool = False  # whether durations are times since midnight
    zone: str | None = None  # if there is one, the values are instants in UTC
    cell_type: str | None = None  # one of `CELL_TYPES`, if the cells were objects
    frequency: str | None = None  # of the pandas periods that start at the values

    def meaning(self, kind: str) -> str:
        """What values of this kind of dtype are, in the words of a message."""
        if kind == "m":
            return "times of day" if self.of_day else "durations"
        return "dates without a time zone" if self.zone is None else "dates with a time zone"


def is_time_object(value: Any) -> bool:
    return isinstance(value, _STANDARD + _NUMPY) or _is_period(value)


def require_fixed_length(dtype: np.dtype, name: Hashable) -> None:
    if dtype.kind == "m" and np.datetime_data(dtype)[0] in ("Y", "M", "generic"):
        raise ValueError(
            f"Column {name!r} holds durations of dtype {dtype}, whose unit has no fixed length. "
            "Convert them to days, or to plain numbers."
        )


def read_time_objects(cells: list[Any], name: Hashable) -> tuple[np.ndarray, TimeForm]:
    """Cells of which none is missing, and at least one is a date, a time or a duration."""
    examples = {_meaning(cell, name): cell for cell in cells}
    if len(examples) > 1:
        (one, first), (other, second), *_ = examples.items()
        raise ValueError(
            f"Column {name!r} mixes {one}, such as {first!r}, with {other}, such as {second!r}. "
            "Convert it to one of the two, with None or NaN for missing cells."
        )
    first = cells[0]
    kind = "M" if isinstance(first, datetime.date | np.datetime64) or _is_period(first) else "m"
    frequencies = {cell.freqstr if _is_period(cell) else None for cell in cells}
    if frequencies != {None}:
        cells = [_period_start(cell) if _is_period(cell) else cell for cell in cells]
    if all(isinstance(cell, _NUMPY) for cell in cells):
        if len(dtypes := {cell.dtype for cell in cells}) == 1:
            values = np.array(cells, dtypes.pop())
        else:
            values = _in_one_unit(cells, kind)
        frequency = frequencies.pop() if len(frequencies) == 1 else None
        return values, TimeForm(cell_type="pandas" if frequency else "numpy", frequency=frequency)
    zones = {zone_name(zone) for zone in _zones(cells)}
    return _in_one_unit(cells, kind), TimeForm(
        of_day=isinstance(first, datetime.time),
        zone="UTC" if len(zones) > 1 else next(iter(zones), None),
        cell_type="pandas" if any(hasattr(cell, "to_numpy") for cell in cells) else "standard",
    )


def write_time_objects(values: np.ndarray, form: TimeForm) -> np.ndarray:
    """An object array. The cells are of the standard library unless the form says otherwise."""
    cells: Any
    if form.cell_type == "numpy":
        cells = values
    elif form.frequency is not None:
        cells = write_periods(values, form.frequency)
    elif form.cell_type == "pandas":
        import pandas as pd

        cells = pd.array(values)
        if form.zone is not None:
            cells = cells.tz_localize("UTC").tz_convert(zone_named(form.zone))
    else:
        cells = _standard_objects(values, form)
    return np.fromiter(cells, object, len(values))


def read_periods(periods: Any) -> np.ndarray:
    """The start of each period in a PeriodArray."""
    base, unit = _period_base(periods.freqstr)
    return periods.asfreq(base, "start").asi8.view(f"M8[{unit}]")


def write_periods(values: np.ndarray, frequency: str) -> Any:
    """A PeriodArray of the periods in which the values lie."""
    import pandas as pd

    base, unit = _period_base(frequency)
    ordinals = join_seconds(*clip_seconds(*split_seconds(values), *calendar_in(None)), unit)
    return pd.arrays.PeriodArray(ordinals, dtype=pd.PeriodDtype(base)).asfreq(frequency, "start")


def _is_period(value: Any) -> bool:
    return type(value).__name__ == "Period" and hasattr(value, "freqstr")


def _period_base(frequency: str) -> tuple[str, str]:
    plain = frequency.lstrip("0123456789").partition("-")[0]
    base = _PERIOD_BASES.get(plain, plain)
    unit = "m" if base == "min" else base
    if unit not in UNITS:
        raise ValueError(f"Periods of frequency {frequency!r} are not supported.")
    return base, unit


def _period_start(period: Any) -> Any:
    base, unit = _period_base(period.freqstr)
    return np.int64(period.asfreq(base, "start").ordinal).astype(f"M8[{unit}]")


def _zones(cells: list[Any]) -> list[datetime.tzinfo]:
    """The distinct zones, by identity since dateutil's cannot be hashed."""
    zones = (getattr(cell, "tzinfo", None) for cell in cells)
    return list({id(zone): zone for zone in zones if zone is not None}.values())


def _meaning(cell: Any, name: Hashable) -> str:
    if not is_time_object(cell):
        return "text" if isinstance(cell, str) else "numbers or other objects"
    zoned = getattr(cell, "tzinfo", None) is not None
    if zoned and isinstance(cell, datetime.time):
        raise ValueError(
            f"Column {name!r} holds times of day with a time zone, such as {cell}. Drop the "
            "zone, or add the date."
        )
    if isinstance(cell, np.timedelta64):
        require_fixed_length(cell.dtype, name)
    kind = "m" if isinstance(cell, datetime.time | datetime.timedelta | np.timedelta64) else "M"
    return TimeForm(isinstance(cell, datetime.time), "UTC" if zoned else None).meaning(kind)


def _in_one_unit(cells: list[Any], kind: str) -> np.ndarray:
    seconds, nanoseconds = np.array(list(map(_split_object, cells)), np.int64).T
    unit = "ns" if (nanoseconds % 1000).any() else "us"
    if all(type(cell) is datetime.date for cell in cells):
        unit = "D"
    return join_seconds(seconds, nanoseconds, unit).view(f"{kind}8[{unit}]")


def _split_object(cell: Any) -> tuple[int, int]:
    """The seconds and nanoseconds since 1970 in UTC, since midnight, or of a duration."""
    if isinstance(cell, _NUMPY):
        seconds, nanoseconds = split_seconds(np.array([cell]))
        return seconds[0], nanoseconds[0]
    if isinstance(cell, datetime.timedelta):
        fraction = cell.microseconds * 1000 + getattr(cell, "nanoseconds", 0)
        return cell.days * DAY + cell.seconds, fraction
    whole = (cell.toordinal() - _EPOCH_DAY) * DAY if isinstance(cell, datetime.date) else 0
    if not isinstance(cell, datetime.datetime | datetime.time):
        return whole, 0
    whole += cell.hour * 3600 + cell.minute * 60 + cell.second
    if offset := cell.utcoffset():
        whole -= int(offset.total_seconds())
    return whole, cell.microsecond * 1000 + getattr(cell, "nanosecond", 0)


def _standard_objects(values: np.ndarray, form: TimeForm) -> list[Any]:
    if values.dtype.kind == "m" and not form.of_day:
        return counts_in(values, "us").view("m8[us]").tolist()
    span = (0, DAY - 1) if form.of_day else calendar_in(form.zone)
    is_date = form.zone is None and not form.of_day and unit_of(values.dtype) in DATE_UNITS
    unit = "D" if is_date else "us"
    counts = join_seconds(*clip_seconds(*split_seconds(values), *span), unit)
    moments = counts.view(f"M8[{unit}]").tolist()
    if form.of_day:
        return [moment.time() for moment in moments]
    if form.zone is None:
        return moments
    zone = zone_named(form.zone)
    return [zone.fromutc(moment.replace(tzinfo=zone)) for moment in moments]
