"""Giving each rerun of `prepare` the random numbers that the real one had."""

import contextlib
import itertools
import random
import secrets
import threading
from collections.abc import Iterator
from typing import Any

import numpy as np

_turn = threading.RLock()  # the generators are the process's


class Dice:
    """The state of Python's and NumPy's global generators, and a seed for those that NumPy makes without one."""

    def __init__(self, seed: int | None = None) -> None:
        if seed is None:
            self._states: tuple[Any, Any] = random.getstate(), np.random.get_state(legacy=False)
        else:
            self._states = random.Random(seed).getstate(), np.random.RandomState(seed).get_state(legacy=False)
        if self._states[1]["bit_generator"] == "MT19937":  # NumPy reads a list back in a fifth of the time
            self._states[1]["state"]["key"] = self._states[1]["state"]["key"].tolist()
        self._entropy = secrets.randbits(128) if seed is None else seed

    @contextlib.contextmanager
    def thrown(self) -> Iterator[None]:
        """Within the block, `default_rng()` repeats too. Should NumPy change, its numbers are refused as unseeded."""
        source: Any = np.random.bit_generator
        with _turn:
            original, seeds = getattr(source, "randbits", None), itertools.count(self._entropy)
            source.randbits = lambda bits: next(seeds)
            try:
                yield
            finally:
                source.randbits = original

    @contextlib.contextmanager
    def replayed(self) -> Iterator[None]:
        """Within the block the numbers are those of the first throw."""
        with self.thrown():
            self._restore()
            yield

    @contextlib.contextmanager
    def kept(self) -> Iterator[None]:
        """After the block, the global generators are as they were when this was made."""
        try:
            yield
        finally:
            self._restore()

    def _restore(self) -> None:
        random.setstate(self._states[0])
        np.random.set_state(self._states[1])
