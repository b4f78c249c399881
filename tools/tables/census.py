"""Samples of two prediction tasks on the American Community Survey, with the Census Bureau's codes spelt out."""

import io
from collections.abc import Mapping

import pandas as pd

from tools.tables.codes import YES_NO, spans, spelt_out

ROWS = 25_000
SEED = 0

_PERSON = {
    "SEX": {1: "Male", 2: "Female"},
    # Aequitas counts the Bureau's codes from 0. Three of them would have under 60 rows each, and join a neighbour.
    "RAC1P": spans(
        {0: "White", 1: "Black", 4: "American Indian or Alaska Native", 6: "Asian or Pacific Islander"}
        | {7: "Other race", 8: "Two or more races"}
    ),
    "MAR": {1: "married", 2: "widowed", 3: "divorced", 4: "separated", 5: "never married"},
}

_INCOME = {
    "PINCP": {0: "<=50K", 1: ">50K"},
    "COW": {1: "private company", 2: "non-profit", 3: "local government", 4: "state government"}
    | {5: "federal government", 6: "self-employed", 7: "own corporation", 8: "unpaid family work"},
    # The major groups of the 2018 occupation codes.
    "OCCP": spans(
        {440: "management", 960: "business and finance", 1240: "computing", 1560: "engineering", 1980: "science"}
        | {2060: "social service", 2180: "legal", 2555: "education", 2970: "arts and media", 3550: "health care"}
        | {3655: "health support", 3960: "protective service", 4160: "food service", 4255: "cleaning and grounds"}
        | {4655: "personal care", 4965: "sales", 5940: "office support", 6130: "farming", 6950: "construction"}
        | {7640: "repair", 8990: "production", 9760: "transport", 9830: "military"}
    ),
    "POBP": spans(
        {56: "US state", 99: "US territory", 199: "Europe", 299: "Asia", 302: "Northern America", 303: "Mexico"}
        | {399: "other Latin America", 499: "Africa", 554: "Oceania or elsewhere"}
    ),
    "RELP": spans(
        {0: "householder", 1: "spouse", 4: "child", 5: "sibling", 6: "parent", 7: "grandchild", 10: "other relative"}
        | {12: "boarder or housemate", 13: "partner", 15: "other non-relative", 16: "institution"}
        | {17: "other group quarters"}
    ),
}

_ANSWER = {1: "yes", 2: "no"}
_COVERAGE = {
    "PUBCOV": YES_NO,
    **dict.fromkeys(["DEAR", "DEYE", "DREM"], _ANSWER),
    "DIS": {1: "disability", 2: "no disability"},
    "FER": {0: "not asked", **_ANSWER},
    "NATIVITY": {1: "native", 2: "foreign born"},
    "CIT": {1: "born in the US", 2: "born in a territory", 3: "born abroad to Americans", 4: "naturalised"}
    | {5: "not a citizen"},
    "ANC": {1: "single", 2: "multiple", 3: "unclassified", 4: "not reported", 8: "not reported"},
    "MIG": {1: "same house", 2: "moved from abroad", 3: "moved within the US"},
    "MIL": {0: "under 17", 1: "on active duty", 2: "veteran", 3: "training only", 4: "never served"},
    "ESR": spans({0: "under 16", 2: "employed", 3: "unemployed", 5: "armed forces", 6: "not in the labour force"}),
    "ESP": {0: "not a child at home", 1: "two parents, both working", 2: "two parents, father working"}
    | {3: "two parents, mother working", 4: "two parents, neither working", 5: "father, working"}
    | {6: "father, not working", 7: "mother, working", 8: "mother, not working"},
}


def income(originals: Mapping[str, bytes]) -> pd.DataFrame:
    return spelt_out(_sample(originals["ACSIncome.test.parquet"]), _PERSON | _INCOME)


def coverage(originals: Mapping[str, bytes]) -> pd.DataFrame:
    return spelt_out(_sample(originals["ACSPublicCoverage.test.parquet"]), _PERSON | _COVERAGE)


def _sample(content: bytes) -> pd.DataFrame:
    # A whole-number seed gives numpy's RandomState, whose stream never changes between releases.
    table = pd.read_parquet(io.BytesIO(content))
    return table.sample(min(ROWS, len(table)), random_state=SEED).astype(int)
