"""The literal constants of the normal distribution, against SciPy."""

import numba
import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from skdensity_trees._statistics.normal import LOG_PEAK, log_density_of_stray, normal_below


def test_the_distribution_function_has_a_small_relative_error_in_the_tail():
    evaluate = numba.njit(lambda x: normal_below(x))
    points = np.linspace(-35, 8, 500)
    assert_allclose([evaluate(x) for x in points], stats.norm.cdf(points), rtol=1e-9)


def test_the_peak_densities():
    assert pytest.approx(stats.norm.logpdf(0), rel=1e-15) == LOG_PEAK
    expected = np.log(1e-8) + stats.cauchy.logpdf(0)
    assert numba.njit(lambda x: log_density_of_stray(x))(0.0) == pytest.approx(expected, rel=1e-14)
