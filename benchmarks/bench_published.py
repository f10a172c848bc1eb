"""Forty published ideas, written as their communities write: warm runs without the check, beside plain hooks."""

import contextlib
import io
import math
import sys
import warnings
from functools import partial
from pathlib import Path

from harness import Row, best, timed

from tapewalk import backtest

sys.path.append(str(Path(__file__).resolve().parents[1] / "tests"))
import published

ROWS = 50_000  # candles times assets


def run(name, candles, compiled):
    with contextlib.redirect_stdout(io.StringIO()):
        return backtest(published.STRATEGIES[name](), candles, compiled=compiled, check=False, **published.SETTINGS)


def mean(times):
    return math.exp(sum(map(math.log, times)) / len(times))


def rows():
    warnings.simplefilter("ignore")
    found, compiled = {}, 0
    for name, cls in published.STRATEGIES.items():
        candles = published.candles_for(name, ROWS // 5 if name in published.PORTFOLIOS else ROWS)
        ours, plain = partial(run, name, candles, None), partial(run, name, candles, False)
        first = timed(ours)
        result, expected = ours(), plain()
        if not result.fills.equals(expected.fills):
            raise AssertionError(f"{name} does not do as Python does")
        compiled += result.compiled
        quickest = (timed(call) if first > 2 else best(call, 0.1) for call in (ours, plain))
        found[name] = cls.__module__.split(".")[1].removesuffix("_style"), first, *quickest
    for style in (*dict.fromkeys(each[0] for each in found.values()), None):
        first, ours, plain = zip(*(each[1:] for each in found.values() if style in (None, each[0])), strict=True)
        work = f"Ten in the style of {style}" if style else f"All {len(found)}, of which {compiled} compile"
        yield Row(work, "50k", mean(ours), "plain hooks", mean(plain), None if style else 10, mean(first))
