"""Choosing each column's monotone map.

Columns choose in turn, each by its likelihood given the others under one normal distribution.
So columns that make a sum stay straight, and those that make a product take logarithms.
"""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from .._circuit.monotone_maps import Maps, map_positions
from . import defaults
from .map_shapes import Bends, fine_maps
from .number_columns import NumberColumn

_RIDGE = 1e-10


class _Options(NamedTuple):
    """One column of a sample, under each of some maps."""

    images: np.ndarray  # (n_maps, n_rows) standardised; 0 for a missing cell
    log_slopes: np.ndarray  # (n_maps,) on average, less the cost of the map's freedom
    noise: np.ndarray  # (n_maps,) the variance within a cell

    def standardised(self, present: np.ndarray, explained: np.ndarray) -> _Options:
        """From images of the `present` cells alone."""
        images = np.zeros((len(self.images), len(present)))
        images[:, present] = self.images - self.images.mean(axis=1, keepdims=True)
        images -= images @ explained @ explained.T
        scale = np.sqrt(np.einsum("mr,mr->m", images, images) / present.sum() + self.noise + 1e-300)
        images /= scale[:, None] * np.sqrt(present.mean())
        return _Options(images, self.log_slopes - np.log(scale), self.noise / scale**2 + _RIDGE)


def choose_maps(
    columns: list[NumberColumn], sample: np.ndarray, explained: np.ndarray, style: str
) -> list[Maps]:
    """`sample` has the ordinary positions of some rows, shape (n_columns, n_rows), and `explained`
    an orthonormal basis of what labels can explain, shape (n_rows, any).

    The `style` "smooth" chooses among `Bends`, and "mixed" then among `fine_maps` too. "linear"
    chooses among straight maps and their fine ones.
    """
    sample, bends = sample.copy(), list(map(Bends.of, columns))
    for cells, column in zip(sample, columns, strict=True):
        if not np.fmax.reduce(cells) > np.fmin.reduce(cells):  # Then its own values stand in.
            cells[:] = np.resize(column.values[:: len(column.values) // len(cells) + 1], len(cells))
    present = ~np.isnan(sample)
    cells = [each[seen] for each, seen in zip(sample, present, strict=True)]

    def choose(offered: Iterable[_Options]) -> list[int]:
        options = (
            each.standardised(at, explained) for each, at in zip(offered, present, strict=True)
        )
        if not can_choose_jointly(*sample.shape):
            return [int(each.log_slopes.argmax()) for each in options]
        return _ascend(list(options))

    chosen = [0] * len(columns)
    if style != "linear":
        chosen = choose(map(_smooth_options, bends, cells, strict=True))
    smooth = list(map(Bends.make_map, bends, chosen, strict=True))
    if style == "smooth":
        return smooth
    offered = [[own, *fine_maps(column, own)] for column, own in zip(columns, smooth, strict=True)]
    chosen = choose(map(_fine_options, columns, offered, cells, strict=True))
    return [maps[number] for maps, number in zip(offered, chosen, strict=True)]


def can_choose_jointly(n_columns: int, n_rows: int) -> bool:
    enough = n_rows >= defaults.ROWS_FOR_JOINT_MAPS * n_columns
    return enough and n_columns <= defaults.MAX_FULL_COLUMNS


def _smooth_options(bends: Bends, cells: np.ndarray) -> _Options:
    images, log_slopes = bends.apply(cells)
    noise = np.exp(2 * log_slopes) * (bends.column.axis.repeats / 12)
    log_slopes[1:] -= defaults.BEND_COST / len(cells)
    return _Options(images, log_slopes, noise)


def _fine_options(column: NumberColumn, offered: list[Maps], cells: np.ndarray) -> _Options:
    mapped = [map_positions(each, cells[None]) for each in offered]
    log_slopes = np.array([each.log_width.mean() for each in mapped])
    # The pieces of the axis were fitted to these very rows.
    log_slopes[1:] -= defaults.PIECE_COST * len(column.axis.states) / max(column.weights.sum(), 1)
    noise = np.array([each.within_cells().mean() for each in mapped])
    return _Options(np.array([each.centres[:, 0] for each in mapped]), log_slopes, noise)


def _ascend(options: list[_Options]) -> list[int]:
    """Columns that make a sum or a product must change together, so there are two starts."""
    alone = [int(each.log_slopes.argmax()) for each in options]
    return max(_climb(options, start) for start in (alone, [0] * len(options)))[1]


def _climb(options: list[_Options], chosen: list[int]) -> tuple[float, list[int]]:
    """The log-likelihood of a row at the top, and the choices there."""
    pairs = list(zip(options, chosen, strict=True))
    images, n_rows = np.array([each.images[k] for each, k in pairs]), options[0].images.shape[1]
    covariance = images @ images.T / n_rows + np.diag([each.noise[k] for each, k in pairs])
    precision = np.linalg.inv(covariance)
    for _ in range(defaults.MAP_SWEEPS):
        before = list(chosen)
        for place, each in enumerate(options):
            line = precision[place]
            of_others = precision - np.outer(line, line / line[place])
            shared = each.images @ images.T / n_rows
            shared[:, place] = 0.0
            left = np.maximum(1 - np.einsum("mc,mc->m", shared @ of_others, shared), each.noise)
            best = int((each.log_slopes - 0.5 * np.log(left)).argmax())
            if best != chosen[place]:
                chosen[place], images[place] = best, each.images[best]
                shared[best, place] = 1 + _RIDGE
                covariance[place] = covariance[:, place] = shared[best]
                precision = np.linalg.inv(covariance)
        if chosen == before:
            break
    log_slopes = sum(each.log_slopes[k] for each, k in zip(options, chosen, strict=True))
    return log_slopes - 0.5 * np.linalg.slogdet(covariance)[1], chosen
