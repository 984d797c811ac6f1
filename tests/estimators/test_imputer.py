"""`DensityImputer`, alone and in pipelines."""

import pickle
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal
from sklearn import clone, config_context
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder
from sklearn.utils import estimator_checks
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdensity_trees import DensityImputer, RPTDensity, TreeMixtureDensity, load

from ..helpers import DENSITIES, with_missing

TREE = TreeMixtureDensity(strategy="chow_liu")


@pytest.fixture
def X(weather):
    return with_missing(np.random.default_rng(0), weather, 0.2).set_axis(range(300, 0, -2))


@parametrize_with_checks(
    [DensityImputer(), DensityImputer(method="joint"), DensityImputer(TREE, method="sample")]
)
def test_estimator_checks(estimator, check):
    check(estimator)


# These checks mix frames and arrays on purpose. Those of pandas output are left to
# `test_set_output`: they build their truth on the assumption that `transform` returns an array.
@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize(
    "check",
    [
        estimator_checks.check_dataframe_column_names_consistency,
        estimator_checks.check_get_feature_names_out_error,
        estimator_checks.check_transformer_get_feature_names_out,
        estimator_checks.check_transformer_get_feature_names_out_pandas,
        estimator_checks.check_set_output_transform,
        estimator_checks.check_set_output_transform_polars,
    ],
)
def test_checks_outside_the_suite(check):
    check("DensityImputer", DensityImputer(TREE))


@pytest.mark.parametrize("method", ["mode", "sample"])
def test_fills_as_its_density_does(make_density, X, method):
    weights = np.random.default_rng(0).integers(4, size=len(X))
    imputer = DensityImputer(make_density(), method=method, random_state=3)
    truth = make_density().fit(X, sample_weight=weights).impute(X, method, 3)
    assert_frame_equal(imputer.fit_transform(X, sample_weight=weights), truth)
    assert imputer.transform(X).equals(truth) == (method == "mode")
    assert not hasattr(imputer.estimator, "categories_")


@pytest.mark.parametrize("method", ["mode", "joint"])
def test_restores_cells_that_the_others_determine(method):
    rng = np.random.default_rng(0)
    level = rng.integers(3, size=300)
    truth = pd.DataFrame(
        {"word": np.array(list("abc"))[level], "n": level * 5.0, "m": -1.0 - level}
    )
    X = truth.mask(rng.integers(6, size=(300, 1)) == np.arange(3))
    assert_frame_equal(DensityImputer(method=method).fit_transform(X), truth)


def curved_table(rng, n_rows):
    x, kind = rng.uniform(-3, 3, n_rows), rng.integers(2, size=n_rows)
    y = np.sin(2 * x) + 3 * kind + rng.normal(0, 0.1, n_rows)
    return pd.DataFrame({"x": x, "y": y, "kind": np.array(["a", "b"])[kind], "copy": kind == 1})


@pytest.mark.parametrize("method", ["mode", "mean"])
@pytest.mark.parametrize("n_columns", [3, 4])
def test_the_default_follows_a_curve_to_near_its_noise(rng, method, n_columns, tmp_path):
    X, new = (curved_table(rng, n_rows).iloc[:, :n_columns] for n_rows in (1000, 300))
    imputer = DensityImputer(method=method).fit(with_missing(rng, X, 0.1).astype({"y": float}))
    assert imputer.estimator_.numeric_model_ == "gaussian"
    filled = imputer.transform(new.assign(y=np.nan))
    assert np.abs(filled.y - new.y).mean() < 0.12  # The noise alone gives 0.08, and a line 0.6.
    assert (imputer.transform(new.assign(kind=None)).kind == new.kind).all()
    imputer.save(tmp_path / "model")
    assert_frame_equal(load(tmp_path / "model").transform(new.assign(y=np.nan)), filled)


@pytest.mark.parametrize("shape", ["chain", "factors"])
def test_the_default_fills_many_columns_from_few_rows(rng, shape):
    mixing = np.triu(np.ones((40, 40)))
    if shape == "factors":
        mixing = np.vstack((rng.normal(size=(4, 40)), 0.5 * np.eye(40)))
    truth = rng.normal(size=(150, len(mixing))) @ mixing
    hidden = np.arange(40) == rng.integers(40, size=(150, 1))
    filled = DensityImputer().fit_transform(np.where(hidden, np.nan, truth))
    precision = np.linalg.inv(mixing.T @ mixing)
    least = np.abs(truth @ precision / np.diag(precision))[hidden].mean()
    assert np.abs(filled - truth)[hidden].mean() < 1.25 * least


def test_weights_decide_the_mode():
    X = [["a"], ["a"], ["b"], [None]]
    assert DensityImputer(TREE).fit_transform(X)[3, 0] == "a"
    assert DensityImputer(TREE).fit_transform(X, sample_weight=[1, 1, 5, 1])[3, 0] == "b"


def test_seed_reaches_a_density_that_has_none(X):
    def trees(seed):
        imputer = DensityImputer(DENSITIES["random"](random_state=None), random_state=seed)
        return imputer.fit(X).estimator_.trees_.tolist()

    assert trees(0) == trees(0) != trees(1)


def test_draws_vary_between_calls_and_follow_the_seed(tmp_path):
    def draws(imputer):
        return [imputer.transform([[None]])[0, 0] for _ in range(200)]

    X = [["a"]] * 300 + [["b"]] * 100
    imputer = DensityImputer(TREE, method="sample", random_state=3).fit(X)
    first = draws(imputer)
    assert first.count("b") == pytest.approx(50, abs=20)
    imputer.save(tmp_path / "model")
    copies = load(tmp_path / "model"), pickle.loads(pickle.dumps(imputer))
    assert draws(imputer) == draws(copies[0]) == draws(copies[1]) != first
    assert draws(imputer.fit(X)) == first
    assert draws(imputer.set_params(random_state=4)) == draws(clone(imputer).fit(X)) != first


def test_grid_search_over_a_pipeline(X, weather):
    steps = DensityImputer(RPTDensity()), OneHotEncoder(), LogisticRegression()
    grid = {"densityimputer__estimator__delta": [1.0, 1e-3]}
    search = GridSearchCV(make_pipeline(*steps), grid, cv=3, error_score="raise")
    search.fit(X, weather.ground)
    assert search.best_estimator_[0].estimator_.delta_ == 1e-3
    assert search.best_estimator_[1].categories_[1].tolist() == ["dry", "wet"]


def test_set_output(X):
    X = X.assign(heat=np.where(X.sky.isna(), np.nan, np.linspace(0, 1, 150)))
    truth = DensityImputer(TREE).fit_transform(X)
    for output, kind in (("pandas", pd.DataFrame), ("polars", pl.DataFrame)):
        imputer = DensityImputer(TREE).set_output(transform=output)
        for table, names in ((X, list(X)), (X.to_numpy(), [f"x{k}" for k in range(5)])):
            filled = imputer.fit_transform(table)
            assert isinstance(filled, kind)
            assert list(filled.columns) == imputer.get_feature_names_out().tolist() == names
            assert_array_equal(filled.to_numpy(), truth.to_numpy())
    with pytest.warns(UserWarning, match="feature names"):
        filled = imputer.set_output(transform="pandas").transform(X)
    assert_frame_equal(filled, truth.set_axis(names, axis=1))


MIXED = {
    "word": ["a", "b", "b", None],
    "level": ["low", "high", None, "high"],
    "small": [None, 7, 7, 3],
    "id": [2**60 + 1, None, 2**60 + 1, 5],
    "whole": [1.0, 2.0, 2.0, None],
    "flag": [True, None, True, False],
    "price": [Decimal("12345678901234567.89"), Decimal("0.10"), Decimal("0.10"), None],
}
MIXED_TYPES = [pa.string(), pa.dictionary(pa.int32(), pa.string()), pa.int8(), pa.int64()]
MIXED_TYPES += [pa.float32(), pa.bool_(), pa.decimal128(19, 2)]


@pytest.mark.parametrize(
    ("source", "output"),
    [("arrow", "pandas"), ("arrow", "polars"), ("polars", "pandas"), ("pandas", "polars")],
)
@pytest.mark.parametrize("globally", [False, True])
def test_set_output_keeps_the_type_of_each_column(source, output, globally):
    table = pa.table(MIXED, pa.schema(zip(MIXED, MIXED_TYPES, strict=True)))
    tables = {"arrow": table, "polars": pl.from_arrow(table)}
    X = tables.get(source, table.to_pandas(types_mapper=pd.ArrowDtype))
    imputer = DensityImputer(TREE)
    truth = pa.table(imputer.fit_transform(X)).to_pydict()
    with config_context(transform_output=output if globally else "default"):
        filled = imputer.set_output(transform=None if globally else output).fit_transform(X)
    if output == "pandas":
        text, price = pd.Series(["a"]).dtype, pd.ArrowDtype(pa.decimal128(19, 2))
        dtypes = [text, "category", "int8", "int64", "float32", "bool", price]
    else:
        dtypes = [pl.String, pl.Categorical, pl.Int8, pl.Int64, pl.Float32, pl.Boolean]
        dtypes.append(pl.Decimal(19, 2))
    assert list(filled.dtypes) == dtypes
    assert {name: filled[name].to_list() for name in filled.columns} == truth
    assert truth["price"][0] == MIXED["price"][0]


@pytest.mark.parametrize("wrap", [list, lambda rows: pd.DataFrame(rows, dtype=object)])
def test_set_output_finds_the_types_of_objects(wrap):
    X = wrap([["a", 3, 0.3], ["a", None, 0.3], [None, 3, None]])
    filled = DensityImputer(TREE).set_output(transform="polars").fit_transform(X)
    assert filled.schema == {"x0": pl.String, "x1": pl.Int64, "x2": pl.Float64}
    assert filled.rows() == [("a", 3, 0.3)] * 3


def test_column_transformer_keeps_dtypes_and_index(X):
    X = X.astype("category")
    columns = make_column_transformer(
        (DensityImputer(TREE), ["sky", "ground"]),
        remainder="passthrough",
        verbose_feature_names_out=False,
    )
    truth = X.assign(**DensityImputer(TREE).fit_transform(X[["sky", "ground"]]))
    assert_frame_equal(columns.set_output(transform="pandas").fit_transform(X), truth)
    assert truth.dtypes.equals(X.dtypes)


@pytest.mark.parametrize(
    ("imputer", "error", "message"),
    [
        (DensityImputer(method="median"), ValueError, "method"),
        (DensityImputer(DENSITIES["bagging"](), method="joint"), ValueError, "mixture"),
        (DensityImputer(KernelDensity()), TypeError, "densities"),
        (DensityImputer(DENSITIES["chow_liu"](), random_state=-1), ValueError, "random_state"),
    ],
)
def test_bad_parameters_fail_at_fit_and_leave_nothing_fitted(X, imputer, error, message):
    with pytest.raises(error, match=message):
        imputer.fit(X)
    assert not [name for name in vars(imputer) if name.endswith("_")]
