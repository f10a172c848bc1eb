"""A stress test beside a sweep of as many trials as it has shuffles."""

from collections.abc import Iterator
from functools import partial

from bench_sweep import GRID, SETTINGS, Crossover
from harness import Row, compare

from tapewalk import stress, sweep
from tapewalk.data import synthetic_candles


def rows() -> Iterator[Row]:
    candles = synthetic_candles(10_000, seed=1, price=100, autocorrelation=0.5)
    settings = SETTINGS | {"fee": 1e-5}
    ours = partial(stress, Crossover(5, 50), candles, shuffles=1000, **settings)
    baseline = {"a sweep of 1,000 trials": partial(sweep, Crossover, candles, GRID, **settings)}
    assert len(ours().shuffled_sharpes) == 1000
    yield compare("Stress test with 1,000 shuffles", "10,000 candles", ours, baseline, 1 / 3, budget=3)
