"""Encoding a few rows, where reading column by column would spend its time on each one's set-up.

Known labels are looked up as Python objects, and numbers are placed all at once. A column that
holds anything else is left to its codec, which has the last word on errors and on unseen values.
"""

from collections.abc import Sequence
from contextlib import suppress
from itertools import chain

import numpy as np

from .._statistics.cell_numbers import CellNumbers
from .._statistics.evidence import MISSING
from .._statistics.number_line import NumberLine
from .codec import Codec
from .column import LARGEST_NUMBER
from .grid import count_steps
from .numbers import Numbers


class ShortReader:
    def __init__(self, codecs: Sequence[Codec]) -> None:
        lookups = {
            codec: codec.plain_states | dict.fromkeys((None, np.nan), codec.missing_state)
            for codec in set(codecs)
            if codec.plain_states
        }
        self.lookups = {at: lookups[codec] for at, codec in enumerate(codecs) if codec in lookups}
        plain = {at: each for at, each in enumerate(codecs) if isinstance(each, Numbers)}
        groups = (
            {at: each for at, each in plain.items() if each.is_plain and each.grid.rounded == kind}
            for kind in (False, True)
        )
        self.batches = [_NumberBatch(group) for group in groups if group]
        self.reads = np.zeros(len(codecs), np.bool_)
        self.reads[[*self.lookups, *chain(*(batch.columns for batch in self.batches))]] = True

    def read(
        self,
        cells: dict[int, list[object]],
        states: np.ndarray,
        log_rest: np.ndarray,
        numbers: CellNumbers | None,
    ) -> list[int]:
        """Fill in the arrays for some of the columns in `cells`, and say which."""
        done, found = [], bytearray()
        for position, own in cells.items():
            if lookup := self.lookups.get(position):
                with suppress(KeyError, TypeError):
                    found += bytes(map(lookup.__getitem__, own))
                    done.append(position)
        states[done] = np.frombuffer(found, np.uint8).reshape(len(done), states.shape[1])
        for batch in self.batches:
            done += batch.read(cells, states, log_rest, numbers)
        return done


class _NumberBatch:
    """Columns of numbers that are all rounded, or all not, on one joined line."""

    def __init__(self, codecs: dict[int, Numbers]) -> None:
        self.columns, lines = np.array(list(codecs)), [codec.line for codec in codecs.values()]
        self.line, self.inner_edges = NumberLine.join(lines), [line.edges[1:-1] for line in lines]
        self.starts = np.cumsum([0, *(len(line.edges) for line in lines[:-1])])
        grids = [
            (each.grid.origin, each.grid.step, each.grid.log_width) for each in codecs.values()
        ]
        self.origins, self.steps, self.log_widths = np.array(grids, np.float64).T[..., None]
        self.has_axis = np.array([codec.axis is not None for codec in codecs.values()])

    def read(
        self,
        cells: dict[int, list[object]],
        states: np.ndarray,
        log_rest: np.ndarray,
        numbers: CellNumbers | None,
    ) -> list[int]:
        chosen = [place for place, at in enumerate(self.columns.tolist()) if at in cells]
        columns, line = self.columns[chosen], self.line
        given = [cells[at] for at in columns.tolist()]
        if not given or not set(map(type, chain(*given))) <= {float, int, type(None)}:
            return []
        try:
            values = np.array(given, np.float64)
        except OverflowError:
            return []
        if (np.abs(values) > LARGEST_NUMBER).any():
            return []
        missing = np.isnan(values)
        positions = count_steps(values - self.origins[chosen], self.steps[chosen], line.rounded)
        pairs = zip(chosen, positions, strict=True)
        pieces = np.array([self.inner_edges[k].searchsorted(own, "right") for k, own in pairs])
        pieces += self.starts[chosen, None]
        pieces -= line.edges[pieces - 1] == positions  # as in `locate`
        log_in_state = line.log_in_state(pieces.ravel(), positions.ravel()).reshape(pieces.shape)
        states[columns] = np.where(missing, MISSING, line.states[pieces])
        log_rest += (log_in_state - self.log_widths[chosen]).sum(axis=0, where=~missing)
        if numbers is not None:
            kept = self.has_axis[chosen]
            lines = numbers.lines(columns[kept])
            numbers.positions[lines], numbers.log_in_state[lines] = (
                positions[kept],
                log_in_state[kept],
            )
        return columns.tolist()
