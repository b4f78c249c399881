"""Holds fairbench to the libraries' own answers on drawn deployments.

    python tests/deployment_checks.py 0 2000

runs the seeds from 0 to 1999. It prints a line for each draw that is not simply equal, then a tally, and exits with 1
if any failed. With one seed, it runs that draw alone and shows whole messages and tracebacks.
"""

import logging
import re
import sys
import tempfile
import traceback
import warnings
from collections import Counter
from contextlib import chdir
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path

import numpy as np
from deployments import ATTRIBUTES, LABEL, SENTINEL, Deployment, draw
from scipy import special
from threadpoolctl import threadpool_limits

import fairbench

SCORE_TOLERANCE = 1e-5  # boosters add in float32
FIGURE_TOLERANCE = 1e-9


class Outcome(IntEnum):
    """From best to worst. All after ASKED are failures."""

    EQUAL = 0
    ASKED = 1  # it stopped and named the remedy, and with the remedy it was equal
    NEEDLESS = 2  # it stopped on an ordinary draw
    NO_REMEDY = 3  # it stopped, but did not say what settles it
    UNSETTLED = 4  # it stopped again when told
    CRASH = 5
    SILENT = 6
    UNDRAWN = 7  # the library would not train or answer, which is the generator's fault


@dataclass
class Finding:
    outcome: Outcome
    message: str = ""


@dataclass
class Result:
    deployment: Deployment
    findings: dict  # by the name of the function under test

    @property
    def outcome(self):
        return max(finding.outcome for finding in self.findings.values())

    @property
    def failed(self):
        return self.outcome > Outcome.ASKED

    def describe(self, width=None):
        drawn = self.deployment.drawn
        kind = "not ordinary" if self.deployment.remedies else "ordinary"
        parts = [
            f"{name} {finding.outcome.name}: {' '.join(finding.message.split())[:width] if width else finding.message}"
            for name, finding in self.findings.items()
            if finding.outcome != Outcome.EQUAL
        ]
        return (" | " if width else "\n").join([f"{drawn.seed} {self.outcome.name} ({kind})", *parts, str(drawn)])


class Stopped(Exception):
    """fairbench withheld a pass."""


class Differs(Exception):
    """fairbench gave another answer than the library, and let it stand."""


def check(seed, folder):
    deployment = Deployment(draw(seed), folder)
    truth = deployment.truth(deployment.model)
    checks = {"predict": check_predict, "evaluate": check_evaluate}
    if deployment.drawn.require:
        checks["mitigate"] = check_mitigate
    return Result(deployment, {name: _judge(each, deployment, truth) for name, each in checks.items()})


def _judge(one_check, deployment, truth):
    """Calls as a user who states nothing special, and if fairbench asks, again with what it cannot know."""
    first = _attempt(one_check, deployment, truth, {})
    if first.outcome != Outcome.ASKED:
        return first
    if not deployment.remedies:
        return Finding(Outcome.NEEDLESS, first.message)
    spellings = [f"--{name.replace('_', '-')}|\\b{name}=" for name in deployment.remedies]
    if "missing" in deployment.remedies:  # either flag will do
        spellings.append("--model-missing")
    if not re.search("|".join(spellings), first.message):
        return Finding(Outcome.NO_REMEDY, first.message)
    second = _attempt(one_check, deployment, truth, deployment.remedies)
    if second.outcome == Outcome.EQUAL:
        return first
    outcome = Outcome.UNSETTLED if second.outcome == Outcome.ASKED else second.outcome
    return Finding(outcome, f"with {', '.join(deployment.remedies)} stated: {second.message}")


def _attempt(one_check, deployment, truth, stated):
    drawn = deployment.drawn
    keywords = {"label": LABEL, "favorable": drawn.favorable, "sensitive": ATTRIBUTES, "threshold": drawn.threshold}
    if deployment.attributes_in_dummies:
        keywords["one_hot"] = [f"{name}={name}_*" for name in ATTRIBUTES]
    if drawn.feed in ("array", "sparse") and not drawn.reads_attributes:
        keywords["drop"] = ATTRIBUTES  # a model with no names gets every column that is not kept from it
    if drawn.handover == "joblib":
        keywords["trust"] = True
    try:
        one_check(deployment, truth, keywords | stated)
    except (fairbench.InputError, Stopped) as error:
        return Finding(Outcome.ASKED, str(error))
    except Differs as error:
        return Finding(Outcome.SILENT, str(error))
    except Exception as error:
        return Finding(Outcome.CRASH, f"{error!r}\n{traceback.format_exc()}")
    return Finding(Outcome.EQUAL)


def check_predict(deployment, truth, keywords, model=None):
    if "one_hot" in keywords:  # `predict` varies nothing, so it need not know the attributes
        keywords = {name: value for name, value in keywords.items() if name not in ("one_hot", "sensitive")}
    table = deployment.table(deployment.audited, "audited")
    predicted = fairbench.predict(deployment.handed if model is None else model, table, scores=True, **keywords)
    whose = "" if model is None else "the written file's "
    if wrong := (predicted["prediction"].to_numpy().astype(str) != truth.decisions.astype(str)).sum():
        raise Differs(f"{wrong} of {whose}{len(predicted)} decisions differ")
    scores = predicted[[f"score_{name}" for name in deployment.drawn.classes]].to_numpy()
    distance = np.abs(scores - truth.scores).max()
    if deployment.drawn.objective == "binary:logitraw":  # the library's own score is the margin, so that is right too
        distance = min(distance, np.abs(special.expit(scores[:, 1]) - truth.scores[:, 1]).max())
    if not distance <= SCORE_TOLERANCE:
        raise Differs(f"{whose}scores differ by up to {distance:.2g}")


def check_evaluate(deployment, truth, keywords):
    table = deployment.table(deployment.audited, "audited")
    audit = fairbench.evaluate(deployment.handed, table, gates=["acc >= 0"], **keywords)
    if not audit.passed:
        raise Stopped(_said(audit.verdicts))
    differences = _differences(deployment, truth, audit)
    if not differences:
        return
    # Each gate holds for the reported figure and not for the true one, so a pass would be a false one.
    gates = [
        f"{name} {'>=' if reported > true else '<='} {(reported + true) / 2:.9f}"
        if reported is not None
        else f"{name} >= 0"
        for name, (reported, true) in differences.items()
        if name in truth.figures
    ]
    verdicts = fairbench.evaluate(deployment.handed, table, gates=gates, **keywords).verdicts if gates else []
    if not verdicts or any(verdict.passed for verdict in verdicts):
        raise Differs(_listed(differences))
    raise Stopped(f"{_listed(differences)}. {_said(verdicts)}")


def check_mitigate(deployment, truth, keywords):
    drawn, path = deployment.drawn, deployment.repaired_path
    path.unlink(missing_ok=True)
    searched = deployment.training if drawn.searches_training_rows else deployment.spare
    repair = fairbench.mitigate(
        deployment.handed,
        dataset=deployment.table(searched, "searched"),
        test_data=deployment.table(deployment.audited, "audited"),
        require=drawn.require,
        to=path,
        **keywords,
    )
    if differences := _differences(deployment, truth, repair.before):
        if repair.passed:
            raise Differs(f"before the repair, {_listed(differences)}")
        raise Stopped(f"before the repair, {_listed(differences)}. {_said(repair.verdicts)}")
    if not repair.passed:  # a few hundred rows do not always show that a requirement is met
        return
    repaired = deployment.truth(deployment.load_repaired())
    if differences := _differences(deployment, repaired, repair.after):
        raise Differs(f"for the written file, {_listed(differences)}")
    if path.suffix == ".joblib":
        keywords = keywords | {"trust": True}
    if drawn.sentinel:  # the old object may have recorded it, but no file does
        keywords = keywords | {"missing": str(SENTINEL)}
    check_predict(deployment, repaired, keywords, path)


def _differences(deployment, truth, record):
    """The reported and the true value of each figure on which they disagree."""
    reported, true = dict(record["metrics"]), dict(truth.figures)
    tables = {each["attributes"][0]: each for each in record["groups"] if len(each["attributes"]) == 1}
    for name, rates in truth.rates.items():
        reported[f"impact_ratio[{name}]"] = tables[name]["impact_ratio"]
        found = {str(group["values"][0]): group["rate"] for group in tables[name]["groups"]}
        if deployment.attributes_in_dummies:  # a dropped dummy leaves its group no name, so go by rank
            found, rates = (dict(enumerate(sorted(each.values()))) for each in (found, rates))
        reported |= {f"rate of {name} {group}": rate for group, rate in found.items()}
        true |= {f"rate of {name} {group}": rate for group, rate in rates.items()}
    if truth.idle_attribute and reported["fta"] is None:
        del true["fta"]
    return {
        name: (reported.get(name), value)
        for name, value in true.items()
        if reported.get(name) is None or not abs(reported[name] - value) <= FIGURE_TOLERANCE
    }


def _listed(differences):
    return ", ".join(
        f"{name} is {'undefined' if reported is None else format(reported, '.4f')} for {true:.4f}"
        for name, (reported, true) in list(differences.items())[:3]
    )


def _said(verdicts):
    """The reasons for the verdicts, without the warnings beside them, which settle nothing."""
    return " ".join(verdict.detail for verdict in verdicts if not verdict.passed)


def main(first, end=None):
    logging.getLogger("fairbench").setLevel(logging.CRITICAL)
    warnings.simplefilter("error")  # as under pytest
    tally, repairs = Counter(), Counter()
    for seed in range(first, first + 1 if end is None else end):
        with tempfile.TemporaryDirectory() as folder, chdir(folder), threadpool_limits(1):
            try:
                result = check(seed, Path(folder))
            except Exception as error:  # one bad draw should not end a long run
                tally[Outcome.UNDRAWN] += 1
                print(f"{seed} UNDRAWN | {repr(error)[:200]} | {draw(seed)}", flush=True)
                continue
            if result.deployment.drawn.require:
                repairs[result.deployment.repaired_path.exists()] += 1
        tally[result.outcome] += 1
        if end is None or result.outcome != Outcome.EQUAL:
            print(result.describe(None if end is None else 200), flush=True)
    counts = ", ".join(f"{tally[outcome]} {outcome.name}" for outcome in Outcome)
    print(f"{tally.total()} draws: {counts}. {repairs[True]} of {repairs.total()} repairs wrote a file.")
    return int(any(outcome > Outcome.ASKED for outcome in tally))


if __name__ == "__main__":
    if len(sys.argv) not in (2, 3):
        sys.exit(__doc__)
    sys.exit(main(*map(int, sys.argv[1:])))
