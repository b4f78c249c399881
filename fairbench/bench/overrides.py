"""Laying a call's arguments over a recipe."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from fairbench.bench.candidates import find_key, option_names, plain_key
from fairbench.bench.cell import choose_seeds
from fairbench.bench.recipe import DatasetEntry, Recipe, Selection
from fairbench.bench.searches import is_method_table
from fairbench.data.sources import Origin
from fairbench.errors import InputError
from fairbench.methods import registry
from fairbench.models.families import family_of, model_names
from fairbench.options import Training, Tuning


@dataclass(frozen=True)
class Overrides:
    """What was given beside a recipe, or in place of one. `options` are keyed "method.key", or "key" for one method."""

    datasets: Sequence[Origin] = ()
    methods: Sequence[str] = ()
    models: Sequence[str] = ()
    seed: int | None = None
    runs: int | None = None
    table: Mapping[str, Any] = field(default_factory=dict)
    training: Mapping[str, Any] = field(default_factory=dict)
    options: Mapping[str, Any] = field(default_factory=dict)
    tuning: Tuning = field(default_factory=Tuning)

    def recipe(self) -> Recipe:
        """The grid that the arguments describe on their own."""
        return self.apply(Recipe(datasets=tuple(DatasetEntry(dataset=each) for each in self.datasets)))

    def apply(self, recipe: Recipe, elsewhere: Sequence[str] = ()) -> Recipe:
        """`elsewhere` are the methods of recipes that run beside this one, whose options are not an error here."""
        methods = [registry.find(name) for name in self.methods]
        update: dict[str, Any] = {
            "methods": tuple(methods or recipe.methods),
            "models": tuple(self.models or recipe.models),
        }
        entries = [DatasetEntry(dataset=each) for each in self.datasets] or recipe.datasets
        update["datasets"] = tuple(entry.updated(self.table) for entry in entries)
        if "sensitive" in self.table:
            update["sensitive"] = (("all",),)
        seeds = choose_seeds(self.seed, self.runs, ())
        if self.seed is not None or self.runs is not None:
            update |= {"runs": self.runs, "seeds": None if self.runs else seeds, "most_runs": {}}
        update["training"] = recipe.training.updated(self.training)
        if "hidden" in self.training:
            update["hidden"] = {}
        elif self.models and "hidden" in recipe.training.model_fields_set:
            # The recipe's layers stay with its networks, rather than become an error for a linear model.
            layered = [name for name in model_names() if "hidden" in family_of(name).options(name)]
            update["hidden"] = dict.fromkeys(layered, recipe.training.hidden) | recipe.hidden
            update["training"] = update["training"].model_copy(update={"hidden": None})

        running = [name.strip().lower() for name in update["methods"]]
        everywhere = list(dict.fromkeys([*running, *elsewhere]))
        given, (shared, searched) = options_by_method(self.options, everywhere), self._searched(everywhere)
        update["options"], update["search"] = {}, {}
        for name, table in recipe.options.items():
            if not methods or name.lower() in methods:
                taken = [*given.get(name.lower(), ()), *searched.get(name.lower(), ())]
                update["options"][name.lower()] = _without(table, taken)
        for name, table in recipe.search.items():
            if not is_method_table(name, table):
                update["search"] |= _without({name: table}, [*self.training, *shared])
            elif not methods or name.lower() in methods:
                taken = [*given.get(name.lower(), ()), *self.training, *shared]
                update["search"][name.lower()] = _without(table, taken)
        for name in running:
            for key, tables in (("options", given), ("search", searched)):
                if name in tables:
                    update[key][name] = update[key].get(name, {}) | tables[name]
        update["search"] |= shared
        if freed := shared.keys() - self.training.keys():
            update["training"] = Training().updated(_without(update["training"].given(), freed))
        update |= {key: value for key, value in self.tuning.given().items() if key in ("tune", "sweep")}
        if self.tuning.select is not None:
            update["selection"] = Selection(metric=self.tuning.select, budget=recipe.selection.budget)
        return recipe.model_copy(update=update)

    def _searched(self, methods: Sequence[str]) -> tuple[dict[str, Any], dict[str, dict[str, Any]]]:
        """What --search gives for every method, and what it gives for one."""
        shared: dict[str, Any] = {}
        own: dict[str, dict[str, Any]] = {}
        for name, values in self.tuning.search.items():
            prefix, _, key = name.rpartition(".")
            if not prefix and (len(methods) != 1 or plain_key(key) in Training.model_fields):
                for method in methods if plain_key(key) not in Training.model_fields else ():
                    if plain_key(key) in option_names(method):
                        raise InputError(f"With several methods, name the option's own: --search {method}.{key}=….")
                shared[find_key(None, key)] = values
            elif (method := registry.find(prefix or methods[0])) in methods:
                own.setdefault(method, {})[find_key(method, key)] = values
            else:
                raise InputError(f"--search {name} is for {method}, which is not among: {', '.join(methods)}.")
        return shared, own


def _without(table: Mapping[str, Any], keys: Iterable[str]) -> dict[str, Any]:
    taken = set(map(plain_key, keys))
    return {key: value for key, value in table.items() if plain_key(key) not in taken}


def options_by_method(options: Mapping[str, Any], methods: Sequence[str]) -> dict[str, dict[str, Any]]:
    """Options sorted by method, and checked."""
    found: dict[str, dict[str, Any]] = {}
    for name, value in options.items():
        prefix, _, key = name.rpartition(".")
        if not prefix and len(methods) != 1:
            raise InputError(f"With several methods, an option needs its method in front: --set METHOD.{key}=….")
        method = registry.find(prefix or methods[0])
        if method not in methods:
            raise InputError(
                f"The option {name!r} is for {method}, which is not among the methods: {', '.join(methods)}."
            )
        found.setdefault(method, {})[key] = value
    for method, given in found.items():
        registry.configure(method, given)
    return found
