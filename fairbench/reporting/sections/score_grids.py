"""What one audit's scores show: their calibration, and the figures at other thresholds."""

import numpy as np

from fairbench.reporting.document import TextCell, TextGrid, number
from fairbench.results.records import Record

_THRESHOLDS_LISTED = 9


def calibration_note(record: Record) -> str:
    """Empty where the scores are no probabilities, or there is no label."""
    calibration = record.calibration or {}
    if calibration.get("error") is None:
        return ""
    return (
        f"Calibration error {number(calibration['error'])}: the mean distance between the chance that a score states "
        f"and what happened. Brier score {number(calibration['brier'])}."
    )


def score_grids(record: Record) -> list[TextGrid]:
    """The numbers behind the two figures of scores."""
    return [grid for grid in (_threshold_grid(record), _calibration_grid(record)) if grid]


def _threshold_grid(record: Record) -> TextGrid | None:
    if not (curve := record.thresholds):
        return None
    values = curve["values"]
    places = set(np.linspace(0, len(values) - 1, _THRESHOLDS_LISTED + 2).round().astype(int)[1:-1])
    places |= {values.index(curve["chosen"])} if curve["chosen"] in values else set()
    series = {"Share selected": curve["positive_rate"]}
    series |= {"ACC": curve["acc"]} if any(value is not None for value in curve["acc"]) else {}
    series |= {f"Impact ratio [{attribute}]": ratios for attribute, ratios in curve["impact_ratio"].items()}
    rows = [
        [
            TextCell(f"{values[place]:.4g}" + " (used)" * (values[place] == curve["chosen"])),
            *(TextCell(number(figures[place])) for figures in series.values()),
        ]
        for place in sorted(places)
    ]
    note = "A threshold chosen from these rows will look better on them than on new ones."
    return TextGrid("At other thresholds", ["Threshold", *series], rows, [note], detailed=True)


def _calibration_grid(record: Record) -> TextGrid | None:
    if not (bins := (record.calibration or {}).get("bins")):
        return None
    rows = [
        [
            TextCell(f"{each['score']:.3g}"),
            TextCell(f"{each['rows']:,}"),
            TextCell(number(each["outcome"]), share=each["outcome"]),
        ]
        for each in bins
    ]
    header = ["Mean score", "Rows", f"Share truly “{record.favorable}”"]
    return TextGrid("Calibration", header, rows, list(filter(None, [calibration_note(record)])), detailed=True)
