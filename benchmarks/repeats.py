"""What weights and repeated rows cost on tables whose rows do not repeat by chance.

For each way of weighting: the change in log-likelihood of fresh rows beside the plain fit, the
percent of samples that copy a training row, and the seconds of the fit. Uneven weights must cost
something, so the last line is a plain fit on as few rows as their effective sample size.
"""

import numpy as np
import pandas as pd
from common import load_table, make_parser, print_row, timed
from sklearn.model_selection import train_test_split

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity

MODELS = {
    "chow_liu": TreeMixtureDensity(strategy="chow_liu"),
    "bagging": TreeMixtureDensity(strategy="bagging"),
    "mixture": TreeMixtureDensity(),
    "rpt": RPTDensity(),
    "ensemble": EnsembleDensity(n_estimators=16),
}
TABLES = ["groups", "car", "credit_approval", "mushroom"]


def groups(n_rows, rng):
    """15 columns of 5 states, which follow a hidden group."""
    typical = (rng.integers(4, size=(n_rows, 1)) + np.arange(15)) % 5
    return pd.DataFrame(
        np.where(rng.random((n_rows, 15)) < 0.45, typical, rng.integers(5, size=typical.shape))
    )


def weightings(train, rng):
    """Each name, with the rows and the weights to fit on."""
    n_rows = len(train)
    survey = rng.lognormal(6, 0.5, n_rows)
    yield "plain", train, None
    yield "weights 2", train, np.full(n_rows, 2)
    yield "weights 1e6", train, np.full(n_rows, 1e6)
    yield "every row twice", pd.concat([train, train]), None
    yield "a tenth twice", pd.concat([train, train[: n_rows // 10]]), None
    yield "survey", train, survey
    yield "survey, whole", train, survey.round()
    yield "survey / 1e6", train, survey / 1e6
    yield "plain, fewer rows", train[: round(survey.sum() ** 2 / (survey**2).sum())], None


def copied(rows, train):
    known = set(map(tuple, train.astype(str).to_numpy()))
    return 100 * np.mean([row in known for row in map(tuple, rows.astype(str).to_numpy())])


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    for name in options.tables:
        rng = np.random.default_rng(options.seed)
        table = groups(2500, rng) if name == "groups" else load_table(options.data, name)
        train, test = train_test_split(table, train_size=500, random_state=options.seed)
        print(f"{name}: {copied(test, train):.1f}% of fresh rows copy a training row")
        print_row(
            "",
            *(cell for title in MODELS for cell in (title, "copied", "seconds")),
            widths=(18, *[8] * 15),
        )
        plain = {}
        for title, X, weights in weightings(train, rng):
            cells = []
            for key, model in MODELS.items():
                model.set_params(random_state=options.seed)
                _, seconds = timed(lambda: model.fit(X, sample_weight=weights))  # noqa: B023
                score = model.score(test)
                cells += [
                    score - plain.setdefault(key, score),
                    copied(model.sample(5000, 0), X),
                    seconds,
                ]
            print_row(title, *cells, widths=(18, *[8] * 15))


if __name__ == "__main__":
    main()
