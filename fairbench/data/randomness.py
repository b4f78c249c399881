"""Random streams: one for each seed and purpose, so that no draw depends on what else runs."""

import zlib

import numpy as np


def stream(seed: int, purpose: str) -> np.random.Generator:
    return np.random.default_rng([zlib.crc32(purpose.encode()), seed])
