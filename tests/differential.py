"""Running one piece of source both compiled and as CPython, and telling whether they agree to the last bit."""

import bisect
import collections
import copy
import dataclasses
import datetime as dt
import enum
import functools
import itertools
import math
import operator
import statistics
import textwrap
import warnings
from collections import defaultdict, deque
from typing import NamedTuple

import numpy as np
import pandas as pd

from tapewalk import Strategy, indicators
from tapewalk.engine.broker import Broker
from tapewalk.engine.compiler.hooks import Stopped, hooks_for
from tapewalk.engine.compiler.inference import Inference
from tapewalk.engine.feed import Feed
from tapewalk.engine.run import Run
from tapewalk.engine.turns import finish
from tapewalk.testing import candle_table


class Side(enum.Enum):
    LONG = "long"
    SHORT = "short"


class Level(enum.IntEnum):
    LOW = 0
    HIGH = 2


class Pair(NamedTuple):
    low: float
    high: float = 9.0

    @property
    def width(self):
        return self.high - self.low


@dataclasses.dataclass
class Lot:
    price: float
    units: int = 1
    notes: list = dataclasses.field(default_factory=list)

    def value(self):
        return self.price * self.units


@dataclasses.dataclass(frozen=True, slots=True)
class Signal:
    strength: float
    side: Side = Side.LONG


class Base:
    def __init__(self):
        super().__init__()
        self.items = []

    def __len__(self):
        return len(self.items)


class Shelf(Base):
    def __getitem__(self, place):
        return self.items[place]

    def __setitem__(self, place, value):
        self.items.insert(place, value)

    @functools.cached_property
    def first(self):
        return self[0]

    @classmethod
    def of(cls, value):
        shelf = cls()
        shelf[0] = value
        return shelf


NAMES = {each.__name__: each for each in (Shelf, Side, Level, Pair, Lot, Signal, Strategy, deque, defaultdict)}
NAMES |= {"np": np, "pd": pd, "dt": dt, "math": math, "operator": operator, "statistics": statistics}
NAMES |= {"bisect": bisect, "dataclasses": dataclasses, "itertools": itertools}
NAMES |= {"indicators": indicators, "__name__": "snippets"}
_FEED, _BROKER = Feed.of(candle_table(1)), Broker()


def exactly(value, seen=None):
    """A form of a value that is equal only for the same classes, bits, order and sharing. All NaNs are one."""
    seen = {} if seen is None else seen
    if isinstance(value, np.ndarray):
        return str(value.dtype), value.shape, repr(value.tolist()), value.flags.writeable
    if isinstance(value, list | deque | dict | set) or dataclasses.is_dataclass(value):
        if id(value) in seen:
            return "again", seen[id(value)][0]
        seen[id(value)] = len(seen), value
    if isinstance(value, set):
        return sorted(map(repr, value))
    if dataclasses.is_dataclass(value):
        return type(value), [exactly(getattr(value, each.name), seen) for each in dataclasses.fields(value)]
    if isinstance(value, list | deque | dict | tuple):
        items = [each for pair in value.items() for each in pair] if isinstance(value, dict) else value
        return type(value), getattr(value, "maxlen", None), [exactly(each, seen) for each in items]
    return type(value), repr(value), getattr(value, "unit", None)


def _fresh(value):
    twin = copy.deepcopy(value)
    if isinstance(value, np.ndarray):
        twin = np.repeat(twin, 2, axis=0)[::2] if not value.flags.c_contiguous else twin
        twin.flags.writeable = value.flags.writeable
    return twin


def compare(source, *choices, names=None):
    """Try an expression of a, b and c, or statements that set `out`, on every mix of some values.

    Returns how many of the mixes that Python answers were answered by compiled code too, and how many those are.
    """
    arguments = ", ".join("abcd"[: len(choices)])
    body = source if "out =" in source else f"out = {source}"
    scope = NAMES | (names or {})
    exec(f"def function({arguments}):\n{textwrap.indent(body, '    ')}\n    return out", scope)
    exec("class Probe(Strategy):\n    def on_candle(self, market):\n        self.out = function(*self.given)", scope)
    tally = collections.Counter()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        # One program serves all mixes: it is compiled for a strategy that has held each of them.
        holder = scope["Probe"]()
        _widen(holder, [tuple(map(_fresh, given)) for given in itertools.product(*choices)])
        for given in itertools.product(*choices):
            plain, probe = tuple(map(_fresh, given)), scope["Probe"]()
            probe.given = tuple(map(_fresh, given))
            try:
                expected = exactly((scope["function"](*plain), plain))
            except Exception as error:
                expected = error
            tally["python"] += not isinstance(expected, Exception)
            try:
                finish(hooks_for(probe, Run(_FEED, _BROKER)).play(0, 1))
            except Stopped as stopped:
                assert "bug" not in str(stopped), (source, stopped)
                assert exactly(probe.given) == exactly(tuple(map(_fresh, given))), (source, given)
                tally[str(stopped)] += not isinstance(expected, Exception)
                continue
            assert exactly((probe.out, probe.given)) == expected, (source, given, probe.out, expected)
            tally["compiled"] += 1
    return tally.pop("compiled", 0), tally.pop("python"), [reason for reason, count in tally.items() if count]


def _widen(probe, mixes):
    admit = Inference.admit

    def admit_all(inference, slot, value):
        admit(inference, slot, value)
        if value is probe:
            for given in mixes:
                other = type(probe)()
                other.given = given
                admit(inference, slot, other)

    probe.given, Inference.admit = mixes[0], admit_all
    try:
        hooks_for(probe, Run(_FEED, _BROKER))
    except Stopped as stopped:
        assert "bug" not in str(stopped)
    finally:
        Inference.admit = admit
