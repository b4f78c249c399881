"""When changing an attribute shows nothing about fairness: the model is random, or it does not notice the change."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np

from fairbench.audit.check import check, values_to_try
from fairbench.audit.subjects import Subject
from fairbench.data.randomness import stream
from fairbench.data.schema import Schema
from fairbench.models.interface import Classifier, Sample, Sweep
from fairbench.notes import Note
from fairbench.results.metrics import PROXY_METRICS, needing

_REPEATS = 8_192  # enough to notice a model that tosses a coin for one row in a thousand
_FIRST_ROWS = 256
_NOISE = 1e-3  # more than rounding can move a score between one batch and another
OVER_COUNTERPARTS = tuple(needing("gaps over counterparts"))
MODEL_METRICS = tuple(needing("counterparts", "gaps over counterparts", "links"))  # those that need a model to ask
_BY_CHANCE = Note(
    "by_chance",
    "FTA, TFR and the other figures that compare single decisions are undefined: the model decides by chance. Its "
    "rates are expectations over its draws.",
    (*MODEL_METRICS, *PROXY_METRICS, "con", "auc"),
)
_RANDOM = Note(
    "random",
    "FTA would mean nothing, as the model answers the same row differently from call to call, so a changed decision "
    "need not be bias. It is random, as with dropout left on, or it looks at the other rows in a batch.",
    MODEL_METRICS,
)


def randomness(subject: Subject) -> Note | None:
    """Why the model's decisions are no function of the row alone, if the same rows in another batch show that."""
    if subject.model.randomised:
        return _BY_CHANCE
    if subject.model.deterministic:
        return None
    generator = stream(0, "repeats")
    first = generator.permutation(len(subject.coded))[:_REPEATS]
    again = generator.integers(len(first), size=_REPEATS)
    alike = (subject.decide(first, {})[again] == subject.decide(first[again], {})).all()
    if alike and subject.model.gives:
        scores = subject.scores(first, {})
        alike = np.allclose(scores[again], subject.scores(first[again], {}), rtol=_NOISE, atol=_NOISE)
    return None if alike else _RANDOM


def unnoticed(subject: Subject, vouched: Collection[str] = ()) -> tuple[str, ...]:
    """The attributes that the model takes, though no value of them moves any score.

    An encoder that ignores spellings it has not seen looks exactly so. The user has `vouched` for some attributes.
    """
    settled = {*subject.unread, *vouched}
    return tuple(
        name
        for index, name in enumerate(subject.counterparts.names)
        if name not in settled and not _moves(subject.only_attributes([index]))
    )


def unnoticed_reason(subject: Subject) -> str:
    """Why finding no bias by the subject's unnoticed attributes means nothing."""
    names, counterparts = subject.unnoticed, subject.counterparts
    attribute = counterparts.attributes[counterparts.names.index(names[0])]
    spellings = f" ({', '.join(attribute.categories[:10])})" if attribute.categories else ""
    return (
        f"the model takes {' and '.join(map(repr, names))}, yet no value moves any "
        f"{'score' if subject.model.gives else 'decision'}. It may not know the table's values{spellings}. "
        f"If it is meant to ignore them, say so with --drop {','.join(names)}."
    )


@dataclass
class Recorded(Classifier):
    """`decisions` [rows] that were made once, and are repeated whatever is changed.

    They are a table's column of them; or a random model's from one call, so that noise is never shown as bias.
    """

    schema: Schema
    decisions: np.ndarray
    may_read: list[str]
    gives = None

    @property
    def columns(self) -> list[str]:
        return self.may_read

    def scores(self, sample: Sample) -> np.ndarray:
        return np.eye(len(self.schema.classes))[self.decisions[sample.origins]]

    def sweeper(self, sample: Sample, positions: Sequence[int]) -> Sweep:
        return lambda values: np.tile(self.decisions[sample.origins].astype(np.int8), (len(values), 1))


def _moves(subject: Subject) -> bool:
    alone = subject.counterparts
    values = [*alone.corners(), *values_to_try(subject)]
    everyone = np.arange(len(subject.coded))
    # A few rows at the corners nearly always show it.
    for rows, tried in ((everyone[:_FIRST_ROWS], values[:2]), (everyone, values)) if subject.model.gives else ():
        own = subject.scores(rows, {})
        for value in tried:
            moved = subject.scores(rows, alone.changes(np.tile(value, (len(rows), 1))))
            if not np.array_equal(own, moved):
                return True
    return bool(check(subject).biased.any())
