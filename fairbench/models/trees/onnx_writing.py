"""An ensemble as nodes of an ONNX graph."""

import numpy as np
from onnx import TensorProto

from fairbench.data.encoding import Encoder
from fairbench.errors import Declined
from fairbench.models.graph import Graph
from fairbench.models.trees.bisection import first_change
from fairbench.models.trees.ensemble import LEAF, Ensemble

_NEVER = -1000.0  # the logit of a class that the trees do not score


def add_logits(graph: Graph, ensemble: Ensemble, features: str, labels: np.ndarray, classes: int) -> str:
    """Add boosted trees on float64 `features`. Returns the name of their logits [rows, classes], in float64.

    `labels` are the classes that the ensemble scores. Every row reaches the same leaves; ONNX adds them up in float32.
    """
    if ensemble.is_set.any() or ensemble.zero_missing.any() or ensemble.values.shape[1] > 1:
        raise Declined("export writes only boosted trees that split at thresholds. Use `fairbench predict`.")
    targets, base = labels[-len(ensemble.base) :], np.full(classes, _NEVER)
    base[labels] = 0
    base[targets] = ensemble.base
    places = np.arange(len(ensemble.input))
    trees, leaf = np.searchsorted(ensemble.roots, places, side="right") - 1, ensemble.input == LEAF
    nodes, left, right = (
        np.maximum(each - ensemble.roots[trees], 0) for each in (places, ensemble.left, ensemble.right)
    )
    features, encoder = graph.unscaled.get(features, (features, None))
    attributes = {
        "base_values": base,
        "nodes_treeids": trees,
        "nodes_nodeids": nodes,
        "nodes_modes": np.where(leaf, "LEAF", "BRANCH_LEQ"),
        "nodes_featureids": np.maximum(ensemble.input, 0),
        "nodes_values": _thresholds(ensemble, encoder),
        "nodes_truenodeids": left,
        "nodes_falsenodeids": right,
        "nodes_missing_value_tracks_true": ensemble.missing_left.astype(np.int64),
        "target_treeids": trees[leaf],
        "target_nodeids": nodes[leaf],
        "target_ids": targets[ensemble.outputs[trees[leaf]]],
        "target_weights": ensemble.values[leaf, 0],
    }
    listed = {name: each.tolist() for name, each in attributes.items()}
    rounded = graph.add("Cast", features, to=TensorProto.FLOAT)
    logits = graph.add("TreeEnsembleRegressor", rounded, domain="ai.onnx.ml", n_targets=classes, **listed)
    return graph.add("Cast", logits, to=TensorProto.DOUBLE)


def _thresholds(ensemble: Ensemble, encoder: Encoder | None) -> np.ndarray:
    """For each node, the largest float32 that goes left; with an `encoder`, before that scales it.

    A threshold lies midway between training values, so a new cell such as 50.1 can fall right on it, and its rounding
    to float32 would choose the side. So each float32 goes the way of the short decimal that it stands for.
    """
    _, splits, which = np.unique(ensemble.split_of, return_index=True, return_inverse=True)
    tested = ensemble.input[splits]
    offset, scale = (encoder.offset[tested], encoder.scale[tested]) if encoder else (0, 1)

    def goes_left(numbers: np.ndarray) -> np.ndarray:
        cells = numbers.astype(np.float32)
        cells = cells.astype(str).astype(np.float64) if encoder else cells
        return ensemble.rounded((cells - offset) / scale) <= ensemble.threshold[splits]

    largest = float(np.finfo(np.float32).max)
    last = np.nextafter(first_change(goes_left, -largest, largest, len(splits)), -np.inf)
    return last.astype(np.float32)[which]
