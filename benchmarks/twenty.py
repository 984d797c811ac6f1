"""Log-likelihood and fit time on the Twenty Datasets, with default settings.

Each model is fitted on the training split alone.
"""

import numpy as np
from common import TWENTY, load_binary, make_parser, print_row, timed

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity

MODELS = {
    "chow_liu": lambda **common: TreeMixtureDensity(strategy="chow_liu", **common),
    "mixture": TreeMixtureDensity,
    "rpt": RPTDensity,
    "ensemble": EnsembleDensity,
    "with_rows": lambda **common: EnsembleDensity(keep_rows=True, **common),
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS)[:3])
    parser.add_argument("--sets", nargs="+", choices=TWENTY, default=TWENTY)
    parser.add_argument("--split", choices=["test", "valid"], default="test")
    parser.add_argument("--rows", type=int, help="fit on only the first so many rows")
    parser.add_argument("--n-jobs", type=int, default=2)
    options = parser.parse_args()

    models = [MODELS[name](random_state=0, n_jobs=options.n_jobs) for name in options.models]
    for model in models:  # Compile before the clock runs.
        model.fit(np.random.default_rng(0).integers(2, size=(200, 5)))
    print_row("data set", *(cell for name in options.models for cell in (name, "seconds")))
    results = []
    for name in options.sets:
        train = load_binary(options.data, name, "train")[: options.rows]
        held_out = load_binary(options.data, name, options.split)
        results.append([])
        for model in models:
            _, seconds = timed(lambda: model.fit(train))  # noqa: B023
            results[-1] += [model.score(held_out), seconds]
        print_row(name, *results[-1], digits=3)
    means, totals = np.mean(results, axis=0), np.sum(results, axis=0)
    print_row("mean; total time", *np.where(np.arange(len(means)) % 2, totals, means), digits=3)


if __name__ == "__main__":
    main()
