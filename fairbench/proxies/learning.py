"""Learning, from a table's rows, how its proxies move with each attribute."""

import hashlib
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from fairbench.data.columns import Column
from fairbench.data.counterparts import Counterparts
from fairbench.data.dataset import Dataset, Pool
from fairbench.data.description import ProxyChoice
from fairbench.proxies.chances import fit_chances, inputs
from fairbench.proxies.checking import check_likeness, check_overlap
from fairbench.proxies.levels import Levels, find_levels, random_order
from fairbench.proxies.moved import Moved
from fairbench.proxies.mover import Mover, Step, failures
from fairbench.proxies.telling import (
    FEWEST_IN_A_GROUP,
    FEWEST_ROWS,
    MOST_GROUPS,
    find_proxies,
    group_aucs,
    losses,
    sample_groups,
    tell_by_column,
)
from fairbench.proxies.transport import Spread
from fairbench.results.names import listed

_FEWEST_TO_CLEAR, _MOST_ROWS = 400, 50_000
_MOST_REMEMBERED, _MOST_ROWS_KEPT = 32, 10_000
_remembered: dict[object, "Learned"] = {}


class Learned:
    """How the proxies among `columns` move with each attribute."""

    def __init__(
        self, counterparts: Counterparts, coded: np.ndarray, choice: ProxyChoice, columns: dict[int, Column]
    ) -> None:
        attributes = zip(counterparts.positions, counterparts.attributes, strict=True)
        as_groups = {place: replace(each, kind="category") for place, each in attributes if not each.bins}
        self.levels = find_levels(columns | as_groups, coded)
        order = random_order(self.levels, coded)
        movable = {each.name for each in self.levels if choice.may_move(each.name)} - set(counterparts.names)
        # A legitimate column never moves, and one attribute does not move with another.
        held = {*choice.legitimate, *counterparts.names}
        links = tuple(link for link in counterparts.schema.links if link.column not in held)
        schema = replace(counterparts.schema, links=links)
        self.movers = [
            _learn_attribute(Counterparts(schema, (attribute,)), coded, order, self.levels, movable)
            for attribute in counterparts.attributes
        ]
        self.moved: dict[object, list[Moved]] = {}  # every method of a seed asks for the same rows

    @property
    def proxies(self) -> list[int]:
        """The positions of the columns that move with any attribute."""
        return sorted({step.proxy.position for mover in self.movers for step in mover.steps})

    def move(self, coded: np.ndarray, labels: np.ndarray | None = None, draw: str = "audit") -> list[Moved]:
        """The counterparts of `coded` [rows, columns], by attribute. Another `draw` gives other, equally likely ones.

        The draws follow the rows' content, so their order does not matter. `labels` tell equal rows apart.
        """
        order = random_order(self.levels, coded, labels)
        return [Moved(mover, coded, order, draw) for mover in self.movers]


def learn(
    counterparts: Counterparts, coded: np.ndarray, choice: ProxyChoice, read: Collection[str] | None = None
) -> Learned:
    """Learn from `coded` [rows, columns] how the chosen proxies move with each attribute of `counterparts`.

    If the model is known to `read` only some columns, the others are ignored unless `choice` names them. The result is
    remembered, since every method of a seed is audited with the same counterparts.

        moved = learn(dataset.counterparts, dataset.coded[training], ProxyChoice()).move(dataset.coded[test])
    """
    schema = counterparts.schema
    wanted = {*counterparts.names, *choice.named, *choice.legitimate, *(schema.names if read is None else read)}
    columns = {place: column for place, column in enumerate(schema.columns) if column.name in wanted}
    key = hashlib.sha256(np.ascontiguousarray(coded).data).digest(), repr((counterparts, choice, *columns))
    if key not in _remembered:
        if len(_remembered) >= _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = Learned(counterparts, coded, choice, columns)
    return _remembered[key]


def move_rows(rows: Dataset, draw: str = "audit") -> list[Moved]:
    """The learned counterparts of a dataset's rows, under its description's `proxies` and `legitimate`."""
    pool = rows.pool or Pool(rows.coded)
    choice = rows.with_proxies().proxy_choice or ProxyChoice()
    learned = learn(rows.grouped, pool.coded, choice, pool.read)
    if len(rows.coded) > _MOST_ROWS_KEPT:
        return learned.move(rows.coded, rows.labels, draw)
    key = rows.coded.tobytes(), rows.labels.tobytes(), draw
    if key not in learned.moved:
        learned.moved[key] = learned.move(rows.coded, rows.labels, draw)
    return learned.moved[key]


def _learn_attribute(
    counterparts: Counterparts, coded: np.ndarray, order: np.ndarray, levels: list[Levels], movable: set[str]
) -> Mover:
    """If nothing can be learned, its notes say why, and it has no usable group."""
    (attribute,), (position,) = counterparts.attributes, counterparts.positions
    groups = attribute.group(coded[:, position])
    rows, usable = sample_groups(groups, order, _MOST_ROWS)
    numbered = usable.get_indexer(groups[rows])
    mover = Mover(counterparts, attribute, position, usable, movable, Spread(coded[rows, position], numbered))
    if len(usable) < 2 or len(rows) < FEWEST_ROWS:
        mover.note(
            f"There are too few rows to find the proxies of {attribute.name!r}: it takes two groups of "
            f"{FEWEST_IN_A_GROUP}, and {FEWEST_ROWS} rows in all.",
            fails=True,
        )
    elif small := [repr(attribute.group_names[group]) for group in np.setdiff1d(groups, [-1, *usable])]:
        mover.note(
            f"Groups {listed(small, 8)} of {attribute.name!r} are too small to learn from (under {FEWEST_IN_A_GROUP} "
            f"rows, or not among the {MOST_GROUPS} largest), so nobody is moved to or from them."
        )
    if not movable:
        mover.note("No column is free to move: each is sensitive, or is named in --legitimate.", fails=True)
    if failures(mover.notes):
        return replace(mover, usable=usable[:0])

    coded, groups = mover.neutral(coded[rows]), numbered
    # From these rows alone, so that every level that a row can move to has someone in it.
    mover.levels = [
        Levels(each.name, each.position, each.ordered, coded) for each in levels if each.position != position
    ]
    expected = check_overlap(mover, coded, groups)
    candidates, sizes = [each for each in mover.levels if each.name in movable], np.bincount(groups)
    if proxies := find_proxies(candidates, mover.fixed, coded, groups, expected):
        _fit_steps(mover, coded, groups, proxies)
        check_likeness(mover, coded, groups, expected)
    elif sizes[1] < _FEWEST_TO_CLEAR:  # finding nothing is evidence only in proportion to the rows searched
        mover.note(
            f"No proxy of {attribute.name!r} was found, but there are too few rows to rule one out: that takes "
            f"two groups of {_FEWEST_TO_CLEAR}.",
            fails=True,
        )
    else:
        unseen = 4 * np.sqrt(1 / sizes[0] + 1 / sizes[-1])
        mover.note(
            f"No column that may move was found to depend on {attribute.name!r}. A shift of under {unseen:.2f} "
            "standard deviations could go unseen."
        )
    return mover


def _fit_steps(mover: Mover, coded: np.ndarray, groups: np.ndarray, proxies: list[Levels]) -> None:
    """The most telling proxy comes first, since a column can pass on only what it knows. Linked ones come last."""
    told = {each: tell_by_column(each, coded, groups) for each in proxies}
    read = {each: inputs(each, each.cells(coded)) for each in mover.levels if each not in proxies}
    for proxy in sorted(proxies, key=lambda each: (bool(mover.linked_cells(each)), losses(told[each], groups).mean())):
        cells = proxy.cells(coded)
        chances = fit_chances(proxy(cells), proxy.count, groups, read)
        spreads = [Spread.within(proxy, cells, groups == group) for group in range(len(mover.usable)) if proxy.ordered]
        mover.steps.append(Step(proxy, chances, spreads, float(group_aucs(told[proxy], groups).max())))
        read[proxy] = inputs(proxy, cells)
