"""
Classifying, and choosing what to measure next
==============================================

:class:`~skdensity_trees.DensityClassifier` classifies by the densities of the classes.
It takes strings and missing cells as they come, and can draw rows of a class. A density of the
whole table also says which measurement is worth making next.
"""

# %%
# An untidy table
# ---------------
# We take seven measurements of wines from three cultivars, put two of them into words, and lose a
# fifth of the cells.

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
from sklearn.datasets import load_wine
from sklearn.model_selection import train_test_split

from skdensity_trees import DensityClassifier, TreeMixtureDensity

rng = np.random.default_rng(0)
wine = load_wine(as_frame=True)
y = wine.target.map({0: "A", 1: "B", 2: "C"}).rename("cultivar")
X = wine.data[["alcohol", "flavanoids", "proline", "ash", "magnesium"]].assign(
    colour=pd.qcut(wine.data["color_intensity"], 3, ["pale", "medium", "deep"]).astype(str),
    acidity=pd.qcut(wine.data["malic_acid"], 2, ["soft", "sharp"]).astype(str),
)
X = X.mask(rng.random(X.shape) < 0.2)
X_train, X_test, y_train, y_test = train_test_split(X, y, stratify=y, random_state=0)
print(X_train.head())

# %%
# No encoder and no imputer are needed: a missing cell is summed out.

classifier = DensityClassifier().fit(X_train, y_train)
print(f"accuracy on {len(X_test)} held-out wines: {classifier.score(X_test, y_test):.0%}")

# %%
# Drawing wines of a class
# ------------------------
# Samples come back as a frame like the one that went in, with no missing cells.

drawn = {name: classifier.sample(60, random_state=rng, y=name) for name in classifier.classes_}
print(drawn["C"].head().round(2))

figure, axes = plt.subplots(1, 2, figsize=(9, 3.6), sharex=True, sharey=True, layout="constrained")
for name in classifier.classes_:
    for axis, wines in zip(axes, (X_train[y_train == name], drawn[name]), strict=True):
        axis.scatter(wines["alcohol"], wines["flavanoids"], alpha=0.7, label=name)
axes[0].set(title="Training wines", xlabel="alcohol", ylabel="flavanoids")
axes[1].set(title="Drawn wines", xlabel="alcohol")
figure.legend(handles=axes[0].collections, title="cultivar", loc="outside right center")

# %%
# What to measure next
# --------------------
# In a density of the whole table, the cultivar is one more column. ``information_gain`` says how
# much each measurement would tell about it, given those made so far, and ``query`` gives its
# distribution. Starting from nothing, we question one held-out wine three times.

density = TreeMixtureDensity(random_state=0).fit(X_train.assign(cultivar=y_train))
unknown = X_test.dropna().iloc[0]
known = {}

figure, axes = plt.subplots(2, 3, figsize=(10, 5), sharex="row", layout="constrained")
for step, (top, bottom) in enumerate(axes.T, start=1):
    gains = pd.Series(density.information_gain("cultivar", given=known))
    column = gains.idxmax()
    known[column] = unknown[column]
    belief = density.query("cultivar", given=known)

    colors = ["black" if name == column else "silver" for name in X.columns]
    top.barh(X.columns, gains.reindex(X.columns, fill_value=0), color=colors)
    top.set(title=f"{step}. Measure {column}", xlabel="expected gain (nats)")
    bars = bottom.bar(belief.labels[0], belief.probabilities, color=["C0", "C1", "C2"])
    bottom.bar_label(bars, fmt="{:.0%}")
    bottom.set(title=f"{column} = {known[column]}", ylim=(0, 1.15), yticks=[])
axes[1, 0].set_ylabel("probability")
figure.suptitle(f"Identifying a wine of cultivar {y_test[unknown.name]}")
plt.show()
