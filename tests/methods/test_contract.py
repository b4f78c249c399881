"""What every registered method must do."""

import pytest
import torch
from examples import PEOPLE, people
from stacks import CPU, LINK, brief, dataset_of, fit, married, task_of
from torch._subclasses.fake_tensor import FakeTensorMode

import fairbench
from fairbench.methods import registry
from fairbench.testing import CHECKS, check_method

METHODS = registry.names()
every_method = pytest.mark.parametrize("name", METHODS)
needs_cuda = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no CUDA GPU")


@pytest.fixture(scope="module")
def dataset():
    return dataset_of(married(), links=(LINK,))


def scores_of(name, dataset, seeds=(0,), model="fcnn3", device=CPU, **options):
    task = task_of(dataset, seeds, model, device, epochs=3)
    return fit(brief(name, **options), task)(task.validation.features).cpu()


@every_method
@pytest.mark.parametrize("check", CHECKS)
def test_it_keeps_the_contract(name, check):
    # Learning is judged at the method's defaults.
    check_method(name, None if check in ("learns", "any_labels") else brief(name).options, checks=[check])


@pytest.mark.parametrize("name", [name for name in METHODS if registry.configure(name).trait("needs_gradients")])
def test_a_method_that_needs_gradients_declines_trees(name):
    with pytest.raises(fairbench.Declined, match="gradients"):
        fairbench.train(name, people(), model="gbdt", **PEOPLE)


@every_method
def test_mitigating_never_opens_a_models_eyes(name):
    (table := people()).to_csv("people.csv", index=False)
    (blind,) = fairbench.train("unaware", "people.csv", epochs=1, **PEOPLE)
    arguments = {"epochs": 3, "options": brief(name).options, "sensitive": "age"}
    if name == "repair":  # the search, which trains nothing
        found = fairbench.mitigate(blind["model_file"], require="impact_ratio >= 0.9", sensitive="sex").nearest
        assert (found.scores(table.assign(sex="Male", age=20)) == found.scores(table.assign(sex="Female"))).all()
        return
    if not registry.configure(name).trait("continues"):
        with pytest.raises(fairbench.Declined, match="cannot start"):
            fairbench.mitigate(blind["model_file"], name, **arguments)
        return
    model = fairbench.load(fairbench.mitigate(blind["model_file"], name, **arguments)[1]["model_file"])
    assert (model.scores(table.assign(sex="Male", age=20)) == model.scores(table.assign(sex="Female", age=35))).all()
    assert (model.scores(table) != fairbench.load(blind["model_file"]).scores(table)).any()


@every_method
def test_a_seeds_weights_are_the_same_to_the_bit_however_its_stack_is_split(name, dataset):
    alone, last = (
        fit(brief(name), task_of(dataset, seeds, epochs=2)).run(len(seeds) - 1) for seeds in ([1], [0, 2, 1])
    )
    torch.testing.assert_close(alone.tensors(), last.tensors(), atol=0, rtol=0, equal_nan=True)


@every_method
def test_a_misspelt_option_is_an_error_that_lists_the_real_ones(name):
    with pytest.raises(fairbench.InputError, match="fairnes") as error:
        registry.configure(name.upper(), {"fairnes": 1})
    assert all(key in str(error.value) for key in registry.option_fields(name))


# These train as `bl` does, and do the rest on the CPU by design.
ON_THE_CPU = ("repair", "reductions", "thresholds", "glif", "label_bias", "transport", "twins")


@pytest.mark.parametrize("name", [name for name in METHODS if name not in ON_THE_CPU])
@pytest.mark.parametrize("model", ["fcnn3", "lr", "svm"])
@pytest.mark.parametrize("continuous", [(), ("age",)])
def test_no_tensor_stays_on_the_cpu_or_is_read_back(name, model, continuous):
    dataset = dataset_of(married(60), links=(LINK,), continuous=continuous)
    options = {"steps": 1} if name in ("lfr", "ifair") else {"linked": True} if name == "sf" else {}
    options |= {"warm_up": 1} if name == "sensr" else {}
    # Fake tensors refuse to mix devices, and have no values that a step could wait for.
    with FakeTensorMode(allow_non_fake_inputs=True):
        task = task_of(dataset, (0, 1), model, torch.device("meta"), epochs=1, batch_size=64)
        scores = brief(name, **options).build().fit(task)(task.validation.features)
    assert scores.device.type == "meta" and scores.shape == (2, 7, 2)


def test_fake_tensors_would_show_a_tensor_left_on_the_cpu(dataset):
    with FakeTensorMode(allow_non_fake_inputs=True):
        task = task_of(dataset, device=torch.device("meta"))
        with pytest.raises(RuntimeError, match="device"):
            task.train(task.new_model(), lambda model, batch: batch.mean(model(batch.features) @ torch.ones(2)), 1)


@needs_cuda
@every_method
def test_cuda_agrees_with_the_cpu(name, dataset):
    on_gpu = scores_of(name, dataset, (0, 1), device=torch.device("cuda"))
    torch.testing.assert_close(on_gpu, scores_of(name, dataset, (0, 1)), atol=2e-2, rtol=0)


@needs_cuda
@every_method
def test_a_model_trained_on_cuda_is_audited_alike_on_the_cpu(name):
    people().to_csv("people.csv", index=False)
    (record,) = fairbench.train(name, "people.csv", device="cuda", epochs=3, options=brief(name).options, **PEOPLE)
    again = fairbench.evaluate(record["model_file"], device="cpu")
    assert record["device"].startswith("cuda")
    assert again["metrics"]["tfr"] == pytest.approx(record["metrics"]["tfr"], abs=0.02)
