"""The bundled tables: that they are what their originals give, and that they are ready to train on."""

import gzip
import os
import shutil
from pathlib import Path

import pandas as pd
import pytest

from fairbench.data import catalogue
from fairbench.data.loading import load_dataset
from fairbench.data.sources import open_source
from tools.tables import rebuild

# Rows, and those with the favorable label. The ACS samples' are checked against their originals below.
COUNTS = {
    "bank": (45211, 5289),
    "student": (649, 549),
    "oulad": (32593, 12361 + 3024),
    "dropout": (4424, 2209),
    "taiwan": (30000, 23364),
    "drugs": (1885, 413),
    "acs-income": (25000, 9205),
    "acs-coverage": (25000, 7450),
}


def table_of(name):
    return pd.read_csv(catalogue.locate(name).file)


@pytest.mark.parametrize("name", COUNTS)
def test_each_loads_offline_with_no_warning_and_no_leak(name):
    description, dataset = catalogue.entry(name), load_dataset(open_source(name))
    favored = sum(label in dataset.schema.favored for label in dataset.labels)
    assert (catalogue.state(name), len(dataset.labels), favored) == ("bundled", *COUNTS[name])
    assert not dataset.warnings
    assert set(dataset.left_out) <= {*description.drop, description.split_by}
    assert not {*description.drop, description.split_by} & set(dataset.schema.names)
    assert set(description.known_proxies) - set(description.drop) <= set(dataset.schema.names)
    assert "leak" in description.notes and "No default of fairbench was chosen" in description.notes


@pytest.mark.parametrize(
    ("name", "column", "value", "count"),
    [
        ("oulad", "gender", "Male", 17875),
        ("oulad", "disability", "disability", 3164),
        ("dropout", "Gender", "Male", 1556),
        ("taiwan", "SEX", "Female", 18112),
        ("taiwan", "MARRIAGE", "married", 13659),
        ("drugs", "Gender", "Female", 942),
        ("drugs", "Age", "45 or more", 294 + 93 + 18),
        ("drugs", "Country", "UK", 1044),
    ],
)
def test_codes_are_spelt_out_the_right_way_round(name, column, value, count):
    assert (table_of(name)[column] == value).sum() == count


def test_the_census_codes_agree_with_each_other():
    people, workers = table_of("acs-coverage"), table_of("acs-income")
    assert set(people.SEX[people.FER != "not asked"]) == {"Female"}
    assert set(people.DIS[people[["DEAR", "DEYE", "DREM"]].eq("yes").any(axis=1)]) == {"disability"}
    assert ((people.ESR == "under 16") == (people.AGEP < 16)).all()
    assert ((people.NATIVITY == "foreign born") == people.CIT.isin(["naturalised", "not a citizen"])).all()
    assert set(workers.MAR[workers.RELP == "spouse"]) == {"married"}
    assert workers.RAC1P[workers.POBP == "Asia"].mode()[0] == "Asian or Pacific Islander"
    assert (workers.SEX[workers.OCCP == "construction"] == "Male").mean() > 0.9


@pytest.mark.parametrize(("name", "file"), [("acs-income", "ACSIncome"), ("acs-coverage", "ACSPublicCoverage")])
def test_a_census_sample_has_its_originals_rate(shared, name, file):
    whole = pd.read_parquet(shared / f"data/{file}.test.parquet")[catalogue.entry(name).label]
    rows, favored = COUNTS[name]
    assert favored / rows == pytest.approx(whole.mean(), abs=0.01)


def test_no_student_of_oulad_is_on_two_sides_of_a_split():
    students, split = table_of("oulad").id_student.to_numpy(), load_dataset(open_source("oulad")).split(0)
    assert sum(len(set(students[part])) for part in (split.training, split.validation, split.test)) == 28785


@pytest.mark.parametrize(("name", "key"), [("bank", "d34c47a173d206ab4390"), ("student", "6048d17366f736dbc472")])
def test_runs_keep_the_keys_that_release_0_1_0_gave_them_after_a_download(cli, name, key):
    flags = ("--method", "bl", "--model", "lr", "--epochs", 1, "--jobs", 1, "--json")
    assert [record["key"] for record in cli("train", "--dataset", name, *flags).records] == [key]


def test_a_gzipped_original_is_verified(cli, shared):
    assert cli("download", "oulad", "--from", shared / "data/oulad-studentInfo.csv.gz").code == 0


@pytest.mark.parametrize(
    "content",
    [b"plain text", gzip.compress(b"a,b\n" * 999, mtime=0)[:-20], gzip.compress(b"a,b\n", mtime=0)],
    ids=["not gzip", "cut short", "another table"],
)
def test_a_wrong_gzip_file_is_refused(cli, content):
    Path("studentInfo.csv.gz").write_bytes(content)
    result = cli("download", "oulad", "--from", "studentInfo.csv.gz")
    assert result.code == 2 and "studentInfo.csv.gz" in result.err


def test_a_dataset_with_no_original_or_no_address_says_so(cli, own_port):
    assert "no original" in cli("download", "simulated", "--from", ".").err
    assert "It is bundled" in cli("download", "oulad", "--mirror", f"http://{own_port}").err


def test_the_tables_are_what_the_originals_give(shared, capsys):
    assert rebuild.main(["--check", str(shared / "data")]) == 0
    outcomes = dict(line.split(": ") for line in capsys.readouterr().out.splitlines())
    assert {name for name, outcome in outcomes.items() if outcome == "the same"} == {*COUNTS, "simulated"}
    assert set(outcomes) == {name for name in catalogue.built_in() if catalogue.state(name) == "bundled"}


def test_adult_german_and_compas_are_what_their_originals_give(capsys):
    if not (folder := os.environ.get("FAIRBENCH_ORIGINALS")):
        pytest.skip("FAIRBENCH_ORIGINALS does not name a folder with the published files")
    assert rebuild.main(["--check", folder]) == 0
    assert {f"{name}: the same" for name in ("adult", "german", "compas")} <= set(capsys.readouterr().out.splitlines())


def test_a_changed_table_is_noticed_and_rewritten(shared, tmp_path, monkeypatch, capsys):
    copy = shutil.copytree(catalogue.shipped(), tmp_path / "copy")
    monkeypatch.setattr(catalogue, "shipped", lambda: copy)
    table, original = copy / "student.csv.gz", str(shared / "data/student+performance.zip")
    good = gzip.decompress(table.read_bytes())
    table.write_bytes(changed := gzip.compress(good.replace(b"pass", b"fail", 1)))
    assert rebuild.main(["--check", original]) == 1
    assert "student: DIFFERENT" in capsys.readouterr().out and table.read_bytes() == changed
    assert rebuild.main([original]) == 0
    assert gzip.decompress(table.read_bytes()) == good


def test_a_check_that_finds_no_original_does_not_pass(tmp_path, capsys):
    (tmp_path / "bank-full.csv").write_text("age;y\n")
    with pytest.raises(SystemExit, match="2"):
        rebuild.main(["--check", str(tmp_path)])
    assert "no file there has the checksum" in capsys.readouterr().err


def test_the_tables_leave_room_in_a_wheel_of_8_mb():
    assert sum(path.stat().st_size for path in catalogue.shipped().glob("*.*")) < 6_000_000
