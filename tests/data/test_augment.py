import itertools
from pathlib import Path

import numpy as np
import pandas as pd
from commands.checks import refused
from examples import people

from fairbench.data.loading import load_dataset
from fairbench.data.sources import open_source
from fairbench.proxies import augmented

AUGMENT = ("augment", "--dataset", "table.csv", "--to", "out.csv")


def test_it_equals_brute_force_across_chunks(cli, monkeypatch):
    monkeypatch.setattr(augmented, "_ROWS_A_CHUNK", 77)
    rows = people(60)
    rows.to_csv("table.csv", index=False)
    assert cli(*AUGMENT, "--sensitive", "age,sex").code == 0
    expected = [
        row | {"sex": sex, "age": age, "source_row": number}
        for number, row in enumerate(rows.to_dict("records"), start=1)
        for sex, age in itertools.product(["Female", "Male"], range(rows.age.min(), rows.age.max() + 1))
    ]
    pd.testing.assert_frame_equal(pd.read_csv("out.csv"), pd.DataFrame(expected))


def test_a_large_table_needs_a_flag_and_streams(cli):
    refused(cli("augment", "--dataset", "adult", "--to", "out.csv"), "33,464,280", "--allow-large")
    assert not Path("out.csv").exists()
    chunks = augmented.augmented_rows(load_dataset(open_source("adult"), "rows"), None, False, 0, True)
    assert len(next(chunks)) == 100_000


def test_the_flag_lifts_the_limit(cli, monkeypatch):
    monkeypatch.setattr(augmented, "MOST_ROWS_UNASKED", 39)
    people(20).to_csv("table.csv", index=False)
    refused(cli(*AUGMENT, "--sensitive", "sex"), "40 rows")
    assert cli(*AUGMENT, "--sensitive", "sex", "--allow-large").code == 0


def test_a_continuous_attribute_is_drawn(cli):
    rows = people(50)
    rows.to_csv("table.csv", index=False)
    refused(cli(*AUGMENT, "--sensitive", "income"), "--counterparts")
    drawn = []
    for seed in (0, 0, 1):
        cli(*AUGMENT, "--sensitive", "income", "--counterparts", 4, "--seed", seed)
        drawn.append(pd.read_csv("out.csv"))
    assert drawn[0].equals(drawn[1])
    assert not drawn[0].equals(drawn[2])
    assert drawn[0].income.between(rows.income.min(), rows.income.max()).all()
    assert drawn[0].debt.tolist() == np.repeat(rows.debt, 4).tolist()


def test_linked_columns_move_only_when_asked(cli):
    Path("table.csv").write_text("sex,title,pay\nM,Mr,1\nF,Ms,2\nF,Dr,2\nM,Mr,1\n")
    Path("table.toml").write_text(
        'file = "table.csv"\nsensitive = "sex"\n'
        'links = [{attribute = "sex", column = "title", values = {M = "Mr", F = "Ms"}}]'
    )
    for flags, titles in [((), "Mr Mr Ms Ms Dr Dr Mr Mr"), (("--linked",), "Ms Mr Ms Mr Dr Dr Ms Mr")]:
        cli("augment", "--dataset", "table.toml", "--to", "out.csv.gz", *flags)
        written = pd.read_csv("out.csv.gz")
        assert (written.sex.tolist(), written.title.tolist()) == (["F", "M"] * 4, titles.split())
