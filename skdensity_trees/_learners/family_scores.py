"""The score of any set of parents among a column's candidates, as `parent_sets` defines it.

A set is a mask with a bit for each candidate. Scores are remembered, since a search keeps coming
back to the same families. The rows must be complete.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, kernel, routine
from .._runtime.signatures import Array3D, Matrix, Mutable, Vector
from .._statistics.bitsets import remainder
from .._statistics.instructions import scramble
from .parent_sets import Dependencies, Limits, list_terms, log_likelihood_of, set_prior, sum_terms

MAX_CANDIDATES = 62
_SLOTS_EACH_COLUMN, _MAX_SLOTS = 2**12, 2**20


class Scorer(NamedTuple):
    states: Matrix[np.uint8]
    weights: Vector[float]
    n_states: Vector[int]
    default: Vector[int]
    list_start: Vector[int]
    listed: Vector[np.uint32]
    candidates: Matrix[int]  # (n_columns, n_candidates) -1 where there are no more
    prior: Mutable[Array3D[float]]  # (n_columns, 2, states) pseudo-counts, and their log Γ
    prior_rows: float
    keys: Mutable[Vector[np.uint64]]  # (n_slots,) a hash of the family that each slot remembers
    scores: Mutable[Vector[float]]  # (n_slots,)
    # the column and the mask that `cell` and `table` are of, and its cells
    counted: Mutable[Vector[int]]
    cell: Mutable[Vector[np.uint32]]  # (n_rows,) each row's place in `table`
    table: Mutable[Vector[float]]
    wider: Mutable[Vector[float]]  # the same with one more parent, first
    terms: Mutable[Matrix[float]]  # (2, cells) the arguments of log Γ that add, and that take away


def make_scorer(found: Dependencies, candidates: np.ndarray, limits: Limits) -> Scorer:
    rows, widest = found.rows, int(found.rows.n_states.max())
    n_slots, n_cells = (
        min(_SLOTS_EACH_COLUMN * rows.n_columns, _MAX_SLOTS),
        max(limits.most_cells, widest**2),
    )
    scorer = Scorer(
        rows.states,
        rows.weights,
        rows.n_states,
        found.default,
        found.list_start,
        found.listed,
        candidates,
        prior=np.zeros((rows.n_columns, 2, widest)),
        prior_rows=limits.prior_rows,
        keys=np.zeros(n_slots, np.uint64),
        scores=np.empty(n_slots),
        counted=np.full(3, -1),
        cell=np.empty(rows.n_rows, np.uint32),
        table=np.empty(n_cells),
        wider=np.empty(n_cells),
        terms=np.empty((2, n_cells)),
    )
    _set_priors(scorer, limits)
    return scorer


@kernel
def _set_priors(scorer: Scorer, limits: Limits) -> None:
    for column in range(len(scorer.prior)):
        prior = scorer.prior[column]
        for state in range(_count(scorer, column, 0)):
            prior[0, state] = scorer.table[state]
        set_prior(prior, scorer.n_states[column], limits)


@routine
def score_family(scorer: Scorer, column: int, mask: int, added: int) -> float:
    """Of the parents in `mask` and candidate number `added`, unless that is -1.

    Calls that differ only in `added` share most of the counting.
    """
    whole = mask if added < 0 else mask | 1 << added
    key = scramble(scramble(np.uint64(column + 1)) + np.uint64(whole))
    slot = key % np.uint64(len(scorer.keys))
    if scorer.keys[slot] != key:
        n_cells = _count(scorer, column, mask)
        if added >= 0:
            n_cells = _count_wider(scorer, scorer.candidates[column, added], n_cells)
        table = scorer.table if added < 0 else scorer.wider
        scorer.keys[slot], scorer.scores[slot] = key, _score(scorer, column, table[:n_cells])
    return scorer.scores[slot]


@routine
def information_of(scorer: Scorer, column: int, mask: int, added: int) -> float:
    """The mutual information of a column and a candidate, given the parents in `mask`."""
    n_cells, width = _count(scorer, column, mask), scorer.n_states[column]
    n_wider = _count_wider(scorer, scorer.candidates[column, added], n_cells)
    gain = log_likelihood_of(scorer.wider[:n_wider], width)
    gain -= log_likelihood_of(scorer.table[:n_cells], width)
    total = 0.0
    for count in scorer.table[:n_cells]:
        total += count
    return gain / total


@routine
def _count(scorer: Scorer, column: int, mask: int) -> int:
    """Fill in `cell` and `table`, and return the number of cells."""
    counted, cell, table = scorer.counted, scorer.cell, scorer.table
    if counted[0] == column and counted[1] == mask:
        return counted[2]
    own, n_cells = scorer.states[column], np.uint32(scorer.n_states[column])
    for row in range(len(cell)):
        cell[row] = own[row]
    for place, parent in enumerate(scorer.candidates[column]):
        if mask >> place & 1:
            cells = scorer.states[parent]
            for row in range(len(cell)):
                cell[row] += cells[row] * n_cells
            n_cells = np.uint32(n_cells * scorer.n_states[parent])
    for at in range(n_cells):
        table[at] = 0.0
    for row in range(len(cell)):
        table[cell[row]] += scorer.weights[row]
    counted[0], counted[1], counted[2] = column, mask, n_cells
    return counted[2]


@formula
def _count_wider(scorer: Scorer, parent: int, n_cells: int) -> int:
    """Only the rows outside the parent's commonest state are visited."""
    wider, cells, cell, weights = scorer.wider, scorer.states[parent], scorer.cell, scorer.weights
    for at in range(n_cells * scorer.n_states[parent]):
        wider[at] = 0.0
    stride = np.uint64(n_cells)
    for row in scorer.listed[scorer.list_start[parent] : scorer.list_start[parent + 1]]:
        wider[cells[row] * stride + cell[row]] += weights[row]
    for at in range(n_cells):
        rest = scorer.table[at]
        for state in range(scorer.n_states[parent]):
            rest -= wider[state * n_cells + at]
        wider[scorer.default[parent] * n_cells + at] = remainder(rest, 10 * scorer.table[at])
    return n_cells * scorer.n_states[parent]


@formula
def _score(scorer: Scorer, column: int, table: np.ndarray) -> float:
    width, prior, terms = scorer.n_states[column], scorer.prior[column], scorer.terms
    score, n_terms = 0.0, (0, 0)
    for head in range(0, len(table), width):
        known, n_terms = list_terms(table[head:], width, prior, scorer.prior_rows, terms, n_terms)
        score += known
    return score + sum_terms(terms, n_terms, scorer.prior_rows)
