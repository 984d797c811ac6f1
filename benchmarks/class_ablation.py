"""What each expert and each tuned constant of the default classifier is worth.

Each line changes one thing, and gives the mean accuracy and log-loss over the tables with a class.
They are measured within the training rows of the first fold that `classification.py` reports.
"""

import warnings
from unittest import mock

import numpy as np
from class_tasks import TASKS, folds, load_task, measure, ours
from common import make_parser, print_row, without
from sklearn.utils.parallel import Parallel, delayed

from skdensity_trees._learners import defaults

VARIANTS = {
    "as it is": {},
    **{f"no {name}": without("CLASS_GAUSSIANS", name) for name in defaults.CLASS_GAUSSIANS},
    "no network": without("CLASS_NETWORKS", "network"),
    "no naive Bayes": without("CLASS_NETWORKS", "naive Bayes") | {"ROWS_FOR_PARENTS": 0.0},
    "8 trees": {"FOREST_TREES": (8, 8)},
    "1 threshold": {"THRESHOLDS_TRIED": 1},
    "no squashing": {"SQUASH_NATS": 1e4},
    "no priors in the pool": {"WEIGHT_PRIOR": 1e-3, "OFFSET_PRIOR": 1e-3},
    "2 folds": {"POOLING_FOLDS": 2},
    "as it is, cells hidden": {},
    "no fading, cells hidden": {"FADING_PRIOR": 1e9},
}


def measure_table(data, name, title):
    warnings.simplefilter("ignore")
    X, y = load_task(data, name)
    train = folds(y)[0][0]
    splits = [(train[fit], train[judge]) for fit, judge in folds(y[train])]
    with mock.patch.dict(vars(defaults), VARIANTS[title]):
        return measure(ours, X, y, splits[: 1 + 10_000 // len(y)], 0.3 * ("hidden" in title))


def main():
    data, widths = make_parser(__doc__).parse_args().data, (26,)
    print_row("change", "accuracy", "log-loss", widths=widths)
    for title in VARIANTS:
        results = Parallel(n_jobs=2)(delayed(measure_table)(data, name, title) for name in TASKS)
        print_row(title, *np.mean(results, axis=0)[:2], widths=widths, digits=4)


if __name__ == "__main__":
    main()
