"""Repairing each run of a benchmark's stack. Importing this loads torch."""

import math
from importlib import import_module

import numpy as np

from fairbench.audit.parity import SMALL_GROUP, Minimum, stand_out
from fairbench.audit.rates import Rates
from fairbench.data.description import Description
from fairbench.data.grouping import Grouping, grouped_column
from fairbench.errors import Declined
from fairbench.models.apart import Apart
from fairbench.models.interface import Sample
from fairbench.models.predictor import Predictor
from fairbench.repair.forms.own import PredictorForm
from fairbench.repair.planning import Planner
from fairbench.repair.problem import Problem
from fairbench.repair.requirements import figures_in, judged_groups, names_proxies, parse_requirements
from fairbench.repair.search import Search
from fairbench.results.gates import Gate
from fairbench.results.names import listed
from fairbench.results.readings import lacking
from fairbench.training.task import Task, own_randomness

_TEST_SHARE = 0.25  # a split's test rows, as a share of its others


def repair_stack(
    task: Task, stack: Predictor, require: str, confidence: float = 0.95, reversible: str = ""
) -> Predictor:
    """`stack` with each run repaired to meet `require`, by the search of `mitigate` on its rows in `task`.

    Example:
        return repair_stack(task, task.fit_classifier(), "spd <= 0.05; fta >= 0.99")
    """
    gates, schema = parse_requirements(require), task.counterparts.schema
    if absent := lacking(figures_in(gates), task.counterparts.names):
        raise Declined(f"the requirements name {listed(absent)}, which this setting does not audit")
    with own_randomness(0, task.device):
        import_module("lightgbm")  # which draws from Python's global generator as it loads
    runs = []
    for index, encoder in enumerate(task.encoders):
        predictor = stack.run(index).to("cpu")
        form = PredictorForm(predictor.classifier(schema, encoder, task.settings.hinge), predictor, encoder)
        planner = Planner(form, _problem(task, index, gates), confidence, reversible)
        search = planner.search
        for text in search.unaimed:
            task.warn("unaimed", f"The search cannot estimate {text!r}, and did not aim at it.")
        if not _falls_short(search):
            runs.append(predictor)
            continue
        planner.explore()
        runs.append(planner.build(search.chosen))
        if not search.chosen.meets:
            task.warn("unmet", f"On some seeds no candidate met {require!r}, and the nearest was taken.")
    return Apart(runs)


def _falls_short(search: Search) -> bool:
    """Whether the old model misses a requirement; and if that compares groups, whether any differ beyond chance."""
    estimator, old = search.estimator, search.old
    sizes = estimator.sizes[:, None]
    rates = Rates(np.nan_to_num(old.figures["rates"][:, :1]) * sizes, sizes, sizes)
    for requirement in search.requirements:
        contrasts = [each for name in requirement.names for each in estimator.contrasts.get(name, ())]
        gaps = [stand_out(rates[subsets], rates[subsets]).any() for each in contrasts for subsets in each.subsets]
        if requirement.text in old.missed and (any(gaps) or not gaps):
            return True
    return False


def _problem(task: Task, run: int, gates: list[Gate]) -> Problem:
    tables = (task.training_table, task.validation_table)
    coded, labels, weights = (
        np.concatenate([getattr(table, name)[run, table.weights[run] > 0] for table in tables])
        for name in ("coded", "labels", "weights")
    )
    counterparts, weights = task.counterparts, weights.astype(np.float64)
    groupings = []
    for column, position in zip(counterparts.attributes, counterparts.positions, strict=True):
        grouped = grouped_column(column, coded[:, position], Description())
        groupings.append(Grouping(column.name, grouped.group_names, grouped.group(coded[:, position])))
    judged = judged_groups(groupings, groupings, Minimum(SMALL_GROUP / _TEST_SHARE), weights)
    test_rows = math.ceil(_TEST_SHARE * len(labels))
    problem = Problem(Sample.of(coded), counterparts, gates, judged, labels, weights, test_rows, task.seeds[run])
    if task.proxies and names_proxies(gates):
        problem.moved = task.learn_proxies(coded).move(coded, labels, draw="repair")
    return problem
