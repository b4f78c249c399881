"""Trees: `gbdt`, and the ensembles of XGBoost, LightGBM, scikit-learn and ONNX."""

from pkgutil import resolve_name
from typing import TYPE_CHECKING

from fairbench.models.families import Family
from fairbench.models.settings import LEAVES, Settings
from fairbench.options import Training

if TYPE_CHECKING:
    from fairbench.models.predictor import Predictor
    from fairbench.training.populations import Constraint, Population
    from fairbench.training.task import Learner, Task


class BoostedTrees(Family):
    models = ("gbdt",)

    def options(self, model: str) -> set[str]:
        return {"encoding", "epochs", "learning_rate", "leaves"}

    def settings(self, model: str, training: Training, rows: int, inputs: int) -> Settings:
        return Settings(
            model,
            training.encoding,
            epochs=training.epochs or 300,
            batch_size=rows,
            learning_rate=training.learning_rate or 0.1,
            optimizer="boosting",
            leaves=training.leaves or LEAVES,
        )

    def copies(self, pairs: int) -> int:
        # Up to six counterparts a row, each as a tensor, as an array and in the learner's float64.
        return 6 * min(pairs, 6)

    def fit(self, task: "Task", population: "Population | None", constraint: "Constraint") -> "Predictor":
        return resolve_name("fairbench.training.boosting:fit")(task, population, constraint)

    def learner(self, task: "Task") -> "Learner":
        return resolve_name("fairbench.training.boosting:learner")(task)

    def predictors(self) -> list[type["Predictor"]]:
        from fairbench.models.trees.stack import Trees

        return [Trees]
