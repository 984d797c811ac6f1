"""What reaches workers, and how many there are."""

import multiprocessing
import threading
import warnings

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.mixture import GaussianMixture
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdensity_trees import DensityClassifier
from skdensity_trees._runtime.parallel import count_workers, run_tasks
from skdensity_trees._runtime.progress import Progress


@pytest.mark.parametrize("backend", ["threading", "loky"])
def test_the_configuration_of_scikit_learn_reaches_workers(backend):
    X = pd.DataFrame(np.random.default_rng(0).normal(size=(40, 2)), columns=["a", "b"])
    y = np.arange(40) % 2
    # The second step can pick a column by name only if the first gives it a frame.
    by_name = make_column_transformer(("passthrough", ["a"]))
    density = make_pipeline(StandardScaler(), by_name, GaussianMixture(random_state=0))
    with config_context(transform_output="pandas"), joblib.parallel_config(backend):
        spread, local = (DensityClassifier(density, n_jobs=n).fit(X, y) for n in (2, 1))
        assert_array_equal(spread.predict_proba(X), local.predict_proba(X))


def test_progress_is_reported_on_a_backend_without_generators(capsys):
    with joblib.parallel_config("multiprocessing"):
        results = run_tasks(pow, [(2, 3), (3, 2)], 2, progress=Progress("powers", 2, verbose=1))
    assert results == [8, 9]
    assert "[powers] 100%" in capsys.readouterr().out


def meet_on_two_threads():
    warnings.simplefilter("error", UserWarning)
    return sorted(run_tasks(threading.Barrier(2).wait, [(30,), (30,)], n_jobs=2))


def test_a_worker_of_a_multiprocessing_pool_can_use_threads():
    with multiprocessing.Pool(1) as pool:
        assert pool.apply(meet_on_two_threads) == [0, 1]


def test_n_jobs_of_none_follows_the_configuration_of_joblib():
    assert count_workers(None) == 1
    with joblib.parallel_config(n_jobs=3):
        assert (count_workers(None), count_workers(2)) == (3, 2)
