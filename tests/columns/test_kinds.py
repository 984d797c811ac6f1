"""Dates, identifiers and missing cells as a state, through every density."""

import datetime
import io
import pickle
from dataclasses import dataclass

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.model_selection import GridSearchCV

from skdensity_trees import (
    DensityClassifier,
    DensityImputer,
    RPTDensity,
    TreeMixtureDensity,
    load,
    plotting,
)
from skdensity_trees._columns import fitting, kinds
from skdensity_trees._columns.codec import Codec, Coded
from skdensity_trees._columns.column import Column

from ..helpers import all_rows


def fit(X, **parameters):
    return RPTDensity(random_state=0, **parameters).fit(X)


def saved_and_loaded(density, folder):
    density.save(folder / "model")
    return load(folder / "model")


OFFSETS = np.random.default_rng(0).normal(200, 60, 300).round().clip(0).astype(int)
DAYS = np.datetime64("2021-01-01") + OFFSETS
MINUTES = OFFSETS.astype("m8[m]")
FORMS = {
    "numpy": lambda: DAYS[:, None],
    "objects": lambda: pd.DataFrame({"t": DAYS.tolist()}),
    "text": lambda: pd.DataFrame({"t": DAYS.astype(str)}),
    "pandas": lambda: pd.DataFrame({"t": DAYS.astype("M8[ns]")}),
    "pandas zoned": lambda: pd.DataFrame({"t": pd.DatetimeIndex(DAYS).tz_localize("Europe/Paris")}),
    "pandas period": lambda: pd.DataFrame({"t": pd.PeriodIndex(DAYS, freq="D")}),
    "pandas duration": lambda: pd.DataFrame({"t": MINUTES.astype("m8[ns]")}),
    "polars": lambda: pl.DataFrame({"t": DAYS}),
    "polars zoned": lambda: pl.DataFrame(
        {"t": pl.Series((DAYS[0] + MINUTES).astype("M8[ms]")).dt.replace_time_zone("Asia/Tokyo")}
    ),
    "polars time": lambda: pl.DataFrame({"t": [datetime.time(*divmod(k, 60)) for k in OFFSETS]}),
    "arrow": lambda: pa.table({"t": DAYS}),
    "arrow duration": lambda: pa.table({"t": MINUTES.astype("m8[s]")}),
}


@pytest.mark.parametrize("form", FORMS)
def test_dates_are_numbers_on_their_step_in_any_form(form, tmp_path):
    X = FORMS[form]()
    density, plain = saved_and_loaded(fit(X), tmp_path), fit(OFFSETS[:, None])
    assert density.column_kinds_ == ["date"]
    assert_allclose(density.score_samples(X), plain.score_samples(OFFSETS[:, None]))
    drawn = density.sample(500, 0)
    assert type(drawn) is type(X)
    assert str(getattr(drawn, "schema", None)) == str(getattr(X, "schema", None))
    assert not isinstance(X, pd.DataFrame) or drawn.dtypes.equals(X.dtypes)
    found, truth = density.score_samples(drawn), plain.score_samples(plain.sample(500, 0))
    assert np.mean(np.isclose(found, truth)) > 0.9


def test_timestamps_from_a_file_are_dates(make_density, rng):
    times = np.datetime64("2019-03-01T00:00:00") + rng.integers(30 * 86400, size=600)
    table = pd.DataFrame(
        {"pickup": times, "late": times > np.median(times.view(int)).astype("M8[s]")}
    )
    X = pd.read_csv(io.StringIO(table.to_csv(index=False)))
    density = make_density().fit(X)
    drawn = density.sample(1000, 0)
    assert density.column_kinds_[0] == "date"
    assert pd.concat([X, drawn]).dtypes.equals(X.dtypes)
    assert drawn.pickup.str.fullmatch(r"2019-0[2-4]-\d\d \d\d:\d\d:\d\d").all()
    assert drawn.pickup.isin(X.pickup).mean() < 0.02
    assert_allclose(density.score_samples(table), density.score_samples(X))
    for moment in ("2019-03-28", datetime.datetime(2019, 3, 28), np.datetime64("2030-01-01")):
        assert density.query("late", given={"pickup": moment}).probabilities[1] > 0.8
    assert set(density.sample(3, given={"pickup": "2019-03-28"}).pickup) == {"2019-03-28 00:00:00"}


@pytest.mark.parametrize("method", ["mode", "sample"])
@pytest.mark.parametrize("form", ["objects", "text", "pandas", "pandas zoned", "pandas duration"])
def test_missing_dates_are_filled_in_their_form(form, method):
    truth = FORMS[form]().assign(late=OFFSETS > 200)
    X = truth.assign(t=truth.t.mask(np.arange(300) % 5 == 0))
    filled = DensityImputer(RPTDensity(), method=method).fit_transform(X)
    assert filled.dtypes.equals(truth.dtypes)
    assert filled.t[X.t.notna()].equals(truth.t[X.t.notna()])
    assert np.mean((filled.t > truth.t[~truth.late].max()) == truth.late) > 0.95


def test_wrong_values_for_a_date_are_named():
    density = fit(FORMS["text"]())
    with pytest.raises(ValueError, match=r"'t' held dates.*numbers"):
        density.score_samples(pd.DataFrame({"t": [3]}))
    with pytest.warns(UserWarning, match=r"'t' holds '03/04/2021'.*ISO 8601"):
        score = density.score(pd.DataFrame({"t": ["03/04/2021"]}))
    assert score == pytest.approx(-np.log(602 * np.ptp(OFFSETS)), abs=0.15)
    with pytest.raises(ValueError, match=r"'t' held numbers.*dates"):
        fit(pd.DataFrame({"t": OFFSETS})).score_samples(FORMS["pandas"]())


def test_dates_name_their_bins():
    X = FORMS["pandas"]().assign(late=OFFSETS > 200)
    density = fit(X, n_bins=3)
    starts = density.bin_edges_[0][1:-1].astype("M8[D]")
    names = density._encoder.codecs[0].state_names()
    assert names[1:] == [f"{starts[0]} to {starts[1] - np.timedelta64(1, 'D')}", f"≥ {starts[1]}"]
    assert "t" in plotting.export_text(density)


def test_search_over_kinds_prefers_dates_that_seldom_repeat(rng):
    times = np.datetime64("2019-03-01T00:00:00") + rng.integers(30 * 86400, size=400)
    grid = {"column_kinds": ["categorical", "identifier", "date"]}
    search = GridSearchCV(RPTDensity(), grid, cv=3, error_score="raise")
    assert search.fit(times.astype(str)[:, None]).best_params_ == {"column_kinds": "date"}


@pytest.fixture
def people(rng):
    syllables = rng.choice(["ka", "lo", "mi", "ren", "tu", "vas", "or", "bel"], (500, 7))
    return pd.DataFrame(
        {
            "name": ["".join(parts).title() for parts in syllables],
            "account": rng.integers(10**15, 9 * 10**15, 500),
            "town": rng.choice(["north", "south", "east"], 500),
            "age": rng.integers(18, 80, 500),
        }
    )


def assert_hidden(estimator, drawn, people, folder):
    estimator.save(folder / "model")
    for content in ((folder / "model").read_bytes(), pickle.dumps(estimator)):
        assert not any(name.encode() in content for name in people.name)
        for account in people.account:
            spellings = [str(account).encode(), np.int64(account), np.float64(account)]
            assert not any(bytes(memoryview(each)) in content for each in spellings)
    assert not set(drawn["name"]) & set(people.name)
    assert not set(drawn["account"]) & set(people.account)


def test_identifiers_are_neither_stored_nor_sampled(make_density, people, tmp_path):
    density = make_density().fit(people)
    drawn = density.sample(1000, 0)
    assert density.column_kinds_ == ["identifier", "identifier", "categorical", "count"]
    assert_hidden(density, drawn, people, tmp_path)
    assert drawn.dtypes.equals(people.dtypes)
    assert drawn.name.is_unique and (drawn.account.astype(str).str.len() == 16).all()
    # A score must not tell who was in the training data.
    others = people.assign(name=drawn.name[:500], account=drawn.account[:500])
    assert_array_equal(
        density.score_samples(people), saved_and_loaded(density, tmp_path).score_samples(others)
    )


LOADINGS = {
    "categorical dtype": lambda X: X.astype({"name": "category", "account": "category"}),
    "with a blank": lambda X: X.reindex(range(501)),
    "joined": lambda X: X.loc[X.index.repeat(np.arange(500) % 5 + 1)],
    "polars enum": lambda X: pl.DataFrame(
        X.to_dict("list"), schema_overrides={"name": pl.Enum(X.name.unique().tolist())}
    ),
    "arrow dictionary": lambda X: pa.table(
        X.to_dict("list") | {"name": pa.array(X.name.tolist()).dictionary_encode()}
    ),
}


@pytest.mark.parametrize("loading", LOADINGS)
def test_identifiers_stay_hidden_however_they_are_loaded(loading, people, tmp_path):
    density = fit(LOADINGS[loading](people))
    drawn = density.sample(500, 0)
    assert_hidden(
        density, drawn.to_pydict() if isinstance(drawn, pa.Table) else drawn, people, tmp_path
    )


def test_classifier_and_imputer_hide_identifiers(people, tmp_path):
    classifier = DensityClassifier().fit(people, people.age > 40, sample_weight=400)
    assert_hidden(classifier, classifier.sample(500, 0, y=True), people, tmp_path)
    imputer = DensityImputer(method="sample").fit(people)
    assert_hidden(
        imputer, imputer.transform(people.assign(name=None, account=np.nan)), people, tmp_path
    )


def test_common_values_of_an_identifier_are_kept(people):
    people.loc[:99, ["name", "town"]] = "Unknown", "west"
    density = fit(people)
    assert density.categories_[0].tolist() == ["Unknown", "other"]
    assert density.query("name", given={"town": "west"}).probabilities[0] > 0.9
    assert np.mean(density.sample(2000, 0).name == "Unknown") == pytest.approx(0.2, abs=0.04)


def test_labels_are_kept_on_request_in_small_tables_and_when_often_seen(people, rng):
    for parameters in ({"column_kinds": {"name": "categorical"}}, {"categories": {"name": ["X"]}}):
        assert set(fit(people, **parameters).categories_[0]) >= set(people.name)
    assert fit(people[:10]).column_kinds_[0] == "categorical"
    assert fit(people[["name"]].sample(20_000, replace=True, random_state=0)).column_kinds_ == [
        "categorical"
    ]
    assert fit(rng.lognormal(25, 3, (500, 1)).astype(np.int64)).column_kinds_ == ["count"]


def test_declared_identifier_gets_no_number_that_is_in_use():
    drawn = fit(np.arange(1, 501)[:, None], column_kinds="identifier").sample(1000, 0)
    assert drawn.min() > 500


def test_calling_a_column_an_identifier_does_not_raise_its_score(people):
    grid = {"column_kinds": [{"name": "categorical"}, {"name": "identifier"}]}
    search = GridSearchCV(RPTDensity(random_state=0), grid, cv=3).fit(people)
    assert np.ptp(search.cv_results_["mean_test_score"]) < 0.05


@pytest.fixture
def pay(rng):
    job = rng.choice(["retired", "clerk", "pilot"], 600)
    salary = np.where(job == "pilot", 90, 30) + rng.normal(0, 3, 600).round()
    return pd.DataFrame({"job": job, "salary": np.where(job == "retired", np.nan, salary)})


def test_missing_as_a_category_is_scored_sampled_and_informs(make_density, pay, tmp_path):
    assert make_density().fit(pay).sample(500, 0).salary.notna().all()
    density = saved_and_loaded(make_density(handle_missing="category").fit(pay), tmp_path)
    drawn = density.sample(2000, 0)
    assert np.mean(drawn.salary.isna() == (drawn.job == "retired")) > 0.97
    assert density.categories_[1][-1] is None and None not in density.categories_[0]
    assert density.query("job", given={"salary": None}).probabilities[2] > 0.95
    assert density.predict_column_proba(pay, "salary")[pay.job == "retired", -1].min() > 0.9
    grid = pd.MultiIndex.from_product([set(pay.job), [np.nan, *range(-500, 500)]], names=list(pay))
    assert np.exp(density.score_samples(grid.to_frame())).sum() == pytest.approx(1, abs=1e-4)
    # A column that had no missing cell at fit still has them summed out.
    assert np.exp(density.score(pay[:1].assign(job=None, salary=np.nan))) == pytest.approx(
        1 / 3, abs=0.05
    )


@pytest.mark.parametrize("method", ["mode", "joint", "sample"])
def test_impute_fills_cells_that_are_a_state(pay, method, rng):
    X = pay.assign(desk=pay.job.map({"clerk": "a", "pilot": "b"}), noise=rng.integers(2, size=600))
    filled = fit(X, handle_missing="category", max_parents=1).impute(X, method, 0)
    assert filled.notna().all(axis=None)
    assert filled[X.notna()].equals(X)


@pytest.mark.parametrize("container", [np.array, pl.DataFrame, pd.DataFrame])
def test_missing_state_of_small_numbers(container):
    X = np.array([[0, np.nan]] * 30 + [[1, 1]] * 50 + [[1, 0]] * 20)
    density = fit(container(X), handle_missing="category", smoothing=0)
    assert_allclose(np.exp(density.score_samples(container(X)))[[0, 30, 80]], [0.3, 0.5, 0.2])
    assert len(all_rows(density)) == 6
    assert np.isnan(np.array(density.sample(1000, 0), float)).mean() == pytest.approx(
        0.15, abs=0.03
    )


def test_classifier_can_learn_from_what_is_missing(pay):
    classifier = DensityClassifier(RPTDensity(handle_missing="category"))
    assert classifier.fit(pay[["salary"]], pay.job).score(pay[["salary"]], pay.job) > 0.99


def test_handle_missing_is_checked(make_density, pay):
    with pytest.raises(ValueError, match="handle_missing"):
        make_density(handle_missing="drop").fit(pay)


@dataclass(frozen=True, eq=False)
class Domains(Codec):
    """A kind of column that is written here alone: an address's state is its domain."""

    categories: np.ndarray

    tag, kinds, kind = "domains", ("address",), "address"

    @classmethod
    def claim(cls, tally, kind, max_categories, name):
        if kind == "address" or (kind is None and all("@" in str(v) for v in tally.values)):
            return cls(np.unique(cls.domains(tally.values)))
        return None

    @staticmethod
    def domains(addresses):
        return np.array([address[address.index("@") :] for address in addresses], object)

    @property
    def n_states(self):
        return len(self.categories)

    def encode(self, column, name):
        states = np.searchsorted(self.categories, self.domains(column.levels))
        return Coded(states.astype(np.uint8), np.zeros(len(states)))

    def draw(self, states, rng):
        return Column(self.categories, states)

    def state_names(self):
        return self.categories.tolist()

    def describe(self):
        return {"domains": self.state_names()}

    @classmethod
    def restore(cls, record, restore):
        return cls(np.array(record["domains"], object))


@pytest.mark.parametrize("column_kinds", ["auto", {"mail": "address"}])
def test_a_kind_of_column_needs_only_to_be_listed(column_kinds, tmp_path, monkeypatch):
    for module in (kinds, fitting):
        monkeypatch.setattr(module, "CODECS", [Domains, *module.CODECS])
    X = pd.DataFrame({"mail": [f"{k}@{'abb'[k % 3]}" for k in range(90)], "paid": [1, 0, 0] * 30})
    TreeMixtureDensity(1, smoothing=0, column_kinds=column_kinds).fit(X).save(tmp_path / "model")
    density = load(tmp_path / "model")
    assert density.column_kinds_ == ["address", "categorical"]
    assert density.score(pd.DataFrame({"mail": ["new@a"], "paid": [1]})) == pytest.approx(
        -np.log(3)
    )
    assert set(density.sample(20, 0, given={"paid": 0}).mail) == {"@b"}
