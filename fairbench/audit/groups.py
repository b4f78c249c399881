"""Group fairness from decisions alone: parity gaps, impact ratios and Fisher's test."""

from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations

import numpy as np
from scipy.special import gammaln

MAX_CELLS = 200
SMALL_GROUP = 30
FOUR_FIFTHS = Fraction(4, 5)


@dataclass(frozen=True)
class Grouping:
    """One attribute's groups. `codes` [rows] indexes `names`; -1 is a row whose group is unknown."""

    attribute: str
    names: tuple[str, ...]
    codes: np.ndarray


def parity_gaps(counts: np.ndarray, favorable: int | None) -> dict[str, float | None]:
    """SPD, EOD and AVOD for the worst pair of groups, from `counts` [groups, true class, decided class].

    Each is taken for the favorable class against the rest, or for its own worst class if none is named.
    A group whose rate is undefined is left out, and a gap is None when fewer than two groups remain.
    """
    rates = _rates(counts.sum(axis=1))
    true_rates, false_rates = _error_rates(counts)
    targets = _targets(counts.shape[2], favorable)
    # |a| + |b| = max(|a + b|, |a − b|), so AVOD's worst pair needs no loop over pairs.
    odds = np.hstack([(true_rates + sign * false_rates)[:, targets] / 2 for sign in (1, -1)])
    return {"spd": _widest(rates[:, targets]), "eod": _widest(true_rates[:, targets]), "avod": _widest(odds)}


def group_tables(
    groupings: Sequence[Grouping],
    decisions: np.ndarray,
    labels: np.ndarray | None,
    classes: Sequence[str],
    favorable: int | None,
) -> tuple[list[dict], list[str]]:
    """One JSON-ready table for each attribute and then each intersection, and the reasons for what is missing.

    `decisions` and `labels` [rows] index `classes`; a label of -1 is a row without one, which counts towards
    selection rates only. Tables list only the groups that occur. With no favorable class, a table's rows describe
    the class with the widest gap in selection rates.
    """
    size = len(classes)
    # Rows with no label get a true class of their own, after the real ones.
    truth = np.full(len(decisions), size) if labels is None else np.where(labels < 0, size, labels.astype(np.intp))
    outcomes = truth * size + decisions.astype(np.intp)
    log_factorials = gammaln(np.arange(len(decisions) + 1) + 1.0)
    labelled = bool((truth < size).any())

    tables: list[dict] = []
    reasons = [] if labelled or not groupings else ["EOD and AVOD are undefined: the rows have no labels."]
    for members in _attribute_sets(groupings):
        attributes = [member.attribute for member in members]
        known, cells, examples = _cells(members)
        if len(members) > 1 and len(examples) > MAX_CELLS:
            reasons.append(f"{' × '.join(attributes)}: not tabulated, as it has more than {MAX_CELLS} groups.")
            continue
        shape = (len(examples), size + 1, size)
        counts = np.bincount(cells * (size + 1) * size + outcomes[known], minlength=np.prod(shape)).reshape(shape)
        values = [[member.names[member.codes[row]] for member in members] for row in examples]
        table = {"attributes": attributes, "unknown": len(decisions) - len(known)}
        tables.append(table | _table(counts, values, classes, favorable, log_factorials))
        if len(members) == 1 and (causes := _causes(tables[-1], counts[:, :size], favorable, labelled)):
            reasons.append(f"{attributes[0]}: {'; '.join(causes)}.")
    return tables, reasons


def _attribute_sets(groupings: Sequence[Grouping]) -> list[tuple[Grouping, ...]]:
    """Each attribute, every pair, and all together."""
    sizes = sorted({1, 2, max(len(groupings), 1)})
    return [members for size in sizes for members in combinations(groupings, size)]


def _cells(members: Sequence[Grouping]) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """The rows known in every attribute [known], the cell of each [known], and one row of each cell [cells]."""
    known = np.flatnonzero(np.logical_and.reduce([member.codes >= 0 for member in members]))
    cells = np.zeros(len(known), dtype=np.intp)
    for member in members:
        # Renumbering after each attribute keeps the codes small however many attributes there are.
        cells = cells * len(member.names) + member.codes[known]
        cells = (np.cumsum(np.bincount(cells) > 0) - 1)[cells]
    examples = np.empty(cells.max(initial=-1) + 1, dtype=np.intp)
    examples[cells] = known
    return known, cells, examples


def _table(
    counts: np.ndarray,
    values: list[list[str]],
    classes: Sequence[str],
    favorable: int | None,
    log_factorials: np.ndarray,
) -> dict:
    """The figures for `counts` [groups, true class or none, decided class]."""
    decided = counts.sum(axis=1)
    rates = _rates(decided)
    by_class = [_widest(rates[:, [index]]) for index in range(len(classes))]
    shown = favorable
    if shown is None:
        # Two classes always tie, up to rounding; the later one is by custom the positive one.
        shown = max(range(len(classes)), key=lambda index: (round(by_class[index] or 0.0, 12), index))
    gaps = parity_gaps(counts[:, :-1], favorable)
    true_rates, false_rates = _error_rates(counts[:, :-1])

    rows, selected = decided.sum(axis=1).tolist(), decided[:, shown].tolist()
    exact = [Fraction(part, whole) for part, whole in zip(selected, rows, strict=True)]
    # Of groups that share the highest rate, the largest gives the strongest test.
    top = max(range(len(rows)), key=lambda group: (exact[group], rows[group]), default=0)
    groups = []
    for group, names in enumerate(values):
        ratio = exact[group] / exact[top] if len(rows) > 1 and selected[top] else None
        pair = (selected[group], rows[group], selected[top], rows[top])
        groups.append(
            {
                "values": names,
                "rows": rows[group],
                "selected": selected[group],
                "rate": float(exact[group]),
                "tpr": _number(true_rates[group, shown]),
                "fpr": _number(false_rates[group, shown]),
                "impact_ratio": None if ratio is None else float(ratio),
                "below_four_fifths": ratio is not None and ratio < FOUR_FIFTHS,
                "p_value": None if group == top else _fisher(*pair, log_factorials),
                "small": rows[group] < SMALL_GROUP,
            }
        )
    return {
        "class": classes[shown],
        "spd": by_class[shown],
        "eod": gaps["eod"],
        "avod": gaps["avod"],
        "impact_ratio": float(min(exact) / exact[top]) if len(rows) > 1 and selected[top] else None,
        "spd_by_class": dict(zip(classes, by_class, strict=True)),
        "groups": groups,
    }


def _causes(table: dict, counts: np.ndarray, favorable: int | None, labelled: bool) -> list[str]:
    """Why figures of `table` are undefined or partial. `counts` is [groups, true class, decided class]."""
    if len(counts) < 2:
        return ["group metrics are undefined, as fewer than two groups occur"]
    causes = []
    if table["impact_ratio"] is None:
        causes.append("the impact ratio is undefined, as nobody was selected")
    if labelled:
        targets = _targets(counts.shape[2], favorable)
        no_positives, no_negatives = (np.isnan(rates[:, targets]).any() for rates in _error_rates(counts))
        kind = "some" if favorable is None else "the favorable"
        if no_positives and table["eod"] is None:
            causes.append(f"EOD and AVOD are undefined, as fewer than two groups have rows of {kind} class")
            return causes
        if no_positives:
            causes.append(f"EOD and AVOD leave out groups with no rows of {kind} class")
        if table["avod"] is None:
            causes.append(f"AVOD is undefined, as fewer than two groups have rows both in and outside {kind} class")
        elif no_negatives:
            causes.append(f"AVOD leaves out groups with no rows outside {kind} class")
    return causes


def _targets(classes: int, favorable: int | None) -> list[int]:
    return list(range(classes)) if favorable is None else [favorable]


def _share(part: np.ndarray, whole: np.ndarray) -> np.ndarray:
    return np.divide(part, whole, out=np.full(part.shape, np.nan), where=whole > 0)


def _rates(decided: np.ndarray) -> np.ndarray:
    """Selection rates [groups, classes] from counts of the same shape; NaN for an empty group."""
    return _share(decided, decided.sum(axis=1, keepdims=True))


def _error_rates(counts: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """TPR and FPR [groups, classes] of each class against the rest; NaN where undefined."""
    hits = np.diagonal(counts, axis1=1, axis2=2)
    positives = counts.sum(axis=2)
    negatives = positives.sum(axis=1, keepdims=True) - positives
    return _share(hits, positives), _share(counts.sum(axis=1) - hits, negatives)


def _widest(rates: np.ndarray) -> float | None:
    """The widest gap within a column of `rates` [groups, columns], among columns with two defined rates."""
    usable = rates[:, (~np.isnan(rates)).sum(axis=0) >= 2]
    return float((np.nanmax(usable, axis=0) - np.nanmin(usable, axis=0)).max()) if usable.size else None


def _number(value: float) -> float | None:
    return None if np.isnan(value) else float(value)


def _fisher(selected: int, rows: int, other_selected: int, other_rows: int, log_factorials: np.ndarray) -> float:
    """Two-sided Fisher test: the chance, given the margins, of a table no likelier than the one seen."""
    total = selected + other_selected
    possible = np.arange(max(0, total - other_rows), min(rows, total) + 1)
    cells = (possible, rows - possible, total - possible, other_rows - total + possible)
    logs = -np.add.reduce([log_factorials[cell] for cell in cells])
    chances = np.exp(logs - logs.max())
    # The allowance keeps tables that are exactly as likely, which rounding would otherwise split.
    as_extreme = logs <= logs[selected - possible[0]] + 1e-7
    return min(1.0, float(chances[as_extreme].sum() / chances.sum()))
