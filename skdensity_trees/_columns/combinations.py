"""A joint distribution as a frame."""

from typing import Any

import numpy as np

from .column import Column, from_cells
from .containers import write_table
from .encoder import Encoder
from .labels import new_name
from .tables import Layout


def frame_of_combinations(encoder: Encoder, positions: list[int], joint: np.ndarray) -> Any:
    """`joint` has an axis for the categories of each of the columns at these `positions`."""
    places, columns = np.indices(joint.shape).reshape(joint.ndim, -1), []
    for position, own in zip(positions, places, strict=True):
        codec = encoder.codecs[position]
        labels = list(codec.categories)
        if codec.core.line is not None:  # A bin's median would read as if it were that one value.
            labels[: codec.n_bins] = codec.state_names()[: codec.n_bins]
        column = from_cells(labels, encoder.name(position))
        columns.append(column._replace(codes=column.codes[own]))
    names: list[Any] = [encoder.name(position) for position in positions]
    names.append(new_name("probability", names, "_"))
    library = "pandas" if encoder.layout.names is None else encoder.layout.container
    chances = Column(joint.ravel(), np.arange(joint.size))
    return write_table(Layout(library, names, [None] * len(names)), [*columns, chances])
