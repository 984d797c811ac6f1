"""Questions about single cells, given the rest of their rows."""

from collections.abc import Iterator, Set
from dataclasses import replace

import numpy as np

from .._statistics.evidence import MISSING, Evidence, Likelihoods
from .._statistics.probabilities import safe_log
from .number_posteriors import Part, Posterior
from .passes import missing_marginals, score_in_parallel
from .structure import Circuit
from .visits import WINDOW

_CELLS_PER_BLOCK = 2**24
# Beyond this many columns of tables, one pass for all of them is quicker than a pass for each.
_MOST_PASSES = 48
_DOUBT = 1e-10


def cell_posteriors(
    circuit: Circuit, evidence: Evidence, columns: np.ndarray, in_full: Set[int] = frozenset()
) -> Iterator[tuple[int, np.ndarray, Posterior]]:
    """Block by block: each column, the rows that lack it, and its distribution in those.

    Only the columns `in_full` keep what Gaussian factors know of a number within its bin.
    """
    if not len(columns):
        return
    ends = np.cumsum(circuit.n_states[columns])
    gaussian = circuit.number_columns & in_full & set(columns.tolist())
    axes = evidence.numbers.axes if evidence.numbers else {}
    # So that the marginals stay in cache, and the normals in memory.
    block = min(WINDOW, _CELLS_PER_BLOCK // max(ends[-1], circuit.n_mixed * len(gaussian)) + 1)
    for start in range(0, evidence.n_rows, block):
        some = evidence.take(np.arange(start, min(start + block, evidence.n_rows)))
        parts = {column: list[Part]() for column in gaussian}
        marginals, scores = missing_marginals(circuit, some, columns, parts)
        require_possible_rows(scores[(some.states[columns] == MISSING).any(axis=0)])
        for column, marginal in zip(columns.tolist(), np.split(marginals, ends[:-1]), strict=True):
            is_missing = some.states[column] == MISSING
            if len(rows := np.flatnonzero(is_missing)):
                places = np.cumsum(is_missing) - 1
                own = [part._replace(rows=places[part.rows]) for part in parts.get(column, ())]
                yield column, start + rows, Posterior(marginal.take(rows, 1), own, axes.get(column))


def leave_one_out(circuit: Circuit, evidence: Evidence, n_jobs: int | None) -> np.ndarray:
    """log P(cell | the rest of its row), shape (n_columns, n_rows); 0 for a missing cell.

    A number's is on the scale of its state, as in `log_likelihood`.
    """
    if evidence.n_columns > _MOST_PASSES and not circuit.reads_numbers:
        block = _CELLS_PER_BLOCK // circuit.n_states.sum() + 1
        runs = np.array_split(np.arange(evidence.n_rows), -(-evidence.n_rows // block))
        return np.hstack([_in_one_pass(circuit, evidence.take(run)) for run in runs])
    whole, found = score_in_parallel(circuit, evidence, n_jobs), np.zeros(evidence.states.shape)
    for column, cells in enumerate(evidence.states):
        if len(rows := np.flatnonzero(cells != MISSING)):
            others = evidence.take(rows).with_states([column], MISSING)
            rest = score_in_parallel(circuit, others, n_jobs)
            # If the rest is impossible already, this cell is not to blame.
            possible = rest > -np.inf
            found[column, rows[possible]] = whole[rows[possible]] - rest[possible]
    return found


def _in_one_pass(circuit: Circuit, evidence: Evidence) -> np.ndarray:
    """Each cell is taken as read with a trace of doubt, which its posterior is then divided by."""
    sizes, rows = circuit.n_states, np.arange(evidence.n_rows)
    starts, present = np.cumsum(sizes) - sizes, evidence.states != MISSING
    own = starts[:, None] + np.where(present, evidence.states, 0)
    chances = np.where(np.repeat(present, sizes, axis=0), _DOUBT, 1.0)
    chances[own, rows] = 1.0
    unread = np.full_like(evidence.states, MISSING)
    doubtful = replace(evidence, states=unread, likelihoods=Likelihoods(starts, chances))
    odds = missing_marginals(circuit, doubtful, np.arange(len(sizes)))[0] / chances
    return np.where(present, safe_log(odds[own, rows] / np.add.reduceat(odds, starts)), 0.0)


def require_possible_rows(scores: np.ndarray) -> None:
    if scores.min(initial=0.0) == -np.inf:
        raise ValueError(
            "A row of X has probability 0 under the model, so nothing can be conditioned on it. "
            "Fit with smoothing above 0 to give every combination of labels a chance."
        )
