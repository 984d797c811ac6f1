"""`DensityOutlierDetector`: its rates of false alarms, and what it finds."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.exceptions import NotFittedError
from sklearn.metrics import roc_auc_score
from sklearn.mixture import GaussianMixture
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdensity_trees import DensityOutlierDetector, TreeMixtureDensity
from skdensity_trees._outliers.allowance import Judged, fit_allowance, hide_cells
from skdensity_trees._runtime import parallel

from ..estimators.enumeration import voyages
from ..helpers import related_rows, with_missing

TREE = TreeMixtureDensity(strategy="chow_liu")


def flagged(detector, X):
    return np.mean(detector.predict(X) == -1)


@parametrize_with_checks([DensityOutlierDetector(), DensityOutlierDetector(TREE)])
def test_estimator_checks(estimator, check):
    check(estimator)


@pytest.fixture(scope="module", params=[None, TREE])
def fitted(request):
    X = voyages(8000)
    return DensityOutlierDetector(request.param, contamination=0.1).fit(X[:3000]), X[3000:]


def test_incomplete_rows_are_flagged_as_often_as_complete_ones(fitted, rng):
    detector, X = fitted
    asked = [with_missing(rng, X, share).dropna(how="all") for share in (0, 0.2, 0.5)]
    assert_allclose([flagged(detector, each) for each in asked], 0.1, atol=0.025)
    assert_allclose([flagged(detector, X.assign(**{c: np.nan})) for c in X], 0.1, atol=0.035)
    assert flagged(detector, X[:1].mask(np.ones((1, 4), bool))) == 0


def test_odd_rows_are_flagged_and_explained(fitted):
    detector, X = fitted
    X = X[X.fare > 0][:200]
    for position, odd in [(1, X.assign(port="Rye")), (3, X.assign(fare=10 * X.fare, deck=np.nan))]:
        assert flagged(detector, odd) > 0.95
        assert np.mean(np.nanargmin(detector.score_cells(odd), axis=1) == position) > 0.95


def test_a_score_does_not_depend_on_the_container_or_on_other_rows(fitted):
    detector, X = fitted
    scores = detector.score_samples(X[:50])
    assert_allclose(detector.score_samples(X[:50].convert_dtypes()), scores)
    assert_allclose(detector.score_samples(X[49:50].astype({"age": float})), scores[49:])


def test_a_model_that_overfits_raises_no_more_false_alarms(rng):
    X = (
        pd.DataFrame(rng.integers(6, size=(3400, 30)))
        .add_prefix("x")
        .assign(word="w" + rng.zipf(1.5, 3400).astype(str))
    )
    density = TreeMixtureDensity(strategy="chow_liu", smoothing=0.5)
    naive = np.quantile(density.fit(X[:400]).score_samples(X[:400]), 0.1)
    assert np.mean(density.score_samples(X[400:]) < naive) > 0.3
    detector = DensityOutlierDetector(density, contamination=0.1).fit(X[:400])
    assert flagged(detector, X[:400]) == 0.1
    assert flagged(detector, X[400:]) == pytest.approx(0.1, abs=0.045)


def test_common_rows_are_known_to_the_model_that_scores_them(rng):
    X = related_rows(rng, 5000, [2, 3])
    rows, counts = np.unique(X, axis=0, return_counts=True)
    assert_allclose(
        np.exp(DensityOutlierDetector(TREE).fit(X).score_samples(rows)), counts / 5000, atol=0.015
    )


def test_outliers_among_the_training_rows(rng):
    X = rng.normal(size=(600, 1)) + 0.1 * rng.normal(size=(600, 4))
    X[np.arange(12), np.arange(12) % 4] += rng.choice([-1, 1], 12) * rng.uniform(1, 2, 12)
    detector = DensityOutlierDetector(contamination=0.02)
    found = detector.fit_predict(X) < 0
    assert found.sum() == 12 and found[:12].sum() >= 9
    assert roc_auc_score(np.arange(600) < 12, -detector.score_samples(X)) > 0.99


def test_folds_that_find_other_recording_steps_agree(rng):
    X = np.column_stack((rng.normal(size=400), np.pi * rng.integers(2, size=400)))
    X[0, 1] = np.sqrt(2)
    scores = DensityOutlierDetector().fit(X).score_samples(X)
    assert roc_auc_score(np.abs(X[1:, 0]) > 2, -scores[1:]) > 0.97


def test_coarse_rounding_and_spikes_do_not_make_a_column_look_odd(rng):
    X = rng.normal(0, 3, (1000, 3)).round(5)
    X[10:, 0], X[:, 1] = X[10:, 0].round(), np.maximum(X[:, 1], 3)
    medians = np.median(DensityOutlierDetector().fit(X).score_cells(X), axis=0)
    assert np.ptp(medians) < 0.7


def test_asking_a_member_does_not_change_the_scores_of_cells():
    X = voyages(100)
    asked, fresh = DensityOutlierDetector().fit(X), DensityOutlierDetector().fit(X)
    for density in asked.estimators_[0]:
        density.score_cells(X)
    assert_array_equal(asked.score_cells(X), fresh.score_cells(X))


def test_the_allowance_of_independent_normal_cells(rng):
    log_scales = np.array([-3.0, 0, 0, 1, 5, 2])[:, None]
    cells = stats.norm.logpdf(rng.normal(size=(6, 8000))) - log_scales
    hidden = hide_cells(np.zeros(cells.shape, bool), rng)
    before, after = Judged(hidden & False, cells.sum(0)), Judged(hidden, (cells * ~hidden).sum(0))
    allowance = fit_allowance(before, after, np.zeros(6), 0.05, 8000)
    missing = np.triu(np.ones((6, 6), bool), 1)
    present = ~missing
    thresholds = (stats.norm.logpdf(0) - log_scales.T) @ present - stats.chi2.isf(
        0.05, present.sum(0)
    ) / 2
    assert_allclose(allowance.of(missing), thresholds[0] - thresholds[0, 0], atol=0.25)


def test_the_same_for_any_workers(monkeypatch):
    X = voyages(100)
    alone = DensityOutlierDetector().fit(X).decision_function(X)
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)
    assert_array_equal(DensityOutlierDetector(n_jobs=2).fit(X).decision_function(X), alone)


@pytest.mark.parametrize(
    "X",
    [
        [[1.5, "a"]],
        [[1, 1]] * 9,
        [[0.5, None], [None, None], [2.5, None]],
        [[None, "a"], [1, None]] * 5,
        np.random.default_rng(0).normal(size=(12, 300)),
    ],
)
def test_awkward_tables(X):
    detector = DensityOutlierDetector().fit(X)
    assert np.isfinite(detector.decision_function(X)).all()
    assert flagged(detector, X) <= 0.05
    assert_array_equal(np.isnan(detector.score_cells(X)), pd.DataFrame(X).isna())


def test_only_new_labels_are_refused():
    X = [["a"]] * 20 + [["b"]]
    detector = DensityOutlierDetector(TreeMixtureDensity(handle_unknown="error")).fit(X)
    assert detector.predict([["a"], ["b"]]).tolist() == [1, -1]
    with pytest.raises(ValueError, match="'c'"):
        detector.predict([["c"]])


@pytest.mark.parametrize(
    ("name", "value"),
    [
        ("contamination", 0),
        ("contamination", 0.6),
        ("contamination", "auto"),
        ("estimator", GaussianMixture()),
    ],
)
def test_bad_parameters_are_named_and_leave_nothing_fitted(name, value):
    detector = DensityOutlierDetector(**{name: value})
    with pytest.raises((ValueError, TypeError), match=name):
        detector.fit([[0], [1]])
    with pytest.raises(NotFittedError):
        detector.predict([[0]])
