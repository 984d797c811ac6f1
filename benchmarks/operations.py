"""Milliseconds for every public operation, on each shape of table and through each interface.

Warm, on one thread. The tables are drawn from random mixtures of trees.
"""

import tempfile
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl
from common import print_row, timed, tree_sample, warm_time, with_missing
from scipy import sparse
from threadpoolctl import threadpool_limits

from skdensity_trees import (
    DensityClassifier,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
    load,
    rpt,
)

SHAPES = {  # rows, columns, states
    "tiny": (50, 8, 3),
    "long": (200_000, 20, 3),
    "wide": (200, 1000, 2),
    "many-state": (5000, 20, 30),
}
STRATEGIES = ("chow_liu", "constraint", "bagging", "random", "em")
chow_liu = partial(TreeMixtureDensity, strategy="chow_liu")


def as_text(X):
    return np.array([f"level {state:02}" for state in range(X.max() + 1)], object)[X]


def named(X):
    return {f"x{position}": column for position, column in enumerate(X.T)}


INTERFACES = {
    "bytes": lambda X: X,
    "int64": lambda X: X.astype(np.int64),
    "float64": lambda X: X.astype(np.float64),
    "strings": lambda X: pd.DataFrame(named(as_text(X))),
    "categorical": lambda X: pd.DataFrame(named(as_text(X)), dtype="category"),
    "polars": lambda X: pl.DataFrame({k: v.tolist() for k, v in named(as_text(X)).items()}),
    "sparse": sparse.csr_array,
}


def make_table(n_rows, n_columns, n_states):
    """Rows from two trees, and the tree of each."""
    y = np.random.default_rng(0).integers(2, size=n_rows)
    first, second = (tree_sample(n_rows, n_columns, n_states, seed) for seed in (1, 2))
    return np.where(y[:, None], first, second), y


def milliseconds(call):
    _, seconds = timed(call)
    return 1000 * (seconds if seconds > 1 else warm_time(call, 0.1))


def operations(X, y, folder):
    """Scores and queries use a mixture of eight trees."""
    model = TreeMixtureDensity(8, random_state=0).fit(X)
    classifier = DensityClassifier(chow_liu()).fit(X, y)
    holed, given = with_missing(X, 0.2), {0: X[0, 0]}
    fits = {name: TreeMixtureDensity(strategy=name) for name in STRATEGIES}
    fits |= {"rpt": RPTDensity(), "ensemble of 8": EnsembleDensity(n_estimators=8)}
    calls = {
        f"fit {k}": partial(each.set_params(random_state=0).fit, X) for k, each in fits.items()
    }
    return calls | {
        "fit chow_liu, missing": partial(chow_liu().fit, holed),
        "score": partial(model.score_samples, X),
        "score one row": partial(model.score_samples, X[:1]),
        "score, missing": partial(model.score_samples, holed),
        "sample": partial(model.sample, len(X)),
        "sample given": partial(model.sample, len(X), given=given),
        "query": partial(model.query, [1, 2], given),
        "predict_column_proba": partial(model.predict_column_proba, X, 1),
        "impute": partial(model.impute, holed),
        "information_gain": partial(model.information_gain, 1, given),
        "classifier fit": partial(classifier.fit, X, y),
        "classifier predict": partial(classifier.predict, X),
        "save": partial(model.save, folder / "model"),
        "load": partial(load, folder / "model"),
    }


def by_shape(folder):
    columns = []
    for shape in SHAPES.values():
        calls = operations(*make_table(*shape), folder)
        columns.append({name: milliseconds(call) for name, call in calls.items()})
    print_row("operation", *SHAPES, widths=(22,))
    for name in columns[0]:
        print_row(name, *(column[name] for column in columns), widths=(22,))


def by_interface():
    """With a Chow-Liu tree, beside which the cost of the interface shows most."""
    print_row("\nChow-Liu tree", *INTERFACES, widths=(31,))
    for title, shape in SHAPES.items():
        X, _ = make_table(*shape)
        columns = []
        for convert in INTERFACES.values():
            table = convert(X)
            model = chow_liu().fit(table)
            calls = {
                "fit": partial(chow_liu().fit, table),
                "score": partial(model.score_samples, table),
                "score one row": partial(model.score_samples, table[:1]),
                "sample": partial(model.sample, len(X)),
            }
            columns.append({name: milliseconds(call) for name, call in calls.items()})
        for name in columns[0]:
            print_row(f"{title}: {name}", *(column[name] for column in columns), widths=(30,))


def main():
    with tempfile.TemporaryDirectory() as folder:
        for call in operations(*make_table(*SHAPES["tiny"]), Path(folder)).values():
            call()  # Compile.
        by_shape(Path(folder))
    by_interface()
    table = np.random.default_rng(0).random((2,) * 12)
    print_row("\nfactorize 2**12 cells", milliseconds(partial(rpt.factorize, table, delta=0.001)))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
