"""EM for a mixture of Gaussian factors that share a form.

Each component is drawn toward all of them. With n rows, a scatter S about its means, and the pooled
covariance W within components, its covariance is

    (S + ν s W) / (n + ν),    where s ≈ trace(W⁻¹ S) / (n × columns) keeps its overall size.

Its effects borrow from the pooled effects likewise. The other columns take part as independent
labels, and get their networks afterwards. Steps treat each cell as a point, which is quicker.
"""

from collections.abc import Sequence
from functools import cached_property, reduce
from typing import NamedTuple

import numpy as np
from scipy import sparse
from sklearn.cluster import kmeans_plusplus

from .._circuit.gaussian_factors import Form, GaussianFactors
from .._circuit.lanes import Cells
from .._circuit.siblings import expand
from .._runtime.cluster import Resident
from .._runtime.compiling import kernel
from .._runtime.parallel import run_tasks
from .._runtime.progress import Progress
from .._runtime.signatures import Mutable, Vector
from .._statistics.evidence import MISSING
from .._statistics.instructions import vector_exp
from .._statistics.rows import Rows
from . import defaults
from .gaussian_moments import Moments, Shrinkage, fit_factors, measure_moments, to_cells
from .holdout import thinned

_ROWS_IN_CACHE = 2048
_SEEDS_OFFERED = 8  # rows for each component


class Components(NamedTuple):
    factors: GaussianFactors  # for points; see `to_cells`
    weights: np.ndarray  # (n_components,)
    log_marks: np.ndarray  # (n_marks, n_components) of the outcomes, and then the labels' states

    def take(self, chosen: np.ndarray) -> Components:
        factors, weights, log_marks = self
        return Components(factors.take(chosen), weights[chosen], log_marks[:, chosen])


class GaussianRun(NamedTuple):
    components: Components
    objectives: list[float]  # the log-likelihood of a row, after each step
    converged: bool
    expected: Expected  # under these components


class GaussianSettings(NamedTuple):
    n_components: int
    shrinkage: Shrinkage
    n_steps: int
    tol: float  # in nats a row
    fewest_rows: float = 0.0  # A component with fewer is dropped.
    start_blur: float = 1.0  # is added to the variances by which the start measures distances
    start_variance: float = defaults.START_VARIANCE
    is_final: bool = False  # Then a long table starts on a larger sample.
    takes_all_steps: bool = False  # even on a long table


class Expected(NamedTuple):
    moments: Moments
    marks: np.ndarray  # (n_marks, n_components)
    log_likelihood: float  # of a row

    @classmethod
    def join(cls, parts: Sequence[Expected]) -> Expected:
        """Of other components, which saw other rows."""
        moments, marks, _ = zip(*parts, strict=True)
        joined = Moments(*(np.concatenate(each, axis=-1) for each in zip(*moments, strict=True)))
        return cls(joined, np.hstack(marks), np.nan)

    def take(self, chosen: np.ndarray) -> Expected:
        moments = Moments(*(each.take(chosen, axis=-1) for each in self.moments))
        return self._replace(moments=moments, marks=self.marks[:, chosen])


class _Block(NamedTuple):
    """A run of rows, with their missing shifters expanded."""

    cells: Cells
    marks: sparse.csr_array | None
    start: np.ndarray  # (n_rows + 1,) into the expanded rows
    weights: np.ndarray  # (n_rows,)
    log_rest: np.ndarray  # (n_rows,)
    unit_weights: np.ndarray  # by expanded row


class GaussianEM(Resident):
    """EM on one table. Holds what every run on that table shares."""

    def __init__(self, rows: Rows, form: Form, n_jobs: int | None = 1) -> None:
        self.rows, self.form, self.n_jobs = rows, form, n_jobs
        self.labels = np.setdiff1d(np.arange(rows.n_columns), form.columns)
        self.label_sizes = rows.n_states[self.labels]
        runs = np.array_split(np.arange(rows.n_rows), rows.n_rows // _ROWS_IN_CACHE + 1)
        self._blocks = list(map(self._read, runs))

    def run(
        self, settings: GaussianSettings, rng: np.random.Generator, progress: Progress | None = None
    ) -> GaussianRun:
        """On a long table, a run on a sample of the rows comes first, and leaves little to do."""
        size, n_steps = settings.n_components, settings.n_steps
        rows_each = defaults.FINAL_START_ROWS if settings.is_final else defaults.START_ROWS
        n_sampled = max(rows_each * size, defaults.FEWEST_START_ROWS)
        if size > 1 and self.rows.n_rows > 2 * n_sampled:
            sample = thinned(self.rows, n_sampled, rng)
            start = GaussianEM(sample, self.form, self.n_jobs).run(settings, rng)
            components = start.components
            if not settings.takes_all_steps:
                n_steps = max(1, n_steps // defaults.LONG_STEP_COST)
        else:
            components = self.m_step(*self.first_step, settings)
            if size > 1:
                components = self._scatter(components, settings, rng)
        found, objectives, settled = self.e_step(components), list[float](), False
        if size == 1 and self.is_complete:
            return GaussianRun(components, [found.log_likelihood], True, found)
        while len(objectives) < n_steps and not settled:
            components, before = self.m_step(components, found, settings), found.log_likelihood
            found = self.e_step(components)
            objectives.append(found.log_likelihood)
            settled = abs(found.log_likelihood - before) < settings.tol
            if progress is not None:
                progress.advance(note=f"objective {found.log_likelihood:.4f}")
        return GaussianRun(components, objectives, settled, found)

    def score(self, components: Components) -> np.ndarray:
        """Each row's log-likelihood, with its cells at their true widths."""
        whole = components._replace(factors=to_cells(components.factors))
        return np.concatenate([_posterior(whole, each, False)[1] for each in self._blocks])

    def responsibilities(self, components: Components) -> np.ndarray:
        """Shape (n_components, n_rows)."""
        found = [
            np.add.reduceat(_posterior(components, each, True)[0], each.start[:-1])
            for each in self._blocks
        ]
        return np.divide(np.vstack(found).T, self.rows.weights, order="C")

    def offsets(self, effects: np.ndarray, chosen: np.ndarray) -> np.ndarray:
        """How far some rows lie from one component's means, with 0 for a missing cell."""
        blocks = [(each.cells, each.start[:-1]) for each in self._blocks]
        centres = np.vstack([cells.mapped.centres[firsts] for cells, firsts in blocks])[chosen]
        acting = np.vstack([cells.effects[firsts] for cells, firsts in blocks])[chosen]
        return np.nan_to_num(centres - effects[acting].sum(axis=1))

    def _read(self, run: np.ndarray) -> _Block:
        expanded, marks = expand(self.rows, run, self.form.shifters), None
        cells, outcomes, log_rest = self.form.read(expanded.evidence, expanded.rows)
        if len(self.labels) or outcomes.size:
            sizes = self.label_sizes
            states = expanded.evidence.states[self.labels[:, None], expanded.rows].T
            row, label = np.nonzero(states != MISSING)
            places = row, (np.cumsum(sizes) - sizes)[label] + states[row, label]
            of_labels = sparse.csr_array((np.ones(len(row)), places), (len(states), sizes.sum()))
            marks = sparse.hstack((sparse.csr_array(outcomes), of_labels), "csr", np.float64)
        start, units = np.append(expanded.firsts, len(log_rest)), self._unit_weights[run]
        weights = self.rows.weights[run]
        return _Block(cells, marks, start, weights, log_rest[start[:-1]], units[expanded.origin])

    @property
    def is_complete(self) -> bool:
        return not any(
            np.isnan(each.cells.mapped.centres).any() or each.start[-1] > len(each.weights)
            for each in self._blocks
        )

    @cached_property
    def _unit_weights(self) -> np.ndarray:
        return self.rows.weight_of_one

    @cached_property
    def first_step(self) -> tuple[Components, Expected]:
        """Standard normal columns, from which one M-step finds the best single component."""
        form = self.form
        log_marks = self._log_marks(np.ones((len(form.outcome_places) + self.label_sizes.sum(), 1)))
        effects = np.zeros((form.n_effects, len(form.columns), 1))
        variances = (form.members == form.owners).astype(np.float64)[:, None]
        log_chances = log_marks[: len(form.outcome_places)]
        factors = GaussianFactors(form, effects, variances, effects[0], log_chances)
        start = Components(factors, np.ones(1), log_marks)
        return start, self.e_step(start)

    def _scatter(
        self, single: Components, settings: GaussianSettings, rng: np.random.Generator
    ) -> Components:
        """Copies of a single component, moved onto rows that k-means++ spreads out."""
        size, rows = settings.n_components, self.rows
        offered = rng.choice(rows.n_rows, _SEEDS_OFFERED * size + 100, p=rows.weights / rows.total)
        offsets = self.offsets(single.factors.effects[..., 0], offered)
        # Clipped, or else outliers would take the seeds.
        _, seeds = kmeans_plusplus(offsets.clip(-2, 2), size, random_state=rng.integers(2**32))
        copies = single.take(np.zeros(size, np.intp))
        copies.factors.effects[0] += offsets[seeds].T
        start, found = self.first_step
        blur = settings.start_blur * rows.total * start.factors.coefficients
        moments = found.moments._replace(products=found.moments.products + blur)
        blurred = fit_factors(start.factors, moments, settings.shrinkage).coefficients
        blurred[self.form.own_entries] *= settings.start_variance / (1 + settings.start_blur)
        copies.factors.coefficients[:] = blurred
        return copies._replace(weights=np.full(size, 1 / size))

    def e_step(self, components: Components) -> Expected:
        tasks = [(self, components, number) for number in range(len(self._blocks))]
        work = self.rows.n_rows * len(components.weights) * (len(self.form.members) + 30) / 2
        moments, marks, totals = zip(
            *run_tasks(GaussianEM._expect, tasks, self.n_jobs, work=work), strict=True
        )
        summed = (reduce(np.add, each) for each in zip(*moments, strict=True))
        return Expected(Moments(*summed), reduce(np.add, marks), sum(totals))

    def _expect(self, components: Components, number: int) -> Expected:
        block = self._blocks[number]
        flows, scores = _posterior(components, block, True)
        return Expected(
            measure_moments(components.factors, block.cells, flows, block.unit_weights),
            np.empty((0, flows.shape[1])) if block.marks is None else block.marks.T @ flows,
            float(np.einsum("r,r", scores, block.weights)) / self.rows.total,
        )

    def m_step(self, old: Components, found: Expected, settings: GaussianSettings) -> Components:
        n_rows = found.moments.n_rows
        if n_rows.min() < settings.fewest_rows:
            kept = np.flatnonzero(n_rows >= min(settings.fewest_rows, n_rows.max()))
            old, found = old.take(kept), found.take(kept)
        moments, marks, _ = found
        overall = self._log_marks(marks.sum(axis=1, keepdims=True) + 0.5)
        pseudo_counts = defaults.CLUSTER_PRIOR_ROWS * np.exp(overall)
        pseudo_counts[: len(self.form.outcome_places)] *= defaults.MASS_PRIOR_SHARE
        log_marks = self._log_marks(marks + pseudo_counts)
        factors = fit_factors(old.factors, moments, settings.shrinkage)
        factors = factors._replace(log_chances=log_marks[: len(self.form.outcome_places)])
        return Components(factors, moments.sizes / moments.sizes.sum(), log_marks)

    def _log_marks(self, counts: np.ndarray) -> np.ndarray:
        if not len(counts):
            return counts
        of_outcomes, of_labels = np.split(counts, [len(self.form.outcome_places)])
        if len(of_labels):
            totals = np.add.reduceat(of_labels, np.cumsum(self.label_sizes) - self.label_sizes)
            of_labels = np.log(of_labels / np.repeat(totals, self.label_sizes, axis=0))
        return np.vstack((self.form.log_shares(of_outcomes), of_labels))


def _posterior(
    components: Components, block: _Block, as_points: bool
) -> tuple[np.ndarray, np.ndarray]:
    """The weight that each expanded row puts on each component, and the rows' scores."""
    log_joint = components.factors.score_cells(block.cells, as_points)
    if block.marks is not None:
        log_joint += block.marks @ components.log_marks
    log_joint += np.log(components.weights)
    scores = block.log_rest.copy()
    _share_out(log_joint.ravel(), block.start * log_joint.shape[1], block.weights, scores)
    return log_joint, scores


@kernel
def _share_out(
    terms: Mutable[Vector[float]],
    start: Vector[int],
    weights: Vector[float],
    scores: Mutable[Vector[float]],
) -> None:
    """Turn each row's run of logarithms into shares of its weight, and add their log-sum."""
    for row in range(len(weights)):
        run, top = terms[start[row] : start[row + 1]], -np.inf
        for term in run:
            top = max(top, term)
        for at in range(len(run)):
            run[at] -= top
        scores[row] += top
    for at in range(len(terms)):  # Denormal shares would slow every later sum.
        terms[at] = vector_exp(max(terms[at], -200.0))
    for row in range(len(weights)):
        run, total = terms[start[row] : start[row + 1]], 0.0
        for term in run:
            total += term
        for at in range(len(run)):
            run[at] *= weights[row] / total
        scores[row] += np.log(total)
