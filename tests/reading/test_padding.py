"""A space after each comma is layout, and no part of a value."""

from pathlib import Path

import pandas as pd
import pytest
from examples import people
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder

import fairbench

TUTORIAL = Path(__file__).resolve().parents[2] / "docs" / "tutorial"


@pytest.mark.parametrize("separator", [", ", " , ", ";  ", " | "])
def test_a_padded_file_has_the_cells_of_the_clean_one(read, separator):
    rows = people(60)
    rows.loc[::7, ["debt", "region"]] = None
    clean = rows.to_csv(index=False)
    pd.testing.assert_frame_equal(read(clean.replace(",", separator)).raw, read(clean).raw)


def test_padding_on_a_few_cells_stays(read):
    assert read("age,sex\n30,Male\n40, Male\n50,Female\n").raw["sex"].tolist() == ["Male", " Male", "Female"]


def test_a_booster_decides_a_padded_file_as_the_clean_one():
    Path("padded.csv").write_text((TUTORIAL / "new-applicants.csv").read_text().replace(",", ", "))
    padded, clean = (
        fairbench.predict(TUTORIAL / "model.json", each, scores=True)
        for each in ("padded.csv", TUTORIAL / "new-applicants.csv")
    )
    pd.testing.assert_frame_equal(padded, clean)


@pytest.mark.parametrize("trimmed", [True, False])
def test_a_pipeline_gets_the_spelling_that_it_was_fitted_on(trimmed):
    Path("padded.csv").write_text(people().to_csv(index=False).replace(",", ", "))
    rows = pd.read_csv("padded.csv", skipinitialspace=trimmed).rename(columns=str.strip)
    label = rows.pop("decision").str.strip()
    columns = make_column_transformer((OneHotEncoder(), ["region", "sex"]), remainder="passthrough")
    model = make_pipeline(columns, LogisticRegression(max_iter=500)).fit(rows, label)
    assert fairbench.predict(model, "padded.csv")["prediction"].tolist() == model.predict(rows).tolist()
