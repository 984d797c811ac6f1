"""Choosing the labels that shift the means of a Gaussian factor."""

import math

import numpy as np
from scipy import sparse

from .._circuit.gaussian_factors import MAX_COMBINATIONS
from .._circuit.siblings import count_expansions
from .._statistics.evidence import MISSING
from .._statistics.rows import Rows
from . import defaults


def choose_shifters(
    rows: Rows, labels: np.ndarray, sample: np.ndarray
) -> tuple[dict[int, int], np.ndarray]:
    """Greedily, by the gain in likelihood for each doubling of the combinations of their states.

    `sample` is as in `Scaled`. Returns each shifter's number of states, and what they leave of it.
    """
    sizes = dict(zip(labels.tolist(), rows.n_states[labels].tolist(), strict=True))
    offered = [at for at, size in sizes.items() if 1 < size <= defaults.MAX_SHIFTER_STATES]
    bases, chosen = {at: _basis(rows, at) for at in offered}, dict[int, int]()
    n_columns, n_rows = sample.shape
    while offered := [at for at in offered if _is_affordable(rows, chosen | {at: sizes[at]})]:
        whitened = np.ascontiguousarray(sample.T) / np.sqrt(n_rows)
        if n_columns <= min(defaults.MAX_FULL_COLUMNS, n_rows / 4):
            whitened = np.linalg.qr(whitened)[0]
        gains = {}
        for at in offered:
            explained = ((bases[at] @ whitened) ** 2).sum(axis=0)
            gain = -0.5 * np.log1p(-explained.clip(max=1 - 1e-9)).sum()
            gain -= (sizes[at] - 1) * n_columns / n_rows + defaults.SHIFTER_GAIN  # Akaike's cost.
            if gain > 0:
                gains[at] = gain / np.log(sizes[at])
        if not gains:
            break
        best, *offered = sorted(gains, key=lambda at: -gains[at])
        chosen[best] = sizes[best]
        sample = sample - (bases[best].T @ (bases[best] @ sample.T)).T
        sample /= np.sqrt(np.mean(sample**2, axis=1, keepdims=True) + 1e-300)
    return dict(sorted(chosen.items())), sample


def _is_affordable(rows: Rows, sizes: dict[int, int]) -> bool:
    if math.prod(sizes.values()) > MAX_COMBINATIONS:
        return False
    return count_expansions(rows, np.arange(rows.n_rows), sizes).mean() <= defaults.MAX_EXPANSION


def _basis(rows: Rows, column: int) -> sparse.csr_array:
    """Orthonormal lines over the weighted rows, one for each state."""
    seen = np.flatnonzero(rows.states[column] != MISSING)
    states, weights = rows.states[column, seen], rows.weights[seen]
    values = np.sqrt(weights / np.bincount(states, weights)[states])
    return sparse.csr_array((values, (states, seen)), (rows.n_states[column], rows.n_rows))
