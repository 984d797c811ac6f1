"""The missing cells of linear Gaussian networks: their means, covariances and draws.

Their posterior precision has the networks' own pattern. Eliminating them from the last to the first
is its sparse Cholesky factorisation, and leaves a network over the missing cells alone.
"""

import numpy as np

from .._runtime.compiling import kernel, routine
from .._runtime.signatures import Array4D, Matrix, Mutable, Vector
from .._statistics.normal import normal_at
from .lanes import Cells, Families, Lanes, add_product, copy, fill, find_errors, load_rows, mean_of
from .monotone_maps import Maps, image_of, position_of


@kernel
def infer_missing(
    families: Families,
    lanes: Lanes,
    cells: Cells,
    asked: Vector[int],
    moments: Mutable[Array4D[float]],
) -> None:
    """Set the means and variances of some missing cells: (2, n_asked, n_rows, n_networks)."""
    first, n_networks = 0, lanes.effects.shape[2]
    while first < len(cells.order):
        rows = cells.order[first : first + load_rows(lanes, cells, first)]
        centres = cells.mapped.centres[rows[0]]
        infer_lanes(families, lanes, centres, len(rows) * n_networks)
        for number, column in enumerate(asked):
            own = families.start[column + 1] - 1
            for place in range(len(rows) if np.isnan(centres[column]) else 0):
                for network in range(n_networks):
                    lane, row = place * n_networks + network, rows[place]
                    mean = mean_of(lanes.effects, cells.effects[row], column, network)
                    moments[0, number, row, network] = mean + lanes.deviation[column, lane]
                    moments[1, number, row, network] = lanes.covariance[own, lane]
        first += len(rows)


@kernel
def draw_numbers(
    families: Families,
    lanes: Lanes,
    cells: Cells,
    maps: Maps,
    seed: int,
    positions: Mutable[Matrix[float]],
) -> None:
    """Draw the missing cells under a single network; if `seed` is negative, take their medians.

    A draw beyond a bound is reflected at it, as `Region.add_reflections` assumes.
    """
    first, n_columns = 0, len(families.slot)
    while first < len(cells.order):
        rows = cells.order[first : first + load_rows(lanes, cells, first)]
        centres = cells.mapped.centres[rows[0]]
        _eliminate(families, lanes, centres, len(rows))
        for column in range(n_columns):
            if not np.isnan(centres[column]):
                continue
            _substitute(families, lanes, centres, column, len(rows))
            start, stop = maps.start[column], maps.start[column + 1]
            knots, images = maps.knots[start:stop], maps.images[start:stop]
            lowest, highest = maps.bounds[column, 0], maps.bounds[column, 1]
            for lane, row in enumerate(rows):
                mean = mean_of(lanes.effects, cells.effects[row], column, 0)
                spread = lanes.precision[families.start[column + 1] - 1, lane] ** -0.5
                noise = spread * normal_at(seed, row * n_columns + column) if seed >= 0 else 0.0
                position = position_of(knots, images, mean + lanes.deviation[column, lane] + noise)
                step = 1.0 if maps.rounded[column] else 0.0
                position = np.floor(position + 0.5) if step else position
                if seed >= 0 and position < lowest:
                    position = 2 * lowest - step - position
                elif seed >= 0 and position > highest:
                    position = 2 * highest + step - position
                positions[column, row] = position = min(max(position, lowest), highest)
                # Children see what was recorded, as they do when a row is scored.
                lanes.deviation[column, lane] = image_of(knots, images, position)[0] - mean
        first += len(rows)


@routine
def infer_lanes(families: Families, lanes: Lanes, centres: np.ndarray, n_lanes: int) -> None:
    """Set the missing cells' mean deviations, and their covariances by Takahashi's recursion."""
    _eliminate(families, lanes, centres, n_lanes)
    precision, covariance, pairs = lanes.precision, lanes.covariance, lanes.pairs
    for column in range(len(centres)):
        if not np.isnan(centres[column]):
            continue
        _substitute(families, lanes, centres, column, n_lanes)
        own = families.start[column + 1] - 1
        for entry in range(families.start[column], own):
            if np.isnan(centres[families.members[entry]]):
                fill(covariance[entry, :n_lanes], 0.0)
        for lane in range(n_lanes):
            covariance[own, lane] = 1 / precision[own, lane]
        for number in range(_list_pairs(families, lanes, centres, column)):
            one, other, between = pairs[number, 0], pairs[number, 1], pairs[number, 2]
            if one != own:  # The column's own pairs come last, when the others are summed.
                add_product(covariance[one, :n_lanes], precision[other], covariance[between])
            if one != other:
                target = covariance[own if one == own else other, :n_lanes]
                add_product(target, precision[other if one == own else one], covariance[between])


@routine
def _eliminate(families: Families, lanes: Lanes, centres: np.ndarray, n_lanes: int) -> None:
    """Turn the missing cells' posterior into a network over them alone.

    Its weights and the inverse variances of its noise are left in `precision`, and its intercepts
    in `covariance`, at the columns' own entries.
    """
    start, members, pairs = families.start, families.members, lanes.pairs
    weights, precision, linear = lanes.coefficients, lanes.precision, lanes.covariance
    error, factor, n_missing = lanes.scratch[1, :n_lanes], lanes.scratch[2, :n_lanes], 0
    for column in range(len(centres)):
        if np.isnan(centres[column]):
            n_missing += 1
            fill(linear[start[column + 1] - 1, :n_lanes], 0.0)
            for entry in range(start[column], start[column + 1]):
                if np.isnan(centres[members[entry]]):
                    fill(precision[entry, :n_lanes], 0.0)
    for column in range(len(centres) - 1 if n_missing else -1, -1, -1):
        own, n_pairs = start[column + 1] - 1, _list_pairs(families, lanes, centres, column)
        if n_pairs:
            find_errors(families, lanes, column, error)
        # The column's own factor: its error is linear in the missing members.
        for number in range(n_pairs):
            one, other, between = pairs[number, 0], pairs[number, 1], pairs[number, 2]
            for lane in range(n_lanes):
                factor[lane] = (-1.0 if one == own else weights[one, lane]) / weights[own, lane]
            if one == other:
                add_product(linear[between, :n_lanes], factor, error)
            for lane in range(n_lanes):
                weight = -1.0 if other == own else weights[other, lane]
                precision[between, lane] += factor[lane] * weight
        if not np.isnan(centres[column]):
            continue
        for number in range(n_pairs):
            one, other, between = pairs[number, 0], pairs[number, 1], pairs[number, 2]
            if one == own and other == own:
                break
            for lane in range(n_lanes):
                factor[lane] = -precision[other, lane] / precision[own, lane]
            if one == own:  # These come last, so the entry has served its turn.
                add_product(linear[start[members[other] + 1] - 1, :n_lanes], factor, linear[own])
                copy(precision[other, :n_lanes], factor)
            else:
                add_product(precision[between, :n_lanes], factor, precision[one])
        for lane in range(n_lanes):
            linear[own, lane] /= precision[own, lane]


@routine
def _substitute(
    families: Families, lanes: Lanes, centres: np.ndarray, column: int, n_lanes: int
) -> None:
    """After `_eliminate`: set a missing column's mean deviation, given the earlier ones."""
    own, deviation = families.start[column + 1] - 1, lanes.deviation[column, :n_lanes]
    copy(deviation, lanes.covariance[own])
    for entry in range(families.start[column], own):
        if np.isnan(centres[families.members[entry]]):
            parent = lanes.deviation[families.members[entry]]
            add_product(deviation, lanes.precision[entry], parent)


@routine
def _list_pairs(families: Families, lanes: Lanes, centres: np.ndarray, column: int) -> int:
    """For each pair of a family's missing members, the later first: their entries in this family,
    and the entry that links them. Returns the number of pairs."""
    start, members, entry_of, n_pairs = families.start, families.members, lanes.listed[1], 0
    for one in range(start[column], start[column + 1]):
        if np.isnan(centres[members[one]]):
            entry_of[members[one]] = one
            for between in range(start[members[one]], start[members[one] + 1]):
                other = entry_of[members[between]]
                if other >= 0:
                    lanes.pairs[n_pairs, 0], lanes.pairs[n_pairs, 1] = one, other
                    lanes.pairs[n_pairs, 2], n_pairs = between, n_pairs + 1
    for one in range(start[column], start[column + 1]):
        entry_of[members[one]] = -1
    return n_pairs
