"""Learning `Numbers`: the bins of a column, and the shape of its distribution within them.

Nothing that is stored is a single row's value: see `disclosure`. A few isolated values beyond an
empty gap get no piece of their own, and only add their weight to the tail in which they lie.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._statistics.cell_numbers import locate
from .._statistics.disclosure import (
    MIN_OBSERVATIONS,
    choose_end_lattice,
    floor_to_power_of_two,
    round_between,
    round_outward,
)
from .._statistics.number_line import TAIL_POWER
from .codec import Tally, log_shares
from .grid import Grid
from .numbers import Numbers

_BINS_PER_CUBE_ROOT = 1.5
_MAX_AUTO_BINS = 40
# How far bins lean from equal frequencies toward the arcsine law, which is finer in the tails.
_TAIL_FOCUS = 0.5
_PIECES_PER_CUBE_ROOT = 1.5
# A gap is empty if it is this many times the spacing of the values on one side, plus log(values).
_EMPTY_GAP, _GAP_WINDOW = 12.0, 8
# A value gets a bin if it has this share of the weight, and this many times its neighbours'.
_HEAVY_SHARE, _HEAVY_RATIO = 0.02, 8.0
# It needs a tenth of the rows too, within these limits: small bins would draw chance edges.
_HEAVY_UNITS = (MIN_OBSERVATIONS, 15)
# A value that is seen this often keeps its own frequency, whatever its neighbours' is.
_OFTEN = 25.0
# Rows' worth for a stretch where none fell, and for a tail beside a value seen once.
_EMPTY_MASS, _TAIL_MASS = 0.2, 0.5
# The scale of a tail that holds isolated values, in the distance that it has to cover.
_ISOLATED_REACH = 2.0
# With fewer distinct values, an end is often dense by chance.
_MIN_VALUES_FOR_DENSE_END = 100
_OUTWARD = np.array([[-1.0], [1.0]])


class _Line(NamedTuple):
    """A column's distinct positions, ascending."""

    positions: np.ndarray
    weights: np.ndarray
    units: np.ndarray
    cell: float  # the width of a value: 1 if the column was rounded, and otherwise 0

    def between(self, cuts: np.ndarray) -> np.ndarray:
        """Return an edge near the middle of each marked gap."""
        return round_between(self.positions[:-1][cuts], self.positions[1:][cuts], self.cell > 0)

    def take(self, mask: np.ndarray) -> _Line:
        return _Line(self.positions[mask], self.weights[mask], self.units[mask], self.cell)


class _Ends(NamedTuple):
    """The lower and upper ends of the runs of values between empty gaps: shape (2, n_runs)."""

    places: np.ndarray
    edges: np.ndarray
    spacing: np.ndarray  # of the values there, roughly


def fit_numbers(
    tally: Tally,
    grid: Grid,
    n_bins: int | None,
    kind: str,
    most: int,
    min_count: float = MIN_OBSERVATIONS,
) -> Numbers:
    """At most `most` states, of which `n_bins` are asked for. A point mass needs `min_count`."""
    grid = _center_grid(grid, tally)
    positions = grid.positions(tally.values)
    starts = np.flatnonzero(np.append(True, positions[1:] > positions[:-1]))
    weights, units = (np.add.reduceat(each, starts) for each in (tally.weights, tally.units))
    full_line = _Line(positions[starts], weights, units, float(grid.rounded))
    is_isolated, empty = _find_isolated_values(full_line)
    line = full_line.take(~is_isolated)
    values = tally.values[np.lexsort((-tally.weights, positions))[starts]][~is_isolated]

    bin_cuts = _cut_bins(line, empty, n_bins, most)
    cuts = bin_cuts | empty | _cut_pieces(line.weights, bin_cuts | empty)
    own_weights = _own_weights(line, cuts, min_count)
    repeated = own_weights > 0
    background = line.weights - own_weights
    if repeated.any():  # What is left has a shape of its own.
        cuts = bin_cuts | empty | _cut_pieces(background, bin_cuts | empty)
    is_common = line.units >= min_count
    ends = _find_ends(line, empty, is_common)

    # Stretches are flat or tails. The repeated values then cut them into pieces.
    stretches = np.unique(np.concatenate(([-np.inf, np.inf], line.between(cuts), *ends.edges)))
    points = line.positions[repeated]
    edges = np.unique(np.concatenate((stretches, points - line.cell / 2, points + line.cell / 2)))
    edges = np.sort(np.concatenate((edges, points[points + line.cell / 2 == points])))
    piece_of_value = locate(edges, line.positions)
    mass = _flat_masses(edges, stretches, piece_of_value, background, repeated)
    mass[piece_of_value[repeated]] += own_weights[repeated]
    scales = _add_tails(edges, mass, line, ends, piece_of_value, full_line.take(is_isolated))

    bins = np.searchsorted(line.between(bin_cuts), edges[:-1], side="right")
    states = np.cumsum(np.append(0, np.diff(bins) > 0)).astype(np.uint8)  # Rounding may skip one.
    numbers = Numbers(
        kind,
        np.empty(0),
        grid,
        edges,
        states,
        log_shares(states, mass),
        scales,
        values[repeated],
        piece_of_value[repeated],
        _find_evident_bounds(line, ends, is_common).clip(
            *_find_natural_bounds(line, grid, tally.values)
        ),
    )
    return replace(numbers, categories=numbers.medians())


def _center_grid(grid: Grid, value_counts: Tally) -> Grid:
    """Move the origin to the mean of the central values, so that it is no row's value."""
    n_outer = max(len(value_counts.values) - MIN_OBSERVATIONS, 0) // 2
    positions = grid.positions(value_counts.values[n_outer : len(value_counts.values) - n_outer])
    center = positions.mean()
    # Even the mean would disclose so few observations, so it is rounded.
    if value_counts.units.sum() < MIN_OBSERVATIONS:
        center -= (grid.origin / grid.step + center) % floor_to_power_of_two(np.ptp(positions) + 1)
    return grid.move_origin(float(center))


def _find_isolated_values(line: _Line) -> tuple[np.ndarray, np.ndarray]:
    """Return the mask of the values in runs of too few observations, and the others' empty gaps."""
    run_of_value = np.append(0, np.cumsum(_empty_gaps(line.positions)))
    run_counts = np.bincount(run_of_value, line.units)
    if run_counts.max() < MIN_OBSERVATIONS:
        run_of_value[:] = 0
        run_counts[0] = MIN_OBSERVATIONS
    is_isolated = run_counts[run_of_value] < MIN_OBSERVATIONS
    return is_isolated, np.diff(run_of_value[~is_isolated]) > 0


def _empty_gaps(positions: np.ndarray) -> np.ndarray:
    """The gaps that values would have filled, had they gone on as on one side."""
    spacing = np.minimum(*_spacing_beside(positions, _GAP_WINDOW))
    return np.diff(positions) > (_EMPTY_GAP + np.log(len(positions))) * spacing


def _spacing_beside(positions: np.ndarray, window: int) -> tuple[np.ndarray, np.ndarray]:
    """The mean spacing before and after each gap; infinite where there is too little to tell."""
    n_before = np.minimum(np.arange(len(positions) - 1), window)
    padded = np.concatenate(
        (np.full(window, positions[0]), positions, np.full(window, positions[-1]))
    )
    before = (positions[:-1] - padded[: len(n_before)]) / np.maximum(n_before, 1)
    after = (padded[2 * window + 1 :] - positions[1:]) / np.maximum(n_before[::-1], 1)
    before[:3] = after[-3:] = np.inf
    return before, after


def _cut_bins(line: _Line, empty: np.ndarray, n_bins: int | None, most: int) -> np.ndarray:
    """Mark the gaps that part bins: around point masses, at wide gaps, and at quantiles."""
    positions, weights = line.positions, line.weights
    adjacent = np.diff(positions) <= line.cell
    beside = np.maximum(np.append(weights[1:] * adjacent, 0), np.append(0, weights[:-1] * adjacent))
    least = np.maximum(_HEAVY_RATIO * beside, _HEAVY_SHARE * weights.sum())
    fewest = np.clip(line.units.sum() / 10, *_HEAVY_UNITS)
    heavy = (weights >= least * (1 - 1e-9)) & (line.units >= fewest)
    light = np.where(heavy, 0.0, weights)
    n_light = n_bins or int(
        np.clip(round(_BINS_PER_CUBE_ROOT * light.sum() ** (1 / 3)), 2, _MAX_AUTO_BINS)
    )
    limit = min(n_bins or most, most)
    if len(positions) <= min(n_light, limit):
        return np.ones(len(positions) - 1, np.bool_)

    # How much each gap deserves a cut: by the weight of a point mass, or of the lighter side.
    urgency = np.maximum((weights * heavy)[1:], (weights * heavy)[:-1])
    if empty.any():
        window = max(_GAP_WINDOW, len(positions) // (2 * n_light))
        wide = np.diff(positions) > window * np.minimum(*_spacing_beside(positions, window))
        below = np.cumsum(line.units)[:-1]
        lighter = np.minimum(below, line.units.sum() - below)
        urgency = np.maximum(urgency, lighter * (empty & wide & (lighter >= 3)))
    cuts = np.zeros(len(urgency), np.bool_)
    n_urgent = min(int(np.count_nonzero(urgency)), n_light, limit - 1)
    if n_urgent:
        cuts[np.argsort(-urgency, kind="stable")[:n_urgent]] = True

    n_light = min(n_light, limit - n_urgent)
    even = np.arange(1, n_light) / n_light
    quantiles = even + _TAIL_FOCUS * (np.sin(even * np.pi / 2) ** 2 - even)
    return cuts | _cut_at(light, quantiles)


def _cut_pieces(weights: np.ndarray, cuts: np.ndarray) -> np.ndarray:
    """Equal parts between the cuts, and halves at the far ends, where skewed columns thin out."""
    total = weights.sum()
    n_pieces = max(1.0, _PIECES_PER_CUBE_ROOT * min(total, 1e7) ** (1 / 3))
    run = np.append(0, np.cumsum(cuts))
    totals = np.maximum(np.bincount(run, weights), 1e-300)
    n_parts = np.maximum(np.rint(totals / totals.sum() * n_pieces), 1)
    middles = np.cumsum(weights) - weights / 2 - (np.cumsum(totals) - totals)[run]
    part = np.floor((middles / totals[run]).clip(0, 1 - 1e-6) * n_parts[run] + 1e-9)
    outer = 0.5 ** np.arange(1, 20) * min(1 / n_pieces, totals[[0, -1]].max() / totals.sum())
    outer = outer[outer * total >= 4]
    return (part[1:] != part[:-1]) | _cut_at(weights, np.concatenate((outer, 1 - outer)))


def _cut_at(weights: np.ndarray, quantiles: np.ndarray) -> np.ndarray:
    """Mark the gap between values that lies nearest each quantile."""
    running = np.cumsum(weights)
    cuts = np.zeros(len(weights) + 1, np.bool_)
    cuts[np.searchsorted(running - weights / 2, quantiles * running[-1])] = True
    return cuts[1:-1]


def _own_weights(line: _Line, cuts: np.ndarray, min_count: float) -> np.ndarray:
    """The weight that each value keeps to itself, if it repeats more than its neighbourhood does.

    Where values are sparse, each gives up a share that leaves as much for new values as was seen
    only once, which is Good and Turing's estimate.
    """
    units = line.units
    if units.max() < min_count:
        return np.zeros(len(units))
    rate = np.zeros(len(units))  # of rows for each step, were there no repeated values
    if line.cell:
        piece = np.append(0, np.cumsum(cuts))
        bounds = np.concatenate(
            (line.positions[:1] - 0.5, line.between(cuts), line.positions[-1:] + 0.5)
        )
        n_steps = np.maximum(np.diff(bounds), 1.0)
        mean, filled = np.bincount(piece, units) / n_steps, np.bincount(piece) / n_steps
        by_filled = -np.log1p(-np.minimum(filled, 0.9))
        rate = np.where(filled < 0.9, np.minimum(mean, by_filled), mean)[piece]
    sparse = rate < 0.1
    discount = np.mean(units[sparse] < 2) if sparse.any() else 0.0
    needed = np.maximum(np.minimum(_OFTEN, 2 + rate + 3 * np.sqrt(rate)), min_count)
    return np.where(units >= needed, line.weights * (1 - sparse * discount / units), 0.0)


def _find_ends(line: _Line, empty: np.ndarray, is_common: np.ndarray) -> _Ends:
    """Close each run at a common value, or else at a lattice point beyond its outermost value."""
    positions = line.positions
    indices = np.array(
        [np.flatnonzero(np.append(True, empty)), np.flatnonzero(np.append(empty, True))]
    )
    gaps = np.concatenate(([np.inf], np.diff(positions)[empty], [np.inf]))
    spacing = choose_end_lattice(positions, indices)
    max_lattice = np.minimum(spacing, np.array([gaps[:-1], gaps[1:]]) / 4)
    rounded_ends = round_outward(positions[indices], floor_to_power_of_two(max_lattice))
    ends = np.where(is_common[indices], positions[indices], rounded_ends)
    return _Ends(indices, ends + _OUTWARD * line.cell / 2, spacing / 2)


def _flat_masses(
    edges: np.ndarray,
    stretches: np.ndarray,
    piece_of_value: np.ndarray,
    background: np.ndarray,
    repeated: np.ndarray,
) -> np.ndarray:
    """Each stretch's background, spread evenly over the pieces that repeated values leave free."""
    stretch = np.searchsorted(stretches, edges[:-1], side="right") - 1
    free = np.diff(edges)
    free[[0, -1]] = 1.0
    free[piece_of_value[repeated]] = 0.0
    totals = np.maximum(
        np.bincount(stretch[piece_of_value], background, len(stretches)), _EMPTY_MASS
    )
    mass = totals[stretch] * (free / np.maximum(np.bincount(stretch, free)[stretch], 1e-300))
    return np.maximum(mass, 1e-200)


def _add_tails(
    edges: np.ndarray,
    mass: np.ndarray,
    line: _Line,
    ends: _Ends,
    piece_of_value: np.ndarray,
    isolated: _Line,
) -> np.ndarray:
    """Set the mass of the piece beyond each end, and return the scale of every piece."""
    lower = np.searchsorted(edges, ends.edges[0], side="left") - 1
    upper = np.searchsorted(edges, ends.edges[1], side="right") - 1
    tails, inside = np.array([lower, upper]), piece_of_value[ends.places]
    # The more rows pile up at an end, the surer it is that the column stops there.
    tail_mass = _TAIL_MASS / line.units[ends.places] * min(1.0, line.weights.sum())
    piece_of_isolated = locate(edges, isolated.positions)
    tail_mass += np.bincount(piece_of_isolated, isolated.weights, len(mass))[tails]
    density = mass[inside] / np.maximum(np.diff(edges)[inside], 1.0)
    # A tail starts no higher than the data beside it.
    widths = TAIL_POWER * np.maximum(ends.spacing * _TAIL_MASS, tail_mass / density)
    # It spreads over its part of a gap that holds an isolated value. One value beyond all the
    # others may be a mistake, but two widen their tail to the range of the column.
    n_isolated = np.bincount(piece_of_isolated, minlength=len(mass))
    n_isolated[[0, -1]] -= 1
    reach = np.diff(edges).clip(max=edges[-2] - edges[1])
    widths = np.maximum(widths, np.where(n_isolated > 0, _ISOLATED_REACH * reach, 0.0)[tails])
    is_free = ~np.isin(tails, piece_of_value)  # Far out, rounding can swallow a margin.
    scales = np.zeros(len(mass))
    scales[tails[is_free]] = (_OUTWARD * widths)[is_free]
    mass[tails[is_free]] = tail_mass[is_free]
    return scales


def _find_natural_bounds(line: _Line, grid: Grid, values: np.ndarray) -> np.ndarray:
    """Return the positions of the nearest of -1, 0, 1 and 100 that no value passes."""
    low, high = line.positions[[0, -1]]
    constants = np.array([-1.0, 0.0, 1.0, 100.0])
    positions = (constants - float(grid.origin)) / float(grid.step)
    floor = positions[:2][constants[:2] <= values[0]].max(initial=-np.inf)
    ceiling = positions[1:][constants[1:] >= values[-1]].min(initial=np.inf)
    # Just inside, since a column that was never 0 may be one that cannot be.
    if grid.rounded:
        inner = np.array([np.floor(floor + 1e-6) + 1, np.ceil(ceiling - 1e-6) - 1])
    else:
        distances = np.array([low - floor, ceiling - high]).clip(1e-300, 4)
        inner = np.array([floor, ceiling]) - _OUTWARD[:, 0] * floor_to_power_of_two(distances / 4)
    return np.array([min(inner[0], low), max(inner[1], high)])


def _find_evident_bounds(line: _Line, ends: _Ends, is_common: np.ndarray) -> np.ndarray:
    """Return the positions of the outer ends that are common or dense, and otherwise infinity."""
    n_values = len(line.positions)
    spread = np.ptp(line.positions[[n_values // 4, -1 - n_values // 4]])
    is_dense = ends.spacing[[0, 1], [0, -1]] * n_values < 8 * spread
    is_dense &= n_values >= _MIN_VALUES_FOR_DENSE_END
    outermost = ends.edges[[0, 1], [0, -1]] - _OUTWARD[:, 0] * line.cell / 2
    return np.where(is_dense | is_common[[0, -1]], outermost, [-np.inf, np.inf])
