"""EM with the settings that are left to the data: a coordinate search on held-out rows."""

from functools import partial
from itertools import repeat
from typing import Any, NamedTuple

import numpy as np

from .._circuit.passes import log_likelihood
from .._runtime.progress import Progress
from .._statistics.rows import Rows
from . import defaults
from .holdout import Fold, floored, hill_climb, improves, make_folds
from .mixture_em import CountedTrees, Mixture, Prior, Run, TreeEM
from .parameter_em import finish


class EMSettings(NamedTuple):
    """None leaves a setting to the data."""

    n_components: int | None
    smoothing: float | None
    shrinkage: float | None
    edge_penalty: float | None
    max_iter: int | None
    n_init: int = 1
    tol: float = 1e-3


class Candidate(NamedTuple):
    n_components: int
    smoothing: float
    shrinkage: float
    edge_penalty: float

    def make_prior(self, is_bdeu: bool) -> Prior:
        n_components = None if is_bdeu else self.n_components
        return Prior(self.smoothing, self.shrinkage, self.edge_penalty, n_components)


def fit_em(
    chosen: Candidate,
    n_steps: int,
    settings: EMSettings,
    n_jobs: int | None,
    rows: Rows,
    rng: np.random.Generator,
    verbose: int,
) -> Run:
    """Run EM on merged `rows`, with the result of `search_em`."""
    em = TreeEM(rows, n_jobs, negligible=min(settings.tol, 1e-3))
    progress = Progress("EM", settings.n_init * n_steps, verbose)
    starts = (
        em.start(chosen.n_components, rng, defaults.SHARPNESS) for _ in range(settings.n_init)
    )
    prior = chosen.make_prior(is_bdeu=settings.smoothing is not None)
    runs = (em.run(start, prior, n_steps, settings.tol, progress) for start in starts)
    best = max(runs, key=lambda run: run.objectives[-1])
    progress.finish()
    # Where held-out rows want the uniform prior to swamp the counts, so would any other mislead.
    if settings.smoothing is None and chosen.smoothing <= 2 * rows.total:
        shrinkage = defaults.BRANCH_SHRINKAGE if settings.shrinkage is None else settings.shrinkage
        best = best._replace(circuit=em.smooth_across_bins(best.circuit, shrinkage, rng))
    return best


def search_em(
    rows: Rows, settings: EMSettings, rng: np.random.Generator, n_jobs: int | None, verbose: int
) -> tuple[Candidate, int]:
    """Tune one setting at a time. Also returns the number of steps."""
    given = {name: getattr(settings, name) for name in Candidate._fields}
    given = {name: value for name, value in given.items() if value is not None}
    if settings.smoothing == 0:
        given.setdefault("shrinkage", 0.0)
    grids, chosen = _grids(rows), _first_candidate(rows)._replace(**given)

    def changed(name: str, value: Any) -> Candidate:
        candidate = chosen._replace(**{name: value})
        idle = candidate.n_components == 1 and "shrinkage" not in given  # It has all the data.
        return candidate._replace(shrinkage=0.0) if idle else candidate

    free = [name for name in grids if name not in given]
    folds = make_folds(rows, rng) if free or settings.max_iter is None else []
    if not folds:
        return changed("n_components", chosen.n_components), settings.max_iter or 1
    progress = Progress("EM settings", 25, verbose)
    trials = _Trials(rows, folds, settings, int(rng.integers(2**63)), n_jobs, progress)

    def score(name: str, value: Any) -> float:
        return trials.run(changed(name, value)).score

    # The best number of components changes with their prior, so every setting has a second turn.
    for turn, name in enumerate([*free, *free]):
        if turn == len(free) and chosen.n_components == 1:
            chosen = _try_strong_shrinkage(changed("n_components", 1), grids, free, trials)
        patience = defaults.EM_PATIENCE if name == "n_components" else 1
        start = grids[name].index(getattr(chosen, name))
        best: Any = hill_climb(partial(score, name), grids[name], start, patience)
        chosen = chosen._replace(**{name: best})
    chosen = changed("n_components", chosen.n_components)
    n_steps = settings.max_iter or trials.run(chosen, patient=True).n_steps
    progress.finish(", ".join(f"{name}={value:g}" for name, value in chosen._asdict().items()))
    return chosen, n_steps


def _try_strong_shrinkage(
    single: Candidate, grids: dict[str, tuple[float, ...]], free: list[str], trials: _Trials
) -> Candidate:
    """Return a strongly shrunk mixture if it beats the `single` tree, which tuned no shrinkage."""
    n_components, shrinkage = defaults.EM_SECOND_START
    if not {"n_components", "shrinkage"} <= set(free) or n_components not in grids["n_components"]:
        return single
    mixture = single._replace(n_components=n_components, shrinkage=shrinkage)
    return mixture if improves(trials.run(mixture).score, trials.run(single).score) else single


def _grids(rows: Rows) -> dict[str, tuple[float, ...]]:
    most = min(
        rows.total / defaults.EM_ROWS_PER_COMPONENT,
        rows.n_rows,
        defaults.MAX_EM_PAIRS / rows.n_states.sum() ** 2,
        defaults.MAX_RESPONSIBILITIES / rows.n_rows,
    )
    sizes = tuple(size for size in defaults.EM_GRID["n_components"] if size <= max(most, 1))
    return defaults.EM_GRID | {"n_components": sizes}


def _first_candidate(rows: Rows) -> Candidate:
    wanted = defaults.EM_FIRST_PENALTY / max(1.0, float(np.mean(rows.n_states - 1)))
    penalty = min(defaults.EM_GRID["edge_penalty"], key=lambda penalty: abs(penalty - wanted))
    return Candidate(1, defaults.EM_FIRST_SMOOTHING, defaults.EM_FIRST_SHRINKAGE, penalty)


def _total_score(em: TreeEM, mixture: Mixture, rows: Rows, exact: bool) -> float:
    if exact and em.rows.has_missing and em.is_small(mixture):
        # Otherwise heavy smoothing could win by hiding the bias of counting only observed pairs.
        scores = log_likelihood(finish(mixture.draft(), em.rows), rows)
    else:
        _, scores = em.posterior(mixture.batches, mixture.weights, rows)
    return float(np.einsum("r,r", floored(scores, rows.n_columns), rows.weights))


class _Outcome(NamedTuple):
    score: float  # the best on the held-out rows
    n_steps: int  # that gave it


class _Trials:
    """Runs of EM on the folds, each stopped when the held-out rows stop gaining."""

    def __init__(
        self,
        rows: Rows,
        folds: list[Fold],
        settings: EMSettings,
        seed: int,
        n_jobs: int | None,
        progress: Progress,
    ) -> None:
        negligible = defaults.NEGLIGIBLE_RESPONSIBILITY
        self.ems = [TreeEM(rows.reweighted(fold.fitting), n_jobs, negligible) for fold in folds]
        self.held_out = [rows.reweighted(fold.held_out) for fold in folds]
        self.n_held_out = sum(each.total for each in self.held_out)
        self.is_bdeu = settings.smoothing is not None
        self.max_iter = min(settings.max_iter or defaults.MAX_EM_STEPS, defaults.MAX_EM_STEPS)
        self.seed = seed
        self.progress = progress
        self._outcomes: dict[tuple[Candidate, int], _Outcome] = {}
        self._starts: dict[int, list[np.ndarray]] = {}
        self._first_trees: dict[tuple[int, float, bool], list[list[CountedTrees]]] = {}

    def run(self, candidate: Candidate, patient: bool = False) -> _Outcome:
        """Unless `patient`, a costly run is cut short: its first steps rank it well enough."""
        affordable = self.max_iter if patient else self._affordable_steps(candidate.n_components)
        key = candidate, min(self.max_iter, affordable)
        if key not in self._outcomes:
            self._outcomes[key] = self._run(*key)
            self.progress.advance(float(len(self._outcomes) < self.progress.total))
        return self._outcomes[key]

    def _affordable_steps(self, n_components: int) -> int:
        cost = n_components * sum(em.step_cost for em in self.ems)
        return 1 + int(defaults.WORK_PER_TRIAL // cost)

    def _run(self, candidate: Candidate, n_steps: int) -> _Outcome:
        size, best = candidate.n_components, _Outcome(-np.inf, 0)
        if size not in self._starts:
            rng = np.random.default_rng(self.seed)
            self._starts[size] = [em.start(size, rng, defaults.SHARPNESS) for em in self.ems]
        responsibilities = self._starts[size]
        prior = candidate.make_prior(self.is_bdeu)
        is_cheap = self._affordable_steps(size) >= defaults.MAX_EM_STEPS
        for step in range(1, n_steps + 1):
            trees = self._trees(candidate, responsibilities, reuse=n_steps == 1)
            mixtures = list(map(TreeEM.smooth, self.ems, trees, repeat(prior)))
            totals = map(
                partial(_total_score, exact=is_cheap),
                self.ems,
                mixtures,
                self.held_out,
                strict=True,
            )
            score = sum(totals) / self.n_held_out
            if step == 1 or improves(score, best.score):
                best = _Outcome(score, step)
            # A fall means overfitting; a standstill may be a plateau before the trees part ways.
            over = improves(best.score, score) or step > best.n_steps + 1
            if over or size == 1 or step == n_steps:
                break
            responsibilities = [
                em.posterior(each.batches, each.weights)[0]
                for em, each in zip(self.ems, mixtures, strict=True)
            ]
        return best

    def _trees(
        self, candidate: Candidate, responsibilities: list[np.ndarray], reuse: bool
    ) -> list[list[CountedTrees]]:
        """Runs that can afford only one step share their trees, which smoothing hardly changes."""
        key = candidate.n_components, candidate.edge_penalty, candidate.shrinkage > 0
        if reuse and key in self._first_trees:
            return self._first_trees[key]
        pairs = zip(self.ems, responsibilities, strict=True)
        trees = [em.count_trees(each, candidate.make_prior(self.is_bdeu)) for em, each in pairs]
        if reuse:
            self._first_trees = {key: trees}
        return trees
