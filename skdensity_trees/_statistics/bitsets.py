"""Rows packed into bit sets, and weighted counts over them.

A *bit set* marks the rows in which one column has one state. A column's commonest state, its
*default*, has no bit set: its counts follow by subtraction. BitSets lie in *layers*. Layer k holds
the k-th other state of every column that has one, and columns are ranked by falling number of
states, so each layer covers a prefix of the ranks and sums over states are vector loops. If the
table has missing cells, one more layer marks them.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, kernel, routine
from .._runtime.signatures import Array3D, Matrix, Mutable, Vector
from .evidence import MISSING
from .instructions import count_bits, lowest_bit, match_64_bytes, without_lowest_bit
from .rows import Rows

# A word whose rows have more distinct weights than this is counted row by row.
_MAX_GROUPS = 8
# Adding one listed bit set of one row takes as long as counting this many bit sets of a word.
_LIST_COST = 6.0
_ROWS_TO_FIND_DEFAULTS = 256
_MAX_BITSETS_IN_CACHE = 1024
_LEAST_LISTED_PAIRS = 50_000
_NO_PAIRS = np.empty((0, 0, 0))


class BitSets(NamedTuple):
    n_states: Vector[int]  # (n_columns,)
    default: Vector[int]  # (n_columns,)
    rank: Vector[int]  # (n_columns,) the column's place in each layer
    layer_start: Vector[int]  # (n_layers + 1,) the last is where the layer of missing cells starts
    has_missing: bool
    bits: Matrix[np.uint64]  # (n_words, n_bitsets), 64 rows a word
    list_start: Vector[int]  # (n_rows + 1,) into `listed`
    listed: Vector[np.uint32]  # each row's bit sets
    row_cost: float  # of counting one row by its list, in bit sets of a word; inf without lists


class Weightings(NamedTuple):
    """Sets of weights for the rows of some `BitSets`, with each word's rows grouped by weight.

    The first axis of each array is the sets, such as the components of a mixture.
    """

    weights: Matrix[float]  # (n_sets, n_rows)
    present: Matrix[np.uint64]  # (n_sets, n_words) the rows of positive weight
    n_groups: Matrix[int]  # (n_sets, n_words) 0 where there are too many
    group_rows: Array3D[np.uint64]  # (n_sets, n_words, _MAX_GROUPS)
    group_weight: Array3D[float]  # (n_sets, n_words, _MAX_GROUPS)
    bitset_totals: Matrix[float]  # (n_sets, n_bitsets)
    totals: Vector[float]  # (n_sets,)


def pack(rows: Rows, *, reweighable: bool = True) -> BitSets:
    """Pack rows. Unless `reweighable`, they can be counted only with their own weights."""
    n_states = rows.n_states
    rank = np.empty(rows.n_columns, np.int64)
    rank[np.argsort(-n_states, kind="stable")] = np.arange(rows.n_columns)
    layer_widths = rows.n_columns - np.cumsum(np.bincount(n_states))[1:-1]
    layer_start = np.concatenate(([0], np.cumsum(layer_widths)))
    n_bitsets = layer_start[-1] + rows.has_missing * rows.n_columns
    bitsets = BitSets(
        n_states,
        np.empty(rows.n_columns, np.int64),
        rank,
        layer_start,
        rows.has_missing,
        np.zeros((-(-rows.n_rows // 64), n_bitsets), np.uint64),
        np.zeros(1, np.int64),
        np.empty(0, np.uint32),
        np.inf,
    )
    n_set = _fill_bits(rows.states, bitsets, bitsets.default, bitsets.bits)
    few_states = layer_start[-1] <= 8 * rows.n_columns
    if not reweighable and few_states and rows.weights.min() == rows.weights.max():
        return bitsets  # Lists would cost more to build than they save.
    bitsets = bitsets._replace(
        list_start=np.zeros(rows.n_rows + 1, np.int64),
        listed=np.empty(n_set, np.uint32),
        row_cost=_LIST_COST * (n_set / rows.n_rows + 4),
    )
    _fill_lists(bitsets.bits, rows.n_columns, bitsets.list_start, bitsets.listed)
    return bitsets


def weigh(bitsets: BitSets, weights: np.ndarray) -> Weightings:
    """`weights` has shape (n_sets, n_rows), or (n_rows,) for one set."""
    weights = np.ascontiguousarray(weights).reshape(-1, weights.shape[-1])
    n_sets, (n_words, n_bitsets) = len(weights), bitsets.bits.shape
    weightings = Weightings(
        weights,
        np.zeros((n_sets, n_words), np.uint64),
        np.zeros((n_sets, n_words), np.int64),
        np.zeros((n_sets, n_words, _MAX_GROUPS), np.uint64),
        np.zeros((n_sets, n_words, _MAX_GROUPS)),
        np.zeros((n_sets, n_bitsets)),
        weights.sum(axis=1),
    )
    _group_by_weight(
        weights,
        weightings.present,
        weightings.n_groups,
        weightings.group_rows,
        weightings.group_weight,
    )
    _add_totals(bitsets, weightings, weightings.bitset_totals)
    return weightings


def bitset_columns(bitsets: BitSets) -> np.ndarray:
    """The column of each bit set."""
    widths = np.diff(bitsets.layer_start, append=bitsets.bits.shape[1])
    ranks = np.arange(widths.sum()) - np.repeat(bitsets.layer_start, widths)
    return np.argsort(bitsets.rank)[ranks]


@formula
def bitset_of(bitsets: BitSets, column: int, state: int) -> int:
    """The bit set of a state other than the default, or of `MISSING`."""
    if state == MISSING:
        layer = len(bitsets.layer_start) - 1
    else:
        layer = state - (state > bitsets.default[column])
    return bitsets.layer_start[layer] + bitsets.rank[column]


@routine
def add_counts(
    bitsets: BitSets,
    weightings: Weightings,
    number: int,
    within: int,
    counts: np.ndarray,
) -> None:
    """Add the weight of each bit set among the rows of bit set `within` (-1: among all rows)."""
    weights, present, n_done = weightings.weights[number], weightings.present[number], 0
    if bitsets.row_cost == np.inf and within >= 0:  # All rows weigh alike: take four words a pass.
        n_done, weight = len(present) // 4 * 4, weights[0]
        for word in range(0, n_done, 4):
            a, b, c, d = (
                bitsets.bits[word],
                bitsets.bits[word + 1],
                bitsets.bits[word + 2],
                bitsets.bits[word + 3],
            )
            in_a, in_b, in_c, in_d = a[within], b[within], c[within], d[within]
            if in_a | in_b | in_c | in_d:
                for bitset in range(len(counts)):
                    n_shared = count_bits(a[bitset] & in_a) + count_bits(b[bitset] & in_b)
                    n_shared += count_bits(c[bitset] & in_c) + count_bits(d[bitset] & in_d)
                    counts[bitset] += weight * np.int32(n_shared)
    for word in range(n_done, len(present)):
        chosen = present[word]
        if within >= 0:
            chosen &= bitsets.bits[word, within]
        if not chosen:
            continue
        n_groups = weightings.n_groups[number, word]
        if n_groups and count_bits(chosen) * bitsets.row_cost >= n_groups * len(counts):
            bits = bitsets.bits[word]
            for group in range(n_groups):
                members = chosen & weightings.group_rows[number, word, group]
                weight = weightings.group_weight[number, word, group]
                if members:
                    for bitset in range(len(counts)):
                        counts[bitset] += weight * np.int32(count_bits(bits[bitset] & members))
        else:
            while chosen:
                row = 64 * word + lowest_bit(chosen)
                chosen = without_lowest_bit(chosen)
                weight = weights[row]
                listed = bitsets.listed[bitsets.list_start[row] : bitsets.list_start[row + 1]]
                for place in range(len(listed)):
                    counts[listed[place]] += weight


def compute_uniform_probabilities(bitsets: BitSets) -> np.ndarray:
    """Return the probability of each bit set under a uniform row; 0 for missing values."""
    probabilities = 1.0 / bitsets.n_states[bitset_columns(bitsets)]
    probabilities[bitsets.layer_start[-1] :] = 0.0
    return probabilities


def count_pairs(
    bitsets: BitSets, weightings: Weightings, in_full: bool = False
) -> tuple[np.ndarray, Weightings]:
    """The weight that each two bit sets share, shape (n_sets, n_bitsets, n_bitsets), in the rows
    that are quicker to count at once than for each bit set in turn; and the other rows.

    Unless `in_full`, the matrices are empty where they would not stay in cache, or not repay
    filling them.
    """
    n_sets, n_bitsets = weightings.bitset_totals.shape
    by_lists = np.zeros(weightings.present.shape, np.bool_)
    is_even = bitsets.row_cost == np.inf
    length = len(bitsets.listed) / weightings.weights.shape[1]  # of a row's list
    if not in_full:
        is_small = not is_even and weightings.weights.size * length**2 < _LEAST_LISTED_PAIRS
        if is_small or n_bitsets > _MAX_BITSETS_IN_CACHE:
            return _NO_PAIRS, weightings
    if not is_even:  # One pass over the lists is three times faster than one for each bit set.
        n_rows = np.bitwise_count(weightings.present)
        by_lists = n_rows * bitsets.row_cost * length < 3 * weightings.n_groups * n_bitsets**2
        by_lists |= weightings.n_groups == 0
        if not in_full and n_rows[by_lists].sum() * length**2 < 3 * n_sets * n_bitsets**2:
            return _NO_PAIRS, weightings
    counts = np.zeros((n_sets, n_bitsets, n_bitsets))
    rest = weightings._replace(present=weightings.present * ~by_lists)
    with_rest = in_full or is_even
    _add_pairs(bitsets, rest, weightings.present * by_lists, with_rest, counts)
    return counts, rest._replace(present=rest.present[:, :0].copy()) if with_rest else rest


@kernel
def _add_pairs(
    bitsets: BitSets,
    rest: Weightings,
    by_lists: Matrix[np.uint64],
    with_rest: bool,
    counts: Mutable[Array3D[float]],
) -> None:
    """Only the lower triangle is counted, and then mirrored."""
    for number in range(len(counts)):
        matrix = counts[number]  # Iterating over `counts` would lose the C-contiguous layout.
        for word, chosen in enumerate(by_lists[number]):
            while chosen:
                row = 64 * word + lowest_bit(chosen)
                chosen = without_lowest_bit(chosen)
                listed = bitsets.listed[bitsets.list_start[row] : bitsets.list_start[row + 1]]
                weight = rest.weights[number, row]
                for place in range(len(listed)):
                    line = matrix[listed[place]]
                    for earlier in range(place + 1):
                        line[listed[earlier]] += weight
        for first in range(len(matrix)):
            if with_rest:  # A row's list may reach any bit set. Whole vectors are quicker.
                stop = (first | 3) + 1 if bitsets.row_cost == np.inf else len(matrix)
                add_counts(bitsets, rest, number, first, matrix[first][:stop])
            for second in range(first):
                matrix[second, first] = matrix[first, second]


@formula
def remainder(count: float, total: float) -> float:
    """A count that came from subtraction, cleared if it is only rounding error."""
    return count if count > 1e-13 * total else 0.0


@kernel
def _fill_bits(
    states: Matrix[np.uint8],
    bitsets: BitSets,
    default: Mutable[Vector[int]],
    words: Mutable[Matrix[np.uint64]],
) -> int:
    """Write `default` and `words`, the `default` and `bits` of `bitsets`. Count the set bits."""
    n_columns, n_rows = states.shape
    seen = np.empty(256, np.int64)
    for column in range(n_columns):
        for state in range(bitsets.n_states[column]):
            seen[state] = 0
        for row in range(0, n_rows, n_rows // _ROWS_TO_FIND_DEFAULTS + 1):
            seen[states[column, row]] += 1
        commonest = 0
        for state in range(bitsets.n_states[column]):
            if seen[state] > seen[commonest]:
                commonest = state
        default[column] = commonest

    n_set = 0
    n_words = len(bitsets.bits)
    for first_word in range(0, n_words, 32):  # In tiles, so that the writes stay in cache.
        for column in range(n_columns):
            cells = states[column]
            for place in range(bitsets.n_states[column] + bitsets.has_missing):
                state = place if place < bitsets.n_states[column] else MISSING
                if state == bitsets.default[column]:
                    continue
                bitset = bitset_of(bitsets, column, state)
                for word in range(first_word, min(first_word + 32, n_words)):
                    bits = np.uint64(0)
                    if 64 * word + 64 <= n_rows:
                        bits = match_64_bytes(cells, 64 * word, state)
                    else:
                        for row in range(64 * word, n_rows):
                            bits |= np.uint64(cells[row] == state) << np.uint64(row & 63)
                    words[word, bitset] = bits
                    n_set += count_bits(bits)
    return n_set


@kernel
def _fill_lists(
    words: Matrix[np.uint64],
    n_columns: int,
    list_start: Mutable[Vector[int]],
    listed: Mutable[Vector[np.uint32]],
) -> None:
    n_words, n_bitsets = words.shape
    n_rows = len(list_start) - 1
    of_row = np.empty((64, n_columns), np.uint32)
    length = np.empty(64, np.int64)
    for word in range(n_words):
        for bit in range(64):
            length[bit] = 0
        for bitset in range(n_bitsets):
            bits = words[word, bitset]
            while bits:
                bit = lowest_bit(bits)
                bits = without_lowest_bit(bits)
                of_row[bit, length[bit]] = bitset
                length[bit] += 1
        for bit in range(min(64, n_rows - 64 * word)):
            start = list_start[64 * word + bit]
            for place in range(length[bit]):
                listed[start + place] = of_row[bit, place]
            list_start[64 * word + bit + 1] = start + length[bit]


@kernel
def _group_by_weight(
    weights: Matrix[float],
    present: Mutable[Matrix[np.uint64]],
    n_groups: Mutable[Matrix[int]],
    group_rows: Mutable[Array3D[np.uint64]],
    group_weight: Mutable[Array3D[float]],
) -> None:
    """Write the fields of `Weightings` that have these names."""
    for set_index in range(len(weights)):
        for word in range(present.shape[1]):
            word_weights = weights[set_index][64 * word : 64 * word + 64]
            ungrouped = np.uint64(0)
            for bit in range(len(word_weights)):
                ungrouped |= np.uint64(word_weights[bit] > 0) << np.uint64(bit)
            present[set_index, word] = ungrouped
            group = 0
            while ungrouped and group < _MAX_GROUPS:
                weight = word_weights[lowest_bit(ungrouped)]
                members = np.uint64(0)
                for bit in range(len(word_weights)):
                    members |= np.uint64(word_weights[bit] == weight) << np.uint64(bit)
                group_rows[set_index, word, group] = members
                group_weight[set_index, word, group] = weight
                ungrouped &= ~members
                group += 1
            n_groups[set_index, word] = 0 if ungrouped else group


@kernel
def _add_totals(bitsets: BitSets, weightings: Weightings, totals: Mutable[Matrix[float]]) -> None:
    """Add the weight of each bit set to `totals`, of shape (n_sets, n_bitsets)."""
    for set_index in range(len(totals)):
        add_counts(bitsets, weightings, set_index, -1, totals[set_index])
