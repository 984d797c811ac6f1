"""The counts along the edges of trees."""

import numpy as np

from .._runtime.compiling import kernel, routine
from .._runtime.signatures import Matrix
from .bitsets import BitSets, Weightings, bitset_of, remainder
from .evidence import MISSING
from .graphs import Tree
from .instructions import count_bits, lowest_bit, without_lowest_bit

_NOT_STORED = np.empty((0, 0))
_FEW_STATES = 8


def count_edges(
    states: np.ndarray,
    bitsets: BitSets,
    weightings: Weightings,
    trees: Tree,
    pair_frequencies: np.ndarray = _NOT_STORED,
) -> np.ndarray:
    """Each column's table of counts, (parent's state, own state), end to end in the trees' order.

    There is one set of weights for each tree, or one for all. A row counts in the tables whose
    columns it has. The share of the weight in each two bit sets, if at hand, saves going through
    the rows.
    """
    orders = trees.order.reshape(-1, len(bitsets.n_states))
    parents = trees.parent.reshape(orders.shape)
    return _count_edges(states, bitsets, weightings, pair_frequencies, orders, parents)


@kernel
def _count_edges(
    states: Matrix[np.uint8],
    bitsets: BitSets,
    weightings: Weightings,
    pair_frequencies: Matrix[float],
    orders: Matrix[int],
    parents: Matrix[int],
) -> np.ndarray:
    n_states, size = bitsets.n_states, 0
    for tree_parents in parents:
        for column, parent in enumerate(tree_parents):
            size += n_states[column] * (1 if parent < 0 else n_states[parent])
    counts, by_parent, start = np.empty(size), np.empty(256), 0
    for tree, order in enumerate(orders):
        number = tree % len(weightings.totals)
        # Bits count quickly if the weights are few, and so are the parent's bit sets.
        has_few_weights = True
        for word, present in enumerate(weightings.present[number]):
            has_few_weights &= weightings.n_groups[number, word] > 0 or present == 0
        for column in order:
            parent, width = parents[tree, column], n_states[column]
            height = 1 if parent < 0 else n_states[parent]
            table, start = counts[start : start + height * width], start + height * width
            if parent < 0:
                _count_states(bitsets, weightings, number, column, table)
                continue
            of_default = table[bitsets.default[column] :: width]
            _count_states(bitsets, weightings, number, parent, by_parent)
            for above in range(height):
                of_default[above] = by_parent[above]
            for place in range(width + bitsets.has_missing):
                if place == bitsets.default[column]:
                    continue
                bitset = bitset_of(bitsets, column, place if place < width else MISSING)
                if len(pair_frequencies) or (has_few_weights and height <= _FEW_STATES):
                    _split_by_bitsets(
                        bitsets, weightings, number, pair_frequencies, bitset, parent, by_parent
                    )
                else:
                    for above in range(height):
                        by_parent[above] = 0.0
                    _split_by_rows(bitsets, weightings, number, bitset, states[parent], by_parent)
                for above in range(height):
                    if place < width:
                        table[above * width + place] = by_parent[above]
                    of_default[above] -= by_parent[above]
            for cell in range(len(table)):
                table[cell] = remainder(table[cell], weightings.totals[number])
    return counts


@routine
def _count_states(
    bitsets: BitSets, weightings: Weightings, number: int, column: int, counts: np.ndarray
) -> None:
    bitset_totals, rest = weightings.bitset_totals[number], weightings.totals[number]
    if bitsets.has_missing:
        rest -= bitset_totals[bitsets.layer_start[-1] + bitsets.rank[column]]
    for state in range(bitsets.n_states[column]):
        if state != bitsets.default[column]:
            counts[state] = bitset_totals[bitset_of(bitsets, column, state)]
            rest -= counts[state]
    counts[bitsets.default[column]] = remainder(rest, weightings.totals[number])


@routine
def _split_by_bitsets(
    bitsets: BitSets,
    weightings: Weightings,
    number: int,
    pair_frequencies: np.ndarray,
    bitset: int,
    column: int,
    counts: np.ndarray,
) -> None:
    """Divide the weight of a bit set among the states of a column."""
    rest = weightings.bitset_totals[number, bitset]
    for place in range(bitsets.n_states[column] + bitsets.has_missing):
        if place == bitsets.default[column]:
            continue
        other = bitset_of(bitsets, column, place if place < bitsets.n_states[column] else MISSING)
        shared = 0.0
        if len(pair_frequencies):
            shared = pair_frequencies[bitset, other] * weightings.totals[number]
        else:
            for word in range(len(bitsets.bits)):
                both = bitsets.bits[word, bitset] & bitsets.bits[word, other]
                for group in range(weightings.n_groups[number, word]):
                    members = both & weightings.group_rows[number, word, group]
                    shared += count_bits(members) * weightings.group_weight[number, word, group]
        counts[place] = shared
        rest -= shared
    counts[bitsets.default[column]] = rest


@routine
def _split_by_rows(
    bitsets: BitSets,
    weightings: Weightings,
    number: int,
    bitset: int,
    cells: np.ndarray,
    counts: np.ndarray,
) -> None:
    weights = weightings.weights[number]
    for word, present in enumerate(weightings.present[number]):
        chosen = present & bitsets.bits[word, bitset]
        while chosen:
            row = np.uint64(64 * word + lowest_bit(chosen))
            chosen = without_lowest_bit(chosen)
            counts[cells[row]] += weights[row]
