"""scikit-learn's histogram boosting, from a fitted estimator or from the skops archive in a format 1 model file."""

import io
import json
import zipfile
from collections.abc import Sequence
from typing import Any

import numpy as np

from fairbench.models.trees.ensemble import LEAF, Ensemble, Tree
from fairbench.results.records import Fields


def from_estimator(estimator: Any) -> Ensemble:
    """The trees of a `HistGradientBoostingClassifier`, over its inputs after it has numbered any categories."""
    rounds = [[(each.nodes, each.raw_left_cat_bitsets) for each in trees] for trees in estimator._predictors]
    return _ensemble(rounds, estimator._baseline_prediction, estimator.n_features_in_)


def from_archive(content: bytes) -> tuple[Ensemble, np.ndarray]:
    """The stored estimator's trees and classes. Only arrays are read, so no version of either library matters."""
    with zipfile.ZipFile(io.BytesIO(content)) as archive:

        def array(node: Fields) -> np.ndarray:
            return np.load(io.BytesIO(archive.read(node["file"])), allow_pickle=False)

        def members(node: Fields) -> Fields:
            return node["content"]["content"]

        state = members(json.loads(archive.read("schema.json"))["content"][0])
        rounds = [
            [(array(tree["nodes"]), array(tree["raw_left_cat_bitsets"])) for tree in map(members, trees["content"])]
            for trees in state["_predictors"]["content"]
        ]
        inputs = int(state["n_features_in_"]["content"])
        return _ensemble(rounds, array(state["_baseline_prediction"]), inputs), array(state["classes_"])


def _ensemble(rounds: Sequence[Sequence[tuple[np.ndarray, np.ndarray]]], base: np.ndarray, inputs: int) -> Ensemble:
    """Each round has a tree for each output: its nodes, and the bits of the categories that its splits send left."""
    trees = []
    for each in rounds:
        for output, (nodes, bits) in enumerate(each):
            members = np.unpackbits(bits.astype("<u4").view(np.uint8), axis=1, bitorder="little")
            categorical = np.flatnonzero((nodes["is_categorical"] > 0) & (nodes["is_leaf"] == 0)).tolist()
            tree = Tree(
                input=np.where(nodes["is_leaf"], LEAF, nodes["feature_idx"].astype(np.int64)),
                threshold=nodes["num_threshold"],
                left=nodes["left"],
                right=nodes["right"],
                values=nodes["value"],
                missing_left=nodes["missing_go_to_left"],
                categories={node: np.flatnonzero(members[nodes["bitset_idx"][node]]).tolist() for node in categorical},
                output=output,
                covers=nodes["count"],
            )
            trees.append(tree)
    return Ensemble.of(trees, base, "sigmoid" if base.size == 1 else "softmax", inputs)
