"""Ranking one learner's methods on planted bias, by regret.

A *world* is one table with one seed. Its conditions share their people and their group, so worlds, not runs, are what
is independent. Intervals and tests say what other seeds would show on these tables, and nothing of other tables.
"""

from collections.abc import Callable, Iterable, Sequence
from itertools import combinations, compress, count
from statistics import fmean

from fairbench.results.comparison import ResultTable, grouped, qualified, tables
from fairbench.results.names import counted
from fairbench.results.ranking import INCOMPLETE, Board, Entrant
from fairbench.results.records import Fields, Record
from fairbench.results.statistics import confidence_interval, shown_signs

OWN_LEARNER, MIXED = "own learner", "mixed versions"
Figure = Callable[[Record], float]
Worlds = dict[tuple[str, int], float]
# What stands beside the methods. Each run knows both for its own world and condition.
YARDSTICKS: dict[str, Figure] = {
    "Clean labels": lambda run: run.planted["ceiling"] - run.planted["reference"],
    "Constant": lambda run: run.planted["ceiling"] - (run.majority_rate or 0),
}


def regret(run: Record) -> float:
    return run.metrics["regret"] or 0.0


def by_world(runs: Iterable[Record], figure: Figure = regret) -> Worlds:
    worlds = grouped(runs, lambda run: (run.planted["table"], run.seed))
    return {(same[0].planted["table"], same[0].seed): fmean(map(figure, same)) for same in worlds}


def margin(worlds: Worlds) -> float | None:
    """Half of the 95% interval of their mean. Each seed, averaged over the tables, counts once."""
    ends = confidence_interval([fmean(map(worlds.__getitem__, same)) for same in grouped(worlds, lambda each: each[1])])
    return ends and (ends[1] - ends[0]) / 2


class Regrets(Board):
    """`facts` lists the mechanisms, the conditions of the columns, and the tables. `beats` is their `contest` on all.

    `unranked` says why a method has no rank. Skipping a hard condition must not pay, and nor must a stronger learner.
    """

    def __init__(self, same: Sequence[ResultTable], held_out: Sequence[str]) -> None:
        by_method = grouped((run for table in same for run in table.records), lambda run: run.method)
        self._seeds = set.intersection(*({run.seed for run in runs} for runs in by_method))
        super().__init__(same, untrained=False)
        self.facts = {
            key: sorted({run.planted[key] for run in self.records}, key=lambda name: (name in held_out, name))
            for key in ("mechanism", "columns", "table")
        }
        self.held_out = [name for names in self.facts.values() for name in names if name in held_out]
        self.heading = (
            f"Planted bias, {qualified(self.model, same[0].variant)} on {counted(len(self.facts['table']), 'table')}"
        )
        places = len({(table, run.seed) for table in self.tables for run in table.records})
        self.unranked = {each: OWN_LEARNER for each in self.entrants if any(run.model != self.model for run in each.ok)}
        self.unranked |= {each: MIXED for each in self.entrants if each.mixes_versions}
        self.unranked |= {each: INCOMPLETE for each in self.entrants if len(each.ok) < places}
        self.complete = [each for each in self.entrants if self.unranked.get(each) != INCOMPLETE]
        self.beats = self.contest(lambda run: True)
        self.order = [*self.beats, *self.unranked]

    def _on_shared_seeds(self, table: ResultTable) -> ResultTable:
        """The same seeds in every condition, or a method could be rid of a hard run by lacking it."""
        kept = [run for run in table.records if run.seed in self._seeds or not self._seeds]
        self.unshared += [run for run in table.records if self._seeds and run.seed not in self._seeds]
        return tables(kept)[0] if 0 < len(kept) < len(table.records) else table

    def is_held_out(self, run: Record) -> bool:
        return any(run.planted[key] in self.held_out for key in self.facts)

    def contest(self, counts: Callable[[Record], bool]) -> dict[Entrant, list[Entrant]]:
        """The ranked methods, best first on the runs that count, each with those that it is shown to beat."""
        worlds = {each: by_world(filter(counts, each.ok)) for each in self.complete if each not in self.unranked}
        order = sorted(worlds, key=lambda each: fmean(worlds[each].values()))
        pairs = list(combinations(order, 2))
        leads = [[worlds[worse][key] - own for key, own in worlds[better].items()] for better, worse in pairs]
        shown = set(compress(pairs, shown_signs(leads)))
        return {each: [other for other in order if (each, other) in shown] for each in order}

    def figures(self, runs: Sequence[Record], figure: Figure = regret) -> Fields:
        """The mean of `figure` with its margin, over all the runs and in each part. Nothing, if there are none."""
        parts = {"regret": runs}
        if 0 < sum(map(self.is_held_out, runs)) < len(runs):
            parts["regret[in sight]"] = [run for run in runs if not self.is_held_out(run)]
            parts["regret[held out]"] = list(filter(self.is_held_out, runs))
        for key, names in self.facts.items():
            parts |= {f"regret[{key}={name}]": [run for run in runs if run.planted[key] == name] for name in names}
        found: Fields = {}
        for name, part in parts.items() if runs else ():
            worlds = by_world(part, figure)
            found |= {name: fmean(worlds.values()), f"{name}_margin": margin(worlds)}
        return found

    def lines(self, metrics: Sequence[str]) -> list[Fields]:
        """The whole result as plain data: a line for each method in order, and then for each yardstick."""
        lines, ranks = [], dict(zip(self.beats, count(1)))
        for each in self.order:
            runs = each.ok if each in self.complete else []
            line: Fields = {"method": each.method, "label": each.label, "rank": ranks.get(each)}
            line |= {"unranked": self.unranked.get(each), "beats": list(map(ranks.get, self.beats.get(each, ())))}
            for metric in metrics:
                values = [value for run in runs if (value := run.metrics.get(metric)) is not None]
                line[metric] = fmean(values) if runs and len(values) == len(runs) else None
            lines.append(line | self.figures(runs))
        for name, figure in YARDSTICKS.items() if self.complete else ():
            lines.append({"method": None, "label": name} | self.figures(self.complete[0].ok, figure))
        return [{"model": self.model} | line for line in lines]


def planted_boards(records: Iterable[Record], held_out: Sequence[str]) -> list[Regrets]:
    """One for each model. Where a condition was run in two ways, as with other training settings, each is apart."""
    found = tables(record for record in records if record.planted)
    learners = grouped(found, lambda table: (table.first.asked_model, table.variant))
    return [Regrets(same, held_out) for same in learners]
