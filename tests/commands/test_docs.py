import re
from pathlib import Path

import pytest
import typer.main
from examples import PEOPLE, people

import fairbench
from fairbench.bench.recipe import Recipe
from fairbench.cli.commands import make_app

DOCS = Path(__file__).resolve().parents[2] / "docs"


def page(name):
    return (DOCS / name).read_text(encoding="utf-8")


def test_the_python_example_runs(capsys):
    people().to_csv("loans.csv", index=False)
    names = {}
    exec(re.search(r"```python\n(.*?)```", page("python.md"), re.DOTALL)[1], names)
    assert names["result"].passed
    assert "unaware" in capsys.readouterr().out
    assert Path("report.md").is_file()


def test_the_recipe_example_has_a_plan(cli):
    people().to_csv("loans.csv", index=False)
    Path("fairbench.toml").write_text(re.search(r"```toml\n(.*?)```", page("recipes.md"), re.DOTALL)[1])
    assert {row["dataset"] for row in cli("compare", "--dry-run", "--json").records} == {"german", "loans"}


def test_every_flag_key_field_and_name_is_documented(record):
    for name, command in typer.main.get_command(make_app()).commands.items():
        assert f"## {name}\n" in page("commands.md")
        flags = [flag for each in command.params for flag in each.opts if flag.startswith("--")]
        text = page("commands.md") + (page("explain.md") if name == "explain" else "")
        assert [flag for flag in flags if not re.search(f"{flag}(?![\\w-])", text)] == []
    for name, words in {
        "recipes.md": Recipe.model_fields,
        "records.md": record,
        "python.md": fairbench.__all__,
    }.items():
        assert [word for word in words if not re.search(f"`{word}\\b", page(name))] == []


def test_the_api_prints_nothing_and_raises_input_errors(capsys):
    (record,) = fairbench.train("bl", people(), **PEOPLE, epochs=2)
    model = fairbench.load(record["model_file"])
    assert any("training rows" in warning for warning in fairbench.evaluate(model, people())["warnings"])
    assert not any("training rows" in warning for warning in fairbench.evaluate(model, people(seed=1))["warnings"])
    with pytest.raises(fairbench.InputError, match="DataFrame"):
        fairbench.evaluate(model)
    with pytest.raises(fairbench.InputError, match="Did you mean 'epochs'"):
        fairbench.train("bl", people(), **PEOPLE, epoch=2)
    with pytest.raises(fairbench.Declined, match="gradients"):
        fairbench.train("sensr", people(), **PEOPLE, model="gbdt")
    assert capsys.readouterr().out == ""
