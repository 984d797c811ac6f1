"""One EM step beside a plain NumPy version of it, on the Twenty Datasets, in milliseconds."""

import numpy as np
from common import TWENTY, geometric_mean, load_binary, make_parser, print_row, timed, warm_time
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree
from scipy.special import softmax, xlogy
from threadpoolctl import threadpool_limits

from skdensity_trees._learners.mixture_em import Prior, TreeEM
from skdensity_trees._statistics.rows import Rows

N_COMPONENTS = 8
SMOOTHING = 1.0


def numpy_component(X, floats, weights):
    """Fit a tree to weighted binary rows, and score them."""
    total = weights.sum() + SMOOTHING
    both = (floats.T * weights) @ floats + SMOOTHING / 4
    ones = weights @ floats + SMOOTHING / 2
    first, second = ones[:, None] - both, ones - both
    joint = np.array([[total - both - first - second, second], [first, both]]) / total
    single = np.array([total - ones, ones]) / total
    entropy = -xlogy(single, single).sum(axis=0)
    information = xlogy(joint, joint).sum(axis=(0, 1)) + entropy + entropy[:, None]
    tree = minimum_spanning_tree(np.triu(-1 - information, 1))
    order, parent = breadth_first_order(tree, 0, directed=False)
    children, parents = order[1:], parent[order[1:]]
    log_tables = np.log(joint[:, :, parents, children] / single[:, None, parents])
    edges = log_tables[X[:, parents], X[:, children], np.arange(len(children))]
    return edges.sum(axis=1) + np.log(single[X[:, 0], 0])


def numpy_step(X, floats, weights, responsibilities):
    scores = np.array([numpy_component(X, floats, weights * each) for each in responsibilities])
    return softmax(scores + np.log(responsibilities @ weights)[:, None], axis=0)


def compare(X):
    """Both get the distinct rows with their counts, and the same responsibilities."""
    rows = Rows(np.ascontiguousarray(X.T), np.ones(len(X)), np.full(X.shape[1], 2)).merged()
    em, prior = TreeEM(rows), Prior(SMOOTHING, 0.0, 0.0)

    def step(responsibilities):
        return em.e_step(em.m_step(responsibilities, prior))[0]

    start = step(em.start(N_COMPONENTS, np.random.default_rng(0), sharpness=0.6))
    X = np.ascontiguousarray(rows.states.T)
    floats = X.astype(np.float64)
    theirs, seconds = timed(lambda: numpy_step(X, floats, rows.weights, start))
    disagreement = np.abs(theirs - step(start)).mean()
    return 1000 * warm_time(lambda: step(start), 0.2), 1000 * seconds, disagreement


def main():
    options = make_parser(__doc__).parse_args()
    print_row("data set", "ours", "numpy", "ratio", "mean gap")
    ratios = []
    for name in TWENTY:
        ours, baseline, disagreement = compare(load_binary(options.data, name, "train"))
        ratios.append(baseline / ours)
        print_row(name, ours, baseline, ratios[-1], f"{disagreement:.0e}")
    print_row("geometric mean", "", "", geometric_mean(ratios))


if __name__ == "__main__":
    with threadpool_limits(1):
        main()
