"""`EnsembleDensity`."""

import sys
from collections.abc import Sequence
from functools import partial
from typing import Any, ClassVar, Self

import numpy as np
from sklearn import config_context
from sklearn.base import BaseEstimator, clone

from .._circuit.structure import SUM, Circuit, make_sum
from .._columns.encoder import Encoder
from .._learners import defaults
from .._learners.base_learners import (
    BaseLearner,
    default_base_learners,
    default_n_members,
    typical_leaves,
)
from .._learners.holdout import draw_share
from .._learners.stacking import allot_members, learn_members, member_weights, weigh_learners
from .._runtime.fields import Record, require
from .._saving.estimators import savable
from .._statistics.rows import Rows
from .base import BaseDensity
from .shared_docs import with_shared_docs
from .validation import Seed, check_flag, check_model_size, whole_or_auto

_MAX_MEMBERS = 10_000


@savable
@with_shared_docs
class EnsembleDensity(BaseDensity):
    """A weighted average of varied mixtures and recursive probability trees.

    The most accurate of the densities, and the slowest. The members merge into one model, which
    answers every query.

    Parameters
    ----------
    estimators : list of densities, default=None
        The kinds of member. Each makes at least one member; any further ones get new seeds and
        80% of the rows. The ensemble's column settings override theirs, and so does its
        ``numeric_model`` unless that is ``"auto"``. By default, mixtures of several sizes, random
        RPTs and, for numbers, mixtures of Gaussian factors.
    n_estimators : int or "auto", default="auto"
        The number of members, which are shared among the kinds by how much each helps on
        held-out rows. ``"auto"`` is one for each of ``estimators``, or else 64. That falls
        toward 8 once the columns have some 16,000 states in all.
    keep_rows : bool, default=False
        Whether a default member may hold the training rows themselves, each blurred by noise.
        One is made only if held-out rows are often near copies of others. Samples and a saved
        model then give whole rows away.
    warm_start : bool, default=False
        Keep the members of the last fit, which must have been on the same table, and add more.
    {shared parameters}

    Attributes
    ----------
    weights_ : ndarray of shape (n_estimators,)
        The weight of each member.
    member_kinds_ : list of str
        What each member is.
    n_estimators_ : int
        The number of members.
    {shared attributes}

    Examples
    --------
    >>> from skdensity_trees import EnsembleDensity
    >>> X = [["rain", "wet"]] * 30 + [["sun", "dry"]] * 60 + [["sun", "wet"]] * 10
    >>> density = EnsembleDensity(n_estimators=8, random_state=0).fit(X)
    >>> density.query(1).probabilities.round(1)
    array([0.6, 0.4])
    """

    member_kinds_: list[str]

    _saved: ClassVar = {
        "member_kinds": ("member_kinds_", list),
        "member_seed": ("_seed", int),
        "kind_weights": ("_learner_weights", np.ndarray),
    }

    def __init__(
        self,
        estimators: Sequence[BaseDensity] | None = None,
        *,
        n_estimators: int | str = "auto",
        keep_rows: bool = False,
        warm_start: bool = False,
        numeric_model: str = "auto",
        categories: Any = "auto",
        handle_unknown: str = "ignore",
        handle_missing: str = "marginalize",
        column_kinds: Any = "auto",
        max_categories: int = 64,
        n_bins: int | str = "auto",
        weight_type: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = None,
        verbose: int = 0,
    ) -> None:
        self.estimators = estimators
        self.n_estimators = n_estimators
        self.keep_rows = keep_rows
        self.warm_start = warm_start
        self.numeric_model = numeric_model
        self.categories = categories
        self.handle_unknown = handle_unknown
        self.handle_missing = handle_missing
        self.column_kinds = column_kinds
        self.max_categories = max_categories
        self.n_bins = n_bins
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.random_state = random_state
        self.verbose = verbose

    def _fit_states(self, encoder: Encoder, rows: Rows) -> Self:
        if self._continues() and not encoder.has_states_of(self._encoder):
            raise ValueError(
                "warm_start needs the same columns, labels and bins as the last fit. Fit on the "
                "same table, or set warm_start=False."
            )
        return super()._fit_states(encoder, rows)

    def _continues(self) -> bool:
        return check_flag("warm_start", self.warm_start) and self.__sklearn_is_fitted__()

    def _learn(self, rows: Rows, rng: np.random.Generator) -> Circuit:
        learners, own_choice = self._learners(rows), self.estimators is not None
        fewest = len(learners) if own_choice else 1
        n_members = whole_or_auto("n_estimators", self.n_estimators, fewest, _MAX_MEMBERS)
        n_members = n_members or (fewest if own_choice else default_n_members(rows))
        check_model_size(rows, n_members * typical_leaves(rows), "n_estimators")
        rows, members = rows.merged(), []
        if self._continues():
            members = self._circuit.components()
        else:
            self._seed = int(rng.integers(2**63))
            self._learner_weights = weigh_learners(
                rows, learners, rng, self.n_jobs, self.verbose, keep_all=own_choice
            )
        changed = ValueError(
            f"With warm_start, n_estimators must be at least the {len(members)} members already "
            "fitted, and estimators and keep_rows must not change, nor the library's release."
        )
        if len(learners) != len(self._learner_weights):
            raise changed
        allotted = allot_members(learners, self._learner_weights, n_members, one_each=own_choice)
        wanted = [learners[number] for number in allotted]
        if members and [learner.name for learner in wanted[: len(members)]] != self.member_kinds_:
            raise changed

        if own_choice:
            wanted[fewest:] = [_on_subsample(learner) for learner in wanted[fewest:]]
        seeds = np.random.default_rng(self._seed).integers(2**63, size=n_members)
        new = slice(len(members), None)
        members += learn_members(rows, wanted[new], seeds[new], self.n_jobs, self.verbose)
        self.member_kinds_ = [learner.name for learner in wanted]
        return make_sum(members, member_weights(allotted, self._learner_weights))

    def _learners(self, rows: Rows) -> list[BaseLearner]:
        if self.estimators is None:
            keep_rows = check_flag("keep_rows", self.keep_rows)
            return default_base_learners(rows, self.numeric_model, keep_rows)
        given = self.estimators if isinstance(self.estimators, list | tuple) else []
        if not given or not all(isinstance(each, BaseDensity) for each in given):
            raise TypeError(
                "estimators must be None or a list of skdensity_trees' densities; got "
                f"{self.estimators!r}."
            )
        learners = []
        for each in given:
            density = clone(each)
            if self.numeric_model != "auto":
                density.numeric_model = self.numeric_model
            learn, reads_numbers = partial(_learn_as, density), density._numeric_model() != "bins"
            learners.append(BaseLearner(_full_name(each), learn, reads_numbers=reads_numbers))
        return learners

    def _adopt(self, encoder: Encoder, circuit: Circuit) -> None:
        super()._adopt(encoder, circuit)
        self.weights_ = circuit.component_weights()
        self.n_estimators_ = len(self.weights_)

    def _can_learn(self, circuit: Circuit) -> bool:
        return circuit.nodes.kind[0] == SUM

    def _restore(self, record: Record, encoder: Encoder) -> None:
        super()._restore(record, encoder)
        named = list(map(type, self.member_kinds_)) == [str] * self.n_estimators_
        require(named, "member_kinds does not name each member")
        require(self._seed >= 0, "member_seed is negative")
        weights = self._learner_weights
        require(np.isfinite(weights).all() and (weights >= 0).all(), "kind_weights is out of range")


def ensemble_of(encoder: Encoder, circuit: Circuit, kinds: list[str]) -> EnsembleDensity:
    """A fitted ensemble of members that were learned elsewhere."""
    ensemble = EnsembleDensity()
    ensemble._adopt(encoder, circuit)
    ensemble.member_kinds_, ensemble._seed, ensemble._learner_weights = kinds, 0, np.empty(0)
    return ensemble


def _full_name(density: BaseDensity) -> str:
    """Its repr, whatever scikit-learn is set to print."""
    with config_context(print_changed_only=True):
        return BaseEstimator.__repr__(density, N_CHAR_MAX=sys.maxsize)


def _learn_as(density: BaseDensity, rows: Rows, rng: np.random.Generator) -> Circuit:
    return clone(density)._learn(rows, rng)


def _on_subsample(learner: BaseLearner) -> BaseLearner:
    return learner._replace(learn=partial(_learn_on_subsample, learner))


def _learn_on_subsample(learner: BaseLearner, rows: Rows, rng: np.random.Generator) -> Circuit:
    weights = draw_share(rows, defaults.SUBSAMPLE, rng)
    return learner.learn(rows.reweighted(weights) if weights.any() else rows, rng)
