"""The kind of leaf that has a Gaussian factor. Its leaves lie in groups of `Siblings`."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from .._runtime.fields import Record, read_field
from .._statistics.evidence import Evidence
from .._statistics.probabilities import log_sums, normalize_joint
from .gaussian_records import describe_factors, restore_factors
from .leaves import Drawn, LeafVisits, Leaves, Marginals
from .siblings import Siblings, count_expansions, expand

# A few rows would spend their time in Python, group by group, so they go through a copy in which
# groups of equal form are joined. Many rows are quicker in small groups, which stay in cache.
_FEW_ROWS, _MAX_JOINED_SIZE = 64, 2**23


@dataclass(frozen=True, eq=False)
class GaussianLeaves(Leaves):
    groups: tuple[Siblings, ...]
    given: Evidence | None = None  # one row, on which draws are conditioned

    code = 3

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(tuple(group for part in parts for group in part.groups))

    def part(self, start: int, stop: int) -> Self:
        groups = (
            group.part(max(start - leaves[0], 0), min(stop - leaves[0], len(leaves)))
            for leaves, group in self._runs
            if start <= leaves[-1] and leaves[0] < stop
        )
        return type(self)(tuple(groups))

    def scopes(self) -> tuple[np.ndarray, np.ndarray]:
        sizes, scopes = [], []
        for group in self.groups:
            columns = np.tile(group.factors.form.columns, (group.n_leaves, 1))
            if group.networks is not None:
                columns = np.hstack((columns, group.networks.scopes()[1].reshape(len(columns), -1)))
            sizes.append(np.full(*columns.shape))
            scopes.append(columns.ravel())
        return np.concatenate(sizes), np.concatenate(scopes)

    def number_columns(self) -> set[int]:
        return {column for group in self.groups for column in group.factors.form.columns.tolist()}

    def most_expansions(self, evidence: Evidence) -> int:
        first = np.zeros(1, np.intp)
        return max(int(count_expansions(evidence, first, each.shifters)[0]) for each in self.groups)

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = []
        for leaves, group in self._runs:
            form = group.factors.form
            linked = form.columns[[form.members, form.owners]][:, form.members != form.owners]
            shifters = np.fromiter(form.shifters, int)
            shifted = np.reshape(np.meshgrid(shifters, form.columns), (2, -1))
            ends = np.hstack((linked, shifted))
            found.append(np.vstack((np.repeat(leaves, ends.shape[1]), np.tile(ends, len(leaves)))))
            if group.networks is not None:
                found.append(np.add(group.networks.edges(), [[leaves[0]], [0], [0]]))
        leaf, parent, child = np.hstack(found)
        return leaf, parent, child

    def tree_edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        found = []
        for leaves, group in self._runs:
            trees = group.factors.strongest_trees()
            for leaf, (parents, children, _) in zip(leaves, trees, strict=True):
                found.append(np.array([np.full(len(parents), leaf), parents, children]))
            if group.networks is not None:
                found.append(np.add(group.networks.edges(), [[leaves[0]], [0], [0]]))
        leaf, parent, child = np.hstack(found)
        return leaf, parent, child

    def n_parameters(self) -> int:
        discrete = sum(each.networks.n_parameters() for each in self.groups if each.networks)
        return discrete + sum(each.factors.n_parameters() for each in self.groups)

    @property
    def size(self) -> int:
        discrete = sum(each.networks.size for each in self.groups if each.networks)
        return discrete + sum(each.factors.n_parameters() for each in self.groups)

    def describe(self) -> Record:
        return {"gaussian_leaves": [describe_factors(e.factors, e.networks) for e in self.groups]}

    @classmethod
    def restore(cls, record: Record, n_states: np.ndarray) -> Self:
        records = read_field(record, "gaussian_leaves", list)
        return cls(tuple(Siblings(*restore_factors(each, n_states)) for each in records))

    def score(self, evidence: Evidence, visits: LeafVisits, maximize: bool) -> None:
        for group, rows, places in self._visited(evidence, visits):
            for run, block in group.blocks(evidence, rows):
                visits.log_value[places[run]] = group.score(block, maximize)

    def add_marginals(self, evidence: Evidence, visits: LeafVisits, marginals: Marginals) -> None:
        n_asked = int((marginals.start >= 0).sum())
        for group, rows, places in self._visited(evidence, visits):
            flows = visits.flow[places]
            reached = np.flatnonzero(flows.any(axis=1))
            for run, block in group.blocks(evidence, rows[reached], n_asked):
                own = reached[run][block.origin]
                flow = flows[own]
                if block.log_likelihood is not None:
                    scores = group.score_expanded(block, False)
                    log_totals = log_sums(scores, block.firsts)[block.origin]
                    flow *= np.exp(scores - np.where(log_totals > -np.inf, log_totals, np.inf))
                group.add_marginals(block, rows[reached[run]], flow, marginals)

    def fill(
        self, evidence: Evidence, visits: LeafVisits, rng: np.random.Generator | None, drawn: Drawn
    ) -> None:
        for group, rows, places in self._visited(evidence, visits):
            flows = visits.flow[places]
            for leaf in np.flatnonzero(flows.any(axis=0)).tolist():
                group.part(leaf, leaf + 1).fill(evidence, rows[flows[:, leaf] > 0], rng, drawn)

    def draw(self, leaf: int, rows: np.ndarray, rng: np.random.Generator, drawn: Drawn) -> None:
        [single] = self.part(leaf, leaf + 1).groups
        if self.given is not None:
            block = expand(self.given, np.zeros(1, np.intp), single.shifters)
            chances, _ = normalize_joint(single.score_expanded(block, False))
            chosen = rng.choice(len(chances), len(rows), p=chances[:, 0])
            single.complete(block.evidence.take(chosen), rows, rng, drawn)
            return
        if single.networks is not None:
            single.networks.draw(0, rows, rng, drawn)
        form = single.factors.form
        filled = single.factors.fill(form.no_numbers(drawn.states, rows), rng)
        drawn.set_positions(form.columns, rows, filled)

    def conditioned(self, evidence: Evidence, visits: LeafVisits) -> Self:
        return replace(self, given=evidence)

    def without_states(self, last_states: np.ndarray) -> Self:
        groups = (
            Siblings(
                each.factors.without_absence(),
                each.networks and each.networks.without_states(last_states),
            )
            for each in self.groups
        )
        return type(self)(tuple(groups))

    def __getstate__(self) -> Record:
        return {"groups": self.groups, "given": self.given}

    @cached_property
    def _runs(self) -> list[tuple[np.ndarray, Siblings]]:
        """Each group, with the numbers of its leaves."""
        ends = np.cumsum([group.n_leaves for group in self.groups])
        return list(zip(np.split(np.arange(ends[-1]), ends[:-1]), self.groups, strict=True))

    @cached_property
    def _joined_runs(self) -> list[tuple[np.ndarray, Siblings]]:
        alike = defaultdict(list)
        for leaves, group in self._runs:
            alike[group.factors.form.key, group.networks is None].append((leaves, group))
        if len(alike) == len(self.groups) or self.size > _MAX_JOINED_SIZE:
            return self._runs
        unzipped = (zip(*runs, strict=True) for runs in alike.values())
        return [(np.concatenate(leaves), Siblings.join(groups)) for leaves, groups in unzipped]

    def _visited(
        self, evidence: Evidence, visits: LeafVisits
    ) -> Iterator[tuple[Siblings, np.ndarray, np.ndarray]]:
        """Each group, its rows, and where their visits lie: shape (n_rows, n_leaves)."""
        n_rows = visits.stop - visits.start
        are_few = evidence.n_rows <= _FEW_ROWS and n_rows.min() == evidence.n_rows
        for leaves, group in self._joined_runs if are_few else self._runs:
            if n_rows[leaves[0]]:
                places = (visits.start[leaves, None] + np.arange(n_rows[leaves[0]])).T
                yield group, visits.row[places[:, 0]].astype(np.intp), places
