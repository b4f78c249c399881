"""XGBoost's model document, saved as JSON or as its binary form, UBJSON.

Treelite reads the trees. The rest is read here: it keeps no names, and refuses a model that lists its categories.
"""

import json
import struct
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Any

import numpy as np

from fairbench.models.trees.ensemble import Ensemble, Link, check_size
from fairbench.models.trees.from_treelite import from_treelite, treelite_errors

_LINKS: dict[str, Link] = {
    "binary:logistic": "sigmoid",
    "binary:logitraw": "sigmoid",
    "reg:logistic": "sigmoid",
    "multi:softprob": "softmax",
    "multi:softmax": "softmax",
}
_NUMBERS = {b"i": ">b", b"U": ">B", b"I": ">h", b"l": ">i", b"L": ">q", b"d": ">f", b"D": ">d"}
_CONSTANTS = {b"Z": None, b"T": True, b"F": False}
_NODE_FIELDS = ("left_children", "right_children", "parents", "split_indices", "split_conditions", "default_left")

_MODEL_FIELDS = {"gbtree_model_param", "trees", "tree_info", "iteration_indptr", "cats"}


def parse(content: bytes) -> dict[str, Any]:
    """The document in either form, as plain lists and dictionaries. Raises ValueError if it is cut short."""
    if content[1:2] not in _NUMBERS:
        return dict(json.loads(content))
    return dict(_Binary(content).value())


class _Binary:
    """The part of UBJSON (ubjson.org) that XGBoost writes. Each value starts with a letter for its type."""

    def __init__(self, content: bytes) -> None:
        self.content, self.place = content, 0

    def take(self, count: int) -> bytes:
        if not 0 <= count <= len(self.content) - self.place:
            raise ValueError("it stops before its end")
        self.place += count
        return self.content[self.place - count : self.place]

    def skip(self, marker: bytes) -> bool:
        return self.content.startswith(marker, self.place) and bool(self.take(1))

    def text(self) -> str:
        return self.take(self.value()).decode()

    def value(self) -> Any:
        marker = self.take(1)
        if marker in _NUMBERS:
            return struct.unpack(_NUMBERS[marker], self.take(struct.calcsize(_NUMBERS[marker])))[0]
        if marker == b"S":
            return self.text()
        if marker == b"{":
            return {self.text(): self.value() for _ in iter(lambda: self.skip(b"}"), True)}
        if marker != b"[":
            return _CONSTANTS[marker]
        shared = np.dtype(_NUMBERS[self.take(1)]) if self.skip(b"$") else None
        if not self.skip(b"#"):
            return [self.value() for _ in iter(lambda: self.skip(b"]"), True)]
        if shared is None:
            return [self.value() for _ in range(self.value())]
        return np.frombuffer(self.take(self.value() * shared.itemsize), shared).tolist()


@dataclass(frozen=True)
class PackedNames:
    """Text categories as XGBoost stores them: their UTF-8 end to end, and where each starts."""

    offsets: list[int]
    content: bytes

    def unpacked(self) -> list[str]:
        return [self.content[start:end].decode(errors="replace") for start, end in pairwise(self.offsets)]

    def came_from(self, names: list[str]) -> bool:
        """XGBoost 3.1 and 3.2 measure pandas' names in letters and store bytes, so accented ones are cut short."""
        offsets = np.cumsum([0, *map(len, names)]).tolist()
        return offsets == self.offsets and "".join(names).encode().startswith(self.content)


class XGBoostDocument:
    """A parsed model. Its members raise ValueError, LookupError or TypeError where it is not a whole one.

    `content` is the same model in a layout that older releases of XGBoost read rightly too.
    """

    def __init__(self, content: bytes) -> None:
        self.whole, self.content = parse(content), content
        self.version: tuple[int, ...] = tuple(self.whole["version"])
        learner = self.whole["learner"]
        self.objective: str = learner["objective"]["name"]
        self.attributes: dict[str, str] = learner.get("attributes") or {}
        self.names: list[str] = learner.get("feature_names") or []
        self.types: list[str] = learner.get("feature_types") or []
        self.categorical = {index for index, kind in enumerate(self.types) if kind == "c"}
        self.sizes, booster = learner["learner_model_param"], learner["gradient_booster"]
        self.model = booster.get("gbtree", booster)["model"]  # dart keeps its trees one level down
        check_size(int(self.sizes["num_feature"]), int(self.sizes["num_class"]))
        if weights := self.model.pop("weight_drop", None):
            # XGBoost 3.4 keeps dart's weights beside the trees, where older readers pass over them without a word.
            learner["gradient_booster"] = {"name": "dart", "gbtree": booster, "weight_drop": weights}
            self.content = json.dumps(self.whole, ensure_ascii=False).encode()
        self.unknown_fields = sorted(self.model.keys() - _MODEL_FIELDS)
        for name in self.unknown_fields:
            del self.model[name]
        self.lists = self.model.pop("cats", {}).get("enc", [])

    @property
    def estimator(self) -> dict[str, Any] | None:
        """What XGBClassifier noted of itself, if it saved the file. Before 2.0 that is all of its settings."""
        return json.loads(self.attributes["scikit_learn"]) if "scikit_learn" in self.attributes else None

    @property
    def classifies(self) -> bool:
        return self.objective in _LINKS and int(self.sizes.get("num_target", 1)) == 1

    @property
    def has_trees(self) -> bool:
        return "trees" in self.model

    @property
    def round_starts(self) -> list[int]:
        """The first tree of each boosting round, and then the number of trees."""
        parallel = int(self.model["gbtree_model_param"].get("num_parallel_tree", 1))
        step = parallel * max(1, int(self.sizes["num_class"]))
        return list(self.model.get("iteration_indptr") or range(0, len(self.model["trees"]) + 1, step))

    @property
    def categories(self) -> dict[int, list[Any] | PackedNames]:
        """By input. Only XGBoost 3.1 and later stores them."""
        return {
            index: PackedNames(each["offsets"], bytes(byte % 256 for byte in each["values"]))
            if "offsets" in each
            else list(each["values"])
            for index, each in enumerate(self.lists)
            if each.get("offsets") or each["values"]
        }

    def ensemble(self, rounds: int) -> Ensemble:
        import treelite

        inputs, classes = int(self.sizes["num_feature"]), max(1, int(self.sizes["num_class"]))
        _check(self.model, inputs, classes)
        with treelite_errors():
            model = treelite.frontend.from_xgboost_json(json.dumps(self.whole).encode(), allow_unknown_field=True)
        trees = from_treelite(model, _LINKS[self.objective], self.round_starts[rounds], rounds_inputs=True)
        # XGBoost records the types of a DataFrame's columns, and none for a matrix.
        base = trees.base.astype(np.float32).astype(np.float64)
        return replace(trees, base=base, rounds_sums=True, maybe_sparse=not self.types)


def _check(model: dict[str, Any], inputs: int, classes: int) -> None:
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
