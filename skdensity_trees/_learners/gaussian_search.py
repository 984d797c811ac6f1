"""EM for Gaussian factors, with settings from held-out rows."""

from functools import cache, partial
from typing import Any, NamedTuple

import numpy as np

from .._circuit.gaussian_factors import Form
from .._circuit.structure import Circuit
from .._runtime.progress import Progress
from .._statistics.disclosure import MIN_OBSERVATIONS
from .._statistics.rows import Rows
from . import defaults
from .bayesian_network import NetworkSettings
from .em_search import EMSettings
from .gaussian_em import GaussianEM, GaussianSettings
from .gaussian_form import Scaled, most_parents, scale_table
from .gaussian_mixture import affordable_components, with_networks
from .gaussian_moments import Shrinkage
from .holdout import floored, hill_climb, make_folds, thinned
from .mixture_em import Run
from .number_columns import NumberColumn
from .smoothing import Smoothing


class GaussianCandidate(NamedTuple):
    style: str
    max_parents: int
    n_components: int
    inflation: float
    is_brief: bool = True  # whether EM stops after the few steps of a trial


class GaussianSearch:
    """Tunes a mixture of Gaussian factors over `columns`, by short runs of EM on some folds."""

    def __init__(
        self,
        rows: Rows,
        columns: dict[int, NumberColumn],
        settings: EMSettings,
        rng: np.random.Generator,
        n_jobs: int | None,
        verbose: int,
    ) -> None:
        self.rows, self.columns, self.given = rows, columns, settings
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.is_long = rows.total > defaults.MAX_ROWS_FOR_FULL_TRIALS
        self.progress = Progress("EM settings", 10, verbose)
        self.seed = int(rng.integers(2**63))
        self.folds = [tuple(map(rows.reweighted, fold)) for fold in make_folds(rows, rng)]
        self.short_folds = [
            (thinned(a, defaults.MAX_TRIAL_ROWS, rng), thinned(b, defaults.MAX_STACKED_ROWS, rng))
            for a, b in self.folds
        ]
        smoothing = Smoothing(None if settings.smoothing is None else (settings.smoothing,))
        self.trees = NetworkSettings(
            defaults.STRUCTURE_PRIOR_ROWS, defaults.MEMBER_LINKS, max_parents=1, smoothing=smoothing
        )
        self._scaled = cache(self._scale)
        self._scale_trial = cache(self._scale_part)
        self._form = cache(self._link)
        self._ems = cache(self._read_fold)
        self._score = cache(self._run)
        self.chosen = self._search()

    def fit_trial(
        self, candidate: GaussianCandidate, rows: Rows, rng: np.random.Generator
    ) -> Circuit:
        """Fit a mixture on a part of the rows, which also choose its form."""
        form = self._link_scaled(self._scale_trial(candidate.style, rows), candidate.max_parents)
        em = GaussianEM(rows, form, self.n_jobs)
        components = em.run(self._make_settings(candidate), rng).components
        return with_networks(em, components, self.trees, rng)

    def fit_final(
        self, candidate: GaussianCandidate, rng: np.random.Generator
    ) -> tuple[Run, float]:
        """Fit a mixture on all the rows. Also returns its shrinkage, in rows."""
        given = self.given
        em = GaussianEM(self.rows, self.form_of(candidate), self.n_jobs)
        final = self._make_settings(candidate)
        progress = Progress("EM", given.n_init * final.n_steps, self.verbose)
        runs = (em.run(final, rng, progress) for _ in range(given.n_init))
        best = max(runs, key=lambda run: run.objectives[-1])
        progress.finish()
        circuit = with_networks(em, best.components, self.trees, rng)
        shrinkage = final.shrinkage.pooled * em.form.largest_family
        return Run(circuit, best.objectives, best.converged), shrinkage

    def scale_rows(self, style: str, rows: Rows) -> Scaled:
        """Return some or all of the rows under the maps that all of them chose."""
        scaled = self._scaled(style)
        return scaled if rows is self.rows else scaled.on(rows, np.random.default_rng(self.seed))

    def _search(self) -> GaussianCandidate:
        """Tune one setting at a time."""
        top = most_parents(len(self.columns), self.given.n_components or 1)
        chosen = GaussianCandidate("mixed", top, 1, defaults.FIRST_INFLATION)
        grids: dict[str, Any] = dict(defaults.GAUSSIAN_GRID)
        grids["max_parents"] = [top, *(each for each in grids["max_parents"] if 2 * each < top)]
        most = affordable_components(self.rows, self.form_of(chosen))
        most = max(1, min(most, self.rows.total / defaults.GAUSSIAN_ROWS_EACH))
        sizes = [size for size in grids["n_components"] if size <= most]
        grids["n_components"] = [self.given.n_components] if self.given.n_components else sizes
        guess = min(self.rows.total / defaults.FIRST_ROWS_PER_COLUMN / top, defaults.MOST_AT_FIRST)
        size = min(grids["n_components"], key=lambda size: abs(np.log(size / guess)))
        chosen = chosen._replace(n_components=size)

        def score(name: str, value: Any) -> float:
            return self._score(chosen._replace(**{name: value}))

        for name, grid in grids.items() if self.folds else ():
            best: Any = hill_climb(partial(score, name), grid, grid.index(getattr(chosen, name)))
            chosen = chosen._replace(**{name: best})
        self.progress.finish(f"n_components={chosen.n_components}, {chosen.style} maps")
        return chosen

    def form_of(self, candidate: GaussianCandidate, fold: int | None = None) -> Form:
        rows = self.rows
        # Parents that were chosen among many would flatter any row that helped to choose them.
        has_choice = 0 < candidate.max_parents < len(self.columns) - 1 or self.given.edge_penalty
        if fold is not None and has_choice:
            rows, _ = self.folds[fold]
        return self._form(candidate.style, candidate.max_parents, rows)

    def settings_of(
        self, candidate: GaussianCandidate, n_steps: int, tol: float
    ) -> GaussianSettings:
        given, shrinkage = self.given, Shrinkage(0.0, 0.0, 0.0)
        if given.smoothing != 0:
            shrinkage = Shrinkage(defaults.POOLED_ROWS, defaults.RIDGE_ROWS, candidate.inflation)
        if given.shrinkage is not None:
            pooled = given.shrinkage / self.form_of(candidate).largest_family
            shrinkage = shrinkage._replace(pooled=pooled)
        fewest = 0.0 if given.n_components else MIN_OBSERVATIONS
        size = candidate.n_components
        return GaussianSettings(size, shrinkage, n_steps, tol, fewest, defaults.START_BLUR)

    def _scale(self, style: str) -> Scaled:
        return scale_table(self.rows, self.columns, style, np.random.default_rng(self.seed))

    def _scale_part(self, style: str, rows: Rows) -> Scaled:
        """On a short table, maps that counted the held-out rows would flatter them beside bins.

        But the bins saw all the rows too. With few rows for each column that flatters them more,
        so there the maps stay as they are. They always keep the range of all the rows.
        """
        if self.is_long or self.rows.total < defaults.MIN_ROWS_PER_TRIAL_MAP * len(self.columns):
            return self.scale_rows(style, rows)
        assert rows.numbers is not None
        columns = {
            index: column.recount(rows.numbers.positions[rows.numbers.lines(index)], rows.weights)
            for index, column in self.columns.items()
        }
        return scale_table(rows, columns, style, np.random.default_rng(self.seed))

    def _link(self, style: str, max_parents: int, rows: Rows) -> Form:
        return self._link_scaled(self.scale_rows(style, rows), max_parents)

    def _link_scaled(self, scaled: Scaled, max_parents: int) -> Form:
        penalty = self.given.edge_penalty
        return scaled.network_form(max_parents, penalty / self.rows.total if penalty else -np.inf)

    def _read_fold(self, form: Form, fold: int) -> list[GaussianEM]:
        return [GaussianEM(rows, form, self.n_jobs) for rows in self.short_folds[fold]]

    def _make_settings(self, candidate: GaussianCandidate) -> GaussianSettings:
        given = self.given
        n_steps = given.max_iter or defaults.MAX_EM_STEPS
        if candidate.is_brief:
            n_steps = min(n_steps, defaults.GAUSSIAN_TRIAL_STEPS)
            return self.settings_of(candidate, n_steps, defaults.GAUSSIAN_TRIAL_TOL)
        settings = self.settings_of(candidate, n_steps, given.tol)
        return settings._replace(is_final=True, takes_all_steps=given.max_iter is not None)

    def _run(self, candidate: GaussianCandidate) -> float:
        """The mean score of the held-out rows."""
        total, rng = 0.0, np.random.default_rng(self.seed)
        for fold in range(len(self.folds)):
            em, judge = self._ems(self.form_of(candidate, fold), fold)
            scores = judge.score(em.run(self._make_settings(candidate), rng).components)
            total += floored(scores, self.rows.n_columns) @ judge.rows.weights
        self.progress.advance(float(self._score.cache_info().currsize + 1 < self.progress.total))
        return total / sum(held_out.total for _, held_out in self.short_folds)
