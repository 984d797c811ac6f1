"""A codec for every column: from a table to states, and back."""

import warnings
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import NamedTuple

import numpy as np

from .._statistics.cell_numbers import ABSENT, Axis, CellNumbers
from .._statistics.evidence import MISSING, Evidence
from .byte_loops import translate_columns
from .codec import Codec, Coded
from .column import Column
from .misread import plain_label
from .short_tables import ShortReader
from .tables import Layout, Readable

_CELLS_PER_BLOCK = 2**25
_BYTES = frozenset(range(MISSING))


class Encoded(NamedTuple):
    evidence: Evidence  # in which unseen labels are missing
    log_rest: np.ndarray  # (n_rows,) log P(values | states), and the charges for unseen labels


@dataclass(frozen=True, eq=False)
class Encoder:
    codecs: list[Codec]
    layout: Layout
    log_unseen: float  # the charge for a cell with an unseen label
    effective_sample_size: float  # of the training table

    @cached_property
    def n_states(self) -> np.ndarray:
        return np.array([codec.n_states for codec in self.codecs])

    @cached_property
    def n_bins(self) -> np.ndarray | None:
        """Each column's leading states that are neighbouring ranges; None if no column has any."""
        if not any(codec.n_bins for codec in set(self.codecs)):
            return None
        return np.array([codec.n_bins for codec in self.codecs])

    @cached_property
    def axes(self) -> dict[int, Axis]:
        """By column, for those that a Gaussian factor may take."""
        if self.n_bins is None:
            return {}
        return {at: codec.axis for at, codec in enumerate(self.codecs) if codec.axis is not None}

    def name(self, position: int) -> Hashable:
        return position if self.layout.names is None else self.layout.names[position]

    def position(self, column: Hashable, parameter: str) -> int:
        return find_column(column, self.layout.names, len(self.codecs), parameter)

    def has_states_of(self, other: Encoder) -> bool:
        """Whether the two give every state the same meaning."""
        return (
            self.layout.names == other.layout.names
            and len(self.codecs) == len(other.codecs)
            and all(
                np.array_equal(own.categories, theirs.categories)
                and np.array_equal(own.state_of, theirs.state_of)
                for own, theirs in zip(self.codecs, other.codecs, strict=True)
            )
        )

    def encode(
        self,
        table: Readable,
        refuse_unseen: bool,
        skip: int | None = None,
        with_numbers: bool = False,
    ) -> Encoded:
        """The column at `skip` is not read, and counts as missing."""
        names = self.layout.names
        if names is not None and table.names is not None and names != table.names:
            place = next(k for k, name in enumerate(names) if name != table.names[k])
            raise ValueError(
                f"X has column {table.names[place]!r} where fit had column {names[place]!r}. "
                "Give the same columns in the same order."
            )
        states = np.empty((table.n_columns, table.n_rows), np.uint8)
        done = table.read_bytes(states)
        self.translate_bytes(states, done)
        if skip is not None:
            done[skip] = True
        log_rest = np.zeros(table.n_rows)
        numbers = CellNumbers.of_nothing(self.axes, table.n_rows) if with_numbers else None
        if table.is_short and not done.all():
            wanted = np.flatnonzero(self._short_reader.reads & ~done).tolist()
            cells = dict(zip(wanted, table.objects_of(wanted), strict=True))
            done[self._short_reader.read(cells, states, log_rest, numbers)] = True
        for position in np.flatnonzero(~done).tolist():
            column = table.column(position)
            coded = self._encode_levels(position, column, refuse_unseen)
            states[position] = column.spread(coded.states, self.codecs[position].missing_state)
            if coded.log_rest.any():
                log_rest += column.spread(coded.log_rest, 0.0)
            if numbers is not None:
                _spread_numbers(numbers, position, column, coded)
        if skip is not None:
            states[skip] = MISSING
        numbers = numbers and self._settle(numbers, states)
        return Encoded(Evidence(states, numbers=numbers), log_rest)

    def read_numbers(
        self, column_at: Callable[[int], Column | None], states: np.ndarray
    ) -> CellNumbers:
        """The numbers behind the states of some rows."""
        numbers = CellNumbers.of_nothing(self.axes, states.shape[1])
        for position, axis in self.axes.items():
            if not axis.of_labels and (column := column_at(position)) is not None:
                coded = self.codecs[position].encode(column, self.name(position))
                _spread_numbers(numbers, position, column, coded)
        return self._settle(numbers, states)

    def _settle(self, numbers: CellNumbers, states: np.ndarray) -> CellNumbers:
        """Set the positions that follow from the states alone."""
        of_labels, missing_states = self._axis_kinds
        cells = states[numbers.columns]
        numbers.positions[of_labels] = cells[of_labels]
        numbers.positions[cells == missing_states] = ABSENT
        missing = cells == MISSING
        numbers.positions[missing], numbers.log_in_state[missing] = np.nan, 0.0
        return numbers

    @cached_property
    def _short_reader(self) -> ShortReader:
        return ShortReader(self.codecs)

    def __getstate__(self) -> dict[str, object]:
        """A pickled NaN would no longer be the one that lookups hold."""
        return {name: getattr(self, name) for name in self.__dataclass_fields__}

    @cached_property
    def _axis_kinds(self) -> tuple[np.ndarray, np.ndarray]:
        of_labels = np.array([axis.of_labels for axis in self.axes.values()], np.bool_)
        return of_labels, np.array([self.codecs[at].missing_state for at in self.axes])[:, None]

    def translate_bytes(self, cells: np.ndarray, done: np.ndarray) -> None:
        """Turn the `done` columns of small numbers into states, and unmark those that need more."""
        if done.any():
            translate_columns(cells, *self._byte_tables, done)

    @cached_property
    def _byte_tables(self) -> tuple[np.ndarray, np.ndarray]:
        """Which table each column uses, and the tables: -1 where a state alone does not do."""
        number = {codec: place for place, codec in enumerate(dict.fromkeys(self.codecs))}
        tables = np.full((len(number), 256), -1, np.int16)
        for codec, table in zip(number, tables, strict=True):
            table[MISSING] = codec.missing_state
            for value, state in codec.plain_states.items():
                if value in _BYTES:
                    table[int(value)] = state
        return np.array([number[codec] for codec in self.codecs]), tables

    def _encode_levels(self, position: int, column: Column, refuse_unseen: bool) -> Coded:
        codec, name = self.codecs[position], self.name(position)
        coded = codec.encode(column, name)
        if (unseen := coded.unseen) is None:
            return coded
        if codec.kind != "identifier" and (refuse_unseen or column.is_text):
            labels = column.levels[unseen & (column.tally() > 0)].tolist()
            if labels and refuse_unseen:
                raise ValueError(
                    f"Column {name!r} holds {labels[0]!r}, which was not seen at fit. Correct it, "
                    "declare it in categories, or set handle_unknown='ignore'."
                )
            if labels:
                _warn_of_unseen(name, labels, codec)
        return coded.charged(self.log_unseen)


def _spread_numbers(numbers: CellNumbers, position: int, column: Column, coded: Coded) -> None:
    if coded.numbers is not None and position in numbers.axes:
        line, (positions, log_in_state) = numbers.lines(position), coded.numbers
        numbers.positions[line] = column.spread(positions, np.nan)
        numbers.log_in_state[line] = column.spread(log_in_state, 0.0)


def missing_cells(table: Readable, evidence: Evidence) -> np.ndarray:
    """Those of its cells that are summed out and that the table lacks, unlike unseen labels."""
    missing = evidence.states == MISSING
    for position in np.flatnonzero(missing.any(axis=1)).tolist():
        missing[position] &= table.column(position).missing()
    return missing


def in_blocks[Kind: Readable](table: Kind) -> Iterator[Kind]:
    """A long table in parts, so that it is never encoded all at once."""
    block = max(1024, _CELLS_PER_BLOCK // table.n_columns)
    for start in range(0, table.n_rows, block):
        yield table if block >= table.n_rows else table.take(slice(start, start + block))


def find_column(
    column: Hashable, names: list[Hashable] | None, n_columns: int, parameter: str
) -> int:
    """The position of a column that is given by name or, failing that, by position."""
    if names is not None and column in names:
        return names.index(column)
    if isinstance(column, Integral) and -n_columns <= int(column) < n_columns:
        return int(column) % n_columns
    raise ValueError(f"{parameter} names column {column!r}, which X does not have.")


def _warn_of_unseen(name: Hashable, unseen: list[str], codec: Codec) -> None:
    """Warn of unseen text that is probably a slip."""
    if codec.kind == "date":
        warnings.warn(
            f"Column {name!r} holds {unseen[0]!r}, which counts as unseen, since it is not in ISO "
            "8601 as the column's other dates are.",
            stacklevel=2,
        )
        return
    plain = {plain_label(label): label for label in codec.categories.tolist() if type(label) is str}
    for label in unseen:
        if (match := plain.get(plain_label(label))) is not None:
            warnings.warn(
                f"Column {name!r} holds {label!r}, which counts as unseen, though it differs "
                f"from the known {match!r} only by case, spaces or Unicode form.",
                stacklevel=2,
            )
            return
