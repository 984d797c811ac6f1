"""Missing cells, imputation, and Meilă and Jordan's three classification tasks."""

import numpy as np
import pandas as pd
from common import load_binary, load_table, print_row, run_studies, timed, with_missing
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import IterativeImputer, KNNImputer, SimpleImputer
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.preprocessing import OrdinalEncoder

from skdensity_trees import (
    DensityClassifier,
    DensityImputer,
    EnsembleDensity,
    RPTDensity,
    TreeMixtureDensity,
)

CATEGORICAL = [
    "car",
    "connect4",
    "dhfr_protein_msa",
    "hapmap_chr22_snp",
    "house_votes",
    "mushroom",
    "nursery",
    "soybean_large",
    "splice",
]
MAX_IMPUTED_ROWS = 3000  # KNNImputer takes time with the square of the rows.


def missing(data):
    print("Test log-likelihood with 20% of the training cells missing")
    print_row("data", "model", "complete", "missing", "loss %", "mode-filled")
    splice = train_test_split(load_table(data, "splice"), train_size=2000, random_state=0)
    for name in ["nltcs", "baudio", "splice"]:
        train, test = splice
        if name != "splice":
            train, test = (pd.DataFrame(load_binary(data, name, s)) for s in ("train", "test"))
        holed = with_missing(train, 0.2)
        filled = holed.fillna(holed.mode().iloc[0])
        models = {
            "chow_liu": TreeMixtureDensity(strategy="chow_liu"),
            "mixture": TreeMixtureDensity(random_state=0),
            "rpt": RPTDensity(random_state=0),
        }
        for title, model in models.items():
            full, kept, modes = (model.fit(X).score(test) for X in (train, holed, filled))
            print_row(name, title, full, kept, 100 * (kept / full - 1), modes)


def through_indicators(imputer, X):
    """Impute one indicator for each label, and take the label whose indicator is highest."""
    groups = [
        pd.get_dummies(column, dtype=float).mask(column.isna(), axis=0) for _, column in X.items()
    ]
    filled = imputer.fit_transform(np.hstack(groups))
    parts = np.split(filled, np.cumsum([group.shape[1] for group in groups])[:-1], axis=1)
    return np.column_stack(
        [g.columns[p.argmax(axis=1)] for g, p in zip(groups, parts, strict=True)]
    )


def through_forests(X):
    """Predict each column from the others in turn. A linear model cannot predict labels."""
    encoder = OrdinalEncoder()
    forest = RandomForestClassifier(20, random_state=0)
    imputer = IterativeImputer(forest, initial_strategy="most_frequent", max_iter=2, random_state=0)
    return encoder.inverse_transform(imputer.fit_transform(encoder.fit_transform(X)))


IMPUTERS = {
    "ours": lambda X: DensityImputer().fit_transform(X),
    "simple": lambda X: SimpleImputer(strategy="most_frequent").fit_transform(X),
    "knn": lambda X: through_indicators(KNNImputer(), X),
    "iterative": through_forests,
}


def imputation(data, imputers=IMPUTERS):
    print("Percent of hidden cells restored, and seconds")
    print_row("table", *(cell for name in imputers for cell in (name, "seconds")))
    results = []
    for name in CATEGORICAL:
        truth = load_table(data, name).sample(frac=1, random_state=0).iloc[:MAX_IMPUTED_ROWS]
        holed = with_missing(truth, 0.2)
        hidden = (holed.isna() & truth.notna()).to_numpy()
        results.append([])
        for impute in imputers.values():
            filled, seconds = timed(lambda: impute(holed))  # noqa: B023
            results[-1] += [
                100 * np.mean((np.asarray(filled) == truth.to_numpy())[hidden]),
                seconds,
            ]
        print_row(name, *results[-1])
    print_row("mean", *np.mean(results, axis=0))


def meila_jordan(data):
    print("Percent correct with the class as a column of one density; mean of five random splits")
    print_row("task", "ours", "published")
    splice, nursery = load_table(data, "splice"), load_table(data, "nursery")
    tasks = [
        ("splice", splice[~splice.iloc[:, :-1].isin(list("DNRS")).any(axis=1)], 2000, 95.7),
        ("mushroom", load_table(data, "mushroom"), 7000, 99.98),
        ("nursery", nursery[nursery["class"] != "recommend"], 11_000, 99.3),
    ]
    grid = [
        {"estimator": [TreeMixtureDensity(strategy="chow_liu")], "estimator__smoothing": [1, 100]},
        {
            "estimator": [
                TreeMixtureDensity(smoothing=0.1, shrinkage=0, edge_penalty=0, max_iter=60)
            ],
            "estimator__n_components": [12, 30, 60],
        },
        {"estimator": [RPTDensity(max_depth=0), EnsembleDensity(n_estimators=16)]},
    ]
    for name, table, n_train, published in tasks:
        scores = []
        for seed in range(5):
            X, X_test, y, y_test = train_test_split(
                table.iloc[:, :-1], table.iloc[:, -1], train_size=n_train, random_state=seed
            )
            search = GridSearchCV(DensityClassifier(strategy="joint"), grid, cv=3).fit(X, y)
            scores.append(100 * search.score(X_test, y_test))
        print_row(name, np.mean(scores), published)


if __name__ == "__main__":
    run_studies(__doc__, [missing, imputation, meila_jordan])
