"""`TreeMixtureDensity`, against the slides' examples, brute force and known mixtures."""

import itertools
import re
from collections import Counter

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.spatial.distance import squareform
from scipy.special import softmax
from sklearn.cluster import SpectralClustering
from sklearn.exceptions import ConvergenceWarning

from skdensity_trees import TreeMixtureDensity
from skdensity_trees._circuit.networks import networks_of
from skdensity_trees._circuit.passes import log_likelihood
from skdensity_trees._learners import mixture_em
from skdensity_trees._learners.chow_liu import constraint_trees, random_tree
from skdensity_trees._learners.parameter_em import Draft, refine
from skdensity_trees._runtime import parallel
from skdensity_trees._statistics.evidence import MISSING, Evidence
from skdensity_trees._statistics.graphs import maximum_spanning_tree
from skdensity_trees._statistics.rows import Rows

from ..helpers import (
    STRATEGIES,
    all_rows,
    all_spanning_trees,
    all_states,
    assert_frequencies,
    count_rows,
    edges_of,
    marginal,
    mutual_information,
    random_circuit,
    related_rows,
)

N_STATES = [2, 3, 4, 2, 3]
FIXED_PRIOR = {"smoothing": 1.0, "shrinkage": 2.0, "edge_penalty": 0.5}
runs_out_of_steps = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")


@pytest.fixture
def X():
    return related_rows(np.random.default_rng(0), 300, N_STATES)


def fit(X, *arguments, **parameters):
    return TreeMixtureDensity(*arguments, **{"random_state": 0} | parameters).fit(X)


def lettered(parent):
    return {"ABCDEF"[a] + "ABCDEF"[b] for a, b in edges_of(parent)}


def tree_probabilities(X, edges, rows, smoothing=0.0):
    """Of `rows`, under the tree whose tables are X's: Π P(x_i) × Π P(x_i, x_j) / P(x_i) P(x_j)."""
    shape = X.max(axis=0) + 1
    joint = (count_rows(X.T, shape) + smoothing / shape.prod()) / (len(X) + smoothing)
    alone = [marginal(joint, [column])[rows[:, column]] for column in range(len(shape))]
    ratios = [
        marginal(joint, (a, b))[rows[:, a], rows[:, b]] / alone[a] / alone[b] for a, b in edges
    ]
    return np.prod(alone + ratios, axis=0)


def information_of(X):
    counts = count_rows(X.T, X.max(axis=0) + 1)
    pairs = itertools.combinations(range(X.shape[1]), 2)
    return squareform([mutual_information(marginal(counts, pair)) for pair in pairs])


def two_chains(n_rows, seed=0):
    """Rows of a mixture of two chains, the chains' edges, their weights, and each row's chain."""
    rng = np.random.default_rng(seed)
    orders, weights = [(0, 1, 2, 3, 4, 5), (2, 0, 4, 1, 5, 3)], np.array([0.3, 0.7])
    source = rng.choice(2, n_rows, p=weights)
    X = rng.integers(4, size=(n_rows, 6))
    for chain, order in enumerate(orders):
        for parent, child in itertools.pairwise(order):
            follows = (source == chain) & (rng.random(n_rows) < 0.8)
            X[follows, child] = (X[follows, parent] + chain) % 4
    edges = [{tuple(sorted(pair)) for pair in itertools.pairwise(order)} for order in orders]
    return X, edges, weights, source


def test_chow_liu_tree_of_the_slides():
    information = squareform([21.0, 25, 14, 3, 15, 23, 17, 5, 8, 11, 13, 18, 7, 19, 4])
    assert lettered(maximum_spanning_tree(information).parent) == {"AC", "BC", "CE", "CF", "DF"}


def slides_trees(n_trees=4, **options):
    information = squareform([4.1, 7.8, 1.9, 1.6, 5.7, 2.2])
    return [lettered(tree.parent) for tree in constraint_trees(information, n_trees, **options)]


def test_constraint_trees_of_the_slides():
    assert slides_trees() == [
        {"AB", "AC", "BD"},
        {"AC", "BD", "CD"},
        {"AB", "AC", "AD"},
        {"AC", "BC", "BD"},
    ]


def test_sharper_budget_follows_a_power_of_the_information():
    # Squared, the budgets are AB 1.66, AC 6.03, AD 0.36, BC 0.25, BD 3.22 and CD 0.48.
    assert slides_trees(power=2.0) == [
        {"AB", "AC", "BD"},
        {"AB", "AC", "BD"},
        {"AC", "BD", "CD"},
        {"AC", "AD", "BC"},
    ]


@pytest.mark.parametrize("seed", range(5))
def test_chow_liu_is_the_best_of_all_trees(seed):
    X = related_rows(np.random.default_rng(seed), 60, N_STATES)
    best = max(np.log(tree_probabilities(X, edges, X)).mean() for edges in all_spanning_trees(5))
    assert fit(X, strategy="chow_liu", smoothing=0).score(X) == pytest.approx(best, abs=1e-10)


@pytest.mark.parametrize("strategy", ["chow_liu", "constraint"])
def test_edge_penalty_is_in_nats_for_each_free_parameter(strategy):
    X = related_rows(np.random.default_rng(0), 200, [3, 4])
    worth = len(X) * information_of(X)[0, 1] / (2 * 3)
    assert fit(X, 2, strategy=strategy, edge_penalty=0.99 * worth).edge_counts_.nnz == 2
    assert fit(X, 2, strategy=strategy, edge_penalty=1.01 * worth).edge_counts_.nnz == 0


@pytest.mark.parametrize("smoothing", [0, 3.0])
@pytest.mark.parametrize("strategy", ["chow_liu", "constraint", "bagging", "random"])
def test_tables_come_from_all_rows_and_weights_are_equal(X, strategy, smoothing):
    mixture = fit(X, 4, strategy=strategy, smoothing=smoothing)
    rows = all_states(N_STATES).T
    trees = [tree_probabilities(X, edges_of(tree), rows, smoothing) for tree in mixture.trees_]
    assert_allclose(np.exp(mixture.score_samples(rows)), np.mean(trees, axis=0), atol=1e-14)
    assert mixture.trees_.shape == (1 if strategy == "chow_liu" else 4, 5)
    assert all(len(edges_of(tree)) == 4 for tree in mixture.trees_)
    assert mixture.edge_penalty_ == 0


@pytest.mark.parametrize("forests", [False, True])
@pytest.mark.parametrize("power", [1.0, 4.0])
def test_constraint_method_spends_its_budget_as_brute_force_does(X, power, forests):
    budget = information_of(X) ** power
    budget *= 6 * 4 / np.triu(budget).sum()
    start, trees = budget.copy(), list(all_spanning_trees(5))
    mixture = fit(X, 6, strategy="constraint", budget_power=power, forests=forests)
    for parent in mixture.trees_:
        worth = budget.clip(0) if forests else budget
        best = max(trees, key=lambda edges: sum(worth[edge] for edge in edges))
        edges = {edge for edge in best if budget[edge] > 0 or not forests}
        assert edges_of(parent) == edges
        for a, b in edges:
            budget[[a, b], [b, a]] -= 1
    assert_array_equal(mixture.edge_counts_.toarray(), np.rint(start - budget))


def test_forests_leave_out_a_column_without_information():
    X = np.array([[a, a, b] for a in (0, 1) for b in (0, 1)])
    assert all(len(edges_of(tree)) == 2 for tree in fit(X, 3, strategy="constraint").trees_)
    forests = fit(X, 3, strategy="constraint", forests=True).trees_
    assert [edges_of(tree) for tree in forests] == [{(0, 1)}] * 3


@pytest.mark.parametrize("strategy", ["constraint", "random"])
def test_learned_weights_beat_equal_ones_on_new_rows(strategy):
    train, test = np.split(related_rows(np.random.default_rng(0), 6000, N_STATES), 2)
    equal = fit(train, 8, strategy=strategy)
    learned = fit(train, 8, strategy=strategy, learn_weights=True)
    assert_array_equal(learned.trees_, equal.trees_)
    assert learned.weights_.sum() == pytest.approx(1)
    assert learned.score(test) > equal.score(test)


def test_bagging_varies_only_where_the_data_leave_doubt():
    X = related_rows(np.random.default_rng(0), 100, [3] * 6)
    X[:, 5] = X[:, 4]
    mixture = fit(X, 20, strategy="bagging")
    assert mixture.edge_counts_[4, 5] == 20
    assert len(np.unique(mixture.trees_, axis=0)) > 1


def test_random_trees_are_uniform():
    rng = np.random.default_rng(0)
    drawn = Counter(tuple(sorted(edges_of(random_tree(4, rng).parent))) for _ in range(5000))
    assert set(drawn) == set(all_spanning_trees(4))
    assert_frequencies(list(drawn.values()), np.full(16, 1 / 16))


@runs_out_of_steps
@pytest.mark.parametrize("missing_share", [0, 0.2])
@pytest.mark.parametrize("prior", [(0, 0, 0), (2, 0, 0), (0, 10, 0), (0, 0, 1), (0.5, 20, 1)])
@pytest.mark.parametrize("seed", range(3))
def test_em_objective_never_falls(seed, prior, missing_share):
    rng = np.random.default_rng(seed)
    X = two_chains(300, seed)[0].astype(float)
    X[rng.random(X.shape) < missing_share] = np.nan
    settings = dict(zip(FIXED_PRIOR, prior, strict=True))
    mixture = TreeMixtureDensity(3, max_iter=25, tol=0, random_state=seed, **settings)
    bounds = mixture.fit(X, sample_weight=rng.uniform(0.5, 3, 300)).lower_bounds_
    assert np.diff(bounds).min() > -1e-10
    assert bounds[-1] > bounds[0] + 0.01
    assert len(bounds) == mixture.n_iter_


@runs_out_of_steps
@pytest.mark.parametrize("max_iter", [1, 6])
def test_em_objective_equals_its_definition(X, max_iter):
    mixture = fit(X, 3, max_iter=max_iter, tol=0, **FIXED_PRIOR)
    everything, data = all_states(N_STATES), X.T.astype(np.uint8, order="C")
    total = mixture.score_samples(X).sum()
    for tree, parent in zip(mixture._circuit.components(), mixture.trees_, strict=True):
        total += FIXED_PRIOR["smoothing"] * log_likelihood(tree, Evidence(everything)).mean()
        total += FIXED_PRIOR["shrinkage"] * log_likelihood(tree, Evidence(data)).mean()
        n_free = sum((N_STATES[a] - 1) * (N_STATES[b] - 1) for a, b in edges_of(parent))
        total -= FIXED_PRIOR["edge_penalty"] * n_free
    assert mixture.lower_bounds_[-1] == pytest.approx(total / len(X), abs=1e-10)


@runs_out_of_steps
def test_wide_tables_borrow_rows_without_stored_pairs(X, monkeypatch):
    stored = fit(X, 3, max_iter=5, tol=0, **FIXED_PRIOR)
    monkeypatch.setattr(mixture_em, "_MAX_STORED_BITSETS", 0)
    counted = fit(X, 3, max_iter=5, tol=0, **FIXED_PRIOR)
    assert_array_equal(counted.trees_, stored.trees_)
    assert_allclose(counted.lower_bounds_, stored.lower_bounds_)


@pytest.mark.parametrize("seed", range(10))
def test_refining_tables_never_lowers_the_likelihood(seed):
    rng = np.random.default_rng(seed)
    model, joint = random_circuit(rng, root="sum")
    states = all_states(joint.shape).take(rng.choice(joint.size, 60, p=joint.ravel()), axis=1)
    states[rng.random(states.shape) < 0.3] = MISSING
    rows = Rows(states, rng.uniform(0.5, 2, 60), model.n_states)
    refined = refine(Draft(model, np.zeros(networks_of(model).size)), rows, 8, 0.0)
    assert np.diff(refined.objectives).min() > -1e-12
    assert refined.objectives[-1] > refined.objectives[0]
    final = np.average(log_likelihood(refined.circuit, rows), weights=rows.weights)
    assert refined.objectives[-1] == pytest.approx(final)


def test_em_recovers_a_known_mixture():
    X, edges, weights, source = two_chains(5000)
    # More than half of all starts end in a local optimum.
    mixture = fit(X, 2, n_init=10, max_iter=200, tol=1e-5, **FIXED_PRIOR)
    order = np.argsort(mixture.weights_)
    assert [edges_of(tree) for tree in mixture.trees_[order]] == edges
    assert_allclose(mixture.weights_[order], weights, atol=0.02)
    assert np.mean(mixture.predict(X) == order[source]) > 0.95


def test_auto_finds_that_one_tree_is_not_enough():
    train, test = np.split(two_chains(4000)[0], 2)
    mixture = fit(train)
    assert mixture.n_components_ == len(mixture.weights_) > 1
    assert mixture.score(test) > fit(train, strategy="chow_liu").score(test) + 0.3


def test_em_with_one_component_is_chow_liu(X):
    single = fit(X, 1, smoothing=0, edge_penalty=0)
    assert_allclose(
        single.score_samples(X), fit(X, strategy="chow_liu", smoothing=0).score_samples(X)
    )
    assert single.converged_


@pytest.mark.parametrize("prior", [(0.0, 0.0, 0.0), (0.0, 0.0, 1.0), (1.0, 5.0, 1.0)])
def test_em_survives_a_component_without_rows(X, prior, monkeypatch):
    def start(self, n_components, rng, sharpness):
        return np.insert(rng.dirichlet([1, 1], self.rows.n_rows).T, 0, 0.0, axis=0)

    monkeypatch.setattr(mixture_em.TreeEM, "start", start)
    mixture = fit(X, 3, max_iter=200, **dict(zip(FIXED_PRIOR, prior, strict=True)))
    assert mixture.weights_[-1] == 0
    assert np.isfinite(list(mixture.staged_score(X))).all()
    assert np.isfinite(mixture.lower_bounds_).all()
    assert np.exp(mixture.score_samples(all_rows(mixture))).sum() == pytest.approx(1)
    assert not mixture.predict_proba(X)[:, -1].any()
    assert np.isfinite(mixture.score_samples(mixture.sample(100, 0))).all()


@runs_out_of_steps
def test_restarts_keep_the_best_objective(X):
    # A longer series of starts begins with the shorter one.
    fits = [fit(X, 4, n_init=n_init, max_iter=3, **FIXED_PRIOR) for n_init in range(1, 9)]
    bounds = [mixture.lower_bounds_[-1] for mixture in fits]
    assert bounds == sorted(bounds)
    assert bounds[-1] > bounds[0]


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_convergence_is_reported_truthfully(X):
    done = fit(X, 3, max_iter=500, tol=1e-4, **FIXED_PRIOR)
    gains = np.diff(done.lower_bounds_)
    assert done.converged_
    assert gains[:-1].min() >= 1e-4 > gains[-1]
    with pytest.warns(ConvergenceWarning, match="max_iter=2") as caught:
        stopped = fit(X, 3, max_iter=2, tol=1e-4, **FIXED_PRIOR)
    assert (stopped.converged_, stopped.n_iter_) == (False, 2)
    assert caught[0].filename == __file__


@runs_out_of_steps
def test_max_iter_holds_with_missing_cells(X):
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.2, np.nan, X)
    assert fit(X, 3, max_iter=4, tol=0, **FIXED_PRIOR).n_iter_ <= 4


@pytest.mark.parametrize("strategy", ["chow_liu", "constraint", "em"])
@pytest.mark.parametrize("seed", range(4))
def test_missing_cells_that_depend_on_another_column_do_not_bias_the_tables(strategy, seed):
    counts = {(0, 0): 900, (0, 1): 100, (1, 0): 20, (1, 1): 180, (1, np.nan): 800}
    X = np.repeat(list(counts), list(counts.values()), axis=0)
    for table, row in ((X, [np.nan, 1]), (X[:, ::-1], [1, np.nan])):
        mixture = fit(table, 2, strategy=strategy, random_state=seed)
        assert np.exp(mixture.score([row])) == pytest.approx(0.5, abs=0.02)


@pytest.mark.filterwarnings("error::sklearn.exceptions.ConvergenceWarning")
def test_with_missing_cells_only_a_run_that_used_its_steps_is_told_to_take_more(X, monkeypatch):
    X = np.where(np.random.default_rng(6).random(X.shape) < 0.3, np.nan, X)
    tried, step = [], mixture_em.TreeEM.e_step

    def recorded(*arguments):
        tried.append(step(*arguments))
        return tried[-1]

    monkeypatch.setattr(mixture_em.TreeEM, "e_step", recorded)
    done = fit(X, 3, max_iter=2000, tol=1e-5, **FIXED_PRIOR)
    n_tried = len(tried)
    (_, before), (_, after) = tried[-2:]
    assert after < before - 1e-5  # A step fell, and the run went on.
    assert done.converged_
    assert n_tried < done.n_iter_ < 2000
    assert np.diff(done.lower_bounds_).min() > 0
    with pytest.warns(ConvergenceWarning, match="Raise max_iter"):
        cut = fit(X, 3, max_iter=n_tried + 1, tol=1e-5, **FIXED_PRIOR)
    assert (cut.converged_, cut.n_iter_) == (False, n_tried + 1)


def test_edge_counts_can_be_clustered():
    rng = np.random.default_rng(0)
    X = np.repeat(rng.integers(2, size=(500, 2)), 5, axis=1) ^ (rng.random((500, 10)) < 0.1)
    counts = fit(X, 30, strategy="bagging").edge_counts_
    groups = SpectralClustering(2, affinity="precomputed", random_state=0).fit_predict(counts)
    assert_array_equal(groups == groups[0], np.arange(10) < 5)


def test_staged_score_and_responsibilities(X):
    mixture = fit(X, 5, strategy="constraint", smoothing=1.0, learn_weights=True)
    trees = np.array([tree_probabilities(X, edges_of(tree), X, 1.0) for tree in mixture.trees_])
    weights = mixture.weights_
    prefixes = [np.log(weights[:m] @ trees[:m] / weights[:m].sum()).mean() for m in range(1, 6)]
    assert_allclose(list(mixture.staged_score(X)), prefixes)
    assert_allclose(mixture.predict_proba(X), softmax(np.log(trees.T * weights), axis=1))
    assert_array_equal(mixture.predict_proba(sparse.csr_array(X)), mixture.predict_proba(X))
    assert_array_equal(mixture.predict(sparse.csr_array(X)), mixture.predict(X))
    assert_array_equal(mixture.predict(X), (trees.T * weights).argmax(axis=1))
    assert_allclose(mixture.predict_proba([[None] * 5])[0], weights)
    unseen = [[9, 0, 0, None, 0]]
    assert list(mixture.staged_score(unseen))[-1] == pytest.approx(mixture.score(unseen))


@pytest.mark.parametrize("strategy", ["chow_liu", "em"])
def test_bic_and_aic(X, strategy):
    mixture = fit(X, 2, strategy=strategy)
    free = np.array(N_STATES) - 1
    n_free = len(mixture.weights_) - 1
    for parent in mixture.trees_:
        n_free += free.sum() + sum(free[a] * free[b] for a, b in edges_of(parent))
    deviance = -2 * len(X) * mixture.score(X)
    assert mixture.bic(X) == pytest.approx(deviance + n_free * np.log(len(X)))
    assert mixture.aic(X) == pytest.approx(deviance + 2 * n_free)


@pytest.mark.parametrize("strategy", ["constraint", "bagging", "random"])
def test_criteria_need_a_strategy_that_maximises_likelihood(X, strategy):
    mixture = fit(X, 2, strategy=strategy)
    assert not hasattr(mixture, "bic")
    assert not hasattr(mixture, "aic")


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_smoothing_gives_minus_infinity_but_never_nan(strategy):
    mixture = fit([[0, 0], [1, 1]] * 10, 2, strategy=strategy, smoothing=0, edge_penalty=0)
    assert_allclose(mixture.score_samples([[0, 1], [1, 1]]), [-np.inf, np.log(0.5)])
    assert mixture.score([[0, 1], [1, 1]], sample_weight=[0, 1]) == pytest.approx(np.log(0.5))
    assert mixture.predict_proba([[0, 1]]).sum() == pytest.approx(1)


def test_options_of_other_strategies_are_ignored(X):
    others = {"max_iter": 7, "n_init": 4, "shrinkage": 9.0, "budget_power": 3.0, "forests": True}
    for strategy in ("chow_liu", "bagging", "random"):
        plain, loaded = fit(X, 3, strategy=strategy), fit(X, 3, strategy=strategy, **others)
        assert_array_equal(loaded.score_samples(X), plain.score_samples(X))


def test_verbose_shows_the_time_left(make_density, X, capsys):
    quiet = make_density().fit(X)
    assert capsys.readouterr().out == ""
    loud = make_density(verbose=1).fit(X)
    assert re.search(r"100%, \d+:\d\d:\d\d spent, 0:00:00 left", capsys.readouterr().out)
    assert_array_equal(loud.score_samples(X), quiet.score_samples(X))


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_same_model_for_any_workers(make_density, X, backend, monkeypatch):
    X = np.where(np.random.default_rng(0).random(X.shape) < 0.05, np.nan, X)[:100]
    density = make_density()
    if density.get_params().get("strategy") == "em":  # Every step of a search would start a pool.
        density.set_params(max_iter=30, tol=0.01, **FIXED_PRIOR)
    alone = density.fit(X).score_samples(X)
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)  # Small jobs would stay in one thread.
    with joblib.parallel_config(backend):
        assert_array_equal(density.set_params(n_jobs=2).fit(X).score_samples(X), alone)
