"""Identifiers: names, keys and account numbers, which are neither stored nor sampled.

A value that is not stored shares one state with all unseen values, and is scored as an unseen
category is. So calling a column an identifier cannot raise its score. `identifier_rules` says which
values are stored.
"""

import math
from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.fields import Record, read_field, require
from .._statistics.evidence import MAX_STATES, MISSING
from .._statistics.regions import Region
from .codec import Codec, Coded, Restore, Tally, describe_codec, require_form, wrong_kind
from .column import Column
from .identifier_rules import is_identifier, select_storable_values
from .labels import Labels, fit_labels, new_name


@dataclass(frozen=True, eq=False)
class Identifiers(Codec):
    common: Labels  # the values that are kept
    log_other: float  # log P(a value | the last state), before the charge for being unseen
    low: int  # New numbers are drawn from here up to `high`.
    high: int

    tag, kinds = "identifiers", ("identifier",)

    @classmethod
    def claim(
        cls, tally: Tally, kind: str | None, max_categories: int, name: Hashable
    ) -> Identifiers | None:
        if kind != "identifier" and not (kind is None and is_identifier(tally)):
            return None
        if tally.values.dtype != object and (fractions := tally.values % 1 != 0).any():
            raise wrong_kind(name, "identifier", tally.values[fractions])
        return fit_identifiers(tally, max_categories, is_declared=kind is not None)

    kind = "identifier"

    @cached_property
    def _other(self) -> int:
        return self.common.n_states if len(self.common.categories) else 0

    @property
    def n_states(self) -> int:
        return self._other + 1

    @cached_property
    def categories(self) -> np.ndarray:  # type: ignore[override]
        known = self.common.categories
        other = new_name("other", known.tolist()) if self.common.is_text else self.low
        return np.append(known, np.array([other], known.dtype))

    @property
    def state_of(self) -> np.ndarray:
        return np.append(self.common.state_of, self._other)

    @property
    def log_share(self) -> np.ndarray:
        return np.append(self.common.log_share, 0.0)

    def encode(self, column: Column, name: Hashable) -> Coded:
        require_form(column, name, "text" if self.common.is_text else "numbers")
        states, log_rest, *_ = self.common.encode(column, name)
        other = states == MISSING
        states[other], log_rest[other] = self._other, self.log_other
        return Coded(states, log_rest, other)

    def among(self, values: Column, name: Hashable) -> Region:
        require_form(values, name, "text" if self.is_text else "numbers")
        places = self.common.find(values.levels) if len(self.common.categories) else np.array([-1])
        if (places < 0).any():
            raise ValueError("it holds identifiers, and the model does not store this value.")
        return Region.around(places)

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Column:
        other, known = np.flatnonzero(states == self._other), self.common.categories
        # A stream of its own: keys that were made from this very seed would otherwise come back.
        rng = np.random.default_rng(rng.integers(2**63))
        if self.common.is_text:
            keys = rng.integers(2**48, size=len(other)).tolist()
            fresh = np.array([f"id-{key:012x}" for key in keys], object)
        else:
            dtype = np.uint64 if known.dtype == np.uint64 else np.int64
            fresh = rng.integers(self.low, self.high, len(other), dtype, endpoint=True)
        codes = self.common.draw(np.where(states == self._other, 0, states), rng).places()
        codes[other] = len(known) + np.arange(len(other))
        return Column(np.concatenate((known, fresh)), codes)

    def state_names(self) -> list[object]:
        names = self.common.state_names()[: self._other]
        return [*names, new_name("other", names)]

    def describe(self) -> Record:
        common = describe_codec(self.common)
        return {"common": common, "log_other": self.log_other, "low": self.low, "high": self.high}

    @classmethod
    def restore(cls, record: Record, restore: Restore) -> Self:
        codec = cls(
            Labels.restore(record["common"], restore),
            read_field(record, "log_other", float),
            read_field(record, "low", int),
            read_field(record, "high", int),
        )
        limits = np.iinfo(np.uint64 if codec.common.categories.dtype == np.uint64 else np.int64)
        within = (
            limits.min <= codec.low <= codec.high <= limits.max and codec.n_states <= MAX_STATES
        )
        require(within and math.isfinite(codec.log_other), "an identifier is out of range")
        return codec


def fit_identifiers(tally: Tally, max_categories: int, is_declared: bool) -> Identifiers:
    """Numbers must be whole. A declared identifier stores no value."""
    values = tally.values
    kept = np.zeros(len(values), np.bool_) if is_declared else select_storable_values(tally)
    low = high = 0
    log_other = -math.log((tally.weights[~kept].sum() + 1) / (tally.weights.sum() + 1))
    if values.dtype != object:
        values = values if values.dtype == np.uint64 else values.astype(np.int64)
        low, high = _placeholder_range(values)
        log_other -= math.log(high - low + 1)
    common = fit_labels(values[kept], tally.weights[kept], max(1, max_categories - 1))
    return Identifiers(common, log_other, low, high)


def _placeholder_range(values: np.ndarray) -> tuple[int, int]:
    """Round numbers around the values if those are sparse, and otherwise a range past them."""
    least, greatest, limits = int(values[0]), int(values[-1]), np.iinfo(values.dtype)
    unit = 10 ** (len(str(greatest - least)) - 1)
    low, high = least // unit * unit, (greatest // unit + 1) * unit
    if greatest - least < 10**6 * len(values):
        low, high = high, high + 10 * (high - low)
    return min(max(low, int(limits.min)), int(limits.max)), min(high - 1, int(limits.max))
