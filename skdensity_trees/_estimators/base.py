"""`BaseDensity`: fitting and saving, written once for all the densities."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.utils import Tags

from .._circuit.structure import Circuit
from .._columns.encoder import Encoder
from .._columns.fitting import EncoderSettings
from .._columns.tables import Table
from .._runtime.fields import Record, read_array, read_field, require
from .._saving.circuits import describe_circuit, restore_circuit
from .._saving.estimators import SaveMixin
from .._statistics.evidence import MAX_STATES
from .._statistics.rows import Rows
from .given_queries import GivenQueries
from .row_queries import RowQueries
from .training import Training, TrainingConfig, prepare_training
from .validation import (
    Seed,
    accept_any_table,
    all_or_nothing,
    check_choice,
    check_n_jobs,
    check_weights,
    check_whole,
    make_generator,
    read_input,
    set_table_attributes,
    whole_or_auto,
)
from .weighting import WEIGHT_TYPES


class BaseDensity(GivenQueries, RowQueries, SaveMixin, ABC):
    """Encodes a table, has a subclass learn a circuit, and answers from that circuit.

    Columns are named as in the training frame, or by position.
    """

    categories: Any
    column_kinds: Any
    handle_missing: str
    max_categories: int
    n_bins: int | str
    numeric_model: str
    random_state: Seed
    verbose: int
    weight_type: str

    # The name in a file, which never changes: the attribute, and its type. Arrays are of float64.
    _saved: ClassVar[dict[str, tuple[str, Any]]] = {}

    def fit(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> Self:
        """Learn the distribution of the rows of X.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            Labels, numbers and dates. ``None``, NaN and ``pd.NA`` are missing cells.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights always shape the distribution. ``weight_type`` says whether they also count
            observations; see :ref:`weights`.

        Returns
        -------
        self : object
            The fitted estimator. If fitting fails, the estimator stays as it was.
        """
        with all_or_nothing(self):
            table = read_input(self, X, reset=True)
            training = self._encode_training(table, check_weights(sample_weight, table.n_rows))
            return self._fit_states(training.encoder, training.rows)

    @abstractmethod
    def _learn(self, rows: Rows, rng: np.random.Generator) -> Circuit:
        """Learn a circuit of encoded rows, and set the subclass's fitted attributes."""

    def _encode_training(
        self, table: Table, weights: np.ndarray | None, class_of_row: np.ndarray | None = None
    ) -> Training:
        return prepare_training(table, weights, self._make_training_config(), class_of_row)

    def _make_training_config(self) -> TrainingConfig:
        check_choice("handle_unknown", self.handle_unknown, ("ignore", "error"))
        missing = check_choice("handle_missing", self.handle_missing, ("marginalize", "category"))
        settings = EncoderSettings(
            categories=self.categories,
            column_kinds=self.column_kinds,
            max_categories=check_whole("max_categories", self.max_categories, 2, MAX_STATES),
            n_bins=whole_or_auto("n_bins", self.n_bins, 1, MAX_STATES),
            missing_is_state=missing == "category",
        )
        weight_type = check_choice("weight_type", self.weight_type, WEIGHT_TYPES)
        return TrainingConfig(settings, weight_type, self._numeric_model())

    def _numeric_model(self) -> str:
        """What is asked for. It stays "auto" only if held-out rows are to decide."""
        return check_choice("numeric_model", self.numeric_model, ("auto", "bins", "gaussian"))

    def _fit_states(self, encoder: Encoder, rows: Rows) -> Self:
        """Fit on rows that are already encoded, so that several densities can share an encoder."""
        check_n_jobs(self.n_jobs)
        if not isinstance(self.verbose, bool):
            check_whole("verbose", self.verbose, 0)
        rows = rows.without_numbers() if self._numeric_model() == "bins" else rows
        self._adopt(encoder, self._learn(rows, make_generator(self.random_state)))
        return self

    def _work(self, rows: Rows) -> float:
        """Roughly the operations of a fit, to tell whether it is worth a worker."""
        return 1000.0 * (rows.states.size + rows.n_columns**2)

    def _adopt(self, encoder: Encoder, circuit: Circuit) -> None:
        self._encoder, self._circuit = encoder, circuit
        set_table_attributes(self, encoder)
        self.categories_ = [codec.categories for codec in encoder.codecs]
        self.column_kinds_ = [codec.kind for codec in encoder.codecs]
        self.bin_edges_ = [codec.bin_edges for codec in encoder.codecs]
        self.numeric_model_ = "gaussian" if circuit.reads_numbers else "bins"

    def _require_bins(self, export: str) -> None:
        self._require_fitted()
        if self._circuit.reads_numbers:
            raise ValueError(
                f"{export} holds only tables, and this model has Gaussian factors. Fit with "
                "numeric_model='bins'."
            )

    def _describe(self) -> tuple[Encoder, Record]:
        self._require_fitted()
        record: Record = {"model": describe_circuit(self._circuit)}
        for name, (attribute, kind) in self._saved.items():
            value = getattr(self, attribute)
            if kind is np.ndarray:
                record[name] = np.asarray(value, np.float64)
            else:
                record[name] = value.item() if isinstance(value, np.generic) else value
        return self._encoder, record

    def _restore(self, record: Record, encoder: Encoder) -> None:
        for name, (attribute, kind) in self._saved.items():
            if kind is np.ndarray:
                setattr(self, attribute, read_array(record, name, np.float64, None))
            else:
                setattr(self, attribute, read_field(record, name, kind))
        circuit = restore_circuit(record["model"], encoder.n_states, encoder.axes.keys())
        require(self._can_learn(circuit), f"the model does not suit a {type(self).__name__}")
        self._adopt(encoder, circuit)

    def _can_learn(self, circuit: Circuit) -> bool:
        """Whether a circuit from a file has the form that the subclass relies on."""
        return True

    def __sklearn_is_fitted__(self) -> bool:
        return hasattr(self, "_circuit")

    def __sklearn_tags__(self) -> Tags:
        return accept_any_table(super().__sklearn_tags__())


def copy_density(estimator: Any, random_state: Seed, weight_type: str) -> BaseDensity:
    """Return an unfitted copy of one of our densities, for use in a meta-estimator.

    It takes `random_state` if it has no seed, and `weight_type` unless that is "auto".
    """
    if not isinstance(estimator, BaseDensity):
        raise TypeError(f"estimator must be one of skdensity_trees' densities; got {estimator!r}.")
    density = clone(estimator)
    if check_choice("weight_type", weight_type, WEIGHT_TYPES) != "auto":
        density.weight_type = weight_type
    if density.random_state is None:
        density.random_state = int(make_generator(random_state).integers(2**63))
    return density
