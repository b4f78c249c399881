"""The commands about datasets and methods: download, inspect, augment and methods."""

import textwrap
from pathlib import Path
from typing import Annotated, Any

import typer

from fairbench.cli import flags as shared
from fairbench.cli.flags import with_flags
from fairbench.errors import InputError
from fairbench.options import TableArguments
from fairbench.progress import log
from fairbench.text import plain_table, printable


def download(
    names: Annotated[
        list[str] | None, typer.Argument(help="With none, list the catalogue.", metavar="[NAME]...", show_default=False)
    ] = None,
    source: Annotated[
        Path | None, typer.Option("--from", help="A file or folder already at hand.", metavar="PATH")
    ] = None,
    mirror: Annotated[str | None, typer.Option(help="Fetch from under this address.", metavar="URL")] = None,
) -> None:
    """Put datasets in the cache, checksum-verified."""
    from fairbench.api import tables
    from fairbench.data.catalogue import cache_folder, entry

    if not names and source:
        raise InputError("Name the dataset that --from holds, as in: fairbench download diabetes --from FILE.")
    if not names:
        known = tables.catalogue()
        print(plain_table(known.to_numpy().tolist(), list(known), [None, None, 52]))
        print(f"\nCache: {printable(cache_folder())}")
    for name in [str(entry(name).name) for name in names or ()]:
        print(printable(f"{name}: {tables.download(name, source=source, mirror=mirror)}"))


@with_flags(TableArguments)
def inspect(
    file: Annotated[str, typer.Argument(help="A table, a description or a catalogue name.", metavar="FILE")],
    to: Annotated[
        Path | None, typer.Option(help="Write the table's TOML description here.", metavar="FILE.toml")
    ] = None,
    **flags: Any,
) -> None:
    """Show how a table is read: its layout, each column's type and role, and anything to beware of."""
    from fairbench.api import tables

    found = tables.inspect(file, **flags)
    if to:
        log.info(f"Wrote {found.save(to)}")
    print(found)


@with_flags(TableArguments)
def augment(
    dataset: shared.DatasetFlag,
    to: Annotated[Path, typer.Option(help="The CSV to write; .csv.gz is compressed.", metavar="FILE")],
    counterparts: Annotated[
        int | None,
        typer.Option(help="Draw this many a row, instead of listing all.", metavar="N"),
    ] = None,
    linked: Annotated[bool, typer.Option("--linked", help="Change linked columns with their attributes.")] = False,
    seed: Annotated[int, typer.Option(help="Seeds the draws.", metavar="N")] = 0,
    allow_large: Annotated[bool, typer.Option("--allow-large", help="Write more than 10 million rows.")] = False,
    **flags: Any,
) -> None:
    """Export each row's similar sub-population. Training never needs it."""
    from fairbench.api import tables

    tables.augment(dataset, to, counterparts=counterparts, linked=linked, seed=seed, allow_large=allow_large, **flags)


def methods() -> None:
    """List the methods, plugins included, with their options, defaults and search spaces."""
    from fairbench.bench import candidates
    from fairbench.methods import registry
    from fairbench.models.families import model_names
    from fairbench.spaces import Space, as_flag

    for name in registry.names():
        try:
            kind, method = registry.load(name), registry.configure(name)
        except InputError as error:
            print(f"{printable(name)}\n{_indented(f'Unavailable. {error}', 2)}\n")
            continue
        abilities = [model for model in model_names() if model not in model_names(gradients=True)]
        abilities = abilities * (not method.trait("needs_gradients")) + ["mitigate"] * method.trait("continues")
        tags = ["plugin"] * (name not in registry.BUILT_IN) + [f"works with {' and '.join(abilities)}"] * bool(
            abilities
        )
        print(printable(name) + (f"  ({'; '.join(tags)})" if tags else ""))
        print(_indented((kind.__doc__ or "").strip().partition("\n")[0], 2))
        for field in registry.option_fields(name):
            default = method.options[field.name]
            shown = str(default).lower() if isinstance(default, bool) else default
            print(_indented(f"{field.name}={shown}  {field.metadata.get('meaning', '')}", 4))
        try:
            space = [f"{key}={as_flag(values)}" for key, values in candidates.declared_space(method).items()]
            unused = {*method.trait("unused_settings"), *method.options}
            space += ["the shared settings"] * bool({*candidates.SHARED_FACTORS, "hidden"} - unused)
            print(_indented(f"--tune tries: {', '.join(space) or 'nothing'}", 2))
        except InputError as error:
            print(_indented(str(error), 2))
        if weight := method.trait("fairness_weight"):
            print(_indented(f"--sweep moves: {weight}", 2))
        print()
    factors: Space = {**candidates.SHARED_FACTORS, "hidden": candidates.WIDTH_FACTORS}
    print("The shared settings, as factors on the model's defaults:")
    print(_indented(", ".join(f"{key}={as_flag(values)}" for key, values in factors.items()), 2))


def _indented(text: str, depth: int) -> str:
    return textwrap.fill(printable(text), 80, initial_indent=" " * depth, subsequent_indent=" " * (2 * depth))
