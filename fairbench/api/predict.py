"""`fairbench.predict`."""

from typing import Any

import pandas as pd

from fairbench.data.sources import Origin
from fairbench.opening.any_model import predict_table


def predict(model: Any, dataset: Origin, *, scores: bool = False, trust: bool = False, **keywords: Any) -> pd.DataFrame:
    """Any model's decision for each row, in a column `prediction`. It takes the models that `evaluate` takes.

    With `scores`, there is also a column `score_CLASS` for each class. A DataFrame's index is kept.

        decided = fairbench.predict("booster.json", applicants, classes=["refused", "approved"], threshold=0.3)
    """
    predicted = predict_table(model, dataset, scores, trust, keywords)[1]
    return predicted.set_axis(dataset.index) if isinstance(dataset, pd.DataFrame) else predicted
