"""`DensityClassifier`."""

from collections.abc import Hashable
from functools import partial
from inspect import signature
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.utils import Tags, get_tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import column_or_1d, has_fit_parameter

from .._circuit import queries
from .._circuit.passes import draw_rows
from .._classes.committee import Committee, learn_committee
from .._classes.labelled import Labelled, log_posterior
from .._columns.column import from_values
from .._columns.conditions import read_given
from .._columns.encoder import Encoder, in_blocks, missing_cells
from .._columns.tables import Table
from .._runtime.fields import TOLERANCE, Record, read_array, read_field, require, require_within
from .._runtime.parallel import run_tasks
from .._saving.committees import describe_committee, restore_committee
from .._saving.estimators import VALUES, SaveMixin, describe_fitted, restore_fitted, savable
from .._statistics.evidence import MAX_STATES
from .base import BaseDensity, copy_density
from .class_densities import ClassDensities, committee_densities, with_class_column
from .ensemble import EnsembleDensity
from .validation import (
    Seed,
    accept_any_table,
    all_or_nothing,
    check_answer_size,
    check_choice,
    check_n_jobs,
    check_n_samples,
    check_weights,
    make_generator,
    read_input,
    require_fitted,
    set_table_attributes,
)
from .weighting import WEIGHT_TYPES

_MAX_TEMPERATURE = 1e4


@savable
class DensityClassifier(ClassifierMixin, SaveMixin, BaseEstimator):
    """Classifies by Bayes' rule, from the density of the rows of each class.

    With this library's densities, all classes share one set of labels and bins, missing cells
    are summed out, and an unseen label counts as missing. See :doc:`/classification`.

    Parameters
    ----------
    estimator : estimator, default=None
        One of this library's densities or, with ``strategy="per_class"``, any estimator that has
        ``score_samples``. By default, several cheap densities are fitted, and held-out rows weigh
        their opinions. One of them models which cells are missing, if that tells the class.
    strategy : {"per_class", "joint"}, default="per_class"
        Fit one density for each class, or one density with the class as a further column, which
        takes at most 255 classes. With no ``estimator``, only ``estimators_`` differs.
    priors : "balanced" or array-like of shape (n_classes,), default=None
        The probabilities of the classes, in sorted order; "balanced" makes them equal. By
        default, their weighted frequencies.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether weights and duplicate rows count as observations; see :ref:`weights`. Unless it is
        ``"auto"``, it overrides that of one of this library's densities in ``estimator``.
    n_jobs : int, default=None
        The number of joblib workers that share the classes, or the default's experts.
    random_state : int, RandomState or Generator, default=0
        The seed of this library's densities, if ``estimator`` has none of its own.

    Attributes
    ----------
    classes_ : ndarray of shape (n_classes,)
        The classes, sorted. A class whose rows all weigh 0 has probability 0.
    class_prior_ : ndarray of shape (n_classes,)
        Their probabilities before a row is seen.
    estimators_ : list of estimators
        The density of each class, or the one joint density, whose last column is the class.
        Another library's estimator is None for a class whose rows all weigh 0. With no
        ``estimator``, each is an :class:`EnsembleDensity` of the experts, weighed for likelihood:
        :meth:`sample` draws from these, but predictions pool the experts themselves.
    expert_weights_ : dict of str to float
        Each expert's share of the say in a prediction. It is empty if there is an ``estimator``.
    temperature_ : float
        Divides the log-likelihoods, so that the probabilities are calibrated. It is 1, which is
        Bayes' rule as it stands, unless ``estimator`` is None.
    effective_sample_size_ : float or None
        The number of independent observations that the training table was taken to hold. It is
        None with another library's ``estimator``.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if they are all strings.

    Examples
    --------
    >>> from skdensity_trees import DensityClassifier
    >>> X = [["red", 1], ["red", None], ["green", 0], ["green", 0]] * 5
    >>> y = ["ripe", "ripe", "raw", "raw"] * 5
    >>> DensityClassifier().fit(X, y).predict([["red", None], ["blue", 0]]).tolist()
    ['ripe', 'raw']
    """

    _encoder: Encoder | None  # None with another library's estimator
    _committee: Committee | None  # None unless it was fitted with no estimator
    _learned: np.ndarray  # the classes that the committee knows

    def __init__(
        self,
        estimator: Any = None,
        *,
        strategy: str = "per_class",
        priors: ArrayLike | str | None = None,
        weight_type: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.strategy = strategy
        self.priors = priors
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: ArrayLike, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the densities.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : array-like of shape (n_samples,)
            Their classes.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows; see :ref:`weights`.

        Returns
        -------
        self : object
            The fitted classifier. If fitting fails, it stays as it was.
        """
        joint = check_choice("strategy", self.strategy, ("per_class", "joint")) == "joint"
        check_choice("weight_type", self.weight_type, WEIGHT_TYPES)
        check_n_jobs(self.n_jobs)
        with all_or_nothing(self):
            table = read_input(self, X, reset=True)
            classes, class_of_row = _read_classes(y, table.n_rows)
            if joint and len(classes) > MAX_STATES:
                raise ValueError(
                    f"y has {len(classes)} classes, too many for one column: use "
                    "strategy='per_class'."
                )
            weights = check_weights(sample_weight, table.n_rows)
            self.classes_, self._joint = classes, joint
            scaled = None if weights is None else weights / weights.max()
            self.class_prior_ = self._check_priors(np.bincount(class_of_row, scaled, len(classes)))
            self.temperature_, self._committee = 1.0, None
            self.expert_weights_: dict[str, float] = {}
            if self.estimator is None:
                self._fit_committee(table, class_of_row, weights)
            elif joint or isinstance(self.estimator, BaseDensity):
                self._fit_own(table, class_of_row, weights)
            else:
                self._encoder = None
                self.effective_sample_size_ = None
                self.estimators_ = self._fit_foreign(table, class_of_row, weights)
        return self

    def predict_log_proba(self, X: Any) -> np.ndarray:
        """The logarithm of :meth:`predict_proba`.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``.
        """
        require_fitted(self, "estimators_")
        table = read_input(self, X, reset=False)
        check_answer_size(table.n_rows, len(self.classes_))
        if self._encoder is None:
            scores = np.zeros((table.n_rows, len(self.classes_)))
            for number in np.flatnonzero(self.class_prior_):
                scores[:, number] = self.estimators_[number].score_samples(table.data)
        elif self._committee is not None:
            scores = np.vstack([self._consult(part) for part in in_blocks(table)])
        else:
            refuse_unseen = self.estimators_[0].handle_unknown == "error"
            numeric = any(density._circuit.reads_numbers for density in self.estimators_)
            encode = partial(
                self._encoder.encode, refuse_unseen=refuse_unseen, with_numbers=numeric
            )
            # What a value adds within its state is the same for every class, and cancels.
            score = partial(ClassDensities(self._joint, self.n_jobs).score, self.estimators_)
            scores = np.vstack([score(encode(part).evidence) for part in in_blocks(table)])
        return log_posterior(scores, self.class_prior_, self.temperature_)

    def predict_proba(self, X: Any) -> np.ndarray:
        """The probability of each class for each row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_classes)
            In the order of ``classes_``. The priors, for a row that every class rules out.
        """
        return np.exp(self.predict_log_proba(X))

    def predict(self, X: Any) -> np.ndarray:
        """The most probable class of each row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        y : ndarray of shape (n_samples,)
            Entries of ``classes_``.
        """
        best = self.predict_log_proba(X).argmax(axis=1)
        return self.classes_[best]

    def sample(self, n_samples: int = 1, random_state: Seed = None, *, y: Hashable) -> Any:
        """Draw rows of one class.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState or Generator, default=None
            The seed of this call. Another library's estimator gets it only if its ``sample``
            takes one.
        y : class
            One of ``classes_``.

        Returns
        -------
        X : ndarray, dataframe or sparse matrix of shape (n_samples, n_features)
            In the labels, dtypes and container of the training data.
        """
        require_fitted(self, "estimators_")
        n_samples = check_n_samples(n_samples, self.n_features_in_)
        if y not in self.classes_.tolist():
            raise ValueError(f"y must be one of {self.classes_.tolist()}; got {y!r}.")
        number, rng = self.classes_.tolist().index(y), make_generator(random_state)
        if self.estimators_[0 if self._joint else number] is None:
            raise ValueError(f"Every row of class {y!r} had a weight of 0, so it has no density.")
        if self._encoder is None:
            return _sample_foreign(self.estimators_[number], n_samples, rng)
        if not self._joint:
            return self.estimators_[number].sample(n_samples, rng)
        joint = self.estimators_[0]
        evidence = joint._encode_given({self.n_features_in_: number})
        states, positions = draw_rows(queries.given(joint._circuit, evidence), n_samples, rng)
        return read_given(self._encoder, None).decode(states[:-1], positions, rng)

    def _check_priors(self, totals: np.ndarray) -> np.ndarray:
        if self.priors is None:
            return totals / totals.sum()
        if isinstance(self.priors, str) and self.priors == "balanced":
            return (totals > 0) / np.count_nonzero(totals)
        try:
            priors = np.asarray(self.priors, np.float64)
        except TypeError, ValueError:
            priors = np.empty(0)
        if priors.shape != totals.shape or not (priors >= 0).all() or abs(priors.sum() - 1) > 1e-6:
            raise ValueError(
                f"priors must be 'balanced', or {len(totals)} probabilities that sum to 1, one for "
                f"each class; got {self.priors!r}."
            )
        if not priors[totals > 0].any():
            raise ValueError("priors gives no probability to any class that has rows.")
        return priors * (totals > 0) / priors[totals > 0].sum()

    def _fit_own(self, table: Table, class_of_row: np.ndarray, weights: np.ndarray | None) -> None:
        density = copy_density(self.estimator, make_generator(self.random_state), self.weight_type)
        self._encoder, data = self._encode_classes(density, table, class_of_row, weights)
        densities = ClassDensities(self._joint, self.n_jobs)
        self.estimators_ = densities.fit(density, self._encoder, data)

    def _encode_classes(
        self,
        density: BaseDensity,
        table: Table,
        class_of_row: np.ndarray,
        weights: np.ndarray | None,
    ) -> tuple[Encoder, Labelled]:
        """Encode the whole table at once, so that all classes share its kinds and bins."""
        encoder, rows, observations = density._encode_training(table, weights, class_of_row)
        set_table_attributes(self, encoder)
        return encoder, Labelled(rows, class_of_row[observations.row_indices], len(self.classes_))

    def _fit_committee(
        self, table: Table, class_of_row: np.ndarray, weights: np.ndarray | None
    ) -> None:
        density = EnsembleDensity(weight_type=self.weight_type)
        encoder, data = self._encode_classes(density, table, class_of_row, weights)
        rng, learned = make_generator(self.random_state), np.flatnonzero(data.frequencies)
        committee = learn_committee(data.without_empty_classes(), rng, self.n_jobs)
        self._adopt(encoder, committee, learned)

    def _adopt(self, encoder: Encoder, committee: Committee, learned: np.ndarray) -> None:
        self._encoder, self._committee, self._learned = encoder, committee, learned
        total = max(sum(expert.weight for expert in committee.experts), 1 / _MAX_TEMPERATURE)
        self.temperature_ = 1 / total
        self.expert_weights_ = {e.name: e.weight / total for e in committee.experts if e.weight}
        n_classes = len(self.classes_)
        self.estimators_ = committee_densities(committee, learned, n_classes, encoder, self._joint)

    def _consult(self, table: Table) -> np.ndarray:
        """The committee's log-likelihoods. A class that it does not know keeps its prior."""
        encoder, committee = self._encoder, self._committee
        assert encoder is not None and committee is not None
        evidence = encoder.encode(table, False, with_numbers=committee.reads_numbers).evidence
        scores = np.zeros((table.n_rows, len(self.classes_)))
        found = committee.score(evidence, missing_cells(table, evidence), self.n_jobs)
        scores[:, self._learned] = found * self.temperature_
        return scores

    def _fit_foreign(
        self, table: Table, class_of_row: np.ndarray, weights: np.ndarray | None
    ) -> list[Any]:
        if not hasattr(self.estimator, "score_samples"):
            raise TypeError(f"estimator must have score_samples, which {self.estimator!r} lacks.")
        if weights is not None and not has_fit_parameter(self.estimator, "sample_weight"):
            raise TypeError(f"sample_weight was given, but {self.estimator!r} does not take it.")
        tasks = []
        for number in range(len(self.classes_)):
            rows = np.flatnonzero(
                (class_of_row == number) & (True if weights is None else weights > 0)
            )
            options = {} if weights is None else {"sample_weight": weights[rows]}
            tasks.append((clone(self.estimator), table.take(rows).data, options))
        return run_tasks(_fit_with, tasks, self.n_jobs)

    def _describe(self) -> tuple[Encoder, Record]:
        require_fitted(self, "estimators_")
        if self._encoder is None:
            raise TypeError(
                f"A classifier built on {type(self.estimators_[0]).__name__} cannot be saved: "
                "save takes only skdensity_trees' own densities. Use pickle or joblib instead."
            )
        record = {
            "classes": VALUES.describe(self.classes_),
            "class_priors": np.asarray(self.class_prior_, np.float64),
            "temperature": float(self.temperature_),
            "joint": self._joint,
        }
        if self._committee is not None:
            record |= describe_committee(self._committee) | {"learned_classes": self._learned}
        else:
            record["densities"] = [describe_fitted(density)[1] for density in self.estimators_]
        return self._encoder, record

    def _restore(self, record: Record, encoder: Encoder) -> None:
        classes, joint = VALUES.restore(record["classes"]), read_field(record, "joint", bool)
        distinct = classes.ndim == 1 and len(set(classes.tolist())) == len(classes)
        require(isinstance(classes, np.ndarray) and distinct, "classes is not a list of classes")
        priors = read_array(record, "class_priors", np.float64, len(classes))
        normalised = ((priors >= 0) & (priors <= 1)).all() and abs(priors.sum() - 1) < TOLERANCE
        require(normalised, "class_priors is not normalised")
        temperature = read_field(record, "temperature", float)
        require(0 < temperature < np.inf, "temperature is out of range")
        self.classes_, self.class_prior_, self._joint = classes, priors, joint
        self.temperature_, self.expert_weights_ = temperature, {}
        self._encoder, self._committee = encoder, None
        require(not joint or len(classes) <= MAX_STATES, "the classes do not fit in a column")
        if "experts" in record:
            committee = restore_committee(record, encoder)
            learned = read_array(record, "learned_classes", np.int64, len(committee.frequencies))
            require_within("learned_classes", learned, 0, len(classes) - 1)
            self._adopt(encoder, committee, learned)
        else:
            densities = read_field(record, "densities", list)
            n_wanted = 1 if joint else len(classes)
            require(len(densities) == n_wanted, "the densities do not match the classes")
            shared = with_class_column(encoder, len(classes)) if joint else encoder
            self.estimators_ = [restore_fitted(each, shared, BaseDensity) for each in densities]
        set_table_attributes(self, encoder)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        if self.estimator is None or isinstance(self.estimator, BaseDensity):
            return accept_any_table(tags)
        tags.input_tags = get_tags(self.estimator).input_tags
        return tags


def _read_classes(y: Any, n_rows: int) -> tuple[np.ndarray, np.ndarray]:
    """The sorted classes, and the position of each row's class among them."""
    if y is None:
        raise ValueError("DensityClassifier requires y to be passed, but the target y is None.")
    given, y = y, column_or_1d(np.asarray(y), warn=True)
    if len(y) != n_rows:
        raise ValueError(f"y has {len(y)} classes, but X has {n_rows} rows.")
    # NumPy turns a NaN or a number that stands beside text into text.
    column = from_values(np.asarray(given, object).ravel() if y.dtype.kind == "U" else y, "y")
    if column.missing().any():
        raise ValueError("y has missing values (NaN or None). Drop those rows first.")
    used = column.tally() > 0
    classes, of_level = np.unique(column.levels[used], return_inverse=True)
    classes = classes if y.dtype == object else classes.astype(y.dtype)
    class_of_row = of_level[(np.cumsum(used) - 1)[column.codes]]
    # Text and a few whole numbers need no check, which would sort every row.
    few_whole = classes.dtype.kind in "biu" and 2 * len(classes) <= n_rows
    if not (column.is_text or few_whole):
        check_classification_targets(classes[class_of_row])
    return classes, class_of_row


def _fit_with(estimator: Any, X: Any, options: dict[str, Any]) -> Any:
    return estimator.fit(X, **options) if X.shape[0] else None


def _sample_foreign(estimator: Any, n_samples: int, rng: np.random.Generator) -> Any:
    seeded = "random_state" in signature(estimator.sample).parameters
    drawn = estimator.sample(
        n_samples, **({"random_state": int(rng.integers(2**31))} if seeded else {})
    )
    return drawn[0] if isinstance(drawn, tuple) else drawn  # A mixture also tells the components.
