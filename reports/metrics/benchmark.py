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
from tapewalk.reports.metrics.annualization import Annualization, Rates, calendar_of
from tapewalk.reports.metrics.equity_curve import Track, checked_curve, excess_of
from tapewalk.reports.metrics.holdings import holding_of
from tapewalk.reports.metrics.main_figures import Pieces, main_figures, returns_of
from tapewalk.reports.metrics.numeric import NEGLIGIBLE, ratio

if TYPE_CHECKING:
    from tapewalk.engine.results import Record, UnitValues

BENCHMARK_FIGURES = ("benchmark_return", "benchmark_sharpe", "benchmark_max_drawdown")
RELATIVE_FIGURES = ("alpha", "beta", "correlation", "information_ratio")
_LONG_WEEKEND = pd.Timedelta(days=4)


class Benchmark(NamedTuple):
    name: str
    values: Floats
    cost: float  # what it was bought for: the first return is measured from this
    rows: Integers | None = None  # the rows of the track that `values` belong to, if not all of them
    guard: object = None  # see `Curve`

    @property
    def growth(self) -> Floats:
        """What 1 has become at each close."""
        growth = self.values / self.cost
        growth[0] = 1.0
        return growth


def buy_and_hold(record: "Record") -> Benchmark:
    """Equal sums put in each asset as soon as a strategy could, and never rebalanced. Until then its share is cash."""
    name = "buy and hold, equal weights" if record.is_portfolio else "buy and hold"
    return Benchmark(name, *_held(record, range(len(record.assets))))


def _held(record: "Record", columns: Sequence[int]) -> tuple[Floats, float]:
    """The value at each close of equal sums in some assets, and their cost."""
    first, total, count = record.first_decision, None, 0
    for column in columns:
        asset = record.unit_values(column)
        holding, (row, end) = holding_of(asset), _holding_span(record, column, asset)
        is_plain = asset.offsets is None and (not asset.is_contract or (asset.rate is None and asset.low.min() > 0))
        count += row < end or not np.isnan(asset.close[first:]).all()
        if row == end:
            continue
        cost = float((holding.closes if row == first else holding.opens)[row])
        is_whole = row <= first + 1 and end == len(asset.close)
        if len(columns) == 1 and is_plain and is_whole and holding.closes[first:].min() > 0:
            return holding.closes[first:], cost
        total = np.zeros(len(record.times)) if total is None else total
        stake = cost if is_plain else _notional(asset, row, first)
        _add_gains(frozen(holding.closes[:end]), row, cost, stake, total)
    values = (np.zeros(len(record.times)) if total is None else total)[first:]
    values += max(count, 1)
    if values.min() <= 0:  # it is ruined
        values[np.argmax(values <= 0) :] = values[np.argmax(values <= 0)]
    return values, float(max(count, 1))


def _holding_span(record: "Record", column: int, asset: "UnitValues") -> tuple[int, int]:
    """The row at which an order of the first decision would fill, and the row before which the asset may be held."""
    length, members = len(asset.close), record._feed.extras.members
    row = record.first_decision + (record.broker.fill != "close")
    if members is None and row < length and asset.high[row] > asset.low[row]:
        return row, length
    is_member = np.ones(length, bool) if members is None else members[column, -length:]
    may_buy = is_member & ~np.isnan(asset.close) & ~record.halts(column)
    row += int(np.append(may_buy[row:], True).argmax())
    return min(row, length), min(row + int(np.append(is_member[row:], False).argmin()), length)


def _notional(asset: "UnitValues", row: int, first: int) -> float:
    """The sum behind one unit of a contract. A price that passes through zero is no measure of it; its largest is."""
    offsets = np.zeros(len(asset.close)) if asset.offsets is None else asset.offsets
    price, prices = (asset.close if row == first else asset.open)[row] + offsets[row], (asset.close + offsets)[row:]
    if min(price, np.nanmin(prices)) <= 0:
        price = np.nanmax(np.abs(prices), initial=abs(price)) or 1.0
    return float(price * (1.0 if asset.rate is None else asset.rate[row]))


@kernel
def _add_gains(closes: Floats, first: int, cost: float, stake: float, total: Floats) -> None:
    gain = 0.0
    for row in range(first, len(total)):
        if row < len(closes) and closes[row] == closes[row]:
            gain = (closes[row] - cost) / stake
        total[row] += gain


def check_asset(name: str, assets: Sequence[str]) -> None:
    if name not in assets:
        raise SettingError(
            f"the benchmark {name!r} is not an asset of the run, nor a Series of prices; {suggest(name, assets)}"
        )


def named_asset(record: "Record", name: str, track: Track) -> Benchmark:
    check_asset(name, record.assets)
    column = record.assets.index(name)
    values, cost = _held(record, [column])
    has_candle = ~np.isnan(record.unit_values(column).close[record.first_decision :])
    if has_candle.all():
        return Benchmark(name, values, cost)
    return aligned(pd.Series(values, track.times, name=name)[has_candle], track)._replace(cost=cost)


def aligned(prices: "pd.Series[float]", track: Track) -> Benchmark:
    """A user's benchmark at the times that it shares with the track. Nothing is filled in."""
    times, values, guard = checked_curve(prices, "the benchmark", gaps=True)
    label = getattr(prices, "name", None)
    name = label if isinstance(label, str) and label.lower() not in ("", "close", "equity") else "the given series"
    if times.equals(track.times):
        return Benchmark(name, values, float(values[0]), None, guard)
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
    return Benchmark(name, values[theirs], float(values[theirs[0]]), None if len(ours) == len(track.times) else ours)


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


def _rates(track: Track, benchmark: Benchmark) -> tuple[Annualization, Rates]:
    if benchmark.rows is None:
        return track.calendar, track.risk_free
    return calendar_of(track.times[benchmark.rows]), track.rates(benchmark.rows[:-1])


def benchmark_figures(track: Track, benchmark: Benchmark) -> tuple[float, ...]:
    own = main_figures(benchmark.values, benchmark.cost, *_rates(track, benchmark))
    return own["total_return"], own["sharpe"], own["max_drawdown"]


def relative_figures(track: Track, benchmark: Benchmark) -> tuple[float, ...]:
    returns = track.pieces if benchmark.rows is None else Pieces(returns_between(track, benchmark.rows))
    if returns.size < 2:
        return (math.nan,) * len(RELATIVE_FIGURES)
    calendar, rates = _rates(track, benchmark)
    returns, hurdle = excess_of(returns, calendar, rates)
    pair = Pair.of(returns, excess_of(Pieces(benchmark.values, benchmark.cost), calendar, rates)[0])
    periods = calendar.periods_per_year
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
    def of(cls, one: Pieces, other: Pieces) -> "Pair":
        count, firsts, sums = one.size, None, np.zeros(6)
        for ours, theirs in zip(one, other, strict=True):
            firsts = firsts or (float(ours[0]), float(theirs[0]))
            sums += _products(ours, theirs, *firsts)
        (x, y, xx, yy, xy, apart), (first, other_first) = sums.tolist(), firsts or (math.nan, math.nan)

        def deviation(squares: float, total: float) -> float:
            return math.sqrt(max(squares - total * total / count, 0.0) / (count - 1))

        means = first + x / count, other_first + y / count
        return cls(
            *means, deviation(xx, x), deviation(yy, y), (xy - x * y / count) / (count - 1), deviation(apart, x - y)
        )

    @property
    def correlation(self) -> float:
        if min(self.deviation, self.other_deviation) < NEGLIGIBLE:
            return math.nan
        return min(max(self.covariance / self.deviation / self.other_deviation, -1.0), 1.0)


@kernel(reorder_sums=True)
def _products(
    one: Floats, other: Floats, first: float, other_first: float
) -> tuple[float, float, float, float, float, float]:
    """Sums of x, y, their products, and the squares of x - y, where each is measured from its first return."""
    xs = ys = xx = yy = xy = apart = 0.0
    for row in range(len(one)):
        x, y = one[row] - first, other[row] - other_first
        xs += x
        ys += y
        xx += x * x
        yy += y * y
        xy += x * y
        apart += (x - y) * (x - y)
    return xs, ys, xx, yy, xy, apart
