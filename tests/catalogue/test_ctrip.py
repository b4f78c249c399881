"""Both layouts of the Ctrip data, on generated files."""

import shutil

import ctrip_files
import pandas as pd
import pytest

from fairbench.data import catalogue, ctrip
from fairbench.data.download import addresses, download
from fairbench.errors import InputError

WRITERS = {"competition": ctrip_files.write_competition, "encode": ctrip_files.write_encoded}


def prepared(source):
    return pd.read_csv(download("ctrip", source))


@pytest.mark.parametrize("layout", WRITERS)
@pytest.mark.parametrize("form", ["folder", "file", "zip", "small chunks", "windows"])
def test_each_layout_gives_the_rows_that_the_study_keeps(layout, form, tmp_path, monkeypatch):
    source = tmp_path / "files"
    expected = WRITERS[layout](source, rows=60)
    if form == "file":
        source /= f"{layout}_test.txt"
    elif form == "zip":
        source = tmp_path / shutil.make_archive(str(source), "zip", source)
    elif form == "small chunks":
        monkeypatch.setattr(ctrip, "CHUNK_BYTES", 9000 if layout == "competition" else 500)
    elif form == "windows":
        for path in source.iterdir():
            path.write_text(path.read_text() + "\n", encoding="utf-8-sig", newline="\r\n")
    pd.testing.assert_frame_equal(prepared(source), expected)


def test_the_description_fits_the_table(tmp_path):
    ctrip_files.write_encoded(tmp_path)
    table, description = prepared(tmp_path), catalogue.locate("ctrip")
    assert sorted(table[description.label].unique()) == [0, 1, 2, 3]
    assert list(description.sensitive) == list(description.continuous) == ctrip_files.HABITS
    assert set(description.keep) <= set(table)


def test_the_generated_files_have_the_documented_shape():
    assert len(ctrip_files.COLUMNS) == 157
    assert ctrip_files.COLUMNS[49 - 1] == "user_avgprice_star"


def test_one_file_alone_is_used_with_a_notice(tmp_path, caplog, monkeypatch):
    monkeypatch.setattr(ctrip.log, "propagate", True)
    ctrip_files.write_encoded(tmp_path, rows=40)
    (tmp_path / "encode_test.txt").unlink()
    assert len(prepared(tmp_path)) == 30
    assert "Using only" in caplog.text


@pytest.mark.parametrize(
    ("layout", "edit", "message"),
    [
        ("competition", lambda text: text[:-300], "Expected 157 columns"),
        ("competition", lambda text: text.replace("user_avgstar", "stars"), "lacks user_avgstar"),
        ("competition", lambda text: text.replace("HOTEL_", "HOTEL_x"), "'hotelid' holds"),
        ("competition", lambda text: text.partition("\n")[0], "no rows"),
        ("competition", lambda text: "<html>Sign in</html>", "neither"),
        ("encode", lambda text: "", "neither"),
        ("encode", lambda text: ",".join(["7"] * 19), "label"),
        ("encode", lambda text: ",".join(["inf"] * 19), "not a number"),
    ],
)
def test_a_bad_file_is_named_and_nothing_is_cached(layout, edit, message, tmp_path, cache):
    WRITERS[layout](tmp_path, rows=20)
    path = tmp_path / f"{layout}_train.txt"
    path.write_text(edit(path.read_text()))
    with pytest.raises(InputError, match=f"{path.name}.*{message}"):
        download("ctrip", tmp_path)
    assert not cache.exists()


def test_files_with_no_complete_row(tmp_path):
    ctrip_files.write_competition(tmp_path, rows=20)
    for path in tmp_path.iterdir():
        path.write_text(path.read_text().replace("\t0\t", "\tNULL\t"))
    with pytest.raises(InputError, match="No row"):
        download("ctrip", tmp_path)


def test_without_the_files_it_says_what_to_bring(tmp_path):
    with pytest.raises(InputError, match=r"neither competition_train\.txt.*encode_train\.txt"):
        download("ctrip", tmp_path)
    with pytest.raises(InputError, match="Heywhale"):
        addresses(catalogue.entry("ctrip"), None)
