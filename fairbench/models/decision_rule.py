"""From the user's --threshold to a decision rule."""

import numpy as np

from fairbench.data.columns import as_number, find_category
from fairbench.data.grouping import Grouping
from fairbench.data.schema import Schema
from fairbench.errors import InputError
from fairbench.models.interface import Classifier, Sample, Threshold, Thresholded
from fairbench.models.top_share import is_share, top_share
from fairbench.notes import Note
from fairbench.results.records import Fields


def find_threshold(
    stated: object,
    model: Classifier,
    schema: Schema,
    rows: Sample | None = None,
    weights: np.ndarray | None = None,
    strata: Grouping | None = None,
) -> Threshold | None:
    """The rule that "T" or "VALUE=T" means for `model`. Alone, T is for `schema`'s favorable classes together.

    "P%" in place of T is the score that selects that share of the `rows`, by their `weights` [rows], or of each
    of their `strata`. Apply the rule with `under`.
    """
    if stated is None:
        return None
    name, _, number = (part.strip() for part in str(stated).rpartition("="))  # a class may itself hold an =
    value = as_number(number.removesuffix("%"))
    if value is None:
        raise InputError(
            f"--threshold takes a number, such as 0.3, a share, such as 10%, or a class and either, such as "
            f"{schema.classes[-1]}=0.3; not {stated!r}."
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
    if model.gives == "probabilities" and not (0 <= value <= 1 or is_share(number)):
        raise InputError(f"--threshold must be a probability, from 0 to 1, or a share such as 10%; not {number}.")
    if name:
        first, also = find_category(name, schema.classes, "--threshold class"), []
    else:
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
    if not is_share(number):
        return Threshold(first, value, tuple(also))
    if rows is None:
        raise InputError(
            f"--threshold {number} is a share of a table's rows, and there is no table here. Give the score that "
            "`evaluate` reports for that share."
        )
    # Equal rows can score a last digit apart, and so can one row in two calls. So round, and cut between two scores.
    top = top_share(str(stated), model.scores(rows)[:, [first, *also]].sum(axis=1).round(12), weights, strata)
    return Threshold(first, (top.lowest + top.refused) / 2, tuple(also), top)


def under(model: Classifier, rule: Threshold | None) -> Classifier:
    """`model` deciding by `rule`, if there is one. A fast sweep or a proof takes only one cut for all rows."""
    if rule is None:
        return model
    return Thresholded(model, rule) if np.ndim(rule.value) else model.at(rule)


def threshold_fields(model: Classifier) -> Fields:
    """What a record says of the user's decision rule; nothing for a model that decides by its own."""
    rule = model.threshold
    if rule is None:
        return {}
    name = " or ".join(model.schema.classes[each] for each in (rule.position, *rule.also))
    value = None if np.ndim(rule.value) else rule.value
    return {"threshold": {"class": name, "value": value, "on": model.gives, **(rule.top.fields if rule.top else {})}}


def threshold_warnings(model: Classifier) -> list[Note]:
    """Ties at a share's cut. And a user who has a probability in mind must be told that it was not taken for one."""
    if model.threshold and model.threshold.top:
        return model.threshold.top.notes
    text = "The model gives margins, not probabilities, so --threshold was applied to its margin. Its own rule is 0."
    return [Note("margin_threshold", text)] if model.threshold and model.gives == "margins" else []
