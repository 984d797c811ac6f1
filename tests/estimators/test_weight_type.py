"""`weight_type` and `effective_sample_size_`, in every estimator."""

import warnings

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import rel_entr

from skdensity_trees import DensityClassifier, DensityImputer, RPTDensity, load

from ..random_tables import make_people
from .defaults import find_saved_text, fit_estimator, list_densities, measure_copied_fraction

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def compute_kish_size(weights):
    return weights.sum() ** 2 / (weights**2).sum()


def make_orders(rng, n_products, n_rows):
    products = rng.integers(n_products, size=n_rows)
    return pd.DataFrame(
        {
            "product": np.char.add("product ", products.astype(str)),
            "category": np.char.add("category ", (products % 6).astype(str)),
            "price": (rng.integers(100, 10_000, n_products) / 100)[products],
        }
    )


def test_effective_sample_size_follows_weight_type(make_estimator, rng, tmp_path):
    X = np.tile(rng.integers(4, size=(40, 10)), (2, 1))
    weights = np.tile(rng.integers(1, 4, 40), 2)
    expected_sizes = {
        "frequency": weights.sum(),
        "sampling": compute_kish_size(weights),
        "auto": compute_kish_size(weights[:40]),
    }
    for weight_type, expected in expected_sizes.items():
        estimator = fit_estimator(make_estimator(weight_type=weight_type), X, weights)
        assert estimator.effective_sample_size_ == pytest.approx(expected, rel=1e-4)
    estimator.save(tmp_path / "model")
    assert load(tmp_path / "model").effective_sample_size_ == estimator.effective_sample_size_


def test_invalid_weight_type_is_rejected(make_estimator):
    with pytest.raises(ValueError, match="weight_type must be one of"):
        fit_estimator(make_estimator(weight_type="counts"), np.eye(4))
    with pytest.raises(ValueError, match=r"weight_type='frequency'.*sum must be from 1"):
        fit_estimator(make_estimator(weight_type="frequency"), np.eye(4), np.full(4, 0.01))


def test_frequency_weights_equal_copies_and_sampling_weights_have_no_scale(
    make_default_density, rng
):
    X = rng.integers(3, size=(40, 5))
    weights = rng.integers(1, 30, 40)
    weighted = make_default_density(weight_type="frequency").fit(X, sample_weight=weights)
    copied = make_default_density(weight_type="frequency").fit(X.repeat(weights, axis=0))
    assert_allclose(weighted.score_samples(X), copied.score_samples(X))
    small, large = (
        make_default_density(weight_type="sampling").fit(X, sample_weight=scale * weights)
        for scale in (1 / 1024, 1024)
    )
    assert_allclose(small.score_samples(X), large.score_samples(X))


def test_meta_estimator_overrides_weight_type_unless_it_is_auto(rng):
    X = rng.integers(4, size=(50, 10))
    density = RPTDensity(weight_type="frequency")
    for weight_type, expected in (("auto", 450), ("sampling", 50)):
        imputer = DensityImputer(density, weight_type=weight_type).fit(X, sample_weight=9)
        assert imputer.effective_sample_size_ == expected


@pytest.mark.parametrize("estimator", [None, RPTDensity()])
def test_classifier_learns_from_a_catalogue(estimator, rng):
    X = make_orders(rng, 15, 25_000)[["product", "price"]]
    probabilities = rng.random(15)[pd.factorize(X["product"])[0]]
    y = rng.random(len(X)) < probabilities
    classifier = DensityClassifier(estimator).fit(X[:20_000], y[:20_000])
    bayes_accuracy = np.mean((probabilities > 0.5)[20_000:] == y[20_000:])
    assert classifier.score(X[20_000:], y[20_000:]) > bayes_accuracy - 0.005


@pytest.mark.parametrize("n_products", [15, 30])
def test_catalogue_is_sampled_as_valid_rows(make_default_density, n_products, rng):
    X = make_orders(rng, n_products, 20_000)
    density = make_default_density().fit(X)
    assert density.column_kinds_ == ["categorical"] * 3
    assert density.probability({"category": "category 1"}, {"product": "product 7"}) > 0.99
    assert measure_copied_fraction(density.sample(2000, 0), X) > 0.99


def test_every_row_of_a_catalogue_is_an_observation(make_estimator, rng):
    estimator = fit_estimator(make_estimator(), make_orders(rng, 30, 600))
    assert estimator.effective_sample_size_ == 600
    assert all(density.column_kinds_[0] == "categorical" for density in list_densities(estimator))


def test_ambiguous_counts_cause_a_warning_that_names_weight_type(make_estimator, rng):
    X = pd.DataFrame({"city": [f"city {k}" for k in range(40)], "country": list("abcde") * 8})
    counts = rng.integers(200, 2000, 40)
    with pytest.warns(UserWarning, match="weight_type='frequency'"):
        fit_estimator(make_estimator(), X, counts)
    with warnings.catch_warnings(action="error"):
        estimator = fit_estimator(make_estimator(weight_type="frequency"), X, counts)
    if hasattr(estimator, "probability"):
        assert_allclose(np.exp(estimator.score_samples(X)), counts / counts.sum(), rtol=0.05)


def test_equally_many_copies_cause_a_warning_that_names_weight_type(rng):
    X = make_orders(rng, 30, 600).drop_duplicates()
    with pytest.warns(UserWarning, match="100 or more copies.*weight_type='frequency'"):
        assert RPTDensity().fit(pd.concat([X] * 100)).effective_sample_size_ == 30


@pytest.mark.parametrize("shape", [(4, 4, 4, 4), (2,) * 9, (40, 12)])
def test_frequency_table_without_its_small_counts_is_believed(shape, rng):
    truth = rng.dirichlet(np.full(np.prod(shape), 0.3))
    counts = rng.multinomial(10**6, truth)
    X = np.indices(shape).reshape(len(shape), -1).T[counts >= 10]
    counts = counts[counts >= 10]
    density = RPTDensity(max_parents=8, random_state=0).fit(X, sample_weight=counts)
    assert density.effective_sample_size_ == counts.sum()
    assert rel_entr(counts / counts.sum(), np.exp(density.score_samples(X))).sum() < 0.005


def test_every_estimator_believes_a_frequency_table(make_estimator, rng):
    counts = rng.multinomial(10**5, rng.dirichlet(np.full(64, 0.3)))
    X = np.indices((4, 4, 4)).reshape(3, -1).T[counts >= 10]
    counts = counts[counts >= 10]
    estimator = make_estimator().fit(X, X[:, 0] % 2, sample_weight=counts)
    assert estimator.effective_sample_size_ == counts.sum()


def test_histogram_of_one_column_is_a_frequency_table(rng):
    ages, counts = np.unique(rng.normal(45, 8, 50_000).round(), return_counts=True)
    assert RPTDensity().fit(ages[:, None], sample_weight=counts).effective_sample_size_ == 50_000


@pytest.mark.parametrize("heavy_weight", [10, 100])
@pytest.mark.parametrize("as_copies", [False, True])
def test_two_levels_of_weight_are_not_counts(make_default_density, heavy_weight, as_copies, rng):
    X, new_rows = rng.integers(3, size=(300, 8)), rng.integers(3, size=(2000, 8))
    weights = np.where(np.arange(300) % 5, heavy_weight, 1)
    density = make_default_density()
    if as_copies:
        density.fit(X.repeat(weights, axis=0))
    else:
        density.fit(X, sample_weight=weights)
    assert density.effective_sample_size_ < 300
    assert density.score(new_rows) > -8 * np.log(3) - 0.2
    assert measure_copied_fraction(density.sample(4000, 0), X) < 0.08


@pytest.mark.parametrize("max_weight", [5, 30])
def test_weights_do_not_make_identifiers_common(make_estimator, max_weight, rng, tmp_path):
    X = make_people(rng, 300).assign(a=rng.choice(list("xyz"), 300), b=rng.choice(list("uv"), 300))
    estimator = fit_estimator(make_estimator(), X, rng.integers(1, max_weight + 1, 300))
    assert not find_saved_text(estimator, [*X.name, *X.email, *X.phone], tmp_path)


def test_survey_weights_cost_little_on_a_mixed_table(make_default_density, rng):
    groups = rng.integers(3, size=2500)
    columns = {f"x{k}": rng.lognormal(groups * (k % 2), 1).round(1) for k in range(4)}
    columns |= {f"c{k}": (groups + rng.geometric(0.6, 2500)) % 4 for k in range(4)}
    train, test = pd.DataFrame(columns)[:500], pd.DataFrame(columns)[500:]
    weighted = make_default_density().fit(train, sample_weight=rng.lognormal(6, 0.5, 500))
    assert weighted.score(test) > make_default_density().fit(train).score(test) - 0.3


@pytest.mark.parametrize("n_columns", [10, 15])
def test_resampled_rows_are_not_observations(n_columns, rng):
    X = rng.integers(3, size=(500, n_columns))
    bootstrap = rng.integers(500, size=500)
    oversampled = np.append(np.arange(500), rng.integers(50, size=400))
    for indices in (bootstrap, oversampled):
        density = RPTDensity().fit(X[indices])
        expected = compute_kish_size(np.bincount(indices))
        assert density.effective_sample_size_ == pytest.approx(expected, rel=0.05)
