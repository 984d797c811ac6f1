"""Folds that follow from the rows themselves, so that no model ever scores a row that it fitted.

A hash of a row's cells names its fold, and the model that was fitted without that fold scores it,
at fit and ever after. Training rows and new ones are then judged alike, and no row is kept.
"""

from typing import NamedTuple

import numpy as np

from .._statistics.evidence import Evidence
from .._statistics.rows import Rows

# Saved models rely on this hash, so it must never change.
_GOLDEN, _HALF = np.uint64(0x9E3779B97F4A7C15), np.uint64(32)


def row_keys(evidence: Evidence) -> np.ndarray:
    """64 bits from each row's states and numbers."""
    keys, lines = np.zeros(evidence.n_rows, np.uint64), [*evidence.states]
    if evidence.numbers is not None:  # Adding 0 makes -0.0 into 0.0.
        lines += [*(np.nan_to_num(evidence.numbers.positions) + 0.0).view(np.uint64)]
    for line in lines:
        keys = (keys + line + np.uint64(1)) * _GOLDEN
        keys ^= keys >> _HALF
    return keys


def fold_of(keys: np.ndarray, n_folds: int) -> np.ndarray:
    return ((keys >> _HALF) % np.uint64(n_folds)).astype(np.intp)


class Distinct(NamedTuple):
    """The training rows in the order of their keys, so that neither order nor repeats matter."""

    keys: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    first: np.ndarray  # the position in the table of a row that has each key
    of_row: np.ndarray  # for each fitted row, the index of its key


def find_distinct(rows: Rows, table_keys: np.ndarray, row_indices: np.ndarray) -> Distinct:
    """Group the fitted `rows`, which stand at `row_indices` in the table, by their keys."""
    keys, first, of_row = np.unique(table_keys[row_indices], return_index=True, return_inverse=True)
    units = np.rint(np.bincount(of_row, rows.weights / rows.weight_of_one)).astype(np.int64)
    weights = np.bincount(of_row, rows.weights)
    return Distinct(keys, weights, np.maximum(units, 1), row_indices[first], of_row)


def draw_fitting_fractions(
    distinct: Distinct, n_folds: int, rng: np.random.Generator
) -> np.ndarray:
    """Return the fraction of each row's observations that each fold fits: (n_folds, n_rows).

    The hash places one unit of a row and chance the others, or a common row would be unknown to
    the very model that scores it.
    """
    held_out = rng.multinomial(distinct.units - 1, np.full(n_folds, 1 / n_folds)).T
    held_out[fold_of(distinct.keys, n_folds), np.arange(len(distinct.keys))] += 1
    kept = distinct.units - held_out
    kept[~kept.any(axis=1)] = distinct.units  # A table of a row or two has nothing to spare.
    return (kept / distinct.units)[:, distinct.of_row]
