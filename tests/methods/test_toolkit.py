"""Our own methods are written as a plugin would have to be."""

import ast
import inspect
import subprocess
import sys
from pathlib import Path

import pytest
from stacks import dataset_of, task_of

import fairbench
from fairbench import methods
from fairbench.methods import registry
from fairbench.testing import check_method

FOLDER = Path(methods.__file__).parent
METHOD_FILES = sorted({FOLDER / f"{target.partition(':')[0]}.py" for target in registry.BUILT_IN.values()})


def trespasses(source):
    """What `source` takes from fairbench other than by the toolkit's public names."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (each.name for each in node.names if each.name.startswith("fairbench"))
        elif isinstance(node, ast.ImportFrom) and (node.level or node.module.startswith("fairbench")):
            public = methods.__all__ if node.module == "fairbench.methods" else ()
            yield from (each.name for each in node.names if each.name not in public)
        elif isinstance(node, ast.Attribute) and node.attr[0] == "_" and ast.unparse(node.value) != "self":
            yield node.attr
        elif isinstance(node, ast.Attribute) and ast.unparse(node).endswith(("settings.model", "task.family")):
            yield "the family"


@pytest.mark.parametrize("path", METHOD_FILES, ids=lambda path: path.stem)
def test_a_method_uses_public_names_alone_and_never_asks_for_the_family(path):
    assert list(trespasses(path.read_text(encoding="utf-8"))) == []


def test_the_check_would_notice():
    source = "import fairbench.data\nfrom fairbench.methods import registry\nfrom .base import Count\n"
    assert len(list(trespasses(source + "task._rows\ntask.settings.model"))) == 5


# The public attributes that these classes had in 0.1.0.
RELEASED = {
    "Task": "classes counterparts device encoders fit_classifier generators groups inputs mapped new_model "
    "populations seeds sensitive_slots settings start tensor train training training_table validation "
    "validation_table warnings weighted without_sensitive",
    "Batch": "features labels mean rows weights",
    "Network": "counterpart_scores flat from_tensors glorot has_kernel ignoring is_finite kind layers "
    "parts run sweep tensors to wake widths",
    "Predictor": "from_tensors is_finite run sweep tensors to",
    "Mitigator": "continues fairness_weight fit needs_gradients pairs reads_sensitive revision",
}


def test_what_a_released_plugin_could_use_is_still_there():
    task, batches = task_of(dataset_of()).without_sensitive(), []
    model = task.new_model()
    task.train(model, lambda model, batch: batches.append(batch) or batch.mean(model(batch.features)[:, :, 0]), 1)
    held = {"Task": task, "Batch": batches[0], "Network": model}
    for kind, names in RELEASED.items():
        assert [name for name in names.split() if not hasattr(held.get(kind, getattr(fairbench, kind)), name)] == []
    assert task.ignored.tolist() == task.sensitive_slots.tolist()
    assert fairbench.Batch(features=1, labels=2, weights=3, rows=4).features == 1


def test_every_public_name_resolves():
    assert all(getattr(methods, name) is not None for name in methods.__all__)


def test_our_methods_options_and_fingerprints_are_read_without_torch_or_any_other_learner():
    script = """
import sys
from fairbench.methods import registry
assert registry.find("SF-3") in registry.names()
for name in registry.BUILT_IN:
    method = registry.configure(name)
    assert method.fingerprint and method.pairs(2) and method.takes("lr")
assert not {"torch", "sklearn", "aif360", "fairlearn", "numba", "lightgbm", "skops"} & set(sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_each_public_class_and_function_explains_itself_with_an_example():
    aliases = {"SMALLEST_SQUARE", "Count", "Limit", "Positive", "Weight", "Objective"}
    named = {name: getattr(methods, name) for name in set(methods.__all__) - aliases} | {"check_method": check_method}
    assert sorted(name for name, each in named.items() if "\n    " not in inspect.cleandoc(each.__doc__)) == []
