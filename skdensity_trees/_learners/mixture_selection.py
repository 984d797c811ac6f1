"""The default mixture: EM over bins or Gaussian factors, unless a special case of it is as good.

Each EM search tunes its own settings on a few held-out rows, and may overfit them. So its result
must then win a race against independent columns and one Chow-Liu tree. On a table with more numeric
columns than rows, where one tree's edges are unstable, bagged Gaussian trees take part too.
"""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from .._circuit.passes import log_likelihood
from .._circuit.structure import Circuit
from .._statistics.probabilities import weighted_sum
from .._statistics.rows import Rows
from . import defaults
from .base_learners import learn_em_mixture
from .chow_liu import TreeSettings, learn_trees
from .em_search import EMSettings, fit_em, search_em
from .gaussian_form import MAX_GAUSSIAN_COLUMNS
from .gaussian_search import GaussianCandidate, GaussianSearch
from .gaussian_trees import fit_gaussian_trees, is_wide_numeric
from .mixture_em import Run
from .number_columns import number_columns
from .racing import Learner, Race
from .special_cases import fit_special_case, list_special_cases


class MixtureFit(NamedTuple):
    run: Run
    smoothing: float | None  # None if no one value was used
    shrinkage: float
    edge_penalty: float


class _Model(NamedTuple):
    fit_trial: Learner
    fit_final: Callable[[], MixtureFit]


class MixtureSelection:
    """Chooses and fits a mixture of `rows`, within what `settings` leave to the data."""

    def __init__(
        self,
        rows: Rows,
        settings: EMSettings,
        rng: np.random.Generator,
        n_jobs: int | None,
        verbose: int,
    ) -> None:
        self.rows = rows.merged()
        self.settings = settings
        self.rng = rng
        self.n_jobs = n_jobs
        self.verbose = verbose
        self.edge_penalty = settings.edge_penalty or 0.0

    def fit(self, allows_bins: bool) -> MixtureFit:
        """Unless `allows_bins`, the mixture has Gaussian factors if there are numeric columns."""
        columns = number_columns(self.rows, defaults.TOP_SHARE)
        if not allows_bins:
            columns = columns or number_columns(self.rows)
        elif not 2 <= len(columns) <= MAX_GAUSSIAN_COLUMNS:
            columns = {}
        special_cases = self._list_special_cases() if allows_bins or not columns else {}
        models = dict(special_cases)
        race = Race(self.rows, self.rng, preferred=special_cases.keys())

        # A first race often spares the search over bins, for which a rough mixture stands in.
        if columns:
            search = GaussianSearch(
                self.rows, columns, self.settings, self.rng, self.n_jobs, self.verbose
            )
            gaussian_models = self._list_gaussian_models(search)
            models |= gaussian_models
            learners = {name: model.fit_trial for name, model in models.items()}
            if search.is_long:  # A brief run may stall, so this one still enters the second race.
                del learners["full EM"]
            if allows_bins:
                learners["rough bins"] = self._fit_rough_mixture
            if (winner := race.find_winner(learners)) in gaussian_models:
                return models[winner].fit_final()

        models["bins"] = self._tune_binned_model()
        winner = race.find_winner({name: model.fit_trial for name, model in models.items()})
        return models[winner].fit_final()

    def _list_special_cases(self) -> dict[str, _Model]:
        """Return those that the settings allow. With no bins, EM's own search covers them."""
        if self.settings.n_components not in (None, 1) or self.rows.n_bins is None:
            return {}
        configs = list_special_cases(self.rows, self.settings.smoothing, self.settings.edge_penalty)
        return {name: self._make_tree_model(config) for name, config in configs.items()}

    def _make_tree_model(self, config: TreeSettings) -> _Model:
        def fit_final() -> MixtureFit:
            tree, smoothing = learn_trees(self.rows.binned, config, self.rng, 1, verbose=0)
            return MixtureFit(self._make_run(tree), smoothing, 0.0, config.edge_penalty)

        return _Model(partial(fit_special_case, config), fit_final)

    def _list_gaussian_models(self, search: GaussianSearch) -> dict[str, _Model]:
        def make_model(trial: GaussianCandidate, final: GaussianCandidate) -> _Model:
            def fit_final() -> MixtureFit:
                run, shrinkage = search.fit_final(final, self.rng)
                return MixtureFit(run, self.settings.smoothing, shrinkage, self.edge_penalty)

            return _Model(partial(search.fit_trial, trial), fit_final)

        brief = search.chosen
        full = brief._replace(is_brief=False)
        # Stopping early regularizes, which only a short table needs.
        may_stop_early = not search.is_long and self.settings.max_iter is None
        models = {
            "full EM": make_model(full, full),
            "brief EM": make_model(brief, brief if may_stop_early else full),
        }
        if self.settings.n_components is None and brief.n_components > 1:
            single = full._replace(n_components=1)
            models["one Gaussian"] = make_model(single, single)
        if self.settings.n_components is None and is_wide_numeric(self.rows):
            models["bagging"] = self._make_bagging_model(search)
        return models

    def _make_bagging_model(self, search: GaussianSearch) -> _Model:
        def bag_trees(n_trees: int, rows: Rows, rng: np.random.Generator) -> Circuit:
            config = TreeSettings("bagging", n_trees, self.settings.smoothing, self.edge_penalty)
            scaled = search.scale_rows(search.chosen.style, rows)
            return fit_gaussian_trees(rows, scaled, config, rng, self.n_jobs, verbose=0)[0]

        def fit_final() -> MixtureFit:
            run = self._make_run(bag_trees(defaults.N_TREES, self.rows, self.rng))
            return MixtureFit(run, self.settings.smoothing, 0.0, self.edge_penalty)

        return _Model(partial(bag_trees, defaults.TRIAL_TREES), fit_final)

    def _tune_binned_model(self) -> _Model:
        binned_rows = self.rows.binned
        best, n_steps = search_em(binned_rows, self.settings, self.rng, self.n_jobs, self.verbose)
        fit = partial(fit_em, best, n_steps, self.settings, self.n_jobs)

        def fit_final() -> MixtureFit:
            run = fit(binned_rows, self.rng, self.verbose)
            return MixtureFit(run, best.smoothing, best.shrinkage, best.edge_penalty)

        return _Model(lambda rows, rng: fit(rows.binned, rng, 0).circuit, fit_final)

    def _fit_rough_mixture(self, rows: Rows, rng: np.random.Generator) -> Circuit:
        return learn_em_mixture(rows.binned, rng, self.settings.n_components or np.inf, self.n_jobs)

    def _make_run(self, circuit: Circuit) -> Run:
        """Describe a model that needs no iteration as one step of EM."""
        total = weighted_sum(log_likelihood(circuit, self.rows), self.rows.weights)
        return Run(circuit, [total / self.rows.total], converged=True)
