"""Mutual information: I(X; Y) = Σ p(x, y) log p(x, y) / (p(x) p(y)).

`table_information` measures a joint table. Structure learning needs it for every pair of columns
and cannot afford their tables, so `measure` sums the same terms for one column against all the
others at once, straight from bit sets.
"""

from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._runtime.compiling import formula, kernel, routine
from .._runtime.signatures import Array3D, Matrix, Mutable, Vector
from .bitsets import BitSets, Weightings, add_counts, bitset_of, count_pairs
from .evidence import MISSING
from .instructions import x_log_x

# Information is rounded to multiples of 1 / _GRID nats, so that ties do not hang on the order
# of a sum.
_GRID = 2.0**36
# A compiled call does about this much work, so that Ctrl-C is heard within a second.
_WORK_PER_CALL = 2e8


class PairPrior(NamedTuple):
    """Pseudo-counts for every two bit sets, as from a distribution over whole rows."""

    bitset_totals: Vector[float]  # (n_bitsets,)
    total: float
    pair_frequencies: Matrix[float]  # (n_bitsets, n_bitsets), or empty
    pair_weight: float  # the rows' worth of those frequencies
    independent: Vector[float]  # (n_bitsets,) adds independent[p] * independent[q] to each pair


class Pairs(NamedTuple):
    """Counts from which information is measured, and a workspace. One for each thread."""

    bitsets: BitSets
    weightings: Weightings  # of the rows that are not in `counted`
    counted: Array3D[float]  # as from `count_pairs`
    prior: PairPrior
    bitset_totals: Mutable[Vector[float]]  # with the prior, as is the next; `select` sets the three
    total: Mutable[Vector[float]]  # (1,)
    log_likelihood: Mutable[Vector[float]]  # (n_columns,) of each column alone, by rank
    joint: Mutable[Vector[float]]  # (n_bitsets,) scratch
    rest: Mutable[Vector[float]]  # (n_bitsets,) scratch
    terms: Mutable[Vector[float]]  # (n_bitsets,) scratch
    left: Mutable[Vector[float]]  # (n_columns,) scratch
    gain: Mutable[Vector[float]]  # (n_columns,) the result of `measure`, by rank


def prepare_pairs(
    bitsets: BitSets, weightings: Weightings, prior: PairPrior | None = None
) -> Pairs:
    n_columns, n_bitsets = len(bitsets.n_states), bitsets.bits.shape[1]
    if prior is None:
        prior = PairPrior(np.zeros(n_bitsets), 0.0, np.empty((0, 0)), 0.0, np.zeros(n_bitsets))
    counted, uncounted = count_pairs(bitsets, weightings)
    return Pairs(
        bitsets=bitsets,
        weightings=uncounted,
        counted=counted,
        prior=prior,
        bitset_totals=np.empty(n_bitsets),
        total=np.empty(1),
        log_likelihood=np.empty(n_columns),
        joint=np.empty(n_bitsets),
        rest=np.empty(n_bitsets),
        terms=np.empty(n_bitsets),
        left=np.empty(n_columns),
        gain=np.empty(n_columns),
    )


def column_batches(pairs: Pairs) -> list[tuple[int, int]]:
    """Ranges of columns, each few enough to measure in one compiled call."""
    (n_words, n_bitsets), n_columns = pairs.bitsets.bits.shape, len(pairs.gain)
    work = (n_bitsets / n_columns + 1) * (n_bitsets + 1) * (2 + n_words / 2)
    step = max(1, int(_WORK_PER_CALL / work / len(pairs.weightings.totals)))
    return [(start, min(start + step, n_columns)) for start in range(0, n_columns, step)]


def information_matrix(pairs: Pairs) -> np.ndarray:
    """The mutual information of every two columns in nats, with 0 on the diagonal."""
    n_columns = len(pairs.gain)
    matrix = np.zeros((n_columns, n_columns))
    for start, stop in column_batches(pairs):
        _fill_matrix(pairs, start, stop, matrix)
    return matrix


@formula
def measured(pairs: Pairs, other: int) -> float:
    """The information between `other` and the column last given to `measure`, in nats a row.

    Rows in which either is missing add nothing, but still count as rows.
    """
    scaled = pairs.gain[pairs.bitsets.rank[other]] * (_GRID / pairs.total[0])
    return np.rint(scaled) / _GRID if scaled > 0 else 0.0


@routine
def select(pairs: Pairs, number: int) -> None:
    """Get ready to measure under one of the sets of weights."""
    own, prior, alone = pairs.weightings.bitset_totals[number], pairs.prior, pairs.log_likelihood
    pairs.total[0] = pairs.weightings.totals[number] + prior.total
    for bitset in range(len(own)):
        pairs.bitset_totals[bitset] = own[bitset] + prior.bitset_totals[bitset]
        pairs.terms[bitset] = 0.0
    for rank in range(len(alone)):
        pairs.gain[rank] = 0.0
    _add_log_likelihood(pairs, pairs.bitset_totals, pairs.total[0], 1.0)
    _add_layers(pairs.bitsets.layer_start, pairs.terms, 1.0, pairs.gain)
    for rank in range(len(alone)):
        alone[rank] = pairs.gain[rank]


@routine
def measure(pairs: Pairs, number: int, column: int) -> None:
    """Measure how much knowing `column` raises the log-likelihood of each other column."""
    bitsets, rest, rest_total = pairs.bitsets, pairs.rest, pairs.total[0]
    for bitset in range(len(rest)):
        rest[bitset], pairs.terms[bitset] = pairs.bitset_totals[bitset], 0.0
    for rank in range(len(pairs.gain)):
        pairs.gain[rank] = 0.0 if bitsets.has_missing else -pairs.log_likelihood[rank]
    if bitsets.has_missing:  # Each column alone is then judged on the rows that have this one.
        rest_total -= _take_bitset(pairs, number, bitset_of(bitsets, column, MISSING))
        _add_log_likelihood(pairs, rest, rest_total, -1.0)
    for layer in range(bitsets.n_states[column] - 1):
        bitset = bitsets.layer_start[layer] + bitsets.rank[column]
        if pairs.bitset_totals[bitset] > 0:
            rest_total -= _take_bitset(pairs, number, bitset)
            _add_log_likelihood(pairs, pairs.joint, pairs.bitset_totals[bitset], 1.0)
    _add_log_likelihood(pairs, rest, rest_total, 1.0)
    _add_layers(bitsets.layer_start, pairs.terms, 1.0, pairs.gain)


@routine
def _take_bitset(pairs: Pairs, number: int, bitset: int) -> float:
    """Move the counts among one bit set's rows from `rest` to `joint`, and return their weight."""
    joint, rest, independent = pairs.joint, pairs.rest, pairs.prior.independent
    own = independent[bitset]
    for other in range(len(joint)):
        joint[other] = own * independent[other]
    if pairs.prior.pair_weight:
        shared = pairs.prior.pair_frequencies[bitset]
        for other in range(len(joint)):
            joint[other] += pairs.prior.pair_weight * shared[other]
    if len(pairs.counted):
        counted = pairs.counted[number, bitset]
        for other in range(len(joint)):
            joint[other] += counted[other]
    add_counts(pairs.bitsets, pairs.weightings, number, bitset, joint)
    for other in range(len(joint)):
        rest[other] -= joint[other]
    return pairs.bitset_totals[bitset]


@routine
def _add_log_likelihood(pairs: Pairs, counts: np.ndarray, total: float, sign: float) -> None:
    """Add each column's Σ n log(n / Σ n), given its bit sets' counts among `total` rows.

    The terms of the bit sets wait in `terms`, so that their logarithms are one long loop.
    """
    layer_start, left, gain = pairs.bitsets.layer_start, pairs.left, pairs.gain
    for bitset in range(layer_start[-1]):
        pairs.terms[bitset] += sign * x_log_x(counts[bitset])
    if pairs.bitsets.has_missing:
        missing = counts[layer_start[-1] :]
        for rank in range(len(gain)):
            left[rank] = total - missing[rank]
            gain[rank] -= sign * x_log_x(left[rank])
    else:
        shared = sign * x_log_x(total)
        for rank in range(len(gain)):
            left[rank] = total
            gain[rank] -= shared
    _add_layers(layer_start, counts, -1.0, left)
    for rank in range(len(gain)):
        gain[rank] += sign * x_log_x(left[rank])


@routine
def _add_layers(layer_start: np.ndarray, values: np.ndarray, sign: float, sums: np.ndarray) -> None:
    """Add the values of each column's states to its sum."""
    for layer in range(len(layer_start) - 1):
        of_layer = values[layer_start[layer] : layer_start[layer + 1]]
        for rank in range(len(of_layer)):
            sums[rank] += sign * of_layer[rank]


@kernel
def _fill_matrix(pairs: Pairs, start: int, stop: int, matrix: Mutable[Matrix[float]]) -> None:
    select(pairs, 0)
    for column in range(start, stop):
        measure(pairs, 0, column)
        for other in range(column):
            matrix[column, other] = matrix[other, column] = measured(pairs, other)


def mutual_information(cells: np.ndarray, heights: np.ndarray, widths: ArrayLike) -> np.ndarray:
    """`table_information` of several tables that lie end to end."""
    heights, widths = (np.array(each, np.int64) for each in np.broadcast_arrays(heights, widths))
    information = np.empty(len(heights))
    _measure_tables(cells, heights, widths, np.empty(widths.max(initial=0)), information)
    return np.maximum(information, 0.0)


@kernel
def _measure_tables(
    cells: Vector[float],
    heights: Vector[int],
    widths: Vector[int],
    scratch: Mutable[Vector[float]],
    information: Mutable[Vector[float]],
) -> None:
    for number in range(len(heights)):
        information[number] = table_information(cells, heights[number], widths[number], scratch)
        cells = cells[heights[number] * widths[number] :]


@routine
def table_information(cells: np.ndarray, height: int, width: int, scratch: np.ndarray) -> float:
    """The mutual information of a flat (height, width) table, times its total."""
    total = 0.0
    for column in range(width):
        scratch[column] = 0.0
        for row in range(height):
            scratch[column] += cells[row * width + column]
        total += scratch[column]
    information = 0.0
    for row in range(height):
        row_total = 0.0
        for column in range(width):
            row_total += cells[row * width + column]
        for column in range(width):
            cell = cells[row * width + column]
            if cell > 1e-300:
                information += cell * np.log((cell / row_total) * (total / scratch[column]))
    return information
