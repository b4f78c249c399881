"""From any model and some of its rows to a new one, by a plan: which columns to average out, and which trees to add."""

from collections.abc import Sequence
from functools import cache
from typing import Any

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

MOST_GROUPS = 40
_MOST_COUNTERPARTS, _MOST_STAND_INS = 32, 16
_ROWS_SHUFFLED, _ROWS_CHECKED = 400, 2_000
_COLUMNS_A_CALL = 32
_MOST_TIES = 0.005
_PROXY_SHARES = (0.5, 0.75, 0.9)


def find_repair(
    form: Form, problem: Problem, requirements: Sequence[Gate], confidence: float
) -> tuple[Any, Search, list[Note]]:
    """The chosen candidate as `form` builds it, the record of the search, and any doubt about the rows."""
    model, sample = form.model, problem.sample
    if (count := sum(len(each.names) for each in problem.groupings)) > MOST_GROUPS:
        raise Declined(
            f"The search balances at most {MOST_GROUPS} groups, and these attributes have {count} that are large "
            "enough to judge. Name fewer with --sensitive, merge some groups, or raise --min-group."
        )
    old, starts, moving = _starts(model, problem, {name for each in requirements for name in each.names})

    targets = memberships(problem)
    if starts[-1].guide is not None:
        # The other columns can make up for some of what is lost with the proxies.
        lost = old.rule.margins(starts[-1].guide) - starts[-1].margins
        targets.append((lost - lost.mean()) / (lost.std() or 1))
    barred = set(problem.counterparts.positions).union(*starts[-1].mixture)
    readable = form.fed_by(sample, moving - barred) & ~form.fed_by(sample, barred)
    inputs = np.where(readable, form.inputs(sample), 0)
    basis = fit_basis(inputs, form.categorical & readable, targets, problem.weights, problem.blocks)

    outcome = Search(problem, old, requirements, starts, basis, confidence)
    chosen, parts = outcome.chosen, []
    for positions, share in chosen.start.mixture.items():
        values, shares = _stand_ins(problem, positions)
        parts.append(StandIns(sample.first_with(positions, values), form.fed_by(sample, positions), shares * share))
    plan = Plan(parts, basis.trees(chosen.weights), old.rule.favorable, chosen.start is not old, sample)
    return form.build(plan), outcome, memorised(problem, old)


def _stand_ins(problem: Problem, positions: tuple[int, ...]) -> tuple[np.ndarray, np.ndarray]:
    """Coded values [stand-ins, columns] for the columns at `positions`, and their shares [stand-ins] of the rows.

    They are each combination that occurs in the rows; or if there are many, an even sample.
    """
    if not positions:  # the model as it is
        return np.zeros((1, 0)), np.ones(1)
    cells = np.nan_to_num(problem.sample.coded[:, positions], nan=np.inf)
    values, which = np.unique(cells, axis=0, return_inverse=True)
    shares = np.bincount(which.ravel(), problem.weights) / problem.weights.sum()
    if len(values) > _MOST_STAND_INS:
        marks = (np.arange(_MOST_STAND_INS) + 0.5) / _MOST_STAND_INS
        chosen, counts = np.unique(np.searchsorted(np.cumsum(shares), marks), return_counts=True)
        values, shares = values[chosen], counts / _MOST_STAND_INS
    return np.where(np.isinf(values), np.nan, values), shares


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


def _moving(model: Classifier, sample: Sample, taken: np.ndarray, seed: int) -> set[int]:
    """Those of the `taken` columns that move a score when they are shuffled. A model may ignore the others."""
    order = stream(seed, "repair columns").permutation(len(sample))
    rows, others = sample.take(order[:_ROWS_SHUFFLED]), sample.coded[order[::-1][:_ROWS_SHUFFLED]]
    moving: set[int] = set()
    for some in np.array_split(taken, 1 + len(taken) // _COLUMNS_A_CALL):
        copies = rows.take(np.tile(np.arange(len(rows)), 1 + len(some)))
        for index, at in enumerate(some, 1):
            copies.coded[index * len(rows) : (index + 1) * len(rows), at] = others[:, at]
        own, *shuffled = model.scores(copies).reshape(1 + len(some), -1)
        moving |= {int(at) for at, scores in zip(some, shuffled, strict=True) if not np.allclose(scores, own, 1e-9, 0)}
    return moving


def _starts(
    model: Classifier, problem: Problem, figures: set[str]
) -> tuple[StartingModel, list[StartingModel], set[int]]:
    """The old model, those that the search may start from, and the positions of the columns that move a score.

    `figures` are those that the requirements name. The last start averages out the most.
    """
    counterparts, names = problem.counterparts, problem.counterparts.schema.names
    rule = Rule.of(model, counterparts.schema)
    taken = np.flatnonzero([name in model.columns for name in names])
    moving = _moving(model, problem.sample, taken, problem.seed)
    blind = tuple(at for at in counterparts.positions if at in taken)
    attributes = [names[at] for at in blind]

    # For each figure, some changed copies of the rows: their positions, and the changes.
    copies: dict[str, list[tuple[np.ndarray, Changes]]] = {}
    sighted = True  # whether a start that reads the attributes can be told to meet the requirements
    if individual := figures & set(COUNTERPART_METRICS):
        read = Counterparts.of(counterparts.schema, attributes)
        few = read.count is not None and read.count <= _MOST_COUNTERPARTS
        generator, everyone = stream(problem.seed, "repair counterparts"), np.arange(len(problem.labels))
        values = read.listed() if few else read.draw(generator, _MOST_COUNTERPARTS)
        copies["fta"] = [(everyone, read.changes(each[None])) for each in values]
        # An audit gives no FTA for a model that takes an attribute to no effect, in case it is misspelt.
        sighted = few and moving >= set(blind) and individual <= {"fta", "tfr"}
    bare = blind  # and then the proxies
    if problem.moved:
        moves = [move for attribute in problem.moved for move in attribute.moves]
        copies["fta_proxy"] = [(move.rows, move.changes) for move in moves]
        moved = {at for move in moves for at in move.changes} - set(counterparts.positions)
        bare += tuple(sorted(at for at in moved if at in taken))

    @cache
    def averaged(positions: tuple[int, ...], metric: str = "", index: int = 0) -> np.ndarray:
        """The log-odds of the rows, or of one move's copies of them, with the columns at `positions` averaged out."""
        sample = problem.sample
        if metric:
            rows, changes = copies[metric][index]
            if set(changes) <= set(positions):
                return averaged(positions)[rows]
            sample = sample.take(rows).changed(changes)
        values, shares = _stand_ins(problem, positions)
        scores = (model.scores(sample.changed(dict(zip(positions, each, strict=True)))) for each in values)
        return np.asarray(sum(share * as_logits(each, model.gives) for share, each in zip(shares, scores, strict=True)))

    def start(name: str, mixture: dict[tuple[int, ...], float]) -> StartingModel:
        def logits(*copy: str | int) -> np.ndarray:
            return np.asarray(sum(share * averaged(positions, *copy) for positions, share in mixture.items()))

        guided = bare != blind and bare in mixture
        found = StartingModel(name, rule, logits(), guide=averaged(blind) if guided else None, mixture=mixture)
        for metric, moves in copies.items():
            lowest, highest = found.extremes[metric] = np.tile(found.margins, (2, 1))
            for index, (rows, _) in enumerate(moves):
                margins = rule.margins(logits(metric, index))
                lowest[rows], highest[rows] = np.minimum(lowest[rows], margins), np.maximum(highest[rows], margins)
        return found

    old = start("the old model", {(): 1.0})
    _check_rule(model, problem.sample, old)
    starts = [old] if sighted or not blind else []
    if blind and (moving & set(blind) or not sighted):
        starts.append(start(f"the model without {listed(attributes)}", {blind: 1.0}))
    if bare != blind:
        for share in _PROXY_SHARES:
            starts.append(start(f"the model without {share:.0%} of the proxies", {blind: 1 - share, bare: share}))
        starts.append(start("the model without the proxies", {bare: 1.0}))
    return old, starts, moving
