"""Monotone maps from a column's positions to the scale on which it is normal.

A map is linear between its knots, and grows as a logarithm beyond them. A rounded position stands
for the *cell* between the images of the half steps beside it, which is how a map gives a common
value a large probability.

All that lies beyond a column's *limits* is one open cell, shared out by a tail that falls as
distance⁻². So a far outlier scores lower the further out it is, yet favours the same components as
a value just past the limit. Its children still see where it lies.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, kernel, routine
from .._runtime.signatures import Array3D, Matrix, Mutable, Vector
from .._statistics.cell_numbers import Axis
from .._statistics.instructions import log_of

OPEN_END = 40.0
"""The width of an open cell: deviations, beyond which a normal distribution has nothing."""
_TAIL_SCALE = 0.1  # of the distance between the limits


class Maps(NamedTuple):
    """One map for each of some columns, end to end."""

    start: Vector[int]  # (n_maps + 1,) into the next two
    knots: Vector[float]  # positions, ascending
    images: Vector[float]  # level only across a point mass, which the normal part must leave out
    rounded: Vector[bool]  # (n_maps,) whether samples are whole positions
    repeats: Vector[bool]  # (n_maps,) whether values may repeat, so that each stands for a cell
    limits: Matrix[float]  # (n_maps, 2) positions; halfway between steps if they are rounded
    bounds: Matrix[float]  # (n_maps, 2) the positions between which samples stay

    @classmethod
    def of(cls, knots: np.ndarray, images: np.ndarray, limits: np.ndarray, axis: Axis) -> Maps:
        start, flags = np.array([0, len(knots)]), np.array([[axis.rounded], [axis.repeats]])
        return cls(start, knots, images, flags[0], flags[1], limits[None], axis.bounds[None])

    @classmethod
    def join(cls, singles: Sequence[Maps]) -> Maps:
        _, *others = map(np.concatenate, zip(*singles, strict=True))
        return cls(np.cumsum([0, *(len(each.knots) for each in singles)]), *others)


class Mapped(NamedTuple):
    """Some rows on the normal scale. The first three have shape (n_rows, n_maps)."""

    centres: Matrix[float]  # NaN for a missing cell
    below: Matrix[float]  # how far each cell reaches from its centre; 0 unless values repeat
    above: Matrix[float]
    log_width: Vector[float]  # (n_rows,) summed over the cells: of each cell, or of a step there

    def within_cells(self) -> np.ndarray:
        """The variance in each cell, by its nearer end, as the other may be open."""
        return np.minimum(self.below, self.above) ** 2 / 3


def map_positions(maps: Maps, positions: np.ndarray, spans: np.ndarray | None = None) -> Mapped:
    """`positions` has shape (n_maps, n_rows), and `spans` is as in `CellNumbers`."""
    n_rows = positions.shape[1]
    centres, below, above = np.zeros((3, n_rows, len(positions)))
    mapped = Mapped(centres, below, above, np.zeros(n_rows))
    spans = np.empty((0, 0, 0)) if spans is None else np.ascontiguousarray(spans)
    _map_positions(maps, np.ascontiguousarray(positions), spans, mapped)
    return mapped


def images_of(maps: Maps, place: int, positions: np.ndarray) -> np.ndarray:
    images = np.empty(len(positions))
    _map_points(maps, place, np.ascontiguousarray(positions, float), images)
    return images


def positions_of(maps: Maps, place: int, images: np.ndarray) -> np.ndarray:
    positions = np.empty(images.shape)
    _unmap_points(maps, place, np.ascontiguousarray(images).ravel(), positions.ravel())
    return positions


@kernel
def _unmap_points(
    maps: Maps, place: int, points: Vector[float], found: Mutable[Vector[float]]
) -> None:
    start, stop = maps.start[place], maps.start[place + 1]
    knots, images = maps.knots[start:stop], maps.images[start:stop]
    for at in range(len(points)):
        found[at] = position_of(knots, images, points[at])


@kernel
def _map_points(
    maps: Maps, place: int, positions: Vector[float], found: Mutable[Vector[float]]
) -> None:
    start, stop = maps.start[place], maps.start[place + 1]
    knots, images = maps.knots[start:stop], maps.images[start:stop]
    for at in range(len(positions)):
        found[at] = image_of(knots, images, positions[at])[0]


@kernel
def _map_positions(
    maps: Maps, positions: Matrix[float], spans: Array3D[float], mapped: Mutable[Mapped]
) -> None:
    for place in range(len(positions)):
        start, stop = maps.start[place], maps.start[place + 1]
        knots, images = maps.knots[start:stop], maps.images[start:stop]
        least, most = maps.limits[place, 0], maps.limits[place, 1]
        for row in range(positions.shape[1]):
            position = positions[place, row]
            if np.isnan(position):
                mapped.centres[row, place] = np.nan
                continue
            centre, width = image_of(knots, images, position)
            mapped.centres[row, place] = centre
            low, high = position - 0.5, position + 0.5
            has_span = len(spans) > 0 and not np.isnan(spans[0, place, row])
            if not has_span and not least <= position <= most:
                limit = min(max(position, least), most)
                inner = image_of(knots, images, limit)[0] - (OPEN_END if limit == least else 0.0)
                mapped.below[row, place] = centre - inner
                mapped.above[row, place] = inner + OPEN_END - centre
                scale, half = _TAIL_SCALE * (most - least), 0.5 * maps.rounded[place]
                far = scale + abs(position - limit)
                log_share = np.log(scale / (far - half)) - np.log(far + half)
                mapped.log_width[row] += np.log(OPEN_END) + log_share
                continue
            if has_span:
                low, high = spans[0, place, row], spans[1, place, row]
            if has_span or maps.repeats[place]:
                below = centre - image_of(knots, images, low)[0]
                above = image_of(knots, images, high)[0] - centre
                # The slope measures a very narrow cell better than a difference does.
                if has_span or below + above > 1e-8:
                    mapped.below[row, place], mapped.above[row, place] = below, above
                    width = below + above
            mapped.log_width[row] += log_of(width if has_span else max(width, 1e-307))


@routine
def image_of(knots: np.ndarray, images: np.ndarray, position: float) -> tuple[float, float]:
    """The image of a position, and the map's slope there."""
    first = _segment(knots, position)
    slope = (images[first + 1] - images[first]) / (knots[first + 1] - knots[first])
    if knots[0] <= position <= knots[-1]:
        return images[first] + slope * (position - knots[first]), slope
    end, sign = (0, -1.0) if position < knots[0] else (len(knots) - 1, 1.0)
    beyond = min(slope * abs(position - knots[end]), 1e300)
    return images[end] + sign * np.log1p(beyond), slope / (1 + beyond)


@routine
def position_of(knots: np.ndarray, images: np.ndarray, image: float) -> float:
    """The inverse of `image_of`."""
    first = _segment(images, image)
    slope = (images[first + 1] - images[first]) / (knots[first + 1] - knots[first])
    if images[0] <= image <= images[-1]:
        return knots[first] + (image - images[first]) / slope
    end, sign = (0, -1.0) if image < images[0] else (len(knots) - 1, 1.0)
    return knots[end] + sign * np.expm1(min(abs(image - images[end]), 100.0)) / slope


@formula
def _segment(ascending: np.ndarray, value: float) -> int:
    """The last entry that is at most `value`, among all but the very last; or else the first."""
    first, size = 0, len(ascending) - 1
    while size > 1:
        half = size // 2
        first = first + half if ascending[np.uint64(first + half)] <= value else first
        size -= half
    return first
