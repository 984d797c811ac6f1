"""Holding out and resampling rows, and choosing settings by the likelihood of those held out.

Whatever is drawn here is a whole unit of merged rows: see `Rows`.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._circuit.passes import log_likelihood
from .._circuit.structure import Circuit
from .._statistics.rows import Rows
from . import defaults

_WORST_NATS_PER_CELL = 30.0


class Fold(NamedTuple):
    """Two parts of each row's weight."""

    fitting: np.ndarray
    held_out: np.ndarray


def make_folds(
    rows: Rows, rng: np.random.Generator, enough: float | None = None, n_folds: int | None = None
) -> list[Fold]:
    """The first folds of a cross-validation, until `enough` units are held out.

    By default, that is enough to choose a setting by. There are none if the rows are too few.
    """
    enough = enough or min(defaults.ROWS_TO_HOLD_OUT, defaults.CELLS_TO_HOLD_OUT / rows.n_columns)
    units = left = rows.units
    folds: list[Fold] = []
    for n_left in range(n_folds or defaults.N_FOLDS, 0, -1):
        drawn = rng.binomial(left, 1 / n_left)
        left, held_out = left - drawn, rows.weights * (drawn / units)
        if drawn.any() and (drawn < units).any():
            folds.append(Fold(rows.weights - held_out, held_out))
        if sum(fold.held_out.sum() for fold in folds) >= enough:
            break
    return folds


def draw_share(rows: Rows, share: float, rng: np.random.Generator) -> np.ndarray:
    """The weights of a random part of the rows, which holds `share` of the units.

    The units of a row are drawn each on its own: keeping them together would make every held-out
    row a new one, and favour models that are too simple.
    """
    units = rows.units
    return rows.weights * (rng.binomial(units, share) / units)


def draw_bootstrap(rows: Rows, rng: np.random.Generator) -> np.ndarray:
    """The weights of a sample of the units with replacement, as large as the data."""
    units = rows.units
    return rng.multinomial(units.sum(), units / units.sum()) * (rows.weights / units)


def thin(weights: np.ndarray, most: int, rng: np.random.Generator) -> tuple[np.ndarray, np.ndarray]:
    """At most `most` rows that stand for all, by systematic sampling, and their weights."""
    if np.count_nonzero(weights) <= most:
        return np.flatnonzero(weights), weights[weights > 0]
    running = np.cumsum(weights)
    step = running[-1] / most
    marks = (np.arange(most) + rng.uniform(0.001, 0.999)) * step
    rows, repeats = np.unique(np.searchsorted(running, marks), return_counts=True)
    return rows, repeats * step


def thinned(rows: Rows, most: int, rng: np.random.Generator) -> Rows:
    """The rows that `thin` keeps, with no more weight in all than they had themselves."""
    chosen, weights = thin(rows.weights, most, rng)
    kept = rows.take(chosen)
    return kept.reweighted(weights * (kept.total / weights.sum()))


def floored(log_likelihoods: np.ndarray, n_columns: int) -> np.ndarray:
    """With a floor, so that models without smoothing can still be compared."""
    return np.maximum(log_likelihoods, -_WORST_NATS_PER_CELL * n_columns)


def held_out_scores(circuit: Circuit, rows: Rows) -> np.ndarray:
    return floored(log_likelihood(circuit, rows), rows.n_columns)


def improves(score: float, best: float) -> bool:
    return score > best + defaults.LEAST_GAIN * abs(best) + 1e-6


def hill_climb[Setting](
    score: Callable[[Setting], float], grid: Sequence[Setting], start: int, patience: int = 1
) -> Setting:
    """Walk up a grid of settings while that pays; if it never does, walk down."""
    best = start
    for direction in (1, -1):
        place = best + direction
        while 0 <= place < len(grid) and abs(place - best) <= patience:
            if improves(score(grid[place]), score(grid[best])):
                best = place
            place += direction
        if best != start:
            break
    return grid[best]
