"""One column of a user's table, in the same form whatever held it."""

import numbers
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._statistics.evidence import MISSING
from .byte_loops import translate
from .time_objects import TimeForm, is_time_object, read_time_objects, require_fixed_length
from .time_units import DATE_UNITS, unit_of

LARGEST_NUMBER = 1e150
"""Beyond it, the widths of bins and tails would overflow."""

_BYTE_LEVELS = np.arange(MISSING)
_BYTE_LEVELS.flags.writeable = False


class Column(NamedTuple):
    """Cell i holds ``levels[codes[i]]``. Levels may repeat, and need not all be in use."""

    levels: np.ndarray  # numbers, datetime64, timedelta64, or an object array of text; not missing
    codes: np.ndarray  # a missing cell is 255 in an array of uint8, and -1 in any other
    declared: bool = False  # whether the levels come from a categorical dtype
    form: TimeForm = TimeForm()  # of temporal levels

    @property
    def is_text(self) -> bool:
        return self.levels.dtype == object

    @property
    def is_temporal(self) -> bool:
        return self.levels.dtype.kind in "Mm"

    @property
    def is_dates(self) -> bool:
        """Whether the levels are dates with no time of day."""
        return self.levels.dtype.kind == "M" and unit_of(self.levels.dtype) in DATE_UNITS

    def missing(self) -> np.ndarray:
        return self.codes == (MISSING if self.codes.dtype == np.uint8 else -1)

    def spread(self, of_level: np.ndarray, of_missing: Any) -> np.ndarray:
        """Turn a value for each level into a value for each cell."""
        bytewise = self.codes.dtype == np.uint8
        table = np.full(256 if bytewise else len(of_level) + 1, of_missing, of_level.dtype)
        table[: len(of_level)] = of_level
        if bytewise and table.dtype == np.uint8:
            cells = np.empty(len(self.codes), np.uint8)
            translate(np.ascontiguousarray(self.codes), table, cells)
            return cells
        return table[self.codes]

    def places(self) -> np.ndarray:
        """The codes as indices, with -1 for a missing cell."""
        return self.spread(np.arange(len(self.levels)), -1)

    def tally(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The weight of each level."""
        slots = self.codes if self.codes.dtype == np.uint8 else self.codes.astype(np.intp) + 1
        counts = np.bincount(slots, weights, len(self.levels) + 1)
        return counts[: len(self.levels)] if self.codes.dtype == np.uint8 else counts[1:]


def recoded(column: Column, declared: list[Any]) -> tuple[list[Any], np.ndarray]:
    """The declared levels followed by the column's others, and each cell's place among them."""
    own = column.levels.tolist()
    known = set(declared)
    levels = [*declared, *(level for level in dict.fromkeys(own) if level not in known)]
    place = {level: code for code, level in enumerate(levels)}
    return levels, column.spread(np.array([place[level] for level in own], np.intp), -1)


def as_bytes(values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Numbers as bytes, with NaN as `MISSING`; and which columns that leaves unchanged."""
    if values.dtype == np.bool_:
        return values.view(np.uint8), np.ones(values.shape[1:], np.bool_)
    with np.errstate(invalid="ignore"):
        cells = values.astype(np.uint8, copy=False)
    if values.dtype.kind != "f":
        lowest = 0 if values.dtype.kind == "u" else values.min()
        if lowest >= 0 and values.max() < MISSING:
            return cells, np.ones(values.shape[1:], np.bool_)
    fits = (cells == values) & (cells != MISSING)
    if values.dtype.kind == "f" and not fits.all():
        missing = np.isnan(values)
        cells |= -missing.view(np.uint8)
        fits |= missing
    return cells, np.ones(values.shape[1:], np.bool_) if fits.all() else fits.all(axis=0)


def from_bytes(cells: np.ndarray) -> Column:
    # Adding 1 wraps a missing cell round to 0.
    return Column(_BYTE_LEVELS[: (cells + np.uint8(1)).max()], cells)


def from_values(values: np.ndarray, name: Hashable) -> Column:
    """Read a one-dimensional array of any dtype."""
    if values.dtype.kind in "OUT":
        codes: dict[Any, int] = defaultdict()
        codes.default_factory = codes.__len__  # type: ignore[attr-defined]
        cells = values.tolist()
        try:
            coded = np.fromiter(map(codes.__getitem__, cells), np.intp, len(cells))
        except TypeError:
            raise refusal(name, next(c for c in cells if not isinstance(c, Hashable))) from None
        return from_codes(list(codes), coded, name)
    if values.dtype.kind in "Mm":
        return from_times(values, TimeForm(), name)
    if values.dtype.kind not in "biuf":
        raise refusal(name, values[0])
    small, fits = as_bytes(np.ascontiguousarray(values))
    if values.dtype == np.bool_:
        return Column(np.array([False, True]), small)
    if fits:
        return from_bytes(small)
    if values.dtype.kind != "f":
        return Column(values, np.arange(len(values)))
    present = values == values
    return Column(_finite(values[present], name), _codes_of(present))


def from_times(values: np.ndarray, form: TimeForm, name: Hashable) -> Column:
    """Read datetime64 or timedelta64 values, with NaT for a missing cell."""
    present = ~np.isnat(values)
    if not present.any():  # Like any empty column, it says nothing of what belongs there.
        return Column(np.empty(0), _codes_of(present))
    require_fixed_length(values.dtype, name)
    return Column(values[present], _codes_of(present), form=form)


def from_codes(
    levels: Sequence[Any], codes: np.ndarray, name: Hashable, declared: bool = False
) -> Column:
    """Read codes into Python objects. A cell is missing if its code is -1 or its object is null."""
    form = TimeForm()
    if set(map(type, levels)) == {str}:
        parsed = np.array(levels, object)
    else:
        present = np.array([not is_missing(level) for level in levels], np.bool_)
        kept = [level for level, keep in zip(levels, present, strict=True) if keep]
        if any(map(is_time_object, {type(level): level for level in kept}.values())):
            parsed, form = read_time_objects(kept, name)
        else:
            parsed = _parse(kept, name)
        if not present.all():
            codes = np.append(_codes_of(present), -1)[codes]
    codes = codes.astype(np.uint8 if len(parsed) < MISSING else np.intp)
    return Column(parsed, codes, declared, form)


def from_cells(cells: Sequence[Any], name: Hashable) -> Column:
    """Read a few Python objects, each as a cell."""
    return from_codes(cells, np.arange(len(cells)), name)


def is_missing(value: Any) -> bool:
    if value is None:
        return True
    # NaN and NaT differ from themselves; pandas' NA answers with itself.
    differs = value != value
    return bool(differs) if isinstance(differs, bool | np.bool_) else differs is value


def refusal(name: Hashable, value: Any) -> Exception:
    """The error for a value that is not a label, a number or a date."""
    if isinstance(value, complex | np.complexfloating):
        return ValueError(f"Complex data not supported: column {name!r} holds {value}.")
    return TypeError(
        f"Column {name!r} holds a {type(value).__name__}, but each cell of the X argument must "
        "be a string, a number, a boolean, a date or missing."
    )


def _codes_of(present: np.ndarray) -> np.ndarray:
    """The codes of cells that each have a level of their own, unless they are missing."""
    return np.where(present, np.cumsum(present) - 1, -1)


def _parse(levels: list[Any], name: Hashable) -> np.ndarray:
    text = [level for level in levels if isinstance(level, str)]
    others = [level for level in levels if not isinstance(level, str)]
    for level in others:
        unreal = isinstance(level, complex | np.complexfloating)
        if unreal or not isinstance(level, numbers.Number | np.bool_):
            raise refusal(name, level)
    if text and others:
        raise ValueError(
            f"Column {name!r} mixes text, such as {text[0]!r}, with numbers, such as "
            f"{others[0]!r}. Convert it to one of the two, with None or NaN for missing cells."
        )
    if text:
        return np.array([str.__str__(level) for level in text], object)
    values = np.array(others)
    if values.dtype.kind == "f" and set(map(type, others)) == {int} and min(others) >= 0:
        values = np.array(others, np.uint64)  # NumPy rounds small ones that stand beside 2**63.
    return values if values.dtype.kind in "biu" else _finite(values, name)


def _finite(values: np.ndarray, name: Hashable) -> np.ndarray:
    """The values as floats."""
    try:
        values = values.astype(np.float64, copy=False)
    except OverflowError:  # Python's integers have no limit.
        values = np.array([np.inf])
    if len(values) and np.abs(values).max() > LARGEST_NUMBER:
        raise ValueError(
            f"Column {name!r} holds infinity or a number beyond 1e150. Replace it with NaN if "
            "the value is unknown, or with a finite number."
        )
    return values
