"""The tables with a class, and how the benchmarks of classification score a model on them."""

from typing import NamedTuple

import numpy as np
from common import CLASS_COLUMNS, load_csv, load_table, timed, times_as_numbers
from sklearn.datasets import load_digits, load_iris
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.model_selection import StratifiedKFold

from skdensity_trees import DensityClassifier

WIDE = "golub_leukemia"
BUNDLED = {"iris": load_iris, "digits": load_digits}
OF_NUMBERS = [
    *("sonar", "ionosphere", "pima", "vehicle", "segment"),
    *("spambase", "phoneme", "satimage", "magic"),
]
OF_MIXED = {
    "diamond_cut": ("diamonds", "cut"),
    "diamond_if": ("diamonds", "clarity"),
    "taxis": ("taxis", "color"),
}
OF_LABELS = [name for name, target in CLASS_COLUMNS.items() if target and name != WIDE]
TASKS = [*OF_LABELS, *OF_NUMBERS, *OF_MIXED, *BUNDLED]


def load_task(data, name):
    """A frame as it is read, and its classes as text."""
    if name in BUNDLED:
        X, y = BUNDLED[name](return_X_y=True, as_frame=True)
    elif name in OF_MIXED:
        X = load_csv(data, "mixed", OF_MIXED[name][0])
        y = X.pop(OF_MIXED[name][1])
    elif name in OF_NUMBERS:
        X = load_csv(data, "numeric", name)
        y = X.pop("class")
    else:
        X = load_table(data, name)
        y = X.pop(CLASS_COLUMNS[name])
    return X, (y == "IF" if name == "diamond_if" else y).to_numpy().astype(str)


def folds(y):
    return list(StratifiedKFold(5, shuffle=True, random_state=0).split(y, y))


def for_boosting(X):
    """Times as numbers, and other text as categories."""
    X = times_as_numbers(X)
    return X.astype(dict.fromkeys(X.select_dtypes(exclude="number"), "category"))


# A contender takes the table, the classes and the training rows. It returns a model and the table
# as that model needs it, which is not timed.


def ours(X, y, train):
    return DensityClassifier(), X


def boosting(X, y, train):
    # Its own stratified hold-out refuses a class that has one training row.
    stops_early = len(train) > 10_000 and np.unique(y[train], return_counts=True)[1].min() > 1
    # Without any regularisation it diverges on nursery, which has a class of two rows.
    model = HistGradientBoostingClassifier(
        early_stopping=bool(stops_early), l2_regularization=1.0, random_state=0
    )
    return model, for_boosting(X)


class Result(NamedTuple):
    accuracy: float  # in percent
    log_loss: float
    seconds: float


def predict(contender, X, y, train, test):
    """The classes and their probabilities for the test rows; and the seconds, with the fit."""
    model, X = contender(X, y, train)
    fitting, new = X.iloc[train], X.iloc[test]
    probabilities, seconds = timed(lambda: model.fit(fitting, y[train]).predict_proba(new))
    return model.classes_, probabilities, seconds


def measure(contender, X, y, splits, hidden=0.0):
    """The mean over the splits, with a `hidden` share of the test cells missing."""
    results = []
    for train, test in splits:
        missing = np.zeros(X.shape, bool)
        missing[test] = np.random.default_rng(0).random((len(test), X.shape[1])) < hidden
        classes, probabilities, seconds = predict(contender, X.mask(missing), y, train, test)
        of_truth = np.maximum((probabilities * (y[test, None] == classes)).sum(axis=1), 1e-15)
        accuracy = np.mean(classes[probabilities.argmax(axis=1)] == y[test])
        results.append((100 * accuracy, -np.log(of_truth).mean(), seconds))
    return Result(*np.mean(results, axis=0))


def with_few_rows(splits, n_rows=50):
    rng = np.random.default_rng(0)
    return [
        (rng.permutation(train)[:n_rows], rng.permutation(test)[:2000]) for train, test in splits
    ]
