"""Small generated tables that several test files use."""

import numpy as np
import pandas as pd

PEOPLE = {"label": "decision", "favorable": "approved", "sensitive": ["sex", "age"]}
# Bickel, Hammel and O'Connell (1975): men's applications and admissions, and then women's.
BERKELEY = {
    "A": (825, 512, 108, 89),
    "B": (560, 353, 25, 17),
    "C": (325, 120, 593, 202),
    "D": (417, 138, 375, 131),
    "E": (191, 53, 393, 94),
    "F": (373, 22, 341, 24),
}


def people(rows=300, seed=0, bias=1.5):
    """Loan decisions that rest on income, debt and region, with `bias` in favour of men."""
    generator = np.random.default_rng(seed)
    table = pd.DataFrame(
        {
            "income": generator.normal(50, 15, rows).round(1),
            "debt": generator.gamma(2, 4, rows).round(2),
            "region": generator.choice(["north", "south", "west"], rows),
            "sex": generator.choice(["Female", "Male"], rows),
            "age": generator.integers(20, 36, rows),
        }
    )
    score = (table.income - 50) / 8 - (table.debt - 8) / 6 + (table.region == "north") - 0.3
    score += bias * ((table.sex == "Male") - 0.5) + generator.normal(0, 0.5, rows)
    return table.assign(decision=np.where(score > 0, "approved", "refused"))
