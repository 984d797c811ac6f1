"""After the build's compilation step, no public call compiles."""

import os
import shutil
import subprocess
import sys
from pathlib import Path
from unittest.mock import patch

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from sklearn.base import BaseEstimator

import skdensity_trees
from skdensity_trees import (
    DensityClassifier,
    DensityImputer,
    DensityOutlierDetector,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
    precompile,
)
from skdensity_trees._runtime.kernels import KERNELS

PACKAGE = Path(skdensity_trees.__file__).parent
ROOT = Path(__file__).parents[2]


def make_estimators(**parameters):
    """Return each public estimator, set to fit quickly, with the name of a method that queries."""
    parameters["random_state"] = 0
    mixture = TreeMixtureDensity(2, numeric_model="gaussian", **parameters)
    return [
        (mixture, "score_samples"),
        (RPTDensity(**parameters), "score_samples"),
        (EnsembleDensity(n_estimators=4, **parameters), "score_samples"),
        (DensityClassifier(**parameters), "predict_proba"),
        (DensityImputer(mixture), "transform"),
        (DensityOutlierDetector(**parameters), "score_samples"),
    ]


def make_table():
    """Return two numeric and two categorical columns with missing values, and a class."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=80)
    X = rng.normal(size=(80, 4)) + 2 * y[:, None]
    X[:, 2:] = X[:, 2:] > 1
    X[rng.random(X.shape) < 0.1] = np.nan
    return X, y


def run_public_calls():
    """Run the README's snippet, and fit and query each estimator."""
    snippet = (ROOT / "README.md").read_text("utf-8").split("```python")[1].split("```")[0]
    X, y = make_table()
    exec(snippet, {})
    for estimator, method in make_estimators():
        getattr(estimator.fit(X, y), method)(X)


def run_python(directory, *arguments, **variables):
    """Run Python in `directory`, with no cache but the package's, and return the process."""
    home = str(directory / "home")
    environment = os.environ | {"HOME": home, "XDG_CACHE_HOME": home, "NUMBA_CACHE_DIR": ""}
    process = subprocess.run(
        [sys.executable, *arguments],
        cwd=directory,
        env=environment | {"PYTHONPATH": str(ROOT)} | variables,
        capture_output=True,
        text=True,
    )
    assert process.returncode == 0, process.stderr
    return process


def run_precompile(*arguments):
    with patch.dict(os.environ), patch.object(sys, "argv", ["precompile", *arguments]):
        precompile.main()


@pytest.fixture
def installation(tmp_path):
    """A directory with a copy of the package, whose machine code is what a wheel would hold."""
    package = tmp_path / PACKAGE.name
    shutil.copytree(PACKAGE, package, ignore=shutil.ignore_patterns("_machine_code"))
    run_precompile("--portable", "--output-directory", str(package / "_machine_code"))
    assert len(list((package / "_machine_code").iterdir())) == len(KERNELS)
    return tmp_path


def test_every_public_estimator_is_covered():
    exported = [getattr(skdensity_trees, name) for name in skdensity_trees.__all__]
    classes = {value for value in exported if isinstance(value, type)}
    expected = {value for value in classes if issubclass(value, BaseEstimator)}
    assert {type(estimator) for estimator, _ in make_estimators()} == expected


def test_a_new_installation_compiles_nothing(installation):
    program = f"""if True:
        from {__name__} import KERNELS, PACKAGE, run_public_calls
        from {__package__}.helpers import call_and_detect_compilation
        _, did_compile = call_and_detect_compilation(run_public_calls)
        assert not did_compile
        # A kernel that needed a symbol of numba's compiler would abort the process here.
        assert all(kernel._load() for kernel in KERNELS.values())
        print(PACKAGE.parent)
    """
    # Another BLAS kernel rounds differently, as on another processor than the build's.
    process = run_python(installation, "-c", program, OPENBLAS_CORETYPE="Nehalem")
    assert process.stdout.strip() == str(installation)
    assert "compiling" not in process.stderr
    assert not (installation / "home").exists()


def test_edits_recompile_only_the_kernels_that_contain_them(installation):
    edits = {
        "_estimators/tree_mixture.py": ("import numpy as np\n", "import numpy as np\nEDITED = 1\n"),
        "_circuit/messages.py": ('    """', '    """Edited. ', 1),
        "_circuit/semirings.py": ("@routine\n", "# An edit that moves lines.\n@routine\n"),
        "_statistics/information.py": ("if cell > 1e-300:", "if cell > 1e-299:"),
    }
    for name, replacement in edits.items():
        path = installation / PACKAGE.name / name
        source = path.read_text("utf-8")
        assert replacement[0] in source
        path.write_text(source.replace(*replacement), "utf-8")
    process = run_python(installation, "-m", "skdensity_trees.precompile", "--portable")
    paths = [Path(line.removeprefix("Wrote ")) for line in process.stdout.splitlines()[1:]]
    assert {path.name.rsplit(".", 3)[0] for path in paths} == {
        "_statistics.information._measure_tables",
        "rpt._measures._pair_information",
    }
    assert len(list((installation / PACKAGE.name / "_machine_code").iterdir())) == len(KERNELS)


def test_an_unwritable_output_directory_is_reported(tmp_path, monkeypatch):
    (tmp_path / "file").touch()
    monkeypatch.setattr(precompile, "read_cached", lambda file_name: b"payload")
    with pytest.raises(SystemExit, match=r"Cannot write to .*file"):
        run_precompile("--output-directory", str(tmp_path / "file"))


# In the tests below, an undeclared signature is a RuntimeWarning and so an error, in workers too.


@pytest.mark.parametrize("index", range(len(make_estimators())))
def test_read_only_arrays_need_no_other_signature(tmp_path, index):
    def map_read_only(value, file_name):
        joblib.dump(value, tmp_path / file_name)
        return joblib.load(tmp_path / file_name, mmap_mode="r")

    X, y = map_read_only(make_table(), "table")
    estimator, method = make_estimators()[index]
    expected = getattr(estimator.fit(X, y), method)(X)
    assert_array_equal(getattr(map_read_only(estimator, "estimator"), method)(X), expected)


def test_process_workers_with_memory_maps_need_no_other_signature(monkeypatch):
    monkeypatch.setattr("skdensity_trees._runtime.parallel._WORK_WORTH_A_POOL", 0)
    X, y = make_table()
    with joblib.parallel_config("loky", max_nbytes=0):
        for estimator, method in make_estimators(n_jobs=2):
            assert np.isfinite(getattr(estimator.fit(X, y), method)(X)).all()


@pytest.mark.parametrize(
    "convert",
    [
        np.asfortranarray,
        lambda array: np.repeat(array, 2, axis=0)[::2],
        lambda array: array.astype(np.float32),
        lambda array: array.astype(">f8"),
        lambda array: pd.DataFrame(array) if array.ndim == 2 else pd.Series(array),
    ],
    ids=["Fortran order", "strided", "float32", "big-endian", "pandas"],
)
def test_other_layouts_and_dtypes_need_no_other_signature(convert):
    X, y = make_table()
    X = X.astype(np.float32).astype(float)
    weights = 1.0 + np.arange(len(X)) % 3
    for estimator, method in make_estimators()[:2]:
        expected = getattr(estimator.fit(X, y, sample_weight=weights), method)(X)
        estimator.fit(convert(X), y, sample_weight=convert(weights))
        assert getattr(estimator, method)(convert(X)) == pytest.approx(expected, abs=1e-3)
