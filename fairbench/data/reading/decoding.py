"""Finding a text file's encoding. The parsers that follow read UTF-8 only."""

import codecs
import re
from contextlib import suppress

from fairbench.data.reading.report import Report, quote
from fairbench.data.reading.unpacking import not_a_table
from fairbench.errors import InputError

_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
}
_LATIN = ("cp1252", "cp1250", "mac_roman", "cp850")
_OTHER_SCRIPTS = ["cp1251", "koi8_r", "cp866", "cp1253", "cp1255", "cp1256", "gb18030", "big5", "cp932", "cp949"]
_SAMPLE = 2**18
_ASCII = bytes(range(128))
_CONTROLS = bytes([*range(1, 9), *range(14, 26)])


def to_utf8(content: bytes, encoding: str | None, report: Report) -> bytes:
    """`content` in UTF-8 with no byte-order mark."""
    name = encoding or _unicode_form(content)
    if name is None:
        _refuse_binary(content)
        name = "utf-8"
        if not content.isascii():
            try:
                content.decode()
            except UnicodeDecodeError as error:
                return _from_legacy(content.removeprefix(codecs.BOM_UTF8), error.start, report)
    else:
        content = _recode(content, name)
    report.layout["text encoding"] = report.resolved["text_encoding"] = name
    return content.removeprefix(codecs.BOM_UTF8)


def _recode(content: bytes, name: str) -> bytes:
    try:
        return content.decode(name).encode()
    except LookupError:
        raise InputError(f"Unknown --text-encoding {quote(name)}. Try utf-8, utf-16, cp1252 or cp1251.") from None
    except UnicodeError as error:
        line = content.count(b"\n", 0, getattr(error, "start", 0)) + 1
        raise InputError(
            f"Line {line:,} is not valid {name} text. Pass the right --text-encoding, or get a fresh copy."
        ) from None


def _unicode_form(content: bytes) -> str | None:
    for mark, name in _MARKS.items():
        if content.startswith(mark):
            return name
    # Without a mark, UTF-16 shows as a zero in every other byte.
    even, odd = content[0:4096:2], content[1:4096:2]
    for name, zeros, letters in (("utf-16-le", odd, even), ("utf-16-be", even, odd)):
        if zeros.count(0) > 0.3 * len(zeros) and letters.count(0) < 0.05 * len(letters):
            return name
    return None


def _refuse_binary(content: bytes) -> None:
    start = content[:8192]
    if len(start) - len(start.translate(None, _CONTROLS)) > 2 + len(start) // 50:
        raise not_a_table("binary data")


def _from_legacy(content: bytes, first_fault: int, report: Report) -> bytes:
    start = content.rfind(b"\n", 0, first_fault) + 1
    lenient = content.decode(errors="replace")
    faults = lenient.count("\ufffd")
    sound = len(lenient) - faults - (len(content) - len(content.translate(None, _ASCII)))
    if sound > 2 * faults:
        # Rows from a Windows program were appended to a UTF-8 file.
        report.layout["text encoding"] = "utf-8 and cp1252"
        report.notices.append("The file is UTF-8 with some lines that are not; those were read as cp1252.")
        return b"".join(map(_mend, content.splitlines(keepends=True)))
    words = re.findall(rb"[@-\xff]+", content[max(start, first_fault - 1000) :][:_SAMPLE])
    for name in [*_guesses([word for word in dict.fromkeys(words) if not word.isascii()][:2000]), "latin-1"]:
        with suppress(UnicodeDecodeError):
            text = content.decode(name)
            break
    example = re.search(r"\w{0,20}[^\x00-\x7f]\w{0,20}", text[max(0, first_fault // 2 - 20) :])
    shown = f", which gives {quote(example.group())}" if example else ""
    report.layout["text encoding"] = report.resolved["text_encoding"] = name
    report.notices.append(
        f"The file is not UTF-8. It was read as {name}{shown}; pass --text-encoding if that is wrong."
    )
    return text.encode()


def _mend(line: bytes) -> bytes:
    try:
        return line.decode().encode()
    except UnicodeDecodeError:
        return line.decode("cp1252", errors="replace").encode()


def _guesses(words: list[bytes]) -> list[str]:
    """Encodings, likeliest first. A table has too little prose for a detector alone, so the usual cases go first."""
    sample = b" ".join(words)
    accented = sum(len(word) == 1 or 2 * len(word.translate(None, _ASCII)) <= len(word) + 1 for word in words)
    latin = sorted(_LATIN, key=lambda name: _oddities(sample.decode(name, errors="replace")))
    if 3 * accented >= 2 * len(words) and "\ufffd" not in sample.decode(latin[0], errors="replace"):
        return latin
    russian = sample.decode("cp1251", errors="replace").split()
    if sum(bool(re.fullmatch("[А-ЯЁІЇЄ]?[а-яёіїєґ]*|[А-Я]{2,3}", word)) for word in russian) > 0.9 * len(russian):
        return ["cp1251", *latin]

    from charset_normalizer import from_bytes

    return [match.encoding for match in from_bytes(sample, cp_isolation=_OTHER_SCRIPTS)] + latin


def _oddities(text: str) -> int:
    """Signs of the wrong Latin code page: symbols, or capitals, in the middle of words."""
    return len(re.findall(r"\ufffd|[a-zA-Z](?:[^\w\s\x00-\x7f’´–—·°]|[¹³¼¾])[a-z]|[a-z][À-ÖØ-ÞŠŽŸŒ]|¹|³[a-z]", text))
