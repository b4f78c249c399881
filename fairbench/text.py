"""Users' text: finding its encoding, and keeping it inert in a terminal and in a spreadsheet."""

import codecs
import re
from collections.abc import Sequence

_CONTROLS = re.compile("[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069\ud800-\udfff\ufffe\uffff]")
_PLAIN_NUMBER = re.compile(r"[+-]?[\d.,]*\d[\d.,]*([eE][+-]?\d+)?%?|[+-]")
_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# What another script, or UTF-8, turns into when it is read as cp1252.
GARBLED = re.compile(r"[^\0-\x7f]{3}|[Â-Å][^\0-\x7fÀ-ÿ]")


def find_encoding(content: bytes) -> str:
    """UTF-8 if `content` is that; else the form of Unicode that its byte-order mark names; else Windows' Western page.

    The detector is given no sample to score. A table has too little prose for that, and it would take some valid UTF-8
    for another encoding.
    """
    from charset_normalizer import from_bytes

    found = from_bytes(content, steps=1, chunk_size=0, cp_isolation=_ENCODINGS).best()
    return codecs.lookup(found.encoding).name if found else "utf-8"


def printable(text: object) -> str:
    """`text` with control characters spelt out, so that it cannot move the cursor or break a line."""
    return _CONTROLS.sub(lambda match: match.group().encode("unicode_escape").decode(), str(text))


def spreadsheet_safe(text: str) -> str:
    """`text` with an apostrophe in front if a spreadsheet would run it as a formula."""
    bare = text.strip()
    if bare.startswith(tuple("=+-@＝＋－＠")) and not _PLAIN_NUMBER.fullmatch(bare):
        return "'" + text
    return text


def plain_table(rows: Sequence[Sequence[object]], headers: Sequence[str], widths: Sequence[int | None]) -> str:
    """`rows` in columns for a terminal. A cell wraps at its column's width, where it has one."""
    from tabulate import tabulate

    cells = [[printable(cell) for cell in row] for row in rows]
    return tabulate(cells, headers, disable_numparse=True, maxcolwidths=list(widths) if cells else None)
