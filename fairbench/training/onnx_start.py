"""An outside network as one of our own, so that a method can train it further."""

from dataclasses import replace

from fairbench.data.counterparts import Counterparts
from fairbench.data.encoding import Encoder
from fairbench.data.splits import Split
from fairbench.errors import Declined
from fairbench.models.interface import Unrecognised
from fairbench.models.network import Network
from fairbench.models.outside.model import Outside
from fairbench.models.outside.onnx_dense import find_layers
from fairbench.models.outside.onnx_model import OnnxModel
from fairbench.models.settings import Settings
from fairbench.models.structure import confirm
from fairbench.options import Training
from fairbench.training import networks

_REMEDY = "Train a fairer model on the same table with `fairbench train`."


def continuable(model: Outside) -> OnnxModel:
    if not isinstance(model, OnnxModel):
        raise Declined(f"Of outside models, a method continues only a plain dense ReLU network as ONNX. {_REMEDY}")
    return model


def as_network(model: OnnxModel, counterparts: Counterparts, split: Split) -> tuple[Encoder, Network, Settings]:
    """The same function as a bound `model`, over inputs that are scaled by the training rows."""
    try:
        dense = find_layers(model, split.training)
        confirm(dense, model, counterparts)
    except Unrecognised as reason:
        raise Declined(
            f"A method continues a plain dense ReLU network, and this is not known to be one: {reason}. {_REMEDY}"
        ) from None
    defaults = networks.settings("fcnn3", Training(), split.capacity, dense.encoder.width)
    settings = replace(defaults, model="onnx", hidden=tuple(len(bias) for _, bias in dense.layers[:-1]))
    return dense.encoder, Network.from_arrays(dense.layers), settings
