"""`DensityOutlierDetector`."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, OutlierMixin, clone
from sklearn.utils import Tags

from .._circuit.passes import score_in_parallel
from .._circuit.structure import make_sum
from .._columns.encoder import Encoder, in_blocks, missing_cells
from .._columns.tables import Table
from .._columns.training_table import TrainingTable
from .._learners import defaults
from .._outliers.allowance import (
    N_CURVES,
    Allowance,
    Judged,
    choose_judges,
    fit_allowance,
    hide_cells,
)
from .._outliers.cross_fitting import (
    Distinct,
    draw_fitting_fractions,
    find_distinct,
    fold_of,
    row_keys,
)
from .._outliers.smooth_densities import learn_smooth_densities
from .._outliers.threshold import choose_threshold
from .._runtime.fields import Record, read_array, read_field, require
from .._runtime.parallel import run_tasks
from .._saving.encoders import describe_encoder, restore_encoder
from .._saving.estimators import VALUES, SaveMixin, describe_fitted, restore_fitted, savable
from .._statistics.evidence import MISSING, Evidence
from .base import BaseDensity, copy_density
from .cell_scores import log_within_states, score_cells, typical_surprises
from .ensemble import EnsembleDensity, ensemble_of
from .training import encode_observations
from .validation import (
    Seed,
    accept_any_table,
    all_or_nothing,
    check_answer_size,
    check_n_jobs,
    check_real,
    check_weights,
    make_generator,
    read_input,
    require_fitted,
    set_table_attributes,
)
from .weighting import Observations

_IMPOSSIBLE = -1e300  # The score of a row of probability 0, from which an offset can be taken.


@savable
class DensityOutlierDetector(OutlierMixin, SaveMixin, BaseEstimator):
    """Flags the rows of a table that are unlikely, and tells which of their cells are odd.

    Five models are fitted, each without a fifth of the rows, and no row is scored by a model that
    saw it. So it flags new rows as often as training rows, and an outlier among those cannot vouch
    for itself. See :doc:`/outliers`.

    Parameters
    ----------
    estimator : density, default=None
        One of this library's densities. By default, the log-likelihoods of a few smooth ones are
        averaged, which ranks outliers better than the likeliest density does.
    contamination : float, default=0.05
        The fraction of the training rows to flag, above 0 and at most 0.5. If none of them is an
        outlier, this is the rate of false alarms. Rows whose scores tie at the threshold are all
        flagged or all spared, whichever comes nearer to it.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether weights and duplicate rows count as observations; see :ref:`weights`. Unless it is
        ``"auto"``, it overrides that of ``estimator``.
    n_jobs : int, default=None
        The number of joblib workers that share the fits, and the rows to score.
    random_state : int, RandomState or Generator, default=0
        The seed of the fit, and of ``estimator`` if it has none of its own.

    Attributes
    ----------
    offset_ : float
        Rows that score below it are outliers.
    estimators_ : list of lists of densities
        For each fold, the densities that were fitted without it: one, if there is an
        ``estimator``.
    effective_sample_size_ : float
        The number of independent observations that the training table was taken to hold.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if they are all strings.

    Examples
    --------
    >>> from skdensity_trees import DensityOutlierDetector
    >>> X = [["rain", "wet"]] * 40 + [["sun", "dry"]] * 60
    >>> DensityOutlierDetector().fit(X).predict([["sun", "dry"], ["rain", "dry"]]).tolist()
    [1, -1]
    """

    def __init__(
        self,
        estimator: BaseDensity | None = None,
        *,
        contamination: float = 0.05,
        weight_type: str = "auto",
        n_jobs: int | None = None,
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.contamination = contamination
        self.weight_type = weight_type
        self.n_jobs = n_jobs
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the densities and the threshold.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The training rows, which may include outliers.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows; see :ref:`weights`.

        Returns
        -------
        self : object
            The fitted detector. If fitting fails, it stays as it was.
        """
        if not check_real("contamination", self.contamination, 0, 0.5):
            raise ValueError("contamination must be above 0.")
        check_n_jobs(self.n_jobs)
        rng = make_generator(self.random_state)
        estimator = EnsembleDensity(random_state=0) if self.estimator is None else self.estimator
        density = copy_density(estimator, rng, self.weight_type)
        with all_or_nothing(self):
            table = read_input(self, X, reset=True)
            weights = check_weights(sample_weight, table.n_rows)
            # Folds follow from the numbers themselves, even for a density that reads only bins.
            reader = clone(density).set_params(numeric_model="gaussian")
            self._encoder, rows, observations = reader._encode_training(table, weights)
            set_table_attributes(self, self._encoder)
            self._is_smooth = self.estimator is None
            self._refuses_unseen = density.handle_unknown == "error"

            distinct = find_distinct(
                rows, self._over_blocks(table, _keys_of), observations.row_indices
            )
            fractions = draw_fitting_fractions(distinct, defaults.N_FOLDS, rng)
            density.set_params(handle_unknown="ignore")  # A fold may lack a rare label.
            fit = partial(_fit_fold, is_smooth=self._is_smooth)
            tasks = [
                (
                    density,
                    table,
                    observations.keep_fractions(fold),
                    self._encoder,
                    rng.integers(2**63),
                )
                for fold in fractions
            ]
            self.estimators_ = run_tasks(fit, tasks, self.n_jobs, work=density._work(rows))
            surprises = [typical_surprises(own[0], self._is_smooth) for own in self.estimators_]
            self._entropies = np.array(surprises)[..., MISSING].copy()
            self._allowance = self._fit_allowance(table, distinct, rng)

            scores = self._over_blocks(table, partial(self._score, if_empty=0.0))
            self.offset_ = choose_threshold(scores[distinct.first], distinct, self.contamination)
        return self

    def score_samples(self, X: Any) -> np.ndarray:
        """How ordinary each row is.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples,)
            Log-likelihoods, so lower is odder. Those of incomplete rows are shifted, so that one
            threshold suits them all. A row with no cells is never an outlier.
        """
        return self._over_blocks(self._read(X), partial(self._score, if_empty=self.offset_))

    def decision_function(self, X: Any) -> np.ndarray:
        """:meth:`score_samples` less ``offset_``.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        margins : ndarray of shape (n_samples,)
            Negative for an outlier.
        """
        return self.score_samples(X) - self.offset_

    def predict(self, X: Any) -> np.ndarray:
        """Which rows are outliers.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        labels : ndarray of shape (n_samples,)
            -1 for an outlier, and 1 for any other row.
        """
        return np.where(self.decision_function(X) < 0, -1, 1)

    def score_cells(self, X: Any) -> np.ndarray:
        """How well each cell fits the rest of its row, as in a density's ``score_cells``.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_features)
            Lower is odder. NaN for a missing cell.
        """

        def score(part: Table, evidence: Evidence) -> np.ndarray:
            found = np.empty((part.n_rows, part.n_columns))
            for fold, rows in self._by_fold(row_keys(evidence)):
                densities, own = self.estimators_[fold], part.take(rows)
                found[rows] = np.mean([score_cells(e, own, self._is_smooth) for e in densities], 0)
            return found

        table = self._read(X)
        check_answer_size(table.n_rows, table.n_columns)
        return self._over_blocks(table, score)

    def _fit_allowance(
        self, table: Table, distinct: Distinct, rng: np.random.Generator
    ) -> Allowance:
        judges, before, after = choose_judges(distinct.weights, table.n_columns), [], []
        for fold, places in self._by_fold(distinct.keys[judges]):
            chosen, again = np.unique(judges[places], return_inverse=True)
            own, encoder = table.take(distinct.first[chosen]), self.estimators_[fold][0]._encoder
            evidence = encoder.encode(own, False, with_numbers=True).evidence
            within, missing = log_within_states(encoder, own), missing_cells(own, evidence)
            scores = self._log_likelihoods(fold, evidence, missing) + np.nansum(within, axis=0)
            before.append(Judged(missing[:, again], scores[again]))
            hidden = hide_cells(missing[:, again], rng)
            scores = self._log_likelihoods(fold, evidence.take(again).without_cells(hidden), hidden)
            after.append(Judged(hidden, scores + np.nansum(within[:, again], 0, where=~hidden)))
        entropies, n_distinct = self._entropies.mean(axis=0), len(np.unique(judges))
        return fit_allowance(
            Judged.join(before), Judged.join(after), entropies, self.contamination, n_distinct
        )

    def _read(self, X: Any) -> Table:
        require_fitted(self, "offset_")
        return read_input(self, X, reset=False)

    def _over_blocks(
        self, table: Table, answer: Callable[[Table, Evidence], np.ndarray]
    ) -> np.ndarray:
        encode = partial(
            self._encoder.encode, refuse_unseen=self._refuses_unseen, with_numbers=True
        )
        return np.concatenate([answer(part, encode(part).evidence) for part in in_blocks(table)])

    def _score(self, table: Table, evidence: Evidence, if_empty: float) -> np.ndarray:
        missing = missing_cells(table, evidence)
        scores = -self._allowance.of(missing)
        for fold, rows in self._by_fold(row_keys(evidence)):
            own, log_rest = self.estimators_[fold][0]._encode(table.take(rows))
            scores[rows] += self._log_likelihoods(fold, own, missing[:, rows]) + log_rest
        return np.where(missing.all(axis=0), if_empty, np.maximum(scores, _IMPOSSIBLE))

    def _log_likelihoods(self, fold: int, evidence: Evidence, missing: np.ndarray) -> np.ndarray:
        """On the folds' common scale: one may have found another recording step in a column."""
        densities, excess = self.estimators_[fold], self._entropies[fold] - self._entropies.mean(0)
        found = [score_in_parallel(each._circuit, evidence, self.n_jobs) for each in densities]
        return np.mean(found, axis=0) + np.einsum("c,cr->r", excess, ~missing)

    def _by_fold(self, keys: np.ndarray) -> list[tuple[int, np.ndarray]]:
        folds = fold_of(keys, len(self.estimators_))
        return [(fold, np.flatnonzero(folds == fold)) for fold in np.unique(folds).tolist()]

    def _describe(self) -> tuple[Encoder, Record]:
        require_fitted(self, "offset_")
        folds = [
            {
                "columns": describe_encoder(densities[0]._encoder, VALUES),
                "densities": [describe_fitted(each)[1] for each in densities],
            }
            for densities in self.estimators_
        ]
        record = {"folds": folds, "offset": self.offset_, "refuses_unseen": self._refuses_unseen}
        record |= {"smooth": self._is_smooth, "entropies": self._entropies}
        return self._encoder, record | self._allowance._asdict()

    def _restore(self, record: Record, encoder: Encoder) -> None:
        self.estimators_, n_columns = [], len(encoder.codecs)
        for fold in read_field(record, "folds", list):
            own, densities = restore_encoder(fold["columns"], VALUES), fold["densities"]
            require(len(own.codecs) == n_columns, "a fold has other columns")
            self.estimators_.append([restore_fitted(each, own, BaseDensity) for each in densities])
        require(self.estimators_ and all(self.estimators_), "a fold has no density")
        self._refuses_unseen = read_field(record, "refuses_unseen", bool)
        self._is_smooth = read_field(record, "smooth", bool)
        self._encoder, self.offset_ = encoder, read_field(record, "offset", float)
        self._allowance = allowance = Allowance(
            read_array(record, "by_column", np.float64, n_columns),
            read_array(record, "by_pair", np.float64, None),
            read_array(record, "by_share", np.float64, N_CURVES),
        )
        require(len(allowance.by_pair) in (0, math.comb(n_columns, 2)), "by_pair is out of range")
        shape = len(self.estimators_), n_columns
        self._entropies = read_array(record, "entropies", np.float64, *shape)
        require(
            np.isfinite(np.hstack((*allowance, *self._entropies))).all(), "a shift is not finite"
        )
        set_table_attributes(self, encoder)

    def __sklearn_tags__(self) -> Tags:
        return accept_any_table(super().__sklearn_tags__())


def _keys_of(_: Table, evidence: Evidence) -> np.ndarray:
    return row_keys(evidence)


def _fit_fold(
    density: BaseDensity,
    table: Table,
    observations: Observations,
    reference: Encoder,
    seed: int,
    is_smooth: bool,
) -> list[BaseDensity]:
    """Fit one fold's densities. They share an encoder, and the first reads numbers if any does."""
    config = density._make_training_config()
    encoder, rows, _ = encode_observations(TrainingTable(table), observations, config, reference)
    if not is_smooth:
        return [clone(density)._fit_states(encoder, rows)]
    circuits = learn_smooth_densities(rows, np.random.default_rng(seed))
    return [
        ensemble_of(encoder, make_sum([circuit], np.ones(1)), [name])
        for name, circuit in circuits.items()
    ]
