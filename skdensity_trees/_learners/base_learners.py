"""The kinds of member that an ensemble tries by default.

Each *base learner* turns rows and a seed into a circuit. They fail on different tables, and
held-out rows decide how many members each one makes.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple
from weakref import WeakKeyDictionary

import numpy as np

from .._circuit.gaussian_factors import Form
from .._circuit.structure import Circuit, make_sum
from .._statistics.bitsets import pack
from .._statistics.rows import Rows
from . import defaults
from .bayesian_network import NetworkSettings, first_draft, learn_network
from .branches import cluster_branch
from .chow_liu import TreeSettings, learn_trees
from .clustering import Clusterer, drop_negligible
from .cutset import RPTSettings, learn_rpt
from .gaussian_form import MAX_GAUSSIAN_COLUMNS, Scaled, scale_table
from .gaussian_mixture import learn_gaussian_mixture
from .kernel_density import learn_kernel_density
from .mixture_em import Prior, TreeEM
from .number_columns import number_columns
from .parameter_em import draw_missing, finish, finish_cluster
from .smoothing import Smoothing

# Members that see the same rows share what does not depend on their seeds.
_SCALED: WeakKeyDictionary[Rows, dict[tuple[str, float], Scaled | None]] = WeakKeyDictionary()
_FORMS: WeakKeyDictionary[Rows, dict[defaults.GaussianMixture, Form | None]] = WeakKeyDictionary()


class BaseLearner(NamedTuple):
    name: str
    learn: Callable[[Rows, np.random.Generator], Circuit]
    copies_rows: bool = False  # then it makes the same, large model every time
    reads_numbers: bool = False
    trial: str = ""  # Those of one trial are left out, unless together they gain enough.


def default_base_learners(rows: Rows, numeric_model: str, keep_rows: bool) -> list[BaseLearner]:
    n_numbers = len(number_columns(rows))
    if numeric_model == "gaussian" and n_numbers:
        return _gaussian_learners(trial="")
    suited = 2 <= n_numbers <= MAX_GAUSSIAN_COLUMNS
    learners = bin_learners(keep_rows)
    if _n_pairs(rows) > defaults.MAX_MEMBER_PAIRS:
        learners = [e for e in learners if e.copies_rows or e.name in defaults.VERY_WIDE_LEARNERS]
    return learners + (_gaussian_learners("Gaussians") if suited else [])


def default_n_members(rows: Rows) -> int:
    return int(np.clip(defaults.MAX_ENSEMBLE_PAIRS / _n_pairs(rows), *defaults.N_MEMBERS))


def _gaussian_learners(trial: str) -> list[BaseLearner]:
    return [
        BaseLearner(name, partial(learn_gaussian_member, plan), reads_numbers=True, trial=trial)
        for name, plan in defaults.GAUSSIAN_MIXTURES.items()
    ]


def bin_learners(keep_rows: bool) -> list[BaseLearner]:
    learners: dict[str, Callable[[Rows, np.random.Generator], Circuit]] = {
        name: partial(learn_cluster_mixture, plan)
        for name, plan in defaults.CLUSTER_MIXTURES.items()
    }
    learners |= {
        "EM mixture": learn_em_mixture,
        "plain trees": learn_plain_trees,
        "pruned RPT": learn_pruned_rpt,
        **{name: partial(learn_unpruned_rpt, size) for name, size in defaults.RPT_LEAVES.items()},
    }
    copiers = {
        f"rows with noise {noise}": partial(learn_kernel_density, noise)
        for noise in (defaults.KERNEL_NOISES if keep_rows else ())
    }
    return [BaseLearner(*pair) for pair in learners.items()] + [
        BaseLearner(name, learn, copies_rows=True, trial=name) for name, learn in copiers.items()
    ]


def learn_gaussian_member(
    plan: defaults.GaussianMixture, rows: Rows, rng: np.random.Generator
) -> Circuit:
    forms = _FORMS.setdefault(rows, {})
    if plan not in forms:
        scaled = _scale(rows, plan.style, plan.top_share)
        forms[plan] = scaled and scaled.member_form(plan.max_parents)
    if (form := forms[plan]) is None:  # A fold may have lost all but one value of each number.
        return learn_pruned_rpt(rows.binned, rng)
    return learn_gaussian_mixture(plan, form, _varied_networks(), rows, rng)


def _scale(rows: Rows, style: str, top_share: float) -> Scaled | None:
    known = _SCALED.setdefault(rows, {})
    if (style, top_share) not in known:
        columns = number_columns(rows, top_share) or number_columns(rows)
        scaled = scale_table(rows, columns, style, np.random.default_rng(0)) if columns else None
        known[style, top_share] = scaled
    return known[style, top_share]


def learn_cluster_mixture(
    plan: defaults.ClusterMixture, rows: Rows, rng: np.random.Generator
) -> Circuit:
    """A mixture of networks, each fitted to a soft cluster of the rows."""
    smoothing = Smoothing(plan.strengths, plan.prior_weights)
    settings = _varied_networks()._replace(
        max_parents=plan.max_parents,
        prior_rows=plan.prior_rows,
        parent_cost=plan.parent_cost,
        smoothing=smoothing,
    )
    if plan.is_searched:
        settings = settings.with_brief_search(rows.total, rows.n_columns)
    most = min(plan.most_clusters, _affordable_leaves(rows))
    n_clusters = max(1, round(min(rows.total / plan.rows_each, most)))
    completed = rows
    if rows.has_missing:  # Clusters of the observed cells alone would follow where the holes are.
        rows, completed = draw_missing(first_draft(rows, settings, rng), rows, rng)
    clusterer = Clusterer(completed, pack(completed))
    responsibilities = drop_negligible(
        clusterer.responsibilities(n_clusters, rng, plan.sharpness),
        defaults.NEGLIGIBLE_RESPONSIBILITY,
    )
    leaves, weights = [], []
    for cluster in responsibilities[responsibilities.any(axis=1)]:
        branch = cluster_branch(rows, cluster, plan.shrinkage, rng)
        draft = learn_network(branch, rows.n_states, settings, rng.integers(2**63))
        leaves.append(finish_cluster(draft, branch))
        weights.append(branch.weight)
    return make_sum(leaves, np.array(weights))


def learn_em_mixture(
    rows: Rows, rng: np.random.Generator, most: float = np.inf, n_jobs: int | None = 1
) -> Circuit:
    """Many whole, lightly smoothed trees, which suits columns with many states."""
    em = TreeEM(rows, n_jobs, negligible=defaults.NEGLIGIBLE_RESPONSIBILITY)
    n_affordable = defaults.EM_MEMBER_WORK / em.step_cost
    most = min(most, defaults.EM_MEMBER_TREES, _affordable_leaves(rows), n_affordable)
    n_trees = max(1, int(min(rows.total / defaults.EM_MEMBER_ROWS_EACH, most)))
    prior = Prior(defaults.EM_FIRST_SMOOTHING, defaults.EM_MEMBER_SHRINKAGE, 0.0, n_trees)
    draft = em.m_step(em.start(n_trees, rng, sharpness=1.0), prior).draft()
    circuit = finish(draft, rows, defaults.EXACT_STEPS, defaults.MEMBER_TOL / 10)
    return em.smooth_across_bins(circuit, defaults.BRANCH_SHRINKAGE, rng)


def learn_plain_trees(rows: Rows, rng: np.random.Generator) -> Circuit:
    """Trees that all see every row: bagged, and on the smallest tables constraint-based too."""
    n_trees = min(int(rng.integers(*defaults.PLAIN_TREES)), _affordable_leaves(rows))
    strategies = ["bagging"]
    if rows.total > defaults.PLAIN_TREES_ROWS:
        n_trees = min(n_trees, defaults.PLAIN_TREES_IF_LONG)
    elif rows.n_columns <= defaults.MAX_CONSTRAINT_MEMBER_COLUMNS:
        strategies.append("constraint")
    halves = []
    for strategy in strategies:
        settings = TreeSettings(strategy, n_trees, None, 0.0, tol=10 * defaults.MEMBER_TOL)
        halves.append(learn_trees(rows, settings, rng, n_jobs=1, verbose=0)[0])
    return make_sum(halves, np.ones(len(halves)))


def learn_pruned_rpt(rows: Rows, rng: np.random.Generator) -> Circuit:
    network = _searched_networks(rows)._replace(n_links=defaults.N_LINKS)
    return learn_rpt(rows, RPTSettings(network, int(np.log2(_affordable_leaves(rows)))), rng)


def learn_unpruned_rpt(n_leaves: int, rows: Rows, rng: np.random.Generator) -> Circuit:
    """Averaging cures its variance."""
    n_leaves = min(n_leaves, _affordable_leaves(rows))
    # Leaves have about half as many rows again as the fewest that they may have.
    min_rows = max(defaults.RPT_LEAF_ROWS, rows.total / n_leaves / 1.5)
    return learn_rpt(
        rows, RPTSettings(_searched_networks(rows), min_rows=min_rows, prune=False), rng
    )


def typical_leaves(rows: Rows) -> int:
    """About how many leaves a member has, for the check on a model's size."""
    return max(1, min(24, int(rows.total / 60), _affordable_leaves(rows)))


def _varied_networks() -> NetworkSettings:
    prior_rows = defaults.STRUCTURE_PRIOR_ROWS
    return NetworkSettings(prior_rows, defaults.MEMBER_LINKS, randomize=True)


def _searched_networks(rows: Rows) -> NetworkSettings:
    settings = _varied_networks().with_brief_search(rows.total, rows.n_columns)
    return settings._replace(n_links=defaults.N_LINKS) if settings.n_sweeps else settings


def _n_pairs(rows: Rows) -> float:
    """Of states. Finding one leaf's links takes time with these."""
    return float(rows.n_states.sum()) ** 2


def _affordable_leaves(rows: Rows) -> int:
    most = min(
        defaults.MAX_MEMBER_PAIRS / _n_pairs(rows),
        defaults.MAX_MEMBER_CELLS / (rows.n_states**2).sum(),
        defaults.MAX_RESPONSIBILITIES / rows.n_rows,
        rows.n_rows,
    )
    return max(1, int(most))
