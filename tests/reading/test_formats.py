"""Encodings, compression, workbooks, Parquet and ARFF."""

import bz2
import gzip
import io
import lzma
import zipfile
from datetime import datetime
from pathlib import Path

import openpyxl
import pandas as pd
import pyarrow as pa
import pytest
import xlwt

from fairbench.data.reading import read_table
from fairbench.errors import InputError

MESSY = Path(__file__).parents[3] / "shared" / "data" / "messy"
CSV = b"city,age\nOslo,31\nRome,45\n"
ROWS = [["city", "age"], ["Oslo", 31], ["Rome", 45]]
VALUES = {"city": ["Oslo", "Rome"], "age": [31, 45]}
NOTES = [["About this file"], [], ["city", "Where they live"], ["age", "In years"], ["more", "Nothing"]]


def zipped(**members):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in members.items():
            archive.writestr(name, content)
    return stream.getvalue()


def cities(words):
    return "city,age\n" + "".join(f"{word},1\n" for word in words)


def xlsx(**sheets):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    book.remove(book.active)
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(stream)
    return stream.getvalue()


def xls(**sheets):
    book, stream = xlwt.Workbook(), io.BytesIO()
    for name, rows in sheets.items():
        sheet = book.add_sheet(name)
        for number, row in enumerate(rows):
            for place, cell in enumerate(row):
                sheet.write(number, place, cell)
    book.save(stream)
    return stream.getvalue()


PACKED = {
    "csv.gz": gzip.compress(CSV),
    "csv.bz2": bz2.compress(CSV),
    "csv.xz": lzma.compress(CSV),
    "csv.zst": pa.compress(CSV, "zstd", asbytes=True),
    "zip": zipped(**{"data/t.csv": CSV, "__MACOSX/data/._t.csv": b"x", "README.txt": b"x"}),
    "xlsx": xlsx(data=ROWS),
    "xls": xls(data=ROWS),
    "parquet": pd.DataFrame(VALUES, index=[7, 3]).to_parquet(),
    "xlsx.gz": gzip.compress(xlsx(data=ROWS)),
}


@pytest.mark.parametrize("suffix", PACKED)
def test_formats_are_known_by_content(read, suffix):
    assert read(PACKED[suffix], "wrong.CSV").frame.to_dict("list") == VALUES


@pytest.mark.parametrize("suffix", PACKED)
def test_a_file_cut_short_is_refused(read, suffix):
    with pytest.raises(InputError, match="damaged"):
        read(PACKED[suffix][: len(PACKED[suffix]) // 4 + 10], f"table.{suffix}")


def test_text_under_another_extension(read):
    assert read(CSV, "export.xls").frame.to_dict("list") == VALUES
    with pytest.raises(InputError, match=r"not a \.xlsx file"):
        read("Not found\nTry again\n", "table.xlsx")


def test_an_archive_of_several_tables_is_refused(read):
    with pytest.raises(InputError, match=r"'a\.csv', 'b\.csv'"):
        read(zipped(**{"a.csv": CSV, "b.csv": CSV}))


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((name, ["Köln", "東京"]) for name in ("utf-8-sig", "utf-16", "utf-32")),
        *(("utf-8", [word] * 100) for word in ("é", "½ €", "→", "\N{GRINNING FACE}")),
        ("cp1252", ["Köln", "São Paulo", "Besançon", "l’été"]),
        *(("cp1252", [word]) for word in ("Köln", "Finanñe", "£ sign", "größe")),
    ],
)
def test_encodings(read, encoding, words):
    table = read(cities(words).encode(encoding))
    assert table.frame.to_dict("list") == {"city": words, "age": [1] * len(words)}
    assert ("--text-encoding" in " ".join(table.notices)) != encoding.startswith("utf")


@pytest.mark.parametrize(
    ("encoding", "words"),
    [
        *((name, words) for name in ("utf-16-le", "utf-16-be") for words in (["Oslo"], ["Köln", "東京"])),
        ("cp1251", ["Москва", "Пермь", "женский"]),
        ("cp932", ["東京都", "おおさか", "女性", "マネージャー", "会社員です"]),
        ("gb18030", ["北京市", "上海市", "女性", "工程师", "大学本科", "已经结婚"]),
    ],
)
def test_other_encodings_must_be_named(read, encoding, words):
    content = cities(words).encode(encoding)
    with pytest.raises(InputError, match="--text-encoding"):
        read(content)
    assert read(content, text_encoding=encoding).frame.to_dict("list") == {"city": words, "age": [1] * len(words)}


def test_the_encoding_option(read):
    content = "city\nWrocław\n".encode("cp1250")
    assert "Wroc³aw" in read(content).notices[0] and "--text-encoding" in read(content).notices[0]
    assert read(content, text_encoding="cp1250").frame["city"][0] == "Wrocław"
    for name in ("utf-8", "klingon", "hex"):
        with pytest.raises(InputError, match="--text-encoding"):
            read(content, text_encoding=name)


def test_a_file_in_two_encodings_is_refused(read):
    with pytest.raises(InputError, match=r"KÃ¶ln.*Save it all as UTF-8.*--text-encoding"):
        read(("city\n" + "Köln\n" * 3).encode() + "Köln\n".encode("cp1252"))


@pytest.mark.parametrize("save", [xlsx, xls])
def test_the_data_sheet_is_found(read, save):
    content = save(notes=NOTES, empty=[], Data=[["Staff"], [], *([None, *row] for row in ROWS), [None, "Total", 76]])
    table = read(content)
    assert table.frame.to_dict("list") == VALUES
    assert (table.options.sheet, table.options.header_row) == ("Data", 3)
    assert "--sheet" in table.notices[0]
    for sheet in ("data", "3"):
        assert read(content, sheet=sheet).frame.to_dict("list") == VALUES
    with pytest.raises(InputError, match="Unknown --sheet 'Dta'"):
        read(content, sheet="Dta")


def test_several_data_sheets(read):
    assert read(xlsx(big=[["a", "b"], *[[1, 2]] * 9], small=ROWS), expected=["AGE"]).layout["sheet"] == "small"
    with pytest.raises(InputError, match=r"'May', 'June' have the same columns\. Pass --sheet"):
        read(xlsx(May=ROWS, June=ROWS))
    with pytest.raises(InputError, match="empty"):
        read(xlsx(one=[], two=[]))


def test_a_workbooks_own_types(read):
    day = datetime(2024, 1, 31)
    rows = [
        ["n", "when", "ok", "code", "bad"],
        [1.234, day, True, 7, "#DIV/0!"],
        ["2,5", "13/02/2024", False, "007", 1],
    ]
    table = read(xlsx(data=rows))
    assert table.frame.drop(columns="bad").to_dict("list") == {
        "n": [1.234, 2.5], "when": [day, datetime(2024, 2, 13)], "ok": ["True", "False"], "code": ["7", "007"],
    }  # fmt: skip
    assert table.frame["bad"].isna().tolist() == [True, False]
    assert "1 cell with an error" in table.notices[0]
    assert table.raw["n"].tolist() == [1.234, "2,5"]
    assert "no saved result" in read(xlsx(data=[*ROWS, ["Bonn", "=B2+1"]])).notices[0]


ARFF = """% a comment
@RELATION people
@attribute 'home city' {Oslo, 'Rome, IT'}
@attribute age NUMERIC
@attribute code {1,2}
@attribute born date "yyyy-MM-dd"
@attribute note string
@data
'Rome, IT', 1.250, 1, 1990-01-31, 'it\\'s'
% another
Oslo,?,3,?,"?x"
{1 4, 3 2000-02-01, 4 'a, b'}
"""


def test_arff(read):
    table = read(ARFF, "people.arff")
    expected = {
        "home city": ["Rome, IT", "Oslo", "Oslo"],
        "age": [1.25, None, 4],
        "code": ["1", "3", "1"],
        "born": [datetime(1990, 1, 31), None, datetime(2000, 2, 1)],
        "note": ["it's", "?x", "a, b"],
    }
    pd.testing.assert_frame_equal(table.frame, pd.DataFrame(expected))
    assert table.notices == ("Column 'code' has values that its @attribute line leaves out: '3'.",)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (ARFF + "Oslo,1\n", "line 13 has 2 values"),
        (ARFF + "{9 1}\n", "Line 13"),
        (ARFF.partition("@data")[0], "no @data"),
        (ARFF.partition("@data")[0] + "@data\n", "no rows"),
    ],
    ids=range(4),
)
def test_bad_arff(read, content, message):
    with pytest.raises(InputError, match=message):
        read(content)


@pytest.mark.skipif(not MESSY.is_dir(), reason="the messy files are not part of the repository")
@pytest.mark.parametrize(
    ("name", "shape", "texts", "label", "classes"),
    [
        ("student_dropout.csv", (4424, 37), 1, "Target", 3),
        ("credit_default_two_headers.csv", (30000, 25), 0, "default payment next month", 2),
        ("turnover.csv", (1129, 16), 8, "event", 2),
        ("Bank_Personal_Loan_Modelling.xlsx", (5000, 14), 0, "Personal Loan", 2),
        ("law_dataset.arff", (18692, 12), 3, "pass_bar", 2),
    ],
)
def test_real_messy_files_need_no_options(name, shape, texts, label, classes):
    frame = read_table(MESSY / name).frame
    assert (frame.shape, list(frame.dtypes).count("str"), frame[label].nunique()) == (shape, texts, classes)
    assert frame.notna().all().all()
