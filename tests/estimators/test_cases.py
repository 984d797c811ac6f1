"""Inputs that have broken other libraries of this kind."""

import os
import pickle
import shutil
import subprocess
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.datasets import load_iris
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score

import skdensity_trees
from skdensity_trees import TreeMixtureDensity
from skdensity_trees._circuit.passes import draw_rows
from skdensity_trees._circuit.structure import make_sum
from skdensity_trees._statistics.probabilities import invert_shares

from ..helpers import DENSITIES, STRATEGIES, all_rows, assert_frequencies, leaf_of

PACKAGE = Path(skdensity_trees.__file__).parent


def column(*values):
    return [[value] for value in values]


def run_python(code, folder, stdin=b"", **variables):
    done = subprocess.run(
        [sys.executable, "-c", code],
        input=stdin,
        cwd=folder,
        env=os.environ | variables,
        capture_output=True,
    )
    assert done.returncode == 0, done.stderr.decode()
    return done.stdout


def peak_bytes(work):
    work()  # A first call also loads kernels and imports modules.
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_unseen_number_is_finite_and_least_likely(make_density):
    scores = make_density().fit(column(0, 2)).score_samples(column(0, 2, 3))
    assert -np.inf < scores[2] < scores[:2].min()


def test_declared_level_is_known(make_density):
    density = make_density(categories=[["a", "b", "c"]], handle_unknown="error")
    probabilities = np.exp(density.fit(column("a", "b")).score_samples(column("a", "b", "c")))
    assert density.categories_[0].tolist() == ["a", "b", "c"]
    assert probabilities[2] > 0
    assert probabilities.sum() == pytest.approx(1)


def test_refused_label_names_column_value_and_remedy(make_density):
    density = make_density(handle_unknown="error").fit(pd.DataFrame({"colour": ["red", "blue"]}))
    with pytest.raises(ValueError, match=r"'colour'.*'rde'.*handle_unknown"):
        density.score_samples(pd.DataFrame({"colour": ["red", "rde"]}))


def test_label_in_one_fold_only(make_density):
    search = GridSearchCV(make_density(), {"max_categories": [2, 8]}, cv=3)
    results = search.fit(column(0, 1, 0, 1, 0, 2)).cv_results_
    assert np.isfinite([results[f"split{fold}_test_score"] for fold in range(3)]).all()


def test_columns_without_information(make_density):
    X = [[0, 0], [0, 1], [1, 0], [1, 1]]
    density = make_density().fit(X)
    assert_allclose(np.exp(density.score_samples(X)), 0.25, atol=0.01)
    assert np.unique(density.sample(200, 0), axis=0).tolist() == X


@pytest.mark.parametrize(
    "X",
    [
        pytest.param([["a", 7], ["b", 7], ["a", 7]], id="constant column"),
        pytest.param([["a", 1, 3]], id="one row"),
        pytest.param(column("a", "b", "b"), id="one column"),
        pytest.param([["a", 4, "c"]] * 20, id="rows alike"),
        pytest.param([["a"]], id="one cell"),
        pytest.param([["a", None], [None, "b"], ["c", None]], id="no complete row"),
    ],
)
def test_degenerate_tables(make_density, X):
    density = make_density().fit(X)
    assert np.isfinite(density.score_samples(X)).all()
    assert np.exp(density.score_samples(all_rows(density))).sum() == pytest.approx(1)
    assert all(row in all_rows(density) for row in density.sample(5, 0).tolist())


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_more_components_than_rows(strategy):
    mixture = TreeMixtureDensity(5, strategy=strategy, random_state=0).fit([[0, 0]] * 3 + [[1, 1]])
    assert np.isfinite(mixture.score_samples(all_rows(mixture))).all()
    assert mixture.weights_.sum() == pytest.approx(1)


def test_weighted_rows_score_as_repeated_ones(make_density):
    weighted = make_density().fit([[0, 0], [1, 1]], sample_weight=[3, 1])
    repeated = make_density().fit([[0, 0]] * 3 + [[1, 1]])
    rows = [*all_rows(repeated), [5, 0]]
    assert_allclose(weighted.score_samples(rows), repeated.score_samples(rows))


@pytest.mark.parametrize("weights", [[1], [1, -1], [1, np.nan], [1, np.inf], [0, 0], ["a", "b"]])
def test_bad_weights(make_density, weights):
    X = [[0, 0], [1, 1]]
    with pytest.raises(ValueError, match="sample_weight"):
        make_density().fit(X, sample_weight=weights)
    with pytest.raises(ValueError, match="sample_weight"):
        make_density().fit(X).score(X, sample_weight=weights)


def test_same_model_for_any_hash_seed():
    code = """if True:
        import pickle, sys
        X = [[word] * 3 for word in "ash birch cedar ash elm fir ash birch".split() * 3]
        for density in pickle.load(sys.stdin.buffer):
            rows = density.fit(X).sample(30, 0)
            print(rows.tolist(), density.score_samples(rows).tolist())
            print(getattr(density, "trees_", None))
    """
    densities = pickle.dumps([make() for make in DENSITIES.values()])
    first, second = (run_python(code, PACKAGE.parent, densities, PYTHONHASHSEED=s) for s in "12")
    assert b"cedar" in first
    assert first == second


def test_numbers_text_and_booleans_keep_their_types(make_density):
    X = pd.DataFrame({"number": [1, 2], "text": ["1", "2"], "flag": [True, False]})
    density = make_density().fit(X)
    for model in (density, pickle.loads(pickle.dumps(density))):
        drawn = model.sample(50, 0)
        assert drawn.dtypes.equals(X.dtypes)
        assert all(set(drawn[name]) == set(X[name]) for name in X)
        assert [type(labels.tolist()[0]) for labels in model.categories_] == [int, str, bool]


def test_list_of_numbers_text_and_nan(make_density):
    density = make_density().fit([[1, "a"], [2, np.nan]])
    assert [labels.tolist() for labels in density.categories_] == [[1, 2], ["a"]]
    assert {tuple(row) for row in density.sample(50, 0)} == {(1, "a"), (2, "a")}


@pytest.mark.parametrize("names", [["x", "y"], [10, 20]])
def test_swapped_columns_are_refused(make_density, names):
    X = pd.DataFrame([[0, 1], [0, 0], [1, 1]], columns=names)
    density = make_density().fit(X)
    with pytest.raises(ValueError, match="same order"):
        density.score_samples(X[names[::-1]])


def test_labels_far_apart(make_density):
    X, density = np.array([[0], [10**9]] * 3), make_density()
    assert peak_bytes(lambda: density.fit(X).score_samples(X)) < 5e6
    assert density.categories_[0].tolist() == [0, 10**9]


@pytest.mark.parametrize("as_text", [False, True])
def test_columns_of_ids(make_density, as_text):
    rng = np.random.default_rng(0)
    X = np.column_stack([rng.permutation(50_000) for _ in range(2)])
    X, density = np.char.add("no. ", X.astype(str)) if as_text else X, make_density()
    assert peak_bytes(lambda: density.fit(X)) < 50e6
    # Text is charged as an unseen label is.
    assert density.score(X[:1000]) == pytest.approx(-2 * np.log(50_000 * 4**as_text), abs=0.05)


@pytest.mark.parametrize("n_samples", [1, 10])
def test_sample_gives_exactly_the_rows_asked_for(make_density, weather, n_samples):
    assert make_density().fit(weather).sample(n_samples).shape == (n_samples, 4)


def test_samples_are_not_grouped_by_component():
    leaves = [leaf_of(np.array([3]), [[0]], [table]) for table in np.eye(3)]
    (drawn,), _ = draw_rows(make_sum(leaves, np.ones(3)), 3000, np.random.default_rng(0))
    assert np.mean(drawn[1:] == drawn[:-1]) == pytest.approx(1 / 3, abs=0.04)


def test_ten_equally_likely_labels(make_density):
    drawn = make_density().fit(column(*range(10)) * 50).sample(20_000, 0)
    assert_frequencies(np.bincount(drawn.ravel()), np.full(10, 0.1))


def test_largest_random_number_stays_within_the_labels():
    state_of, log_share = np.repeat([0, 1], 10), np.full(20, np.log(0.1))
    largest = np.full(2, np.nextafter(1, 0))
    assert_array_equal(invert_shares(state_of, log_share, np.array([0, 1]), largest)[0], [9, 19])


def test_conditioning_flows_against_the_edges(make_density):
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [4500, 500, 500, 4500], axis=0)
    density = make_density().fit(X)
    for known in (0, 1):
        drawn = density.sample(10_000, 0, given={known: 1})
        assert drawn[:, known].all()
        assert drawn[:, 1 - known].mean() == pytest.approx(0.9, abs=0.015)


def test_missing_is_the_sum_of_its_values(make_density):
    X = np.repeat([[0, 0], [0, 1], [1, 0], [1, 1]], [40, 5, 15, 30], axis=0)
    density = make_density().fit(X)
    joint = np.exp(density.score_samples(all_rows(density))).reshape(2, 2)
    found = np.exp(density.score_samples([[0, None], [None, 0], [None, None]]))
    assert_allclose(found, [joint[0].sum(), joint[:, 0].sum(), 1])


@pytest.mark.parametrize("strategy", STRATEGIES)
def test_conditioning_on_an_impossible_combination(strategy):
    mixture = TreeMixtureDensity(2, strategy=strategy, smoothing=0, edge_penalty=0, random_state=0)
    with pytest.raises(ValueError, match="probability 0"):
        mixture.fit([[0, 0], [1, 1]] * 10).sample(given={0: 0, 1: 1})


def test_conditioning_on_an_unseen_label(make_density, weather):
    with pytest.raises(ValueError, match=r"'sky'.*'snow'.*probability 0"):
        make_density().fit(weather).sample(given={"sky": "snow"})


def test_levels_of_the_scored_frame_do_not_matter(make_density, weather):
    density = make_density().fit(weather.astype("category"))
    dry = (weather.sky != "rain").to_numpy()
    truth = density.score_samples(weather)[dry]
    for levels in (["sun", "cloud"], ["sun", "hail", "rain", "cloud"]):
        X = weather[dry].astype({"sky": pd.CategoricalDtype(levels)})
        assert_array_equal(density.score_samples(X), truth)


def test_score_of_rounded_data_levels_off(make_density):
    width = load_iris().data[:, 3:]
    fitted = [make_density(n_bins=n_bins).fit(width) for n_bins in (8, 60, 120, 250)]
    scores = [density.score(width) for density in fitted]
    # No density that is flat over each step of 0.1 can beat the histogram of those steps.
    shares = np.unique(width, return_counts=True)[1] / len(width)
    assert max(scores) <= shares @ np.log(shares / 0.1)
    assert scores[3] == pytest.approx(scores[2], abs=0.02)
    folds = KFold(3, shuffle=True, random_state=0)
    assert cross_val_score(fitted[-1], width, cv=folds).mean() > -1


def test_answer_too_large_is_refused_before_it_is_made():
    labels = np.repeat(np.arange(100_000), 3)[:, None]
    tree = TreeMixtureDensity(strategy="chow_liu", column_kinds="categorical").fit(labels)

    def ask():
        with pytest.raises(ValueError, match=r"20,000 rows × 100,000 .* 10,737 rows at a time"):
            tree.predict_column_proba(labels[:20_000], 0)

    assert peak_bytes(ask) < 5e6


def test_import_where_nothing_is_writable(tmp_path):
    copy = tmp_path / PACKAGE.name
    shutil.copytree(PACKAGE, copy, ignore=shutil.ignore_patterns("__pycache__", "_machine_code"))
    # Files where folders are needed stop even root, which permissions do not.
    for module in copy.rglob("__init__.py"):
        (module.parent / "__pycache__").touch()
    (copy / "_machine_code").touch()
    nowhere = str(copy / "__pycache__" / "home")
    code = """if True:
        import numpy as np
        from skdensity_trees._statistics import graphs
        print(graphs.__file__, graphs.maximum_spanning_tree(np.ones((3, 3))).parent)
    """
    folders = dict.fromkeys(["HOME", "XDG_CACHE_HOME", "NUMBA_CACHE_DIR"], nowhere)
    printed = run_python(code, tmp_path, **folders).decode()
    assert str(copy) in printed
    assert "[-1  0  0]" in printed
    assert not list(tmp_path.rglob("*.kernel"))
