"""How hard the ensemble's samples are to tell from its training rows, on five mixed tables.

The detection score is 2 - 2 AUC of a default XGBoost classifier over three folds, and is 1 if it
cannot tell. Copies would score well, so beside it stands the share of samples that lie nearer to a
training row than to a test row, among equally many of each; 0.5 is ideal.
"""

import numpy as np
import pandas as pd
from common import load_csv, load_table, make_parser, print_row, timed
from sklearn.metrics import pairwise_distances_argmin_min
from sklearn.model_selection import StratifiedKFold, cross_val_score
from xgboost import XGBClassifier

from skdensity_trees import EnsembleDensity

TABLES = ["adult", "default", "shoppers", "magic", "beijing"]
ADULT_TRAINING_ROWS = 32_561


def load_split(data, name):
    if name == "adult":
        table = load_table(data, name)
        return table[:ADULT_TRAINING_ROWS], table[ADULT_TRAINING_ROWS:]
    return [load_csv(data, "mixed", f"{name}.{split}") for split in ("train", "test")]


def detection_score(real, drawn):
    both = pd.concat([real, drawn], ignore_index=True)
    both = both.astype(dict.fromkeys(both.select_dtypes(exclude=["number", "bool"]), "category"))
    is_drawn = np.arange(len(both)) >= len(real)
    folds = StratifiedKFold(3, shuffle=True, random_state=0)
    judge = XGBClassifier(enable_categorical=True)
    auc = cross_val_score(judge, both, is_drawn, cv=folds, scoring="roc_auc").mean()
    return min(1.0, 2 - 2 * auc)


def share_nearer_training(train, test, drawn):
    """By city-block distance, with labels as indicators and numbers scaled by their range."""
    train, drawn = train.sample(len(test), random_state=0), drawn[:10_000]
    cells = pd.get_dummies(pd.concat([train, test, drawn]), dtype=float).astype(float)
    cells = ((cells - cells.min()) / (cells.max() - cells.min())).fillna(0).to_numpy()
    train, test, drawn = np.split(cells, [len(train), len(train) + len(test)])
    to_train, to_test = (
        pairwise_distances_argmin_min(drawn, rows, metric="manhattan")[1] for rows in (train, test)
    )
    return np.mean((to_train < to_test) + 0.5 * (to_train == to_test))


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--members", type=int, default=64)
    options = parser.parse_args()
    print_row("table", "detection", "nearer", "seconds")
    results = []
    for name in options.tables:
        train, test = load_split(options.data, name)
        density = EnsembleDensity(n_estimators=options.members, n_jobs=2, random_state=0)
        density.set_params(handle_missing="category")  # adult has missing cells.
        _, seconds = timed(lambda: density.fit(train))  # noqa: B023
        drawn = density.sample(len(train), random_state=0)
        nearer = share_nearer_training(train, test, drawn)
        results.append([detection_score(train, drawn), nearer, seconds])
        print_row(name, *results[-1], digits=3)
    print_row("mean", *np.mean(results, axis=0), digits=3)


if __name__ == "__main__":
    main()
