"""Which rows reach which nodes, and the passes over the inner nodes.

A *visit* is one row at one node. Queries route a block of rows down the circuit, work out each
visit to a leaf, and combine the results upward.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.evidence import MISSING
from .._statistics.instructions import vector_exp
from .leaves import LeafVisits
from .structure import LIST, SUM, Nodes

_MAX_VISITS = 2**22
WINDOW = 2048
"""No block spans two runs of this many rows, so cutting a table there changes no block."""


class Visits(NamedTuple):
    start: Vector[int]  # (n_nodes + 1,) visits lie node by node; the root's are the block's rows
    row: Vector[np.uint64]
    source: Vector[np.uint32]  # the same row's visit to the parent node
    log_value: Mutable[Vector[float]]  # what the node gives the row

    def of_leaves(self, leaf_nodes: np.ndarray, flow: np.ndarray) -> LeafVisits:
        start, stop = self.start[leaf_nodes], self.start[leaf_nodes + 1]
        return LeafVisits(start, stop, self.row, self.log_value, flow)


def visit_blocks(nodes: Nodes, states: np.ndarray) -> Iterator[tuple[slice, Visits]]:
    """Route the rows, a block at a time. The arrays are reused for each block."""
    n_nodes, n_rows = len(nodes.kind), states.shape[1]
    capacity = max(n_nodes, min(n_nodes * min(WINDOW, n_rows), _MAX_VISITS))
    visits = Visits(
        np.zeros(n_nodes + 1, np.int64),
        np.empty(capacity, np.uint64),
        np.empty(capacity, np.uint32),
        np.empty(capacity),
    )
    for window in range(0, n_rows, WINDOW):
        start, end, block = window, min(window + WINDOW, n_rows), WINDOW
        while start < end:
            stop = min(start + block, end)
            if _route(nodes, states, start, stop, visits):
                yield slice(start, stop), visits
                start = stop
            else:
                block = (stop - start) // 2


@kernel
def _route(
    nodes: Nodes, states: Matrix[np.uint8], start: int, stop: int, visits: Mutable[Visits]
) -> bool:
    """Fill in the visits, or return False if there may be too many."""
    for place in range(stop - start):
        visits.row[place] = start + place
    end = visits.start[1] = stop - start
    for node in range(1, len(nodes.kind)):
        first, last = visits.start[nodes.parent[node]], visits.start[nodes.parent[node] + 1]
        if end + last - first > len(visits.row):
            return False
        gate = nodes.gate[node]
        for source in range(first, last):
            row = visits.row[source]
            # Written in any case and kept by moving on, which spares a mispredicted branch.
            visits.row[end], visits.source[end] = row, source
            end += gate < 0 or states[gate, row] == MISSING or nodes.admits[node, states[gate, row]]
        visits.start[node + 1] = end
    return True


@kernel
def combine_upward(nodes: Nodes, visits: Visits, maximize: bool) -> None:
    """Fill in the inner nodes' values from the leaves'. With `maximize`, sums take the maximum."""
    log_value = visits.log_value
    # A sum is kept as its largest term, and the total in units of that term.
    scaled_total = np.empty(visits.start[-1])
    for node in range(len(nodes.kind)):
        if nodes.kind[node] == LIST or nodes.kind[node] == SUM:
            for visit in range(visits.start[node], visits.start[node + 1]):
                log_value[visit] = 0.0 if nodes.kind[node] == LIST else -np.inf
                scaled_total[visit] = 1.0
    for node in range(len(nodes.kind) - 1, -1, -1):
        own = slice(visits.start[node], visits.start[node + 1])
        terms, sources = log_value[own], visits.source[own]
        if nodes.kind[node] == SUM and not maximize:
            for place, total in enumerate(scaled_total[own]):
                terms[place] += np.log(total)
        if node == 0:
            break
        parent, log_weight = nodes.parent[node], nodes.log_weight[node]
        if nodes.kind[parent] == LIST:
            for place in range(len(terms)):
                log_value[sources[place]] += terms[place] + log_weight
        elif nodes.gate[node] < 0:  # It has all its parent's rows, so the loop is vectorised.
            tops, totals = log_value[visits.start[parent] :], scaled_total[visits.start[parent] :]
            for at in range(len(terms)):
                tops[at], totals[at] = _add_term(tops[at], totals[at], terms[at] + log_weight)
        else:
            for place, at in enumerate(sources):
                log_value[at], scaled_total[at] = _add_term(
                    log_value[at], scaled_total[at], terms[place] + log_weight
                )


@formula
def _add_term(top: float, total: float, term: float) -> tuple[float, float]:
    distance = abs(term - top)
    ratio = vector_exp(-distance) if distance < 40 else 0.0  # Anything smaller is lost in rounding.
    return max(top, term), total * ratio + 1 if term > top else total + ratio


@kernel
def flow_downward(nodes: Nodes, visits: Visits, weights: Vector[float]) -> np.ndarray:
    """The share of each row's weight that passes through each of its visits, a posteriori."""
    flow = np.empty(visits.start[-1])
    for visit in range(visits.start[1]):
        flow[visit] = weights[visit] if visits.log_value[visit] > -np.inf else 0.0
    for node in range(1, len(nodes.kind)):
        for visit in range(visits.start[node], visits.start[node + 1]):
            source = visits.source[visit]
            flow[visit] = flow[source]
            if nodes.kind[nodes.parent[node]] == SUM and flow[visit] > 0:
                term = visits.log_value[visit] + nodes.log_weight[node]
                flow[visit] *= np.exp(term - visits.log_value[source])
    return flow


@kernel
def choose_downward(nodes: Nodes, visits: Visits, noise: Vector[float]) -> np.ndarray:
    """Which visits a row keeps if each sum takes its child of largest log-value plus `noise`.

    Gumbel noise makes that a draw from the posterior.
    """
    n_visits = visits.start[-1]
    top, winner = np.empty(n_visits), np.empty(n_visits, np.int64)
    kept = np.empty(n_visits, np.bool_)
    for visit in range(n_visits):
        top[visit], winner[visit], kept[visit] = -np.inf, -1, True
    for node in range(1, len(nodes.kind)):
        for visit in range(visits.start[node], visits.start[node + 1]):
            term = visits.log_value[visit] + nodes.log_weight[node] + noise[visit]
            if term > top[visits.source[visit]]:
                top[visits.source[visit]], winner[visits.source[visit]] = term, visit
    for node in range(1, len(nodes.kind)):
        in_list = nodes.kind[nodes.parent[node]] == LIST
        for visit in range(visits.start[node], visits.start[node + 1]):
            source = visits.source[visit]
            kept[visit] = kept[source] and (in_list or winner[source] == visit)
    return kept
