"""The kinds of column, and the rule that tells them apart."""

import math
import warnings
from collections.abc import Hashable
from dataclasses import replace
from functools import cache
from typing import NamedTuple

import numpy as np

from .._runtime.fields import Record, require
from .._statistics.disclosure import MIN_OBSERVATIONS
from .bins import fit_numbers
from .clocks import find_clock
from .codec import Codec, Tally, wrong_kind
from .column import Column
from .dates import Dates
from .grid import Grid, as_whole, find_grid
from .identifier_rules import (
    compute_min_common_count,
    describe_assumption,
    find_personal_format,
    is_identifier,
    may_be_phone_numbers,
)
from .identifiers import Identifiers, fit_identifiers
from .labels import Labels, fit_labels
from .misread import suspicion
from .missing import WithMissing
from .numbers import Numbers

CODECS: list[type[Codec]] = [Labels, Numbers, Dates, Identifiers, WithMissing]

# Numbers with up to this many values, or the root of the rows, may each have a state.
_FEW_VALUES = 20


class ColumnSettings(NamedTuple):
    """What the user asked for one column."""

    kind: str | None
    categories: np.ndarray | None
    max_categories: int
    n_bins: int | None
    most_states: int
    is_inferred: bool = False  # whether `kind` was inferred from a larger table, and not declared


class RowCounts(NamedTuple):
    """What each row of the training table adds to the fields of a `Tally`."""

    weights: np.ndarray
    units: np.ndarray


def restore_codec(record: Record) -> Codec:
    matching = [codec for codec in CODECS if codec.tag == record["type"]]
    require(matching, "a kind of column is unknown")
    return matching[0].restore(record, restore_codec)


def fit_codec(
    column: Column, rows: RowCounts, settings: ColumnSettings, name: Hashable, n_columns: int
) -> Codec:
    tally = _tally(column, rows)
    if column.declared and settings.kind is None and find_personal_format(column.levels):
        tally = _declare(tally, [column.levels], name)  # Unused levels would be stored too.
    if _is_declared(column, tally, settings):
        known = [column.levels if column.declared else None, settings.categories]
        settings = settings._replace(kind=settings.kind or "categorical")
        return codec_for(_declare(tally, known, name), settings, name)
    if not len(tally.values):
        return fit_labels(np.empty(0), tally.weights, settings.max_categories)
    if (dates := _fit_dates(column, tally, settings, name)) is not None:
        return dates
    codec = codec_for(tally, settings, name)
    if settings.kind is not None:
        return codec
    is_hidden = codec.kind == "identifier"
    message = suspicion(tally.values, name, n_columns, is_hidden) if column.is_text else None
    if message := message or describe_assumption(tally, is_hidden, name):
        warnings.warn(message, stacklevel=2)
    return codec


def _is_declared(column: Column, tally: Tally, settings: ColumnSettings) -> bool:
    """Whether the user has listed the column's labels, in `categories` or in its dtype."""
    if column.is_temporal:
        return False
    if settings.categories is not None or (column.declared and settings.kind == "categorical"):
        return True
    # The dtype of a column of names may be categorical, and it must not keep them either.
    return column.declared and settings.kind is None and not is_identifier(tally)


def codec_for(tally: Tally, settings: ColumnSettings, name: Hashable) -> Codec:
    """The codec of a column of text or of numbers."""
    kind, values = settings.kind, tally.values
    is_guessed = kind is None or settings.is_inferred
    is_text = values.dtype == object
    if not len(values):
        return fit_labels(values, tally.weights, settings.max_categories)
    if not is_text:
        tally = tally._replace(values=as_whole(values))
    if kind == "date" or (is_text and kind in ("count", "measurement")):
        raise wrong_kind(name, kind, values)
    for codec in CODECS:
        if claimed := codec.claim(tally, kind, settings.max_categories, name):
            return claimed
    if is_text:
        return fit_labels(values, tally.weights, settings.max_categories)

    values = tally.values
    is_binary = values.dtype.kind != "f" and values[0] >= 0 and values[-1] <= 1
    if is_binary and kind in (None, "categorical"):
        seen = values[tally.weights > 0]
        only_seen = int(seen[0]) if len(values) == len(seen) == 1 else -1
        return binary_codec(values.dtype == np.bool_, only_seen, is_guessed)
    grid = find_grid(values, tally.units)
    if kind == "categorical" or (kind is None and _are_few(tally, grid, settings.max_categories)):
        return fit_labels(values, tally.weights, settings.max_categories, grid, is_guessed)
    tally = Tally(*(each[tally.weights > 0] for each in tally))
    kind = kind or ("measurement" if values.dtype.kind == "f" and (values % 0.5).any() else "count")
    may_be_keys = may_be_phone_numbers(values, grid.step)
    min_count = compute_min_common_count(tally) if may_be_keys else MIN_OBSERVATIONS
    return fit_numbers(tally, grid, settings.n_bins, kind, settings.most_states, min_count)


@cache
def binary_codec(booleans: bool, only_seen: int, guessed: bool) -> Labels:
    """Both values of a 0/1 column are known, even if it has held only one."""
    labels = np.array([0, 1], np.bool_ if booleans else np.int64)
    return replace(fit_labels(labels, np.ones(2), 2, Grid(0, 1), guessed), only_seen=only_seen)


def _fit_dates(
    column: Column, tally: Tally, settings: ColumnSettings, name: Hashable
) -> Dates | None:
    if not (column.is_text or column.is_temporal):
        return None
    distinct = column._replace(levels=tally.values, codes=np.arange(len(tally.values)))
    clock = find_clock(distinct)
    if clock is None:
        return None
    ticks, _ = clock.to_ticks(distinct, name)
    kind = settings.kind or "date"
    as_labels = kind in ("categorical", "identifier")
    if as_labels and column.is_text and not np.array_equal(clock.values(ticks), tally.values):
        return None  # Labels keep their own spellings.
    if kind in ("count", "measurement"):
        raise wrong_kind(name, kind, tally.values)
    tally = _tally(Column(ticks, distinct.codes), RowCounts(*tally[1:]))
    grid = find_grid(tally.values, tally.units)
    codec: Codec
    log_invalid = 0.0
    if kind == "identifier":
        codec = fit_identifiers(tally, settings.max_categories, is_declared=True)
    elif kind == "categorical":
        codec = fit_labels(tally.values, tally.weights, settings.max_categories, grid)
    else:
        few = len(tally.values) if _are_few(tally, grid, settings.max_categories) else None
        codec = fit_numbers(tally, grid, settings.n_bins or few, "count", settings.most_states)
        log_invalid = -math.log1p(np.ptp(codec.edges[1:-1]))
    return Dates(kind, clock, codec, grid.log_width, log_invalid)


def _are_few(tally: Tally, grid: Grid, max_categories: int) -> bool:
    """Whether each number should have a state, as codes and ratings need. No unit has a say."""
    n_values, n_units = len(tally.values), tally.units.sum()
    if n_values > min(max_categories, max(_FEW_VALUES, np.sqrt(n_units))):
        return False
    # Scattered values that are often seen just once will be followed by new ones.
    close = grid.rounded and np.ptp(grid.positions(tally.values[[0, -1]])) <= 3 * n_values
    n_singles = np.count_nonzero(tally.units < 2)
    return bool(close or n_values <= 2 or n_singles <= max(1, n_units / 20))


def _tally(column: Column, rows: RowCounts) -> Tally:
    weights = column.tally(rows.weights)
    used = np.flatnonzero(weights)
    values, group = np.unique(column.levels[used], return_inverse=True)
    weights = np.bincount(group, weights[used], len(values))

    units = weights
    if rows.units is not rows.weights:
        units = np.bincount(group, column.tally(rows.units)[used], len(values))
    return Tally(values, weights, np.maximum(np.rint(units), 1.0))


def _declare(tally: Tally, known: list[np.ndarray | None], name: Hashable) -> Tally:
    """The tally, with values that are known though they may not occur."""
    parts = [part for part in (tally.values, *known) if part is not None and len(part)]
    forms = {"numbers" if part.dtype.kind in "biuf" else part.dtype.kind for part in parts}
    if len(forms) > 1 or forms & {"m", "M"}:
        raise ValueError(f"categories and column {name!r} must both be text or both numbers.")
    values, group = np.unique(np.concatenate(parts or [tally.values]), return_inverse=True)
    own = group[: len(tally.values)]
    return Tally(values, *(np.bincount(own, each, len(values)) for each in tally[1:]))
