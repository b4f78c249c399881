"""A column that gives away the outcome that matters is a leak, however many classes the label has."""

import numpy as np
import pytest
from examples import people

import fairbench


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize(("good", "bad", "stated"), [(2, 1, True), (2, 1, False), (1, 3, True), (3, 3, True)])
def test_a_reason_for_refusal_is_a_leak_and_no_other_column_is(seed, good, bad, stated):
    generator, rows = np.random.default_rng(seed), people(400, seed)
    favorable = list(range(good))
    refused = generator.random(400) < 0.5
    rows["decision"] = np.where(refused, good + generator.integers(bad, size=400), generator.choice(favorable, 400))
    rows["reason"] = np.where(refused, generator.integers(1, 6, 400), np.nan)
    table = {"label": "decision", "sensitive": "sex", "favorable": favorable if stated else None}
    record = fairbench.evaluate(lambda cells: (cells.income > 50).astype(int), rows, **table)
    for warnings in (record["warnings"], fairbench.inspect(rows, **table).remarks):
        (leak,) = (each for each in warnings if "leak" in each)
        assert "--drop reason" in leak
