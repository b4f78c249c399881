"""The result store: a folder of records, each with its model beside it. It has no index, so commands can share it."""

import glob
import re
from dataclasses import dataclass
from pathlib import Path

from fairbench.errors import InputError
from fairbench.files import as_input, check_no_output, check_writable, write_file
from fairbench.progress import log
from fairbench.results.records import DamagedRecord, NewerFormat, Record, read_record, slot_key, to_json

MODEL_SUFFIX = ".safetensors"
_UNAUDITED = f".unaudited{MODEL_SUFFIX}"


@dataclass(frozen=True)
class Slot:
    """Where one run belongs. `key` is the model's key followed by the audit's."""

    dataset: str
    model: str
    method: str
    key: str
    seed: int
    mitigated: bool = False


@dataclass(frozen=True)
class Store:
    root: Path

    def path(self, slot: Slot) -> Path:
        folder = self.root / _folder_name(slot.dataset) / slot.model / ("mitigated" if slot.mitigated else "")
        return folder / f"{_folder_name(slot.method)}-{slot.key}" / f"seed-{slot.seed}.json"

    def check_writable(self, slot: Slot | None = None) -> None:
        """Fail before training or an audit, rather than after it."""
        check_writable(self.path(slot) if slot else self.root / "seed-0.json", "Choose another folder with --results.")

    def read(self, slot: Slot) -> Record | None:
        """The slot's record; None if it is empty, or damaged and so to be made again."""
        check_no_output(path := self.path(slot))  # the store itself may renew it, and no report may
        try:
            return _in_place(open_record(path), path) if path.is_file() else None
        except NewerFormat:
            raise
        except InputError as error:
            log.warning(f"{error.finding if isinstance(error, DamagedRecord) else error} Making it again.")
            return None

    def model_files(self, slot: Slot, model_key: str) -> list[Path]:
        """Every copy of the slot's model, whichever setting it was audited in, if any; the slot's own first."""
        own = self.path(slot).with_suffix(MODEL_SUFFIX)
        pattern = f"{glob.escape(_folder_name(slot.method))}-{model_key}*/{own.stem}.*{MODEL_SUFFIX[1:]}"
        return sorted(own.parent.parent.glob(pattern), key=lambda path: (path != own, path))

    def keep_unaudited(self, slot: Slot, model: bytes) -> None:
        """Store a model until its run is written. It has a name of its own, since an older run may hold the slot."""
        write_file(self.path(slot).with_suffix(_UNAUDITED), model)

    def write(self, slot: Slot, record: Record, model: bytes | None) -> Record:
        """Store a run, the model first, so that a record never stands without it. Returns it as `read` would."""
        path = self.path(slot)
        if model is not None:
            write_file(path.with_suffix(MODEL_SUFFIX), model)
            record = record.replaced(model_file=str(path.with_suffix(MODEL_SUFFIX)))
        write_file(path, to_json(record))
        if model is not None:
            path.with_suffix(_UNAUDITED).unlink(missing_ok=True)
        return _located(record, path)

    def keep_evaluation(self, record: Record) -> Path:
        """Store what `evaluate` found, apart from the runs. Its model stays where it is."""
        folder = self.root / _folder_name(record.dataset) / _folder_name(record.model) / "evaluated"
        path = folder / f"{_folder_name(record.method)}-{record.key or record.context}" / f"seed-{record.seed}.json"
        write_file(path, to_json(record))
        return path


def open_record(path: Path) -> Record:
    return _located(read_record(path), path)


def read_folder(root: Path, skip_damaged: bool) -> list[Record]:
    """Every record under `root`, or the one that it names."""
    if root.is_file():
        return [open_record(as_input(root))]
    if not root.is_dir():
        raise InputError(f"There is no results folder at {root}. Run `fairbench train` or `compare`, or name another.")
    records: dict[object, Record] = {}
    for path in sorted(root.rglob("seed-*.json"), key=lambda path: (path.parent.parent.name == "evaluated", path)):
        as_input(path)
        try:
            record = _in_place(open_record(path), path)
            # A run that was also stored by `evaluate`, or copied, must not count twice.
            records.setdefault((record.dataset, record.key, record.seed) if record.key else path, record)
        except InputError as error:
            if not skip_damaged:
                raise
            log.warning(f"{error} It is left out.")
    return list(records.values())


def _in_place(record: Record, path: Path) -> Record:
    """`record`, unless it was copied over another run's and would count in its stead."""
    if re.fullmatch(r"seed-\d+", path.stem) and path.stem != f"seed-{record.seed}":
        raise DamagedRecord(path, f"it holds the run of seed {record.seed}")
    if slot_key(path) not in (None, record.key):
        raise DamagedRecord(path, f"it holds a run of {record.method} with the key {record.key}")
    return record


def _located(record: Record, path: Path) -> Record:
    """A run's model is beside its record, wherever the folder has been moved."""
    if not record.model_file or path.parent.parent.name == "evaluated":
        return record
    return record.replaced(model_file=str(path.with_suffix(MODEL_SUFFIX).absolute()))


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name).strip(".")[:60] or "_"
