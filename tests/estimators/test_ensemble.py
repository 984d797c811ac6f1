import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import logsumexp
from sklearn import config_context

from skdensity_trees import DensityClassifier, EnsembleDensity, RPTDensity, TreeMixtureDensity
from skdensity_trees._circuit import gaussian_leaves
from skdensity_trees._learners import defaults


def clustered(n_rows, seed, n_columns=12):
    """Rows from four clusters of independent columns, and their true log-probabilities."""
    chances = np.random.default_rng(0).beta(0.5, 0.5, (4, n_columns)).clip(0.03, 0.97)
    rng = np.random.default_rng(seed)
    X = (rng.random((n_rows, n_columns)) < chances[rng.integers(4, size=n_rows)]).astype(int)
    by_cluster = X @ np.log(chances).T + (1 - X) @ np.log1p(-chances).T
    return X, logsumexp(by_cluster, axis=1) - np.log(4)


def near_copies(n_rows, seed):
    """Noisy copies of 150 unrelated rows."""
    originals = np.random.default_rng(0).integers(2, size=(150, 60))
    rng = np.random.default_rng(seed)
    return originals[rng.integers(150, size=n_rows)] ^ (rng.random((n_rows, 60)) < 0.01)


def test_comes_close_to_the_truth_and_beats_a_tree():
    (train, _), (test, truth) = clustered(2000, 1), clustered(5000, 2)
    score = EnsembleDensity(n_estimators=16, random_state=0).fit(train).score(test)
    assert truth.mean() - 0.08 < score < truth.mean() + 0.01
    assert score > TreeMixtureDensity(strategy="chow_liu").fit(train).score(test) + 0.1


def prices(n_rows):
    """Of which bins can say little, and say it in large tables."""
    rng = np.random.default_rng(0)
    grade, weight = rng.integers(3, size=n_rows), rng.lognormal(0, 0.5, n_rows)
    price = weight * (1 + grade) * rng.lognormal(0, 0.01, n_rows)
    return np.column_stack((grade, weight, price, price + rng.normal(0, 0.01, n_rows))).round(3)


def test_large_members_of_little_weight_are_left_out(monkeypatch):
    train, test = np.split(prices(1200), [600])
    monkeypatch.setattr(defaults, "WEIGHT_PER_MILLION", 0.0)
    heavy = EnsembleDensity(random_state=0).fit(train)
    monkeypatch.setattr(defaults, "WEIGHT_PER_MILLION", 100.0)
    light = EnsembleDensity(random_state=0).fit(train)
    assert light.n_estimators_ == heavy.n_estimators_ == 64
    assert light._circuit.size < heavy._circuit.size / 2
    assert light.score(test) > heavy.score(test) - 0.05
    chosen = [TreeMixtureDensity(8, numeric_model="bins"), RPTDensity(numeric_model="gaussian")]
    assert EnsembleDensity(chosen, random_state=0).fit(train).weights_.min() > 0


def test_very_wide_tables_get_fewer_members_of_fewer_kinds(monkeypatch):
    X, _ = clustered(100, 1)  # It has 24 states, and so 576 pairs.
    monkeypatch.setattr(defaults, "MAX_MEMBER_PAIRS", 500)
    monkeypatch.setattr(defaults, "MAX_ENSEMBLE_PAIRS", 10 * 576)
    density = EnsembleDensity(random_state=0).fit(X)
    assert density.n_estimators_ == 10
    assert set(density.member_kinds_) <= set(defaults.VERY_WIDE_LEARNERS)
    assert density.set_params(n_estimators=12).fit(X).n_estimators_ == 12


def test_members_that_are_joined_for_a_few_rows_answer_as_they_do_apart(monkeypatch):
    X = prices(300)
    density = EnsembleDensity(n_estimators=12, numeric_model="gaussian", random_state=0).fit(X)
    [leaves] = density._circuit.leaves.values()
    assert len(leaves._joined_runs) < len(leaves.groups)
    X = np.where(np.eye(9, 4) + np.eye(9, 4, -3), np.nan, X[:9])

    def answers():
        shares = density.query(0, {1: 1.0, 2: slice(2, None)}).probabilities
        return density.score_samples(X), density.impute(X), shares

    joined = answers()
    monkeypatch.setattr(gaussian_leaves, "_FEW_ROWS", 0)
    for found, truth in zip(joined, answers(), strict=True):
        assert_allclose(found, truth, rtol=1e-6)


def test_warm_start_gives_the_model_of_one_longer_fit():
    X, _ = clustered(400, 1)
    grown = EnsembleDensity(n_estimators=3, warm_start=True, random_state=0).fit(X)
    grown.set_params(n_estimators=7).fit(X)
    at_once = EnsembleDensity(n_estimators=7, random_state=0).fit(X)
    assert grown.n_estimators_ == len(grown.member_kinds_) == 7
    assert_allclose(grown.score_samples(X), at_once.score_samples(X), rtol=1e-12)


@pytest.mark.parametrize(("n_estimators", "shift"), [(2, 0), (5, 3)])
def test_warm_start_refuses_fewer_members_or_other_labels(n_estimators, shift):
    X, _ = clustered(100, 1)
    ensemble = EnsembleDensity(n_estimators=3, warm_start=True, random_state=0).fit(X)
    before = ensemble.score_samples(X)
    with pytest.raises(ValueError, match="warm_start"):
        ensemble.set_params(n_estimators=n_estimators).fit(X + shift)
    assert_array_equal(ensemble.score_samples(X), before)


def test_warm_start_refuses_other_estimators_of_the_same_number():
    X, _ = clustered(100, 1)
    ensemble = EnsembleDensity([RPTDensity(max_parents=1)], warm_start=True).fit(X)
    with config_context(print_changed_only=False):
        assert ensemble.set_params(n_estimators=2).fit(X).n_estimators_ == 2
    with pytest.raises(ValueError, match="estimators and keep_rows must not change"):
        ensemble.set_params(estimators=[RPTDensity(max_parents=2)], n_estimators=3).fit(X)
    assert ensemble.member_kinds_ == ["RPTDensity(max_parents=1)"] * 2


def test_own_estimators_are_averaged_with_their_weights():
    X, _ = clustered(500, 1)
    trees = [TreeMixtureDensity(strategy="chow_liu", smoothing=s) for s in (1, 5000)]
    ensemble = EnsembleDensity(trees, random_state=0).fit(X)
    alone = np.array([tree.fit(X).score_samples(X) for tree in trees])
    assert ensemble.weights_[0] > 0.9
    assert_allclose(ensemble.score_samples(X), np.log(ensemble.weights_ @ np.exp(alone)))


def test_weights_come_from_unseen_rows():
    X = np.random.default_rng(0).integers(2, size=(60, 80))
    overfitted = TreeMixtureDensity(strategy="chow_liu", smoothing=0.01)
    independent = RPTDensity(max_parents=0, max_depth=0, random_state=0)
    assert overfitted.fit(X).score(X) > independent.fit(X).score(X)
    assert EnsembleDensity([overfitted, independent], random_state=0).fit(X).weights_[1] > 0.9


def test_column_settings_override_those_of_the_members():
    X = np.random.default_rng(0).normal(size=(200, 2))
    ensemble = EnsembleDensity([RPTDensity(n_bins=9)], n_estimators=3, n_bins=3).fit(X)
    assert [len(bins) for bins in ensemble.categories_] == [3, 3]


def test_rows_are_kept_only_if_allowed_and_useful():
    def keeps_rows(ensemble):
        return any(kind.startswith("rows") for kind in ensemble.member_kinds_)

    train, test = near_copies(300, 1), near_copies(300, 2)
    with_rows = EnsembleDensity(n_estimators=6, keep_rows=True, random_state=0).fit(train)
    without = EnsembleDensity(n_estimators=6, random_state=0).fit(train)
    assert keeps_rows(with_rows)
    assert not keeps_rows(without)
    assert with_rows.score(test) > without.score(test) + 5
    unrelated = np.random.default_rng(0).integers(2, size=(300, 60))
    assert not keeps_rows(with_rows.fit(unrelated))


@pytest.mark.parametrize("strategy", ["per_class", "joint"])
def test_works_inside_the_classifier(strategy):
    X = np.random.default_rng(0).integers(2, size=(600, 5))
    y = (X[:, 0] & X[:, 1]) | (X[:, 2] & X[:, 3])
    classifier = DensityClassifier(EnsembleDensity(n_estimators=6), strategy=strategy)
    assert classifier.fit(X[:500], y[:500]).score(X[500:], y[500:]) > 0.97


def test_default_classifier_is_calibrated_on_noise():
    rng = np.random.default_rng(0)
    X, y = rng.integers(3, size=(600, 400)), rng.integers(2, size=600)
    classifier = DensityClassifier().fit(X[:100], y[:100])
    of_truth = classifier.predict_proba(X[100:])[np.arange(500), y[100:]]
    assert classifier.temperature_ > 5
    assert -np.log(of_truth).mean() < np.log(2) + 0.1


@pytest.mark.parametrize("estimators", [[], ["tree"], RPTDensity()])
def test_bad_estimators_are_named(estimators):
    with pytest.raises(TypeError, match="estimators"):
        EnsembleDensity(estimators).fit([[0], [1]])


def test_progress_shows_the_time_left(capsys):
    EnsembleDensity(n_estimators=3, verbose=1).fit(clustered(100, 1)[0])
    assert "[members] 100%" in (printed := capsys.readouterr().out)
    assert "left" in printed
