"""
Inpainting digits
=================

``impute`` fills the missing cells of a row from their exact distribution given its other cells.
One fitted density serves any pattern of missing cells, without having seen it in training.
"""

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_digits
from sklearn.impute import KNNImputer, SimpleImputer
from sklearn.model_selection import train_test_split

from skdensity_trees import TreeMixtureDensity

X, y = load_digits(return_X_y=True)
X = X // 6  # Three shades of grey.
train, test, _, labels = train_test_split(X, y, random_state=0)
density = TreeMixtureDensity(random_state=0).fit(train)

examples = [np.flatnonzero(labels == digit)[0] for digit in range(10)]
shades = plt.colormaps["gray_r"].with_extremes(bad="lightskyblue")


def inpaint(hidden):
    """Hide pixels of the test digits, count the errors in filling them, and draw ten digits."""
    damaged = np.where(hidden, np.nan, test)
    filled = density.impute(damaged)
    guesses = {
        "density": filled,
        "nearest neighbours": KNNImputer().fit(train).transform(damaged).round(),
        "commonest shade": SimpleImputer(strategy="most_frequent").fit(train).transform(damaged),
    }
    for name, guess in guesses.items():
        print(f"{name:>18}: {np.mean((guess != test)[hidden]):.1%} of hidden pixels wrong")

    pictures = {
        "original": test,
        "damaged": damaged,
        "most probable": filled,
        "one draw": density.impute(damaged, method="sample", random_state=0),
        "another draw": density.impute(damaged, method="sample", random_state=1),
    }
    _, axes = plt.subplots(len(pictures), 10, figsize=(10, 4.6), layout="constrained")
    for line, (name, digits) in zip(axes, pictures.items(), strict=True):
        for axis, digit in zip(line, digits[examples], strict=True):
            axis.imshow(digit.reshape(8, 8), cmap=shades, vmin=0, vmax=2)
            axis.set(xticks=[], yticks=[])
        line[0].set_ylabel(name, rotation=0, ha="right", va="center")


# %%
# Scattered missing cells
# -----------------------
# With half of the pixels lost at random, the rest usually settle which digit it is. By default
# each missing cell gets its own most probable shade.

inpaint(np.random.default_rng(0).random(test.shape) < 0.5)

# %%
# A missing half
# --------------
# A top half can have several plausible endings. ``method="sample"`` draws a row's missing cells
# together, so its draws show what the model is unsure of.

inpaint(np.broadcast_to(np.arange(64) >= 32, test.shape))
plt.show()
