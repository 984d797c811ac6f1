"""What it tells of the class that certain cells are missing.

The other experts sum missing cells out. This one gives P(which cells are missing | class): from a
network over the *telling* columns, and from each other column's overall rate.

A row may also have lost cells by accident, in a way that training never showed. That has a small
probability, under which any number of cells is as likely to be missing as any other. Such a row
then tells only by the cells that it has.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import betaln

from .._learners import defaults
from .._statistics.evidence import MISSING, Evidence, incomplete
from .._statistics.rows import Rows
from .labelled import Labelled
from .mixtures import ClassMixtures, learn_networks


class MissingPatterns(NamedTuple):
    telling: np.ndarray  # columns
    networks: ClassMixtures  # over those, with 1 for a missing cell
    rates: np.ndarray  # (n_columns,) of missing cells, strictly between 0 and 1

    @property
    def reads_numbers(self) -> bool:
        return False

    def score(self, evidence: Evidence, n_jobs: int | None = 1) -> np.ndarray:
        """log P(pattern | class), shape (n_rows, n_classes). An empty row tells nothing."""
        missing = evidence.states == MISSING
        marks, n_missing = missing[self.telling].astype(np.uint8), missing.sum(axis=0)
        rates, others = np.delete(self.rates, self.telling), np.delete(missing, self.telling, 0)
        log_others = np.einsum("c,cr->r", np.log(rates / (1 - rates)), others)
        log_others += np.log1p(-rates).sum()
        as_usual = self.networks.score(Evidence(marks), n_jobs) + log_others[:, None]
        log_lost = np.log(defaults.ACCIDENT) + betaln(n_missing + 1, len(missing) - n_missing + 1)
        by_accident = self.networks.score(Evidence(marks * MISSING), n_jobs) + log_lost[:, None]
        return np.logaddexp(as_usual, by_accident) * (n_missing < len(missing))[:, None]


def learn_patterns(
    telling: np.ndarray, data: Labelled, rng: np.random.Generator
) -> MissingPatterns:
    rows, missing = data.rows, data.rows.states == MISSING
    rates = (np.einsum("cr,r->c", missing, rows.weights) + 0.5) / (rows.total + 1)
    states = missing[telling].astype(np.uint8)
    marks = Rows(states, rows.weights, np.full(len(telling), 2), rows.unit_weights)
    networks = learn_networks(*defaults.PATTERN_NETWORK, data._replace(rows=marks), rng)
    return MissingPatterns(telling, networks, rates.clip(1e-12, 1 - 1e-12))


def telling_columns(data: Labelled) -> np.ndarray:
    """Those in which the class foretells whether a cell is missing, each unit left out in turn."""
    rows, classes, _ = data
    columns = np.flatnonzero(incomplete(rows.states, axis=1))
    one, totals = rows.weight_of_one, np.bincount(classes, rows.weights)[classes]

    def gain(column: int) -> float:
        outcome = (rows.states[column] == MISSING).astype(np.intp)
        overall = (np.bincount(outcome, rows.weights)[outcome] - one + 0.5) / (rows.total - one + 1)
        alike = np.bincount(2 * classes + outcome, rows.weights)[2 * classes + outcome] - one
        prior = defaults.CLUSTER_PRIOR_ROWS
        in_class = (alike.clip(0) + prior * overall) / ((totals - one).clip(0) + prior)
        return float(np.einsum("r,r", rows.weights, np.log(in_class / overall)))

    least = defaults.NATS_TO_TELL + np.log(max(len(columns), 1))
    return columns[np.array([gain(column) for column in columns.tolist()]) > least]
