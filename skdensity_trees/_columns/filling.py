"""Writing values into the missing cells of a user's table."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._statistics.evidence import incomplete
from .casting import within_range
from .column import Column
from .encoder import Encoder
from .tables import Fill, Table


def fill_missing(
    table: Table, encoder: Encoder, states: np.ndarray, fill: Callable[[int, np.ndarray], Column]
) -> Any:
    """A copy of the table with ``fill(position, rows)`` in each column's missing cells.

    Unseen labels, which are missing in `states` too, stay as they are.
    """
    fills = {}
    for position in np.flatnonzero(incomplete(states, axis=1)).tolist():
        column = table.column(position)
        rows = np.flatnonzero(column.missing())
        if not len(rows) or not len(encoder.codecs[position].categories):
            continue
        new = encoder.codecs[position].conform(fill(position, rows), column)
        if len(rows) < table.n_rows and not new.is_temporal:
            new = new._replace(levels=_like(column.levels, new.levels))
        fills[position] = Fill(column, rows, new)
    return table.filled(fills, encoder.layout)


def _like(observed: np.ndarray, new: np.ndarray) -> np.ndarray:
    """New values in the type of the observed ones if they fit it, for a column of objects."""
    alike = within_range(new, observed.dtype)
    return alike if np.array_equal(alike, new) else new
