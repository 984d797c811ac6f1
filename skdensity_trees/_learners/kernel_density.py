"""Aitchison and Aitken's (1976) kernel density: a mixture with one component for each row.

    p(x) = Σ_rows weight × Π_columns ((1 - noise) [x = the row's cell] + noise × frequency(x))

Real tables repeat themselves, with a few cells changed: revised documents, related sequences.
No smooth model gives such rows their due.
"""

import numpy as np

from .._circuit.conditional_tables import Tables
from .._circuit.networks import independent_networks
from .._circuit.passes import missing_marginals
from .._circuit.structure import Circuit, make_mixture
from .._statistics.rows import Rows
from . import defaults
from .bayesian_network import NetworkSettings, first_draft
from .holdout import thin
from .parameter_em import finish


def learn_kernel_density(noise: float, rows: Rows, rng: np.random.Generator) -> Circuit:
    n_states, columns = rows.n_states, np.arange(rows.n_columns)
    starts, width = np.cumsum(n_states) - n_states, int(n_states.sum())
    independent = Tables.of_families(n_states, np.ones_like(columns), columns)
    counts = independent.count_rows(rows.states, rows.weights) + np.repeat(1 / n_states, n_states)
    most = int(np.clip(defaults.MAX_KERNEL_CELLS // width, 1, defaults.MAX_KERNELS))
    chosen, weights = thin(rows.weights, most, rng)
    centres = rows.take(chosen)
    state_of_cell = (np.arange(width) - np.repeat(starts, n_states)).astype(np.uint8)
    kernels = (np.repeat(centres.states.T, n_states, axis=1) == state_of_cell).astype(np.float64)
    if rows.has_missing:  # A missing cell holds its distribution given the rest of the row.
        settings = NetworkSettings(defaults.STRUCTURE_PRIOR_ROWS, defaults.N_LINKS)
        network = finish(first_draft(rows, settings, rng), rows, max_iter=10)
        expected, _ = missing_marginals(network, centres, columns)
        kernels += expected.T
        counts += np.einsum("sr,r->s", expected, weights)
    kernels *= 1 - noise
    kernels += noise * counts / np.repeat(np.add.reduceat(counts, starts), n_states)
    networks = independent_networks(n_states, columns, np.log(kernels, out=kernels))
    return make_mixture(n_states, networks, weights)
