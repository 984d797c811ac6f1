"""Any joblib backend gives the model of a local fit."""

import gc
from collections import namedtuple

import joblib
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.base import clone

from skdensity_trees import DensityClassifier, EnsembleDensity, RPTDensity, TreeMixtureDensity
from skdensity_trees._learners import clustering, mixture_em
from skdensity_trees._runtime import cluster, parallel
from skdensity_trees._statistics.rows import Rows

from .test_ensemble import clustered

ESTIMATORS = {
    "components": TreeMixtureDensity(3, smoothing=1, shrinkage=5, edge_penalty=1),
    "trees": TreeMixtureDensity(4, strategy="bagging"),
    "branches": RPTDensity(max_parents=1),
    "members": EnsembleDensity(n_estimators=4),
    "classes": DensityClassifier(RPTDensity()),
}


@pytest.fixture(scope="module")
def client():
    distributed = pytest.importorskip("dask.distributed")
    options = {
        "n_workers": 2,
        "threads_per_worker": 1,
        "host": "127.0.0.1",
        "dashboard_address": None,
    }
    with distributed.LocalCluster(**options) as local, distributed.Client(local) as client:
        yield client


@pytest.fixture(autouse=True)
def spread_small_jobs(monkeypatch):
    monkeypatch.setattr(parallel, "_WORK_WORTH_A_POOL", 0)
    monkeypatch.setattr(mixture_em, "_BATCH_SIZE", 1)
    monkeypatch.setattr(clustering, "_LEAST_MARKS_PER_TASK", 2000)


def answers(estimator, n_jobs):
    X, _ = clustered(1200, 1)
    fitted = clone(estimator).set_params(n_jobs=n_jobs, random_state=0).fit(X[:, 1:], X[:, 0])
    is_classifier = isinstance(fitted, DensityClassifier)
    return (fitted.predict_proba if is_classifier else fitted.score_samples)(X[:, 1:])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_dask_workers_do_the_fit_and_give_the_local_model(client, name):
    def count_tasks():
        return np.array(
            list(client.run(lambda dask_worker: dask_worker.state.executed_count).values())
        )

    before = count_tasks()
    with joblib.parallel_config(backend="dask"):
        spread = answers(ESTIMATORS[name], n_jobs=2)
    assert (count_tasks() - before).sum() >= 2
    assert_array_equal(spread, answers(ESTIMATORS[name], n_jobs=1))


@pytest.fixture
def rows_sent(monkeypatch):
    """Each table of rows that this process serialises."""
    sent = []

    def record(rows):
        sent.append(rows.n_rows)
        return vars(rows)

    monkeypatch.setattr(Rows, "__getstate__", record, raising=False)
    return sent


def test_em_sends_the_rows_to_dask_once_a_fit(client, rows_sent):
    X, _ = clustered(1200, 1)
    mixture = clone(ESTIMATORS["components"]).set_params(max_iter=5, n_jobs=2, random_state=0)
    with joblib.parallel_config(backend="dask"):
        mixture.fit(X)
    assert mixture.n_iter_ > 1
    assert len(rows_sent) == 1
    gc.collect()
    assert not cluster._futures


def test_a_tuple_that_tasks_share_is_sent_to_dask_once(client, rows_sent):
    rows = Rows(np.zeros((1, 5), np.uint8), np.ones(5), np.array([1]))
    shared = namedtuple("Pair", "first second")(rows, rows)
    with joblib.parallel_config(backend="dask"):
        totals = parallel.run_tasks(
            lambda pair, k: k * pair.first.total, [(shared, k) for k in range(6)], n_jobs=2
        )
    assert totals == [0, 5, 10, 15, 20, 25]
    assert rows_sent == [5]


def test_a_dask_worker_can_share_out_its_own_tasks(client):
    def powers(base):
        bases = np.array([base])
        return np.concatenate(parallel.run_tasks(pow, [(bases, 2), (bases, 3)], n_jobs=2))

    with joblib.parallel_config(backend="dask"):
        assert_array_equal(parallel.run_tasks(powers, [(2,), (3,)], n_jobs=2), [[4, 8], [9, 27]])


@pytest.mark.parametrize("name", ESTIMATORS)
def test_threads_give_the_local_model(name):
    assert_array_equal(answers(ESTIMATORS[name], n_jobs=2), answers(ESTIMATORS[name], n_jobs=1))


def test_a_fit_inside_a_busy_process_pool_keeps_to_its_share_of_the_cores():
    n_cores = joblib.cpu_count()
    with joblib.parallel_config(backend="loky", inner_max_num_threads=1):
        inner = joblib.Parallel(2)(
            joblib.delayed(parallel.count_workers)(n_cores + 1) for _ in "ab"
        )
    assert inner == [1, 1]
    assert parallel.count_workers(n_cores + 1) == n_cores + 1


def test_a_very_long_chain_meets_no_recursion_limit():
    # Each column is its neighbour with one cell changed, so the best tree is a single path.
    n_columns, rng = 8000, np.random.default_rng(0)
    changes = np.zeros((256, n_columns), np.uint8)
    changes[rng.integers(256, size=n_columns), np.arange(n_columns)] = 1
    changes[:, 0] = rng.integers(2, size=256)
    X = np.bitwise_xor.accumulate(changes, axis=1)
    tree = TreeMixtureDensity(strategy="chow_liu", smoothing=1).fit(X)
    assert np.mean(tree.trees_[0] == np.arange(n_columns) - 1) > 0.95
    assert_allclose(tree.query(n_columns - 1, given={0: 1}).probabilities.sum(), 1)
    assert np.isfinite(tree.score(tree.sample(3, random_state=0, given={n_columns - 1: 0})))
