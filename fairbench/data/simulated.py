"""The `simulated` dataset: job applicants drawn from a stated causal model, so that the truth is known.

Each person is a sex and some noise. Their true counterpart is the same noise with the other sex.
"""

import numpy as np
import pandas as pd
from scipy.special import ndtr

from fairbench.data.randomness import stream
from fairbench.errors import InputError


def simulate(rows: int = 20_000, seed: int = 0, *, counterparts: bool = False) -> pd.DataFrame:
    """Applicants, with both labels and each proxy's true counterpart. The defaults give the catalogue's table.

    `qualified` does not depend on sex. `hired` adds a liking for men, for long hours and for engineers.
    With `counterparts`, these are the same people in the other sex, which gives any model's true FTA:

        people, others = fairbench.simulate(seed=1), fairbench.simulate(seed=1, counterparts=True)
        true_fta = (model.predict(people) == model.predict(others)).mean()
    """
    if rows < 1 or seed < 0:
        raise InputError(f"simulate needs at least one row and a seed of 0 or more, not {rows} and {seed}.")
    generator = stream(seed, "simulated")
    male = (generator.random(rows) < 0.5) != counterparts
    # Each person's noise, which is the same in either sex.
    birth, aptitude, schooling, leaning, drive, steadiness, bargaining, luck = generator.standard_normal((8, rows))
    age = 22 + (39 * ndtr(birth)).astype(int)
    education = np.digitize(0.6 * aptitude + 0.8 * schooling, [-0.4, 0.9])

    def proxies(male: np.ndarray) -> pd.DataFrame:
        # Office work keeps its people. Of the rest, men are oftener engineers, and women carers.
        place = ndtr(leaning)
        field = np.select([place < np.where(male, 0.15, 0.45), place < 0.6], ["care", "engineering"], "office")
        wish = drive + 0.7 * (male - 0.5)
        hours = np.where(abs(wish) < 0.6, 40, 40 + 9 * wish).round().clip(5, 80).astype(int)
        experience = ((age - 18) * ndtr(0.3 + 0.5 * male + 0.6 * steadiness)).round(1)
        worth = 0.015 * experience + 0.01 * hours + 0.2 * (field == "engineering") + 0.1 * (education + male)
        pay = (200 * np.exp(worth + 0.2 * bargaining)).round().astype(int) * 100
        return pd.DataFrame({"field": field, "hours": hours, "experience": experience, "previous_pay": pay})

    own = proxies(male)
    merit = aptitude + 0.5 * (schooling + drive + steadiness + luck)
    liking = 0.5 * male + 0.04 * (own["hours"] - 40) + 0.5 * (own["field"] == "engineering") - 0.4
    return pd.DataFrame(
        {
            "sex": np.where(male, "Male", "Female"),
            "age": age,
            "aptitude": (100 + 15 * aptitude).round().astype(int),
            "education": np.take(["school", "college", "graduate"], education),
            **own,
            "hired": np.where(merit + liking > 0.5, "yes", "no"),
            "qualified": np.where(merit > 0.5, "yes", "no"),
            **proxies(~male).add_prefix("counterpart_"),
        }
    )
