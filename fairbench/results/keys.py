"""Hashes that say when two runs are the same run, and when the same code made them."""

import hashlib
import json
from collections.abc import Mapping
from functools import cache
from importlib.metadata import PackageNotFoundError, version
from pathlib import Path

MODEL_KEY_LENGTH, CONTEXT_LENGTH = 12, 8
# The libraries that compute for us: their distributions, by import name.
NUMERIC_LIBRARIES = {
    name: name for name in ("aif360", "lightgbm", "numba", "numpy", "pandas", "scipy", "torch", "treelite", "fairlearn")
} | {"sklearn": "scikit-learn"}
_ONLY_PRESENTING = ("cli", "reporting")  # every other part of the package can move a number


def digest(content: object, length: int) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()[:length]


def file_digests(files: Mapping[str, Path]) -> dict[str, str]:
    """A hash of each named file, which is the same in a checkout with Windows line endings."""
    return {name: hashlib.sha256(path.read_bytes().replace(b"\r\n", b"\n")).hexdigest() for name, path in files.items()}


def installed_version(distribution: str) -> str | None:
    """Without its local part: torch's builds for the CPU and for a GPU are one version, as devices are in no key."""
    try:
        return version(distribution).partition("+")[0]
    except PackageNotFoundError:
        return None


def own_source() -> dict[str, Path]:
    root = Path(__file__).parent.parent
    files = {path.relative_to(root).as_posix(): path for path in root.rglob("*.py")}
    return {name: path for name, path in files.items() if name.partition("/")[0] not in _ONLY_PRESENTING}


@cache
def source_fingerprint() -> str:
    """A hash of all the code that can move a built-in method's figures."""
    return digest([file_digests(own_source()), [installed_version(name) for name in NUMERIC_LIBRARIES.values()]], 12)
