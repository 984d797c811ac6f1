"""Counts and measurements: a `NumberLine`, laid out in the positions of a `Grid`.

A bin is a state of the model. The pieces within it give the shape of the column's own
distribution, however few the bins are.
"""

from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import pairwise
from typing import Any, Self

import numpy as np

from .._runtime.fields import Record, read_array, read_field, require, require_within
from .._statistics.cell_numbers import Axis, locate
from .._statistics.evidence import MISSING
from .._statistics.number_line import NumberLine
from .._statistics.regions import Region
from .casting import within_range
from .codec import Codec, Coded, Range, Restore, require_form, require_shares
from .column import Column
from .grid import Grid
from .labels import float_twins, read_numbers

_ON_A_STEP = 1e-4  # in steps; what floats may miss it by


@dataclass(frozen=True, eq=False)
class Numbers(Codec):
    kind: str
    categories: np.ndarray  # (n_states,) each bin's median
    grid: Grid
    # These four, and `bounds`, are as in `NumberLine`.
    edges: np.ndarray
    states: np.ndarray
    log_shares: np.ndarray
    scales: np.ndarray
    repeated: np.ndarray  # the exact values that have a piece to themselves
    repeated_pieces: np.ndarray
    bounds: np.ndarray
    steps_only: bool = False  # Whether a value between steps is an unseen label, as in format 1.

    tag, kinds = "numbers", ("count", "measurement")

    @property
    def n_states(self) -> int:
        return len(self.categories)

    @property
    def n_bins(self) -> int:
        return self.n_states

    @property
    def bin_edges(self) -> np.ndarray:
        return float(self.grid.origin) + self._bin_edges * float(self.grid.step)

    def bin_starts(self) -> np.ndarray:
        """The least value of each bin but the first, in a rounded column."""
        return self.grid.values(self._bin_edges[1:-1] + 0.5)

    @cached_property
    def _bin_edges(self) -> np.ndarray:
        inner = self.edges[np.searchsorted(self.states, np.arange(1, self.n_states))]
        return np.concatenate(([-np.inf], inner, [np.inf]))

    @cached_property
    def line(self) -> NumberLine:
        pieces = self.edges, self.states, self.log_shares, self.scales
        return NumberLine(*pieces, self.bounds, self.grid.rounded)

    @cached_property
    def axis(self) -> Axis | None:
        if self.steps_only or self.n_states < 2:
            return None
        dominant = self.log_shares[self.repeated_pieces] > np.log(0.5)
        spikes, rounded = self._repeated_positions[dominant], self.grid.rounded
        return Axis(self.edges, self.states, self.log_shares, self.bounds, spikes, rounded)

    @cached_property
    def _repeated_positions(self) -> np.ndarray:
        return self.edges[self.repeated_pieces] + 0.5 * self.grid.rounded

    @property
    def is_plain(self) -> bool:
        """Whether a value's float is all that `encode` needs."""
        return not (self.steps_only or self.grid.is_beyond_floats or self._point_of_twin)

    def encode(self, column: Column, name: Hashable) -> Coded:
        require_form(column, name, "numbers")
        values = column.levels
        if values.dtype.kind not in "biuf":  # None of them is in use.
            values = np.zeros(len(values))
        positions = self.grid.positions(self._untwinned(values))
        pieces = locate(self.edges, positions)
        states, log_in_state = self.states[pieces], self.line.log_in_state(pieces, positions)
        log_rest = log_in_state - self.grid.log_width
        if not self.steps_only:
            return Coded(states, log_rest, None, (positions, log_in_state))
        between = values % float(self.grid.step) != 0
        states[between], log_rest[between] = MISSING, 0.0
        return Coded(states, log_rest, between)

    @cached_property
    def _point_of_twin(self) -> dict[float, float]:
        exact = len(self.repeated) and self.repeated.dtype.kind == "f" and not self.grid.rounded
        return float_twins(self.repeated) if exact else {}

    def _untwinned(self, values: np.ndarray) -> np.ndarray:
        for twin, point in self._point_of_twin.items():
            values = np.where(values == twin, point, values)
        return values

    def among(self, values: Column, name: Hashable) -> Region:
        require_form(values, name, "numbers")
        return Region.around(self.grid.positions(self._untwinned(values.levels)))

    def between(self, ends: Range, name: Hashable) -> Region:
        low, high = ends.read(name, "numbers")
        return Region.between(
            self._cut(low, above=not ends.low.included) if ends.low and len(low) else -np.inf,
            self._cut(high, above=ends.high.included) if ends.high and len(high) else np.inf,
        )

    def _cut(self, value: np.ndarray, above: bool) -> float:
        """The position that parts one value from those just above it, or else just below."""
        [position] = replace(self.grid, rounded=False).positions(self._untwinned(value))
        if not self.grid.rounded:
            return np.nextafter(position, np.inf) if above else position
        slack = _ON_A_STEP * (type(self.grid.step) is not int)
        return np.floor(position + slack) + 0.5 if above else np.ceil(position - slack) - 0.5

    def chances(self, region: Region) -> np.ndarray:
        return self.line.chances(region)

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Column:
        return Column(self._values(self.draw_positions(states, rng)), np.arange(len(states)))

    def draw_positions(
        self, states: np.ndarray, rng: np.random.Generator | None, region: Region | None = None
    ) -> np.ndarray:
        if rng is None:
            return self.line.invert(states, np.full(len(states), 0.5)).clip(*self.bounds)
        if region is not None:
            return self.line.draw_within(region, states, rng)
        positions = self.line.invert(states, rng.random(len(states)))
        outside = np.flatnonzero((positions < self.bounds[0]) | (positions > self.bounds[1]))
        if len(outside):
            positions[outside] = self.line.draw_within(
                self.line.sample_region, states[outside], rng
            )
        return positions

    def values_at(self, positions: np.ndarray) -> Column:
        points = self._repeated_positions
        if len(points) and not self.grid.rounded:  # A repeated value counts as one step wide.
            nearest = points[np.searchsorted((points[1:] + points[:-1]) / 2, positions)]
            positions = np.where(np.abs(positions - nearest) <= 0.5, nearest, positions)
        return Column(self._values(positions), np.arange(len(positions)))

    def means_at(self, positions: np.ndarray) -> Column:
        values = float(self.grid.origin) + positions * float(self.grid.step)
        return Column(values, np.arange(len(values)))

    def medians(self) -> np.ndarray:
        return self._values(self.draw_positions(np.arange(int(self.states[-1]) + 1), None))

    def _values(self, positions: np.ndarray) -> np.ndarray:
        values = self.grid.values(positions)
        if len(self.repeated):
            pieces = locate(self.edges, positions)
            places = np.searchsorted(self.repeated_pieces, pieces).clip(max=len(self.repeated) - 1)
            exact = self.repeated_pieces[places] == pieces
            values[exact] = within_range(self.repeated, values.dtype)[places[exact]]
        return values

    def state_names(self) -> list[object]:
        return [self.name_range(state, state) for state in range(self.n_states)]

    def name_states(
        self, states: Sequence[int], spell: Callable[[np.ndarray], list[str]] | None = None
    ) -> list[object]:
        """Neighbouring bins merge into one range."""
        runs = np.split(np.asarray(states), np.flatnonzero(np.diff(states) > 1) + 1)
        return [self.name_range(run[0], run[-1], spell) for run in runs]

    def name_range(
        self, first: int, last: int, spell: Callable[[np.ndarray], list[str]] | None = None
    ) -> str:
        """The values from the start of bin `first` to the end of bin `last`."""
        low, high = self._bin_edges[[first, last + 1]]
        if low == -np.inf and high == np.inf:
            return "any"
        inner = self._bin_edges[1:-1]
        if self.grid.rounded:
            ends = np.concatenate((self.bin_starts(), self.grid.values(inner - 0.5)))
            texts = (spell or _spell)(ends)
            least, most = texts[first - 1], texts[(len(inner) + last) % len(texts)]
            if np.isinf(low) or np.isinf(high):
                return f"≤ {most}" if np.isinf(low) else f"≥ {least}"
            return least if least == most else f"{least} to {most}"
        texts = _spell(self.bin_edges)
        start, end = texts[first], texts[last + 1]
        if np.isinf(low) or np.isinf(high):
            return f"< {end}" if np.isinf(low) else f"≥ {start}"
        return start if low == high else f"[{start}, {end})"

    def describe(self) -> Record:
        record: dict[str, Any] = {name: getattr(self, name) for name in self.__dataclass_fields__}
        return record | {"grid": self.grid.describe()}

    @classmethod
    def restore(cls, record: Record, restore: Restore) -> Self:
        states, repeated = (
            read_array(record, "states", np.uint8, None),
            read_numbers(record, "repeated"),
        )
        codec = cls(
            read_field(record, "kind", str),
            read_numbers(record, "categories"),
            Grid.restore(record["grid"]),
            read_array(record, "edges", np.float64, len(states) + 1),
            states,
            read_array(record, "log_shares", np.float64, len(states)),
            read_array(record, "scales", np.float64, len(states)),
            repeated,
            read_array(record, "repeated_pieces", np.int64, len(repeated)),
            read_array(record, "bounds", np.float64, 2),
            read_field(record, "steps_only", bool),
        )
        require(codec.kind in cls.kinds, "kind is unknown")
        require(len(states) and (states[1:] >= states[:-1]).all(), "states is not sorted")
        require_shares(states, codec.log_shares, codec.n_states)
        edges, scales = codec.edges, codec.scales
        require((edges[1:] >= edges[:-1]).all(), "edges is not sorted")
        # Only a tail may be endless, and only on the side to which it falls.
        ends = np.concatenate((edges[:-1][scales >= 0], edges[1:][scales <= 0], scales))
        require(np.isfinite(ends).all(), "a piece is out of range")
        require(codec.bounds[0] <= codec.bounds[1], "bounds is not sorted")
        require_within("repeated_pieces", codec.repeated_pieces, 0, len(states) - 1)
        return codec


def _spell(values: np.ndarray) -> list[str]:
    """Numbers with enough digits that unequal ones read differently."""
    if values.dtype.kind != "f":
        return list(map(str, values.tolist()))
    distinct = np.unique(values)
    for digits in range(6, 18):
        if all(a != b for a, b in pairwise(f"{value:.{digits}g}" for value in distinct)):
            break
    return [f"{value:.{digits}g}" for value in values]
