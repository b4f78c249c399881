"""From any model and some of its rows to a new one, by a plan: which columns to average out, and which trees to add."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy.optimize import minimize_scalar

from fairbench.errors import Declined
from fairbench.models.interface import Classifier, Sample
from fairbench.notes import Note
from fairbench.options import split_names
from fairbench.repair.forms.form import Form, Plan, Substitutes
from fairbench.repair.forms.nodes import Node, with_constants_folded
from fairbench.repair.growing import Inputs
from fairbench.repair.probing import reliance, rungs, slopes, stand_ins
from fairbench.repair.problem import Problem
from fairbench.repair.safeguards import reversal
from fairbench.repair.search import Candidate, Search
from fairbench.repair.starts import Starts
from fairbench.repair.strategies import correction, leaving_out, multipliers

STRATEGIES = (leaving_out, multipliers, correction)
MOST_GROUPS = 40
_MOST_AUDITS = 10
_SCALES = (0.25, 4)  # the range of the factor that calibrates the log-odds
_WORTH_SCALING = 0.002  # in log loss


class Planner:
    """One repair of the model in `form`: what it must keep, the `search`, and the model that a candidate gives.

    `directions` has, by position, each column in which the old model only rises (1) or only falls (-1), with the
    values that showed it.
    """

    def __init__(self, form: Form, problem: Problem, confidence: float, reversible: str) -> None:
        """In the `reversible` columns, which commas part, the new model may go against the old one's direction."""
        self.form, self.problem = form, problem
        self.reversible = set(map(problem.counterparts.schema.position, split_names(reversible)))
        self.moving = reliance(form.model, problem.sample, problem.seed)
        self.free = set(self.moving) - {*problem.counterparts.positions, *problem.dropped}
        self.stand_ins = stand_ins(problem, sorted(self.free - set(problem.kept)))
        self.starts = Starts(form.model, problem, self.stand_ins)
        self.starts.check_rule()
        self.search = Search(problem, self.starts.old, confidence)
        self.directions: dict[int, tuple[int, np.ndarray]] = {}
        self.input_directions = np.zeros(len(form.categorical), dtype=int)

    def explore(self, audit: Callable[[Any], list[str]] | None = None) -> None:
        """Run every strategy. `audit` gives those of the search's `unaimed` requirements that a built model misses."""
        if (count := sum(len(each.names) for each in self.problem.groupings)) > MOST_GROUPS:
            raise Declined(
                f"The search balances at most {MOST_GROUPS} groups, and these attributes have {count} that are large "
                "enough to judge. Name fewer with --sensitive, merge some groups, or raise --min-group."
            )
        search, starts = self.search, self.starts
        starts.find(self.moving)
        if starts.old not in starts.usable:
            search.old.missed["the columns to leave out"] = np.inf
        for start in starts.usable:
            if start is not starts.old:
                search.add(leaving_out.KIND, start.name, start)
        inputs = self._inputs()
        for strategy in STRATEGIES:
            strategy.propose(search, starts, inputs)
        for _ in range(_MOST_AUDITS if search.unaimed else 0):
            chosen = search.chosen
            if not (audit and chosen.meets and (missed := audit(self.build(chosen)))):
                break
            chosen.missed |= dict.fromkeys(missed, 0.0)

    def build(self, candidate: Candidate) -> Any:
        """The model, as the form builds it. Its log-odds are calibrated by a factor that leaves the cut where it is."""
        form, sample, rule = self.form, self.problem.sample, self.starts.rule
        changed = candidate is not self.search.old
        scale, parts = self._scale(candidate) if changed else 1, []
        for positions, share in candidate.start.mixture.items():
            values, shares = self.starts.substitutes(positions)
            used = slice(None if share else 1)
            rows = sample.first_with(positions, values[used])
            parts.append(Substitutes(rows, form.fed_by(sample, positions), shares[used] * share * scale))
        constant = Node(scale * candidate.shift + (1 - scale) * rule.offset)
        trees = with_constants_folded([constant, *(tree.mapped(scale) for tree in candidate.trees())])
        rewrites = scale != 1 or candidate.start.mixture != {(): 1}
        return form.build(
            Plan(parts, trees if changed else [], rule.favorable, rewrites, sample, self.input_directions)
        )

    def reversals(self, old: Classifier, new: Classifier, sample: Sample) -> Iterator[Note]:
        """Whether, for some other rows, the `new` model goes against a direction that the `old` one keeps."""
        rule, columns = self.starts.rule, []
        for at, (sign, values) in self.directions.items():
            if -sign in slopes(new, rule, sample, at, values) and -sign not in slopes(old, rule, sample, at, values):
                columns.append(self.starts.names[at])
        if columns:
            yield reversal(columns)

    def _inputs(self) -> Inputs:
        """What added trees may read: the inputs of the columns that move a score and are not barred."""
        form, sample, schema = self.form, self.problem.sample, self.problem.counterparts.schema
        hidden = form.fed_by(sample, self.starts.barred.union(self.problem.counterparts.positions))
        fed = {at: form.fed_by(sample, [at]) for at in sorted(self.free)}
        for at in sorted(self.free - self.reversible):
            cells = sample.coded[:, at]
            is_category = schema.columns[at].categories or form.categorical[fed[at]].any()
            if is_category and len(np.unique(cells[~np.isnan(cells)])) > 2:  # only two values are sure to have an order
                continue
            values = rungs(cells)
            inputs = form.inputs(sample.first_with([at], values))
            known = ~np.isnan(inputs[:, fed[at]]).any(axis=1)  # a number that means "missing" has no place in the order
            signs = slopes(form.model, self.starts.rule, sample, at, values[known]) if known.any() else set()
            if not signs:  # it moves a score too seldom to show which way
                hidden |= fed[at]
            elif len(signs) == 1:
                (sign,) = signs
                self.directions[at] = sign, values[known]
                steps = np.diff(inputs[known], axis=0)
                rising, falling = (steps > 0).any(axis=0), (steps < 0).any(axis=0)
                # No constraint holds a split on categories to a direction.
                self.input_directions += sign * (rising.astype(int) - falling) * ~form.categorical
                hidden |= (rising & falling) | (fed[at] & form.categorical)
        fed = {at: own for at, own in fed.items() if (own & ~hidden).any()}
        readable = ~hidden & np.any([np.zeros_like(hidden), *fed.values()], axis=0)
        values, directions = np.where(readable, form.inputs(sample), 0), np.sign(self.input_directions)
        return Inputs(values, form.categorical & readable, directions, fed, self.problem.weights, self.problem.blocks)

    def _scale(self, candidate: Candidate) -> float:
        """The factor on its margins that makes them the best probabilities; or 1, where that gains little."""
        rule, problem = self.starts.rule, self.problem
        if not rule.is_binary or self.form.model.gives != "probabilities":
            return 1
        labelled = problem.labels >= 0
        good = rule.favorable[problem.labels] if labelled.any() else rule.chances(self.starts.old.logits)
        weights = problem.weights * (labelled if problem.weights[labelled].any() else 1)

        def loss(scale: float) -> float:
            odds = scale * candidate.margins + rule.offset
            return float(np.average(np.logaddexp(0, odds) - good * odds, weights=weights))

        # No score may lean harder than before on a column that the new trees were kept from.
        leaning = sum(share for at, share in candidate.start.mixture.items() if not self.starts.barred <= set(at))
        highest = 1 / max(leaning, 1 / _SCALES[1])
        best = minimize_scalar(loss, bounds=(_SCALES[0], highest), method="bounded")
        is_whole = sum(candidate.start.mixture.values()) == 1  # and so better left as it is
        return float(best.x) if best.fun < loss(1) - (_WORTH_SCALING if is_whole else 0) else 1
