"""The forms in which a repaired model comes back: a booster's file, a fairbench model, or a wrapper."""

from fairbench.models.interface import Classifier
from fairbench.models.outside.model import Outside
from fairbench.models.trees.boosters import Booster
from fairbench.repair.forms.booster import BoosterForm
from fairbench.repair.forms.form import Form


def outside_form(model: Classifier, outside: Outside) -> Form:
    """The form of a bound model, which is audited as `model`."""
    # One-against-the-rest scores are no distribution, so a correction would not add to their log-odds.
    if isinstance(outside, Booster) and outside.ensemble and outside.ensemble.link != "each":
        return BoosterForm(model, outside, outside.ensemble)
    from fairbench.repair.forms.wrapped import WrapperForm

    return WrapperForm(model, outside)
