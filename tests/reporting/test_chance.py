"""How often a fair audit says that a gap is too large to be chance. Run as a script, it measures that in full."""

import numpy as np
import pytest

from fairbench.audit.group_tables import Decided, tabulate
from fairbench.data.grouping import Grouping
from fairbench.reporting.sections.disparity import gap_findings

HALVES, RACES = [0.5, 0.5], [0.6, 0.15, 0.15, 0.07, 0.03]
# Each attribute's shares of the rows, the rows, and the share selected.
SHAPES = {
    "two groups": ([HALVES], 1_000, 0.5),
    "eight groups": ([[1 / 8] * 8], 1_000, 0.5),
    "sex and five races": ([HALVES, RACES], 1_000, 0.3),
    "sex and five races, few rows": ([HALVES, RACES], 200, 0.5),
    "sex and five races, rare selection": ([HALVES, RACES], 10_000, 0.03),
    "three attributes": ([HALVES, RACES, [0.25] * 4], 3_000, 0.3),
}


def claims(shares, rows, rate, audits, ratio=1.0):
    """The share of audits that make the claim, where the first attribute's last group has that true `ratio`."""
    generator, said = np.random.default_rng(0), 0
    for _ in range(audits):
        groupings = [
            Grouping(f"a{place}", tuple(map(str, range(len(each)))), generator.choice(len(each), rows, p=each))
            for place, each in enumerate(shares)
        ]
        chances = np.where(groupings[0].codes == len(shares[0]) - 1, rate * ratio, rate)
        decisions = generator.random(rows) < chances
        labels = decisions ^ (generator.random(rows) < 0.2)
        tables, _ = tabulate(groupings, Decided(decisions.astype(int), labels.astype(int), ("no", "yes"), 1))
        found = gap_findings({"groups": [table.fields for table in tables], "favorable": "yes"})
        said += any("too large to be chance" in each.detail or each.code.startswith("crossed") for each in found)
    return said / audits


def test_at_most_one_fair_audit_in_twenty_says_that_a_gap_is_real():
    # A true 5% gives more than 9 of 100 in one run of 35. Correcting only within each table gives about 16.
    assert claims(*SHAPES["sex and five races"], audits=100) <= 0.09


@pytest.mark.parametrize("shape", ["two groups", "sex and five races"])
def test_a_real_gap_is_still_called_one(shape):
    assert claims(*SHAPES[shape], audits=10, ratio=0.5) == 1


if __name__ == "__main__":
    for name, shape in SHAPES.items():
        print(f"{name}: {claims(*shape, audits=1_000):.1%}")
