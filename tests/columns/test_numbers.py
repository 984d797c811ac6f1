"""Counts and measurements keep their order, their step and their form, in any unit."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

from skdensity_trees import DensityClassifier, RPTDensity, TreeMixtureDensity, load
from skdensity_trees._columns.grid import find_grid

from ..helpers import assert_frequencies

seeds = st.integers(0, 2**32)
bin_counts = st.sampled_from([1, 3, "auto", 255])
FOLDS = KFold(4, shuffle=True, random_state=0)


def as_column(values):
    return np.asarray(values)[:, None]


def fit(values, **parameters):
    X = as_column(values) if np.ndim(values) == 1 else values
    return TreeMixtureDensity(strategy="chow_liu", **parameters).fit(X)


def scores(density, values):
    return density.score_samples(as_column(values))


def draws(density, n_samples=20_000):
    return np.asarray(density.sample(n_samples, 0)).ravel()


def random_steps(rng):
    """Whole numbers with no common divisor: bumps, with perhaps spikes, gaps and outliers."""
    n_rows, spread = rng.choice([30, 200, 1500]), rng.choice([3, 30, 300])
    values = spread * rng.choice([rng.normal, rng.exponential, rng.uniform])(size=n_rows)
    if rng.random() < 0.4:
        values += 40 * spread * (rng.random(n_rows) < rng.uniform(0.02, 0.5))
    for _ in range(rng.integers(3)):
        values[rng.random(n_rows) < rng.uniform(0.02, 0.3)] = rng.choice(values)
    if rng.random() < 0.3:
        values[0] = rng.choice([-1, 1]) * 100 * spread
    values = np.rint(values).astype(np.int64)
    values[1:4] = values[4] + [1, 2, 3]
    return values


@given(seeds, bin_counts, st.sampled_from([1, 7, 0.01, 0.25, 0.254]))
def test_steps_sum_to_one_and_samples_follow_them(seed, n_bins, step):
    steps = random_steps(np.random.default_rng(seed))
    density = fit(steps * step, n_bins=n_bins, column_kinds="count")
    grid = np.arange(-250_000, 250_000)
    masses = np.exp(scores(density, grid * step)) * step
    assert masses.min() > 0
    assert masses.sum() == pytest.approx(1, abs=1e-4)
    drawn = draws(density) / step
    assert_allclose(drawn, np.rint(drawn), atol=1e-6)
    drawn_below = np.searchsorted(np.sort(np.rint(drawn)), grid, side="right") / len(drawn)
    # Samples may stop at a bound where the scores go on, which moves that tail into the end bin.
    tail = max(masses[grid < steps.min()].sum(), masses[grid > steps.max()].sum())
    assert np.abs(drawn_below - np.cumsum(masses)).max() < 0.02 + tail


@given(seeds, bin_counts)
def test_unrounded_values_integrate_to_one_and_samples_follow_them(seed, n_bins):
    rng = np.random.default_rng(seed)
    steps = random_steps(rng)
    values = steps + rng.random(len(steps))
    density = fit(values, n_bins=n_bins)
    reach = np.geomspace(1e-3, 1e8, 20_000)
    inner = np.interp(np.linspace(0, len(values) - 1, 400_000), range(len(values)), np.sort(values))
    widest = np.argsort(np.diff(np.sort(values)))[-3:]
    ends = np.sort(values)[[0, -1, *widest, *widest + 1], None]
    edges = np.unique(np.concatenate((inner, *(ends - reach), *(ends + reach))))
    masses = np.exp(scores(density, (edges[1:] + edges[:-1]) / 2)) * np.diff(edges)
    assert masses.sum() == pytest.approx(1, abs=5e-4)
    fit_to_scores = stats.kstest(draws(density), lambda x: np.interp(x, edges[1:], masses.cumsum()))
    assert fit_to_scores.statistic < 0.02 + 1.5 / len(values)


def test_samples_of_counts_have_the_probabilities_of_their_scores(rng):
    values = np.append(rng.poisson(300, 1000), [290] * 100)
    density, grid = fit(values), np.arange(2000)
    assert_frequencies(np.bincount(draws(density), minlength=2000), np.exp(scores(density, grid)))


CHANGES = [(1000, 0), (0.001, 0), (0.254, -17.3), (1e-30, 0), (1e30, 0), (1, 2**62), (1, -(2**62))]
CHANGES += [(0.001, 1.7e9), (10**9, 17 * 10**17)]


@given(seeds, st.sampled_from(CHANGES))
def test_unit_and_offset_move_all_scores_by_one_constant(seed, change):
    rng = np.random.default_rng(seed)
    steps, (factor, offset) = random_steps(rng), change
    labels = np.where((steps > np.median(steps)) ^ (rng.random(len(steps)) < 0.1), "high", "low")
    probes = np.concatenate((steps[:50], rng.integers(-50_000, 50_000, 50)))
    X, new = (pd.DataFrame({"x": x, "y": np.resize(labels, len(x))}) for x in (steps, probes))
    moved, moved_new = (each.assign(x=each.x * factor + offset) for each in (X, new))
    plain, other = RPTDensity(random_state=0).fit(X), RPTDensity(random_state=0).fit(moved)
    expected = plain.score_samples(new) - np.log(factor)
    assert_allclose(other.score_samples(moved_new), expected, atol=1e-4)
    assert_allclose(
        other.predict_column_proba(moved_new, "y"), plain.predict_column_proba(new, "y")
    )


@given(seeds, st.sampled_from([(1000, 0), (0.001, 0), (3.7, 1000)]))
def test_unit_does_not_matter_to_unrounded_values_with_a_point_mass(seed, change):
    rng, (factor, offset) = np.random.default_rng(seed), change
    values = rng.lognormal(size=400) * (rng.random(400) < 0.5)
    plain, moved = (scores(fit(each), each) for each in (values, values * factor + offset))
    assert_allclose(moved, plain - np.log(factor), atol=1e-6)
    assert plain[values == 0].min() > plain[values > 0].max()


@given(seeds, st.sampled_from(["auto", "count", "categorical"]), st.booleans())
def test_scores_fall_beyond_the_range(seed, kind, rounded):
    rng = np.random.default_rng(seed)
    values = random_steps(rng) + (0 if rounded else rng.random())
    density, distances = fit(values, column_kinds=kind), np.ptp(values) * np.geomspace(1, 1e100, 40)
    for end, sign in ((values.min(), -1), (values.max(), 1)):
        near = scores(density, end + sign * np.arange(30))
        far = scores(density, end + sign * distances)
        assert np.isfinite(far).all()
        assert (np.diff(near) <= 1e-9).all() and (np.diff(far) < 0).all() and far[0] < near[0]


DTYPES = [np.int8, np.uint8, np.int16, np.uint32, np.int64, np.uint64, np.float16, np.float32]


@given(seeds, st.sampled_from(DTYPES), st.booleans())
def test_every_dtype_at_its_limits(seed, dtype, at_top):
    steps = np.random.default_rng(seed).binomial(100, 0.5, 80) % 60
    steps[:2] = 0, 1
    if np.issubdtype(dtype, np.integer):
        end, step = (np.iinfo(dtype).max, -1) if at_top else (np.iinfo(dtype).min, 1)
    else:
        end = float(np.finfo(dtype).max) * (1 if at_top else -1)
        step = float(np.nextafter(dtype(end), dtype(0))) - end
    values = np.array([end + step * k for k in steps.tolist()], dtype)
    density = fit(values, column_kinds="count")
    reference = fit(steps * np.sign(step), column_kinds="count")
    truth = scores(reference, steps * np.sign(step)) - np.log(float(abs(step)))
    assert_allclose(scores(density, values), truth, atol=1e-6)
    drawn = draws(density, 2000)
    assert drawn.dtype == dtype
    assert np.median([(each - end) / step for each in drawn.tolist()]) == pytest.approx(50, abs=3)
    assert max((each - end) / step for each in drawn.tolist()) < 2000


awkward_numbers = st.one_of(
    st.integers(-5, 5),
    st.integers(-(10**9), 10**9),
    st.integers(-50, 50).map(lambda k: k / 10),
    st.floats(-1e6, 1e6),
    st.floats(-1e140, 1e140),
)


@given(
    st.lists(st.tuples(awkward_numbers, st.sampled_from([1, 1, 2, 40])), min_size=1, max_size=14),
    bin_counts,
    st.sampled_from(["auto", "measurement", "categorical"]),
)
def test_any_numbers_give_finite_answers(tmp_path_factory, weighted, n_bins, kind):
    values, repeats = np.array(weighted, float).T
    density = fit(np.repeat(values, repeats.astype(int)), column_kinds=kind, n_bins=n_bins)
    assert np.isfinite(scores(density, [*values, -1e149, 0, 1e149])).all()
    assert np.isfinite(draws(density, 200)).all()
    assert len(set(density._encoder.codecs[0].state_names())) == density._circuit.n_states[0]
    path = tmp_path_factory.getbasetemp() / "awkward"
    density.save(path)
    assert_array_equal(scores(load(path), values), scores(density, values))


@given(seeds, st.sampled_from([0.01, 0.05, 0.254, 1 / 3, 2.5e-7, 12.5]), st.sampled_from([9, 300]))
def test_step_is_found_among_scattered_values(seed, step, n_values):
    steps = np.unique(np.append(np.random.default_rng(seed).integers(50_000, size=n_values), 0))
    grid = find_grid(3.7 + steps * step, np.ones(len(steps)))
    assert grid.rounded
    assert grid.step == pytest.approx(step * np.gcd.reduce(steps), rel=1e-6)


def test_step_survives_single_precision_few_digits_and_a_stray(rng):
    steps = rng.normal(600, 30, 2000).round()
    stray = np.append(steps, 600.6667)
    for values, step in [
        ((steps / 10).astype("f4"), 0.1),
        ((steps / 7).round(4), 1 / 7),
        (stray, 1),
    ]:
        values, units = np.unique(values.astype(float), return_counts=True)
        assert find_grid(values, units).step == pytest.approx(step, rel=1e-5)
    assert not find_grid(np.sort(rng.normal(size=50)), np.ones(50)).rounded


def test_kinds_are_guessed_and_can_be_overridden(rng):
    examples = {
        "rating": (rng.integers(1, 6, 600), "categorical"),
        "dose": (rng.choice([0.1, 0.25, 0.8], 600), "categorical"),
        "age": (rng.integers(18, 90, 600), "count"),
        "change": (rng.integers(-200, 200, 600).astype(float), "count"),
        "halves": (rng.poisson(150, 600) / 2, "count"),
        "normal": (rng.normal(size=600), "measurement"),
        "rounded": (rng.normal(5, 1, 600).round(1), "measurement"),
    }
    X = pd.DataFrame({name: values for name, (values, _) in examples.items()})
    kinds = {name: kind for name, (_, kind) in examples.items()}
    assert fit(X).column_kinds_ == list(kinds.values())
    chosen = {"rating": "count", "age": "measurement", "rounded": "categorical"}
    assert fit(X, column_kinds=chosen).column_kinds_ == list((kinds | chosen).values())
    with pytest.raises(ValueError, match="'normal' a date, but it holds numbers"):
        fit(X, column_kinds={"normal": "date"})


@pytest.mark.parametrize("n_bins", [2, "auto", 100])
def test_scores_compare_with_the_true_density(n_bins, rng):
    train, test = rng.normal(10, 3, (2, 5000))
    truth = stats.norm(10, 3).logpdf(test).mean()
    for digits in (9, 1):
        found = scores(fit(train.round(digits), n_bins=n_bins), test.round(digits)).mean()
        assert truth - 0.04 < found < truth + 0.005


def test_joint_density_integrates_to_one(make_density, rng):
    label = rng.integers(2, size=300)
    density = make_density().fit(np.column_stack((label, rng.normal(3 * label))))
    grid, step = np.linspace(-20, 20, 40_001, retstep=True)
    for value in (0, 1):
        heights = np.exp(density.score_samples(np.column_stack((np.full_like(grid, value), grid))))
        marginal = np.exp(density.score([[value, None]]))
        assert heights.sum() * step == pytest.approx(marginal, abs=2e-3)


@pytest.mark.parametrize("n_bins", [1, 2, "auto", 100])
def test_point_mass_does_not_depend_on_the_bins(n_bins, rng):
    values = rng.integers(1, 3000, 600) * (rng.random(600) < 0.2)
    density = fit(values, n_bins=n_bins, smoothing=0)
    assert np.exp(scores(density, [0])[0]) == pytest.approx(np.mean(values == 0), abs=0.005)


def test_point_mass_matches_across_float_widths(rng):
    values = np.append(rng.uniform(0, 50, 200), np.full(200, 9.99))
    for fitted, scored in ((np.float32, np.float64), (np.float64, np.float32)):
        density = fit(values.astype(fitted))
        assert scores(density, np.array([9.99], scored)) == scores(
            density, values[-1:].astype(fitted)
        )


def test_fraction_among_whole_numbers_counts_as_its_neighbour(make_density, rng):
    ages = rng.integers(18, 80, 1000)
    classifier = DensityClassifier(make_density()).fit(as_column(ages), ages > 50)
    assert_array_equal(*classifier.predict_proba([[20.3], [20]]))
    assert classifier.predict_proba([[20.3]])[0, 1] < 0.1


def test_wild_fractions_score_far_below_whole_pay(make_density, rng):
    pay = rng.lognormal(10, 0.5, 1000).round()
    usual, *wild = scores(make_density().fit(as_column(pay)), [np.median(pay), 1e12 + 0.37, -5.37])
    assert max(wild) < usual - 8


def test_count_past_the_largest_informs_as_the_largest(make_density, rng):
    counts = rng.poisson(3, 1000)
    top = counts.max()
    classifier = DensityClassifier(make_density()).fit(as_column(counts), counts >= 6)
    assert_array_equal(*classifier.predict_proba([[top + 1], [top]]))
    assert classifier.predict_proba([[top + 1]])[0, 1] > 0.5
    density = make_density().fit(as_column(counts))
    assert (np.diff(scores(density, [top, top + 1, top + 2, 1_000_000])) < 0).all()
    assert np.exp(scores(density, np.arange(-5000, 5000))).sum() == pytest.approx(1, abs=1e-3)


def test_count_in_a_gap_can_be_given(make_density, rng):
    counts = rng.choice([0, 1, 2, 3, 4, 5, 8], 500)
    density = make_density().fit(pd.DataFrame({"n": counts, "many": counts > 3}))
    assert density.query("many", given={"n": 6}).probabilities[1] > 0.8
    assert set(density.sample(5, given={"n": 6}).n) == {6}
    with pytest.raises(ValueError, match="probability 0"):
        make_density(column_kinds="categorical").fit(as_column(counts)).sample(given={0: 6})


def test_nanoseconds_as_integers_are_numbers(rng):
    times = 17 * 10**17 + rng.integers(3 * 10**16, size=600)
    late = times > np.median(times)
    whole, floats = (
        cross_val_score(DensityClassifier(RPTDensity()), as_column(each), late).mean()
        for each in (times, times.astype(float))
    )
    assert whole == pytest.approx(floats, abs=0.01) and whole > 0.93


@pytest.mark.parametrize("values", [1.7e9 + np.arange(1000) / 1000, 17 * 10**11 + np.arange(1000)])
def test_offset_costs_no_bins(values):
    assert len(fit(values).categories_[0]) == len(fit(np.arange(1000)).categories_[0]) > 10


def test_samples_stay_out_of_a_gap(make_density, rng):
    values = np.append(rng.normal(0, 1, 507), rng.normal(100, 1, 493))
    assert np.mean(np.abs(draws(make_density().fit(as_column(values))) - 50) < 40) < 1e-3


def test_one_outlier_does_not_make_the_gap_plausible(make_density, rng):
    real = rng.normal(37, 0.5, 999)
    largest, *odd = scores(make_density().fit(as_column([*real, 9999])), [real.max(), 5000, 0])
    assert max(odd) < largest - 10


def test_small_far_class_is_found(make_density, rng):
    is_rare = np.arange(2000) % 100 == 0
    X = as_column(rng.normal(50 * is_rare))
    classifier = DensityClassifier(make_density()).fit(X[:1000], is_rare[:1000])
    assert_array_equal(classifier.predict(X[1000:]), is_rare[1000:])


def test_folds_agree_on_doses_of_which_one_is_rare(make_density, rng):
    doses = np.append(rng.integers(1, 8, 399), 8) / 1000
    assert_allclose(
        cross_val_score(make_density(), as_column(doses), cv=FOLDS), np.log(1000 / 7), atol=0.2
    )


@pytest.mark.parametrize("step", [1, 1000, 0.01])
def test_search_over_kinds_is_not_won_by_the_charge_for_unseen_values(make_density, rng, step):
    incomes = as_column(rng.lognormal(10, 0.5, 600).round() * step)
    kinds = ["categorical", "count"] + ["identifier"] * (step >= 1)
    search = GridSearchCV(make_density(), {"column_kinds": kinds}, cv=FOLDS, error_score="raise")
    assert search.fit(incomes).best_params_ == {"column_kinds": "count"}


@pytest.mark.parametrize(
    "grid",
    [
        {"n_bins": [1, 4, 30, 255]},
        {"max_categories": [2, 8, 64]},
        {"column_kinds": ["categorical", "count", "measurement"]},
    ],
    ids=str,
)
@pytest.mark.parametrize("n_values", [12, 300])
def test_no_setting_beats_the_truth(grid, n_values, rng):
    values = as_column(rng.integers(n_values, size=2000) / 100)
    search = GridSearchCV(TreeMixtureDensity(strategy="chow_liu"), grid, cv=FOLDS).fit(values)
    truth = -np.log(n_values / 100)
    assert truth - 0.05 < search.best_score_ < truth + 0.002


def test_samples_have_the_form_of_the_data(make_density, rng):
    prices = rng.uniform(1, 500, 12).round(2)
    codes = rng.choice(10**6, 300, replace=False)
    X = pd.DataFrame(
        {
            "listed": rng.choice(prices, 2000),
            "cents": rng.lognormal(3, 1, 2000).round(2),
            "zeros": rng.lognormal(size=2000) * (rng.random(2000) > 0.08),
            "code": rng.choice(codes, 2000),
            "share": rng.beta(3, 1.5, 2000),
            "loss": -rng.lognormal(size=2000),
            "one": 1,
            "half": (65504 - 32 * rng.geometric(0.02, 2000) + 32).astype(np.float16),
        }
    )
    drawn = make_density().fit(X).sample(20_000, 0)
    assert drawn.listed.isin(prices).all()
    assert (drawn.cents == drawn.cents.round(2)).all() and drawn.cents.min() > 0
    assert np.mean(drawn.zeros == 0) == pytest.approx(0.08, abs=0.02)
    common_codes = X.code.value_counts().loc[lambda counts: counts >= 5].index
    assert drawn.code.isin(common_codes).mean() == pytest.approx(
        X.code.isin(common_codes).mean(), abs=0.02
    )
    assert drawn.share.between(0, 1).all()
    assert drawn.loss.max() < 0
    assert set(drawn.one) == {1}
    assert np.isfinite(drawn.half).all()


def test_draws_from_a_tail_do_not_wrap_round():
    values = np.arange(200, 256, dtype=np.uint8)
    for X in (as_column(values), pd.DataFrame({"x": values}), pl.DataFrame({"x": values})):
        drawn = draws(TreeMixtureDensity(strategy="chow_liu").fit(X))
        assert drawn.dtype == np.uint8
        assert np.mean(drawn < 100) < 1e-3


def test_tail_has_bins_of_its_own(make_density, rng):
    carat = rng.lognormal(-0.4, 0.55, 20_000).round(2).clip(0.2, 5)
    X = pd.DataFrame(
        {"carat": carat, "price": (4000 * carat**1.7 * rng.lognormal(0, 0.2, 20_000)).round()}
    )
    density = make_density().fit(X)
    answers = [density.query("price", given={"carat": size}) for size in (1.6, 2.0, 2.5, 50)]
    means = [answer.labels[0] @ answer.probabilities for answer in answers]
    assert means[0] < means[1] < means[2] <= means[3]


def test_neighbouring_bins_make_many_bins_cheap(make_density, rng, monkeypatch):
    train, test = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], (2, 400))
    few, many = (make_density(n_bins=k).fit(train).score(test) for k in (10, 30))
    assert many > few - 0.2
    monkeypatch.setattr("skdensity_trees._columns.encoder.Encoder.n_bins", None)
    assert many > make_density(n_bins=30).fit(train).score(test) + 0.03


@pytest.mark.parametrize("strategy", ["chow_liu", "bagging", "em"])
def test_edges_between_many_columns_of_few_rows_are_doubted(strategy, rng):
    train, test = rng.normal(size=(25, 300)), rng.normal(size=(500, 300))
    independent = RPTDensity(max_parents=0, max_depth=0).fit(train).score(test)
    trees = TreeMixtureDensity(strategy=strategy, random_state=0).fit(train)
    assert trees.score(test) > independent - 0.15 * 300
