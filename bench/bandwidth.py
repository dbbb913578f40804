"""How fast this machine reads its memory."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np

BUFFER_BYTES = 1 << 30  # Beyond any cache.
TRIES = 5


def read_bytes_per_second(threads: int) -> float:
    """The best of a few tries. Each thread makes a dot product, which BLAS does without Python's lock."""
    length = BUFFER_BYTES // (2 * threads * np.dtype(np.float32).itemsize)
    with ThreadPoolExecutor(threads) as pool:
        pairs = list(pool.map(lambda _: np.ones((2, length), np.float32), range(threads)))
        seconds = []
        for _ in range(TRIES):
            start = time.perf_counter()
            list(pool.map(lambda pair: np.dot(*pair), pairs))
            seconds.append(time.perf_counter() - start)
    return sum(int(pair.nbytes) for pair in pairs) / min(seconds)
