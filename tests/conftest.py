import numpy as np
import pandas as pd
import pytest
from hypothesis import settings
from threadpoolctl import threadpool_limits

from skdensity_trees._runtime.kernels import KERNELS

from .helpers import DENSITIES

# No deadline, since the first example loads kernels, or compiles those that were edited.
settings.register_profile("seeded", derandomize=True, deadline=None, max_examples=60)
settings.load_profile("seeded")


@pytest.fixture(scope="session", autouse=True)
def one_thread():
    """The tests have a process for each core already."""
    with threadpool_limits(1):
        yield


@pytest.fixture(scope="session", autouse=True)
def declared_signatures_only():
    """Fail if a kernel needed an undeclared signature, even in a test that ignores the warning."""
    yield
    undeclared = [
        (kernel.name, result.signature.args)
        for kernel in KERNELS.values()
        for result in kernel.overloads.values()
        if result.signature.args != kernel.parameter_types
    ]
    assert not undeclared


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.fixture(params=DENSITIES)
def make_density(request):
    """Each kind of density in turn, as a function of further parameters."""
    return DENSITIES[request.param]


@pytest.fixture
def weather():
    """A frame of strings whose columns depend on each other."""
    rng = np.random.default_rng(0)
    sky = rng.choice(["sun", "cloud", "rain"], 150)
    wet = (sky == "rain") ^ (rng.random(150) < 0.1)
    coat = wet ^ (rng.random(150) < 0.2)
    return pd.DataFrame(
        {
            "sky": sky,
            "ground": np.where(wet, "wet", "dry"),
            "wear": np.where(coat, "coat", "shirt"),
            "wind": rng.choice(["north", "south", "east", "west"], 150),
        }
    )
