"""Questions about a few columns, given some evidence."""

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from .._statistics.evidence import MISSING, Evidence
from .._statistics.information import mutual_information
from . import passes
from .passes import missing_marginals
from .structure import Circuit

_CELLS_PER_BLOCK = 2**24
# Each bin of a Gaussian column is integrated over this many spans, while that takes no more than
# so many visits. Beyond that, counting at most so many draws is quicker.
_SPANS, _MAX_VISITS_TO_SPANS, _MAX_DRAWS = 32, 2**21, 2**20


def given(circuit: Circuit, evidence: Evidence) -> Circuit:
    """A circuit whose draws are given one row of evidence."""
    conditioned, log_likelihood = passes.conditioned(circuit, evidence)
    _require_possible(log_likelihood)
    return conditioned


def probability(circuit: Circuit, both: Evidence | None, known: Evidence) -> float:
    """Of `both`, given the part of it that is `known`. None stands for what cannot be."""
    [log_known] = passes.log_likelihood(circuit, known)
    _require_possible(log_known)
    log_both = -np.inf if both is None else passes.log_likelihood(circuit, both)[0]
    return float(np.exp(min(log_both - log_known, 0.0)))


def without_states(circuit: Circuit, last_states: np.ndarray) -> Circuit:
    """The circuit with the last state of some columns ruled out, each leaf being scaled up again.

    `last_states` has that state for each column, or `MISSING` to rule out none.
    """
    nodes = circuit.nodes
    admits = nodes.admits & (np.arange(nodes.admits.shape[1]) != last_states[nodes.gate, None])
    closed = (nodes.gate >= 0) & ~admits.any(axis=1)
    return replace(
        circuit,
        nodes=nodes._replace(admits=admits, log_weight=np.where(closed, -np.inf, nodes.log_weight)),
        leaves={code: each.without_states(last_states) for code, each in circuit.leaves.items()},
    )


def joint_distribution(circuit: Circuit, columns: list[int], evidence: Evidence) -> np.ndarray:
    """The probability of each combination of states of columns that one row leaves missing."""
    # One downward pass gives all the states of one column: spend it on the widest.
    axis = int(np.argmax(circuit.n_states[columns]))
    others = columns[:axis] + columns[axis + 1 :]
    joint = _marginals_by_state(circuit, evidence, others, np.array([columns[axis]]))
    return np.moveaxis(joint.reshape(-1, *circuit.n_states[others]), 0, axis)


def information_about(circuit: Circuit, target: int, evidence: Evidence) -> np.ndarray:
    """Each column's mutual information with `target` given one row; 0 for the observed ones."""
    joint = _marginals_by_state(circuit, evidence, [target], np.arange(evidence.n_columns))
    return mutual_information(joint.ravel(), circuit.n_states, circuit.n_states[target])


class _Cases(NamedTuple):
    """What a fixed column runs through: its states or, under a Gaussian factor, spans of them."""

    states: np.ndarray
    spans: np.ndarray | None = None
    positions: np.ndarray = np.empty(0)


def _list_cases(circuit: Circuit, evidence: Evidence, fixed: list[int]) -> list[_Cases]:
    cases = {column: _Cases(np.arange(circuit.n_states[column])) for column in fixed}
    for column in circuit.number_columns.intersection(fixed):
        assert evidence.numbers is not None
        axis = evidence.numbers.axes[column]
        spans, positions = axis.divided(_SPANS)
        cases[column] = _Cases(axis.states_at(positions), spans, positions)
    return list(cases.values())


def _fix_cases(
    evidence: Evidence, fixed: list[int], cases: list[_Cases], chosen: np.ndarray
) -> tuple[Evidence, np.ndarray]:
    """A copy of one row for each combination of cases, and what to add to its log-likelihood."""
    n_rows = chosen.shape[1]
    states = np.array([each.states[own] for each, own in zip(cases, chosen, strict=True)], np.uint8)
    states = states.reshape(chosen.shape)
    rows = evidence.take(np.zeros(n_rows, np.intp)).with_states(fixed, states)
    log_rest, likelihoods = np.zeros(n_rows), evidence.likelihoods
    if likelihoods is not None:  # An observed cell would ignore its likelihood.
        log_rest += likelihoods.log_of(fixed, states)
    if (numbers := rows.numbers) is None:
        return rows, log_rest
    spans = np.full((2, *numbers.positions.shape), np.nan)
    for column, each, own in zip(fixed, cases, chosen, strict=True):
        if each.spans is not None:
            line = numbers.lines(column)
            spans[:, line], numbers.positions[line] = each.spans[:, own], each.positions[own]
            # Tables know only the state, so its spans share that equally.
            numbers.log_in_state[line] = -np.log(np.bincount(each.states)[each.states[own]])
            log_rest += numbers.log_in_state[line]
    return replace(rows, numbers=replace(numbers, spans=spans)), log_rest


def _marginals_by_state(
    circuit: Circuit, evidence: Evidence, fixed: list[int], asked: np.ndarray
) -> np.ndarray:
    """P(a state of an asked column, a combination of the fixed columns' states | one row)."""
    cases = _list_cases(circuit, evidence, fixed)
    shape = tuple(len(each.states) for each in cases)
    # Under a Gaussian factor, a number that lies in a region leaves the others no longer normal.
    numbers, ranged = circuit.number_columns, set(evidence.regions or ())
    if numbers & ranged and numbers & {*fixed, *asked.tolist()}:
        return _frequencies_by_state(circuit, evidence, fixed, asked)
    if numbers.intersection(fixed):
        expansions = max(leaves.most_expansions(evidence) for leaves in circuit.leaves.values())
        if math.prod(shape) * circuit.n_mixed * expansions * len(asked) > _MAX_VISITS_TO_SPANS:
            return _frequencies_by_state(circuit, evidence, fixed, asked)
    combinations = np.indices(shape, np.uint16).reshape(len(fixed), math.prod(shape))
    block = _CELLS_PER_BLOCK // evidence.n_columns + 1
    marginals, scores = [], []
    for start in range(0, combinations.shape[1], block):
        rows, log_rest = _fix_cases(evidence, fixed, cases, combinations[:, start : start + block])
        marginal, score = missing_marginals(circuit, rows, asked)
        marginals.append(marginal)
        scores.append(score + log_rest)
    log_joint = np.concatenate(scores)
    _require_possible(log_joint.max())
    joint = (np.hstack(marginals) * softmax(log_joint)).reshape(-1, *shape)
    for axis, (column, each) in enumerate(zip(fixed, cases, strict=True), 1):
        if each.spans is not None:
            of_state = each.states[:, None] == np.arange(circuit.n_states[column])
            joint = np.moveaxis(np.moveaxis(joint, axis, -1) @ of_state, -1, axis)
    return joint.reshape(len(joint), -1)


def _frequencies_by_state(
    circuit: Circuit, evidence: Evidence, fixed: list[int], asked: np.ndarray
) -> np.ndarray:
    """`_marginals_by_state`, from draws that are the same each time."""
    assert evidence.numbers is not None
    n_draws = min(_MAX_DRAWS, 2 * _CELLS_PER_BLOCK // evidence.n_columns + 2**12)
    states, drawn = passes.draw_rows(given(circuit, evidence), n_draws, np.random.default_rng(0))
    for column, positions in drawn.items():
        rows = ~np.isnan(positions)
        states[column, rows] = evidence.numbers.axes[column].states_at(positions[rows])
    shape, found = circuit.n_states[fixed], []
    combination = np.ravel_multi_index(tuple(states[fixed]), tuple(shape))
    for column in asked.tolist():
        counts = np.zeros(circuit.n_states[column] * shape.prod())
        if evidence.states[column, 0] == MISSING and column not in fixed:
            counts += np.bincount(states[column] * shape.prod() + combination, None, len(counts))
        found.append(counts / n_draws)
    return np.concatenate(found).reshape(-1, shape.prod())


def _require_possible(log_probability: float) -> None:
    if log_probability == -np.inf:
        raise ValueError(
            "What is given has probability 0 under the model, so nothing can be conditioned on "
            "it. Fit with smoothing above 0 to give every combination of labels a chance."
        )
