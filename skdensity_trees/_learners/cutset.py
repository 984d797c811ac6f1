"""Cano et al.'s recursion on rows: a cutset network (Rahman et al., 2014) with Lists.

A branch whose dependence graph falls apart is a List of its components. Each is tried as a Split
on a column of high V(Y), which stays if it predicts the validation rows better than a leaf does.
Those took no part in choosing the leaves' structure. Below the root, leaves are judged as chordal
networks, which is quick; the tree must then also beat the one leaf that a full search finds. In the
end the leaves are learned again from all the rows. The tree grows a level at a time, so that its
branches fit in parallel.
"""

from dataclasses import dataclass, field
from functools import partial
from typing import NamedTuple

import numpy as np

from .._circuit.conditional_tables import Tables
from .._circuit.structure import Circuit, make_list, make_split
from .._runtime.parallel import run_tasks
from .._runtime.progress import Progress
from .._statistics.dependence import DependenceGraph, gains_by_split
from .._statistics.rows import Rows
from . import defaults
from .bayesian_network import (
    Judged,
    NetworkSettings,
    choose_network,
    find_dependencies,
    first_draft,
    judge_chordal,
    learn_network,
    network_work,
    search_gain,
)
from .branches import Branch, descend, group_states, whole_table
from .gaussian_trees import learn_gaussian_leaf
from .holdout import draw_share
from .parameter_em import Draft, draw_missing, finish
from .parent_sets import Dependencies


class RPTSettings(NamedTuple):
    leaf: NetworkSettings
    max_depth: int | None = None
    min_rows: float = 20.0  # on each side of a Split
    prune: bool = True  # otherwise every Split stays, which suits a tree that will be averaged


@dataclass
class _Split:
    kept: np.ndarray  # its columns, in the branch above
    column: int  # among those
    group_of_state: np.ndarray
    group_weights: np.ndarray
    hurdle: float  # the score that its branches must beat
    leaf_score: float
    search_gain: float  # what the search adds to that, which is known only at the root
    choice_score: float  # of the validation rows' choice of a group
    below: list[_Node] = field(default_factory=list)

    def score(self) -> float:
        return self.choice_score + sum(node.score for node in self.below)

    def surplus(self) -> float:
        return self.score() - self.hurdle

    def to_match(self) -> float:
        """The part of the search's gain that its branches cannot hope for from their own."""
        return max(self.search_gain, 0.0) * (1 - defaults.BRANCH_SEARCH_GAIN)


@dataclass(eq=False)
class _Node:
    """A branch: a List of some Splits, and of one leaf over the remaining columns."""

    branch: Branch
    score: float
    splits: list[_Split]
    failures: int = 0  # Splits in a row above it that have not paid
    debt: float = 0.0  # its share of the root's search gain, which Splits have yet to match

    def leaf_columns(self) -> np.ndarray:
        left = np.ones(len(self.branch.columns), np.bool_)
        for split in self.splits:
            left[split.kept] = False
        return np.flatnonzero(left)


def learn_rpt(
    rows: Rows,
    settings: RPTSettings,
    rng: np.random.Generator,
    n_jobs: int | None = 1,
    verbose: int = 0,
) -> Circuit:
    """`rows` must be merged. If they have numbers, the leaves get Gaussian factors.

    A large family is complete in few rows of a table with missing cells. So the structure is found
    on draws of them from an earlier model, starting from a single network. The tables are then
    refitted to the observed cells.
    """
    if not rows.has_missing:
        return _learn_from_complete(rows, settings, rng, n_jobs, verbose).circuit
    draft = first_draft(rows, settings.leaf, rng)
    if rows.numbers is not None:  # Gaussian factors see the missing numbers as they are.
        _, completed = draw_missing(draft, rows, rng)
        return _learn_from_complete(completed.merged(), settings, rng, n_jobs, verbose).circuit
    for _ in range(defaults.STRUCTURE_ROUNDS if settings.prune else 1):
        _, completed = draw_missing(draft, rows, rng)
        draft = _learn_from_complete(completed.merged(), settings, rng, n_jobs, verbose)
    return finish(draft, rows)


def _learn_from_complete(
    rows: Rows, settings: RPTSettings, rng: np.random.Generator, n_jobs: int | None, verbose: int
) -> Draft:
    validation = draw_share(rows, defaults.VALIDATION_SHARE if settings.prune else 0.0, rng)
    table = whole_table(rows, validation)
    found = find_dependencies(table.fitting_rows(), settings.leaf, rng)
    judged = None
    if settings.prune:
        leaf, judged = choose_network(table, found, settings.leaf, n_jobs)
        settings = settings._replace(leaf=leaf)
    root = _plan_node(table, found, judged, settings)
    # The depth is not known in advance, but about bounded.
    depth = np.log2(max(2.0, rows.total / settings.min_rows))
    progress = Progress("RPT", 1 + min(depth, settings.max_depth or np.inf), verbose)
    _grow(root, settings, rng, n_jobs, progress)
    if settings.prune:
        _prune(root)
        root.splits = [s for s in root.splits if _beats_search(s, settings.leaf, rng, n_jobs)]
    start = judged.structure if judged and not root.splits and settings.leaf.n_sweeps else None
    draft = _fit_leaves(root, start, settings.leaf, rng, n_jobs)
    progress.finish()
    return draft


def _prune(root: _Node) -> None:
    for node in reversed(_walk(root)):
        node.splits = [split for split in node.splits if split.surplus() > 0]
        node.score += sum(split.score() - split.leaf_score for split in node.splits)


def _beats_search(
    split: _Split, settings: NetworkSettings, rng: np.random.Generator, n_jobs: int | None
) -> bool:
    """Its leaves are searched too, but only if the answer may hang on that."""
    if not split.to_match() < split.surplus() < split.search_gain:
        return split.surplus() > split.to_match()
    branches = [each for below in split.below for each in _leaves(_walk(below)).values()]
    tasks = [(each, _brief(settings).within(each), rng.integers(2**63)) for each in branches]
    gains = run_tasks(search_gain, tasks, n_jobs, work=sum(map(network_work, branches)))
    return split.surplus() + sum(gains) > split.search_gain


def _leaves(nodes: list[_Node]) -> dict[_Node, Branch]:
    columns = {node: node.leaf_columns() for node in nodes}
    return {node: node.branch.narrowed(own) for node, own in columns.items() if len(own)}


def _brief(settings: NetworkSettings) -> NetworkSettings:
    return settings._replace(n_sweeps=min(settings.n_sweeps, defaults.BRIEF_SWEEPS))


def _fit_leaves(
    root: _Node,
    start: Tables | None,
    settings: NetworkSettings,
    rng: np.random.Generator,
    n_jobs: int | None,
) -> Draft:
    """Learn the leaves from all their rows, and put the tree together."""
    nodes = _walk(root)
    branches, n_states = _leaves(nodes), root.branch.rows.n_states
    settings = _brief(settings) if root.splits else settings
    tasks = [
        (each, n_states, settings.within(each), rng.integers(2**63), start)
        for each in branches.values()
    ]
    leaves = run_tasks(_learn_leaf, tasks, n_jobs, work=sum(map(network_work, branches.values())))
    drafts = dict(zip(branches, leaves, strict=True))
    for node in reversed(nodes):
        parts = [drafts[node]] if node in drafts else []
        for split in node.splits:
            make = partial(
                make_split,
                weights=split.group_weights,
                column=node.branch.columns[split.kept[split.column]],
                branch_of_state=split.group_of_state,
            )
            # Each level holds a copy of all that is below it, which can therefore go.
            parts.append(Draft.join([drafts.pop(child) for child in split.below], make))
        drafts[node] = Draft.join(parts, make_list)
    return drafts[root]


def _learn_leaf(
    branch: Branch,
    n_states: np.ndarray,
    settings: NetworkSettings,
    seed: np.integer,
    start: Tables | None,
) -> Draft:
    if branch.rows.numbers is None:
        return learn_network(branch, n_states, settings, seed, start)
    return Draft(learn_gaussian_leaf(branch, n_states, settings, seed), np.empty(0))


def _grow(
    root: _Node,
    settings: RPTSettings,
    rng: np.random.Generator,
    n_jobs: int | None,
    progress: Progress,
) -> None:
    level, factors_left = [root], defaults.MAX_RPT_FACTORS
    while level:
        tried = []
        for node in sorted(level, key=lambda node: -node.branch.weight):
            factors_left -= sum(len(split.kept) for split in node.splits)
            if node.failures > defaults.SPLIT_PATIENCE or factors_left < 0:
                node.splits = []
            tried += [(node, split) for split in node.splits]
        tasks = [
            (node.branch, split, group, settings, rng.integers(2**63))
            for node, split in tried
            for group in (0, 1)
        ]
        level = run_tasks(
            _examine_group, tasks, n_jobs, work=sum(network_work(n.branch) for n, _ in tried)
        )
        for place, (node, split) in enumerate(tried):
            split.below = level[2 * place : 2 * place + 2]
            if settings.prune:
                _count_failure(node, split)
        progress.advance(float(bool(level) and level[0].branch.depth < progress.total - 1))


def _count_failure(node: _Node, split: _Split) -> None:
    """Tell its branches if a Split has not paid, and what is still to be made up."""
    debt, surplus = node.debt * len(split.kept) / len(node.branch.columns), split.surplus()
    debt += split.to_match()
    n_failed = 1 if surplus <= debt else 0
    # If it loses to a chordal network, and that clearly to a searched one, it has failed twice.
    if surplus <= 0 and debt > split.hurdle - split.leaf_score:
        n_failed = 2
    for child, weight in zip(split.below, split.group_weights, strict=True):
        if n_failed:
            child.failures = node.failures + n_failed
            child.debt = max(debt - max(surplus, 0.0), 0.0) * weight / split.group_weights.sum()


def _examine_group(
    branch: Branch, split: _Split, group: int, settings: RPTSettings, seed: int
) -> _Node:
    rng = np.random.default_rng(seed)
    admitted = split.group_of_state == group
    shrinkage = 0.0 if settings.leaf.smoothing.is_off else defaults.BRANCH_SHRINKAGE
    below = descend(branch.narrowed(split.kept), split.column, admitted, shrinkage, rng)
    if not settings.prune and not _may_split(below, settings):
        return _Node(below, 0.0, [])
    leaf = settings.leaf.within(below)
    found = find_dependencies(below.fitting_rows(), leaf._replace(n_sweeps=0), rng)
    judged = judge_chordal(below, found, leaf) if settings.prune else None
    return _plan_node(below, found, judged, settings)


def _may_split(branch: Branch, settings: RPTSettings) -> bool:
    return branch.depth != settings.max_depth and branch.weight >= 2 * settings.min_rows


def _plan_node(
    branch: Branch, found: Dependencies, judged: Judged | None, settings: RPTSettings
) -> _Node:
    """Plan a Split for each component of the graph, which has to beat the judged leaf."""
    scores = gains = np.zeros(len(branch.columns))
    if judged is not None:
        found, scores, gains = _with_links(found, judged.structure), *judged[1:]
    components = found.graph.components() if _may_split(branch, settings) else []
    planned = [
        _plan_split(branch, kept, found, scores[kept].sum(), gains[kept].sum(), settings)
        for kept in components
        if len(kept) > 2  # One table says all about two columns.
    ]
    return _Node(branch, scores.sum(), [split for split in planned if split is not None])


def _with_links(found: Dependencies, tables: Tables) -> Dependencies:
    """A parent may matter only given another, and then the graph lacks its link."""
    graph, children = found.graph, tables.children()
    first, second = np.sort((children, tables.members), axis=0).astype(np.int64)
    size = graph.n_variables
    new = (first != second) & ~np.isin(first * size + second, graph.first * size + graph.second)
    first, second = np.append(graph.first, first[new]), np.append(graph.second, second[new])
    information = np.append(graph.information, np.zeros(new.sum()))
    return found._replace(graph=DependenceGraph(size, first, second, information))


def _plan_split(
    branch: Branch,
    kept: np.ndarray,
    found: Dependencies,
    leaf_score: float,
    gain: float,
    settings: RPTSettings,
) -> _Split | None:
    """A Split on the first column, by priority, that leaves enough rows on both sides."""
    by_priority = np.argsort(-found.priority[kept], kind="stable").tolist()
    if (numbers := branch.rows.numbers) is not None:  # A Gaussian factor cannot be cut in two.
        by_priority = [place for place in by_priority if kept[place] not in numbers.axes]
    for place in by_priority[: defaults.MAX_SPLIT_CANDIDATES]:
        column = kept[place]
        neighbours, counts = found.graph.neighbours(column), branch.state_counts(column)
        # As in the paper, a column that is linked with all the others is a context in any case.
        if len(neighbours) < len(kept) - 1 and not gains_by_split(settings.leaf.delta, counts):
            continue
        group_of_state = group_states(branch, column, neighbours)
        weights = np.bincount(group_of_state, counts, 2)
        if weights.min() < settings.min_rows:
            continue
        validated = np.bincount(group_of_state, branch.state_counts(column, branch.validation), 2)
        hurdle = leaf_score + defaults.SPLIT_MARGIN * np.sqrt(-min(leaf_score, 0.0))
        choice_score = (validated * np.log(weights / weights.sum())).sum()
        return _Split(kept, place, group_of_state, weights, hurdle, leaf_score, gain, choice_score)
    return None


def _walk(root: _Node) -> list[_Node]:
    """Every node, parents first."""
    nodes = [root]
    for node in nodes:
        nodes += [child for split in node.splits for child in split.below]
    return nodes
