"""Learning from tables with missing cells."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees import RPTDensity

from ..helpers import DENSITIES, all_rows, related_rows, with_missing


@pytest.mark.parametrize("share", [0, 0.2])
def test_rows_of_missing_cells_change_nothing(make_density, weather, share):
    rng = np.random.default_rng(0)
    X = with_missing(rng, weather.assign(heat=rng.normal(size=150)), share)
    padded = X.reindex(np.arange(-100, 150, 0.5))
    new = pd.concat([X, X[:5].assign(sky="snow")])
    density = make_density().fit(padded)
    assert_array_equal(density.score_samples(new), make_density().fit(X).score_samples(new))
    assert not density.score_samples(padded.iloc[:3]).any()


def test_column_of_missing_cells(make_density, weather):
    X = weather.assign(empty=np.nan)
    density = make_density().fit(X)
    rows = pd.MultiIndex.from_product(density.categories_[:4], names=weather.columns).to_frame()
    assert np.exp(density.score_samples(rows.assign(empty=None))).sum() == pytest.approx(1)
    assert density.sample(5, 0)["empty"].isna().all()
    assert density.information_gain("sky")["empty"] == pytest.approx(0, abs=1e-12)
    for method in ("mode", "sample"):
        filled = density.impute(X.assign(sky=None), method)
        assert filled.columns[filled.isna().any()].tolist() == ["empty"]
    with pytest.raises(ValueError, match="'empty' was all blank"):
        density.query("empty")


def test_missing_cells_that_depend_on_another_column(make_density):
    rng = np.random.default_rng(0)
    cause = rng.random(8000) < 0.5
    effect = cause ^ (rng.random(8000) < 0.1)
    X = np.column_stack((cause, effect)).astype(float)
    X[cause & (rng.random(8000) < 0.8), 1] = np.nan
    assert np.nanmean(X[:, 1]) < 0.25
    for columns in ([0, 1], [1, 0]):
        joint = make_density().fit(X[:, columns]).query(columns).probabilities
        assert_allclose(joint, [[0.45, 0.05], [0.05, 0.45]], atol=0.02)


@pytest.mark.parametrize(
    "name", [name for name in DENSITIES if name not in ("constraint", "random")]
)
def test_missing_cells_in_the_middle_of_a_chain(name):
    # Those two vary their edges on purpose, so some trees lack the link to the gaps' cause.
    rng = np.random.default_rng(0)
    X = np.cumsum(rng.random((8000, 4)) < [0.5, 0.1, 0.25, 0.1], axis=1) % 2.0
    X[(X[:, 0] == 1) & (rng.random(8000) < 0.7), 1] = np.nan
    assert np.nanmean(X[:, 1]) < 0.3
    assert_allclose(DENSITIES[name]().fit(X).query(1).probabilities, 0.5, atol=0.025)


@pytest.mark.parametrize("splitter", ["best", "random"])
def test_missing_cells_that_depend_on_two_parents(splitter):
    rng = np.random.default_rng(0)
    X = (rng.random((8000, 3)) < 0.5).astype(float)
    both = X[:, 0] * X[:, 1] == 1
    X[:, 2] = rng.random(8000) < np.where(both, 0.9, 0.1)
    X[both & (rng.random(8000) < 0.8), 2] = np.nan
    assert np.nanmean(X[:, 2]) < 0.17
    density = RPTDensity(splitter=splitter, random_state=0).fit(X)
    assert_allclose(density.query(2).probabilities, [0.7, 0.3], atol=0.02)


def test_rows_with_missing_cells_are_not_dropped(make_density):
    rng = np.random.default_rng(0)
    X = related_rows(rng, 3000, [3, 2, 3])
    holed = X.astype(float)
    holed[np.arange(3000), rng.integers(3, size=3000)] = np.nan
    density, informed = make_density().fit(holed), make_density().fit(X)
    assert np.exp(density.score_samples(all_rows(density))).sum() == pytest.approx(1)
    independent = RPTDensity(max_parents=0, max_depth=0).fit(X).score(X)
    assert density.score(X) - independent > 0.8 * (informed.score(X) - independent)
