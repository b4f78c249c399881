"""The section of one learner on planted bias: the ranking by regret, a heat map, and the parts that were held out."""

from collections.abc import Iterator, Sequence

from fairbench.reporting.document import ReportSection, Row, TextCell, TextGrid
from fairbench.reporting.sections.board_section import board_notes, shortened_warnings
from fairbench.reporting.sections.unequal_terms import contest_warnings, trait_notes, with_traits
from fairbench.reporting.view import View
from fairbench.reporting.wording import UNDEFINED, number
from fairbench.results.comparison import grouped
from fairbench.results.names import counted, listed, metric_label
from fairbench.results.ranking import INCOMPLETE, Entrant
from fairbench.results.records import Fields
from fairbench.results.regret import MIXED, OWN_LEARNER, YARDSTICKS, Regrets, by_world
from fairbench.results.statistics import seeds_needed

_DARKEST = 0.08  # the regret that gets a heat map's full shade
_HALVES = {"regret[in sight]": "in sight", "regret[held out]": "held out"}
_UNRANKED = {
    OWN_LEARNER: "Not ranked, for bringing another learner than the one that regret is measured with",
    MIXED: "Not ranked, for mixing runs from different versions of its code",
    INCOMPLETE: "Not ranked, for lacking some runs",
}


def planted_metrics(view: View) -> list[str]:
    """Those that stand beside the regret."""
    return [name for name in view.metrics or ("acc", "tfr", "fta") if name != "regret"]


def planted_section(board: Regrets, view: View) -> ReportSection:
    metrics = planted_metrics(view)
    names = [*map(with_traits, board.order), *YARDSTICKS]  # the yardsticks may have no lines
    lines = list(zip(names, board.lines(metrics), strict=False))
    legend = [
        "Regret is in points of accuracy on the clean labels, lost against the same learner on the clean table. Each "
        "test person is scored in both groups, and the worse accuracy counts.",
        "Clean labels is no method: it is the baseline, given the true labels and the biased columns.",
        *trait_notes(board.entrants),
    ]
    rows: list[Row] = [
        [
            name,
            str(line.get("rank") or ""),
            _points(line, "regret", spread=True),
            _spans(line.get("beats", ())),
            *(number(line[metric]) if metric in line else "" for metric in metrics),
        ]
        for name, line in lines
    ]
    header = ["Method", "Rank", "Regret", "Shown to beat", *map(metric_label, metrics)]
    notes = [*legend, *_notes(board, view), *board_notes(board)]
    summary = TextGrid("Ranked by regret", header, rows, notes, stacked=True, whole=True)

    def grid(keys: list[str], wider: dict[str, str], note: str) -> TextGrid:
        """The `wider` figures, each with its column's title; then the runs parted by each of `keys`."""
        columns = wider | {f"regret[{key}={name}]": name for key in keys for name in board.facts[key]}
        body: list[Row] = [[name, *(_cell(line, each) for each in columns)] for name, line in lines]
        header = ["Method", *columns.values()]
        return TextGrid(f"Regret by {keys[0]}", header, body, [note], stacked=True, whole=True, repeated=legend)

    apart = _HALVES if _is_parted(board) else {}
    heat_note = "A mechanism biases the labels. The last two columns part the same runs by whether proxies were moved."
    grids = [
        summary,
        grid(["mechanism", "columns"], {"regret": "all"}, heat_note),
        grid(["table"], apart, f"Held out are the runs with any of {listed(board.held_out)}." if apart else ""),
    ]
    warnings = [*contest_warnings(board), *shortened_warnings(board, set())]
    if board.unshared:
        warnings.append(f"Only the seeds that all share are used, which leaves out {len(board.unshared):,} runs.")
    return ReportSection(board.heading, list(_findings(board)), grids, warnings, board)


def _is_parted(board: Regrets) -> bool:
    return len(set(map(board.is_held_out, board.records))) > 1


def _points(line: Fields, name: str, spread: bool) -> str:
    if name not in line:
        return UNDEFINED
    margin = line[f"{name}_margin"] if spread else None
    return f"{100 * line[name]:z.2f}" + ("" if margin is None else f"±{100 * margin:.2f}")


def _cell(line: Fields, name: str) -> TextCell:
    """The two halves get their intervals, and every part a shade."""
    return TextCell(_points(line, name, name in _HALVES), shade=min(max(line.get(name, 0) / _DARKEST, 0), 1))


def _spans(ranks: Sequence[int]) -> str:
    """Rising numbers in short.

    >>> _spans([2, 4, 5, 6])
    '2, 4-6'
    """
    runs = grouped(ranks, lambda rank: rank - ranks.index(rank))
    return ", ".join(f"{run[0]}-{run[-1]}" if len(run) > 1 else str(run[0]) for run in runs)


def _findings(board: Regrets) -> Iterator[str]:
    if len(board.beats) < 2:
        yield "Nothing is compared: that takes two methods with every run, and with this learner."
        return
    yield _lead(board.beats, f"among {counted(len(board.beats), 'method')}")
    if _is_parted(board):
        yield _lead(board.contest(board.is_held_out), "on the held-out runs alone")


def _lead(beats: dict[Entrant, list[Entrant]], where: str) -> str:
    leader, *others = beats
    level = [each for each in others if each not in beats[leader]]
    doubt = f"Its lead over {listed(level, 6)} could be chance." if level else "It is shown to beat every other."
    return f"{leader} has the lowest regret {where}. {doubt}"


def _notes(board: Regrets, view: View) -> Iterator[str]:
    count = len(board.beats)
    yield (
        "± is a 95% interval over seeds. To be shown to beat a rank, a method must do so paired by table and seed, "
        "at 5% after Holm's correction over all pairs. Both speak of these tables alone. TFR and FTA change only the "
        "group."
    )
    needed = seeds_needed(count * (count - 1) // 2, 2)
    if count > 1 and len(by_world(board.order[0].ok)) < needed:
        yield f"No difference can be shown until the tables times the seeds come to {needed}."
    for why, text in _UNRANKED.items():
        if left_out := [each for each, cause in board.unranked.items() if cause == why]:
            yield f"{text}: {listed(left_out, 20)}."
    if view.primary not in ("tfr", "regret"):
        yield f"Planted bias is ranked by regret alone, and not by {metric_label(view.primary)}."
