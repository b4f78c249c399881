"""From a call's arguments to its recipes: those that are read, with the arguments laid over them."""

import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from fairbench.bench.candidates import SETTINGS, find_key, plain_key, without
from fairbench.bench.cell import checked_seed
from fairbench.bench.recipe import DatasetEntry, Recipe, find_recipe, read_recipes
from fairbench.data.sources import Origin
from fairbench.errors import InputError, unknown
from fairbench.methods import registry
from fairbench.options import TableArguments, Training, Tuning
from fairbench.progress import log
from fairbench.results.records import Fields
from fairbench.training.trainers import model_names

LOCAL_RECIPE = "fairbench.toml"


def recipes_for(
    name: str | os.PathLike[str] | None,
    datasets: Sequence[Origin] = (),
    methods: Sequence[str | type] = (),
    models: Sequence[str] = (),
    seed: int | None = None,
    runs: int | None = None,
    options: Mapping[str, Any] | None = None,
    mechanisms: Sequence[str] = (),
    **keywords: Any,
) -> list[Recipe]:
    """The recipe `name` and then those that it includes. With `datasets` and no name, the arguments stand alone.

    What is given wins: a value that is set is no longer searched, and one that is searched is no longer set.
    `options` are keyed "method.key", or "key" where there is one method.
    """
    table, training = TableArguments.among(keywords), Training.among(keywords)
    tuning = Tuning().updated(Tuning.among(keywords))
    entries = tuple(DatasetEntry(dataset=each) for each in datasets)
    recipes = [Recipe(datasets=entries)] if entries and name is None else _read(name)
    chosen = tuple(map(registry.find, methods))
    # An option for a method of any one recipe is no error in the others.
    named = chosen or [method for recipe in recipes if recipe.datasets for method in recipe.methods]
    everywhere = list(dict.fromkeys(map(registry.named, named)))
    if seed is not None and runs is not None:
        raise InputError("Give --seed or --runs, not both.")
    if runs is not None and not 1 <= runs < 2**32:
        raise InputError(f"--runs must be from 1 to 100,000, not {runs}.")
    seeds = None if seed is None else (checked_seed(seed),)
    given = options_by_method(options or {}, everywhere)
    # A training setting with no method in front is searched for every method.
    shared = {plain_key(key): values for key, values in tuning.search.items() if plain_key(key) in SETTINGS}
    searched = {
        method: {find_key(method, key): values for key, values in own.items()}
        for method, own in _by_method(without(tuning.search, *shared), everywhere, "--search", *SETTINGS).items()
    }

    lists = {"datasets": entries, "methods": chosen, "models": models, "mechanisms": mechanisms}
    flags = {key: tuple(names) for key, names in lists.items() if names} | without(tuning.given(), "search", "select")
    if "sensitive" in table:
        flags["sensitive"] = (("all",),)
    if seeds or runs:
        flags |= {"runs": runs, "seeds": seeds, "most_runs": {}}

    def overridden(recipe: Recipe) -> Recipe:
        running = list(map(registry.named, recipe.methods))

        def merged(tables: Fields, ours: Fields, taken: Callable[[str], Iterable[str]]) -> Fields:
            """The recipe's tables by method, without the keys that are set or `taken`, and with `ours` over them."""
            lowered = {method.lower(): own for method, own in tables.items() if not chosen or method.lower() in chosen}
            kept = {method: without(own, *given.get(method, ()), *taken(method)) for method, own in lowered.items()}
            return kept | {method: kept.get(method, {}) | ours[method] for method in running if method in ours}

        for_all, by_method = recipe.searches
        by_method = merged(by_method, searched, lambda _: training | shared)
        settings = without(recipe.training.updated(training).given(), *(shared.keys() - training.keys()))
        hidden, selection = recipe.hidden, recipe.selection
        if "hidden" in training:
            hidden = {}
        elif models and recipe.training.hidden:
            # The recipe's layers stay with its networks, rather than become an error for a linear model.
            hidden = dict.fromkeys(model_names(), recipe.training.hidden) | hidden
            settings = without(settings, "hidden")
        return recipe.replaced(
            datasets=tuple(entry.updated(table) for entry in recipe.datasets),
            options=merged(recipe.options, given, lambda method: searched.get(method, ())),
            search=without(for_all, *training, *shared) | by_method | shared,
            training=Training().updated(settings),
            hidden=hidden,
            selection=selection if tuning.select is None else selection.replaced(metric=tuning.select, where=()),
        )

    return [overridden(recipe.under(flags)) if recipe.datasets else recipe for recipe in recipes]


def _read(name: str | os.PathLike[str] | None) -> list[Recipe]:
    if name is None:
        local = os.path.isfile(LOCAL_RECIPE)
        name = LOCAL_RECIPE if local else "quick"
        log.info(f"Using ./{LOCAL_RECIPE}." if local else f"There is no ./{LOCAL_RECIPE}, so using the recipe 'quick'.")
    return read_recipes(find_recipe(name))


def options_by_method(options: Mapping[str, Any], methods: Sequence[str]) -> dict[str, Fields]:
    """Options sorted by method, and checked."""
    found = _by_method(options, methods, "--set")
    for method, given in found.items():
        registry.configure(method, given)
    return found


def _by_method(given: Mapping[str, Any], methods: Sequence[str], flag: str, *bare: str) -> dict[str, Fields]:
    """What `flag` gives, by method. An error also offers the `bare` keys, which that flag takes with no method."""
    found: dict[str, Fields] = {}
    for name, value in given.items():
        prefix, _, key = name.rpartition(".")
        if not prefix and len(methods) != 1:
            options = [f"{method}.{option}" for method in methods for option in registry.option_fields(method)]
            cause = unknown(f"key of {flag}", key, [*bare, *options])
            raise InputError(f"{cause} With several methods, an option needs its method in front: METHOD.{key}=….")
        method = registry.find(prefix or methods[0])
        if method not in methods:
            raise InputError(f"{flag} {name} is for {method}, which is not among the methods: {', '.join(methods)}.")
        found.setdefault(method, {})[key] = value
    return found
