"""The recording step of a column of numbers, and positions counted in steps.

All that is learned of a column is learned on positions, so no unit or offset can change it.
"""

import math
from dataclasses import dataclass, replace
from typing import Self

import numpy as np

from .._runtime.compiling import kernel
from .._runtime.fields import Record, read_field, require
from .._runtime.signatures import Vector

_EXACT = 2**53  # Floats hold every whole number up to here.
_POWERS_OF_TEN = 10.0 ** np.arange(16)
# A step is no rounding to speak of if the bulk of the values spans more steps than this.
_MOST_STEPS = 2**25
_STRAY_SHARE, _FEWEST_FOR_GRID = 0.01, 5


@dataclass(frozen=True)
class Grid:
    origin: int | float  # Whole numbers stay Python's integers, which lose no digit.
    step: int | float
    rounded: bool = True  # If not, `step` is only the width that a repeated value is given.
    decimals: int = -1  # to which new values are rounded; -1 for none
    log_width: float = 0.0  # of one step, in the units that scores refer to

    @property
    def is_beyond_floats(self) -> bool:
        return type(self.origin) is int and abs(self.origin) > _EXACT // 4

    def positions(self, values: np.ndarray) -> np.ndarray:
        offsets = values.astype(np.float64) - float(self.origin)
        if self.is_beyond_floats:
            offsets -= self.origin - int(float(self.origin))
            if values.dtype.kind in "iu":  # Wrapping round is exact where the result is small.
                exact = (values.astype(np.uint64) - np.uint64(self.origin % 2**64)).view(np.int64)
                offsets = np.where(np.abs(offsets) < 2.0**62, exact, offsets)
        return count_steps(offsets, float(self.step), self.rounded)

    def values(self, positions: np.ndarray) -> np.ndarray:
        values = float(self.origin) + positions * float(self.step)
        if type(self.origin) is not int:
            return values.round(self.decimals) + 0.0 if self.decimals >= 0 else values
        if np.abs(values).max(initial=abs(self.origin)) < _EXACT // 2:
            return values.astype(np.int64)
        dtype = np.uint64 if values.min() >= 0 and values.max() >= 2.0**63 else np.int64
        steps = positions.clip(-(2.0**63), 2.0**63 - 1024).astype(np.int64).view(np.uint64)
        exact = (np.uint64(self.origin % 2**64) + steps * np.uint64(self.step)).view(dtype)
        limits = np.iinfo(dtype)
        wrapped = np.abs(exact.astype(np.float64) - values) > 2.0**60
        return np.where(wrapped, np.where(values > 0, dtype(limits.max), dtype(limits.min)), exact)

    def move_origin(self, position: float) -> Grid:
        """Return the same grid with its origin at `position`, or at the step below it."""
        if not self.rounded:
            return replace(self, origin=self.origin + position * self.step)
        [origin] = self.values(np.floor([position])).tolist()
        return replace(self, origin=origin)

    def describe(self) -> Record:
        return dict(vars(self))

    @classmethod
    def restore(cls, record: Record) -> Self:
        number = int if type(record["origin"]) is int else float
        grid = cls(
            read_field(record, "origin", number),
            read_field(record, "step", number),
            read_field(record, "rounded", bool),
            read_field(record, "decimals", int),
            read_field(record, "log_width", float),
        )
        top = 2**64 if number is int else 1e151
        within = abs(grid.origin) < top and 0 < grid.step < top and -1 <= grid.decimals < 16
        require(within and math.isfinite(grid.log_width), "a grid is out of range")
        return grid


def count_steps(offsets: np.ndarray, step: float | np.ndarray, rounded: bool) -> np.ndarray:
    with np.errstate(over="ignore"):
        positions = (offsets / step).clip(-1e300, 1e300)
    return np.floor(positions + 0.5) if rounded else positions


def as_whole(values: np.ndarray) -> np.ndarray:
    """Sorted floats as integers if that is what they are, as when a column had a NaN."""
    if values.dtype.kind != "f" or max(-values[0], values[-1]) > _EXACT or (values % 1).any():
        return values
    return values.astype(np.int64)


def find_grid(values: np.ndarray, units: np.ndarray) -> Grid:
    """The grid of sorted, distinct values, each observed so many times.

    A stray or two among rounded values must not make the step, and so the score of every repeated
    value, depend on which fold they fall in.
    """
    grid = _grid_of_all(values)
    order = np.argsort(-units, kind="stable") if units.max() >= 2 else np.empty(0, int)
    common = order[(np.cumsum(units[order]) <= 0.9 * units.sum()) & (units[order] >= 2)]
    if len(common) < _FEWEST_FOR_GRID:
        return grid
    coarse = _grid_of_all(as_whole(values[np.sort(common)]))
    if not coarse.rounded or (grid.rounded and coarse.step < 1.5 * grid.step):
        return grid
    offsets = replace(coarse, rounded=False).positions(values)
    n_strays = units[np.abs(offsets - np.rint(offsets)) > 0.01].sum()
    return coarse if n_strays <= max(2, _STRAY_SHARE * units.sum()) else grid


def _grid_of_all(values: np.ndarray) -> Grid:
    # The origin lies among the values, where precision is needed.
    below, above = values[(len(values) - 1) // 2].item(), values[len(values) // 2].item()
    if values.dtype.kind != "f":
        step = int(np.gcd.reduce(np.diff(values.astype(np.uint64)))) or 1
        if len(values) == 2:  # Any two fit a grid, so only a round step is believed.
            step = 10 ** (len(str(step)) - len(str(step).rstrip("0")))
        origin = int(below) + (int(above) - int(below)) // step // 2 * step
        return Grid(origin, step, log_width=math.log(step))

    with np.errstate(over="ignore"):
        narrow = bool((values.astype(np.float32) == values).all())
    decimals = _count_decimals(values, 2.0**-23 if narrow else 2.0**-51)
    found = _find_step(values, narrow)
    if found is None:  # A constant has probability 1, in a cell as wide as its last digit.
        width = 10.0**-decimals if decimals >= 0 else abs(below) * 1e-6
        return Grid(below, max(width, 1e-300), decimals=decimals)
    width, rounded = found
    # A decimal step is exact, provided that it still meets the furthest values.
    drift = abs(round(width, decimals) / width - 1) * max(1000.0, (values[-1] - values[0]) / width)
    if rounded and decimals >= 0 and drift < 0.1:
        width, below = round(width, decimals), round(below, decimals)
    middle = below + (above - below) / width // 2 * width
    return Grid(middle, width, rounded, decimals, math.log(width))


def _count_decimals(values: np.ndarray, precision: float) -> int:
    def are_whole(scaled: np.ndarray) -> np.ndarray:
        return (np.abs(scaled - np.rint(scaled)) <= precision * np.abs(scaled)).all(axis=-1)

    some = are_whole(_POWERS_OF_TEN[:, None] * values[:: len(values) // 32 + 1])
    return next((k for k in np.flatnonzero(some).tolist() if are_whole(10.0**k * values)), -1)


def _find_step(values: np.ndarray, narrow: bool) -> tuple[float, bool] | None:
    """The step, and whether the values were rounded to it. None if they are all but equal."""
    gaps, sizes = np.diff(values), np.maximum(np.abs(values[1:]), np.abs(values[:-1]))
    order = np.argsort(gaps)
    gaps, sizes = gaps[order], sizes[order]
    middle_gap = gaps[len(gaps) // 2] if len(gaps) else 0.0
    apart = gaps > np.maximum(2.0**-49 * sizes, max(1e-9 * middle_gap, 1e-300))
    gaps, sizes = gaps[apart], sizes[apart]
    if not len(gaps):
        return None
    bulk = values[-1 - len(values) // 10] - values[len(values) // 10]
    by_chance = 1000 ** min(len(gaps) - 1, 3)  # A few values fit any fine grid.
    finest = bulk / max(2, min(_MOST_STEPS, by_chance))

    # The error of a gap may come from rescaled values being written with a few digits, from single
    # precision, from double, or from an offset that was later removed. Coarse grids come first.
    exact = 2.0**-51 * sizes
    models = [exact + share * gaps[0] for share in (5e-3, 1e-4, 1e-6) if len(gaps) >= 8]
    if narrow:
        models.append(2.0**-23 * sizes)
        finest = max(finest, min(2.0**-23 * np.median(sizes), middle_gap / 8))
    for errors in [*models, exact, exact + 1e-9 * gaps[0]]:
        step = _approximate_gcd(gaps, errors)
        if step > finest:
            return step, True
    return float(gaps[len(gaps) // 10]), False


@kernel
def _approximate_gcd(gaps: Vector[float], errors: Vector[float]) -> float:
    """Euclid's algorithm on ascending gaps that carry errors. 0 if they drown the divisor."""
    step, error, n_unclear = gaps[0], errors[0], 0
    for place in range(1, len(gaps)):
        large, large_error, small, small_error = gaps[place], errors[place], step, error
        if large_error + large / step * error > 0.2 * step:
            n_unclear += 1
            continue
        of_large, of_small = 0.0, 1.0  # The step is this combination of the two.
        while True:
            quotient = np.rint(large / small)
            rest, rest_error = large - quotient * small, large_error + quotient * small_error
            if small < step and rest_error > 0.01 * small:
                return 0.0
            of_large, of_small = of_large * quotient + of_small, of_large * np.sign(rest)
            if abs(rest) <= rest_error:
                break
            large, large_error, small, small_error = small, small_error, abs(rest), rest_error
        step, error = step / abs(of_large), error / abs(of_large)
        n_steps = np.rint(gaps[place] / step)
        if errors[place] / n_steps < error:  # A longer gap measures the step more finely.
            step, error = gaps[place] / n_steps, errors[place] / n_steps
    if 2 * n_unclear >= len(gaps):
        return 0.0
    length, n_steps = 0.0, 0.0  # The errors of neighbouring gaps cancel in their sum.
    for place in range(len(gaps)):
        if errors[place] + gaps[place] / step * error <= 0.2 * step:
            length, n_steps = length + gaps[place], n_steps + np.rint(gaps[place] / step)
    return length / n_steps if n_steps else step
