"""
Choosing a density by cross-validation
======================================

A density's ``score`` is its mean log-likelihood, so scikit-learn's tools for choosing a model
need no labels and no custom scorer. This example searches across strategies and densities in a
pipeline, then compares them with scikit-learn's own densities on measurements.
"""

# %%
# One grid for several densities
# ------------------------------
# The pipeline turns digits to black and white, then models the pixels. The grid leaves the first
# step alone: likelihoods are comparable only if they are of the same data.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_digits, load_wine
from sklearn.mixture import GaussianMixture
from sklearn.model_selection import GridSearchCV, KFold, cross_val_score
from sklearn.neighbors import KernelDensity
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import Binarizer, scale

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity

pipeline = Pipeline([("ink", Binarizer(threshold=7)), ("density", TreeMixtureDensity())])
grid = [
    {
        "density": [TreeMixtureDensity(random_state=0)],
        "density__strategy": ["em", "bagging", "constraint"],
        "density__n_components": [1, 3, 10, 30],
    },
    {"density": [RPTDensity(random_state=0)], "density__delta": [0.001, 0.01, 0.1]},
]
folds = KFold(3, shuffle=True, random_state=0)
search = GridSearchCV(pipeline, grid, cv=folds).fit(load_digits().data[::2])
print(f"{search.best_estimator_[-1]}: {search.best_score_:.2f} nats a digit")

results = pd.DataFrame(search.cv_results_).rename(columns=lambda name: name.split("__")[-1])
figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.5), sharey=True, layout="constrained")
for strategy, rows in results.groupby("strategy"):
    left.semilogx(rows["n_components"], rows["mean_test_score"], marker="o", label=strategy)
left.set_xticks([1, 3, 10, 30], [1, 3, 10, 30])
left.set(title="TreeMixtureDensity", xlabel="trees", ylabel="held-out nats a digit")
left.legend()
rows = results.dropna(subset="delta")
right.semilogx(rows["delta"], rows["mean_test_score"], marker="o", color="C3")
right.set(title="RPTDensity", xlabel="δ")

# %%
# Against Gaussian mixtures and kernels
# -------------------------------------
# On measurements, ``score_samples`` is a log density, as it is for scikit-learn's estimators.
# ``KernelDensity`` sums its scores where the others average them, so all get the same scorer.
#
# The rivals are tuned within each training fold. All see the same standardised wines.


def mean_log_density(density, X, y=None):
    return density.score_samples(X).mean()


def tuned(density, **grid):
    return GridSearchCV(density, grid, scoring=mean_log_density, cv=folds)


densities = {
    "Chow-Liu tree": TreeMixtureDensity(strategy="chow_liu"),
    "TreeMixtureDensity": TreeMixtureDensity(random_state=0),
    "RPTDensity": RPTDensity(random_state=0),
    "EnsembleDensity": EnsembleDensity(n_estimators=8, random_state=0),
    "KernelDensity": tuned(KernelDensity(), bandwidth=np.geomspace(0.3, 1.2, 7)),
    "GaussianMixture": tuned(
        GaussianMixture(reg_covar=0.05, init_params="k-means++", random_state=0),
        n_components=[1, 2, 3],
        covariance_type=["diag", "tied", "full"],
    ),
}
wines = scale(load_wine().data)
outer = KFold(5, shuffle=True, random_state=0)
scores = pd.DataFrame(
    {
        name: cross_val_score(density, wines, scoring=mean_log_density, cv=outer)
        for name, density in densities.items()
    }
)
means = scores.mean().sort_values()
print(means.round(2).to_string())

figure, axis = plt.subplots(figsize=(7, 3.2), layout="constrained")
axis.plot(scores[means.index].T, means.index, "o", color="silver", markersize=4)
axis.plot(means, means.index, "D")
axis.set(title="Wine: five folds and their mean", xlabel="held-out nats a row (higher is better)")
plt.show()

# %%
# Held-out rows give the mixture and the ensemble Gaussian factors here, which put them ahead of
# both rivals. The Chow-Liu tree and the RPT see a measurement through a few bins, unless they
# are given ``numeric_model="gaussian"``. All four take labels and missing cells, which neither
# rival does.
