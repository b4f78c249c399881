"""What one audit's scores show: their calibration, and the figures at other thresholds."""

from collections.abc import Iterator

import numpy as np

from fairbench.reporting.document import Row, TextCell, TextGrid
from fairbench.reporting.wording import number
from fairbench.results.records import Fields

_THRESHOLDS_LISTED = 9


def evenly(length: int, count: int) -> list[int]:
    """`count` places spread over a list of that `length`, from its first to its last. In a short list they repeat."""
    return np.linspace(0, length - 1, count).round().astype(int).tolist()


def calibration_note(calibration: Fields) -> str:
    """Empty where the scores are no probabilities, or there is no label."""
    if calibration.get("error") is None:
        return ""
    return (
        f"Calibration error {number(calibration['error'])}: the mean distance between the chance that a score states "
        f"and what happened. Brier score {number(calibration['brier'])}."
    )


def score_grids(record: Fields) -> Iterator[TextGrid]:
    """The numbers behind the two figures of scores."""
    if record["thresholds"]:
        yield _threshold_grid(record["thresholds"])
    if bins := record["calibration"].get("bins"):
        header = ["Mean score", "Rows", f"Share truly “{record['favorable']}”"]
        notes = [calibration_note(record["calibration"])]
        yield TextGrid("Calibration", header, list(map(_bin_row, bins)), notes, detailed=True)


def _threshold_grid(curve: Fields) -> TextGrid:
    values, chosen = curve["values"], curve["chosen"]
    places = set(evenly(len(values), _THRESHOLDS_LISTED + 2)[1:-1])
    if chosen in values:
        places.add(values.index(chosen))
    series = {"Share selected": curve["positive_rate"]}
    if any(value is not None for value in curve["acc"]):
        series["ACC"] = curve["acc"]
    series |= {f"Impact ratio [{attribute}]": ratios for attribute, ratios in curve["impact_ratio"].items()}
    rows = [
        [
            f"{values[place]:.4g}" + (" (used)" if values[place] == chosen else ""),
            *(number(figures[place]) for figures in series.values()),
        ]
        for place in sorted(places)
    ]
    note = "A threshold chosen from these rows will look better on them than on new ones."
    return TextGrid("At other thresholds", ["Threshold", *series], rows, [note], detailed=True)


def _bin_row(each: Fields) -> Row:
    return [f"{each['score']:.3g}", f"{each['rows']:,}", TextCell(number(each["outcome"]), share=each["outcome"])]
