"""Probabilities of the standard normal distribution, in forms that vectorise."""

import numpy as np

from .._runtime.compiling import formula
from .instructions import uniform_at, vector_exp, vector_log

# Literals, because computed values differ between processors and so would change fingerprints.
LOG_PEAK = -0.9189385332046727  # -log(2π) / 2
_LOG_STRAY = -19.565410629801764  # log(1e-8 / π)
NARROW = 0.2
"""Up to this half-width, `log_density_of_narrow` is right to 1e-7 within three deviations."""


# The coefficients of Q(x) exp(x² / 2) / t as a polynomial in 2t - 1, where t = 4 / (4 + x), by
# interpolation at 16 Chebyshev points.
_SCALED_TAIL = np.array(
    [
        0.18882128260338396,
        0.15197416049224857,
        0.0967843502567016,
        0.04663046458348969,
        0.01509914220329428,
        0.0018850452616581137,
        -0.0008699105364819437,
        -0.0004076885802910546,
        3.328402285074361e-05,
        5.77095095302127e-05,
        -3.5575672718834994e-07,
        -8.64482714746373e-06,
        1.2269524063412973e-08,
        1.3039289115113206e-06,
        -2.0012748791486956e-08,
        -1.3541921362048015e-07,
    ]
)


@formula
def _scaled_tail(x: float) -> float:
    """The probability above x, times exp(x² / 2), for x of at least 0."""
    t, c = 4 / (4 + x), _SCALED_TAIL
    u = 2 * t - 1
    square = u * u
    # Written out in four short chains, since a loop here would keep its caller from vectorising.
    first = c[0] + u * c[1] + square * (c[2] + u * c[3])
    second = c[4] + u * c[5] + square * (c[6] + u * c[7])
    third = c[8] + u * c[9] + square * (c[10] + u * c[11])
    fourth = c[12] + u * c[13] + square * (c[14] + u * c[15])
    power = square * square
    return t * (first + power * (second + power * (third + power * fourth)))


@formula
def normal_below(x: float) -> float:
    tail = _scaled_tail(abs(x)) * vector_exp(-0.5 * x * x)
    return tail if x < 0 else 1 - tail


@formula
def log_density_of_point(x: float) -> float:
    return LOG_PEAK - 0.5 * x * x


@formula
def log_density_of_narrow(middle: float, half: float) -> float:
    """`log_density_of_cell` by its series in half², which also holds for a width of 0."""
    # Further out the series would diverge, and a stray is far likelier anyway.
    s, width = min(middle * middle, 64.0), half * half
    fourth = ((((3 * s + 24) * s + 36) * s - 8) * s + 2) * (-1 / 113_400)
    third = (((s + 6) * s + 3) * s - 1) * (1 / 2835) + width * fourth
    second = ((s + 4) * s - 2) * (-1 / 180) + width * third
    return log_density_of_point(middle) + width * ((s - 1) * (1 / 6) + width * second)


@formula
def log_density_of_cell(middle: float, half: float) -> float:
    """The log of the mean density within `half` of `middle`."""
    near, far = abs(middle) - half, abs(middle) + half
    # A cell on one side of 0 is measured in units of its nearer tail, which may underflow.
    exponent = -0.5 * near * near if near > 0 else 0.0
    beyond_near = _scaled_tail(abs(near)) * vector_exp(-0.5 * near * near - exponent)
    beyond_far = _scaled_tail(far) * vector_exp(-0.5 * far * far - exponent)
    inside = (beyond_near if near > 0 else 1 - beyond_near) - beyond_far
    wide = exponent + vector_log(max(inside / max(2 * half, NARROW), 1e-300))
    return wide if half > NARROW else log_density_of_narrow(middle, half)


@formula
def log_density_of_stray(distance: float) -> float:
    """A trace of a Cauchy distribution, which passes the normal density at 6.6 deviations.

    Without it, one row that breaks a tight relation would decide any mean score.
    """
    return _LOG_STRAY - vector_log(1 + min(distance * distance, 1e300))


@formula
def normal_at(seed: int, count: int) -> float:
    """Draw number `count` of a stream, by Box and Muller's transform."""
    radius = np.sqrt(-2 * np.log(1 - uniform_at(seed, 2 * count)))
    return radius * np.cos(2 * np.pi * uniform_at(seed, 2 * count + 1))
