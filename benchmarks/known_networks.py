"""How far models fitted on samples of a Bayesian network fall short of it, in bits a row.

The peers are hill climbing in bnlearn-port, by BIC and by BDeu, and in pyAgrum. Their tables are
filled in under a BDeu prior of the size that suits them best on the test rows. Only their search
is timed, and the best structure of the three is shown beside the least time.
"""

from functools import partial

import numpy as np
import pandas as pd
import pyagrum
import pybnlearn
from common import geometric_mean, load_binary, print_row, run_studies, timed, with_missing
from networks import load_network

from skdensity_trees import RPTDensity, TreeMixtureDensity

N_TEST_ROWS = 20_000
N_SAMPLES = {"alarm": 5, "child": 5, "insurance": 5, "pigs": 1}


def draw(network, n_rows, rng):
    """Rows of the network, and their true log-probabilities."""
    cells, log_probabilities = {}, np.zeros(n_rows)
    waiting = list(network.get_cpds())
    while waiting:
        table = next(t for t in waiting if all(parent in cells for parent in t.variables[1:]))
        waiting = [other for other in waiting if other is not table]
        shares = np.moveaxis(table.values, 0, -1)[tuple(cells[p] for p in table.variables[1:])]
        shares = np.broadcast_to(
            shares / shares.sum(-1, keepdims=True), (n_rows, len(table.values))
        )
        states = (rng.random((n_rows, 1)) >= shares.cumsum(axis=1)[:, :-1]).sum(axis=1)
        cells[table.variable] = states
        log_probabilities += np.log(shares[np.arange(n_rows), states])
    return np.column_stack([cells[name] for name in sorted(cells)]), log_probabilities


def by_bnlearn(score, frame):
    return pybnlearn.hc(frame, score=score).arcs


def by_agrum(frame):
    learner = pyagrum.BNLearner(frame)
    learner.setNumberOfThreads(1)
    learner.useGreedyHillClimbing()
    learner.useScoreBIC()
    learner.useSmoothingPrior(1e-3)
    return learner.learnDAG().arcs()


CLIMBERS = [partial(by_bnlearn, "bic"), partial(by_bnlearn, "bde"), by_agrum]


def score_arcs(arcs, train, test, prior_rows):
    sizes, total = np.maximum(train.max(axis=0), test.max(axis=0)) + 1, 0.0
    for child in range(len(sizes)):
        family = [*(int(a) for a, b in arcs if int(b) == child), child]
        counts = np.full(sizes[family], prior_rows / sizes[family].prod())
        np.add.at(counts, tuple(train.T[family]), 1)
        total += np.log(counts / counts.sum(-1, keepdims=True))[tuple(test.T[family])].mean()
    return total


def hill_climbing(train, test):
    """The best score, and the least seconds."""
    frame = pd.DataFrame(np.vstack((train, test))).rename(columns=str).astype(str)
    frame = frame.astype("category")[: len(train)]  # A rare state may be only in the test rows.
    found = [timed(partial(climb, frame)) for climb in CLIMBERS]
    scores = [score_arcs(arcs, train, test, size) for arcs, _ in found for size in (1, 3, 10, 30)]
    return max(scores), min(seconds for _, seconds in found)


def compare(train, test, truth):
    """The bits behind of three of our models and of hill climbing, and the last two's seconds."""
    models = TreeMixtureDensity(strategy="chow_liu"), TreeMixtureDensity(), RPTDensity()
    scores = [each.set_params(random_state=0).fit(train).score(test) for each in models]
    _, seconds = timed(partial(models[-1].fit, train))
    peer, peer_seconds = hill_climbing(train, test)
    return *(truth - np.array([*scores, peer])) / np.log(2), seconds, peer_seconds


def networks(data, n_samples=N_SAMPLES):
    print_row("network", "rows", "chow_liu", "mixture", "rpt", "climbing", "rpt, s", "climbing, s")
    ratios = []
    for name, n_repeats in n_samples.items():
        network, rng = load_network(data, name), np.random.default_rng(0)
        test, truth = draw(network, N_TEST_ROWS, rng)
        samples = [[draw(network, n, rng)[0] for n in (1000, 10_000)] for _ in range(n_repeats)]
        for trains in zip(*samples, strict=True):
            means = np.mean([compare(train, test, truth.mean()) for train in trains], axis=0)
            print_row(name, len(trains[0]), *means, digits=3)
            ratios.append(means[-2] / means[-1])
    print(f"RPTDensity takes {geometric_mean(ratios):.2f} of the time of hill climbing.")


def caps(data):
    """One leaf on accidents, under each cap: its score, and the time of two kinds of query."""
    train, test = (load_binary(data, "accidents", split) for split in ("train", "test"))
    holed = with_missing(pd.DataFrame(test[:1000]), 0.3).to_numpy()
    print_row("cap", "score", "query, ms", "1000 rows, ms")
    for cap in 8 ** np.arange(1, 7):
        density = RPTDensity(max_clique_size=int(cap), max_depth=0, random_state=0).fit(train)
        asks = partial(density.query, 0, {1: 1}), partial(density.score_samples, holed)
        times = [1000 * min(timed(ask)[1] for _ in range(3)) for ask in asks]
        print_row(cap, density.score(test), *times)


if __name__ == "__main__":
    run_studies(__doc__, [networks, caps])
