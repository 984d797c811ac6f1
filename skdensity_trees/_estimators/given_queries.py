"""A density's answers to one question, under the conditions in `given`."""

import math
from collections.abc import Hashable, Mapping, Sequence
from typing import Any

import numpy as np
from sklearn.utils import Bunch

from .._circuit import queries
from .._circuit.passes import draw_rows
from .._columns.codec import Codec
from .._columns.combinations import frame_of_combinations
from .._columns.conditions import read_event, read_given
from .._statistics.evidence import MISSING, Evidence
from .fitted import FittedDensity, Given
from .validation import Seed, check_flag, check_n_samples, make_generator

MAX_QUERY_CELLS = 2**20


class GivenQueries(FittedDensity):
    def sample(self, n_samples: int = 1, random_state: Seed = None, *, given: Given = None) -> Any:
        """Draw independent rows.

        Parameters
        ----------
        n_samples : int, default=1
            The number of rows.
        random_state : int, RandomState or Generator, default=None
            The seed of this call. ``None`` draws afresh.
        given : dict, default=None
            By column, a value, a list or set of values, a ``slice`` or a ``pandas.Interval``. See
            :ref:`conditions`.

        Returns
        -------
        X : ndarray, dataframe or sparse matrix of shape (n_samples, n_features)
            In the labels, dtypes and container of the training data.
        """
        self._require_fitted()
        n_samples = check_n_samples(n_samples, self.n_features_in_)
        rng = make_generator(random_state)
        conditions, circuit = read_given(self._encoder, given).for_samples(), self._circuit
        if conditions.values or conditions.regions:
            circuit = queries.given(circuit, conditions.evidence(circuit.reads_numbers))
        return conditions.decode(*draw_rows(circuit, n_samples, rng), rng)

    def probability(self, event: Mapping[Hashable, Any], given: Given = None) -> float:
        """The probability that a row meets some conditions; see :ref:`exactness`.

        Parameters
        ----------
        event : dict
            Conditions by column, in the form of `given`. One number stands for its recording
            step.
        given : dict, default=None
            What is known of the row, as in :meth:`sample`. It may name the same columns.

        Returns
        -------
        probability : float
            From 0 to 1.
        """
        self._require_fitted()
        known, with_numbers = read_given(self._encoder, given), self._circuit.reads_numbers
        event_regions = read_event(self._encoder, event)
        both = known.narrowed(event_regions)
        columns = known.find_bounded_columns(event_regions.keys())
        narrow = both and both.make_sampling_evidence(with_numbers, columns)
        regions = (narrow and narrow.regions) or {}
        if with_numbers and any(region.is_empty for region in regions.values()):
            narrow = None  # The event lies beyond a bound, where a Gaussian factor draws nothing.
        evidence = known.make_sampling_evidence(with_numbers, columns)
        return queries.probability(self._circuit, narrow, evidence)

    def query(
        self, columns: Hashable | Sequence[Hashable], given: Given = None, *, as_frame: bool = False
    ) -> Any:
        """The joint distribution of a few columns; see :ref:`exactness`.

        Parameters
        ----------
        columns : column or list of columns
            At most 2**20 combinations of their categories.
        given : dict, default=None
            Conditions on other columns, as in :meth:`sample`.
        as_frame : bool, default=False
            Whether to answer with a frame: of the library of the training data, or else pandas.

        Returns
        -------
        result : Bunch or dataframe
            ``columns``, their ``labels`` as in ``categories_``, and ``probabilities`` with one
            axis for each column. A frame has a line for each combination, in which a bin is
            named by its range, and a last column ``probability``.
        """
        self._require_fitted()
        encoder = self._encoder
        single = isinstance(columns, str) or not np.iterable(columns)
        if isinstance(columns, tuple):  # It is a name under a pandas MultiIndex.
            single = columns in (encoder.layout.names or ())
        asked: Any = [columns] if single else columns
        positions = [encoder.position(column, "columns") for column in asked]
        evidence = self._encode_given(given)
        if not positions or len(set(positions)) < len(positions):
            raise ValueError(f"columns must name one or more columns, once each; got {columns!r}.")
        codecs = [self._codec_not_given(position, evidence) for position in positions]
        n_cells = math.prod(len(codec.categories) for codec in codecs)
        if n_cells > MAX_QUERY_CELLS:
            raise ValueError(
                f"These columns have {n_cells:,} combinations, and query takes at most "
                f"{MAX_QUERY_CELLS:,}. Ask for fewer columns, or sample instead."
            )
        joint = queries.joint_distribution(self._circuit, positions, evidence)
        for axis, codec in enumerate(codecs):
            joint = np.moveaxis(codec.by_category(np.moveaxis(joint, axis, -1)), -1, axis)
        if check_flag("as_frame", as_frame):
            return frame_of_combinations(encoder, positions, joint)
        return Bunch(
            columns=[encoder.name(position) for position in positions],
            labels=[codec.categories.copy() for codec in codecs],
            probabilities=joint,
        )

    def information_gain(self, target: Hashable, given: Given = None) -> dict[Hashable, float]:
        """What measuring each unobserved column would tell about a target.

        Parameters
        ----------
        target : column
            The column of interest.
        given : dict, default=None
            What is known already, as in :meth:`sample`.

        Returns
        -------
        gains : dict
            The mutual information with the target in nats, for every other column that is not
            given as one value, in the order of the table.
        """
        self._require_fitted()
        position = self._encoder.position(target, "target")
        evidence = self._encode_given(given)
        self._codec_not_given(position, evidence)
        gains = queries.information_about(self._circuit, position, evidence)
        unobserved = np.flatnonzero(evidence.states == MISSING).tolist()
        return {self._encoder.name(j): float(gains[j]) for j in unobserved if j != position}

    def _codec_not_given(self, position: int, evidence: Evidence) -> Codec:
        if evidence.states[position, 0] != MISSING or position in (evidence.regions or ()):
            raise ValueError(
                f"Column {self._encoder.name(position)!r} is both asked about and given."
            )
        return self._codec_to_ask(position)
