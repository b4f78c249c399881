"""`fairbench.mitigate`."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from fairbench.api.mitigation import Mitigation
from fairbench.bench.overrides import options_by_method
from fairbench.data.sources import Origin
from fairbench.errors import InputError
from fairbench.files import planning_to_write, sparing_inputs
from fairbench.methods import registry
from fairbench.options import DecisionOptions, ExecutionOptions, TableArguments, Training, sort_keywords
from fairbench.progress import log
from fairbench.repair.requirements import names_proxies, parse_requirements
from fairbench.reporting.render import choose_format
from fairbench.results.records import complete
from fairbench.results.store import Store

SEARCH = "repair"  # the method that searches, whose options the search takes here too


@sparing_inputs
def mitigate(
    model: Any,
    method: str | None = None,
    dataset: Origin | None = None,
    *,
    require: str | Sequence[str] = (),
    to: str | os.PathLike[str] | None = None,
    report: str | os.PathLike[str] | None = None,
    trust: bool = False,
    seed: int | None = None,
    options: Mapping[str, Any] | None = None,
    **keywords: Any,
) -> Mitigation:
    """Make a fairer model from `model`, and return the records before and after, with the new model.

    With `require` and no `method`, it searches for the most accurate correction that meets every requirement. `model`
    is anything that `evaluate` takes and that gives scores. XGBoost and LightGBM come back as their own kind, a
    fairbench model as one, and anything else in a `RepairedClassifier`.

        result = fairbench.mitigate(
            "model.json", dataset="applicants.csv", label="repaid", sensitive="sex,race",
            require=["impact_ratio >= 0.8", "acc >= before.acc - 0.02"], to="fairer.json", report="search.html",
        )

    With a `method`, it trains a saved network further on its own split, and stores the result. An ONNX network needs
    `dataset`, which `seed` splits; a fairbench model needs it only if its table has moved.

    `to` is written only if test rows pass every requirement. The original is never changed.
    """
    groups = TableArguments, DecisionOptions, Training, ExecutionOptions
    table, stated, training, execution = sort_keywords(keywords, *groups)
    decision, gates = DecisionOptions().updated(stated), parse_requirements(require)
    if method is None and not gates:
        raise InputError(
            "Say what the new model must meet, as in --require 'impact_ratio >= 0.8'; or name a --method, such as sf, "
            "to train a network further."
        )
    name = registry.find(SEARCH if method is None else method)
    given = options_by_method(options or {}, [name]).get(name) or {}
    configured = registry.configure(name, given)
    model_path, report_path = (None if path is None else Path(path).expanduser() for path in (to, report))
    if report_path:
        choose_format(report_path, None)
    if name == SEARCH and "results" in execution:
        Store(Path(execution["results"])).check_writable()

    with planning_to_write(model_path, report_path):
        if name == SEARCH:
            from fairbench.api.originals import open_original
            from fairbench.api.repairing import repair

            for key in training:
                raise InputError(f"--{key.replace('_', '-')} applies to a --method that trains. The search does not.")
            gates += parse_requirements(configured.options["require"]) if "require" in given or not gates else []
            original = open_original(model, dataset, table, decision, seed, trust, names_proxies(gates))
            result = repair(original, gates, configured.options["confidence"], model_path)
            for record in result if "results" in execution else ():
                log.info(f"Wrote {Store(Path(execution['results'])).keep_evaluation(complete(record))}")
        else:
            from fairbench.api.continuing import continue_training
            from fairbench.api.starts import open_start

            for key in {"hidden", "encoding"} & set(training):
                raise InputError(f"--{key} does not apply to mitigate: the saved model fixes it.")
            start = open_start(model, dataset, table, seed, decision)
            result = continue_training(*start, configured, training, execution, decision.threshold, gates, model_path)
    for path in result.save(report_path) if report_path else ():
        log.info(f"Wrote {path}")
    return result
