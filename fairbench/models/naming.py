"""What a trained model should be called. A plugin may return something other than what --model asked for."""

from fairbench.models.network import Network
from fairbench.models.predictor import Predictor
from fairbench.models.represented import Represented
from fairbench.models.settings import Settings
from fairbench.models.trees.gbdt import Trees


def other_name(predictor: Predictor, settings: Settings) -> str | None:
    """The name of `predictor`; None if it is the model that `settings` describe."""
    if predictor.model_name:
        return predictor.model_name
    if isinstance(predictor, Represented):
        return other_name(predictor.head, settings)
    if (members := getattr(predictor, "members", None)) is not None:
        return next(filter(None, (other_name(member, settings) for member in members)), None)
    boosted = settings.model == "gbdt"
    if isinstance(predictor, Trees):
        return None if boosted else "gbdt"
    if not isinstance(predictor, Network):
        return type(predictor).__name__
    hidden = tuple(predictor.widths[1:-1])
    if hidden == settings.hidden and not boosted:
        return None
    return f"network {','.join(map(str, hidden))}" if hidden else "linear"
