"""Dates, times and durations: through every container, and through ticks."""

import datetime as dt
import json
from zoneinfo import ZoneInfo

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from skdensity_trees._columns.clocks import Clock, find_clock
from skdensity_trees._columns.column import Column, from_cells
from skdensity_trees._columns.containers import read_table, write_table
from skdensity_trees._columns.converting import as_frame
from skdensity_trees._columns.tables import Fill
from skdensity_trees._saving.dtypes import describe_dtype, restore_dtype
from skdensity_trees._saving.values import Values

PARIS = ZoneInfo("Europe/Paris")
DATES = [dt.date(1969, 12, 30), None, dt.date(2021, 7, 4)]
MOMENTS = [dt.datetime(1969, 12, 30, 1, 2, 3), None, dt.datetime(2021, 7, 4, 23)]
ZONED = [moment and moment.replace(tzinfo=PARIS) for moment in MOMENTS]
TIMES = [dt.time(0, 0, 1), None, dt.time(23, 59)]
SPANS = [dt.timedelta(seconds=-5), None, dt.timedelta(days=400)]
ARROW = [
    (DATES, pa.date32()),
    (DATES, pa.date64()),
    (MOMENTS, pa.timestamp("s")),
    (ZONED, pa.timestamp("ns", "Europe/Paris")),
    (ZONED, pa.timestamp("ms", "+05:30")),
    (TIMES, pa.time32("s")),
    (TIMES, pa.time64("ns")),
    (SPANS, pa.duration("ms")),
]
OBJECTS = [
    *(DATES, MOMENTS, ZONED, TIMES, SPANS),
    [pd.Timestamp("2020-01-01 00:00:00.000000001", tz=PARIS), None, pd.Timestamp(0, tz=PARIS)],
    [pd.Timedelta(-1), None, pd.Timedelta(days=2)],
    [pd.Period("2020Q1"), None, pd.Period("2021Q3")],
    [np.datetime64("2020-01-01T01", "h"), None, np.datetime64("2020-01-02T00", "h")],
    [np.timedelta64(3, "ns"), None, np.timedelta64(5, "ns")],
]


def series(cells, dtype):
    return pd.DataFrame({"x": pd.Series(cells, dtype=dtype)})


TABLES = [
    *(np.array(MOMENTS, f"M8[{unit}]")[:, None] for unit in ("Y", "M", "W", "D", "10s", "ns")),
    np.array(SPANS, "m8[us]")[:, None],
    *([[cell] for cell in cells] for cells in OBJECTS),
    *(series(cells, object) for cells in OBJECTS),
    series(MOMENTS, "M8[s]"),
    series(SPANS, "m8[ns]"),
    series(ZONED, "datetime64[us, Europe/Paris]"),
    *(series(MOMENTS, f"period[{each}]") for each in ("Y", "Q-MAR", "M", "W", "D", "min")),
    *(series(pa.array(cells, kind), pd.ArrowDtype(kind)) for cells, kind in ARROW),
    *(pa.table({"x": pa.array(cells, kind)}) for cells, kind in ARROW),
    pa.table({"x": pa.array(DATES).dictionary_encode()}),
    *(pl.DataFrame({"x": cells}) for cells in (DATES, MOMENTS, ZONED, TIMES, SPANS)),
]


def cells_and_dtype(X):
    if isinstance(X, pd.DataFrame):
        cells, dtype = X.iloc[:, 0].tolist(), X.dtypes.iloc[0]
    elif isinstance(X, pl.DataFrame):
        cells, dtype = X[:, 0].to_list(), X.dtypes[0]
    elif isinstance(X, pa.Table):
        cells, dtype = X[0].to_pylist(), X[0].type
    else:
        cells, dtype = [row[0] for row in X], getattr(X, "dtype", object)
    return [None if pd.isna(cell) else (type(cell), cell, str(cell)) for cell in cells], dtype


def column_of(cells):
    return from_cells(cells, "x")


def clock_of(cells):
    return find_clock(column_of(cells))


def ticks_of(clock, cells):
    return clock.to_ticks(column_of(cells), "x")[0].tolist()


def written(clock, ticks, like=None):
    return clock.from_ticks(Column(np.array(ticks), np.arange(len(ticks))), like)


@pytest.mark.parametrize("X", TABLES)
def test_tables_come_back_through_ticks_and_a_file(X):
    table, values = read_table(X), Values({})
    column, layout = table.column(0), table.layout()
    assert column.is_temporal and not column.is_text
    clock = find_clock(column)
    assert Clock.restore(json.loads(json.dumps(clock.describe()))) == clock
    dtype = restore_dtype(describe_dtype(layout.dtypes[0], values.describe), values.restore)
    ticks, readable = clock.to_ticks(column, "x")
    back = clock.from_ticks(Column(ticks, column.codes))
    cells, dtype_then = cells_and_dtype(X)
    answer = write_table(layout._replace(dtypes=[dtype]), [back])
    assert readable.all() and cells_and_dtype(answer) == (cells, dtype_then)
    assert len(clock.texts(ticks)) == len(clock.values(ticks)) == 2

    fill = Fill(column, np.array([1]), written(clock, ticks[:1], column))
    filled = cells_and_dtype(table.filled({0: fill}, layout))
    assert filled == ([cells[0], cells[0], cells[2]], dtype_then)
    missing = write_table(layout, [Column(np.empty(0), np.full(2, -1))])
    assert cells_and_dtype(missing) == ([None, None], dtype_then)
    assert find_clock(read_table(missing).column(0)) is None


@pytest.mark.parametrize("X", TABLES)
def test_the_bounds_can_be_written_and_far_ticks_do_not_wrap(X):
    table = read_table(X)
    clock = find_clock(table.column(0))
    low, high = clock.bounds
    assert clock.to_ticks(written(clock, [low, high]), "x")[0].tolist() == [low, high]
    if not table.column(0).declared and getattr(X, "dtype", None) != "M8[10s]":
        far = write_table(table.layout(), [written(clock, [-(2**63), 2**63 - 1])])
        first, last = clock.to_ticks(read_table(far).column(0), "x")[0]
        own = clock.to_ticks(table.column(0), "x")[0]
        assert first <= own.min() and own.max() <= last


@pytest.mark.parametrize("library", ["pandas", "polars"])
@pytest.mark.parametrize("X", [X for X in TABLES if not isinstance(X, list)])
def test_conversion_keeps_the_values(X, library):
    before, after = read_table(X).column(0), read_table(as_frame(X, library)).column(0)
    clock = find_clock(before)
    assert after.missing().tolist() == [False, True, False]
    assert clock.to_ticks(after, "x")[0].tolist() == clock.to_ticks(before, "x")[0].tolist()


@pytest.mark.parametrize("unit", ["D", "s", "ms", "us", "ns"])
def test_ticks_depend_on_the_values_alone(unit):
    ticks = np.random.default_rng(0).integers(-50_000, 50_000, 200)
    values = ticks.view(f"M8[{unit}]")
    texts = values.astype(str).tolist()
    for cells in (texts, list(values), list(values.astype("M8[ns]")), list(pd.to_datetime(values))):
        clock = clock_of(cells)
        assert (clock.unit, ticks_of(clock, cells)) == (unit, ticks.tolist())
    assert clock_of(texts).values(ticks).tolist() == texts


@pytest.mark.parametrize("separator", "T ")
@pytest.mark.parametrize("precision", ["minutes", "seconds", "milliseconds", "microseconds"])
@pytest.mark.parametrize("minutes", [None, 0, -210])
def test_text_agrees_with_python(separator, precision, minutes):
    zone = None if minutes is None else dt.timezone(dt.timedelta(minutes=minutes))
    start = dt.datetime(1, 1, 2, tzinfo=zone)
    steps = np.random.default_rng(1).integers(3 * 10**17, size=200).tolist()
    texts = [(start + dt.timedelta(0, 0, n)).isoformat(separator, precision) for n in steps]
    clock = clock_of(texts)
    ticks = ticks_of(clock, texts)
    assert ticks == ticks_of(clock, list(map(dt.datetime.fromisoformat, texts)))
    assert clock.texts(np.array(ticks)) == texts
    assert Clock.restore(clock.describe()) == clock


@pytest.mark.parametrize(
    "texts, ticks, ends",
    [
        (["1970-02"], [1], ["0001-01", "9999-12"]),
        (["1970-01-01", "1970-03-01", "1971-01-01"], [0, 2, 12], ["0001-01-01", "9999-12-01"]),
        (["1970-01-01", "1970-03-01"], [0, 59], ["0001-01-01", "9999-12-31"]),
        (["00:01", "10:00"], [60, 36000], ["00:00", "23:59"]),
        (["00:00:01.5"], [1500], ["00:00:00.0", "23:59:59.9"]),
        (["1970-01-01T00:01Z"], [60], ["0001-01-01T00:00Z", "9999-12-31T23:59Z"]),
        (["1970-01-01 01:01+01"], [60], ["0001-01-01 01:00+01", "9999-12-31 23:59+01"]),
    ],
)
def test_spellings(texts, ticks, ends):
    clock = clock_of(texts)
    assert ticks_of(clock, texts) == ticks
    assert clock.texts(np.array([*ticks, *clock.bounds])) == texts + ends
    assert clock.texts(np.empty(0, np.int64)) == []


@pytest.mark.parametrize(
    "other",
    ["a", "2021-02-29", "2020-13", "0000-01-01", "10:00", "2020-01-01T24:00", "2020-01-01T10:00Z"],
)
def test_one_other_text_makes_labels(other):
    assert clock_of(["2020-02-29", other]) is clock_of([other, "2020-02-29"]) is None
    unused = Column(np.array([other, "2020-02-29"], object), np.array([-1, 1]))
    assert find_clock(unused).to_ticks(unused, "x")[1].tolist() == [False, True]


def test_local_midnights_are_a_day_apart_across_daylight_saving():
    days = pd.date_range("2021-03-20", "2021-11-05", tz="Europe/Paris")
    forms = [list(days), [day.isoformat() for day in days]]
    for clock in map(clock_of, forms):
        for cells in (*forms, list(days.tz_convert("UTC"))):
            assert ticks_of(clock, cells) == list(range(18706, 18706 + len(days)))
        back = written(clock, ticks_of(clock, forms[0]), column_of(forms[0]))
        assert np.array_equal(back.levels, days.tz_convert(None).to_numpy())


def test_finer_values_are_floored_and_far_ones_saturate():
    assert ticks_of(clock_of(DATES), ["1969-12-31T23:59", "1970-01-01 23:59"]) == [-1, 0]
    clock = clock_of([np.datetime64(1, "ns")])
    assert ticks_of(clock, [dt.date.min, dt.date.max]) == [1 - 2**63, 2**63 - 1]


def test_imputed_text_is_spelt_like_its_column():
    like = column_of(["soon", "2000-01-01 10:00:00.000"])
    assert written(clock_of(MOMENTS), [61], like).levels.tolist() == ["1970-01-01 00:01:01.000"]


@pytest.mark.parametrize(
    "then, now, cause",
    [
        (DATES, [3], "now holds numbers"),
        (DATES, SPANS, "now holds durations"),
        (TIMES, SPANS, "now holds durations"),
        (DATES, ["10:00"], "now holds times of day"),
        (MOMENTS, ZONED, "now holds dates with a time zone"),
        (ZONED, ["2020-01-01"], "now holds dates without a time zone"),
    ],
)
def test_another_meaning_is_refused(then, now, cause):
    with pytest.raises(ValueError, match=f"'x' held .* {cause}"):
        ticks_of(clock_of(then), now)


@pytest.mark.parametrize("other", [3, "a", ZONED[0], TIMES[0], np.timedelta64(1, "s")])
def test_mixed_cells_are_refused(other):
    with pytest.raises(ValueError, match="'x' mixes dates without a time zone"):
        column_of([MOMENTS[0], other])


@pytest.mark.parametrize("field", clock_of(DATES).describe())
@pytest.mark.parametrize("value", ["nonsense", 3, [], {"width": 9, "separator": "T", "suffix": ""}])
def test_damaged_records_are_refused(field, value):
    with pytest.raises(ValueError):
        Clock.restore(clock_of(["2020-01-02"]).describe() | {field: value})


@pytest.mark.parametrize(
    "X",
    [
        np.array([[1.0], [np.nan]], np.float32),
        np.array([["a"], [None]], np.dtypes.StringDType(na_object=None)),
        *(series([1, None], dtype) for dtype in ("Int8", "boolean", "category", "Sparse[float]")),
        *(series(["a", None], dtype) for dtype in ("string", object, pd.ArrowDtype(pa.string()))),
        *(pl.DataFrame({"x": [cell, None]}) for cell in (1, True, "a")),
        *(pa.table({"x": [cell, None]}) for cell in (1, True, "a")),
        pa.table({"x": [1.0, np.nan]}, pa.schema([pa.field("x", pa.float32(), nullable=False)])),
    ],
)
def test_missing_cells_are_written_in_other_dtypes_too(X):
    table = read_table(X)
    answer = write_table(table.layout(), [table.column(0)])
    assert cells_and_dtype(answer) == cells_and_dtype(X)
    assert not isinstance(X, pa.Table) or answer[0].null_count == X[0].null_count
