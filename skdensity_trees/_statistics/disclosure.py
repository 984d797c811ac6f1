"""What keeps a single row's numeric value out of a fitted model.

No stored point mass, bound or mean rests on fewer than `MIN_OBSERVATIONS`. A cut or a bound that
would follow from one or two values lies on a lattice instead, whose spacing is a power of 2 near
the distance between those values and their neighbours. All arguments are grid positions, so the
results do not depend on a column's unit or offset.
"""

import numpy as np

MIN_OBSERVATIONS = 5


def floor_to_power_of_two(values: np.ndarray) -> np.ndarray:
    """Round positive `values` down, allowing for the floating-point error of an exact power."""
    return np.ldexp(0.5, np.frexp(values * (1 + 1e-4))[1])


def round_between(lows: np.ndarray, highs: np.ndarray, is_rounded: bool) -> np.ndarray:
    """Return a cut in the middle half of each gap; between two steps if `is_rounded`."""
    gaps = highs - lows
    lattice = floor_to_power_of_two(gaps / 2)
    cuts = np.floor((lows + gaps / 2) / lattice + 0.5) * lattice
    if is_rounded:
        return np.minimum(np.floor(cuts), highs - 1) + 0.5
    return np.where((lows < cuts) & (cuts <= highs), cuts, highs)


def round_outward(ends: np.ndarray, lattice: np.ndarray) -> np.ndarray:
    """Return lattice points strictly beyond `ends`, whose first axis is the lower and the upper."""
    return (
        np.array([np.floor(ends[0] / lattice[0] - 0.25), np.ceil(ends[1] / lattice[1] + 0.25)])
        * lattice
    )


def choose_end_lattice(positions: np.ndarray, end_indices: np.ndarray) -> np.ndarray:
    """Return the lattice spacing at each end of some runs of the sorted, distinct `positions`.

    `end_indices` has shape (2, ...): the first and the last index of each run. The spacing is one
    to two times the mean gap between the outermost values, and at least 2 steps.
    """
    first, last = end_indices
    n_gaps = np.minimum(last - first, MIN_OBSERVATIONS - 1)
    inner_indices = np.array([first + n_gaps, last - n_gaps])
    mean_gaps = np.abs(positions[inner_indices] - positions[end_indices]) / np.maximum(n_gaps, 1)
    return floor_to_power_of_two(2 * np.maximum(mean_gaps, 1.0))


def find_rounded_range(positions: np.ndarray) -> np.ndarray:
    """Return the range of the sorted, distinct `positions`, rounded outward."""
    end_indices = np.array([0, len(positions) - 1])
    return round_outward(positions[end_indices], choose_end_lattice(positions, end_indices))
