"""Every query against the table of all rows, which `score_samples` alone provides."""

from functools import cache
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import polars as pl
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from pandas.testing import assert_frame_equal
from scipy import sparse
from sklearn.exceptions import NotFittedError

from skdensity_trees import RPTDensity, TreeMixtureDensity
from skdensity_trees._statistics.evidence import MISSING

from ..helpers import (
    DENSITIES,
    all_rows,
    assert_frequencies,
    count_rows,
    marginal,
    mutual_information,
    related_rows,
    restricted,
    rows_with_contexts,
    with_missing,
)

NAMES = list("abcde")
STEPS = {"count": 1, "measurement": 0.1}


class Case(NamedTuple):
    density: Any
    joint: np.ndarray  # over labels and bins
    rows: pd.DataFrame  # new rows, with missing cells

    def places(self, X):
        """Each cell's place on its axis of `joint`, shape (n_rows, n_columns)."""
        places = np.empty(X.shape, int)
        for column, (_, cells) in enumerate(X.items()):
            edges = self.density.bin_edges_[column]
            if edges is None:
                found = pd.Index(self.density.categories_[column]).get_indexer(cells)
            else:
                found = np.searchsorted(edges, cells) - 1
            places[:, column] = np.where(cells.isna(), MISSING, found)
        return places

    def posterior(self, row):
        kept = restricted(self.joint, row)
        return kept / kept.sum()

    def conditions(self):
        """Some values of `given`, each with the distribution that it leaves."""
        for row in range(6):
            cells = self.rows.iloc[[row]]
            given = cells.iloc[0].dropna().to_dict()
            if len(given) < len(NAMES):
                yield given, self.posterior(self.places(cells)[0])
        yield {}, self.joint


def make_table(kind, rng):
    X = pd.DataFrame(rows_with_contexts(rng, 1200, [3, 3, 4, 2, 3]), columns=NAMES)
    X["a"] = np.array(["x", "y", "z"])[X.a]
    if kind == "mixed":
        X["b"] = np.array(list("pqrstu"))[X.b + (X.b == 2) * rng.choice([0, 0, 0, 1, 2, 3], 1200)]
        X["c"] = 15 * X.c + rng.integers(15, size=1200)
        X["e"] = np.round(X.e + rng.normal(0, 0.3, 1200), 1)
    return X if kind == "complete" else with_missing(rng, X, 0.1)


def table_of_all_rows(density):
    rows = pd.DataFrame(all_rows(density), columns=NAMES)
    joint = np.exp(density.score_samples(rows)).reshape([len(x) for x in density.categories_])
    for column, edges in enumerate(density.bin_edges_):
        if edges is None:
            continue
        # So far each bin has the height at its median. Heights are flat between recording steps.
        step = STEPS[density.column_kinds_[column]]
        values = np.append(density.categories_[column], np.arange(-5000, 5000) * step)
        alone = pd.DataFrame({NAMES[column]: values}).reindex(columns=NAMES)
        medians, heights = np.split(np.exp(density.score_samples(alone)), [len(edges) - 1])
        mass = np.bincount(np.searchsorted(edges, values[len(medians) :]) - 1, heights * step)
        joint = np.moveaxis(np.moveaxis(joint, column, -1) * mass / medians, -1, column)
    assert joint.sum() == pytest.approx(1, abs=1e-9)
    return joint


@cache
def fitted_case(make_density, kind):
    rng = np.random.default_rng(7)
    X = make_table(kind, rng)
    options = {"max_categories": 3, "n_bins": 4} if kind == "mixed" else {}
    density = make_density(numeric_model="bins", **options).fit(X[:1150])
    rows = with_missing(rng, X[1150:], 0.45)
    rows.iloc[-1] = np.nan
    return Case(density, table_of_all_rows(density), rows)


@pytest.fixture(params=["complete", "blanks", "mixed"])
def case(request, make_density):
    return fitted_case(make_density, request.param)


def is_mixture(density):
    return not isinstance(density, RPTDensity) and getattr(density, "n_components_", 2) > 1


def methods_of(density):
    return ("mode", "sample") if is_mixture(density) else ("mode", "joint", "sample")


@pytest.mark.parametrize("name", ["rpt_best", "rpt_random"])
def test_cases_hold_splits_pooled_labels_and_bins(name):
    for kind in ("complete", "blanks", "mixed"):
        density = fitted_case(DENSITIES[name], kind).density
        assert "Split" in density.to_rpt().to_text()
    assert density.column_kinds_[2:] == ["count", "categorical", "measurement"]
    assert len(density.categories_[1]) == 6 > density.max_categories


def test_query(case):
    for given, truth in case.conditions():
        free = [column for column, name in enumerate(NAMES) if name not in given]
        for columns in (free[:1], free[::-1], free[1:] + free[:1], free[-2:]):
            names = [NAMES[column] for column in columns]
            result = case.density.query(names, given)
            assert result.columns == names
            assert_allclose(result.probabilities, marginal(truth, columns), rtol=1e-6)
            for labels, column in zip(result.labels, columns, strict=True):
                assert_array_equal(labels, case.density.categories_[column])


def test_predict_column_proba(case):
    X = pd.concat([case.rows, case.density.sample(10, 0)])
    for column, name in enumerate(NAMES):
        places = case.places(X)
        places[:, column] = MISSING
        truth = [marginal(case.posterior(row), [column]) for row in places]
        assert_allclose(case.density.predict_column_proba(X, name), truth, rtol=1e-6)


def test_information_gain(case):
    for given, truth in case.conditions():
        free = [column for column, name in enumerate(NAMES) if name not in given]
        for target in free:
            gains = {
                NAMES[other]: mutual_information(marginal(truth, [target, other]))
                for other in free
                if other != target
            }
            found = case.density.information_gain(NAMES[target], given)
            assert list(found) == list(gains)
            assert found == pytest.approx(gains, abs=1e-8)


def test_impute_mode(case):
    filled = case.density.impute(case.rows)
    assert_frame_equal(filled.mask(case.rows.isna()), case.rows)
    for row, found in zip(case.places(case.rows), case.places(filled), strict=True):
        for column in np.flatnonzero(row == MISSING):
            truth = marginal(case.posterior(row), [column])
            if case.density.bin_edges_[column] is None:
                assert truth[found[column]] == pytest.approx(truth.max())
            else:
                assert truth[: found[column]].sum() < 0.5 < truth[: found[column] + 1].sum() + 1e-9


def test_impute_joint(case):
    if is_mixture(case.density):
        with pytest.raises(ValueError, match="cannot be exact for a mixture"):
            case.density.impute(case.rows, "joint")
        return
    filled = case.density.impute(case.rows, "joint")
    assert_frame_equal(filled.mask(case.rows.isna()), case.rows)
    best = [restricted(case.joint, row).max() for row in case.places(case.rows)]
    assert_allclose(case.joint[tuple(case.places(filled).T)], best, rtol=1e-6)


def test_impute_sample(case):
    X = case.rows.iloc[np.tile([0, 1, -1], 4000)]
    filled = case.density.impute(X, "sample", 0)
    assert_frame_equal(filled.mask(X.isna().to_numpy()), X)
    for start, row in enumerate(case.places(X[:3])):
        counts = count_rows(case.places(filled[start::3]).T, case.joint.shape)
        assert_frequencies(counts, case.posterior(row))


def test_conditional_samples(case):
    for given, truth in case.conditions():
        drawn = case.density.sample(5000, 0, given=given)
        assert all((drawn[name] == value).all() for name, value in given.items())
        assert_frequencies(count_rows(case.places(drawn).T, truth.shape), truth)


def test_imputed_draws_follow_their_seed(make_density):
    density, _, rows = fitted_case(make_density, "mixed")
    first = density.impute(rows, "sample", 1)
    assert_frame_equal(density.impute(rows, "sample", 1), first)
    assert not density.impute(rows, "sample", 2).equals(first)
    assert first.e[rows.e.isna()].nunique() > 10
    assert (first.c % 1 == 0).all()


def test_joint_completion_is_not_each_cells_mode():
    X = np.repeat([[0, 0], [1, 1], [1, 2]], [40, 31, 29], axis=0)
    for density in (RPTDensity(random_state=0), TreeMixtureDensity(strategy="chow_liu")):
        assert density.fit(X).impute([[None, None]], "mode").tolist() == [[1, 0]]
        assert density.impute([[None, None]], "joint").tolist() == [[0, 0]]


def polars_frame(X):
    return pl.DataFrame({name: X[:, k] for k, name in enumerate("abc")}, nan_to_null=True)


CONTAINERS = {
    "float32": lambda X: X.astype(np.float32),
    "objects": lambda X: np.where(X == X, X.astype(object), None),
    "list": lambda X: np.where(X == X, X.astype(object), None).tolist(),
    "csr_array": sparse.csr_array,
    "csr_matrix": sparse.csr_matrix,
    "pandas": lambda X: pd.DataFrame(X, columns=list("abc")),
    "nullable": lambda X: pd.DataFrame(X, columns=list("abc")).astype("Int16"),
    "polars": lambda X: polars_frame(X).cast(pl.UInt8),
}


def as_floats(X):
    if isinstance(X, pd.DataFrame):
        return X.astype(float).to_numpy()
    return X.toarray() if sparse.issparse(X) else np.array(X, float)


def make_container_values():
    rng = np.random.default_rng(0)
    return with_missing(rng, 2 * related_rows(rng, 60, [3, 2, 4]), 0.2)


@cache
def fit_to_array(make_density):
    return make_density().fit(make_container_values())


@pytest.mark.parametrize("container", CONTAINERS)
def test_every_container_gets_the_same_answers(make_density, container):
    wrap = CONTAINERS[container]
    X = make_container_values()
    density = make_density().fit(wrap(X))
    plain = fit_to_array(make_density)
    X[0] = 7, np.nan, 2  # 7 is unseen.
    new = wrap(X)
    assert_allclose(density.predict_column_proba(new, 1), plain.predict_column_proba(X, 1))
    assert_allclose(
        density.query([2, 0], {1: 2}).probabilities, plain.query([2, 0], {1: 2}).probabilities
    )
    assert_array_equal(
        as_floats(density.sample(20, 0, given={1: 2})), plain.sample(20, 0, given={1: 2})
    )
    for method in methods_of(density):
        filled = density.impute(new, method, 0)
        assert type(filled) is (np.ndarray if container == "list" else type(new))
        assert getattr(filled, "dtype", None) == getattr(new, "dtype", None) or container == "list"
        assert list(getattr(filled, "dtypes", [])) == list(getattr(new, "dtypes", []))
        assert_array_equal(as_floats(filled), plain.impute(X, method, 0))
        assert_array_equal(as_floats(filled)[X == X], X[X == X])
        assert not np.isnan(as_floats(filled)).any()
    assert_array_equal(as_floats(new), X)


def many_dtypes():
    rng = np.random.default_rng(0)
    level = rng.integers(2, size=80)
    words = np.array(["low", "high"])[level]
    columns = {
        "object": pd.Series(words, dtype=object),
        "string": pd.Series(words, dtype="string"),
        "ordered": pd.Categorical(words, ["low", "high", "top"], ordered=True),
        "intervals": pd.cut(level, [-1, 0, 1]),
        "boolean": pd.array(level == 1, "boolean"),
        "flags": pd.Series(level == 1, dtype=object),
        "small": pd.array(level - 1, "Int8"),
        "count": pd.array(rng.integers(1000, size=80), "Int64"),
        "nullable": pd.array(rng.normal(size=80), "Float64"),
        "narrow": rng.normal(size=80).astype(np.float32),
    }
    return pd.DataFrame(columns).set_axis([f"row {k % 70}" for k in range(80)])


@pytest.mark.parametrize("n_rows", [8, 80])
def test_impute_keeps_pandas_dtypes_and_index(make_density, n_rows):
    truth = many_dtypes()
    density, truth = make_density().fit(truth), truth[:n_rows]
    missing = np.add.outer(np.arange(n_rows), np.arange(truth.shape[1])) % 4 == 0
    X = truth.mask(missing)
    assert X.dtypes.equals(truth.dtypes)
    for method in methods_of(density):
        filled = density.impute(X, method, 0)
        assert filled.notna().all(axis=None)
        assert_frame_equal(filled.mask(missing), X, check_exact=True)
        assert {type(flag) for flag in filled["flags"]} == {bool}
    assert_frame_equal(density.impute(truth), truth)


@pytest.mark.parametrize("n_rows", [8, 80])
def test_impute_keeps_polars_dtypes(make_density, n_rows):
    rng = np.random.default_rng(0)
    words = rng.choice(["low", "high"], 80).tolist()
    columns = {
        "string": pl.Series(words),
        "categorical": pl.Series(words, dtype=pl.Categorical),
        "enum": pl.Series(words, dtype=pl.Enum(["low", "high", "top"])),
        "boolean": pl.Series(words) == "low",
        "count": pl.Series(rng.integers(1000, size=80), dtype=pl.UInt16),
        "narrow": pl.Series(rng.normal(size=80), dtype=pl.Float32),
    }
    density = make_density().fit(pl.DataFrame(columns))
    kept = {name: pl.int_range(n_rows) % 3 != k % 3 for k, name in enumerate(columns)}
    mask = [pl.when(keep).then(pl.col(name)) for name, keep in kept.items()]
    X = pl.DataFrame(columns)[:n_rows].select(mask)
    for method in methods_of(density):
        filled = density.impute(X, method, 0)
        assert filled.schema == X.schema
        assert not filled.null_count().to_numpy().any()
        assert filled.select(mask).equals(X)


@pytest.mark.parametrize("wrap", [np.array, pd.DataFrame])
def test_impute_keeps_python_integers_whole(wrap):
    X = [["a", 10 * k, 0.5] for k in range(100)]
    density = TreeMixtureDensity(strategy="chow_liu").fit(X)
    new = wrap([["a", 7, 1], ["a", None, None], ["a", 2**53 + 1, 0.5]], dtype=object)
    for method in ("mode", "sample"):
        filled = np.asarray(density.impute(new, method, 0))
        assert filled[2, 1] == 2**53 + 1
        assert [type(cell) for cell in filled[:, 1]] == [int] * 3


@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame])
def test_impute_a_single_row_whose_missing_cells_have_no_dtype(make_density, frame):
    X = frame(
        {"word": ["a", "b", "b"] * 20, "flag": [True, False, False] * 20, "n": [5, 9, 9] * 20}
    )
    for missing in (None, np.nan):
        filled = (
            make_density().fit(X).impute(frame({"word": [missing], "flag": [missing], "n": [5]}))
        )
        assert filled.equals(X[:1])


def test_unseen_labels_stay_and_count_as_missing_cells(make_density, weather):
    density = make_density().fit(weather)
    missing = weather[:30].assign(sky=None, wear=None)
    unseen = missing.assign(sky="snow")
    for method in methods_of(density):
        truth = density.impute(missing, method, 0).assign(sky="snow")
        assert_frame_equal(density.impute(unseen, method, 0), truth)
    assert_allclose(
        density.predict_column_proba(unseen, "wear"), density.predict_column_proba(missing, "wear")
    )


def test_refusing_unseen_labels_spares_the_predicted_column(make_density, weather):
    density, X = make_density(handle_unknown="error").fit(weather), weather.assign(sky="snow")
    assert_array_equal(
        density.predict_column_proba(X, "sky"), density.predict_column_proba(weather, "sky")
    )
    for ask in (density.impute, lambda X: density.predict_column_proba(X, "wear")):
        with pytest.raises(ValueError, match=r"'sky'.*'snow'"):
            ask(X)


def test_columns_by_name_or_position(make_density, weather):
    density = make_density().fit(weather)
    truth = density.query(["wind"], {"sky": "rain"})
    for column in ("wind", 3, -1, np.int64(3), ("wind",), np.array([3]), weather.columns[3:]):
        result = density.query(column, {0: "rain", "wear": None})
        assert result.columns == ["wind"]
        assert_array_equal(result.probabilities, truth.probabilities)


def test_columns_named_by_tuples(weather):
    X = weather.set_axis(pd.MultiIndex.from_product([["out", "in"], [1, 2]]), axis=1)
    density = TreeMixtureDensity(strategy="chow_liu", smoothing=0).fit(X)
    shares = weather.ground.value_counts(normalize=True).sort_index()
    assert_allclose(density.query(("out", 2)).probabilities, shares)


def test_bad_questions(make_density, weather):
    density = make_density().fit(weather)
    for ask, message in [
        (lambda: density.query("moon"), "columns.*'moon'"),
        (lambda: density.query(4), "columns.*4"),
        (lambda: density.query([]), "one or more"),
        (lambda: density.query(["sky", 0]), "once each"),
        (lambda: density.query("sky", {"sky": "sun"}), "'sky' is both"),
        (lambda: density.query("sky", {"wear": "hat"}), "'hat'.*probability 0"),
        (lambda: density.query("sky", {"wear": 1}), "'wear' held text"),
        (lambda: density.query("sky", {"wear": "coat", 2: "shirt"}), "'wear'.*twice"),
        (lambda: density.information_gain("moon"), "target.*'moon'"),
        (lambda: density.information_gain("sky", {"sky": "sun"}), "'sky' is both"),
        (lambda: density.predict_column_proba(weather, "moon"), "column.*'moon'"),
        (lambda: density.impute(weather, "median"), "method"),
        (lambda: density.impute(weather.iloc[:, ::-1]), "same order"),
    ]:
        with pytest.raises(ValueError, match=message):
            ask()


def test_query_states_its_limit():
    X = np.random.default_rng(0).integers(2, size=(30, 21))
    with pytest.raises(ValueError, match=r"2,097,152.*1,048,576"):
        TreeMixtureDensity(strategy="chow_liu").fit(X).query(range(21))


def test_unfitted(make_density):
    density = make_density()
    for ask in (
        lambda: density.query(0),
        lambda: density.information_gain(0),
        lambda: density.impute([[0]]),
        lambda: density.predict_column_proba([[0]], 0),
    ):
        with pytest.raises(NotFittedError):
            ask()


@pytest.mark.parametrize("name", ["chow_liu", "rpt_best"])
def test_impossible_conditions_are_refused(name):
    density = DENSITIES[name](smoothing=0).fit([[0, 0, 0], [1, 1, 1]] * 20)
    given, rows = {0: 0, 1: 1}, [[0, 0, None], [0, 1, None]]
    for ask in (
        lambda: density.sample(given=given),
        lambda: density.query(2, given),
        lambda: density.information_gain(2, given),
        lambda: density.predict_column_proba(rows, 2),
        *(lambda method=method: density.impute(rows, method) for method in methods_of(density)),
    ):
        with pytest.raises(ValueError, match="probability 0"):
            ask()
    assert density.query([1, 2], {0: 1}).probabilities.tolist() == [[0, 0], [0, 1]]
    assert density.information_gain(2, {0: 1}) == {1: 0}
