import pytest

from .defaults import DEFAULT_DENSITIES, DEFAULT_ESTIMATORS


@pytest.fixture(params=DEFAULT_DENSITIES)
def make_default_density(request):
    return DEFAULT_DENSITIES[request.param]


@pytest.fixture(params=DEFAULT_ESTIMATORS)
def make_estimator(request):
    return DEFAULT_ESTIMATORS[request.param]
