"""
Mixtures of trees: Schnitzler's study
=====================================

In *Constraint based learning of mixtures of trees* (2009), François Schnitzler puts each edge in
a number of trees that follows its mutual information. This example repeats his study and adds
bagging and EM: ten random Bayesian networks, samples of 50 and 500 rows, and the Kullback-Leibler
divergence from each network to the model learned from it.
"""

# %%
# Ten known truths
# ----------------
# Sixteen binary variables have 65,536 states, few enough to list, so every divergence is exact.
# The slides do not say how their networks were drawn. Here each variable has up to three parents
# and a table of uniformly random probabilities. Smoothing is the library's default, where the
# slides use maximum likelihood, whose divergence is infinite if a pair of values goes unseen.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

from skdensity_trees import TreeMixtureDensity

N_VARIABLES = 16
STATES = (np.arange(2**N_VARIABLES)[:, None] >> np.arange(N_VARIABLES)) & 1
rng = np.random.default_rng(0)


def random_network():
    """The probability of each of the states."""
    truth = np.ones(len(STATES))
    for child in range(N_VARIABLES):
        parents = rng.choice(child, size=min(child, rng.integers(4)), replace=False)
        table = rng.dirichlet([1, 1], size=2 ** len(parents))
        truth *= table[STATES[:, parents] @ 2 ** np.arange(len(parents)), STATES[:, child]]
    return truth


truths = [random_network() for _ in range(10)]
samples = {n: [rng.choice(STATES, size=n, p=truth) for truth in truths] for n in (50, 500)}

# %%
# Divergence against the number of trees
# --------------------------------------
# Besides the four ways to build a mixture, we try two remedies for the constraint method: learned
# weights, which the slides suggest, and a sharper budget, which follows the square of the
# information and so favours strong edges.

METHODS = {
    "constraint": {"strategy": "constraint"},
    "random": {"strategy": "random"},
    "bagging": {"strategy": "bagging"},
    "EM": {"strategy": "em"},
    "learned weights": {"strategy": "constraint", "learn_weights": True},
    "sharper budget": {"strategy": "constraint", "budget_power": 2},
}
COLORS = {method: f"C{index}" for index, method in enumerate(METHODS)}
SIZES = [1, 2, 5, 10, 20]


def fit(X, m=1, **options):
    categories = [[0, 1]] * N_VARIABLES  # A small sample may lack one of a variable's values.
    return TreeMixtureDensity(m, categories=categories, random_state=0, **options).fit(X)


def divergence(truth, model):
    return np.sum(truth * (np.log(truth) - model.score_samples(STATES)))


records, largest = [], {}
for n_rows, tables in samples.items():
    for network, (truth, X) in enumerate(zip(truths, tables, strict=True)):
        single = divergence(truth, fit(X, strategy="chow_liu"))
        for method, options in METHODS.items():
            for m in SIZES:
                model = fit(X, m, **options)
                records.append((n_rows, method, m, network, divergence(truth, model), single))
            largest[n_rows, method, network] = model
results = pd.DataFrame(records, columns=["rows", "method", "m", "network", "KL", "Chow-Liu"])


def draw(curves, xlabel, **style):
    """A panel for each sample size, from mean divergences by rows, method and trees."""
    figure, axes = plt.subplots(1, 2, figsize=(10, 4.4), layout="constrained")
    for axis, n_rows in zip(axes, samples, strict=True):
        single = results.loc[results["rows"] == n_rows, "Chow-Liu"].mean()
        axis.axhline(single, color="black", linestyle=":", label="Chow-Liu")
        for method in curves[n_rows].index.unique("method"):
            axis.plot(curves[n_rows][method], color=COLORS[method], label=method, **style)
        axis.set_xscale("log")
        axis.set_xticks(SIZES, SIZES)
        axis.minorticks_off()
        axis.set(title=f"{n_rows} rows", xlabel=xlabel)
    axes[0].set_ylabel("KL divergence in nats (lower is better)")
    figure.legend(handles=axes[0].lines, loc="outside lower center", ncols=7, frameon=False)


draw(results.groupby(["rows", "method", "m"], sort=False)["KL"].mean(), "trees, m", marker="o")

# %%
# The table compares 20 trees with the Chow-Liu tree, network by network. A negative difference
# means that the mixture is closer to the truth, and the wins are out of ten.

final = results[results["m"] == SIZES[-1]]
differences = (final["KL"] - final["Chow-Liu"]).groupby([final["rows"], final["method"]])
summary = differences.agg(difference="mean", standard_error="sem", wins=lambda d: (d < 0).sum())
print(summary.round(3))

# %%
# Trimming a mixture
# ------------------
# A prefix is the first few of the 20 trees, with their weights scaled to sum to 1. A tree's
# responsibility for a state, times the state's probability, is that tree's term in the mixture.


def prefix_divergences(truth, model):
    terms = model.predict_proba(STATES) * np.exp(model.score_samples(STATES))[:, None]
    prefixes = terms.cumsum(axis=1) / model.weights_.cumsum()
    return np.average(np.log(truth[:, None] / prefixes), axis=0, weights=truth)


prefixes = pd.DataFrame(
    (n_rows, method, kept, kl)
    for (n_rows, method, network), model in largest.items()
    if method != "learned weights"  # The same trees as "constraint".
    for kept, kl in enumerate(prefix_divergences(truths[network], model), start=1)
).set_axis(["rows", "method", "kept", "KL"], axis=1)
curves = prefixes.groupby(["rows", "method", "kept"], sort=False)["KL"].mean()
draw(curves, "trees kept")

# %%
# At 500 rows each EM tree models its own cluster, so EM's mixture does not bear trimming. Leaving
# out EM and the random trees shows the shape of the other curves.

draw(curves.drop(["EM", "random"], level="method"), "trees kept", marker=".")
plt.show()

# %%
# What holds
# ----------
# On these networks, the slides' findings hold on average:
#
# - **At 50 rows the constraint mixture beats the single tree**, and beats random trees by far. It
#   levels off by ten trees, and more do no harm. Its prefixes converge before the end.
# - **At 500 rows it levels off at a worse value than the single tree.** The loss is small, and
#   some networks escape it.
# - **Its prefixes at 500 rows have two stages**: the first few trees help, and the rest undo that.
#
# Neither remedy makes it a better choice than the single tree at 500 rows:
#
# - **Learned weights remove the loss**, but what they gain beyond that is within the noise.
# - **A sharper budget makes the loss larger.**
#
# Of the methods that the slides do not test, bagging matches the constraint mixture at 50 rows and
# stays slightly ahead of the single tree at 500. EM is much the best at 500 rows, but at 50 it
# loses its advantage when it is given many trees.
