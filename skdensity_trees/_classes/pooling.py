"""A logarithmic opinion pool, fitted to held-out rows: stacking for classifiers.

    log P(class | row) = log P(class) + offset + Σ_experts weight × opinion + a constant.

An opinion is the logarithm of the factor by which an expert's posterior differs from P(class). It
is squashed where that posterior is tiny: the error of a density grows with the columns, and one
expert that is far too sure of itself must not overrule the rest.
"""

from typing import NamedTuple

import numpy as np
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax

from .._learners import defaults
from .._statistics.evidence import MISSING, Evidence
from .labelled import Labelled, log_posterior

_MOST_SURPRISE = 1e6  # in nats


class Pool(NamedTuple):
    weights: np.ndarray  # (n_experts,) none negative
    offsets: np.ndarray  # (n_classes,)


class Fading(NamedTuple):
    """What multiplies the pooled scores of a row that has fewer cells than is usual.

    Weights above 1 suit complete rows, in which doubt is only the experts' error. Where cells are
    missing, more of the doubt is real.
    """

    usual: float  # share of cells present, from which on the factor is 1
    damaged: float  # the share at which it reaches `factor`
    factor: float

    def of(self, present: np.ndarray) -> np.ndarray:
        return np.interp(present, [self.damaged, self.usual], [self.factor, 1.0])[:, None]


def opinion(log_likelihoods: np.ndarray, frequencies: np.ndarray, knee: float) -> np.ndarray:
    """From one expert's scores, shape (n_rows, n_classes). It is 0 if they tell nothing."""
    surprise = np.minimum(-log_posterior(log_likelihoods, frequencies, 1.0), _MOST_SURPRISE)
    return knee * np.log((knee - np.log(frequencies)) / (knee + surprise))


def present_share(evidence: Evidence) -> np.ndarray:
    """Of each row's cells. Offsets correct the opinions, so they fade as those do."""
    return (evidence.states != MISSING).mean(axis=0)


def fit_pool(opinions: np.ndarray, judges: Labelled, frequencies: np.ndarray) -> Pool:
    """The posterior mode. `opinions` has shape (n_experts, n_rows, n_classes)."""
    (rows, classes, n_classes), n_experts = judges, len(opinions)
    row_weights, present = rows.weights, present_share(rows)
    sizes = [n_experts, n_classes]
    prior_mean = np.repeat([defaults.WEIGHT_TOTAL / n_experts, 0.0], sizes)
    precision = np.repeat([defaults.WEIGHT_PRIOR, defaults.OFFSET_PRIOR], sizes)
    opinions = np.ascontiguousarray(opinions.transpose(0, 2, 1))  # Long lines are quicker.
    truth, scale = (classes == np.arange(n_classes)[:, None]) * row_weights, row_weights.sum() + 1

    def loss(point: np.ndarray) -> tuple[float, np.ndarray]:
        weights, offsets = np.split(point, [n_experts])
        scores = np.einsum("e,ecr->cr", weights, opinions) + np.outer(offsets, present)
        log_chances = log_softmax(scores + np.log(frequencies)[:, None], axis=0)
        errors, pull = np.exp(log_chances) * row_weights - truth, precision * (point - prior_mean)
        gradient = np.append(np.einsum("ecr,cr->e", opinions, errors), errors @ present) + pull
        value = pull @ (point - prior_mean) / 2 - np.einsum("cr,cr", truth, log_chances)
        return value / scale, gradient / scale

    bounds = [(0, None)] * n_experts + [(None, None)] * n_classes
    best = minimize(loss, prior_mean, jac=True, bounds=bounds, options={"ftol": 1e-6})
    return Pool(*np.split(best.x, [n_experts]))


def fit_fading(
    pool: Pool, opinions: np.ndarray, judges: Labelled, frequencies: np.ndarray, usual: float
) -> Fading:
    """The posterior mode, from judges of which some have lost cells."""
    (rows, classes, _), present = judges, present_share(judges.rows)
    scores = np.einsum("e,erc->rc", pool.weights, opinions) + np.outer(present, pool.offsets)

    def fading(log_factor: float) -> Fading:
        return Fading(usual, usual * (1 - defaults.DAMAGED_SHARE), float(np.exp(log_factor)))

    def loss(log_factor: float) -> float:
        log_chances = log_posterior(scores * fading(log_factor).of(present), frequencies, 1.0)
        of_truth = np.einsum("r,r", rows.weights, log_chances[np.arange(len(classes)), classes])
        return defaults.FADING_PRIOR * log_factor**2 / 2 - of_truth

    return fading(minimize_scalar(loss, bounds=(-3, 1), options={"xatol": 0.01}).x)
