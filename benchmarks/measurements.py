"""Test log-likelihood on tables of numbers, beside GaussianMixture, KernelDensity and a flow.

Repeated rows and the class are dropped, and at most 12,500 rows kept. Each column gets uniform
noise of one recording step, since a density could otherwise gain without limit on repeated values,
and is standardised. A fifth of the rows is the test set. The flow needs torch and zuko.
"""

import copy
import warnings

import numpy as np
import pandas as pd
from common import load_csv, make_parser, print_row, timed
from sklearn.datasets import load_breast_cancer, load_wine
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, train_test_split
from sklearn.neighbors import KernelDensity
from threadpoolctl import threadpool_limits

from skdensity_trees import EnsembleDensity, TreeMixtureDensity

BUNDLED = {"wine": load_wine, "breast_cancer": load_breast_cancer}
TABLES = [
    *BUNDLED,
    *("sonar", "ionosphere", "pima", "vehicle", "wine_red", "segment", "wine_white", "spambase"),
    *("phoneme", "satimage", "magic", "casp"),
]
MAX_ROWS = 12_500
FOLDS = KFold(3, shuffle=True, random_state=0)


def load_split(data, name):
    bundled = name in BUNDLED
    table = pd.DataFrame(BUNDLED[name]().data) if bundled else load_csv(data, "numeric", name)
    table = table.drop(columns="class", errors="ignore").drop_duplicates()
    X = table.loc[:, table.nunique() > 1].to_numpy(float)
    steps = np.array([np.diff(np.unique(column)).min() for column in X.T])
    rng = np.random.default_rng(0)
    X = rng.permutation(X)[:MAX_ROWS]
    X += steps * rng.uniform(-0.5, 0.5, X.shape)
    return train_test_split((X - X.mean(axis=0)) / X.std(axis=0), test_size=0.2, random_state=0)


def gaussian_mixture(train):
    sizes = [size for size in (1, 2, 4, 8, 16, 32, 64) if size <= len(train) / train.shape[1] / 2]
    grid = {"n_components": sizes, "reg_covar": [1e-6, 1e-4, 1e-2, 1e-1]}
    return GridSearchCV(GaussianMixture(random_state=0), grid, cv=FOLDS).fit(train).score_samples


def kernel_density(train):
    grid = {"bandwidth": np.geomspace(0.05, 1.5, 12)}
    # Its trees give wrong scores far from the rows, so all the rows go in one leaf.
    return GridSearchCV(KernelDensity(leaf_size=MAX_ROWS), grid, cv=FOLDS).fit(train).score_samples


def flow(train):
    """A neural spline flow of 5 layers, stopped when 20 epochs have not helped held-out rows."""
    import torch
    import zuko

    torch.manual_seed(0)
    torch.set_num_threads(1)
    fitting, held_out = train_test_split(torch.tensor(train).float(), test_size=0.1, random_state=0)
    model = zuko.flows.NSF(train.shape[1], transforms=5, hidden_features=(64, 64))
    optimizer, best, waited = torch.optim.Adam(model.parameters(), 2e-3), -np.inf, 0
    while waited < 20:
        for batch in fitting[torch.randperm(len(fitting))].split(256):
            optimizer.zero_grad()
            (-model().log_prob(batch).mean()).backward()
            optimizer.step()
        score, waited = model().log_prob(held_out).mean().item(), waited + 1
        if score > best:
            best, kept, waited = score, copy.deepcopy(model), 0
    return lambda X: kept().log_prob(torch.tensor(X).float()).detach().numpy()


MODELS = {
    "ensemble": lambda train: EnsembleDensity(random_state=0).fit(train).score_samples,
    "mixture": lambda train: TreeMixtureDensity(random_state=0).fit(train).score_samples,
    "gaussian": gaussian_mixture,
    "kernel": kernel_density,
    "flow": flow,
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--tables", nargs="+", choices=TABLES, default=TABLES)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    for model in options.models:  # So that compiling and importing are not timed.
        MODELS[model](load_split(options.data, "wine")[0])
    print_row("table", *(cell for model in options.models for cell in (model, "seconds")))
    for name in options.tables:
        (train, test), cells = load_split(options.data, name), []
        for model in options.models:
            score, seconds = timed(lambda: MODELS[model](train))  # noqa: B023
            cells += [float(score(test).mean()), seconds]
        print_row(name, *cells)


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
