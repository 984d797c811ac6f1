"""`DensityClassifier` against Bayes' rule, worked out apart from it."""

import warnings

import joblib
import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse, stats
from scipy.special import softmax
from sklearn.base import clone
from sklearn.cluster import KMeans
from sklearn.datasets import load_iris
from sklearn.ensemble import VotingClassifier
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import get_scorer
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OrdinalEncoder
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skdensity_trees import DensityClassifier, RPTDensity, TreeMixtureDensity
from skdensity_trees._runtime import parallel

from ..helpers import DENSITIES, assert_frequencies, count_rows, related_rows, with_missing

TREE = TreeMixtureDensity(strategy="chow_liu")
EXACT = TreeMixtureDensity(strategy="chow_liu", smoothing=0)


@pytest.fixture(params=["per_class", "joint"])
def strategy(request):
    return request.param


@pytest.fixture
def make_classifier(make_density, strategy):
    return lambda **parameters: DensityClassifier(make_density(), strategy=strategy, **parameters)


@pytest.fixture
def problem(weather):
    """Rows of strings with missing cells, none all missing, and their classes."""
    X = with_missing(np.random.default_rng(1), weather.drop(columns="sky"), 0.15)
    kept = X.notna().any(axis=1)
    return X[kept], weather.sky[kept]


@parametrize_with_checks(
    [
        DensityClassifier(),
        DensityClassifier(TREE, strategy="joint"),
        DensityClassifier(RPTDensity()),
    ]
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names():
    check_dataframe_column_names_consistency("DensityClassifier", DensityClassifier(TREE))


def test_one_column_gives_the_frequencies(strategy):
    counts = np.array([[30, 10, 0], [5, 25, 40]])
    X = np.repeat(list("abcabc"), counts.ravel())[:, None]
    y = np.repeat(["no", "yes"], counts.sum(axis=1))
    classifier = DensityClassifier(EXACT, strategy=strategy).fit(X, y)
    rows = [["a"], ["b"], ["c"], [None]]
    truth = [*(counts / counts.sum(axis=0)).T, counts.sum(axis=1) / 110]
    assert_allclose(classifier.predict_proba(rows), truth)
    assert classifier.predict_log_proba(rows)[2].tolist() == [-np.inf, 0]
    assert classifier.predict(rows).tolist() == ["no", "yes", "yes", "yes"]


@pytest.mark.parametrize("priors", [None, [0.2, 0.7, 0.1]])
def test_bayes_rule_with_strings_missing_cells_weights_and_priors(
    make_density, strategy, problem, priors
):
    X, y = problem
    weights = np.random.default_rng(0).uniform(1, 3, len(y))
    classes = sorted(set(y))
    totals = np.array([weights[y == name].sum() for name in classes])
    if strategy == "per_class":
        density = make_density(categories={name: set(X[name].dropna()) for name in X})
        scores = [
            density.fit(X[y == name], sample_weight=weights[y == name]).score_samples(X)
            for name in classes
        ]
    else:
        density = make_density().fit(X.assign(y=y), sample_weight=weights)
        shares = density.query("y").probabilities
        scores = [
            density.score_samples(X.assign(y=name)) - np.log(share)
            for name, share in zip(classes, shares, strict=True)
        ]
    prior = totals / totals.sum() if priors is None else priors
    truth = softmax(np.transpose(scores) + np.log(prior), axis=1)
    classifier = DensityClassifier(make_density(), strategy=strategy, priors=priors)
    classifier.fit(X, y, sample_weight=weights)
    assert classifier.classes_.tolist() == classes
    assert_allclose(classifier.class_prior_, prior)
    assert_allclose(classifier.predict_proba(X), truth)
    assert_allclose(classifier.predict_log_proba(X), np.log(truth))
    assert_array_equal(classifier.predict(X), np.array(classes)[truth.argmax(axis=1)])


def test_weights_equal_repeats(make_classifier, problem):
    X, y = problem
    weights = np.random.default_rng(0).integers(4, size=len(y)) * 2
    repeats = np.repeat(np.arange(len(y)), weights)
    weighted = make_classifier().fit(X, y, sample_weight=weights)
    repeated = make_classifier().fit(X.iloc[repeats], y.iloc[repeats])
    assert_allclose(weighted.predict_proba(X), repeated.predict_proba(X))


def test_class_whose_rows_weigh_nothing_is_kept(make_classifier, problem):
    X, y = problem
    kept = (y != "cloud").to_numpy()
    weighted = make_classifier().fit(X, y, sample_weight=kept)
    probabilities = weighted.predict_proba(X)
    assert weighted.classes_.tolist() == ["cloud", "rain", "sun"]
    assert not probabilities[:, 0].any()
    without = make_classifier().fit(X[kept], y[kept])
    if weighted.strategy == "per_class":  # A joint density is smoothed over one more state.
        assert_allclose(probabilities[:, 1:], without.predict_proba(X))


@pytest.mark.parametrize("estimator", [None, KernelDensity()])
def test_class_of_no_weight_in_scorers_and_votes(estimator):
    X, y = load_iris(return_X_y=True)
    classifier = DensityClassifier(estimator, priors=[0.2, 0.3, 0.5])
    vote = VotingClassifier(
        [("ours", classifier), ("other", LogisticRegression(alpha=0.1))], voting="soft"
    )
    assert vote.fit(X, y, sample_weight=y > 0).score(X[50:], y[50:]) > 0.85
    classifier.fit(X, y, sample_weight=y > 0)
    assert_allclose(classifier.class_prior_, [0, 0.375, 0.625])
    assert np.isfinite(get_scorer("neg_log_loss")(classifier, X, y))


def test_class_whose_rows_weigh_little(make_classifier, problem):
    X, y = problem
    # Whole multiples of the lightest would be counts, and then a row seen only once is telling.
    weights = np.where(y == "cloud", 1.3e-6, 5.0)
    probabilities = make_classifier().fit(X, y, sample_weight=weights).predict_proba(X)
    assert_allclose(probabilities.sum(axis=1), 1)
    assert probabilities[:, 0].max() < 1e-3


def test_rows_of_missing_cells_still_count_for_their_class(make_classifier):
    X = [["a"]] * 6 + [["b"]] * 6 + [[None]] * 8
    classifier = make_classifier().fit(X, [0] * 6 + [1] * 12 + [2] * 2)
    assert classifier.classes_.tolist() == [0, 1, 2]
    assert_allclose(classifier.predict_proba([[None]]), [[0.3, 0.6, 0.1]])
    assert classifier.predict([["b"]]).tolist() == [1]
    assert set(classifier.sample(50, 0, y=2).ravel()) == {"a", "b"}


def test_classes_share_labels_and_bins(make_classifier):
    classifier = make_classifier().fit([list("aa"), list("ab"), list("cc")], [0, 0, 1])
    probabilities = classifier.predict_proba([list("ac")])
    assert probabilities.min() > 0
    assert probabilities.sum() == pytest.approx(1)
    for density in classifier.estimators_:
        assert [labels.tolist() for labels in density.categories_[:2]] == [list("ac"), list("abc")]
    X, y = load_iris(return_X_y=True)
    whole = clone(classifier.estimator).fit(X)
    for density in classifier.fit(X, y).estimators_:
        assert_array_equal(density.bin_edges_[2], whole.bin_edges_[2])
    assert classifier.score(X, y) > 0.8


def test_levels_of_the_scored_frame_do_not_matter(make_classifier, problem):
    X, y = problem
    classifier = make_classifier().fit(X.astype("category"), y)
    X = X[X.wind.isin(["north", "west"])]
    for levels in (["west", "north"], ["west", "up", "south", "north", "east"]):
        found = classifier.predict_proba(X.astype({"wind": pd.CategoricalDtype(levels)}))
        assert_array_equal(found, classifier.predict_proba(X))


def test_class_with_one_row(make_classifier):
    X = [["a", "x"]] * 10 + [["b", "y"]] * 10 + [["c", "z"]]
    classifier = make_classifier().fit(X, [0] * 10 + [1] * 10 + [2])
    chances = classifier.predict_proba([["a", "x"], ["c", "z"]])[:, 2]
    assert 0 < chances[0] < 1 / 21 < chances[1]


def test_unseen_labels_do_not_favour_the_small_class(make_classifier):
    X = related_rows(np.random.default_rng(0), 1000, [3, 3, 3])
    classifier = make_classifier().fit(np.array([*"abc"])[X], np.arange(1000) < 10)
    found = classifier.predict_proba([["y", "z", "b"]])
    assert_array_equal(found, classifier.predict_proba([[None, None, "b"]]))
    assert found[0, 0] > 0.95


def test_refusing_unseen_labels(strategy, problem):
    X, y = problem
    classifier = DensityClassifier(
        clone(TREE).set_params(handle_unknown="error"), strategy=strategy
    )
    with pytest.raises(ValueError, match=r"'wear'.*'hat'"):
        classifier.fit(X, y).predict(X.assign(wear="hat"))


def test_row_that_every_class_rules_out_gets_the_priors(strategy):
    classifier = DensityClassifier(EXACT, strategy=strategy)
    classifier.fit([[0, 0]] * 3 + [[1, 1]], [0, 0, 0, 1])
    assert_allclose(classifier.predict_proba([[0, 1], [1, 1]]), [[0.75, 0.25], [0, 1]])


def test_containers(strategy):
    X = related_rows(np.random.default_rng(0), 100, [3, 2, 4, 3])
    y, X = X[:, 0], with_missing(np.random.default_rng(1), X[:, 1:], 0.1)
    classifier = DensityClassifier(TREE, strategy=strategy)
    truth = classifier.fit(X, y).predict_proba(X)
    for table, classes in [
        (X.tolist(), y.tolist()),
        (sparse.csc_array(X), y.astype(float)),
        (pd.DataFrame(X), pd.Series(y, dtype="Int8")),
        (pd.DataFrame(X), pd.Series(y, dtype="category")),
        (pl.DataFrame(X, nan_to_null=True), pl.Series(y.astype(str))),
    ]:
        assert_allclose(classifier.fit(table, classes).predict_proba(table), truth)
        assert classifier.classes_.tolist() == sorted(set(classes))
        assert classifier.score(table, classes) == np.mean(truth.argmax(axis=1) == y)


def test_samples_of_a_class(make_classifier):
    X = related_rows(np.random.default_rng(0), 400, [3, 2, 4])
    names = np.array(["one", "three", "two"])
    frame = pd.DataFrame({"flag": X[:, 1] == 1, "level": X[:, 2].astype(np.int8)})
    classifier = make_classifier().fit(frame, names[X[:, 0]])
    cells = np.indices((2, 4)).reshape(2, -1).T
    for number, name in enumerate(names):
        if classifier.strategy == "joint":
            scores = classifier.estimators_[0].score_samples(np.insert(cells, 2, number, axis=1))
        else:
            scores = classifier.estimators_[number].score_samples(
                pd.DataFrame(cells, columns=[*frame])
            )
        drawn = classifier.sample(4000, 0, y=name)
        assert drawn.dtypes.equals(frame.dtypes)
        assert_frequencies(count_rows(drawn.to_numpy(int).T, (2, 4)), softmax(scores))
    assert_frame_equal(classifier.sample(4000, 0, y="two"), drawn)
    with pytest.raises(ValueError, match=r"y must be one of.*'four'"):
        classifier.sample(y="four")


def test_gaussian_mixture_gives_quadratic_discriminants():
    X, y = (part[20:] for part in load_iris(return_X_y=True))
    classifier = DensityClassifier(GaussianMixture(reg_covar=0, random_state=0)).fit(X, y)
    scores = [
        stats.multivariate_normal(own.mean(axis=0), np.cov(own.T, bias=True)).logpdf(X)
        + np.log(len(own))
        for own in (X[y == k] for k in range(3))
    ]
    assert_allclose(classifier.predict_proba(X), softmax(scores, axis=0).T, atol=1e-9)
    assert_allclose(classifier.sample(4000, y=2).mean(axis=0), X[y == 2].mean(axis=0), atol=0.05)
    with pytest.raises(TypeError, match="sample_weight"):
        classifier.fit(X, y, sample_weight=np.ones(len(y)))


def test_kernel_density_with_weights_and_priors():
    X, y = load_iris(return_X_y=True, as_frame=True)
    weights, priors = np.random.default_rng(0).integers(3, size=150), np.array([0.1, 0.3, 0.6])
    classifier = DensityClassifier(KernelDensity(bandwidth=0.7), priors=priors)
    classifier.fit(X, y, sample_weight=weights)
    kernels = stats.norm.pdf(X.to_numpy()[:, None] - X.to_numpy(), scale=0.7).prod(axis=2)
    joint = priors * np.column_stack(
        [np.average(kernels, axis=1, weights=weights * (y == k)) for k in range(3)]
    )
    assert_allclose(classifier.predict_proba(X), joint / joint.sum(axis=1)[:, None], atol=1e-9)
    assert_array_equal(classifier.sample(5, 1, y=0), classifier.sample(5, 1, y=0))
    assert classifier.sample(5, 1, y=0).shape == (5, 4)


def test_nested_grid_search(problem):
    X, y = problem
    grid = {"strategy": ["per_class", "joint"], "estimator__smoothing": [0.5, 1e4]}
    options = {"cv": 3, "scoring": "neg_log_loss"}
    search = GridSearchCV(DensityClassifier(TREE), grid, error_score="raise", **options).fit(X, y)
    for chosen, found in zip(
        *map(search.cv_results_.get, ("params", "mean_test_score")), strict=True
    ):
        tree = TreeMixtureDensity(strategy="chow_liu", smoothing=chosen["estimator__smoothing"])
        direct = DensityClassifier(tree, strategy=chosen["strategy"])
        assert found == pytest.approx(cross_val_score(direct, X, y, **options).mean())
    assert search.best_params_["estimator__smoothing"] == 0.5


def test_pipeline(problem):
    X, y = problem
    pipeline = make_pipeline(OrdinalEncoder(), DensityClassifier(TREE)).fit(X, y)
    assert_allclose(pipeline.predict_proba(X), DensityClassifier(TREE).fit(X, y).predict_proba(X))


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_same_classifier_for_any_workers(problem, backend, monkeypatch):
    X, y = problem
    density = DENSITIES["bagging"](random_state=None)
    alone = DensityClassifier(density).fit(X, y).predict_proba(X)
    assert (DensityClassifier(density, random_state=1).fit(X, y).predict_proba(X) != alone).any()
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)
    with joblib.parallel_config(backend):
        assert_array_equal(DensityClassifier(density, n_jobs=2).fit(X, y).predict_proba(X), alone)
    assert density.random_state is None


def test_many_classes():
    y = np.repeat(np.arange(256), 3)
    X = np.column_stack((y // 16, y % 16))
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert DensityClassifier(EXACT).fit(X, y).score(X, y) == 1
    joint = DensityClassifier(EXACT, strategy="joint")
    assert joint.fit(X[3:], y[3:]).score(X[3:], y[3:]) == 1
    with pytest.raises(ValueError, match=r"256 classes.*per_class"):
        joint.fit(X, y)


@pytest.mark.parametrize(
    ("y", "message"),
    [
        (["a", "b", None], "missing"),
        (["a", "b", np.nan], "missing"),
        (pd.array([1, 2, None], "Int64"), "missing"),
        (["a", "b", 1], "text"),
        ([0.5, 1.5, 2.7], "continuous"),
        ([0, 1], "3 rows"),
    ],
)
def test_bad_classes(y, message):
    with pytest.raises((ValueError, TypeError), match=message):
        DensityClassifier(TREE).fit([[0], [1], [1]], y)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"strategy": "both"}, "strategy"),
        ({"n_jobs": 0}, "n_jobs"),
        ({"priors": [1]}, "priors"),
        ({"priors": [0.5, 0.6]}, "priors"),
        ({"priors": [-1, 2]}, "priors"),
        ({"priors": [np.nan, 1]}, "priors"),
        ({"priors": "equal"}, "priors"),
        ({"priors": {0: 0.5, 1: 0.5}}, "priors"),
        ({"estimator": KMeans()}, "score_samples"),
        ({"estimator": KernelDensity(), "strategy": "joint"}, "densities"),
    ],
)
def test_bad_parameters_are_named_and_leave_nothing_fitted(parameters, message):
    classifier = DensityClassifier(TREE).set_params(**parameters)
    with pytest.raises((ValueError, TypeError), match=message):
        classifier.fit([[0], [1]], [0, 1])
    with pytest.raises(NotFittedError):
        classifier.sample(y=0)
