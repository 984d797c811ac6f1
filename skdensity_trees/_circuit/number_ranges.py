"""Missing numbers that are known to lie in regions, under Gaussian factors.

This is the simulator of Geweke, Hajivassiliou and Keane, on quasi-random points as in Genz (1992).
A *path* takes the columns in turn. Each multiplies the path's weight by the probability of its
region, given the path so far, and then draws a number there. The mean weight is the probability of
all the regions. With one column there is nothing to draw, and it is exact.
"""

from functools import partial
from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri
from scipy.stats import qmc

from .._statistics.regions import Region
from .gaussian_factors import GaussianFactors
from .lanes import Cells
from .monotone_maps import images_of, positions_of

# The paths of one factor over all its rows, and the fewest and the most for a row.
_PATHS_IN_ALL, _PATHS_EACH = 2**13, (2**2, 2**11)
_PATHS_FOR_A_DRAW = 32
_CELLS_PER_BLOCK = 2**17


class _Side(NamedTuple):
    """One column's *options*: the spans of its region, and then the point masses in it."""

    place: int
    region: Region
    masses: np.ndarray  # positions
    images: np.ndarray  # (2, n_options) A point mass leaves the normal number free.
    chances: np.ndarray  # (n_options, n_factors) of an ordinary number, or of that mass


class Box:
    """The regions of some of the factors' columns, in rows that lack the same numbers."""

    def __init__(self, factors: GaussianFactors, regions: dict[int, Region], cells: Cells) -> None:
        places = np.flatnonzero(np.isin(factors.form.columns, list(regions)))
        self.maps = factors.form.maps
        own = [regions[column] for column in factors.form.columns[places].tolist()]
        self.sides = list(map(partial(_side_of, factors), places.tolist(), own, strict=True))
        self.means, variances = factors.infer(cells, places)  # (n_sides, n_rows, n_factors)
        self.slopes, self.deviations = np.empty(0), np.sqrt(variances[:, 0])
        if len(places) > 1:
            self.slopes, self.deviations = factors.regress_in_turn(cells, places)

    def probabilities(self) -> np.ndarray:
        """Shape (n_rows, n_factors). They are the same at each call."""
        n_sides, n_rows, n_factors = self.means.shape
        rng, points = np.random.default_rng(0), np.zeros((1, 1, 1))
        if n_sides > 1:
            n_paths = np.clip(_PATHS_IN_ALL // n_rows, *_PATHS_EACH)
            points = qmc.Sobol(n_sides, rng=rng).random_base2(int(np.log2(n_paths))).T[:, None]
        found = np.empty(n_rows * n_factors)
        for visits in self._blocks(len(found), points.shape[2]):
            uniforms = (points + rng.random((n_sides, len(visits), 1))) % 1
            found[visits] = self._follow(*np.divmod(visits, n_factors), uniforms[:-1])[0].mean(1)
        return found.reshape(n_rows, n_factors)

    def draw(self, rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        """Under a single factor, positions of shape (n_sides, n_rows): the best of a lottery."""
        n_sides, n_paths = len(self.sides), 1 if len(self.sides) == 1 else _PATHS_FOR_A_DRAW
        positions = np.empty((n_sides, len(rows)))
        for run in self._blocks(len(rows), n_paths):
            uniforms = rng.random((n_sides, len(run), n_paths))
            weights, options, images = self._follow(rows[run], np.zeros_like(run), uniforms)
            chosen = np.arange(len(run)), (weights / rng.exponential(size=weights.shape)).argmax(1)
            for line, side, option, image in zip(
                positions, self.sides, options, images, strict=True
            ):
                line[run] = self._positions(side, option[chosen], image[chosen])
        return positions

    def _blocks(self, n_visits: int, n_paths: int) -> list[np.ndarray]:
        n_cells = n_visits * n_paths * max(len(side.chances) for side in self.sides)
        return np.array_split(np.arange(n_visits), min(n_cells // _CELLS_PER_BLOCK + 1, n_visits))

    def _follow(
        self, rows: np.ndarray, factors: np.ndarray, uniforms: np.ndarray
    ) -> tuple[np.ndarray, list[np.ndarray], list[np.ndarray]]:
        """The paths' weights; and the options and images drawn in the sides that have `uniforms`.

        Each has shape (n_visits, n_paths).
        """
        means, weights = self.means[:, rows, factors, None], np.ones(uniforms.shape[1:])
        options, images = list[np.ndarray](), list[np.ndarray]()
        for number, side in enumerate(self.sides):
            mean, deviation = means[number], self.deviations[number, factors, None]
            for other, image in enumerate(images):
                mean = mean + self.slopes[number, other, factors, None] * (image - means[other])
            ends = (side.images[..., None, None] - mean) / deviation
            sign = np.where(ends[0] > 0, -1.0, 1.0)  # The lower tail keeps its precision.
            start, stop = ndtr(sign * ends)
            shares = np.abs(stop - start) * side.chances[:, factors, None]
            running = shares.cumsum(axis=0)
            weights = weights * running[-1]
            if number == len(uniforms):
                break
            target = uniforms[number] * running[-1]
            options.append(np.count_nonzero(running[:-1] <= target, axis=0))
            sign, start, stop, shares, running = (
                np.take_along_axis(each, options[-1][None], axis=0)[0]
                for each in (sign, start, stop, shares, running)
            )
            left = ((running - target) / np.maximum(shares, 1e-300)).clip(0, 1)
            quantiles = (stop + left * (start - stop)).clip(1e-300, 1 - 1e-16)
            images.append(mean + deviation * sign * ndtri(quantiles))
        return weights, options, images

    def _positions(self, side: _Side, options: np.ndarray, images: np.ndarray) -> np.ndarray:
        n_spans = len(side.region.lows)
        positions, ordinary = np.append(np.zeros(n_spans), side.masses)[options], options < n_spans
        found = positions_of(self.maps, side.place, images[ordinary])
        rounded = self.maps.rounded[side.place]
        positions[ordinary] = side.region.nearest(found, options[ordinary], rounded)
        return positions


def _side_of(factors: GaussianFactors, place: int, region: Region) -> _Side:
    form = factors.form
    outcomes = np.flatnonzero(form.outcome_places == place)
    masses = outcomes[:-1][region.holds(form.mass_positions[outcomes[:-1]])]
    ordinary = factors.log_chances[outcomes[-1]] if len(outcomes) else np.zeros(factors.n_factors)
    log_chances = np.vstack((np.tile(ordinary, (len(region.lows), 1)), factors.log_chances[masses]))
    of_spans = [images_of(form.maps, place, ends) for ends in region[:2]]
    images = np.hstack((of_spans, np.tile([[-np.inf], [np.inf]], len(masses))))
    return _Side(place, region, form.mass_positions[masses], images, np.exp(log_chances))
