"""Changing the unit of dates and durations. NumPy's own casts wrap round on overflow.

Every change goes by way of whole seconds and the nanoseconds after them, a pair that holds both
the range of the coarse units and the precision of the fine ones.
"""

import numpy as np

DAY = 86_400
NAT = -(2**63)  # The count that stands for a missing value.
TOP = 2**63 - 1
SECONDS_IN = {"W": 7 * DAY, "D": DAY, "h": 3600, "m": 60, "s": 1}
PER_SECOND = {"ms": 10**3, "us": 10**6, "ns": 10**9}
UNITS = ("Y", "M", *SECONDS_IN, *PER_SECOND)
DATE_UNITS = ("Y", "M", "W", "D")
# The first and the last second of the years 1 to 9999.
CALENDAR = (-62_135_596_800, 253_402_300_799)

_MOST_YEARS = 2**38  # Their seconds still fit in 64 bits.


def unit_of(dtype: np.dtype) -> str:
    """The unit without its multiple, and no finer than nanoseconds."""
    unit = np.datetime_data(dtype)[0]
    return unit if unit in UNITS else "ns"


def library_unit(dtype: np.dtype, coarsest: str = "s") -> str:
    """The nearest unit that a dataframe library has."""
    unit = unit_of(dtype)
    return unit if unit in PER_SECOND else coarsest


def split_seconds(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The seconds and nanoseconds of datetime64 or timedelta64 values, none of them NaT."""
    unit = unit_of(values.dtype)
    counts = values.astype(f"{values.dtype.kind}8[{unit}]").view(np.int64)
    if unit in PER_SECOND:
        seconds, rest = np.divmod(counts, PER_SECOND[unit])
        return seconds, rest * (10**9 // PER_SECOND[unit])
    if unit not in SECONDS_IN:
        most = _MOST_YEARS * (12 if unit == "M" else 1)
        days = counts.clip(-most, most).view(f"M8[{unit}]").astype("M8[D]")
        counts, unit = days.view(np.int64), "D"
    most = TOP // SECONDS_IN[unit]
    return counts.clip(-most, most) * SECONDS_IN[unit], np.zeros_like(counts)


def join_seconds(seconds: np.ndarray, nanoseconds: np.ndarray, unit: str) -> np.ndarray:
    """Counts of the unit, rounded down. Those beyond 64 bits become the nearest that fit."""
    if unit in SECONDS_IN:
        return seconds // SECONDS_IN[unit]
    if unit not in PER_SECOND:
        return (seconds // DAY).view("M8[D]").astype(f"M8[{unit}]").view(np.int64)
    per_second = PER_SECOND[unit]
    rest = nanoseconds // (10**9 // per_second)
    (first, first_rest), (last, last_rest) = divmod(-TOP, per_second), divmod(TOP, per_second)
    counts = seconds * per_second + rest
    counts[(seconds < first) | ((seconds == first) & (rest < first_rest))] = -TOP
    counts[(seconds > last) | ((seconds == last) & (rest > last_rest))] = TOP
    return counts


def counts_in(values: np.ndarray, unit: str) -> np.ndarray:
    return join_seconds(*split_seconds(values), unit)


def clip_seconds(
    seconds: np.ndarray, nanoseconds: np.ndarray, first: int, last: int
) -> tuple[np.ndarray, np.ndarray]:
    """The nearest moments from the start of second `first` to the end of second `last`."""
    nanoseconds = np.select([seconds < first, seconds > last], [0, 10**9 - 1], nanoseconds)
    return seconds.clip(first, last), nanoseconds
