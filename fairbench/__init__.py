"""A benchmark of individual fairness on tabular data. Only the names listed here, in `__all__`, are public."""

from typing import TYPE_CHECKING

from fairbench.lazy import public_names
from fairbench.version import VERSION

__version__ = VERSION

# Each is imported on first use, so that `--help` and `report` never load torch.
if TYPE_CHECKING:
    from fairbench.api.compare import compare as compare
    from fairbench.api.evaluate import Evaluation as Evaluation, evaluate as evaluate
    from fairbench.api.explain import Explanation as Explanation, explain as explain
    from fairbench.api.load import Model as Model, load as load
    from fairbench.api.mitigate import Mitigation as Mitigation, mitigate as mitigate
    from fairbench.api.predict import predict as predict
    from fairbench.api.report import Comparison as Comparison, report as report
    from fairbench.api.tables import (
        augment as augment,
        catalogue as catalogue,
        download as download,
        inspect as inspect,
    )
    from fairbench.api.train import train as train
    from fairbench.audit.inspection import Inspection as Inspection
    from fairbench.data.simulated import simulate as simulate
    from fairbench.errors import Declined as Declined, InputError as InputError
    from fairbench.methods.base import Mitigator as Mitigator, option as option
    from fairbench.models.corrected.wrapper import RepairedClassifier as RepairedClassifier
    from fairbench.models.network import Network as Network
    from fairbench.models.predictor import Predictor as Predictor
    from fairbench.spaces import Range as Range
    from fairbench.training.rows import Batch as Batch
    from fairbench.training.task import Task as Task
else:
    __getattr__, __dir__, __all__ = public_names(__name__, __file__)
