"""The result store: a folder of records, each with its model beside it. It has no index, so commands can share it."""

import glob
import json
import re
from pathlib import Path

from fairbench.errors import InputError, NewerFormat, first_line
from fairbench.files import as_input, check_no_output, check_writable, write_file
from fairbench.progress import log
from fairbench.results.faults import verified
from fairbench.results.keys import CONTEXT_LENGTH
from fairbench.results.records import Record, to_json

MODEL_SUFFIX = ".safetensors"
_UNAUDITED = f".unaudited{MODEL_SUFFIX}"
_OWN_KEYS = (b'"format"', b'"method"', b'"sensitive"')
_REMEDY = " Run the command that made it again, or delete it."


def slot(dataset: str, model: str, method: str, key: str, seed: int, apart: str = "") -> Path:
    """Where one run's record belongs, within a store. `apart` is a folder for what was not trained from scratch."""
    return Path(_folder_name(dataset), _folder_name(model), apart, f"{_folder_name(method)}-{key}", f"seed-{seed}.json")


def check_store(folder: Path) -> None:
    """Fail before training or an audit, rather than after it."""
    check_writable(folder / "seed-0.json", "Choose another folder with --results.")


def read_run(path: Path) -> Record | None:
    """The record in a slot; None if it is empty, or damaged and so to be made again."""
    check_no_output(path)  # the store itself may renew it, and no report may
    try:
        return _in_place(path) if path.is_file() else None
    except NewerFormat:
        raise
    except InputError as error:
        log.warning(f"{str(error).removesuffix(_REMEDY)} Making it again.")
        return None


def model_files(path: Path) -> list[Path]:
    """Every copy of a slot's model, whichever setting it was audited in, if any; the slot's own first."""
    own = path.with_suffix(MODEL_SUFFIX)
    any_context = glob.escape(path.parent.name[:-CONTEXT_LENGTH]) + "*"
    copies = path.parent.parent.glob(f"{any_context}/{path.stem}.*{MODEL_SUFFIX[1:]}")
    return sorted(copies, key=lambda copy: (copy != own, copy))


def keep_unaudited(path: Path, model: bytes) -> None:
    """Store a model until its run is written. It has a name of its own, since an older run may hold the slot."""
    write_file(path.with_suffix(_UNAUDITED), model)


def write_run(path: Path, record: Record, model: bytes) -> Record:
    """Store a run, the model first, so that a record never stands without it. Returns it as `read_run` would.

    A failure, which has no model, never takes the place of a finished run, even of a stale one.
    """
    if model:
        model_file = path.with_suffix(MODEL_SUFFIX)
        write_file(model_file, model)
        record = record.replaced(model_file=str(model_file))
        write_file(path, to_json(record))
        path.with_suffix(_UNAUDITED).unlink(missing_ok=True)
    elif not (earlier := read_run(path)) or earlier.status != "ok":
        write_file(path, to_json(record))
    return _located(record, path)


def keep_evaluation(root: Path, record: Record) -> None:
    """Store what `evaluate` found, apart from the runs. Its model stays where it is."""
    key = record.key or record.context
    path = root / slot(record.dataset, record.model, record.method, key, record.seed, "evaluated")
    write_file(path, to_json(record))
    log.info(f"Wrote {path}")


def open_record(path: Path) -> Record:
    """The record at `path`, or an error that says what is wrong with it."""
    fields = None
    try:
        content = path.read_bytes()
        fields = json.loads(content)
        return _located(verified(fields, path), path)
    except OSError as error:
        raise InputError(f"Cannot read {path}: {error.strerror}.") from error
    except (ValueError, RecursionError) as error:
        if isinstance(fields, dict) and fields.keys() >= {"primary", "verdicts"}:
            raise InputError(
                f"{path} is a report, and no record. To keep a record, give `evaluate` --results DIR."
            ) from None
        # Whether fairbench wrote the file is judged by its place or its keys. Any other file is the user's.
        in_store = _slot_key(path) and path.match("seed-*.json")
        if not (in_store or (content.lstrip().startswith(b"{") and all(key in content for key in _OWN_KEYS))):
            raise InputError(
                f"{path} is not a fairbench record. Name a results folder, or a seed-N.json file in one."
            ) from None
        if isinstance(error, NewerFormat):
            raise
        raise _damaged(path, first_line(error)) from None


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
            record = _in_place(path)
            # A run that was also stored by `evaluate`, or copied, must not count twice.
            records.setdefault((record.dataset, record.key, record.seed) if record.key else path, record)
        except InputError as error:
            if not skip_damaged:
                raise
            log.warning(f"{error} It is left out.")
    return list(records.values())


def _in_place(path: Path) -> Record:
    """The record at `path`, unless it was copied over another run's and would count in its stead."""
    record = open_record(path)
    if re.fullmatch(r"seed-\d+", path.stem) and path.stem != f"seed-{record.seed}":
        raise _damaged(path, f"it holds the run of seed {record.seed}")
    if _slot_key(path) not in (None, record.key):
        raise _damaged(path, f"it holds a run of {record.method} with the key {record.key}")
    return record


def _damaged(path: Path, cause: str) -> InputError:
    """For a record that fairbench wrote, and that has changed since."""
    return InputError(f"The record {path} is damaged ({cause}).{_REMEDY}")


def _located(record: Record, path: Path) -> Record:
    """A run's model is beside its record, wherever the folder has been moved."""
    if not record.model_file or path.parent.parent.name == "evaluated":
        return record
    return record.replaced(model_file=str(path.with_suffix(MODEL_SUFFIX).absolute()))


def _slot_key(path: Path) -> str | None:
    """The key in the name of the folder that holds `path`, if it is a slot's folder."""
    match = re.fullmatch(r".+-([0-9a-f]{20})", path.parent.name)
    return match and match[1]


def _folder_name(name: str) -> str:
    return re.sub(r"[^\w.+-]+", "_", name).strip(".")[:60] or "_"
