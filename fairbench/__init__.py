"""A benchmark of individual fairness on tabular data. Only the names in `__all__` are public."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from fairbench.errors import Declined, InputError
from fairbench.version import VERSION

if TYPE_CHECKING:
    from fairbench.api.compare import compare
    from fairbench.api.evaluate import Evaluation, evaluate
    from fairbench.api.explain import Explanation, explain
    from fairbench.api.load import Model, load
    from fairbench.api.mitigate import mitigate
    from fairbench.api.mitigation import Mitigation
    from fairbench.api.predict import predict
    from fairbench.api.report import Comparison, report
    from fairbench.api.tables import augment, catalogue, download, inspect
    from fairbench.api.train import train
    from fairbench.audit.inspection import Inspection
    from fairbench.data.simulated import simulate
    from fairbench.methods.base import Mitigator, option
    from fairbench.models.corrected.wrapper import RepairedClassifier
    from fairbench.models.network import Network
    from fairbench.models.predictor import Predictor
    from fairbench.spaces import Range
    from fairbench.training.loop import Batch
    from fairbench.training.task import Task

__version__ = VERSION
__all__ = [
    "Batch",
    "Comparison",
    "Declined",
    "Evaluation",
    "Explanation",
    "InputError",
    "Inspection",
    "Mitigation",
    "Mitigator",
    "Model",
    "Network",
    "Predictor",
    "Range",
    "RepairedClassifier",
    "Task",
    "augment",
    "catalogue",
    "compare",
    "download",
    "evaluate",
    "explain",
    "inspect",
    "load",
    "mitigate",
    "option",
    "predict",
    "report",
    "simulate",
    "train",
]

# Imported on first use, so that `--help` and `report` never load torch.
_HOMES = {
    "Batch": "training.loop",
    "Comparison": "api.report",
    "Evaluation": "api.evaluate",
    "Explanation": "api.explain",
    "Inspection": "audit.inspection",
    "Mitigation": "api.mitigation",
    "Mitigator": "methods.base",
    "Model": "api.load",
    "Network": "models.network",
    "Predictor": "models.predictor",
    "Range": "spaces",
    "RepairedClassifier": "models.corrected.wrapper",
    "Task": "training.task",
    "augment": "api.tables",
    "catalogue": "api.tables",
    "compare": "api.compare",
    "download": "api.tables",
    "evaluate": "api.evaluate",
    "explain": "api.explain",
    "inspect": "api.tables",
    "load": "api.load",
    "mitigate": "api.mitigate",
    "option": "methods.base",
    "predict": "api.predict",
    "report": "api.report",
    "simulate": "data.simulated",
    "train": "api.train",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fairbench' has no attribute {name!r}")
    return getattr(import_module(f"fairbench.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return list(__all__)
