"""The special cases to which no search may lose: one Chow-Liu tree, and independent columns."""

from functools import partial

import numpy as np

from .._circuit.structure import Circuit
from .._statistics.evidence import MAX_STATES
from .._statistics.rows import Rows
from . import defaults
from .chow_liu import TreeSettings, learn_trees
from .racing import Learner, Race


def list_special_cases(
    rows: Rows, smoothing: float | None, edge_penalty: float | None
) -> dict[str, TreeSettings]:
    """Return their settings by name. A given `edge_penalty` rules out independent columns."""
    tree = TreeSettings("chow_liu", 1, smoothing, edge_penalty or 0.0)
    if edge_penalty is not None:
        return {"Chow-Liu": tree}
    max_edge_gain = float(np.ceil(rows.total * np.log(MAX_STATES)))
    return {"Chow-Liu": tree, "independent": tree._replace(edge_penalty=max_edge_gain)}


def fit_special_case(config: TreeSettings, rows: Rows, rng: np.random.Generator) -> Circuit:
    """Fit it on merged `rows` for a race, with a loose tolerance for missing values."""
    config = config._replace(tol=10 * defaults.MEMBER_TOL)
    return learn_trees(rows.binned, config, rng, n_jobs=1, verbose=0)[0]


def fit_unless_outraced(
    fit_trial: Learner, fit_final: Learner, rows: Rows, rng: np.random.Generator
) -> Circuit:
    """Return the result of `fit_final`, unless `fit_trial` loses a race to a special case."""
    configs = list_special_cases(rows, None, None)
    learners: dict[str, Learner] = {"search": fit_trial}
    learners |= {name: partial(fit_special_case, config) for name, config in configs.items()}
    winner = Race(rows, rng, preferred=()).find_winner(learners)
    if winner == "search":
        return fit_final(rows, rng)
    return learn_trees(rows, configs[winner], rng, n_jobs=1, verbose=0)[0]
