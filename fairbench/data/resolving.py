"""The columns that a description names, found in a table and checked against one another."""

from typing import Any

from fairbench.data.description import Description
from fairbench.data.one_hot import find_one_hot
from fairbench.data.proxy_choice import KNOWN, keyword
from fairbench.data.reading import find_column, find_columns
from fairbench.errors import InputError
from fairbench.spelling import fold


def resolve_names(description: Description, columns: list[str]) -> Description:
    """The description with every column spelt as the table spells it."""
    update: dict[str, Any] = {}
    for key in ("label", "score_label", "split_by", "weights"):
        if (name := getattr(description, key)) is not None:
            update[key] = find_column(name, columns)
    for key in ("sensitive", "drop", "keep", "categorical", "continuous"):
        update[key] = find_columns(getattr(description, key), columns)
    for key in ("values", "ranges", "bins", "reference"):
        update[key] = {find_column(name, columns): value for name, value in getattr(description, key).items()}
    update["one_hot"] = {each.attribute: each.columns for each in find_one_hot(description.one_hot, columns)}
    update["links"] = tuple(
        link.model_copy(update={key: find_column(getattr(link, key), columns) for key in ("attribute", "column")})
        for link in description.links
    )
    update["drop"] = tuple(name for name in update["drop"] if name not in update["keep"])
    if scored := update.get("score_label"):
        update["drop"] = tuple(dict.fromkeys([*update["drop"], scored]))  # as a feature, it would be a leak
    update |= _resolve_proxies(description, columns, update.get("label"))
    if update.get("label") in update["sensitive"]:
        raise InputError(f"{update['label']!r} cannot be both the label and a sensitive attribute.")
    if "weights" in update and update["weights"] in (update.get("label"), *update["sensitive"]):
        raise InputError(f"{update['weights']!r} cannot be both the weights and the label or a sensitive attribute.")
    return description.model_copy(update=update)


def _resolve_proxies(description: Description, columns: list[str], label: str | None) -> dict[str, Any]:
    word, spelt = keyword(description.proxies), {fold(column): column for column in columns}
    known = {spelt[fold(name)]: why for name, why in description.known_proxies.items() if fold(name) in spelt}
    if word == KNOWN and not known:
        raise InputError("--proxies known needs [known_proxies] in the description. Name the columns, or say auto.")
    proxies = (word,) if word else find_columns(description.proxies, columns)
    if description.proxies and not proxies:
        raise InputError("--proxies is empty. Name the columns, or say auto.")
    if label in proxies and not word:
        raise InputError(f"{label!r} is the label, so it cannot be a proxy. Take it out of --proxies.")
    return {"proxies": proxies, "legitimate": find_columns(description.legitimate, columns), "known_proxies": known}
