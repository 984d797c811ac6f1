"""A Bayesian network for one branch: its dependence graph, then its parents, then its tables.

The graph of Cano et al. says which columns may be parents. `parent_sets` grows a chordal network
by a Bayesian score, `network_search` may improve on that, and `smoothing` fills the tables.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables
from .._runtime.compiling import kernel
from .._runtime.parallel import run_tasks
from .._runtime.signatures import Matrix, Mutable, Vector
from .._statistics.bitsets import pack, weigh
from .._statistics.dependence import DependenceGraph, strongest_links
from .._statistics.evidence import MISSING
from .._statistics.information import prepare_pairs
from .._statistics.interactions import find_interactions
from .._statistics.rows import Rows
from . import defaults
from .branches import Branch, whole_table
from .network_search import search_network
from .parameter_em import Draft
from .parent_sets import MAX_TABLE_CELLS, Dependencies, Limits, choose_parent_sets, list_rows
from .smoothing import Smoothing, fit_tables, validation_scores


class NetworkSettings(NamedTuple):
    prior_rows: float  # of the Dirichlet prior under which parents are compared
    n_links: int  # kept for each column in the dependence graph
    delta: float = 0.0
    max_parents: int = 6
    parent_cost: float = 0.0  # in nats, for having been chosen among many
    smoothing: Smoothing = Smoothing()
    randomize: bool = False
    max_clique_size: int = MAX_TABLE_CELLS
    n_sweeps: int = 0  # of `search_network`; with none, the network is chordal

    def within(self, branch: Branch) -> NetworkSettings:
        """δ bounds information over the whole table, of which a branch has only its share."""
        return self._replace(delta=self.delta / branch.share)

    def with_brief_search(self, n_rows: float, n_columns: int) -> NetworkSettings:
        """For one network among many, which has no validation rows."""
        if not _is_long(n_rows, n_columns):
            return self
        return self._replace(n_sweeps=defaults.BRIEF_SWEEPS, max_clique_size=defaults.MEMBER_CLIQUE)

    def searches(self, rows: Rows) -> bool:
        is_free = self.max_parents > 1 and 2 < rows.n_columns <= defaults.MAX_SEARCHED_COLUMNS
        return self.n_sweeps > 0 and is_free and not rows.has_missing


def _is_long(n_rows: float, n_columns: int) -> bool:
    """Otherwise a better Bayesian score may be mostly luck."""
    return n_rows >= defaults.ROWS_TO_SEARCH * n_columns


def find_dependencies(
    rows: Rows, settings: NetworkSettings, rng: np.random.Generator
) -> Dependencies:
    n_states, rows = rows.n_states, _with_wider_bins(rows)
    bitsets = pack(rows, reweighable=False)
    graph = DependenceGraph(rows.n_columns, np.empty(0, int), np.empty(0, int), np.empty(0))
    if settings.n_links:
        pairs = prepare_pairs(bitsets, weigh(bitsets, rows.weights))
        graph = strongest_links(pairs, settings.delta, settings.n_links)
    # Chance alone gives half a nat for each free parameter.
    free = (rows.n_states[graph.first] - 1) * (rows.n_states[graph.second] - 1)
    nats = graph.information * rows.total
    priority = graph.reweighted(nats - free / 2).strength
    graph = graph.reweighted(nats - np.minimum(free, defaults.CHANCE_PARAMETERS) / 2)
    if settings.randomize:  # Sorting by this draws in proportion to the square of V.
        priority = priority / np.sqrt(rng.exponential(size=len(priority)))
    default, triples = bitsets.default, np.empty((0, 3), np.int64)
    marks = rows.states != default.astype(np.uint8)[:, None]
    if settings.searches(rows):
        triples = _find_triples(marks, rows.weights, graph)
    lists = list_rows(marks if settings.n_links else marks[:, :0].copy())
    return Dependencies(rows, n_states, default, *lists, triples, graph, priority)


def _find_triples(marks: np.ndarray, weights: np.ndarray, graph: DependenceGraph) -> np.ndarray:
    """On a sample of the rows, among the columns that their links explain least."""
    running = np.cumsum(weights)
    n_rows = int(np.clip(running[-1], 1, defaults.MAX_INTERACTION_ROWS))
    marks = marks.take(running.searchsorted((np.arange(n_rows) + 0.5) * running[-1] / n_rows), 1)
    explained = (graph.strength + 1) / (marks.var(axis=1) + 1e-9)
    columns = np.argsort(explained, kind="stable")[: defaults.MAX_INTERACTION_COLUMNS]
    return columns[find_interactions(marks[columns])]


def learn_network(
    branch: Branch,
    n_states: np.ndarray,
    settings: NetworkSettings,
    seed: int | np.integer,
    start: Tables | None = None,
) -> Draft:
    """A network over the branch's columns, in a circuit for a table with `n_states`.

    `start` is what a search has found on most of these rows.
    """
    found = find_dependencies(branch.rows, settings, np.random.default_rng(seed))
    tables = _search(found, settings, start or _chordal(found, settings), start is None)
    counts, pseudo_counts = fit_tables(tables, branch, settings.smoothing)
    return Draft.of_counts(tables.within(branch.columns, n_states), counts, pseudo_counts)


def first_draft(rows: Rows, settings: NetworkSettings, rng: np.random.Generator) -> Draft:
    """One network, whose every table is counted on the rows that have all its columns."""
    return learn_network(whole_table(rows), rows.n_states, settings, rng.integers(2**63))


class Judged(NamedTuple):
    structure: Tables
    scores: np.ndarray  # each column's validation log-likelihood, in a chordal network
    search_gains: np.ndarray  # what the search added to those


def judge_chordal(branch: Branch, found: Dependencies, settings: NetworkSettings) -> Judged:
    return _judge(branch, _chordal(found, settings), settings)


def choose_network(
    branch: Branch, found: Dependencies, settings: NetworkSettings, n_jobs: int | None
) -> tuple[NetworkSettings, Judged]:
    """The settings that the validation rows bear out, and the network that those give."""
    chosen, chordal = _choose_regularisation(branch, found, settings, n_jobs)
    if not chosen.searches(found.rows):
        return chosen, chordal
    tables = _search(found, chosen, chordal.structure, has_trials=True)
    # If the chordal network held only luck, its smoothing is too strong for what was found since.
    candidates = [chosen]
    if chosen is not settings:
        strengths = defaults.STRENGTHS[0], *(chosen.smoothing.strengths or ())
        candidates.append(chosen._replace(smoothing=Smoothing(strengths)))
    judged = {each: _judge(branch, tables, each) for each in candidates}
    best, searched = max(judged.items(), key=lambda pair: pair[1].scores.sum())
    gains = searched.scores - chordal.scores
    if gains.sum() <= 0 and not _is_long(branch.weight, len(branch.columns)):
        return chosen._replace(n_sweeps=0), chordal
    return best, Judged(tables, chordal.scores, gains)


def search_gain(branch: Branch, settings: NetworkSettings, seed: int) -> float:
    """What the search would add to the validation score of a branch's chordal network."""
    found = find_dependencies(branch.fitting_rows(), settings, np.random.default_rng(seed))
    start = judge_chordal(branch, found, settings)
    searched = _judge(branch, _search(found, settings, start.structure, has_trials=True), settings)
    return float(searched.scores.sum() - start.scores.sum())


def _judge(branch: Branch, tables: Tables, settings: NetworkSettings) -> Judged:
    scores = np.empty(len(branch.columns))
    scores[tables.own_columns()] = validation_scores(tables, branch, settings.smoothing)
    return Judged(tables, scores, np.zeros_like(scores))


def _choose_regularisation(
    branch: Branch, found: Dependencies, settings: NetworkSettings, n_jobs: int | None
) -> tuple[NetworkSettings, Judged]:
    is_long = _is_long(branch.weight, len(branch.columns))
    n_tried = defaults.REGULARISATIONS_IF_LONG if is_long else None
    candidates = [settings] + [
        settings._replace(prior_rows=rows, parent_cost=cost, smoothing=Smoothing(strengths))
        for rows, cost, strengths in defaults.REGULARISATIONS[:n_tried]
        if settings.smoothing.strengths is None
    ]
    tasks = [(branch, found, candidate) for candidate in candidates]
    judged = run_tasks(judge_chordal, tasks, n_jobs, work=2 * network_work(branch))
    totals = np.array([each.scores.sum() for each in judged])
    totals[0] += is_long * defaults.NATS_TO_REGULARISE
    return candidates[totals.argmax()], judged[totals.argmax()]


def network_work(branch: Branch) -> float:
    """Roughly the operations that learning a network takes."""
    return 50 * branch.rows.states.size + 10 * float(branch.rows.n_states.sum()) ** 2


def _chordal(found: Dependencies, settings: NetworkSettings) -> Tables:
    if settings.searches(found.rows):  # The search will try the weaker links.
        found = found._replace(graph=found.graph.strongest(defaults.START_LINKS))
    return choose_parent_sets(found, _limits(settings))


def _search(
    found: Dependencies, settings: NetworkSettings, start: Tables, has_trials: bool
) -> Tables:
    if not settings.searches(found.rows):
        return start
    return search_network(start, found, _limits(settings), settings.n_sweeps, has_trials)


def _limits(settings: NetworkSettings) -> Limits:
    return Limits(
        max_parents=settings.max_parents,
        delta=settings.delta,
        parent_cost=settings.parent_cost,
        prior_rows=settings.prior_rows,
        prior_even=defaults.STRUCTURE_PRIOR_EVEN,
        most_cells=min(settings.max_clique_size, MAX_TABLE_CELLS),
        most_in_clique=settings.max_clique_size,
        most_offers=defaults.N_LINKS,
    )


def _with_wider_bins(rows: Rows) -> Rows:
    """The rows in as few bins as can show a dependence."""
    n_groups = max(3, round(defaults.GROUPS_PER_CUBE_ROOT * rows.total ** (1 / 3)))
    if rows.n_bins is None or rows.n_bins.max() <= n_groups:
        return rows
    states, n_states = rows.states.copy(), rows.n_states.copy()
    _merge_bins(states, rows.weights, rows.n_bins, n_groups, n_states)
    return replace(rows, states=states, n_states=n_states, n_bins=None)


@kernel
def _merge_bins(
    states: Mutable[Matrix[np.uint8]],
    weights: Vector[float],
    n_bins: Vector[int],
    n_groups: int,
    n_states: Mutable[Vector[int]],
) -> None:
    """Merge runs of bins, in place, into at most `n_groups` of about equal weight."""
    counts, merged = np.empty(256), np.full(256, MISSING, np.uint8)
    for column in range(len(states)):
        if n_bins[column] <= n_groups:
            continue
        cells = states[column]
        counts[:] = 0.0
        for row in range(len(cells)):
            counts[cells[row]] += weights[row]
        size = counts[: n_bins[column]].sum() / n_groups + 1e-9
        below, group, last_part = 0.0, -1, -1
        for state in range(n_states[column]):
            part = int((below + counts[state] / 2) / size) if state < n_bins[column] else state + 1
            if part > last_part:
                group += 1
            merged[state], below, last_part = group, below + counts[state], part
        n_states[column] = group + 1
        for row in range(len(cells)):
            cells[row] = merged[cells[row]]
