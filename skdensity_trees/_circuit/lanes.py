"""Linear Gaussian networks that share one structure, laid out for compiled loops.

Each column is its mean, plus a weighted sum of its parents' deviations from theirs, plus noise. A
column's parents are all linked with each other, so eliminating columns from the last to the first
makes no new link. One parent each is a tree, and all earlier columns a full covariance.

The loops run over *lanes*. A lane is one row under one network, and rows that lack the same cells
share a pass, so that the loops are long whether the networks are many or few.
"""

from typing import NamedTuple

import numpy as np

from .._runtime.compiling import formula, routine
from .._runtime.signatures import Array3D, Matrix, Mutable, Vector
from .monotone_maps import Mapped


class Families(NamedTuple):
    """Columns are numbered by their places, parents first. An *entry* is one member of a family,
    and so one cell of a symmetric matrix that has the structure's pattern."""

    start: Vector[int]  # (n_columns + 1,) into `members`
    members: Vector[int]  # each column's parents, ascending, and then itself
    last_child: Vector[int]  # (n_columns,) the column itself if it has none
    slot: Vector[int]  # (n_columns,) shared only by columns that never await a child together


class Cells(NamedTuple):
    mapped: Mapped
    effects: Matrix[int]  # (n_rows, n_shifters + 1) the effects that add up to each row's means
    pattern: Vector[int]  # (n_rows,) equal for rows that lack the same cells
    order: Vector[int]  # the rows to work on, by pattern


class Lanes(NamedTuple):
    """The last axis of each array of floats is the lanes, but for `effects`."""

    effects: Array3D[float]  # (n_effects, n_columns, n_networks)
    # by entry: a parent's weight, or the variance of the column's noise
    coefficients: Matrix[float]
    rounding: Matrix[float]  # by column
    scale: Array3D[float]  # (2, n_columns): 1 / the deviation of the noise, and its logarithm
    # The rest is workspace.
    deviation: Mutable[Matrix[float]]  # by column
    scratch: Mutable[Matrix[float]]  # (7,)
    # (n_slots + 1, n_slots) covariances of the missing that await a child
    awaiting: Mutable[Array3D[float]]
    precision: Mutable[Matrix[float]]  # by entry, among the missing
    covariance: Mutable[Matrix[float]]
    listed: Mutable[Matrix[int]]  # (2, n_columns)
    pairs: Mutable[Matrix[int]]  # (most pairs in a family, 3)


@routine
def load_rows(lanes: Lanes, cells: Cells, first: int) -> int:
    """Set the deviations of a run of rows, with 0 for a missing cell, and return their number."""
    order, n_networks, n_rows = cells.order, lanes.effects.shape[2], 1
    most = min(len(order) - first, lanes.deviation.shape[1] // n_networks)
    while n_rows < most and cells.pattern[order[first + n_rows]] == cells.pattern[order[first]]:
        n_rows += 1
    for column in range(len(lanes.deviation)):
        for place in range(n_rows):
            row = order[first + place]
            centre, own = cells.mapped.centres[row, column], lanes.deviation[column]
            own, intercept = own[place * n_networks :], lanes.effects[0, column]
            for network in range(n_networks):
                own[network] = 0.0 if np.isnan(centre) else centre - intercept[network]
            for number in range(1, 1 if np.isnan(centre) else cells.effects.shape[1]):
                effect = lanes.effects[cells.effects[row, number], column]
                for network in range(n_networks):
                    own[network] -= effect[network]
    return n_rows


@routine
def find_errors(families: Families, lanes: Lanes, column: int, error: np.ndarray) -> None:
    """A column's deviations, less what its parents' deviations predict."""
    weights, values, members = lanes.coefficients, lanes.deviation, families.members
    entry, own = families.start[column], families.start[column + 1] - 1
    copy(error, values[column])
    while entry + 4 <= own:  # Four at a time, to spare reading and writing the errors.
        a, b = values[members[entry]], values[members[entry + 1]]
        c, d = values[members[entry + 2]], values[members[entry + 3]]
        w, x, y, z = weights[entry], weights[entry + 1], weights[entry + 2], weights[entry + 3]
        for at in range(len(error)):
            error[at] -= w[at] * a[at] + x[at] * b[at] + y[at] * c[at] + z[at] * d[at]
        entry += 4
    for rest in range(entry, own):
        w, a = weights[rest], values[members[rest]]
        for at in range(len(error)):
            error[at] -= w[at] * a[at]


@formula
def mean_of(effects: np.ndarray, acting: np.ndarray, column: int, network: int) -> float:
    mean = 0.0
    for effect in acting:
        mean += effects[effect, column, network]
    return mean


@formula
def fill(target: np.ndarray, value: float) -> None:
    for lane in range(len(target)):
        target[lane] = value


@formula
def copy(target: np.ndarray, source: np.ndarray) -> None:
    for lane in range(len(target)):
        target[lane] = source[lane]


@formula
def add(target: np.ndarray, source: np.ndarray) -> None:
    for lane in range(len(target)):
        target[lane] += source[lane]


@formula
def add_product(target: np.ndarray, one: np.ndarray, other: np.ndarray) -> None:
    for lane in range(len(target)):
        target[lane] += one[lane] * other[lane]
