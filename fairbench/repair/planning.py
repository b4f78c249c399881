"""From any model and some of its rows to a plan: which columns to average out of it, and which trees to add."""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import cache
from typing import TYPE_CHECKING

import numpy as np

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.grouping import Grouping
from fairbench.data.randomness import stream
from fairbench.errors import Declined
from fairbench.models.interface import Classifier, Sample, as_logits
from fairbench.models.trees.lightgbm_text import read_trees
from fairbench.notes import Note
from fairbench.repair.correction import Basis, fit_basis, memberships
from fairbench.repair.forms.form import Form
from fairbench.repair.forms.nodes import Node, forest_of, with_constants_folded
from fairbench.repair.forms.repair_plan import ITSELF, Plan, StandIns
from fairbench.repair.memorising import memorised
from fairbench.repair.problem import Problem, Rule, StartingModel
from fairbench.repair.search import CONFIDENCE, Search
from fairbench.results.gates import Gate
from fairbench.results.metrics import COUNTERPART_METRICS, PROXY_METRICS
from fairbench.results.names import listed

if TYPE_CHECKING:
    from fairbench.proxies.learning import Moved

OLD = "the old model"
MOST_GROUPS = 40
_MOST_COUNTERPARTS = 32
_ROWS_SHUFFLED, _ROWS_CHECKED = 400, 2_000
_COLUMNS_A_CALL = 32
_MOST_TIES = 0.005
_PROXY_SHARES = (0.5, 0.75, 0.9, 1.0)

# Changed copies of some rows: their positions, and the changes.
Moves = Sequence[tuple[np.ndarray, Changes]]


@dataclass(frozen=True)
class Validation:
    """The rows that the search may use. `labels` (-1 for none), `weights` and `units` are [rows].

    `moved` are their counterparts with the proxies moved, where a requirement needs them.
    """

    sample: Sample
    counterparts: Counterparts
    groupings: Sequence[Grouping]
    labels: np.ndarray
    test_rows: int
    seed: int
    weights: np.ndarray | None = None
    units: np.ndarray | None = None
    moved: "Moved | None" = None


def plan_repair(
    form: Form, rows: Validation, requirements: Sequence[Gate], confidence: float = CONFIDENCE
) -> tuple[Plan, Search, list[Note]]:
    """The plan of the chosen candidate, the record of the search, and any doubt about the rows."""
    rule = Rule.of(form.model, rows.counterparts.schema)
    if (count := sum(len(each.names) for each in rows.groupings)) > MOST_GROUPS:
        raise Declined(
            f"The search balances at most {MOST_GROUPS} groups, and these attributes have {count} that are large "
            "enough to judge. Name fewer with --sensitive, merge some groups, or raise --min-group."
        )
    maker = _StartMaker(form.model, rows, rule, {name for each in requirements for name in each.names})
    old, mixtures = maker.start(OLD, [(ITSELF, 1.0)]), maker.mixtures()
    _check_rule(form.model, rows.sample, rule, old)
    starts = [old if name == OLD else maker.start(name, mixture) for name, mixture in mixtures.items()]
    problem = Problem.of(rule, old, rows.groupings, rows.labels, rows.test_rows, rows.seed, rows.weights, rows.units)

    targets = memberships(problem)
    if maker.proxies:
        # The other columns can make up for some of what is lost with the proxies.
        lost = rule.margins(np.asarray(starts[-1].guide)) - rule.margins(starts[-1].logits)
        targets.append((lost - lost.mean()) / (lost.std() or 1))
    barred = {*rows.counterparts.positions, *maker.proxies}
    readable = form.fed_by(rows.sample, maker.moving - barred) & ~form.fed_by(rows.sample, barred)
    basis = fit_basis(problem, np.where(readable, form.inputs(rows.sample), 0), form.categorical() & readable, targets)

    outcome = Search(problem, requirements, starts, basis, confidence)
    categorical = np.array([bool(column.categories) for column in form.model.schema.columns])
    parts = tuple(part.times(share) for part, share in mixtures[outcome.chosen.start.name])
    plan = Plan(parts, _trees(basis, outcome.chosen.weights), rule.favorable)
    return plan, outcome, memorised(problem, rows.sample.coded, categorical)


def _check_rule(model: Classifier, sample: Sample, rule: Rule, old: StartingModel) -> None:
    """A model may keep a threshold of its own, as FixedThresholdClassifier does. A repair at 0.5 would drop it."""
    rows = np.arange(0, len(sample), 1 + len(sample) // _ROWS_CHECKED)
    selected = rule.favorable[model.decide(sample.take(rows))]
    differing = np.mean(selected != (rule.margins(old.logits[rows]) > 0))
    if differing > _MOST_TIES and model.threshold is None:
        raise Declined(
            f"For {differing:.1%} of rows the model does not decide its likeliest class, so it has a rule of its own. "
            "State that rule with --threshold."
        )


def _moving(model: Classifier, sample: Sample, seed: int) -> set[int]:
    """The columns that move a score when they are shuffled. A model may take others, and ignore them."""
    order = stream(seed, "repair columns").permutation(len(sample))
    rows, others = sample.take(order[:_ROWS_SHUFFLED]), sample.coded[order[::-1][:_ROWS_SHUFFLED]]
    taken = [at for at, name in enumerate(model.schema.names) if name in model.columns]
    moving: set[int] = set()
    for some in np.array_split(np.array(taken, dtype=np.intp), 1 + len(taken) // _COLUMNS_A_CALL):
        copies = rows.take(np.tile(np.arange(len(rows)), 1 + len(some)))
        for index, at in enumerate(some, 1):
            copies.coded[index * len(rows) : (index + 1) * len(rows), at] = others[:, at]
        own, *shuffled = model.scores(copies).reshape(1 + len(some), -1)
        moving |= {int(at) for at, scores in zip(some, shuffled, strict=True) if not np.allclose(scores, own, 1e-9, 0)}
    return moving


def _trees(basis: Basis, weights: np.ndarray) -> list[Node]:
    if not weights.any():
        return []
    trees = [Node(float(weights[0]))]
    for booster, weight in zip(basis.boosters, weights[1:], strict=True):
        trees += [tree.mapped(float(weight)) for tree in forest_of(read_trees(booster.model_to_string()))[0]]
    return with_constants_folded(trees)


_Mixture = list[tuple[StandIns, float]]


class _StartMaker:
    """The models that the search may start from, given the `figures` that the requirements name."""

    def __init__(self, model: Classifier, rows: Validation, rule: Rule, figures: set[str]) -> None:
        self.model, self.rows, self.rule, counterparts = model, rows, rule, rows.counterparts
        self.names = counterparts.schema.names
        self.weights = np.ones(len(rows.labels)) if rows.weights is None else rows.weights
        self.attributes = [at for at in counterparts.positions if self.names[at] in model.columns]
        self.moving = _moving(model, rows.sample, rows.seed)
        self.copies: dict[str, Moves] = {}
        self.sighted = True  # whether a start that reads the attributes can be told to meet the requirements
        if figures & set(COUNTERPART_METRICS):
            read = Counterparts.of(counterparts.schema, [self.names[at] for at in self.attributes])
            few = read.count is not None and read.count <= _MOST_COUNTERPARTS
            values = read.listed() if few else read.draw(stream(rows.seed, "repair counterparts"), _MOST_COUNTERPARTS)
            everyone = np.arange(len(rows.labels))
            self.copies["fta"] = [(everyone, read.changes(each[None])) for each in values if self.attributes]
            # An audit gives no FTA for a model that takes an attribute to no effect, in case it is misspelt.
            known = few and self.moving >= set(self.attributes)
            self.sighted = known and figures & set(COUNTERPART_METRICS) <= {"fta", "tfr"}
        self.proxies: list[int] = []
        if figures & set(PROXY_METRICS) and rows.moved is not None:
            self.copies["fta_proxy"] = [(move.rows, move.changes) for move in rows.moved.moves]
            moved = {at for move in rows.moved.moves for at in move.changes} - set(counterparts.positions)
            self.proxies = sorted(at for at in moved if self.names[at] in model.columns)

        self._logits = cache(self._average)

    def mixtures(self) -> dict[str, _Mixture]:
        """By name. The last averages out the most."""
        found: dict[str, _Mixture] = {OLD: [(ITSELF, 1.0)]} if self.sighted or not self.attributes else {}
        blind = self._stand_ins(self.attributes)
        if self.attributes and (self.moving & set(self.attributes) or not self.sighted):
            found[f"the model without {listed(self.names[at] for at in self.attributes)}"] = [(blind, 1.0)]
        for share in _PROXY_SHARES if self.proxies else ():
            bare = self._stand_ins([*self.attributes, *self.proxies]), share
            if share == 1:
                found["the model without the proxies"] = [bare]
            else:
                found[f"the model without {share:.0%} of the proxies"] = [(blind, 1 - share), bare]
        return found

    def start(self, name: str, mixture: _Mixture) -> StartingModel:
        def logits(metric: str | None = None, index: int = 0) -> np.ndarray:
            return np.asarray(sum(share * self._logits(part.positions, metric, index) for part, share in mixture))

        own, extremes = logits(), {}
        for metric, moves in self.copies.items():
            lowest, highest = extremes[metric] = np.tile(self.rule.margins(own), (2, 1))
            for index, (rows, _) in enumerate(moves):
                margins = self.rule.margins(logits(metric, index))
                lowest[rows], highest[rows] = np.minimum(lowest[rows], margins), np.maximum(highest[rows], margins)
        guided = len(mixture[-1][0].positions) > len(self.attributes)
        return StartingModel(name, own, extremes, self._logits(tuple(self.attributes), None, 0) if guided else None)

    def _stand_ins(self, positions: Sequence[int]) -> StandIns:
        return StandIns.of(self.rows.sample.coded, positions, self.weights) if positions else ITSELF

    def _average(self, positions: tuple[int, ...], metric: str | None, index: int) -> np.ndarray:
        """The log-odds of the rows, or of one move's copies of them, with the columns at `positions` averaged out."""
        sample = self.rows.sample
        if metric:
            rows, changes = self.copies[metric][index]
            if set(changes) <= set(positions):
                return self._logits(positions, None, 0)[rows]
            sample = sample.take(rows).changed(changes)
        return self._stand_ins(positions).logits(
            lambda each: as_logits(self.model.scores(each), self.model.gives), sample
        )
