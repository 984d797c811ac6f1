"""The score below which a row is an outlier."""

import numpy as np

from .cross_fitting import Distinct


def choose_threshold(scores: np.ndarray, distinct: Distinct, contamination: float) -> float:
    """Return the highest of the `distinct` rows' `scores` with at most `contamination` below it.

    If several observations tie at that score, they are flagged too where that comes nearer.
    """
    distinct_scores, groups = np.unique(scores, return_inverse=True)
    fractions = np.bincount(groups, distinct.weights) / distinct.weights.sum()
    fractions_below = np.cumsum(fractions) - fractions
    index = np.searchsorted(fractions_below, contamination * (1 + 1e-9), "right") - 1
    is_tie = distinct.units[groups == index].sum() > 1 and index + 1 < len(fractions)
    if is_tie and fractions_below[index] + fractions[index] / 2 < contamination:
        index += 1
    return float(distinct_scores[index])
