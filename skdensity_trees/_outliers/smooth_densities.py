"""The detector's default: a few smooth densities, whose log-likelihoods are averaged.

The likeliest density is a poor judge of outliers. It follows every spike and gap, so that a row
of rare but harmless values scores below a far one that happens to hold zeros.
"""

from functools import partial

import numpy as np

from .._circuit.structure import Circuit
from .._classes.labelled import Labelled
from .._classes.mixtures import gaussian_learners, learn_networks
from .._learners import defaults
from .._learners.number_columns import number_columns
from .._statistics.rows import Rows


def learn_smooth_densities(rows: Rows, rng: np.random.Generator) -> dict[str, Circuit]:
    """By name. Networks over bins take part only where labels are at least half of the columns."""
    rows = rows.merged()
    most = round(defaults.OUTLIER_COMPONENTS * max(rows.n_columns, 3) ** 2)
    plans = {
        name: plan._replace(most_components=min(plan.most_components, most))
        for name, plan in defaults.OUTLIER_GAUSSIANS.items()
    }
    learners = gaussian_learners(rows, plans, rng)
    if not learners or 2 * len(number_columns(rows)) <= rows.n_columns:
        for name, (max_parents, shrinkage) in defaults.CLASS_NETWORKS.items():
            if max_parents or not learners:
                learners[name] = partial(learn_networks, max_parents, shrinkage)
    one_class = Labelled(rows, np.zeros(rows.n_rows, np.intp), 1)
    return {name: learn(one_class, rng).circuit for name, learn in learners.items()}
