"""The mixtures of the classes, against SciPy's normal distribution and enumeration."""

import numpy as np
from numpy.testing import assert_allclose
from scipy import stats
from scipy.special import softmax

from skdensity_trees._circuit.passes import log_likelihood
from skdensity_trees._classes.mixtures import class_learners
from skdensity_trees._columns.containers import read_table
from skdensity_trees._statistics.evidence import Evidence

from ..helpers import all_states, related_rows, with_missing
from .helpers import labelled_numbers, labelled_states


def learned(name, data, rng):
    return class_learners(data, rng)[name](data, rng)


def test_one_gaussian_in_each_class_gives_the_true_posterior_with_cells_missing(rng):
    means, roots = rng.normal(size=(3, 4)), rng.normal(size=(3, 4, 4)) + 2 * np.eye(4)
    y = np.arange(15_000) % 3
    X = means[y] + np.einsum("rab,rb->ra", roots[y], rng.normal(size=(15_000, 4)))
    data, encoder = labelled_numbers(X, y)
    asked = with_missing(rng, X[:200], 0.3)
    asked[:, 0] = X[:200, 0]

    def log_density(row, number):
        seen = ~np.isnan(row)
        root = roots[number, seen]
        return stats.multivariate_normal(means[number, seen], root @ root.T).logpdf(row[seen])

    truth = softmax([[log_density(row, number) for number in range(3)] for row in asked], axis=1)
    evidence = encoder.encode(read_table(asked), False, with_numbers=True).evidence
    found = softmax(learned("Gaussian", data, rng).score(evidence), axis=1)
    assert np.abs(found - truth).mean() < 0.01


def test_mixtures_part_classes_that_have_the_same_moments(rng):
    corners = rng.choice([-2, 2], (800, 2))
    turned = np.sqrt(0.5) * corners @ [[1, 1], [1, -1]]
    y = np.arange(800) % 2
    X = np.where(y[:, None], corners, turned) + 0.3 * rng.normal(size=(800, 2))
    data, _ = labelled_numbers(X, y)

    def accuracy(name):
        return np.mean(learned(name, data, rng).score(data.rows).argmax(1) == data.class_of_row)

    assert accuracy("Gaussian") < 0.65
    assert min(accuracy("Gaussian mixture"), accuracy("Gaussian trees")) > 0.97


def test_each_class_has_a_distribution_of_its_own(rng):
    X = related_rows(rng, 300, [3, 2, 4, 3])
    data = labelled_states(X[:, 1:], X[:, 0], [2, 4, 3])
    networks, every = learned("network", data, rng), Evidence(all_states([2, 4, 3]))
    scores = networks.score(every)
    assert_allclose(np.exp(scores).sum(axis=0), 1)
    for number in range(3):
        own = networks.of_class(number, data.rows.n_states)
        assert_allclose(log_likelihood(own, every), scores[:, number])
    whole = log_likelihood(networks.of_class(None, data.rows.n_states), every)
    assert_allclose(np.exp(whole), np.exp(scores) @ data.frequencies)
