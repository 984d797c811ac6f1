"""A small mixed table, and the probability that a density gives to every row that it could have."""

from functools import cache

import numpy as np
import pandas as pd

from skdensity_trees import EnsembleDensity, RPTDensity, TreeMixtureDensity

MODELS = {
    "tree": TreeMixtureDensity(strategy="chow_liu"),
    "pooled tree": TreeMixtureDensity(strategy="chow_liu", max_categories=3, n_bins=4),
    "rpt": RPTDensity(max_parents=1, min_samples_leaf=20),
    "bins": TreeMixtureDensity(3, numeric_model="bins"),
    "gaussians": TreeMixtureDensity(3, numeric_model="gaussian"),
    "ensemble": EnsembleDensity([RPTDensity(), TreeMixtureDensity(2, numeric_model="gaussian")]),
}
PORTS = ["Cork", "Dover", "Hull", "Leith", "Oban"]


def voyages(n_rows=800):
    """Ages are whole, and fares in steps of 0.5 with a point mass at 0."""
    rng = np.random.default_rng(0)
    deck = rng.integers(1, 4, n_rows)
    age = rng.normal(46 - 5 * deck, 8).round()
    fare = np.round(2 * rng.normal(24 - 4 * deck + 0.4 * age, 3)) / 2 * (rng.random(n_rows) > 0.15)
    port = np.array(PORTS)[(deck + rng.choice(5, n_rows, p=[0.6, 0.25, 0.1, 0.03, 0.02])) % 5]
    return pd.DataFrame({"deck": deck, "port": port, "age": age.astype(int), "fare": fare})


@cache
def enumerated(name):
    """The fitted density; every row of any weight, with its probability `p`; and how exact that is.

    Under Gaussian factors a missing number is integrated, and these sums go step by step.
    """
    density = MODELS[name].set_params(random_state=0).fit(voyages())
    levels = {
        "deck": [1, 2, 3],
        "port": PORTS,
        "age": range(-40, 120),
        "fare": np.arange(-60, 170) / 2,
    }
    rows = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    rows["p"] = np.exp(density.score_samples(rows)) * 0.5
    return density, rows, 1e-4 if density.numeric_model_ == "bins" else 2e-3
