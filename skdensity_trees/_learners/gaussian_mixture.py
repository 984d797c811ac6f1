"""Mixtures of Gaussian factors, each with a network over the other columns."""

import numpy as np

from .._circuit.gaussian_factors import Form, GaussianFactors
from .._circuit.gaussian_leaves import GaussianLeaves
from .._circuit.networks import Networks, networks_of
from .._circuit.siblings import Siblings
from .._circuit.structure import Circuit, make_leaf, make_mixture
from .._statistics.disclosure import MIN_OBSERVATIONS
from .._statistics.rows import Rows
from . import defaults
from .bayesian_network import NetworkSettings, learn_network
from .branches import cluster_branch
from .cluster_corrections import suppress_rare_combinations
from .clustering import drop_negligible
from .gaussian_em import Components, GaussianEM, GaussianSettings
from .gaussian_moments import Shrinkage, narrowed, to_cells
from .parameter_em import finish_cluster


def learn_gaussian_mixture(
    plan: defaults.GaussianMixture,
    form: Form,
    network: NetworkSettings,
    rows: Rows,
    rng: np.random.Generator,
) -> Circuit:
    """A member of an ensemble."""
    em = GaussianEM(rows, form)
    components = em.run(member_settings(plan, em, rng), rng).components
    size = len(components.weights)
    share = 1 - defaults.NARROWING * size / (size + defaults.NARROWING_COMPONENTS)
    components = components._replace(factors=narrowed(components.factors, share))
    return with_networks(em, components, network, rng)


def member_settings(
    plan: defaults.GaussianMixture, em: GaussianEM, rng: np.random.Generator
) -> GaussianSettings:
    """Of a size that varies about the plan's."""
    rows, form = em.rows, em.form
    rows_each = max(plan.rows_per_column * form.largest_family, defaults.GAUSSIAN_ROWS_EACH)
    size = min(rows.total / rows_each, plan.most_components, affordable_components(rows, form))
    return GaussianSettings(
        max(1, round(size * 2 ** rng.uniform(-0.5, 0.5))),
        Shrinkage(plan.pooled, defaults.RIDGE_ROWS, plan.inflation),
        defaults.GAUSSIAN_MEMBER_STEPS,
        defaults.GAUSSIAN_TRIAL_TOL,
        MIN_OBSERVATIONS,
        10 ** rng.uniform(*np.log10(defaults.START_BLURS)),
        plan.start_variance,
    )


def affordable_components(rows: Rows, form: Form) -> float:
    label_states = np.delete(rows.n_states, form.columns)
    return min(
        defaults.MAX_GAUSSIAN_ENTRIES / len(form.members),
        defaults.MAX_MEMBER_PAIRS / max(label_states.sum(), 1) ** 2,
        defaults.MAX_MEMBER_CELLS / max((label_states**2).sum(), 1),
        defaults.MAX_RESPONSIBILITIES / rows.n_rows,
        rows.n_rows,
    )


def with_networks(
    em: GaussianEM, components: Components, settings: NetworkSettings, rng: np.random.Generator
) -> Circuit:
    """The mixture, with a network over each component's labels."""
    rows, parts = em.rows, []
    if len(em.labels):
        shares = em.responsibilities(components)
        labels = rows.without_numbers().narrowed(em.labels)
        shrinkage = 0.0 if settings.smoothing.is_off else defaults.BRANCH_SHRINKAGE
        for own in drop_negligible(shares, defaults.NEGLIGIBLE_RESPONSIBILITY):
            branch = cluster_branch(labels, own if own.any() else own + 1, shrinkage, rng)
            draft = learn_network(branch, labels.n_states, settings, rng.integers(2**63))
            draft = suppress_rare_combinations(draft, branch, labels)
            parts.append(networks_of(finish_cluster(draft, branch)))
    networks = Networks.join(parts).within(em.labels, rows.n_states) if parts else None
    return make_gaussians(rows.n_states, components.factors, networks, components.weights)


def make_gaussians(
    n_states: np.ndarray, factors: GaussianFactors, networks: Networks | None, weights: np.ndarray
) -> Circuit:
    """One leaf, or a sum of them, from the factors that EM found."""
    leaves = GaussianLeaves((Siblings(to_cells(factors), networks),))
    if len(weights) == 1:
        return make_leaf(n_states, leaves)
    return make_mixture(n_states, leaves, weights)
