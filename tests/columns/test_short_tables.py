"""A short table is read as objects, and must get what its codecs would give it."""

import pickle
from unittest import mock

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from skdensity_trees import TreeMixtureDensity
from skdensity_trees._columns import tables
from skdensity_trees._columns.containers import read_table
from skdensity_trees._columns.short_tables import ShortReader

from ..helpers import rngs, with_missing

TEXT = ["word", "pooled"]
CONTAINERS = {
    "pandas": lambda X: X,
    "objects": lambda X: X.astype(object),
    "nullable": lambda X: X.convert_dtypes(),
    "arrow in pandas": lambda X: X.convert_dtypes(dtype_backend="pyarrow"),
    "categorical": lambda X: X.astype(dict.fromkeys([*TEXT, "code"], "category")),
    "numbers": lambda X: X.drop(columns=[*TEXT, "day"]),
    "array": lambda X: X.drop(columns=[*TEXT, "day"]).to_numpy(float),
    "polars": pl.from_pandas,
    "arrow": lambda X: pa.Table.from_pandas(X, preserve_index=False),
}


def draw_table(rng, n_rows, spread=1):
    """With a greater `spread` come unseen labels, and numbers in the tails."""
    X = pd.DataFrame(
        {
            "word": rng.choice(list("abcdef")[: 3 * spread], n_rows),
            "pooled": rng.choice(list("abcdefghijklmnopqrst"), n_rows),
            "code": rng.integers(-1, 3 * spread, n_rows),
            "tens": 10 * rng.integers(4 * spread, size=n_rows),
            "grade": rng.integers(12 * spread, size=n_rows),
            "count": rng.poisson(200 * spread, n_rows) * (rng.random(n_rows) < 0.7),
            "price": rng.lognormal(0, spread, n_rows).round(2),
            "dose": rng.normal(0, spread**9, n_rows) * (rng.random(n_rows) < 0.7),
            "day": pd.Timestamp("2024-01-01") + pd.to_timedelta(rng.integers(99, size=n_rows), "D"),
        }
    )
    return with_missing(rng, X, 0.1)


def fit(X, **parameters):
    return TreeMixtureDensity(strategy="chow_liu", max_categories=15, **parameters).fit(X)


@pytest.mark.parametrize("container", CONTAINERS)
@settings(max_examples=12)
@given(rngs, st.sampled_from([1, 2, 30]), st.sampled_from(["marginalize", "category"]))
def test_short_tables_get_what_the_codecs_give(container, rng, n_rows, handle_missing):
    wrap = CONTAINERS[container]
    density = fit(wrap(draw_table(rng, 200)), handle_missing=handle_missing)
    for spread in (1, 2):
        X = wrap(draw_table(rng, 30, spread))[:n_rows]
        found = density._encoder.encode(read_table(X), False, with_numbers=True)
        with mock.patch.object(tables, "_SHORT", 0):
            truth = density._encoder.encode(read_table(X), False, with_numbers=True)
        assert_array_equal(found.evidence.states, truth.evidence.states)
        assert_allclose(found.log_rest, truth.log_rest, atol=1e-12)
        assert_array_equal(found.evidence.numbers.positions, truth.evidence.numbers.positions)
        assert_allclose(found.evidence.numbers.log_in_state, truth.evidence.numbers.log_in_state)


@pytest.mark.parametrize("container", ["pandas", "polars", "arrow"])
@pytest.mark.parametrize("n_rows", [1, 9])
def test_plain_columns_are_read_as_objects_even_after_pickling(container, n_rows, rng, monkeypatch):
    X = CONTAINERS[container](draw_table(rng, 300)[["word", "code", "count", "price"]])
    density, done, read = fit(X), [], ShortReader.read
    density.score(X[:n_rows])
    monkeypatch.setattr(ShortReader, "read", lambda *given: done.extend(read(*given)) or done)
    pickle.loads(pickle.dumps(density)).score(X[:n_rows])
    assert sorted(done) == [0, 1, 2, 3]


@pytest.mark.parametrize("cell", ["1.5", np.inf, 10**400, 1 + 0j, [1.5]])
def test_what_is_no_number_is_still_refused(cell, rng):
    density = fit(pd.DataFrame({"size": rng.normal(size=99)}))
    with pytest.raises((TypeError, ValueError), match="'size'"):
        density.score(pd.DataFrame({"size": pd.Series([cell], dtype=object)}))


def test_a_row_does_not_round_its_large_integers_onto_a_label():
    X = pd.DataFrame({"key": [2**60, 0] * 9, "share": 0.5})
    density = fit(X, column_kinds="categorical", handle_unknown="error")
    with pytest.raises(ValueError, match="not seen at fit"):
        density.score(X[:1].assign(key=2**60 + 1))
