"""Between a linear Gaussian network and the covariances of its families.

Both are laid out by the entries of a form, with a last axis for the networks.
"""

import numpy as np

from .._circuit.gaussian_factors import Form
from .._runtime.compiling import kernel, routine
from .._runtime.signatures import Matrix, Mutable, Vector


def regress(form: Form, covariances: np.ndarray, floor: np.ndarray) -> np.ndarray:
    """Each column's regression on its parents, with a variance of at least `floor`."""
    coefficients, width = np.empty(covariances.shape[::-1]), form.largest_family
    covariances, floor = np.ascontiguousarray(covariances.T), np.ascontiguousarray(floor.T)
    root = np.empty((width, width))
    _regress(form.family_start, form.members, covariances, floor, root, coefficients)
    return np.ascontiguousarray(coefficients.T)


def precision_entries(form: Form, coefficients: np.ndarray) -> np.ndarray:
    """Each network's inverse covariance."""
    precision = np.zeros(coefficients.shape[::-1])
    _add_precision(form.family_start, form.members, np.ascontiguousarray(coefficients.T), precision)
    return precision.T


@kernel
def _regress(
    start: Vector[int],
    members: Vector[int],
    covariances: Matrix[float],
    floor: Matrix[float],
    root: Mutable[Matrix[float]],
    coefficients: Mutable[Matrix[float]],
) -> None:
    """`root` is the Cholesky factor of a family, of which the next family often keeps most."""
    for network in range(len(covariances)):
        previous = members[:0]
        for column in range(len(start) - 1):
            family, n_kept = members[start[column] : start[column + 1]], 0
            while n_kept < len(previous) and family[n_kept] == previous[n_kept]:
                n_kept += 1
            for place in range(n_kept, len(family)):
                _extend(
                    start, members, covariances[network], floor[network], family[: place + 1], root
                )
            weights, last = coefficients[network, start[column] :], len(family) - 1
            for place in range(last):
                weights[place] = root[last, place]
            for place in range(last - 1, -1, -1):
                weights[place] /= root[place, place]
                for earlier in range(place):
                    weights[earlier] -= weights[place] * root[place, earlier]
            weights[last], previous = root[last, last] ** 2, family


@routine
def _extend(
    start: np.ndarray,
    members: np.ndarray,
    covariances: np.ndarray,
    floor: np.ndarray,
    family: np.ndarray,
    root: np.ndarray,
) -> None:
    """Add the line of the last of some columns to their Cholesky factor."""
    last, entry = len(family) - 1, start[family[-1]]
    for place in range(len(family)):
        while members[entry] < family[place]:
            entry += 1
        left = covariances[entry]
        for earlier in range(place):
            left -= root[last, earlier] * root[place, earlier]
        if place < last:
            root[last, place] = left / root[place, place]
        else:
            root[last, last] = np.sqrt(max(left, floor[family[-1]]))


@kernel
def _add_precision(
    start: Vector[int],
    members: Vector[int],
    coefficients: Matrix[float],
    precision: Mutable[Matrix[float]],
) -> None:
    for network in range(len(coefficients)):
        weights = coefficients[network]
        for column in range(len(start) - 1):
            own = start[column + 1] - 1
            for one in range(start[column], own + 1):
                between = start[members[one]]
                scaled = (-1.0 if one == own else weights[one]) / weights[own]
                for other in range(start[column], one + 1):
                    while members[between] < members[other]:
                        between += 1
                    precision[network, between] += scaled * (
                        -1.0 if other == own else weights[other]
                    )
