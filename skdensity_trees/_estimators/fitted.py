"""`FittedDensity`: an encoder and a circuit, and the scores of whole rows."""

from collections.abc import Callable, Hashable, Mapping
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator, DensityMixin

from .._circuit.passes import score_in_parallel
from .._circuit.structure import Circuit
from .._columns.codec import Codec
from .._columns.conditions import read_given
from .._columns.encoder import Encoded, Encoder, in_blocks
from .._columns.tables import Readable, Table
from .._statistics.evidence import Evidence
from .._statistics.probabilities import weighted_sum
from .validation import check_answer_size, check_weights, read_input, require_fitted

type Given = Mapping[Hashable, Any] | None


class FittedDensity(DensityMixin, BaseEstimator):
    handle_unknown: str
    n_jobs: int | None

    # Every other fitted attribute describes these two, or is listed in `BaseDensity._saved`.
    _encoder: Encoder
    _circuit: Circuit

    def score_samples(self, X: Any) -> np.ndarray:
        """The natural logarithm of the probability of each row.

        Missing cells are summed out. A number contributes its probability for each unit.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows to score.

        Returns
        -------
        log_probabilities : ndarray of shape (n_samples,)
            0 for a row of missing cells that are summed out.
        """

        def score(block: Encoded) -> np.ndarray:
            return score_in_parallel(self._circuit, block.evidence, self.n_jobs) + block.log_rest

        return self._over_blocks(X, score)

    def score(self, X: Any, y: Any = None, sample_weight: ArrayLike | None = None) -> float:
        """The mean of :meth:`score_samples`.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows to score.
        y : None
            Ignored.
        sample_weight : array-like of shape (n_samples,), default=None
            Weights for the mean.

        Returns
        -------
        log_likelihood : float
            In nats a row.
        """
        scores = self.score_samples(X)
        weights = check_weights(sample_weight, len(scores))
        if weights is None:
            return float(scores.mean())
        shares = weights / weights.max()
        return weighted_sum(scores, shares / shares.sum())

    def _require_fitted(self) -> None:
        require_fitted(self, "_circuit")

    def _read(self, X: Any) -> Table:
        self._require_fitted()
        return read_input(self, X, reset=False)

    def _over_blocks(
        self, X: Any, answer: Callable[[Encoded], np.ndarray], width: int = 1
    ) -> np.ndarray:
        """The answers for all the rows, each of `width` numbers."""
        table = self._read(X)
        check_answer_size(table.n_rows, width)
        return np.concatenate([answer(self._encode(part)) for part in in_blocks(table)])

    def _encode(self, table: Readable, skip: int | None = None) -> Encoded:
        refuse_unseen, with_numbers = self.handle_unknown == "error", self._circuit.reads_numbers
        return self._encoder.encode(table, refuse_unseen, skip, with_numbers)

    def _encode_given(self, given: Given) -> Evidence:
        return read_given(self._encoder, given).evidence(self._circuit.reads_numbers)

    def _codec_to_ask(self, position: int) -> Codec:
        codec, name = self._encoder.codecs[position], self._encoder.name(position)
        if not len(codec.categories):
            raise ValueError(f"Column {name!r} was all blank at fit, so it has no distribution.")
        return codec
