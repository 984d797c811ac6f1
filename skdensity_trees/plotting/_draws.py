"""What can be seen of any density, whatever its structure: its samples."""

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import minimum_spanning_tree

from .._columns.containers import read_table
from .._estimators.base import BaseDensity
from .._statistics.bitsets import pack, weigh
from .._statistics.dependence import strongest_links
from .._statistics.evidence import Evidence
from .._statistics.information import prepare_pairs
from .._statistics.rows import Rows
from ._edges import Edge

_CELLS_DRAWN, _ROWS_DRAWN = 2**22, (2000, 50_000)
_LINKS_EACH = 12
_STANDARD_ERRORS = 5  # by which a link must pass chance


def encoded_draws(density: BaseDensity) -> Evidence:
    """The same at each call."""
    drawn = density.sample(int(np.clip(_CELLS_DRAWN // density.n_features_in_, *_ROWS_DRAWN)), 0)
    return density._encoder.encode(read_table(drawn), False, with_numbers=True).evidence


def strongest_forest(density: BaseDensity) -> list[Edge]:
    """The Chow-Liu forest of its samples, with what chance adds to the information taken off."""
    states = encoded_draws(density).states
    rows = Rows(states, np.ones(states.shape[1]), density._encoder.n_states)
    bitsets = pack(rows)
    graph = strongest_links(prepare_pairs(bitsets, weigh(bitsets, rows.weights)), 0.0, _LINKS_EACH)
    # Between independent columns, 2 n × the information is chi-squared.
    free = (rows.n_states[graph.first] - 1) * (rows.n_states[graph.second] - 1)
    excess = 2 * rows.total * graph.information - free
    real = excess > _STANDARD_ERRORS * (np.sqrt(2 * free) + 2)
    costs = -excess[real] / (2 * rows.total), (graph.first[real], graph.second[real])
    forest = minimum_spanning_tree(sparse.csr_array(costs, (rows.n_columns,) * 2)).tocoo()
    ends = forest.row.tolist(), forest.col.tolist()
    return list(map(Edge, *ends, (-forest.data).tolist(), strict=True))
