"""What missing cells do to a score, so that incomplete rows are flagged as often as complete ones.

A row with fewer cells has another log-likelihood, and less spread. The *allowance* for a pattern of
missing cells is how far it moves the threshold. It is learned from held-out rows with cells hidden
at random: the change in the mean by least squares, and the rest by quantile regression.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit
from scipy.stats import iqr, norm

from .._learners import defaults


class Allowance(NamedTuple):
    by_column: np.ndarray  # (n_columns,)
    by_pair: np.ndarray  # (n_pairs,) of missing cells; empty for a wide table
    by_share: np.ndarray  # (N_CURVES,) of the row that is missing

    def of(self, missing: np.ndarray) -> np.ndarray:
        """`missing` has shape (n_columns, n_rows). A complete row has none."""
        found, rows = np.zeros(missing.shape[1]), np.flatnonzero(missing.any(axis=0))
        features = _features(missing[:, rows], with_pairs=len(self.by_pair) > 0)
        found[rows] = np.einsum("fr,f->r", features, np.concatenate(self))
        return found


N_CURVES = 3


class Judged(NamedTuple):
    """Held-out rows, each of which may come several times."""

    missing: np.ndarray  # (n_columns, n_rows)
    scores: np.ndarray

    @classmethod
    def join(cls, parts: list[Judged]) -> Judged:
        return cls(*map(np.hstack, zip(*parts, strict=True)))


def choose_judges(weights: np.ndarray, n_columns: int) -> np.ndarray:
    """Distinct rows, in ascending order and in proportion to their weights. Some come often."""
    most = np.clip(defaults.ALLOWANCE_WORK // n_columns**2, *defaults.ALLOWANCE_ROWS)
    n_judges = min(most, defaults.MASKS_EACH_ROW * len(weights))
    return np.cumsum(weights).searchsorted((np.arange(n_judges) + 0.5) / n_judges * weights.sum())


def hide_cells(missing: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """More missing cells: mostly a few, and sometimes nearly all."""
    return missing | (rng.random(missing.shape) < rng.random(missing.shape[1]) ** 1.5)


def fit_allowance(
    before: Judged, after: Judged, entropies: np.ndarray, level: float, n_distinct: int
) -> Allowance:
    """From the same rows `before` and `after` `hide_cells`, for the quantile at this `level`.

    A missing cell is first taken to raise the score by its column's entropy.
    """
    n_columns, with_pairs = len(entropies), len(entropies) <= defaults.MAX_PAIRED_COLUMNS
    usable = np.isfinite(before.scores) & ~after.missing.all(axis=0)
    old, new = (_features(each.missing[:, usable], with_pairs) for each in (before, after))
    is_curve = np.arange(len(old)) >= len(old) - N_CURVES
    weights = np.pad(entropies, (0, len(old) - n_columns))
    if usable.any():
        changes, gains = new - old, after.scores[usable] - before.scores[usable]
        gains -= weights @ changes
        gains = gains.clip(*np.quantile(gains, [0.005, 0.995]))  # Outliers gain far more.
        ridge = np.diag(np.where(is_curve, 1e-3, defaults.ALLOWANCE_RIDGE))
        weights += np.linalg.solve(changes @ changes.T + ridge, changes @ gains)

        features = np.hstack((old, new))
        left = np.append(before.scores[usable], after.scores[usable]) - weights @ features
        plain = is_curve | (np.arange(len(old)) < n_columns)
        n_rows = min(n_distinct, int(usable.sum()))
        weights[plain] += _regress_quantile(features[plain], left, level, n_rows)
    return Allowance(*np.split(weights, [n_columns, len(weights) - N_CURVES]))


def _features(missing: np.ndarray, with_pairs: bool) -> np.ndarray:
    """Shape (n_features, n_rows), in the order of `Allowance`. All are 0 for a complete row."""
    one, other = np.triu_indices(len(missing) * with_pairs, 1)
    share = missing.mean(axis=0)
    curves = share, share**2, 1 - np.sqrt(1 - share)  # The spread goes as the root of the cells.
    return np.vstack((missing, missing[one] & missing[other], *curves))


def _regress_quantile(
    features: np.ndarray, scores: np.ndarray, level: float, n_rows: int
) -> np.ndarray:
    """The slopes, under normal priors. The scores count as `n_rows` independent ones."""
    level = np.clip(defaults.FEWEST_TAIL_ROWS / n_rows, level, max(level, 0.2))
    spread = iqr(scores, scale="normal") + 1e-3
    standard = (scores - np.quantile(scores, level)) / spread
    # With this weight, the pinball loss has the curvature of a log-likelihood.
    weight = n_rows / len(scores) * norm.pdf(norm.ppf(level)) / (level * (1 - level))
    n_columns = len(features) - N_CURVES
    precision = np.repeat([defaults.ALLOWANCE_PRIOR * n_columns, 0.1, 0], [n_columns, N_CURVES, 1])
    features, blur = np.vstack((features, np.ones(len(scores)))), 0.05

    def loss(slopes: np.ndarray) -> tuple[float, np.ndarray]:
        errors = standard - np.einsum("f,fr->r", slopes, features)
        pinball = level * errors + blur * np.logaddexp(0, -errors / blur)
        pulls = np.einsum("fr,r->f", features, expit(-errors / blur) - level)
        return (
            weight * pinball.sum() + precision @ slopes**2 / 2,
            weight * pulls + precision * slopes,
        )

    return spread * minimize(loss, np.zeros(len(features)), jac=True, method="L-BFGS-B").x[:-1]
