"""Exact message passing on a junction tree, over a block of rows.

For a clique with own column X and parents U, and the evidence e,

    belief(U, X) = likelihood(X) × Π the children's messages
    message(U)   = Σ_X P(X | U) belief(U, X)                         upward
    P(U, X | e)  = P(U | e) / message(U) × P(X | U) belief(U, X)     downward

as in Lauritzen and Spiegelhalter (1988). Only the members that are open in a group of rows are
summed over: see `row_groups`. A message over no open column is a number, and goes straight to the
row's total. Every array has a line of rows for each configuration, so that loops run over rows.

Each scaled array comes with a *floor*, below which none of its positive entries lies. A belief is
rescaled before its floor nears underflow. If that does not help, as when thousands of children
pull one missing cell apart, the block must be done again in logarithms.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import inlined, routine
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.evidence import MISSING, Likelihoods
from .._statistics.instructions import uniform_at
from . import semirings
from .conditional_tables import cells_of, family_of, look_up
from .junction_tree import JunctionTrees
from .row_groups import Block, Group, count_cells, count_open, group_rows, map_cells, open_group
from .semirings import LOG_MAX, SCALED, fill, line

DONE, HEAP_IS_FULL, WOULD_UNDERFLOW = 0, 1, 2

_RESCALE_BELOW, _UNDERFLOW = 1e-100, 1e-250


class Pass(NamedTuple):
    first: int  # the tree's cliques
    last: int
    n_rows: int
    semiring: int
    keeps_beliefs: bool  # for a downward pass; otherwise each overwrites the last


class MarginalSums(NamedTuple):
    """The arrays of `Marginals`, to which a downward pass adds."""

    start: Vector[int]
    probabilities: Mutable[Matrix[float]]


class Workspace(NamedTuple):
    """Cliques are counted from the first of their tree."""

    heap: np.ndarray  # clique by clique and group by group: the message, then the belief
    posterior: np.ndarray  # laid out as `heap`: the probabilities of the same configurations
    start: np.ndarray  # (n_cliques,) in `heap`
    informs: np.ndarray  # (n_cliques,) whether the message may be other than 1
    floor: np.ndarray  # (n_cliques,) of the message
    first: np.ndarray  # (n_cliques, most rows) where each row's message starts, if rows are grouped
    step: np.ndarray  # (n_cliques, most rows) and how far apart its entries lie
    child_first: np.ndarray  # (most rows,) the same for one child, in the order of one group
    child_step: np.ndarray
    row: np.ndarray  # (most rows,) each row's place in the evidence
    flow: np.ndarray  # (most rows,)
    log_total: np.ndarray  # (most rows,)
    scratch: np.ndarray  # (2 × most rows,)


@routine
def pass_upward(
    trees: JunctionTrees, likelihoods: Likelihoods, block: Block, work: Workspace, run: Pass
) -> int:
    """Fill in the messages, and the log-probability of each row."""
    cliques, log_total, end = trees.cliques, work.log_total[: run.n_rows], 0
    fill(log_total, 0.0)
    for clique in range(run.last - 1, run.first - 1, -1):
        family, place = family_of(cliques, clique), clique - run.first
        own, log_table = family[-1], cells_of(cliques, clique, cliques.log_tables)
        in_some, in_all = count_open(family, block, run.n_rows)
        barren = in_some > 0 and _is_barren(trees, clique, likelihoods, work, run)
        work.informs[place] = in_some > 0 and not (barren and block.n_missing[own] == run.n_rows)
        if in_some == 0 or (barren and len(family) == 1 and not run.keeps_beliefs):
            look_up(cliques, clique, block.states, 0, block.cell, log_total)
            continue
        if not (work.informs[place] or run.keeps_beliefs):
            continue
        n_groups = group_rows(cliques.n_states, family, block, run.n_rows)
        if in_all == 0:
            for row in range(run.n_rows):
                entry = log_table[block.cell[row]]
                log_total[row] += entry if block.pattern[row] == 0 else 0.0

        work.start[place], work.floor[place] = end, 1.0
        barren &= block.n_open[own] == block.n_missing[own]
        for number in range(n_groups):
            group = open_group(cliques.n_states, family, block, run.n_rows, number)
            middle, stop = _extent(trees, clique, group, block, end)
            if stop > len(work.heap):
                return HEAP_IS_FULL
            message, belief = work.heap[end:middle], work.heap[middle:stop]
            floor = _start_belief(belief, own, likelihoods, group, block, work, run)
            floor = _absorb_children(trees, clique, belief, floor, group, block, work, run)
            floor *= trees.least[clique]
            if run.semiring == SCALED and floor < _UNDERFLOW:
                return WOULD_UNDERFLOW
            if barren and group.own_is_open:
                fill(message, semirings.one(run.semiring))
            else:
                map_cells(family[:-1], family, cliques.n_states, block)
                table, heads = _table(trees, clique, run.semiring), block.cell_map[: group.n_above]
                semirings.sum_products(
                    message, table, heads, group.cells, belief, group.n_own, run.semiring
                )

            if group.n_above == 1:
                semirings.add_logs(log_total, group.rows, message, work.scratch, run.semiring)
            else:
                work.floor[place] = min(work.floor[place], floor)
                firsts, steps = work.first[place], work.step[place]
                for row in range(len(group.rows) if in_some > in_all else 0):
                    firsts[group.rows[row]], steps[group.rows[row]] = end + row, len(group.rows)
            fill(work.posterior[end:stop], 0.0)
            end = stop if run.keeps_beliefs else middle
    return DONE


@inlined
def _is_barren(
    trees: JunctionTrees, clique: int, likelihoods: Likelihoods, work: Workspace, run: Pass
) -> bool:
    """Whether nothing tells about a missing own cell, so that summing over it gives 1."""
    child = trees.first_child[clique]
    while child >= 0 and not work.informs[child - run.first]:
        child = trees.next_sibling[child]
    own = family_of(trees.cliques, clique)[-1]
    return child < 0 and run.semiring != LOG_MAX and _likelihood_start(likelihoods, own) < 0


@inlined
def _likelihood_start(likelihoods: Likelihoods, column: int) -> int:
    return likelihoods.start[column] if len(likelihoods.start) else -1


@inlined
def _belief_scope(trees: JunctionTrees, clique: int) -> np.ndarray:
    return family_of(trees.cliques, clique)[-trees.n_informed[clique] :]


@inlined
def _extent(
    trees: JunctionTrees, clique: int, group: Group, block: Block, start: int
) -> tuple[int, int]:
    """Where a group's message ends in the heap, and where its belief ends."""
    middle = start + group.n_above * len(group.rows)
    return middle, middle + count_cells(_belief_scope(trees, clique), block.width) * len(group.rows)


@inlined
def _given(belief: np.ndarray, above: int, group: Group) -> np.ndarray:
    """The lines of the own states, at one configuration of the open parents."""
    length = group.n_own * len(group.rows)
    return line(belief, above if len(belief) > length else 0, length)


@inlined
def _table(trees: JunctionTrees, clique: int, semiring: int) -> np.ndarray:
    values = trees.probabilities if semiring == SCALED else trees.cliques.log_tables
    return cells_of(trees.cliques, clique, values)


@inlined
def _start_belief(
    belief: np.ndarray,
    column: int,
    likelihoods: Likelihoods,
    group: Group,
    block: Block,
    work: Workspace,
    run: Pass,
) -> float:
    """Set a belief to the likelihood of its own column, and return its floor."""
    one, zero, size = semirings.one(run.semiring), semirings.zero(run.semiring), len(group.rows)
    start, states = _likelihood_start(likelihoods, column), block.states[column]
    if not group.own_is_open or (start < 0 and block.n_open[column] == block.n_missing[column]):
        fill(belief, one)
        return 1.0
    for number in range(len(belief) // size):
        values, state = line(belief, number, size), np.uint8(number % group.n_own)
        if start < 0:  # The block is not sorted, so this is its only group.
            for row in range(size):
                values[row] = one if (states[row] == state) | (states[row] == MISSING) else zero
            continue
        given = likelihoods.values[start + state]
        for place, row in enumerate(group.rows):
            if states[row] == MISSING:
                likelihood = given[np.int64(work.row[row]) if len(given) > 1 else 0]
                values[place] = likelihood if run.semiring == SCALED else np.log(likelihood)
            else:
                values[place] = one if states[row] == state else zero
    return 1.0 if start < 0 else semirings.least(belief)


@inlined
def _absorb_children(
    trees: JunctionTrees,
    clique: int,
    belief: np.ndarray,
    floor: float,
    group: Group,
    block: Block,
    work: Workspace,
    run: Pass,
) -> float:
    """Multiply a belief by the children's messages, and return its new floor."""
    size, child = len(group.rows), trees.first_child[clique]
    while child >= 0:
        informs = work.informs[child - run.first]
        if informs and count_cells(family_of(trees.cliques, child)[:-1], block.width) > 1:
            start = _locate(trees, clique, child, group, block, work, run)
            for number in range(len(belief) // size):
                values, cell = line(belief, number, size), block.cell_map[number]
                if start >= 0:
                    semirings.multiply(values, work.heap[start + cell * size :], run.semiring)
                else:
                    first, step = work.child_first, work.child_step
                    semirings.multiply_gathered(values, work.heap, first, step, cell, run.semiring)
            floor *= work.floor[child - run.first]
            if run.semiring == SCALED and _UNDERFLOW <= floor < _RESCALE_BELOW:
                floor = semirings.rescale(belief, group.rows, work.scratch, work.log_total)
        child = trees.next_sibling[child]
    return floor


@inlined
def _locate(
    trees: JunctionTrees,
    clique: int,
    child: int,
    group: Group,
    block: Block,
    work: Workspace,
    run: Pass,
) -> int:
    """Find a child's message for a group, and map the belief's cells to the message's.

    Returns where it starts if its lines have just the group's rows. Otherwise returns -1, and sets
    `child_first` and `child_step`.
    """
    family, place, rows = family_of(trees.cliques, child), child - run.first, group.rows
    map_cells(_belief_scope(trees, clique), family[:-1], block.width, block)
    in_some, in_all = count_open(family, block, run.n_rows)
    if in_some > in_all:
        firsts, steps = work.first[place], work.step[place]
        for row in range(len(rows)):
            work.child_first[row], work.child_step[row] = firsts[rows[row]], steps[rows[row]]
    elif len(rows) < run.n_rows:
        for row in range(len(rows)):
            work.child_first[row], work.child_step[row] = work.start[place] + rows[row], run.n_rows
    else:
        return work.start[place]
    return -1


@routine
def pass_downward(
    trees: JunctionTrees,
    block: Block,
    work: Workspace,
    run: Pass,
    counts: np.ndarray,
    marginals: MarginalSums,
) -> None:
    """Add the rows' flows times their posteriors to the `counts` and `marginals`, unless empty."""
    cliques = trees.cliques
    for clique in range(run.first, run.last):
        family, own_counts = family_of(cliques, clique), cells_of(cliques, clique, counts)
        in_some, in_all = count_open(family, block, run.n_rows)
        if not len(counts) and (in_some == 0 or _ends_here(trees, clique, block, run)):
            continue
        n_groups = group_rows(cliques.n_states, family, block, run.n_rows)
        for row in range(run.n_rows if len(counts) and in_all == 0 else 0):
            own_counts[block.cell[row]] += work.flow[row] if block.pattern[row] == 0 else 0.0

        table, start = _table(trees, clique, run.semiring), work.start[clique - run.first]
        for number in range(n_groups):
            group = open_group(cliques.n_states, family, block, run.n_rows, number)
            size, (middle, stop) = len(group.rows), _extent(trees, clique, group, block, start)
            ratio, posterior = work.posterior[start:middle], work.posterior[middle:stop]
            message, belief, start = work.heap[start:middle], work.heap[middle:stop], stop
            if not len(counts) and len(belief) == size and not group.own_is_open:
                continue
            for row in range(size if group.n_above == 1 else 0):
                ratio[row] = work.flow[group.rows[row]]
            semirings.divide(ratio, message, run.semiring)
            map_cells(family[:-1], family, cliques.n_states, block)
            for above in range(group.n_above):
                cell = block.cell_map[above]
                semirings.add_joint(
                    _given(posterior, above, group),
                    table[cell:],
                    group.cells,
                    _given(belief, above, group),
                    line(ratio, above, size),
                    own_counts[cell:],
                    run.semiring,
                )
            if len(marginals.start) and marginals.start[family[-1]] >= 0 and group.own_is_open:
                _add_marginal(posterior, family[-1], group, block, work, marginals)
            _inform_children(trees, clique, posterior, group, block, work, run, len(counts) > 0)


@inlined
def _ends_here(trees: JunctionTrees, clique: int, block: Block, run: Pass) -> bool:
    """Whether no marginal depends on a clique's posterior."""
    in_some, _ = count_open(_belief_scope(trees, clique), block, run.n_rows)
    return in_some == 0


@inlined
def _add_marginal(
    posterior: np.ndarray,
    column: int,
    group: Group,
    block: Block,
    work: Workspace,
    marginals: MarginalSums,
) -> None:
    size, places, n_missing = len(group.rows), work.child_first, 0
    for place in range(size):  # Written in any case and kept by moving on, to spare a branch.
        places[np.uint64(n_missing)] = place
        n_missing += block.states[column, group.rows[place]] == MISSING
    targets = work.child_step
    for place in range(n_missing):
        targets[place] = work.row[group.rows[places[place]]] - work.row[0]
    in_a_run = n_missing == size and targets[size - 1] - targets[0] == size - 1
    for number in range(len(posterior) // size):
        sums = marginals.probabilities[marginals.start[column] + number % group.n_own]
        sums, values = sums[np.int64(work.row[0]) :], line(posterior, number, size)
        if in_a_run:
            semirings.add(sums[targets[0] :], values)
        else:
            for place in range(n_missing):
                sums[targets[place]] += values[places[place]]


@inlined
def _inform_children(
    trees: JunctionTrees,
    clique: int,
    posterior: np.ndarray,
    group: Group,
    block: Block,
    work: Workspace,
    run: Pass,
    all_of_them: bool,
) -> None:
    """Sum a belief's posterior into that of each child's parents."""
    size, child = len(group.rows), trees.first_child[clique]
    while child >= 0:
        wanted = all_of_them or not _ends_here(trees, child, block, run)
        if wanted and count_cells(family_of(trees.cliques, child)[:-1], block.width) > 1:
            start = _locate(trees, clique, child, group, block, work, run)
            for number in range(len(posterior) // size):
                values, cell = line(posterior, number, size), block.cell_map[number]
                if start >= 0:
                    semirings.add(work.posterior[start + cell * size :], values)
                else:
                    first, step = work.child_first, work.child_step
                    semirings.add_scattered(work.posterior, first, step, cell, values)
        child = trees.next_sibling[child]


@routine
def fill_downward(
    trees: JunctionTrees, block: Block, work: Workspace, run: Pass, seed: int, filled: np.ndarray
) -> None:
    """Give each missing cell a state, parents first: a draw, or the best one under `LOG_MAX`."""
    cliques = trees.cliques
    for clique in range(run.first, run.last):
        family, table = family_of(cliques, clique), _table(trees, clique, run.semiring)
        own, start = family[-1], work.start[clique - run.first]
        if not block.n_missing[own]:
            continue
        for number in range(group_rows(cliques.n_states, family, block, run.n_rows)):
            group = open_group(cliques.n_states, family, block, run.n_rows, number)
            size, (middle, stop) = len(group.rows), _extent(trees, clique, group, block, start)
            message, belief, start = work.heap[start:middle], work.heap[middle:stop], stop
            for place in range(size):
                if block.states[own, group.rows[place]] != MISSING:
                    continue
                row, above, head = np.int64(work.row[group.rows[place]]), 0, 0
                for parent in family[:-1]:
                    state, width = filled[parent, row], block.width[parent]
                    above = above * width + (state if width > 1 else 0)
                    head = head * cliques.n_states[parent] + state
                filled[own, row] = semirings.choose(
                    line(table, head, group.n_own),
                    _given(belief, above, group)[place::size],
                    message[above * size + place],
                    uniform_at(seed, row * len(filled) + own),
                    run.semiring,
                )
