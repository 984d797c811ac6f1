"""Dates, times of day and durations as whole numbers of ticks, and back.

A tick is the coarsest of a month, a day, a second and its thousandths in which all the training
values are whole, so it does not depend on how they were stored. Ticks count from 1970, from
midnight or from zero. Zoned values are counted in UTC, unless they are all local midnights: then
ticks are days or months of the local calendar, which daylight saving does not disturb.
"""

import re
from collections.abc import Hashable
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from .._runtime.fields import Record, read_field, require
from .column import Column
from .iso_text import Spelling, find_spelling, format_iso, is_spelling, looks_iso, parse_iso
from .time_objects import CELL_TYPES, TimeForm, write_periods, write_time_objects
from .time_units import (
    CALENDAR,
    DATE_UNITS,
    DAY,
    PER_SECOND,
    TOP,
    UNITS,
    clip_seconds,
    join_seconds,
    split_seconds,
    unit_of,
)
from .zones import calendar_in, is_fixed, is_zone, offset_name, utc_offsets

_TICKS = ("M", "D", "s", *PER_SECOND)
_PERIOD = re.compile(r"\d{4}(-\d\d){0,2}")
_YEAR = 366 * DAY
_MOST_DAYS = 2**31 - 1  # Arrow and polars count them in 32 bits.
_FEWEST_MONTHS = 3  # Fewer firsts of a month may well be chance.


class _Moments(NamedTuple):
    seconds: np.ndarray
    nanoseconds: np.ndarray
    offsets: np.ndarray | None = None  # from UTC, if each value states its own

    def local(self, zone: str | None) -> np.ndarray:
        """The seconds on the wall clock."""
        if zone is None:
            return self.seconds
        seconds = self.seconds.clip(-TOP + DAY, TOP - DAY)
        return seconds + (utc_offsets(seconds, zone) if self.offsets is None else self.offsets)


@dataclass(frozen=True)
class Clock:
    kind: str  # NumPy's: "M" for dates, "m" for times of day and durations
    unit: str  # of a tick
    stored_unit: str  # of the column's levels
    form: TimeForm
    spelling: Spelling | None = None  # if the column is text

    @cached_property
    def bounds(self) -> tuple[int, int]:
        """The least and the greatest tick that can be written."""
        seconds, nanoseconds = np.array(self._span), np.array([0, 10**9 - 1])
        if self.spelling is None:
            seconds, nanoseconds = split_seconds(self._stored(seconds, nanoseconds))
        if self._is_local:
            seconds = _Moments(seconds, nanoseconds).local(self.form.zone)
        low, high = join_seconds(seconds, nanoseconds, self.unit).tolist()
        start_seconds, start_nanoseconds = split_seconds(np.array([low]).view(self._dtype))
        rounded_down = (start_seconds[0], start_nanoseconds[0]) < (seconds[0], nanoseconds[0])
        return low + 1 if rounded_down else low, high

    def to_ticks(self, column: Column, name: Hashable) -> tuple[np.ndarray, np.ndarray]:
        """The tick of each level, rounded down, and whether the level could be read."""
        n_levels = len(column.levels)
        used = column.tally() > 0
        if not used.any():
            return np.zeros(n_levels, np.int64), np.zeros(n_levels, np.bool_)
        if column.is_text:
            moments, readable = self._read_text(column.levels, used, name)
            zone = self.form.zone
        else:
            self._check_dtype(column, name)
            moments, readable = _Moments(*split_seconds(column.levels)), np.ones(n_levels, np.bool_)
            zone = column.form.zone
        seconds = self._local_seconds(moments, zone) if self._is_local else moments.seconds
        return join_seconds(seconds, moments.nanoseconds, self.unit), readable

    def is_on_tick(self, value: Column) -> bool:
        """Whether `to_ticks` loses nothing of one value."""
        fine, tick = replace(self, unit="us"), Column(self.to_ticks(value, None)[0], value.codes)
        return fine.to_ticks(value, None)[0] == fine.to_ticks(self.from_ticks(tick), None)[0]

    def find_period_unit(self, text: Any) -> str | None:
        """Return the unit of a year, month or day in `text`, if that is longer than a tick."""
        if self.kind != "M" or not isinstance(text, str) or not _PERIOD.fullmatch(text):
            return None
        units = ("Y", *_TICKS)
        n_fields = text.count("-")
        return units[n_fields] if n_fields < units.index(self.unit) else None

    def period_start(self, text: Any, following: bool) -> Column | None:
        """When the year, month or day in some text begins on this clock; or else the next one."""
        if self.kind != "M" or not isinstance(text, str) or not _PERIOD.fullmatch(text):
            return None
        period = np.array([text], "M8")
        start = (period.view(np.int64) + following).view(period.dtype).astype("M8[s]")
        if (zone := self.form.zone) is not None:
            start -= utc_offsets(start.view(np.int64), zone, local=True).astype("m8[s]")
        return Column(start, np.zeros(1, np.uint8), form=TimeForm(zone=zone))

    def from_ticks(self, column: Column, like: Column | None = None) -> Column:
        """A column of ticks in the training form, or in that of `like` if it shows one."""
        writer = self if like is None else self._writer_like(like)
        seconds, nanoseconds = self._instants(column.levels, writer.form.zone)
        seconds, nanoseconds = clip_seconds(seconds, nanoseconds, *writer._span)
        if writer.spelling is None:
            return column._replace(levels=writer._stored(seconds, nanoseconds), form=writer.form)
        local = _Moments(seconds, nanoseconds).local(writer.form.zone)
        texts = format_iso(local, nanoseconds, writer.spelling, writer.form.of_day)
        return column._replace(levels=texts, form=TimeForm())

    def values(self, ticks: np.ndarray) -> np.ndarray:
        """Text if the column was text; otherwise datetime64 (in UTC if zoned) or timedelta64."""
        return self.from_ticks(Column(ticks, np.arange(len(ticks)))).levels

    def texts(self, ticks: np.ndarray) -> list[str]:
        """Short labels, on the wall clock of the column's zone."""
        if self.spelling is not None:
            return self.values(ticks).tolist()
        if self.form.frequency is not None:
            return list(map(str, write_periods(self.values(ticks), self.form.frequency)))
        values = np.asarray(ticks, np.int64).view(self._dtype)
        # Python's objects would drop the last digits of nanoseconds.
        plain = self.form.zone is None and not self.form.of_day
        if self.unit in ("M", "D") or (self.unit == "ns" and plain):
            return list(map(str, values))
        return list(map(str, write_time_objects(values, self.form._replace(cell_type=None))))

    def describe(self) -> Record:
        return {
            "kind": self.kind,
            "unit": self.unit,
            "stored_unit": self.stored_unit,
            **self.form._asdict(),
            "spelling": None if self.spelling is None else self.spelling._asdict(),
        }

    @classmethod
    def restore(cls, record: Record) -> Clock:
        fields = {"kind", "unit", "stored_unit", *TimeForm._fields, "spelling"}
        require(type(record) is dict and set(record) == fields, "a clock has the wrong fields")
        kind, unit, stored = (read_field(record, f, str) for f in ("kind", "unit", "stored_unit"))
        require(kind in ("M", "m"), "the kind of a clock is unknown")
        require(unit in _TICKS and stored in UNITS, "the unit of a clock is unknown")
        form = TimeForm(
            read_field(record, "of_day", bool),
            *(_read_optional(record, field, str) for field in TimeForm._fields[1:]),
        )
        require(form.zone is None or is_zone(form.zone), "a time zone is unknown")
        require(form.cell_type in (None, *CELL_TYPES), "the cell_type of a clock is unknown")
        if kind == "M":
            require(not form.of_day, "a clock of dates has times of day")
        else:
            of_dates = {unit, stored} & {"Y", "M"} or form.zone or form.frequency is not None
            require(not of_dates, "a clock of durations has a calendar")
        if form.frequency is not None:
            write_periods(np.zeros(1, "M8[D]"), form.frequency)  # pandas raises if it is unknown.
        spelling = None
        if (spelt := _read_optional(record, "spelling", dict)) is not None:
            require(set(spelt) == set(Spelling._fields), "a spelling has the wrong fields")
            spelling = Spelling(
                *map(read_field, [spelt] * 3, Spelling._fields, (int, str, str), strict=True)
            )
            is_iso = (kind == "M" or form.of_day) and is_spelling(spelling, form.of_day, form.zone)
            require(is_iso, "the spelling of a clock is not ISO 8601")
        return cls(kind, unit, stored, form, spelling)

    @property
    def _dtype(self) -> np.dtype:
        return np.dtype(f"{self.kind}8[{self.unit}]")

    @property
    def _is_local(self) -> bool:
        return self.form.zone is not None and self.unit in ("M", "D")

    @property
    def _span(self) -> tuple[int, int]:
        """The first and the last second that the form holds, if its unit does not overflow."""
        form = self.form
        if form.of_day:
            return 0, DAY - 1
        is_python = form.cell_type in ("standard", "pandas")
        if form.zone and self.stored_unit == "ns" and self.spelling is None:
            last = TOP // 10**9 - DAY  # pandas needs the local time to fit as well.
            return -last, last
        if self.kind == "M" and (self.spelling or form.zone or form.frequency or is_python):
            return calendar_in(form.zone)
        if self.stored_unit in DATE_UNITS:
            return -_MOST_DAYS * DAY, _MOST_DAYS * DAY
        return -TOP + _YEAR, TOP  # The margin lets the start be rounded down to any tick.

    def _stored(self, seconds: np.ndarray, nanoseconds: np.ndarray) -> np.ndarray:
        counts = join_seconds(seconds, nanoseconds, self.stored_unit)
        return counts.view(f"{self.kind}8[{self.stored_unit}]")

    def _read_text(
        self, texts: np.ndarray, used: np.ndarray, name: Hashable
    ) -> tuple[_Moments, np.ndarray]:
        parsed = parse_iso(texts)
        alike = (parsed.of_day == self.form.of_day) & (parsed.zoned == bool(self.form.zone))
        readable = parsed.valid & alike & (self.kind == "M" or self.form.of_day)
        if (wrong := parsed.valid & used & ~readable).any():
            row = wrong.argmax()
            form = TimeForm(parsed.of_day[row], "UTC" if parsed.zoned[row] else None)
            raise self._mismatch(name, form.meaning("m" if form.of_day else "M"), texts[row])
        return _Moments(parsed.seconds, parsed.nanoseconds, parsed.offsets), readable

    def _check_dtype(self, column: Column, name: Hashable) -> None:
        form = column.form
        if self.form.of_day and form.cell_type == "numpy":  # As `values` gives times of day.
            form = form._replace(of_day=True)
        meaning = form.meaning(column.levels.dtype.kind) if column.is_temporal else "numbers"
        if meaning != self.form.meaning(self.kind):
            raise self._mismatch(name, meaning, column.levels[column.tally().argmax()])

    def _mismatch(self, name: Hashable, meaning: str, example: Any) -> ValueError:
        return ValueError(
            f"Column {name!r} held {self.form.meaning(self.kind)} at fit, but now holds "
            f"{meaning}, such as {example}. Convert it to what it was at fit."
        )

    def _local_seconds(self, moments: _Moments, zone: str | None) -> np.ndarray:
        assert self.form.zone is not None
        seconds = moments._replace(offsets=None).local(self.form.zone)
        if not is_fixed(self.form.zone):
            return seconds
        # An offset says nothing of daylight saving, so a midnight at any other keeps its date.
        own = moments.local(zone)
        return np.where(own % DAY == 0, own, seconds)

    def _instants(self, ticks: np.ndarray, zone: str | None) -> tuple[np.ndarray, np.ndarray]:
        """The seconds and nanoseconds of ticks that are to be written in `zone`."""
        ticks = np.asarray(ticks, np.int64).clip(-TOP, TOP)
        seconds, nanoseconds = split_seconds(ticks.view(self._dtype))
        if self._is_local:
            assert self.form.zone is not None and zone is not None
            midnight_in = zone if is_fixed(self.form.zone) else self.form.zone
            seconds = seconds.clip(*CALENDAR)
            seconds -= utc_offsets(seconds, midnight_in, local=True)
        return seconds, nanoseconds

    def _writer_like(self, like: Column) -> Clock:
        if like.is_text:  # Text that is not ISO shows no spelling.
            valid = parse_iso(like.levels).valid
            like = like._replace(codes=np.flatnonzero(valid & (like.tally() > 0)))
        other = find_clock(like)
        if other is None or other.form.meaning(other.kind) != self.form.meaning(self.kind):
            return self
        if other.spelling and self.spelling and other.spelling.width < self.spelling.width:
            # A few rows may lack the time or the fraction by chance, and it must not be cut off.
            needed = _TICKS.index(self.unit) > _TICKS.index(other.unit)
            width = self.spelling.width if needed else other.spelling.width
            return replace(other, spelling=other.spelling._replace(width=width))
        return other


def find_clock(column: Column) -> Clock | None:
    """The clock of a temporal column, or of text whose every cell is ISO 8601 of one meaning."""
    if column.is_text:
        first = int(column.codes[0]) if len(column.codes) else -1
        if 0 <= first < len(column.levels) and not looks_iso(column.levels[first]):
            return None
    elif not column.is_temporal:
        return None
    levels = column.levels[column.tally() > 0]
    if not len(levels):
        return None
    if column.is_text:
        return _find_text_clock(levels)
    kind, stored = levels.dtype.kind, unit_of(levels.dtype)
    unit = _find_unit(_Moments(*split_seconds(levels)), kind, column.form)
    return Clock(kind, "M" if stored in ("Y", "M") else unit, stored, column.form)


def _find_text_clock(texts: np.ndarray) -> Clock | None:
    if not looks_iso(texts[0]):
        return None
    parsed = parse_iso(texts)
    of_day, zoned = bool(parsed.of_day[0]), bool(parsed.zoned[0])
    if not (parsed.valid & (parsed.of_day == of_day) & (parsed.zoned == zoned)).all():
        return None
    kind = "m" if of_day else "M"
    moments = _Moments(parsed.seconds, parsed.nanoseconds, parsed.offsets)
    unit = _find_unit(moments, kind, TimeForm(of_day, "UTC" if zoned else None))
    if not of_day and parsed.widths.max() == len("YYYY-MM"):
        unit = "M"
    offsets, counts = np.unique(parsed.offsets, return_counts=True)
    # At the greatest offset, a midnight at any of the others falls on its own date.
    offset = int(offsets[-1] if unit in ("M", "D") else offsets[counts.argmax()])
    form = TimeForm(of_day, offset_name(offset) if zoned else None)
    return Clock(kind, unit, unit, form, find_spelling(texts, parsed, offset))


def _find_unit(moments: _Moments, kind: str, form: TimeForm) -> str:
    seconds, nanoseconds, offsets = moments
    if nanoseconds.any():
        unit = next(u for u, n in PER_SECOND.items() if not (nanoseconds % (10**9 // n)).any())
        # Text can be both finer and further from 1970 than 64 bits of nanoseconds allow.
        too_far = np.abs(seconds).max() > TOP // 10**9 + 1
        return "us" if unit == "ns" and too_far else unit
    # Looking up offsets is slow, and the first value mostly settles it.
    first = _Moments(seconds[:1], nanoseconds[:1], None if offsets is None else offsets[:1])
    if form.of_day or first.local(form.zone)[0] % DAY:
        return "s"
    days, rest = np.divmod(moments.local(form.zone), DAY)
    if rest.any():
        return "s"
    dates = np.unique(days).view("M8[D]")
    monthly = kind == "M" and len(dates) >= _FEWEST_MONTHS
    return "M" if monthly and (dates.astype("M8[M]") == dates).all() else "D"


def _read_optional(record: Record, name: str, kind: type) -> Any:
    return None if record[name] is None else read_field(record, name, kind)
