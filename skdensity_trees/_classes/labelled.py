"""Rows with classes, and Bayes' rule."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from .._statistics.evidence import MISSING
from .._statistics.probabilities import safe_log
from .._statistics.rows import Rows


class Labelled(NamedTuple):
    rows: Rows
    class_of_row: np.ndarray
    n_classes: int

    @property
    def frequencies(self) -> np.ndarray:
        return np.bincount(self.class_of_row, self.rows.weights, self.n_classes) / self.rows.total

    def of_class(self, number: int) -> Rows:
        """A class that has no rows gets one of missing cells, to fit on."""
        rows = self.rows.take(np.flatnonzero(self.class_of_row == number))
        if rows.n_rows:
            return rows
        empty = self.rows.take(np.zeros(1, np.intp)).with_states(slice(None), MISSING)
        return replace(empty, weights=np.ones(1), unit_weights=None)

    def take(self, chosen: np.ndarray) -> Labelled:
        return Labelled(self.rows.take(chosen), self.class_of_row[chosen], self.n_classes)

    def reweighted(self, weights: np.ndarray) -> Labelled:
        return Labelled(
            self.rows.reweighted(weights), self.class_of_row[weights > 0], self.n_classes
        )

    def by_class(self, merge: bool = False) -> Labelled:
        """The rows in the order of their classes, with at least one in each."""
        parts = [self.of_class(number) for number in range(self.n_classes)]
        parts = [part.merged() for part in parts] if merge else parts
        sizes = [part.n_rows for part in parts]
        class_of_row = np.repeat(np.arange(self.n_classes), sizes)
        return Labelled(Rows.stack(parts), class_of_row, self.n_classes)

    def rescaled(self) -> Labelled:
        return self._replace(rows=self.rows.rescaled())

    def without_empty_classes(self) -> Labelled:
        classes, class_of_row = np.unique(self.class_of_row, return_inverse=True)
        return Labelled(self.rows, class_of_row, len(classes))


def log_posterior(
    log_likelihoods: np.ndarray, priors: np.ndarray, temperature: float
) -> np.ndarray:
    """Bayes' rule on shape (n_rows, n_classes). A row that no class allows gets the priors."""
    log_priors = safe_log(priors)
    log_joint = log_likelihoods / temperature + log_priors
    log_joint[log_joint.max(axis=1) == -np.inf] = log_priors
    return log_softmax(log_joint, axis=1)
