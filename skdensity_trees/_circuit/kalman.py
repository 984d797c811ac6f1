"""Scoring rows under linear Gaussian networks, by Kalman's filter.

Each cell is scored given the observed cells before it. Every factor is then a distribution, so the
rows that lack the same cells sum to 1, however coarse the rounding. The filter's state is the
missing columns that still *await* a child.
"""

import numpy as np

from .._runtime.compiling import formula, kernel, routine
from .._runtime.signatures import Matrix, Mutable
from .._statistics.instructions import vector_log
from .._statistics.normal import (
    NARROW,
    log_density_of_cell,
    log_density_of_narrow,
    log_density_of_point,
    log_density_of_stray,
)
from .lanes import Cells, Families, Lanes, add, add_product, copy, fill, find_errors, load_rows
from .monotone_maps import Mapped


@kernel
def score_rows(
    families: Families, lanes: Lanes, cells: Cells, as_points: bool, scores: Mutable[Matrix[float]]
) -> None:
    """Set each row's log-density under each network: at its centres, or the mean over its cells."""
    first, n_networks = 0, lanes.effects.shape[2]
    while first < len(cells.order):
        rows = cells.order[first : first + load_rows(lanes, cells, first)]
        _filter(families, lanes, cells.mapped, rows, as_points)
        for place in range(len(rows)):
            for network in range(n_networks):
                scores[rows[place], network] = lanes.scratch[0, place * n_networks + network]
        first += len(rows)


@routine
def _filter(
    families: Families, lanes: Lanes, mapped: Mapped, rows: np.ndarray, as_points: bool
) -> None:
    """The totals go to the first line of the scratch."""
    n_lanes, centres = len(rows) * lanes.effects.shape[2], mapped.centres[rows[0]]
    total, error = lanes.scratch[0, :n_lanes], lanes.scratch[1, :n_lanes]
    variance, slot, shared = lanes.scratch[2, :n_lanes], families.slot, lanes.awaiting[-1]
    awaiting = lanes.listed[0, :0]
    fill(total, 0.0)
    for column in range(len(centres)):
        is_missing = np.isnan(centres[column])
        if is_missing and families.last_child[column] == column:
            continue
        awaiting = awaiting[: _drop_finished(families.last_child, awaiting, column)]
        find_errors(families, lanes, column, error)
        is_vague = False
        if is_missing or len(awaiting):
            is_vague = _predict(families, lanes, centres, column, awaiting, variance)
        if is_missing:
            for lane in range(n_lanes):
                lanes.deviation[column, lane] = -error[lane]
                rounding = 0.0 if as_points else lanes.rounding[column, lane]
                shared[slot[column], lane] = variance[lane] + rounding
            awaiting = lanes.listed[0, : len(awaiting) + 1]
            awaiting[-1] = column
            for other in awaiting:
                copy(lanes.awaiting[slot[column], slot[other], :n_lanes], shared[slot[other]])
                copy(lanes.awaiting[slot[other], slot[column], :n_lanes], shared[slot[other]])
            continue
        scale, log_scale = lanes.scale[0, column], lanes.scale[1, column]
        if is_vague:
            scale, log_scale = lanes.scratch[3], lanes.scratch[4]
            for lane in range(n_lanes):
                scale[lane] = 1 / np.sqrt(variance[lane])
                log_scale[lane] = vector_log(scale[lane])
            _update(slot, lanes, awaiting, error, variance)
        add(total, log_scale)
        _score_cells(lanes, mapped, rows, column, scale, as_points)


@routine
def _predict(
    families: Families,
    lanes: Lanes,
    centres: np.ndarray,
    column: int,
    awaiting: np.ndarray,
    variance: np.ndarray,
) -> bool:
    """Set a column's variance given what was seen, and its covariance with each that waits.

    Returns whether it has a missing parent.
    """
    slot, shared, n_lanes = families.slot, lanes.awaiting[-1], len(variance)
    own, is_vague = families.start[column + 1] - 1, False
    for other in awaiting:
        fill(shared[slot[other], :n_lanes], 0.0)
    for entry in range(families.start[column], own):
        if np.isnan(centres[families.members[entry]]):
            is_vague, parent = True, lanes.awaiting[slot[families.members[entry]]]
            weight = lanes.coefficients[entry]
            for other in awaiting:
                add_product(shared[slot[other], :n_lanes], weight, parent[slot[other]])
    fill(variance, 0.0)
    for entry in range(families.start[column], own if is_vague else 0):
        if np.isnan(centres[families.members[entry]]):
            add_product(variance, lanes.coefficients[entry], shared[slot[families.members[entry]]])
    for lane in range(n_lanes):
        variance[lane] = max(variance[lane], 0.0) + lanes.coefficients[own, lane]
    return is_vague


@routine
def _update(
    slot: np.ndarray, lanes: Lanes, awaiting: np.ndarray, error: np.ndarray, variance: np.ndarray
) -> None:
    """Condition the columns that wait on the one that was just predicted."""
    shared, loss = lanes.awaiting[-1], lanes.scratch[5, : len(error)]
    for one in awaiting:
        for lane in range(len(error)):
            loss[lane] = -shared[slot[one], lane] / variance[lane]
            lanes.deviation[one, lane] -= loss[lane] * error[lane]
        for other in awaiting:
            covariance = lanes.awaiting[slot[one], slot[other], : len(error)]
            add_product(covariance, loss, shared[slot[other]])


@formula
def _drop_finished(last_child: np.ndarray, awaiting: np.ndarray, column: int) -> int:
    n_kept = 0
    for other in awaiting:
        if last_child[other] >= column:
            awaiting[n_kept], n_kept = other, n_kept + 1
    return n_kept


@routine
def _score_cells(
    lanes: Lanes, mapped: Mapped, rows: np.ndarray, column: int, scale: np.ndarray, as_points: bool
) -> None:
    """Add to the totals the log-density of the errors, on a standard scale."""
    n_networks = lanes.effects.shape[2]
    total, error = lanes.scratch[0, : len(rows) * n_networks], lanes.scratch[1]
    middle, half, widest, n_wide = lanes.scratch[5], lanes.scratch[6], 0.0, 0
    if as_points:
        for lane in range(len(total)):
            total[lane] += log_density_of_point(error[lane] * scale[lane])
        return
    for row in rows:
        widest = max(widest, mapped.below[row, column] + mapped.above[row, column])
    if widest == 0:
        for lane in range(len(total)):
            distance = error[lane] * scale[lane]
            total[lane] += max(log_density_of_point(distance), log_density_of_stray(distance))
        return
    for place, row in enumerate(rows):
        below, above = mapped.below[row, column], mapped.above[row, column]
        own = slice(place * n_networks, (place + 1) * n_networks)
        fill(middle[own], (above - below) / 2)
        fill(half[own], (above + below) / 2)
    for lane in range(len(total)):
        middle[lane] = (middle[lane] + error[lane]) * scale[lane]
        half[lane] *= scale[lane]
        n_wide += half[lane] > NARROW
    if n_wide:  # Two loops, so that each is vectorised.
        for lane in range(len(total)):
            stray = log_density_of_stray(abs(middle[lane]) + half[lane])
            total[lane] += max(log_density_of_cell(middle[lane], half[lane]), stray)
    else:
        for lane in range(len(total)):
            stray = log_density_of_stray(abs(middle[lane]) + half[lane])
            total[lane] += max(log_density_of_narrow(middle[lane], half[lane]), stray)
