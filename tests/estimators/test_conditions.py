"""Sets and ranges in `probability`, `query`, `sample` and `information_gain`, by enumeration."""

import datetime as dt

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skdensity_trees import TreeMixtureDensity

from ..helpers import assert_frequencies, mutual_information
from .enumeration import MODELS, enumerated, voyages

# Each with the same condition in pandas' words.
CONDITIONS = [
    ({"deck": [1, 3]}, "deck != 2"),
    ({"deck": slice(2, None), "port": {"Hull", "Oban"}}, "deck > 1 and port in ['Hull', 'Oban']"),
    ({"port": slice("Dover", "Leith")}, "'Dover' <= port <= 'Leith'"),
    ({"age": slice(23, 37)}, "23 <= age <= 37"),
    ({"age": pd.Interval(23, 37), "deck": 2}, "23 < age <= 37 and deck == 2"),
    ({"age": slice(22.5, np.inf), "deck": (3,)}, "age > 22 and deck == 3"),
    ({"age": np.array([30, 31, 45])}, "age in [30, 31, 45]"),
    ({"age": pd.Interval(20, 30, "left"), "port": "Hull"}, "20 <= age < 30 and port == 'Hull'"),
    ({"age": slice(40, None), "deck": range(1, 3)}, "age >= 40 and deck < 3"),
]
OF_FARES = [
    ({"fare": 0}, "fare == 0"),
    ({"fare": slice(None, 28.2)}, "fare <= 28"),
    (
        {"fare": pd.Interval(0, 33, "neither"), "age": slice(35, 50)},
        "0 < fare < 33 and 34 < age < 51",
    ),
    ({"fare": [0, 30.5], "age": 35}, "fare in [0, 30.5] and age == 35"),
]


@pytest.fixture(params=MODELS)
def known(request):
    return enumerated(request.param)


def tree(X, **parameters):
    return TreeMixtureDensity(strategy="chow_liu", **parameters).fit(X)


def given_rows(rows, words):
    rows = rows.query(words)
    return rows.assign(p=rows.p / rows.p.sum())


def bins_of_fares(density, fares):
    return np.searchsorted(density.bin_edges_[3][1:-1], fares)


def test_probabilities_of_events(known):
    density, rows, error = known
    for event, words in CONDITIONS + OF_FARES:
        assert density.probability(event) == pytest.approx(rows.query(words).p.sum(), abs=error)
    assert density.probability({}) == 1


def test_conditional_probabilities(known):
    density, rows, error = known
    for given, words in CONDITIONS[1::2] + OF_FARES[1:3]:
        rest = given_rows(rows, words)
        for event, event_words in CONDITIONS[::2] + OF_FARES[::2]:
            truth = rest.query(event_words).p.sum()
            assert density.probability(event, given) == pytest.approx(truth, abs=5 * error)


def test_queries_of_labels_and_of_bins(known):
    density, rows, error = known
    for given, words in [CONDITIONS[3], CONDITIONS[6], OF_FARES[2]]:
        truth = given_rows(rows, words).pivot_table("p", "port", "deck", "sum")
        assert_allclose(density.query(["port", "deck"], given).probabilities, truth, atol=error)
    for given, words in CONDITIONS[1:8:3]:
        rest = given_rows(rows, words)
        truth = np.bincount(bins_of_fares(density, rest.fare), rest.p)
        assert_allclose(density.query("fare", given).probabilities, truth, atol=3 * error)


def test_information_gain(known):
    density, rows, error = known
    rest = given_rows(rows, "23 <= age <= 37 and port != 'Cork'")
    gains = density.information_gain("deck", {"age": slice(23, 37), "port": slice("D", None)})
    rest = rest.assign(fare=bins_of_fares(density, rest.fare))
    truth = mutual_information(rest.pivot_table("p", "deck", "fare", "sum").to_numpy())
    assert gains["fare"] == pytest.approx(truth, abs=2 * error)
    assert list(gains) == ["port", "age", "fare"]


def test_samples(known):
    density, rows, _ = known
    low, high = density.sample(20_000, 0)[["age", "fare"]].quantile([0, 1]).to_numpy()
    for given, words in [CONDITIONS[1], CONDITIONS[4], CONDITIONS[6], *OF_FARES[2:]]:
        drawn, rest = density.sample(3000, 0, given=given), given_rows(rows, words)
        assert len(drawn.query(words)) == 3000 and drawn.dtypes.equals(voyages().dtypes)
        for column in drawn:
            # Samples stay within evident bounds, beyond which scores keep their tails.
            ends = {"age": (low[0], high[0]), "fare": (low[1], high[1])}.get(column)
            found, every = (e[column].clip(*ends) if ends else e[column] for e in (drawn, rest))
            truth = rest.p.groupby(every).sum()
            assert_frequencies(found.value_counts().reindex(truth.index, fill_value=0), truth)


def test_samples_of_a_very_rare_range(known):
    density = known[0]
    given = {"age": slice(85, 90), "fare": slice(5, 6)}
    drawn = density.sample(500, 0, given=given)
    assert 0 < density.probability(given) < 1e-6
    assert drawn.age.between(85, 90).all() and drawn.fare.between(5, 6).all()


@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
def test_ranges_of_unrounded_numbers_with_a_point_mass(rng, numeric_model):
    X = rng.multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], 3000)
    X[:600, 0] = 0.25
    density = tree(X, numeric_model=numeric_model)
    grid = np.linspace(-1.234, 0.2, 20_001)
    heights = np.exp(density.score_samples(np.column_stack((grid, grid * np.nan))))
    assert_allclose(
        density.probability({0: slice(-1.234, 0.2)}), np.trapezoid(heights, grid), atol=1e-4
    )
    closed, open_ = (density.probability({0: pd.Interval(0, 0.25, e)}) for e in ("both", "left"))
    assert closed - open_ == pytest.approx(0.2, abs=0.01)
    assert density.probability({0: 0.25}) == pytest.approx(0.2, abs=0.01)
    drawn = density.sample(4000, 0, given={0: slice(0, 0.25)})[:, 0]
    assert drawn.min() >= 0 and drawn.max() == 0.25
    assert np.mean(drawn == 0.25) == pytest.approx((closed - open_) / closed, abs=0.03)


def test_a_quadrant_of_a_known_normal(rng):
    covariance = 0.8 + 0.2 * np.eye(3)
    density = tree(
        rng.multivariate_normal(np.zeros(3), covariance, 20_000)[:, :2], numeric_model="gaussian"
    )
    truth = stats.multivariate_normal.cdf([-0.5, -1], cov=covariance[:2, :2])
    assert density.probability({0: slice(0.5, None), 1: slice(1, None)}) == pytest.approx(
        truth, rel=0.04
    )


@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
def test_numbers_that_are_labels_in_order(rng, numeric_model):
    X = rng.binomial(13, rng.uniform(0.2, 0.8, (600, 1)), (600, 2))
    density = tree(X, numeric_model=numeric_model)
    assert density.column_kinds_ == ["categorical"] * 2
    margin = density.query(0, {1: 3})
    truth = margin.probabilities[margin.labels[0] <= 2].sum()
    assert density.probability({0: slice(None, 2.5)}, {1: 3}) == pytest.approx(truth)
    assert set(density.sample(200, 0, given={0: [-1, 0, 12]})[:, 0]) <= {0, 12}


DAYS = pd.Timestamp("2021-01-01") + pd.to_timedelta(
    np.random.default_rng(0).integers(90, size=500), "D"
)


@pytest.mark.parametrize("form", ["dates", "text", "zoned", "hours"])
@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
def test_ranges_of_dates(form, numeric_model):
    convert = {
        "text": lambda days: days.astype(str),
        "zoned": lambda d: d.tz_localize("Asia/Tokyo"),
    }
    convert = convert.get(form, lambda days: days)
    hours = pd.to_timedelta(np.arange(500) % 24 * (form == "hours"), "h")
    density = tree(pd.DataFrame({"t": convert(DAYS + hours)}), numeric_model=numeric_model)
    every = pd.date_range("2021-02-01", "2021-03-01", freq="h" if form == "hours" else "D")[:-1]
    chances = np.exp(density.score_samples(pd.DataFrame({"t": convert(every)})))
    first, last = convert(every[[0, -1]])
    for february in (
        slice("2021-02", "2021-02"),
        slice("2021-02-01", "2021-02-28"),
        slice(first, last),
    ):
        assert density.probability({"t": february}) == pytest.approx(chances.sum(), rel=1e-3)
        assert set(density.sample(300, 0, given={"t": february}).t) <= set(convert(every))
    assert density.probability({"t": [first, last]}) == pytest.approx(
        chances[[0, -1]].sum(), rel=1e-3
    )
    if form in ("dates", "hours"):
        later = pd.Interval(first + dt.timedelta(minutes=1), last + dt.timedelta(minutes=1), "left")
        assert density.probability({"t": later}) == pytest.approx(chances[1:].sum(), rel=1e-3)


GRADES = ["poor", "fair", "good", "best"]
MARKS = np.repeat(GRADES, [10, 20, 30, 40])


@pytest.mark.parametrize(
    "X",
    [
        pd.DataFrame({"g": pd.Categorical(MARKS, GRADES, ordered=True)}),
        pl.DataFrame({"g": MARKS}, {"g": pl.Enum(GRADES)}),
        pa.table({"g": pa.array(pd.Categorical(MARKS, GRADES, ordered=True))}),
    ],
)
def test_a_range_follows_the_declared_order(X):
    density = tree(X, smoothing=0)
    assert density.probability({"g": slice("fair", "good")}) == pytest.approx(0.5)
    assert density.probability({"g": slice("good", None)}) == pytest.approx(0.7)
    with pytest.raises(ValueError, match=r"given.*'g'.*'fine'"):
        density.sample(given={"g": slice("fine", None)})
    answer = density.query("g", as_frame=True)
    assert type(answer) is type(X)
    assert_allclose(sorted(np.asarray(answer["probability"])), [0.1, 0.2, 0.3, 0.4])


def test_the_intervals_of_cut_are_labels():
    X = pd.DataFrame({"band": pd.cut(np.arange(1, 11), [0, 2, 5, 10])})
    density = tree(X, smoothing=0)
    assert density.probability({"band": X.band[0]}) == pytest.approx(0.2)
    assert density.probability({"band": slice(pd.Interval(2, 5), None)}) == pytest.approx(0.8)


@pytest.mark.parametrize("numeric_model", ["bins", "gaussian"])
def test_missing_as_a_category_may_be_in_a_set(numeric_model):
    X = voyages()
    X = X.assign(age=X.age.mask(X.deck == 3), port=X.port.mask(X.deck == 1))
    density = tree(X, handle_missing="category", numeric_model=numeric_model)
    lacking = density.probability({"age": None})
    assert lacking == pytest.approx(X.age.isna().mean(), abs=0.01)
    assert density.probability({"age": slice(None)}) == pytest.approx(1 - lacking)
    assert density.probability({"age": [None, 40]}) == pytest.approx(
        lacking + density.probability({"age": 40})
    )
    drawn = density.sample(500, 0, given={"age": [None, 40], "port": [None, "Leith"]})
    assert set(drawn.age.fillna(0)) == {0, 40} and set(drawn.port.fillna("")) == {"", "Leith"}


def test_a_query_as_a_frame():
    density, _, _ = enumerated("pooled tree")
    frame = density.query(["port", "age"], {"deck": [1, 2]}, as_frame=True)
    plain = density.query(["port", "age"], {"deck": [1, 2]})
    assert list(frame) == ["port", "age", "probability"]
    assert_allclose(frame.probability, plain.probabilities.ravel())
    assert frame.port.unique().tolist() == plain.labels[0].tolist()
    low, high = map(int, frame.age[1].split(" to "))
    truth = density.probability({"port": "Cork", "age": slice(low, high)}, {"deck": [1, 2]})
    assert frame.probability[1] == pytest.approx(truth)
    of_array = tree([[True], [False]]).query(0, as_frame=True)
    assert of_array.to_dict("list") == {0: [False, True], "probability": [0.5, 0.5]}


@pytest.mark.parametrize(
    ("column", "condition", "cause"),
    [
        ("port", ["Hull", "Hul"], "'Hul' is not among"),
        ("port", "Hul", "'Hul' is not among"),
        ("port", slice(1, 2), "numbers"),
        ("port", [], "none of the values"),
        ("deck", [7, 8], "none of the values"),
        ("age", slice(50, 20), "starts above"),
        ("age", slice(20.2, 20.8), "none of the values"),
        ("age", slice(20, 50, 5), "step"),
        ("age", slice("young", None), "text"),
        ("age", slice(np.nan, 3), "None"),
        ("age", [20, None], "handle_missing"),
        ("age", [20, "old"], "mixes"),
        ("age", {"over": 20}, "dict"),
        ("age", [[20, 30]], "list"),
        ("age", "old", "text"),
    ],
)
def test_a_bad_condition_is_named(column, condition, cause):
    density, _, _ = enumerated("tree")
    for ask in (density.query, density.information_gain):
        with pytest.raises(
            (ValueError, TypeError), match=rf"^given .*'{column}'.*{cause}"
        ) as error:
            ask("fare", {column: condition})
        assert "X" not in str(error.value)


def test_events_that_cannot_be():
    density, _, _ = enumerated("tree")
    assert density.probability({"deck": 7}) == density.probability({"deck": 1}, {"deck": 2}) == 0
    assert density.probability({"age": slice(30, 40)}, {"age": 35}) == 1
    with pytest.raises(ValueError, match=r"^event .*'port'.*'Hul'"):
        density.probability({"port": "Hul"})
    with pytest.raises(ValueError, match="both asked about and given"):
        density.query("age", {"age": slice(30, 40)})
