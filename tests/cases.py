"""Auditing a bare model, with no file and no table behind it."""

from fairbench.audit.analyses import record_of
from fairbench.audit.case import Case


def scored(subject, rows):
    """The record's fields for a bare model, without CON."""
    return record_of(Case(subject, rows, {"method": "any", "model": "any", "seed": 0})).as_dict()
