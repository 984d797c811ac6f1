"""How well outliers are found: AUROC in percent on the ADBench sets in outliers/, and more.

Each model is fitted on half of the normal rows, at most 2,000, and scores at most 2,000 of the
others and 1,000 outliers. Defaults were chosen with other seeds than the 0 that is reported.
"""

from functools import partial
from unittest import mock

import numpy as np
import pandas as pd
from common import load_csv, load_table, print_row, run_studies, timed, with_missing, without
from sklearn.ensemble import IsolationForest
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import train_test_split
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import StandardScaler

from skdensity_trees import DensityOutlierDetector, EnsembleDensity, TreeMixtureDensity
from skdensity_trees._learners import defaults

# Each is fitted, and returns a function that scores rows, with lower for odder.


def ours(train):
    return DensityOutlierDetector().fit(train).score_samples


def forest(train):
    return IsolationForest(random_state=0).fit(train).score_samples


def neighbours(train):
    scaler = StandardScaler().fit(train)
    index = NearestNeighbors(n_neighbors=5).fit(scaler.transform(train))
    return lambda test: -index.kneighbors(scaler.transform(test))[0].mean(axis=1)


DETECTORS = [ours, forest, neighbours]


def split(path, seed):
    """The rows to fit on, the rows to score, and which of those are outliers."""
    with np.load(path) as file:
        X, y = file["X"], file["y"]
    rng = np.random.default_rng(seed)
    normal, odd = (rng.permutation(X[y == label]) for label in (0, 1))
    n_train = min(len(normal) // 2, 2000)
    others, odd = normal[n_train:][:2000], odd[:1000]
    return normal[:n_train], np.vstack((others, odd)), np.repeat([0, 1], [len(others), len(odd)])


def contaminated_split(path, seed):
    """At most 4,000 rows as they come, which are both fitted and scored."""
    with np.load(path) as file:
        X, y = file["X"], file["y"]
    rng = np.random.default_rng(seed)
    n_odd = max(10, round(y.mean() * 4000))  # A few sets would otherwise have none.
    normal, odd = (rng.permutation(X[y == k])[:n] for k, n in enumerate([4000 - n_odd, n_odd]))
    rows = np.vstack((normal, odd))
    return rows, rows, np.repeat([0, 1], [len(normal), len(odd)])


def ranking(data, make_split=split, seed=0):
    print_row("set", *(detector.__name__ for detector in DETECTORS))
    results = []
    for path in sorted((data / "outliers").glob("*.npz")):
        train, test, is_outlier = make_split(path, seed)
        results.append([100 * roc_auc_score(is_outlier, -each(train)(test)) for each in DETECTORS])
        print_row(path.stem, *results[-1], digits=1)
    print_row("mean", *np.mean(results, axis=0), digits=1)


def contaminated(data):
    ranking(data, contaminated_split)


def speed(data):
    """Seconds to fit on 50,000 rows, and to score 10,000."""
    print_row(
        "set", *(f"{each.__name__} {step}" for each in DETECTORS for step in ("fit", "score"))
    )
    for name in ("http", "smtp", "cover", "celeba"):
        X = np.random.default_rng(0).permutation(np.load(data / "outliers" / f"{name}.npz")["X"])
        cells = []
        for detector in DETECTORS:
            detector(X[:1000])(X[:10])
            score, seconds = timed(partial(detector, X[:50_000]))
            cells += seconds, timed(partial(score, X[-10_000:]))[1]
        print_row(name, *cells)


def false_alarms(data):
    """Percent of new rows flagged where 5 is asked for, by the share of their cells hidden.

    The last two are the least and the most when one whole column is missing.
    """
    shares = [0.0, 0.1, 0.3, 0.6]
    print_row("table", "rows", *shares, "least", "most")
    tables = {name: load_csv(data, "mixed", name) for name in ("diamonds", "taxis")}
    tables |= {name: load_table(data, name) for name in ("adult", "connect4")}
    tables |= {name: load_csv(data, "numeric", name) for name in ("magic", "satimage")}
    for name, X in tables.items():
        rest, new = train_test_split(X, test_size=3000, random_state=0)
        for train in (rest[:300], rest[:3000]):
            detector = DensityOutlierDetector().fit(train)
            asked = [with_missing(new, share) for share in shares]
            asked += [new.assign(**{column: np.nan}) for column in X.columns[:15]]
            rates = [100 * np.mean(detector.predict(each) < 0) for each in asked]
            print_row(name, len(train), *rates[:4], min(rates[4:]), max(rates[4:]), digits=1)


def odd_cells(data):
    """Percent of diamonds whose lowest cell is the one that was changed, by column.

    A swapped cell takes another row's different value. The cost is that of `score_cells` over that
    of `impute` on the same rows with 15% of their cells hidden.
    """
    train, test = train_test_split(
        load_csv(data, "mixed", "diamonds"), train_size=16_000, test_size=300, random_state=0
    )
    numbers, rng = train.select_dtypes("number").columns, np.random.default_rng(0)
    print_row("model", "change", *train, "numbers", "cost", widths=(24, *[8] * 13))
    for model in (TreeMixtureDensity(), EnsembleDensity(n_estimators=16), DensityOutlierDetector()):
        model.set_params(random_state=0).fit(train).score_cells(test[:2])
        cost = ""
        if hasattr(model, "impute"):
            model.impute(hidden := with_missing(test, 0.15))
            cost = (
                timed(partial(model.score_cells, test))[1] / timed(partial(model.impute, hidden))[1]
            )
        swapped = {c: [rng.choice(train[c][train[c] != v]) for v in test[c]] for c in train}
        for change, cells in (("swapped", swapped), ("times 10", 10 * test[numbers])):
            hits = pd.Series(np.nan, train.columns)
            for column in cells:
                lowest = model.score_cells(test.assign(**{column: cells[column]})).argmin(axis=1)
                hits[column] = 100 * np.mean(train.columns[lowest] == column)
            line = *hits, hits[numbers].mean(), cost
            print_row(type(model).__name__, change, *line, widths=(24, *[8] * 13), digits=1)


def ablation(data):
    """Mean AUROC on another split than the one reported, with one constant changed."""
    changes = {
        "as it is": {},
        **{f"no {name}": without("OUTLIER_GAUSSIANS", name) for name in defaults.OUTLIER_GAUSSIANS},
        "no cap on components": {"OUTLIER_COMPONENTS": 1000},
        "2 folds": {"N_FOLDS": 2},
    }
    splits = [split(path, seed=1) for path in sorted((data / "outliers").glob("*.npz"))]
    for title, change in changes.items():
        with mock.patch.dict(vars(defaults), change):
            scores = [100 * roc_auc_score(odd, -ours(train)(test)) for train, test, odd in splits]
        print_row(title, np.mean(scores), widths=(24,))


if __name__ == "__main__":
    run_studies(__doc__, [ranking, contaminated, speed, false_alarms, odd_cells, ablation])
