"""Finding the columns that a model should not learn from, or that the user should hear about."""

import math
import re
from collections.abc import Collection, Iterator, Sequence

import numpy as np
import pandas as pd

from fairbench.notes import Note
from fairbench.spelling import as_text, words

_ENTITIES = (
    "account|acct|applicant|application|booking|candidate|card|case|claim|client|contract|cust|customer|emp|employee|"
    "encounter|invoice|loan|member|order|passenger|passport|patient|person|policy|record|ref|reference|registration|"
    "respondent|roll|row|serial|student|subject|ticket|transaction|user"
)
# These match a name as `words` spells it. Whole words only: "paid" and "number_of_loans" name no identifier.
_IDENTIFIER_NAME = re.compile(
    rf"\b(id|uid|uuid|guid|identifier|ssn|iban)\b|^({_ENTITIES}) ?(id|key|code|no|nr|nbr|num|number)$"
    r"|^(index|idx|key|row|no|nr|serial|s no|sl no|sr no|(tele)?phone( number| no)?|mobile( number| no)?)$"
    r"|^(unnamed( \d+)?)?$"
)
_PLACEHOLDER_NAME = re.compile(r"column \d+")  # stands for a blank header, or for one of a file that has none
_PERSONAL_NAME = re.compile(r"\b(name|(sur|first|last|full|user)name|e ?mail|address|url)\b")
_MEASUREMENT_NAME = re.compile(
    r"\b(age|amount|balance|count|days?|debt|duration|experience|height|hours?|income|months?|pay|price|rank|"
    r"salary|score|tenure|time|total|value|wage|weight|years?)\b"
)
_CODE = r"[\w#./-]*\d[\w#./-]*|\S+@\S+\.\S+"

_NEARLY_DETERMINES = 0.75  # the share of variation explained; a balanced yes/no copy that is 93% right reaches it
_LARGE_CLASS = 0.1  # of the rows
_FEWEST_ROWS = 20
_MOST_ROWS = 50_000  # a sample this large settles the strength to about a percent


def unusable_columns(frame: pd.DataFrame, protected: Collection[str]) -> dict[str, str]:
    """The identifiers, free text and empty columns outside `protected`, each with the reason and the remedy."""
    return {name: why for name in frame if name not in protected and (why := _why_unusable(name, frame[name].dropna()))}


def leak_warnings(
    frame: pd.DataFrame, label: str, features: Sequence[str], favored: Sequence[str] = ()
) -> Iterator[Note]:
    """A warning for each feature that nearly determines the label; or of several classes, a large one or the `favored`.

    A reason for refusal says nothing of how the approved divide, and is a leak all the same.
    """
    frame = _sample(frame)
    targets = {f"the label {label!r}": _Target(frame[label])}
    if frame[label].nunique() > 2:
        names = frame[label].map(as_text, na_action="ignore")
        shares = names.value_counts(normalize=True)
        for classes in filter(None, [favored, *([name] for name in shares.index[shares >= _LARGE_CLASS])]):
            among = names.isin(classes).where(names.notna())
            targets[f"whether the label {label!r} is {' or '.join(map(repr, classes))}"] = _Target(among)
    for name in (each for each in features if each != label):
        groups = _groups(frame[name])
        for what, target in targets.items():
            if (strength := target.explained_by(groups)) >= _NEARLY_DETERMINES:
                yield Note(
                    "leak",
                    f"Column {name!r} nearly determines {what} (it explains {strength:.0%} of its variation), so it "
                    "may be a leak. If it is not known when the decision is made, "
                    f"leave it out with --drop {_typed(name)}.",
                )
                break


def proxy_warnings(frame: pd.DataFrame, sensitive: Sequence[str], features: Sequence[str]) -> Iterator[Note]:
    """A warning for each feature that nearly determines a sensitive attribute, or gives it away in many rows."""
    frame = _sample(frame)
    groups = {name: _groups(frame[name]) for name in features if name not in sensitive}
    for attribute in sensitive:
        target = _Target(frame[attribute], ordered=_is_ordered(frame[attribute]))
        for name, codes in groups.items():
            if (strength := target.explained_by(codes)) >= _NEARLY_DETERMINES:
                finding = f"nearly determines {attribute!r} (it explains {strength:.0%} of its variation)"
            elif (share := target.given_away_by(codes)) >= 1 / 3:
                finding = f"gives away {attribute!r} in {share:.0%} of rows"
            else:
                continue
            yield Note(
                "proxy",
                f"Column {name!r} {finding}, so it is a proxy: a model can discriminate through it and still look "
                f"fair. Consider --drop {_typed(name)}.",
            )


def names_an_identifier(name: str) -> bool:
    return bool(_IDENTIFIER_NAME.search(words(name)))


def names_a_measurement(name: str) -> bool:
    """Whether a column's name says that its numbers are amounts, and not codes."""
    return bool(_MEASUREMENT_NAME.search(words(name)))


def _why_unusable(name: str, cells: pd.Series) -> str | None:
    rows = len(cells)
    if rows == 0:
        return "it has no values."
    if cells.dtype.kind in "iuf":
        kind = "an identifier" if _identifying_numbers(words(name), cells) else None
    elif isinstance(cells.dtype, pd.StringDtype):
        kind = _kind_of_text(words(name), pd.Series(cells.unique()), rows)
    else:
        return None
    return kind and (
        f"it looks like {kind} ({cells.nunique():,} different values in {rows:,} rows). "
        f"To use it: --keep {_typed(name)}."
    )


def _names_rows(distinct: int, rows: int) -> bool:
    """Whether a column that is named as an identifier acts as one, and not as a category such as `region_id`."""
    return distinct >= max(5, 0.9 * rows) or distinct >= max(50, 0.05 * rows)


def _identifying_numbers(name: str, cells: pd.Series) -> bool:
    """Whether a numeric column holds identifiers, and not measurements. Being all different is not enough."""
    rows, named = len(cells), _IDENTIFIER_NAME.search(name)
    # Only a counter fills its whole range without a repeat. Allow gaps, since rows get deleted.
    fewest = 5 if _PLACEHOLDER_NAME.fullmatch(name) else 30
    dense = rows >= fewest and 0.8 * (float(cells.max()) - float(cells.min())) < rows
    if not (named or (dense and not _MEASUREMENT_NAME.search(name))) or not (cells % 1 == 0).all():
        return False
    return _names_rows(cells.nunique(), rows) if named else cells.is_unique


def _kind_of_text(name: str, values: pd.Series, rows: int) -> str | None:
    """What the distinct `values` of some rows are, if they are not categories."""
    distinct = len(values)
    # A survey's answers are sentences too, but a few of them repeat.
    varied = distinct > 200 or distinct >= max(10, 0.75 * rows)
    if varied and (values.str.count(" ").mean() >= 4 or values.str.len().mean() >= 60):
        return "free text"
    named = _IDENTIFIER_NAME.search(name) and _names_rows(distinct, rows)
    if named or distinct >= max(50, 0.9 * rows) or distinct >= max(100, 0.5 * rows):
        return "an identifier"
    # In a small table an ordinary category can be all different too, so the name or the shape must agree.
    if distinct < max(10, 0.9 * rows):
        return None
    is_code = distinct == rows and values.str.fullmatch(_CODE).all()
    return "an identifier" if is_code or _PERSONAL_NAME.search(name) else None


def _typed(name: str) -> str:
    return name if re.fullmatch(r"[\w.-]+", name) else repr(name)


def _sample(frame: pd.DataFrame) -> pd.DataFrame:
    if len(frame) <= _MOST_ROWS:
        return frame
    return frame.sample(_MOST_ROWS, random_state=np.random.default_rng(0)).sort_index()


def _is_ordered(column: pd.Series) -> bool:
    return column.dtype.kind in "iufM"


def _middle_ranks(codes: np.ndarray) -> np.ndarray:
    """Where each sorted code lies among the rows, between 0 and 1."""
    counts = np.bincount(codes)
    return (counts.cumsum() - counts / 2) / len(codes)


def _groups(column: pd.Series) -> np.ndarray:
    """A code for each row: its category, or its quantile if numbers are many. Missing is a group of its own."""
    codes, values = pd.factorize(column, sort=_is_ordered(column))
    most = min(256, max(4, math.isqrt(len(codes))))
    if _is_ordered(column) and len(values) > most:
        present = codes >= 0
        codes = np.where(present, (_middle_ranks(codes[present]) * most).astype(np.intp)[codes], -1)
    return codes + 1


class _Target:
    """A column to be guessed from the groups that another column puts its rows in."""

    def __init__(self, column: pd.Series, ordered: bool = False) -> None:
        codes, values = pd.factorize(column, sort=ordered)
        self.present = codes >= 0
        self.codes = codes[self.present]
        self.counts = np.bincount(self.codes)
        self.testable = len(values) > 1 and len(self.codes) >= _FEWEST_ROWS
        # Ranks, so that a few extreme values cannot be most of the variation.
        self.ranks = _middle_ranks(self.codes)[self.codes] if ordered and self.testable else None
        self.unguided = self.testable and self._error(np.zeros_like(self.codes))  # the error with no groups

    def explained_by(self, groups: np.ndarray) -> float:
        """The share of variation that the groups explain: Goodman and Kruskal's tau, or eta² of the ranks.

        Each row is guessed from the *other* rows of its group, so that having many groups earns nothing,
        and against guessing with no groups, so that an imbalanced target earns nothing either.
        """
        if not self.testable:
            return 0.0
        return 1 - self._error(_without_loners(groups[self.present])) / self.unguided

    def given_away_by(self, groups: np.ndarray) -> float:
        """The share of rows whose group leaves no doubt, if that happens for two values: "Husband" and "Wife"."""
        if not self.testable:
            return 0.0
        groups = groups[self.present]
        group, value, count = self._cells(groups)
        size = np.bincount(groups)[group]
        certain = (size >= 30) & (count >= 0.99 * size) & (self.counts[value] <= 0.9 * len(groups))
        return float(size[certain].sum() / len(groups)) if len(set(value[certain])) > 1 else 0.0

    def _error(self, groups: np.ndarray) -> float:
        """The leave-one-out squared error of each group's mean. No group may have a single row."""
        sizes = np.bincount(groups)
        if self.ranks is None:
            group, _, count = self._cells(groups)
            squares, squared_sums = sizes, np.bincount(group, count.astype(float) ** 2)
        else:
            squares, squared_sums = np.bincount(groups, self.ranks**2), np.bincount(groups, self.ranks) ** 2
        used = sizes > 0
        size = sizes[used]
        return float(((squares[used] - squared_sums[used] / size) * (size / (size - 1)) ** 2).sum())

    def _cells(self, groups: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The group, value and count of each occupied cell of the cross-table."""
        width = len(self.counts)
        cells, counts = np.unique(groups * width + self.codes, return_counts=True)
        return cells // width, cells % width, counts


def _without_loners(groups: np.ndarray) -> np.ndarray:
    """Put the rows that are alone in their groups together, or a single such row in the largest group."""
    sizes = np.bincount(groups)
    loners = np.count_nonzero(sizes == 1)
    return np.where(sizes[groups] == 1, len(sizes) if loners > 1 else sizes.argmax(), groups)
