"""Pairs for a file review: two people who are alike in the controls, and differ in their group and their outcome."""

from scipy import sparse

from fairbench.audit.adjusting import Adjustment, Compared
from fairbench.audit.case import Case
from fairbench.data.grouping import Grouping
from fairbench.data.randomness import stream
from fairbench.data.strata import strata_of
from fairbench.results.records import Fields
from fairbench.spelling import as_text

_SHOWN, _LISTED, _MOST_REFUSED, _MOST_SELECTED = 10, 100, 3_000, 30_000
_APART = 1e4


def analyse(case: Case, fields: Fields) -> None:
    rows = case.dataset
    if rows.description.legitimate and rows.schema.favored:
        fields["matched_pairs"] = [matched_pairs(case, each) for each in rows.groupings if (each.codes >= 0).any()]
        fields["tables"] += fields["matched_pairs"]


def matched_pairs(case: Case, grouping: Grouping) -> Fields:
    """The closest pairs with one person of the reference group, as one of a record's `tables`.

    A distance counts standard deviations and unequal categories.
    """
    from sklearn.metrics import pairwise_distances_argmin_min

    compared = Compared(case, [grouping])
    adjustment = Adjustment(compared, strata_of(case.dataset))
    values, places, design = adjustment.values, adjustment.places, adjustment.design
    # The groups' terms give way to the strata's, which are so long that no pair can span two.
    values[:, 0], places[:, 0] = _APART, adjustment.starts[-1] + design.strata
    points = sparse.csr_array((values.ravel(), places.ravel(), design.terms.indptr))
    # Two blanks are no likeness.
    known = case.dataset.table.frame[adjustment.controls].notna().all(axis=1).to_numpy()
    generator = stream(0, "pairs")
    order = generator.permutation(known[case.dataset.positions[compared.rows]].nonzero()[0])
    selected, inside = compared.outcome[order] > 0.5, compared.codes[order] == compared.reference
    numbers, pairs = case.dataset.cells.index.to_numpy()[compared.rows], {}
    for side in (~inside, inside):
        refused, others = order[side & ~selected][:_MOST_REFUSED], order[~side & selected][:_MOST_SELECTED]
        if len(refused) and len(others):
            nearest, distances = pairwise_distances_argmin_min(points[refused], points[others])
            # By their rows in the file, so that --counts repeats none. Equally close pairs come in no set direction.
            for distance, *pair in zip(distances.round(3).tolist(), refused, others[nearest], strict=True):
                pairs[tuple(numbers[pair])] = distance, generator.random(), pair
    lines, names = [], [grouping.attribute, *adjustment.controls, *case.dataset.description.within]
    for distance, _, pair in sorted(pairs.values())[:_LISTED]:
        cells = case.dataset.take(compared.rows[pair]).cells[names].astype(object).fillna("").map(as_text)
        cells = cells.replace(" 00:00:00$", "", regex=True)
        line = {"Refused row": str(cells.index[0] + 1), "Selected row": str(cells.index[1] + 1), "Distance": distance}
        if distance < _APART:
            lines.append(line | {name: " / ".join(cells[name].unique()) for name in names})
    note = (
        "Where a pair differs, the refused person comes first. Rows that lack a control take no part. In each "
        f"direction, the search takes at most {_MOST_REFUSED:,} refused and {_MOST_SELECTED:,} selected, at random."
    )
    return {
        "title": f"The closest pairs with another {grouping.attribute}",
        "rows": lines,
        "notes": [note],
        "brief": _SHOWN,
    }
