"""Local search over Bayesian networks whose junction trees stay small: bounded treewidth.

It starts from the chordal network of `parent_sets`, under the same score. A column *climbs* by
dropping and adding parents while that pays. A *trial* drops or reverses a link and lets its ends
climb among their neighbours, much as in Grzegorczyk and Husmeier (2008), and is taken back unless
the whole has gained.

An order of elimination is kept throughout, and proves that no clique passes the cap. A parent must
also pay for the cells that it adds to the cliques, less in each sweep, so strong links come first.
"""

from graphlib import TopologicalSorter
from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables
from .._runtime.compiling import formula, kernel, routine
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.cliques import (
    N_CELLS,
    N_LINKS,
    Cliques,
    cover,
    min_fill_turns,
    take_back,
    triangulate,
)
from .._statistics.dependence import link_threshold
from .._statistics.instructions import count_bits, lowest_bit, without_lowest_bit
from . import defaults
from .family_scores import MAX_CANDIDATES, Scorer, information_of, make_scorer, score_family
from .parent_sets import Dependencies, Limits

_ROWS_PER_CALL = 2**21
_NONE = 0
_NO_MORE = -1
_LEAST_GAIN = 1e-3  # nats; anything less may be the error of log Γ


class _Network(NamedTuple):
    masks: Mutable[Vector[int]]  # (n_columns,) each one's parents, among its candidates
    cliques: Cliques
    table_states: Vector[int]
    most_cells: int  # in a clique
    most_in_all: float
    cells_per_nat: float  # by which the cliques may grow for a parent
    is_stale: Mutable[Vector[bool]]  # (n_columns,) whether a change nearby may have opened a move
    # The rest is workspace.
    family: Mutable[Vector[np.int32]]
    gains: Mutable[Vector[float]]  # by candidate
    visited: Mutable[Vector[bool]]  # (n_columns,) false between uses
    queue: Mutable[Vector[int]]


def search_network(
    start: Tables, found: Dependencies, limits: Limits, n_sweeps: int, has_trials: bool
) -> Tables:
    """`start` must keep to the limits. With no trials, it is only brought up to date."""
    children = start.children().astype(np.int64)
    scorer = make_scorer(found, _choose_candidates(found, children, start.members), limits)
    batch = _ROWS_PER_CALL // (found.rows.n_rows * scorer.candidates.shape[1]) + 1
    order = np.argsort(-found.priority, kind="stable")

    def sweep(network: _Network, price: float) -> _Network:
        network = network._replace(cliques=_tighten(network, scorer), cells_per_nat=price)
        for first in range(0, len(order), batch):
            _sweep(network, scorer, limits, order[first : first + batch], has_trials)
        return network

    starts, n_columns = [start], len(order)
    # A chordal start has turned many links around. Where links are few, an empty one may win.
    is_sparse = len(children) - n_columns < defaults.FEW_PARENTS * n_columns
    if has_trials and is_sparse and n_sweeps > defaults.RACING_SWEEPS:
        starts.append(Tables.of_families(found.n_states, np.ones_like(order), order))
    rivals = [_begin(each, found, scorer, limits) for each in starts]
    lowest, highest = defaults.CELLS_PER_NAT
    ample = defaults.BUDGET_PER_NAT * rivals[0].most_in_all / n_columns
    prices = np.geomspace(np.clip(ample, lowest, highest), highest, n_sweeps).tolist()
    for number, price in enumerate(prices, 1):
        rivals = [sweep(each, price) if each.is_stale.any() else each for each in rivals]
        if number >= defaults.RACING_SWEEPS and len(rivals) > 1:
            rivals = [max(rivals, key=lambda each: _total_value(each.masks, scorer, limits))]
    return _as_tables(rivals[0], scorer)


def _begin(start: Tables, found: Dependencies, scorer: Scorer, limits: Limits) -> _Network:
    n_columns, own, most_cells = len(found.n_states), start.own_columns(), limits.most_in_clique
    children = start.children()
    masks, turn = np.zeros((2, n_columns), np.int64)
    link, place = np.nonzero(scorer.candidates[children] == start.members[:, None])
    np.add.at(masks, children[link], 1 << place)
    turn[own] = start.turns
    cliques = triangulate(found.n_states, turn, start.family_start, start.members, most_cells)
    assert cliques is not None
    budget = most_cells * max(defaults.FULL_CLIQUES, n_columns * defaults.FULL_CLIQUE_SHARE)
    network = _Network(
        masks,
        cliques,
        found.n_states,
        most_cells,
        most_in_all=float(max(cliques.tally[N_CELLS], budget)),
        cells_per_nat=float(defaults.CELLS_PER_NAT[0]),
        is_stale=np.ones(n_columns, np.bool_),
        family=np.empty(limits.max_parents + 2, np.int32),
        gains=np.empty(scorer.candidates.shape[1]),
        visited=np.zeros(n_columns, np.bool_),
        queue=np.empty(n_columns, np.int64),
    )
    for triple in found.triples:
        _try_triple(network, scorer, limits, triple)
    return network


def _choose_candidates(
    found: Dependencies, children: np.ndarray, parents: np.ndarray
) -> np.ndarray:
    """For each column: its parents and children, its interactions, and its strongest links."""
    graph, n_columns = found.graph, len(found.n_states)
    size = min(n_columns - 1, defaults.N_CANDIDATES, MAX_CANDIDATES)
    if size == n_columns - 1:
        return (np.arange(n_columns)[:, None] + np.arange(1, n_columns)) % n_columns
    by_strength = np.argsort(-graph.information, kind="stable")
    links = np.vstack(
        (
            found.triples[:, [0, 1, 0, 2, 1, 2]].reshape(-1, 2),
            np.column_stack((children, parents)),
            np.column_stack((graph.first, graph.second))[by_strength],
        )
    )
    owners, others = np.append(children, links), np.append(parents, links[:, ::-1])
    _, once = np.unique(owners * n_columns + others, return_index=True)
    once = np.sort(once[owners[once] != others[once]])
    once = once[np.argsort(owners[once], kind="stable")]
    owners, others = owners[once], others[once]
    places = np.arange(len(owners)) - owners.searchsorted(owners)
    candidates, kept = np.full((n_columns, size), -1), places < size
    candidates[owners[kept], places[kept]] = others[kept]
    return candidates


def _tighten(network: _Network, scorer: Scorer) -> Cliques:
    """Dropped parents have left cliques too large. Another order may make them smaller still."""
    candidates = scorer.candidates
    is_parent = network.masks[:, None] >> np.arange(candidates.shape[1]) & 1
    families = np.column_stack((np.where(is_parent, candidates, -1), np.arange(len(candidates))))
    n_states, _, start, members, *_ = Tables.of_padded(network.table_states, families)
    turns = network.cliques.turn, min_fill_turns(n_states, start, members)
    found = (triangulate(n_states, turn, start, members, network.most_cells) for turn in turns)
    return min(filter(None, found), key=lambda cliques: cliques.tally[N_CELLS])


def _as_tables(network: _Network, scorer: Scorer) -> Tables:
    turn = _tighten(network, scorer).turn
    parents = np.full((len(turn), len(network.family)), -1)
    _rank_parents(network.masks, scorer, parents)
    graph = {own: [p for p in line if p >= 0] for own, line in enumerate(parents.tolist())}
    order = np.array(list(TopologicalSorter(graph).static_order()))
    tables = Tables.of_padded(network.table_states, np.column_stack((parents[order], order)))
    return tables._replace(turns=turn[order].astype(np.int32))


@kernel
def _rank_parents(masks: Vector[int], scorer: Scorer, parents: Mutable[Matrix[int]]) -> None:
    """Strongest first, which is the order that smoothing relies on."""
    for column, mask in enumerate(masks):
        ranked = _NONE
        for rank in range(count_bits(mask)):
            best, best_score = 0, -np.inf
            for place in range(scorer.candidates.shape[1]):
                if (mask ^ ranked) >> place & 1:
                    score = score_family(scorer, column, ranked, place)
                    if score > best_score:
                        best, best_score = place, score
            parents[column, rank], ranked = scorer.candidates[column, best], ranked | 1 << best


@kernel
def _sweep(
    network: _Network, scorer: Scorer, limits: Limits, columns: Vector[int], has_trials: bool
) -> None:
    for child in columns:
        if not network.is_stale[child]:
            continue
        network.is_stale[child] = False
        _climb(network, scorer, limits, child, _NONE)
        for number in range(scorer.candidates.shape[1] if has_trials else 0):
            for reverses in (True, False):
                if network.masks[child] >> number & 1:
                    _try_link(network, scorer, limits, child, number, reverses)


@routine
def _try_link(
    network: _Network, scorer: Scorer, limits: Limits, child: int, place: int, reverses: bool
) -> None:
    masks, candidates, parent = network.masks, scorer.candidates, scorer.candidates[child, place]
    of_child, of_parent, n_links = masks[child], masks[parent], network.cliques.tally[N_LINKS]
    before = _value(masks, scorer, limits, child) + _value(masks, scorer, limits, parent)
    far_from_child = _far_candidates(network, candidates, child, parent)
    masks[child] ^= 1 << place
    worth = before - _value(masks, scorer, limits, child) - _value(masks, scorer, limits, parent)
    back = _place_of(candidates[parent], child)
    if not reverses or (back >= 0 and _add(network, scorer, limits, parent, back, worth, True)):
        if reverses:
            far = _far_candidates(network, candidates, parent, child)
            _climb(network, scorer, limits, parent, far | 1 << back)
        _climb(network, scorer, limits, child, far_from_child | 1 << place)
        after = _value(masks, scorer, limits, child) + _value(masks, scorer, limits, parent)
        if after > before + _LEAST_GAIN:
            for column in (child, parent):
                network.is_stale[column] = True
                for other in candidates[column]:
                    network.is_stale[other if other >= 0 else column] = True
            return
    masks[child], masks[parent] = of_child, of_parent
    take_back(network.cliques, n_links)


@routine
def _far_candidates(network: _Network, candidates: np.ndarray, column: int, partner: int) -> int:
    """A mask of those that are neither parent nor child of the column or of its partner."""
    far = 0
    for place, other in enumerate(candidates[column]):
        is_near = other < 0
        for end in (column, partner):
            is_near = is_near or _is_parent(network.masks, candidates, end, other)
            is_near = is_near or _is_parent(network.masks, candidates, other, end)
        far |= (not is_near) << place
    return far


@formula
def _is_parent(masks: np.ndarray, candidates: np.ndarray, parent: int, child: int) -> bool:
    bits, found = np.uint64(masks[child]), False
    while bits:
        found |= candidates[child, lowest_bit(bits)] == parent
        bits = without_lowest_bit(bits)
    return found


@kernel
def _try_triple(network: _Network, scorer: Scorer, limits: Limits, triple: Vector[int]) -> None:
    """Give one of three columns both others as parents, since neither would pay alone."""
    masks = network.masks
    for column in triple:
        mask, n_links = masks[column], network.cliques.tally[N_LINKS]
        before, is_whole, is_second = _value(masks, scorer, limits, column), True, False
        for other in triple:
            if other != column and is_whole:
                place = _place_of(scorer.candidates[column], other)
                is_whole = place >= 0 and (
                    mask >> place & 1 == 1
                    or _add(network, scorer, limits, column, place, np.inf, is_second)
                )
                is_second = True
        if is_whole and _value(masks, scorer, limits, column) > before + _LEAST_GAIN:
            return
        masks[column] = mask
        take_back(network.cliques, n_links)


@routine
def _climb(network: _Network, scorer: Scorer, limits: Limits, column: int, fixed: int) -> None:
    """The candidates in the mask `fixed` are neither added nor dropped."""
    masks, gains, candidates = network.masks, network.gains, scorer.candidates[column]
    while True:
        mask = masks[column]
        best = present = score_family(scorer, column, mask, _NO_MORE)
        loose = np.uint64(mask & ~fixed)
        while loose:
            fewer, loose = mask ^ 1 << np.int64(lowest_bit(loose)), without_lowest_bit(loose)
            score = score_family(scorer, column, fewer, _NO_MORE) + limits.parent_cost
            if score > best + _LEAST_GAIN:
                best, masks[column] = score, fewer
        if masks[column] != mask:
            continue
        n_cells = _table_cells(network.table_states, candidates, column, mask)
        for place, other in enumerate(candidates):
            gains[place] = -np.inf
            is_free = other >= 0 and not (mask | fixed) >> place & 1
            if is_free and _has_room(limits, mask, n_cells * network.table_states[other]):
                gains[place] = score_family(scorer, column, mask, place) - present
        while masks[column] == mask:
            top = 0
            for place in range(len(gains)):
                top = place if gains[place] > gains[top] else top
            if gains[top] <= limits.parent_cost + _LEAST_GAIN:
                return
            _add(network, scorer, limits, column, top, gains[top], True)
            gains[top] = -np.inf


@routine
def _add(
    network: _Network,
    scorer: Scorer,
    limits: Limits,
    column: int,
    place: int,
    gain: float,
    needs_delta: bool,
) -> bool:
    """Make a candidate a parent, unless a limit, equation 9 or a cycle forbids that."""
    mask, candidates = network.masks[column], scorer.candidates[column]
    parent, sizes, n_members = candidates[place], scorer.n_states, 0
    n_cells = _table_cells(network.table_states, candidates, column, mask)
    if not _has_room(limits, mask, n_cells * network.table_states[parent]):
        return False
    if needs_delta and limits.delta > 0:
        n_given = _table_cells(sizes, candidates, column, mask) / sizes[column]
        log_sizes = np.log(sizes[column]), np.log(sizes[parent]), np.log(n_given)
        if information_of(scorer, column, mask, place) <= link_threshold(limits.delta, *log_sizes):
            return False
    for number, other in enumerate(candidates):
        if number == place or mask >> number & 1:
            network.family[n_members], n_members = other, n_members + 1
    network.family[n_members], n_links = column, network.cliques.tally[N_LINKS]
    family = network.family[: n_members + 1]
    paid_for = network.cliques.tally[N_CELLS] + gain * network.cells_per_nat
    if not cover(network.cliques, family, network.most_cells, min(paid_for, network.most_in_all)):
        network.is_stale[column] = True
        return False
    if _descends_from(network, scorer.candidates, parent, column):
        take_back(network.cliques, n_links)
        return False
    network.masks[column] |= 1 << place
    return True


@routine
def _descends_from(network: _Network, candidates: np.ndarray, column: int, ancestor: int) -> bool:
    queue, visited, n_done, n_queued = network.queue, network.visited, 0, 1
    queue[0] = column
    while n_done < n_queued and not visited[ancestor]:
        bits = np.uint64(network.masks[queue[n_done]])
        while bits:
            parent, bits = candidates[queue[n_done], lowest_bit(bits)], without_lowest_bit(bits)
            if not visited[parent]:
                visited[parent], queue[n_queued], n_queued = True, parent, n_queued + 1
        n_done += 1
    found = visited[ancestor]
    for each in queue[:n_queued]:
        visited[each] = False
    return found


@kernel
def _total_value(masks: Vector[int], scorer: Scorer, limits: Limits) -> float:
    total = 0.0
    for column in range(len(masks)):
        total += _value(masks, scorer, limits, column)
    return total


@routine
def _value(masks: np.ndarray, scorer: Scorer, limits: Limits, column: int) -> float:
    cost = limits.parent_cost * count_bits(masks[column])
    return score_family(scorer, column, masks[column], _NO_MORE) - cost


@routine
def _has_room(limits: Limits, mask: int, n_cells: int) -> bool:
    """Whether a column may take one more parent, with which its table has so many cells."""
    return count_bits(mask) < limits.max_parents and (mask == 0 or n_cells <= limits.most_cells)


@routine
def _table_cells(n_states: np.ndarray, candidates: np.ndarray, column: int, mask: int) -> int:
    n_cells, bits = n_states[column], np.uint64(mask)
    while bits:
        n_cells, bits = n_cells * n_states[candidates[lowest_bit(bits)]], without_lowest_bit(bits)
    return n_cells


@routine
def _place_of(candidates: np.ndarray, column: int) -> int:
    for place in range(len(candidates)):
        if candidates[place] == column:
            return place
    return -1
