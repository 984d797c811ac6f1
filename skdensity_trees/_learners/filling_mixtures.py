"""The imputer's default on a table of numbers: a few Gaussian mixtures, sized by rule.

A conditional median gains from many narrow components, and minds little whether their variances
are right. So the search that a likelihood needs is skipped, and the time goes to averaging.
"""

import numpy as np

from .._circuit.networks import independent_networks
from .._circuit.structure import Circuit
from .._statistics.rows import Rows
from . import defaults
from .bayesian_network import NetworkSettings
from .gaussian_em import GaussianEM, GaussianSettings
from .gaussian_form import MAX_GAUSSIAN_COLUMNS, Scaled, scale_table
from .gaussian_mixture import make_gaussians, member_settings, with_networks
from .gaussian_moments import Shrinkage
from .holdout import make_folds
from .number_columns import number_columns, without_foreseen_masses


def learn_filling_mixtures(rows: Rows, rng: np.random.Generator) -> list[Circuit]:
    """Empty if the table has too few numbers."""
    rows = rows.merged()
    columns = number_columns(rows, defaults.TOP_SHARE)
    fewest = max(2, defaults.FILLING_NUMBER_SHARE * rows.n_columns)
    if not fewest <= len(columns) <= MAX_GAUSSIAN_COLUMNS:
        return []
    plan = defaults.FILLING_MIXTURES["long"]
    scaled = scale_table(rows, without_foreseen_masses(columns, rows), plan.style, rng)
    if rows.total < defaults.FILLING_ROWS_PER_COLUMN * len(columns):
        plan = defaults.FILLING_MIXTURES["sparse" if _is_sparse(scaled, rows, rng) else "wide"]
    em = GaussianEM(rows, scaled.member_form(plan.max_parents))
    return [_learn_mixture(em, plan, rng) for _ in range(defaults.FILLING_MEMBERS)]


def _is_sparse(scaled: Scaled, rows: Rows, rng: np.random.Generator) -> bool:
    """Whether held-out rows prefer one Gaussian with few parents to one with all."""
    plans, totals = [defaults.FILLING_MIXTURES[name] for name in ("sparse", "wide")], np.zeros(2)
    shrinkage = Shrinkage(0.0, defaults.RIDGE_ROWS, defaults.FIRST_INFLATION)
    settings = GaussianSettings(1, shrinkage, defaults.FILLING_STEPS, defaults.GAUSSIAN_TRIAL_TOL)
    for fold in make_folds(rows, rng)[:2]:
        fitting, held_out = map(rows.reweighted, fold)
        own = scaled.on(fitting, rng)
        for number, plan in enumerate(plans):
            form = own.member_form(plan.max_parents)
            single = GaussianEM(fitting, form).run(settings, rng).components
            totals[number] += GaussianEM(held_out, form).score(single) @ held_out.weights
    return bool(totals[0] > totals[1])


def _learn_mixture(
    em: GaussianEM, plan: defaults.GaussianMixture, rng: np.random.Generator
) -> Circuit:
    settings = member_settings(plan, em, rng)
    # Many components in few columns have little room each, and would take many steps to shrink.
    room = settings.n_components ** (-2 / len(em.form.columns))
    settings = settings._replace(
        n_steps=defaults.FILLING_STEPS,
        start_blur=defaults.START_BLUR,
        start_variance=min(plan.start_variance, 2 * room),
    )
    run, n_states = em.run(settings, rng), em.rows.n_states
    components = em.m_step(run.components, run.expected, settings)
    if len(em.labels) != 1:
        trees = NetworkSettings(defaults.STRUCTURE_PRIOR_ROWS, defaults.MEMBER_LINKS, max_parents=1)
        return with_networks(em, components, trees, rng)
    log_tables = components.log_marks[len(em.form.outcome_places) :].T
    networks = independent_networks(n_states, em.labels, log_tables)
    return make_gaussians(n_states, components.factors, networks, components.weights)
