"""Categorical columns: each label has a state, and rare labels may share one."""

from collections.abc import Hashable
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._runtime.fields import Record, read_array, read_field, require
from .._statistics.cell_numbers import Axis
from .._statistics.evidence import MAX_STATES, MISSING
from .._statistics.probabilities import invert_shares
from .._statistics.regions import Region
from .codec import Codec, Coded, Range, Restore, log_shares, require_form, require_shares
from .column import Column
from .grid import Grid

# More numbers than this are seldom codes, so their order may tell something.
_MOST_CODES = 10


@dataclass(frozen=True, eq=False)
class Labels(Codec):
    """Labels that are numbers have a `grid`: they are scored per unit, and an unseen one at a
    distance of d steps gets 1 / (2 d (d + 1)) of the charge, so that all of them share one."""

    categories: np.ndarray  # sorted
    states: np.ndarray  # (n_categories,) uint8
    log_shares: np.ndarray  # (n_categories,) log P(label | its state)
    grid: Grid | None = None
    guessed: bool = False  # Then an unseen number takes the state of the nearest label.
    only_seen: int = -1  # In a 0/1 column that held just one value, the place of that one.

    tag, kinds = "labels", ("categorical",)
    kind = "categorical"

    @cached_property
    def n_states(self) -> int:
        """A column that was all missing has no label, but one state."""
        return int(self.states.max(initial=0)) + 1

    @property
    def state_of(self) -> np.ndarray:
        return self.states

    @property
    def log_share(self) -> np.ndarray:
        return self.log_shares

    @property
    def is_pooled(self) -> bool:
        return self.n_states < len(self.categories)

    @property
    def n_bins(self) -> int:
        return self.n_states if self.guessed and self.n_states > _MOST_CODES else 0

    @cached_property
    def axis(self) -> Axis | None:
        if not self.n_bins:
            return None
        edges = np.concatenate(([-np.inf], np.arange(1, self.n_states) - 0.5, [np.inf]))
        bounds, shares = np.array([0.0, self.n_states - 1]), np.zeros(self.n_states)
        return Axis(edges, self.states, shares, bounds, np.empty(0), of_labels=True)

    @property
    def plain_states(self) -> dict[Any, int]:
        if self.is_pooled or (self.grid and self.grid.log_width):
            return {}
        # A row of a frame may have had its larger numbers rounded to floats.
        return {e: at for e, at in self._place_of.items() if self.is_text or abs(e) < 2**53}

    def encode(self, column: Column, name: Hashable) -> Coded:
        values = column.levels
        if len(self.categories):
            require_form(column, name, "text" if self.is_text else "numbers")
        comparable = len(self.categories) and values.dtype.kind in ("O" if self.is_text else "biuf")
        places = self.find(values) if comparable else np.full(len(values), -1)
        states, log_rest = (each[places] for each in self._with_unseen)
        if places.min(initial=0) >= 0:
            return Coded(states, log_rest)
        unseen = places < 0
        if self.grid is None or not comparable:
            return Coded(states, log_rest, unseen)

        known, positions = self._positions, self.grid.positions(values[unseen])
        nearest = np.searchsorted((known[1:] + known[:-1]) / 2, positions)
        distance = np.rint(np.abs(positions - known[nearest]))
        far = np.maximum(distance, 1.0)
        log_tail = -np.log(2 * far) - np.log1p(far)
        if not self.guessed:
            log_rest[unseen] += log_tail - np.log(len(known))
            return Coded(states, log_rest, unseen)
        states[unseen] = self.states[nearest]
        log_rest[unseen] += np.where(distance > 0, log_tail, 0.0)
        unseen[unseen] = distance > 0
        return Coded(states, log_rest, unseen)

    def among(self, values: Column, name: Hashable) -> Region:
        """A number that was never seen adds nothing. Text that was never seen is a slip."""
        require_form(values, name, "text" if self.is_text else "numbers")
        places = self.find(values.levels)
        if self.is_text and (places < 0).any():
            raise ValueError(f"{values.levels[places.argmin()]!r} is not among its known values.")
        return self._region_at(places[places >= 0])

    def between(self, ends: Range, name: Hashable) -> Region:
        """Text is in alphabetical order."""
        inside, values = np.ones(len(self.categories), np.bool_), self.categories
        low, high = ends.read(name, "text" if self.is_text else "numbers")
        for end, value, beyond in zip(ends, (low, high), (np.greater, np.less), strict=True):
            if end is not None and len(value):
                is_end = np.arange(len(values)) == self.find(value)
                inside &= np.where(is_end, end.included, beyond(values, value))
        return self._region_at(np.flatnonzero(inside))

    def _region_at(self, places: np.ndarray) -> Region:
        """To a Gaussian factor, the outermost labels stand for all that lies beyond them."""
        lows, highs, _ = Region.around(places)
        lows[lows < 0], highs[highs > len(self.categories) - 1] = -np.inf, np.inf
        return Region(lows, highs)

    def find(self, values: np.ndarray) -> np.ndarray:
        """The place of each value among the labels, or -1."""
        if self.is_text or len(values) < 64 or values.dtype != self.categories.dtype == np.uint64:
            places = np.array([self._place_of.get(value, -1) for value in values.tolist()], np.intp)
        else:
            places = np.searchsorted(self.categories, values).clip(max=len(self.categories) - 1)
            places[self.categories[places] != values] = -1
        if self.categories.dtype.kind == "f" and places.min(initial=0) < 0:
            twinned = np.flatnonzero(np.isin(values, list(self._place_of_twin)))
            places[twinned] = [self._place_of_twin[value] for value in values[twinned].tolist()]
        return places

    @cached_property
    def _place_of(self) -> dict[Any, int]:
        return {label: place for place, label in enumerate(self.categories.tolist())}

    @cached_property
    def _place_of_twin(self) -> dict[float, int]:
        return {twin: self._place_of[label] for twin, label in float_twins(self.categories).items()}

    @cached_property
    def _positions(self) -> np.ndarray:
        assert self.grid is not None
        return self.grid.positions(self.categories)

    @cached_property
    def _with_unseen(self) -> tuple[np.ndarray, np.ndarray]:
        log_rest = np.append(self.log_shares, 0.0) - (self.grid.log_width if self.grid else 0.0)
        return np.append(self.states, np.uint8(MISSING)), log_rest

    def draw(self, states: np.ndarray, rng: np.random.Generator) -> Column:
        if not len(self.categories):
            return Column(self.categories, np.full(len(states), -1))
        if self.only_seen >= 0:
            return Column(self.categories, np.full_like(states, self.only_seen))
        if not self.is_pooled:
            return Column(self.categories, states)
        places, _ = invert_shares(self.states, self.log_shares, states, rng.random(len(states)))
        return Column(self.categories, places)

    def conform(self, new: Column, like: Column | None = None) -> Column:
        """A given number takes the type and the precision of the label that it stands for."""
        if new.levels is self.categories or not len(self.categories):
            return new
        places = self.find(new.levels)
        return new._replace(levels=self.categories[places]) if places.min() >= 0 else new

    def state_names(self) -> list[object]:
        if not self.is_pooled:
            return self.categories.tolist() or ["blank"]
        own = self.categories[self.states < self.n_states - 1].tolist()
        return [*own, new_name("other", own)]

    def describe(self) -> Record:
        return {
            "labels": self.categories.tolist() if self.is_text else self.categories,
            "states": self.states,
            "log_shares": self.log_shares,
            "grid": self.grid and self.grid.describe(),
            "guessed": self.guessed,
            "only_seen": self.only_seen,
        }

    @classmethod
    def restore(cls, record: Record, restore: Restore) -> Self:
        labels = record["labels"]
        if type(labels) is list:
            require(set(map(type, labels)) <= {str}, "labels mixes text with other values")
            require(record["grid"] is None, "text has a grid")
            labels = np.array(labels, object)
        else:
            labels = read_numbers(record, "labels")
        require((labels[1:] > labels[:-1]).all(), "labels is not sorted")
        codec = cls(
            labels,
            read_array(record, "states", np.uint8, len(labels)),
            read_array(record, "log_shares", np.float64, len(labels)),
            None if record["grid"] is None else Grid.restore(record["grid"]),
            read_field(record, "guessed", bool),
            read_field(record, "only_seen", int),
        )
        require_shares(codec.states, codec.log_shares, codec.n_states)
        in_use = np.unique(codec.states) if codec.is_pooled else codec.states
        require((in_use == np.arange(len(in_use))).all(), "states does not follow the labels")
        require(-1 <= codec.only_seen < len(labels), "only_seen is out of range")
        return codec


def fit_labels(
    categories: np.ndarray,
    weights: np.ndarray,
    max_categories: int,
    grid: Grid | None = None,
    guessed: bool = False,
) -> Labels:
    n_labels = len(categories)
    states, shares = np.arange(min(n_labels, MAX_STATES), dtype=np.uint8), np.zeros(n_labels)
    if n_labels > max_categories:  # Labels that tie at the cut are all pooled.
        alone = weights > np.sort(weights)[-max_categories]
        states = np.where(alone, np.cumsum(alone) - 1, alone.sum()).astype(np.uint8)
        shares = log_shares(states, np.where(weights > 0, weights, 0.5))
    return Labels(categories, states, shares, grid, guessed)


def new_name(name: str, taken: list[object], suffix: str = " (pooled)") -> str:
    while name in taken:
        name += suffix
    return name


def read_numbers(record: Record, name: str) -> np.ndarray:
    numbers = read_field(record, name, np.ndarray)
    sound = numbers.ndim == 1 and numbers.dtype.kind in "biuf" and np.isfinite(numbers).all()
    require(sound, f"{name} is not a list of numbers")
    return numbers


def float_twins(known: np.ndarray) -> dict[float, float]:
    """The known floats, by their value in the other precision: 0.1 differs in 32 and 64 bits."""
    with np.errstate(over="ignore"):
        narrow = known.astype(np.float32)
    wide = narrow.astype(str).astype(np.float64)  # By the shortest decimal that gives each.
    twins = np.where(known == wide, narrow, wide)
    has_twin = ((known == wide) | (known == narrow)) & ~np.isin(twins, known)
    return dict(zip(twins[has_twin].tolist(), known[has_twin].tolist(), strict=True))
