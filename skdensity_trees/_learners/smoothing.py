"""Hierarchical Dirichlet smoothing: each table is drawn toward the table with one parent fewer.

With counts n, and θ₋ the estimate without the last parent (`make_base_measure` if none),

    θ(x | u) ∝ n(u, x) + w b(u, x) + α g(x | u),        g(x | u) ∝ r(u, x) θ₋(x | u).

This is the back-off of language models (MacKay and Peto, 1995), with two additions. b counts rows
that a branch borrows from outside. And r is a likelihood ratio that improves the guess. Among
labels it is a power of the effect that the last parent has in the borrowed rows, times a power of

    (counts in the cells near (u, x) + ε) / (what θ₋ expects of them + ε),

where near cells differ only in the earlier parents. Where states are bins, r is that fraction
alone, and near cells are those in neighbouring bins.

Each table has its own strength α and prior weight w: a posterior mean over a grid, from the
likelihood of its units, each left out in turn, and a prior that is fitted to all the tables.
Leaving out is exact where r is 1; elsewhere g keeps the normaliser that it has with all the units.
"""

import itertools
from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables, cells_of, family_of
from .._runtime.compiling import formula, kernel, routine
from .._runtime.signatures import Array3D, Matrix, Mutable, Vector
from .._statistics.instructions import vector_log
from .._statistics.probabilities import fit_mixture_weights, normalize_joint
from .._statistics.rows import Rows
from . import defaults
from .branches import Branch


class Smoothing(NamedTuple):
    """The values to choose among. None leaves them to `defaults`."""

    strengths: tuple[float, ...] | None = None
    prior_weights: tuple[float, ...] | None = None

    @property
    def is_off(self) -> bool:
        return self.strengths == (0,)


class _Counts(NamedTuple):
    """The first four are laid out as the tables are."""

    own: Vector[float]
    squares: Vector[float]  # as from `count_squares`
    borrowed: Vector[float]
    scored: Vector[float]  # those whose log-likelihood is the score
    borrowed_weight: float  # of one row, on average; 0 if there are none
    base_measure: Matrix[float]  # (n_columns, most states) 0 for a disallowed state
    n_bins: Vector[int]  # (n_columns,)


class _Ratios(NamedTuple):
    nearness: float
    near_prior: float  # ε
    transfer: float  # the power
    outside_strength: float  # α among the borrowed rows
    effect_prior: float  # These three are `SHARED_EFFECT`.
    effect_power: float
    effect_strength: float


class _Levels(NamedTuple):
    """One family's tables end to end: the base measure, then with no parent, one, and so on."""

    start: Vector[int]  # (n_levels + 1,)
    smaller: Vector[int]  # at each line's first cell: that of its line one level down
    own: Vector[float]
    left_out: Vector[float]  # the weight of one unit of each cell
    borrowed: Vector[float]
    ratio: Vector[float]  # r
    estimate: Vector[float]
    estimate_without: Vector[float]  # with one unit of that very cell left out
    near: Vector[float]  # the counts in and around each cell
    near_expected: Vector[float]
    scratch: Vector[float]


def fit_tables(
    tables: Tables, branch: Branch, smoothing: Smoothing
) -> tuple[np.ndarray, np.ndarray]:
    """The counts and the pseudo-counts. Only the states that the branch allows get any."""
    counts, settings = _count_and_tune(tables, branch, smoothing)
    pseudo_counts = np.empty(len(counts.own))
    _smooth(tables, counts, settings, pseudo_counts)
    if smoothing.is_off:
        lengths = tables.line_lengths()
        has_rows = np.add.reduceat(counts.own, np.cumsum(lengths) - lengths) > 0
        pseudo_counts[np.repeat(has_rows, lengths)] = 0.0
    return counts.own, pseudo_counts


def validation_scores(tables: Tables, branch: Branch, smoothing: Smoothing) -> np.ndarray:
    """The log-likelihood that each table gives the branch's validation units, each left out."""
    counts, settings = _count_and_tune(tables, branch, smoothing)
    chosen = np.flatnonzero(branch.validation)
    scored = tables.count_rows(branch.rows.states.take(chosen, axis=1), branch.validation[chosen])
    [scores] = _smooth(tables, counts._replace(scored=scored), settings, np.empty(0))
    return scores


def smoothing_for_trees(rows: Rows) -> Smoothing:
    """Strengths that allow for an edge having been chosen by luck.

    The luck grows with the columns to choose from, and with the cells for each row.
    """
    luck = defaults.SELECTION_LUCK * np.log(rows.n_columns) * rows.n_states.mean() ** 2 / rows.total
    return Smoothing(tuple(strength + luck for strength in defaults.STRENGTHS))


def count_squares(tables: Tables, rows: Rows, n_rows: int, counts: np.ndarray) -> np.ndarray:
    """Σ weight² over the units in each cell, given the `counts` of the first `n_rows` rows.

    Divided by its count, it is the weight that leaving out one unit takes from a cell.
    """
    if rows.unit_weights is None:
        return counts
    unit_weights = rows.unit_weights[:n_rows]
    lightest = unit_weights.min()
    heavier = np.flatnonzero(unit_weights > lightest)  # Often few, and only they need counting.
    excess = rows.weights[heavier] * (unit_weights[heavier] - lightest)
    return lightest * counts + tables.count_rows(rows.states.take(heavier, axis=1), excess)


@formula
def left_out_weight(count: float, square: float) -> float:
    """The weight of one unit in a cell with this count and this entry of `count_squares`."""
    return min(count, square / count) if count > 0 else 0.0


def _count_and_tune(
    tables: Tables, branch: Branch, smoothing: Smoothing
) -> tuple[_Counts, np.ndarray]:
    rows, n_own = branch.rows, branch.n_own
    own = tables.count_rows(rows.states, rows.weights[:n_own])
    counts = _Counts(
        own,
        count_squares(tables, rows, n_own, own),
        tables.count_rows(rows.states, rows.weights[n_own:], offset=n_own),
        own,
        rows.weights[n_own:].mean() if rows.n_rows > n_own else 0.0,
        branch.make_base_measure(),
        np.zeros_like(rows.n_states) if rows.n_bins is None else rows.n_bins,
    )
    # With no smoothing, a trace of it still fills the distributions that have no rows.
    strengths = np.maximum(smoothing.strengths or defaults.STRENGTHS, 1e-9)
    weights = smoothing.prior_weights or defaults.PRIOR_WEIGHTS if rows.n_rows > n_own else [1.0]
    grid = np.array(list(itertools.product(strengths, weights)))
    settings = np.repeat(grid[:, None], len(tables.own_columns()), axis=1)
    if len(grid) == 1:
        return counts, settings
    scores = _smooth(tables, counts, settings, np.empty(0))
    prior = fit_mixture_weights(scores, np.ones(scores.shape[1]), *defaults.GRID_PRIOR)
    posterior, _ = normalize_joint(scores, prior)
    return counts, np.exp(np.einsum("gf,gs->fs", posterior, np.log(grid), order="C"))[None]


def _smooth(
    tables: Tables, counts: _Counts, settings: np.ndarray, pseudo_counts: np.ndarray
) -> np.ndarray:
    """Each table's score under each setting. Fills in `pseudo_counts`, unless that is empty.

    `settings` has shape (n_settings, n_factors, 2): a strength and a prior weight.
    """
    n_levels = defaults.MAX_PARENTS + 2
    size = n_levels * tables.table_sizes().max()
    levels = _Levels(np.empty(n_levels + 1, int), np.empty(size, int), *np.empty((9, size)))
    ratios = _Ratios(
        defaults.NEARNESS,
        defaults.NEAR_PRIOR,
        defaults.TRANSFER,
        defaults.OUTSIDE_STRENGTH,
        *defaults.SHARED_EFFECT,
    )
    scores = np.empty(settings.shape[:2])
    _smooth_tables(tables, counts, ratios, settings, levels, pseudo_counts, scores)
    return scores


@kernel
def _smooth_tables(
    tables: Tables,
    counts: _Counts,
    ratios: _Ratios,
    settings: Array3D[float],
    levels: Mutable[_Levels],
    pseudo_counts: Mutable[Vector[float]],
    scores: Mutable[Matrix[float]],
) -> None:
    for factor in range(settings.shape[1]):
        family, scored = family_of(tables, factor), cells_of(tables, factor, counts.scored)
        _count_levels(tables, factor, counts, levels)
        most_bins = 0
        for column in family:
            most_bins = max(most_bins, counts.n_bins[column])
        if most_bins > 1:
            _compare_neighbours(tables.n_states, counts.n_bins, family, ratios, levels)
        else:
            if counts.borrowed_weight > 0:
                _compare_outside(len(family), counts.borrowed_weight, ratios, levels)
            if len(family) > 2 and ratios.effect_power:
                _compare_lines(tables.n_states, family, ratios, levels)
        wanted = cells_of(tables, factor, pseudo_counts)
        left_out = levels.estimate_without[levels.start[len(family)] :]
        for setting in range(len(settings)):
            strength, prior_weight = settings[setting, factor]
            _estimate(len(family), strength, prior_weight, levels, wanted)
            score = 0.0
            for cell in range(len(scored)):
                if scored[cell] > 0:
                    score += scored[cell] * vector_log(max(left_out[cell], 1e-300))
            scores[setting, factor] = score


@routine
def _count_levels(tables: Tables, factor: int, counts: _Counts, levels: _Levels) -> None:
    """Lay out a family's levels, and sum its counts down through them."""
    family, start = family_of(tables, factor), levels.start
    width, base_measure = tables.n_states[family[-1]], counts.base_measure[family[-1]]
    start[0], start[1] = 0, width
    for level in range(1, len(family) + 1):
        n_merged, head = tables.n_states[family[level - 2]] if level > 1 else 1, start[level]
        for smaller in range(start[level - 1], start[level], width):
            for _ in range(n_merged):
                levels.smaller[head] = smaller
                head += width
        start[level + 1] = head
    top, end = start[len(family)], start[len(family) + 1]
    for cell in range(top):
        levels.own[cell] = levels.left_out[cell] = levels.borrowed[cell] = 0.0
    for state in range(width):
        levels.estimate[state] = levels.estimate_without[state] = base_measure[state]
    shift = tables.table_start[factor] - top
    for head in range(end - width, 0, -width):
        for state in range(width):
            cell, smaller = head + state, levels.smaller[head] + state
            if head >= top:
                levels.own[cell] = counts.own[shift + cell]
                levels.left_out[cell] = counts.squares[shift + cell]
                levels.borrowed[cell] = counts.borrowed[shift + cell] * (base_measure[state] > 0)
            levels.own[smaller] += levels.own[cell]
            levels.left_out[smaller] += levels.left_out[cell]
            levels.borrowed[smaller] += levels.borrowed[cell]
    for cell in range(end):
        levels.left_out[cell] = left_out_weight(levels.own[cell], levels.left_out[cell])
        levels.ratio[cell] = 1.0


@routine
def _compare_outside(n_members: int, row_weight: float, ratios: _Ratios, levels: _Levels) -> None:
    width, outside = levels.start[1], levels.scratch
    for state in range(width):
        outside[state] = 1 / width
    for head in range(width, levels.start[n_members + 1], width):
        pull = row_weight * (1.0 if head == width else ratios.outside_strength)
        weight = _sum(levels.borrowed, head, width)
        for state in range(width):
            cell, guess = head + state, outside[levels.smaller[head] + state]
            outside[cell] = (levels.borrowed[cell] + pull * guess) / (weight + pull)
            if head > width and weight > 0:
                levels.ratio[cell] = (outside[cell] / guess) ** ratios.transfer


@routine
def _compare_lines(
    n_states: np.ndarray, family: np.ndarray, ratios: _Ratios, levels: _Levels
) -> None:
    """Multiply in the effect that the last parent's state has in the other lines."""
    width, rough, expected = levels.start[1], levels.estimate, levels.estimate_without
    seen, foreseen = levels.near, levels.near_expected
    for level in range(1, len(family) + 1):
        start, stop = levels.start[level], levels.start[level + 1]
        period = width * n_states[family[level - 2]] if level > 1 else width
        for place in range(period):
            seen[place] = foreseen[place] = 0.0
        for first in range(start, stop, period):
            for place in range(0, period, width):
                head = first + place
                _guess(levels, head, _sum(levels.own, head, width), expected)
                for state in range(width):
                    seen[place + state] += levels.own[head + state]
                    foreseen[place + state] += expected[head + state]
        for first in range(start, stop, period):
            for place in range(period):
                cell = first + place
                above = max(seen[place] - levels.own[cell], 0.0) + ratios.effect_prior
                below = max(foreseen[place] - expected[cell], 0.0) + ratios.effect_prior
                levels.ratio[cell] *= (above / below) ** ratios.effect_power
        for head in range(start, stop, width):
            pull = ratios.effect_strength if level > 1 else 1.0
            _guess(levels, head, pull, rough)
            total = _sum(levels.own, head, width) + pull
            for cell in range(head, head + width):
                rough[cell] = (rough[cell] + levels.own[cell]) / total


@formula
def _guess(levels: _Levels, head: int, weight: float, found: np.ndarray) -> None:
    """Spread a weight over a line as g does."""
    width, smaller = levels.start[1], levels.smaller[head]
    for state in range(width):
        found[head + state] = levels.ratio[head + state] * levels.estimate[smaller + state]
    scale = weight / _sum(found, head, width)
    for state in range(width):
        found[head + state] *= scale


@routine
def _compare_neighbours(
    n_states: np.ndarray,
    n_bins: np.ndarray,
    family: np.ndarray,
    ratios: _Ratios,
    levels: _Levels,
) -> None:
    width, expected = levels.start[1], levels.estimate_without
    for level in range(1, len(family) + 1):
        start, stop = levels.start[level], levels.start[level + 1]
        for head in range(start, stop, width):
            smaller = levels.estimate[levels.smaller[head] :]
            scale = _sum(levels.own, head, width) / _sum(smaller, 0, width)
            for state in range(width):
                levels.near[head + state] = levels.own[head + state]
                levels.near_expected[head + state] = expected[head + state] = scale * smaller[state]

        stride = 1
        for axis in range(level - 1, -1, -1):
            column = family[-1] if axis == level - 1 else family[axis]
            for corner in range(start, stop, stride * n_states[column]):
                for first in range(corner, corner + stride if n_bins[column] > 1 else corner):
                    for cells in (levels.near[first:], levels.near_expected[first:]):
                        _blur(cells, stride, n_bins[column], ratios.nearness, levels.scratch)
            stride *= n_states[column]

        for head in range(start, stop, width):
            smaller = levels.estimate[levels.smaller[head] :]
            for cell in range(head, head + width):
                # Without the cell itself, so that leaving out one of its units changes nothing.
                seen = max(levels.near[cell] - levels.own[cell], 0.0)
                foreseen = max(levels.near_expected[cell] - expected[cell], 0.0)
                levels.ratio[cell] = (seen + ratios.near_prior) / (foreseen + ratios.near_prior)
                levels.estimate[cell] = levels.ratio[cell] * smaller[cell - head]
            # A rough estimate, from which the next level's expected counts follow.
            scale = ratios.near_prior / _sum(levels.estimate, head, width)
            total = ratios.near_prior + _sum(levels.own, head, width)
            for cell in range(head, head + width):
                levels.estimate[cell] = (levels.own[cell] + scale * levels.estimate[cell]) / total


@formula
def _sum(cells: np.ndarray, start: int, n_cells: int) -> float:
    total = 0.0
    for cell in range(start, start + n_cells):
        total += cells[cell]
    return total


@routine
def _blur(cells: np.ndarray, stride: int, n_bins: int, nearness: float, before: np.ndarray) -> None:
    """Add to each of `n_bins` evenly spaced cells the others, less for each bin between."""
    running = 0.0
    for place in range(n_bins):
        before[place] = running
        running = nearness * (running + cells[place * stride])
    running = 0.0
    for place in range(n_bins - 1, -1, -1):
        own = cells[place * stride]
        cells[place * stride] += before[place] + running
        running = nearness * (running + own)


@routine
def _estimate(
    n_members: int, strength: float, prior_weight: float, levels: _Levels, pseudo_counts: np.ndarray
) -> None:
    """Estimate each level from the one before. With no `pseudo_counts`, skip empty lines."""
    width, top = levels.start[1], levels.start[n_members]
    for head in range(width, levels.start[n_members + 1], width):
        if not len(pseudo_counts) and _sum(levels.own, head, width) == 0:
            continue
        # The base measure is a poor guess, and gets no more than Jeffreys's half a row a state.
        pull = min(strength, width / 2) if head == width else strength
        smaller, total, guess_total = levels.smaller[head], pull, 0.0
        for state in range(width):
            total += levels.own[head + state] + prior_weight * levels.borrowed[head + state]
            guess_total += levels.ratio[head + state] * levels.estimate[smaller + state]
        for state in range(width):
            cell, scale = head + state, pull * levels.ratio[head + state] / guess_total
            borrowed, left_out = prior_weight * levels.borrowed[cell], levels.left_out[cell]
            count, guess = levels.own[cell] + borrowed, scale * levels.estimate[smaller + state]
            levels.estimate[cell] = (count + guess) / total
            without = count - left_out + scale * levels.estimate_without[smaller + state]
            levels.estimate_without[cell] = without / (total - left_out)
            if head >= top and len(pseudo_counts):
                pseudo_counts[cell - top] = borrowed + guess
