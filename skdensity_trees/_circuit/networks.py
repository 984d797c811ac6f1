"""The kind of leaf that is a discrete Bayesian network."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import Self

import numpy as np

from .._runtime.compiling import kernel
from .._runtime.fields import TOLERANCE, Record, read_array, require, require_starts, require_within
from .._statistics.cliques import MAX_CLIQUE_CELLS, MAX_CLIQUE_COLUMNS
from .._statistics.evidence import Evidence, Likelihoods
from .blocks import FILL, POSTERIOR, SCORE, Request, serve
from .conditional_tables import (
    Tables,
    cells_of,
    children_first,
    draw_ancestrally,
    family_of,
    score_complete,
)
from .junction_tree import JunctionTrees, build_junction_trees, sum_to_tables
from .leaves import Drawn, LeafVisits, Leaves, Marginals
from .messages import MarginalSums
from .structure import Circuit, make_leaf
from .visits import WINDOW

# A compiled call takes this many visits times factors, so that Ctrl-C is heard within a second.
_LOOK_UPS_PER_CALL, _MESSAGES_PER_CALL = 2**30, 2**23
_NO_LIKELIHOODS = Likelihoods(np.empty(0, np.int64), np.empty((0, 0)))
# The name in a file: the field of `Tables`, and the dtype.
_SAVED = {
    "factor_starts": ("network_start", np.int64),
    "family_starts": ("family_start", np.int64),
    "family_columns": ("members", np.int32),
    "table_starts": ("table_start", np.int64),
    "turns": ("turns", np.int32),
    "log_tables": ("log_tables", np.float64),
}


@dataclass(frozen=True, eq=False)
class Networks(Leaves):
    """Complete rows read the conditional tables. Junction trees are built when first needed."""

    tables: Tables

    code = 0

    @classmethod
    def join(cls, parts: Sequence[Self]) -> Self:
        return cls(Tables.join([part.tables for part in parts]))

    def part(self, start: int, stop: int) -> Self:
        return type(self)(self.tables.part(start, stop))

    def within(self, columns: np.ndarray, n_states: np.ndarray) -> Self:
        return type(self)(self.tables.within(columns, n_states))

    def scopes(self) -> tuple[np.ndarray, np.ndarray]:
        return np.diff(self.tables.network_start), self.tables.own_columns()

    def n_parameters(self) -> int:
        return self.size - len(self.tables.line_lengths())

    @property
    def size(self) -> int:
        return len(self.tables.log_tables)

    def factors(self, leaf: int) -> range:
        return range(*self.tables.network_start[leaf : leaf + 2])

    def factor(self, factor: int) -> tuple[list[int], np.ndarray]:
        """A factor's parents and own column, and its table with an axis for each."""
        tables = self.tables
        family = tables.members[slice(*tables.family_start[factor : factor + 2])]
        log_table = tables.log_tables[slice(*tables.table_start[factor : factor + 2])]
        return family.tolist(), np.exp(log_table).reshape(tables.n_states[family])

    def edges(self) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        tables, (n_factors, own) = self.tables, self.scopes()
        factor = np.repeat(np.arange(len(own)), np.diff(tables.family_start))
        is_parent = tables.members != own[factor]
        leaf = np.repeat(np.arange(len(n_factors)), n_factors)[factor[is_parent]]
        return leaf, tables.members[is_parent], own[factor[is_parent]]

    def describe(self) -> Record:
        return {name: getattr(self.tables, field) for name, (field, _) in _SAVED.items()}

    @classmethod
    def restore(cls, record: Record, n_states: np.ndarray) -> Self:
        """These checks stand in for the bounds checks that the kernels lack."""
        # Format 1 has no turns.
        n_factors = len(read_array(record, "family_starts", np.int64, None)) - 1
        record = {"turns": children_first(n_factors)} | record
        arrays = {field: read_array(record, name, t, None) for name, (field, t) in _SAVED.items()}
        tables = Tables(n_states, **arrays)
        agree = len(tables.table_start) - 1 == len(tables.turns) == n_factors
        require(agree, "the model's arrays disagree in length")
        require_starts("factor_starts", tables.network_start, n_factors, 0)
        require_starts("family_starts", tables.family_start, len(tables.members), 1)
        require_starts("table_starts", tables.table_start, len(tables.log_tables), 1)
        require_within("family_columns", tables.members, 0, len(n_states) - 1)
        # Format 1 has an empty run of factors for each inner node.
        tables = tables._replace(network_start=np.unique(tables.network_start))
        fault = _find_fault(tables)
        require(not fault, fault)
        return cls(tables)

    def score(self, evidence: Evidence, visits: LeafVisits, maximize: bool) -> None:
        if evidence.has_missing:
            self._serve(evidence, visits, Request(SCORE, maximize))
            return
        for first, last in self._batches(visits, _LOOK_UPS_PER_CALL):
            score_complete(self.tables, evidence.states, visits, first, last)

    def score_each(self, evidence: Evidence) -> np.ndarray:
        """The log-value of every row under every network, shape (n_networks, n_rows)."""
        scores = np.empty((len(self.tables.network_start) - 1, evidence.n_rows))
        for start in range(0, evidence.n_rows, WINDOW):
            rows = np.arange(start, min(start + WINDOW, evidence.n_rows))
            visits = LeafVisits.of_all(rows, len(scores))
            self.score(evidence, visits, False)
            scores[:, start : start + WINDOW] = visits.log_value.reshape(len(scores), -1)
        return scores

    def add_marginals(self, evidence: Evidence, visits: LeafVisits, marginals: Marginals) -> None:
        self._serve(
            evidence,
            visits,
            Request(POSTERIOR, marginals=MarginalSums(marginals.start, marginals.probabilities)),
        )

    def fill(
        self, evidence: Evidence, visits: LeafVisits, rng: np.random.Generator | None, drawn: Drawn
    ) -> None:
        seed = 0 if rng is None else int(rng.integers(2**63))
        self._serve(evidence, visits, Request(FILL, rng is None, filled=drawn.states, seed=seed))

    def draw(self, leaf: int, rows: np.ndarray, rng: np.random.Generator, drawn: Drawn) -> None:
        draw_ancestrally(self.tables, leaf, rows, int(rng.integers(2**63)), drawn.states)

    def conditioned(self, evidence: Evidence, visits: LeafVisits) -> Self:
        # Evidence links the causes of an effect, so the result has the cliques' structure.
        cliques = self._junction[0].cliques
        return type(self)(cliques.with_counts(self._clique_counts(evidence, visits)))

    def without_states(self, last_states: np.ndarray) -> Self:
        tables, lengths = self.tables, self.tables.line_lengths()
        own = tables.own_columns()
        ruled_out = np.repeat(last_states[own], tables.table_sizes() // tables.n_states[own])
        # A trace of every other state serves the lines that held only the one ruled out.
        counts = np.exp(tables.log_tables) + 1e-30
        counts[(np.cumsum(lengths) - 1)[ruled_out == lengths - 1]] = 0.0
        return type(self)(tables.with_counts(counts))

    def expected_counts(self, evidence: Evidence, visits: LeafVisits) -> np.ndarray:
        """Laid out as the tables are, with each visit weighted by its flow."""
        counts, (trees, hosts) = self._clique_counts(evidence, visits), self._junction
        return counts if hosts is None else sum_to_tables(self.tables, trees.cliques, hosts, counts)

    @cached_property
    def _junction(self) -> tuple[JunctionTrees, np.ndarray | None]:
        return build_junction_trees(self.tables)

    def __getstate__(self) -> Record:
        return {"tables": self.tables}

    def _clique_counts(self, evidence: Evidence, visits: LeafVisits) -> np.ndarray:
        counts = np.zeros(len(self._junction[0].probabilities))
        self._serve(evidence, visits, Request(POSTERIOR, counts=counts))
        return counts

    def _serve(self, evidence: Evidence, visits: LeafVisits, request: Request) -> None:
        trees, likelihoods = self._junction[0], evidence.likelihoods or _NO_LIKELIHOODS
        for first, last in self._batches(visits, _MESSAGES_PER_CALL):
            serve(trees, evidence.states, likelihoods, visits, request, first, last)

    def _batches(self, visits: LeafVisits, most: int) -> Iterator[tuple[int, int]]:
        """Runs of leaves, each with about `most` visits times factors."""
        n_leaves, starts = len(visits.start), self.tables.network_start
        if len(visits.row) * len(self.tables.n_states) <= most:
            return iter([(0, n_leaves)])
        work = np.cumsum((visits.stop - visits.start) * np.diff(starts))
        ends = np.searchsorted(work, np.arange(most, work[-1], most))
        return pairwise(np.unique([0, *ends, n_leaves]).tolist())


def independent_networks(
    n_states: np.ndarray, columns: np.ndarray, log_tables: np.ndarray
) -> Networks:
    """Networks with no links. `log_tables` has shape (n_networks, the states end to end)."""
    members = np.tile(columns, len(log_tables))
    tables = Tables.of_families(n_states, np.ones_like(members), members, len(log_tables))
    return Networks(tables._replace(log_tables=log_tables.ravel()))


def make_network(tables: Tables) -> Circuit:
    """A circuit of one leaf."""
    return make_leaf(tables.n_states, Networks(tables))


def networks_of(circuit: Circuit) -> Networks:
    networks = circuit.leaves[Networks.code]
    assert isinstance(networks, Networks)
    return networks


@kernel
def _find_fault(tables: Tables) -> str:
    placed_in, used_by = np.full((2, len(tables.n_states)), -1)
    for network in range(len(tables.network_start) - 1):
        for factor in range(tables.network_start[network], tables.network_start[network + 1]):
            family, n_cells = family_of(tables, factor), 1
            for column in family[:-1]:
                if placed_in[column] != network or used_by[column] == factor:
                    return "a parent is repeated, or does not come before its child"
                used_by[column] = factor
            placed_in[family[-1]], width = network, tables.n_states[family[-1]]
            for column in family:
                n_cells *= tables.n_states[column]
                if n_cells > MAX_CLIQUE_CELLS or len(family) > MAX_CLIQUE_COLUMNS:
                    return "a table is too large"
            log_table = cells_of(tables, factor, tables.log_tables)
            if n_cells != len(log_table):
                return "a table does not have the size of its family"
            for head in range(0, n_cells, width):
                total = 0.0
                for cell in range(head, head + width):
                    total += np.exp(log_table[cell])
                if not abs(total - 1) < TOLERANCE:
                    return "a table is not normalised"
    return ""
