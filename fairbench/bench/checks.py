"""What `compare` must judge: its gates and its baseline. A check that cannot run fails; it is never dropped."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

from fairbench.bench.cell import Cell
from fairbench.bench.grid import at_key
from fairbench.bench.recipe import Recipe, read_recipes
from fairbench.results import regressions as baselines
from fairbench.results.gates import Gate, check_attributes, judge, parse_gate
from fairbench.results.records import Record
from fairbench.results.verdicts import Verdict


@dataclass(frozen=True)
class Part:
    """A recipe that has datasets, with its cells; or with the reason why it is `skipped`."""

    source: Path | None
    recipe: Recipe
    cells: Sequence[Cell] = ()
    skipped: str | None = None

    @property
    def methods(self) -> list[str]:
        return [cell.method.name for cell in self.cells] or list(self.recipe.methods)

    def unjudged(self, check: str) -> Verdict:
        return Verdict(check, self.source.stem if self.source else "the grid", False, f"it never ran. {self.skipped}")


@dataclass(frozen=True)
class BaselineCheck:
    """Earlier records that the new ones must not fall below."""

    records: list[Record]
    metrics: list[str]
    tolerance: float

    def judge(self, records: Sequence[Record], parts: Sequence[Part]) -> list[Verdict]:
        held = {record.dataset.lower() for record in self.records}
        absent = [
            part.unjudged("no regression")
            for part in parts
            if part.skipped and held & {str(entry.name or entry.dataset).lower() for entry in part.recipe.datasets}
        ]
        return [*baselines.regressions(records, self.records, self.metrics, self.tolerance), *absent]


@dataclass(frozen=True)
class ScopedGate:
    """A gate, and the parts in whose every table it must hold."""

    gate: Gate
    parts: Sequence[Part]

    def judge(self, records: Sequence[Record]) -> list[Verdict]:
        wanted = {(cell.dataset.name, cell.key) for part in self.parts for cell in part.cells}
        own = [record for record in records if (record.dataset, record.key) in wanted]
        absent = [part.unjudged(self.gate.text) for part in self.parts if part.skipped]
        return (judge([self.gate], own) if own or not absent else []) + absent


def find_gates(given: Sequence[str], recipes: Mapping[Path | None, Recipe], parts: Sequence[Part]) -> list[ScopedGate]:
    """The caller's gates and the first recipe's hold everywhere. An included recipe's hold in what it runs."""

    def scoped(texts: Sequence[str], scope: Sequence[Part]) -> list[ScopedGate]:
        methods = list(dict.fromkeys(method for part in scope for method in part.methods))
        gates = [parse_gate(text, methods) for text in texts]
        if not any(part.skipped for part in scope):
            audited = {name for part in scope for cell in part.cells for name in cell.dataset.sensitive}
            check_attributes(gates, sorted(audited))
        return [ScopedGate(gate, scope) for gate in gates]

    gates = scoped(given, parts)
    for index, (source, recipe) in enumerate(recipes.items()):
        scope = parts
        if index and source:
            within = {path.resolve() for path, _ in read_recipes(source)} if not recipe.datasets else {source.resolve()}
            scope = [part for part in parts if part.source and part.source.resolve() in within]
        with at_key(source, "gates"):
            gates += scoped(recipe.gates, scope)
    return gates
