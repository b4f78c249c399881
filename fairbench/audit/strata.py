"""The analysis of `--within`: groups compared only among people who share a job, a product or another *stratum*.

A ratio over all rows can hide a gap in every stratum, or show one that no stratum has (Simpson's paradox).
"""

import math
from collections.abc import Iterable
from dataclasses import astuple
from itertools import compress

import numpy as np

from fairbench.audit.case import Case
from fairbench.audit.doubts import add_recount, add_recounts
from fairbench.audit.group_tables import quoted
from fairbench.audit.intervals import Estimates, clopper_pearson, wilson
from fairbench.audit.mantel_haenszel import pooled_ratios, strata_differ
from fairbench.audit.outcomes import explain_undefined
from fairbench.audit.parity import Minimum
from fairbench.audit.people import apart, evidence
from fairbench.audit.rates import Rates, number, sums
from fairbench.data.dataset import Dataset
from fairbench.data.grouping import Grouping
from fairbench.data.strata import strata_of
from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.results.certainty import RATIO_MARGIN
from fairbench.results.exhibits import (
    RATIO_PLOT,
    add_exhibit,
    add_figure,
    add_pairs,
    add_worst,
    gravest_pair,
    ratio_finding,
)
from fairbench.results.metrics import FOUR_FIFTHS, IMPACT_RATIO, RATIO_WITHIN, needing
from fairbench.results.names import listed
from fairbench.results.records import Fields
from fairbench.results.verdicts import AGE

_WITHIN = RATIO_WITHIN.name
_MOST_COMPARISONS = 300_000_000  # of two groups in one stratum
_AS_TABLES = 5  # a recount is held to the level of one table in five, so that it adds few false alarms
_FAR = FOUR_FIFTHS - RATIO_MARGIN  # one stratum's sure gap counts by itself where its ratio is lower
_MOST_SHOWN = 24  # strata in a report; the record has them all


def analyse(case: Case, fields: Fields) -> None:
    rows, strata, fields["strata"] = case.dataset, strata_of(case.dataset), []
    assert strata
    for table, entry in zip(case.group_tables, fields["groups"], strict=True):
        if len(table.values) ** 2 * len(strata.names) > _MOST_COMPARISONS:
            raise InputError(
                f"--within: {len(strata.names):,} strata are too many for the {len(table.values):,} groups of "
                f"{table.groups.attribute}. Merge some, or audit one attribute at a time."
            )
        good = table.selecting * 1.0
        selected = case.decisions @ good if case.decisions.ndim == 2 else good[case.decisions]
        if entry[IMPACT_RATIO.name] is not None:
            _Stratified(rows, table.groups, selected, strata).add_to(entry, fields)
        if len(table.members) == 1 and "within" in entry:
            (grouping,) = table.members
            for cut in grouping.cuts:  # these can fail a gate, which one stratum alone must not
                add_recount(entry, fields, AGE, _sure_ratios(case, cut, selected, pooled_only=True))
            add_recounts(case, grouping, selected, _sure_ratios, entry, fields)
    single = fields["groups"][: len(rows.sensitive)]
    add_worst(fields, RATIO_WITHIN, single)
    if single and fields["metrics"][_WITHIN] is None:
        text = (
            f"The ratio within {strata.attribute} is undefined: it needs a stratum that holds two groups, where some "
            "are selected and some are not."
        )
        explain_undefined(fields, [Note("no_strata", text, [_WITHIN])])


def _sure_ratios(case: Case, grouping: Grouping, selected: np.ndarray, pooled_only: bool = False) -> dict[str, Fields]:
    """The groups that surely lag, each with its pooled ratio; or with the most that it can be in one stratum."""
    strata, groups = strata_of(case.dataset), grouping.cross(weights=case.dataset.weights)
    assert strata
    stratified = _Stratified(case.dataset, groups, selected, strata)
    if stratified.compared.sum() < 2:
        return {}
    (value, _, high, _), lowest = stratified.ratios(_AS_TABLES)
    at_most = {each["pair"][0]: 1 if pooled_only else each["at_most"] for each in lowest}
    found: dict[str, Fields] = {}
    for name, pooled in zip(groups.names, np.where(high < 1, value, 1), strict=True):
        if (ratio := min(*pooled, at_most[name])) < 1:
            add_figure(found.setdefault(name, {}), RATIO_WITHIN, ratio, [ratio, ratio], ratio)
    return found


class _Stratified:
    """The selection rates [groups, strata] of `every` group, and the `rates` of those that are `compared`.

    Those of `people` count everyone once.
    """

    def __init__(self, rows: Dataset, groups: Grouping, selected: np.ndarray, strata: Grouping) -> None:
        self.groups, self.strata, count = groups, strata, len(strata.names)
        cells = groups.codes * count + strata.codes  # negative for a row in no group

        def sides(weights: np.ndarray | None) -> np.ndarray:
            """The sums [selected or not, 2, groups, strata]."""
            found = [sums(cells, len(groups.names) * count, weights, side) for side in (selected, 1 - selected)]
            return np.reshape(found, (2, 2, -1, count))

        self.sums, self.people = sides(evidence(rows, selected)), Rates.of(*sides(apart(rows.counts, rows.counts)))
        self.every, self.sizes = Rates.of(*self.sums), self.people.whole.round().astype(int)
        minimum = Minimum.of(rows.description.min_group, rows.size)
        self.compared = self.sizes.sum(axis=1) >= minimum.rows * minimum.stated - 1e-9
        self.rates = self.every.only(self.compared[:, None])

    def ratios(self, tables: int) -> tuple[np.ndarray, list[Fields]]:
        """The `pooled_ratios` [4, groups, other groups] and the `lowest_strata`, allowing for so many `tables`."""
        rates, names = self.rates, self.groups.names
        comparisons = math.comb(len(names), 2) * tables
        pooled = np.stack([pooled_ratios(own, rates, comparisons) for own in rates], axis=1)
        return pooled, lowest_strata(rates, comparisons, names, self.strata)

    def add_to(self, entry: Fields, fields: Fields) -> None:
        """Give the table's `entry` its ratios. That of one attribute also gets tests, and is shown."""
        rates, attribute, names = self.rates, self.groups.attribute, self.groups.names
        present = rates.whole > 0
        mixed = present.sum(axis=0) > 1
        if not any(mixed & rates.part.any(axis=0) & (rates.part < rates.whole).any(axis=0)):
            return
        meets = present @ present.T
        np.fill_diagonal(meets, False)
        found, lowest = self.ratios(len(entry["attributes"]))
        value, low, high = np.where(meets, found[:3, None], np.nan)  # by one estimator
        add_pairs(entry, RATIO_WITHIN, value, low, high)
        entry["within"] = {
            "by": self.strata.attribute,
            "rows_alone": int(self.sizes[:, ~mixed].sum()),
            "lowest": lowest,
        }
        if len(entry["attributes"]) > 1:
            return
        if alone := list(compress(names, self.compared & ~meets.any(axis=1))):
            text = f"{attribute}: {quoted(alone)} shares no stratum with another group, so it is in no ratio within."
            fields["warnings"].append(Note("apart", text, [_WITHIN], attribute, Concern.DOUBT))
        pair = gravest_pair(value, high)
        *pooled, p_value = found[:, pair[0], pair[1]].tolist()
        entry["within"] |= {
            "pair": [names[group] for group in pair],
            "p_value": p_value,
            "strata_differ_p_value": strata_differ(rates[pair]),
        }
        fields["strata"] += self._tables()
        self._exhibit(entry, fields, pair, pooled)

    def _tables(self) -> list[Fields]:
        """Each stratum's table, for the record."""
        attribute = self.groups.attribute
        tables: list[Fields] = [{"attribute": attribute, "stratum": name, "groups": []} for name in self.strata.names]
        for cell in zip(*self.sizes.nonzero(), strict=True):
            group, stratum = cell
            counts = {"rows": int(self.sizes[cell]), "selected": round(self.people.part[cell])}
            entry = {"values": [self.groups.names[group]], **counts, "rate": number(self.every.value[cell])}
            tables[stratum]["groups"].append(entry)
        return tables

    def _exhibit(self, entry: Fields, fields: Fields, pair: list[int], pooled: list[float]) -> None:
        """The `pair`'s ratio over all rows, `pooled` with its ends, and in each stratum."""
        by, within = self.strata.attribute, entry["within"]
        each, sizes = self.rates[pair], self.sizes[pair]
        overall = Rates.of(*self.sums[:, :, pair].sum(axis=3))

        def line(name: str, rows: np.ndarray, rates: Rates) -> Fields:
            shown = {f"Rate of {group}": number(rate) for group, rate in zip(within["pair"], rates.value, strict=True)}
            return {by: name, "Rows": f"{rows[0]:,} / {rows[1]:,}", **shown, "Ratio": _cell(astuple(_ratio(rates)))}

        surest = _ratio(each).high.argsort(stable=True)[:_MOST_SHOWN]
        lines = [line("All rows", sizes.sum(axis=1), overall), {by: "Within each", "Ratio": _cell(pooled)}]
        lines += [line(self.strata.names[place], sizes[:, place], each[:, place]) for place in surest]

        finding = ratio_finding("within", f"Among people with the same {by}", within["pair"], *pooled)
        finding.detail += f" Over all rows it is {_ratio(overall).value:.2f}."
        finding = gravest_within(finding, entry, fields)

        groups = [f"{group['values'][0]} {group[_WITHIN]:.2f}" for group in entry["groups"] if _WITHIN in group]
        differ, alone, count = within["strata_differ_p_value"], within["rows_alone"], len(self.strata.names)
        notes = [
            f"“Within each” is the Mantel-Haenszel ratio (p = {within['p_value']:.2g}). Brackets hold 95% intervals.",
            "It is the worst of several pairs, so its high end allows for all of them." if len(groups) > 2 else "",
            "" if differ is None else f"That all strata have the same odds ratio has p = {differ:.2g}.",
            f"Rows in strata that hold one group only, and take no part: {alone:,}." if alone else "",
            f"These are the {_MOST_SHOWN} surest gaps, of {count:,} strata." if count > _MOST_SHOWN else "",
            f"Each group's lowest ratio within {by}: {listed(groups)}." if len(groups) > 2 else "",
        ]
        add_exhibit(fields, f"{' against '.join(within['pair'])}, within {by}", lines, finding, notes, **RATIO_PLOT)


def lowest_strata(compared: Rates, comparisons: int, names: tuple[str, ...], strata: Grouping) -> list[Fields]:
    """From rates [groups, strata], each group's surest gap in one stratum, allowing for all. The surest is first.

    Gaps that point opposite ways cancel out, so the pooled ratio may show none of them.
    """
    rates = clopper_pearson(compared, comparisons * len(strata.names))
    leaders = np.nan_to_num(rates.low).argmax(axis=0)
    ratios = rates / rates[leaders, range(len(leaders))]
    highs = np.fmin(ratios.high, 1)
    ranks = highs - ((highs < 1) & (ratios.value < _FAR))
    return [
        {
            "stratum": strata.names[stratum],
            "pair": [names[group], names[leaders[stratum]]],
            "figure": number(ratios.value[group, stratum]),
            "at_most": float(highs[group, stratum]),
            "significant": bool(highs[group, stratum] < 1),
        }
        for group, stratum in sorted(enumerate(ranks.argmin(axis=1)), key=ranks.__getitem__)
    ]


def gravest_within(finding: Note, entry: Fields, fields: Fields) -> Note:
    """The `finding` on a table's pooled ratio; or one on a stratum, if that has a sure gap which the former hides.

    Either harm keeps the gaps that are over all rows from passing.
    """
    (attribute,), by, lowest = entry["attributes"], entry["within"]["by"], entry["within"]["lowest"][0]
    is_far = lowest["significant"] and lowest["figure"] < _FAR
    if finding.concern != Concern.HARM and (is_far or lowest["at_most"] < FOUR_FIFTHS):
        where = f"Where {by} is “{lowest['stratum']}”"
        hidden = ratio_finding("within", where, lowest["pair"], lowest["figure"], 0, lowest["at_most"])
        finding = Note("within", hidden, concern=Concern.HARM, detail=f"Other strata hide that. {finding}")
    if finding.concern == Concern.HARM:
        text = f"Only impact_ratio compares people within {by}, where it finds a gap by {attribute}. Gate that."
        others = [name for name in needing("groups") if name != IMPACT_RATIO.name]
        fields["warnings"].append(Note("not_within", text, others, attribute, Concern.DOUBT))
    return finding


def _ratio(pair: Rates) -> Estimates:
    return wilson(pair[0]) / wilson(pair[1])


def _cell(estimate: Iterable[float]) -> list[float | None] | None:
    """A value and the ends of its interval. None is undefined, or an end that is unbounded."""
    cell = list(map(number, estimate))
    return None if cell[0] is None else cell
