"""Filling hidden numbers beside `IterativeImputer`, and how often intervals hold the truth."""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from common import (
    geometric_mean,
    load_csv,
    print_row,
    run_studies,
    timed,
    times_as_numbers,
    with_missing,
)
from sklearn.ensemble import ExtraTreesRegressor
from sklearn.impute import IterativeImputer

from skdensity_trees import DensityImputer, EnsembleDensity, TreeMixtureDensity
from skdensity_trees._learners import defaults

MIXED = ["diamonds", "taxis", "penguins"]
NUMERIC = [
    *("sonar", "ionosphere", "pima", "vehicle", "wine_red", "segment", "wine_white", "spambase"),
    *("phoneme", "satimage", "magic", "casp"),
]
TARGETS = {"diamonds": "price", "casp": "RMSD", "wine_red": "alcohol", "wine_white": "alcohol"}
MAX_ROWS = 2000


def load(data, name):
    return load_csv(data, "mixed" if name in MIXED else "numeric", name)


def hidden_numbers(data, name, seed):
    """Some rows with 15% of their numbers hidden, and those columns as they were."""
    X = load(data, name).sample(frac=1, random_state=seed)[:MAX_ROWS]
    truth = X.select_dtypes("number")
    truth = truth.loc[:, truth.std() > 0]
    return X.assign(**with_missing(truth, 0.15, seed)), truth


def errors(filled, X, truth):
    """The mean absolute error and the root mean square, in each column's standard deviations."""
    misses = ((filled[truth.columns] - truth) / truth.std()).where(X[truth.columns].isna())
    return np.nanmean(np.abs(misses)), np.sqrt(np.nanmean(misses**2))


def ours(X):
    return DensityImputer().fit_transform(X)


def extra_trees(X):
    """Three rounds of 30 trees. Times become numbers, and other text the ranks of its labels."""
    X = times_as_numbers(X)
    X = X.assign(
        **{name: pd.factorize(X[name], sort=True)[0] for name in X.select_dtypes(exclude="number")}
    )
    imputer = IterativeImputer(
        ExtraTreesRegressor(30, random_state=0), max_iter=3, skip_complete=True, random_state=0
    )
    return imputer.set_output(transform="pandas").fit_transform(X)


def filling(data, fillers=(ours, extra_trees), seed=0):
    print_row("table", *(title for each in fillers for title in (each.__name__, "rms", "seconds")))
    results = []
    for name in MIXED + NUMERIC:
        X, truth = hidden_numbers(data, name, seed)
        fillers[0](X[:300])  # To compile.
        found = [timed(partial(fill, X)) for fill in fillers]
        results.append([(*errors(filled, X, truth), seconds) for filled, seconds in found])
        print_row(name, *np.ravel(results[-1]), digits=3)
    print_row(
        "geometric mean", *map(geometric_mean, np.reshape(results, (len(results), -1)).T), digits=3
    )


def ablation(data):
    """Mean error and seconds with one constant changed, on other cells than those reported."""
    changes = [{}, {"FILLING_MEMBERS": 1}, {"FILLING_STEPS": 2}, {"FILLING_ROWS_PER_COLUMN": 0}]
    changes.append({"FILLING_NUMBER_SHARE": 2})
    tables = [hidden_numbers(data, name, 1) for name in MIXED + NUMERIC if name != "spambase"]
    for change in changes:
        with mock.patch.dict(vars(defaults), change):
            found = [timed(partial(ours, X)) for X, _ in tables]
        misses = [errors(filled, *pair)[0] for (filled, _), pair in zip(found, tables, strict=True)]
        means = geometric_mean(misses), geometric_mean([seconds for _, seconds in found])
        print_row(str(change), *means, widths=(36,), digits=3)


def intervals(data):
    """Percent of held-out values between the quantiles at 5% and 95%.

    Rounded values often lie on an end, and then count as half. First for the table's usual target,
    then with the ends counted in full, and last as a mean over the columns of numbers.
    """
    print_row("table", "model", "target", "with ends", "all columns", widths=(12, 20))
    for name, target in TARGETS.items():
        X = load(data, name).drop_duplicates().sample(frac=1, random_state=0)
        test, train = X[: min(1000, len(X) // 3)], X[min(1000, len(X) // 3) :][:8000]
        for model in (TreeMixtureDensity(), EnsembleDensity(n_estimators=16)):
            kinds, shares = model.set_params(random_state=0).fit(train).column_kinds_, {}
            for column in X.columns[np.array(kinds) != "categorical"]:
                ends = model.predict_column(test, column, quantiles=[0.05, 0.95]).T
                shares[column] = [
                    test[column].between(*ends, k).mean() for k in ("both", "neither")
                ]
            line = np.mean(shares[target]), shares[target][0], np.mean(list(shares.values()))
            print_row(name, type(model).__name__, *100 * np.array(line), widths=(12, 20), digits=1)


if __name__ == "__main__":
    run_studies(__doc__, [filling, ablation, intervals])
