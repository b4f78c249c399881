"""The columns that a description names, found in a table and checked against one another."""

from fairbench.data.description import Description
from fairbench.data.one_hot import find_one_hot
from fairbench.data.proxy_choice import KNOWN, keyword
from fairbench.data.reading import find_column, find_columns
from fairbench.errors import InputError
from fairbench.spelling import fold


def resolve_names(description: Description, columns: list[str]) -> Description:
    """The description with every column spelt as the table spells it."""
    update: dict[str, object] = {}
    for key, stated in description:
        if key in ("label", "score_label", "split_by", "weights") and stated is not None:
            update[key] = find_column(stated, columns)
        elif key in ("sensitive", "drop", "keep", "categorical", "continuous", "legitimate"):
            update[key] = find_columns(stated, columns)
        elif key in ("values", "ranges", "bins", "reference"):
            update[key] = {find_column(name, columns): value for name, value in stated.items()}
    found = description.replaced(**update)
    if found.label in found.sensitive:
        raise InputError(f"{found.label!r} cannot be both the label and a sensitive attribute.")
    if found.weights and found.weights in (found.label, *found.sensitive):
        raise InputError(f"{found.weights!r} cannot be both the weights and the label or a sensitive attribute.")
    drop = [name for name in found.drop if name not in found.keep]
    if found.score_label and found.score_label not in drop:
        drop.append(found.score_label)  # as a feature, it would be a leak
    links = tuple(
        link.replaced(attribute=find_column(link.attribute, columns), column=find_column(link.column, columns))
        for link in found.links
    )
    one_hot = {each.attribute: each.columns for each in find_one_hot(found.one_hot, columns)}
    return _with_proxies(found, columns).replaced(drop=tuple(drop), links=links, one_hot=one_hot)


def _with_proxies(description: Description, columns: list[str]) -> Description:
    word, spelt = keyword(description.proxies), {fold(column): column for column in columns}
    known = {spelt[fold(name)]: why for name, why in description.known_proxies.items() if fold(name) in spelt}
    if word == KNOWN and not known:
        raise InputError("--proxies known needs [known_proxies] in the description. Name the columns, or say auto.")
    proxies = (word,) if word else find_columns(description.proxies, columns)
    if description.proxies and not proxies:
        raise InputError("--proxies is empty. Name the columns, or say auto.")
    if description.label in proxies and not word:
        raise InputError(f"{description.label!r} is the label, so it cannot be a proxy. Take it out of --proxies.")
    return description.replaced(proxies=proxies, known_proxies=known)
