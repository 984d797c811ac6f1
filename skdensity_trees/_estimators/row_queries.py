"""A density's answers about the cells of each row, given the row's other cells."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._circuit import queries
from .._circuit.cells import cell_posteriors
from .._circuit.number_posteriors import Posterior
from .._columns.codec import Codec
from .._columns.containers import read_table
from .._columns.encoder import in_blocks
from .._columns.filling import fill_missing
from .._columns.tables import Readable, WithGap
from .._statistics.cell_numbers import ABSENT
from .._statistics.evidence import MISSING
from .cell_scores import score_cells
from .estimates import Estimate, complete_cells, estimate_cells
from .fitted import FittedDensity
from .validation import Seed, check_answer_size, check_choice, check_quantiles, make_generator

IMPUTE_METHODS = ("mode", "mean", "joint", "sample")


class RowQueries(FittedDensity):
    def predict_column(
        self, X: Any, column: Hashable, *, quantiles: ArrayLike | None = None
    ) -> np.ndarray:
        """One column's expected value, given the other cells of each row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows. What they hold in `column` makes no difference, and a frame may lack it.
        column : column
            The column to predict.
        quantiles : float or array-like of shape (n_quantiles,), default=None
            Probabilities strictly between 0 and 1, for a column of numbers or dates.

        Returns
        -------
        values : ndarray of shape (n_samples,) or (n_samples, n_quantiles)
            The mean of a number or a date, or the most probable label; or else the quantiles.
            Numbers with at most ten distinct values count as labels, but have quantiles too.
            Dates are in the form of ``categories_``.
        """
        table, position, codec = self._read_for_column(X, column)
        estimates = [Estimate(codec, by_mean=True)]
        if quantiles is not None:
            if codec.core.is_text or codec.kind == "identifier":
                name = self._encoder.name(position)
                raise ValueError(
                    f"quantiles need numbers or dates, and column {name!r} has neither."
                )
            estimates = [Estimate(codec, level=level) for level in check_quantiles(quantiles)]
        check_answer_size(table.n_rows, len(estimates))
        posteriors = self._posteriors_of(table, position, in_full=codec.core.line is not None)
        found = np.hstack(
            [[each.find(posterior) for each in estimates] for posterior in posteriors]
        )
        answer = codec.conform(estimates[0].column(found.T.ravel()))
        values = answer.levels[answer.codes]
        return values.reshape(table.n_rows, -1) if np.iterable(quantiles) else values

    def predict_column_proba(self, X: Any, column: Hashable) -> np.ndarray:
        """The distribution of one column, given the other cells of each row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows. What they hold in `column` makes no difference, and a frame may lack it.
        column : column
            The column to predict.

        Returns
        -------
        probabilities : ndarray of shape (n_samples, n_categories)
            In the order of that column's ``categories_``.
        """
        table, position, codec = self._read_for_column(X, column)
        check_answer_size(table.n_rows, len(codec.categories))
        found = self._posteriors_of(table, position, in_full=False)
        return np.vstack([codec.by_category(each.by_state.T) for each in found])

    def impute(self, X: Any, method: str = "mode", random_state: Seed = None) -> Any:
        """Fill the missing cells, given the rest of each row.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows. Unseen labels stay, and so do the missing cells of a column that was empty
            at fit.
        method : {"mode", "mean", "joint", "sample"}, default="mode"
            ``"mode"`` takes each cell's most probable label; for a number or a date, its median.
            ``"mean"`` takes the mean of those instead, which an integer dtype rounds. ``"joint"``
            takes the most probable completion of the row, which is exact for one tree or one RPT
            and refused for a mixture; a bin stands for its median. ``"sample"`` draws from the
            conditional distribution.
        random_state : int, RandomState or Generator, default=None
            The seed for ``"sample"``.

        Returns
        -------
        X_filled : ndarray, dataframe or sparse matrix of shape (n_samples, n_features)
            A copy of X, in the same kind of container.
        """
        table, encoder = self._read(X), self._encoder
        self._check_impute_method(method)
        rng = make_generator(random_state)
        evidence, circuit = self._encode(table).evidence, self._circuit
        states, last = evidence.states, np.array([codec.missing_state for codec in encoder.codecs])
        if last.min() < MISSING:  # Such cells are filled as if they had a value after all.
            circuit = queries.without_states(circuit, last)
            states[states == last.astype(np.uint8)[:, None]] = MISSING
            if (numbers := evidence.numbers) is not None:
                evidence.numbers = numbers.without(numbers.positions == ABSENT)
        if not evidence.has_missing:
            return table.filled({}, encoder.layout)
        if method in ("mode", "mean"):
            fill = estimate_cells(circuit, encoder, evidence, by_mean=method == "mean")
        else:
            fill = complete_cells(circuit, encoder, evidence, rng if method == "sample" else None)
        return fill_missing(table, encoder, states, fill)

    def score_cells(self, X: Any) -> np.ndarray:
        """How well each cell fits the rest of its row; see :ref:`odd-cells`.

        Parameters
        ----------
        X : array-like, dataframe or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        scores : ndarray of shape (n_samples, n_features)
            In nats, and lower is odder. At 0, a cell is as likely, given its row, as a typical
            cell of its column is when nothing is known. NaN for a missing cell.
        """
        table = self._read(X)
        check_answer_size(table.n_rows, table.n_columns)
        return np.vstack([score_cells(self, part) for part in in_blocks(table)])

    def _read_for_column(self, X: Any, column: Hashable) -> tuple[Readable, int, Codec]:
        self._require_fitted()
        position = self._encoder.position(column, "column")
        table, names = read_table(X), self._encoder.layout.names
        lacks_it = names is not None and table.names == names[:position] + names[position + 1 :]
        whole = WithGap(table, position, names) if lacks_it else self._read(table.data)
        return whole, position, self._codec_to_ask(position)

    def _posteriors_of(self, table: Readable, position: int, in_full: bool) -> Iterator[Posterior]:
        """For the rows in turn, a block at a time."""
        columns, kept = np.array([position]), {position} if in_full else set()
        for part in in_blocks(table):
            evidence = self._encode(part, skip=position).evidence
            yield from (
                each for *_, each in cell_posteriors(self._circuit, evidence, columns, kept)
            )

    def _check_impute_method(self, method: str) -> None:
        check_choice("method", method, IMPUTE_METHODS)
        if method == "joint" and not self._circuit.is_deterministic():
            raise ValueError(
                "method='joint' cannot be exact for a mixture. Use 'mode' or 'sample', or a "
                "single Chow-Liu tree or RPTDensity."
            )
