"""Soft clusters of rows, by cross-fitted EM on a latent class model: where mixtures start.

    P(cluster | row) ∝ (n(cluster) + α) × Π_columns (n(cluster, cell) + α frequency(cell)) / total

The counts n leave out the row's own fold. With many columns, a row's own counts would hold it in
whichever cluster it starts in, which costs up to 2 nats a row on text.
"""

from functools import reduce
from itertools import chain
from typing import NamedTuple

import numpy as np

from .._runtime.cluster import Resident
from .._runtime.compiling import kernel
from .._runtime.parallel import run_tasks
from .._runtime.signatures import Matrix, Vector
from .._statistics.bitsets import BitSets, bitset_columns, compute_uniform_probabilities, weigh
from .._statistics.instructions import vector_log
from .._statistics.probabilities import normalize_joint
from .._statistics.rows import Rows
from . import defaults
from .holdout import thin

_ROWS_PER_CALL = 2**14
# A task fills a table over the bit sets, so it takes rows enough to visit each of them often.
_VISITS_PER_TASK, _LEAST_MARKS_PER_TASK = 64, 2**15


class _Marks(NamedTuple):
    """Each row as the list of its bit sets."""

    list_start: Vector[int]
    listed: Vector[np.uint32]
    column: Vector[int]  # (n_bitsets,)
    n_columns: int
    n_of_states: int  # The later bit sets are those of missing cells.
    overall: Vector[float]  # (n_bitsets,) frequencies


class _Part(NamedTuple):
    """Some rows of one fold."""

    places: np.ndarray  # in the sample
    rows: np.ndarray
    weights: np.ndarray
    other_units: np.ndarray  # A row that stands for several units leaves out only one of them.


class _Assigned(NamedTuple):
    shares: np.ndarray  # (n_clusters, n_rows) of a part
    counts: np.ndarray
    other_counts: np.ndarray  # of its other units


class Clusterer(Resident):
    def __init__(self, rows: Rows, bitsets: BitSets, n_jobs: int | None = 1) -> None:
        column, n_of_states = bitset_columns(bitsets), int(bitsets.layer_start[-1])
        uniform = compute_uniform_probabilities(bitsets)
        overall = (weigh(bitsets, rows.weights).bitset_totals[0] + uniform) / (rows.total + 1)
        lists = bitsets.list_start, bitsets.listed
        self.marks = _Marks(*lists, column, rows.n_columns, n_of_states, overall)
        self.n_rows, self.n_jobs = rows.n_rows, n_jobs
        # A long table is clustered on a sample, and then all its rows are assigned.
        sample, weights = thin(rows.weights, defaults.MAX_CLUSTERED_ROWS, np.random.default_rng(0))
        weights *= rows.weights[sample].sum() / weights.sum()
        other_units = np.maximum(weights - rows.weight_of_one[sample], 0)
        self.n_sampled, n_folds = len(sample), min(defaults.CLUSTER_FOLDS, len(sample))
        self._marks_per_fold = (len(bitsets.listed) / rows.n_rows + 10) * len(sample) / n_folds
        per_task = max(_VISITS_PER_TASK * len(column), _LEAST_MARKS_PER_TASK)
        n_parts = max(1, int(self._marks_per_fold / per_task))
        self.folds = [
            [
                _Part(places, sample[places], weights[places], other_units[places])
                for places in np.array_split(np.arange(k, len(sample), n_folds), n_parts)
            ]
            for k in range(n_folds)
        ]

    def responsibilities(
        self, n_clusters: int, rng: np.random.Generator, sharpness: float
    ) -> np.ndarray:
        """Shape (n_clusters, n_rows). A `sharpness` below 1 makes the clusters overlap more."""
        if n_clusters == 1 or not len(self.marks.overall):
            return np.full((n_clusters, self.n_rows), 1 / n_clusters)
        drawn = rng.dirichlet(np.ones(n_clusters), self.n_sampled).T
        folds = [[self._tally(p, drawn.take(p.places, 1)) for p in parts] for parts in self.folds]
        counted = [reduce(np.add, (each.counts for each in fold)) for fold in folds]
        work = 10 * n_clusters * self._marks_per_fold
        for n_left in range(defaults.CLUSTER_SWEEPS, 0, -1):
            for k, parts in enumerate(self.folds):
                own = [each.other_counts for each in folds[k]]
                counts = reduce(np.add, own + counted[:k] + counted[k + 1 :])
                tasks = [(self, part, counts, sharpness if n_left == 1 else 1.0) for part in parts]
                folds[k] = run_tasks(Clusterer._reassign, tasks, self.n_jobs, work=work)
                counted[k] = reduce(np.add, (each.counts for each in folds[k]))
        if self.n_sampled == self.n_rows:
            found = np.empty((n_clusters, self.n_rows))
            for part, assigned in zip(chain(*self.folds), chain(*folds), strict=True):
                found[:, part.rows] = assigned.shares
            return found
        runs = np.array_split(np.arange(self.n_rows), self.n_rows // _ROWS_PER_CALL + 1)
        counts = reduce(np.add, counted)
        calls = [(self, rows, counts, sharpness) for rows in runs]
        return np.hstack(run_tasks(Clusterer._assign, calls, self.n_jobs, work=len(runs) * work))

    def _reassign(self, part: _Part, counts: np.ndarray, sharpness: float) -> _Assigned:
        return self._tally(part, self._assign(part.rows, counts, sharpness))

    def _tally(self, part: _Part, shares: np.ndarray) -> _Assigned:
        counts = _count(self.marks, part.rows, part.weights, shares)
        return _Assigned(shares, counts, _count(self.marks, part.rows, part.other_units, shares))

    def _assign(self, rows: np.ndarray, counts: np.ndarray, sharpness: float) -> np.ndarray:
        prior_rows = float(defaults.CLUSTER_PRIOR_ROWS)
        return normalize_joint(
            _log_joint(self.marks, rows, counts, prior_rows, float(sharpness)).T
        )[0]


@kernel
def _count(
    marks: _Marks, rows: Vector[int], weights: Vector[float], shares: Matrix[float]
) -> np.ndarray:
    """Each cluster's weight in each bit set and, in a last line, in all."""
    counts, own = np.zeros((len(marks.overall) + 1, len(shares))), np.empty(len(shares))
    for place, row in enumerate(rows):
        if weights[place] > 0:
            for cluster in range(len(own)):
                own[cluster] = weights[place] * shares[cluster, place]
                counts[len(marks.overall), cluster] += own[cluster]
            for entry in range(marks.list_start[row], marks.list_start[row + 1]):
                for cluster in range(len(own)):
                    counts[marks.listed[entry], cluster] += own[cluster]
    return counts


@kernel
def _log_joint(
    marks: _Marks, rows: Vector[int], counts: Matrix[float], prior_rows: float, power: float
) -> np.ndarray:
    """Shape (n_rows, n_clusters). Each row starts from that of default states alone."""
    n_clusters, totals = counts.shape[1], counts[-1]
    observed = np.empty((marks.n_columns, n_clusters))
    default = np.empty((marks.n_columns, n_clusters))
    for column in range(marks.n_columns):
        for k in range(n_clusters):
            observed[column, k] = default[column, k] = totals[k] + prior_rows
    gains = np.empty((len(marks.overall), n_clusters))
    for bitset, column in enumerate(marks.column):
        for k in range(n_clusters):
            gains[bitset, k] = counts[bitset, k] + prior_rows * marks.overall[bitset]
            default[column, k] -= gains[bitset, k]
            observed[column, k] -= gains[bitset, k] if bitset >= marks.n_of_states else 0.0
    all_default = np.empty(n_clusters)
    for k in range(n_clusters):
        all_default[k] = vector_log(totals[k] + prior_rows)
    for column in range(marks.n_columns):
        for k in range(n_clusters):
            default[column, k] = max(default[column, k], 1e-12)
            all_default[k] += vector_log(default[column, k] / max(observed[column, k], 1e-9))
    for bitset, column in enumerate(marks.column):
        own = gains[bitset] if bitset < marks.n_of_states else observed[column]
        for k in range(n_clusters):
            gains[bitset, k] = power * vector_log(max(own[k], 1e-300) / default[column, k])
    log_joint = np.empty((len(rows), n_clusters))
    for place, row in enumerate(rows):
        for k in range(n_clusters):
            log_joint[place, k] = power * all_default[k]
        for entry in range(marks.list_start[row], marks.list_start[row + 1]):
            for k in range(n_clusters):
                log_joint[place, k] += gains[marks.listed[entry], k]
    return log_joint


def drop_negligible(responsibilities: np.ndarray, negligible: float) -> np.ndarray:
    """Give each row's negligible responsibilities to its other clusters, to save counting them."""
    least = np.minimum(negligible, responsibilities.max(axis=0))
    kept = responsibilities * (responsibilities >= least)
    kept /= kept.sum(axis=0)
    return kept
