"""Learning, from a table's rows, how its proxies move with each attribute."""

import hashlib
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np

from fairbench.data.columns import Column
from fairbench.data.counterparts import Counterparts
from fairbench.data.dataset import Dataset
from fairbench.data.proxy_choice import Pool, ProxyChoice
from fairbench.data.randomness import stream
from fairbench.proxies.chances import entries, fit_chances
from fairbench.proxies.checking import CheckResults, Peers, check_likeness, check_overlap
from fairbench.proxies.detection import find_proxies
from fairbench.proxies.levels import Levels, canonical_order, find_levels
from fairbench.proxies.mover import Move, Mover, Step
from fairbench.proxies.telling import Told, group_aucs, tell_apart, tell_by_column
from fairbench.proxies.transport import Spread
from fairbench.results.names import listed

FEWEST_ROWS, FEWEST_IN_A_GROUP, FEWEST_TO_CLEAR = 500, 100, 400
MOST_ROWS, MOST_GROUPS = 50_000, 24
_MOST_REMEMBERED, _MOST_ROWS_KEPT = 32, 10_000
_remembered: dict[bytes, "Learned"] = {}


@dataclass(frozen=True)
class MovedAttribute:
    """One attribute's part of `Moved`. `groups` [rows] index `mover.names`, and are -1 for a row that cannot move."""

    mover: Mover
    groups: np.ndarray
    moves: list[Move]
    findings: CheckResults
    peers: Peers | None


@dataclass(frozen=True)
class Moved:
    """The learned counterparts of some rows, `coded` [rows, columns]. They can judge any number of models.

    `order` is a shuffle of the rows that follows their content.
    """

    coded: np.ndarray
    order: np.ndarray
    attributes: list[MovedAttribute]

    @property
    def moves(self) -> list[Move]:
        return [move for attribute in self.attributes for move in attribute.moves]

    @property
    def judged(self) -> np.ndarray:
        """Which rows have a counterpart. The others are left out of the figures, never counted as fair."""
        return np.any([attribute.groups >= 0 for attribute in self.attributes], axis=0)

    @property
    def failures(self) -> list[str]:
        """Why no figure may rest on these counterparts, whatever the model."""
        return [text for attribute in self.attributes for text in attribute.findings.failures]

    def fair(self, own: np.ndarray, decisions: list[np.ndarray]) -> np.ndarray:
        """Which rows keep their `own` decision in every one of `moves`, whose decisions are `decisions`."""
        fair = np.ones(len(own), dtype=bool)
        for move, decided in zip(self.moves, decisions, strict=True):
            fair[move.rows] &= decided == own[move.rows]
        return fair


@dataclass(frozen=True)
class Learned:
    """How the proxies move with each attribute, and what the checks of each found."""

    levels: dict[int, Levels]
    movers: list[Mover]
    findings: list[CheckResults]
    moved: dict[bytes, Moved] = field(default_factory=dict)  # every method of a seed asks for the same rows

    @property
    def proxies(self) -> list[int]:
        """The positions of the columns that move with any attribute."""
        return sorted({step.position for mover in self.movers for step in mover.steps})

    def move(self, coded: np.ndarray, labels: np.ndarray | None = None, draw: str = "audit") -> Moved:
        """The counterparts of `coded` [rows, columns]. Another name for `draw` gives other, equally likely ones.

        The draws follow the rows' content, so their order does not matter. `labels` tell equal rows apart.
        """
        order, attributes = random_order(self.levels, coded, labels), []
        for mover, found in zip(self.movers, self.findings, strict=True):
            groups, findings, name = mover.groups(coded), found.copy(), mover.attribute.name
            if len(mover.usable) < 2:
                attributes.append(MovedAttribute(mover, np.full(len(coded), -1), [], findings, None))
                continue
            draws = np.empty((len(coded), len(mover.steps) + 1, 2), dtype=np.float32)
            draws[order] = stream(0, f"{draw} {name}").random(draws.shape, dtype=np.float32)
            if left_out := int((groups < 0).sum()):
                text = f"{left_out:,} of {len(coded):,} rows are left out: their {name!r} is unknown, or is rare."
                findings.grade(left_out / len(coded), (0, 0.5), text)
            peers = Peers.of(mover, coded, order) if draw == "audit" and left_out < len(coded) else None
            attributes.append(MovedAttribute(mover, groups, mover.moves(coded, draws), findings, peers))
        return Moved(coded, order, attributes)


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
    columns = {
        schema.names.index(name): schema.columns[schema.names.index(name)] for name in sorted(wanted & {*schema.names})
    }
    key = hashlib.sha256(np.ascontiguousarray(coded).data).digest() + repr((counterparts, choice, [*columns])).encode()
    if key not in _remembered:
        if len(_remembered) >= _MOST_REMEMBERED:
            del _remembered[next(iter(_remembered))]
        _remembered[key] = _learn(counterparts, coded, choice, columns)
    return _remembered[key]


def move_rows(rows: Dataset, draw: str = "audit") -> Moved:
    """The learned counterparts of a dataset's rows, under its description's `proxies` and `legitimate`."""
    pool = rows.pool or Pool(rows.coded)
    choice = rows.with_proxies().proxy_choice or ProxyChoice()
    learned = learn(rows.grouped, pool.cells, choice, pool.read)
    if len(rows.coded) > _MOST_ROWS_KEPT:
        return learned.move(rows.coded, rows.labels, draw)
    key = hashlib.sha256(rows.coded.tobytes() + rows.labels.tobytes() + draw.encode()).digest()
    if key not in learned.moved:
        learned.moved[key] = learned.move(rows.coded, rows.labels, draw)
    return learned.moved[key]


def _learn(counterparts: Counterparts, coded: np.ndarray, choice: ProxyChoice, columns: dict[int, Column]) -> Learned:
    attributes = dict(zip(counterparts.positions, counterparts.attributes, strict=True))
    as_groups = {place: replace(each, kind="category") for place, each in attributes.items() if not each.bins}
    levels = find_levels(columns | as_groups, coded)
    order = random_order(levels, coded)
    movable = [place for place, column in columns.items() if place not in attributes and choice.may_move(column.name)]
    schema = counterparts.schema
    # A legitimate column never moves, and one attribute does not move with another.
    held = {*choice.legitimate, *counterparts.names}
    schema = replace(schema, links=tuple(link for link in schema.links if link.column not in held))
    results = [
        _learn_attribute(Counterparts(schema, (place,), (attribute,)), coded, order, levels, movable)
        for place, attribute in attributes.items()
    ]
    return Learned(levels, [mover for mover, _ in results], [findings for _, findings in results])


def _learn_attribute(
    counterparts: Counterparts, coded: np.ndarray, order: np.ndarray, levels: dict[int, Levels], movable: list[int]
) -> tuple[Mover, CheckResults]:
    (attribute,), (position,), findings = counterparts.attributes, counterparts.positions, CheckResults()
    rows, usable = sample_groups(attribute.group(coded[:, position]), order)
    fixed = tuple(place for place in levels if place not in (position, *movable))
    mover = Mover(counterparts, usable, [], {}, fixed)
    _check_sizes(findings, attribute, coded[:, position], usable, len(rows))
    if not movable:
        findings.failures.append("No column is free to move: each is sensitive, or is named in --legitimate.")
    if findings.failures:
        return replace(mover, usable=usable[:0]), findings

    coded = mover.neutral(coded[rows])
    groups = mover.groups(coded)
    # From these rows alone, so that every level that a row can move to has someone in it.
    levels = {place: Levels.of(coded[:, place], each.ordered) for place, each in levels.items() if place != position}
    mover = replace(mover, levels=levels, values=[np.sort(coded[groups == g, position]) for g in range(len(usable))])
    expected = tell_apart(mover.fixed_levels, coded, groups)
    check_overlap(findings, mover, groups, expected)
    proxies = find_proxies({place: levels[place] for place in movable}, mover.fixed_levels, coded, groups, expected)
    mover = replace(mover, steps=_fit_steps(mover, coded, groups, proxies))
    if proxies:
        check_likeness(findings, mover, coded, groups, expected)
    else:
        _note_none_found(findings, attribute.name, np.bincount(groups))
    return mover, findings


def sample_groups(
    groups: np.ndarray, order: np.ndarray, most: int = MOST_ROWS, fewest: int = FEWEST_IN_A_GROUP
) -> tuple[np.ndarray, np.ndarray]:
    """The rows to learn from, and the groups with enough rows, largest first. Only the largest groups lose rows."""
    sizes = np.bincount(groups[groups >= 0])
    members = {group: order[groups[order] == group] for group in np.flatnonzero(sizes >= fewest)}
    usable = sorted(members, key=lambda group: -sizes[group])[:MOST_GROUPS]
    taken, room = np.zeros(len(groups), dtype=bool), most
    for index, group in enumerate(reversed(usable)):
        kept = members[group][: room // (len(usable) - index)]
        taken[kept], room = True, room - len(kept)
    return stream(0, "sampled groups").permutation(order[taken[order]]), np.array(usable, dtype=np.int64)


def _fit_steps(mover: Mover, coded: np.ndarray, groups: np.ndarray, proxies: list[int]) -> tuple[Step, ...]:
    """The most telling proxy comes first, since a column can pass on only what it knows. Linked ones come last."""
    levels, schema = mover.levels, mover.counterparts.schema
    told: dict[int, Told] = {place: tell_by_column(levels[place](coded[:, place]), groups) for place in proxies}
    linked = {schema.position(link.column) for link in mover.counterparts.links}
    columns = {place: entries(each, coded[:, place]) for place, each in levels.items()}
    reads, steps = [place for place in levels if place not in proxies], []
    for place in sorted(proxies, key=lambda place: (place in linked, told[place].losses(groups).mean())):
        own, cells = levels[place], coded[:, place]
        widths = tuple(levels[each].count + 1 for each in reads)
        chances = fit_chances(own(cells), own.count, groups, [columns[each] for each in reads], widths)
        spreads = [Spread.of(own, cells, groups == group) for group in range(len(mover.usable)) if own.ordered]
        steps.append(Step(place, tuple(reads), chances, spreads, float(group_aucs(told[place], groups).max())))
        reads.append(place)
    return tuple(steps)


def _check_sizes(findings: CheckResults, attribute: Column, cells: np.ndarray, usable: np.ndarray, rows: int) -> None:
    groups, name = attribute.group(cells), attribute.name
    if len(usable) < 2 or rows < FEWEST_ROWS:
        findings.failures.append(
            f"There are too few rows to find the proxies of {name!r}: it takes two groups of {FEWEST_IN_A_GROUP}, "
            f"and {FEWEST_ROWS} rows in all."
        )
    elif small := [repr(attribute.group_names[group]) for group in np.setdiff1d(groups[groups >= 0], usable)]:
        findings.warnings.append(
            f"Groups {listed(small, 8)} of {name!r} are too small to learn from (under {FEWEST_IN_A_GROUP} rows, or "
            f"not among the {MOST_GROUPS} largest), so nobody is moved to or from them."
        )


def _note_none_found(findings: CheckResults, name: str, sizes: np.ndarray) -> None:
    """Finding nothing is evidence only in proportion to the rows searched."""
    if sizes[1] < FEWEST_TO_CLEAR:
        findings.failures.append(
            f"No proxy of {name!r} was found, but there are too few rows to rule one out: that takes two groups of "
            f"{FEWEST_TO_CLEAR}."
        )
    else:
        unseen = 4 * np.sqrt(1 / sizes[0] + 1 / sizes[-1])
        findings.warnings.append(
            f"No column that may move was found to depend on {name!r}. A shift of under {unseen:.2f} standard "
            "deviations could go unseen."
        )


def random_order(levels: dict[int, Levels], coded: np.ndarray, labels: np.ndarray | None = None) -> np.ndarray:
    """A shuffle of the rows that does not depend on the order that they came in."""
    return stream(0, "proxy rows").permutation(canonical_order(levels, coded, labels))
