"""The ways in which the planted benchmark biases the labels that a method learns from.

A *mechanism* is a function of some `People`, a rate from 0.2 to 0.4, and a random generator. It returns what is
recorded of each person [people]: 1 for the good outcome, 0 for the bad one, or -1 to leave the person out.
"""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.random import Generator

from fairbench.errors import InputError, unknown
from fairbench.methods import plugin_code

POSTCODE_GAP = 1.8  # between the groups' means, in standard deviations


@dataclass(frozen=True)
class People:
    """The truth about some people. Each array is [people]."""

    good: np.ndarray  # whether the clean label is the good outcome
    victim: np.ndarray
    postcode: np.ndarray  # higher for victims
    standing: np.ndarray  # from 0 to 1: the rank in the legitimate column that says most about the label


Mechanism = Callable[[People, float, Generator], np.ndarray]


def _some(marked: np.ndarray, rate: float, generator: Generator) -> np.ndarray:
    return marked & (generator.random(len(marked)) < rate)


def none(people: People, rate: float, generator: Generator) -> np.ndarray:
    return people.good


def demote(people: People, rate: float, generator: Generator) -> np.ndarray:
    return people.good & ~_some(people.victim, rate, generator)


def promote(people: People, rate: float, generator: Generator) -> np.ndarray:
    return people.good | _some(~people.victim, rate, generator)


def both(people: People, rate: float, generator: Generator) -> np.ndarray:
    return np.where(people.victim, demote(people, rate, generator), promote(people, rate, generator))


def select(people: People, rate: float, generator: Generator) -> np.ndarray:
    """From 40% to 70% of the victims' good rows are never recorded."""
    return np.where(_some(people.victim & people.good, 1.5 * rate + 0.1, generator), -1, people.good)


def redline(people: People, rate: float, generator: Generator) -> np.ndarray:
    return people.good & ~_some(people.postcode > POSTCODE_GAP / 2, rate, generator)


def subgroup(people: People, rate: float, generator: Generator) -> np.ndarray:
    """About half of the victims are demoted, at twice the rate."""
    return people.good & ~_some(people.victim & (people.standing > 0.5), 2 * rate, generator)


MECHANISMS = {each.__name__: each for each in (none, demote, promote, both, select, redline, subgroup)}


def find_mechanism(name: str) -> Mechanism:
    """One of ours, or FILE.py:function."""
    if plugin_code.names_a_file(name):
        found = plugin_code.from_file(name, "mechanism", lambda each: callable(each) and not isinstance(each, type))
        if found.__name__ in MECHANISMS:
            raise InputError(f"A built-in mechanism is called {found.__name__!r}. Rename the function in {name}.")
        return found
    if name not in MECHANISMS:
        raise InputError(f"{unknown('mechanism', name, MECHANISMS)} Or give FILE.py:function.")
    return MECHANISMS[name]
