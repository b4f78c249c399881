"""A stored record is trusted only if an audit could have written it, in that place."""

import json
import shutil
from pathlib import Path

import pytest

from fairbench.errors import InputError
from fairbench.results.records import complete
from fairbench.results.store import read_folder, read_run, slot, write_run

RELEASED = json.loads((Path(__file__).parents[1] / "commands" / "formats" / "seed-0.json").read_text())


def place(seed=0, key=RELEASED["key"]):
    return slot(RELEASED["dataset"], RELEASED["model"], RELEASED["method"], key, seed)


@pytest.fixture
def store(tmp_path):
    write_run(tmp_path / place(), complete(RELEASED), b"")
    assert read_run(tmp_path / place()).metrics["acc"] == RELEASED["metrics"]["acc"]
    return tmp_path


def assert_damaged(store, place, cause):
    assert read_run(store / place) is None
    with pytest.raises(InputError, match=f"is damaged .*{cause}"):
        read_folder(store, skip_damaged=False)


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (["metrics", "acc"], 17, "from 0 to 1"),
        (["metrics", "spd"], -0.1, "from 0 to 1"),
        (["metrics", "acc"], 0.9876, "must equal acc"),
        (["metrics", "fta"], 0.9876, "must equal fta"),
        (["metrics", "fbr"], 0.9876, "must equal 1"),
        (["corners", "fta"], 0.9876, "must equal fta"),
        (["metrics", "impact_ratio"], 0.9876, "worst attribute"),
        (["metrics"], {}, "no figures"),
        (["audit", "fta_upper"], 0.01, "bounds"),
        (["majority_rate"], 2, "from 0 to 1"),
        (["groups", 0, "groups", 0, "selected"], 10**6, "more rows selected"),
        (["groups", 0, "groups", 0, "rate"], 0.9876, "its counts"),
        (["groups", 0, "groups", 0, "rate"], "high", "from 0 to 1"),
        (["groups", 0, "groups"], None, "incomplete"),
    ],
)
def test_impossible_figures_are_damage(store, keys, value, cause):
    holder = changed = json.loads(json.dumps(RELEASED))
    for key in keys[:-1]:
        holder = holder[key]
    holder[keys[-1]] = value
    (store / place()).write_text(json.dumps(changed))
    assert_damaged(store, place(), cause)
    assert read_folder(store, skip_damaged=True) == []


@pytest.mark.parametrize(("other", "cause"), [(place(seed=1), "seed 0"), (place(key="0" * 20), "with the key")])
def test_a_record_in_another_runs_place_is_damage(store, other, cause):
    (store / other).parent.mkdir(exist_ok=True)
    shutil.copy(store / place(), store / other)
    assert_damaged(store, other, cause)


@pytest.mark.parametrize("content", ['{"learner": {}, "version": [3, 0]}', "tree\nversion=v4", '{"format": 3}', ""])
@pytest.mark.parametrize("name", ["model.json", "seed-1.json"])
def test_a_users_own_file_is_never_called_damaged(tmp_path, name, content):
    (tmp_path / name).write_text(content)
    with pytest.raises(InputError, match="not a fairbench record") as caught:
        read_folder(tmp_path / name, skip_damaged=False)
    assert "delete" not in str(caught.value).lower()
