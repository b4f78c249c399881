"""Reading a gate's text into a linear inequality. Nothing in it is ever run as code."""

import re
from collections.abc import Collection
from fractions import Fraction

from fairbench.errors import InputError, unknown
from fairbench.results.names import CORNERS, metric_name

Term = tuple[str | None, str]  # a method, or None for the model being evaluated, and a metric
Linear = dict[Term | None, Fraction]  # each term's coefficient; None holds the constant

_LONGEST = 500
_DEEPEST = 20
_SYMBOLS = str.maketrans({"−": "-", "≥": ">=", "≤": "<="})
_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:e[+-]?\d{1,2})?(?![\w.])"
# The paper's F-F1 and SPD I(V) hold characters that are otherwise operators.
_WORD = r"(?:f[-−](?:f1|p|r)\b|\w+ ?i?\(v\)|\w+)"
# An attribute's own name may hold brackets, as in spd[age [years]].
_ATTRIBUTE = r" ?\[(?:[^\[\]]|\[[^\[\]]*\])*\]"


def parse(text: str, methods: Collection[str], bare: bool) -> tuple[Linear, str, Linear]:
    """The left side, the comparison and the right side. With `bare`, a metric needs no method before it."""
    if len(text) > _LONGEST:
        raise InputError(f"it is longer than {_LONGEST} characters.")
    parser = _Parser(text, methods, bare)
    left = parser.sum(0)
    comparison = parser.take()
    if comparison not in (">=", "<=", ">", "<", "=="):
        raise InputError(f"expected >=, <=, >, < or == but found {_described(comparison)}.")
    right = parser.sum(0)
    if parser.peek():
        raise InputError(
            f"{parser.peek()!r} follows a whole condition; write 0.8, not 80%, and each condition as a gate of its own."
        )
    if not (left.keys() | right.keys()) - {None}:
        raise InputError("it names no metric.")
    if any(abs(coefficient) > 10**9 for side in (left, right) for coefficient in side.values()):
        raise InputError("a number in it is above a billion.")
    return left, comparison, right


def added(left: Linear, right: Linear, factor: Fraction | int) -> Linear:
    """left + factor × right."""
    return {term: left.get(term, Fraction(0)) + factor * right.get(term, Fraction(0)) for term in left | right}


def _described(token: str) -> str:
    return repr(token) if token else "the end"


class _Parser:
    def __init__(self, text: str, methods: Collection[str], bare: bool) -> None:
        self.methods, self.bare = {method.lower(): method for method in methods}, bare
        # A plugin's name may hold a hyphen, so real names are tried first.
        prefixes = "".join(f"{re.escape(name)}\\.|" for name in sorted(self.methods, key=len, reverse=True))
        pattern = rf"({_NUMBER}|[<>=]=|[^\w\s])|((?:{prefixes})(?:\w+\.)*{_WORD})({_ATTRIBUTE})?"
        self.tokens = [
            (symbol or name).lower().translate(_SYMBOLS) + attribute.strip()
            for symbol, name, attribute in re.findall(pattern, text, re.IGNORECASE)
        ][::-1]

    def peek(self) -> str:
        return self.tokens[-1] if self.tokens else ""

    def take(self) -> str:
        return self.tokens.pop() if self.tokens else ""

    def sum(self, depth: int) -> Linear:
        total = self.product(depth)
        while self.peek() in ("+", "-"):
            sign = 1 if self.take() == "+" else -1
            total = added(total, self.product(depth), sign)
        return total

    def product(self, depth: int) -> Linear:
        total = self.factor(depth)
        while self.peek() in ("*", "/"):
            operator, other = self.take(), self.factor(depth)
            if operator == "*" and set(total) == {None}:
                total, other = other, total
            if set(other) != {None}:
                raise InputError("a metric can be multiplied or divided only by a number.")
            if operator == "/" and not other[None]:
                raise InputError("it divides by zero.")
            total = added({}, total, other[None] if operator == "*" else 1 / other[None])
        return total

    def factor(self, depth: int) -> Linear:
        if depth > _DEEPEST:
            raise InputError("it is nested too deeply.")
        token = self.take()
        if token in ("+", "-"):
            return added({}, self.factor(depth + 1), 1 if token == "+" else -1)
        if token == "(":
            inner = self.sum(depth + 1)
            if self.take() != ")":
                raise InputError("a bracket is not closed.")
            return inner
        if re.fullmatch(_NUMBER, token):
            return {None: Fraction(token)}
        if re.match(r"\w", token):
            return {self.term(token): Fraction(1)}
        raise InputError(f"expected a metric or a number but found {_described(token)}.")

    def term(self, token: str) -> Term:
        if self.peek() == "[":
            raise InputError("a bracket is not closed.")
        prefix = token.partition("[")[0].rpartition(".")[0]
        if f".{prefix}.".endswith(f".{CORNERS}"):
            prefix = f"{prefix}.".removesuffix(CORNERS).removesuffix(".")
        metric = token.removeprefix(f"{prefix}.")
        if self.bare and not prefix:
            return None, metric_name(metric)
        if self.bare and not self.methods:
            raise InputError(f"there is only one model here, so write {metric!r} without {prefix + '.'!r}.")
        if not prefix:
            raise InputError(f"{token!r} needs a method and a metric, joined by a dot.")
        if prefix not in self.methods:
            raise unknown("method", prefix, self.methods.values())
        return self.methods[prefix], metric_name(metric)
