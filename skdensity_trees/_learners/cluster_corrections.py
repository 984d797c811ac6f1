"""Corrections of smoothed clusters by the whole table.

Each table of each cluster is smoothed on its own. In small clusters the errors need not cancel, so
their mixture can have marginals or combinations of states that the whole table rules out.
"""

from dataclasses import replace

import numpy as np

from .._circuit.networks import Networks, networks_of
from .._circuit.passes import missing_marginals
from .._circuit.structure import Circuit
from .._statistics.evidence import Evidence, incomplete
from .._statistics.probabilities import normalize_counts
from .._statistics.rows import Rows
from . import defaults
from .branches import Branch
from .parameter_em import Draft


def suppress_rare_combinations(draft: Draft, branch: Branch, table_rows: Rows) -> Draft:
    """Lower a cluster's pseudo-counts where the whole table is far below independence.

    A cluster alone cannot tell that a combination never occurs, and backs off to its own marginal.
    """
    tables = networks_of(draft.circuit).tables
    table_counts = tables.count_rows(table_rows.states, table_rows.weights)
    lengths = tables.line_lengths()
    parent_counts = np.add.reduceat(table_counts, np.cumsum(lengths) - lengths).repeat(lengths)
    child, _, child_state = tables.index_entries()
    expected = parent_counts * normalize_counts(table_rows.state_counts)[child, child_state]
    supported = defaults.RARE_COMBINATION_RATIO * table_counts + 1
    pseudo_counts = draft.pseudo_counts * supported / np.maximum(supported, expected)
    counts = tables.count_rows(branch.rows.states, branch.rows.weights[: branch.n_own])
    return Draft.of_counts(tables, counts, pseudo_counts)


def match_marginals(mixture: Circuit, rows: Rows) -> Circuit:
    """Move each state's probability to within a standard error of its frequency in `rows`.

    This is iterative proportional fitting of a `mixture` of networks. It skips the columns with
    missing values, whose observed frequencies may be biased.
    """
    frequencies = normalize_counts(rows.state_counts)
    errors = np.sqrt((frequencies * (1 - frequencies) + 1 / rows.total) / rows.total)
    errors[incomplete(rows.states, axis=1)] = np.inf
    is_state = np.arange(frequencies.shape[1]) < rows.n_states[:, None]
    no_evidence = Evidence.of_nothing(rows.n_columns)
    for _ in range(defaults.MAX_MATCHING_STEPS):
        probabilities, _ = missing_marginals(mixture, no_evidence, np.arange(rows.n_columns))
        marginals = np.zeros_like(frequencies)
        marginals[is_state] = probabilities[:, 0]
        is_distorted = (np.abs(marginals - frequencies) > errors).any(axis=1, keepdims=True)
        if not is_distorted.any():
            break
        targets = marginals.clip(frequencies - errors / 2, frequencies + errors / 2)
        ratios = np.where(is_distorted, targets / np.maximum(marginals, 1e-300), 1.0)
        tables = networks_of(mixture).tables
        child, _, child_state = tables.index_entries()
        tables = tables.with_counts(np.exp(tables.log_tables) * ratios[child, child_state])
        mixture = replace(mixture, leaves={Networks.code: Networks(tables)})
    return mixture
