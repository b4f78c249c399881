"""From a recipe's `tune`, `search`, `selection` and `sweep` to each cell's candidates."""

import math
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from fairbench.bench import candidates
from fairbench.bench.cell import Cell, Search
from fairbench.bench.criteria import Criterion
from fairbench.bench.recipe import Recipe, at_key
from fairbench.errors import InputError
from fairbench.methods import registry
from fairbench.methods.registry import Method
from fairbench.models.settings import Settings
from fairbench.options import Training
from fairbench.progress import log
from fairbench.results.comparison import canonical
from fairbench.spaces import Choices, Range, size

RANGE_BUDGET = 16  # where every space is endless, and no budget is given


@dataclass(frozen=True)
class Tuner:
    """A recipe's search, checked. `spaces` holds the values that the user gave, and `fixed` the options set."""

    recipe: Recipe
    criterion: Criterion
    methods: list[Method]  # those that run; under a sweep, one for each value
    references: list[Method]  # those that the criterion names, whether or not they run
    spaces: dict[str, dict[str, Choices]]
    fixed: dict[str, set[str]]

    @classmethod
    def of(cls, recipe: Recipe, methods: Sequence[Method], models: Sequence[str], source: object) -> "Tuner":
        with at_key(source, "selection.where" if recipe.selection.where else "selection.metric"):
            criterion = Criterion.of(recipe.selection.metric, recipe.selection.where, registry.names())
            running = {method.name: method for method in methods}
            references = [running.get(name) or registry.configure(name) for name in criterion.references]
        everyone = running | {method.name: method for method in references}
        fixed: dict[str, set[str]] = {name: set() for name in everyone}
        for name, table in recipe.options.items():
            fixed[registry.find(name)] |= {candidates.find_key(registry.find(name), key) for key in table}
        spaces = _spaces(recipe, list(running), list(everyone), fixed, source)
        for key in dict.fromkeys(key for space in spaces.values() for key in space):
            owners = [everyone[name] for name, space in spaces.items() if key in space]
            if not any(candidates.usable({key: ()}, method, model) for method in owners for model in models):
                log.warning(f"{key} is not searched, since these methods and models have no use for it.")
        if recipe.sweep:
            with at_key(source, "sweep"):
                methods = _sweep(recipe, methods, spaces)
            spaces = {name: {} for name in spaces}
        tuner = cls(recipe, criterion, list(methods), references, spaces, fixed)
        for method in everyone.values() if tuner.tunes else ():
            candidates.declared_space(method)
        return tuner

    @property
    def tunes(self) -> bool:
        return (self.recipe.tune or 1) > 1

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

    def searched(self, cell: Cell, settings_of: Callable[[Mapping[str, Any]], Settings], training: Training) -> Cell:
        """`cell` with its search, if it has one. `settings_of` lays some settings over the recipe's `training`."""
        if not (own := self._candidates(cell, settings_of, training)):
            return cell
        if cell.dataset.train_on_all:
            raise InputError("A search chooses on validation rows, and train_on_all leaves none. Keep one of the two.")
        self.criterion.check_attributes(cell.dataset.sensitive)
        references = {}
        for method in self.references:
            if (other := replace(cell, method=method)).refusal:
                raise InputError(f"The selection compares with {method.name}, but {other.refusal}.")
            references[method.name] = self._candidates(other, settings_of, training) or (other,)
        given = self._given(cell.method, cell.settings.model)
        plain = _only_lists(given) and given.keys() <= cell.method.options.keys()
        plain = plain and not (self.tunes or self.criterion.conditions)
        return replace(cell, search=Search(own, self.criterion, references, plain))

    def notices(self, cells: Sequence[Cell]) -> list[str]:
        """Where a method gets fewer candidates than its space holds, or than the others get."""
        notices = []
        for cell in cells:
            name, count, model = cell.method.name, len(cell.candidates), cell.settings.model
            whole = size(self._given(cell.method, model))
            if self.tunes and count < self.budget(model) and not cell.refusal:
                notices.append(
                    f"{name} has only {count:,} of the {self.budget(model):,} candidates, as its space holds no more. "
                    f"Give it a search_space, or --search {name}.KEY=VALUES."
                )
            elif cell.search and not self.tunes and count < whole < math.inf:
                notices.append(
                    f"{name} tries {count:,} of its {whole:,} candidates, the budget that every method gets."
                )
        return list(dict.fromkeys(notices))

    def _given(self, method: Method, model: str) -> dict[str, Choices]:
        return {} if self.recipe.tune == 1 else candidates.usable(self.spaces[method.name], method, model)

    def _candidates(
        self, cell: Cell, settings_of: Callable[[Mapping[str, Any]], Settings], training: Training
    ) -> tuple[Cell, ...]:
        method, model = cell.method, cell.settings.model
        space, budget = self._given(method, model), self.budget(model)
        if self.tunes:
            shared = {k: v for k, v in candidates.shared_space(cell.settings).items() if k not in method.options}
            fixed = self.fixed[method.name] | (training.given().keys() - method.options.keys())
            declared = candidates.usable(shared | candidates.declared_space(method), method, model)
            space = {key: values for key, values in declared.items() if key not in fixed} | space
        if not space:
            return ()

        def candidate(pick: Mapping[str, Any]) -> Cell:
            options = {key: value for key, value in pick.items() if key in method.options}
            settings = settings_of({key: value for key, value in pick.items() if key not in options})
            return replace(cell, method=registry.configure(method.name, method.options | options), settings=settings)

        if _only_lists(space) and not self.tunes:
            return tuple(map(candidate, candidates.listed_draws(space, budget)))
        picks = _distinct(chain([{}] * self.tunes, candidates.draws(space, method.options)))
        found: dict[str, Cell] = {}
        for each in map(candidate, picks):
            found.setdefault(canonical([each.method.options, each.settings.described()]), each)
            if len(found) == budget:
                break
        return tuple(found.values())


def _distinct(picks: Iterable[dict[str, Any]]) -> Iterable[dict[str, Any]]:
    seen: set[str] = set()
    for pick in picks:
        if (text := canonical(pick)) not in seen:
            seen.add(text)
            yield pick


def _only_lists(space: Mapping[str, Choices]) -> bool:
    return not any(isinstance(values, Range) for values in space.values())


def _spaces(
    recipe: Recipe, running: Sequence[str], everyone: Sequence[str], fixed: Mapping[str, set[str]], source: object
) -> dict[str, dict[str, Choices]]:
    """The recipe's `search` by method. A training setting at its top is for every method."""
    spaces: dict[str, dict[str, Choices]] = {name: {} for name in everyone}
    for spelt, given in sorted(recipe.search.items(), key=lambda item: is_method_table(*item)):
        with at_key(source, f"search.{spelt}"):
            if not is_method_table(spelt, given):
                key = candidates.find_key(None, spelt)
                if key in recipe.training.given():
                    raise InputError(f"{key} is both searched and fixed. Keep one of the two.")
                for name in everyone:
                    if key not in fixed[name]:
                        spaces[name][key] = candidates.checked(name, key, given)
                continue
            if (name := registry.find(spelt)) not in running:
                raise InputError(f"{name} has options but is not among the methods that run: {', '.join(running)}.")
        for option, values in given.items():
            with at_key(source, f"search.{name}.{option}"):
                if (key := candidates.find_key(name, option)) in fixed[name]:
                    raise InputError(f"{name}.{key} is searched, and also fixed as an option. Keep one of the two.")
                spaces[name][key] = candidates.checked(name, key, values)
    return spaces


def is_method_table(name: str, given: Any) -> bool:
    """Whether an entry of `search` is one method's table, and not a training setting's values."""
    return isinstance(given, Mapping) and candidates.plain_key(name) not in Training.model_fields


def _sweep(recipe: Recipe, methods: Sequence[Method], spaces: Mapping[str, Mapping[str, Choices]]) -> list[Method]:
    weights = {method.name: method.trait("fairness_weight") for method in methods}
    if (recipe.tune or 1) > 1 or any(spaces[name].keys() - {weight} for name, weight in weights.items()):
        raise InputError(
            "A sweep moves the fairness weight alone, so it cannot also tune or search other keys. Keep one of the "
            "two; --tune 1 and --no-sweep undo a recipe's."
        )
    if not any(weights.values()):
        raise InputError(f"There is nothing to sweep: none of {', '.join(weights)} has a fairness weight.")
    points = []
    for method in methods:
        weight = weights[method.name]
        points += candidates.swept(method, spaces[method.name].get(weight)) if weight else [method]
    return points
