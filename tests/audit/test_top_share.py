"""--threshold P%, against selecting people one by one."""

import numpy as np
import pandas as pd
import pytest
from examples import people

import fairbench
from fairbench.models.top_share import top_share

FLAGS = {"label": "decision", "sensitive": "sex"}
GATE = "impact_ratio >= 0.8"


def one_by_one(scores, weights, percent):
    """Who is selected, and how many tie with the last one if some of those were not needed."""
    order, filled = sorted(np.flatnonzero(weights), key=lambda row: -scores[row]), 0
    while filled * 100 < percent * weights.sum():
        last = order.pop(0)
        filled += weights[last]
    tied = sum(scores[weights > 0] == scores[last]) if order and scores[order[0]] == scores[last] else 0
    return scores >= scores[last], tied


def model(rows):
    return 1 / (1 + np.exp((rows.income - 50) / 9 + rows.debt / 50 - (rows.sex == "Female")))


def approving(rows):
    return 1 - model(rows)


def test_the_cut_is_that_of_selecting_one_by_one():
    generator = np.random.default_rng(0)
    for trial in range(300):
        rows, percent = generator.integers(5, 60), generator.integers(1, 100)
        scores = generator.integers(0, generator.integers(1, 90), rows)
        weights = np.append(generator.integers(0, 5, rows - 1), 1) if trial % 2 else np.ones(rows, dtype=int)
        found, (selected, tied) = top_share(f"{percent}%", scores, weights * 0.1), one_by_one(scores, weights, percent)
        assert ((scores >= found.lowest) == selected).all()
        assert trial % 2 or found.fields["tied"] == tied
        for note in found.notes:
            if note.alternative:
                without = top_share(note.alternative["threshold"], scores, weights * 0.1)
                assert without.lowest == scores[(scores > found.lowest) & (weights > 0)].min()
                assert not without.notes


@pytest.mark.parametrize("sign", [1, -1])
def test_a_column_is_cut_by_weight_among_the_scored(sign):
    table = people(200).assign(w=np.arange(200) % 4, score=lambda rows: sign * model(rows).where(rows.index >= 10))
    flags = {"scores": "score", "threshold": "25%", "weights": "w", "lower_is_better": sign < 0, "sensitive": "sex"}
    record, scored = fairbench.evaluate(dataset=table, **flags), table[10:]
    selected = one_by_one(sign * scored.score.to_numpy(), scored.w.to_numpy(), 25)[0]
    assert record["metrics"]["positive_rate"] == pytest.approx(np.average(selected, weights=scored.w))
    assert record["scores"]["top"] == 25


def test_every_command_cuts_a_model_alike():
    table = people(50).assign(n=np.arange(50) % 4 + 1)
    selected = one_by_one(approving(table).to_numpy(), table.n.to_numpy(), 30)[0]
    for flags in ({"counts": "n"}, {"weights": "n"}):
        predicted = fairbench.predict(model, table, threshold="30%", label="decision", **flags).prediction
        assert ((predicted == "approved") == selected).all()
        record = fairbench.evaluate(model, table, threshold="30%", **FLAGS, **flags)
        assert record["metrics"]["positive_rate"] == pytest.approx(np.average(selected, weights=table.n))
    explained = fairbench.explain(model, table, threshold="30%", weights="n", proxies="none", **FLAGS)
    assert explained.diagnosis["threshold"] == record["threshold"]
    assert (
        fairbench.predict(model, table, threshold="refused=10%", label="decision").prediction == "refused"
    ).sum() == 5
    both = fairbench.evaluate(model, table, threshold="30%", baseline=lambda rows: model(rows) ** 3, drop="n", **FLAGS)
    assert both["metrics"]["positive_rate"] == both["baseline"]["metrics"]["positive_rate"] == pytest.approx(0.3)


@pytest.mark.parametrize(
    ("women", "men", "share", "outcome"),
    [
        ((100, 300, 600), (300, 100, 600), "30%", "INCONCLUSIVE"),  # fair only with the tied
        ((300, 0, 700), (300, 400, 300), "35%", "INCONCLUSIVE"),  # unfair only with them
        ((0, 400, 600), (0, 400, 600), "10%", "INCONCLUSIVE"),  # nothing but ties
        ((400, 20, 580), (400, 20, 580), "41%", "PASS"),
        ((100, 20, 880), (400, 20, 580), "26%", "FAIL"),
    ],
)
def test_a_tie_decides_no_verdict(women, men, share, outcome):
    table = pd.DataFrame({"sex": list("FFFMMM"), "score": [3, 2, 1] * 2, "n": women + men})
    flags = {"counts": "n", "scores": "score", "sensitive": "sex", "lower_is_better": False, "gates": GATE}
    record = fairbench.evaluate(dataset=table, threshold=share, **flags)
    assert record["scores"]["tied"] == women[1] + men[1]
    assert record.verdicts[0].outcome == outcome
    assert "rows tie at the cut" in str(record.verdicts[0])


def test_a_repair_keeps_the_share():
    table = people(600)
    result = fairbench.mitigate(model, dataset=table, threshold="40%", require=GATE, **FLAGS)
    assert [record["metrics"]["positive_rate"] for record in result] == pytest.approx([0.4, 0.4], abs=0.01)
    assert result.before["metrics"]["impact_ratio"] + 0.2 < result.after["metrics"]["impact_ratio"]
    # The wrapper decides at the whole table's cut, and not at the old model's or the test rows'.
    assert (result.nearest.predict(table) == "approved").mean() == pytest.approx(0.4)


def test_a_saved_model_is_cut_on_its_test_rows_and_not_exported():
    people(200).to_csv("people.csv", index=False)
    (record,) = fairbench.train("bl", "people.csv", model="lr", epochs=1, **FLAGS)
    assert fairbench.evaluate(record["model_file"], threshold="25%")["metrics"]["positive_rate"] == 0.25
    with pytest.raises(fairbench.InputError, match="no table here"):
        fairbench.load(record["model_file"]).export("model.onnx", threshold="25%")


@pytest.mark.parametrize(
    ("share", "subject"), [("0%", {"model": model}), ("100%", {"scores": "income"}), ("many%", {"scores": "income"})]
)
def test_an_impossible_share_is_refused(share, subject):
    with pytest.raises(fairbench.InputError, match="--threshold"):
        fairbench.evaluate(dataset=people(30), threshold=share, **subject, **FLAGS)
