"""The ensemble's kinds of member."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from skdensity_trees._circuit.networks import networks_of
from skdensity_trees._circuit.passes import log_likelihood
from skdensity_trees._circuit.queries import joint_distribution
from skdensity_trees._learners import defaults
from skdensity_trees._learners.base_learners import bin_learners
from skdensity_trees._learners.kernel_density import learn_kernel_density
from skdensity_trees._statistics.evidence import MISSING, Evidence
from skdensity_trees._statistics.rows import Rows

from ..helpers import all_states


def test_kernel_density_equals_its_formula_and_keeps_to_its_size(monkeypatch):
    states = np.array([[0, 1, 1, 0], [2, 0, 1, 1]], np.uint8)
    rows = Rows(states, np.array([1.0, 2, 3, 4]), np.array([2, 3]))
    overall = [np.array([5.5, 5.5]) / 11, (np.array([2, 7, 1]) + 1 / 3) / 11]

    def blurred(column, state):
        kept = np.eye(len(overall[column]))[state]
        return 0.8 * kept + 0.2 * overall[column]

    joint = sum(
        w / 10 * np.outer(blurred(0, a), blurred(1, b))
        for a, b, w in zip(*states, rows.weights, strict=True)
    )
    model = learn_kernel_density(0.2, rows, np.random.default_rng(0))
    assert_allclose(np.exp(log_likelihood(model, Evidence(all_states([2, 3])))), joint.ravel())

    monkeypatch.setattr(defaults, "MAX_KERNEL_CELLS", 10)
    thinned = learn_kernel_density(0.2, rows, np.random.default_rng(0))
    assert networks_of(thinned).size <= 10
    assert_allclose(np.exp(log_likelihood(thinned, Evidence(all_states([2, 3])))).sum(), 1)


@pytest.mark.parametrize("learner", bin_learners(keep_rows=True), ids=lambda learner: learner.name)
def test_every_learner_sees_past_missing_cells_that_depend_on_another_column(learner):
    rng = np.random.default_rng(0)
    cause = rng.random(20_000) < 0.5
    states = np.array([cause, cause ^ (rng.random(20_000) < 0.1)], np.uint8)
    states[1, cause & (rng.random(20_000) < 0.8)] = MISSING  # Only 23% of what remains is 1.
    model = learner.learn(Rows(states, np.ones(20_000), np.array([2, 2])).merged(), rng)
    assert_allclose(joint_distribution(model, [1], Evidence.of_nothing(2)), 0.5, atol=0.03)
