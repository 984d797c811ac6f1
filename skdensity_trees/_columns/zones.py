"""Time zones by name: a key of the IANA database, "UTC", or an offset such as "+05:30"."""

import datetime
import re
from zoneinfo import ZoneInfo

import numpy as np

from .time_units import CALENDAR, DAY

_OFFSET = re.compile(r"([-+])(\d\d):?(\d\d)", re.ASCII)
_EPOCH = datetime.datetime(1970, 1, 1)
_SECOND = datetime.timedelta(seconds=1)


def offset_name(seconds: int) -> str:
    hours, minutes = divmod(abs(seconds) // 60, 60)
    return f"{'-' if seconds < 0 else '+'}{hours:02}:{minutes:02}"


def zone_name(zone: datetime.tzinfo) -> str:
    """The name of a zone of the standard library, pytz or dateutil; "UTC" if it has none."""
    if (offset := zone.utcoffset(None)) is not None:
        return offset_name(offset // _SECOND) if offset else "UTC"
    path = getattr(zone, "_filename", "")  # dateutil keeps the key nowhere else.
    key = getattr(zone, "key", None) or getattr(zone, "zone", path.rpartition("zoneinfo/")[2])
    return key if is_zone(key) else "UTC"


def zone_named(name: str) -> datetime.tzinfo:
    if name == "UTC":
        return datetime.UTC
    if match := _OFFSET.fullmatch(name):
        offset = datetime.timedelta(hours=int(match[2]), minutes=int(match[3]))
        return datetime.timezone(-offset if match[1] == "-" else offset)
    return ZoneInfo(name)


def is_zone(name: str) -> bool:
    try:
        zone_named(name)
    except KeyError, OSError, ValueError:
        return False
    return True


def is_fixed(name: str) -> bool:
    return zone_named(name).utcoffset(None) is not None


def utc_offsets(seconds: np.ndarray, name: str, *, local: bool = False) -> np.ndarray:
    """The zone's offset, in seconds, at each instant or, if `local`, each time on its clocks.

    A local time that is skipped or repeated gets the offset from before the change.
    """
    zone = zone_named(name)
    if (fixed := zone.utcoffset(None)) is not None:
        return np.full(len(seconds), fixed // _SECOND)
    inside = seconds.clip(CALENDAR[0] + DAY, CALENDAR[1] - DAY)
    distinct, places = np.unique(inside, return_inverse=True)
    moments = ((_EPOCH + count * _SECOND).replace(tzinfo=zone) for count in distinct.tolist())
    if not local:
        moments = (zone.fromutc(moment) for moment in moments)
    offsets = np.array([moment.utcoffset() for moment in moments], "m8[s]")
    return offsets.view(np.int64)[places]


def calendar_in(name: str | None) -> tuple[int, int]:
    """The first and the last second that lie in the years 1 to 9999 both in UTC and the zone."""
    early, late = utc_offsets(np.array(CALENDAR), name or "UTC").tolist()
    return CALENDAR[0] - min(early, 0), CALENDAR[1] - max(late, 0)
