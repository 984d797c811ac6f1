"""An encoder in a file: its codecs, each once, and the layout of the table."""

import numpy as np

from .._columns.codec import describe_codec
from .._columns.column import from_cells
from .._columns.encoder import Encoder
from .._columns.kinds import restore_codec
from .._columns.pandas_frames import category_labels
from .._columns.tables import Layout
from .._runtime.fields import Record, read_array, read_field, require, require_within
from .dtypes import describe_dtype, restore_dtype
from .values import Values

_ARRAYS = ("numpy", "csr_array", "csr_matrix")
_PANDAS = "pandas"
_OTHER_FRAMES = ("polars", "pyarrow", "modin", "cudf")
# Whose dtypes the columns of a frame may have, if not only those of narwhals.
_LIBRARIES = {
    _PANDAS: {"numpy", "pandas", "pyarrow"},
    "polars": {"narwhals", "polars"},
    "pyarrow": {"narwhals", "pyarrow"},
}


def describe_encoder(encoder: Encoder, values: Values) -> Record:
    number = {codec: place for place, codec in enumerate(dict.fromkeys(encoder.codecs))}
    return {
        "codecs": list(map(describe_codec, number)),
        "codec_of_column": np.array([number[codec] for codec in encoder.codecs], np.int64),
        "log_unseen": float(encoder.log_unseen),
        "effective_sample_size": encoder.effective_sample_size,
        **_describe_layout(encoder.layout, values),
    }


def restore_encoder(record: Record, values: Values) -> Encoder:
    codecs = list(map(restore_codec, record["codecs"]))
    numbers = read_array(record, "codec_of_column", np.int64, None)
    require(len(numbers), "there are no columns")
    require_within("codec_of_column", numbers, 0, len(codecs) - 1)
    log_unseen = read_field(record, "log_unseen", float)
    require(-np.inf < log_unseen < 0, "log_unseen is out of range")
    sample_size = read_field(record, "effective_sample_size", float)
    require(0 < sample_size < np.inf, "effective_sample_size is out of range")
    layout = _restore_layout(record, len(numbers), values)
    return Encoder([codecs[number] for number in numbers.tolist()], layout, log_unseen, sample_size)


def _describe_layout(layout: Layout, values: Values) -> Record:
    if layout.container not in (*_ARRAYS, _PANDAS, *_OTHER_FRAMES):
        raise TypeError(f"A model that was fitted on a {layout.container} cannot be saved.")
    # By identity, since categorical dtypes are equal whatever the order of their levels.
    distinct = {id(dtype): dtype for dtype in layout.dtypes}
    number = {key: place for place, key in enumerate(distinct)}
    record = {
        "container": layout.container,
        "column_names": values.describe(layout.names),
        "dtypes": [describe_dtype(dtype, values.describe) for dtype in distinct.values()],
        "dtype_of_column": np.array([number[id(dtype)] for dtype in layout.dtypes], np.int64),
    }
    if layout.column_index is not None:
        record["column_index"] = values.describe(layout.column_index)
    if layout.not_null:
        record["not_null"] = [name for name in layout.names or () if name in layout.not_null]
    return record


def _restore_layout(record: Record, n_columns: int, values: Values) -> Layout:
    container, names = record["container"], values.restore(record["column_names"])
    if container in _ARRAYS:
        libraries = {"numpy"}
        require(names is None, "an array has column_names")
    else:
        require(container in (_PANDAS, *_OTHER_FRAMES), "the container is unknown")
        libraries = _LIBRARIES.get(container, {"narwhals"})
        named = type(names) is list and len(names) == len(set(names)) == n_columns
        require(named, "column_names does not name each column once")
        require(container == _PANDAS or set(map(type, names)) == {str}, "column_names is not text")
    suited = all(each["library"] in libraries for each in record["dtypes"])
    require(suited, "a dtype does not suit the container")
    dtypes = [restore_dtype(each, values.restore) for each in record["dtypes"]]
    for dtype, each in zip(dtypes, record["dtypes"], strict=True):
        if each["name"] == "category":  # Levels that fit would refuse are refused here.
            from_cells(category_labels(dtype), "category")
    numbers = read_array(record, "dtype_of_column", np.int64, 1 if names is None else n_columns)
    require_within("dtype_of_column", numbers, 0, len(dtypes) - 1)
    layout = Layout(container, names, [dtypes[number] for number in numbers.tolist()])
    if "column_index" in record:
        index = values.restore(record["column_index"])
        # By their text, since a name may be NaN.
        same = hasattr(index, "nlevels") and repr(index.tolist()) == repr(names)
        require(same, "column_index disagrees with column_names")
        layout = layout._replace(column_index=index)
    if "not_null" in record:
        not_null = frozenset(read_field(record, "not_null", list))
        require(not_null <= set(names), "not_null names an unknown column")
        layout = layout._replace(not_null=not_null)
    return layout
