"""The passes over a circuit: up for likelihoods, up and down for posteriors, down for draws."""

from collections.abc import Callable, Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._runtime.parallel import count_workers, run_tasks
from .._statistics.evidence import MISSING, Evidence
from .._statistics.probabilities import log_sums
from .leaves import Drawn, LeafVisits, Leaves, Marginals
from .networks import Networks, networks_of
from .number_posteriors import Part
from .structure import LIST, Circuit
from .visits import WINDOW, Visits, choose_downward, combine_upward, flow_downward, visit_blocks

_NO_FLOW = np.empty(0)
_LOST_IN_ROUNDING = 1e-17
_CELLS_PER_DRAW = 2**26


class Expected(NamedTuple):
    counts: np.ndarray  # laid out as the networks' tables are
    node_counts: np.ndarray  # (n_nodes,)
    log_likelihood: np.ndarray  # (n_rows,)


def log_likelihood(circuit: Circuit, evidence: Evidence) -> np.ndarray:
    """The log-probability of each row, with its missing cells summed out."""
    scores = np.empty(evidence.n_rows)
    for rows, visits in _upward(circuit, evidence):
        scores[rows] = visits.log_value[: visits.start[1]]
    if evidence.has_missing and evidence.likelihoods is None:
        scores[evidence.states.min(axis=0) == MISSING] = 0.0  # Exactly, whatever the rounding.
    return scores


def part_log_likelihoods(mixture: Circuit, evidence: Evidence, starts: np.ndarray) -> np.ndarray:
    """The same, under each run of the leaves of a sum of leaves: shape (n_rows, n_runs)."""
    scores, log_weights = np.empty((evidence.n_rows, len(starts))), mixture.nodes.log_weight[1:]
    totals = np.logaddexp.reduceat(log_weights, starts)
    for rows, visits in visit_blocks(mixture.nodes, evidence.states):
        for leaves, own_visits in _by_kind(mixture, visits, _NO_FLOW):
            leaves.score(evidence, own_visits, False)
        terms = visits.log_value[visits.start[1] : visits.start[-1]].reshape(len(log_weights), -1)
        scores[rows] = log_sums(terms + log_weights[:, None], starts).T - totals
    return scores


def score_in_parallel(
    circuit: Circuit,
    evidence: Evidence,
    n_jobs: int | None,
    score: Callable[[Circuit, Evidence], np.ndarray] = log_likelihood,
) -> np.ndarray:
    """`score`, with the rows shared among workers if they are many."""
    cost = 2.0 if circuit.reads_numbers else 0.25
    n_workers = count_workers(n_jobs, work=circuit.n_mixed * evidence.states.size * cost)
    # Messages round differently in other blocks, and a score must not depend on the workers.
    unit = WINDOW if evidence.has_missing else 1
    size = -(-evidence.n_rows // (n_workers * unit)) * unit
    if size >= evidence.n_rows:
        return score(circuit, evidence)
    rows = np.arange(evidence.n_rows)
    parts = [evidence.take(rows[start : start + size]) for start in rows[::size]]
    for part in parts:
        part.has_missing = evidence.has_missing
    return np.concatenate(run_tasks(score, [(circuit, p) for p in parts], n_workers))


def expected_counts(
    circuit: Circuit, evidence: Evidence, weights: np.ndarray, negligible: float = 0.0
) -> Expected:
    """EM's E-step, for a circuit of networks.

    Leaves that get no more than `negligible` of a row's weight are passed over.
    """
    networks, at = networks_of(circuit), circuit.leaf_nodes[Networks.code]
    counts, node_counts = np.zeros(networks.size), np.zeros(circuit.n_nodes)
    expected = Expected(counts, node_counts, np.empty(evidence.n_rows))
    for rows, visits in _upward(circuit, evidence):
        flow = flow_downward(circuit.nodes, visits, weights[rows])
        node_counts += _node_totals(visits, flow)
        expected.log_likelihood[rows] = visits.log_value[: visits.start[1]]
        flow[flow <= negligible * weights[visits.row[: len(flow)]]] = 0.0
        counts += networks.expected_counts(evidence, visits.of_leaves(at, flow))
    return expected


def conditioned(circuit: Circuit, evidence: Evidence) -> tuple[Circuit, float]:
    """A circuit whose draws are given one row of evidence, and that row's log-likelihood."""
    _, visits = next(_upward(circuit, evidence))
    flow = flow_downward(circuit.nodes, visits, np.ones(1))
    given = {
        leaves.code: leaves.conditioned(evidence, own_visits)
        for leaves, own_visits in _by_kind(circuit, visits, flow)
    }
    reweighted = circuit.reweighted(_node_totals(visits, flow))
    return replace(reweighted, leaves=given), visits.log_value[0]


def missing_marginals(
    circuit: Circuit,
    evidence: Evidence,
    columns: np.ndarray,
    parts: dict[int, list[Part]] | None = None,
) -> tuple[np.ndarray, np.ndarray]:
    """The distribution of each missing cell in `columns`, given the rest of its row.

    Returns the probabilities, shape (the columns' states end to end, n_rows), which are 0 for
    observed cells and for impossible rows; and each row's log-likelihood. `parts` is as in
    `Marginals`.
    """
    widths = circuit.n_states[columns]
    marginals = Marginals(
        np.full(evidence.n_columns, -1), np.zeros((widths.sum(), evidence.n_rows)), parts
    )
    marginals.start[columns] = np.cumsum(widths) - widths
    scores = np.empty(evidence.n_rows)
    for rows, visits in _upward(circuit, evidence):
        scores[rows] = visits.log_value[: visits.start[1]]
        flow = flow_downward(circuit.nodes, visits, np.ones(visits.start[1]))
        flow[flow < _LOST_IN_ROUNDING] = 0.0
        for leaves, own_visits in _by_kind(circuit, visits, flow):
            leaves.add_marginals(evidence, own_visits, marginals)
    return marginals.probabilities, scores


def complete_rows(
    circuit: Circuit, evidence: Evidence, rng: np.random.Generator | None
) -> tuple[Drawn, np.ndarray]:
    """The rows with their missing cells drawn from the posterior, and the log-likelihoods.

    With no `rng`, the most probable completions and their log-probabilities. Those are exact only
    if the circuit is deterministic.
    """
    drawn, scores = Drawn(evidence.states.copy(), {}), np.empty(evidence.n_rows)
    for rows, visits in _upward(circuit, evidence, maximize=rng is None):
        scores[rows] = visits.log_value[: visits.start[1]]
        noise = np.zeros(visits.start[-1]) if rng is None else rng.gumbel(size=visits.start[-1])
        flow = choose_downward(circuit.nodes, visits, noise).astype(np.float64)
        for leaves, own_visits in _by_kind(circuit, visits, flow):
            leaves.fill(evidence, own_visits, rng, drawn)
    return drawn, scores


def draw_rows(circuit: Circuit, n_rows: int, rng: np.random.Generator) -> Drawn:
    kind, parent, log_weight, _, _ = circuit.nodes
    drawn = Drawn(np.zeros((len(circuit.n_states), n_rows), np.uint8), {})
    by_parent = np.argsort(parent, kind="stable")
    child_start = np.searchsorted(parent[by_parent], np.arange(circuit.n_nodes + 1))
    block = _CELLS_PER_DRAW // len(circuit.n_states) + 1
    for start in range(0, n_rows, block):
        waiting = [(0, np.arange(start, min(start + block, n_rows), dtype=np.uint64))]
        while waiting:
            node, rows = waiting.pop()
            children = by_parent[child_start[node] : child_start[node + 1]]
            if not len(children):
                circuit.leaves[kind[node]].draw(circuit.leaf_at(node), rows, rng, drawn)
            elif kind[node] == LIST or len(children) == 1:
                waiting += [(child, rows) for child in children]
            else:
                choice = rng.choice(len(children), len(rows), p=np.exp(log_weight[children]))
                sizes = np.bincount(choice, minlength=len(children))
                parts = np.split(rows[np.argsort(choice, kind="stable")], np.cumsum(sizes)[:-1])
                waiting += [(children[k], parts[k]) for k in np.flatnonzero(sizes)]
    return drawn


def _upward(
    circuit: Circuit, evidence: Evidence, maximize: bool = False
) -> Iterator[tuple[slice, Visits]]:
    """Each block of rows, with the value of its every visit."""
    for rows, visits in visit_blocks(circuit.nodes, evidence.states):
        for leaves, own_visits in _by_kind(circuit, visits, _NO_FLOW):
            leaves.score(evidence, own_visits, maximize)
        if circuit.n_nodes > 1:
            combine_upward(circuit.nodes, visits, maximize)
        yield rows, visits


def _by_kind(circuit: Circuit, visits: Visits, flow: np.ndarray) -> list[tuple[Leaves, LeafVisits]]:
    return [
        (leaves, visits.of_leaves(circuit.leaf_nodes[code], flow))
        for code, leaves in circuit.leaves.items()
    ]


def _node_totals(visits: Visits, flow: np.ndarray) -> np.ndarray:
    sizes = np.diff(visits.start)
    return np.bincount(np.repeat(np.arange(len(sizes)), sizes), flow, len(sizes))
