"""Make the bundled tables again from their originals: `python -m tools.tables.rebuild [--check] PATH...`"""

import argparse
import gzip
import hashlib
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

import pandas as pd

from fairbench.data import catalogue
from fairbench.data.published import MOST_BYTES, READ_ERRORS, candidates, opened
from fairbench.data.simulated import simulate
from fairbench.files import write_file
from tools.tables import prepare


def tables(places: Sequence[Path]) -> Iterator[tuple[str, pd.DataFrame | None]]:
    """Each bundled dataset with its table made afresh, or with None if its originals are not under `places`."""
    checksums = {name: catalogue.entry(name).download.checksums for name in prepare.PREPARERS}
    found = _originals(places, checksums.values())
    for name, files in checksums.items():
        originals = {file: found[checksum] for file, checksum in files.items() if checksum in found}
        yield name, prepare.PREPARERS[name](originals) if len(originals) == len(files) else None
    yield "simulated", simulate()


def _originals(places: Sequence[Path], published: Iterable[Mapping[str, str]]) -> dict[str, bytes]:
    """The published files under `places`, by checksum. Outside a zip, a file may have any name."""
    names = {checksum: name for files in published for name, checksum in files.items()}
    paths = [path for place in places for path in (place, *place.rglob("*")) if path.is_file()]
    found = {}
    for path in paths:
        for candidate in candidates(path, names.values()):
            with suppress(*READ_ERRORS):
                with opened(candidate) as stream:
                    content = stream.read(MOST_BYTES)
                if (checksum := hashlib.sha256(content).hexdigest()) in names:
                    found[checksum] = content
    return found


def _packed(table: pd.DataFrame) -> bytes:
    """`table` as a gzipped CSV file that is the same whenever it is made."""
    return gzip.compress(table.to_csv(index=False, lineterminator="\n").encode(), compresslevel=6, mtime=0)


def _holds(path: Path, packed: bytes) -> bool:
    """Compared unpacked, since another zlib packs the same rows into other bytes."""
    with suppress(*READ_ERRORS):
        return gzip.decompress(path.read_bytes()) == gzip.decompress(packed)
    return False


def main(arguments: Sequence[str] | None = None) -> int:
    parser = argparse.ArgumentParser(prog="python -m tools.tables.rebuild", description=__doc__)
    parser.add_argument("places", nargs="+", type=Path, metavar="PATH", help="an original, a zip, or a folder of them")
    parser.add_argument("--check", action="store_true", help="write nothing, and exit with 1 if a table differs")
    flags = parser.parse_args(arguments)
    if absent := [place for place in flags.places if not place.exists()]:
        parser.error(f"{absent[0]} does not exist")
    made = dict(tables(flags.places))
    if all(table is None for name, table in made.items() if name in prepare.PREPARERS):
        parser.error("no file there has the checksum of an original")
    differs = False
    for name, table in made.items():
        path = catalogue.shipped() / catalogue.entry(name).path.name
        if table is None:
            outcome = "skipped, as its original was not found"
        elif _holds(path, packed := _packed(table)):
            outcome = "the same"
        elif flags.check:
            outcome, differs = "DIFFERENT", True
        else:
            write_file(path, packed)
            outcome = "rewritten"
        print(f"{name}: {outcome}")
    return int(differs)


if __name__ == "__main__":
    sys.exit(main())
