"""Learning the encoder from a training table."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._statistics.evidence import MAX_STATES, MISSING
from .byte_loops import count_bytes
from .codec import Codec, Tally
from .column import from_cells
from .encoder import Encoder, find_column
from .kinds import CODECS, ColumnSettings, RowCounts, binary_codec, codec_for, fit_codec
from .missing import WithMissing
from .tables import Table
from .training_table import TrainingTable


class EncoderSettings(NamedTuple):
    """An estimator's parameters about columns."""

    categories: Any
    column_kinds: Any
    max_categories: int
    n_bins: int | None
    missing_is_state: bool


def fit_encoder(
    training: TrainingTable, rows: RowCounts, settings: EncoderSettings, reference: Encoder | None
) -> tuple[Encoder, np.ndarray]:
    """Return the encoder and the table's states, which replace its bytes.

    If `rows` are a fold, `reference` is the encoder of the whole table, whose kinds they take.
    """
    table, states, in_bytes = training.table, training.cells, training.in_bytes.copy()
    most = MAX_STATES - settings.missing_is_state
    common = ColumnSettings(None, None, min(settings.max_categories, most), settings.n_bins, most)
    special = _special_settings(table, settings.categories, settings.column_kinds, common)
    if reference is not None:  # A binary column is categorical in any fold.
        for index in np.flatnonzero(~in_bytes | (training.highest > 1)).tolist():
            declared = special.get(index, common)
            if declared.kind is None and declared.categories is None:
                kind = reference.codecs[index].kind
                special[index] = common._replace(kind=kind, is_inferred=True)
    in_bytes[list(special)] = False
    if settings.missing_is_state:
        in_bytes &= training.highest < MISSING
    layout = table.layout()
    layout = layout._replace(dtypes=list(layout.dtypes))
    booleans = isinstance(layout.dtypes[0], np.dtype) and layout.dtypes[0].kind == "b"
    codecs = _fit_byte_columns(training, in_bytes, rows, common, booleans)
    for position in np.flatnonzero(~in_bytes).tolist():
        column, name = training.column(position), table.name(position)
        column_settings = special.get(position, common)
        if reference is not None and column_settings.kind == "identifier":
            codec = reference.codecs[position]  # Its stored values are common in every fold.
        else:
            codec = fit_codec(column, rows, column_settings, name, table.n_columns)
        if column.declared and codec.kind in ("identifier", "date"):
            layout.dtypes[position] = _plain_dtype(layout.container, column.is_text)
        if (
            settings.missing_is_state
            and len(codec.categories)
            and codec.missing_state == MISSING
            and rows.weights[column.missing()].any()
        ):
            codec = WithMissing(codec)
        codecs[position] = codec
        states[position] = codec.cell_states(column, name)
    sample_size = float(rows.weights.sum())
    log_unseen = -np.log(2 * table.n_columns * (sample_size + 1))
    encoder = Encoder(codecs, layout, log_unseen, sample_size)

    waiting = in_bytes & (training.highest > 1)  # 0 and 1 are their own states.
    translated = waiting.copy()
    encoder.translate_bytes(states, translated)
    for position in np.flatnonzero(waiting & ~translated).tolist():
        states[position] = codecs[position].cell_states(table.column(position), position)
    return encoder, states


def _fit_byte_columns(
    training: TrainingTable,
    chosen: np.ndarray,
    rows: RowCounts,
    settings: ColumnSettings,
    booleans: bool,
) -> list[Codec]:
    """Codecs for the chosen columns. Those with the same labels share one, to save time."""
    cells, highest = training.cells, training.highest
    codecs: list[Codec] = [binary_codec(booleans, -1, guessed=True)] * len(cells)
    if not chosen.any():
        return codecs
    for position in np.flatnonzero(
        chosen & (highest <= 1) & (cells.min(axis=1) == highest)
    ).tolist():
        codecs[position] = binary_codec(booleans, int(highest[position]), guessed=True)
    positions = np.flatnonzero(chosen & (highest > 1))
    if not len(positions):
        return codecs
    weights = units = np.zeros((len(positions), 256))
    count_bytes(cells, positions, rows.weights, weights)
    if rows.units is not rows.weights:
        units = np.zeros_like(weights)
        count_bytes(cells, positions, rows.units, units)
    shared: dict[bytes, Codec] = {}
    for place, position in enumerate(positions.tolist()):
        values = np.flatnonzero(weights[place, :MISSING])
        codec = shared.get(values.tobytes())
        if codec is None:
            n_units = np.maximum(np.rint(units[place, values]), 1.0)
            tally = Tally(values, weights[place, values], n_units)
            codec = codec_for(tally, settings, position)
            # A few numbers that lie close together are labels whatever their counts.
            close = 0 < len(values) <= 20 and values[-1] - values[0] <= 3 * len(values)
            if close and codec.kind == "categorical":
                shared[values.tobytes()] = codec
        codecs[position] = codec
    return codecs


def _plain_dtype(container: str, is_text: bool) -> Any:
    """What stands in for a categorical dtype, whose levels would give the values away."""
    if container == "pandas":
        return np.dtype(object if is_text else np.int64)
    return nw.String() if is_text else nw.Int64()


def _special_settings(
    table: Table, categories: Any, column_kinds: Any, common: ColumnSettings
) -> dict[int, ColumnSettings]:
    if isinstance(column_kinds, str) and column_kinds != "auto":
        column_kinds = [column_kinds] * table.n_columns
    special, kinds = {}, tuple(kind for codec in CODECS for kind in codec.kinds)
    for position, kind in _by_position(column_kinds, table, "column_kinds").items():
        if kind not in kinds:
            raise ValueError(
                f"column_kinds has {kind!r} for column {table.name(position)!r}; "
                f"choose 'auto' or one of {kinds}."
            )
        special[position] = common._replace(kind=kind)
    for position, labels in _by_position(categories, table, "categories").items():
        name = table.name(position)
        if isinstance(labels, str) or not isinstance(labels, Iterable):
            raise ValueError(f"categories needs a list of labels for column {name!r}.")
        levels = from_cells(list(labels), name).levels
        special[position] = special.get(position, common)._replace(categories=levels)
    return special


def _by_position(option: Any, table: Table, parameter: str) -> dict[int, Any]:
    """Read a dict by column, or a list with an entry for each; None and "auto" say nothing."""
    if _is_unset(option):
        return {}
    if isinstance(option, Mapping):
        entries = {
            find_column(column, table.names, table.n_columns, parameter): entry
            for column, entry in option.items()
        }
    elif isinstance(option, list | tuple | np.ndarray) and len(option) == table.n_columns:
        entries = dict(enumerate(option))
    else:
        raise ValueError(
            f"{parameter} must be 'auto', a dict by column, or a list with an entry for each of "
            f"the {table.n_columns} columns; got {option!r}."
        )
    return {position: entry for position, entry in entries.items() if not _is_unset(entry)}


def _is_unset(option: Any) -> bool:
    return option is None or (isinstance(option, str) and option == "auto")
