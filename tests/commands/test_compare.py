import json
import shutil
from pathlib import Path
from xml.etree import ElementTree

import ctrip_files
import pytest
from commands.checks import edit_record, process, refused
from examples import people

from fairbench.bench import fitting, recipe
from fairbench.data.loading import load_dataset
from fairbench.data.sources import Source, open_source

PEOPLE = 'datasets = [{dataset = "people.csv", label = "decision", sensitive = ["sex", "age"]}]\n'
BRIEF = "\n[training]\nepochs = 2\n"


def written(text, name="recipe.toml"):
    Path(name).write_text(text)
    return name


def test_bare_compare_says_which_recipe_it_uses(cli, table):
    quick = cli("compare", "--dry-run", "--json")
    assert "'quick'" in quick.err
    assert {row["dataset"] for row in quick.records} == {"german"}
    written(PEOPLE + 'methods = "bl"\nruns = 2' + BRIEF, "fairbench.toml")
    local = cli("compare", "--json")
    assert "Using ./fairbench.toml" in local.err
    assert [(each["dataset"], each["seed"]) for each in local.records] == [("people", 0), ("people", 1)]


def test_with_a_dataset_no_recipe_is_read(cli, table):
    written("not TOML", "fairbench.toml")
    plan = cli("compare", "--dataset", "german,compas", "--method", "bl", "--dry-run", "--json").records
    assert [(row["dataset"], row["missing"]) for row in plan] == [("german", 10), ("compas", 10)]


def test_flags_override_the_recipe(cli, table):
    name = written(
        PEOPLE + 'sensitive = "each"\nmethods = ["bl", "sf", "lfr"]\nruns = 5\n'
        "[training]\nepochs = 50\nbatch_size = 64\nhidden = [4]\n[search.sf]\nmultiplier_rate = [1, 2]"
    )
    flags = ("--method", "bl,sf", "--model", "lr", "--seed", 7, "--epochs", 2, "--sensitive", "region")
    baseline, siamese = cli("compare", name, *flags, "--set", "sf.multiplier_rate=0.25", "--json").records
    assert (baseline["method"], baseline["model"], baseline["seed"]) == ("bl", "lr", 7)
    assert (siamese["training"]["epochs"], siamese["training"]["batch_size"]) == (2, 64)
    assert (siamese["sensitive"], siamese["options"]["multiplier_rate"], siamese["search"]) == (["region"], 0.25, None)


@pytest.mark.parametrize("name", recipe.shipped())
def test_every_shipped_recipe_has_a_plan_and_a_dry_run_writes_nothing(cli, name, tmp_path):
    result = cli("compare", name, "--dry-run")
    assert not list(tmp_path.iterdir())
    if name == "table4":
        refused(result, "Heywhale")
        return
    assert result.code == 0
    assert ("Skipping table4" in result.err) == (name == "paper")
    assert "Nothing was trained" in result.out
    assert max(map(len, result.out.splitlines())) <= 80


def test_a_slow_model_can_have_fewer_seeds(cli, table):
    name = written(PEOPLE + 'methods = "bl"\nmodels = ["lr", "gbdt"]\nruns = 4\nmost_runs = { GBDT = 2 }')
    for flags, missing in [((), [4, 2]), (("--runs", 3), [3, 3])]:
        assert [row["missing"] for row in cli("compare", name, *flags, "--dry-run", "--json").records] == missing


def test_a_dry_run_counts_what_is_stored(cli, table, record):
    (row,) = cli("compare", *table, "--method", "bl", "--runs", 4, "--dry-run", "--json").records
    assert (row["stored"], row["missing"]) == (1, 3)


def test_table4_on_generated_files(cli):
    ctrip_files.write_competition(Path("ctrip-files"), rows=120)
    assert cli("download", "ctrip", "--from", "ctrip-files").code == 0
    records = cli("compare", "table4", "--epochs", 2, "--runs", 1, "--proof-budget", 10, "--json").records
    assert [(each["model"], each["method"]) for each in records] == [
        (model, method) for model in ("fcnn3", "fcnn5") for method in ("bl", "sf_3")
    ]
    for each in records:
        assert (each["sensitive"], len(each["classes"]), each["audit"]["kind"]) == (ctrip_files.HABITS, 4, "bounded")


def test_a_search_has_one_budget_and_sees_only_validation_rows(cli, table, monkeypatch):
    scored, fitted_case = [], fitting.fitted_case

    def watched(model, rows, *others, **keywords):
        scored.append((model.provenance.seed, rows.positions.tolist()))
        return fitted_case(model, rows, *others, **keywords)

    monkeypatch.setattr(fitting, "fitted_case", watched)
    name = written(
        PEOPLE + 'methods = ["bl", "sf", "sf_3"]\nruns = 2' + BRIEF + '[selection]\nmetric = "fta"\n'
        "[search.sf]\nmultiplier_rate = [0, 1, 10, 100]\n[search.sf_3]\nmultiplier_rate = [0, 100]"
    )
    result = cli("compare", name, "--json")
    assert "2 of its 4 candidates" in result.err
    assert [each["search"] and len(each["search"]["trials"]) for each in result.records] == [None, None, 2, 2, 2, 2]
    for each in result.records[2:]:
        best = max(each["search"]["trials"], key=lambda trial: (not trial["collapsed"], trial["value"]))
        assert each["options"] == best["options"]
    dataset = load_dataset(open_source("people.csv", label="decision"))
    assert len(scored) == 10  # each of 8 trials, and BL's 2 runs
    assert all(rows == dataset.split(seed).validation.tolist() for seed, rows in scored)
    assert cli("compare", name, "--json").records == result.records
    assert len(scored) == 10


def test_gates_set_the_exit_code_and_reach_ci(cli, table):
    compare = ("compare", *table, "--method", "bl,unaware", "--runs", 2, "--junit", "ci/j.xml", "--summary", "ci/s.md")
    assert cli(*compare, "--gate", "unaware.fta == 1").code == 0
    failed = cli(*compare, "--gate", "unaware.fta == 1", "--gate", "bl.fta > unaware.fta", "--json")
    assert (failed.code, len(json.loads(failed.out))) == (1, 4)
    assert "FAIL bl.fta > unaware.fta" in failed.err
    assert len(ElementTree.parse("ci/j.xml").findall(".//failure")) == 1
    assert Path("ci/s.md").read_text().count("| ACC") == 2


def test_an_included_recipes_gate_applies_to_its_own_grid(cli, table):
    Path("parts").mkdir()
    people(seed=1).to_csv("parts/people.csv", index=False)
    written(PEOPLE + 'methods = "unaware"\nruns = 1\ngates = "unaware.fta == 1"' + BRIEF, "parts/one.toml")
    result = cli("compare", written(PEOPLE + 'include = "parts/one.toml"\nmethods = "bl"\nruns = 1' + BRIEF), "--json")
    assert len({each["context"] for each in result.records}) == 2
    assert result.err.count("PASS") == 1


@pytest.mark.parametrize(
    ("flags", "word"),
    [
        (("--gate", "sf.acc >= 0.5"), "'sf'"),
        (("--gate", "bl.speed >= 0.5"), "speed"),
        (("--gate", "len('x') > 0"), "gate"),
        (("--baseline", "absent"), "absent"),
        (("--baseline", "results"), "themselves"),
        (("--primary", "speed"), "'speed'"),
        (("--dataset", "german"), "Dataset 'german': Unknown column 'decision'"),
        (("--model", ""), "--model is empty"),
        (("--method", "sf", "--set", "multiplier_rate=1"), "METHOD.multiplier_rate"),
        (("--format", "png"), "--to"),
    ],
)
def test_bad_flags_are_refused_before_training(cli, table, trained, flags, word):
    refused(cli("compare", *table, "--method", "bl", *flags), word)
    assert not trained


def test_jobs_and_a_scheduler_are_refused_together(cli, table, trained, own_port):
    refused(cli("compare", *table, "--method", "bl", "--jobs", 2, "--scheduler", f"tcp://{own_port}"), "not both")
    assert not trained


def test_a_baseline_needs_size_and_evidence(cli, table):
    compare = ("compare", *table, "--method", "bl", "--runs", 6)
    records = cli(*compare, "--results", "baseline", "--json").records
    assert cli(*compare, "--baseline", "baseline").code == 0
    refused(cli(*compare, "--baseline", "baseline", "--runs", 3), "--runs 6")
    for each in records:
        # Up to two rows in a hundred go from false fair to true fair, so that the record still adds up.
        moved = min(0.02, each["metrics"]["ffr"])
        gains = {"acc": moved, "tfr": moved, "ffr": -moved}
        better = each["metrics"] | {name: each["metrics"][name] + gain for name, gain in gains.items()}
        audit = each["audit"] | {"tfr_lower": better["tfr"], "tfr_upper": better["tfr"]}
        edit_record(Path(each["model_file"]).with_suffix(".json"), metrics=better, audit=audit, corners={})
    assert cli(*compare, "--baseline", "baseline").code == 1
    assert cli(*compare, "--baseline", "baseline", "--tolerance", 0.03).code == 0


def test_a_diverged_run_is_exit_3_and_is_tried_again(cli, table, trained):
    for attempts in (1, 2):
        result = cli("train", "--method", "bl", *table, "--learning-rate", 1e30, "--json")
        (record,) = json.loads(result.out)
        assert (result.code, record["status"], record["model_file"]) == (3, "failed", None)
        assert "diverged" in result.err
        assert len(trained) == attempts


def test_one_failed_cell_does_not_stop_the_rest(cli, table, monkeypatch):
    fit = fitting._fit

    def failing(cell, candidate, task):
        return 1 / 0 if candidate.method.name == "sf" and 1 in task.seeds else fit(cell, candidate, task)

    monkeypatch.setattr(fitting, "_fit", failing)
    result = cli("compare", *table, "--method", "sf,bl", "--runs", 2, "--gate", "sf.acc >= 0", "--json")
    assert [each["status"] for each in json.loads(result.out)] == ["ok", "failed", "ok", "ok"]
    assert result.code == 3
    assert "ZeroDivisionError" in result.err
    assert "Traceback" not in result.err


def test_a_method_that_declines_is_no_failure(cli, table):
    result = cli("compare", *table, "--method", "bl,sensr", "--model", "gbdt", "--runs", 1)
    assert result.code == 0
    assert "1 model to train" in result.err
    assert "gradients" in result.out


@pytest.mark.parametrize(
    ("text", "key"),
    [
        ('dataset = "german"', "'dataset'"),
        ('title = "nothing"', "'datasets'"),
        ("datasets = [3]", "'datasets'"),
        ('datasets = "absent.csv"', "'datasets'"),
        ('datasets = [{dataset = "german", lable = "x"}]', "key 'datasets': Unknown key 'lable'. Did you mean 'label'"),
        ('datasets = [{dataset = "german", proof_budget = 0}]', "'datasets.proof_budget'"),
        ('include = "recipe.toml"', "'include'"),
        ('include = "absent.toml"', "'include'"),
        ('include = "quick"\nruns = 2', "'runs'"),
        ("format = 2", "'format'"),
        ("datasets = [", "not valid TOML"),
        ('```toml\ndatasets = "german"\n```', "Markdown"),
        ("runs =\u00a03", "non-breaking"),
        ("datasets = “german”", "curly"),
        (r'datasets = "C:\Users\loans.csv"', "single quotes"),
        ('datasets = "german"\nruns = "3"', "without quotes"),
        *[
            (PEOPLE + line, key)
            for line, key in [
                ("runs = 0", "'runs'"),
                ('runs = "ten"', "'runs'"),
                ("runs = 2\nseeds = [1]", "'seeds'"),
                ("seeds = [-1]", "'seeds'"),
                ("methods = []", "'methods'"),
                ('methods = ["bl", "fs"]', "'methods'"),
                ('models = ["forest"]', "'models'"),
                ('sensitive = ["race"]', "'sensitive'"),
                ('gates = ["sf.acc >>= 1"]', "'gates'"),
                ("[training]\nepoch = 2", "key 'training': Unknown key 'epoch'"),
                ("[training]\nepochs = true", "'training.epochs'"),
                ("[hidden]\nforest = [2]", "'hidden.forest': Unknown model"),
                ("[most_runs]\nforest = 2", "'most_runs.forest': Unknown model"),
                ("[options.sf]\nspeed = 1", "'options.sf'"),
                ("[options.cda]\n", "'options.cda'"),
                ("[search.sf]\nmultiplier_rate = []", "'search.sf.multiplier_rate'"),
                ("[search.sf]\nmultiplier_rate = [1, -1]", "'search.sf.multiplier_rate'"),
                ('[selection]\nmetric = "speed"', "'selection.metric'"),
                ('[report]\nprimary = "speed"', "'report.primary'"),
            ]
        ],
    ],
)
def test_a_malformed_recipe_names_the_key(cli, table, text, key):
    refused(cli("compare", written(text)), "recipe.toml", key)
    assert not Path("results").exists()


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "cp1252"])
def test_a_recipe_saved_on_windows(cli, table, encoding):
    Path("recipe.toml").write_text(PEOPLE + 'title = "Café"\nmethods = "bl, sf"', encoding, newline="\r\n")
    assert [row["method"] for row in cli("compare", "recipe.toml", "--dry-run", "--json").records] == ["bl", "sf"]


@pytest.mark.parametrize(
    "size", ["runs = 10_000_000_000", f"[search.sf]\nmultiplier_rate = {[*range(200)]}\nlipschitz = {[*range(1, 200)]}"]
)
def test_a_huge_grid_is_refused_before_any_table_is_read(cli, table, monkeypatch, size):
    monkeypatch.delattr(Source, "read")
    refused(cli("compare", written(PEOPLE + size)), "100,000")


@pytest.mark.skipif(not shutil.which("bash"), reason="needs bash")
def test_the_shell_sweep(cli, table):
    written('file = "people.csv"\nlabel = "decision"\nsensitive = "sex"', "people.toml")
    script = recipe.find_recipe("quick").with_name("sweep.sh")
    # Bash gives the commands, and they run here, which spares five imports of torch.
    listing = 'fairbench() { echo "$@" >> commands; }; source "$0" people.toml 1 swept'
    assert process("bash", "-c", listing, script).returncode == 0
    results = [cli(*line.split()) for line in Path("commands").read_text().splitlines()]
    assert {result.code for result in results} == {0}
    assert "multiplier_rate" in results[-1].out
    assert len(list(Path("swept").rglob("seed-0.json"))) == 4
