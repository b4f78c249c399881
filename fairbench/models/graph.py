"""An ONNX graph while it is being written. Each predictor adds its own nodes to one, in its `export`."""

from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper

from fairbench.data.encoding import Encoder


class Graph:
    """Collects nodes and constants, under names that no column has."""

    def __init__(self, columns: list[str]) -> None:
        self.nodes: list[onnx.NodeProto] = []
        self.constants: list[TensorProto] = []
        self.unscaled: dict[str, tuple[str, Encoder]] = {}  # for an encoder's result: the cells that it scaled
        self.prefix = "step"
        while any(name.startswith(self.prefix) for name in columns):
            self.prefix = f"_{self.prefix}"

    def add(self, operation: str, *inputs: str | np.ndarray, output: str | None = None, **attributes: Any) -> str:
        """Append a node, whose inputs are results' names or constants, and return its result's name."""
        names = [each if isinstance(each, str) else self._constant(each) for each in inputs]
        output = output or f"{self.prefix}_{len(self.nodes)}"
        self.nodes.append(helper.make_node(operation, names, [output], **attributes))
        return output

    def _constant(self, array: np.ndarray) -> str:
        self.constants.append(onnx.numpy_helper.from_array(array, f"{self.prefix}_constant_{len(self.constants)}"))
        return self.constants[-1].name
