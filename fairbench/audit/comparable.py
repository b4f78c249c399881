"""What makes two audits comparable."""

from dataclasses import asdict
from typing import Any

from fairbench.data.dataset import Dataset
from fairbench.results import keys


def context_of(dataset: Dataset) -> str:
    """A hash of the rows and of how they are audited. Records that share it can be paired by seed."""
    parts = [dataset.digest, setting_of(dataset), dataset.schema.favorable, dataset.proof_budget, *dataset.audit_key]
    return keys.digest(parts, keys.CONTEXT_LENGTH)


def setting_of(dataset: Dataset) -> list[dict[str, Any]]:
    """The sensitive attributes and their links, as plain data."""
    counterparts = dataset.counterparts
    return [*map(asdict, counterparts.attributes), *map(asdict, counterparts.links)]
