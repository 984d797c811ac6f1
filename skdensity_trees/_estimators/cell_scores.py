"""How odd each cell is, on one scale for all columns.

    score = log P(cell | the rest of its row) + the surprise of a typical cell like it.

That surprise is the entropy of the column's states, plus that of the values within the cell's own
state. Units cancel, and a point mass makes the other values of its column look no odder.
"""

from weakref import WeakKeyDictionary

import numpy as np
from scipy.special import entr

from .._circuit.cells import cell_posteriors, leave_one_out
from .._circuit.number_posteriors import Normals, Posterior
from .._circuit.structure import Circuit
from .._columns.codec import Codec
from .._columns.column import Column
from .._columns.encoder import Encoder
from .._columns.tables import Table
from .._statistics.evidence import MISSING
from .fitted import FittedDensity

_DRAWS_EACH_STATE = 64
# They take as long as scoring hundreds of rows, and no estimator may change outside `fit`.
_SURPRISES: WeakKeyDictionary[Circuit, dict[bool, np.ndarray]] = WeakKeyDictionary()


def score_cells(density: FittedDensity, table: Table, smooth: bool = False) -> np.ndarray:
    """Shape (n_rows, n_columns)."""
    encoder, evidence = density._encoder, density._encode(table).evidence
    scores = leave_one_out(density._circuit, evidence, density.n_jobs)
    scores += np.take_along_axis(typical_surprises(density, smooth), evidence.states, axis=1)
    return (scores + log_within_states(encoder, table)).T


def log_within_states(encoder: Encoder, table: Table) -> np.ndarray:
    """log P(value | its state), shape (n_columns, n_rows); NaN for a missing cell."""
    codecs = enumerate(encoder.codecs)
    return np.array([_log_within(encoder, codec, table.column(at)) for at, codec in codecs])


def typical_surprises(density: FittedDensity, smooth: bool) -> np.ndarray:
    """Shape (n_columns, 256), by state. The last, for `MISSING`, is the column's entropy.

    A `smooth` density has Gaussian factors that ignore spikes, so there all states are alike.
    """
    circuit, encoder = density._circuit, density._encoder
    known = _SURPRISES.setdefault(circuit, {})
    if smooth in known:
        return known[smooth]
    nothing = density._encode_given(None)
    every, found = np.arange(len(encoder.codecs)), np.zeros((len(encoder.codecs), MISSING + 1))
    margins = [each.by_state[:, 0] for *_, each in cell_posteriors(circuit, nothing, every)]
    within = {codec: _entropies_within(encoder, codec) for codec in set(encoder.codecs)}
    for line, codec, margin in zip(found, encoder.codecs, margins, strict=True):
        line[: len(margin)], line[MISSING] = within[codec], margin @ within[codec]
        line += entr(margin).sum()
    if smooth:
        blurred = {at for at in circuit.number_columns if encoder.codecs[at].core.line}
        for at, _, posterior in cell_posteriors(circuit, nothing, every[sorted(blurred)], blurred):
            found[at] = _smooth_surprise(encoder.codecs[at], margins[at], posterior)
    return known.setdefault(smooth, found)


def _smooth_surprise(codec: Codec, margin: np.ndarray, posterior: Posterior) -> float:
    """The median of -log P(value) under the normals, among values that keep the column's spikes."""
    levels = (np.arange(_DRAWS_EACH_STATE) + 0.5) / _DRAWS_EACH_STATE
    states = np.cumsum(margin[:-1]).searchsorted(levels).astype(np.uint8)
    coded = codec.encode(codec.conform(codec.draw(states, np.random.default_rng(0))), None)
    assert coded.numbers is not None
    positions, log_in_state = coded.numbers
    cuts, places = np.unique(np.append(positions - 0.5, positions + 0.5), return_inverse=True)
    spans = np.zeros((len(cuts) + 1, 1))
    for part in posterior.parts:
        if isinstance(part, Normals):
            part.add_between(cuts, spans)
    below, above = np.cumsum(spans)[places].reshape(2, -1)
    return -float(np.median(np.log(above - below + 1e-16) + coded.log_rest - log_in_state))


def _entropies_within(encoder: Encoder, codec: Codec) -> np.ndarray:
    states = np.repeat(np.arange(codec.n_states, dtype=np.uint8), _DRAWS_EACH_STATE)
    drawn = codec.conform(codec.draw(states, np.random.default_rng(0)))
    return -np.nan_to_num(_log_within(encoder, codec, drawn)).reshape(codec.n_states, -1).mean(1)


def _log_within(encoder: Encoder, codec: Codec, column: Column) -> np.ndarray:
    """With the charge for an unseen label."""
    return column.spread(codec.encode(column, None).charged(encoder.log_unseen).log_rest, np.nan)
