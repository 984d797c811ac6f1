"""A column in which being missing means something, and so is a last state of its own."""

from collections.abc import Hashable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime.fields import Record, require
from .._statistics.cell_numbers import ABSENT, Axis
from .._statistics.evidence import MAX_STATES, MISSING
from .._statistics.regions import Region
from .codec import Codec, Coded, Range, Restore, describe_codec
from .column import Column
from .labels import new_name


@dataclass(frozen=True, eq=False)
class WithMissing(Codec):
    present: Codec

    tag = "with_missing"

    @property
    def kind(self) -> str:  # type: ignore[override]
        return self.present.kind

    @cached_property
    def categories(self) -> np.ndarray:  # type: ignore[override]
        # By way of a list, so that dates stay NumPy's and are not turned into integers.
        known = self.present.categories
        return np.array([*(known if known.dtype.kind in "mM" else known.tolist()), None], object)

    @property
    def n_states(self) -> int:
        return self.present.n_states + 1

    @property
    def state_of(self) -> np.ndarray:
        return np.append(self.present.state_of, self.missing_state)

    @property
    def log_share(self) -> np.ndarray:
        return np.append(self.present.log_share, 0.0)

    @property
    def n_bins(self) -> int:
        return self.present.n_bins

    @property
    def bin_edges(self) -> np.ndarray | None:
        return self.present.bin_edges

    @cached_property
    def axis(self) -> Axis | None:
        axis = self.present.axis
        return axis and axis._replace(spikes=np.append(axis.spikes, ABSENT))

    @property
    def core(self) -> Codec:
        return self.present.core

    @property
    def missing_state(self) -> int:
        return self.present.n_states

    @property
    def plain_states(self) -> dict[Any, int]:
        return self.present.plain_states

    def encode(self, column: Column, name: Hashable) -> Coded:
        return self.present.encode(column, name)

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Column:
        missing = states == self.missing_state
        drawn = self.present.draw(np.where(missing, 0, states), rng)
        return drawn._replace(codes=np.where(missing, -1, drawn.places()))

    def among(self, values: Column, name: Hashable) -> Region:
        region = self.present.among(values, name) if len(values.levels) else Region.between(0, 0)
        return region._replace(absent=bool(values.missing().any()))

    def between(self, ends: Range, name: Hashable) -> Region:
        return self.present.between(ends, name)

    def find_period_unit(self, value: Any) -> str | None:
        return self.present.find_period_unit(value)

    def chances(self, region: Region) -> np.ndarray:
        return np.append(self.present.chances(region), region.absent)

    def draw_positions(
        self, states: np.ndarray, rng: np.random.Generator | None, region: Region | None = None
    ) -> np.ndarray:
        positions, present = np.full(len(states), ABSENT), states != self.missing_state
        if present.any():
            positions[present] = self.present.draw_positions(states[present], rng, region)
        return positions

    def values_at(self, positions: np.ndarray) -> Column:
        missing = positions == ABSENT
        found = self.present.values_at(np.where(missing, 0.0, positions))
        return found._replace(codes=np.where(missing, -1, found.places()))

    def typical(self, states: np.ndarray) -> Column:
        return self.present.typical(states)

    def conform(self, new: Column, like: Column | None = None) -> Column:
        return self.present.conform(new, like)

    def state_names(self) -> list[object]:
        names = self.present.state_names()
        return [*names, new_name("missing", names)]

    def name_states(self, states: Sequence[int]) -> list[object]:
        others = [state for state in states if state != self.missing_state]
        names = self.present.name_states(others) if others else []
        return [*names, self.state_names()[-1]] if self.missing_state in states else names

    def describe(self) -> Record:
        return {"present": describe_codec(self.present)}

    @classmethod
    def restore(cls, record: Record, restore: Restore) -> Self:
        codec = cls(restore(record["present"]))
        sound = codec.present.missing_state == MISSING and len(codec.present.categories)
        require(sound and codec.n_states <= MAX_STATES, "a missing state is out of range")
        return codec
