"""`numeric_model`, as a user meets it."""

import pickle
from functools import partial
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from scipy.special import logsumexp
from sklearn.datasets import load_wine
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import KFold, cross_val_score

from skdensity_trees import (
    DensityClassifier,
    DensityImputer,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
    load,
    plotting,
)
from skdensity_trees._runtime import parallel

from ..helpers import edges_of, rows_with_contexts, with_missing

ChowLiu = partial(TreeMixtureDensity, strategy="chow_liu", numeric_model="gaussian")


@pytest.fixture
def make_gaussian(make_density):
    return partial(make_density, numeric_model="gaussian")


def make_parcels(n_rows, seed=0):
    """The price follows the weight and the service; many parcels have no insurance."""
    rng = np.random.default_rng(seed)
    service, weight = rng.choice(["post", "express"], n_rows), rng.lognormal(1, 0.5, n_rows)
    sent = pd.Timestamp("2024-03-01") + pd.to_timedelta(rng.integers(10**7, size=n_rows), "s")
    price = 4 * weight * np.where(service == "express", 2, 1) * rng.lognormal(0, 0.03, n_rows)
    return pd.DataFrame(
        {
            "service": service,
            "weight": weight.round(2),
            "price": price.round(2),
            "insured": rng.integers(20, 200, n_rows) * (rng.random(n_rows) < 0.6),
            "sent": sent,
            "arrived": sent + pd.to_timedelta(rng.integers(3600, 9000, n_rows), "s"),
        }
    )


def tree_covariance(parents, correlation):
    weights = np.zeros((len(parents),) * 2)
    weights[np.arange(1, len(parents)), parents[1:]] = correlation
    spread = np.linalg.inv(np.eye(len(parents)) - weights)
    return spread @ np.diag([1, *[1 - correlation**2] * (len(parents) - 1)]) @ spread.T


def test_a_tree_of_maximum_likelihood_has_the_covariance_of_its_edges(rng):
    parents = [-1, 0, 0, 1, 3, 2]
    X = rng.multivariate_normal(np.arange(6), tree_covariance(parents, 0.7), 3000)
    tree = ChowLiu(smoothing=0).fit(X)
    assert edges_of(tree.trees_[0]) == edges_of(parents)
    covariance, precision = np.cov(X.T, bias=True), np.zeros((6, 6))
    for pair in map(list, edges_of(parents)):
        precision[np.ix_(pair, pair)] += np.linalg.inv(covariance[np.ix_(pair, pair)])
        precision[pair, pair] -= 1 / covariance[pair, pair]
    covariance = np.linalg.inv(precision + np.diag(1 / np.diag(covariance)))
    for seen in ([0, 1, 2, 3, 4, 5], [0, 4], [5]):
        rows = np.where(np.isin(range(6), seen), X[:50], np.nan)
        truth = stats.multivariate_normal(X.mean(axis=0)[seen], covariance[np.ix_(seen, seen)])
        assert_allclose(tree.score_samples(rows), truth.logpdf(X[:50, seen]), atol=1e-6)

    slope = covariance[0, 4] / covariance[4, 4]
    mean = X[:, 0].mean() + slope * (4.5 - X[:, 4].mean())
    truth = stats.norm(mean, np.sqrt(covariance[0, 0] - slope * covariance[0, 4]))
    found = tree.query(0, given={4: 4.5}).probabilities
    assert_allclose(found, np.diff(truth.cdf(tree.bin_edges_[0])), atol=1e-7)
    assert_allclose(tree.impute([[np.nan] * 4 + [4.5, np.nan]])[0][0], mean, atol=1e-3)
    assert stats.kstest(tree.sample(5000, 0, given={4: 4.5})[:, 0], truth.cdf).pvalue > 1e-3
    # Bins hide a little of the information that the numbers share.
    assert 0.9 < tree.information_gain(0)[1] / (np.log(1 - 0.7**2) / -2) < 1.0


@pytest.mark.parametrize("missing_share", [0.0, 0.25])
def test_em_recovers_a_mixture_of_gaussian_trees(rng, missing_share):
    trees, means = ([-1, 0, 1, 2, 3], [-1, 0, 0, 0, 0]), (np.zeros(5), [2, -2, 2, -2, 0])
    parts = [
        stats.multivariate_normal(m, tree_covariance(t, 0.8))
        for m, t in zip(means, trees, strict=True)
    ]
    X, fresh = (np.vstack([parts[0].rvs(1200, rng), parts[1].rvs(2800, rng)]) for _ in range(2))
    mixture = TreeMixtureDensity(2, random_state=0).fit(with_missing(rng, X, missing_share))
    order = np.argsort(mixture.weights_)
    assert mixture.numeric_model_ == "gaussian"
    assert_allclose(mixture.weights_[order], [0.3, 0.7], atol=0.02)
    assert list(map(edges_of, mixture.trees_[order])) == list(map(edges_of, trees))
    truth = logsumexp([part.logpdf(fresh) for part in parts], 0, [[0.3], [0.7]]).mean()
    assert truth - 0.1 < mixture.score(fresh) < truth + 0.01


def test_numbers_are_not_biased_by_going_missing_because_of_others(make_gaussian, rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.9], [0.9, 1]], 4000)
    X[(X[:, 0] > 0) & (rng.random(4000) < 0.8), 1] = np.nan
    assert np.nanmean(X[:, 1]) < -0.4
    assert abs(make_gaussian().fit(X).sample(20_000, 0)[:, 1].mean()) < 0.08


def test_a_column_that_is_mostly_missing_keeps_its_spread(make_gaussian, rng):
    X = rng.normal(size=(200, 1)) + rng.normal(size=(200, 10))
    X[30:, :3] = np.nan
    spread = stats.iqr(make_gaussian().fit(X).sample(5000, 0), axis=0, scale="normal")
    assert_allclose(spread, np.sqrt(2), rtol=0.5)


def test_maps_labels_and_point_masses_integrate_to_one(make_gaussian, rng):
    label, size = rng.integers(2, size=600), rng.lognormal(1.5, 0.4, 600)
    count = np.round(2 * size + 5 * label + rng.normal(0, 1.5, 600)) * (rng.random(600) < 0.7)
    X = np.column_stack((label, size, np.where(rng.random(600) < 0.1, np.nan, count)))
    density = make_gaussian(handle_missing="category", column_kinds={2: "count"}).fit(X)
    ends = np.sinh(np.linspace(-10, 10, 601)) * 0.3 + 4.5
    counts = np.append(np.arange(-60, 140), np.nan)
    grid = np.meshgrid([0, 1], (ends[1:] + ends[:-1]) / 2, counts, indexing="ij")
    densities = np.exp(density.score_samples(np.reshape(grid, (3, -1)).T)).reshape(grid[0].shape)
    assert_allclose(np.einsum("lsc,s->", densities, np.diff(ends)), 1, atol=0.002)


def test_a_marginal_of_rounded_numbers_is_near_the_sum_of_its_completions(make_gaussian, rng):
    X = (rng.normal(0, 8, (1500, 1)) + rng.normal(0, 1, (1500, 3))).round()
    density, errors = make_gaussian(column_kinds="count").fit(X), []
    for column in range(3):
        completions = np.repeat(X[:40], 161, axis=0)
        completions[:, column] = np.tile(np.arange(-80, 81), 40)
        sums = logsumexp(density.score_samples(completions).reshape(40, -1), axis=1)
        errors.append(
            sums - density.score_samples(np.where(np.arange(3) == column, np.nan, X[:40]))
        )
    assert np.abs(errors).mean() < 0.02


@pytest.mark.parametrize("rounded", [False, True])
def test_repeated_values_never_score_above_certainty(rng, rounded):
    X = rng.normal(size=(2000, 2)) * (rng.random((2000, 1)) < 0.5)
    density = EnsembleDensity(n_estimators=12, numeric_model="gaussian", random_state=0)
    density.fit(X.round(3) if rounded else X)
    log_widths = sum(codec.grid.log_width for codec in density._encoder.codecs)
    assert 0.3 < np.exp(density.score([[0.0, 0.0]]) + log_widths) < 0.55


def awkward_tables():
    rng = np.random.default_rng(0)
    a, b, c = rng.normal(size=(3, 300))
    yield "constant", np.column_stack((a, a + 0.1 * b, np.full(300, 2.5)))
    yield "duplicated", np.column_stack((a, a, b))
    yield "collinear", np.column_stack((a, b, a - 3 * b, c))
    yield (
        "collinear and rounded",
        np.column_stack((a.round(2), b.round(2), a.round(2) + b.round(2))),
    )
    yield "wide", rng.normal(size=(30, 1)) + 0.5 * rng.normal(size=(30, 60))
    yield "very wide", rng.normal(size=(30, 1)) + 0.5 * rng.normal(size=(30, 230))
    yield "outlier", np.column_stack((np.append(1e15, a[1:]), a + 0.1 * b, c))


@pytest.mark.parametrize("X", dict(awkward_tables()).values(), ids=dict(awkward_tables()))
def test_awkward_tables_score_sensibly(make_gaussian, X):
    train, test = np.split(X, [2 * len(X) // 3])
    density = make_gaussian().fit(train)
    independent = RPTDensity(max_parents=0, max_depth=0).fit(train)
    scores, far = (
        density.score_samples(test),
        density.score_samples(test + 1e9 * np.eye(*test.shape)),
    )
    assert np.isfinite([scores, far]).all()
    assert scores.mean() > independent.score(test)
    assert -100 * X.shape[1] < far[0] < np.median(scores) - 10
    assert np.isfinite(density.sample(50, 0)).all()
    assert np.isfinite(density.impute(with_missing(np.random.default_rng(0), test, 0.3))).all()


@pytest.mark.parametrize("n_rows", [1, 2, 3, 6])
def test_a_few_rows_fit(make_gaussian, rng, n_rows):
    X = rng.normal(size=(n_rows + 5, 3))
    density = make_gaussian(column_kinds="measurement").fit(X[:n_rows])
    assert np.isfinite(density.score_samples(X)).all()


def test_units_and_offsets_move_every_score_alike(make_gaussian):
    X, fresh = (make_parcels(n, n)[["weight", "price"]].to_numpy() for n in (400, 50))
    plain = make_gaussian().fit(X).score_samples(fresh)
    moved = (
        make_gaussian()
        .fit(X * [100, 0.5] + [7, -300])
        .score_samples(fresh * [100, 0.5] + [7, -300])
    )
    assert_allclose(moved, plain - np.log(50), atol=1e-4)


def test_a_weight_is_as_many_copies(make_gaussian, rng):
    X, counts = make_parcels(200), rng.integers(1, 4, 200)
    weighted, copied = (
        make_gaussian().fit(X, sample_weight=counts),
        make_gaussian().fit(X.loc[X.index.repeat(counts)]),
    )
    assert_allclose(weighted.score_samples(X), copied.score_samples(X), atol=1e-6)


def test_a_heavy_row_is_one_observation(rng):
    X, fresh = rng.normal(size=(2, 400, 4)) @ rng.normal(size=(4, 4))
    weights = np.append(np.full(4, 25.0), np.ones(396))
    density = EnsembleDensity(n_estimators=12, numeric_model="gaussian", random_state=0)
    scores = density.fit(X, sample_weight=weights).score_samples(np.vstack((X[:4], fresh)))
    assert scores[:4].mean() < scores[4:].mean() + 5


def test_weights_shape_the_distribution(make_gaussian, rng):
    X = rng.multivariate_normal([0, 0], [[1, 0.8], [0.8, 1]], 3000)
    density = make_gaussian().fit(X, sample_weight=np.exp(X[:, 0] / 2))
    assert_allclose(density.sample(20_000, 0).mean(axis=0), [0.5, 0.4], atol=0.08)


@pytest.fixture(scope="module")
def parcels():
    return make_parcels(2000)


@pytest.fixture(
    scope="module", params=[TreeMixtureDensity, partial(EnsembleDensity, n_estimators=8)]
)
def fitted(request, parcels):
    return request.param(random_state=0).fit(with_missing(np.random.default_rng(0), parcels, 0.03))


def test_samples_keep_their_form_and_their_relations(fitted, parcels):
    drawn = fitted.sample(4000, 0)
    assert fitted.numeric_model_ == "gaussian"
    assert drawn.sent.dtype == parcels.sent.dtype
    assert_array_equal(drawn.price, drawn.price.round(2))
    assert (drawn.arrived < drawn.sent).mean() < 0.02
    assert_allclose((drawn.insured == 0).mean(), 0.4, atol=0.05)
    assert drawn.insured.min() >= 0
    rate = drawn.price / drawn.weight / np.where(drawn.service == "express", 8, 4)
    assert np.quantile(abs(rate - 1), 0.9) < 0.1


def test_given_uses_the_number_and_not_its_bin(fitted):
    medians = [
        fitted.sample(3000, 0, given={"weight": weight, "service": "post"}).price.median()
        for weight in (3.0, 3.05, 3.1)
    ]
    assert_allclose(medians, [12.0, 12.2, 12.4], atol=0.12)
    assert_allclose(np.diff(medians), 0.2, atol=0.08)
    assert fitted.query("service", given={"weight": 3.0, "price": 24.0}).probabilities[0] > 0.99


def test_a_far_number_informs_as_the_largest_do(make_gaussian, rng):
    X = rng.normal(size=(1000, 1)) + 0.2 * rng.normal(size=(1000, 2))
    density = make_gaussian().fit(np.column_stack((X, X[:, 0] > 0.5)))
    for size in (4.0, 10.0, 1e9):
        assert density.query(2, given={0: size}).probabilities[1] > 0.8
        assert density.query(2, given={0: -size}).probabilities[0] > 0.8
        assert 1.5 < density.impute(np.array([[size, np.nan, 1]]))[0, 1] < 4 * np.ptp(X)


def test_filled_numbers_are_conditional_medians(fitted):
    fresh = make_parcels(300, seed=1)
    filled = fitted.impute(
        fresh.assign(price=np.nan, arrived=fresh.arrived.where(fresh.index % 2 > 0))
    )
    assert abs(filled.price / fresh.price - 1).mean() < 0.035
    assert abs(filled.arrived - fresh.arrived)[::2].mean() < pd.Timedelta(minutes=30)
    row = fresh[:1].assign(price=np.nan)
    drawn = fitted.impute(row.loc[row.index.repeat(5000)], "sample", 0)
    assert_allclose(fitted.impute(row).price, drawn.price.median(), rtol=0.005)


def test_a_state_of_being_missing_is_scored_sampled_and_filled(make_gaussian, parcels):
    X = parcels[["service", "weight", "price"]][:800]
    holed = X.assign(price=X.price.mask(X.index % 4 == 0))
    density = make_gaussian(handle_missing="category").fit(holed)
    assert_allclose(density.sample(5000, 0).price.isna().mean(), 0.25, atol=0.03)
    assert_allclose(density.query("price").probabilities[-1], 0.25, atol=0.02)
    assert_allclose(density.query(["price", "weight"]).probabilities[-1].sum(), 0.25, atol=0.02)
    assert density.sample(5, 0, given={"price": None}).price.isna().all()
    for method in ("mode", "sample"):
        assert abs(density.impute(holed, method, 0).price / X.price - 1)[::4].mean() < 0.1


def test_joint_imputation_takes_the_likeliest_label_with_its_numbers():
    X = make_parcels(800)[["service", "weight", "price"]]
    tree = ChowLiu().fit(X)
    assert_array_equal(tree.impute(X.assign(service=None), "joint").service, X.service)
    assert abs(tree.impute(X.assign(price=np.nan), "joint").price / X.price - 1).mean() < 0.04


def test_a_number_is_filled_whether_its_branch_has_a_factor_or_bins(rng):
    labels = rows_with_contexts(rng, 3000, [2, 3, 3, 3, 3])
    numbers = labels[:, :1] * (rng.normal(5, 1, (3000, 1)) + rng.normal(0, 0.1, (3000, 2)))
    X = np.hstack((numbers, labels))
    density = RPTDensity(numeric_model="gaussian", max_parents=1, random_state=0).fit(X)
    assert len(density._circuit.leaves) == 2
    for method in ("mode", "joint", "sample"):
        filled = density.impute(X * [1, np.nan, 1, 1, 1, 1, 1], method, 0)
        assert abs(filled - X)[:, 1].mean() < 0.1


def test_past_its_limits_gaussian_is_refused_and_auto_is_bins(parcels, monkeypatch):
    monkeypatch.setattr("skdensity_trees._estimators.training.MAX_NUMBERS", 1000)
    assert TreeMixtureDensity(2).fit(parcels[:300]).numeric_model_ == "bins"
    with pytest.raises(ValueError, match="at most 1,000 numbers, and X has 1,500"):
        ChowLiu().fit(parcels[:300])
    monkeypatch.setattr("skdensity_trees._learners.gaussian_form.MAX_GAUSSIAN_COLUMNS", 4)
    with pytest.raises(ValueError, match="at most 4 columns of numbers, and X has 5"):
        ChowLiu().fit(parcels[:100])


def test_a_model_is_the_same_saved_pickled_or_on_more_workers(make_gaussian, tmp_path, monkeypatch):
    X = with_missing(np.random.default_rng(0), make_parcels(2200), 0.05)
    density = make_gaussian().fit(X)
    density.save(tmp_path / "model")
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)
    for other in (
        load(tmp_path / "model"),
        pickle.loads(pickle.dumps(density)),
        make_gaussian(n_jobs=2).fit(X),
    ):
        assert other.numeric_model_ == "gaussian"
        assert_array_equal(other.score_samples(X), density.score_samples(X))
        assert other.sample(20, 0).equals(density.sample(20, 0))


def test_held_out_rows_choose_bins_where_numbers_are_no_ellipse(rng):
    tiles = rng.integers(8, size=(3000, 1))
    X = np.hstack((tiles, 3 * tiles % 8, 5 * tiles % 8)) + rng.random((3000, 3))
    assert TreeMixtureDensity(1, random_state=0).fit(X).numeric_model_ == "bins"
    assert TreeMixtureDensity(1, numeric_model="gaussian").fit(X).numeric_model_ == "gaussian"


def test_lucky_parents_among_many_columns_do_not_fool_the_search(rng):
    train, test = rng.normal(size=(2, 30, 300))
    mixture = TreeMixtureDensity(random_state=0).fit(train)
    assert mixture.score(test) > stats.norm.logpdf(test).sum(axis=1).mean() - 0.1 * 300


def test_only_em_and_the_ensemble_take_gaussians_unasked(make_density, parcels):
    density = make_density().fit(parcels[:400])
    chooses = isinstance(density, EnsembleDensity) or getattr(density, "strategy", "") == "em"
    assert density.numeric_model_ == ("gaussian" if chooses else "bins")
    assert make_density(numeric_model="bins").fit(parcels[:400]).numeric_model_ == "bins"
    with pytest.raises(ValueError, match="numeric_model must be one of"):
        make_density(numeric_model="normal").fit(parcels)


def test_a_table_of_labels_is_the_same_under_every_numeric_model(make_density, weather):
    models = [
        make_density(numeric_model=each).fit(weather) for each in ("bins", "auto", "gaussian")
    ]
    for model in models[1:]:
        assert model.numeric_model_ == "bins"
        assert_array_equal(model.score_samples(weather), models[0].score_samples(weather))


def test_an_ensemble_sets_its_members_numeric_model_unless_it_is_auto(parcels):
    def fit(member, asked):
        members = [RPTDensity(), RPTDensity(numeric_model=member)]
        return EnsembleDensity(members, numeric_model=asked, random_state=0).fit(parcels[:400])

    assert fit("gaussian", "auto").weights_[1] > 0.9
    assert fit("gaussian", "bins").numeric_model_ == fit("auto", "auto").numeric_model_ == "bins"
    assert fit("bins", "gaussian").numeric_model_ == "gaussian"


def test_an_rpt_splits_on_a_label_that_changes_how_numbers_relate(rng):
    sign, x = rng.choice([-1, 1], 3000), rng.normal(size=3000)
    X = np.column_stack((sign, x + sign, sign * x + 0.1 * rng.normal(size=3000)))
    density = RPTDensity(numeric_model="gaussian", max_parents=1, random_state=0).fit(X[:2000])
    truth = -np.log(2) - stats.norm.entropy() - stats.norm.entropy(scale=0.1)
    assert_allclose(density.score(X[2000:]), truth, atol=0.1)


def test_the_classifier_and_the_imputer_use_relations_that_bins_miss(rng):
    X = rng.normal(size=(1200, 4))
    y = rng.integers(2, size=1200)
    X[:, 3] = X[:, :3].sum(axis=1) + 0.3 * y + 0.05 * X[:, 3]
    for strategy in ("per_class", "joint"):
        classifier = DensityClassifier(strategy=strategy).fit(X[:300], y[:300])
        assert classifier.score(X[300:], y[300:]) > 0.97
        drawn = classifier.sample(500, 0, y=1)
        assert_allclose(np.median(drawn @ [-1, -1, -1, 1]), 0.3, atol=0.04)
    filled = DensityImputer().fit(X[:300]).transform(X * [1, 1, 1, np.nan])
    assert abs(filled - X)[:, 3].max() < 0.6  # also where the sum lies beyond every training row


def test_wine_is_likelier_than_under_a_gaussian_mixture():
    X, folds = load_wine().data, KFold(3, shuffle=True, random_state=0)
    peers = [GaussianMixture(size, reg_covar=1e-3, random_state=0) for size in (1, 2, 3)]
    best = max(cross_val_score(peer, X, cv=folds).mean() for peer in peers)
    assert cross_val_score(TreeMixtureDensity(random_state=0), X, cv=folds).mean() > best


def test_exports_show_gaussian_links_or_name_the_parameter(parcels):
    tree, rpt = ChowLiu().fit(parcels), RPTDensity(numeric_model="gaussian").fit(parcels)
    with_pgmpy = [partial(plotting.to_pgmpy, tree)] if find_spec("pgmpy") else []
    for export in (rpt.to_rpt, *with_pgmpy):
        with pytest.raises(ValueError, match="numeric_model='bins'"):
            export()
    graph = plotting.to_networkx(tree)
    assert graph.edges["weight", "price"]["information"] > 2
    assert graph.has_edge("service", "price")
    assert graph.has_edge("sent", "arrived")
    assert tree.edge_counts_[4, 5] == 1
    assert "N(price |" in plotting.export_text(rpt)
    assert "arrived" in plotting.export_text(tree)
