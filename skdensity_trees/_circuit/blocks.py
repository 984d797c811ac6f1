"""The loop over junction trees and blocks of rows, around the passes of `messages`."""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.evidence import Likelihoods
from .conditional_tables import family_of
from .junction_tree import JunctionTrees
from .leaves import LeafVisits
from .messages import (
    HEAP_IS_FULL,
    WOULD_UNDERFLOW,
    MarginalSums,
    Pass,
    Workspace,
    fill_downward,
    pass_downward,
    pass_upward,
)
from .row_groups import Block, load_block
from .semirings import LOG_MAX, LOG_SUM, SCALED

SCORE, POSTERIOR, FILL = 0, 1, 2

# Small tables want lines that stay in cache, and large ones enough rows to fill their groups.
_SMALL_TABLE, _ROWS_IN_CACHE, _ROWS_TO_GROUP = 32, 512, 1024
# These bound the workspace. A block whose messages do not fit is halved.
_MAX_BLOCK_CELLS, _HEAP_CELLS = 2**22, 2**21


class Request(NamedTuple):
    """What to do at each visit. Arrays that are not wanted are empty."""

    task: int
    maximize: bool = False
    counts: Mutable[Vector[float]] = np.empty(0)  # POSTERIOR: laid out as the cliques' tables are
    marginals: MarginalSums = MarginalSums(np.empty(0, np.int64), np.empty((0, 0)))  # POSTERIOR
    filled: Mutable[Matrix[np.uint8]] = np.empty((0, 0), np.uint8)  # FILL: the states to complete
    seed: int = 0  # FILL


@kernel
def serve(
    trees: JunctionTrees,
    states: Matrix[np.uint8],
    likelihoods: Likelihoods,
    visits: LeafVisits,
    request: Request,
    first_tree: int,
    last_tree: int,
) -> None:
    """Carry out a request at the visits to a run of the trees."""
    cliques, n_columns = trees.cliques, len(states)
    size = n_cliques = n_members = n_cells = 1
    for tree in range(first_tree, last_tree):
        first, last = cliques.network_start[tree], cliques.network_start[tree + 1]
        size = max(size, visits.stop[tree] - visits.start[tree])
        n_cliques = max(n_cliques, last - first)
        n_cells = max(n_cells, cliques.table_start[last] - cliques.table_start[first])
        for clique in range(first, last):
            n_members = max(n_members, len(family_of(cliques, clique)))
    most = _ROWS_IN_CACHE if n_cells <= _SMALL_TABLE * n_cliques else _ROWS_TO_GROUP
    size = min(size, most, _MAX_BLOCK_CELLS // n_columns + 1)
    heap_size = max(2 * n_cells, min(2 * n_cells * size, _HEAP_CELLS))  # One row always fits.
    by_column, by_row = np.empty((4, n_columns), np.int64), np.empty((5, size), np.uint32)
    block = Block(
        states=np.empty((n_columns, size), np.uint8),
        n_missing=by_column[0],
        n_open=by_column[1],
        pattern=by_row[0],
        cell=by_row[1],
        group_start=np.empty(size + 1, np.int64),
        grouped_rows=np.empty(2 * size, np.uint32),
        grouped_cells=by_row[2],
        tally=np.empty(2 << n_members, np.uint32),
        width=by_column[2],
        stride=by_column[3],
        cell_map=np.empty(n_cells, np.int64),
    )
    work = Workspace(
        heap=np.empty(heap_size),
        posterior=np.empty(heap_size if request.task == POSTERIOR else 0),
        start=np.empty(n_cliques, np.int64),
        informs=np.empty(n_cliques, np.bool_),
        floor=np.empty(n_cliques),
        first=np.empty((n_cliques, size), np.uint32),
        step=np.empty((n_cliques, size), np.uint32),
        child_first=by_row[3],
        child_step=by_row[4],
        row=np.empty(size, np.uint64),
        flow=np.empty(size),
        log_total=np.empty(size),
        scratch=np.empty(2 * size),
    )

    for tree in range(first_tree, last_tree):
        first, last = cliques.network_start[tree], cliques.network_start[tree + 1]
        done, semiring = visits.start[tree], LOG_MAX if request.maximize else SCALED
        while done < visits.stop[tree]:
            n_rows, visit = 0, done
            while n_rows < size and visit < visits.stop[tree]:
                flow = 1.0 if request.task == SCORE else visits.flow[visit]
                work.row[n_rows], work.flow[n_rows] = visits.row[visit], flow
                n_rows, visit = n_rows + (flow > 0), visit + 1
            if n_rows == 0:
                break
            run = Pass(first, last, n_rows, semiring, request.task != SCORE)
            load_block(cliques, first, last, states, work.row[:n_rows], block)
            outcome = pass_upward(trees, likelihoods, block, work, run)
            if outcome == HEAP_IS_FULL:
                size = n_rows // 2
                continue
            if outcome == WOULD_UNDERFLOW:
                semiring = LOG_SUM
                continue
            if request.task == POSTERIOR:
                pass_downward(trees, block, work, run, request.counts, request.marginals)
            elif request.task == FILL:
                fill_downward(trees, block, work, run, request.seed, request.filled)
            else:
                for row in range(n_rows):
                    visits.log_value[done + row] = work.log_total[row]
            done = visit
