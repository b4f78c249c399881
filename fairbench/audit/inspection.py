"""What `fairbench inspect` shows: how a table was read, and what training would make of it."""

import os
import textwrap
from dataclasses import dataclass, replace
from pathlib import Path

import pandas as pd
import tomli_w

from fairbench.data import screening
from fairbench.data.columns import sorted_names
from fairbench.data.counts import counts_warnings
from fairbench.data.dataset import Dataset
from fairbench.data.description import Description, Download
from fairbench.data.labels import find_favorable
from fairbench.data.loading import MOST_CATEGORIES, in_setting, load_dataset
from fairbench.data.sources import Source
from fairbench.errors import InputError
from fairbench.files import MadeFromFiles, sparing_inputs, write_file
from fairbench.proxies.revealing import revealed
from fairbench.results.names import listed
from fairbench.results.records import Fields
from fairbench.spelling import as_text
from fairbench.text import plain_table, printable

_TELLING = 0.6  # an AUC


@dataclass(frozen=True)
class Inspection(MadeFromFiles):
    """How a table was read. Printing it gives what `fairbench inspect` prints.

    `facts` are its layout and size, `columns` has each column's type, role, missing cells and values, and `remarks` are
    what to beware of. `revealed` says how well the other columns together predict each attribute: the `auc` of its
    easiest `group`, and the `columns` that do most, each with its AUC alone.

        found = fairbench.inspect("loans.csv", label="repaid", sensitive="sex")
        print(found)
        found.save("loans.toml")
    """

    facts: dict[str, str]
    columns: pd.DataFrame
    remarks: list[str]
    description: Description
    revealed: list[Fields]

    def __str__(self) -> str:
        facts = "\n".join(printable(f"{key}: {value}") for key, value in self.facts.items())
        table = plain_table(self.columns.to_numpy().tolist(), list(self.columns), [20, None, None, None, 26])
        remarks = (
            textwrap.fill(printable(each), 80, initial_indent="! ", subsequent_indent="  ") for each in self.remarks
        )
        known = [f"Known proxy {name!r}: {why}" for name, why in self.description.known_proxies.items()]
        lines = [*map(_revealed_line, self.revealed), *known]
        proxies = "\n".join(textwrap.fill(printable(line), 80, subsequent_indent="  ") for line in lines)
        return "\n\n".join(filter(None, [facts, table, proxies, *remarks]))

    @sparing_inputs
    def save(self, path: str | os.PathLike[str]) -> Path:
        """Write the table's TOML description, with its files named relative to it."""
        path = Path(path).expanduser()
        if path.suffix.lower() != ".toml":
            raise InputError(
                f"--to {path}: a description's name must end in .toml, or --dataset will take it for a table."
            )
        if self.description.file is None:
            raise InputError("A description names its table's file, and a DataFrame has none. Save the table first.")
        relative = {
            key: Path(os.path.relpath(Path(name).resolve(), path.resolve().parent)).as_posix()
            for key, name in self.description.files.items()
        }
        write_file(path, tomli_w.dumps(self.description.replaced(download=Download(), **relative).to_document()))
        return path


def inspect_source(source: Source) -> Inspection:
    dataset = load_dataset(source, "rows")
    description, frame = dataset.description.replaced(read=dataset.table.options), dataset.table.frame
    facts = {"file": str(description.file), **dataset.table.layout, "rows": f"{len(frame):,}"}
    remarks = [f"{name!r} is left out: {reason}" for name, reason in dataset.left_out.items()]
    if label := description.label:
        favorable, notices = find_favorable(description.favorable, dataset.schema.classes)
        favored = replace(dataset.schema, favorable=favorable).favored_classes
        description = description.replaced(favorable=favored or None)
        remarks += [*notices, *screening.leak_warnings(frame, label, dataset.schema.names, favored)]
    found: list[Fields] = []
    if description.sensitive:
        dataset = in_setting(dataset)
        found = revealed(dataset.grouped, dataset.coded)
        if telling := [repr(each["attribute"]) for each in found if each["columns"] and each["auc"] >= _TELLING]:
            remarks.append(
                f"The other columns reveal {listed(telling)}, so a model can discriminate without reading "
                f"{'it' if len(telling) == 1 else 'them'}. To measure that, add --proxies auto to an audit."
            )
        count = dataset.counterparts.count
        facts["counterparts a row"] = f"{count:,}" if count else "a continuous range"
    if not label or not description.sensitive:
        remarks.append("To train on it, name the columns with --label and --sensitive.")
    rows = [
        [name, _type(cells), _role(name, dataset), f"{cells.isna().sum():,}", _values(cells)]
        for name, cells in frame.items()
    ]
    table = pd.DataFrame(rows, columns=["column", "type", "role", "missing", "values"])
    for name in table.column[table.role == "too wide"]:
        remarks.append(f"{name!r} has over {MOST_CATEGORIES:,} categories; leave it out with --drop.")
    remarks += [*dataset.warnings, *counts_warnings(frame, description, ())]
    return Inspection(facts, table, remarks, description, found)


def _revealed_line(found: Fields) -> str:
    if not found["columns"]:
        return f"The other columns predict {found['attribute']!r} no better than chance (AUC {found['auc']:.2f})."
    columns = listed(f"{name!r} ({auc:.2f} alone)" for name, auc in found["columns"].items())
    return (
        f"The other columns together predict {found['attribute']!r} with an AUC of {found['auc']:.2f}, for the group "
        f"{found['group']!r}. Most telling: {columns}."
    )


def _type(cells: pd.Series) -> str:
    return {"i": "integer", "f": "number", "M": "date"}.get(cells.dtype.kind, "text")


def _role(name: str, dataset: Dataset) -> str:
    description = dataset.description
    roles = {
        "label": [description.label],
        "sensitive": description.sensitive,
        "splits": [description.split_by],
        "weights": [description.weights],
        "counts": description.counting,
        "dropped": description.drop,
        "left out": dataset.left_out,
        "feature": dataset.schema.names,
    }
    return next((role for role, names in roles.items() if name in names), "too wide")


def _values(cells: pd.Series) -> str:
    distinct = cells.dropna().unique()
    if cells.dtype.kind in "ifM" and len(distinct) > 4:
        ends = (f"{each:.6g}" if cells.dtype.kind == "f" else as_text(each) for each in (cells.min(), cells.max()))
        return " to ".join(ends).replace(" 00:00:00", "")
    shown = [name if len(name) <= 20 else name[:19] + "…" for name in sorted_names(distinct[:1000])[:4]]
    return ", ".join(shown) + (f", … ({len(distinct):,})" if len(distinct) > 4 else "")
