"""Reading `given` and `event`: for each column a value, a set of values or a range."""

from collections.abc import Hashable, Iterator, Mapping, Set
from contextlib import contextmanager
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._statistics.evidence import MISSING, Evidence, Likelihoods
from .._statistics.regions import Region
from .arrow_arrays import Dictionary
from .codec import End, Range
from .column import Column, from_cells, is_missing
from .containers import write_table
from .encoder import Encoder
from .pandas_frames import category_labels


class Conditions(NamedTuple):
    """Both are by position. None counts as a value only where being missing is a state."""

    encoder: Encoder
    values: dict[int, Column]  # of one cell
    regions: dict[int, Region]

    def evidence(self, with_numbers: bool) -> Evidence:
        """One row, which is missing but for the values, and has likelihoods for the regions."""
        codecs = self.encoder.codecs
        evidence = Evidence.of_nothing(len(codecs))
        for position, column in self.values.items():
            name = self.encoder.name(position)
            evidence.states[position] = codecs[position].cell_states(column, name)
        if with_numbers:
            evidence.numbers = self.encoder.read_numbers(self.values.get, evidence.states)
        chances = {at: codecs[at].chances(region)[:, None] for at, region in self.regions.items()}
        evidence.likelihoods, evidence.regions = Likelihoods.of(chances, len(codecs)), self.regions
        return evidence

    def narrowed(self, regions: dict[int, Region]) -> Conditions | None:
        """With these to hold as well; None if they cannot."""
        narrow = dict(self.regions)
        for position, region in regions.items():
            if position in self.values:
                own = self.encoder.codecs[position].among(self.values[position], None)
                if own.overlap(region).is_empty:
                    return None
            else:
                narrow[position] = region.overlap(narrow.get(position, region))
        if any(region.is_empty for region in narrow.values()):
            return None
        return self._replace(regions=narrow)

    def for_samples(self) -> Conditions:
        """With each range cut to the bounds of samples, unless it lies wholly beyond them."""
        regions = dict(self.regions)
        for position, region in self.regions.items():
            if (line := self.encoder.codecs[position].core.line) is not None:
                within = region.overlap(line.sample_region._replace(absent=True))
                regions[position] = region if within.is_empty else within
        return self._replace(regions=regions)

    def find_bounded_columns(self, event_columns: Set[int]) -> set[int]:
        """Return the numeric columns of an event or a given region that draws keep within bounds.

        They do so unless the column is given beyond its bounds.
        """
        columns = set()
        for index in {*event_columns, *self.regions}:
            if (line := self.encoder.codecs[index].core.line) is not None:
                region = self.regions.get(index, line.sample_region)
                if len(region.overlap(line.sample_region).lows):
                    columns.add(index)
        return columns

    def make_sampling_evidence(self, with_numbers: bool, bounded_columns: Set[int]) -> Evidence:
        """Return `evidence` whose probability is the fraction of draws that meet the conditions.

        In `bounded_columns`, tables draw within the bounds, and Gaussian factors reflect at them.
        """
        evidence = self.evidence(with_numbers)
        evidence.regions = regions = dict(self.regions)
        for index in bounded_columns & regions.keys():
            line = self.encoder.codecs[index].core.line
            assert line is not None and evidence.likelihoods is not None
            if (probabilities := line.compute_sampling_probabilities(regions[index])) is not None:
                start = evidence.likelihoods.start[index]
                evidence.likelihoods.values[start : start + line.n_states, 0] = probabilities
            regions[index] = regions[index].add_reflections(line.sample_region)
        return evidence

    def decode(
        self, states: np.ndarray, drawn: dict[int, np.ndarray], rng: np.random.Generator
    ) -> Any:
        """Rows in the user's form. Given values stand as they are, not as others of their bin."""
        columns = []
        for position, (codec, cells) in enumerate(zip(self.encoder.codecs, states, strict=True)):
            region, positions = self.regions.get(position), drawn.get(position)
            if (value := self.values.get(position)) is not None and len(value.levels):
                column = value._replace(codes=np.zeros(len(cells), np.uint8))
            else:
                column = codec.draw_values(cells, positions, rng, region)
            columns.append(codec.conform(column))
        return write_table(self.encoder.layout, columns)


def read_given(encoder: Encoder, given: Mapping[Hashable, Any] | None) -> Conditions:
    found = Conditions(encoder, {}, {})
    for position, condition in _by_position(encoder, {} if given is None else given, "given"):
        codec, name = encoder.codecs[position], encoder.name(position)
        with _blaming("given", name):
            if codec.find_period_unit(condition) in ("Y", "M"):  # A day is a value: its midnight.
                condition = [condition]
            if isinstance(condition, Range | list):
                found.regions[position] = _region_of(encoder, position, condition)
            elif not is_missing(condition) or codec.missing_state != MISSING:
                found.values[position] = column = from_cells([condition], name)
                if codec.cell_states(column, name)[0] == MISSING:
                    raise ValueError(
                        f"{column.levels.tolist()[0]!r} is not among its known values, and so has "
                        "probability 0."
                    )
    for position, region in found.regions.items():
        if region.is_empty:
            name = encoder.name(position)
            raise ValueError(f"given leaves column {name!r} none of the values that it can take.")
    return found


def read_event(encoder: Encoder, event: Mapping[Hashable, Any]) -> dict[int, Region]:
    regions = {}
    for position, condition in _by_position(encoder, event, "event"):
        with _blaming("event", encoder.name(position)):
            listed = condition if isinstance(condition, Range | list) else [condition]
            regions[position] = _region_of(encoder, position, listed)
    return regions


@contextmanager
def _blaming(parameter: str, name: Hashable) -> Iterator[None]:
    """Cells are read as those of X are, so a message must say where this one came from."""
    try:
        yield
    except (TypeError, ValueError) as error:
        kind = TypeError if isinstance(error, TypeError) else ValueError
        cause = str(error).replace("each cell of the X argument", "a value")
        raise kind(f"{parameter} has a bad condition on column {name!r}: {cause}") from None


def _by_position(encoder: Encoder, conditions: Any, parameter: str) -> list[tuple[int, Any]]:
    """Each condition as a `Range`, a list or a value."""
    if not isinstance(conditions, Mapping):
        raise TypeError(
            f"{parameter} must be a dict from columns to conditions, not {conditions!r}."
        )
    found: dict[int, Any] = {}
    for key, condition in conditions.items():
        position = encoder.position(key, parameter)
        if position in found:
            raise ValueError(f"{parameter} names column {encoder.name(position)!r} twice.")
        with _blaming(parameter, encoder.name(position)):
            found[position] = _parse(condition, encoder.codecs[position].core.is_text)
    return list(found.items())


def _parse(condition: Any, is_text: bool) -> Any:
    def plain(value: Any) -> Any:
        """The intervals of ``pd.cut`` are labels, and were read as text."""
        return str(value) if is_text and _is_interval(value) else value

    def end(value: Any, included: bool) -> End | None:
        if value is not None and is_missing(value):
            raise ValueError(f"a range cannot end at {value!r}. Use None to leave it open.")
        return None if value is None else End(plain(value), included)

    if isinstance(condition, slice):
        if condition.step is not None:
            raise ValueError("a slice cannot have a step. List the values instead.")
        return Range(end(condition.start, True), end(condition.stop, True))
    if _is_interval(condition) and not is_text:
        low, high = condition.left, condition.right
        return Range(end(low, condition.closed_left), end(high, condition.closed_right))
    if isinstance(condition, list | tuple | range | Set) or np.ndim(condition) == 1:
        return list(map(plain, condition))
    return plain(condition)


def _is_interval(value: Any) -> bool:
    return isinstance(value, getattr(nw.dependencies.get_pandas(), "Interval", ()))


def _region_of(encoder: Encoder, position: int, condition: Range | list[Any]) -> Region:
    codec, name = encoder.codecs[position], encoder.name(position)
    if not len(codec.categories):
        raise ValueError("it had only missing cells at fit.")
    if isinstance(condition, Range):
        order = _declared_order(encoder.layout.dtypes[position]) if encoder.layout.names else None
        if order is None or not codec.core.is_text:
            return codec.between(condition, name)
        condition = _in_order(order, condition)
    periods = [End(value, True) for value in condition if codec.find_period_unit(value)]
    values = from_cells([value for value in condition if not codec.find_period_unit(value)], name)
    if codec.missing_state == MISSING and values.missing().any():
        raise ValueError("a missing cell has a probability only with handle_missing='category'.")
    region = codec.among(values, name)
    spans = [codec.between(Range(period, period), name).spans for period in periods]
    return Region.unite(np.hstack([region.spans, *spans]), region.absent)


def _declared_order(dtype: Any) -> list[Any] | None:
    if isinstance(dtype, Dictionary):
        return dtype.levels if dtype.type.ordered else None
    if isinstance(dtype, nw.Enum):
        return list(dtype.categories)
    return category_labels(dtype) if getattr(dtype, "ordered", False) else None


def _in_order(order: list[Any], between: Range) -> list[Any]:
    for end in between:
        if end is not None and end.value not in order:
            raise ValueError(f"{end.value!r} is not among its ordered levels.")
    low, high = (None if end is None else order.index(end.value) for end in between)
    return order[low : None if high is None else high + 1]
