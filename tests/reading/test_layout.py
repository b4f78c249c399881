"""Separators, headers and footers of text files."""

import pytest

from fairbench.data.reading import find_column, read_table
from fairbench.errors import InputError
from fairbench.options import ReadOptions

HEADER = "city,age,income,hired\n"
ROWS = "Oslo,31,1.5,yes\nRome,45,20.25,no\nOslo,28,3,no\n"
CLEAN = HEADER + ROWS
VALUES = {
    "city": ["Oslo", "Rome", "Oslo"],
    "age": [31, 45, 28],
    "income": [1.5, 20.25, 3],
    "hired": ["yes", "no", "no"],
}

QUIET = {
    "clean": CLEAN,
    "semicolons": CLEAN.replace(",", ";"),
    "decimal commas": CLEAN.replace(",", ";").replace(".", ","),
    "tabs": CLEAN.replace(",", "\t"),
    "pipes": CLEAN.replace(",", "|"),
    "aligned with spaces": CLEAN.replace(",", "   "),
    "sep line": "sep=:\r\n" + CLEAN.replace(",", ":"),
    "windows": CLEAN.replace("\n", "\r\n"),
    "old mac": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.strip(),
    "blank lines around": "\n\n" + CLEAN + "\n,,,\n  \n\x1a",
    "padded": CLEAN.replace(",", " , "),
    "padded quotes": "".join('"' + line.replace(",", '", "') + '"\n' for line in CLEAN.splitlines()),
    "rows end in a separator": HEADER + ROWS.replace("\n", ",\n"),
}
NOTICED = {
    "title": ("Hiring report\n\n" + CLEAN, "Hiring report"),
    "padded title": ("Hiring, by city,,\n,,,\n" + CLEAN, "Hiring"),
    "comments": ("# made by hand, in 2024\n# second line\n" + CLEAN, "2 rows above"),
    "export details": ("Exported,2024-01-31\nRows,3\nBy,Ann\n\n" + CLEAN, "3 rows above"),
    "codes above names": ("X1,X2,X3,Y\n" + CLEAN, "X1"),
    "groups above names": ("Person,Person,Job,Job\n" + CLEAN, "Person"),
    "merged cells above names": ("city,Person,,hired\n,age,income,\n" + ROWS, "row 2"),
    "units": (HEADER + ",years,EUR,\n" + ROWS, "units"),
    "dashes": (HEADER + ",-,-,\n" + ROWS, "units"),
    "questions below names": (HEADER + "Where?,How old?,How much?,Hired?\n" + ROWS, "second header"),
    "blank row": (CLEAN.replace("Rome", "\n,,,\nRome"), "2 blank rows"),
    "blank columns": ("".join(f",{line},\n" for line in CLEAN.splitlines()), "2 blank columns"),
    "header ends in a separator": (HEADER.replace("\n", ",\n") + ROWS, "1 blank column"),
    "header again": (CLEAN.replace("Rome", HEADER + "Rome"), "repeated"),
    "total": (CLEAN + "Total,104,24.75,\n", "row 5, a total"),
    "mean": (CLEAN + "Average,34.7,8.25,\n", "a total"),
    "footnotes": (CLEAN + "\nAsk Ann about these\nSource: payroll\n", "row 7, a note"),
    "code fence": ("```csv\n" + CLEAN + "```\n", "```"),
}


@pytest.mark.parametrize("content", QUIET.values(), ids=QUIET)
def test_a_dialect_reads_as_the_clean_file_without_a_notice(read, content):
    table = read(content)
    assert table.frame.to_dict("list") == VALUES
    assert list(map(str, table.frame.dtypes)) == ["str", "int64", "float64", "str"]
    assert table.notices == ()


@pytest.mark.parametrize("expected", [(), ("HIRED", "age", "absent")])
@pytest.mark.parametrize(("content", "notice"), NOTICED.values(), ids=NOTICED)
def test_what_surrounds_a_table_is_skipped_with_a_notice(read, content, notice, expected):
    table = read(content, expected=expected)
    assert table.frame.to_dict("list") == VALUES
    assert notice in " ".join(table.notices)
    assert read(content, **table.options.model_dump()).frame.to_dict("list") == VALUES


@pytest.mark.parametrize(
    ("content", "values"),
    [
        ("rating,score\nGood,3\nPoor,1\nAverage,2\n", {"rating": ["Good", "Poor", "Average"], "score": [3, 1, 2]}),
        ("firm,staff\nShell,3\nEni,1\nTotal,9\n", {"firm": ["Shell", "Eni", "Total"], "staff": [3, 1, 9]}),
        ("name,2023,2024\nAnn,5,6\nBob,7,8\n", {"name": ["Ann", "Bob"], "2023": [5, 7], "2024": [6, 8]}),
        ("0,1,2\n5,6,7\n", {"0": [5], "1": [6], "2": [7]}),
        (",x\n0,5\n1,6\n", {"column_1": [0, 1], "x": [5, 6]}),
        (",x\nr,a\ns,b\n", {"column_1": ["r", "s"], "x": ["a", "b"]}),
        ("a,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("Title\n\na,b\nx,y\nz,w\n", {"a": ["x", "z"], "b": ["y", "w"]}),
        ("Rows,2\n\nname,age\nAnn,5\nBob,6\n", {"name": ["Ann", "Bob"], "age": [5, 6]}),
        ("age,sex\n31,F\n", {"age": [31], "sex": ["F"]}),
        ("home city\nNew York\nSan Jose\n", {"home city": ["New York", "San Jose"]}),
        ("city\nParis, TX\nRome\nOslo\n", {"city": ["Paris, TX", "Rome", "Oslo"]}),
        ("income\n12,5\n13,25\n", {"income": [12.5, 13.25]}),
        ("id,tags\n1,a;b;c\n2,d;e;f\n", {"id": [1, 2], "tags": ["a;b;c", "d;e;f"]}),
        ('id,note\n1,"two\nlines"\n2,"a ""b"", c"\n', {"id": [1, 2], "note": ["two\nlines", 'a "b", c']}),
        ("id,height\n1,5'10\"\n2,6'\n", {"id": [1, 2], "height": ["5'10\"", "6'"]}),
        ('id,note\n1,"a \\"b\\", c"\n', {"id": [1], "note": ['a "b", c']}),
        ('id\tnote\n1\t"open\n2\tshut\n', {"id": [1, 2], "note": ['"open', "shut"]}),
        ("Age,age\n1,2\n", {"Age": [1], "age": [2]}),
        ("PAR1,x\n1,2\n", {"PAR1": [1], "x": [2]}),
        (
            "id,Pay,,Debt,\n,min,max,min,max\n1,2,3,4,5\n",
            {"id": [1], "Pay min": [2], "Pay max": [3], "Debt min": [4], "Debt max": [5]},
        ),
    ],
)
def test_an_ordinary_file_that_looks_odd_keeps_every_row(read, content, values):
    assert read(content).frame.to_dict("list") == values


def test_sparse_first_and_last_rows_are_data(read):
    assert read("name,a,b,c\nAnn,,,\nBob,1,2,3\nCy,4,5,6\nDee Dee,,,\n").frame["name"].tolist() == [
        "Ann",
        "Bob",
        "Cy",
        "Dee Dee",
    ]


def test_a_file_with_no_header_gets_numbered_names(read):
    table = read(ROWS)
    assert table.frame.to_dict("list") == {f"column_{n}": values for n, values in enumerate(VALUES.values(), 1)}
    assert "--header-row 1" in table.notices[0]
    assert read(ROWS, header_row=0).notices == ()
    assert list(read(ROWS, header_row=1).frame) == ["Oslo", "31", "1.5", "yes"]


def test_expected_names_choose_between_two_headers(read):
    assert list(read("X1,X2,X3,Y\n" + CLEAN, expected=["y"]).frame) == ["X1", "X2", "X3", "Y"]
    assert read("Q1,Q2\nsex,hired\nF,yes\nM,no\n", expected=["Hired"]).frame.shape == (2, 2)


def test_an_expected_name_that_is_really_a_value_does_not_move_the_header(read):
    assert list(read("sex,hired\nF,yes\nM,no\nF,no\n", expected=["yes"]).frame) == ["sex", "hired"]
    assert list(read(CLEAN, expected=["Rome"]).frame) == list(VALUES)


def test_raw_cells_layout_and_options(read):
    table = read("Title\n city ;pay\n oslo ;1.234,50\nOslo;?\n")
    assert table.raw.to_dict("list") == {"city": [" oslo ", "Oslo"], "pay": ["1.234,50", "?"]}
    assert table.options == ReadOptions(separator=";", text_encoding="utf-8", decimal=",", header_row=2)
    assert table.layout == {
        "format": "CSV",
        "text encoding": "utf-8",
        "separator": "semicolon",
        "header row": "2",
        "decimal mark": ",",
    }


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("", {}, "empty"),
        ("\ufeff \n,,\n", {}, "empty"),
        (HEADER, {}, "no rows"),
        ("a,b, a\n1,2,3\n", {}, "Duplicate header: columns 1 and 3 are both named 'a'"),
        (CLEAN + "Bonn,1,2,no,extra\n", {}, "row 5 has 5 fields, and the header has 4"),
        (CLEAN.replace("45,", ""), {}, "row 3 has 3 fields"),
        (CLEAN + "Bonn,4", {}, "row 5 has 2 fields"),
        (CLEAN + "Bon", {}, "row 5 has 1 field"),
        ("a,b\n1,2,3,4,5\n6,7,8,9,10\n", {}, "row 2 has 5 fields"),
        ("a,b,c\n1,2\n3,4\n", {}, "row 2 has 2 fields"),
        (CLEAN.replace("yes", '"yes'), {}, "Row 2 opens a quote"),
        (CLEAN.replace(",no", ',"no'), {}, "Row 3 opens a quote"),
        (CLEAN, {"header_row": 9}, "--header-row is 9"),
        (CLEAN, {"separator": "ab"}, "--separator"),
        ("<!DOCTYPE html><html>404</html>", {}, "web page"),
        ('[{"a": 1, "b": 2}]', {}, "JSON"),
        (b"%PDF-1.7 ...", {}, "PDF"),
        (bytes(range(256)) * 4, {}, "binary"),
    ],
)
def test_a_bad_file_gets_a_message_that_names_it_and_the_cause(read, content, options, message):
    with pytest.raises(InputError, match=rf"table\.csv: .*{message}"):
        read(content, **options)


def test_a_folder_and_a_missing_file(tmp_path):
    with pytest.raises(InputError, match="folder"):
        read_table(tmp_path)
    with pytest.raises(InputError, match=r"absent\.csv: There is no such file"):
        read_table(tmp_path / "absent.csv")


def test_find_column():
    assert find_column("age", ["Age", "age"]) == "age"
    assert find_column(" home  CITY", ["Home city", "age"]) == "Home city"
    with pytest.raises(InputError, match="Unknown column 'AGE'"):
        find_column("AGE", ["Age", "age"])
    with pytest.raises(InputError, match="Did you mean 'income'"):
        find_column("incme", ["income"])


def test_rows_keep_their_numbers_in_a_long_file(read):
    rows = [f'"Oslo",{age},1.5,yes\n' for age in range(200)]
    table = read("Title\n" + HEADER + "".join(rows[:9]) + "\n" + "".join(rows[9:]) + "Source: payroll\n")
    assert table.frame["age"].tolist() == list(range(200))
    assert "row 204, a note" in table.notices[1]
    for place in (50, 180, 195):
        for bad, message in (
            ("Rome,old,1,no\n", "'old' is not"),
            ("Rome,1\n", "2 fields"),
            ('Rome,1,1,"no\n', "quote"),
        ):
            with pytest.raises(InputError, match=f"[Rr]ow {place + 2}.*{message}"):
                read(HEADER + "".join([*rows[:place], bad, *rows[place:]]))
