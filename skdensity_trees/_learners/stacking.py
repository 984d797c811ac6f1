"""Stacked density estimation (Smyth and Wolpert), over base learners rather than members.

Members are fitted on all the rows, so they cannot be weighed themselves. Instead a *pilot* of each
base learner is fitted without some rows, and the weights maximise Σ log Σ weight × pilot(row) on
those. A learner's members are alike but for their seeds, and share its weight equally.
"""

from collections.abc import Sequence
from itertools import combinations

import numpy as np

from .._circuit.structure import Circuit
from .._runtime.parallel import run_tasks
from .._runtime.progress import Progress
from .._statistics.probabilities import fit_mixture_weights, normalize_joint
from .._statistics.rows import Rows
from . import defaults
from .base_learners import BaseLearner
from .holdout import held_out_scores, make_folds, thinned


def weigh_learners(
    rows: Rows,
    learners: Sequence[BaseLearner],
    rng: np.random.Generator,
    n_jobs: int | None,
    verbose: int,
    keep_all: bool,
) -> np.ndarray:
    """`rows` must be merged. Unless `keep_all`, a large model of little weight gets none."""
    most = defaults.MAX_STACKED_ROWS
    folds = [
        (rows.reweighted(fitting), thinned(rows.reweighted(held_out), most, rng))
        for fitting, held_out in make_folds(rows, rng)
    ]
    is_sure = np.array([not learner.trial for learner in learners])
    if not folds or len(learners) == 1:
        return is_sure / is_sure.sum()
    tasks = [(learner, *fold, rng.integers(2**63)) for learner in learners for fold in folds]
    progress = Progress("pilots", len(tasks), verbose)
    piloted = run_tasks(_pilot, tasks, n_jobs, work=_work(rows, len(tasks)), progress=progress)
    scores, sizes = (
        np.hstack(each).reshape(len(learners), -1) for each in zip(*piloted, strict=True)
    )
    row_weights = np.concatenate([held_out.weights for _, held_out in folds])

    def stack(admitted: tuple[str, ...]) -> tuple[float, np.ndarray]:
        chosen = [k for k, learner in enumerate(learners) if learner.trial in ("", *admitted)]
        weights = np.zeros(len(learners))
        prior = defaults.STACKING_PRIOR * len(chosen)
        weights[chosen] = fit_mixture_weights(scores[chosen], row_weights, prior)
        _, mixed = normalize_joint(scores[chosen], weights[chosen])
        total = float((mixed * row_weights).sum())
        cost = defaults.GAIN_TO_PASS_TRIAL * abs(total) + defaults.NATS_TO_PASS_TRIAL
        return total - cost * len(admitted), weights

    trials = list(dict.fromkeys(learner.trial for learner in learners if learner.trial))
    choices = (each for size in range(len(trials) + 1) for each in combinations(trials, size))
    _, weights = max(map(stack, choices), key=lambda stacked: stacked[0])
    if not keep_all:
        excess = (sizes[:, 0] - weights @ sizes[:, 0]) * [not e.copies_rows for e in learners]
        weights[weights < defaults.WEIGHT_PER_MILLION * excess / 1e6] = 0.0
    return weights / weights.sum()


def allot_members(
    learners: Sequence[BaseLearner], weights: np.ndarray, n_members: int, one_each: bool
) -> np.ndarray:
    """The learner of each member, by Sainte-Laguë's rule. More members only lengthen the list."""
    counts, allotted = np.zeros(len(learners)), list[int]()
    copiers = [k for k, learner in enumerate(learners) if learner.copies_rows]
    # A copy of the rows is always the same, so it is made once, after two smooth members.
    waiting = [number for number in copiers if weights[number] > 0]
    for place in range(n_members):
        claims = weights**defaults.ALLOTMENT_POWER / (2 * counts + 1)
        claims[copiers] = 0.0
        if one_each and place < len(learners):
            allotted.append(place)
        else:
            allotted.append(waiting.pop(0) if waiting and place >= 2 else int(claims.argmax()))
        counts[allotted[-1]] += 1
    return np.array(allotted)


def member_weights(allotted: np.ndarray, learner_weights: np.ndarray) -> np.ndarray:
    weights = learner_weights[allotted] / np.bincount(allotted)[allotted]
    return weights / weights.sum()


def learn_members(
    rows: Rows, learners: Sequence[BaseLearner], seeds: np.ndarray, n_jobs: int | None, verbose: int
) -> list[Circuit]:
    """One member for each learner and seed."""
    tasks = [(learner, rows, seed) for learner, seed in zip(learners, seeds, strict=True)]
    progress = Progress("members", len(tasks), verbose)
    return run_tasks(_learn, tasks, n_jobs, work=_work(rows, len(tasks)), progress=progress)


def _learn(learner: BaseLearner, rows: Rows, seed: int) -> Circuit:
    return learner.learn(
        rows if learner.reads_numbers else rows.binned, np.random.default_rng(seed)
    )


def _pilot(
    learner: BaseLearner, fitting: Rows, held_out: Rows, seed: int
) -> tuple[np.ndarray, int]:
    """Its scores, and its size."""
    circuit = _learn(learner, fitting, seed)
    return held_out_scores(circuit, held_out), circuit.size


def _work(rows: Rows, n_members: int) -> float:
    # On a small table the time goes to Python, which threads cannot share.
    per_cell = 6.0 if rows.numbers is None else 60.0
    return n_members * per_cell * (rows.states.size + rows.n_columns**2)
