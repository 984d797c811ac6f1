"""Weighted rows of states: what a learner sees of a table."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from .cell_numbers import CellNumbers
from .evidence import MISSING, Evidence


@dataclass(eq=False)
class Rows(Evidence):
    """A row stands for one or more *units*: independent observations, of equal weight.

    Whatever is held out, left out or resampled is a whole unit, so a heavy row is never on both
    sides.
    """

    weights: np.ndarray  # (n_rows,) adding up to the effective number of units
    n_states: np.ndarray  # (n_columns,)
    unit_weights: np.ndarray | None = None  # (n_rows,) what one unit weighs; None if all weigh 1
    n_bins: np.ndarray | None = None  # (n_columns,) leading states that are neighbouring ranges
    # The result of `count_chow_liu`, if counting the units has found it already.
    chow_liu: Any = field(default=None, init=False)

    @classmethod
    def stack(cls, parts: Sequence[Rows]) -> Rows:
        """The rows of several parts of one table."""
        numbers = [part.numbers for part in parts if part.numbers]
        even = all(part.unit_weights is None for part in parts)
        return replace(
            parts[0],
            states=np.hstack([part.states for part in parts]),
            numbers=CellNumbers.stack(numbers) if numbers else None,
            weights=np.concatenate([part.weights for part in parts]),
            unit_weights=None if even else np.concatenate([part.weight_of_one for part in parts]),
        )

    @cached_property
    def total(self) -> float:
        return float(self.weights.sum())

    @cached_property
    def state_counts(self) -> np.ndarray:
        """The weight of each state of each column, shape (n_columns, max(n_states))."""
        counts = np.zeros((self.n_columns, self.n_states.max()))
        for column_counts, states in zip(counts, self.states, strict=True):
            column_counts[:] = np.bincount(states, self.weights, MISSING)[: len(column_counts)]
        return counts

    @property
    def weight_of_one(self) -> np.ndarray:
        """What one unit of each row weighs."""
        return np.ones(self.n_rows) if self.unit_weights is None else self.unit_weights

    @property
    def units(self) -> np.ndarray:
        """The number of units in each of some merged rows."""
        return np.maximum(np.rint(self.weights / self.weight_of_one), 1).astype(np.int64)

    def take(self, chosen: np.ndarray) -> Self:
        taken = super().take(chosen)
        taken.weights = self.weights[chosen]
        taken.unit_weights = None if self.unit_weights is None else self.unit_weights[chosen]
        return taken

    def narrowed(self, columns: np.ndarray) -> Rows:
        """The same rows, over some of the columns."""
        return replace(
            self,
            states=self.states[columns],
            numbers=self.numbers and self.numbers.narrowed(columns),
            n_states=self.n_states[columns],
            n_bins=None if self.n_bins is None else self.n_bins[columns],
        )

    def without_numbers(self) -> Rows:
        return self if self.numbers is None else replace(self, numbers=None).share_tree_of(self)

    @property
    def binned(self) -> Rows:
        """Merged rows without their numbers, merged again."""
        return self if self.numbers is None else self.without_numbers().merged()

    def reweighted(self, weights: np.ndarray) -> Rows:
        """A part of each row's weight, without the rows that it leaves empty."""
        rows = replace(self, weights=weights)
        return rows if weights.all() else rows.take(np.flatnonzero(weights))

    def rescaled(self) -> Rows:
        """The same distribution, with weights that add up to the effective number of units."""
        if self.unit_weights is None:
            return self
        weights, unit_weights = effective_weights(self.weights, self.unit_weights)
        return replace(self, weights=weights, unit_weights=unit_weights)

    def share_tree_of(self, other: Rows) -> Rows:
        """Take over the Chow-Liu tree that was found for the same rows on another scale."""
        if other.chow_liu is not None and np.array_equal(self.n_states, other.n_states):
            tree, counts = other.chow_liu
            self.chow_liu = tree, counts * (self.total / other.total)
        return self

    def merged(self) -> Rows:
        """The distinct rows in sorted order, each with its total weight.

        Random draws start from these, so they depend neither on the order of the rows nor on
        whether a row is repeated or weighted.
        """
        # Each row's rank by the columns so far, with further columns appended while 62 bits last.
        rank, n_ranks = np.zeros(self.n_rows, np.int64), 1
        for cells, size in zip(self.states, self.n_states.tolist(), strict=True):
            if n_ranks * (size + 1) > 2**62:
                distinct, rank = np.unique(rank, return_inverse=True)
                n_ranks = len(distinct)
                if n_ranks == self.n_rows:
                    break
            rank *= size + 1
            rank += np.minimum(cells, size)
            n_ranks *= size + 1
        distinct, rank = np.unique(rank, return_inverse=True)
        for positions in () if self.numbers is None else self.numbers.positions:
            if len(distinct) == self.n_rows:
                break
            keys = rank * self.n_rows + np.unique(positions, return_inverse=True)[1]
            distinct, rank = np.unique(keys, return_inverse=True)
        example = np.empty(len(distinct), np.intp)
        example[rank] = np.arange(self.n_rows)
        rows = replace(self.take(example), weights=np.bincount(rank, self.weights))
        if self.unit_weights is None:
            return rows
        units = np.maximum(np.rint(np.bincount(rank, self.weights / self.unit_weights)), 1)
        return replace(rows, unit_weights=rows.weights / units)


def effective_weights(
    weights: np.ndarray, unit_weights: np.ndarray
) -> tuple[np.ndarray, np.ndarray | None]:
    """Both, scaled so that the weights add up to Kish's effective sample size, (Σ w)² / Σ w²."""
    lightest, top = weights.min(), unit_weights.max()
    if unit_weights.min() == top == 1:
        return weights, None
    if unit_weights.min() > top * (1 - 1e-9):
        counts = weights / unit_weights
        return np.where(is_whole(counts), np.rint(counts), counts), None
    if lightest < weights.max() and is_whole(weights / lightest).all():  # Their scale can go.
        weights, unit_weights = np.rint(weights / lightest), unit_weights / lightest
    fraction, exponent = math.frexp(weights.sum() / np.einsum("r,r", weights, unit_weights))
    # A factor of few bits keeps sums of whole weights exact, whatever their order.
    factor = math.ldexp(round(fraction * 2**16), exponent - 16)
    return weights * factor, unit_weights * factor


def is_whole(values: np.ndarray) -> np.ndarray:
    """Which positive numbers are whole, but for rounding error."""
    return np.abs(values - np.rint(values)) < 1e-9 * values
