"""The rule behind ``weight_type="auto"``: how many independent observations a distinct row is.

A row may be heavy because it is common, or because of a survey weight, resampling or a join. Only
the first is evidence. The rule has two steps, and p is a row's probability under a Chow-Liu tree.

1. Integer weights that are nearly all small are copies of their rows. Other weights are counts if
   the table is a frequency table (`is_frequency_table`), and otherwise sampling weights.
2. Copies are divided by their common factor. In a catalogue (`is_catalogue`) each is then an
   observation. Elsewhere a row has at most 1 + c (N p)² observations, of N in all. So it may repeat
   freely if it is expected about once, and is one observation if it is expected far less often.
"""

import numpy as np

from .._circuit.networks import make_network
from .._circuit.passes import log_likelihood
from .._statistics.evidence import Evidence
from .._statistics.graphs import Tree
from .._statistics.probabilities import weighted_sum
from .._statistics.rows import Rows, is_whole
from . import defaults
from .chow_liu import count_chow_liu
from .trees import tree_tables

MAX_OBSERVATIONS = 2.0**50


def are_small_counts(weights: np.ndarray) -> bool:
    """Return whether `weights` are integers, nine in ten of them small multiples of one factor."""
    if not are_integer_counts(weights):
        return False
    return bool(np.mean(weights <= defaults.SMALL_COUNT * _find_common_factor(weights)) >= 0.9)


def are_integer_counts(weights: np.ndarray) -> bool:
    return bool(weights.max() <= MAX_OBSERVATIONS / len(weights) and is_whole(weights).all())


def is_frequency_table(weights: np.ndarray, coverage: float) -> bool:
    """Return whether the `weights` of rows that are each listed once count observations.

    `coverage` is the total probability of those rows. A large sample omits only rare rows, so
    either it omits almost nothing, or its counts reach down to the level at which rows are omitted.
    """
    if coverage >= defaults.FULL_COVERAGE:
        return bool(weights.max() <= MAX_OBSERVATIONS / len(weights) and weights.mean() >= 1)
    return bool(
        coverage >= defaults.PARTIAL_COVERAGE
        and weights.min() <= defaults.MAX_SUPPRESSED_COUNT
        and are_integer_counts(weights)
        and _vary_as_counts(weights)
    )


def is_catalogue(copy_counts: np.ndarray) -> bool:
    """Return whether nearly every row has many copies, and the distinct rows unequally many.

    Oversampling does not give such a table: it leaves the rows of the largest class single.
    """
    frequent_counts = copy_counts[copy_counts >= defaults.SMALL_COUNT]
    return bool(
        frequent_counts.sum() >= defaults.CATALOGUE_FRACTION * copy_counts.sum()
        and np.mean(copy_counts < 2) <= defaults.MAX_SINGLETON_FRACTION
        and _vary_as_counts(frequent_counts)
    )


def remove_common_factor(copy_counts: np.ndarray) -> np.ndarray:
    """Undo the duplication of a whole table.

    A few distinct rows may have a common factor by design, above all if their counts are equal.
    """
    are_equal = copy_counts.min() == copy_counts.max()
    max_design_size = defaults.MAX_BALANCED_DESIGN_SIZE if are_equal else defaults.MAX_DESIGN_SIZE
    if len(copy_counts) <= max_design_size or not is_whole(copy_counts).all():
        return copy_counts
    return copy_counts / _find_common_factor(copy_counts)


def cap_copy_counts(
    copy_counts: np.ndarray, log_probabilities: np.ndarray, entropy: float, n_single: int
) -> np.ndarray:
    """Return the observations among the copies of each repeated row.

    `n_single` is the number of the table's other rows. The cap depends on the total N, which is
    iterated to its fixed point. A tree errs more as its `entropy` grows, so p is raised to allow
    for that.
    """
    log_error = defaults.TREE_ERROR * max(entropy - defaults.MAX_ACCURATE_ENTROPY, 0.0)
    probabilities = np.exp(np.minimum(log_probabilities + log_error, 0.0))
    counts = np.minimum(copy_counts, defaults.SMALL_COUNT)
    for _ in range(100):
        total = n_single + counts.sum()
        caps = np.rint(1 + defaults.COPY_TOLERANCE * (total * probabilities) ** 2)
        counts = np.minimum(copy_counts, caps)
        if abs(n_single + counts.sum() - total) <= 0.001 * total:
            break
    return counts


def score_under_tree(rows: Rows, row_indices: np.ndarray) -> tuple[np.ndarray, float]:
    """Return log p of the rows at `row_indices`, and the entropy of the Chow-Liu tree of `rows`.

    On a very wide table the tree spans the leading columns, and the others are independent.
    """
    n_linked = np.searchsorted(np.cumsum(rows.n_states), defaults.MAX_REPEAT_TREE_STATES, "right")
    if n_linked == rows.n_columns:
        rows.chow_liu = count_chow_liu(rows)
        tree, counts = rows.chow_liu
        tables = tree_tables(tree, rows.n_states)
    else:
        tree, _ = count_chow_liu(rows.narrowed(np.arange(n_linked)))
        roots = np.arange(n_linked, rows.n_columns)
        parents = np.append(tree.parent, np.full(len(roots), -1))
        tables = tree_tables(Tree(np.append(tree.order, roots), parents), rows.n_states)
        counts = tables.count_rows(rows.states, rows.weights)
    tables = tables.with_counts(counts)
    scores = log_likelihood(make_network(tables), Evidence(rows.states.take(row_indices, axis=1)))
    return scores, -weighted_sum(tables.log_tables, counts) / rows.total


def _find_common_factor(counts: np.ndarray) -> int:
    return int(np.gcd.reduce(np.rint(counts).astype(np.int64)))


def _vary_as_counts(counts: np.ndarray) -> bool:
    """Return whether two of the `counts` are seldom equal, as holds for Poisson counts above 4."""
    _, frequencies = np.unique(counts, return_counts=True)
    n_equal_pairs = frequencies @ (frequencies - 1)
    return bool(n_equal_pairs < defaults.MAX_TIE_PROBABILITY * len(counts) * (len(counts) - 1))
