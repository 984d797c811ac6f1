"""Dates, times and durations: whole ticks of a clock, with a probability for each step."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime.fields import Record, read_field, require
from .._statistics.cell_numbers import Axis
from .._statistics.evidence import MISSING
from .._statistics.regions import Region
from .casting import within_range
from .clocks import Clock
from .codec import Codec, Coded, End, Range, Restore, describe_codec
from .column import Column, from_cells
from .numbers import Numbers


@dataclass(frozen=True, eq=False)
class Dates(Codec):
    kind: str  # "date", unless the user chose another
    clock: Clock
    ticks: Codec
    log_step: float  # in ticks
    # What text that is no date scores beyond the charge for being unseen. A valid date shares its
    # probability with the other steps of its range, and must still score higher.
    log_invalid: float

    tag, kinds = "dates", ("date",)

    @cached_property
    def categories(self) -> np.ndarray:  # type: ignore[override]
        return self.clock.values(self._within(self.ticks.categories))

    @property
    def n_states(self) -> int:
        return self.ticks.n_states

    @property
    def state_of(self) -> np.ndarray:
        return self.ticks.state_of

    @property
    def log_share(self) -> np.ndarray:
        return self.ticks.log_share

    @property
    def n_bins(self) -> int:
        return self.ticks.n_bins

    @property
    def bin_edges(self) -> np.ndarray | None:
        """The first date of each bin, and the last that the clock can hold."""
        if not isinstance(self.ticks, Numbers):
            return None
        low, high = self.clock.bounds
        return self.clock.values(self._within(np.array([low, *self.ticks.bin_starts(), high])))

    @property
    def axis(self) -> Axis | None:
        return self.ticks.axis

    @property
    def core(self) -> Codec:
        return self.ticks

    def among(self, values: Column, name: Hashable) -> Region:
        return self.ticks.among(Column(self._read(values, name), values.codes), name)

    def between(self, ends: Range, name: Hashable) -> Region:
        low, high = ends
        in_ticks = Range(low and self._end(low, False, name), high and self._end(high, True, name))
        return self.ticks.between(in_ticks, name)

    def find_period_unit(self, value: Any) -> str | None:
        return self.clock.find_period_unit(value)

    def chances(self, region: Region) -> np.ndarray:
        return self.ticks.chances(region)

    def _end(self, end: End, is_high: bool, name: Hashable) -> End:
        """In ticks. Text that names a year, a month or a day takes in all of it, as in pandas."""
        period = self.clock.period_start(end.value, following=is_high)
        column = period or from_cells([end.value], name)
        included = not is_high if period else end.included
        [tick] = self._read(column, name).tolist()
        return End(tick, included if self.clock.is_on_tick(column) else is_high)

    def _read(self, values: Column, name: Hashable) -> np.ndarray:
        ticks, readable = self.clock.to_ticks(values, name)
        if not readable.all():
            raise ValueError(f"{values.levels[readable.argmin()]!r} is not in ISO 8601.")
        return ticks

    def encode(self, column: Column, name: Hashable) -> Coded:
        ticks, readable = self.clock.to_ticks(column, name)
        states, log_rest, unseen, numbers = self.ticks.encode(Column(ticks, column.codes), name)
        if readable.all():
            return Coded(states, log_rest + self.log_step, unseen, numbers)
        return Coded(
            np.where(readable, states, np.uint8(MISSING)),
            np.where(readable, log_rest + self.log_step, self.log_invalid),
            ~readable if unseen is None else unseen | ~readable,
            numbers,
        )

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Column:
        return self.ticks.draw(states, rng)

    def draw_positions(
        self, states: np.ndarray, rng: np.random.Generator | None, region: Region | None = None
    ) -> np.ndarray:
        return self.ticks.draw_positions(states, rng, region)

    def values_at(self, positions: np.ndarray) -> Column:
        return self.ticks.values_at(positions)

    def typical(self, states: np.ndarray) -> Column:
        return self.ticks.typical(states)

    def conform(self, new: Column, like: Column | None = None) -> Column:
        drawn = new.levels.dtype.kind in "iuf"  # Otherwise the user gave them.
        ticks = new.levels if drawn else self.clock.to_ticks(new, None)[0]
        return self.clock.from_ticks(Column(self._within(ticks), new.codes), like)

    def _within(self, ticks: np.ndarray) -> np.ndarray:
        return within_range(ticks, np.dtype(np.int64)).clip(*self.clock.bounds)

    def state_names(self) -> list[object]:
        return [self.name_states([state])[0] for state in range(self.n_states)]

    def name_states(self, states: Sequence[int]) -> list[object]:
        if isinstance(self.ticks, Numbers):
            return self.ticks.name_states(states, self._spell)
        names = self.ticks.name_states(states)
        return [
            each if isinstance(each, str) else self._spell(np.array([each]))[0] for each in names
        ]

    def _spell(self, ticks: np.ndarray) -> list[str]:
        return self.clock.texts(self._within(ticks))

    def describe(self) -> Record:
        return {
            "kind": self.kind,
            "clock": self.clock.describe(),
            "ticks": describe_codec(self.ticks),
            "log_step": self.log_step,
            "log_invalid": self.log_invalid,
        }

    @classmethod
    def restore(cls, record: Record, restore: Restore) -> Self:
        codec = cls(
            read_field(record, "kind", str),
            Clock.restore(record["clock"]),
            restore(record["ticks"]),
            read_field(record, "log_step", float),
            read_field(record, "log_invalid", float),
        )
        require(-np.inf < codec.log_invalid <= 0, "log_invalid is out of range")
        whole = codec.ticks.categories.dtype.kind in "iu"
        require(whole and 0 <= codec.log_step < 50, "a date is not in whole ticks")
        return codec
