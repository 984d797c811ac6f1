"""Speed beside the fastest peer for each job: one thread, warm, in milliseconds.

Our times go through the public estimator, with its validation. Every library gets the data in
the form it prefers, converted before the clock starts. See doc/benchmarks.rst for the installs.
"""

import warnings

import numpy as np
import pandas as pd
import pybnlearn
import torch
from common import (
    geometric_mean,
    load_binary,
    load_table,
    make_parser,
    print_row,
    tree_sample,
    warm_time,
    with_missing,
)
from deeprob.spn.structure.cltree import BinaryCLT
from pomegranate.bayesian_network import BayesianNetwork
from spflow.modules.leaves import CLTree
from threadpoolctl import threadpool_limits

from skdensity_trees import DensityClassifier, TreeMixtureDensity

BINARY = ("nltcs", "dna", "baudio", "bbc")
MORE_STATES = ("splice", "syn4")
SAMPLED = ("nltcs", "dna", "baudio", "splice", "syn4")


def load(data, name):
    """Training and test rows, as bytes."""
    if name in BINARY:
        return load_binary(data, name, "train"), load_binary(data, name, "test")
    if name == "syn4":
        X = tree_sample(25_000, 100, 4)
        return X[:20_000], X[20_000:]
    frame = load_table(data, "splice").drop(columns="Class")
    frame = frame[frame.isin(list("ACGT")).all(axis=1)].sample(frac=1, random_state=0)
    X = np.ascontiguousarray(frame.map("ACGT".index), np.uint8)
    return X[:2000], X[2000:]


def our_tree(train):
    return TreeMixtureDensity(strategy="chow_liu").fit(train)


def deeprob_tree(floats):
    tree = BinaryCLT(list(range(floats.shape[1])), root=0)
    tree.fit(floats, [[0, 1]] * floats.shape[1], alpha=0.1)
    return tree


def as_factors(X):
    return pd.DataFrame(
        {f"x{j}": pd.Categorical(column.astype(str)) for j, column in enumerate(X.T)}
    )


# Each job returns our call and the peer's.


def fit_binary(train, test):
    floats = train.astype(np.float32)
    return lambda: our_tree(train), lambda: deeprob_tree(floats)


def fit_more_states(train, test):
    tensor = torch.from_numpy(train.astype(np.int64))
    return lambda: our_tree(train), lambda: BayesianNetwork(algorithm="chow-liu").fit(tensor)


def score(train, test):
    ours, floats = our_tree(train), test.astype(np.float32)
    if train.max() == 1:
        peer, rows = deeprob_tree(train.astype(np.float32)), floats
    else:
        peer, rows = CLTree(list(range(train.shape[1])), K=4), torch.from_numpy(floats)
        peer.maximum_likelihood_estimation(torch.from_numpy(train.astype(np.float32)))
    return lambda: ours.score_samples(test), lambda: peer.log_likelihood(rows)


def score_with_missing(train, test):
    ours, peer = our_tree(train), deeprob_tree(train.astype(np.float32))
    rows = with_missing(test[:1000], 0.2)
    return lambda: ours.score_samples(rows), lambda: peer.log_likelihood(rows)


def sample(train, test):
    ours = our_tree(train)
    arcs = (f"[x{j}|x{p}]" if p >= 0 else f"[x{j}]" for j, p in enumerate(ours.trees_[0]))
    peer = pybnlearn.fit(pybnlearn.model2network("".join(arcs)), as_factors(train), method="bayes")
    return lambda: ours.sample(100_000), lambda: pybnlearn.rbn(peer, 100_000)


def classify(train, test):
    """The first column is the class."""
    factors = as_factors(np.vstack((train, test)))
    fitting, new = factors[: len(train)], factors[len(train) :]
    X, y, X_new = train[:, 1:].copy(), train[:, 0].copy(), test[:, 1:].copy()
    ours = DensityClassifier(TreeMixtureDensity(strategy="chow_liu"))

    def peer():
        network = pybnlearn.fit(pybnlearn.tree_bayes(fitting, "x0"), fitting, method="bayes")
        return pybnlearn.classify(network, new, training="x0")

    return lambda: ours.fit(X, y).predict(X_new), peer


JOBS = {
    "fit": ("Chow-Liu fit; deeprob-kit", fit_binary, BINARY),
    "fit_states": ("Chow-Liu fit, four states; pomegranate", fit_more_states, MORE_STATES),
    "score": ("score_samples; deeprob-kit, or SPFlow for four states", score, BINARY + MORE_STATES),
    "missing": ("score_samples, 20% missing; deeprob-kit", score_with_missing, BINARY),
    "sample": ("sample 100,000 rows; bnlearn-port", sample, SAMPLED),
    "classify": ("fit and predict; bnlearn-port's TAN", classify, ("nltcs", *MORE_STATES)),
}


def main():
    parser = make_parser(__doc__)
    parser.add_argument("--jobs", nargs="+", choices=JOBS, default=list(JOBS))
    options = parser.parse_args()
    inputs = {name: load(options.data, name) for name in BINARY + MORE_STATES}
    for title, job, names in (JOBS[key] for key in options.jobs):
        print(f"\n{title}")
        print_row("data", "ours", "peer", "ratio")
        ratios = []
        for name in names:
            ours, peer = (1000 * warm_time(call, 0.3) for call in job(*inputs[name]))
            ratios.append(peer / ours)
            print_row(name, ours, peer, ratios[-1])
        print_row("geometric mean", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    torch.set_num_threads(1)
    with threadpool_limits(1), torch.no_grad():
        main()
