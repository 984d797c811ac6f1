"""`DensityImputer`."""

import numbers
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn import get_config
from sklearn.base import BaseEstimator, OneToOneFeatureMixin, TransformerMixin
from sklearn.utils import Tags

from .._circuit.structure import make_sum
from .._columns.converting import as_frame
from .._columns.encoder import Encoder
from .._columns.tables import Table
from .._learners.filling_mixtures import learn_filling_mixtures
from .._runtime.fields import Record, require
from .._saving.estimators import VALUES, SaveMixin, describe_fitted, restore_fitted, savable
from .base import BaseDensity, copy_density
from .ensemble import ensemble_of
from .row_queries import IMPUTE_METHODS
from .rpt_density import RPTDensity
from .tree_mixture import TreeMixtureDensity
from .validation import (
    Seed,
    accept_any_table,
    all_or_nothing,
    check_choice,
    check_weights,
    make_generator,
    read_input,
    require_fitted,
    set_table_attributes,
)


@savable
class DensityImputer(OneToOneFeatureMixin, TransformerMixin, SaveMixin, BaseEstimator):
    """Fills missing cells from a density of the whole table.

    Labels stay labels, so no encoding is needed before or after.

    Parameters
    ----------
    estimator : density, default=None
        One of this library's densities. The default is a ``TreeMixtureDensity``, or an
        ``RPTDensity`` for ``method="joint"``. For ``"mode"`` and ``"mean"``, if a third of the
        columns are numbers, it is a small ``EnsembleDensity`` of Gaussian mixtures.
    method : {"mode", "mean", "joint", "sample"}, default="mode"
        As in the density's ``impute``.
    weight_type : {"auto", "frequency", "sampling"}, default="auto"
        Whether weights and duplicate rows count as observations; see :ref:`weights`. Unless it is
        ``"auto"``, it overrides that of ``estimator``.
    random_state : int, RandomState or Generator, default=0
        The seed of ``"sample"``, and of the density if it has none of its own. Each
        ``transform`` goes on where the last one stopped, and ``fit`` starts again.

    Attributes
    ----------
    estimator_ : density
        The fitted density.
    effective_sample_size_ : float
        The number of independent observations that the training table was taken to hold.
    n_features_in_ : int
        The number of columns.
    feature_names_in_ : ndarray of shape (n_features,)
        The names of the columns, if they are all strings.

    Examples
    --------
    >>> from skdensity_trees import DensityImputer
    >>> X = [["rain", "wet"]] * 20 + [["sun", "dry"]] * 30
    >>> DensityImputer().fit(X).transform([["rain", None], [None, "dry"]]).tolist()
    [['rain', 'wet'], ['sun', 'dry']]
    """

    def __init__(
        self,
        estimator: BaseDensity | None = None,
        *,
        method: str = "mode",
        weight_type: str = "auto",
        random_state: Seed = 0,
    ) -> None:
        self.estimator = estimator
        self.method = method
        self.weight_type = weight_type
        self.random_state = random_state

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the density of X, which may itself have missing cells.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The training rows.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights of the rows; see :ref:`weights`.

        Returns
        -------
        self : object
            The fitted imputer.
        """
        check_choice("method", self.method, IMPUTE_METHODS)
        make_generator(self.random_state)  # A bad seed should not wait for transform.
        default = RPTDensity() if self.method == "joint" else TreeMixtureDensity()
        density = copy_density(
            default if self.estimator is None else self.estimator,
            self.random_state,
            self.weight_type,
        )
        with all_or_nothing(self):
            table = read_input(self, X, reset=True)
            if self.estimator is None and self.method in ("mode", "mean"):
                weights = check_weights(sample_weight, table.n_rows)
                self.estimator_ = _fit_for_estimates(density, table, weights)
            else:
                self.estimator_ = density.fit(table.data, sample_weight=sample_weight)
            set_table_attributes(self, self.estimator_._encoder)
            self.estimator_._check_impute_method(self.method)
            self._streams: dict[int, np.random.Generator] = {}
        return self

    def transform(self, X: Any) -> Any:
        """Fill the missing cells.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows to fill.

        Returns
        -------
        X_filled : ndarray, dataframe or sparse matrix of shape (n_samples, n_features)
            A copy of X, in the same kind of container unless ``set_output`` asks for another.
        """
        require_fitted(self, "estimator_")
        filled = self.estimator_.impute(X, self.method, self._stream())
        output = self._chosen_output() or get_config()["transform_output"]
        # scikit-learn would convert by way of one array, in which mixed columns are objects.
        return filled if output == "default" else as_frame(filled, output)

    def _stream(self) -> Seed:
        """A number would repeat its draws at each call, so it stands for a generator that is kept.

        There is one for each seed, so that ``set_params`` takes effect without a new fit.
        """
        seed = self.random_state
        if self.method != "sample" or not isinstance(seed, numbers.Integral):
            return seed
        return self._streams.setdefault(int(seed), make_generator(seed))

    def _chosen_output(self) -> str | None:
        # scikit-learn has no public way to read what `set_output` chose.
        return getattr(self, "_sklearn_output_config", {}).get("transform")

    def _describe(self) -> tuple[Encoder, Record]:
        require_fitted(self, "estimator_")
        encoder, density = describe_fitted(self.estimator_)
        streams = VALUES.describe(self._streams)
        return encoder, {"density": density, "output": self._chosen_output(), "streams": streams}

    def _restore(self, record: Record, encoder: Encoder) -> None:
        self.estimator_ = restore_fitted(record["density"], encoder, BaseDensity)
        self._streams = streams = VALUES.restore(record.get("streams", ["dict"]))
        seeded = isinstance(streams, dict) and all(
            type(seed) is int and isinstance(rng, np.random.Generator)
            for seed, rng in streams.items()
        )
        require(seeded, "streams does not hold a generator for each seed")
        set_table_attributes(self, encoder)
        require(record["output"] in (None, "default", "pandas", "polars"), "output is unknown")
        self.set_output(transform=record["output"])

    def __sklearn_tags__(self) -> Tags:
        tags = accept_any_table(super().__sklearn_tags__())
        tags.transformer_tags.preserves_dtype = ["float64", "float32"]
        return tags


def _fit_for_estimates(
    density: BaseDensity, table: Table, weights: np.ndarray | None
) -> BaseDensity:
    """Mixtures that are made for filling numbers or, if there are too few, `density`."""
    encoder, rows, _ = density._encode_training(table, weights)
    members = learn_filling_mixtures(rows, make_generator(density.random_state))
    if not members:
        return density._fit_states(encoder, rows)
    kinds = ["filling Gaussians"] * len(members)
    return ensemble_of(encoder, make_sum(members, np.ones(len(members))), kinds)
