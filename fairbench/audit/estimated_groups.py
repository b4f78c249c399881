"""The analysis of `--probabilities`: an attribute that is known only as each row's chances, as from surname and place.

There are two estimators of a group's selection rate. The *weighted* one counts each row in each group by its chance,
and understates a gap that works through the attribute. The *regressed* one fits the decisions on the chances, and
overstates a gap that works through place. The truth lies between them if both effects point the same way (Chen et
al., 2019; Elzayn et al., 2023). So a figure is the harsher of the two, and a gate passes only if both do.
"""

import math
from itertools import compress

import numpy as np

from fairbench.audit.adjusting import Adjustment, Compared
from fairbench.audit.case import Case
from fairbench.audit.doubts import add_recounts
from fairbench.audit.gap_exhibits import BETWEEN
from fairbench.audit.group_tables import quoted
from fairbench.audit.intervals import normal_quantile
from fairbench.audit.outcomes import explain_undefined
from fairbench.audit.parity import SMALL_GROUP
from fairbench.audit.people import evidence
from fairbench.audit.rates import Rates, sums
from fairbench.audit.strata import gravest_within, lowest_strata
from fairbench.data.grouping import Grouping
from fairbench.data.strata import strata_of
from fairbench.errors import InputError
from fairbench.notes import Concern, Note
from fairbench.results.exhibits import (
    RATIO_PLOT,
    add_exhibit,
    add_headline,
    add_pairs,
    gravest_pair,
    ratio_finding,
)
from fairbench.results.metrics import (
    ADJUSTED_GAP,
    COUNTERPART_METRICS,
    FOUR_FIFTHS,
    IMPACT_RATIO,
    METRICS,
    RATIO_WITHIN,
    REFERENCE_RATIO,
    Metric,
    group_metrics,
)
from fairbench.results.records import Fields

_RATIO = IMPACT_RATIO.name

# The groups' selection rates [groups], and the covariance [groups, groups] of their errors.
_Estimate = tuple[np.ndarray, np.ndarray]


def analyse(case: Case, fields: Fields) -> None:
    rows, estimated = case.dataset, case.dataset.description.probabilities
    if not rows.schema.favored:
        raise InputError("--probabilities needs to know which outcome is the good one. Name it with --favorable.")
    tables = [_table(case, rows.all_groupings[attribute], case.outcomes, fields) for attribute in estimated]
    single, crossed = fields["groups"][: len(rows.sensitive)] + tables, fields["groups"][len(rows.sensitive) :]
    fields |= {"sensitive": list(rows.all_groupings), "groups": single + crossed}
    for name in group_metrics():
        if name in fields["metrics"] or name in tables[0]:
            add_headline(fields, METRICS[name], single)
    for (attribute, columns), table in zip(estimated.items(), tables, strict=True):
        if table["unknown"]:
            text = f"{attribute}: {table['unknown']:,} rows have no chances, and are in no group."
            fields["warnings"].append(Note("no_chances", text, group_metrics(), attribute))
        add_recounts(case, rows.all_groupings[attribute], case.outcomes, _recount, table, fields)
        if case.columns_read.intersection(columns):
            text = f"The model reads the chances of {attribute}, and no counterpart changes those."
            fields["warnings"].append(Note("reads_chances", text, COUNTERPART_METRICS, concern=Concern.DOUBT))
        elif case.has_model:
            fields["audit"].setdefault("unread", []).append(attribute)
        if not table["groups"]:
            text = (
                f"{attribute}: no ratio can be estimated. That takes two groups, someone selected, and chances that "
                "vary, each in its own way."
            )
            explain_undefined(fields, [Note("not_estimable", text, group_metrics(), attribute, Concern.DOUBT)])
    text = (
        f"For {' and '.join(estimated)}, only selection rates can be estimated from chances: there are no error "
        "rates or intersections. To gate those of another attribute, name it, as in eod[sex]."
    )
    unmeasured = [name for name in group_metrics() if name not in (*tables[0], ADJUSTED_GAP.name)]
    explain_undefined(fields, [Note("only_selection", text, unmeasured)])


@np.errstate(divide="ignore", invalid="ignore")
def _pairs(metric: Metric, rates: np.ndarray, covariance: np.ndarray) -> np.ndarray:
    """A figure and its ends [3, groups, other groups]. The end that asserts a gap allows for every pair."""
    own, variances = rates[:, None], covariance.diagonal()
    factor = own / rates if metric.is_ratio else 1
    error = np.sqrt(abs(variances[:, None] + factor**2 * variances - 2 * factor * covariance))
    plain, widened = normal_quantile(), normal_quantile(math.comb(len(rates), 2))
    if metric.is_ratio:
        return np.where(rates > 0, factor + np.multiply.outer([0, -plain, widened], error / rates), np.nan).clip(0)
    return (rates - own + np.multiply.outer([0, -widened, plain], error)).clip(max=1)


def _estimates(compared: Compared, strata: Grouping | None = None) -> list[_Estimate]:
    """By both estimators, which are those of an adjusted gap; or none, if the chances vary in no stratum."""
    adjustment, chances = Adjustment(compared, strata, controlled=False), compared.chances
    if chances is None or adjustment.obstacle or adjustment.linear.tied.any():
        return []
    fit, shares, found = adjustment.linear, compared.weights / len(compared.rows), []
    leverages = np.array([fit.leverage(group) for group in range(len(fit.slopes))])
    regressed = fit.slopes, leverages * fit.weights * fit.residuals
    for gaps, influences in (adjustment.weighted, regressed):
        # The gaps are set around the rate of all rows together.
        rest = compared.outcome - chances @ gaps
        level = shares @ rest
        errors = influences - shares @ chances @ influences + shares * (rest - level)
        by_person = np.array([np.bincount(adjustment.design.people, each) for each in errors])
        # Rows that all agree show no spread, and must not look certain.
        found.append((level + gaps, by_person @ by_person.T + np.diag(compared.totals**-2)))
    return found


def _recount(case: Case, groups: Grouping, selected: np.ndarray) -> dict[str, Fields]:
    table = _table(case, groups, selected, {"warnings": []})
    return {group["values"][0]: group for group in table["groups"] if "significant" in group}


def _table(case: Case, groups: Grouping, selected: np.ndarray, fields: Fields) -> Fields:
    """The attribute's entry among a record's `groups`. The groups' rates are the weighted ones."""
    attribute, names, chances = groups.attribute, groups.names, groups.chances
    assert chances is not None and groups.unknown
    compared = Compared(case, [groups], selected)
    sizes, counted, chosen = compared.sizes, ~compared.small, selected @ chances
    unknown = int((groups.unknown.codes >= 0).sum())
    table: Fields = {"attributes": [attribute], "unknown": unknown, "groups": [], "doubts": [], _RATIO: None}
    table |= {"intervals": {}, "significant": {}, "estimators": {}}
    overall = sum(counted) > 1 and chosen.any() and _estimates(compared)
    if not overall:
        return table
    (weighted, _), (_, covariance) = overall
    # A group that no row is likely to be in can get any regressed rate, and would then set every other group's ratio.
    faint = counted & (covariance.diagonal() > 0.25 / SMALL_GROUP)
    if not compared.minimum.stated and faint.any() and sum(~faint) > 1:
        counted &= ~faint
        text = (
            f"{attribute}: the chances say too little about {quoted(compress(names, faint))} to show how they fare. To "
            f"leave them out, state --min-group {math.ceil(sizes[faint].max()) + 1}."
        )
        fields["warnings"].append(Note("small", text, group_metrics(), attribute, Concern.DOUBT))
    for place, name in enumerate(names):
        group = {"values": [name], "rows": round(sizes[place]), "counted": bool(counted[place])}
        group |= {"selected": round(chosen[place]), "rate": float(weighted[place].clip(0, 1))}
        table["groups"].append(group | {_RATIO: None, "intervals": {}})

    def measure(metric: Metric, estimates: list[_Estimate], others: np.ndarray) -> None:
        """Set each group against the `others` [groups]."""
        pairs = np.stack([_pairs(metric, *each) for each in estimates], axis=1)
        value, low, high = np.where(np.outer(counted, others), pairs, np.nan)
        add_pairs(table, metric, value, low, high)
        if metric in (IMPACT_RATIO, RATIO_WITHIN):
            _exhibit(table, metric, pairs, gravest_pair(value, high), fields)

    measure(IMPACT_RATIO, overall, counted)
    measure(METRICS["spd"], overall, counted)
    if groups.reference is not None:
        measure(REFERENCE_RATIO, overall, np.equal(names, groups.reference))
    if (strata := strata_of(case.dataset)) and (within := _estimates(compared, strata)):
        by_person, codes, count = evidence(case.dataset, selected), strata.codes, len(strata.names)
        sides = [[sums(codes, count, by_person, own * side) for own in chances.T] for side in (selected, 1 - selected)]
        # These rates are the weighted ones, which understate a gap.
        rates = Rates.of(*np.swapaxes(sides, 1, 2)).only(counted[:, None])
        table["within"] = {
            "by": strata.attribute,
            "lowest": lowest_strata(rates, math.comb(len(names), 2), names, strata),
        }
        measure(RATIO_WITHIN, within, counted)
    return table


def _exhibit(table: Fields, metric: Metric, pairs: np.ndarray, pair: list[int], fields: Fields) -> None:
    """`pairs` is [value and ends, estimators, groups, other groups]. The finding is about one `pair`."""
    (attribute,), groups = table["attributes"], table["groups"]
    values, lows, highs = pairs[..., pair[0], pair[1]]
    where = f"By estimated {attribute}" + (", within strata" if metric == RATIO_WITHIN else "")
    names = [groups[each]["values"][0] for each in pair]
    finding = ratio_finding("estimated", where, names, min(values), min(lows), max(highs))
    if finding.concern and min(values) < FOUR_FIFTHS <= max(values):
        finding.concern, finding.detail = Concern.DOUBT, "Only one of them meets the four-fifths rule of thumb."
    finding.detail = f"That is the harsher of two estimates; the other is {max(values):.2f}. {finding.detail}"
    if metric == RATIO_WITHIN:
        finding = gravest_within(finding, table, fields)
    lines = [
        {"Group": group["values"][0], "Expected rows": group["rows"]}
        | {estimator.capitalize(): cell for estimator, cell in group.get("estimators", {}).get(metric.name, {}).items()}
        for group in groups
    ]
    note = f"Each is a group's rate over the highest, with its 95% interval. {BETWEEN}"
    add_exhibit(fields, where, lines, finding, [note], **RATIO_PLOT)
