"""Warnings about text that is probably something else."""

import numpy as np
import pytest

from skdensity_trees._columns.misread import plain_label, suspicion

NUMBERS = [str(7 * n) for n in range(500)]


def message(labels, name="x", n_columns=8):
    return suspicion(np.array(sorted(labels), object), name, n_columns)


@pytest.mark.parametrize(
    "labels, cause, example",
    [
        (["3,750", "950", "800"], "thousands marks", "3,750"),
        (["1.234.567", "2.000.000"], "thousands marks", "1.234.567"),
        (["39,1", "40", "3,750"], "decimal commas", "39,1"),
        (["39.1 mm", "40 mm"], "units", "39.1 mm"),
        (["5kg", "70kg", "n/a"], "units", "5kg"),
        ([f"{n} years" for n in range(30)], "units", "0 years"),
        (["$1,200.50", "$3"], "currency", "$1,200.50"),
        (["12%", "7.5 %"], "percent", "12%"),
        ([*NUMBERS, "n.a."], "holds mostly numbers", "n.a."),
        (["1.5", "2.25", "lost"], "holds mostly numbers", "lost"),
        (NUMBERS, "numbers as text", "0"),
        (["03/04/2019"], "not in ISO", "03/04/2019"),
        (["3 Apr 2019", "April 4, 2019"], "not in ISO", "3 Apr 2019"),
        (["04.03.2019 10:00"], "not in ISO", "04.03.2019 10:00"),
        (["2019-02-28", "2019-02-30"], "not a valid one", "2019-02-30"),
        (["2019-02-27", "2019-02-28", "soon"], "not a valid one", "soon"),
        (["2019-02-28T10:00", "2019-02-28T10:00Z"], "time zone", "2019-02-28T10:00Z"),
        (["Dream", "dream ", "Biscoe"], "differ only", "dream "),
        (["New York", "New  York"], "differ only", "New  York"),
        (["M", "M "], "differ only", "M "),
    ],
)
def test_the_column_the_cause_and_an_example_are_named(labels, cause, example):
    for part in ("Column 'x'", cause, repr(example), 'column_kinds="categorical"'):
        assert part in message(labels)


@pytest.mark.parametrize("mark", ";\t|")
def test_a_wrong_separator(mark):
    rows = [mark.join(row) for row in ("1ax", "2by")]
    assert f"sep={mark!r}" in message(rows, mark.join("abc"), 1)
    assert f"sep={mark!r}" in message(rows, 0, 1)
    assert message(rows, "tags", 1) is None


@pytest.mark.parametrize(
    "labels",
    [
        [],
        ["2", "3", "4", "5more"],
        ["10-19", "20-29"],
        ["1st-4th", "9th", "10th", "11th"],
        ["<=50K", ">50K"],
        ["AA", "Aa", "aa"],
        ["3G", "4G", "5G"],
        ["1", "2", "3"],
        ["2010-11", "2011-12", "2012-13"],
        ["1.2.3", "1.2.10"],
        [f"{n:05}" for n in range(0, 9000, 7)],
        [str(n) for n in range(1000, 2000)],
        [f"{row}{seat}" for row in range(1, 30) for seat in "ABCDEFG"],
    ],
)
def test_ordinary_labels_pass(labels):
    assert message(labels, n_columns=1) is None


def test_unicode_forms_are_told_apart_in_the_message():
    assert plain_label(" CAFE\u0301  noir") == plain_label("caf\xe9 noir") == "caf\xe9 noir"
    assert r"'cafe\u0301' and 'caf\xe9'" in message(["caf\xe9", "cafe\u0301"])
