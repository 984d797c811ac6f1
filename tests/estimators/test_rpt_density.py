"""`RPTDensity` on tables whose structure is known."""

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.exceptions import NotFittedError

from skdensity_trees import DensityClassifier, EnsembleDensity, RPTDensity, load, rpt
from skdensity_trees._circuit.networks import networks_of
from skdensity_trees._learners import defaults
from skdensity_trees._runtime import parallel

from ..helpers import all_rows, all_states, related_rows, rows_with_contexts, with_missing


def fit(X, **parameters):
    return RPTDensity(**{"random_state": 0} | parameters).fit(X)


def walk(node, above=()):
    """Each node, with the Splits on the way to it."""
    yield node, above
    above = (*above, node) if isinstance(node, rpt.Split) else above
    for child in dict.fromkeys(node.children):
        yield from walk(child, above)


def splits(density):
    return [(node, above) for node, above in walk(density.to_rpt()) if isinstance(node, rpt.Split)]


def families(density):
    return [node.axes for node, _ in walk(density.to_rpt()) if isinstance(node, rpt.Potential)]


def depth(density):
    return max(len(above) for _, above in walk(density.to_rpt()))


def table(density):
    shape = [len(labels) for labels in density.categories_]
    return np.exp(density.score_samples(all_rows(density))).reshape(shape)


def noisy(rng, bits, share=0.1):
    return bits ^ (rng.random(len(bits)) < share)


@pytest.fixture(scope="module")
def X():
    return rows_with_contexts(np.random.default_rng(0), 4000, [6, 3, 4, 2, 5])


@pytest.mark.parametrize("smoothing", ["auto", 0, 3])
@pytest.mark.parametrize("missing_share", [0, 0.15])
@pytest.mark.parametrize("splitter", ["best", "random"])
def test_grouped_and_nested_splits_sum_to_one(X, splitter, missing_share, smoothing):
    X = with_missing(np.random.default_rng(0), X, missing_share)
    density = fit(X, max_parents=1, splitter=splitter, smoothing=smoothing)
    found = splits(density)
    assert any(len(states) > 1 for node, _ in found for states in node.branches().values())
    assert any(node.variable in [outer.variable for outer in above] for node, above in found)
    joint = table(density)
    assert joint.sum() == pytest.approx(1, abs=1e-12)
    assert smoothing == 0 or joint.min() > 0

    column = found[0][0].variable
    rows = np.array(all_rows(density), float)
    rows[:, column] = np.nan
    truth = np.broadcast_to(joint.sum(axis=column, keepdims=True), joint.shape)
    assert_allclose(np.exp(density.score_samples(rows)), truth.ravel())
    assert_allclose(density.to_rpt().to_table(), joint)


@pytest.mark.parametrize("seed", range(40))
def test_any_small_table_and_settings_sum_to_one(seed):
    rng = np.random.default_rng(seed)
    n_states = rng.integers(1, 7, rng.integers(2, 6))
    X = rows_with_contexts(rng, rng.choice([4, 30, 400]), n_states)
    X = np.vstack((X[:1], with_missing(rng, X, rng.choice([0, 0.1, 0.6]))))
    density = RPTDensity(
        rng.choice([0, 1e-3]),
        max_parents=int(rng.choice([0, 1, 2, 8])),
        splitter=["best", "random"][seed % 2],
        smoothing=["auto", 0, 0.5][seed % 3],
        min_samples_leaf=rng.choice([1, 5]),
        categories=[range(size + 1) for size in n_states],
        random_state=seed,
    ).fit(X, sample_weight=rng.exponential(size=len(X)))
    assert table(density).sum() == pytest.approx(1, abs=1e-12)
    assert not np.isnan(density.score_samples(X)).any()
    assert np.isfinite(density.score_samples(density.sample(50, 0))).all()


def test_many_states():
    X = rows_with_contexts(np.random.default_rng(0), 5000, [3, 255, 40])
    X = np.char.add("label ", X.astype(str))
    density = fit(X, max_categories=255)
    assert table(density).shape == (3, 255, 40)
    assert table(density).sum() == pytest.approx(1)
    assert density.score(X) > fit(X, delta=1, max_categories=255).score(X) + 1


def test_no_smoothing_gives_the_frequencies():
    counts = np.array([[300, 0, 100], [0, 500, 100]])
    X = np.repeat(all_states(counts.shape).T, counts.ravel(), axis=0)
    assert_allclose(table(fit(X, smoothing=0)), counts / 1000)


def test_independent_groups_share_no_factor():
    rng = np.random.default_rng(0)
    X = np.hstack([rows_with_contexts(rng, 4000, [2, 3, 3, 3]) for _ in range(3)])
    order = rng.permutation(12)
    density = fit(X[:, order], delta=2e-3, max_parents=1)
    scopes = families(density) + [node.variables for node, _ in splits(density)]
    assert all(len(set(order[list(scope)] // 4)) == 1 for scope in scopes)
    assert {order[node.variable] // 4 for node, _ in splits(density)} == {0, 1, 2}


def test_structure_that_depends_on_a_context():
    rng = np.random.default_rng(0)
    context, b, c = rng.random((3, 6000)) < 0.5
    b, c = noisy(rng, context, 0.25), noisy(rng, context, 0.25)
    copies = [noisy(rng, np.where(context, *pair)) for pair in ((b, c), (c, b))]
    X = pd.DataFrame(np.column_stack([b, c, context, *copies]), columns=list("bcxde"))
    (root, _), *deeper = splits(fit(X, delta=5e-3, max_parents=1))
    assert root.variable == "x"
    assert not deeper
    for branch, truth in zip(root.children, ({"cd", "be"}, {"bd", "ce"}), strict=True):
        tables = [node for node, _ in walk(branch) if isinstance(node, rpt.Potential)]
        assert {"".join(sorted(node.axes)) for node in tables if len(node.axes) > 1} == truth


@pytest.mark.parametrize("seed", range(4))
def test_family_of_several_independent_parents(seed):
    rng = np.random.default_rng(seed)
    parents = rng.random((3, 6000)) < 0.5
    X = np.column_stack([*parents, noisy(rng, parents.sum(axis=0) >= 2)])
    majority = np.indices((2, 2, 2)).sum(axis=0) >= 2
    truth = np.where(np.stack((~majority, majority), axis=-1), 0.9, 0.1) / 8
    density = fit(X, max_depth=0)
    assert {0, 1, 2, 3} in map(set, families(density))
    assert_allclose(table(density), truth, atol=0.012)
    assert np.abs(table(fit(X, max_depth=0, max_parents=1)) - truth).max() > 0.02


@pytest.mark.parametrize("seed", range(3))
def test_a_ladder_of_effects_with_independent_causes(seed):
    rng = np.random.default_rng(seed)
    causes = rng.random((6, 5000)) < 0.5
    effects = [noisy(rng, causes[k] | causes[(k + 1) % 6]) for k in range(6)]
    density = fit(np.column_stack([*causes, *effects]), delta=1e-3)
    found = [(set(parents), own) for *parents, own in families(density)]
    # Two causes may look linked by chance.
    assert sum(({k, (k + 1) % 6}, 6 + k) in found for k in range(6)) >= 5
    joint = table(density)
    assert_allclose(density.to_rpt().to_table(), joint)
    asked = joint[:, :, :, :, :, :, 1, :, 0].sum(axis=(1, 2, 4, 5, 6, 7, 8, 9))
    assert_allclose(density.query([0, 3], {6: True, 8: False}).probabilities, asked / asked.sum())


@pytest.mark.parametrize(("n_states", "n_noise"), [(2, 10), (3, 10), (2, 80)])
@pytest.mark.parametrize("missing_share", [0, 0.02])
@pytest.mark.parametrize("delta", ["auto", 1e-2])
def test_an_exclusive_or_among_noise(rng, n_states, n_noise, missing_share, delta):
    X = rng.integers(n_states, size=(2000, n_noise + 3))
    X[:, 7] = (X[:, 2] + X[:, 5]) % n_states
    density = fit(with_missing(rng, X[:1000], missing_share), delta=delta)
    filled = density.impute(np.where(np.arange(n_noise + 3) == 7, np.nan, X[1000:]))
    assert_array_equal(filled, X[1000:])
    assert density.score(X[1000:]) > -(n_noise + 2.5) * np.log(n_states)


@pytest.mark.parametrize("make", [EnsembleDensity, DensityClassifier])
def test_the_ensemble_and_the_classifier_search_too(rng, make):
    X = rng.integers(2, size=(4000, 24))
    X[:, 0] = X[:, 1] ^ X[:, 2] ^ X[:, 3] if make is DensityClassifier else X[:, 1] ^ X[:, 2]
    if make is DensityClassifier:
        assert make().fit(X[:2000, 1:], X[:2000, 0]).score(X[2000:, 1:], X[2000:, 0]) > 0.99
    else:
        density = make(n_estimators=4, random_state=0).fit(X[:2000])
        assert density.score(X[2000:]) > -23.2 * np.log(2)


def test_the_cap_holds_on_a_dense_table_and_costs_likelihood(rng, tmp_path):
    X = (rng.normal(size=(12_000, 6)) @ rng.normal(size=(6, 24)) + rng.normal(size=24) > 0) * 1
    scores, largest = [], []
    for cap in (4, 16, 64, 2048):
        fit(X[:8000], max_clique_size=cap, max_depth=0).save(tmp_path / "model")
        density = load(tmp_path / "model")
        cliques = networks_of(density._circuit)._junction[0].cliques
        largest.append(cliques.table_sizes().max())
        scores.append(density.score(X[8000:]))
    assert largest[:3] == [4, 16, 64] and 64 < largest[3] <= 2048
    assert scores == sorted(set(scores))


def test_an_even_context_that_few_columns_feel_needs_the_gain_of_equation_10(rng):
    context = np.arange(6000) % 2 == 0
    felt = [noisy(rng, context, 0.25) for _ in range(4)]
    copies = [noisy(rng, np.where(context, felt[k], felt[k - 1]), 0.3) for k in range(4)]
    felt += [noisy(rng, context, 0.1) for _ in range(6)]
    X = np.column_stack([context, *felt, *copies, noisy(rng, copies[0], 0.3)])

    def split_columns(X, delta):
        return [node.variable for node, _ in splits(fit(X, delta=delta, max_parents=1))]

    assert 0 in split_columns(X, "auto")
    assert 0 not in split_columns(X, 0.01)
    assert 0 in split_columns(X[context | (np.arange(6000) % 4 == 1)], 0.01)


def test_a_chain_gets_no_further_structure():
    X = np.cumsum(np.random.default_rng(0).random((5000, 8)) < [0.5] + [0.15] * 7, axis=1) % 2
    density = fit(X, delta=1e-3)
    assert not splits(density)
    assert sorted(sorted(f) for f in families(density) if len(f) > 1) == [
        [k, k + 1] for k in range(7)
    ]
    assert density.size_ == 2 + 7 * 4


def test_size_falls_as_delta_grows(X):
    sizes = [fit(X, delta=delta).size_ for delta in (1e-5, 2e-2, 5e-2, 1)]
    assert sizes == sorted(set(sizes), reverse=True)


def test_delta_of_one_is_independence(X):
    X = np.column_stack((X, X[:, 0]))
    density = fit(X, delta=1, smoothing=0)
    truth = sum(np.log(np.bincount(cells) / len(X))[cells] for cells in X.T)
    assert_allclose(density.score_samples(X), truth)
    assert (density.delta_, density.size_) == (1, 6 + 3 + 4 + 2 + 5 + 6)


@pytest.mark.parametrize("limit", range(4))
def test_limits_are_reached_and_hold(X, limit):
    assert max(map(len, families(fit(X, max_parents=limit, max_depth=0)))) == limit + 1
    deep = fit(X, max_parents=1, max_depth=limit)
    assert depth(deep) == limit
    assert max(map(len, families(deep))) == 2


def test_min_samples_leaf(X):
    def fewest_rows(density):
        counts = []
        for node, above in walk(density.to_rpt()):
            reach = np.ones(len(X), bool)
            for split, inner in zip(above, (*above[1:], node)[: len(above)], strict=True):
                states = [
                    state
                    for child, leading in split.branches().items()
                    if any(inner is below for below, _ in walk(child))
                    for state in leading
                ]
                reach &= np.isin(X[:, split.variable], states)
            counts.append(reach.sum())
        return min(counts)

    assert fewest_rows(fit(X, max_parents=1)) < 600
    assert 600 <= fewest_rows(fit(X, max_parents=1, min_samples_leaf=600)) < len(X)


def test_two_thousand_columns():
    rng = np.random.default_rng(0)
    X = np.cumsum(rng.random((600, 2000)) < [0.5] + [0.1] * 1999, axis=1) % 2
    density, new = fit(X[:400]), X[400:]
    truth = np.log(0.5) + np.log(np.where(np.diff(new), 0.1, 0.9)).sum(axis=1)
    assert density.score(new) > 1.05 * truth.mean()
    found = density.to_rpt().log_evaluate(dict(enumerate(new.T)))
    assert_allclose(found, density.score_samples(new))


def test_random_splitter_varies_and_best_does_not(X):
    def roots(splitter):
        fits = (
            fit(X, max_parents=1, max_depth=1, splitter=splitter, random_state=k) for k in seeds
        )
        return {splits(density)[0][0].variable for density in fits}

    seeds = range(8)
    assert len(roots("best")) < 3 <= len(roots("random"))


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_same_tree_for_any_workers(X, backend, monkeypatch):
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)
    X = with_missing(np.random.default_rng(0), X, 0.05)
    alone = fit(X, max_parents=1, splitter="random")
    with joblib.parallel_config(backend):
        shared = fit(X, max_parents=1, splitter="random", n_jobs=2)
    assert depth(alone) > 1
    assert_array_equal(table(shared), table(alone))


def test_to_rpt_names_the_columns_in_their_order(weather):
    density = fit(weather)
    node = density.to_rpt()
    assert node.variables == tuple(weather.columns)
    states = {name: pd.factorize(cells, sort=True)[0] for name, cells in weather.items()}
    assert_allclose(node.log_evaluate(states), density.score_samples(weather))


def test_to_rpt_with_pooled_labels_and_bins():
    rng = np.random.default_rng(0)
    word = rng.choice(list("abcde"), 500, p=[0.05, 0.4, 0.05, 0.45, 0.05])
    X = pd.DataFrame({"heat": rng.normal(size=500) + 2 * (word == "b"), "word": word})
    density = fit(X, max_categories=3, n_bins=4)
    joint = density.query(["heat", "word"]).probabilities
    pooled = np.column_stack((joint[:, 1], joint[:, 3], joint[:, ::2].sum(axis=1)))
    assert_allclose(density.to_rpt().to_table(), pooled)
    with pytest.raises(NotFittedError):
        RPTDensity().to_rpt()


@pytest.mark.parametrize(
    ("name", "values"),
    [
        ("delta", [-0.1, 1.1, np.nan, None]),
        ("max_parents", [-1, 9, 1.5, None]),
        ("max_clique_size", [0, 2**20 + 1, 1.5, None]),
        ("max_depth", [-1, 1.5, "auto"]),
        ("splitter", ["worst", None]),
        ("smoothing", [-1, np.inf, None]),
        ("min_samples_leaf", [0, None]),
    ],
)
def test_bad_parameters_are_named(name, values):
    X = related_rows(np.random.default_rng(0), 20, [2, 2])
    for value in values:
        with pytest.raises(ValueError, match=name):
            fit(X, **{name: value})


@pytest.mark.parametrize("n_links", [0, 1])
def test_a_network_that_is_not_searched_may_use_every_link(n_links, rng, monkeypatch):
    X = rows_with_contexts(rng, 500, [3] * 8)
    density = RPTDensity(max_parents=1, max_depth=0, random_state=0)
    plain = density.fit(X).score(X)
    monkeypatch.setattr(defaults, "START_LINKS", n_links)
    assert density.fit(X).score(X) == plain
