"""A gate, which is a linear inequality, and reading one from its text. Nothing in it is ever run as code."""

import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from fractions import Fraction
from functools import cached_property
from typing import Any

from fairbench.errors import InputError, unknown
from fairbench.results.names import CORNERS, metric_name, split_attribute
from fairbench.results.statistics import TIE

Term = tuple[str | None, str]  # a method, or None for the model being evaluated, and a metric
Linear = dict[Term | None, Fraction]  # each term's coefficient; None holds the constant, so `any` finds a metric

_LONGEST = 500
_DEEPEST = 20
_SIGNS = {"+": 1, "-": -1}
_SYMBOLS = str.maketrans({"−": "-", "≥": ">=", "≤": "<="})
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?(?![\w.])"
# The paper's F-F1 and SPD I(V) hold characters that are otherwise operators.
_WORD = r"(?:f[-−](?:f1|p|r)\b|\w+ ?i?\(v\)|\w+)"
# An attribute's own name may hold brackets, as in spd[age [years]].
_ATTRIBUTE = r" ?\[(?:[^\[\]]|\[[^\[\]]*\])*\]"


@dataclass(frozen=True)
class Gate:
    """A linear condition on figures. Verdicts, a search's selection and the repair all judge by its `slack`."""

    text: str
    left: Linear
    comparison: str
    right: Linear
    margin: float | None = None  # the user's --margin

    @property
    def terms(self) -> list[Term]:
        return [term for term in self.left | self.right if term is not None]

    @property
    def names(self) -> list[str]:
        """The figures that it reads, of whichever model."""
        return [name for _, name in self.terms]

    @property
    def inequalities(self) -> list["Gate"]:
        """An equality is two of them. All that follows is about one."""
        return [replace(self, comparison=each) for each in (">=", "<=")] if self.comparison == "==" else [self]

    def renamed(self, old: str, new: str) -> "Gate":
        """The same condition on `new` wherever it is on `old`: one figure, or a metric with whatever brackets."""

        def moved(side: Linear) -> Linear:
            found: Linear = {}
            for term, factor in side.items():
                if term and old in (term[1], split_attribute(term[1])[0]):
                    term = term[0], new + term[1].removeprefix(old)
                found = added(found, {term: factor}, 1)
            return found

        return replace(self, left=moved(self.left), right=moved(self.right))

    @cached_property
    def _surplus(self) -> Linear:
        """The side that must be the greater, less the other."""
        return added(self.right, self.left, -1) if "<" in self.comparison else added(self.left, self.right, -1)

    @cached_property
    def coefficients(self) -> dict[Term, float]:
        """What each figure adds to the slack. One that cancels out is left out."""
        return {term: float(self._surplus[term]) for term in self.terms if self._surplus[term]}

    @property
    def tie(self) -> float:
        """Sides that are this close differ only by rounding."""
        return TIE * max([1.0, *map(abs, self.coefficients.values())])

    def slack(self, values: Mapping[Term, Any]) -> Any:
        """How far it is from failing: at least 0 where it holds. The `values` may be numbers or arrays."""
        total = float(self._surplus.get(None, 0)) + (self.tie if "=" in self.comparison else -self.tie)
        for term, coefficient in self.coefficients.items():
            total = total + coefficient * values[term]
        return total


def parse(text: str, methods: Collection[str], bare: bool) -> tuple[Linear, str, Linear]:
    """The left side, the comparison and the right side. With `bare`, a metric needs no method before it."""
    if len(text) > _LONGEST:
        raise InputError(f"it is longer than {_LONGEST} characters.")
    spellings = {method.lower(): method for method in methods}
    tokens = _tokens(text, spellings)

    def total(depth: int) -> Linear:
        found = product(depth)
        while tokens[-1] in _SIGNS:
            sign = _SIGNS[tokens.pop()]
            found = added(found, product(depth), sign)
        return found

    def product(depth: int) -> Linear:
        found = factor(depth)
        while tokens[-1] in ("*", "/"):
            operator = tokens.pop()
            found = _scaled(found, operator, factor(depth))
        return found

    def factor(depth: int) -> Linear:
        if depth > _DEEPEST:
            raise InputError("it is nested too deeply.")
        token = tokens.pop()
        if token in _SIGNS:
            return added({}, factor(depth + 1), _SIGNS[token])
        if token == "(":
            inner = total(depth + 1)
            if tokens.pop() != ")":
                raise InputError("a bracket is not closed.")
            return inner
        if re.fullmatch(_NUMBER, token):
            return {None: Fraction(token)}
        if not re.match(r"\w", token):
            raise InputError(f"expected a metric or a number but found {_described(token)}.")
        if tokens[-1] == "[":
            raise InputError("a bracket is not closed.")
        return {_term(token, spellings, bare): Fraction(1)}

    left = total(0)
    comparison = tokens.pop()
    if comparison not in (">=", "<=", ">", "<", "=="):
        raise InputError(f"expected >=, <=, >, < or == but found {_described(comparison)}.")
    right = total(0)
    if extra := tokens.pop():
        raise InputError(
            f"{extra!r} follows a whole condition; write 0.8, not 80%, and each condition as a gate of its own."
        )
    if not any(left | right):
        raise InputError("it names no metric.")
    if any(abs(coefficient) > 10**9 for side in (left, right) for coefficient in side.values()):
        raise InputError("a number in it is above a billion.")
    return left, comparison, right


def added(left: Linear, right: Linear, factor: Fraction | int) -> Linear:
    """left + factor × right."""
    return {term: left.get(term, Fraction(0)) + factor * right.get(term, Fraction(0)) for term in left | right}


def _described(token: str) -> str:
    return repr(token) if token else "the end"


def _tokens(text: str, methods: Collection[str]) -> list[str]:
    """A stack, with the first token on top and an empty one, for the end, at the bottom."""
    # A plugin's name may hold a hyphen, so real names are tried first.
    prefixes = "".join(f"{re.escape(name)}\\.|" for name in sorted(methods, key=len, reverse=True))
    pattern = rf"({_NUMBER}|[<>=]=|[^\w\s])|((?:{prefixes})(?:\w+\.)*{_WORD})({_ATTRIBUTE})?"
    tokens = [
        (symbol or name).lower().translate(_SYMBOLS) + attribute.strip()
        for symbol, name, attribute in re.findall(pattern, text, re.IGNORECASE)
    ]
    return ["", *reversed(tokens)]


def _scaled(left: Linear, operator: str, right: Linear) -> Linear:
    """left × right, or left / right."""
    if operator == "*" and not any(left):
        left, right = right, left
    if any(right):
        raise InputError("a metric can be multiplied or divided only by a number.")
    if operator == "/" and not right[None]:
        raise InputError("it divides by zero.")
    return added({}, left, right[None] if operator == "*" else 1 / right[None])


def _term(token: str, methods: dict[str, str], bare: bool) -> Term:
    """`methods` has each method's name, by that name in lower case."""
    prefix = token.partition("[")[0].rpartition(".")[0]
    if f".{prefix}.".endswith(f".{CORNERS}"):
        prefix = f"{prefix}.".removesuffix(CORNERS).removesuffix(".")
    metric = token.removeprefix(f"{prefix}.")
    if bare and not prefix:
        return None, metric_name(metric)
    if bare and not methods:
        raise InputError(f"there is only one model here, so write {metric!r} without {prefix + '.'!r}.")
    if not prefix:
        raise InputError(f"{token!r} needs a method and a metric, joined by a dot.")
    if prefix not in methods:
        raise unknown("method", prefix, methods.values())
    return methods[prefix], metric_name(metric)
