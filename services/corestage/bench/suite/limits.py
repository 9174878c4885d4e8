"""The machine's own limits: how fast all its cores read memory, and multiply floats or bytes."""

import ctypes
import subprocess
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path

import numpy as np

from corestage.bench.suite.measuring import THREADS


class Limits:
    def __init__(self) -> None:
        with tempfile.TemporaryDirectory() as folder:
            source, built = Path(__file__).with_suffix(".c"), f"{folder}/limits.so"
            flags = ["-O3", "-march=native", "-ffp-contract=fast", "-shared", "-fPIC"]
            subprocess.run(["cc", *flags, source, "-o", built], check=True)
            self._c = ctypes.CDLL(built)
        self._c.multiply_add.restype = self._c.multiply_bytes.restype = ctypes.c_double
        self._memory = np.ones((THREADS, (1 << 30) // THREADS), np.uint8)

    def bytes_per_second(self) -> float:
        """The best of several ways to read 1 GiB."""

        def read(thread: int, streams: int) -> float:
            part = self._memory[thread]
            self._c.read_memory(
                ctypes.c_void_p(part.ctypes.data), ctypes.c_size_t(part.size), streams
            )
            return int(part.size)

        return max(_rate(partial(read, streams=n)) for n in (1, 2, 4))

    def multiply_adds_per_second(self) -> float:
        arguments = ctypes.c_long(50_000_000), ctypes.c_float(0.5)
        return _rate(lambda _: self._c.multiply_add(*arguments, ctypes.byref(ctypes.c_float())))

    def int8_multiply_adds_per_second(self) -> float:
        rounds = ctypes.c_long(50_000_000)
        return _rate(lambda _: self._c.multiply_bytes(rounds, ctypes.byref(ctypes.c_float())))


def _rate(work: Callable[[int], float]) -> float:
    with ThreadPoolExecutor(THREADS) as pool:
        began = time.perf_counter()
        return sum(pool.map(work, range(THREADS))) / (time.perf_counter() - began)
