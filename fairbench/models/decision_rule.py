"""From the user's --threshold to a decision rule."""

from fairbench.data.columns import as_number, find_category
from fairbench.data.schema import Schema
from fairbench.errors import InputError
from fairbench.models.interface import Classifier, Threshold
from fairbench.notes import Note
from fairbench.results.records import Fields


def find_threshold(stated: object, model: Classifier, schema: Schema) -> Threshold | None:
    """The rule that "T" or "VALUE=T" means for `model`. Alone, T is for `schema`'s favorable classes together."""
    if stated is None:
        return None
    name, _, number = (part.strip() for part in str(stated).rpartition("="))  # a class may itself hold an =
    value = as_number(number)
    if value is None:
        raise InputError(
            f"--threshold takes a number, such as 0.3, or a class and a number, such as {schema.classes[-1]}=0.3; "
            f"not {stated!r}."
        )
    if model.randomised:
        raise InputError(
            "--threshold does not apply to a model that decides by chance: its scores are those chances, and cutting "
            "them would undo the parity that it was trained for. Leave out --threshold."
        )
    if model.gives is None:
        raise InputError(
            "--threshold needs scores, and this model gives only decisions. Give a model that has predict_proba, or "
            "a function that returns probabilities; or leave out --threshold."
        )
    if model.gives == "probabilities" and not 0 <= value <= 1:
        raise InputError(f"--threshold must be a probability, from 0 to 1, not {number}.")
    if not name:
        if not schema.favored:
            raise InputError(
                f"--threshold {number} needs a favorable class. Name one with --favorable, or as in "
                f"--threshold {schema.classes[-1]}={number}."
            )
        first, *also = schema.favored
        if also and model.gives == "margins":
            raise InputError(
                f"--threshold {number} adds up the favorable classes' probabilities, and this model gives margins. "
                f"Name one class, as in --threshold {schema.classes[first]}={number}."
            )
        return Threshold(first, value, tuple(also))
    return Threshold(find_category(name, schema.classes, "--threshold class"), value)


def threshold_fields(model: Classifier) -> Fields:
    """What a record says of the user's decision rule; nothing for a model that decides by its own."""
    rule = model.threshold
    if rule is None:
        return {}
    name = " or ".join(model.schema.classes[each] for each in (rule.position, *rule.also))
    return {"threshold": {"class": name, "value": rule.value, "on": model.gives}}


def threshold_warnings(model: Classifier) -> list[Note]:
    """A user who has a probability in mind must be told that it was not taken for one."""
    text = "The model gives margins, not probabilities, so --threshold was applied to its margin. Its own rule is 0."
    return [Note("margin_threshold", text)] if model.threshold and model.gives == "margins" else []
