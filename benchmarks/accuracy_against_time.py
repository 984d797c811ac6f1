"""Test log-likelihood against fit time, beside deeprob-kit's LearnSPN. One thread."""

import warnings
from functools import partial

import numpy as np
from common import geometric_mean, load_binary, make_parser, print_row, timed
from deeprob.spn.algorithms.inference import log_likelihood
from deeprob.spn.learning.wrappers import learn_estimator
from deeprob.spn.structure.leaf import Bernoulli
from threadpoolctl import threadpool_limits

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity

SETS = ("nltcs", "dna", "baudio", "bbc")
one_step = partial(TreeMixtureDensity, smoothing=1, shrinkage=40, edge_penalty=2, max_iter=1)
SETTINGS = {
    "chow_liu": TreeMixtureDensity(strategy="chow_liu"),
    "rpt, no splits": RPTDensity(max_depth=0),
    "em, 8, one step": one_step(8),
    "em, 16, one step": one_step(16),
    "rpt": RPTDensity(),
    "em": TreeMixtureDensity(),
    **{f"ensemble of {n}": EnsembleDensity(n_estimators=n) for n in (4, 16, 64)},
}


def learn_spn(train):
    n_columns = train.shape[1]
    return learn_estimator(
        train,
        [Bernoulli] * n_columns,
        [[0, 1]] * n_columns,
        split_cols="gvs",
        learn_leaf="binary-clt",
        min_rows_slice=1024,
        learn_leaf_kwargs={"to_pc": False},
        random_state=0,
        verbose=False,
    )


def main():
    options = make_parser(__doc__).parse_args()
    results = {name: [] for name in ["LearnSPN", *SETTINGS]}
    for name in SETS:
        train, test = (load_binary(options.data, name, split) for split in ("train", "test"))
        network, seconds = timed(partial(learn_spn, train.astype(np.float32)))
        results["LearnSPN"].append(
            (float(log_likelihood(network, test.astype(np.float32)).mean()), seconds)
        )
        for title, model in SETTINGS.items():
            model.set_params(random_state=0).fit(train[:300, :10])  # Load the compiled code.
            _, seconds = timed(partial(model.fit, train))
            results[title].append((model.score(test), seconds))
    print_row("model", *(cell for name in SETS for cell in (name, "seconds")))
    for title, pairs in results.items():
        print_row(title, *np.ravel(pairs), digits=3)

    peer, ours = np.array(results.pop("LearnSPN")), np.array(list(results.values()))
    soonest = np.where(ours[:, :, 0] >= peer[:, 0], ours[:, :, 1], np.inf).min(axis=0)
    print(f"Reaches LearnSPN's likelihood {geometric_mean(peer[:, 1] / soonest):.1f} times sooner.")
    ratio = peer[:, 1].sum() / np.sum(results["rpt"], axis=0)[1]
    print(f"RPTDensity fits {ratio:.1f} times faster in all.")


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    with threadpool_limits(1):
        main()
