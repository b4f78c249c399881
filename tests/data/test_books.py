"""Long tables, read in parts and batches, against the same rows held in one table."""

import gzip
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import scipy.stats
from commands.test_execution import cluster  # noqa: F401

import fairbench
from fairbench import cluster as clusters
from fairbench.audit import analyses
from fairbench.data import counts
from fairbench.data.reading import context, counting, parts, table, typed_files
from fairbench.results.statistics import fisher_test

GATES = ["impact_ratio >= 0.8", "spd <= 0.3"]
PLAIN = {"predictions": "approved", "label": "repaid", "favorable": "yes", "sensitive": "sex,race"}
SCORED = {"label": "repaid", "favorable": "yes", "sensitive": "race,age"}
JOBS = [
    PLAIN,
    PLAIN | {"sensitive": "age,sex", "min_group": "3%"},
    PLAIN | {"weights": "share", "min_group": 40, "reference": "race=White"},
    PLAIN | {"sensitive": "postcode,tenure", "label": None},
    PLAIN | {"split_by": "household"},
    PLAIN | {"counts": "household", "sensitive": "age"},
    PLAIN | {"one_hot": "zone=zone_*", "sensitive": "zone", "drop": "income", "keep": "share"},
    PLAIN | {"predictions": "grade", "label": "true_grade", "favorable": ["A", "B"]},
    SCORED | {"scores": "points", "threshold": "30%", "lower_is_better": False},
    SCORED | {"scores": "points", "threshold": "median", "weights": "share", "lower_is_better": True},
    SCORED | {"scores": "chance", "threshold": 0.5, "missing": ["", "?", "N/A"]},
    {"counts": "household", "selected": "zone_north", "sensitive": "race"},
    PLAIN | {"within": "grade", "over": "day=quarter", "sensitive": "race"},
    SCORED | {"scores": "points", "threshold": "40%", "within": "postcode", "sensitive": "sex"},
    PLAIN | {"probabilities": "minority=chance", "sensitive": "sex"},
]


def book(seed, rows=3000):
    """Rows that repeat unevenly, with the blanks and stray spellings of a real export."""
    generator = np.random.default_rng(seed)

    def draw(values, *chances):
        return generator.choice(np.array(values, dtype=object), rows, p=np.divide(chances, sum(chances)))

    age, zone = np.minimum(17 + generator.geometric(0.06, rows), 90), generator.integers(3, size=rows)
    race = draw(["White", "Black", "Asian", "Other", "Declined", None], 60, 25, 8, 0.6, 4, 2)
    merit = generator.normal(size=rows) - 0.4 * (race == "Black") - 1.5 * (age > 58) + (age == 20)
    undecided = generator.random(rows) < np.where(race == "Asian", 0.2, 0.01)
    cells = {
        "name": [f"n{row}" for row in range(rows)],
        # The commonest spelling names the group, and it has the fewest kinds of row.
        "sex": np.where(age < 24, "FEMALE", draw(["Female", "female", "Male", " male", "?"], 9, 9, 60, 5, 2)),
        "race": race,
        "age": np.where(generator.random(rows) < 0.01, np.nan, age),
        "postcode": generator.geometric(0.2, rows).clip(max=20),
        "tenure": generator.exponential(3, rows).round(3) * (generator.random(rows) < 0.7),
        "income": generator.normal(50, 9, rows).round(1),
        "share": draw([0, 0.5, 1, 7], 1, 9, 9, 1).astype(float),
        "household": generator.integers(1, 400, rows) // 8 + 1,
        "zone_north": (zone == 0).astype(int),
        "zone_south": (zone == 1).astype(int),
        "grade": np.array(list("CBA"))[np.digitize(merit, [-0.5, 0.5])],
        "true_grade": draw(list("ABC"), 1, 2, 3),
        "points": np.where(undecided, np.nan, 600 + 10 * np.round(3 * merit)),
        "chance": (1 / (1 + np.exp(-merit))).round(2),
        "day": pd.Series(pd.date_range("2024-01-01", periods=20, freq="13D"))
        .reindex(generator.integers(21, size=rows))
        .array,
        "approved": np.where(undecided, None, np.where(merit > 0, draw(["yes", "Yes"], 9, 1), "no")),
        "repaid": np.where(merit + generator.normal(size=rows) > 0, "yes", draw(["no", "N/A"], 9, 1)),
    }
    return pd.DataFrame(cells).infer_objects()


def write(rows, form, seed=0):
    """The rows in one of several forms, and what to give as the dataset."""
    folder, cuts = Path(form), np.sort(np.random.default_rng(seed).integers(1, len(rows), 3))
    folder.mkdir()
    if form == "frame":
        return rows
    if form == "one":
        rows.to_parquet(folder / "all.parquet", row_group_size=170)
        return folder / "all.parquet"
    for number, (start, end) in enumerate(zip([0, *cuts], [*cuts, len(rows)], strict=True)):
        part = rows.iloc[start:end, :: -1 if number == 2 else 1]
        if form == "csv":
            part.to_csv(folder / f"{number}.csv{'.gz' if number else ''}", index=False)
        else:
            part.to_parquet(folder / f"{number}.parquet", row_group_size=500)
    if form == "csv":
        (folder / "notes.md").write_text("Not a part.")
        return folder / "*.csv*"
    rows[:0].to_parquet(folder / "1-empty.parquet")
    (folder / "_SUCCESS").touch()
    return folder


@pytest.fixture
def short(monkeypatch):
    """From the call on, a few hundred rows make a long table."""

    def shorten():
        monkeypatch.setattr(table, "MOST_ROWS", 500)
        monkeypatch.setattr(counting, "SAMPLE_ROWS", 400)
        monkeypatch.setattr(counting, "_STRETCH_ROWS", 100)
        monkeypatch.setattr(typed_files, "_RUN_ROWS", 300)
        monkeypatch.setattr(typed_files, "_FEW_ROWS", 64)

    return shorten


def leaves(value, path=""):
    if isinstance(value, dict | list):
        for key, each in value.items() if isinstance(value, dict) else enumerate(value):
            yield from leaves(each, f"{path}/{key}")
    else:
        yield path, value


def figures(record):
    """All that a record says of every row."""
    kept = "metrics intervals significant groups rows thresholds calibration calibration_by_group weights scores"
    kept += " strata periods tables"
    found = {name: record.get(name) for name in (*kept.split(), "majority_rate", "collapsed", "classes")}
    found["verdicts"] = [(each.outcome, each.detail) for each in record.verdicts]
    about_sample = ("sampled", "no_neighbours", "wild_value")
    found["notes"] = sorted(text for text, note in record["caveats"].items() if note["code"] not in about_sample)
    return {path: value for path, value in leaves(found) if not path.endswith(("/metrics/con", "/rows/sample"))}


def assert_same(found, expected):
    wanted = {
        path: pytest.approx(value, rel=1e-7, abs=1e-9) if isinstance(value, float) else value
        for path, value in figures(expected).items()
    }
    assert figures(found) == wanted


@pytest.mark.parametrize("seed", range(len(JOBS)))
def test_figures_are_those_of_one_table(seed, short):
    rows, job = book(seed), JOBS[seed] | {"gates": GATES}
    expected = fairbench.evaluate(dataset=rows, **job)
    assert "sample" not in expected["rows"]
    short()
    forms = ("frame", "one", "csv", "parquet")
    found = [fairbench.evaluate(dataset=write(rows, forms[each % 4], seed), **job) for each in (seed, seed + 1)]
    for record in found:
        assert 300 < record["rows"]["sample"] <= 400
        assert_same(record, expected)
    assert found[0]["metrics"]["con"] == pytest.approx(found[1]["metrics"]["con"])


def test_con_is_that_of_the_stated_sample_and_passes_no_gate(short):
    rows = book(0).dropna(subset="approved")
    short()
    record = fairbench.evaluate(dataset=rows, gates=["con >= 0.1", "acc >= 0.1"], **PLAIN)
    drawn = fairbench.evaluate(dataset=rows.iloc[counting.sample_positions(len(rows))], **PLAIN)
    assert record["metrics"]["con"] == pytest.approx(drawn["metrics"]["con"], abs=0.01)
    assert [each.outcome for each in record.verdicts] == ["INCONCLUSIVE", "PASS"]
    assert "400 rows" in record.verdicts[0].detail


def test_a_folder_is_one_table_for_a_model_and_its_names_are_columns(short):
    rows = book(1).dropna(subset="approved").sort_values("race", kind="stable")
    pq.write_to_dataset(pa.Table.from_pandas(rows, preserve_index=False), "book", ["race"])
    flags = {"label": "repaid", "favorable": "yes", "sensitive": "race"}

    def model(rows):
        return np.where(rows.income + 3 * (rows.race == "White") > 50, "yes", "no")

    expected = [fairbench.evaluate(model, rows, **flags), fairbench.evaluate(dataset=rows, **PLAIN)]
    short()
    assert_same(fairbench.evaluate(model, "book", **flags), expected[0])
    assert_same(fairbench.evaluate(dataset="book/race=*/*.parquet", **PLAIN), expected[1])


def test_limits_apply_to_what_is_held(short, monkeypatch):
    rows = book(2)
    expected, folder = fairbench.evaluate(dataset=rows, **PLAIN), write(rows, "parquet")
    short()
    for module in (context, counting, counts):
        monkeypatch.setattr(module, "MAX_CELLS", 8_500)
    assert_same(fairbench.evaluate(dataset=folder, **PLAIN), expected)
    assert_same(fairbench.evaluate(dataset=rows, **PLAIN), expected)
    with pytest.raises(fairbench.InputError, match="At most 472 of its rows would fit"):
        fairbench.explain(lambda rows: rows.income > 50, folder, sensitive="sex")
    with pytest.raises(fairbench.InputError, match=r"at most 1,700 would fit\. Round"):
        fairbench.evaluate(dataset=folder, weights="tenure", **PLAIN)
    with pytest.raises(fairbench.InputError, match="3,000 people, and at most 1,700 would fit"):
        fairbench.evaluate(dataset=folder, split_by="zone_north", **PLAIN)


@pytest.mark.parametrize("name", ["long.csv", "long.csv.gz"])
def test_a_csv_file_over_the_limit_is_read_in_blocks_by_the_same_rules(name, short, monkeypatch):
    rows = book(3).assign(remark='two\nlines; and a "quote"')
    text = "Loan book\n\n" + rows.to_csv(index=False, sep=";", decimal=",") + "\nSource: the ledger\n"
    Path(name).write_bytes(gzip.compress(text.encode()) if name.endswith("gz") else text.encode())
    expected = fairbench.evaluate(dataset=name, **JOBS[10])
    short()
    monkeypatch.setattr(context, "MAX_BYTES", 100_000)
    monkeypatch.setattr(parts, "_BLOCK_BYTES", 70_000)
    assert_same(fairbench.evaluate(dataset=name, **JOBS[10]), expected)


def cut_short(path):
    path.write_bytes(path.read_bytes()[:-40])


def scramble(path):
    start = pq.read_metadata(path).row_group(0).column(list(book(0, 9)).index("approved")).data_page_offset
    content = bytearray(path.read_bytes())
    content[start : start + 30] = b"\xff" * 30
    path.write_bytes(content)


def lose(path):
    path.unlink()
    path.symlink_to("gone.parquet")


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (cut_short, "damaged"),
        (scramble, "damaged"),
        (lose, "no such file"),
        (lambda path: path.write_bytes(b""), "empty"),
        (lambda path: pd.read_parquet(path).drop(columns="sex").to_parquet(path), "differs .* in 'sex'"),
        (lambda path: pd.read_parquet(path).drop(columns="income").to_parquet(path), "differs .* in 'income'"),
        (lambda path: pd.read_parquet(path).assign(more=1).to_parquet(path), "differs .* in 'more'"),
        (lambda path: pd.read_parquet(path).to_csv(path, index=False), "differs .* in 'CSV'"),
    ],
)
@pytest.mark.parametrize("command", [fairbench.evaluate, fairbench.explain])
def test_a_bad_part_is_an_error_that_names_it(command, spoil, words, short):
    folder = write(book(4), "parquet")
    spoil(folder / "3.parquet")
    short()
    with pytest.raises(fairbench.InputError, match=rf"3\.parquet.*{words}"):
        command(dataset=folder, **PLAIN)


def test_parts_may_store_a_column_in_different_types(short):
    rows = book(5).dropna(subset=["approved", "age"]).assign(approved=lambda rows: (rows.approved != "no") * 1)
    job = {"predictions": "approved", "sensitive": "age"}
    expected = fairbench.evaluate(dataset=rows, **job)
    Path("book").mkdir()
    for number, kind in enumerate(["int8", "float32", "str"]):
        rows[number::3].astype({"age": int}).astype({"age": kind, "approved": kind}).to_parquet(f"book/{number}")
    short()
    assert_same(fairbench.evaluate(dataset="book", **job), expected)


def test_a_bad_cell_is_named_by_its_row(short):
    rows = book(6).astype({"points": "str"})
    rows.loc[2717, "points"] = "high"
    short()
    with pytest.raises(fairbench.InputError, match=r"Row 2718, column 'points'"):
        fairbench.evaluate(dataset=write(rows, "parquet"), **JOBS[8])


@pytest.mark.parametrize("column", ["sample_weight", "customer_id"])
def test_an_unread_column_still_keeps_a_guess_from_passing(column, short, monkeypatch):
    person = np.arange(3000) % 1000
    rows = pd.DataFrame({"sex": np.array(["F", "M"])[person % 2], "hired": person // 2 % 2, column: person})
    job = {"dataset": write(rows, "parquet"), "predictions": "hired", "sensitive": "sex", "gates": GATES[0]}
    short()
    assert fairbench.evaluate(**job).passed
    monkeypatch.setattr(counting, "MAX_CELLS", 2_000)
    (verdict,) = fairbench.evaluate(**job).verdicts
    assert verdict.outcome == "INCONCLUSIVE"
    assert f"--keep {column!r}" in verdict.detail
    assert fairbench.evaluate(keep=column, **job).passed


def test_an_analysis_that_does_not_take_counts_gets_a_row_for_each_person(short, monkeypatch):
    seen, rows = [], book(7)
    added = analyses.Analysis("rows", lambda case, fields: seen.append(len(case.decisions)))
    analyses.ANALYSES.append(added)
    short()
    try:
        fairbench.evaluate(dataset=rows, **PLAIN)
    finally:
        analyses.ANALYSES.remove(added)
    assert seen == [rows.approved.count()]


def test_a_billion_counted_people_need_no_rows():
    rows = pd.DataFrame({"sex": ["F", "M"], "all": [10**9, 10**9], "hired": [4 * 10**8, 5 * 10**8]})
    record = fairbench.evaluate(dataset=rows, counts="all", selected="hired", sensitive="sex")
    assert record["metrics"]["impact_ratio"] == 0.8
    low, high = record["groups"][0]["groups"][1]["intervals"]["rate"]
    assert high - low == pytest.approx(2 * 1.96 * math.sqrt(0.25 / 10**9), rel=1e-3)


@pytest.mark.parametrize("sizes", [(40, 900_000), (3_000, 5_000), (400_000, 600_000)])
@pytest.mark.parametrize("rate", [0.001, 0.4])
def test_fishers_test_loses_nothing_by_leaving_out_the_far_tails(sizes, rate):
    for errors in (0, 2, 6, 20, 60):
        own = min(sizes[0], round(sizes[0] * rate + errors * math.sqrt(sizes[0] * rate)))
        other = round(sizes[1] * rate)
        expected = scipy.stats.fisher_exact([[own, sizes[0] - own], [other, sizes[1] - other]]).pvalue
        assert fisher_test(own, sizes[0], other, sizes[1]) == pytest.approx(expected, rel=1e-5, abs=1e-300)


def test_untidy_names_and_a_table_with_no_other_column(short):
    rows = book(9)[["sex", "race", "approved", "repaid"]]
    expected = fairbench.evaluate(dataset=rows, **PLAIN)
    untidy = pa.Table.from_pandas(rows).rename_columns(["\ufeffsex ", "race", "Approved", "repaid"])
    pq.write_table(untidy, "untidy.parquet", column_encoding="DELTA_BYTE_ARRAY", use_dictionary=False)
    pq.write_table(untidy.append_column("race", untidy["repaid"]), "twice.parquet")
    short()
    assert fairbench.evaluate(dataset="untidy.parquet", **PLAIN)["groups"] == expected["groups"]
    with pytest.raises(fairbench.InputError, match="Duplicate header"):
        fairbench.evaluate(dataset="twice.parquet", **PLAIN)


def test_a_model_that_was_trained_on_a_pattern_finds_its_rows_again():
    pattern = write(book(10, 300)[["sex", "income", "true_grade"]], "csv")
    (trained,) = fairbench.train("bl", pattern, label="true_grade", sensitive="sex", model="gbdt", runs=1)
    assert trained["dataset"] == "csv"
    assert fairbench.evaluate(trained["model_file"])["metrics"]["acc"] == trained["metrics"]["acc"]


def test_a_cluster_gives_the_same_figures_though_a_worker_dies(cli, cluster, short, monkeypatch):  # noqa: F811
    folder = write(book(8), "parquet").absolute()
    short()
    expected, join = fairbench.evaluate(dataset=folder, **PLAIN), parts.Part.join
    doomed = cluster.workers(2)

    def kill_then_join(*given):
        doomed[0].kill()
        return join(*given)

    monkeypatch.setattr(parts.Part, "join", kill_then_join)
    found = fairbench.evaluate(dataset=folder, scheduler=cluster.address, **PLAIN)
    assert figures(found) == figures(expected)
    assert found["metrics"]["con"] == expected["metrics"]["con"]

    doomed.reverse()
    monkeypatch.setattr(clusters, "WORKER_SECONDS", 0.5)
    monkeypatch.setattr(clusters, "ANSWER_SECONDS", 3)  # for a part that was read, and then lost with its worker
    flags = ("--predictions", "approved", "--sensitive", "sex", "--scheduler", cluster.address)
    result = cli("evaluate", "--dataset", folder, *flags)
    assert (result.code, result.out) == (2, "")
    assert "did not read every part" in result.err
    assert "applies only to evaluate" in cli("explain", "--dataset", folder, *flags).err
