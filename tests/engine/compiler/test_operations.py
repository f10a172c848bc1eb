# ruff: noqa: E501, RUF005
"""Every operation on the compiler's list, against CPython and NumPy on awkward values.

Compiled code must give the same classes and bits, or hand over to Python; and where Python raises, it must hand over.
"""

import contextlib
import copy
import datetime as dt
import inspect
import math
import os
from collections import defaultdict, deque

import numpy as np
import pandas as pd
import pytest

from tapewalk.engine.compiler import translator
from tapewalk.engine.compiler.kinds import Foreign, key_of
from tapewalk.engine.compiler.rules import PURE, PURE_METHODS, RULES

from differential import Level, Lot, Pair, Side, Signal, compare

NAN, INF = math.nan, math.inf
INTS = [0, 1, -1, 2, -7, 3, 2**53 + 1, 2**63 - 1, -(2**63)]
FLOATS = [0.0, -0.0, 0.5, -2.5, 2.675, 3.0, 1e308, -1e-320, 2.0**53, NAN, INF, -INF]
NUMBERS = [
    *INTS,
    *FLOATS,
    True,
    False,
    np.True_,
    np.False_,
    *map(np.int64, [0, -3, 2**62]),
    *map(np.float64, [0, -1.5, NAN]),
]
SMALL = [0, 2, -3, True, 0.0, -1.5, 2.0, NAN, np.float64(0.5), np.int64(3), None]
INDEX = [0, 1, -1, 3, -4, 99, True, np.int64(2), 1.0, None]
BOUND = [None, 0, 2, -2, 99, -99]
TEXTS = ["", "a", "long", "longer", "12", "-3", " 4", "é€𝄞", "a,b"]
ANYTHING = [None, 0, 1, 1.0, NAN, True, "", "long", (), (1, 2), [], [1, 2], Side.LONG, Level.HIGH, Lot(1.0), {1: 2}]
LISTS = [
    [],
    [1],
    [3, 1, 2, 1],
    [0.5, 2, -1.0],
    [0.1] * 10,
    [2.0, NAN, 1.0],
    [1e16, 1.0, -1e16, 1],
    [True, np.float64(0.1), 0.2],
]
DEQUES = [deque(), deque([3, 1, 2]), deque([1.0, 2.0], maxlen=2), deque(maxlen=0)]
DICTS = [{}, {"a": 1, "b": 2.5}, {1: None, (2, "x"): "t", None: 0, Side.LONG: 3}, dict.fromkeys(range(20), 1)]
KEYS = ["a", "z", 1, 1.0, True, np.int64(1), (2, "x"), (2.0, "x"), None, Side.LONG, Level.LOW, NAN]
SETS = [set(), {"a", "b"}, {1, 2, None}]
WALK = 100 + np.random.default_rng(0).normal(size=300).cumsum()
LOCKED = WALK[:9].copy()
LOCKED.flags.writeable = False
VECTORS = [WALK, WALK[:30], WALK[:14:2], LOCKED, np.full(9, 100.1), np.array([]), np.array([2.0])]
VECTORS += [np.array(each) for each in ([1.0, NAN, 3.0, 3.0], [0.0, -0.0, 0.0], [-0.0], [INF, -INF, 1], [NAN, NAN])]
ARRAYS = [*VECTORS, np.array([3, -1, 3, 0]), np.array([True, False, True, True])]
FEW = [WALK[:4], LOCKED, np.array([2.0]), np.array([]), np.array([3, -1, 2, 0]), np.array([True, False, True, True])]
TABLES = [
    WALK[:12].reshape(4, 3),
    np.asfortranarray(WALK[:9].reshape(3, 3)),
    np.arange(6).reshape(2, 3),
    np.zeros((0, 2)),
]
CUBES = [WALK[:24].reshape(2, 3, 4)]
NEW_YORK = [
    "2024-03-10 06:59:59",
    "2024-03-10 07:00",
    "2024-11-03 05:30",
    "2024-11-03 06:30",
    "2021-01-03 03:00",
    "1965-07-01",
]
MOMENTS = [pd.Timestamp(each, tz="UTC").tz_convert("America/New_York").as_unit("s") for each in NEW_YORK]
MOMENTS += [
    pd.Timestamp("2024-02-29 23:59:59.999999999", tz="UTC"),
    pd.Timestamp("2020-12-31 12:00"),
    dt.datetime(2024, 1, 1, 9, 30),
]
MOMENTS += [dt.datetime(2024, 3, 10, 2, tzinfo=dt.timezone(dt.timedelta(hours=-5)))]
DAYS = [dt.date(2024, 2, 29), dt.date(1969, 12, 31), dt.date(2021, 1, 3)]
CLOCKS = [dt.time(9, 30), dt.time(0), dt.time(23, 59, 59, 5)]
SPANS = [
    dt.timedelta(0),
    dt.timedelta(hours=-30),
    dt.timedelta(microseconds=1500),
    pd.Timedelta("36h"),
    pd.Timedelta(1),
]
COMPARISONS = ["a < b", "a <= b", "a == b", "a != b", "a > b", "a >= b"]
ARITHMETIC = ["a + b", "a - b", "a * b", "a / b", "a // b", "a % b"]


def statements(*lines):
    return [f"{line}\nout = None" for line in lines]


def named(prefix, names, arguments="a"):
    return [f"{prefix}{name}({arguments})" for name in names.split()]


def together(sources, size=6):
    """Several in one program, which is quicker. For those that raise on the same values, if on any."""
    return [f"({', '.join(sources[start : start + size])},)" for start in range(0, len(sources), size)]


# Sources, then the values of a, b and c.
GROUPS = [
    (
        [*ARITHMETIC, *together(COMPARISONS), "divmod(a, b)", "(a & b, a | b, a ^ b)", "(min(a, b), max(a, b))"],
        NUMBERS,
        NUMBERS,
    ),
    (
        ["a ** b", "pow(a, b)", "math.log(a, b)", "math.copysign(a, b)"],
        [*SMALL, 10, 1e308, INF, -INF],
        [*SMALL, 70, 0.5, -INF],
    ),
    (
        [
            "a += b\na -= 1\na *= b\nout = a",
            "a /= b\na //= 1\na %= 5\na **= 2\nout = a",
            "a &= b\na |= 4\na ^= 1\nout = a",
        ],
        SMALL,
        SMALL,
    ),
    (["a <<= b\na >>= 1\nout = a", "(a << b, a >> b)"], [1, -5], [0, 3, 70, -1]),
    (
        ["-a", "+a", "~a", "abs(a)", "(not a, bool(a), float(a))", "int(a)", "round(a)", "a.is_integer()", "a.item()"],
        NUMBERS,
    ),
    (["np.float64(a)", "np.int64(a)", "np.bool_(a)", "operator.index(a)", "math.sqrt(a)", "math.fabs(a)"], NUMBERS),
    (
        named(
            "math.",
            "floor ceil trunc exp expm1 log log2 log10 log1p sin cos tan asin acos atan sinh cosh tanh erf erfc",
        ),
        NUMBERS,
    ),
    (together(named("math.", "isnan isinf isfinite") + named("np.", "isnan isfinite isinf")), NUMBERS),
    (together(named("pd.", "isna isnull notna notnull")), [*SMALL, "a", *FEW, VECTORS[7], MOMENTS[0]]),
    (
        ["round(a, b)", "np.round(a, b)"],
        [*FLOATS, 0.125, 1.005, 7, *map(np.float64, (2.675, 0.125, 1e300))],
        [0, 2, 11, 20, -1],
    ),
    (["(min(a, b, c), max(a, b, c), min(a, b, c, 1), max(c, b, a, 1))"], SMALL, SMALL, [1, NAN]),
    (["np.clip(a, b, c)"], FLOATS, [0, -1.0, NAN], [0.0, 1, NAN]),
    (
        ["(a == b, a != b)", "a is b", "a in (b, 7)", "a in [b]", "(a or b, a and b)", "isinstance(a, type(b))"],
        ANYTHING,
        ANYTHING,
    ),
    (
        ["(bool(a), a is None, a is True, isinstance(a, int | list), isinstance(a, (float, Side)))"],
        [*ANYTHING, *NUMBERS],
    ),
    (
        [
            "(a.name, a.value, a is Side.LONG, a == 'long', a == 2)",
            "(a + 1, 2 * a, a < 1, -a, int(a), float(a), abs(a), a - 1, a / 2, a >= 0, a <= 0, a > 0, [1, 2, 3][operator.index(a)])",
        ],
        [*Side, *Level],
    ),
    ([*together(COMPARISONS), "(a + b, a in b, f'{a}_{b}', '-'.join([a, b]))", "a += b\nout = a"], TEXTS, TEXTS),
    (
        ["(len(a), a.upper(), a[:2], a * 2, str(a), repr(a), ascii(a), a.split(','))", "int(a)", "float(a)", "a[0]"],
        TEXTS,
    ),
    (
        ["(str(a), f'{a}', f'{a!r}')", "f'{a:.2f} and {a:>8}'", "'%d' % a", "'%s %.1f' % (a, a)", "'{:+}'.format(a)"],
        [*NUMBERS, None],
    ),
    (
        ["text = f'{a:d}'\nout = 0", "text = '%d' % a\nout = 0", "text = a.format(1)\nout = 0"],
        [1, NAN, None, "{", "{}"],
    ),
    (["f'{a}'"], [[1, "a"], {"a": (1.5,)}, Lot(2.0), Side.LONG, WALK[:3], *MOMENTS, *SPANS, *DAYS, *DEQUES]),
    (
        ["a[b]", "a.pop(b)", *statements("a[b] = 'x'", "del a[b]", "a.insert(b, 7)")],
        [*LISTS[:4], *DEQUES, (1, "a", 2.5), range(1, 9, 2)],
        INDEX,
    ),
    (["a[b:c]", "a[b:c:-2]", *statements("del a[b:c]")], LISTS[:4], BOUND, BOUND),
    (["(a[1:], a + (1,), a[::-1], len(a))", "x, y = a\nout = y, x"], [(), (1, "a"), Pair(1.0), [1, 2], (1, 2, 3)]),
    (
        [
            "(len(a), list(a), list(reversed(a)), list(enumerate(a, 1)), any(a), all(a), bool(a) if isinstance(a, list) else 0)",
            "sum(a)",
            "sum(a, 0.5)",
            "(min(a), max(a))",
        ],
        [*LISTS, *DEQUES, range(5, 0, -2), (1, 2.5), *FEW],
    ),
    (
        [
            "(max(a, key=abs, default=None), min(a, key=lambda x: -x, default=0))",
            "(sorted(a), sorted(a, reverse=True))",
            "sorted(a, key=lambda x: x // 2, reverse=True)",
        ],
        LISTS,
    ),
    (
        [
            "(list(map(abs, a)), list(filter(None, a)), next((x for x in a if x > 1), None))",
            "next(x for x in a)",
            "[x * y for x in a for y in a if x < y]",
        ],
        LISTS,
    ),
    (
        [
            "(a.pop(), a.copy())",
            "(a + a, a * 2)",
            *statements(
                "a.reverse()", "a.clear()", "a.sort(reverse=True)", "a += (1, 2)", "a.extend(x for x in range(9))"
            ),
        ],
        LISTS,
    ),
    (
        [
            "(a.popleft(), a.maxlen)",
            "(a.pop(), deque(a, maxlen=2))",
            *statements(
                "a.append(5)\na.appendleft(6)\na.reverse()",
                "for x in a:\n    a.append(x)",
                "for x in range(99):\n    a.append(x)",
            ),
        ],
        DEQUES,
    ),
    (["(b in a, a.count(b))", "a.index(b)", *statements("a.remove(b)")], [*LISTS, *DEQUES], [1, 2.0, NAN, None, "a"]),
    (["list(zip(a, b))", "list(zip(a, b, a, strict=True))", "(a == b, [a] == [b])"], LISTS[:6], LISTS[:6]),
    (
        ["(list(range(a, b, c)), len(range(a, b, c)), list(range(b)), 2 in range(a, b))"],
        [0, -3, 2.5],
        [4, -6, np.int64(2)],
        [1, -2, 0],
    ),
    (together(COMPARISONS), *[[(), (1.0,), (1.0, 2.0), (1.0, 3.0), (NAN, 1.0), (1.0, NAN), (2.0, None)]] * 2),
    (["(a == b, a < b)"], *[[(1, 2), (1.0, 2.5), Pair(1, 2)]] * 2),
    (
        ["(sorted(a), sorted(a, reverse=True), max(a), sorted(a, key=operator.itemgetter(1)))"],
        [
            [(2.0, 0), (1.0, 1), (2.0, 2)],
            [(2.0, 0), (NAN, 1), (3.0, 2), (1.0, 3)],
            [(NAN, 1), (NAN, 0)],
            [(1.0, "b"), (1.0, "a")],
        ],
    ),
    (
        [
            "a[b]",
            "(a.get(b), a.get(b, 5), b in a)",
            "a.pop(b)",
            "a.pop(b, None)",
            "a.setdefault(b, [])",
            *statements("a[b] = 9", "del a[b]"),
        ],
        [*DICTS, defaultdict(list)],
        KEYS,
    ),
    (
        [
            "(len(a), list(a), list(a.keys()), list(a.values()), list(a.items()), dict(a), a.copy(), {**a, 'k': 1}, dict.fromkeys(a))",
            *statements(
                "a.clear()\na['n'] = 1",
                "a.update({'a': 0})\na.update(z=1)\na.update([(5, 6)])",
                "for k in a:\n    a[str(k)] = 1",
            ),
        ],
        DICTS,
    ),
    (statements("for n in range(99):\n    a[n] = n\n    a.pop(n - 3, 0)"), DICTS),
    (
        [
            "out = defaultdict(float)\nfor x in a:\n    out[x] += 1",
            "{x: n for n, x in enumerate(a)}",
            "(set(a), sorted(set(a)))",
        ],
        LISTS,
    ),
    (
        [
            "(b in a, len(a))",
            "(a | {b}, a - {b})",
            *statements("a.add(b)", "a.discard(b)", "a.remove(b)", "a.update([b])\na.clear()"),
        ],
        SETS,
        KEYS,
    ),
    (["{a: 1}[b]"], *[[*MOMENTS[1:4], MOMENTS[-1], *DAYS, *CLOCKS]] * 2),
    (
        [
            "(Pair(a).width, Pair(high=a, low=1)._replace(low=2), Lot(a, units=2).value(), Signal(a), Lot(a) == Lot(1), Lot(a) in [Lot(2)])",
            "x = Signal(a)\nx.strength = 1\nout = x",
        ],
        SMALL,
    ),
    (
        [
            "(hasattr(a, 'price'), getattr(a, 'units', None), type(a) is Lot, a.__class__.__name__)",
            "a.price += 1\nout = [a, a]",
        ],
        [Lot(1.0), Signal(2)],
    ),
    (
        ["def f(x, y=a, *rest, **more):\n    return x, y, rest, more\nout = f(1), f(*(1, 2), 3, z=a), f(**{'x': a})"],
        SMALL,
    ),
    (
        [
            "n = 0\ndef count():\n    nonlocal n\n    n += a\ncount()\ncount()\nout = n, callable(abs)",
            "g = (x for x in range(3))\nout = sum(g) + sum(g) if a == 2 else 0",
        ],
        SMALL,
    ),
    (
        named(
            "np.",
            "sum mean std var max min amax amin ptp argmax argmin any all count_nonzero diff cumsum median nansum nanmean nanmax nanmin flatnonzero",
        ),
        [*ARRAYS, *LISTS[:6], TABLES[0]],
    ),
    (
        [
            "(a.sum(), a.mean(), a.std(ddof=1), a.var(), a.any(), a.all(), a.cumsum(), a[::-1].sum())",
            "(a.max(), a.min(), a.argmax(), a.argmin())",
        ],
        ARRAYS,
    ),
    (["np.quantile(a, b)", "np.percentile(a, b * 100)"], ARRAYS, [0, 0.0, 0.73, 0.5, 1.0, 2.0]),
    (
        together(
            named(
                "np.",
                "absolute fabs sign sqrt square floor ceil rint trunc log log1p log2 log10 exp expm1 sin cos tan tanh arctan negative logical_not",
            ),
            4,
        ),
        [*VECTORS, ARRAYS[-2], *FLOATS, 3, [1.5, 2.0], TABLES[0]],
    ),
    (
        [
            "(np.isnan(a), np.isinf(a), np.isfinite(a), abs(a))",
            "-a",
            "(~a, np.invert(a))",
            "(a**2, a**3)",
            "np.log(a[::-1])",
        ],
        ARRAYS,
    ),
    (
        [*ARITHMETIC, *together(COMPARISONS), "(a & b, a | b, a ^ b)", "(b - a, b < a)"],
        [*FEW, TABLES[0]],
        [*FEW, 2, 0, 0.5, True],
    ),
    (
        together(
            named(
                "np.",
                "maximum minimum fmax fmin logical_and logical_or add multiply divide less greater less_equal greater_equal equal not_equal",
                "a, b",
            ),
            5,
        ),
        [WALK[:4], VECTORS[7], NAN, 2],
        [VECTORS[7], 0.5, 3],
    ),
    (
        [
            "(np.subtract(a, b), np.floor_divide(a, b), np.remainder(a, b), np.bitwise_and(a, b), np.bitwise_or(a, b), np.bitwise_xor(a, b))"
        ],
        [FEW[4], 7],
        [FEW[4], 0, -2],
    ),
    (
        statements("a += b", "a -= b\na *= b", "a /= b", "a //= b\na %= b", "a &= b\na |= b\na ^= b"),
        FEW,
        [FEW[0], FEW[4], 2, 0.5],
    ),
    (
        statements(
            "a[1:] += a[:-1]",
            "a[1:] = a[:-1]",
            "a[:] = a[::-1]",
            "w = np.asarray(a)\nw /= w[0]",
            "a[a > 2] = 0",
            "a.fill(2.5)",
            "a[np.array([0, -1])] = 7",
        ),
        FEW,
    ),
    (
        [
            "a[b]",
            "a[b, 1]",
            "a[1:, b]",
            "(a[b, :2], a[b:, ::-1], a.T)",
            *statements("a[b] = 4", "a[b, 0] = 4.5", "a[:, b] = 1"),
        ],
        [*FEW, *TABLES],
        INDEX,
    ),
    (["a[b:c]", "a[b:c:-1]", *statements("a[b:c] = 3")], FEW, BOUND, BOUND),
    (["a[b]", "a[b, 0]"], [*FEW, TABLES[0]], [*FEW, np.array([True] * 3), np.array([0, 9]), [0, 1]]),
    (["b in a"], FEW, [2, 2.0, NAN]),
    (statements("a[0] = b"), FEW, [*SMALL, 1e30, INF]),
    (["(a[b].shape, a[b, 1, 2], a[b][1], len(a))", *statements("a[b, 0, 0] = 5")], CUBES, INDEX),
    (
        [
            "(a.shape, a.size, a.ndim, a.copy(), a.tolist(), a.astype(float), a.astype('bool'), np.array(a), np.asarray(a, float), a.dtype == float)",
            "a.astype(int)",
        ],
        [*FEW, *TABLES, VECTORS[7]],
    ),
    (
        ["np.array(a)", "np.asarray(a, dtype=float)", "np.array(a, int)"],
        [*LISTS, *DEQUES, [True, False], (1, 2.5), [[1.0], [2.0]], [None], range(3)],
    ),
    (
        [
            "(np.zeros(a), np.ones(a, dtype=int), np.full(a, 2), np.full((a, 2), 0.5), np.empty(a).shape)",
            "(np.arange(a), np.arange(1, a))",
        ],
        [0, 3, -1, 2.0, np.int64(2)],
    ),
    (["(np.dot(a, b), a.dot(b))", "np.where(a > 2, b, 0)", "np.where(a > 100, 1.5, b)"], [*FEW, WALK], [*FEW, WALK]),
    (["np.append(a, b)"], [*FEW, TABLES[0]], SMALL),
    (
        [
            "(a.year, a.month, a.day, a.weekday(), a.isoweekday(), a.isocalendar(), a.isocalendar().week, a.toordinal(), bool(a), a.isoformat(), a.strftime('%H %z'))"
        ],
        [*MOMENTS, *DAYS],
    ),
    (
        ["(a.hour, a.minute, a.second)", "(a.date(), a.time(), a.replace(tzinfo=None), a.replace(hour=5))"],
        [*MOMENTS, *CLOCKS],
    ),
    (
        [
            "(a.dayofweek, a.day_of_week, a.week, a.weekofyear, a.quarter, a.value, a.normalize(), a.timestamp(), a.tz_localize(None), pd.Timestamp(a))"
        ],
        MOMENTS,
    ),
    (
        [
            "(a.dayofyear, a.day_of_year, a.days_in_month, a.is_month_start, a.is_month_end, a.is_quarter_end, a.is_year_end)"
        ],
        MOMENTS[4:8],
    ),
    (
        ["(a < b, a <= b, a > b, a >= b)", "(a == b, a != b)", "a - b", "a + b"],
        *[[*MOMENTS[2:], *DAYS[:2], *CLOCKS[:2], *SPANS]] * 2,
    ),
    (
        [
            "(a.days, a.seconds, a.total_seconds(), bool(a), a * 3, -2 * a)",
            "(a / dt.timedelta(hours=7), a // pd.Timedelta('7h'))",
        ],
        SPANS,
    ),
    (
        ["dt.time(a, b)", "(dt.timedelta(hours=a, minutes=b), pd.Timedelta(days=a))", "dt.date(2024, a, b)"],
        [0, 9, 24, 1.5],
        [0, 30, -1],
    ),
    (["dt.datetime.combine(a, b)"], DAYS, CLOCKS),
    (["(len(a.items()), a | {'a': 0}, dict(zip(a, range(9))))"], DICTS),
    (
        [
            "(list(itertools.pairwise(a)), 2 * a, list(itertools.islice(a, 2)))",
            "x, *y, z = a\nout = x, y, z",
            "(bisect.bisect(a, 1.5), bisect.bisect_left(a, 1))",
        ],
        LISTS,
    ),
    (["list(itertools.islice(a, b, c))", *statements("a[b:c] = [7, 8]")], LISTS[:4], BOUND[:5], BOUND[:5]),
    (["(-a, abs(a))"], SPANS),
    (["(np.isnan(a), np.isinf(a), np.isfinite(a))", "np.invert(a)"], LISTS[1:6]),
    (["(np.flip(a), np.maximum.accumulate(a), np.minimum.accumulate(a, axis=0))"], [*FEW, VECTORS[7], TABLES[0]]),
    (["dataclasses.replace(a, units=2)", "dataclasses.replace(a)"], [Lot(1.0), Signal(2)]),
    (["Side(a)", "Level(a)"], ["long", "none", 2, 2.0, None]),
    (
        ["x = Shelf.of(a)\nbefore = x.first\nx[0] = 7\nout = before, x.first, x[0], len(x), bool(x), bool(Shelf())"],
        SMALL,
    ),
    (
        [*together(COMPARISONS), "(a + b, a - b, a * b, a / b)", "(-a, int(a), float(a), abs(a), operator.index(a))"],
        [*Level],
        [2, 0.5, Level.HIGH],
    ),
    (["(next(iter(a), None), 1 in a.values(), 'a' in a.keys())", "next(a.values())", "sum(['a'], '')"], DICTS),
    (
        together(
            named(
                "indicators.",
                "sma ema wma rsi rolling_max rolling_min returns rolling_sum stdev zscore bollinger",
                "a, b",
            )
            + ["indicators.macd(a, b, 9, 2)", "indicators.correlation(a, a[::-1], b)", "indicators.obv(a, a)"],
            7,
        ),
        [WALK[:40], WALK[:80:2], VECTORS[7], VECTORS[5]],
        [3, np.int64(5), 0],
    ),
    (
        together(
            named("indicators.", "atr keltner supertrend adx cci stochastic", "a + 1, a - 1, a, 4")
            + ["indicators.donchian(a, a, 3)", "indicators.mfi(a, a, a, a, 3)"],
            8,
        ),
        [WALK[:40], VECTORS[7]],
    ),
    (["indicators.sma(a, 2)"], [LISTS[3], FEW[4], TABLES[0]]),
    (
        ["(a & b, a | b, a ^ b)", "(a + b, a - b, a * b, a / b, a // b, a % b)", *together(COMPARISONS)],
        [2, True],
        [FEW[4]],
    ),
    ([*together(COMPARISONS), "(a + b, a - b, a * b, a / b)"], [2, 0.5], [*Level]),
    (
        [
            "(a[-1] == 100, a[0] < 0, a[0] <= 0, a[0] > 0, a[0] >= 0, a[0] != 0, bool(a[1]), int(a[0]), float(a[0]), a[0] + 1, a[0] - 1, a[0] * 2, a[0] / 2, abs(a[0]), -a[0], len(a))"
        ],
        [np.array([-100, 0, 100], np.int32)],
    ),
]
CASES = [(source, choices) for sources, *choices in GROUPS for source in sources]
USED = set()


@pytest.fixture(autouse=True)
def note_the_rules_used(monkeypatch):
    binds = translator._binds

    def noting(rule, *given):
        return binds(rule, *given) and not USED.add(id(rule))

    monkeypatch.setattr(translator, "_binds", noting)


@pytest.mark.parametrize(("source", "choices"), CASES, ids=[source.replace("\n", "; ")[:70] for source, _ in CASES])
def test_an_operation_gives_pythons_answer(source, choices):
    compiled, answered, reasons = compare(source, *choices)
    assert compiled >= answered / 3, reasons


# What Python itself is asked to call takes the first of these that suits it, with awkward values beside it.
SUITING = [
    *(
        [[WALK[:30], VECTORS[7], np.array([]), LOCKED]] + more
        for more in ([], [[2]], [[WALK[30:60], VECTORS[7]]], [[0.5]])
    ),
    *([[WALK[:30], VECTORS[7]]] * count + more for count in (2, 3) for more in ([], [[2, 0]])),
    [TABLES],
    [TABLES[1:2]],
    [TABLES[1:2], [WALK[:3]]],
    *([[2.5, NAN, -0.0]] * count for count in (1, 2, 3)),
    *([[5, -1, 0], *more] for more in ([], [[3]], [[3], [2]])),
    [[[1.5, 2.0, 4.0], [NAN, 1.0], []]],
    [[(WALK[:3], WALK[3:6])]],
    [["2024-01-02", "junk"]],
    [DAYS, CLOCKS],
]


def _suiting(function):
    for choices in SUITING:
        with contextlib.suppress(Exception):
            result = function(*(copy.deepcopy(each[0]) for each in choices))
            if not (isinstance(result, np.ndarray) and (result.ndim == 0 or result.dtype == object)):
                yield choices


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("function", sorted(PURE - RULES.keys(), key=repr), ids=lambda function: function.__name__)
def test_a_function_that_python_calls_gives_its_own_answer(function):
    if function in (dt.datetime, dt.datetime.strptime):
        source = "f(2024, 2, len(a) * 3 - 1)" if function is dt.datetime else "f(a, '%Y-%m-%d')"
        assert compare(source, ["2024-01-02", "far too long"], names={"f": function})[0] == 1
        return
    calls = ((f"f({', '.join('abcd'[: len(choices)])})", *choices) for choices in _suiting(function))
    assert any(compare(*call, names={"f": function})[0] for call in calls)


@pytest.mark.parametrize("family", PURE_METHODS, ids=lambda family: family.__name__)
def test_a_method_that_python_calls_gives_its_own_answer(family):
    values = {str: TEXTS, np.ndarray: [WALK[:1], VECTORS[7]], pd.Timestamp: MOMENTS[:4]}.get(family)
    values = values or [each for each in (*MOMENTS, *DAYS, *CLOCKS) if type(each) is family]
    calls = []
    for name in sorted(PURE_METHODS[family]):
        for arguments in ("", "'a'", "5", "'a', 'b'", "'1D'", "'UTC'", "None", "hour=3", "a", "0, 1"):
            with contextlib.suppress(Exception):
                if key_of(eval(f"a.{name}({arguments})", {"a": values[0]})).family is not Foreign:
                    calls.append(f"a.{name}({arguments})")
                    break
    assert len(calls) == len(PURE_METHODS[family])
    for source in together(calls, 1 if family is np.ndarray else 8):
        assert compare(source, values)[0], source


def test_every_function_of_ta_lib_equals_its_wrapper():
    talib = pytest.importorskip("talib")
    windows = [WALK[:90], LOCKED, np.r_[NAN, WALK[:89]], WALK[:180:2], np.r_[WALK[:50], NAN, WALK[:39]]]
    inputs = {"high": "b", "low": "c", "periods": "a / 20"}
    calls = []
    for name in talib.get_functions():
        parameters = inspect.signature(getattr(talib, name)).parameters.values()
        calls.append(
            f"talib.{name}({', '.join(inputs.get(each.name, 'a') for each in parameters if each.default is each.empty)})"
        )
    calls = [
        *calls[:: 1 if os.environ.get("TAPEWALK_THOROUGH") else 6],
        "talib.BBANDS(a, 5, nbdevup=1, nbdevdn=2.5, matype=1)",
    ]
    for source in together(calls, 8):
        assert compare(f"b, c = a + 1, a - 2\nout = {source}", windows, names={"talib": talib})[0] >= 3
    assert compare("talib.SMA(a, b)", [*windows, FEW[4]], [1, 5, 500, -3, 2**40, 2.5], names={"talib": talib})[0] >= 10


def test_no_rule_is_left_untested(request):
    if len([item for item in request.session.items if item.module is request.module]) < len(CASES):
        pytest.skip("needs the other tests of this file")
    # Only Python 3.12 and later lose nothing in a sum.
    # Series, the market and output need a run: test_any_python.py, test_fallback.py and the fuzzer have those.
    elsewhere = ("series", "market", "engine_calls")
    untested = {
        f"{getattr(operation, '__name__', operation)}: {body.__module__}.{body.__name__}"
        for operation, rules in RULES.items()
        for rule in rules
        for body in [getattr(rule.body, "func", rule.body)]
        if id(rule) not in USED
        and not body.__module__.endswith(elsewhere)
        and not body.__name__.startswith(("_log", "_print", "field", "_with_lost"))
    }
    assert not untested, "\n".join(sorted(untested))
