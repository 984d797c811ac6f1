"""Gaussian factors that each see all their rows: the papers' trees, and the leaves of an RPT.

Two normal columns of correlation ρ share -log(1 - ρ²) / 2 nats. With that as their mutual
information, each strategy of `chow_liu` carries over as it is.
"""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from .._circuit.gaussian_factors import Form
from .._circuit.networks import networks_of
from .._circuit.structure import Circuit, make_sum
from .._runtime.parallel import run_tasks
from .._runtime.progress import Progress
from .._statistics.graphs import Tree, maximum_spanning_tree
from .._statistics.probabilities import fit_mixture_weights
from .._statistics.rows import Rows
from . import defaults
from .bayesian_network import NetworkSettings, learn_network
from .branches import Branch
from .chow_liu import TreeSettings, constraint_trees, learn_trees, random_tree
from .gaussian_em import Components, GaussianEM, GaussianSettings
from .gaussian_form import MAX_GAUSSIAN_COLUMNS, Scaled, scale_table
from .gaussian_mixture import make_gaussians
from .gaussian_moments import Shrinkage
from .holdout import floored, make_folds
from .number_columns import number_columns


def learn_gaussian_trees(
    rows: Rows, settings: TreeSettings, rng: np.random.Generator, n_jobs: int | None, verbose: int
) -> tuple[Circuit, float | None]:
    """As `learn_trees`. Each tree of numbers goes with a tree over the other columns."""
    rows = rows.merged()
    if not (columns := number_columns(rows)):
        return learn_trees(rows.without_numbers(), settings, rng, n_jobs, verbose)
    scaled = scale_table(rows, columns, "mixed", rng)
    return fit_gaussian_trees(rows, scaled, settings, rng, n_jobs, verbose)


def is_wide_numeric(rows: Rows) -> bool:
    """Return whether the numeric columns outnumber the observations, which are too few for bins."""
    n_columns = 0 if rows.numbers is None else len(rows.numbers.axes)
    return rows.total < n_columns <= MAX_GAUSSIAN_COLUMNS


def fit_gaussian_trees(
    rows: Rows,
    scaled: Scaled,
    settings: TreeSettings,
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
) -> tuple[Circuit, float | None]:
    """The same, for merged `rows` that are `scaled` already."""
    is_plain = settings.smoothing == 0
    forms = list(map(scaled.tree_form, _choose_trees(scaled, settings, rows.total, rng)))
    tasks = [(rows, form, is_plain, settings.tol) for form in forms]
    progress, work = Progress(settings.strategy, len(tasks), verbose), 50 * rows.states.size
    fitted = run_tasks(_fit_single, tasks, n_jobs, work=work * len(tasks), progress=progress)
    progress.finish()

    labels = np.setdiff1d(np.arange(rows.n_columns), list(scaled.columns))
    networks = None
    smoothing = settings.smoothing
    if len(labels):
        of_labels = rows.without_numbers().narrowed(labels)
        even = settings._replace(learn_weights=False)
        circuit, smoothing = learn_trees(of_labels, even, rng, n_jobs, verbose=0)
        networks = networks_of(circuit).within(labels, rows.n_states)
    leaves = [
        make_gaussians(
            rows.n_states, each.factors, networks and networks.part(k, k + 1), np.ones(1)
        )
        for k, each in enumerate(fitted)
    ]
    if len(leaves) == 1:
        return leaves[0], smoothing
    folds = make_folds(rows, rng, enough=np.inf) if settings.learn_weights else []
    if not folds:
        return make_sum(leaves, np.ones(len(leaves))), smoothing
    parts = [tuple(map(rows.reweighted, fold)) for fold in folds]
    trials = [(*part, form, is_plain, settings.tol) for form in forms for part in parts]
    scores = np.concatenate(run_tasks(_try_single, trials, n_jobs, work=work * len(trials)))
    row_weights = np.concatenate([held_out.weights for _, held_out in parts])
    weights = fit_mixture_weights(scores.reshape(len(forms), -1), row_weights, prior=len(forms))
    return make_sum(leaves, weights), smoothing


def learn_gaussian_leaf(
    branch: Branch, n_states: np.ndarray, settings: NetworkSettings, seed: int | np.integer
) -> Circuit:
    """As `learn_network`. The numbers borrow no rows, whose means would blur their relations."""
    rows, rng = branch.rows.take(np.arange(branch.n_own)), np.random.default_rng(seed)
    if not (columns := number_columns(rows)):
        return learn_network(branch, n_states, settings, seed).circuit
    # A parent must gain a nat beyond chance, as well as δ.
    least = max(settings.delta, 1.5 / rows.total)
    form = scale_table(rows, columns, "mixed", rng).network_form(settings.max_parents, least)
    factors = _fit_single(
        rows, form, settings.smoothing.is_off, defaults.GAUSSIAN_TRIAL_TOL
    ).factors
    shifters = {int(branch.columns[at]): size for at, size in form.shifters.items()}
    factors = factors._replace(
        form=replace(form, columns=branch.columns[form.columns], shifters=shifters)
    )
    labels, networks = np.setdiff1d(np.arange(rows.n_columns), form.columns), None
    if len(labels):
        draft = learn_network(branch.narrowed(labels), n_states, settings, seed)
        networks = networks_of(draft.circuit)
    return make_gaussians(n_states, factors, networks, np.ones(1))


def _choose_trees(
    scaled: Scaled, settings: TreeSettings, n_rows: float, rng: np.random.Generator
) -> Iterable[Tree]:
    each_tree, n_sampled = range(settings.n_components), scaled.sample.shape[1]
    least = settings.edge_penalty / n_rows if settings.edge_penalty else -np.inf
    if settings.strategy == "chow_liu":
        return [maximum_spanning_tree(scaled.information(), least)]
    if settings.strategy == "random":
        return [random_tree(len(scaled.columns), rng) for _ in each_tree]
    if settings.strategy == "bagging":
        draws = (rng.multinomial(n_sampled, np.full(n_sampled, 1 / n_sampled)) for _ in each_tree)
        return [maximum_spanning_tree(scaled.information(counts), least) for counts in draws]
    information = scaled.information()
    if settings.edge_penalty:
        information -= least
        information[information <= 0] = -np.inf
    return constraint_trees(information, len(each_tree), settings.budget_power, settings.forests)


def _fit_single(rows: Rows, form: Form, is_plain: bool, tol: float) -> Components:
    shrinkage = Shrinkage(0, 0, 0) if is_plain else Shrinkage(0, defaults.RIDGE_ROWS, 1.0)
    settings = GaussianSettings(1, shrinkage, defaults.MAX_EXACT_STEPS, tol / 10)
    return GaussianEM(rows, form).run(settings, np.random.default_rng(0)).components


def _try_single(
    fitting: Rows, held_out: Rows, form: Form, is_plain: bool, tol: float
) -> np.ndarray:
    scores = GaussianEM(held_out, form).score(_fit_single(fitting, form, is_plain, tol))
    return floored(scores, fitting.n_columns)
