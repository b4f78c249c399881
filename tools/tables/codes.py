"""Spelling out the codes in a published table."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

YES_NO = {1: "yes", 0: "no"}


def spelt_out(table: pd.DataFrame, meanings: Mapping[str, Mapping[Any, str]]) -> pd.DataFrame:
    """`table` with each listed column's codes replaced by their meanings. A code with none is an error."""
    return table.assign(**{name: [codes[code] for code in table[name]] for name, codes in meanings.items()})


def spans(names: Mapping[int, str]) -> dict[int, str]:
    """The meaning of every code from 0, given each run of codes under its last one."""
    return {code: next(name for last, name in names.items() if code <= last) for code in range(max(names) + 1)}
