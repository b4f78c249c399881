"""The unit of work, and what it gives back. All of it is plain data, so it can be sent to a worker."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path

from fairbench.bench.cell import Cell
from fairbench.results.records import Record


@dataclass(frozen=True)
class Outcome:
    """What has become of one run. One that failed has no `model`.

    A model comes first with no `record`, and is kept at once, so that an interrupt during its audit does not lose it.
    """

    seed: int
    slot: Path
    model: bytes
    record: Record | None = None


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
    def untrained(self) -> list[int]:
        return [seed for seed in self.wanted if seed not in self.saved]

    def only(self, seeds: Iterable[int]) -> "Job":
        wanted = {seed: self.wanted[seed] for seed in seeds}
        return replace(self, wanted=wanted, saved={seed: self.saved[seed] for seed in wanted if seed in self.saved})

    def advance(self, outcome: Outcome) -> None:
        """Leave only what is still to do after `outcome`."""
        if outcome.record:
            self.wanted.pop(outcome.seed, None)
            self.saved.pop(outcome.seed, None)
        else:
            self.saved[outcome.seed] = outcome.model
