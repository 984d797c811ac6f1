"""Every density keeps scikit-learn's protocol, also where its own checks do not look."""

import pickle

import numpy as np
import pandas as pd
import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skdensity_trees import TreeMixtureDensity

from ..helpers import DENSITIES, STRATEGIES, all_rows, assert_frequencies


def expected_failures(estimator):
    reason = "It expects predict_proba to have a column for each class, not for each component."
    sparse_checks = ("check_estimator_sparse_array", "check_estimator_sparse_matrix")
    return dict.fromkeys(sparse_checks if hasattr(estimator, "predict_proba") else (), reason)


@parametrize_with_checks(
    [*(make() for make in DENSITIES.values()), TreeMixtureDensity()],
    expected_failed_checks=expected_failures,
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names(make_density):
    density = make_density()
    check_dataframe_column_names_consistency(type(density).__name__, density)


def fold_scores(density, X, weights=None):
    scores = []
    for train, test in KFold(3).split(X):
        own, held_out = (None, None) if weights is None else (weights[train], weights[test])
        fitted = clone(density).fit(X.iloc[train], sample_weight=own)
        scores.append(np.average(fitted.score_samples(X.iloc[test]), weights=held_out))
    return scores


def test_cross_val_score(make_density, weather):
    found = cross_val_score(make_density(), weather, cv=3)
    assert_allclose(found, fold_scores(make_density(), weather))


def test_grid_search(make_density, weather):
    search = GridSearchCV(make_density(), {"max_categories": [2, 8]}, cv=3, error_score="raise")
    truth = [np.mean(fold_scores(make_density(max_categories=k), weather)) for k in (2, 8)]
    assert_allclose(search.fit(weather).cv_results_["mean_test_score"], truth)
    assert search.score_samples(weather).shape == (150,)


def test_one_grid_spans_the_strategies(weather):
    grid = {"strategy": STRATEGIES, "n_components": [1, 3], "smoothing": [1.0, 1e5]}
    search = GridSearchCV(TreeMixtureDensity(random_state=0), grid, cv=2, error_score="raise")
    assert np.isfinite(search.fit(weather).cv_results_["mean_test_score"]).all()
    assert search.best_params_["smoothing"] == 1.0


def test_pipeline(make_density, weather):
    pipeline = make_pipeline(OrdinalEncoder(), make_density()).fit(weather)
    direct = make_density().fit(weather)
    assert_allclose(pipeline.score_samples(weather), direct.score_samples(weather))


def test_metadata_routing(make_density, weather):
    weights = np.random.default_rng(0).integers(1, 5, len(weather))
    with sklearn.config_context(enable_metadata_routing=True):
        density = make_density().set_fit_request(sample_weight=True)
        density.set_score_request(sample_weight=True)
        found = cross_val_score(density, weather, cv=3, params={"sample_weight": weights})
    assert_allclose(found, fold_scores(make_density(), weather, weights))


def test_clone_and_pickle(make_density, weather):
    density = make_density(categories={"sky": ["snow"]}).fit(weather)
    assert not hasattr(clone(density), "categories_")
    for copy in (pickle.loads(pickle.dumps(density)), clone(density).fit(weather)):
        assert_array_equal(copy.score_samples(weather), density.score_samples(weather))
        assert_frame_equal(copy.sample(20, 0), density.sample(20, 0))


def test_refit_forgets_the_first_table(make_density, weather):
    X = [[0, 5], [1, 6], [1, 7]]
    refitted = make_density().fit(weather).fit(X)
    assert not hasattr(refitted, "feature_names_in_")
    assert_array_equal(refitted.score_samples(X), make_density().fit(X).score_samples(X))


def test_probabilities_sum_to_one_and_samples_follow_them(make_density, weather):
    density = make_density().fit(weather.mask(np.random.default_rng(0).random((150, 4)) < 0.1))
    rows = pd.DataFrame(all_rows(density), columns=weather.columns)
    probabilities = np.exp(density.score_samples(rows))
    assert probabilities.sum() == pytest.approx(1)
    for given, kept in (
        (None, probabilities),
        ({"wear": "coat"}, probabilities * (rows.wear == "coat")),
    ):
        counts = density.sample(20_000, 0, given=given).value_counts()
        counts = counts.reindex(pd.MultiIndex.from_frame(rows), fill_value=0)
        assert_frequencies(counts, kept / kept.sum())


@pytest.mark.parametrize("missing_share", [0, 0.15])
def test_weights_equal_repeats(make_density, weather, missing_share):
    rng = np.random.default_rng(0)
    X = weather.assign(heat=rng.normal(size=150), visits=rng.poisson(300, 150))
    X = X.mask(rng.random(X.shape) < missing_share)
    weights = rng.integers(4, size=150)
    repeated = X.iloc[rng.permutation(np.repeat(np.arange(150), weights))]
    weighted = make_density().fit(X, sample_weight=weights)
    assert_allclose(weighted.score_samples(X), make_density().fit(repeated).score_samples(X))
    assert weighted.score(X, sample_weight=weights) == pytest.approx(weighted.score(repeated))


def test_small_weights_are_scaled_up(make_density, weather):
    weights = np.tile([0, 1 / 128], 75)
    small = make_density().fit(weather, sample_weight=weights)
    assert_allclose(
        small.score_samples(weather), make_density().fit(weather[1::2]).score_samples(weather)
    )
    assert weights.max() == 1 / 128


def test_seeds(make_density, weather):
    for make_seed in (int, np.random.default_rng, np.random.RandomState):
        first, second = (make_density(random_state=make_seed(1)).fit(weather) for _ in range(2))
        assert_array_equal(first.score_samples(weather), second.score_samples(weather))
        assert_frame_equal(first.sample(30, make_seed(2)), first.sample(30, make_seed(2)))
    assert not first.sample(30).equals(first.sample(30))


def test_failed_fit_leaves_the_estimator_as_it_was(make_density, weather, monkeypatch):
    bad = pd.DataFrame({"other": [1.0, np.inf]})
    density = make_density()
    with pytest.raises(ValueError, match="infinity"):
        density.fit(bad)
    assert vars(density).keys() == vars(make_density()).keys()

    scores = density.fit(weather).score_samples(weather)
    before = dict(vars(density))
    with pytest.raises(ValueError, match="infinity"):
        density.fit(bad)

    def interrupt(*arguments):
        raise KeyboardInterrupt

    monkeypatch.setattr(type(density), "_adopt", interrupt)
    with pytest.raises(KeyboardInterrupt):
        density.fit([[0], [1]])
    assert vars(density).keys() == before.keys()
    assert all(vars(density)[name] is value for name, value in before.items())
    assert_array_equal(density.score_samples(weather), scores)


def test_unfitted(make_density):
    with pytest.raises(NotFittedError):
        make_density().sample()
    with pytest.raises(NotFittedError):
        make_density().score_samples([[0]])


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("categories", ["all", 3, [["a"]], {"nowhere": ["a"]}, {"sky": "sun"}, {"sky": [1]}]),
        ("column_kinds", ["numeric", ["count"], {"nowhere": "count"}, {"sky": "count"}]),
        ("handle_unknown", ["skip", None]),
        ("max_categories", [1, 256, 2.5, None]),
        ("n_bins", [0, 256, "many"]),
        ("n_jobs", [0, 1.5]),
        ("random_state", [-1, "seed"]),
        ("verbose", [-1, "yes"]),
    ],
)
def test_bad_shared_parameters_are_named(make_density, weather, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            make_density(**{name: value}).fit(weather)


@pytest.mark.parametrize(
    ("strategy", "name", "values"),
    [
        ("em", "strategy", ["EM", None, ["em"]]),
        ("em", "n_components", [0, 2.0, True, "all", 10**9]),
        ("em", "smoothing", [-1, np.nan, np.inf, "none"]),
        ("em", "edge_penalty", [-1, None]),
        ("em", "shrinkage", [-1, np.nan]),
        ("em", "max_iter", [0, 1.5]),
        ("em", "tol", [-1, "auto"]),
        ("em", "n_init", [0]),
        ("constraint", "budget_power", [-1, np.inf]),
        ("constraint", "forests", ["yes"]),
        ("bagging", "learn_weights", [None]),
    ],
)
def test_bad_mixture_parameters_are_named(weather, strategy, name, values):
    for value in values:
        with pytest.raises(ValueError, match=name):
            TreeMixtureDensity(**{"strategy": strategy, name: value}).fit(weather)


def test_bad_arguments_of_sample_are_named(make_density, weather):
    density = make_density().fit(weather)
    for n_samples in (0, -1, 2.5, 10**15):
        with pytest.raises(ValueError, match="n_samples"):
            density.sample(n_samples)
    with pytest.raises(ValueError, match=r"given.*'moon'"):
        density.sample(given={"moon": "full"})
    with pytest.raises(TypeError, match="given"):
        density.sample(given=["sky"])
