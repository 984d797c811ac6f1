"""Samples and filled tables have the dtypes of the input, and observed cells stay as they are."""

import pickle
from decimal import Decimal
from fractions import Fraction

import narwhals
import narwhals.stable.v1
import narwhals.stable.v2
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal, assert_index_equal
from scipy import sparse
from sklearn.neighbors import KernelDensity

from skdensity_trees import DensityClassifier, DensityImputer, TreeMixtureDensity, load

TREE = TreeMixtureDensity(strategy="chow_liu")
WORDS = ["low", "high", "a word too long to lie inside its view"]
PRICES = [Decimal("0.07"), Decimal("12.34"), Decimal("999.99")]


def fit(X, **parameters):
    return TreeMixtureDensity(strategy="chow_liu", **parameters).fit(X)


@pytest.fixture
def copies(tmp_path):
    """An estimator as it is, after save and load, and after pickling."""

    def of(estimator):
        estimator.save(tmp_path / "model")
        return estimator, load(tmp_path / "model"), pickle.loads(pickle.dumps(estimator))

    return of


def in_arrow(kind):
    """In two chunks, each with a dictionary of its own."""

    def chunk(cells):
        if pa.types.is_dictionary(kind):
            return pa.array(cells, kind.value_type).dictionary_encode().cast(kind)
        return pa.array(cells, kind)

    return lambda cells: pa.table({"x": pa.chunked_array([chunk(cells[:2]), chunk(cells[2:])])})


def in_pandas_arrow(kind):
    return lambda cells: pd.DataFrame(
        {"x": pd.arrays.ArrowExtensionArray(in_arrow(kind)(cells)["x"])}
    )


def in_polars(dtype):
    return lambda cells: pl.DataFrame({"x": pl.Series(cells, dtype=dtype)})


def in_pandas(dtype):
    return lambda cells: pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})


def cells_of(X):
    if isinstance(X, pd.DataFrame):
        return [None if pd.isna(cell) else cell for cell in X["x"]]
    return X["x"].to_pylist() if isinstance(X, pa.Table) else X["x"].to_list()


def assert_concatenates(X, other):
    if isinstance(X, pd.DataFrame):
        assert list(other.dtypes) == list(X.dtypes) == list(pd.concat([X, other]).dtypes)
    else:
        concat = pa.concat_tables if isinstance(X, pa.Table) else pl.concat
        assert concat([X, other]).schema == X.schema == other.schema


ARROW_LABELS = [
    (pa.string(), WORDS),
    (pa.large_string(), WORDS),
    (pa.string_view(), WORDS),
    (pa.dictionary(pa.int8(), pa.string()), WORDS),
    (pa.dictionary(pa.uint16(), pa.large_string()), WORDS),
    (pa.dictionary(pa.int32(), pa.int16()), [300, -1, 7]),
    (pa.dictionary(pa.int32(), pa.float32()), [0.5, 0.25, 7.0]),
    (pa.uint64(), [3, 2**64 - 1, 2**64 - 2]),
    (pa.decimal128(5, 2), PRICES),
    (pa.decimal256(50, 30), PRICES),
]
LABELS = {
    **{f"arrow {kind}": (in_arrow(kind), labels) for kind, labels in ARROW_LABELS},
    **{f"pandas {kind}": (in_pandas_arrow(kind), labels) for kind, labels in ARROW_LABELS},
    "pandas category": (in_pandas(pd.CategoricalDtype(WORDS, ordered=True)), WORDS),
    "pandas sparse": (in_pandas(pd.SparseDtype(np.float32, 0.0)), [0.0, 1.0, 2.0]),
    "polars Enum": (in_polars(pl.Enum(WORDS)), WORDS),
    "polars Categorical": (in_polars(pl.Categorical), WORDS),
    "polars Decimal": (in_polars(pl.Decimal(5, 2)), PRICES),
    "polars Decimal of any precision": (in_polars(pl.Decimal(scale=2)), PRICES),
}
LABELS["polars Categories"] = in_polars(pl.Categorical(pl.Categories("a", "b", pl.UInt8))), WORDS


@pytest.mark.filterwarnings("ignore:Local categoricals have different encodings")
@pytest.mark.parametrize("n_copies", [6, 900])
@pytest.mark.parametrize("name", LABELS)
def test_answers_concatenate_with_the_input(name, n_copies, copies):
    make, labels = LABELS[name]
    X = make([*labels, None, labels[1]] * n_copies)
    for density in copies(fit(X)):
        drawn, filled = density.sample(100, 0), density.impute(X)
        given = density.sample(2, 0, given={"x": labels[0]})
        one_missing = density.impute(X[3:4])
        for answer in (drawn, filled, given, one_missing):
            assert_concatenates(X, answer)
        assert set(cells_of(drawn)) == set(labels)
        assert cells_of(filled) == [*labels, labels[1], labels[1]] * n_copies
        assert cells_of(given) == [labels[0]] * 2
        assert cells_of(one_missing) == [labels[1]]


@pytest.mark.parametrize("in_pandas", [False, True])
def test_an_arrow_dictionary_declares_its_levels_and_their_order(in_pandas, copies):
    levels = [*range(900, 0, -9)]
    codes = pa.array([*range(99), None], pa.int8())
    X = pa.table({"x": pa.DictionaryArray.from_arrays(codes, levels, ordered=True)})
    X = X.to_pandas(types_mapper=pd.ArrowDtype) if in_pandas else X
    for density in copies(fit(X)):
        assert density.column_kinds_ == ["categorical"]
        assert density.categories_[0].tolist() == sorted(levels)
        for answer in (density.sample(5, 0), density.impute(X)):
            assert_concatenates(X, answer)
            assert pa.table(answer)["x"].chunk(0).dictionary.to_pylist() == levels


def test_arrow_fields_stay_not_null(copies):
    schema = pa.schema([pa.field("x", pa.float32(), nullable=False), ("blank", pa.date32())])
    X = pa.table({"x": [1.0, 2.0, np.nan], "blank": [None] * 3}, schema)
    for density in copies(fit(X)):
        assert_concatenates(X, density.sample(5, 0))
        assert_concatenates(X, density.impute(X))


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("dtype", [bool, np.int8, np.int64, np.float32, np.float64])
def test_arrays_of_small_numbers_keep_their_dtype(container, dtype, copies):
    cells = np.random.default_rng(0).integers(2, size=(40, 3)).astype(dtype)
    X = container(cells)
    for density in copies(fit(X)):
        for answer in (density.sample(9, 0), density.sample(9, 0, given={0: 1}), density.impute(X)):
            assert (type(answer), answer.dtype) == (type(X), dtype)
    classifier = DensityClassifier(TREE).fit(X, cells[:, 0])
    assert classifier.sample(9, 0, y=cells[0, 0]).dtype == dtype


@pytest.mark.parametrize("container", [np.asarray, sparse.csr_array])
@pytest.mark.parametrize("dtype", [np.float32, np.longdouble])
def test_filled_arrays_keep_their_dtype_and_digits(container, dtype):
    cells = np.array([[1, 0], [np.nan, 3], [1, 3], [2, np.nan]], dtype) / dtype(3)
    filled = fit(container(cells)).impute(container(cells))
    filled = filled.toarray() if sparse.issparse(filled) else filled
    assert filled.dtype == dtype and not np.isnan(filled).any()
    assert_array_equal(filled[cells == cells], cells[cells == cells])


def test_an_array_of_text_keeps_its_dtype_and_its_missing_value():
    X = np.array([["a", None], [None, None]], np.dtypes.StringDType(na_object=None))
    for answer in (fit(X).impute(X), fit(X).sample(2, 0)):
        assert answer.dtype == X.dtype and answer.tolist() == [["a", None]] * 2


DECIMALS = {
    "arrow": lambda *digits: in_arrow(pa.decimal128(*digits)),
    "pandas": lambda *digits: in_pandas_arrow(pa.decimal128(*digits)),
    "polars": lambda *digits: in_polars(pl.Decimal(*digits)),
}


@pytest.mark.parametrize("library", DECIMALS)
@pytest.mark.parametrize("precision", [5, 19])
def test_draws_of_decimals_stay_within_the_dtype(library, precision):
    top = Decimal(10**precision - 1) / 100
    cells = [(top * k**3 / 20**3).quantize(top) for k in range(-20, 21)]
    X = DECIMALS[library](precision, 2)(cells + [None] * 2000)
    density = fit(X)
    for answer in (density.sample(2000, 0), density.impute(X, "sample", 0)):
        assert_concatenates(X, answer)
        drawn = cells_of(answer)[len(cells) :]
        assert (min(drawn), max(drawn)) == (-top, top) and len(set(drawn)) > 500


@pytest.mark.parametrize(
    ("make", "top"),
    [
        (in_pandas(np.float16), 65504),
        (in_pandas("UInt64"), 2**64 - 2048),
        (in_arrow(pa.int64()), 2**63 - 1024),
        (in_polars(pl.Float32), float(np.finfo(np.float32).max)),
    ],
)
def test_draws_of_other_numbers_stay_within_the_dtype(make, top):
    X = make([top - k * k * (top // 4000) for k in range(40)])
    drawn = cells_of(fit(X, column_kinds="measurement").sample(2000, 0))
    assert 0.999 * top <= max(drawn) <= 1.0000001 * top and min(drawn) >= 0


LONG = [Decimal(f"{k}2345678901234567.89") for k in range(1, 8)]
EXACT = {
    **{f"{library} decimals": (make(19, 2), LONG) for library, make in DECIMALS.items()},
    "objects: decimals": (in_pandas(object), LONG),
    "objects: fractions": (in_pandas(object), [Fraction(k, 7) for k in range(1, 8)]),
    "objects: integers beside floats": (in_pandas(object), [2**60 + 1, 0.3, 1, 2**70 + 1]),
    "polars objects": (in_polars(pl.Object), LONG),
    "arrow dictionary": (
        lambda cells: pa.table({"x": pa.array(cells).dictionary_encode()}),
        LONG,
    ),
    "pandas Int64": (in_pandas("Int64"), [2**62 + 2 * k + 1 for k in range(7)]),
    "arrow int64": (in_arrow(pa.int64()), [2**62 + 2 * k + 1 for k in range(7)]),
    "polars Int128": (in_polars(pl.Int128), [k * 2**70 + 1 for k in range(7)]),
}


@pytest.mark.parametrize("method", ["mode", "sample"])
@pytest.mark.parametrize("name", EXACT)
def test_impute_leaves_observed_cells_untouched(name, method):
    make, cells = EXACT[name]
    X = make([None, *cells, None])
    filled = fit(X, column_kinds="measurement").impute(X, method, 0)
    assert_concatenates(X, filled)
    first, *observed, last = cells_of(filled)
    assert list(map(repr, observed)) == list(map(repr, cells_of(X)[1:-1]))
    assert first is not None and last is not None


def test_impute_leaves_the_objects_of_an_array_untouched():
    X = np.array([*LONG, None], object)[:, None]
    assert fit(X).impute(X)[:-1, 0].tolist() == LONG


@pytest.mark.parametrize(
    "index",
    [
        pd.MultiIndex.from_tuples([("b", 2), ("a", 1)], names=["letter", "number"]),
        pd.MultiIndex.from_arrays([pd.Categorical(["b", "a"]), [0.5, np.nan]]),
        pd.MultiIndex.from_arrays([["b", "a"]]),
        pd.Index([("b", 2), ("a", 1)], tupleize_cols=False),
        pd.Index(["b", "a"], name="question"),
        pd.CategoricalIndex(["b", "a"], ["b", "a", "c"]),
    ],
)
def test_the_index_of_the_columns_comes_back(index, copies):
    X = pd.DataFrame({0: ["u", "v", None] * 5, 1: [1.0, 2.0, 2.0] * 5}).set_axis(index, axis=1)
    for density in copies(fit(X)):
        drawn = density.sample(9, 0, given={index[0]: "u"})
        assert_index_equal(drawn.columns, index, exact=True)
        assert drawn.iloc[:, 0].tolist() == ["u"] * 9
        drawn.columns.names = ["changed"] * index.nlevels
        assert density.sample(1, 0).columns.names == index.names


def test_impute_keeps_a_multi_index(copies):
    index = pd.MultiIndex.from_tuples([("b", 2), ("a", 1)], names=["letter", "number"])
    X = pd.DataFrame([["u", 1], ["v", 2], [None, 2]] * 5, columns=index)
    for imputer in copies(DensityImputer(TREE).fit(X)):
        assert_frame_equal(imputer.transform(X), X.fillna("v"))


@pytest.mark.parametrize("api", [narwhals, narwhals.stable.v1, narwhals.stable.v2])
@pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame, pa.table])
def test_a_narwhals_frame_stands_for_the_one_inside(api, frame, copies):
    X = frame({"x": ["a", "b", "b", None], "n": [1, 2, 2, 2]})
    wrapped, plain = api.from_native(X), fit(X)
    for density in copies(fit(wrapped)):
        assert density.feature_names_in_.tolist() == ["x", "n"]
        assert density.sample(9, 0).equals(plain.sample(9, 0))
        assert density.impute(wrapped).equals(plain.impute(X))
    with pytest.raises(TypeError, match="collect"):
        fit(api.from_native(pl.LazyFrame({"x": [1]})))


def test_rows_of_an_arrow_table_reach_a_foreign_density():
    X, y = pa.table({"x": [0.0, 0.1, 9.0, 9.1]}), [0, 0, 1, 1]
    assert DensityClassifier(KernelDensity()).fit(X, y).predict(X).tolist() == y
