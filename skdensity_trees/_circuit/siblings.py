"""Leaves that are each a discrete network times a Gaussian factor, all of one form.

The factors' shifters are columns of the networks. A row that lacks some is *expanded* into a row
for each combination of their states, and those are summed.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from .._statistics.evidence import MISSING, Evidence
from .._statistics.probabilities import log_sums, safe_log
from .._statistics.regions import Region
from .gaussian_factors import GaussianFactors
from .leaves import Drawn, LeafVisits, Marginals
from .networks import Networks
from .number_posteriors import Masses, Normals
from .number_ranges import Box

_CELLS_PER_BLOCK = 2**21
# A visit that has less of a row's weight than this adds nothing to the distribution of a number.
_NEGLIGIBLE_FLOW = 1e-12


class Expanded(NamedTuple):
    """Some rows, in which no shifter is missing any more."""

    evidence: Evidence
    rows: np.ndarray  # of that evidence
    origin: np.ndarray  # (n_rows,) which of the rows before expansion each one stands for
    log_likelihood: np.ndarray | None  # (n_rows,) of the states put in; None if there are none
    put_in: dict[int, np.ndarray]  # by shifter, the rows that lacked it

    @property
    def firsts(self) -> np.ndarray:
        return np.flatnonzero(np.diff(self.origin, prepend=-1))


def count_expansions(evidence: Evidence, rows: np.ndarray, sizes: dict[int, int]) -> np.ndarray:
    """`sizes` has the number of states of each shifter."""
    counts = np.ones(len(rows), np.int64)
    for column, size in sizes.items():
        counts[evidence.states[column, rows] == MISSING] *= size
    return counts


def expand(evidence: Evidence, rows: np.ndarray, sizes: dict[int, int]) -> Expanded:
    counts = count_expansions(evidence, rows, sizes)
    origin = np.repeat(np.arange(len(rows)), counts)
    if len(origin) == len(rows):
        return Expanded(evidence, rows, origin, None, {})
    copies, log_likelihood = evidence.take(rows[origin]), np.zeros(len(origin))
    combination = np.arange(len(origin)) - (np.cumsum(counts) - counts)[origin]
    put_in = {column: np.flatnonzero(copies.states[column] == MISSING) for column in sizes}
    for (column, size), missing in zip(sizes.items(), put_in.values(), strict=True):
        combination[missing], states = np.divmod(combination[missing], size)
        copies.states[column, missing] = states
        if (known := copies.likelihoods) is not None and known.start[column] >= 0:
            chances = known.values[known.start[column] + states, missing % known.values.shape[1]]
            log_likelihood[missing] += safe_log(chances)
    return Expanded(copies, np.arange(len(origin)), origin, log_likelihood, put_in)


@dataclass(frozen=True, eq=False)
class Siblings:
    """Leaves that share a form, and that the same rows reach."""

    factors: GaussianFactors
    networks: Networks | None  # one for each factor, unless the leaves have no other columns

    @classmethod
    def join(cls, parts: Sequence[Siblings]) -> Siblings:
        """Their forms must be equal."""
        forms, *arrays = zip(*(part.factors for part in parts), strict=True)
        factors = GaussianFactors(forms[0], *(np.concatenate(each, axis=-1) for each in arrays))
        networks = [part.networks for part in parts if part.networks]
        return cls(factors, Networks.join(networks) if networks else None)

    @property
    def n_leaves(self) -> int:
        return self.factors.n_factors

    @property
    def shifters(self) -> dict[int, int]:
        return self.factors.form.shifters

    def part(self, start: int, stop: int) -> Siblings:
        if stop - start == self.n_leaves:
            return self
        networks = self.networks and self.networks.part(start, stop)
        return Siblings(self.factors.take(np.arange(start, stop)), networks)

    def blocks(
        self, evidence: Evidence, rows: np.ndarray, width: int = 1
    ) -> Iterator[tuple[slice, Expanded]]:
        """Runs of the rows, expanded, each with room for `width` numbers at every visit."""
        ends = np.cumsum(count_expansions(evidence, rows, self.shifters))
        size, start = _CELLS_PER_BLOCK // (self.n_leaves * width + evidence.n_columns), 0
        while start < len(rows):
            stop = max(start + 1, int(np.searchsorted(ends, ends[start] + size)))
            yield slice(start, stop), expand(evidence, rows[start:stop], self.shifters)
            start = stop

    def score_expanded(self, block: Expanded, maximize: bool) -> np.ndarray:
        """Shape (n_expanded_rows, n_leaves)."""
        reading = self.factors.form.read(block.evidence, block.rows)
        scores = self.factors.score(reading)
        if regions := self._regions(block.evidence):
            scores += safe_log(Box(self.factors, regions, reading.cells).probabilities())
        if self.networks is not None:
            visits = LeafVisits.of_all(block.rows, self.n_leaves)
            self.networks.score(block.evidence, visits, maximize)
            scores += visits.log_value.reshape(self.n_leaves, -1).T
        return scores if block.log_likelihood is None else scores + block.log_likelihood[:, None]

    def score(self, block: Expanded, maximize: bool) -> np.ndarray:
        scores = self.score_expanded(block, maximize)
        if block.log_likelihood is None:
            return scores
        return (np.maximum.reduceat if maximize else log_sums)(scores, block.firsts)

    def add_marginals(
        self, block: Expanded, rows: np.ndarray, flow: np.ndarray, marginals: Marginals
    ) -> None:
        """`flow` has shape (n_expanded_rows, n_leaves), and `rows` are those before expansion."""
        evidence, targets = block.evidence, rows[block.origin]
        self._add_numbers(block, targets, flow, marginals)
        if self.networks is None or not (marginals.start[self.networks.scopes()[1]] >= 0).any():
            return
        visits = LeafVisits.of_all(block.rows, self.n_leaves)._replace(flow=flow.T.ravel())
        if block.log_likelihood is None:
            self.networks.add_marginals(evidence, visits, marginals)
            return
        found = np.zeros((len(marginals.probabilities), len(targets)))
        self.networks.add_marginals(evidence, visits, marginals._replace(probabilities=found))
        for column, lacking in block.put_in.items():
            if marginals.start[column] >= 0:
                lines = marginals.start[column] + evidence.states[column, lacking]
                found[lines, lacking] = flow[lacking].sum(axis=1)
        marginals.probabilities[:, rows] += np.add.reduceat(found, block.firsts, axis=1)

    def _add_numbers(
        self, block: Expanded, targets: np.ndarray, flow: np.ndarray, marginals: Marginals
    ) -> None:
        form, numbers = self.factors.form, block.evidence.numbers
        places = np.flatnonzero(marginals.start[form.columns] >= 0)
        if not len(places):
            return
        assert numbers is not None
        moments = self.factors.infer(form.read(block.evidence, block.rows).cells, places)
        row, leaf = np.nonzero(flow > _NEGLIGIBLE_FLOW)
        for place, means, variances in zip(places.tolist(), *moments, strict=True):
            column = int(form.columns[place])
            missing = np.isnan(numbers.positions[numbers.lines(column), block.rows[row]])
            visit = row[missing], leaf[missing]
            target, weights, axis = targets[visit[0]], flow[visit], numbers.axes[column]
            outcomes = np.flatnonzero(form.outcome_places == place)
            for outcome in outcomes[:-1]:
                chances = weights * np.exp(self.factors.log_chances[outcome, visit[1]])
                marginals.add(column, axis, Masses(form.mass_positions[outcome], target, chances))
            if len(outcomes):
                weights = weights * np.exp(self.factors.log_chances[outcomes[-1], visit[1]])
            deviations = np.sqrt(variances[visit])
            normals = Normals(form.maps, place, target, weights, means[visit], deviations)
            marginals.add(column, axis, normals)

    def fill(
        self, evidence: Evidence, rows: np.ndarray, rng: np.random.Generator | None, drawn: Drawn
    ) -> None:
        """Under a single leaf."""
        for run, block in self.blocks(evidence, rows):
            chosen = block.firsts
            if block.log_likelihood is not None:
                scores = self.score_expanded(block, rng is None)[:, 0]
                scores += 0.0 if rng is None else rng.gumbel(size=len(scores))
                chosen = np.lexsort((-scores, block.origin))[chosen]
            self.complete(block.evidence.take(block.rows[chosen]), rows[run], rng, drawn)

    def complete(
        self, evidence: Evidence, targets: np.ndarray, rng: np.random.Generator | None, drawn: Drawn
    ) -> None:
        """Under a single leaf, write whole rows that lack no shifter. `evidence` is used up."""
        rows, own = np.arange(len(targets)), Drawn(evidence.states.copy(), {})
        if self.networks is not None:
            visits = LeafVisits.of_all(rows, 1)._replace(flow=np.ones(len(rows)))
            self.networks.fill(evidence, visits, rng, own)
            _, columns = self.networks.scopes()
            drawn.states[columns[:, None], targets] = own.states[columns]
        form, numbers = self.factors.form, evidence.numbers
        assert numbers is not None
        if rng is not None and (regions := self._regions(evidence)):
            box = Box(self.factors, regions, form.read(evidence, rows).cells)
            ranged = form.columns[[side.place for side in box.sides]]
            numbers.positions[numbers.lines(ranged)] = box.draw(rows, rng)
        seen = numbers.positions[numbers.lines(form.columns)]
        filled = self.factors.fill(form.read(evidence, rows).cells, rng)
        drawn.set_positions(form.columns, targets, np.where(np.isnan(seen), filled, seen))

    def _regions(self, evidence: Evidence) -> dict[int, Region]:
        """Those of the factors' columns."""
        columns = self.factors.form.columns
        return {at: region for at, region in (evidence.regions or {}).items() if at in columns}
