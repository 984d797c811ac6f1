"""A mixture for each class, all fitted together so that a small class learns from the others."""

from collections.abc import Callable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from .._circuit.gaussian_factors import Form
from .._circuit.gaussian_leaves import GaussianLeaves
from .._circuit.leaves import Leaves
from .._circuit.networks import Networks, independent_networks, networks_of
from .._circuit.passes import part_log_likelihoods, score_in_parallel
from .._circuit.siblings import Siblings
from .._circuit.structure import Circuit, make_mixture
from .._learners import defaults
from .._learners.bayesian_network import NetworkSettings, learn_network
from .._learners.branches import cluster_branch
from .._learners.gaussian_em import Components, Expected, GaussianEM, GaussianSettings
from .._learners.gaussian_form import MAX_GAUSSIAN_COLUMNS, most_parents, scale_table
from .._learners.gaussian_mixture import affordable_components
from .._learners.gaussian_moments import Shrinkage, to_cells
from .._learners.holdout import thinned
from .._learners.number_columns import number_columns
from .._statistics.disclosure import MIN_OBSERVATIONS
from .._statistics.evidence import Evidence
from .._statistics.rows import Rows
from .labelled import Labelled


class ClassMixtures(NamedTuple):
    circuit: Circuit  # a sum of leaves of one kind, class by class
    starts: np.ndarray  # (n_classes,) into those leaves

    @property
    def reads_numbers(self) -> bool:
        return self.circuit.reads_numbers

    def score(self, evidence: Evidence, n_jobs: int | None = 1) -> np.ndarray:
        """log P(row | class), shape (n_rows, n_classes)."""
        score = partial(part_log_likelihoods, starts=self.starts)
        return score_in_parallel(self.circuit, evidence, n_jobs, score)

    def of_class(self, number: int | None, n_states: np.ndarray) -> Circuit:
        """One class's mixture, or else that of all, in a table that may have further columns."""
        [leaves], weights = self.circuit.leaves.values(), self.circuit.component_weights()
        if number is not None:
            start, stop = np.append(self.starts, len(weights))[number : number + 2]
            leaves, weights = leaves.part(start, stop), weights[start:stop]
        return make_mixture(n_states, _widened(leaves, n_states), weights)


def _widened(leaves: Leaves, n_states: np.ndarray) -> Leaves:
    columns = np.arange(len(n_states))
    if isinstance(leaves, Networks):
        return leaves.within(columns, n_states)
    assert isinstance(leaves, GaussianLeaves)
    [group] = leaves.groups
    networks = group.networks and group.networks.within(columns, n_states)
    return GaussianLeaves((Siblings(group.factors, networks),))


type Learner = Callable[[Labelled, np.random.Generator], ClassMixtures]


def class_learners(data: Labelled, rng: np.random.Generator) -> dict[str, Learner]:
    """By name."""
    rows, rows_each = data.rows, data.rows.total / data.n_classes
    rows_each_cell = rows_each / np.median(rows.n_states) ** 2
    learners: dict[str, Learner] = {
        name: partial(learn_networks, max_parents, shrinkage, rows_each=rows_each)
        for name, (max_parents, shrinkage) in defaults.CLASS_NETWORKS.items()
        if not max_parents or rows_each_cell >= defaults.ROWS_FOR_PARENTS
    }
    return learners | gaussian_learners(rows, defaults.CLASS_GAUSSIANS, rng)


def gaussian_learners(
    rows: Rows, plans: dict[str, defaults.ClassGaussians], rng: np.random.Generator
) -> dict[str, Learner]:
    """Empty if there are no numbers. Their forms ignore the classes, and serve every fold."""
    # A point mass would be a missing cell to the other columns, which is slow and tells no more.
    columns = {at: column.without_masses() for at, column in number_columns(rows).items()}
    if not 0 < len(columns) <= MAX_GAUSSIAN_COLUMNS:
        return {}
    bent = scale_table(rows, columns, "smooth", rng)
    scaled = {True: bent, False: bent.straightened(rows, rng)}
    most = most_parents(len(columns)) * (len(columns) <= defaults.MAX_LINKED_CLASS_COLUMNS)

    @cache
    def form_of(is_bent: bool, max_parents: int) -> Form:
        # With no links, many components stand in for shifters, which are slow where missing.
        own = scaled[is_bent] if max_parents else scaled[is_bent]._replace(shifters={})
        return own.network_form(max_parents)

    return {
        name: partial(learn_gaussians, plan, form_of(plan.bent, min(plan.max_parents, most)))
        for name, plan in plans.items()
    }


def learn_networks(
    max_parents: int,
    shrinkage: float,
    data: Labelled,
    rng: np.random.Generator,
    rows_each: float = 0.0,
) -> ClassMixtures:
    """A Bayesian network for each class, which borrows `shrinkage` rows' worth of the others.

    `rows_each` is the size of a class in the whole table, so that its folds all search or none do.
    """
    rows, networks = data.rows.without_numbers(), []
    n_links = defaults.MEMBER_LINKS if max_parents else 0
    settings = NetworkSettings(defaults.STRUCTURE_PRIOR_ROWS, n_links, max_parents=max_parents)
    settings = settings.with_brief_search(rows_each, rows.n_columns)
    for number in range(data.n_classes):
        own = data.class_of_row == number
        branch = cluster_branch(rows, own if own.any() else ~own, shrinkage, rng)
        draft = learn_network(branch, rows.n_states, settings, rng.integers(2**63))
        networks.append(networks_of(draft.circuit))
    weights = np.maximum(data.frequencies, 1e-300)
    mixture = make_mixture(rows.n_states, Networks.join(networks), weights)
    return ClassMixtures(mixture, np.arange(data.n_classes))


def learn_gaussians(
    plan: defaults.ClassGaussians, form: Form, data: Labelled, rng: np.random.Generator
) -> ClassMixtures:
    """EM in which a row belongs only to the components of its class, and labels are independent.

    With one component in each class, this is regularised discriminant analysis (Friedman, 1989).
    """
    parts = [data.of_class(number) for number in range(data.n_classes)]
    ems = [GaussianEM(thinned(part, defaults.MAX_CLASS_ROWS, rng), form) for part in parts]
    most = max(1, min(plan.most_components, affordable_components(data.rows, form) / len(parts)))
    sizes = np.clip([em.rows.n_rows / plan.rows_each for em in ems], 1, most).astype(np.intp)
    settings = GaussianSettings(1, Shrinkage(plan.pooled, plan.ridge, 0.0), 0, 0.0)

    def m_step(old: Components, found: Expected, blur: float) -> Components:
        found.moments.products[form.own_entries] += blur * found.moments.sizes
        return ems[0].m_step(old, found, settings)

    standard = ems[0].first_step[0].take(np.zeros(len(ems), np.intp))
    found, is_mixture = Expected.join([em.first_step[1] for em in ems]), sizes.max() > 1
    components = m_step(standard, found, defaults.CLASS_START_BLUR if is_mixture else plan.blur)
    owners = np.repeat(np.arange(len(ems)), sizes)
    if is_mixture:
        components = _scatter(components, ems, sizes, rng)
    for _ in range(defaults.CLASS_STEPS if is_mixture else not all(em.is_complete for em in ems)):
        runs = (np.flatnonzero(owners == number) for number in range(len(ems)))
        found = Expected.join(
            [em.e_step(components.take(run)) for em, run in zip(ems, runs, strict=True)]
        )
        kept = _large_enough(found.moments.n_rows, owners)
        components, owners = (
            m_step(components.take(kept), found.take(kept), plan.blur),
            owners[kept],
        )

    n_states, labels = data.rows.n_states, ems[0].labels
    log_tables = components.log_marks[len(form.outcome_places) :].T
    networks = independent_networks(n_states, labels, log_tables) if len(labels) else None
    leaves = GaussianLeaves((Siblings(to_cells(components.factors), networks),))
    starts = np.searchsorted(owners, np.arange(len(ems)))
    return ClassMixtures(make_mixture(n_states, leaves, components.weights), starts)


def _scatter(
    singles: Components, ems: list[GaussianEM], sizes: np.ndarray, rng: np.random.Generator
) -> Components:
    """Narrower copies of each class's one component, moved onto random rows of that class."""
    copies = singles.take(np.repeat(np.arange(len(ems)), sizes))
    offsets = [
        em.offsets(singles.factors.effects[..., number], rng.choice(em.rows.n_rows, size, False))
        for number, (em, size) in enumerate(zip(ems, sizes, strict=True))
    ]
    copies.factors.effects[0] += np.vstack(offsets).T * np.repeat(sizes > 1, sizes)
    copies.factors.coefficients[copies.factors.form.own_entries] *= defaults.CLASS_START_VARIANCE
    return copies


def _large_enough(n_rows: np.ndarray, owners: np.ndarray) -> np.ndarray:
    """The components whose means would give no row away, and each class's largest."""
    largest = np.maximum.reduceat(n_rows, np.flatnonzero(np.diff(owners, prepend=-1)))
    return np.flatnonzero(n_rows >= np.minimum(MIN_OBSERVATIONS, largest[owners]))
