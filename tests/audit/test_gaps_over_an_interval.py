"""The gaps over counterparts of an attribute whose values cannot be listed."""

import numpy as np
import pandas as pd
import pytest

import fairbench


def test_the_gap_is_that_between_the_youngest_and_the_oldest_bin():
    generator = np.random.default_rng(0)
    table = pd.DataFrame({"age": generator.uniform(20, 60, 400), "skill": generator.random(400)})
    table["hired"] = (table.skill > 0.5).astype(int)
    # Age 40 lies between the first and the last quartile, so each of those bins gets one rule.
    audit = fairbench.evaluate(
        lambda rows: (rows.skill > np.where(rows.age < 40, 0.3, 0.7)).astype(int), table, label="hired", sensitive="age"
    )
    between = table.skill.between(0.3, 0.7)
    assert audit["metrics"]["spd_iv"] == pytest.approx(between.mean())
    assert audit["metrics"]["eod_iv"] == pytest.approx(between[table.hired == 1].mean())
