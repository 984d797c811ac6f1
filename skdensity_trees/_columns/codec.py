"""What every kind of column does.

A *codec* maps a column's values to at most 255 states, and keeps the distribution of the values
within each state. The model relates the states of the columns, and sees a value only if its
codec has an `axis`.
"""

from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Sequence
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np

from .._runtime.fields import TOLERANCE, Record, require
from .._statistics.cell_numbers import Axis
from .._statistics.evidence import MAX_STATES, MISSING
from .._statistics.number_line import NumberLine
from .._statistics.probabilities import invert_shares
from .._statistics.regions import Region
from .column import Column, from_cells

type Restore = Callable[[Record], "Codec"]
"""Rebuilds a codec of any kind, such as one that another wraps."""


class Tally(NamedTuple):
    """The distinct values of a training column, sorted, and how often each occurs."""

    values: np.ndarray
    weights: np.ndarray
    units: np.ndarray  # independent observations


class Coded(NamedTuple):
    """What a codec makes of each level of a column."""

    states: np.ndarray  # `MISSING` for a value that tells the other columns nothing
    log_rest: np.ndarray  # log P(value | state), per unit for a number
    unseen: np.ndarray | None = None  # labels that fit never saw, which the encoder charges for
    numbers: tuple[np.ndarray, np.ndarray] | None = None  # the two arrays of `CellNumbers`

    def charged(self, log_unseen: float) -> Coded:
        """With the charge for each unseen label added to `log_rest`."""
        if self.unseen is None:
            return self
        return self._replace(log_rest=self.log_rest + self.unseen * log_unseen)


class End(NamedTuple):
    value: Any
    included: bool


class Range(NamedTuple):
    """As a user gave it. An end that is None or infinite is open."""

    low: End | None
    high: End | None

    def read(self, name: Hashable, form: str) -> tuple[np.ndarray, np.ndarray]:
        """Each end's value in an array of its own, which is empty if the end is open."""
        found = []
        for end, endless in zip(self, (-np.inf, np.inf), strict=True):
            is_open = end is None or (isinstance(end.value, float) and end.value == endless)
            column = from_cells([] if end is None or is_open else [end.value], name)
            require_form(column, name, form)
            found.append(column.levels)
        low, high = found
        if len(low) and len(high) and low[0] > high[0]:
            raise ValueError("its range starts above its end.")
        return low, high


class Codec(ABC):
    tag: ClassVar[str]  # its name in a saved file
    kinds: ClassVar[tuple[str, ...]] = ()  # the names that it adds to ``column_kinds``
    kind: str  # as in ``column_kinds_``
    categories: np.ndarray  # what queries answer with: the labels, or each bin's median

    @classmethod
    def claim(
        cls, tally: Tally, kind: str | None, max_categories: int, name: Hashable
    ) -> Codec | None:
        """A fitted codec, if the user named one of `kinds`, or named none and the values suit it.

        A column that nothing claims holds labels or numbers.
        """
        return None

    @property
    @abstractmethod
    def n_states(self) -> int: ...

    @property
    def state_of(self) -> np.ndarray:
        """The state of each category."""
        return np.arange(self.n_states)

    @property
    def log_share(self) -> np.ndarray:
        """log P(category | its state)."""
        return np.zeros(self.n_states)

    @property
    def n_bins(self) -> int:
        """How many of the leading states are neighbouring ranges of a number."""
        return 0

    @property
    def bin_edges(self) -> np.ndarray | None:
        return None

    @property
    def axis(self) -> Axis | None:
        """The number line of a column that a Gaussian factor may take."""
        return None

    @property
    def core(self) -> Codec:
        """The codec of the labels or numbers themselves, which this one may wrap."""
        return self

    @property
    def line(self) -> NumberLine | None:
        """How numbers lie within their bins. Only a `core` has one."""
        return None

    @property
    def is_text(self) -> bool:
        return self.categories.dtype == object

    @property
    def missing_state(self) -> int:
        return MISSING

    @property
    def plain_states(self) -> dict[Any, int]:
        """The state of each value of which that state tells all."""
        return {}

    @abstractmethod
    def encode(self, column: Column, name: Hashable) -> Coded: ...

    def cell_states(self, column: Column, name: Hashable) -> np.ndarray:
        """The state of each cell, missing or not."""
        return column.spread(self.encode(column, name).states, self.missing_state)

    @abstractmethod
    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Column:
        """A value for each state."""

    def draw_values(
        self,
        states: np.ndarray,
        positions: np.ndarray | None,
        rng: np.random.Generator | None,
        region: Region | None = None,
    ) -> Column:
        """A value for each state, or else for the position that was drawn in its place.

        With no `rng`, a state gets its typical value.
        """
        if positions is None and region is None:
            return self.typical(states) if rng is None else self.draw(states, rng)
        positions = np.full(len(states), np.nan) if positions is None else positions
        by_state = np.flatnonzero(np.isnan(positions))
        positions[by_state] = self.draw_positions(states[by_state], rng, region)
        return self.values_at(positions)

    def draw_positions(
        self, states: np.ndarray, rng: np.random.Generator | None, region: Region | None = None
    ) -> np.ndarray:
        """A position in each state, and in the region; with no `rng`, the state's median."""
        if region is None or rng is None:
            return states.astype(np.float64)
        places = np.flatnonzero(region.holds(np.arange(len(self.categories))))
        own = self.state_of[places]
        within = log_shares(own, np.exp(self.log_share[places]))
        return places[invert_shares(own, within, states, rng.random(len(states)))[0]].astype(float)

    def values_at(self, positions: np.ndarray) -> Column:
        """A value for each position. That of a label is its place among the categories."""
        return Column(self.categories, positions.clip(0, len(self.categories) - 1).astype(np.intp))

    def means_at(self, positions: np.ndarray) -> Column:
        """The same, for positions on the `line` that need not be values that occur."""
        return self.values_at(positions)

    def among(self, values: Column, name: Hashable) -> Region:
        """The region of some values."""
        raise ValueError(f"a column of kind {self.kind!r} takes no set or range.")

    def between(self, ends: Range, name: Hashable) -> Region:
        raise ValueError(f"a column of kind {self.kind!r} takes no range.")

    def find_period_unit(self, value: Any) -> str | None:
        """Return "Y", "M" or "D" if `value` is text for a period that holds several values."""
        return None

    def chances(self, region: Region) -> np.ndarray:
        """P(region | state), for each state."""
        inside = region.holds(np.arange(len(self.categories)))
        return np.bincount(self.state_of, inside * np.exp(self.log_share), self.n_states).clip(0, 1)

    def commonest(self) -> np.ndarray:
        """For each state, the place of its commonest category."""
        order = np.lexsort((-self.log_share, self.state_of))
        return order[np.searchsorted(self.state_of[order], np.arange(self.n_states))]

    def by_category(self, by_state: np.ndarray) -> np.ndarray:
        """Share out the last axis among the categories of each state."""
        return by_state[..., self.state_of] * np.exp(self.log_share)

    def typical(self, states: np.ndarray) -> Column:
        """The value that best stands for each state."""
        return Column(self.categories[self.commonest()], states)

    def conform(self, new: Column, like: Column | None = None) -> Column:
        """Drawn, typical or given values, as the column `like` or the training data has them."""
        return new

    @abstractmethod
    def state_names(self) -> list[object]:
        """A distinct name for each state."""

    def name_states(self, states: Sequence[int]) -> list[object]:
        """Names that cover some states, which are in ascending order."""
        names = self.state_names()
        return [names[state] for state in states]

    @abstractmethod
    def describe(self) -> Record:
        """The saved form: plain values and arrays."""

    @classmethod
    @abstractmethod
    def restore(cls, record: Record, restore: Restore) -> Self:
        """Rebuild from a saved form, none of which is taken on trust."""


def describe_codec(codec: Codec) -> Record:
    return {"type": codec.tag, **codec.describe()}


def require_form(column: Column, name: Hashable, form: str) -> None:
    """Refuse a column that holds other values than `form`: "text" or "numbers"."""
    now = "text" if column.is_text else "dates" if column.is_temporal else "numbers"
    if now != form and len(used := column.levels[column.tally() > 0]):
        raise ValueError(
            f"Column {name!r} held {form} at fit, but now holds {now}, such as "
            f"{used[:1].tolist()[0]!r}. Read both tables with the same types."
        )


def wrong_kind(name: Hashable, kind: str | None, values: np.ndarray) -> ValueError:
    form = {"O": "text", "m": "durations or times", "M": "dates"}.get(values.dtype.kind, "numbers")
    advice = " Convert it to a date dtype or to ISO 8601 text." if kind == "date" else ""
    article = "an" if kind == "identifier" else "a"
    return ValueError(
        f"column_kinds makes column {name!r} {article} {kind}, but it holds "
        f"{form}, such as {values[:1].tolist()[0]!r}.{advice}"
    )


def log_shares(state_of: np.ndarray, mass: np.ndarray) -> np.ndarray:
    """Each item's share of the mass of its state."""
    return np.log(mass) - np.log(np.bincount(state_of, mass)[state_of])


def require_shares(state_of: np.ndarray, log_share: np.ndarray, n_states: int) -> None:
    require(n_states <= MAX_STATES and (state_of < n_states).all(), "states is out of range")
    totals = np.bincount(state_of, np.exp(log_share.clip(max=1)))[state_of]
    normalised = np.isfinite(log_share).all() and (np.abs(totals - 1) < TOLERANCE).all()
    require(normalised, "log_shares is not normalised in each state")
