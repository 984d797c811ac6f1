"""`DensityClassifier()` beside gradient boosting, five-fold, on every table with a class.

Ours reads each table as it is. Boosting gets categorical dtypes, and times as numbers. The naive
and the tree-augmented Bayes classifiers get numbers in five quantile bins, and missing cells as one
more label; the latter needs bnlearn-port.
"""

import numpy as np
import pandas as pd
from class_tasks import (
    OF_LABELS,
    TASKS,
    WIDE,
    boosting,
    folds,
    load_task,
    measure,
    ours,
    predict,
    with_few_rows,
)
from common import geometric_mean, print_row, run_studies
from sklearn.datasets import make_classification
from sklearn.metrics import average_precision_score
from sklearn.naive_bayes import CategoricalNB

# A table, its class that is to be rare, and the share to which that class is thinned, if any.
RARE = [
    ("diamond_if", "True", None),
    ("letter", "H", None),
    ("car", "good", None),
    ("adult", ">50K", 0.03),
    ("magic", "ch", 0.03),
    ("spambase", "c1", 0.03),
    ("phoneme", "c1", 0.03),
]


def compare(data, names, contenders, choose=list, hidden=0.0):
    """A line for each table, and the means."""
    titles = (title for each in contenders for title in (each.__name__, "log-loss", "seconds"))
    print_row("table", *titles)
    results = []
    for name in names:
        X, y = load_task(data, name)
        splits = choose(folds(y))
        measure(ours, X, y, with_few_rows(splits[:1], 2000), hidden)  # To compile.
        results.append([measure(each, X, y, splits, hidden) for each in contenders])
        print_row(name, *np.ravel(results[-1]), digits=3)
    print_row("mean", *np.mean(results, axis=0).ravel(), digits=3)
    times = np.array(results)[..., -1].T
    print_row("time, first over", *(geometric_mean(times[0] / each) for each in times[1:]))


def tables(data):
    compare(data, TASKS, [ours, boosting])
    compare(data, [WIDE], [ours, boosting])


def few_rows(data):
    compare(data, TASKS, [ours, boosting], with_few_rows)


def missing_cells(data):
    compare(data, TASKS, [ours, boosting], hidden=0.3)


def rare_classes(data):
    """Average precision; the predicted count of the class over the true one; and calibration.

    That is the gap between those counts within ten bands of probability, summed, over the true one.
    """
    print_row("table", "share", "ours", "count", "gap", "boosting", "count", "gap")
    for name, rare, share in RARE:
        X, y = load_task(data, name)
        y = y == rare
        if share:
            n_kept = round(np.sum(~y) * share / (1 - share))
            dropped = np.random.default_rng(0).permutation(np.flatnonzero(y))[n_kept:]
            X, y = X.drop(X.index[dropped]), np.delete(y, dropped)
        cells = []
        for contender in (ours, boosting):
            chances = np.empty(len(y))
            for train, test in folds(y):
                chances[test] = predict(contender, X, y, train, test)[1][:, 1]
            gap = np.abs(np.bincount(np.minimum(10 * chances, 9).astype(int), chances - y)).sum()
            cells += average_precision_score(y, chances), chances.sum() / y.sum(), gap / y.sum()
        print_row(name, y.mean(), *cells, digits=3)


def small_tables(_):
    """Seconds a fold on 1,000 rows of 50 numbers."""
    print_row("classes", "missing", "ours", "boosting")
    for n_classes, share in [(2, 0.0), (10, 0.0), (25, 0.0), (2, 0.1)]:
        X, y = make_classification(1000, 50, n_informative=20, n_classes=n_classes, random_state=0)
        X = pd.DataFrame(X).mask(np.random.default_rng(0).random(X.shape) < share)
        measure(ours, X, y, folds(y)[:1])
        print_row(n_classes, share, *(measure(m, X, y, folds(y)).seconds for m in (ours, boosting)))


def bayes_peers(data):
    compare(data, OF_LABELS, [naive_bayes, tree_augmented])


def discretize(X, train):
    """Codes from 0, with the bins set on the training rows."""
    codes = {}
    for name, column in X.items():
        if pd.api.types.is_numeric_dtype(column) and column.nunique() > 20:
            edges = np.unique(column.iloc[train].quantile([0.2, 0.4, 0.6, 0.8]))
            column = pd.Series(np.searchsorted(edges, column)).mask(column.isna().to_numpy())
        codes[name] = pd.factorize(column, use_na_sentinel=False)[0]
    return pd.DataFrame(codes)


def naive_bayes(X, y, train):
    codes = discretize(X, train)
    return CategoricalNB(min_categories=codes.max() + 1), codes


def tree_augmented(X, y, train):
    codes = discretize(X, train)
    codes = codes.loc[:, codes.nunique() > 1]
    codes = codes.set_axis([f"x{j}" for j in range(codes.shape[1])], axis=1)
    return TreeAugmented(), codes.assign(y=y).astype(str).astype("category")


class TreeAugmented:
    """Its tables hold the class as column y, which a prediction does not read."""

    def fit(self, factors, _):
        import pybnlearn

        self.classify = pybnlearn.classify
        structure = pybnlearn.tree_bayes(factors, "y")
        self.network = pybnlearn.fit(structure, factors, method="bayes", iss=10)
        return self

    def predict_proba(self, factors):
        _, probabilities = self.classify(self.network, factors, training="y", prob=True)
        self.classes_ = np.array(probabilities.columns)
        return probabilities.to_numpy()


if __name__ == "__main__":
    run_studies(__doc__, [tables, few_rows, missing_cells, rare_classes, small_tables, bayes_peers])
