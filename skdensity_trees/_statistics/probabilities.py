"""Sums and ratios of probabilities that may be 0."""

import numpy as np

from .._runtime.compiling import kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .instructions import log_of, vector_exp

_ROWS_IN_CACHE = 256


def safe_log(probabilities: np.ndarray) -> np.ndarray:
    """The logarithm, with -inf for 0 and no warning."""
    with np.errstate(divide="ignore"):
        return np.log(probabilities)


def normalize_counts(counts: np.ndarray) -> np.ndarray:
    """Divide each row of `counts` by its sum. A row of zeros stays zero."""
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1e-300)


def weighted_sum(log_values: np.ndarray, weights: np.ndarray) -> float:
    """Σ weight × value, where a weight of 0 cancels even -inf."""
    return float((np.where(weights > 0, log_values, 0.0) * weights).sum())


def log_sums(log_terms: np.ndarray, starts: np.ndarray) -> np.ndarray:
    """The logarithm of the sum of each run of terms along the first axis."""
    top = np.maximum.reduceat(log_terms, starts)
    shift = np.repeat(np.where(top > -np.inf, top, 0.0), np.diff(starts, append=len(log_terms)), 0)
    return top + np.log(np.add.reduceat(np.exp((log_terms - shift).clip(-700)), starts))


def normalize_joint(
    log_likelihoods: np.ndarray, weights: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """From log P(row | component), shape (n_components, n_rows), and the components' weights, which
    are otherwise 1: P(component | row) and log P(row).

    A row that every component rules out is shared evenly.
    """
    shares, scores = np.array(log_likelihoods, order="C"), np.empty(log_likelihoods.shape[1])
    weights = np.ones(len(shares)) if weights is None else weights.copy()
    _normalize_joint(shares, weights, np.empty(_ROWS_IN_CACHE), scores)
    return shares, scores


@kernel
def _normalize_joint(
    terms: Mutable[Matrix[float]],
    weights: Vector[float],
    totals: Mutable[Vector[float]],
    scores: Mutable[Vector[float]],
) -> None:
    for start in range(0, len(scores), len(totals)):
        tops = scores[start : start + len(totals)]
        for row in range(len(tops)):
            tops[row], totals[row] = -np.inf, 0.0
        for component, weight in enumerate(weights):
            line, log_weight = terms[component][start:], np.log(weight)
            for row in range(len(tops)):
                line[row] += log_weight
                tops[row] = max(tops[row], line[row])
        for component in range(len(terms)):
            line = terms[component][start:]
            for row in range(len(tops)):
                gap = line[row] - tops[row] if tops[row] > -np.inf else 0.0
                line[row] = vector_exp(gap) if gap >= -300 else 0.0  # Denormals are slow.
                totals[row] += line[row]
        for component in range(len(terms)):
            line = terms[component][start:]
            for row in range(len(tops)):
                line[row] /= totals[row]
        for row in range(len(tops)):
            tops[row] += log_of(totals[row])


def fit_mixture_weights(
    log_likelihoods: np.ndarray, row_weights: np.ndarray, prior: float, max_iter: int = 200
) -> np.ndarray:
    """The weights of fixed components, by EM, with `prior` rows spread evenly over them."""
    likelihoods, _ = normalize_joint(log_likelihoods)
    n_components = len(likelihoods)
    weights = np.full(n_components, 1 / n_components)
    for _ in range(max_iter):
        mixed = np.einsum("k,kr->r", weights, likelihoods)
        counts = weights * np.einsum("kr,r->k", likelihoods, row_weights / mixed)
        counts += prior / n_components
        weights, previous = counts / counts.sum(), weights
        if np.abs(weights - previous).max() < 1e-5:
            break
    return weights


def invert_shares(
    state_of: np.ndarray, log_share: np.ndarray, states: np.ndarray, quantiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The item at each quantile of each of `states`, and how far into that item it lies."""
    order = np.argsort(state_of, kind="stable")
    sizes = np.bincount(state_of, minlength=int(states.max(initial=0)) + 1)
    ends, shares = np.cumsum(sizes), np.exp(log_share[order])
    running = np.append(0.0, np.cumsum(shares))
    first = (ends - sizes)[states]
    targets = running[first] + quantiles
    found = (np.searchsorted(running, targets, side="right") - 1).clip(first, ends[states] - 1)
    depths = (targets - running[found]) / np.maximum(shares[found], 1e-300)
    return order[found], depths.clip(0.0, 1 - 1e-12)
