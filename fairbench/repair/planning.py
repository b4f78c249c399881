"""From any model and some of its rows to a plan: which columns to average out of it, and which trees to add."""

from collections.abc import Sequence
from functools import cache

import numpy as np

from fairbench.data.counterparts import Changes, Counterparts
from fairbench.data.randomness import stream
from fairbench.errors import Declined
from fairbench.models.interface import Classifier, Sample, as_logits
from fairbench.notes import Note
from fairbench.repair.correction import fit_basis, memberships, memorised
from fairbench.repair.forms.form import Form, Plan, StandIns
from fairbench.repair.problem import Problem, Rule, StartingModel
from fairbench.repair.search import Search
from fairbench.results.gates import Gate
from fairbench.results.metrics import COUNTERPART_METRICS
from fairbench.results.names import listed

OLD = "the old model"
MOST_GROUPS = 40
_MOST_COUNTERPARTS = 32
_ROWS_SHUFFLED, _ROWS_CHECKED = 400, 2_000
_COLUMNS_A_CALL = 32
_MOST_TIES = 0.005
_PROXY_SHARES = (0.5, 0.75, 0.9)

# A start, as the share in which it counts the old model with each set of columns averaged out, by their positions.
_Mixture = dict[tuple[int, ...], float]


def plan_repair(
    form: Form, problem: Problem, requirements: Sequence[Gate], confidence: float
) -> tuple[Plan, Search, list[Note]]:
    """The plan of the chosen candidate, the record of the search, and any doubt about the rows."""
    model, sample = form.model, problem.sample
    rule = Rule.of(model, problem.counterparts.schema)
    if (count := sum(len(each.names) for each in problem.groupings)) > MOST_GROUPS:
        raise Declined(
            f"The search balances at most {MOST_GROUPS} groups, and these attributes have {count} that are large "
            "enough to judge. Name fewer with --sensitive, merge some groups, or raise --min-group."
        )
    maker = _StartMaker(model, problem, rule, {name for each in requirements for name in each.names})
    old, mixtures = maker.start(OLD, {(): 1.0}), maker.mixtures()
    _check_rule(model, sample, old)
    starts = [old if name == OLD else maker.start(name, mixture) for name, mixture in mixtures.items()]

    targets = memberships(problem)
    if starts[-1].guide is not None:
        # The other columns can make up for some of what is lost with the proxies.
        lost = rule.margins(starts[-1].guide) - starts[-1].margins
        targets.append((lost - lost.mean()) / (lost.std() or 1))
    barred = {*problem.counterparts.positions, *maker.proxies}
    readable = form.fed_by(sample, maker.moving - barred) & ~form.fed_by(sample, barred)
    inputs = np.where(readable, form.inputs(sample), 0)
    basis = fit_basis(inputs, form.categorical() & readable, targets, problem.weights, problem.blocks)

    outcome = Search(problem, old, requirements, starts, basis, confidence)
    parts = [StandIns(problem, *part) for part in mixtures[outcome.chosen.start.name].items()]
    plan = Plan(parts, basis.trees(outcome.chosen.weights), rule.favorable)
    return plan, outcome, memorised(problem, old, np.array([bool(each.categories) for each in model.schema.columns]))


def _check_rule(model: Classifier, sample: Sample, old: StartingModel) -> None:
    """A model may keep a threshold of its own, as FixedThresholdClassifier does. A repair at 0.5 would drop it."""
    rows = np.arange(0, len(sample), 1 + len(sample) // _ROWS_CHECKED)
    selected = old.rule.favorable[model.decide(sample.take(rows))]
    margins = old.margins[rows]
    # A single tree's leaves often tie, and then either class is the likeliest.
    differing = np.mean((selected != (margins > 0)) & (margins != 0))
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


class _StartMaker:
    """The models that the search may start from, given the `figures` that the requirements name."""

    def __init__(self, model: Classifier, problem: Problem, rule: Rule, figures: set[str]) -> None:
        self.model, self.problem, self.rule, counterparts = model, problem, rule, problem.counterparts
        names = counterparts.schema.names
        self.attributes = tuple(at for at in counterparts.positions if names[at] in model.columns)
        self.names = [names[at] for at in self.attributes]
        self.moving = _moving(model, problem.sample, problem.seed)
        # For each figure, some changed copies of the rows: their positions, and the changes.
        self.copies: dict[str, list[tuple[np.ndarray, Changes]]] = {}
        self.sighted = True  # whether a start that reads the attributes can be told to meet the requirements
        if individual := figures & set(COUNTERPART_METRICS):
            read = Counterparts.of(counterparts.schema, self.names)
            few = read.count is not None and read.count <= _MOST_COUNTERPARTS
            generator, everyone = stream(problem.seed, "repair counterparts"), np.arange(len(problem.labels))
            values = read.listed() if few else read.draw(generator, _MOST_COUNTERPARTS)
            self.copies["fta"] = [(everyone, read.changes(each[None])) for each in values]
            # An audit gives no FTA for a model that takes an attribute to no effect, in case it is misspelt.
            self.sighted = few and self.moving >= set(self.attributes) and individual <= {"fta", "tfr"}
        self.proxies: list[int] = []
        if problem.moved:
            moves = [move for attribute in problem.moved for move in attribute.moves]
            self.copies["fta_proxy"] = [(move.rows, move.changes) for move in moves]
            moved = {at for move in moves for at in move.changes} - set(counterparts.positions)
            self.proxies = sorted(at for at in moved if names[at] in model.columns)
        self._logits = cache(self._average)

    def mixtures(self) -> dict[str, _Mixture]:
        """By name. The last averages out the most."""
        blind, bare = self.attributes, (*self.attributes, *self.proxies)
        found: dict[str, _Mixture] = {OLD: {(): 1.0}} if self.sighted or not blind else {}
        if blind and (self.moving & set(blind) or not self.sighted):
            found[f"the model without {listed(self.names)}"] = {blind: 1.0}
        if self.proxies:
            for share in _PROXY_SHARES:
                found[f"the model without {share:.0%} of the proxies"] = {blind: 1 - share, bare: share}
            found["the model without the proxies"] = {bare: 1.0}
        return found

    def start(self, name: str, mixture: _Mixture) -> StartingModel:
        def logits(*copy: str | int) -> np.ndarray:
            return np.asarray(sum(share * self._logits(positions, *copy) for positions, share in mixture.items()))

        guided = any(len(positions) > len(self.attributes) for positions in mixture)
        start = StartingModel(name, self.rule, logits(), guide=self._logits(self.attributes) if guided else None)
        for metric, moves in self.copies.items():
            lowest, highest = start.extremes[metric] = np.tile(start.margins, (2, 1))
            for index, (rows, _) in enumerate(moves):
                margins = self.rule.margins(logits(metric, index))
                lowest[rows], highest[rows] = np.minimum(lowest[rows], margins), np.maximum(highest[rows], margins)
        return start

    def _average(self, positions: tuple[int, ...], metric: str = "", index: int = 0) -> np.ndarray:
        """The log-odds of the rows, or of one move's copies of them, with the columns at `positions` averaged out."""
        sample = self.problem.sample
        if metric:
            rows, changes = self.copies[metric][index]
            if set(changes) <= set(positions):
                return self._logits(positions)[rows]
            sample = sample.take(rows).changed(changes)
        part = StandIns(self.problem, positions)
        copies = (sample.changed(dict(zip(positions, values, strict=True))) for values in part.values)
        logits = (as_logits(self.model.scores(each), self.model.gives) for each in copies)
        return np.asarray(sum(share * each for share, each in zip(part.shares, logits, strict=True)))
