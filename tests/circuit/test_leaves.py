"""A kind of leaf and a density that are written here alone get every query, and can be saved."""

from dataclasses import dataclass
from typing import ClassVar

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp

from skdensity_trees import RPTDensity, load
from skdensity_trees._circuit.leaves import Leaves
from skdensity_trees._circuit.passes import log_likelihood
from skdensity_trees._circuit.structure import make_leaf, make_list, make_sum
from skdensity_trees._runtime.fields import read_array
from skdensity_trees._saving import circuits, estimators
from skdensity_trees._statistics.cell_numbers import CellNumbers
from skdensity_trees._statistics.evidence import MISSING, Evidence

from ..helpers import leaf_of, log

X_COLUMN = 0


@dataclass(frozen=True)
class Normals(Leaves):
    """The position in the first column is normal, with a deviation of 1.

    Its bins are not modelled, so the queries that answer in states are left out.
    """

    means: np.ndarray

    code = 7
    fill = draw = without_states = None

    @classmethod
    def join(cls, parts):
        return cls(np.concatenate([part.means for part in parts]))

    def part(self, start, stop):
        return Normals(self.means[start:stop])

    def scopes(self):
        return np.ones(len(self.means), int), np.full(len(self.means), X_COLUMN)

    def number_columns(self):
        return {X_COLUMN}

    def edges(self):
        return np.empty((3, 0), int)

    def n_parameters(self):
        return len(self.means)

    def describe(self):
        return {"normal_means": self.means}

    @classmethod
    def restore(cls, record, n_states):
        return cls(read_array(record, "normal_means", np.float64, None))

    def score(self, evidence, visits, maximize):
        for mean, run in zip(
            self.means, map(slice, visits.start, visits.stop, strict=True), strict=True
        ):
            cells = evidence.numbers.lines(X_COLUMN), visits.row[run]
            values, log_in_state = (
                evidence.numbers.positions[cells],
                evidence.numbers.log_in_state[cells],
            )
            visits.log_value[run] = np.nan_to_num(stats.norm.logpdf(values, mean)) - log_in_state

    def add_marginals(self, evidence, visits, marginals):
        assert marginals.start[X_COLUMN] < 0

    def conditioned(self, evidence, visits):
        return self


def two_clusters(n_states, means, tables, weights):
    parts = [
        make_list(
            [make_leaf(n_states, Normals(np.array([mean]))), leaf_of(n_states, [[1]], [table])]
        )
        for mean, table in zip(means, tables, strict=True)
    ]
    return make_sum(parts, weights)


class TwoClusters(RPTDensity):
    _saved: ClassVar = {}

    def _numeric_model(self):
        return "gaussian"

    def _learn(self, rows, rng):
        centre = np.average(rows.numbers.positions[0, rows.states[0] != MISSING])
        return two_clusters(
            rows.n_states, centre + MEANS - MEANS @ WEIGHTS, TABLES, np.array(WEIGHTS)
        )


MEANS, TABLES, WEIGHTS = np.array([-3.0, 30.0]), np.array([[0.9, 0.1], [0.2, 0.8]]), [0.3, 0.7]


@pytest.fixture
def X(rng):
    cluster = rng.choice(2, 4000, p=WEIGHTS)
    labels = np.where(rng.random(4000) < TABLES[cluster, 0], "a", "b")
    X = pd.DataFrame({"x": rng.normal(MEANS[cluster]).round(), "label": labels})
    return X.mask(rng.random(X.shape) < 0.1)


def log_joint(X, means, tables, weights):
    """Shape (n_rows, 2)."""
    of_numbers = np.nan_to_num(stats.norm.logpdf(X[["x"]], means))
    of_labels = pd.get_dummies(X.label).to_numpy(float) @ log(tables.T)
    return of_numbers + of_labels + np.log(weights)


def test_kinds_of_leaf_mix_in_one_circuit():
    circuit = two_clusters(np.array([1, 2]), MEANS, TABLES, np.array(WEIGHTS))
    X = pd.DataFrame({"x": [0.5, np.nan, -4.0], "label": ["a", "b", None]})
    numbers = CellNumbers({X_COLUMN: None}, np.array([X.x]), np.zeros((1, 3)))
    evidence = Evidence(np.array([[0, MISSING, 0], [0, 1, MISSING]], np.uint8), numbers=numbers)
    by_cluster = [log_likelihood(part, evidence) for part in circuit.components()]
    assert_allclose(np.transpose(by_cluster), log_joint(X, MEANS, TABLES, [1, 1]))
    assert circuit.n_parameters() == 5


def test_a_density_scores_and_is_saved_with_its_own_kind(X, tmp_path, monkeypatch):
    density = TwoClusters(column_kinds={"x": "count"}).fit(X)
    means = MEANS + X.x.mean() - MEANS @ WEIGHTS
    truth = log_joint(X, means, TABLES, WEIGHTS)
    assert_allclose(density.score_samples(X), logsumexp(truth, axis=1), atol=1e-9)

    # The answer follows the number itself, and not its bin.
    for x in (13, 14):
        posterior = WEIGHTS * stats.norm.pdf(x, means)
        found = density.query("label", given={"x": x}).probabilities
        assert_allclose(found, posterior @ TABLES / posterior.sum())

    monkeypatch.setattr(circuits, "LEAF_KINDS", [*circuits.LEAF_KINDS, Normals])
    monkeypatch.setitem(estimators.VALUES.estimators, "TwoClusters", TwoClusters)
    density.save(tmp_path / "model")
    assert_array_equal(load(tmp_path / "model").score_samples(X), density.score_samples(X))
