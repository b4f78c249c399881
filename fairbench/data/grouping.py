"""Which group of an attribute each row belongs to.

A schema's `Column` says what training reads, and never changes. An audit looks again: it compares numeric codes one
by one, and takes an answer such as "Unknown" for no group at all.
"""

import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import combinations, compress

import numpy as np
import pandas as pd

from fairbench.data.columns import Column, find_category, known
from fairbench.data.description import Description
from fairbench.data.repeats import levels, quantiles
from fairbench.notes import Note
from fairbench.results.metrics import group_metrics
from fairbench.results.names import listed
from fairbench.spelling import fold, words

EMPTY = "(empty)"
CROSS = " × "
_MOST_CODES, _FEW_CODES = 300, 50
_MOST_VALUES, _SLICES = 1_000, 40
_AGES = (40, 62)  # from which American law protects people: at work, and in lending
_AGE_NAME = re.compile(r"\b(agep?|alter|edad|idade)\b")
_TAILS = (0.01, 0.02, 0.035, 0.06, 0.1, 0.15)  # shares of the rows
# "None" and "Other" are absent on purpose: for religion or disability, they are answers.
_NO_ANSWER = re.compile(
    r"unk|unknown( invalid)?|null|blank|empty|missing|n a|nan|un(specified|disclosed|stated|reported|answered)"
    r"|(declined?|refused?)( to .+)?|no (answer|response|data)|withheld|(i )?(do not|don t) know"
    r"|(i )?(would )?(prefer(red)?|cho+se|rather|(do not|don t) (wish|want))( not)? (to .+|say)"
    r"|(\w+ )?not (known|specified|stated|given|provided|disclosed|reported|recorded|available|applicable|answered)\b.*"
    r"|keine angabe|unbekannt|inconnu|desconocido"
)
_CODE_NAME = re.compile(
    r"\b(race|rac\d\w*|ethnic\w*|hisp\w*|ancestry|origin|nationality|citizenship|country|pobp|birthplace|religion"
    r"|language|caste|tribe|sex|gender|marital|region|state|code|category|group)\b"
)
_AMOUNT_NAME = re.compile(
    r"\b(agep?|alter|edad|idade|years?|months?|weeks?|days?|hours?|income|salary|amount|count|children|dependents"
    r"|tenure|height|weight|bmi|score)\b"
)


@dataclass(frozen=True)
class Grouping:
    """One attribute's groups. `codes` [rows] indexes `names`; -1 is a row whose group is unknown.

    >>> sex = Grouping("sex", ("F", "M"), np.array([0, 1, 1, -1]))
    >>> sex.cross(Grouping("age", ("young", "old"), np.array([1, 0, 0, 0]))).names
    ('F × old', 'M × young')
    """

    attribute: str
    names: tuple[str, ...]
    codes: np.ndarray
    reference: str | None = None  # the group that tables compare the others with
    unknown: "Grouping | None" = None  # the unknown rows, by what their cell says
    excused: bool = False  # the user has said which cells are missing, so a gap against those blocks no gate
    finer: "Grouping | None" = None  # the values within bins that the user did not choose
    cuts: tuple["Grouping", ...] = ()  # for an age, the younger and the older at each of `_AGES`
    parts: list[list[str]] = field(default_factory=list)  # where it came from `cross`, the names in each of its names
    counts: np.ndarray | None = None  # [rows]: the people in each, which `tails` needs
    # [rows, groups], where they are only estimated. A row's code is then the group that it most suggests.
    chances: np.ndarray | None = None

    def cross(self, *others: "Grouping", weights: np.ndarray | None = None) -> "Grouping":
        """The intersection with `others`: each combination of their groups that occurs, in order.

        A row is in none if any of its groups is unknown, or if its weight is 0. So with no `others`, this drops the
        groups that hold nobody.
        """
        members = (self, *others)
        present = np.all([member.codes >= 0 for member in members], axis=0)
        known = np.flatnonzero(present if weights is None else present & (weights > 0))
        cells = np.zeros(len(known), dtype=np.intp)
        for member in members:
            # Renumbering after each attribute keeps the codes small however many attributes there are.
            cells = cells * len(member.names) + member.codes[known]
            cells = (np.cumsum(np.bincount(cells) > 0) - 1)[cells]
        codes, examples = np.full(len(self.codes), -1), np.empty(cells.max(initial=-1) + 1, dtype=np.intp)
        codes[known], examples[cells] = cells, known
        parts = [[member.names[member.codes[row]] for member in members] for row in examples]
        attribute = CROSS.join(member.attribute for member in members)
        return Grouping(attribute, tuple(map(CROSS.join, parts)), codes, parts=parts)

    def only(self, names: Collection[str]) -> "Grouping":
        """The groups among `names`. Every other row becomes unknown."""
        kept = [name in names for name in self.names]
        codes = np.append(np.where(kept, np.cumsum(kept) - 1, -1), -1).astype(np.intp)[self.codes]
        return Grouping(
            self.attribute, tuple(compress(self.names, kept)), codes, parts=list(compress(self.parts, kept))
        )

    def joined(self, others: "Grouping") -> "Grouping":
        """These groups and then the `others`, which take their rows. Beside `chances`, there can be only one."""
        codes = np.where(others.codes < 0, self.codes, len(self.names) + others.codes)
        chances = None if self.chances is None else np.c_[self.chances, others.codes >= 0]
        return replace(self, names=self.names + others.names, codes=codes, chances=chances)

    def left_out(self, names: Sequence[str], binned: bool) -> "Grouping":
        """The people whom a doubt `names`: some values within the bins, or else some of the unknown rows."""
        others = self.finer if binned else self.unknown
        if others and binned and names[0] in others.tails:
            rows = others.tails[names[0]]
        elif others and (found := others.only(names)).names:
            return found
        else:
            rows = self.codes < 0  # only all the unknown rows together stand out
        return Grouping(self.attribute, (names[0],), np.where(rows, 0, -1))

    @property
    def tails(self) -> dict[str, np.ndarray]:
        """Where the groups are values in rising order: the rows [rows] in a few ranges at either end, by name."""
        codes, found = np.where(self.codes < 0, np.nan, self.codes), {}
        shares = [(share, 1 - share) for share in _TAILS]
        for low, high in quantiles(self.counts, codes, shares, higher=False).astype(int) + 1:
            if 1 < low < len(self.names):
                found[f"under {self.names[low].removeprefix('from ')}"] = codes < low
            if high < len(self.names) - 1:
                found[f"{self.names[high].removeprefix('from ')} or more"] = codes >= high
        return found


def audited_together(groupings: Sequence[Grouping]) -> Iterator[tuple[Grouping, ...]]:
    """What an audit crosses: each attribute alone, then every pair, and then all of them."""
    for size in sorted({1, 2, len(groupings)} - {0}):
        yield from combinations(groupings, size)


@dataclass(frozen=True)
class GroupedColumn(Column):
    """An attribute whose groups are the coded values in `members`. Its counterparts are those of the plain column."""

    members: Sequence[float] = ()


def grouped_column(
    column: Column, coded: np.ndarray, description: Description, counts: np.ndarray | None = None
) -> Column:
    """`column` as an audit groups it, judged on the whole table's cells `coded` [rows]."""
    stated = description.values.get(column.name, ())
    if column.categories:
        wanted = set(map(fold, stated))
        members = [code for code, name in enumerate(column.categories) if fold(name) in wanted or not _no_answer(name)]
    elif column.bins and (
        column.name in description.bins or not _are_codes(column, *levels(counts, coded), description)
    ):
        return column
    else:
        members = column.choices if stated else np.union1d(column.choices, known(coded))  # type: ignore[assignment]
    return GroupedColumn(**vars(replace(column, bins=())), members=tuple(map(float, members)))


def group_rows(
    column: Column,
    coded: np.ndarray,
    unseen: np.ndarray | None,
    excused: bool,
    description: Description,
    counts: np.ndarray | None = None,
) -> Grouping:
    """The groups of `coded` [rows]. `unseen` [rows] spells categories that the column lacks, and is "" elsewhere."""
    names, codes = column.group_names, column.group(coded)
    absent = codes < 0
    distinct, places = np.unique(coded[absent], return_inverse=True)
    written = np.array([column.show(value) for value in distinct], dtype=object)[places]
    if unseen is not None:
        written = np.where(unseen[absent] != "", unseen[absent], written)
        # A group that the model never met is a group all the same.
        new = sorted(name for name in set(unseen[absent]) if name and not _no_answer(name))
        places = pd.Index(new).get_indexer(written)
        codes[absent] = np.where(places < 0, -1, len(names) + places)
        written[places >= 0] = None
        names += tuple(new)
    spellings = np.full(len(coded), -1)
    spellings[absent], texts = pd.factorize(written, sort=True)
    if (reference := description.reference.get(column.name)) is not None:
        reference = names[find_category(reference, names, f"--reference group of {column.name!r}")]
    return Grouping(
        column.name,
        names,
        codes,
        reference,
        Grouping(column.name, tuple(text or EMPTY for text in texts), spellings),
        excused,
        _finer(column, coded, counts) if column.bins and column.name not in description.bins else None,
        _age_cuts(column, coded),
    )


def grouping_warnings(plain: Column, grouped: Column, description: Description) -> list[Note]:
    """What an audit decided about an attribute's groups without being told."""
    name, text = plain.name, None
    if skipped := [repr(each) for each in plain.categories if each not in grouped.group_names]:
        text = (
            f"In {name!r}, rows that say {listed(skipped)} are counted as unknown, not as a group. To make one a "
            "group, list the attribute's values in a description."
        )
    elif grouped.bins and name not in description.bins:
        text = (
            f"{name!r} is cut at its quartiles into the groups {listed(grouped.group_names)}. Choose others under "
            "[bins] in a description; or, if its numbers are codes, name it in --categorical."
        )
    elif plain.bins and not grouped.bins:
        text = (
            f"{name!r} looks like codes, so each value is a group. Name it in --categorical to have counterparts take "
            "only those values; or, if it is an amount, name it in --continuous or give it [bins] in a description."
        )
    return [Note("grouping", text, group_metrics(), name)] if text else []


def _no_answer(name: str) -> bool:
    return bool(_NO_ANSWER.fullmatch(" ".join(re.findall(r"\w+", fold(name).replace("_", " ")))))


def _are_codes(column: Column, values: np.ndarray, counts: np.ndarray, description: Description) -> bool:
    """Whether many-valued numbers stand for categories. If this guesses "no" wrongly, `finer` still checks each."""
    stated = column.name in description.continuous or column.name in description.ranges
    name = words(column.name)
    is_amount = stated or column.kind == "date" or _AMOUNT_NAME.search(name)
    if is_amount or (values % 1).any() or not 2 < len(values) <= _MOST_CODES:
        return False
    if _CODE_NAME.search(name):
        return True
    # Codes are few, repeat, and either count up from the start or leave most of their span unused.
    steps = values / np.gcd.reduce(values.astype(np.int64))
    numbered, scattered = 0 <= steps[0] <= 1, len(values) < np.ptp(steps) / 2
    return bool(len(values) <= _FEW_CODES and np.median(counts) >= 5 and (numbered or scattered))


def _age_cuts(column: Column, coded: np.ndarray) -> tuple[Grouping, ...]:
    """None unless it holds years of age, and not the codes of a few bands."""
    is_named = column.kind == "number" and _AGE_NAME.search(words(column.name))
    if not (is_named and len(column.choices) != 2 and _AGES[0] <= np.nanmax(coded, initial=0) < 130):
        return ()
    cuts = [replace(column, bins=(age,)) for age in _AGES]
    return tuple(Grouping(cut.name, cut.group_names, cut.group(coded)) for cut in cuts)


def _finer(column: Column, coded: np.ndarray, counts: np.ndarray | None) -> Grouping:
    """Each value of a binned attribute; or narrow slices, where its values seldom repeat."""
    edges, sizes = levels(counts, coded)
    if len(edges) <= _MOST_VALUES:
        names = list(column.decode(edges).astype("str").str.removesuffix(".0"))
    else:
        # A common value gets a slice to itself.
        common = np.flatnonzero(sizes[:-1] * _MOST_VALUES >= max(sizes.sum(), 10 * _MOST_VALUES))
        slices = quantiles(sizes, edges, np.arange(_SLICES) / _SLICES, higher=False)
        edges = np.unique([*slices, *edges[common], *edges[common + 1]])
        names = [f"from {column.show(edge)}" for edge in edges]
    codes = np.where(np.isnan(coded), -1, np.searchsorted(edges, coded, side="right") - 1)
    return Grouping(column.name, tuple(names), codes, counts=counts)
