"""The unit of work, and what it gives back. All of it is plain data, so it can be sent to a worker."""

from collections.abc import Iterable
from dataclasses import dataclass, replace

from fairbench.bench.cell import Cell
from fairbench.results.records import Record
from fairbench.results.store import Slot


@dataclass(frozen=True)
class Trained:
    """A model that has not been audited yet. It is kept at once, so that an interrupt does not lose it."""

    slot: Slot
    model: bytes


@dataclass(frozen=True)
class Outcome:
    """A run that has ended. One that failed has no model."""

    slot: Slot
    record: Record
    model: bytes | None = None


Result = Trained | Outcome


@dataclass(frozen=True)
class Job:
    """One model's seeds, to train and to audit in every setting that shares the model.

    `wanted` gives, for each seed, the cells that lack it. `saved` holds the models that need no training.
    """

    wanted: dict[int, list[Cell]]
    saved: dict[int, bytes]
    device: str
    fingerprint: str  # of the command's code, which a worker's must equal

    @property
    def cell(self) -> Cell:
        """Any of the cells; they train alike."""
        return next(iter(self.wanted.values()))[0]

    @property
    def runs(self) -> int:
        return sum(map(len, self.wanted.values()))

    @property
    def untrained(self) -> list[int]:
        return [seed for seed in self.wanted if seed not in self.saved]

    def only(self, seeds: list[int]) -> "Job":
        saved = {seed: self.saved[seed] for seed in seeds if seed in self.saved}
        return replace(self, wanted={seed: self.wanted[seed] for seed in seeds}, saved=saved)

    def after(self, results: Iterable[Result]) -> "Job":
        """What is left to do once a step has given `results`."""
        wanted, saved = dict(self.wanted), dict(self.saved)
        for result in results:
            if isinstance(result, Trained):
                saved[result.slot.seed] = result.model
            else:
                wanted.pop(result.slot.seed, None)
        return replace(self, saved=saved).only(list(wanted))
