"""Training settings: what the user's options come to for a model and a table."""

from dataclasses import asdict, dataclass
from typing import Literal

from fairbench.options import Encoding
from fairbench.results.records import Fields

LEAVES = 31  # of a tree, at most


@dataclass(frozen=True)
class Settings:
    """Everything about a training run but the data, the method and the seed. A trainer sets what applies to it."""

    model: str
    encoding: Encoding
    hidden: tuple[int, ...] = ()
    epochs: int = 1
    batch_size: int = 1
    learning_rate: float = 0.0
    weight_decay: float = 0.0
    schedule: Literal["cosine", "constant"] = "constant"
    optimizer: str = "none"
    leaves: int = LEAVES

    @property
    def hinge(self) -> bool:
        """Whether scores are margins under the hinge loss, not logits under squared error."""
        return self.model == "svm"

    def described(self) -> Fields:
        """For records and keys. `leaves` shows only where it was changed, so that older runs keep their keys."""
        found = asdict(self) | {"hidden": list(self.hidden)}
        return {name: value for name, value in found.items() if (name, value) != ("leaves", LEAVES)}
