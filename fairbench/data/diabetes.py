"""Preparing the table of `diabetes`, which is too large to bundle, from its published file."""

import io
from collections.abc import Mapping
from functools import cache

import pandas as pd

# The chapters of ICD-9, each under its last code.
_CHAPTERS = {
    139: "infectious",
    239: "neoplasms",
    279: "endocrine",
    289: "blood",
    319: "mental",
    389: "nervous",
    459: "circulatory",
    519: "respiratory",
    579: "digestive",
    629: "genitourinary",
    679: "pregnancy",
    709: "skin",
    739: "musculoskeletal",
    759: "congenital",
    779: "perinatal",
    799: "symptoms",
    999: "injury",
}


def prepare(originals: Mapping[str, bytes]) -> pd.DataFrame:
    # "None" means that a test was not taken, which is a finding and not a gap.
    content = io.BytesIO(originals["diabetic_data.csv"])
    table = pd.read_csv(content, dtype=object, keep_default_na=False, na_values=["?", "Unknown/Invalid"])
    for column in ("diag_1", "diag_2", "diag_3"):
        table[column] = table[column].map(_chapter, na_action="ignore")
    return table


@cache
def _chapter(code: str) -> str:
    if code.startswith(("E", "V")):
        return "external cause" if code.startswith("E") else "supplementary"
    number = int(code.partition(".")[0])
    # Every patient here has diabetes, so it is worth telling apart from the rest of its chapter.
    return "diabetes" if number == 250 else next(name for last, name in _CHAPTERS.items() if number <= last)
