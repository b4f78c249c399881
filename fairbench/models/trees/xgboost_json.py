"""XGBoost's model document, saved as JSON or as its binary form, UBJSON.

Treelite reads the trees. The rest is read here: it keeps no names, and refuses a model that lists its categories.
"""

import io
import struct
from dataclasses import replace
from itertools import accumulate, pairwise
from typing import Any

import numpy as np
import pandas as pd
from pydantic_core import from_json, to_json

from fairbench.errors import InputError
from fairbench.models.trees.categories import TYPED_TABLE
from fairbench.models.trees.ensemble import Ensemble, Link
from fairbench.models.trees.from_treelite import from_treelite
from fairbench.results.records import Fields

LINKS: dict[str, Link] = {
    "binary:logistic": "sigmoid",
    "binary:logitraw": "sigmoid",
    "reg:logistic": "sigmoid",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
}
# Each regression, and what makes an amount of its margin.
AMOUNTS = {
    **dict.fromkeys(("reg:squarederror", "reg:squaredlogerror", "reg:pseudohubererror"), np.positive),
    **dict.fromkeys(("reg:absoluteerror", "reg:quantileerror"), np.positive),
    **dict.fromkeys(("count:poisson", "reg:gamma", "reg:tweedie"), np.exp),
}
_NUMBERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_NODE_FIELDS = ("left_children", "right_children", "parents", "split_indices", "split_conditions", "default_left")
MODEL_FIELDS = {"gbtree_model_param", "trees", "tree_info", "iteration_indptr", "cats"}


def parse(content: bytes) -> Fields:
    """The document in either form, as plain lists and dictionaries. Raises ValueError if it is cut short."""
    return dict(_from_ubjson(content) if content[1:2] in _NUMBERS else from_json(content))


def _from_ubjson(content: bytes) -> Any:
    """The part of UBJSON (ubjson.org) that XGBoost writes. Each value starts with a letter for its type."""
    stream = io.BytesIO(content)

    def take(count: int) -> bytes:
        found = stream.read(count)
        if len(found) != count:
            raise ValueError("it stops before its end")
        return found

    def skip(marker: bytes) -> bool:
        return content.startswith(marker, stream.tell()) and bool(take(1))

    def value() -> Any:
        marker = take(1)
        if marker in _NUMBERS:
            return struct.unpack(_NUMBERS[marker], take(struct.calcsize(_NUMBERS[marker])))[0]
        if marker == b"S":
            return take(value()).decode()
        if marker == b"{":
            return {take(value()).decode(): value() for _ in iter(lambda: skip(b"}"), True)}
        if marker != b"[":
            return _CONSTANTS[marker]
        shared = np.dtype(_NUMBERS[take(1)]) if skip(b"$") else None
        if not skip(b"#"):
            return [value() for _ in iter(lambda: skip(b"]"), True)]
        if shared is None:
            return [value() for _ in range(value())]
        return np.frombuffer(take(value() * shared.itemsize), shared).tolist()

    return value()


def parts(document: Fields) -> tuple[Fields, Fields, Fields]:
    """The model's sizes, its booster, and what holds its trees, which dart keeps one level further down."""
    learner = document["learner"]
    booster = learner["gradient_booster"]
    return learner["learner_model_param"], booster, booster.get("gbtree", booster)["model"]


def category_names(stored: Fields, column: pd.Series) -> list[Any]:
    """One input's categories. Text is `stored` as its UTF-8 end to end, with the offset at which each name starts.

    XGBoost 3.1 and 3.2 measure pandas' names in letters and store bytes, so accented ones are cut short. The
    `column`'s own names are then taken, if they would have been stored so.
    """
    if "offsets" not in stored:
        return list(stored["values"])
    offsets, content = stored["offsets"], bytes(byte % 256 for byte in stored["values"])
    unpacked = [content[start:end].decode(errors="replace") for start, end in pairwise(offsets)]
    present = sorted(map(str, column.dropna().unique()))
    if content.isascii() and "".join(present).isascii():
        return unpacked
    typed = column.cat.categories if column.dtype == "category" else ()
    for names in (list(map(str, typed)), present):
        if list(accumulate(map(len, names), initial=0)) == offsets and "".join(names).encode().startswith(content):
            return names
    if content.isascii() or set(present) <= set(unpacked):
        return unpacked
    raise InputError(f"XGBoost stored the accented categories of {column.name!r} cut short. {TYPED_TABLE}")


def ensemble(document: Fields, link: Link, count: int, **conventions: Any) -> Ensemble:
    """Its first `count` trees."""
    content = to_json(document)
    trees = from_treelite(
        lambda treelite: treelite.frontend.from_xgboost_json(content, allow_unknown_field=True), link, count
    )
    base = trees.base.astype(np.float32).astype(np.float64)
    return replace(trees, base=base, rounds_inputs=True, rounds_sums=True, **conventions)


def check(model: Fields, inputs: int, classes: int) -> None:
    """Compiled readers trust a file's indices, and a wrong one can end the process."""
    trees, owners = model["trees"], model["tree_info"]
    if [tree["id"] for tree in trees] != list(range(len(owners))) or not set(owners) <= set(range(classes)):
        raise ValueError("its trees do not match its classes")
    for tree in trees:
        size = int(tree["tree_param"]["num_nodes"])
        if not size or any(len(tree[name]) != size for name in _NODE_FIELDS):
            raise ValueError("a tree's arrays differ in length")
        left, right, parents, tested = (np.array(tree[name], dtype=np.int64) for name in _NODE_FIELDS[:4])
        inner = np.flatnonzero(left != -1)
        children = np.stack([left[inner], right[inner]])
        if (children < 1).any() or (children >= size).any() or (children[0] == children[1]).any():
            raise ValueError("a node's child is outside its tree")
        if (parents[children] != inner).any() or (parents[1:] < 0).any() or (parents[1:] >= size).any():
            raise ValueError("its nodes do not form trees")
        starts, counts, codes = (np.array(tree.get(f"categories{part}", [])) for part in ("_segments", "_sizes", ""))
        if (starts < 0).any() or (counts < 1).any() or (starts + counts > len(codes)).any() or (codes < 0).any():
            raise ValueError("a tree's category sets are out of order")
        if (tested[inner] < 0).any() or (tested[inner] >= inputs).any() or (codes >= 1 << 24).any():
            raise ValueError("a split is on an input or a category that the model does not have")
