"""Arithmetic on *lines*: arrays with one number for each of some rows.

Messages are passed in scaled probabilities, whose loops are the fastest. Where those would
underflow they are passed in logarithms, and so is the search for a most probable completion.
"""

import numpy as np

from .._runtime.compiling import formula, inlined, routine, summation
from .._statistics.instructions import log_of

SCALED, LOG_SUM, LOG_MAX = 0, 1, 2


@inlined
def line(array: np.ndarray, number: int, length: int) -> np.ndarray:
    return array[number * length : (number + 1) * length]


@formula
def fill(values: np.ndarray, value: float) -> None:
    for place in range(len(values)):
        values[place] = value


@formula
def one(semiring: int) -> float:
    return 1.0 if semiring == SCALED else 0.0


@formula
def zero(semiring: int) -> float:
    return 0.0 if semiring == SCALED else -np.inf


@formula
def multiply(product: np.ndarray, factor: np.ndarray, semiring: int) -> None:
    if semiring == SCALED:
        for row in range(len(product)):
            product[row] *= factor[row]
    else:
        for row in range(len(product)):
            product[row] += factor[row]


@routine
def multiply_gathered(
    product: np.ndarray,
    source: np.ndarray,
    first: np.ndarray,
    step: np.ndarray,
    cell: int,
    semiring: int,
) -> None:
    """`multiply`, where each row's factor lies at ``source[first + cell * step]``."""
    times = np.uint64(cell)
    if semiring == SCALED:
        for row in range(len(product)):
            product[row] *= source[first[row] + times * step[row]]
    else:
        for row in range(len(product)):
            product[row] += source[first[row] + times * step[row]]


@routine
def sum_products(
    totals: np.ndarray,
    table: np.ndarray,
    heads: np.ndarray,
    cells: np.ndarray,
    lines: np.ndarray,
    n_states: int,
    semiring: int,
) -> None:
    """For each head, set a line of `totals` to Σ_state table[head + cell + state] × lines[state].

    Each row has its own cell, unless there are none: then it is 0 for all, as in a matrix product.
    `lines` serves every head, or else has a run of `n_states` for each.
    """
    n_rows = len(totals) // len(heads)
    shared = len(lines) == n_states * n_rows
    if semiring == SCALED and n_states == 1 and shared:
        done = _look_up_by_fours(totals, table, heads, cells, lines)
    else:
        done = 0
    fill(totals[done * n_rows :], zero(semiring))
    for number in range(done, len(heads)):
        total, entries = line(totals, number, n_rows), table[heads[number] :]
        own_lines = line(lines, 0 if shared else number, n_states * n_rows)
        first = 0
        if semiring == SCALED:
            first = _add_by_fours(total, entries, cells, own_lines, n_states)
        for state in range(first, n_states):
            _add_one(total, entries[state:], cells, line(own_lines, state, n_rows), semiring)


@formula
def _look_up_by_fours(
    totals: np.ndarray, table: np.ndarray, heads: np.ndarray, cells: np.ndarray, terms: np.ndarray
) -> int:
    """Four heads at a time spares loading each row's cell and term. Returns how many are done."""
    n_rows, n_done = len(cells), len(heads) // 4 * 4 if len(cells) else 0
    for k in range(0, n_done, 4):
        a, b = table[heads[k] :], table[heads[k + 1] :]
        c, d = table[heads[k + 2] :], table[heads[k + 3] :]
        to_a, to_b, to_c, to_d = _four_lines(totals, k, n_rows)
        for row in range(n_rows):
            cell, term = cells[row], terms[row]
            to_a[row], to_b[row] = a[cell] * term, b[cell] * term
            to_c[row], to_d[row] = c[cell] * term, d[cell] * term
    return n_done


@formula
def _add_by_fours(
    total: np.ndarray, table: np.ndarray, cells: np.ndarray, lines: np.ndarray, n_states: int
) -> int:
    """Four states at a time spares loading and storing the total. Returns how many are done."""
    n_done = n_states // 4 * 4
    for k in range(0, n_done, 4):
        of_a, of_b, of_c, of_d = _four_lines(lines, k, len(total))
        a, b, c, d = table[k:], table[k + 1 :], table[k + 2 :], table[k + 3 :]
        if len(cells):
            for row in range(len(total)):
                at = cells[row]
                total[row] += (
                    a[at] * of_a[row] + b[at] * of_b[row] + c[at] * of_c[row] + d[at] * of_d[row]
                )
        else:
            p, q, r, s = a[0], b[0], c[0], d[0]
            for row in range(len(total)):
                total[row] += p * of_a[row] + q * of_b[row] + r * of_c[row] + s * of_d[row]
    return n_done


@inlined
def _four_lines(array: np.ndarray, first: int, length: int) -> tuple[np.ndarray, ...]:
    rest = array[first * length :]
    return rest, rest[length:], rest[2 * length :], rest[3 * length :]


@formula
def _add_one(
    total: np.ndarray, table: np.ndarray, cells: np.ndarray, terms: np.ndarray, semiring: int
) -> None:
    if semiring != SCALED:
        for row in range(len(total)):
            term = table[cells[row] if len(cells) else np.uint32(0)] + terms[row]
            larger, smaller = max(term, total[row]), min(term, total[row])
            if semiring == LOG_SUM and smaller > -np.inf:
                larger += np.log1p(np.exp(smaller - larger))
            total[row] = larger
    elif len(cells):
        for row in range(len(total)):
            total[row] += table[cells[row]] * terms[row]
    else:
        entry = table[0]
        for row in range(len(total)):
            total[row] += entry * terms[row]


@formula
def add(total: np.ndarray, terms: np.ndarray) -> None:
    """In plain probabilities, as is the next."""
    for row in range(len(terms)):
        total[row] += terms[row]


@formula
def add_scattered(
    totals: np.ndarray, first: np.ndarray, step: np.ndarray, cell: int, terms: np.ndarray
) -> None:
    for row in range(len(terms)):
        totals[first[row] + np.uint64(cell) * step[row]] += terms[row]


@formula
def add_logs(
    log_total: np.ndarray, rows: np.ndarray, values: np.ndarray, scratch: np.ndarray, semiring: int
) -> None:
    for row in range(len(rows)):  # Apart from the next loop, so that it runs in vectors.
        scratch[row] = log_of(values[row]) if semiring == SCALED else values[row]
    for row in range(len(rows)):
        log_total[rows[row]] += scratch[row]


@summation
def add_joint(
    totals: np.ndarray,
    table: np.ndarray,
    cells: np.ndarray,
    lines: np.ndarray,
    ratio: np.ndarray,
    counts: np.ndarray,
    semiring: int,
) -> None:
    """Add the probability ``table[cell + state] × lines[state] × ratio`` to each state's total.

    It is added to the cell's count too, if there are `counts`. `cells` is as in `sum_products`.
    """
    n_rows = len(ratio)
    for state in range(len(lines) // n_rows):
        total, terms = line(totals, state, n_rows), line(lines, state, n_rows)
        entries, own_counts = table[state:], counts[state:]
        if semiring == SCALED and len(cells) == 0:
            entry, count = entries[0], 0.0
            for row in range(n_rows):
                joint = entry * terms[row] * ratio[row]
                total[row] += joint
                count += joint
            if len(counts):
                own_counts[0] += count
            continue
        for row in range(n_rows):
            cell = cells[row] if len(cells) else np.uint32(0)
            if semiring == SCALED:
                joint = entries[cell] * terms[row] * ratio[row]
            else:
                joint = np.exp(entries[cell] + terms[row] + ratio[row])
            total[row] += joint
            if len(counts):
                own_counts[cell] += joint


@routine
def choose(
    table: np.ndarray, belief: np.ndarray, total: float, uniform: float, semiring: int
) -> int:
    """A state in proportion to table × belief, whose sum is `total`; under `LOG_MAX`, the best."""
    chosen = 0
    for state in range(len(table)):
        if semiring == LOG_MAX:
            if table[state] + belief[state] > table[chosen] + belief[chosen]:
                chosen = state
            continue
        if semiring == SCALED:
            probability = table[state] * belief[state] / total
        else:
            probability = np.exp(table[state] + belief[state] - total)
        if uniform >= 0 and probability > 0:
            chosen, uniform = state, uniform - probability
    return chosen


@routine
def divide(probabilities: np.ndarray, divisors: np.ndarray, semiring: int) -> None:
    """Turn plain probabilities into ratios in the semiring, with 0 / 0 = 0."""
    if semiring == SCALED:
        for row in range(len(divisors)):
            probabilities[row] = probabilities[row] / divisors[row] if divisors[row] > 0 else 0.0
    else:
        for row in range(len(divisors)):
            possible = divisors[row] > -np.inf
            probabilities[row] = log_of(probabilities[row]) - divisors[row] if possible else -np.inf


@routine
def rescale(
    lines: np.ndarray, rows: np.ndarray, scratch: np.ndarray, log_total: np.ndarray
) -> float:
    """Move each row's sum over the lines into `log_total`. Returns `least` of what is left."""
    n_rows, scales = len(rows), scratch[: len(rows)]
    fill(scales, 0.0)
    for number in range(len(lines) // n_rows):
        add(scales, line(lines, number, n_rows))
    add_logs(log_total, rows, scales, scratch[n_rows:], SCALED)
    for row in range(n_rows):
        scales[row] = 1 / scales[row] if scales[row] > 0 else 0.0
    for number in range(len(lines) // n_rows):
        multiply(line(lines, number, n_rows), scales, SCALED)
    return least(lines)


@routine
def least(probabilities: np.ndarray) -> float:
    """The smallest that is above 0, or 1. Compared as integers, which can be done in vectors."""
    bits = np.float64(1.0).view(np.int64)
    for place in range(len(probabilities)):
        own = np.float64(probabilities[place]).view(np.int64)
        bits = min(bits, own if own > 0 else bits)
    return np.int64(bits).view(np.float64)
