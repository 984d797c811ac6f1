"""The ensemble beside the single estimators where rows are few, or columns are of mixed kinds.

Held-out log-likelihood, the ensemble's lead over the best of the others, and its standard error.
"""

import numpy as np
from common import CLASS_COLUMNS, TWENTY, load_binary, load_table, make_parser, print_row
from sklearn.model_selection import train_test_split

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity

MODELS = {
    "chow_liu": TreeMixtureDensity(strategy="chow_liu"),
    "constraint": TreeMixtureDensity(strategy="constraint"),
    "bagging": TreeMixtureDensity(strategy="bagging"),
    "em": TreeMixtureDensity(),
    "rpt": RPTDensity(),
    "ensemble": EnsembleDensity(),
}


def compare(name, train, test):
    seeded = (model.set_params(random_state=0, n_jobs=2) for model in MODELS.values())
    scores = np.array([model.fit(train).score_samples(test) for model in seeded])
    lead = scores[-1] - scores[scores[:-1].mean(axis=1).argmax()]
    print_row(name, *scores.mean(axis=1), lead.mean(), lead.std() / np.sqrt(len(lead)))


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--tables", nargs="*", choices=CLASS_COLUMNS, default=list(CLASS_COLUMNS))
    parser.add_argument("--sets", nargs="*", choices=TWENTY, default=TWENTY)
    parser.add_argument("--split", choices=["test", "valid"], default="test")
    options = parser.parse_args()
    print_row("data", *MODELS, "lead", "error")
    for name in options.tables:
        seed = int(options.split == "valid")
        compare(
            name,
            *train_test_split(load_table(options.data, name), test_size=0.2, random_state=seed),
        )
    for name in options.sets:
        train, test = (load_binary(options.data, name, split) for split in ("train", options.split))
        for n_rows in (50, 500):
            # Some training files are sorted, so their first rows are not a fair sample.
            chosen = np.random.default_rng(0).permutation(len(train))[:n_rows]
            compare(f"{name} {n_rows}", train[chosen], test)


if __name__ == "__main__":
    main()
