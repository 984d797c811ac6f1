"""The default classifier: a few cheap densities of the classes, and a pool of their opinions.

Each *expert* is fitted on all the rows, and weighed by rows that it has not seen: a forest by the
trees that left a row out, and the others by *pilots* that are fitted without a fold.
"""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from .._circuit.structure import Circuit, make_sum
from .._learners import defaults
from .._learners.holdout import Fold, floored, make_folds, thin
from .._runtime.parallel import run_tasks
from .._statistics.evidence import MISSING, Evidence
from .._statistics.probabilities import fit_mixture_weights
from .._statistics.rows import Rows
from .forest import Forest
from .forest_growing import grow_forest
from .labelled import Labelled, log_posterior
from .missing_patterns import MissingPatterns, learn_patterns, telling_columns
from .mixtures import ClassMixtures, class_learners
from .pooling import Fading, Pool, fit_fading, fit_pool, opinion, present_share

type Model = Forest | ClassMixtures | MissingPatterns
type Learner = Callable[[Labelled, np.random.Generator], ClassMixtures | MissingPatterns]


class Expert(NamedTuple):
    name: str
    model: Model
    weight: float  # in the pool
    share: float  # in the density of each class, which only `ClassMixtures` have


@dataclass(frozen=True, eq=False)
class Committee:
    experts: list[Expert]
    frequencies: np.ndarray  # (n_classes,) in training; none is 0
    offsets: np.ndarray
    knee: float  # of `opinion`
    fading: Fading

    @property
    def reads_numbers(self) -> bool:
        return any(expert.model.reads_numbers for expert in self.experts if expert.weight)

    def score(self, evidence: Evidence, missing: np.ndarray, n_jobs: int | None) -> np.ndarray:
        """log P(row | class) - log P(row), shape (n_rows, n_classes).

        In `evidence` an unseen label is missing too; `missing` marks the cells that really are.
        """
        present, as_given = present_share(evidence), Evidence(missing * np.uint8(MISSING))
        scores = np.outer(present, self.offsets)
        for _, model, weight, _ in self.experts:
            if weight:
                cells = as_given if isinstance(model, MissingPatterns) else evidence
                scores += weight * opinion(model.score(cells, n_jobs), self.frequencies, self.knee)
        scores *= self.fading.of(present) * (present > 0)[:, None]
        return log_posterior(scores, self.frequencies, 1.0) - np.log(self.frequencies)

    def density_of(self, number: int | None, n_states: np.ndarray) -> tuple[Circuit, list[str]]:
        """The mixture of the experts for one class, or else for all; and the experts' names."""
        members = {
            name: (model.of_class(number, n_states), share)
            for name, model, _, share in self.experts
            if isinstance(model, ClassMixtures) and share
        }
        circuits, shares = zip(*members.values(), strict=True)
        return make_sum(circuits, np.array(shares)), list(members)


class _Trial(NamedTuple):
    fitting: Labelled
    held_out: Rows
    places: np.ndarray  # of those among all the rows
    is_damaged: np.ndarray  # whether each is a copy with some cells hidden


def learn_committee(data: Labelled, rng: np.random.Generator, n_jobs: int | None) -> Committee:
    """Every class must have a row."""
    data = data.rescaled().by_class(merge=True)
    trials, of_cells = _make_trials(data, rng), class_learners(data, rng)
    learners = dict[str, Learner](of_cells)
    if len(telling := telling_columns(data)):
        learners["missing cells"] = partial(learn_patterns, telling)
    _, held_out, places, is_damaged = zip(*trials, strict=True)
    judged, intact = np.concatenate(places), np.flatnonzero(~np.concatenate(is_damaged))
    judges = Labelled(Rows.stack(held_out), data.class_of_row[judged], data.n_classes)
    work = len(learners) * 100.0 * (data.rows.states.size + data.rows.n_columns**2)

    forest, says = grow_forest(data, judged, rng, n_jobs)
    tasks = [
        (learner, each, rng.integers(2**63)) for learner in learners.values() for each in trials
    ]
    piloted = np.vstack(run_tasks(_pilot, tasks, n_jobs, work=work * len(trials)))
    piloted = piloted.reshape(len(learners), len(judged), data.n_classes)
    scores = [forest.score(judges.rows, n_jobs, says), *piloted]
    pool, fading = _weigh_opinions(scores, judges, intact, data.frequencies)
    shares = _weigh_densities(piloted[: len(of_cells), intact], judges.take(intact))
    shares = np.pad(shares, (0, len(learners) - len(of_cells)))

    chosen = [
        each for each in zip(learners, pool.weights[1:], shares, strict=True) if any(each[1:])
    ]
    refits = [(learners[name], data, rng.integers(2**63)) for name, _, _ in chosen]
    models = run_tasks(_learn, refits, n_jobs, work=work)
    experts = [Expert("forest", forest, float(pool.weights[0]), 0.0)] if pool.weights[0] else []
    for (name, weight, share), model in zip(chosen, models, strict=True):
        experts.append(Expert(name, model, float(weight), float(share)))
    return Committee(experts, data.frequencies, pool.offsets, defaults.SQUASH_NATS, fading)


def _make_trials(data: Labelled, rng: np.random.Generator) -> list[_Trial]:
    """A long table holds out only a sample of a fold, which spares the rows of rare classes."""
    rows, trials = data.rows, []
    most = int(min(defaults.POOLING_ROWS, defaults.MAX_POOLING_CELLS / data.n_classes + 1))
    boost = np.minimum(1, most / data.n_classes / data.frequencies / rows.total)[data.class_of_row]
    # With one unit in all there is nothing to hold out, and nothing to get wrong.
    folds = make_folds(rows, rng, most, defaults.POOLING_FOLDS) or [Fold(*[rows.weights] * 2)]
    n_damaged = defaults.DAMAGED_CELLS // (len(folds) * rows.n_columns) + 1
    for fitting, held_out in folds:
        places, weights = thin(held_out * boost, 2 * most, rng)
        sample = rows.take(places).reweighted(weights / boost[places])
        again, weights = thin(sample.weights, n_damaged, rng)
        copy = sample.take(again).reweighted(weights * min(1, len(again) / weights.sum()))
        copy = copy.without_cells(rng.random(copy.states.shape) < defaults.DAMAGED_SHARE)
        is_damaged = np.repeat([False, True], [len(places), len(again)])
        both, places = Rows.stack([sample, copy]), np.append(places, places[again])
        trials.append(_Trial(data.reweighted(fitting), both, places, is_damaged))
    return trials


def _weigh_opinions(
    scores: list[np.ndarray], judges: Labelled, intact: np.ndarray, frequencies: np.ndarray
) -> tuple[Pool, Fading]:
    opinions = np.array([opinion(each, frequencies, defaults.SQUASH_NATS) for each in scores])
    as_given = judges.take(intact)
    pool = fit_pool(opinions[:, intact], as_given, frequencies)
    usual = float(np.average(present_share(as_given.rows), weights=as_given.rows.weights))
    return pool, fit_fading(pool, opinions, judges, frequencies, usual)


def _weigh_densities(scores: np.ndarray, judges: Labelled) -> np.ndarray:
    """The mixture of the experts under which rows are likeliest in their own classes."""
    rows, classes, _ = judges
    of_truth = floored(scores[:, np.arange(rows.n_rows), classes], rows.n_columns)
    shares = fit_mixture_weights(of_truth, rows.weights, prior=0.0, max_iter=20)
    return np.where(shares < defaults.LEAST_DENSITY_WEIGHT, 0.0, shares)


def _learn(learner: Learner, data: Labelled, seed: int) -> ClassMixtures | MissingPatterns:
    return learner(data, np.random.default_rng(seed))


def _pilot(learner: Learner, trial: _Trial, seed: int) -> np.ndarray:
    return _learn(learner, trial.fitting, seed).score(trial.held_out)
