"""EM on the parameters of a fixed structure, for rows with missing cells (Lauritzen, 1995).

Learners count each table on the rows that have all its columns, which is biased if cells go missing
because of other columns. Expected counts use every observed cell, and no step lowers

    Σ weight × log p(a row's observed cells) + the log prior of the leaves.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables
from .._circuit.networks import Networks, make_network, networks_of
from .._circuit.passes import complete_rows, expected_counts
from .._circuit.structure import Circuit
from .._statistics.evidence import incomplete
from .._statistics.probabilities import weighted_sum
from .._statistics.rows import Rows
from . import defaults
from .branches import Branch

# Keeps a branch of a sum that no row reaches from being ruled out.
_BRANCH_PRIOR = 1e-3


class Draft(NamedTuple):
    """A circuit of networks, and the prior that smoothed it, which a refit needs again."""

    circuit: Circuit
    pseudo_counts: np.ndarray  # laid out as the networks' tables are

    @classmethod
    def of_counts(cls, tables: Tables, counts: np.ndarray, pseudo_counts: np.ndarray) -> Draft:
        return cls(make_network(tables.with_counts(counts + pseudo_counts)), pseudo_counts)

    @classmethod
    def join(cls, drafts: Sequence[Draft], make: Callable[[list[Circuit]], Circuit]) -> Draft:
        """The drafts under a node that `make` builds."""
        circuit = make([draft.circuit for draft in drafts])
        return cls(circuit, np.concatenate([draft.pseudo_counts for draft in drafts]))

    def log_prior(self) -> float:
        return weighted_sum(networks_of(self.circuit).tables.log_tables, self.pseudo_counts)


class Refined(NamedTuple):
    circuit: Circuit
    objectives: list[float]  # for each row, before each step and after the last


def refine(draft: Draft, rows: Rows, max_iter: int, tol: float) -> Refined:
    """Take steps until one gains less than `tol` nats a row."""
    objectives: list[float] = []
    branch_prior = _BRANCH_PRIOR if draft.pseudo_counts.any() else 0.0
    while True:
        expected = expected_counts(draft.circuit, rows, rows.weights, min(tol, 1e-4))
        log_posterior = weighted_sum(expected.log_likelihood, rows.weights) + draft.log_prior()
        objectives.append(log_posterior / rows.total)
        settled = len(objectives) > 1 and abs(objectives[-1] - objectives[-2]) < tol
        if settled or len(objectives) > max_iter:
            return Refined(draft.circuit, objectives)
        tables = networks_of(draft.circuit).tables.with_counts(
            expected.counts + draft.pseudo_counts
        )
        circuit = draft.circuit.reweighted(expected.node_counts + branch_prior)
        draft = draft._replace(circuit=replace(circuit, leaves={Networks.code: Networks(tables)}))


def finish(draft: Draft, rows: Rows, max_iter: int = 30, tol: float = 1e-4) -> Circuit:
    """The circuit, refined if the rows have missing cells. `tol` is for every ten columns."""
    if not rows.has_missing:
        return draft.circuit
    tol *= max(1.0, rows.n_columns / 10)
    if draft.circuit.nodes.kind[0] == Networks.code:  # Complete rows add the same at every step.
        partial = incomplete(rows.states, axis=0)
        fixed = networks_of(draft.circuit).tables.count_rows(rows.states, rows.weights * ~partial)
        draft = draft._replace(pseudo_counts=draft.pseudo_counts + fixed)
        total, rows = rows.total, rows.take(np.flatnonzero(partial))
        tol = min(tol * total / rows.total, 10 * tol)
    return refine(draft, rows, max_iter, tol).circuit


def finish_cluster(draft: Draft, branch: Branch) -> Circuit:
    """The same, briefly, for a leaf of one cluster among many."""
    rows = branch.rows
    own = rows.take(np.arange(branch.n_own)) if rows.has_missing else rows
    return finish(draft, own, max_iter=10, tol=1e-3)


def draw_missing(draft: Draft, rows: Rows, rng: np.random.Generator) -> tuple[Rows, Rows]:
    """The merged rows, with a copy for each incomplete unit; and the same, completed by draws.

    Structure is looked for on such draws, as in Friedman's structural EM.
    """
    partial, units = incomplete(rows.states, axis=0), rows.units
    most = max(defaults.MAX_DRAWS_PER_ROW * rows.n_rows, defaults.FEW_DRAWS)
    share = min(1.0, min(most, defaults.MAX_DRAWN_CELLS / rows.n_columns) / units[partial].sum())
    copies = np.where(partial, np.ceil(units * share), 1).astype(np.int64)
    parts = replace(rows, weights=rows.weights / copies)
    if (copies < units)[partial].any():  # A draw that stands for several units is still one.
        parts = replace(parts, unit_weights=np.where(partial, parts.weights, rows.weight_of_one))
    copied = parts.take(np.repeat(np.arange(rows.n_rows), copies))
    copied = copied.rescaled() if share < 1 else copied
    completed, _ = complete_rows(finish(draft, rows, max_iter=10), copied, rng)
    return copied, replace(copied, states=completed.states)
