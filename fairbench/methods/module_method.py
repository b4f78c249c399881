"""Methods that bring an ordinary `torch.nn.Module`."""

import copy
from abc import abstractmethod
from dataclasses import replace
from typing import Any, Self

import torch
from torch import Tensor, nn

from fairbench import progress
from fairbench.data.encoding import Encoder
from fairbench.data.schema import Schema
from fairbench.methods.seed_by_seed import SeedBySeed, Separate
from fairbench.models.interface import Classifier
from fairbench.models.predictor import Arrays, as_arrays, as_tensors
from fairbench.training.device import flushing_denormals
from fairbench.training.loop import Batch, learning_rate
from fairbench.training.run import Run


class Module(Separate):
    """A module in evaluation mode. What is saved is its `state_dict`."""

    stays_on_cpu = False

    @property
    def model_name(self) -> str:
        return type(self.model).__name__

    def score(self, features: Tensor) -> Tensor:
        return self.model(features)

    def learned(self) -> Arrays:
        return as_arrays(self.model.state_dict())

    def restore(self, method: Any, learned: Arrays) -> nn.Module:
        module = method.build(self.inputs, self.classes)
        module.load_state_dict(as_tensors(learned))
        return module.eval()

    def to(self, device: torch.device | str) -> Self:
        if all(each.device == torch.device(device) for each in self.model.state_dict().values()):
            return self
        return replace(self, model=copy.deepcopy(self.model).to(device))

    def is_finite(self) -> bool:
        # A buffer may be infinite on purpose, as an attention mask is.
        return all(each.isfinite().all() for each in self.model.parameters())

    def classifier(self, schema: Schema, encoder: Encoder, margins: bool, device: str = "cpu") -> Classifier:
        return super().classifier(schema, encoder, False, device)  # it gives logits, even under --model svm


class ModuleMethod(SeedBySeed):
    """A method whose model is an ordinary `nn.Module`, from features [rows, inputs] to logits [rows, classes].

    Write `build`, and `loss` or `train` if cross-entropy under the user's training settings is not what you want.
    Each seed gets its own module and its own random stream, which dropout uses too. The module is audited in
    evaluation mode, and saved as its `state_dict`.

    Example:
        @dataclass(frozen=True)
        class Wide(ModuleMethod):
            width: Count = option(256, "units in the hidden layer")

            def build(self, inputs: int, classes: int) -> nn.Module:
                return nn.Sequential(nn.Linear(inputs, self.width), nn.GELU(), nn.Linear(self.width, classes))
    """

    predictor_class = Module
    unused_settings = ("hidden",)

    @abstractmethod
    def build(self, inputs: int, classes: int) -> nn.Module:
        """An untrained module. It is called again to load a saved one, so only the options may shape it."""

    def loss(self, module: nn.Module, batch: Batch, run: Run) -> Tensor:
        """One number for a batch of training rows."""
        return batch.mean(nn.functional.cross_entropy(module(batch.features), batch.labels, reduction="none"))

    def train(self, module: nn.Module, run: Run) -> None:
        """Minimise `loss` in place. After each epoch, log its mean, and the accuracy on the validation rows."""
        settings, held = run.settings, run.validation
        kind = torch.optim.SGD if settings.optimizer == "sgd" else torch.optim.AdamW
        optimizer = kind(module.parameters(), lr=settings.learning_rate, weight_decay=settings.weight_decay)
        steps = settings.epochs * run.steps
        with progress.bar("Training", steps) as advance:
            for epoch in range(settings.epochs):
                module.train()
                losses = []
                for step, batch in enumerate(run.epoch(), epoch * run.steps):
                    optimizer.param_groups[0]["lr"] = learning_rate(settings, step, steps)
                    optimizer.zero_grad()
                    loss = self.loss(module, batch, run)
                    loss.backward()
                    if settings.optimizer == "sgd":  # its rate suits a linear model, and a deeper one would diverge
                        nn.utils.clip_grad_norm_(module.parameters(), 1.0)
                    optimizer.step()
                    losses.append(loss.detach())
                    advance(1)
                run.log("training_loss", torch.stack(losses).mean())
                with torch.no_grad():
                    run.log("validation_acc", held.mean(module.eval()(held.features).argmax(1) == held.labels))

    def fit_run(self, run: Run) -> nn.Module:
        module = self.build(run.task.inputs, run.task.classes).to(run.task.device)
        with flushing_denormals():
            self.train(module.train(), run)
        return module.eval()
