"""A track record against a benchmark over the same span."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import ticks
from tapewalk.common.validation import suggest
from tapewalk.errors import DataError, SettingError
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.annualization import Annualization, calendar_of
from tapewalk.reports.metrics.equity_curve import Track, checked_curve
from tapewalk.reports.metrics.main_figures import main_figures, returns_of
from tapewalk.reports.metrics.numeric import NEGLIGIBLE, ratio

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

BENCHMARK_FIGURES = ("benchmark_return", "benchmark_sharpe", "benchmark_max_drawdown")
RELATIVE_FIGURES = ("alpha", "beta", "correlation", "information_ratio")
_LONG_WEEKEND = pd.Timedelta(days=4)


class Benchmark(NamedTuple):
    name: str
    values: Floats
    rows: Integers | None = None  # the rows of the track that `values` belong to, if not all of them
    guard: object = None  # see `Curve`


def buy_and_hold(record: "Record") -> Benchmark:
    """Equal sums put in each asset at its first close, and never rebalanced. Until then its share is cash."""
    closes = record.candles["close"].to_numpy(np.float64)
    if closes.ndim == 1:
        return Benchmark("buy and hold", closes)
    held = pd.DataFrame(closes).dropna(axis=1, how="all").ffill()
    growth = (held / held.bfill().iloc[0]).fillna(1.0)
    return Benchmark("buy and hold, equal weights", growth.to_numpy().mean(axis=1))


def check_asset(name: str, assets: Sequence[str]) -> None:
    if name not in assets:
        raise SettingError(
            f"the benchmark {name!r} is not an asset of the run, nor a Series of prices; {suggest(name, assets)}"
        )


def named_asset(record: "Record", name: str, track: Track) -> Benchmark:
    check_asset(name, record.assets)
    closes = record.candles["close"]
    return aligned((closes[name] if record.is_portfolio else closes).rename(name), track)


def aligned(prices: "pd.Series[float]", track: Track) -> Benchmark:
    """A user's benchmark at the times that it shares with the track. Nothing is filled in."""
    times, values, guard = checked_curve(prices, "the benchmark", gaps=True)
    label = getattr(prices, "name", None)
    name = label if isinstance(label, str) and label.lower() not in ("", "close", "equity") else "the given series"
    if times.equals(track.times):
        return Benchmark(name, values, None, guard)
    if not (isinstance(times, pd.DatetimeIndex) and isinstance(track.times, pd.DatetimeIndex)):
        raise DataError("the benchmark and the equity must both be indexed by time, or have the same index")
    ours, theirs = shared_rows(track.times, times)
    if len(ours) < min(2, len(track.times)):
        if min(len(times), len(track.times)) > 1 and not same_interval(track.times, times):
            raise DataError(
                f"the benchmark has a value every {spacing(times)} and the equity every {spacing(track.times)}: "
                "resample one of them to match the other"
            )
        raise DataError(f"the benchmark ({_span(times)}) shares no candles with the equity ({_span(track.times)})")
    if len(ours) < len(track.times):
        uncovered = max(track.times[ours[0]] - track.times[0], track.times[-1] - track.times[ours[-1]])
        if uncovered > min(_LONG_WEEKEND, (track.times[-1] - track.times[0]) / 4):
            raise DataError(f"the benchmark ({_span(times)}) does not cover the equity ({_span(track.times)})")
    return Benchmark(name, values[theirs], None if len(ours) == len(track.times) else ours)


def _span(times: pd.DatetimeIndex) -> str:
    return f"{times[0]} to {times[-1]}"


def spacing(times: pd.DatetimeIndex) -> pd.Timedelta:
    """The usual time from one candle to the next."""
    steps = np.sort(np.diff(ticks(times)[:10_000]))
    return pd.Timedelta(int(steps[(len(steps) - 1) // 2]), unit=times.unit)


def same_interval(one: pd.DatetimeIndex, other: pd.DatetimeIndex) -> bool:
    return 0.8 < spacing(one) / spacing(other) < 1.25


def shared_rows(one: pd.DatetimeIndex, other: pd.DatetimeIndex) -> tuple[Integers, Integers]:
    """The rows of each at the same candles; none if their intervals differ, since their closes then do too.

    Daily and longer candles match by local date. Otherwise, times without a zone are taken as UTC.
    """
    if min(len(one), len(other)) < 2 or not same_interval(one, other):
        return np.empty(0, np.int64), np.empty(0, np.int64)
    keys: list[Any] = [ticks(times).view(f"datetime64[{times.unit}]") for times in (one, other)]
    if spacing(one) > pd.Timedelta(hours=22):
        keys = [times.tz_localize(None).to_numpy().astype("datetime64[D]") for times in (one, other)]
    places = np.minimum(np.searchsorted(keys[1], keys[0]), len(other) - 1)
    rows = np.flatnonzero(keys[1][places] == keys[0])
    return rows, places[rows]


def returns_between(track: Track, rows: Integers) -> Floats:
    """The track's returns from each of `rows` to the next."""
    growth = track.growth[rows]
    return returns_of(growth, 1.0 if rows[0] == 0 else growth[0] if growth[0] > 0 else math.inf)


def _calendar(track: Track, benchmark: Benchmark) -> Annualization:
    return track.calendar if benchmark.rows is None else calendar_of(track.times[benchmark.rows])


def benchmark_figures(track: Track, benchmark: Benchmark) -> tuple[float, ...]:
    own = main_figures(benchmark.values, benchmark.values[0], _calendar(track, benchmark), track.risk_free)
    return own["total_return"], own["sharpe"], own["max_drawdown"]


def relative_figures(track: Track, benchmark: Benchmark) -> tuple[float, ...]:
    returns = track.returns if benchmark.rows is None else returns_between(track, benchmark.rows)
    if len(returns) < 2:
        return (math.nan,) * len(RELATIVE_FIGURES)
    pair, calendar = Pair.of(returns, benchmark.values), _calendar(track, benchmark)
    hurdle, periods = calendar.per_candle(track.risk_free), calendar.periods_per_year
    beta = pair.covariance / pair.other_deviation**2 if pair.other_deviation >= NEGLIGIBLE else math.nan
    alpha = (pair.mean - hurdle - beta * (pair.other_mean - hurdle)) * periods
    information = ratio(pair.mean - pair.other_mean, pair.tracking_error) * math.sqrt(periods)
    return alpha, beta, pair.correlation, information


class Pair(NamedTuple):
    """The sample moments of two series of at least two returns."""

    mean: float
    other_mean: float
    deviation: float
    other_deviation: float
    covariance: float
    tracking_error: float

    @classmethod
    def of(cls, one: Floats, other: Floats) -> "Pair":
        """`other` is as many returns, or else the prices, one more, that they come from."""
        count = len(one)
        first = float(other[0] if len(other) == count else other[1] / other[0] - 1)
        x, y, xx, yy, xy, apart = _products(frozen(one), frozen(other), first)

        def deviation(squares: float, total: float) -> float:
            return math.sqrt(max(squares - total * total / count, 0.0) / (count - 1))

        means = float(one[0]) + x / count, first + y / count
        return cls(
            *means, deviation(xx, x), deviation(yy, y), (xy - x * y / count) / (count - 1), deviation(apart, x - y)
        )

    @property
    def correlation(self) -> float:
        if min(self.deviation, self.other_deviation) < NEGLIGIBLE:
            return math.nan
        return min(max(self.covariance / self.deviation / self.other_deviation, -1.0), 1.0)


@kernel(reorder_sums=True)
def _products(one: Floats, other: Floats, first: float) -> tuple[float, float, float, float, float, float]:
    """Sums of x, y, their products, and the squares of x - y, where each is measured from its first return."""
    xs = ys = xx = yy = xy = apart = 0.0
    are_prices = len(other) > len(one)
    for row in range(len(one)):
        y = other[row]
        if are_prices:
            y = other[row + 1] / y - 1.0 if y > 0 else 0.0
        x, y = one[row] - one[0], y - first
        xs += x
        ys += y
        xx += x * x
        yy += y * y
        xy += x * y
        apart += (x - y) * (x - y)
    return xs, ys, xx, yy, xy, apart
