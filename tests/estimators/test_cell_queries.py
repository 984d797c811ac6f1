"""Means, quantiles and the scores of cells, by enumeration."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees import DensityImputer, TreeMixtureDensity
from skdensity_trees._circuit import cells

from ..helpers import rows_with_contexts, with_missing
from .enumeration import MODELS, enumerated, voyages

ASKED = voyages()[:8].assign(
    age=lambda X: X.age.mask(X.index > 4), port=lambda X: X.port.mask(X.index < 2)
)


@pytest.fixture(params=MODELS)
def known(request):
    return enumerated(request.param)


def tree(X, **parameters):
    return TreeMixtureDensity(strategy="chow_liu", **parameters).fit(X)


def distributions(rows, column):
    """Of one column, given the rest of each asked row."""
    for _, row in ASKED.drop(columns=column).iterrows():
        row = row.dropna()
        chances = rows[(rows[row.index] == row).all(axis=1)].groupby(column).p.sum()
        yield chances / chances.sum()


def test_means_and_quantiles(known):
    density, rows, error = known
    levels, truths = np.array([0.05, 0.3, 0.5, 0.95]), list(distributions(rows, "fare"))
    means = density.predict_column(ASKED, "fare")
    quantiles = density.predict_column(ASKED, "fare", quantiles=levels)
    for chances, mean, found in zip(truths, means, quantiles, strict=True):
        assert mean == pytest.approx(chances @ np.maximum(chances.index, 0), abs=0.02 + 20 * error)
        found = found[found > 0]  # Lower values are out of bounds.
        up_to, own = chances.cumsum()[found].to_numpy(), levels[len(levels) - len(found) :]
        assert (up_to - chances[found] - error < own).all() and (own < up_to + error).all()
    hidden = ASKED.assign(fare=np.nan)
    assert_allclose(density.impute(hidden, "mean").fare, means)
    assert_array_equal(density.impute(hidden).fare, quantiles[:, 2])
    assert_array_equal(density.predict_column(ASKED, "fare", quantiles=0.5), quantiles[:, 2])


@pytest.mark.parametrize("column", ["port", "deck"])
def test_labels_are_predicted_by_their_modes(known, column):
    density, rows, _ = known
    truth = [chances.idxmax() for chances in distributions(rows, column)]
    assert density.predict_column(ASKED, column).tolist() == truth
    assert density.impute(ASKED.assign(**{column: np.nan}), "mean")[column].tolist() == truth


def test_scores_of_cells_differ_as_their_log_probabilities_do(known):
    density, rows, error = known
    for chances, (_, row) in zip(distributions(rows, "deck"), ASKED.iterrows(), strict=True):
        variants = pd.DataFrame([row] * 3).assign(deck=[1, 2, 3])
        margin = rows.groupby("deck").p.sum()
        found = density.score_cells(variants)
        assert_allclose(np.exp(found[:, 0] + margin @ np.log(margin)), chances, atol=5 * error)
        assert_array_equal(np.isnan(found), variants.isna())


def test_the_odd_cell_scores_lowest(known):
    density, X = known[0], voyages()[:200]
    X = X[X.fare > 0]
    assert -0.3 < np.median(density.score_cells(X)) < 1
    for position, odd in enumerate(
        [X.assign(port="Rye"), X.assign(age=X.age * 10), X.assign(fare=X.fare * 10)], 1
    ):
        assert np.mean(density.score_cells(odd).argmin(axis=1) == position) > 0.97


@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
def test_scores_of_cells_have_no_units_and_no_point_mass_skews_them(rng, numeric_model):
    X = rng.normal(size=(2000, 2)) * [1, 5] + [0, 30]
    X[:1000, 1] = 0
    found = tree(X, numeric_model=numeric_model).score_cells(X)
    assert_allclose(
        tree(X * [1e3, 1e-2], numeric_model=numeric_model).score_cells(X * [1e3, 1e-2]),
        found,
        atol=0.01,
    )
    assert np.median(found[1000:, 1]) > -1.5


def test_one_pass_gives_the_scores_of_a_pass_for_each_column(make_density, rng, monkeypatch):
    X = with_missing(rng, rows_with_contexts(rng, 400, [3, 2, 4, 2, 3]), 0.1)
    density = make_density().fit(X)
    apart = density.score_cells(X)
    monkeypatch.setattr(cells, "_MOST_PASSES", 0)
    assert_allclose(density.score_cells(X), apart, atol=1e-5)


@pytest.mark.parametrize("make_frame", [pd.DataFrame, pl.DataFrame])
def test_a_frame_may_lack_the_column(make_frame):
    cells = voyages().to_dict("list")
    X, others = make_frame(cells), make_frame({k: v for k, v in cells.items() if k != "age"})
    density = tree(X)
    assert_array_equal(density.predict_column(others, "age"), density.predict_column(X, "age"))
    assert_array_equal(density.predict_column_proba(others, 2), density.predict_column_proba(X, 2))
    with pytest.raises(ValueError, match="age"):
        density.predict_column(others, "fare")


@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
@pytest.mark.parametrize("as_text", [False, True])
def test_dates_are_answered_with_dates(rng, numeric_model, as_text):
    late = np.arange(600) % 2
    days = np.datetime64("2020-01-01") + (100 + 200 * late + rng.normal(0, 10, 600)).astype("m8[D]")
    X = pd.DataFrame({"late": late, "day": days.astype(str) if as_text else days})
    density, start = tree(X, numeric_model=numeric_model), np.datetime64("2020-01-01")
    means = density.predict_column(X[:2], "day").astype("M8[D]")
    assert_allclose((means - start).astype(int), [100, 300], atol=4)
    ends = density.predict_column(X[:2], "day", quantiles=[0.16, 0.84]).astype("M8[D]")
    assert_allclose((ends - start).astype(int), [[90, 110], [290, 310]], atol=4)
    filled = density.impute(X.assign(day=X.day.mask(X.index < 2)), "mean")
    assert filled.dtypes.equals(X.dtypes)
    assert_array_equal(filled.day[:2].to_numpy().astype("M8[D]"), means)


@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
def test_many_numbers_that_are_labels_have_a_mean(rng, numeric_model):
    X = rng.binomial(13, rng.uniform(0.2, 0.8, (600, 1)), (600, 2)) ** 2
    density = tree(X, numeric_model=numeric_model)
    chances, labels = density.predict_column_proba(X, 0), density.categories_[0]
    assert_allclose(density.predict_column(X, 0), chances @ labels)
    truth = labels[(chances.cumsum(axis=1) >= 0.8).argmax(axis=1)]
    assert_array_equal(density.predict_column(X, 0, quantiles=[0.8])[:, 0], truth)


@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
def test_a_prediction_is_of_a_value_where_missing_is_a_category(numeric_model):
    X = voyages()
    X = X.assign(age=X.age.mask(X.index % 4 > 0), port=X.port.mask(X.index % 4 > 0))
    density = tree(X, handle_missing="category", numeric_model=numeric_model)
    assert density.predict_column(X, "age").mean() == pytest.approx(X.age.mean(), abs=1.5)
    assert 20 < density.predict_column(X, "age", quantiles=0.7).max() < 70
    assert None not in density.predict_column(X, "port").tolist()


def test_the_imputer_fills_means_which_an_integer_dtype_rounds():
    X = voyages()
    X = X.assign(age=X.age.mask(X.index % 5 == 0))
    imputer = DensityImputer(TreeMixtureDensity(strategy="chow_liu"), method="mean")
    means = imputer.fit_transform(X).age
    assert_allclose(means[::5], imputer.estimator_.predict_column(X, "age")[::5])
    whole = imputer.fit_transform(X.astype({"age": "Int64"})).age
    assert whole.dtype == "Int64" and (means % 1).any()
    assert_array_equal(whole, means.round())


@pytest.mark.parametrize(
    ("column", "quantiles", "message"),
    [
        ("port", [0.5], "'port'"),
        ("age", [5, 95], "between"),
        ("age", [], "between"),
        ("age", 1.0, "between"),
    ],
)
def test_bad_quantiles(column, quantiles, message):
    with pytest.raises(ValueError, match=f"quantiles.*{message}"):
        enumerated("tree")[0].predict_column(ASKED, column, quantiles=quantiles)
