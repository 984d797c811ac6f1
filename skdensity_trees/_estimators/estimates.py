"""From the distribution of a missing cell to one value in its place."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._circuit.cells import cell_posteriors, require_possible_rows
from .._circuit.number_posteriors import Posterior
from .._circuit.passes import complete_rows
from .._circuit.structure import Circuit
from .._columns.codec import Codec
from .._columns.column import Column
from .._columns.encoder import Encoder
from .._statistics.evidence import Evidence, Likelihoods, incomplete

type Filler = Callable[[int, np.ndarray], Column]
"""The values for some rows of a column."""


class Estimate(NamedTuple):
    """A quantile if there is a `level`. Otherwise a label's mode, and a number's mean or median."""

    codec: Codec
    by_mean: bool = False
    level: float | None = None

    def find(self, posterior: Posterior) -> np.ndarray:
        """A number for each row, for `column` to read."""
        core = self.codec.core
        if core.line is not None:
            if self.by_mean:
                return posterior.means(core.line)
            return posterior.quantiles(core.line, self.level or 0.5)
        by_state = posterior.by_state[: core.n_states]
        if self.level is None and not core.n_bins:
            return core.commonest()[(by_state * _worth(core)).argmax(axis=0)]
        chances = core.by_category(by_state.T) / (by_state.sum(axis=0) + 1e-300)[:, None]
        if self.by_mean:
            return np.einsum("rc,c->r", chances, core.categories)
        return np.count_nonzero(chances.cumsum(axis=1)[:, :-1] < (self.level or 0.5), axis=1)

    def column(self, found: np.ndarray) -> Column:
        core = self.codec.core
        if not (self.by_mean and core.n_bins):
            return core.values_at(found)
        return Column(found, np.arange(len(found))) if core.line is None else core.means_at(found)


def estimate_cells(circuit: Circuit, encoder: Encoder, evidence: Evidence, by_mean: bool) -> Filler:
    """Each missing cell on its own."""
    columns = np.flatnonzero(incomplete(evidence.states, axis=1))
    columns = columns[[len(encoder.codecs[at].categories) > 0 for at in columns]]
    estimates = {at: Estimate(encoder.codecs[at], by_mean) for at in columns.tolist()}
    on_lines = {at for at, each in estimates.items() if each.codec.core.line is not None}
    found: dict[int, list[tuple[np.ndarray, np.ndarray]]] = {at: [] for at in estimates}
    for column, rows, posterior in cell_posteriors(circuit, evidence, columns, on_lines):
        found[column].append((rows, estimates[column].find(posterior)))

    def fill(position: int, wanted: np.ndarray) -> Column:
        rows, numbers = map(np.concatenate, zip(*found[position], strict=True))
        return estimates[position].column(numbers[rows.searchsorted(wanted)])

    return fill


def complete_cells(
    circuit: Circuit, encoder: Encoder, evidence: Evidence, rng: np.random.Generator | None
) -> Filler:
    """The missing cells of each row together: drawn or, with no `rng`, the most probable."""
    if rng is None:
        codecs = enumerate(encoder.codecs)
        pooled = {at: _worth(each) for at, each in codecs if len(each.categories) > each.n_states}
        evidence.likelihoods = Likelihoods.of(pooled, evidence.n_columns)
    filled, scores = complete_rows(circuit, evidence, rng)
    require_possible_rows(scores[incomplete(evidence.states, axis=0)])

    def fill(position: int, rows: np.ndarray) -> Column:
        found = filled.positions[position][rows] if position in filled.positions else None
        return encoder.codecs[position].draw_values(filled.states[position, rows], found, rng)

    return fill


def _worth(codec: Codec) -> np.ndarray:
    """A state that pools labels is worth only as much as its commonest label."""
    return np.exp(codec.log_share[codec.commonest(), None])
