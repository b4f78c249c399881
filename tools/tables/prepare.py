"""Turning each bundled dataset's published files into one clean table."""

import io
from collections.abc import Callable, Mapping

import pandas as pd

from tools.tables import census
from tools.tables.codes import YES_NO, spelt_out

Originals = Mapping[str, bytes]  # the published files, by name

_ADULT_COLUMNS = (
    "age workclass fnlwgt education education_num marital_status occupation relationship race sex "
    "capital_gain capital_loss hours_per_week native_country income"
)

_COMPAS_COLUMNS = (
    "age race sex decile_score priors_count days_b_screening_arrest length_of_stay c_charge_degree "
    "is_recid is_violent_recid v_decile_score two_year_recid"
)

# Each column in file order: the prefix of its codes, and what the numbers after the prefix mean. None for a number.
_GERMAN_COLUMNS: dict[str, tuple[str, dict[int, str]] | None] = {
    "checking_account": ("A1", {1: "below 0 DM", 2: "0 to 200 DM", 3: "200 DM or more", 4: "no account"}),
    "duration_months": None,
    "credit_history": (
        "A3",
        {0: "no open credits", 1: "all paid at this bank", 2: "paid so far", 3: "delayed", 4: "critical"},
    ),
    "purpose": (
        "A4",
        {0: "new car", 1: "used car", 2: "furniture", 3: "radio or television", 4: "appliances", 5: "repairs"}
        | {6: "education", 7: "vacation", 8: "retraining", 9: "business", 10: "other"},
    ),
    "credit_amount": None,
    "savings": (
        "A6",
        {1: "below 100 DM", 2: "100 to 500 DM", 3: "500 to 1000 DM", 4: "1000 DM or more", 5: "no known savings"},
    ),
    "employment": (
        "A7",
        {1: "unemployed", 2: "below 1 year", 3: "1 to 4 years", 4: "4 to 7 years", 5: "7 years or more"},
    ),
    "installment_rate": None,
    # The source mixes marital status into this code, differently for each sex, so keeping it would give sex away.
    "sex": ("A9", {1: "Male", 2: "Female", 3: "Male", 4: "Male", 5: "Female"}),
    "other_debtors": ("A10", {1: "no other debtor", 2: "co-applicant", 3: "guarantor"}),
    "residence_since": None,
    "property": ("A12", {1: "real estate", 2: "savings or insurance", 3: "car or other", 4: "no known property"}),
    "age": None,
    "other_installment_plans": ("A14", {1: "bank", 2: "stores", 3: "no other plan"}),
    "housing": ("A15", {1: "rent", 2: "own", 3: "free"}),
    "existing_credits": None,
    "job": ("A17", {1: "unskilled non-resident", 2: "unskilled resident", 3: "skilled", 4: "highly skilled"}),
    "dependents": None,
    "telephone": ("A19", {1: "no", 2: "yes"}),
    "foreign_worker": ("A20", {1: "yes", 2: "no"}),
    "credit": ("", {1: "good", 2: "bad"}),
}

_DROPOUT_CODES: dict[str, dict[int, str]] = {
    "Gender": {0: "Female", 1: "Male"},
    "Marital status": {1: "single", 2: "married", 3: "widowed", 4: "divorced", 5: "partnered", 6: "separated"},
    "Daytime/evening attendance": {0: "evening", 1: "daytime"},
    "Course": {33: "Biofuel Production", 171: "Animation and Multimedia", 8014: "Social Service (evening)"}
    | {9003: "Agronomy", 9070: "Communication Design", 9085: "Veterinary Nursing", 9119: "Informatics Engineering"}
    | {9130: "Equinculture", 9147: "Management", 9238: "Social Service", 9254: "Tourism", 9500: "Nursing"}
    | {9556: "Oral Hygiene", 9670: "Advertising and Marketing", 9773: "Journalism", 9853: "Basic Education"}
    | {9991: "Management (evening)"},
    **dict.fromkeys(["Displaced", "Educational special needs", "Debtor", "Tuition fees up to date"], YES_NO),
    **dict.fromkeys(["Scholarship holder", "International"], YES_NO),
}

# The source gives no meaning for a MARRIAGE of 0, nor for an EDUCATION of 0, 5 or 6.
_TAIWAN_CODES = {
    "SEX": {1: "Male", 2: "Female"},
    "EDUCATION": dict.fromkeys(range(7), "other") | {1: "graduate school", 2: "university", 3: "high school"},
    "MARRIAGE": {0: "other", 1: "married", 2: "single", 3: "other"},
}

_DRUGS_COLUMNS = (
    "ID Age Gender Education Country Ethnicity Nscore Escore Oscore Ascore Cscore Impulsive SS Alcohol Amphet Amyl "
    "Benzos Caff Cannabis Choc Coke Crack Ecstasy Heroin Ketamine Legalh LSD Meth Mushrooms Nicotine Semer VSA"
)

# The source gives each category a real number, which is written here as it is in the file.
_DRUGS_CODES = {
    "Age": {"-0.95197": "18-24", "-0.07854": "25-34", "0.49788": "35-44"}
    # The 111 people of 55 or more are too few for a group of their own, in a test split or in finding proxies.
    | dict.fromkeys(["1.09449", "1.82213", "2.59171"], "45 or more"),
    "Gender": {"0.48246": "Female", "-0.48246": "Male"},
    "Education": {"-2.43591": "left school before 16", "-1.73790": "left school at 16", "-1.43719": "left school at 17"}
    | {"-1.22751": "left school at 18", "-0.61113": "some college", "-0.05921": "professional diploma"}
    | {"0.45468": "university degree", "1.16365": "master's degree", "1.98437": "doctorate"},
    "Country": {"-0.09765": "Australia", "0.24923": "Canada", "-0.46841": "New Zealand", "-0.28519": "Other"}
    | {"0.21128": "Ireland", "0.96082": "UK", "-0.57009": "USA"},
    "Ethnicity": {"-0.50212": "Asian", "-1.10702": "Black", "1.90725": "Black and Asian", "0.12600": "White and Asian"}
    | {"-0.22166": "White and Black", "0.11440": "Other", "-0.31685": "White"},
    "Cannabis": {"CL0": "never used"} | {f"CL{recency}": "used" for recency in range(1, 7)},
}


def adult(originals: Originals) -> pd.DataFrame:
    columns = _ADULT_COLUMNS.split()
    parts = [
        pd.read_csv(io.BytesIO(originals[name]), names=columns, skiprows=titles, skipinitialspace=True, na_values="?")
        for name, titles in (("adult.data", 0), ("adult.test", 1))
    ]
    table = pd.concat(parts, ignore_index=True).dropna().drop(columns="fnlwgt")
    return table.assign(income=table["income"].str.removesuffix("."))


def german(originals: Originals) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(originals["german.data"]), sep=" ", names=list(_GERMAN_COLUMNS), dtype=str)
    for column, codes in _GERMAN_COLUMNS.items():
        if codes:
            prefix, meanings = codes
            table[column] = table[column].map({f"{prefix}{number}": meaning for number, meaning in meanings.items()})
    return table


def compas(originals: Originals) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(originals["compas-scores-two-years.csv"]))
    screened_in_time = table["days_b_screening_arrest"].abs() <= 30
    table = table[screened_in_time & (table["is_recid"] != -1) & (table["c_charge_degree"] != "O")]
    entered, left = (pd.to_datetime(table[column]).dt.normalize() for column in ("c_jail_in", "c_jail_out"))
    return table.assign(
        length_of_stay=(left - entered).dt.days,
        days_b_screening_arrest=table["days_b_screening_arrest"].astype(int),
        c_charge_degree=table["c_charge_degree"].map({"F": "felony", "M": "misdemeanor"}),
    )[_COMPAS_COLUMNS.split()]


def bank(originals: Originals) -> pd.DataFrame:
    return pd.read_csv(io.BytesIO(originals["bank-full.csv"]), sep=";", dtype=str, keep_default_na=False)


def student(originals: Originals) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(originals["student-por.csv"]), sep=";")
    return table.assign(result=(table["G3"] >= 10).map({True: "pass", False: "fail"})).drop(columns="G3")


def oulad(originals: Originals) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(originals["studentInfo.csv"]), dtype=str)
    codes = {
        "gender": {"F": "Female", "M": "Male"},
        "age_band": {"0-35": "under 35", "35-55": "35 to 55", "55<=": "55 or more"},
        "disability": {"N": "no disability", "Y": "disability"},
        "final_result": dict.fromkeys(["Pass", "Distinction"], "Pass or Distinction")
        | dict.fromkeys(["Fail", "Withdrawn"], "Fail or Withdrawn"),
    }
    return spelt_out(table, codes).replace({"imd_band": {"10-20": "10-20%"}})


def dropout(originals: Originals) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(originals["data.csv"]), sep=";").rename(columns=str.strip)
    outcomes = {"Graduate": "Graduate"} | dict.fromkeys(["Dropout", "Enrolled"], "Dropout or Enrolled")
    return spelt_out(table, {**_DROPOUT_CODES, "Target": outcomes}).rename(columns={"Nacionality": "Nationality"})


def taiwan(originals: Originals) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(originals["credit_default_two_headers.csv"]), header=1)
    return spelt_out(table.sort_values("ID").drop(columns="ID"), _TAIWAN_CODES)


def drugs(originals: Originals) -> pd.DataFrame:
    table = pd.read_csv(io.BytesIO(originals["drug_consumption.data"]), names=_DRUGS_COLUMNS.split(), dtype=str)
    return spelt_out(table.drop(columns="ID"), _DRUGS_CODES)


PREPARERS: dict[str, Callable[[Originals], pd.DataFrame]] = {
    "adult": adult,
    "german": german,
    "compas": compas,
    "compas-paper": compas,
    "bank": bank,
    "student": student,
    "oulad": oulad,
    "dropout": dropout,
    "taiwan": taiwan,
    "drugs": drugs,
    "acs-income": census.income,
    "acs-coverage": census.coverage,
}
