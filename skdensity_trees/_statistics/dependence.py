"""Cano et al.'s graph of dependences, for tables of numbers and for rows alike."""

from typing import Any

import numpy as np
from numba.extending import register_jitable
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.special import xlogy

from .._runtime.compiling import kernel
from .._runtime.signatures import Matrix, Mutable, Vector
from .graphs import Prim, join_next, start_prim
from .information import Pairs, column_batches, measure, measured, select

SMALLEST_THRESHOLD = 1e-12
"""Information below this is rounding error."""


@register_jitable
def link_threshold(delta: float, log_size_x: Any, log_size_y: Any, log_size_given: Any) -> Any:
    """The information that links X and Y given Z: equation 9, or equation 7 if Z is empty.

    A size is a number of states. Takes numbers or arrays, from Python or from compiled code.
    """
    return np.maximum(delta * (log_size_x + log_size_y + 2 * log_size_given), SMALLEST_THRESHOLD)


def distance_from_uniform(marginal: np.ndarray) -> float:
    """What a Split on a variable gains: equation 10 with S = 1."""
    return float(xlogy(marginal, marginal * len(marginal)).sum())


def gains_by_split(delta: float, counts: np.ndarray) -> bool:
    """Whether that gain reaches its bound."""
    return not delta or distance_from_uniform(counts / counts.sum()) >= delta * np.log(len(counts))


class DependenceGraph:
    """Links between variables, which are numbered from 0.

    Link k joins ``first[k]`` and ``second[k]``, is listed once, and weighs ``information[k]``.
    """

    def __init__(
        self, n_variables: int, first: np.ndarray, second: np.ndarray, information: np.ndarray
    ) -> None:
        self.n_variables = n_variables
        self.first, self.second, self.information = first, second, information

    @property
    def strength(self) -> np.ndarray:
        """V(Y) of equation 4: the information in each variable's links."""
        ends = np.concatenate((self.first, self.second))
        return np.bincount(ends, np.tile(self.information, 2), self.n_variables)

    def reweighted(self, information: np.ndarray) -> DependenceGraph:
        """The links whose new weight is above 0."""
        kept = information > 0
        return DependenceGraph(
            self.n_variables, self.first[kept], self.second[kept], information[kept]
        )

    def strongest(self, n_links: int) -> DependenceGraph:
        """The links that are among the `n_links` strongest of either end."""
        by_strength = np.argsort(-self.information, kind="stable")
        ends = np.column_stack((self.first, self.second))[by_strength].ravel()
        by_end = np.argsort(ends, kind="stable")
        is_early = np.arange(len(ends)) - ends[by_end].searchsorted(ends[by_end]) < n_links
        kept = np.bincount(by_strength[by_end[is_early] // 2], minlength=len(by_strength))
        return self.reweighted(self.information * (kept > 0))

    def neighbours(self, variable: int) -> np.ndarray:
        return np.append(self.first[self.second == variable], self.second[self.first == variable])

    def components(self) -> list[np.ndarray]:
        """The connected sets of variables, each sorted, in the order of their first."""
        shape = (self.n_variables, self.n_variables)
        links = sparse.csr_array((np.ones(len(self.first)), (self.first, self.second)), shape)
        _, labels = connected_components(links, directed=False)
        return np.split(np.argsort(labels, kind="stable"), np.cumsum(np.bincount(labels))[:-1])


def strongest_links(pairs: Pairs, delta: float, n_links: int) -> DependenceGraph:
    """Each column's `n_links` strongest links, and a maximum spanning forest of all the links.

    That has the components of the whole graph, but a size that is linear in the columns.
    """
    n_columns = len(pairs.gain)
    search = start_prim(1, n_columns, 0.0)
    shape = (n_columns, min(n_links, n_columns))
    partners, weights = np.zeros(shape, np.int64), np.zeros(shape)
    log_sizes = np.log(pairs.bitsets.n_states)
    for start, stop in column_batches(pairs):
        _find_links(pairs, delta, log_sizes, search, partners, weights, start, stop)
    own = np.broadcast_to(np.arange(n_columns)[:, None], (n_columns, shape[1] + 1))
    partners = np.column_stack((partners, search.parent[0]))
    weights = np.column_stack((weights, search.best[0]))
    found = weights > 0
    first, second = np.minimum(own, partners)[found], np.maximum(own, partners)[found]
    _, once = np.unique(first * n_columns + second, return_index=True)
    return DependenceGraph(n_columns, first[once], second[once], weights[found][once])


@kernel
def _find_links(
    pairs: Pairs,
    delta: float,
    log_sizes: Vector[float],
    search: Mutable[Prim],
    partners: Mutable[Matrix[int]],
    weights: Mutable[Matrix[float]],
    start: int,
    stop: int,
) -> None:
    offers = search.offers
    select(pairs, 0)
    for step in range(start, stop):
        column = search.order[0, step]
        measure(pairs, 0, column)
        for other in range(len(offers)):
            information = measured(pairs, other)
            linked = information > link_threshold(delta, log_sizes[column], log_sizes[other], 0.0)
            offers[other] = information if linked else 0.0
        offers[column] = 0.0
        kept, kept_weights = partners[column], weights[column]
        for other in range(len(offers)):
            place = len(kept) - 1
            if offers[other] > kept_weights[place]:
                while place and offers[other] > kept_weights[place - 1]:
                    kept[place], kept_weights[place] = kept[place - 1], kept_weights[place - 1]
                    place -= 1
                kept[place], kept_weights[place] = other, offers[other]
        join_next(search, 0, step, offers)
