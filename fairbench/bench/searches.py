"""From a recipe's `tune`, `search`, `selection` and `sweep` to each cell's candidates."""

import math
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import replace
from functools import cache
from itertools import chain

from fairbench.bench.candidates import (
    checked,
    declared_space,
    draws,
    find_key,
    listed_draws,
    shared_space,
    swept,
    usable,
    without,
)
from fairbench.bench.cell import Cell, Resolver, Search
from fairbench.bench.criteria import Criterion
from fairbench.bench.recipe import Recipe
from fairbench.errors import InputError
from fairbench.methods import registry
from fairbench.methods.registry import Method
from fairbench.progress import log
from fairbench.results.comparison import canonical
from fairbench.results.names import metric_names, metric_of
from fairbench.results.records import Fields
from fairbench.spaces import Choices, Range, Space, size

RANGE_BUDGET = 16  # where every space is endless, and no budget is given


class Tuner:
    """A recipe's methods with their options and their search, checked.

    `methods` are those that run; under a sweep, one for each value. `references` holds those that the criterion names,
    whether or not they run. For both, `fixed` holds the options that were set, and `spaces` the values to search.
    """

    def __init__(self, recipe: Recipe, models: Sequence[str]) -> None:
        self.recipe = recipe
        self.tunes = (recipe.tune or 1) > 1
        self._warn_once = cache(log.warning)
        with recipe.at("methods"):
            self.names = list(dict.fromkeys(map(registry.find, recipe.methods)))
            for name in self.names:
                registry.load(name)
        options: defaultdict[str, Fields] = defaultdict(dict)
        for spelt, table in recipe.options.items():
            with recipe.at(f"options.{spelt}"):
                options[self._running(spelt)] |= table
        self.methods = []
        for name in self.names:
            with recipe.at(f"options.{name}"):
                self.methods.append(registry.configure(name, options[name]))
        with recipe.at("selection.where" if recipe.selection.where else "selection.metric"):
            self.criterion = Criterion(recipe.selection.metric, recipe.selection.where, registry.names())
            terms = self.criterion.terms
            self.references = {name: registry.configure(name, options[name]) for name, _ in terms if name}
        everyone = [*self.methods, *self.references.values()]
        measured = metric_names([recipe.report.primary, *recipe.report.metrics, *(metric for _, metric in terms)])
        measures_proxies = any(metric_of(metric).needs == "proxies" for metric in measured)
        self.uses_proxies = measures_proxies or any(method.trait("uses_proxies") for method in everyone)

        self.fixed = {each.name: {find_key(each.name, key) for key in options[each.name]} for each in everyone}
        self._read_search(recipe)
        used = {
            key for method in everyone for model in models for key in usable(self.spaces[method.name], method, model)
        }
        for key in sorted(set(chain(*self.spaces.values())) - used):
            log.warning(f"{key} is not searched, since these methods and models have no use for it.")
        if recipe.sweep:
            with recipe.at("sweep"):
                self._sweep()

    def _running(self, spelt: str) -> str:
        """The method that one of the recipe's tables is for."""
        name = registry.find(spelt)
        if name not in self.names:
            raise InputError(f"{name} has options but is not among the methods that run: {', '.join(self.names)}.")
        return name

    def _read_search(self, recipe: Recipe) -> None:
        """Fill `spaces`. A training setting at the top of the recipe's `search` is for every method."""
        self.spaces: dict[str, dict[str, Choices]] = {name: {} for name in self.fixed}
        shared, tables = recipe.searches
        for spelt, values in shared.items():
            with recipe.at(f"search.{spelt}"):
                key = find_key(None, spelt)
                if key in recipe.training.given():
                    raise InputError(f"{key} is both searched and fixed. Keep one of the two.")
                for name, space in self.spaces.items():
                    if key not in self.fixed[name]:
                        space[key] = checked(name, key, values)
        for spelt, given in tables.items():
            with recipe.at(f"search.{spelt}"):
                name = self._running(spelt)
            for option, values in given.items():
                with recipe.at(f"search.{name}.{option}"):
                    key = find_key(name, option)
                    if key in self.fixed[name]:
                        raise InputError(f"{name}.{key} is searched, and also fixed as an option. Keep one of the two.")
                    self.spaces[name][key] = checked(name, key, values)

    def _sweep(self) -> None:
        """Put each method's points in its place. Its space gives their weights, and is then spent."""
        weights = {method.name: method.trait("fairness_weight") for method in self.methods}
        if self.tunes or any(self.spaces[name].keys() - {weight} for name, weight in weights.items()):
            raise InputError(
                "A sweep moves the fairness weight alone, so it cannot also tune or search other keys. Keep one of the "
                "two; --tune 1 and --no-sweep undo a recipe's."
            )
        if not any(weights.values()):
            raise InputError(f"There is nothing to sweep: none of {', '.join(weights)} has a fairness weight.")
        self.methods = [point for method in self.methods for point in swept(method, self.spaces[method.name])]
        self.spaces = defaultdict(dict)

    def budget(self, model: str) -> int:
        """The candidates of a searched method. Without `tune`, no more than the smallest space holds."""
        if self.recipe.tune:
            return self.recipe.tune
        sizes = [size(space) for method in self.methods if (space := self._given(method, model))]
        smallest = min(min(sizes, default=1), self.recipe.selection.budget or math.inf)
        return RANGE_BUDGET if smallest == math.inf else int(smallest)

    def trials(self, model: str) -> int:
        """The most candidates that all the methods have together, for one seed of one table."""
        return sum(self.budget(model) if self.tunes or self._given(each, model) else 1 for each in self.methods)

    def searched(self, cell: Cell, settings_of: Resolver) -> Cell:
        """`cell` with its search, if it has one. `settings_of` lays some settings over the recipe's own."""
        own, given = self._candidates(cell, settings_of), self._given(cell.method, cell.settings.model)
        name, count, budget = cell.method.name, max(len(own), 1), self.budget(cell.settings.model)
        if self.tunes and count < budget and not cell.refusal:
            self._warn_once(
                f"{name} has only {count:,} of the {budget:,} candidates, as its space holds no more. "
                f"Give it a search_space, or --search {name}.KEY=VALUES."
            )
        elif not self.tunes and count < size(given) < math.inf:
            self._warn_once(
                f"{name} tries {count:,} of its {size(given):,} candidates, the budget that every method gets."
            )
        if not own:
            return cell
        if cell.dataset.description.train_on_all:
            raise InputError("A search chooses on validation rows, and train_on_all leaves none. Keep one of the two.")
        self.criterion.check_attributes(cell.dataset.sensitive)
        references = {}
        for name, method in self.references.items():
            other = replace(cell, method=method)
            if other.refusal:
                raise InputError(f"The selection compares with {name}, but {other.refusal}.")
            references[name] = self._candidates(other, settings_of) or (other,)
        lists_of_options = _only_lists(given) and given.keys() <= cell.method.options.keys()
        plain = lists_of_options and not (self.tunes or self.criterion.conditions)
        return replace(cell, search=Search(own, self.criterion, references, plain))

    def _given(self, method: Method, model: str) -> dict[str, Choices]:
        return {} if self.recipe.tune == 1 else usable(self.spaces[method.name], method, model)

    def _candidates(self, cell: Cell, settings_of: Resolver) -> tuple[Cell, ...]:
        method, model = cell.method, cell.settings.model
        space, budget = self._given(method, model), self.budget(model)
        if self.tunes:
            shared = without(shared_space(cell.settings), *method.options)
            fixed = *self.fixed[method.name], *without(self.recipe.training_of(model).given(), *method.options)
            declared = usable(shared | declared_space(method), method, model)
            space = without(declared, *fixed) | space
        if not space:
            return ()

        def candidate(pick: Fields) -> Cell:
            options = {key: value for key, value in pick.items() if key in method.options}
            settings = settings_of(without(pick, *options))
            return replace(cell, method=registry.configure(method.name, method.options | options), settings=settings)

        if _only_lists(space) and not self.tunes:
            return tuple(map(candidate, listed_draws(space, budget)))
        points = draws(space, method.options)
        # Tuning tries the defaults first. Points repeat, and different ones can come to the same configuration.
        tried = set()
        found: dict[str, Cell] = {}
        for pick in chain([{}], points) if self.tunes else points:
            if len(found) == budget:
                break
            if (point := canonical(pick)) not in tried:
                tried.add(point)
                each = candidate(pick)
                found.setdefault(canonical([each.method.options, each.training]), each)
        return tuple(found.values())


def _only_lists(space: Space) -> bool:
    return not any(isinstance(values, Range) for values in space.values())
