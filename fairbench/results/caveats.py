"""Warnings that say which figures they limit."""

from collections.abc import Iterable
from typing import Self


class Caveat(str):
    """A warning that bears only on some `metrics`, or on one `attribute`. An empty `metrics` means on no figure.

    A verdict shows every warning that could bear on it. A plain string could bear on any, so forgetting to narrow a
    warning costs a line of noise and never hides it. One that `blocks` says that the figures may be of another model
    than the deployed one, so that no check can pass on them.
    """

    metrics: tuple[str, ...] | None
    attribute: str | None
    blocks: bool

    def __new__(
        cls, text: str, metrics: Iterable[str] | None = None, attribute: str | None = None, blocks: bool = False
    ) -> Self:
        caveat = super().__new__(cls, text)
        caveat.metrics, caveat.attribute = None if metrics is None else tuple(metrics), attribute
        caveat.blocks = blocks
        return caveat


def blocking(warnings: Iterable[str]) -> list[str]:
    return [str(warning) for warning in warnings if getattr(warning, "blocks", False)]


def not_taken(attribute: str) -> Caveat:
    """A record's word that its model has no input for `attribute`. Verdicts and reports say it in their own place."""
    text = f"The model does not take {attribute!r}, so changing that alone changes no decision."
    return Caveat(f"{text} The group metrics still apply.", ())
