"""`DensityClassifier` with no estimator, on tables whose true posterior is known."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit
from sklearn.datasets import load_digits, load_iris
from sklearn.metrics import average_precision_score, balanced_accuracy_score

from skdensity_trees import DensityClassifier
from skdensity_trees._runtime import parallel

from ..helpers import with_missing


def shifted(rng, n_rows, share=0.5):
    """Four numbers and a label; the classes; and each column's term in the true log-odds."""
    y = rng.random(n_rows) < share
    numbers = rng.normal(size=(n_rows, 4)) + y[:, None]
    is_red = rng.random(n_rows) < np.where(y, 0.7, 0.3)
    X = pd.DataFrame(numbers, columns=list("abcd")).assign(hue=np.where(is_red, "red", "blue"))
    return X, y, np.column_stack((numbers - 0.5, (2 * is_red - 1) * np.log(7 / 3)))


def chances(classifier, X):
    return classifier.predict_proba(X)[:, 1]


@pytest.mark.parametrize("hidden_at_fit", [0, 0.3])
@pytest.mark.parametrize("hidden", [0, 0.3, 0.7])
def test_probabilities_are_near_the_true_ones(rng, hidden_at_fit, hidden):
    X, y, terms = shifted(rng, 3000)
    classifier = DensityClassifier().fit(with_missing(rng, X[:2000], hidden_at_fit), y[:2000])
    asked = with_missing(rng, X[2000:], hidden)
    truth = expit((terms[2000:] * asked.notna()).sum(axis=1))
    assert np.abs(chances(classifier, asked) - truth).mean() < 0.035
    assert "missing cells" not in classifier.expert_weights_
    assert sum(classifier.expert_weights_.values()) == pytest.approx(1)


def test_a_rare_class_is_ranked_calibrated_and_predicted(rng):
    X, y, terms = shifted(rng, 24_000, share=0.03)
    classifier = DensityClassifier().fit(X[:4000], y[:4000])
    found, best = chances(classifier, X[4000:]), terms[4000:].sum(axis=1)
    assert average_precision_score(y[4000:], found) > average_precision_score(y[4000:], best) - 0.03
    assert found.mean() == pytest.approx(y[:4000].mean(), rel=0.1)
    assert found[found > 0.5].mean() == pytest.approx(y[4000:][found > 0.5].mean(), abs=0.1)
    balanced = DensityClassifier(priors="balanced").fit(X[:4000], y[:4000])
    assert balanced_accuracy_score(y[4000:], balanced.predict(X[4000:])) > 0.83


@pytest.mark.parametrize(("priors", "odds"), [("balanced", 1.0), ([0.2, 0.8], 4.0)])
def test_priors_multiply_the_odds(rng, priors, odds):
    X, y, _ = shifted(rng, 200, share=0.2)
    plain, other = (
        np.diff(DensityClassifier(priors=each).fit(X, y).predict_log_proba(X))
        for each in (None, priors)
    )
    assert_allclose(other - plain, np.log(odds * np.sum(~y) / y.sum()))


def test_balanced_priors_leave_out_a_class_of_no_weight():
    X, y = load_iris(return_X_y=True)
    classifier = DensityClassifier(priors="balanced").fit(X, y, sample_weight=y)
    assert classifier.class_prior_.tolist() == [0, 0.5, 0.5]


def test_pure_noise_gets_the_frequencies(rng):
    X, y = rng.normal(size=(1300, 30)), rng.random(1300) < 0.3
    found = chances(DensityClassifier().fit(X[:300], y[:300]), X[300:])
    assert np.abs(found - y[:300].mean()).mean() < 0.06


def test_an_interaction_of_labels_among_noise(rng):
    X = rng.integers(2, size=(1500, 10))
    y = X[:, 2] ^ X[:, 5] ^ X[:, 7]
    assert DensityClassifier().fit(X[:1000], y[:1000]).score(X[1000:], y[1000:]) > 0.97


def test_a_rule_that_lacks_a_cell_leaves_real_doubt(rng):
    X = rng.integers(4, size=(4000, 5))
    y = X[:, :3].min(axis=1) > 0
    classifier = DensityClassifier().fit(X[:3000], y[:3000])
    assert np.abs(chances(classifier, X[3000:]) - y[3000:]).mean() < 0.005
    asked = with_missing(rng, X[3000:], 0.3)
    truth = np.where(np.isnan(asked), 0.75, asked > 0)[:, :3].prod(axis=1)
    assert np.abs(chances(classifier, asked) - truth).mean() < 0.05


def test_digits():
    X, y = load_digits(return_X_y=True)
    assert DensityClassifier().fit(X[::2], y[::2]).score(X[1::2], y[1::2]) > 0.975


def test_weights_equal_repeats_and_order_does_not_matter(rng):
    X, y, _ = shifted(rng, 150)
    X, weights = with_missing(rng, X, 0.1), rng.integers(4, size=150)
    again = rng.permutation(np.repeat(np.arange(150), weights))
    weighted = DensityClassifier().fit(X, y, sample_weight=weights)
    assert_allclose(
        chances(weighted, X), chances(DensityClassifier().fit(X.iloc[again], y[again]), X)
    )


def test_weights_tilt_the_probabilities(rng):
    X, y, terms = shifted(rng, 3000)
    weights = np.where(y & (X.hue == "red"), 4.0, 1.0)
    found = chances(DensityClassifier().fit(X[:2000], y[:2000], weights[:2000]), X[2000:])
    truth = expit(terms.sum(axis=1) + np.log(4) * (X.hue == "red"))[2000:]
    assert np.abs(found - truth).mean() < 0.035


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_same_for_any_workers(rng, backend, monkeypatch):
    X, y, _ = shifted(rng, 200)
    X.loc[y & (X.b > 0), "a"] = np.nan
    alone = DensityClassifier().fit(X, y).predict_proba(X)
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)
    with joblib.parallel_config(backend):
        assert_array_equal(DensityClassifier(n_jobs=2).fit(X, y).predict_proba(X), alone)


@pytest.mark.parametrize("strategy", ["per_class", "joint"])
def test_samples_are_of_their_class(rng, strategy):
    X, y, _ = shifted(rng, 2000)
    classifier = DensityClassifier(strategy=strategy).fit(X, y)
    for label in (False, True):
        drawn = classifier.sample(3000, 0, y=label)
        assert drawn.dtypes.equals(X.dtypes)
        assert_allclose(drawn[list("abcd")].mean(), label, atol=0.12)
        assert_allclose(drawn[list("abcd")].std(), 1, atol=0.1)
        assert np.mean(drawn.hue == "red") == pytest.approx(0.3 + 0.4 * label, abs=0.05)


def test_the_joint_density_is_that_of_the_classes(rng):
    X, y, _ = shifted(rng, 300, share=0.3)
    X = with_missing(rng, X, 0.1).to_numpy()
    apart, [joint] = (
        DensityClassifier(strategy=strategy).fit(X, y).estimators_
        for strategy in ("per_class", "joint")
    )
    for number, density in enumerate(apart):
        found = joint.score_samples(np.insert(X, 5, number, axis=1))
        assert_allclose(found, density.score_samples(X) + np.log(np.mean(y == number)))


@pytest.mark.parametrize("strategy", ["per_class", "joint"])
@pytest.mark.parametrize(
    ("X", "y"),
    [
        ([[1.5, "a"]], [0]),
        ([[1.5, "a"], [2.5, "b"]], [0, 1]),
        ([[1, 1]] * 9, [0, 1, 2] * 3),
        ([[0.5, None], [1.5, None], [None, None], [2.5, None]], [0, 0, 1, 2]),
        (np.append(np.random.default_rng(0).normal(size=59), 1e150)[:, None], [0, 1] * 30),
        (np.random.default_rng(0).normal(size=(40, 1)) * [1, 2, 0], [0] * 39 + [1]),
        (np.random.default_rng(0).normal(size=(12, 300)), [0, 1, 2] * 4),
    ],
)
def test_awkward_tables(strategy, X, y):
    classifier = DensityClassifier(strategy=strategy).fit(X, y)
    assert_allclose(classifier.predict_proba(X).sum(axis=1), 1)
    assert classifier.predict_proba(X).min() > 0
    assert_allclose(classifier.predict_proba([[None] * len(X[0])]), [np.bincount(y) / len(y)])
    assert all(len(classifier.sample(2, 0, y=label)) == 2 for label in set(y))


# ---- Missing cells that tell the class


@pytest.fixture
def survey(rng):
    """The label is missing in 80% of one class and in 10% of the other."""
    X, y, terms = shifted(rng, 3000)
    skipped = rng.random(3000) < np.where(y, 0.8, 0.1)
    X = X.assign(hue=X.hue.mask(skipped))
    terms[:, 4] = np.where(skipped, np.log(0.8 / 0.1), terms[:, 4] + np.log(0.2 / 0.9))
    return DensityClassifier().fit(X[:2000], y[:2000]), X[2000:], terms[2000:]


def test_missing_cells_that_tell_the_class_are_modelled(survey):
    classifier, X, terms = survey
    assert classifier.expert_weights_["missing cells"] > 0.1
    assert np.abs(chances(classifier, X) - expit(terms.sum(axis=1))).mean() < 0.035


def test_cells_lost_in_a_new_way_tell_nothing(survey):
    classifier, X, terms = survey
    lost = X.assign(b=np.nan, c=np.nan, d=np.nan, hue=None)
    assert np.abs(chances(classifier, lost) - expit(terms[:, 0])).mean() < 0.07
    assert_allclose(classifier.predict_proba(lost.assign(a=np.nan))[0], classifier.class_prior_)


def test_an_unseen_label_is_not_a_telling_missing_cell(survey):
    classifier, X, terms = survey
    truth = expit(terms[:, :4].sum(axis=1) + np.log(0.2 / 0.9))
    assert np.abs(chances(classifier, X.assign(hue="green")) - truth).mean() < 0.05
