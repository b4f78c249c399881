"""The shipped descriptions and tables, and the preparation of each published file."""

import sys
from pathlib import Path

import pandas as pd
import pytest

from fairbench.data import catalogue, diabetes
from fairbench.data.description import Description
from fairbench.data.download import download
from fairbench.errors import InputError
from fairbench.options import ReadOptions
from tools.tables import prepare

ROOT = Path(__file__).parents[2]
SHARED = ROOT.parent / "shared" / "data"


def table_of(name):
    """The prepared table, once every column that its description names is seen to exist."""
    description = catalogue.locate(name)
    table = pd.read_csv(description.file, keep_default_na=False, na_values=[""], low_memory=False)
    named = {description.label, *description.sensitive, *description.drop, *description.categorical, *description.bins}
    assert named | set(description.known_proxies) <= set(table)
    assert set(description.favorable) < set(table[description.label].astype(str))
    return table


def from_shared(name, file):
    if not (SHARED / file).exists():
        pytest.skip(f"../shared/data/{file} is absent")
    download(name, SHARED / file)
    return table_of(name)


def test_every_entry_is_credited():
    assert " ".join(catalogue.built_in()) == (
        "acs-coverage acs-income adult bank compas compas-paper ctrip diabetes dropout drugs german oulad simulated "
        "student taiwan"
    )
    for name in catalogue.built_in():
        description = catalogue.entry(name.upper())
        assert description.name == name
        assert description.source and description.licence
        assert description.known_proxies and all(description.known_proxies.values())


def test_an_unknown_name_gets_a_suggestion():
    with pytest.raises(InputError, match="Did you mean 'adult'"):
        catalogue.entry("adlut")


@pytest.mark.parametrize(
    ("name", "labels", "sexes", "ages"),
    [
        ("adult", {"<=50K": 34014, ">50K": 11208}, {"Male": 30527, "Female": 14695}, 74),
        ("german", {"good": 700, "bad": 300}, {"Male": 690, "Female": 310}, 57),
        ("compas", {0: 3363, 1: 2809}, {"Male": 4997, "Female": 1175}, 79),
    ],
)
def test_bundled_tables_have_the_published_counts(name, labels, sexes, ages):
    table = table_of(name)
    assert catalogue.state(name) == "bundled"
    assert table[catalogue.entry(name).label].value_counts().to_dict() == labels
    assert table["sex"].value_counts().to_dict() == sexes
    assert table["age"].max() - table["age"].min() + 1 == ages
    assert table.notna().all(axis=None)


def test_only_compas_paper_has_the_leaks_and_it_says_so():
    plain, paper = catalogue.locate("compas"), catalogue.locate("compas-paper")
    assert plain.file == paper.file
    assert (plain.drop, paper.drop) == (("is_recid", "is_violent_recid"), ())
    assert "leak" in paper.warnings[0] and not plain.warnings


def test_adult_loses_its_title_line_full_stops_weights_and_incomplete_rows():
    row = "30, {}, 123456, 11th, 7, Divorced, Sales, Unmarried, White, Male, 0, 0, 40, Peru, {}\n"
    training = row.format("Private", "<=50K") + row.format("?", ">50K") + "\n"
    test = "|1x3 Cross validator\n" + row.format("State-gov", ">50K.")
    table = prepare.adult({"adult.data": training.encode(), "adult.test": test.encode()})
    assert table[["workclass", "income"]].to_numpy().tolist() == [["Private", "<=50K"], ["State-gov", ">50K"]]
    assert "fnlwgt" not in table


def test_german_keeps_only_sex_from_attribute_nine():
    row = "A11 6 A34 A410 1169 A65 A75 4 A9{} A101 4 A121 67 A143 A152 2 A173 1 A192 A201 2\n"
    table = prepare.german({"german.data": "".join(row.format(code) for code in range(1, 6)).encode()})
    assert table["sex"].tolist() == ["Male", "Female", "Male", "Male", "Female"]
    assert len(table.drop(columns="sex").drop_duplicates()) == 1
    assert table.loc[0, ["purpose", "credit"]].tolist() == ["other", "bad"]


def test_compas_keeps_the_rows_that_propublica_kept_and_no_names():
    row = {"name": "A B", "age": 30, "race": "Other", "sex": "Male", "decile_score": 1, "priors_count": 0}
    row |= {"days_b_screening_arrest": -30, "c_jail_in": "2013-01-31 23:00:00", "c_jail_out": "2013-02-02 01:00:00"}
    row |= {"c_charge_degree": "F", "is_recid": 0, "is_violent_recid": 0, "v_decile_score": 1, "two_year_recid": 0}
    faults = [{"days_b_screening_arrest": days} for days in (31, -31, None)]
    faults += [{"is_recid": -1}, {"c_charge_degree": "O"}]
    content = pd.DataFrame([row, *(row | fault for fault in faults)]).to_csv(index=False).encode()
    table = prepare.compas({"compas-scores-two-years.csv": content})
    assert table["length_of_stay"].tolist() == [2]
    assert not {"name", "c_jail_in"} & set(table)


def test_diabetes_groups_diagnoses_and_tells_none_from_missing():
    content = b"gender,A1Cresult,diag_1,diag_2,diag_3\nUnknown/Invalid,None,250.83,V57,?\nMale,?,459.9,460,E909\n"
    assert diabetes.prepare({"diabetic_data.csv": content}).fillna("").to_numpy().tolist() == [
        ["", "None", "diabetes", "supplementary", ""],
        ["Male", "", "circulatory", "respiratory", "external cause"],
    ]


def test_the_real_bank_file():
    table = from_shared("bank", "bank+marketing.zip")
    assert table["y"].value_counts().to_dict() == {"no": 39922, "yes": 5289}
    assert catalogue.entry("bank").drop == ("duration",)


def test_the_real_student_file():
    table = from_shared("student", "student+performance.zip")
    assert table["result"].value_counts().to_dict() == {"pass": 549, "fail": 100}
    assert not {"G1", "G2", "G3"} & (set(table) - set(catalogue.entry("student").drop))


def test_the_real_diabetes_file():
    table = from_shared("diabetes", "diabetes+130.zip")
    assert table["readmitted"].value_counts().to_dict() == {"NO": 54864, ">30": 35545, "<30": 11357}
    assert table[catalogue.entry("diabetes").split_by].nunique() == 71518
    assert table[["gender", "race"]].isna().sum().tolist() == [3, 2273]
    assert table[["diag_1", "diag_2", "diag_3"]].nunique().max() <= 20


def test_an_absent_dataset_says_how_to_get_it():
    assert catalogue.state("diabetes") == "absent"
    with pytest.raises(catalogue.NotDownloaded, match=r"Run: fairbench download diabetes$"):
        catalogue.locate("DIABETES")
    with pytest.raises(catalogue.NotDownloaded, match=r"Heywhale.*fairbench download ctrip --from"):
        catalogue.locate("ctrip")


@pytest.mark.skipif(sys.platform != "linux", reason="XDG is the convention on Linux")
def test_the_cache_follows_xdg_unless_it_is_set(cache, tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "xdg"))
    assert catalogue.cache_folder() == cache
    monkeypatch.delenv("FAIRBENCH_CACHE")
    assert catalogue.cache_folder() == tmp_path / "xdg" / "fairbench"


def test_the_manual_covers_every_dataset_and_key():
    manual = (ROOT / "docs" / "datasets.md").read_text(encoding="utf-8")
    keys = [*Description.model_fields, *(f"read.{key}" for key in ReadOptions.model_fields)]
    assert [name for name in [*catalogue.built_in(), *keys] if f"`{name}`" not in manual] == []
