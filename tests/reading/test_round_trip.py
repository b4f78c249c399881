"""Random tables, written in random dialects, read back equal."""

import csv
import gzip
import io
import random
from datetime import datetime, timedelta

import openpyxl
import pandas as pd
import pytest

WORDS = ["Oslo", "São Paulo", "Köln", "Paris, TX", 'the "big" one', "a;b", "x|y", "None", "two\nlines", "l'été"]
NAMES = ["age", "Home city", "pay, net", "größe", "score (%)", "hired", "joined", "x1", "ratio"]
DATE_FORMATS = ["%Y-%m-%d", "%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%d %b %Y", "%B %d, %Y", "%Y-%m-%dT%H:%M:%S"]


def random_table(rng):
    draws = {
        "whole": lambda: rng.randint(-5000, 2_000_000),
        "decimal": lambda: rng.randint(-(10**6), 10**8) / 100,
        "word": lambda: rng.choice(WORDS),
        "code": lambda: f"0{rng.randint(0, 999)}",
        "date": lambda: datetime(1980, 1, 1) + timedelta(rng.randint(0, 15000)),
    }
    # The first row settles the decimal mark and the date order, as real data nearly always does somewhere.
    first = {"whole": 1_234_567, "decimal": 1234.25, "word": "Oslo", "code": "007", "date": datetime(2001, 2, 23)}
    height = rng.choice([1, 2, 5, 30, 150])
    kinds = ["whole", *rng.choices(list(draws), k=rng.randint(1, 6))]
    columns = []
    for place, kind in enumerate(kinds):
        gaps = rng.choice([0, 0.2]) if place else 0
        columns.append([first[kind], *(None if rng.random() < gaps else draws[kind]() for _ in range(height - 1))])
    rng.shuffle(columns)
    return dict(zip(rng.sample(NAMES, len(kinds)), columns, strict=True))


def random_speller(rng):
    thousands, decimal = rng.choice([("", "."), (",", "."), ("", ","), (".", ","), ("\xa0", ","), ("'", ".")])
    money, negative = rng.choice(["{}", "{}", "${}", "{} €"]), rng.choice(["-{}", "({})", "{}-"])
    date_format, absent, padding = rng.choice(DATE_FORMATS), rng.choice(["", "?", "NULL", "N/A"]), rng.choice(["", " "])

    def spell(cell):
        if isinstance(cell, int | float):
            digits = money.format(f"{abs(cell):,}".translate({ord(","): thousands, ord("."): decimal}))
            cell = negative.format(digits) if cell < 0 else digits
        elif isinstance(cell, datetime):
            cell = cell.strftime(date_format)
        return padding + (absent if cell is None else cell) + padding

    return spell


def as_text_file(rows, rng):
    stream = io.StringIO()
    dialect = {"delimiter": rng.choice(",;\t|"), "quoting": rng.choice([csv.QUOTE_MINIMAL, csv.QUOTE_ALL])}
    csv.writer(stream, lineterminator=rng.choice(["\n", "\r\n"]), **dialect).writerows(rows)
    content = stream.getvalue().encode(rng.choice(["utf-8", "utf-8-sig", "utf-16", "cp1252"]))
    return gzip.compress(content) if rng.random() < 0.2 else content


def as_workbook(rows):
    book, stream = openpyxl.Workbook(), io.BytesIO()
    for row in rows:
        book.active.append(row)
    book.save(stream)
    return stream.getvalue()


@pytest.mark.parametrize("seed", range(150))
def test_round_trip(read, seed):
    rng = random.Random(seed)
    table = random_table(rng)
    workbook = rng.random() < 0.15
    rows = [list(row) for row in zip(*table.values(), strict=True)]
    if not workbook or rng.random() < 0.5:
        spell = random_speller(rng)
        rows = [list(map(spell, row)) for row in rows]
    if rng.random() < 0.3:
        rows.insert(rng.randint(1, len(rows)), rng.choice([[], [""] * len(table)]))
    above = rng.choice([[], [], [["Staff report"]], [["Staff report", *[""] * (len(table) - 1)], []]])
    below = rng.choice([[], [], [[], ["Source: payroll"]]])
    rows = [*above, list(table), *rows, *below]
    if rng.random() < 0.2:
        rows = [[*row, ""] for row in rows]
    content = as_workbook(rows) if workbook else as_text_file(rows, rng)

    found = read(content)
    pd.testing.assert_frame_equal(found.frame, pd.DataFrame(table), check_exact=True)
    assert found.raw.shape == found.frame.shape
    pd.testing.assert_frame_equal(read(content, **found.options.model_dump()).frame, found.frame)
