"""The two lists that are no reports: the plan of a dry run, and the methods."""

import json
import textwrap
from collections import Counter
from collections.abc import Sequence

from fairbench.bench.candidates import SHARED_FACTORS, WIDTH_FACTORS, declared_space
from fairbench.errors import InputError
from fairbench.methods import registry
from fairbench.results.comparison import grouped
from fairbench.results.records import Fields
from fairbench.spaces import Space, as_flag
from fairbench.text import plain_table, printable
from fairbench.training.trainers import model_names


def show_plan(plan: Sequence[Fields], as_json: bool) -> None:
    if as_json:
        print(json.dumps(plan, indent=1))
        return

    def place(row: Fields) -> tuple[str, ...]:
        return row["dataset"], ", ".join(row["sensitive"]), row["model"]

    lines = [[*place(rows[0]), _methods(rows), *_totals(rows)] for rows in grouped(plan, place)]
    headers = ["dataset", "sensitive", "model", "methods", "stored", "missing"]
    print(plain_table(lines, headers, [14, 15, None, 19, None, None]))
    stored, missing = _totals(plan)
    print(f"\n{stored + missing:,} runs: {stored:,} stored, {missing:,} to make. Nothing was trained or judged.")


def _totals(rows: Sequence[Fields]) -> list[int]:
    return [sum(row[key] for row in rows) for key in ("stored", "missing")]


def _methods(rows: Sequence[Fields]) -> str:
    """As in 'bl, sf×8' for a search, and 'bl, sf at 6 weights' for a sweep."""
    names = Counter(f"{row['method']}×{row['candidates']}".removesuffix("×1") for row in rows)
    return ", ".join(f"{name} at {count} weights" if count > 1 else name for name, count in names.items())


def show_methods() -> None:
    factors: Space = {**SHARED_FACTORS, "hidden": WIDTH_FACTORS}
    without_gradients = [model for model in model_names() if model not in model_names(gradients=True)]
    for name in registry.names():
        try:
            kind, method = registry.load(name), registry.configure(name)
        except InputError as error:
            print(printable(name))
            _print_indented(f"Unavailable. {error}")
            print()
            continue
        abilities = [] if method.trait("needs_gradients") else [*without_gradients]
        if method.trait("continues"):
            abilities.append("mitigate")
        tags = [] if name in registry.BUILT_IN else ["plugin"]
        if abilities:
            tags.append(f"works with {' and '.join(abilities)}")
        print(printable(f"{name}  ({'; '.join(tags)})" if tags else name))
        _print_indented((kind.__doc__ or "").strip().partition("\n")[0])
        for field in registry.option_fields(name).values():
            default = method.options[field.name]
            shown = str(default).lower() if isinstance(default, bool) else default
            _print_indented(f"{field.name}={shown}  {field.metadata.get('meaning', '')}", 4)
        try:
            tried = _as_flags(declared_space(method))
            if factors.keys() - {*method.trait("unused_settings"), *method.options}:
                tried.append("the shared settings")
            _print_indented(f"--tune tries: {', '.join(tried) or 'nothing'}")
        except InputError as error:
            _print_indented(str(error))
        if weight := method.trait("fairness_weight"):
            _print_indented(f"--sweep moves: {weight}")
        print()
    print("The shared settings, as factors on the model's defaults:")
    _print_indented(", ".join(_as_flags(factors)))


def _as_flags(space: Space) -> list[str]:
    return [f"{key}={as_flag(values)}" for key, values in space.items()]


def _print_indented(text: str, depth: int = 2) -> None:
    print(textwrap.fill(printable(text), 80, initial_indent=" " * depth, subsequent_indent="  " * depth))
