"""Gaps against a reference group, as a report's tables and sentences."""

from fairbench.audit.adjusting import Adjustment, Compared
from fairbench.notes import Concern, Note
from fairbench.results.exhibits import add_exhibit
from fairbench.results.metrics import UNSETTLED
from fairbench.results.names import listed
from fairbench.results.records import Fields

NOTABLE, _WIDE = 0.05, 0.2  # of the outcome's scale: a gap that is worth a headline, and one that must be ruled out
BETWEEN = (
    "The truth lies between the two estimates if the chances are right, and if any gap through the attribute and any "
    "through what it was estimated from, such as place, point the same way."
)
TWO_ESTIMATES = f"A figure is the regressed estimate, unless it is headed weighted. {BETWEEN}"


def figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 100 else f"{value:.3g}"


def cell(found: Fields, name: str = "gap") -> list[float] | None:
    """An estimate, as an exhibit takes it."""
    return None if found.get(name) is None else [found[name], *found["intervals"][name]]


def gap_cells(heading: str, found: Fields) -> Fields:
    """A gap as an exhibit's column, and beside it any weighted one."""
    return {heading: cell(found)} | ({f"{heading}, weighted": cell(found["weighted"])} if "weighted" in found else {})


def gap_finding(compared: Compared, entries: list[Fields], held: str = "") -> Note | None:
    """The gravest of some `entries`, whose gaps are those with `held` equal."""
    scale, amounts = compared.case.scale, compared.case.provenance.get("amounts")

    def concern(entry: Fields) -> Concern:
        widest = max(map(abs, entry["intervals"]["gap"]))
        least, most = entry[UNSETTLED]
        if entry["significant"] and least > NOTABLE * scale:
            return Concern.HARM
        is_open = least < most > NOTABLE * scale
        return Concern.DOUBT if is_open or widest > _WIDE * scale else Concern.NONE

    def size(gap: float) -> str:
        return figure(abs(gap)) if amounts else f"{100 * abs(gap):.1f} points"

    def placed(gap: float) -> str:
        return f"{size(gap)} {'below' if gap < 0 else 'above'}"

    measured = [entry for entry in entries if entry["counted"] and entry["gap"] is not None]
    if len(measured) < sum(entry["counted"] for entry in entries) or not measured:
        text = f"Not every group of {compared.groups.attribute} can be compared with the reference."
        return Note("no_adjusted_gap", text, concern=Concern.DOUBT, detail="The warnings say why.")
    entry = max(measured, key=lambda each: (concern(each), abs(each["gap"])))
    what = f"mean {amounts['name']}" if amounts else "selection rate"
    text = f"{what} of “{entry['group']}” is {placed(entry['gap'])} that of “{entry['reference']}”"
    if held:
        text = f"With {held} held equal, the {text}; with nothing held equal, {placed(entry['raw']['gap'])}."
    else:
        text = f"The {text}."
    ends = " to ".join(map(placed, entry["intervals"]["gap"]))
    detail = f"The {'first ' if held else ''}gap's 95% interval is from {ends}."
    if "weighted" in entry:
        text = f"By estimated {entry['attribute']}: {text}"
        detail += f" That is the regressed estimate; the weighted one is {placed(entry['weighted']['gap'])}."
    if not entry["significant"]:
        detail += " It could be chance, allowing for all the groups compared."
    least, most = entry[UNSETTLED]
    if least < most:
        detail += f" Its size could be anywhere from {size(least)} to {size(most)}."
    return Note("adjusted_gap", text, concern=concern(entry), detail=detail)


def add_adjusted_exhibits(adjustment: Adjustment, entries: list[Fields], fields: Fields) -> None:
    compared, held, rows = adjustment.compared, listed(adjustment.held, 4), []
    attribute, reference = compared.groups.attribute, entries[0]["reference"]
    parts: dict[str, Fields] = {}
    for entry in entries:
        row = {"Group": entry["group"]} | gap_cells("Raw gap", entry["raw"]) | gap_cells("Adjusted gap", entry)
        row["Flexible"] = cell(entry.get("flexible", {}))
        if compared.chances is None and not compared.case.has_amounts:
            row |= {"Raw odds ratio": entry["raw"]["odds_ratio"], "Odds ratio": cell(entry, "odds_ratio")}
        rows.append(row)
        for control, part in entry.get("parts", {}).items():
            parts.setdefault(control, {"Held equal": control})[entry["group"]] = part
    notes = [
        f"Each gap is the group minus “{reference}”. Brackets hold 95% intervals. The flexible estimate assumes no "
        "straight lines. A control can itself carry a bias, as a job grade may, so read the raw gap too.",
        "" if compared.chances is None else TWO_ESTIMATES,
        "There is no odds ratio with so few rows for each stratum or value." if adjustment.is_crowded else "",
    ]
    finding, title = gap_finding(compared, entries, held), f"By {attribute}, with {held} held equal"
    add_exhibit(fields, title, rows, finding, notes, columns=["Raw gap", "Adjusted gap"], guide=0, label="Gap")
    notes = ["With the adjusted gap, each column adds up to the raw gap."]
    add_exhibit(fields, f"What accounts for the gaps by {attribute}", list(parts.values()), None, notes)
