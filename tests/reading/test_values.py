"""Typing cells as numbers, dates, text or missing."""

from datetime import date, datetime
from decimal import Decimal

import numpy as np
import pandas as pd
import pytest

from fairbench.data.reading import read_table
from fairbench.errors import InputError
from fairbench.options import ReadOptions


@pytest.fixture
def column(read):
    """Read some cells as the column x. Gives their values, with None for missing, and the notices."""

    def read_column(cells, separator="\t", kind=None, **options):
        rows = "".join(f'{number}{separator}"{cell}"\n' for number, cell in enumerate(cells))
        table = read(f"id{separator}x\n{rows}", kinds={" X": kind, "absent": "date"} if kind else None, **options)
        return plain(table.frame["x"]), " ".join(table.notices)

    return read_column


def plain(series):
    return [None if pd.isna(value) else value for value in series]


@pytest.mark.parametrize(
    ("cells", "values"),
    [
        (["1e3", "+2", ".5", "-3."], [1000, 2, 0.5, -3]),
        (["1,234.5", "1,000", "1,234,567"], [1234.5, 1000, 1234567]),
        (["1.234,5", "1.000", "12,5"], [1234.5, 1000, 12.5]),
        (["1 234,5", "1\xa0000", "2\u202f000"], [1234.5, 1000, 2000]),
        (["1'234.5", "12,34,567"], [1234.5, 1234567]),
        (["0,125", "1,250"], [0.125, 1.25]),
        (["1.234", "2.500"], [1.234, 2.5]),
        (["$1,200.50", "-$3", "$-4", "($5)", "$(6)", "7 USD"], [1200.5, -3, -4, -5, -6, 7]),
        (["12,50 €", "-3 €"], [12.5, -3]),
        (["7%", "12.5 %", "-1.1%", "0"], [0.07, 0.125, -0.011, 0]),
        (["(1.5)", "2-", "−3", "１２"], [-1.5, -2, -3, 12]),
        (["9007199254740993", "1"], [9007199254740993, 1]),
        (["1", "1", "0", "0", "yes", "FALSE"], [1, 1, 0, 0, 1, 0]),
    ],
)
def test_numbers(column, cells, values):
    assert column(cells)[0] == values


def test_a_doubtful_mark_is_settled_by_the_separator_the_option_or_another_column(read, column):
    assert column(["1.234"], ",") == ([1.234], "")
    values, notices = column(["1,234"], ",")
    assert values == [1234] and "--decimal" in notices
    assert column(["$54,400", "$900"], ";")[0] == [54400, 900]
    assert column(["1.234"], ";", decimal=",")[0] == [1234]
    assert column(["1,234"], ";", decimal=",")[0] == [1.234]
    assert read("a;b\n1.234;0,5\n").frame["a"][0] == 1234
    assert read("a;b\n1.234;0.5\n").frame["a"][0] == 1.234
    assert read('a,b\n1.234,"0,5"\n').frame["a"][0] == 1.234


@pytest.mark.parametrize("spelling", ["{} €", "EUR {}", "R$ {}", "{} kr"])
@pytest.mark.parametrize("separator", ",\t;")
def test_thousands_of_money_are_never_taken_for_decimals(read, spelling, separator):
    content = f"pay{separator}n\n{spelling.format('52.340')}{separator}1\n{spelling.format('900')}{separator}2\n"
    with pytest.raises(InputError, match=r"could be 52\.34 or 52340"):
        read(content)
    assert list(read(content, decimal=",").frame["pay"]) == [52340, 900]
    if separator != ";":  # a model of release 0.2.0 must find the rows that it was trained on
        assert list(read(content, edition=2).frame["pay"]) == [52.34, 900]


@pytest.mark.parametrize(
    ("cells", "options", "message"),
    [
        (["5", "1.234"], {"separator": ";"}, r"Row 3, column 'x': '1.234' could be 1.234 or 1234.*--decimal"),
        (["1,234"], {}, "--decimal"),
        (["$1", "€2"], {}, "mixes"),
        (["5%", "7"], {}, "'7' has no percent sign"),
        (["abc", "30", "41", "52", "28"], {}, r"Row 2, column 'x': 'abc' is not a number.*--missing.*--categorical"),
        (["01/02/2024", "03/04/2024"], {}, "--date-order"),
        (["13/01/2024", "01/13/2024"], {}, "Write them one way"),
        (["2024-01-01", "2024-01-02", "2024-01-03", "2024-02-30"], {}, "'2024-02-30' is not a date"),
        (["1", "old"], {"kind": "number"}, "Row 3, column 'x': 'old' is not a number"),
        (["soon"], {"kind": "date"}, "Row 2, column 'x': 'soon' is not a date"),
    ],
)
def test_doubtful_or_bad_cells_are_refused(column, cells, options, message):
    with pytest.raises(InputError, match=message):
        column(cells, **options)


@pytest.mark.parametrize(
    "cells",
    [
        ["None", "Some", "None"],
        ["None", "None"],
        ["US", "NA", "DE"],
        ["EMEA", "NA"],
        ["Null", "Nan", "Smith", "-"],
        ["02134", "10001"],
        ["12345678901234567890", "12345678901234567891"],
        ["0", "1", "2"] * 4 + ["3+"],
        ["250.83", "276", "648", "8", "197", "V57"],
        ["1.2.3", "1.2.10"],
        ["18-25", "26-35"],
        ["f", "n", "t"],
        ["A", "A+", "A-"],
    ],
    ids=str,
)
def test_categories_stay_as_they_are(column, cells):
    assert column(cells)[0] == cells


@pytest.mark.parametrize(
    ("cells", "values", "notice"),
    [
        (["1", "?", "NULL", "N/A", "#DIV/0!", "-", "", "2"], [1, *[None] * 6, 2], "5 cells as missing"),
        (["1", "inf", "-Infinity"], [1, None, None], "2 infinite values"),
        (["Male", "NA", "?", "None"], ["Male", None, None, "None"], "'NA', '?'"),
        (["YES", "NO", "NA"], ["YES", "NO", None], "'NA'"),
        (["Male", " male ", "Male", "MALE", "Male.", "Ｍａｌｅ"], ["Male"] * 6, "'MALE' as 'Male'"),
        (["yes", "yes", "Y", "TRUE", "no", "no", "0"], ["yes"] * 4 + ["no"] * 3, "as 'yes'"),
        (["café", "cafe\u0301", "a\xa0b"], ["café", "café", "a b"], ""),
    ],
)
def test_missing_values_and_spellings(column, cells, values, notice):
    found, notices = column(cells)
    assert found == values
    assert notice in notices


def test_the_missing_option_replaces_the_usual_words(column):
    assert column(["1", "-999", "-999.0", "Refused"], missing=("-999", "refused"))[0] == [1, None, None, None]
    assert column(["a", "?", "NA"], missing=("?",))[0] == ["a", None, "NA"]


@pytest.mark.parametrize(
    "spelling",
    ["2024-01-31", "2024/1/31", "31/01/2024", "1/31/2024", "31.01.24", "31 Jan 2024", "31-JAN-24", "31JAN2024",
     "January 31st, 2024", "Wed, 31 Jan 2024", "2024-01-31T00:00:00Z", "2024-01-31 01:30+01:30", "1/31/2024 12:00 AM"],
)  # fmt: skip
def test_dates(column, spelling):
    assert column([spelling, "n/a"])[0] == [datetime(2024, 1, 31), None]


def test_times_and_date_orders(read, column):
    assert column(["2024-08-01 1:05:06.25 pm"])[0] == [datetime(2024, 8, 1, 13, 5, 6, 250000)]
    assert column(["01/02/2024", "13/02/2024"])[0][0] == datetime(2024, 2, 1)
    assert column(["01/02/2024"], date_order="mdy")[0] == [datetime(2024, 1, 2)]
    assert column(["01/02/03"], date_order="ymd")[0] == [datetime(2001, 2, 3)]
    table = read("a,b\n01/02/2024,01/13/2024\n")
    assert (table.frame["a"][0], table.options.date_order) == (datetime(2024, 1, 2), "mdy")


@pytest.mark.parametrize(
    ("kind", "cells", "values"),
    [
        ("text", ["1", "1.0", "2.50", "007", "?"], ["1", "1", "2.5", "007", None]),
        ("text", ["30", "41", "52", "28", "old"], ["30", "41", "52", "28", "old"]),
        ("text", ["NA"], ["NA"]),
        ("text", ["01/02/2024"], ["01/02/2024"]),
        ("number", ["007"], [7]),
        ("number", ["None"], [None]),
        ("date", ["20240131", "45322"], [datetime(2024, 1, 31)] * 2),
    ],
)
def test_forced_kinds(column, kind, cells, values):
    assert column(cells, kind=kind)[0] == values


def test_a_column_with_no_values(read):
    table = read("a,b,c,d,e\n1,,,,?\n", kinds={"c": "text", "d": "date"})
    assert list(map(str, table.frame.dtypes)) == ["int64", "float64", "str", "datetime64[us]", "float64"]
    assert table.frame.isna().sum().tolist() == [0, 1, 1, 1, 1]


def test_one_cell_is_a_table(read):
    assert read("city\nParis, TX\n", expected=["city"]).frame.to_dict("list") == {"city": ["Paris, TX"]}
    assert plain(read('x\n1\n""\n3\n').frame["x"]) == [1, None, 3]


def test_a_frame_of_any_dtypes_is_typed_and_left_unchanged():
    day = datetime(2024, 1, 31)
    cases = {
        0: ([1.0, 2.0], "int64", [1, 2]),
        " padded ": (pd.array([1, None], "Int64"), "float64", [1, None]),
        "small": (np.array([1, 2], "uint8"), "int64", [1, 2]),
        "infinite": ([np.inf, 0.5], "float64", [None, 0.5]),
        "bool": ([True, False], "str", ["True", "False"]),
        "nullable": (pd.array([True, None], "boolean"), "str", ["True", None]),
        "category": (pd.Categorical([" a", None]), "str", ["a", None]),
        "coded": (pd.Categorical([1, 2]), "int64", [1, 2]),
        "mixed": ([1.234, "2,5"], "float64", [1.234, 2.5]),
        "decimal": ([Decimal("1.250"), pd.NA], "float64", [1.25, None]),
        "day": ([date(2024, 1, 31), None], "datetime64[us]", [day, None]),
        "zoned": (pd.to_datetime(["2024-01-31 01:00+01:00", None]), "datetime64[us]", [day, None]),
        "lists": ([[1], [2]], "str", ["[1]", "[2]"]),
        "bytes": ([b"a", b"b"], "str", ["a", "b"]),
        "arrow": (pd.array([1.5, None], "double[pyarrow]"), "float64", [1.5, None]),
        "nothing": ([None, None], "float64", [None, None]),
    }
    frame = pd.DataFrame({name: case[0] for name, case in cases.items()}).set_axis(["r", "r"])
    before = frame.copy()
    table = read_table(frame)
    for name, (_, dtype, values) in cases.items():
        found = table.frame[str(name).strip()]
        assert (name, str(found.dtype), plain(found)) == (name, dtype, values)
    assert list(table.raw.dtypes) == list(frame.dtypes)
    assert isinstance(table.frame.index, pd.RangeIndex) and isinstance(table.raw.index, pd.RangeIndex)
    table.frame.iloc[0, 0] = table.raw.iloc[0, 0] = 9
    pd.testing.assert_frame_equal(frame, before)


def test_a_frame_takes_kinds_and_options():
    frame = pd.DataFrame({"code": [1.0, np.nan], "age": [30, -999], "flag": [True, False]})
    table = read_table(frame, ReadOptions(missing=("-999",)), kinds={"CODE": "text", "flag": "number"})
    assert [plain(table.frame[name]) for name in frame] == [["1", None], [30, None], [1, 0]]
    with pytest.raises(InputError, match="Duplicate header"):
        read_table(pd.DataFrame([[1, 2]], columns=[1, "1"]))
    with pytest.raises(InputError, match="no rows"):
        read_table(frame[:0])


def test_day_numbers_stay_numbers_with_a_notice(read):
    table = read("start_date,pay\n45322,45322\n")
    assert table.frame.to_dict("list") == {"start_date": [45322], "pay": [45322]}
    assert len(table.notices) == 1 and "'start_date' may hold" in table.notices[0]
