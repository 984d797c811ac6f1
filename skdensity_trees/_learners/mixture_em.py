"""Meilă and Jordan's (2000) EM for mixtures of trees, which relearns every tree at every step.

Each component is smoothed by a fixed prior: `shrinkage` rows' worth of all the data, and
`smoothing` rows of independent columns, as in `trees`. The same smoothed counts choose the
structure and fill the tables, so no step lowers

    Σ weight × log p(row) + Σ pseudo-count × log table - edge_penalty × the edges' parameters.
"""

from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables
from .._circuit.networks import Networks, make_network, networks_of
from .._circuit.structure import Circuit, make_sum
from .._runtime.cluster import Resident
from .._runtime.parallel import run_tasks
from .._runtime.progress import Progress
from .._statistics.bitsets import (
    bitset_columns,
    compute_uniform_probabilities,
    count_pairs,
    pack,
    weigh,
)
from .._statistics.graphs import chow_liu_trees
from .._statistics.information import PairPrior, prepare_pairs
from .._statistics.probabilities import normalize_joint, weighted_sum
from .._statistics.rows import Rows
from .._statistics.tree_counts import count_edges
from . import defaults
from .branches import cluster_branch
from .cluster_corrections import match_marginals
from .clustering import Clusterer, drop_negligible
from .parameter_em import Draft, finish_cluster, refine
from .smoothing import fit_tables, smoothing_for_trees
from .trees import find_uniform_fractions, make_independent_row, one_uniform_row, tree_tables

# With more bit sets than this, their pairs are counted anew each time instead of being stored.
_MAX_STORED_BITSETS = 4096
# Small trees are learned in batches, of about so many cells and pairs of bit sets in all.
_BATCH_SIZE = 2**20


class Prior(NamedTuple):
    smoothing: float
    shrinkage: float
    edge_penalty: float
    # The components that share the limit of `find_uniform_fractions`; None for the BDeu prior.
    n_components: int | None = None


class CountedTrees(NamedTuple):
    """A batch of components."""

    tables: Tables
    counts: np.ndarray  # of each one's rows
    overall_counts: np.ndarray | float  # of all the rows; 0 if the prior does not need them
    weights: np.ndarray  # (n_trees,)
    n_edge_parameters: int


class Mixture(NamedTuple):
    batches: list[Networks]
    pseudo_counts: list[np.ndarray]  # by batch
    weights: np.ndarray  # (n_components,)
    penalty: float  # what the edges cost, for each row

    def log_prior(self) -> float:
        log_tables = (batch.tables.log_tables for batch in self.batches)
        return sum(map(weighted_sum, log_tables, self.pseudo_counts, strict=True))

    def draft(self) -> Draft:
        """Trees that lost every row come last, so that each prefix is a mixture."""
        drafts = []
        for batch, pseudo_counts in zip(self.batches, self.pseudo_counts, strict=True):
            starts = batch.tables.table_start[batch.tables.network_start[1:-1]]
            for number, own in enumerate(np.split(pseudo_counts, starts)):
                drafts.append(Draft(make_network(batch.tables.part(number, number + 1)), own))
        order = np.argsort(self.weights == 0, kind="stable")
        drafts = [drafts[number] for number in order]
        return Draft.join(drafts, partial(make_sum, weights=self.weights[order]))


class Run(NamedTuple):
    circuit: Circuit
    objectives: list[float]  # for each row, after each step
    converged: bool


class TreeEM(Resident):
    """EM on one table. Holds what every run on that table shares."""

    def __init__(self, rows: Rows, n_jobs: int | None = 1, negligible: float = 1e-3) -> None:
        """A component passes over the rows for which its responsibility is below `negligible`."""
        self.rows = rows
        self.n_jobs = n_jobs
        self.negligible = negligible
        self._uniform_fractions: dict[float, np.ndarray] = {}  # by total smoothing
        self.bitsets = pack(rows)
        self.everything = weigh(self.bitsets, rows.weights)
        # Roughly the operations of one step for one component.
        scoring = (rows.states.size + 30 * rows.n_rows) * (20 if rows.has_missing else 1)
        work = scoring + 4 * self.bitsets.bits.shape[1] ** 2
        self.step_cost, self._batch_size = work + 200_000, max(1, _BATCH_SIZE // work)

    def start(self, n_components: int, rng: np.random.Generator, sharpness: float) -> np.ndarray:
        """Responsibilities to start from, shape (n_components, n_rows)."""
        return self._clusterer.responsibilities(n_components, rng, sharpness)

    def m_step(self, responsibilities: np.ndarray, prior: Prior) -> Mixture:
        return self.smooth(self.count_trees(responsibilities, prior), prior)

    def count_trees(self, responsibilities: np.ndarray, prior: Prior) -> list[CountedTrees]:
        """Each component's Chow-Liu tree."""
        weights, size = self.rows.weights[None], self._batch_size
        if len(responsibilities) > 1:
            weights = drop_negligible(responsibilities, self.negligible) * weights
        if prior.shrinkage:
            _ = self._pair_frequencies  # Counted here, or else each task might count them.
        tasks = [(self, weights[at : at + size], prior) for at in range(0, len(weights), size)]
        return run_tasks(TreeEM._count, tasks, self.n_jobs, work=len(weights) * self.step_cost)

    def smooth(self, batches: list[CountedTrees], prior: Prior) -> Mixture:
        networks, pseudo_counts, total = [], [], self.rows.total
        for batch in batches:
            own = prior.smoothing * self._make_prior_row(batch.tables, prior)
            own += prior.shrinkage / total * batch.overall_counts
            networks.append(Networks(batch.tables.with_counts(batch.counts + own)))
            pseudo_counts.append(own)
        weights = np.concatenate([batch.weights for batch in batches]) / total
        penalty = prior.edge_penalty * sum(batch.n_edge_parameters for batch in batches) / total
        return Mixture(networks, pseudo_counts, weights, penalty)

    def e_step(self, mixture: Mixture) -> tuple[np.ndarray, float]:
        """The responsibilities, and the objective for each row."""
        responsibilities, scores = self.posterior(mixture.batches, mixture.weights)
        log_posterior = weighted_sum(scores, self.rows.weights) + mixture.log_prior()
        return responsibilities, log_posterior / self.rows.total - mixture.penalty

    def posterior(
        self, batches: list[Networks], weights: np.ndarray, rows: Rows | None = None
    ) -> tuple[np.ndarray, np.ndarray]:
        """The responsibilities and the log-likelihoods of some rows; by default, our own."""
        tasks = [(self, batch, rows) for batch in batches]
        work = len(weights) * (rows or self.rows).states.size * (5 if self.rows.has_missing else 1)
        scores = np.concatenate(run_tasks(TreeEM._score, tasks, self.n_jobs, work=work))
        return normalize_joint(scores, weights)

    def run(
        self,
        responsibilities: np.ndarray,
        prior: Prior,
        n_steps: int,
        tol: float,
        progress: Progress,
    ) -> Run:
        """Take steps until one gains less than `tol` nats a row, or `n_steps` are taken."""
        objectives, settled = list[float](), False
        while len(objectives) < n_steps and not settled:
            tried = self.m_step(responsibilities, prior)
            responsibilities, objective = self.e_step(tried)
            progress.advance(note=f"objective {objective:.4f}")
            gain = objective - objectives[-1] if objectives else np.inf
            # With missing cells, or negligible responsibilities passed over, a step is not exact.
            settled = abs(gain) < tol or len(responsibilities) == 1
            if gain < 0 and (settled or self.rows.has_missing):
                settled = True
            else:
                mixture = tried
                objectives.append(objective)
        if not self.rows.has_missing:
            return Run(mixture.draft().circuit, objectives, settled)

        # Exact steps on the tables alone take up the steps that are left, and complete the last.
        # Where few steps are wanted, exact ones may overfit just as the others do.
        is_safe = len(responsibilities) == 1 or self.is_small(mixture)
        most = max(n_steps, defaults.MAX_EXACT_STEPS if is_safe else defaults.EXACT_STEPS)
        circuit, exact = refine(mixture.draft(), self.rows, most, tol / 10)
        exact = [objective - mixture.penalty for objective in exact]
        objectives = [*objectives, *exact[1:]][:n_steps]
        objectives[-1] = exact[-1]
        return Run(circuit, objectives, settled and abs(exact[-1] - exact[-2]) < tol)

    def is_small(self, mixture: Mixture) -> bool:
        """Whether it has too few parameters for exact steps to overfit."""
        n_parameters = sum(batch.n_parameters() for batch in mixture.batches)
        return self.rows.total >= defaults.ROWS_PER_PARAMETER * n_parameters

    def smooth_across_bins(
        self, mixture: Circuit, shrinkage: float, rng: np.random.Generator
    ) -> Circuit:
        """The mixture with its tables smoothed anew, if some states are neighbouring bins.

        That prior follows the counts, so it has no place in EM's own steps.
        """
        rows, trees, weights = self.rows, mixture.components(), mixture.component_weights()
        if rows.n_bins is None:
            return mixture
        responsibilities, _ = self.posterior(list(map(networks_of, trees)), weights)
        responsibilities = drop_negligible(responsibilities, defaults.NEGLIGIBLE_RESPONSIBILITY)
        used = np.flatnonzero(responsibilities.any(axis=1))
        tasks = [
            (self, trees[number], responsibilities[number], shrinkage, rng.integers(2**63))
            for number in used
        ]
        smoothed = run_tasks(
            TreeEM._resmooth, tasks, self.n_jobs, work=len(used) * rows.states.size
        )
        for number, tree in zip(used, smoothed, strict=True):
            trees[number] = tree
        return match_marginals(make_sum(trees, weights), rows)

    def pair_prior(self, prior: Prior) -> PairPrior:
        [overall] = self.everything.bitset_totals
        marginals = self._uniform
        if prior.n_components is not None and self._find_uniform_fractions(prior).min() < 1:
            columns = bitset_columns(self.bitsets)
            totals = self.rows.state_counts.sum(axis=1)[columns]
            fractions = self._find_uniform_fractions(prior)[columns]
            fractions[(totals == 0) | (marginals == 0)] = 1.0
            marginals = fractions * marginals + (1 - fractions) * overall / totals.clip(1e-300)
        stored = self._pair_frequencies if prior.shrinkage else np.empty((0, 0))
        shrinkage = prior.shrinkage if len(stored) else 0.0
        return PairPrior(
            prior.smoothing * marginals + shrinkage / self.rows.total * overall,
            prior.smoothing + shrinkage,
            stored,
            shrinkage,
            np.sqrt(prior.smoothing) * marginals,
        )

    def _find_uniform_fractions(self, prior: Prior) -> np.ndarray:
        assert prior.n_components is not None
        total = prior.smoothing * prior.n_components
        if total not in self._uniform_fractions:
            counts = self.rows.state_counts
            self._uniform_fractions[total] = find_uniform_fractions(
                counts, self.rows.n_states, total
            )
        return self._uniform_fractions[total]

    def _make_prior_row(self, tables: Tables, prior: Prior) -> np.ndarray:
        if prior.n_components is None:
            return one_uniform_row(tables)
        fractions = self._find_uniform_fractions(prior)
        return make_independent_row(tables, self.rows.state_counts, fractions)

    @cached_property
    def _uniform(self) -> np.ndarray:
        return compute_uniform_probabilities(self.bitsets)

    @cached_property
    def _clusterer(self) -> Clusterer:
        return Clusterer(self.rows, self.bitsets, self.n_jobs)

    @cached_property
    def _pair_frequencies(self) -> np.ndarray:
        if self.bitsets.bits.shape[1] > _MAX_STORED_BITSETS:
            return np.empty((0, 0))
        [counts], _ = count_pairs(self.bitsets, self.everything, in_full=True)
        return np.divide(counts, self.rows.total, out=counts)

    def _resmooth(self, tree: Circuit, shares: np.ndarray, shrinkage: float, seed: int) -> Circuit:
        branch = cluster_branch(self.rows, shares, shrinkage, np.random.default_rng(seed))
        tables = networks_of(tree).tables
        counted = fit_tables(tables, branch, smoothing_for_trees(self.rows))
        return finish_cluster(Draft.of_counts(tables, *counted), branch)

    def _score(self, batch: Networks, rows: Rows | None) -> np.ndarray:
        return batch.score_each(rows or self.rows)

    def _count(self, weights: np.ndarray, prior: Prior) -> CountedTrees:
        rows, bitsets, pair_prior = self.rows, self.bitsets, self.pair_prior(prior)
        own = pooled = weigh(bitsets, weights)
        if prior.shrinkage and not pair_prior.pair_weight:
            pooled = weigh(bitsets, weights + prior.shrinkage / rows.total * rows.weights)
        trees = chow_liu_trees(prepare_pairs(bitsets, pooled, pair_prior), prior.edge_penalty)
        count, free = partial(count_edges, rows.states, bitsets, trees=trees), rows.n_states - 1
        stored = pair_prior.pair_frequencies
        return CountedTrees(
            tree_tables(trees, rows.n_states),
            count(own),
            count(self.everything, pair_frequencies=stored) if prior.shrinkage else 0.0,
            own.totals,
            int((free * free[trees.parent])[trees.parent >= 0].sum()),
        )
