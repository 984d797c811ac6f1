"""Dates and times of day as text in ISO 8601. No other spelling is read, so none is guessed."""

import re
from collections import defaultdict
from typing import NamedTuple

import numpy as np

from .time_units import DAY, counts_in
from .zones import offset_name

# The shapes of the spellings, with every digit as 0.
_TIME = r"(?P<hour>00):(?P<minute>00)(?::(?P<second>00)(?:\.(?P<fraction>0{1,9}))?)?"
_ZONE = r"(?P<suffix>Z|[-+](?P<zone_hours>00)(?::?(?P<zone_minutes>00))?)"
_DATE = rf"(?P<year>0000)-(?P<month>00)(?:-(?P<day>00)(?:(?P<separator>[T ]){_TIME}{_ZONE}?)?)?"
_SHAPES = (re.compile(_DATE), re.compile(_TIME))
_ZEROS = str.maketrans("123456789", "0" * 9)
_LONGEST = len("0000-00-00T00:00:00.000000000+00:00")


class Spelling(NamedTuple):
    """How a column writes its values."""

    width: int  # without the suffix
    separator: str  # between the date and the time
    suffix: str  # "", "Z" or an offset


class Parsed(NamedTuple):
    """An entry for each text. Those of text that is not ISO are 0."""

    seconds: np.ndarray  # since 1970 in UTC, or since midnight
    nanoseconds: np.ndarray
    offsets: np.ndarray  # from UTC, in seconds
    valid: np.ndarray
    of_day: np.ndarray
    zoned: np.ndarray
    widths: np.ndarray  # as in `Spelling`


def looks_iso(text: str) -> bool:
    """Whether the digits and marks are in the right places, though there may be no such date."""
    return len(text) <= _LONGEST and _match(text.translate(_ZEROS)) is not None


def parse_iso(texts: np.ndarray) -> Parsed:
    # A column has few shapes, and the texts of one shape are read together as a matrix of digits.
    rows_of_shape = defaultdict(list)
    for row, text in enumerate(texts.tolist()):
        if len(text) <= _LONGEST:
            rows_of_shape[text.translate(_ZEROS)].append(row)
    dtypes = (np.int64, np.int64, np.int64, np.bool_, np.bool_, np.bool_, np.int64)
    parsed = Parsed(*(np.zeros(len(texts), dtype) for dtype in dtypes))
    for shape, rows in rows_of_shape.items():
        if match := _match(shape):
            part = _parse_shape(texts[rows], match)
            for whole, values in zip(parsed, part, strict=True):
                whole[rows] = np.where(part.valid, values, 0)
    return parsed


def find_spelling(texts: np.ndarray, parsed: Parsed, offset: int) -> Spelling:
    """The finest precision among valid texts, and the suffix of one that has this offset."""
    width = int(parsed.widths.max())
    finest = texts[parsed.widths.argmax()]
    row = np.argmax(parsed.offsets == offset)
    separator = " " if " " in finest else "T"
    return Spelling(width, separator, texts[row][parsed.widths[row] :])


def is_spelling(spelling: Spelling, of_day: bool, zone: str | None) -> bool:
    """Whether what it writes is ISO, and says rightly which zone it is in."""
    if spelling.separator not in ("T", " ") or not 0 < spelling.width <= _LONGEST:
        return False
    zero = np.zeros(1, np.int64)
    parsed = parse_iso(format_iso(zero, zero, spelling, of_day))
    written = offset_name(int(parsed.offsets[0])) if parsed.zoned[0] else None
    return bool(parsed.widths[0] == spelling.width and written == zone)


def format_iso(
    seconds: np.ndarray, nanoseconds: np.ndarray, spelling: Spelling, of_day: bool
) -> np.ndarray:
    """An object array of text, for local times in the years 1 to 9999."""
    letters = np.empty((len(seconds), 29), np.uint8)
    letters[:, :19] = seconds.view("M8[s]").astype("S19").view(np.uint8).reshape(-1, 19)
    letters[:, 10] = ord(spelling.separator)
    letters[:, 19] = ord(".")
    letters[:, 20:] = nanoseconds[:, None] // 10 ** np.arange(8, -1, -1) % 10 + ord("0")
    kept = np.ascontiguousarray(letters[:, 11 if of_day else 0 :][:, : spelling.width])
    return kept.view(f"S{kept.shape[1]}")[:, 0].astype(str).astype(object) + spelling.suffix


def _match(shape: str) -> re.Match[str] | None:
    return _SHAPES[0].fullmatch(shape) or _SHAPES[1].fullmatch(shape)


def _parse_shape(texts: np.ndarray, shape: re.Match[str]) -> Parsed:
    letters = np.frombuffer("".join(texts.tolist()).encode(), np.uint8).reshape(len(texts), -1)
    parts = shape.groupdict("")

    def number(part: str, default: int = 0) -> np.ndarray:
        if not parts.get(part):
            return np.full(len(texts), default)
        digits = letters[:, slice(*shape.span(part))] - ord("0")
        return digits @ 10 ** np.arange(digits.shape[1])[::-1]

    year, month, day = number("year", 1970), number("month", 1), number("day", 1)
    hour, minute, second = number("hour"), number("minute"), number("second")
    zone_hours, zone_minutes = number("zone_hours"), number("zone_minutes")
    months = (year - 1970) * 12 + month - 1
    start, stop = (counts_in((months + later).view("M8[M]"), "D") for later in (0, 1))
    valid = (year >= 1) & (month >= 1) & (month <= 12) & (day >= 1) & (day <= stop - start)
    valid &= (hour < 24) & (minute < 60) & (second < 60) & (zone_hours < 24) & (zone_minutes < 60)
    suffix = parts.get("suffix", "")
    offsets = (zone_hours * 3600 + zone_minutes * 60) * (-1 if suffix.startswith("-") else 1)
    return Parsed(
        seconds=(start + day - 1) * DAY + hour * 3600 + minute * 60 + second - offsets,
        nanoseconds=number("fraction") * 10 ** (9 - len(parts["fraction"])),
        offsets=offsets,
        valid=valid,
        of_day=np.full(len(texts), "year" not in parts),
        zoned=np.full(len(texts), bool(suffix)),
        widths=np.full(len(texts), letters.shape[1] - len(suffix)),
    )
