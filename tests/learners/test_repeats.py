"""Weights and repeated rows shape a distribution, but are evidence only if chance explains them."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees import (
    DensityClassifier,
    DensityImputer,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
)
from skdensity_trees._columns.containers import read_table
from skdensity_trees._columns.training_table import TrainingTable
from skdensity_trees._learners import parameter_em

from ..helpers import STRATEGIES, all_rows, related_rows, with_missing

DEFAULTS = {name: partial(TreeMixtureDensity, strategy=name) for name in STRATEGIES} | {
    "learned_weights": partial(TreeMixtureDensity, 5, strategy="bagging", learn_weights=True),
    "rpt": RPTDensity,
    "ensemble": partial(EnsembleDensity, n_estimators=8),
    "own_ensemble": partial(EnsembleDensity, [RPTDensity()], n_estimators=3),
}


@pytest.fixture(params=DEFAULTS)
def make_default(request):
    return partial(DEFAULTS[request.param], random_state=0)


def grouped(n_rows, seed):
    """15 columns of 5 states that follow a hidden group, and the groups. No row comes twice."""
    rng = np.random.default_rng(seed)
    groups = rng.integers(4, size=n_rows)
    noise = rng.integers(5, size=(n_rows, 15))
    typical = (groups[:, None] + np.arange(15)) % 5
    return np.where(rng.random(noise.shape) < 0.45, typical, noise), groups


TRAIN, GROUPS = grouped(500, 0)
FRESH, FRESH_GROUPS = grouped(2000, 1)
SURVEY = np.random.default_rng(0).lognormal(6, 0.3, 500)


def share_copied(rows, X):
    known = set(map(tuple, X.tolist()))
    return np.mean([tuple(row) in known for row in rows.tolist()])


def prepared(X, weights=None):
    weights = None if weights is None else np.broadcast_to(weights, len(X)).astype(float)
    return RPTDensity()._encode_training(read_table(X), weights).rows


def n_units(X, weights=None):
    return prepared(X, weights).merged().units.sum()


@pytest.mark.parametrize("missing_share", [0, 0.1])
def test_constant_weights_and_duplication_change_nothing(make_default, missing_share):
    X = with_missing(np.random.default_rng(0), TRAIN[:200], missing_share)
    plain = make_default().fit(X).score_samples(FRESH)
    for weight in (2, 1e-320):
        assert_allclose(make_default().fit(X, sample_weight=weight).score_samples(FRESH), plain)
    assert_allclose(make_default().fit(np.tile(X, (3, 1))).score_samples(FRESH), plain)


@pytest.mark.parametrize("weight", [2, 5, 1 / 303, 1.001, 1e6, 1e-320, 1e300, 1.7e308])
@pytest.mark.parametrize("shape", [(500, 15, 5), (303, 40, 2), (60, 4, 3), (60, 4, 2), (500, 6, 3)])
def test_learners_never_see_a_constant_weight(weight, shape):
    X = np.random.default_rng(0).integers(shape[2], size=shape[:2])
    plain, weighted = prepared(X).merged(), prepared(X, weight).merged()
    assert_array_equal(weighted.weights, plain.weights)
    assert_array_equal(weighted.units, plain.units)


def test_survey_weights_and_duplicates_cost_little_and_give_no_row_away(make_default):
    plain = make_default().fit(TRAIN).score(FRESH)
    for X, weights in [(TRAIN, SURVEY), (TRAIN, SURVEY.round()), (TRAIN[np.r_[:500, :50]], None)]:
        density = make_default().fit(X, sample_weight=weights)
        assert density.score(FRESH) > plain - 0.3
        assert share_copied(density.sample(2000, 0), TRAIN) < 0.005


def test_uneven_weights_find_nothing_in_fair_bits(make_default):
    rng = np.random.default_rng(0)
    X, fresh = rng.integers(2, size=(303, 40)), rng.integers(2, size=(2000, 40))
    weighted = make_default().fit(X, sample_weight=rng.uniform(0.5, 1.5, 303))
    assert weighted.score(fresh) > make_default().fit(X).score(fresh) - 0.3


def test_oversampled_rows_shape_the_distribution_and_stay_hidden(make_default):
    weights = np.where(GROUPS == 0, 9, 1)
    drawn = make_default().fit(TRAIN, sample_weight=weights).sample(5000, 0)
    # The group's typical states are 23% of the cells as they stand, and 44% as weighted.
    assert 0.33 < (drawn == np.arange(15) % 5).mean() < 0.48
    assert share_copied(drawn, TRAIN) < 0.005


@pytest.mark.parametrize("weights", [1e-320, 1e300, np.r_[1e-320, [1e300] * 499], SURVEY * 1e300])
def test_extreme_weights(make_density, weights):
    density = make_density().fit(TRAIN, sample_weight=weights)
    assert density.score(TRAIN, sample_weight=weights) == pytest.approx(density.score(TRAIN), 0.01)
    assert density.score(FRESH) > -25


@pytest.mark.parametrize("weight", [1e-320, 1e6, 1e300])
def test_extreme_weights_on_a_tiny_table(make_density, weight):
    X = [["a", "x"], ["a", None], ["b", "y"], ["b", "x"]]
    density = make_density().fit(X, sample_weight=weight)
    assert np.exp(density.score_samples(all_rows(density))).sum() == pytest.approx(1)


@pytest.mark.parametrize("strategy", ["per_class", "joint"])
def test_classifier_sees_through_weights(strategy):
    def fit(weights):
        return DensityClassifier(strategy=strategy).fit(TRAIN, GROUPS, sample_weight=weights)

    def log_loss(classifier):
        return -classifier.predict_log_proba(FRESH)[np.arange(2000), FRESH_GROUPS].mean()

    plain = fit(None)
    for weight in (5, 1e300):
        assert_allclose(fit(weight).predict_proba(FRESH), plain.predict_proba(FRESH))
    surveyed = fit(SURVEY)
    assert log_loss(surveyed) < log_loss(plain) + 0.03
    assert share_copied(surveyed.sample(1000, 0, y=0), TRAIN) < 0.005


def test_oversampling_a_class_changes_only_its_prior(make_density):
    plain = DensityClassifier(make_density(), priors=[0.25] * 4).fit(TRAIN, GROUPS)
    repeats = np.repeat(np.arange(500), np.where(GROUPS == 0, 10, 1))
    heavy = DensityClassifier(make_density(), priors=[0.25] * 4)
    heavy.fit(TRAIN[repeats], GROUPS[repeats])
    assert_allclose(heavy.predict_proba(FRESH), plain.predict_proba(FRESH))


@pytest.mark.parametrize("weights", [None, 7, np.arange(300) % 4 + 1])
def test_tree_that_judged_the_repeats_is_the_tree_of_the_rows(weights):
    X = related_rows(np.random.default_rng(0), 300, [2, 3, 4, 2, 3, 3])
    tree, y = TreeMixtureDensity(strategy="chow_liu"), np.arange(300) % 2
    # Other numbers than 0, 1, 2... are not their own states, so their tree is found anew.
    assert_allclose(
        *(tree.fit(each, sample_weight=weights).score_samples(each) for each in (X, X + 5))
    )
    classifier = DensityClassifier(tree)
    assert_allclose(*(classifier.fit(each, y, weights).predict_proba(each) for each in (X, X + 5)))


def test_imputer_sees_through_weights():
    X = with_missing(np.random.default_rng(0), TRAIN[:200], 0.1)
    weighted = DensityImputer().fit(X, sample_weight=400)
    assert_array_equal(weighted.transform(X), DensityImputer().fit_transform(X))


def test_no_default_keeps_rows():
    rng = np.random.default_rng(0)
    originals = rng.integers(2, size=(150, 60))
    X = originals[rng.integers(150, size=500)] ^ (rng.random((500, 60)) < 0.01)
    assert not any("rows" in kind for kind in EnsembleDensity(n_estimators=8).fit(X).member_kinds_)


def test_without_smoothing_tables_are_the_weighted_frequencies():
    tree = TreeMixtureDensity(strategy="chow_liu", smoothing=0).fit(TRAIN, sample_weight=SURVEY)
    for child, parent in enumerate(tree.trees_[0][1:], 1):
        counts = np.zeros((5, 5))
        np.add.at(counts, (TRAIN[:, parent], TRAIN[:, child]), SURVEY)
        assert_allclose(tree.query([parent, child]).probabilities, counts / SURVEY.sum())


@given(st.integers(0, 2**32), st.integers(1, 4), st.sampled_from([30, 300, 3000, 30_000]))
def test_repeats_by_chance_are_evidence(seed, n_columns, n_rows):
    rng = np.random.default_rng(seed)
    X = related_rows(rng, n_rows, rng.integers(2, 5, n_columns))
    assert n_units(X) >= 0.97 * n_rows


@pytest.mark.parametrize("size", [2, 5, 20])
def test_rule_that_no_tree_can_hold_is_still_believed(size):
    X = np.random.default_rng(0).integers(size, size=(20_000, 2))
    assert n_units(np.column_stack((X, X.sum(axis=1) % size))) == 20_000


def test_table_of_expected_counts_is_believed():
    X = np.indices((3, 3, 3, 2)).reshape(4, -1).T
    counts = 1e5 * np.random.default_rng(0).dirichlet(np.full(54, 2))
    assert prepared(X, counts).total == pytest.approx(1e5, rel=0.01)


@pytest.mark.parametrize("whole", [False, True])
@pytest.mark.parametrize("shape", [(60, 4), (500, 6), (500, 8), (3000, 8)])
def test_survey_weights_are_told_from_repeats_by_chance(shape, whole):
    rng = np.random.default_rng(0)
    X, weights = rng.integers(3, size=shape), rng.lognormal(6, 0.3, shape[0])
    assert 0.6 < n_units(X, weights.round() if whole else weights) / len(X) < 1.1


@pytest.mark.parametrize("shape", [(15, 30), (500, 1), (500, 2)])
def test_measurements_never_repeat_by_chance(shape):
    X = np.random.default_rng(0).normal(size=shape)
    assert n_units(X, 5) == len(X)


def test_heavy_measurements_are_not_given_away():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(500, 1))
    density = RPTDensity().fit(X, sample_weight=rng.lognormal(0, 1.2, 500))
    assert np.isin(density.sample(5000, 0), X).mean() < 0.005


@pytest.mark.parametrize("share", [0.02, 0.08, 0.5])
@pytest.mark.parametrize("n_columns", [1, 2])
def test_point_mass_among_measurements_is_believed(share, n_columns):
    rng = np.random.default_rng(0)
    X = rng.lognormal(size=(1000, n_columns)) * (rng.random((1000, 1)) > share)
    assert n_units(X) == 1000


@pytest.mark.parametrize("n_rows", [1200, 5000])
@pytest.mark.parametrize("step", [1, 0.01])
def test_column_of_scattered_codes_is_believed_but_not_its_copies(n_rows, step):
    rng = np.random.default_rng(0)
    codes = rng.choice(10**6, (300, 1), replace=False) * step
    X = rng.choice(codes, n_rows)
    assert n_units(X) == n_rows
    values, counts = np.unique(X, return_counts=True)
    is_common = np.isin(RPTDensity().fit(X).sample(5000, 0), values[counts >= 5])
    assert is_common.mean() == pytest.approx(counts[counts >= 5].sum() / n_rows, abs=0.04)
    assert n_units(codes, 5) == 300
    assert n_units(codes, rng.lognormal(6, 0.5, 300).round()) < 310


@given(st.integers(0, 2**32))
def test_distinct_rows_are_found(seed):
    rng = np.random.default_rng(seed)
    pools = [[0, 1], [0, 7, np.nan], [0.0, -0.0, 0.5, np.nan], ["a", "b", None], [2**62, 2**62 + 1]]
    chosen = rng.integers(rng.integers(1, 6), size=rng.integers(1, 20))
    X = pd.DataFrame({j: rng.choice(pools[k], 12) for j, k in enumerate(chosen)})
    X = X.iloc[rng.integers(12, size=40)]
    found = TrainingTable(read_table(X)).find_distinct(np.arange(40), None)
    assert_array_equal(found.of_row, X.groupby(list(X), sort=False, dropna=False).ngroup())
    assert_array_equal(found.first, np.flatnonzero(~X.duplicated()))


@pytest.mark.parametrize("make", [RPTDensity, partial(EnsembleDensity, n_estimators=2)])
def test_draws_of_missing_cells_do_not_grow_with_the_weights(make, monkeypatch):
    sizes, draw = [], parameter_em.complete_rows

    def recorded(circuit, rows, rng):
        sizes.append(rows.n_rows)
        return draw(circuit, rows, rng)

    monkeypatch.setattr(parameter_em, "complete_rows", recorded)
    rng = np.random.default_rng(0)
    make().fit(with_missing(rng, rng.integers(3, size=(60, 4)), 0.2), sample_weight=1e6)
    assert max(sizes) <= 60
    make().fit([[0, 0], [0, None], [1, 1], [None, 1]], sample_weight=1e6)  # These are believed.
    assert 60 < max(sizes) < 10_000
