"""The monotone maps that a column may take.

A *smooth* map is straight, a shifted logarithm or an inverse hyperbolic sine. A *fine* map follows
the column's own distribution, and so keeps its spikes and gaps: either throughout, which gives
normal scores, or only over short distances, beyond which it agrees with a smooth map.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import expit, ndtri

from .._circuit.monotone_maps import OPEN_END, Maps
from .._statistics.disclosure import floor_to_power_of_two
from . import defaults
from .number_columns import NumberColumn

_N_KNOTS = 96  # of a bend, which then errs by less than a thousandth of the column's deviation
_SAMPLE_REACH = 3  # times the range of the values, beyond them
_SHARES_FOR_KNOTS = expit(np.linspace(-8, 8, 41))
_BLUR = np.hanning(23) / np.hanning(23).sum()  # Its deviation is 4 places.


class Bends(NamedTuple):
    """Smooth maps asinh((x - centre) / width). The first is so wide that it is straight."""

    column: NumberColumn
    centres: np.ndarray
    widths: np.ndarray
    value_range: np.ndarray  # (2,) of the ordinary values, rounded outward

    @classmethod
    def of(cls, column: NumberColumn) -> Bends:
        values, running = column.values, np.cumsum(column.weights)
        quartiles = np.array([0.25, 0.5, 0.75]) * running[-1] * (1 - 1e-9)
        lower, median, upper = values[np.searchsorted(running, quartiles)]
        spread = (upper - lower) or np.diff(values).min()
        value_range = column.round_range(values)
        low, high = value_range
        lattice = floor_to_power_of_two(spread / 8)
        median = (np.floor(median / lattice) + 0.5) * lattice
        # A logarithm that starts too near the least value would fit just that one.
        near, shifts = min(3, len(values) - 1), spread * np.array(defaults.LOG_SHIFTS)
        under = np.maximum(shifts, floor_to_power_of_two(values[near] - values[0] + 1))
        over = np.maximum(shifts[::3], floor_to_power_of_two(values[-1] - values[-1 - near] + 1))
        widths = np.maximum(spread * np.array(defaults.ASINH_WIDTHS), 1.0)
        centres = [median], low - under, high + over, np.full(len(widths), median)
        all_widths = [1e8 * (high - low)], under / 8, over / 8, widths
        return cls(column, np.concatenate(centres), np.concatenate(all_widths), value_range)

    def apply(self, positions: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The images, shape (n_maps, n_positions), and each map's mean log of its slope."""
        images = np.arcsinh((positions - self.centres[:, None]) / self.widths[:, None])
        return images, -np.log(self.widths) - np.log(np.cosh(images)).mean(axis=1)

    def make_map(self, number: int) -> Maps:
        centre, width = self.centres[number], self.widths[number]
        ends = self.value_range + np.array([-0.5, 0.5])
        low, high = np.arcsinh((ends - centre) / width)
        margin = (defaults.BEND_MARGIN if number else defaults.STRAIGHT_MARGIN) * (high - low)
        images = np.linspace(low - margin, high + margin, _N_KNOTS if number else 2)
        return _make_map(self.column, centre + width * np.sinh(images), images)


def fine_maps(column: NumberColumn, smooth: Maps) -> Iterator[Maps]:
    """Normal scores; then, if values repeat, the smooth map refined over short distances."""
    edges, below = _distribution(column)
    # More knots let the scores bend within a piece, and give a common value's cell its middle.
    shares = np.append((below[1:] + below[:-1]) / 2, _SHARES_FOR_KNOTS)
    knots = np.union1d(edges, np.interp(shares, below, edges))
    shares, outward = np.interp(knots, edges, below), np.array([-1.0, 1.0])
    low, high = knots[[0, -1]] + outward * max(1.0, 0.02 * (knots[-1] - knots[0]))

    def through(images: np.ndarray, reach: float) -> Maps:
        least, most = images[[0, -1]] + outward * reach
        return _make_map(column, np.hstack((low, knots, high)), np.hstack((least, images, most)))

    yield through(ndtri(shares), 0.3)
    if len(column.values) < defaults.DISTINCT_SHARE * column.weights.sum():
        images = np.interp(knots, smooth.knots, smooth.images)
        yield through(_blurred_quantiles(images, shares, defaults.FINE_DISTANCE), 0.1)


def _distribution(column: NumberColumn) -> tuple[np.ndarray, np.ndarray]:
    """Positions, and the share of the ordinary numbers below each, from the axis's pieces."""
    axis, edges = column.axis, column.axis.edges.copy()
    starts_at_mass = np.isin(edges[:-1] + 0.5 * axis.rounded, column.masses)
    in_state = np.exp(axis.log_shares) * ~(starts_at_mass & (np.diff(edges) <= axis.rounded))
    totals = np.bincount(axis.states, in_state)
    counts = np.bincount(axis.states_at(column.values), column.weights, len(totals))
    mass = in_state * ((counts + 0.2) / np.maximum(totals, 1e-300))[axis.states]
    if axis.of_labels:
        edges[[0, -1]], mass = (-0.5, len(mass) - 0.5), np.hstack((1e-3, mass, 1e-3))
    else:
        edges = edges[1:-1]
        for point in np.flatnonzero(np.diff(edges) == 0):  # It is scored as one step wide.
            room = np.diff(edges[max(point - 1, 0) : point + 3])
            edges[point : point + 2] += np.array([-1, 1]) * (room[room > 0] / 3).min(initial=0.5)
    return edges, (np.cumsum(mass)[:-1] / mass.sum()).clip(1e-9, 1 - 1e-9)


def _blurred_quantiles(points: np.ndarray, below: np.ndarray, deviation: float) -> np.ndarray:
    """The quantiles `below` of a distribution that has them at `points`, once it is blurred."""
    step, reach = deviation / 4, len(_BLUR) // 2
    cells = np.rint((points[1:] + points[:-1]) / (2 * step))
    grid = np.unique(np.unique(cells)[:, None] + np.arange(-reach - 1, reach + 1))
    mass = np.bincount(np.searchsorted(grid, cells), np.diff(below), len(grid))
    blurred = below[0] + np.cumsum(np.convolve(mass, _BLUR, "same"))
    return np.interp(below, blurred, (grid + 0.5) * step)


def _make_map(column: NumberColumn, knots: np.ndarray, images: np.ndarray) -> Maps:
    """The map through some points, less the point masses' cells, on a standard scale."""
    axis, masses = column.axis, column.positions[column.is_mass]
    if axis.of_labels:
        first, last = np.setdiff1d(np.arange(axis.bounds[1] + 1), masses)[[0, -1]]
        inner = np.arange(first, last + 0.25, 0.5)
        knots, images = inner, _flatten_masses(inner, np.interp(inner, knots, images), masses)
    elif axis.rounded and len(masses):
        # A mass beyond the knots gets a rising stretch outside it, from which the tail can start.
        more = np.union1d(knots, masses[:, None] + np.array([-1.5, -0.5, 0.5, 1.5]))
        slope = (images[-1] - images[0]) / (knots[-1] - knots[0])
        extended = np.interp(more, knots, images) + slope * (more - more.clip(*knots[[0, -1]]))
        knots, images = more, _flatten_masses(more, extended, masses)
    knots, images = _without_level_ends(knots, images)
    seen, weights = np.interp(column.values, knots, images), column.weights
    mean = seen @ weights / weights.sum()
    deviation = np.sqrt((seen - mean) ** 2 @ weights / weights.sum())
    images = (images - mean) / (deviation or images[-1] - images[0])
    if axis.of_labels:  # Nothing lies beyond the outermost labels, so they take the tails.
        knots = np.hstack((first - 0.5, knots, last + 0.5))
        images = np.hstack((images[0] - OPEN_END, images, images[-1] + OPEN_END))
    ends = column.round_range(column.positions)
    outward, n_rows = np.array([-1, 1]) * np.ptp(ends), max(column.counts.sum(), 2)
    limits = ends + outward * (defaults.LIMIT_MARGIN + 2 / n_rows)
    if axis.rounded:
        limits = axis.bounds + np.array([-0.5, 0.5]) if axis.of_labels else np.floor(limits) + 0.5
        limits[0] = min(limits[0], ends[0] - 0.5)
    # A broad component far out in a logarithmic tail would draw absurd numbers.
    bounds = axis.bounds.clip(*ends + _SAMPLE_REACH * outward)
    return Maps.of(knots, images, limits, axis._replace(bounds=bounds))


def _flatten_masses(knots: np.ndarray, images: np.ndarray, masses: np.ndarray) -> np.ndarray:
    """Return the `images` with no rise across the cell of any of the point `masses`."""
    rises = np.diff(images)
    rises[np.isin(np.floor(knots[:-1] + 0.5), masses)] = 0.0
    return np.append(0.0, np.cumsum(rises))


def _without_level_ends(knots: np.ndarray, images: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Rounding may have merged knots, and the tails go on at the slopes of the ends."""
    apart = np.append(True, np.diff(knots) > 0)
    knots, images = knots[apart], np.maximum.accumulate(images[apart])
    rising = np.flatnonzero(np.diff(images) > 1e-12 * (images[-1] - images[0]))
    return knots[rising[0] : rising[-1] + 2], images[rising[0] : rising[-1] + 2]
