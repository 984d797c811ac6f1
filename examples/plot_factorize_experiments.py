"""
Factorising tables: the experiments of Cano et al.
==================================================

`skdensity_trees.rpt.factorize` turns a table into a recursive probability tree. Its threshold
ε is the mutual information that counts as none. This example repeats the three experiments of
*Learning Recursive Probability Trees from Probabilistic Potentials*, each on 30 random
distributions over six binary variables.
"""

from functools import reduce

import matplotlib.pyplot as plt
import numpy as np
from scipy.special import rel_entr

from skdensity_trees import rpt

EPSILONS = np.linspace(0, 0.01, 11)
N_RUNS = 30
rng = np.random.default_rng(0)


def random_table():
    table = rng.random([2] * 6)
    return table / table.sum()


def marginals(table):
    return [np.moveaxis(table, axis, 0).reshape(2, -1).sum(axis=1) for axis in range(table.ndim)]


def is_independent(table):
    return np.allclose(table, reduce(np.multiply.outer, marginals(table)))


def compare(tables_by_label, title, epsilons=EPSILONS):
    """Plot error and size against ε: the mean over the tables, and their middle half."""
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
    for label, tables in tables_by_label.items():
        errors, sizes, independent = np.empty((3, len(tables), len(epsilons)))
        for run, table in enumerate(tables):
            for step, epsilon in enumerate(epsilons):
                tree = rpt.factorize(table, epsilon=epsilon)
                errors[run, step] = np.sqrt(np.mean((tree.to_table() - table) ** 2))
                sizes[run, step] = tree.size
                independent[run, step] = is_independent(tree.to_table())
        for axis, figures in zip(axes, (errors, sizes), strict=True):
            axis.plot(epsilons, figures.mean(axis=0), marker="o", label=label)
            axis.fill_between(epsilons, *np.percentile(figures, [25, 75], axis=0), alpha=0.2)
        print(label)
        for step, epsilon in enumerate(epsilons):
            print(
                f"  epsilon {epsilon:.3f}: error {errors[:, step].mean():.5f}, "
                f"size {sizes[:, step].mean():.1f}, "
                f"wholly independent in {independent[:, step].sum():.0f} runs"
            )
    axes[0].set(xlabel="ε", ylabel="root mean squared error")
    axes[1].set(xlabel="ε", ylabel="numbers stored", ylim=0)
    axes[1].axhline(64, color="gray", linestyle=":", label="the table")
    axes[1].legend()
    figure.suptitle(title)


# %%
# Learning from a table (section 4.1)
# -----------------------------------
# At ε = 0 the tree is exact. As ε grows, more dependences are cut and the error rises.

tables = [random_table() for _ in range(N_RUNS)]
compare({"random tables": tables}, "4.1 Learning from a table")

# %%
# A random table has no structure, so within the paper's range of ε the tree does not shrink. Over
# ten times that range it collapses to a List of one factor for each variable.

compare({"random tables": tables}, "4.1 over a wider range", 10 * EPSILONS)

# %%
# Capturing repeated values (section 4.2)
# ---------------------------------------
# A probability tree splits on the most informative variable first. Pruning it replaces two
# sibling leaves by their mean, for as long as that loses less than a threshold in KL divergence.
# The harder the pruning, the more values repeat, and the smaller the exact tree.


def pruned(table, threshold):
    if table.ndim == 0:
        return table
    gains = [rel_entr(halves, halves.mean()).sum() for halves in marginals(table)]
    axis = int(np.argmax(gains))
    branches = [pruned(branch, threshold) for branch in np.moveaxis(table, axis, 0)]
    if gains[axis] < threshold and all(np.ptp(branch) == 0 for branch in branches):
        return np.full(table.shape, table.mean())
    return np.stack(branches, axis)


light = [pruned(table, 0.001) for table in tables]
severe = [pruned(table, 0.01) for table in tables]
compare({"light pruning": light, "severe pruning": severe}, "4.2 Capturing repeated values")

# %%
# Learning from the same model (section 4.3)
# ------------------------------------------
# A first tree is learned at ε = 0.002, and a second from the first one's table at ε = 0. They
# are the same distribution, though not always the same tree.

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), layout="constrained")
for label, originals in {"light pruning": light, "severe pruning": severe}.items():
    first = [rpt.factorize(table, epsilon=0.002) for table in originals]
    second = [rpt.factorize(tree.to_table(), epsilon=0) for tree in first]
    sizes = np.array([[tree.size for tree in trees] for trees in (first, second)])
    gaps = np.abs(sizes[1] - sizes[0])
    lost = np.array(
        [rel_entr(p, q.to_table()).sum() for p, q in zip(originals, second, strict=True)]
    )
    between = [
        rel_entr(p.to_table(), q.to_table()).sum() for p, q in zip(first, second, strict=True)
    ]
    print(label)
    print(f"  difference in size: mean {gaps.mean():.2f}, deviation {gaps.std():.2f}")
    print(f"  KL from the original: mean {lost.mean():.4f}, deviation {lost.std():.4f}")
    print(f"  KL between the two trees: at most {np.abs(between).max():.0e}")
    left.scatter(*sizes, alpha=0.6, label=label)
    right.plot(np.sort(lost), marker="o")
left.axline((0, 0), slope=1, color="gray", linestyle=":")
left.set(xlabel="size of the first tree", ylabel="size of the second tree")
left.legend()
right.set(xlabel="runs, sorted", ylabel="KL divergence from the original")
figure.suptitle("4.3 Learning from the same model")
plt.show()
