"""The analysis of `--legitimate`: each group's gap before and after those columns, the *controls*, are held equal.

A gate is judged by the regression's figure. Where other figures are as credible, the interval named `UNSETTLED`
spans them all, and the gate is inconclusive unless both its ends give one verdict.
"""

from collections.abc import Sequence
from dataclasses import replace
from itertools import compress, product

import numpy as np

from fairbench.audit.adjusting import Adjustment, Compared
from fairbench.audit.case import Case
from fairbench.audit.gap_exhibits import NOTABLE, add_adjusted_exhibits, figure, gap_finding
from fairbench.audit.intervals import normal_quantile
from fairbench.data.grouping import Grouping
from fairbench.data.strata import strata_in, strata_of
from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.results.exhibits import add_exhibit, add_figure, add_headline, add_pairs, add_worst
from fairbench.results.metrics import ADJUSTED_GAP, UNSETTLED
from fairbench.results.names import listed
from fairbench.results.records import Fields
from fairbench.results.statistics import ALPHA

NAME = ADJUSTED_GAP.name
_LEAST_OVERLAP = 0.25
_TAILS_TRIED = 60  # a dozen, each at a fifth of the usual level, since nobody asked about them
_UNSETTLING = ("little_overlap", "estimates_differ", "copy")


def analyse(case: Case, fields: Fields) -> None:
    rows, fields["adjusted"] = case.dataset, []
    if not (case.has_amounts or rows.schema.favored):
        fields["undefined"][NAME] = "it needs --favorable to name the good outcome"
        return
    if not case.has_model and (audited := case.provenance["method"]) in rows.description.legitimate:
        raise InputError(f"{audited!r} is what is audited, so it would explain any gap. Take it out of --legitimate.")
    strata, singles = strata_of(rows), fields["groups"][: len(rows.all_groupings)]
    for table in fields["groups"]:
        if len(table["groups"]) > 1:
            _AdjustedTable(case, strata, table, fields).add()
    add_headline(fields, ADJUSTED_GAP, singles)
    _add_unsettled(fields, singles)
    if fields["metrics"][NAME] is None:
        fields["undefined"].setdefault(
            NAME, "it needs each row's group, and enough rows in two groups of each attribute"
        )
    if case.whole and case.undecided is not None:
        for grouping in case.whole.all_groupings.values():
            _check_left_out(grouping, case.undecided < 0, fields)


class _AdjustedTable:
    """One of a record's group tables as it gets its adjusted gaps. `entries` are by their groups' places in it."""

    def __init__(self, case: Case, strata: Grouping | None, table: Fields, fields: Fields) -> None:
        self.case, self.strata, self.table, self.fields = case, strata, table, fields
        self.members = [case.dataset.all_groupings[name] for name in table["attributes"]]
        self.compared = Compared(case, self.members)
        self.adjustment = Adjustment(self.compared, strata)
        self.entries = {group: self.adjustment.entry(group) for group in self.compared.others}
        self.held = listed(self.adjustment.held, 4)
        self.judged = {
            group: entry
            for group, entry in self.entries.items()
            if entry["gap"] is not None and (entry["counted"] or not self.compared.minimum.stated)
        }

    def add(self) -> None:
        """That of one attribute also gets its entries in `adjusted`, and is shown."""
        fields, entries = self.fields, list(self.entries.values())
        if len(self.members) > 1:
            self._add_intersection()
            return
        fields["adjusted"] += entries
        if self.adjustment.held:
            self._look_closer()
            add_adjusted_exhibits(self.adjustment, entries, fields)
        self._add_figures()
        if self.table[NAME] is not None:
            self._weigh_groups(entries)
            self._weigh_hidden(*self.members)
            self._weigh_strata()

    def _add_figures(self) -> None:
        compared, groups = self.compared, self.table["groups"]
        sizes = np.full((3, 2, len(groups), 1), np.nan)  # by each estimator, as `add_pairs` takes them
        for group, entry in self.judged.items():
            both = [_size(each, compared.comparisons) for each in (entry.get("weighted", entry), entry)]
            (size, *ends), sizes[..., group, 0] = both[1], np.transpose(both)
            add_figure(groups[group], ADJUSTED_GAP, size, ends, size if entry["significant"] else 0)
            groups[group]["intervals"][UNSETTLED] = entry[UNSETTLED]
            groups[group]["against"] = entry["reference"]
        if compared.chances is not None:
            add_pairs(self.table, ADJUSTED_GAP, *sizes)
        # A gate may name the reference, which differs from the others as much as they do from it.
        counted = [groups[group] for group, entry in self.entries.items() if entry["counted"]]
        for holder in (self.table, groups[compared.reference]):
            holder.setdefault("intervals", {}).pop(NAME, None)
            add_worst(holder, ADJUSTED_GAP, counted)
            _add_unsettled(holder, counted)

    def _add_intersection(self) -> None:
        """It has a sentence only where a gap is surely wider than those of its attributes add up to."""
        compared, fields = self.compared, self.fields
        # It has no flexible estimate, so whatever unsettles one of its attributes unsettles it.
        if any(note.code in _UNSETTLING and note.attribute in compared.attributes for note in fields["warnings"]):
            for entry in self.judged.values():
                self._unsettle(entry)
        self._add_figures()
        singles = zip(self.case.dataset.sensitive, fields["groups"], strict=False)
        alone = sum(table.get(NAME) or 0 for name, table in singles if name in compared.attributes)
        wider = [
            entry | {"raw": self.adjustment.raw.gap(group)}
            for group, entry in self.judged.items()
            if entry["counted"] and _size(entry, compared.comparisons)[1] > alone
        ]
        if wider:
            add_exhibit(fields, "", [], gap_finding(compared, wider, self.held))

    def _unsettle(self, entry: Fields) -> None:
        entry[UNSETTLED] = [0.0, max(abs(entry["gap"]), float(np.ptp(self.compared.outcome)))]

    def _look_closer(self) -> None:
        """Set the raw gap and the flexible estimate beside each entry, and say what limits it."""
        adjustment, held, warn = self.adjustment, self.held, self._warn
        for group, entry in self.entries.items():
            entry["raw"], gap, name = adjustment.raw.gap(group), entry["gap"], repr(entry["group"])
            if gap is None:
                cause = adjustment.obstacle or (
                    "the groups do not overlap, so nobody is alike to compare: a row's "
                    f"{listed(adjustment.tied) or held} gives its group away. Leave out or coarsen that column"
                )
                warn("no_overlap", f"{name} has no adjusted gap, as {cause}.")
                self.fields["undefined"] |= {NAME: cause} if entry["counted"] else {}
                continue
            flexible = entry["flexible"] = adjustment.gap(group, adjustment.flexible)
            # Chances show only a part of what the controls may tell of the groups themselves.
            kept = adjustment.overlap(adjustment.flexible, group)
            overlap = entry["overlap"] = max(0, 1 - self.compared.blur(group) * (1 - kept))
            entry["parts"] = adjustment.parts(group, entry["raw"]["gap"] - gap)
            if group not in self.judged:
                continue
            low, high = flexible["intervals"]["gap"]
            if overlap < _LEAST_OVERLAP:
                self._unsettle(entry)
                text = f"few of {name} and {entry['reference']!r} are alike in {held}"
                warn("little_overlap", f"{text} (overlap {overlap:.2f}). Use fewer or coarser controls.")
            elif not low <= gap <= high:
                sizes = *entry[UNSETTLED], abs(flexible["gap"])
                agree = gap * low > 0 and gap * high > 0  # on which group is ahead
                entry[UNSETTLED] = [min(sizes) if agree else 0.0, max(sizes)]
                text = f"a flexible model puts the gap of {name} at {figure(flexible['gap'])}, and not {figure(gap)}"
                warn("estimates_differ", f"{text}. Some control does not act in a straight line: cut it into bands.")
            ends = entry[UNSETTLED]
            if "weighted" in entry and overlap >= _LEAST_OVERLAP:
                # A control that follows the group itself takes a share of its gap from both estimates.
                ends[1] = max(ends[1], abs(gap) * kept / overlap)
            if adjustment.copies:
                ends[1] = max(ends[1], abs(entry["raw"]["gap"]))
                warn("copy", f"{listed(adjustment.copies)} restates the amounts. Take it out of --legitimate.")
            if adjustment.logistic and entry["odds_ratio"] is None:
                text = (
                    "its group or the controls settle every outcome (separation), so its gap is that of least squares"
                )
                warn("separation", f"{name} has no odds ratio: {text}.")
        if all(entry["gap"] is not None for entry in self.entries.values()) and adjustment.tied:
            text = "No gap suffers from that, but how they share their part of it is arbitrary."
            warn("collinear", f"some or all of {listed(adjustment.tied)} follows from the other columns. {text}")

    def _warn(self, code: str, text: str, gap: float = 0) -> None:
        """The headline has it too, if it is about a notable `gap`."""
        attribute = self.compared.groups.attribute
        self.fields["warnings"].append(Note(code, f"{attribute}: {text}", [NAME], attribute))
        if gap > NOTABLE * self.case.scale:
            add_exhibit(self.fields, "", [], Note(code, f"By {attribute}, {text}", concern=Concern.DOUBT))

    def _widen(self, code: str, gap: float, text: str) -> None:
        """Let no gate pass that would fail at another size of `gap`, which is in no figure. `text` says whose it is."""
        ends = self.table["intervals"][UNSETTLED]
        if gap > ends[1]:
            ends[1] = gap
            self._warn(
                code, f"a gap of {figure(gap)} is not counted: that of {text}", 0 if code == "small_gap" else gap
            )

    def _weigh_groups(self, entries: list[Fields]) -> None:
        """Two groups on either side of the reference are further apart. And a small one may fare worse."""
        compared = self.compared
        sure = sorted((each["gap"], each["group"]) for each in entries if each["counted"] and each["significant"])
        if sure and not compared.is_stated:
            (low, lowest), (high, highest) = sure[0], sure[-1]
            self._widen("wider_pair", high - low, f"{lowest!r} and {highest!r}. Name either in --reference.")
        small = {each["group"]: each["gap"] for each in entries if not each["counted"] and each["gap"]}
        worse = [(abs(gap), name) for name, gap in small.items() if compared.lower_is_better != (gap < 0)]
        if small and compared.minimum.stated:
            self._warn("not_counted", f"--min-group leaves {listed(map(repr, small))} out of {NAME}.")
        elif worse:
            gap, name = max(worse)
            self._widen("small_gap", gap, f"{name!r}, which has few rows. To leave it out, state --min-group.")

    def _weigh_hidden(self, grouping: Grouping) -> None:
        """Make a group of those whose group is unknown; and of the end of a binned range that stands out most."""
        compared = self.compared
        reference = compared.groups.names[compared.reference]

        def weigh(code: str, name: str, rows: np.ndarray, tried: int, remedy: str) -> None:
            apart = replace(grouping, reference=reference).joined(Grouping("", (f"({name})",), rows - 1))
            refit = Adjustment(Compared(self.case, [apart]), self.strata)
            entry = refit.entry(len(refit.compared.sizes) - 1, refit.linear)
            is_sure = entry["significant"] and entry["p_value"] * tried < ALPHA
            if entry["group"] == apart.names[-1] and is_sure and (entry["counted"] or code == "unknown_gap"):
                self._widen(code, abs(entry["gap"]), f"{name!r} and {reference!r}. {remedy}")

        weights = self.case.dataset.weights
        unknown = (grouping.codes < 0) & (weights is None or weights > 0)
        if not grouping.excused and unknown.any():
            how = "name their cells in --missing" if grouping.chances is None else "take them out of the table"
            weigh("unknown_gap", "unknown", unknown, 1, f"To leave those rows out, {how}.")
        if tails := grouping.finer and grouping.finer.tails:
            pulls = compared.weights * self.adjustment.linear.residuals
            name = max(tails, key=lambda each: pulls[tails[each][compared.rows]].sum() ** 2 / max(1, tails[each].sum()))
            weigh("binned_gap", name, tails[name], _TAILS_TRIED, "To accept bins, state them in a description.")

    def _weigh_strata(self) -> None:
        """Opposite gaps in two strata cancel out. A gate weighs each group's widest, as it does a ratio's lowest.

        The categories of a control, such as a job, are strata for this too.
        """
        rows, adjustment = self.case.dataset, self.adjustment
        categories = compress(adjustment.controls, adjustment.categorical)
        by_control = (strata_in(rows.table.frame, [name], rows.positions) for name in categories)
        if not (ways := list(filter(None, [self.strata, *by_control]))):
            return
        widest = self.table.setdefault("within", {})["widest"] = []
        for (group, entry), strata in product(self.judged.items(), ways):
            found, pair = adjustment.widest_stratum(group, strata, len(ways)), [entry["group"], entry["reference"]]
            if found["significant"]:
                widest.append(found | {"pair": pair, "by": strata.attribute})
                text = f"the gap of {pair[0]!r} and {pair[1]!r} is {figure(found['figure'])}. Other strata hide that."
                self._warn("stratum_gap", f"where {strata.attribute} is {found['stratum']!r}, {text}", found["figure"])


def _size(found: Fields, comparisons: int) -> list[float]:
    """A gap's size, with the ends of its interval. The end that asserts a gap allows for all the `comparisons`."""
    size, reach = abs(found["gap"]), found["intervals"]["gap"][1] - found["gap"]
    return [size, max(0, size - reach * normal_quantile(comparisons) / normal_quantile()), size + reach]


def _add_unsettled(holder: Fields, parts: Sequence[Fields]) -> None:
    if NAME in holder["intervals"]:
        holder["intervals"][UNSETTLED] = np.max([part["intervals"][UNSETTLED] for part in parts], axis=0).tolist()


def _check_left_out(grouping: Grouping, missing: np.ndarray, fields: Fields) -> None:
    """A gap among the rows that have an outcome says little if some group more often has none."""
    from scipy.stats import chi2_contingency
    from scipy.stats.contingency import crosstab

    if chi2_contingency(crosstab(grouping.codes, missing).count).pvalue < ALPHA / 5:
        text = (
            f"{grouping.attribute}: some groups more often have an empty outcome, which no gap counts. Fill those "
            "cells; or to judge the others alone, take those rows out of the table."
        )
        note = Note("uneven_missing", text, [NAME], grouping.attribute, Concern.DOUBT)
        fields["warnings"].append(note)
        if "amounts" in fields:  # an audit of decisions says so itself
            add_exhibit(fields, "", [], note)
