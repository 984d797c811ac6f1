"""The form of a Gaussian factor: its columns, their maps, their shifters and their parents."""

from typing import NamedTuple

import numpy as np
from scipy.linalg import orth

from .._circuit.gaussian_factors import Form
from .._circuit.monotone_maps import Maps, map_positions
from .._statistics.graphs import Tree, maximum_spanning_tree
from .._statistics.rows import Rows
from . import defaults
from .holdout import thinned
from .map_choice import can_choose_jointly, choose_maps
from .map_shapes import Bends
from .number_columns import NumberColumn, without_foreseen_masses
from .shifters import choose_shifters

MAX_GAUSSIAN_COLUMNS = 20_000
"""Finding parents takes a correlation for every pair of columns: 1.6 GB at this width."""


def most_parents(n_columns: int, n_components: int = 1) -> int:
    """Enough for a full covariance, unless the table is wide or the components very many."""
    most = min(defaults.MAX_FULL_COLUMNS, np.sqrt(defaults.MAX_FULL_CELLS / n_components))
    return n_columns if n_columns <= most else defaults.WIDE_PARENTS


class Scaled(NamedTuple):
    """A table on the normal scale: all of a form but its links."""

    columns: dict[int, NumberColumn]
    maps: list[Maps]
    shifters: dict[int, int]  # each one's number of states
    # (n_columns, n_rows) what the shifters leave of some rows, standardised; 0 for a missing cell.
    # Each row is scaled by the root of its weight, so that products need no weights.
    sample: np.ndarray
    within_cells: np.ndarray  # (n_columns,) the variance within a cell, on average

    def information(self, weights: np.ndarray | None = None) -> np.ndarray:
        """The mutual information of each two columns, with -inf on the diagonal."""
        sample = self.sample if weights is None else _standardised(self.sample, weights)
        sample = sample.astype(np.float32) if len(sample) > 1000 else sample  # half the memory
        found = sample @ sample.T
        for line in np.array_split(found, len(found) // 64 + 1):  # In place, and in cache.
            line[:] = -0.5 * np.log1p(-np.minimum((line / sample.shape[1]) ** 2, 1 - 1e-7))
        np.fill_diagonal(found, -np.inf)
        return found

    def on(self, rows: Rows, rng: np.random.Generator) -> Scaled:
        """With the same maps and shifters, but other rows to choose the links."""
        rows = _affordable(rows, len(self.columns), rng)
        mapped = map_positions(Maps.join(self.maps), _ordinary_positions(rows, self.columns))
        sample = _standardised(mapped.centres.T, rows.weights)
        _, sample = choose_shifters(rows, np.array(list(self.shifters), np.intp), sample)
        return self._replace(sample=sample)

    def straightened(self, rows: Rows, rng: np.random.Generator) -> Scaled:
        maps = [Bends.of(column).make_map(0) for column in self.columns.values()]
        return self._replace(maps=maps).on(rows, rng)

    def form(self, order: np.ndarray, parents: list[list[int]]) -> Form:
        """Both give columns by their places in `columns`; `parents` is in that order too."""
        place = np.argsort(order)
        families = [[*sorted(place[parents[own]].tolist()), at] for at, own in enumerate(order)]
        found = list(self.columns.values())
        masses = [found[own].masses for own in order]
        return Form(
            np.array(list(self.columns))[order],
            Maps.join([self.maps[own] for own in order]),
            np.cumsum([0, *map(len, families)]),
            np.concatenate(families),
            self.shifters,
            np.repeat(np.arange(len(order)), list(map(len, masses))),
            np.concatenate(masses),
        )

    def tree_form(self, tree: Tree) -> Form:
        parents = [[parent] if parent >= 0 else [] for parent in tree.parent.tolist()]
        return self.form(_depth_first(tree), parents)

    def network_form(self, max_parents: int, least_information: float = -np.inf) -> Form:
        """The Chow-Liu tree, in which each column then takes more parents from its parent's."""
        n_columns = len(self.columns)
        if not max_parents:
            return self.form(np.arange(n_columns), [[]] * n_columns)
        if max_parents >= n_columns - 1 and least_information == -np.inf:
            # A missing column with no children is summed out exactly, so the coarsest come last.
            covariance = self.sample @ self.sample.T + 1e-6 * np.eye(n_columns)
            coarseness = self.within_cells * np.diag(np.linalg.inv(covariance))
            order = np.argsort(coarseness, kind="stable")
            return self.form(order, [order[:at].tolist() for at in np.argsort(order)])
        tree = maximum_spanning_tree(self.information(), least_information)
        parents: list[list[int]] = [[] for _ in range(n_columns)]
        for own, parent in zip(tree.order.tolist(), tree.parent[tree.order].tolist(), strict=True):
            if parent >= 0:
                offered = [parent, *parents[parent]]
                parents[own] = self._best_parents(own, offered, max_parents, least_information)
        return self.form(_depth_first(tree), parents)

    def member_form(self, max_parents: int) -> Form:
        """Among a few columns, leaving out a link saves little and may break a sum."""
        top = most_parents(len(self.columns))
        return self.network_form(max_parents if 2 * max_parents < top else top)

    def _best_parents(self, own: int, offered: list[int], most: int, least: float) -> list[int]:
        """The first that is offered, less the others that add least."""
        while len(offered) > 1 and most > 1:
            family = self.sample[[*offered, own]]
            precision = np.linalg.inv(family @ family.T + 1e-3 * np.eye(len(family)))
            squares = precision[-1, 1:-1] ** 2 / (np.diag(precision)[1:-1] * precision[-1, -1])
            if len(offered) <= most and -0.5 * np.log1p(-squares.min()) > least:
                break
            del offered[1 + squares.argmin()]
        return offered[:most]


def scale_table(
    rows: Rows, columns: dict[int, NumberColumn], style: str, rng: np.random.Generator
) -> Scaled:
    """`style` is as in `choose_maps`."""
    if len(columns) > MAX_GAUSSIAN_COLUMNS:
        raise ValueError(
            f"numeric_model='gaussian' takes at most {MAX_GAUSSIAN_COLUMNS:,} columns of numbers, "
            f"and X has {len(columns):,}. Choose 'bins'."
        )
    rows = _affordable(rows, len(columns), rng)
    if style != "smooth":  # Only a fine map can give an ordinary value a large probability.
        columns = without_foreseen_masses(columns, rows.take(_spread(np.arange(rows.n_rows))))
    positions = _ordinary_positions(rows, columns)
    judged = np.flatnonzero(~np.isnan(positions).any(axis=0))  # A gap would blur a sum of columns.
    if not can_choose_jointly(len(columns), len(judged)) or len(judged) < rows.n_rows / 20:
        judged = np.arange(rows.n_rows)
    judged, labels = _spread(judged), np.setdiff1d(np.arange(rows.n_columns), list(columns))

    # Maps and shifters depend on each other, so rough maps find the shifters first.
    is_twofold = len(labels) and can_choose_jointly(len(columns), len(judged))
    explained = np.empty((len(judged), 0))
    for own_style in ("smooth", style) if is_twofold else (style,):
        maps = choose_maps(list(columns.values()), positions[:, judged], explained, own_style)
        mapped = map_positions(Maps.join(maps), positions)
        sample = _standardised(mapped.centres.T, rows.weights)
        shifters, sample = choose_shifters(rows, labels, sample)
        marks = [rows.states[at, judged, None] == np.arange(size) for at, size in shifters.items()]
        explained = orth(np.hstack(marks, dtype=np.float64)) if marks else explained
    return Scaled(columns, maps, shifters, sample, mapped.within_cells().mean(axis=0))


def _affordable(rows: Rows, n_columns: int, rng: np.random.Generator) -> Rows:
    most = max(defaults.MAX_JUDGED_ROWS, defaults.MAX_SCALED_CELLS // n_columns)
    return thinned(rows, most, rng)


def _ordinary_positions(rows: Rows, columns: dict[int, NumberColumn]) -> np.ndarray:
    """Shape (n_columns, n_rows), with NaN for a point mass."""
    assert rows.numbers is not None
    positions = rows.numbers.positions[rows.numbers.lines(np.array(list(columns)))]
    for cells, column in zip(positions, columns.values(), strict=True):
        cells[(cells[:, None] == column.masses).any(axis=1)] = np.nan
    return positions


def _spread(rows: np.ndarray) -> np.ndarray:
    return rows[:: (len(rows) - 1) // defaults.MAX_JUDGED_ROWS + 1]


def _standardised(sample: np.ndarray, weights: np.ndarray) -> np.ndarray:
    present = ~np.isnan(sample) * weights
    sample = np.nan_to_num(sample)
    means = (sample * present).sum(axis=1) / np.maximum(present.sum(axis=1), 1e-300)
    sample = (sample - means[:, None]) * np.sqrt(present)
    return sample / np.sqrt(np.mean(sample**2, axis=1, keepdims=True) + 1e-300)


def _depth_first(tree: Tree) -> np.ndarray:
    """With each column's largest branch last, so that few columns await a child at once."""
    sizes = np.ones(len(tree.order) + 1)
    children: list[list[int]] = [[] for _ in sizes]
    for column in tree.order[::-1].tolist():  # The last entry stands for the roots' parent.
        sizes[tree.parent[column]] += sizes[column]
        children[tree.parent[column]].append(column)
    order, waiting = [], [-1]
    while waiting:
        order.append(waiting.pop())
        waiting += sorted(children[order[-1]], key=lambda child: -sizes[child])
    return np.array(order[1:])
