"""Gaussian factors: the distribution of some numeric columns, given a few labels.

A cell is either one of its column's *point masses*, with a chance of its own, or else an ordinary
number. Ordinary numbers pass through monotone maps and are then a linear Gaussian network, to which
a point mass is a missing cell. Each state of each *shifter*, a column of few labels, adds its
*effect* to the means. The factors of one mixture share a `Form`, and are worked out together.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import breadth_first_order, minimum_spanning_tree

from .._statistics.cell_numbers import ABSENT
from .._statistics.evidence import Evidence
from .kalman import score_rows
from .lanes import Cells, Families, Lanes
from .missing_numbers import draw_numbers, infer_missing
from .monotone_maps import Mapped, Maps, map_positions

MAX_COMBINATIONS = 512
"""Of the states of a factor's shifters."""
MAX_AWAITING = 256
"""Columns that await a child at once. In a full covariance, that is all of them."""

_LANES = 128  # Enough to repay starting a loop, and few enough to stay in cache.
_NEVER = -700.0  # A finite logarithm of 0, which a product with 0 cancels.


class Reading(NamedTuple):
    """Rows as a `Form` sees them."""

    cells: Cells
    outcomes: np.ndarray  # (n_rows, n_outcomes) marks; see `Form.outcome_places`
    log_rest: np.ndarray  # (n_rows,) the part of the score that no parameter changes


@dataclass(frozen=True, eq=False)
class Form:
    """All of a factor but its parameters."""

    columns: np.ndarray  # by place in the network
    maps: Maps
    family_start: np.ndarray  # These two are as in `Families`.
    members: np.ndarray
    shifters: dict[int, int]  # each one's number of states
    mass_places: np.ndarray  # (n_masses,)
    mass_positions: np.ndarray

    @cached_property
    def key(self) -> tuple[bytes, ...]:
        """Equal for equal forms."""
        shifters = np.array([*self.shifters.items()])
        arrays = self.columns, *self.maps, self.family_start, self.members, shifters
        return tuple(each.tobytes() for each in (*arrays, self.mass_places, self.mass_positions))

    @cached_property
    def owners(self) -> np.ndarray:
        """The place of the column to whose family each entry belongs."""
        return np.repeat(np.arange(len(self.columns)), np.diff(self.family_start))

    @cached_property
    def own_entries(self) -> np.ndarray:
        return self.family_start[1:] - 1

    @cached_property
    def largest_family(self) -> int:
        return int(np.diff(self.family_start).max())

    @property
    def has_children(self) -> np.ndarray:
        return self.families.last_child > np.arange(len(self.columns))

    @cached_property
    def families(self) -> Families:
        last_child = np.zeros(len(self.columns), np.int64)
        np.maximum.at(last_child, self.members, self.owners)
        slots, free, n_slots = np.empty_like(last_child), list[int](), 0
        freed: dict[int, list[int]] = {}
        for place, last in enumerate(last_child.tolist()):
            if not free:
                free, n_slots = [n_slots], n_slots + 1
            slots[place] = free.pop()
            freed.setdefault(last, []).append(slots[place])
            free += freed.pop(place, [])
        return Families(self.family_start, self.members, last_child, slots)

    @property
    def n_effects(self) -> int:
        """The intercept, and then one for each state of each shifter."""
        return 1 + sum(self.shifters.values())

    @cached_property
    def outcome_places(self) -> np.ndarray:
        """The outcomes are the point masses, then an ordinary number in each of their columns."""
        return np.concatenate((self.mass_places, np.unique(self.mass_places)))

    def read(self, evidence: Evidence, rows: np.ndarray) -> Reading:
        """No shifter may be missing in these rows."""
        numbers = evidence.numbers
        assert numbers is not None
        chosen = numbers.lines(self.columns)[:, None], rows
        positions, outcomes = numbers.positions[chosen], np.empty((len(rows), 0), np.bool_)
        if len(self.mass_places):
            mass, hits = np.nonzero(positions[self.mass_places] == self.mass_positions[:, None])
            positions[self.mass_places[mass], hits] = np.nan
            outcomes = ~np.isnan(positions[self.outcome_places].T)
            outcomes[:, : len(self.mass_places)] = False
            outcomes[hits, mass] = True
        spans = None if numbers.spans is None else numbers.spans[:, chosen[0], rows]
        mapped = map_positions(self.maps, positions, spans)
        patterns = _group_by_pattern(np.isnan(mapped.centres))
        cells = Cells(mapped, self._effects(evidence.states, rows), *patterns)
        return Reading(cells, outcomes, mapped.log_width - numbers.log_in_state[chosen].sum(axis=0))

    def no_numbers(self, states: np.ndarray, rows: np.ndarray) -> Cells:
        """Rows of which only the shifters are known."""
        mapped = map_positions(self.maps, np.full((len(self.columns), len(rows)), np.nan))
        pattern, order = np.zeros(len(rows), np.int64), np.arange(len(rows))
        return Cells(mapped, self._effects(states, rows), pattern, order)

    def _effects(self, states: np.ndarray, rows: np.ndarray) -> np.ndarray:
        effects = np.zeros((len(rows), 1 + len(self.shifters)), np.int64)
        first = 1
        for number, (column, size) in enumerate(self.shifters.items(), 1):
            effects[:, number] = states[column, rows]
            effects[:, number] += first
            first += size
        return effects

    def log_shares(self, counts: np.ndarray) -> np.ndarray:
        """Counts of the outcomes, shape (n_outcomes, n_factors), as chances within each column."""
        totals = np.zeros((len(self.columns), counts.shape[1]))
        np.add.at(totals, self.outcome_places, counts)
        return np.log(np.maximum(counts / totals[self.outcome_places], np.exp(_NEVER)))


class GaussianFactors(NamedTuple):
    """The last axis of each array is the factors."""

    form: Form
    effects: np.ndarray  # (n_effects, n_columns)
    coefficients: np.ndarray  # by entry: a parent's weight, or the variance of the column's noise
    rounding: np.ndarray  # by column: the variance that rounding adds to what its children see
    log_chances: np.ndarray  # by outcome

    @property
    def n_factors(self) -> int:
        return self.effects.shape[2]

    def take(self, chosen: np.ndarray) -> GaussianFactors:
        return GaussianFactors(self.form, *(each.take(chosen, axis=-1) for each in self[1:]))

    def n_parameters(self) -> int:
        form = self.form
        n_means = (form.n_effects - len(form.shifters)) * len(form.columns)
        return self.n_factors * (n_means + len(form.members) + len(form.mass_places))

    def score(self, reading: Reading) -> np.ndarray:
        """Shape (n_rows, n_factors)."""
        scores = self.score_cells(reading.cells)
        scores += reading.log_rest[:, None]
        return scores + reading.outcomes @ self.log_chances if len(self.log_chances) else scores

    def score_cells(self, cells: Cells, as_points: bool = False) -> np.ndarray:
        """The part of `score` that the linear networks give."""
        scores = np.empty((len(cells.order), self.n_factors))
        score_rows(self.form.families, self.lanes(len(scores)), cells, as_points, scores)
        return scores

    def infer(self, cells: Cells, places: np.ndarray) -> np.ndarray:
        """Means and variances on the normal scale: (2, n_places, n_rows, n_factors).

        They are set only for cells that are missing.
        """
        moments = np.empty((2, len(places), len(cells.order), self.n_factors))
        infer_missing(self.form.families, self.lanes(len(cells.order)), cells, places, moments)
        return moments

    def regress_in_turn(self, cells: Cells, places: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each of some missing columns on those before it, given the cells that the first row has.

        Returns the slopes, (n_places, n_places, n_factors), and the deviations of the errors.
        """
        # For each place, a row with those before it at 0, and then rows with one of them at 1.
        own, raised = np.tril_indices(len(places))
        centres = np.repeat(cells.mapped.centres[:1], len(own), axis=0)
        before = np.arange(len(places)) < own[:, None]
        centres[:, places] = np.where(before, np.arange(len(places)) == raised[:, None], np.nan)
        mapped = Mapped(centres, np.zeros_like(centres), np.zeros_like(centres), np.zeros(len(own)))
        effects = np.repeat(cells.effects[:1], len(own), axis=0)
        probes = Cells(mapped, effects, *_group_by_pattern(np.isnan(centres)))
        means, variances = self.infer(probes, places)[:, own, np.arange(len(own))]
        slopes = np.zeros((len(places), len(places), self.n_factors))
        slopes[own, raised] = means - means[own == raised][own]
        return slopes, np.sqrt(variances[own == raised])

    def fill(self, cells: Cells, rng: np.random.Generator | None) -> np.ndarray:
        """Under a single factor, positions for the missing cells, shape (n_columns, n_rows).

        With no `rng`, each is the median of an ordinary number, unless a point mass is likelier.
        """
        form, n_rows = self.form, len(cells.order)
        positions = np.full((len(form.columns), n_rows), np.nan)
        seed = -1 if rng is None else int(rng.integers(2**63))
        draw_numbers(form.families, self.lanes(n_rows), cells, form.maps, seed, positions)
        for place in np.unique(form.mass_places):
            own = np.flatnonzero(form.outcome_places == place)
            noise = np.zeros((n_rows, 1)) if rng is None else rng.gumbel(size=(n_rows, len(own)))
            outcome = own[(self.log_chances[own, 0] + noise).argmax(axis=1)]
            on_mass = outcome < len(form.mass_places)
            positions[place, on_mass] = form.mass_positions[outcome[on_mass]]
        return positions

    def without_absence(self) -> GaussianFactors:
        """With being missing ruled out, where it is a state."""
        chances = np.exp(self.log_chances)
        chances[np.flatnonzero(self.form.mass_positions == ABSENT)] = 0.0
        return self._replace(log_chances=self.form.log_shares(chances))

    def strongest_trees(self) -> Iterator[tuple[np.ndarray, np.ndarray, np.ndarray]]:
        """For each factor, the Chow-Liu forest of its links: parents, children and information."""
        form, n_columns = self.form, len(self.form.columns)
        states = np.zeros((max(form.shifters, default=0) + 1, 1), np.uint8)
        cells = form.no_numbers(states, np.zeros(1, np.intp))
        lanes, asked = self.lanes(1), np.empty(0, np.int64)
        infer_missing(form.families, lanes, cells, asked, np.empty((0, 0, 0, 0)))
        variances = lanes.covariance[form.own_entries]
        squares = lanes.covariance**2 / (variances[form.owners] * variances[form.members])
        links = form.owners != form.members
        information = -0.5 * np.log1p(-squares[links].clip(1e-300, 1 - 1e-15))
        # One more node has a costly edge to every column. Those that stay lead to the roots.
        every, hub = np.arange(n_columns), np.full(n_columns, n_columns)
        ends = np.hstack(([form.owners[links], form.members[links]], [hub, every])).astype(np.int32)
        for own in information.T:
            costs = np.concatenate((100 - own, 200.0 + every))
            graph = minimum_spanning_tree(sparse.csr_array((costs, ends), (n_columns + 1,) * 2))
            _, parent = breadth_first_order(graph, n_columns, directed=False)
            children = np.flatnonzero(parent[:-1] < n_columns)
            costs = (graph + graph.T)[parent[children], children] if len(children) else np.empty(0)
            yield form.columns[parent[children]], form.columns[children], 100 - costs

    def lanes(self, n_rows: int) -> Lanes:
        form, n_copies = self.form, max(1, min(n_rows, _LANES // self.n_factors))
        coefficients = np.concatenate([self.coefficients] * n_copies, axis=1)
        n_columns, n_lanes = len(form.columns), coefficients.shape[1]
        n_slots, scale = int(form.families.slot.max()) + 1, coefficients[form.own_entries] ** -0.5
        return Lanes(
            np.require(self.effects, requirements=["C", "W"]),
            coefficients,
            np.concatenate([self.rounding] * n_copies, axis=1),
            np.array([scale, np.log(scale)]),
            deviation=np.empty((n_columns, n_lanes)),
            scratch=np.empty((7, n_lanes)),
            awaiting=np.empty((n_slots + 1, n_slots, n_lanes)),
            precision=np.empty_like(coefficients),
            covariance=np.empty_like(coefficients),
            listed=np.full((2, n_columns), -1),
            pairs=np.empty((n_slots * (n_slots + 1) // 2, 3), np.int64),
        )


def _group_by_pattern(missing: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """A number for each row's pattern of missing cells, and the rows in the order of those."""
    if (missing == missing[0]).all():
        return np.zeros(len(missing), np.int64), np.arange(len(missing))
    packed = np.packbits(missing, axis=1)
    _, pattern = np.unique(packed.view(f"V{packed.shape[1]}")[:, 0], return_inverse=True)
    return pattern, np.argsort(pattern, kind="stable")
