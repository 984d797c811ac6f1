"""From the user's table to states and back, for every container and kind of column."""

import io
import pickle
import tracemalloc
import warnings
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from skdensity_trees import TreeMixtureDensity
from skdensity_trees._columns import encoder
from skdensity_trees._columns.byte_loops import transpose
from skdensity_trees._columns.containers import read_table
from skdensity_trees._columns.filling import fill_missing

from ..helpers import all_rows, assert_frequencies, related_rows

# Frames are cut at a few rows to take another way in, so tests use tables on both sides.
lengths = pytest.mark.parametrize("n_copies", [1, 30])
frames = pytest.mark.parametrize("frame", [pd.DataFrame, pl.DataFrame], ids=["pandas", "polars"])


def fit(X, sample_weight=None, **parameters):
    return TreeMixtureDensity(strategy="chow_liu", **parameters).fit(X, sample_weight=sample_weight)


def as_column(values):
    return np.asarray(values)[:, None]


def probabilities(density, values):
    return np.exp(density.score_samples(as_column(values)))


def named(X):
    return {f"x{position}": values for position, values in enumerate(X.T)}


def pandas_of(dtype):
    return lambda X: pd.DataFrame(named(X)).astype(dtype)


def polars_of(dtype):
    return lambda X: pl.DataFrame(named(X), nan_to_null=True).cast(dtype)


def arrow_of(X):
    return pytest.importorskip("pyarrow").table(named(X))


def with_none(X):
    return np.where(X == X, X.astype(object), None)


WITH_MISSING = {
    "float64": lambda X: X.astype(float),
    "float32": lambda X: X.astype(np.float32),
    "fortran": lambda X: np.asfortranarray(X, float),
    "strided": lambda X: X.astype(float).repeat(2, axis=1)[:, ::2],
    "object": with_none,
    "masked": lambda X: np.ma.array(np.nan_to_num(X).astype(int), mask=X != X),
    "list": lambda X: with_none(X).tolist(),
    "csr_array": sparse.csr_array,
    "csc_matrix": sparse.csc_matrix,
    "coo_array": sparse.coo_array,
    "pandas float": pandas_of(float),
    "pandas Int64": pandas_of("Int64"),
    "pandas Float32": pandas_of("Float32"),
    "pandas object": pandas_of(object),
    "pandas category": pandas_of("category"),
    "pandas sparse": pandas_of(pd.SparseDtype(float, 0.0)),
    "polars Int32": polars_of(pl.Int32),
    "polars Float64": polars_of(pl.Float64),
    "polars NaN": lambda X: pl.DataFrame(named(X.astype(float))),
    "arrow": arrow_of,
}
CONTAINERS = WITH_MISSING | {
    "int64": np.asarray,
    "uint16": lambda X: X.astype(np.uint16),
    "big-endian": lambda X: X.astype(">i4"),
    "tuples": lambda X: tuple(map(tuple, X.tolist())),
    "pandas int": pandas_of(int),
    "polars UInt16": polars_of(pl.UInt16),
}


def numbers(n_rows, missing_share=0.0):
    """Labels that are their own states, that fit in a byte, and that do not."""
    rng = np.random.default_rng(0)
    X = related_rows(rng, n_rows, [2, 3, 3, 2]) * [1, 1, 100, 255] + [0, 0, 7, 0]
    return np.where(rng.random(X.shape) < missing_share, np.nan, X) if missing_share else X


@pytest.mark.filterwarnings("ignore:X (has|does not have valid) feature names")
@pytest.mark.parametrize("n_rows", [12, 200])
@pytest.mark.parametrize(
    ("name", "missing_share"), [(n, 0) for n in CONTAINERS] + [(n, 0.2) for n in WITH_MISSING]
)
def test_containers_agree_and_stay_unchanged(name, missing_share, n_rows):
    plain = numbers(n_rows, missing_share)
    X, reference = CONTAINERS[name](plain), fit(plain.copy())
    truth = reference.score_samples(plain)
    density = fit(X)
    assert_allclose(density.score_samples(X), truth)
    assert_allclose(density.score_samples(plain), truth)
    assert_allclose(reference.score_samples(X), truth)
    assert_allclose(
        density.score_samples(density.sample(20, 0)),
        reference.score_samples(reference.sample(20, 0)),
    )
    assert_array_equal(plain, numbers(n_rows, missing_share))
    assert_array_equal(cells_in(X), plain)


def cells_in(X):
    if sparse.issparse(X):
        return X.toarray()
    if isinstance(X, pd.DataFrame):
        return X.to_numpy(float, na_value=np.nan)
    return X.astype(float).filled(np.nan) if np.ma.isMaskedArray(X) else np.array(X, float)


@pytest.mark.parametrize("name", WITH_MISSING)
def test_filled_missing_cells_leave_the_other_cells_alone(name):
    plain = numbers(40, 0.2)
    X = WITH_MISSING[name](plain)
    coder, table = fit(X)._encoder, read_table(X)

    def last_label(position, rows):
        codec = coder.codecs[position]
        return codec.draw(np.full(len(rows), codec.n_states - 1, np.uint8), None)

    filled = fill_missing(table, coder, coder.encode(table, False).evidence.states, last_label)
    assert_array_equal(cells_in(filled), np.where(plain == plain, plain, np.nanmax(plain, axis=0)))
    assert_array_equal(cells_in(X), plain)


@pytest.mark.parametrize("dtype", [np.uint8, np.int64, np.float64, bool, "U3"])
@pytest.mark.parametrize("order", ["C", "F"])
def test_read_only_memory_map(tmp_path, dtype, order):
    X = numbers(100).astype(dtype, order=order)
    np.save(tmp_path / "table.npy", X)
    mapped = np.load(tmp_path / "table.npy", mmap_mode="r")
    assert_array_equal(fit(mapped).score_samples(mapped), fit(X).score_samples(X))
    assert_array_equal(X, mapped)


@pytest.mark.parametrize("name", ["float64", "csr_array", "pandas Int64", "polars Int32"])
def test_long_tables_are_scored_in_blocks(name, monkeypatch):
    X = CONTAINERS[name](numbers(2500, 0.1))
    density = fit(X)
    whole = density.score_samples(X)
    monkeypatch.setattr(encoder, "_CELLS_PER_BLOCK", 1)
    assert_array_equal(density.score_samples(X), whole)


@given(st.integers(1, 300), st.integers(1, 20), st.integers(0, 9))
def test_bytes_are_transposed_and_nothing_else_is_written(n_rows, n_columns, offset):
    block = np.random.default_rng(0).integers(1, 256, (n_rows, n_columns), np.uint8)
    cells = np.zeros((n_columns, offset + n_rows + 5), np.uint8)
    transpose(np.ascontiguousarray(block), cells, offset)
    assert_array_equal(cells, np.pad(block.T, ((0, 0), (offset, 5))))


def test_sparse_input_never_becomes_dense_floats():
    X = sparse.random_array((20_000, 300), density=0.01, format="csr", random_state=0).ceil()
    fit(X[:100]).score_samples(X[:100])  # Compiles.
    tracemalloc.start()
    fit(X).score_samples(X)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 4 * 20_000 * 300


def test_duplicate_sparse_entries_add_up():
    X = sparse.csr_array(([1, 1, 3], [0, 0, 0], [0, 2, 2, 3]), shape=(3, 1))
    assert fit(X).categories_[0].tolist() == [0, 2, 3]
    assert X.data.tolist() == [1, 1, 3]


TEXT = {
    "list": lambda cells: [[cell] for cell in cells],
    "NaN": lambda cells: as_column(np.array([cell or np.nan for cell in cells], object)),
    "NA": lambda cells: [[cell or pd.NA] for cell in cells],
    "StringDType": lambda cells: np.array(cells, np.dtypes.StringDType(na_object=None))[:, None],
    "pandas default": lambda cells: pd.DataFrame({"x": cells}),
    "pandas object": lambda cells: pd.DataFrame({"x": cells}, dtype=object),
    "pandas string": lambda cells: pd.DataFrame({"x": cells}, dtype="string"),
    "pandas category": lambda cells: pd.DataFrame({"x": cells}, dtype="category"),
    "polars String": lambda cells: pl.DataFrame({"x": cells}),
    "polars Categorical": lambda cells: pl.DataFrame({"x": cells}, {"x": pl.Categorical}),
    "polars Enum": lambda cells: pl.DataFrame({"x": cells}, {"x": pl.Enum(["é", "nan", "b"])}),
}


@lengths
@pytest.mark.parametrize("name", TEXT)
def test_text_with_missing_cells(name, n_copies):
    X = TEXT[name](["é", "b", None, "b", "nan"] * n_copies)
    density = fit(X, smoothing=0)
    assert density.categories_[0].tolist() == ["b", "nan", "é"]
    assert_allclose(np.exp(density.score_samples(X))[:5], [0.25, 0.5, 1, 0.5, 0.25])
    assert set(np.array(density.sample(100, 0)).ravel()) == {"b", "nan", "é"}
    assert not density.score_samples(TEXT[name]([None] * n_copies)).any()


def pandas_of_every_dtype(n_rows):
    rng = np.random.default_rng(0)
    small, large, real = rng.integers(3, size=n_rows), rng.poisson(900, n_rows), rng.random(n_rows)
    words = np.array(["low", "mid", "high"])[small]
    X = pd.DataFrame(
        {
            "int8": (small - 1).astype(np.int8),
            "uint8": (large % 256).astype(np.uint8),
            "int64": large,
            "ids": small + 2**60,
            "float32": real.astype(np.float32),
            "whole floats": large.astype(float),
            "bool": small > 0,
            "Int16": pd.array(large, "Int16"),
            "Float64": pd.array(real, "Float64"),
            "boolean": pd.array(small > 1, "boolean"),
            "str": words,
            "string": pd.array(words, "string"),
            "object": pd.Series(words, dtype=object),
            "ordered": pd.Categorical(words, ["low", "mid", "high", "top"], ordered=True),
            "numbered": pd.Categorical(small * 10),
            "intervals": pd.cut(real, 3),
        }
    )
    X.loc[1, ["whole floats", "Int16", "Float64", "boolean", "str", "string", "ordered"]] = None
    return X


def polars_of_every_dtype(n_rows):
    X = pandas_of_every_dtype(n_rows)
    dtypes = {
        "int8": pl.Int8,
        "uint8": pl.UInt8,
        "ids": pl.Int64,
        "float32": pl.Float32,
        "bool": pl.Boolean,
        "Int16": pl.Int16,
        "Float64": pl.Float64,
        "boolean": pl.Boolean,
        "str": pl.String,
        "string": pl.Categorical,
        "ordered": pl.Enum(["low", "mid", "high", "top"]),
    }
    cells = {name: [None if pd.isna(x) else x for x in X[name].tolist()] for name in dtypes}
    return pl.DataFrame(cells, dtypes)


@pytest.mark.parametrize("n_rows", [10, 300])
@pytest.mark.parametrize("make_frame", [pandas_of_every_dtype, polars_of_every_dtype])
def test_samples_keep_the_frame_and_its_dtypes(make_density, make_frame, n_rows):
    X = make_frame(n_rows)
    density = make_density(handle_unknown="error").fit(X)
    drawn = pickle.loads(pickle.dumps(density)).sample(200, 0)
    assert type(drawn) is type(X)
    assert list(drawn.columns) == list(X.columns)
    assert list(drawn.dtypes) == list(X.dtypes)
    assert not pd.isna(drawn.to_numpy()).any()
    assert set(drawn["ids"]) == set(X["ids"])
    assert np.isfinite(density.score_samples(drawn)).all()
    assert X.equals(make_frame(n_rows))


@lengths
@pytest.mark.parametrize(
    ("library", "dtype", "labels"),
    [
        ("pandas", "int64[pyarrow]", [3, 900]),
        ("pandas", "double[pyarrow]", [0.5, 900.0]),
        ("pandas", "bool[pyarrow]", [False, True]),
        ("pandas", "string[pyarrow]", ["a", "b"]),
        ("pandas", "float16", [0.5, 900.0]),
        ("pandas", "UInt64", [3, 2**64 - 1]),
        ("pandas", "category", [False, True]),
        ("pandas", "category", [0.1, 0.7]),
        ("pandas", "object", [False, True]),
        ("pandas", "Sparse[float]", [3.0, 900.0]),
        ("polars", pl.UInt64, [3, 2**64 - 1]),
        ("polars", pl.Int128, [3, 900]),
        ("polars", pl.Decimal(6, 2), [Decimal("0.50"), Decimal("900.00")]),
        ("polars", pl.Object, ["a", "b"]),
        ("arrow", "string", ["a", "b"]),
        ("arrow", "dictionary", ["a", "b"]),
        ("arrow", "bool", [False, True]),
    ],
    ids=str,
)
def test_rarer_dtypes(library, dtype, labels, n_copies):
    cells = [*labels, labels[1], None] * n_copies
    if library == "arrow" or "pyarrow" in str(dtype):
        pa = pytest.importorskip("pyarrow")
    if library == "pandas":
        X = pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})
    elif library == "polars":
        X = pl.DataFrame({"x": pl.Series(cells, dtype=dtype)})
    else:
        array = pa.array(cells)
        X = pa.table({"x": array.dictionary_encode() if dtype == "dictionary" else array})
    density = fit(X, smoothing=0)
    heights = np.exp(density.score_samples(X))  # Numbers are scored per unit.
    assert_allclose([*heights[:3] / heights[:2].sum(), heights[3]], [1 / 3, 2 / 3, 2 / 3, 1])
    drawn = density.sample(100, 0)["x"]
    if library == "arrow":
        assert set(drawn.to_pylist()) == set(labels)
    else:
        assert set(drawn) == set(labels)
        assert drawn.dtype == (pl.String if dtype is pl.Object else X["x"].dtype)


@pytest.mark.parametrize("dtype", [bool, np.uint8, np.int32, np.float32, "U3", "S3", object])
def test_samples_keep_the_dtype_of_an_array(dtype):
    X = (numbers(100) - [0, 0, 7, 0]).astype(dtype)
    drawn = fit(X).sample(500, 0)
    X = X.astype(str) if dtype == "S3" else X
    assert drawn.dtype == X.dtype
    assert [set(column) for column in drawn.T] == [set(column) for column in X.T]


@pytest.mark.parametrize("container", [sparse.csr_array, sparse.csr_matrix])
@pytest.mark.parametrize("dtype", [bool, np.int64, np.float32])
def test_samples_of_sparse_input_are_sparse(container, dtype):
    X = numbers(100).astype(dtype)
    drawn = fit(container(X)).sample(50, 0)
    assert (type(drawn), drawn.dtype) == (container, dtype)
    assert_array_equal(drawn.toarray(), fit(X).sample(50, 0))


def test_samples_of_a_list_keep_booleans_and_whole_numbers():
    X = [[True, 3, 0.25], [False, 4, 1.3]] * 3
    assert [type(cell) for cell in fit(X).sample(1, 0).tolist()[0]] == [bool, int, float]


def test_declared_labels_survive_a_narrow_dtype():
    drawn = fit(as_column(["a", "b"]), categories=[["longer"]]).sample(500, 0)
    assert set(drawn.ravel()) == {"a", "b", "longer"}


def test_whole_numbers_are_one_label_in_any_type():
    density = fit(pd.DataFrame({"x": [1, 1, 1, 300]}), smoothing=0, handle_unknown="error")
    for dtype in (float, np.float32, "Int64", "Float64", object, "category"):
        X = pd.DataFrame({"x": pd.Series([1, 300], dtype=dtype)})
        assert_allclose(np.exp(density.score_samples(X)), [0.75, 0.25])
    mixed = fit([[1], [1.0], [np.int8(1)], [Decimal(2)], [None], [pd.NA], [np.nan]], smoothing=0)
    assert mixed.categories_[0].tolist() == [1, 2]
    assert_allclose(probabilities(mixed, [1, 2]), [0.75, 0.25])


@lengths
@pytest.mark.parametrize(
    "make_table",
    [
        lambda ids: [[x, 0.3] for x in ids],
        lambda ids: pd.DataFrame({"id": ids, "x": 0.3}),
        lambda ids: pl.DataFrame({"id": ids, "x": 0.3}),
        lambda ids: pl.DataFrame({"id": [*ids, None], "x": 0.3}),
    ],
)
def test_large_whole_numbers_stay_apart(make_table, n_copies):
    ids = [2**60, 2**60 + 1, 2**60 + 1]
    X = make_table(ids * n_copies)
    density = fit(X, smoothing=0)
    assert density.categories_[0].tolist() == ids[:2]
    scores = density.score_samples(X)
    assert scores[1] - scores[0] == pytest.approx(np.log(2), abs=1e-3)


def test_fractional_labels_match_across_float_widths():
    values = np.repeat([0.1, 0.2, 0.7], [10, 20, 10])
    for fitted, scored in ((np.float32, np.float64), (np.float64, np.float32)):
        density = fit(as_column(values.astype(fitted)), smoothing=0)
        assert_allclose(probabilities(density, np.array([0.1, 0.2], scored)), [2.5, 5])
        assert (density.sample(3, 0, given={0: scored(0.7)}) == fitted(0.7)).all()


@pytest.mark.parametrize(
    "X", [[[1]], [[0.0]], [[True]], np.ones((3, 1), bool), pl.DataFrame({"x": [True, None]})]
)
def test_both_values_of_a_binary_column_are_known(X):
    assert fit(X).categories_[0].tolist() == [0, 1]


@frames
def test_unseen_label_is_a_missing_cell_with_a_fixed_charge(make_density, frame):
    X = frame({"word": ["a", "b", "a", None], "other": ["p", "q", "q", None]})
    density = make_density().fit(X, sample_weight=[1, 2, 4, 50])
    unseen = density.score_samples(frame({"word": ["z", "a", "z"], "other": ["q", "y", "y"]}))
    missing = density.score_samples(frame({"word": [None, "a", None], "other": ["q", None, None]}))
    assert_allclose(unseen - missing, -np.log(2 * 2 * (7 + 1)) * np.array([1, 1, 2]))


def test_row_of_weight_zero_leaves_no_label():
    density = fit([["a", 5], ["b", 6], ["c", 7]], sample_weight=[1, 0, 1])
    assert [labels.tolist() for labels in density.categories_] == [["a", "c"], [5, 7]]
    X = np.array([[0, 5, 0.25], [3, 6, 1e9], [1, 7, 0.3], [1, 7, 0.8]])
    assert_allclose(fit(X, [1, 0, 1, 1]).score_samples(X), fit(X[[0, 2, 3]]).score_samples(X))


@frames
def test_text_for_numbers_is_refused_by_name(frame):
    text, number = frame({"size": ["1", "2"]}), frame({"size": [1, 2]})
    with pytest.raises(ValueError, match=r"'size' held numbers.*text"):
        fit(number).score_samples(text)
    with pytest.raises(ValueError, match=r"'size' held text.*numbers"):
        fit(text).score_samples(number)


@pytest.mark.parametrize("label", ["RED", " red "])
def test_lookalike_label_gets_a_warning(label):
    density = fit([["red"], ["blue"]])
    with pytest.warns(UserWarning, match=f"'{label}'.*'red'"):
        density.score_samples([[label]])


def test_missing_rows_change_nothing(make_density, weather):
    padded = weather.reindex(range(-20, 170))
    scored = pd.concat([padded, weather[:1].assign(sky="snow")])
    scores = make_density().fit(padded).score_samples(scored)
    assert_array_equal(scores, make_density().fit(weather).score_samples(scored))
    assert not scores[:20].any()


@pytest.mark.parametrize(
    "make_table",
    [
        lambda cells: [[cell, None] for cell in cells],
        lambda cells: np.array([[cell, np.nan] for cell in cells]),
        lambda cells: pd.DataFrame({"x": cells, "empty": np.nan}),
        lambda cells: pd.DataFrame({"x": cells, "empty": None}),
        lambda cells: pd.DataFrame({"x": cells, "empty": None}).astype("Int64"),
        lambda cells: pd.DataFrame({"x": cells, "empty": None}).astype({"empty": "category"}),
        lambda cells: pl.DataFrame({"x": cells, "empty": None}),
        lambda cells: pl.DataFrame({"x": cells, "empty": None}).cast({"empty": pl.String}),
        lambda cells: pl.DataFrame({"x": cells, "empty": None}).cast({"empty": pl.Int64}),
    ],
)
def test_missing_column(make_density, make_table):
    X = make_table([2, 3, 3, 3] * 10)
    density = make_density().fit(X)
    assert len(density.categories_[1]) == 0
    assert np.exp(density.score_samples(X)[:2]).sum() == pytest.approx(1)
    assert pd.isna(np.array(density.sample(5, 0))).tolist() == [[False, True]] * 5


def test_values_in_a_column_that_was_missing_are_unseen():
    density = fit([[0, None], [1, None]])
    for value in ("a", 1, 2.5):
        assert density.score([[0, value]]) == pytest.approx(np.log(0.5 / 12))


def test_nothing_to_learn():
    with pytest.raises(ValueError, match="blank"):
        fit([[None, np.nan]] * 3)


@pytest.mark.parametrize("max_categories", [2, 5, 255])
def test_pooled_labels_keep_their_frequencies(max_categories):
    counts = 1 + 2000 // np.arange(1, 401)
    labels = np.array([f"word {k}" for k in range(400)])
    density = fit(as_column(labels.repeat(counts)), max_categories=max_categories, smoothing=0)
    assert density._circuit.n_states[0] <= max_categories
    assert_allclose(probabilities(density, labels), counts / counts.sum())
    drawn = (
        pd.Series(density.sample(50_000, 0).ravel()).value_counts().reindex(labels, fill_value=0)
    )
    assert_frequencies(drawn, counts / counts.sum())


def test_pooled_and_declared_labels_sum_to_one(make_density):
    X = related_rows(np.random.default_rng(0), 300, [12, 9]) ** 2
    density = make_density(max_categories=4, column_kinds="categorical", categories={0: [500]})
    scores = density.fit(X).score_samples(all_rows(density))
    assert len(scores) == 13 * 9
    assert np.isfinite(scores).all()
    assert np.exp(scores).sum() == pytest.approx(1)


@frames
def test_given_values_come_back_as_they_are(frame):
    rng = np.random.default_rng(0)
    heat = rng.normal(size=600)
    words = [f"word {k}" for k in rng.integers(50, size=600)]
    X = frame({"heat": heat, "warm": heat > 0, "age": rng.integers(90, size=600), "word": words})
    given = {"heat": 1.234, "age": 41, "word": words[0]}
    drawn = fit(X, max_categories=3).sample(200, 0, given=given | {"warm": None})
    assert {name: set(drawn[name]) for name in given} == {k: {v} for k, v in given.items()}
    assert drawn["warm"].mean() > 0.9
    assert list(drawn.dtypes) == list(X.dtypes)


@frames
@lengths
@pytest.mark.parametrize("value", [np.inf, -np.inf])
def test_infinity_is_refused_by_name(frame, n_copies, value):
    X = frame({"good": [0, 1] * n_copies, "bad": [None, value] * n_copies})
    with pytest.raises(ValueError, match="'bad' holds infinity"):
        fit(X)
    density = fit(frame({"good": [0, 1], "bad": [0.3, 1.7]}))
    with pytest.raises(ValueError, match="'bad' holds infinity"):
        density.score_samples(X)


@pytest.mark.parametrize(
    ("X", "error", "message"),
    [
        (np.array([[0, np.inf]]), ValueError, "1 holds infinity"),
        (sparse.csr_array([[0, np.inf]]), ValueError, "1 holds infinity"),
        ([["a", 10**400]], ValueError, "1 holds infinity or a number beyond"),
        (pd.DataFrame({"x": [1, "a"]}), ValueError, "'x' mixes text"),
        (pd.DataFrame({"x": [[1], [2]] * 20}), TypeError, "'x' holds a list"),
        (pl.DataFrame({"x": [[1], [2]]}), TypeError, "'x' holds a list"),
        ([[1, 1j]], ValueError, "Complex.*column 1"),
        (pd.DataFrame([[0, 1]], columns=["x", "x"]), ValueError, "several columns named 'x'"),
        ([[0, 1], [0]], ValueError, "equal length"),
        ([0, 1], ValueError, "2D"),
        (pd.Series([0, 1]), ValueError, "2D"),
        (pl.DataFrame({"x": [0, 1]}).lazy(), TypeError, "collect"),
        (pd.DataFrame({"x": []}), ValueError, "0 sample"),
    ],
)
def test_bad_tables_are_explained(X, error, message):
    with pytest.raises(error, match=message):
        fit(X)


@pytest.mark.parametrize(
    ("cells", "cause"),
    [
        (["3,750", "3,800", "4,250"], "thousands"),
        (["39.1 mm", "39.5 mm", "40.3 mm"], "unit"),
        (["39,1", "39,5", "40,3"], "decimal comma"),
        (["03/04/2019", "05/04/2019", "13/04/2019"], "dates"),
        (["Dream", "dream ", "Biscoe"], "case"),
        ([*(str(k / 4) for k in range(40)), "n.a."], "mostly numbers"),
    ],
)
def test_text_that_is_probably_something_else_gets_a_message(cells, cause):
    X = pd.DataFrame({"size": cells * 5, "other": 1})
    with pytest.warns(UserWarning, match=f"'size'.*{cause}"):
        fit(X)
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        assert set(fit(X, column_kinds={"size": "categorical"}).categories_[0]) == set(cells)


def test_file_read_with_the_wrong_separator_gets_a_message():
    X = pd.read_csv(io.StringIO("bird;mass;sex\nAdelie;3750;f\nGentoo;5000;m\nAdelie;3800;m"))
    with pytest.warns(UserWarning, match="'bird;mass;sex'.*separator"):
        fit(X)
