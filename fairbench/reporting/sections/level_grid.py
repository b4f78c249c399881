"""What accuracy each method keeps at one level of fairness, across datasets."""

import math

from fairbench.reporting.document import Row, TextGrid
from fairbench.reporting.wording import marked
from fairbench.results.comparison import ResultColumn, ResultTable, grouped
from fairbench.results.expressions import Gate
from fairbench.results.names import method_label, metric_label
from fairbench.results.ranking import Board, by_dataset, over_datasets
from fairbench.results.records import Fields, Record


def level_grid(board: Board, level: Gate) -> TextGrid:
    metrics, datasets = list(dict.fromkeys(["acc", *level.names])), by_dataset(board.tables)
    rows: list[Row] = []
    for method in dict.fromkeys(each.method for each in board.entrants):
        columns = {table: _chosen(table, method, level) for table in board.tables}
        met = sum(all(_meets(columns[table], level) for table in settings) for settings in datasets)
        figures = [{table: column.mean(metric) for table, column in columns.items() if column} for metric in metrics]
        means = [marked(over_datasets(datasets, each.get)) for each in figures]
        rows.append([method_label(method), *means, f"{met} of {len(datasets)}"])
    note = (
        "For each dataset and seed, a method's weight is chosen on validation rows: the most accurate that reaches the "
        "level, or else the nearest. The figures are on test rows. Compare accuracies only where the level is reached."
    )
    header = ["Method", *map(metric_label, metrics), "Datasets reached"]
    stated = level.text.replace(">=", "≥").replace("<=", "≤")
    for metric in level.names:
        stated = stated.replace(metric, metric_label(metric))
    return TextGrid(f"Accuracy at {stated}", header, rows, [note], stacked=True, whole=True)


def _slack(level: Gate, figures: Fields) -> float:
    values = {term: figures.get(term[1]) for term in level.terms}
    return -math.inf if None in values.values() else min(each.slack(values) for each in level.inequalities)


def _meets(column: ResultColumn | None, level: Gate) -> bool:
    """On test rows, with an inexact figure at its less favourable bound. A collapse meets nothing."""
    if column is None or column.collapsed:
        return False
    means = {term: column.mean(term[1]) for term in level.terms}
    worst = {term[1]: mean and mean.side(-level.coefficients.get(term, 0)) for term, mean in means.items()}
    return _slack(level, worst) >= 0


def _chosen(table: ResultTable, method: str, level: Gate) -> ResultColumn | None:
    """The method's run for each seed. None if some seed has none, or has several and no validation figures."""

    def merit(run: Record) -> tuple[float, float]:
        figures = (run.validation or {}).get("metrics", {})
        return min(_slack(level, figures), 0), figures.get("acc") or 0

    runs = [run for column in table.working if column.method == method for run in column.ok]
    by_seed = grouped(runs, lambda run: run.seed)
    blind = any(len(same) > 1 and not run.validation for same in by_seed for run in same)
    if blind or len(by_seed) < len({run.seed for run in table.records}):
        return None
    return ResultColumn(method, [max(same, key=merit) for same in by_seed])
