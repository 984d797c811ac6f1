"""What missing cells cost: scoring, imputing and EM. Warm, on one thread."""

from functools import partial

import numpy as np
from common import load_table, print_row, run_studies, timed, warm_time, with_missing
from operations import SHAPES, make_table

from skdensity_trees import DensityImputer, TreeMixtureDensity

report = partial(print_row, widths=(58,), digits=3)


def scoring(data):
    X = make_table(20_000, 70, 4)[0].astype(np.float32)
    mixture = TreeMixtureDensity(8, random_state=0).fit(X)

    def milliseconds(rows, budget=1.0):
        return 1000 * warm_time(partial(mixture.score_samples, rows), budget)

    complete, holed = milliseconds(X), with_missing(X, 0.2)
    without = [
        milliseconds(np.where(np.arange(70) == column, np.float32("nan"), X), 0.05)
        for column in range(70)
    ]
    report("8 trees, 20,000 × 70 with four states", "ms", "× complete")
    for title, spent in {
        "complete rows": complete,
        "one column missing, mean over the columns": np.mean(without),
        "one column missing, the worst": max(without),
        "a fifth of the cells missing": milliseconds(holed),
    }.items():
        report(title, spent, spent / complete)
    report("one complete row", milliseconds(X[:1]))
    report("one row with a fifth missing", milliseconds(holed[:1]))


def imputing(data):
    X, _ = make_table(*SHAPES["long"])
    mixture = TreeMixtureDensity(8, random_state=0).fit(X)
    report("impute 200,000 × 20, s", warm_time(partial(mixture.impute, with_missing(X, 0.2))))
    proteins = load_table(data, "dhfr_protein_msa").sample(frac=1, random_state=0).iloc[:3000]
    holed = with_missing(proteins, 0.2)
    DensityImputer().fit_transform(holed.iloc[:200, :5])
    report("fit and impute dhfr, s", timed(lambda: DensityImputer().fit_transform(holed))[1])


def em(data):
    report("EM with a fifth of the cells missing, s", "8 × 10 steps", "default")
    for shape in [(20_000, 70, 4), (5000, 100, 2), (5000, 20, 12)]:
        X = with_missing(make_table(*shape)[0], 0.2)
        fixed = TreeMixtureDensity(8, smoothing=1, shrinkage=10, edge_penalty=0, max_iter=10, tol=0)
        seconds = []
        for mixture in (fixed, TreeMixtureDensity()):
            mixture.set_params(random_state=0).fit(X[:300])
            seconds.append(timed(partial(mixture.fit, X))[1])
        report("{:,} × {} with {} states".format(*shape), *seconds)


if __name__ == "__main__":
    run_studies(__doc__, [scoring, imputing, em])
