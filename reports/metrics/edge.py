"""What a run's timing and selection added to merely holding the same assets at the same exposure.

The holder's exposure to an asset is the run's average so far, plus an even share of whatever the run has held beyond
that. So the two hold the same in total, and a market's drift favours neither. The average of the whole run would not
do: it knows where prices went, and so makes any rule that buys dips look skilful on a random walk.

Exposure from close to open and from open to close is matched apart, as shares earn more overnight than by day.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats, frozen
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.holdings import Dealings
from tapewalk.reports.metrics.numeric import NEGLIGIBLE

CONVINCING_T = 1.96  # luck passes it once in 40
_MOST_PERIODS = 4096  # in a longer run, consecutive candles are summed
_SAME = 0.03  # a run that strays from holding by less than this share of its own swings is holding
_RECENT = 20  # candles that tell the usual size of a move
_OWN, _BY_WEIGHT, _BY_UNITS = range(3)
_Holder = tuple[float, float]  # the run's average exposure so far, and what is added to it to catch up


class Edge(NamedTuple):
    """Returns are means a year, not compounded, after fees and slippage, and without interest or funding."""

    t: float  # the t-statistic of `added`; 0 for a run that merely holds
    added: float  # by timing and selection
    market: float  # what holding made
    is_holding: bool
    first_fill: int  # the row after which the two are compared
    market_path: Floats  # the holder's returns, summed over equal periods


def measure_edge(assets: Collection[Dealings], bases: Floats, periods_per_year: float) -> Edge:
    """Holding is keeping either a share of equity or a number of units: whichever the run follows more closely."""
    sums = np.zeros((3, min(max(len(bases) - 1, 1), _MOST_PERIODS)))
    first = min((int(asset.rows[0]) for asset in assets if len(asset.rows)), default=0)
    for asset in assets:
        _add_returns(asset._replace(opens=frozen(asset.opens), closes=frozen(asset.closes)), frozen(bases), first, sums)
    begin = min(first * sums.shape[1] // max(len(bases) - 1, 1), sums.shape[1] - 1)
    own = sums[_OWN]
    market = min(sums[_BY_WEIGHT], sums[_BY_UNITS], key=lambda held: float((own - held).var()))
    added = (own - market)[begin:]
    is_holding = bool(added.std() <= max(_SAME * own[begin:].std(), NEGLIGIBLE))
    score = 0.0 if is_holding else t_statistic(added)
    per_year = periods_per_year / max(len(bases) - 1 - first, 1)
    return Edge(score, float(added.sum()) * per_year, float(market.sum()) * per_year, is_holding, first, market)


def t_statistic(values: Floats) -> float:
    """Of the mean, by the most doubtful of three errors: plain, allowing for runs (Newey and West), and for skew."""
    count, centred = len(values), values - values.mean()
    variance, lags = float(centred @ centred) / (count - 1), round(count ** (1 / 3))
    spans = np.convolve(centred, np.ones(lags + 1))
    with_runs = float(spans @ spans) / (lags + 1) / (count - 1)
    with_skew = variance - float(np.mean(centred**3) * values.mean()) / variance
    return float(values.mean()) * math.sqrt(count / max(variance, with_runs, with_skew))


@kernel
def _add_returns(asset: Dealings, bases: Floats, first: int, sums: Floats) -> None:
    """Add to `sums` what the run made on one asset, and what either holder did, after its first candle from `first`."""
    opens, closes, rows, positions, quotes, costs, at_open = asset
    size, left, has_weights = len(closes), -1, True
    for row in range(first, size):
        left += not math.isnan(closes[row])
        has_weights &= not closes[row] <= 0
    periods = sums.shape[1] / max(size - 1, 1)
    fill = seen = 0
    position = last = 0.0
    gap_units = gap_weight = body_units = body_weight = (0.0, 0.0)
    for row in range(first, size):
        close, base = closes[row], bases[max(row - 1, 0)]
        if math.isnan(close) or not base > 0:
            continue
        gap, body, over_gap, over_body = opens[row] - last, close - opens[row], position, position
        profit, inside = position * (close - last), 0.0
        while fill < len(rows) and rows[fill] <= row:
            gain = (positions[fill] - position) * (close - quotes[fill])
            if at_open[fill]:
                over_body = positions[fill]
            else:
                inside += gain
            profit, position, fill = profit + gain - costs[fill], positions[fill], fill + 1
        if seen == 0:
            gap_units = body_units = (position, 0.0)
            gap_weight = body_weight = (position * close / (bases[row] if bases[row] > 0 else base), 0.0)
        else:
            if inside != 0 and body != 0:  # what was held for part of the candle counts by its share in the move
                over_body += inside * body / _usual_square(opens, closes, row)
            period, per_base = int((row - 1) * periods), 1 / base
            by_units = (_held(gap_units) * gap + _held(body_units) * body) * per_base
            by_weight = (_held(gap_weight) * gap + _held(body_weight) * body) / last if has_weights else by_units
            sums[_OWN, period] += profit * per_base
            sums[_BY_UNITS, period] += by_units
            sums[_BY_WEIGHT, period] += by_weight
            shares, weight = (1 / (seen + 1), 1 / max(left - seen, 1)), last * per_base
            gap_units, body_units = _follow(gap_units, over_gap, shares), _follow(body_units, over_body, shares)
            gap_weight = _follow(gap_weight, over_gap * weight, shares)
            body_weight = _follow(body_weight, over_body * weight, shares)
        seen, last = seen + 1, close


@routine(inline=True)
def _held(holder: _Holder) -> float:
    return holder[0] + holder[1]


@routine(inline=True)
def _follow(holder: _Holder, exposure: float, shares: tuple[float, float]) -> _Holder:
    """Take in one more exposure of the run. `shares` are 1 over the candles so far, and over those to come."""
    beyond = exposure - holder[0]
    return holder[0] + beyond * shares[0], holder[1] + beyond * shares[1]


@routine
def _usual_square(opens: Floats, closes: Floats, row: int) -> float:
    """The mean square of the moves from open to close, in this candle and a few before it."""
    squares, count = 0.0, 0
    for recent in range(max(row - _RECENT, 0), row + 1):
        body = closes[recent] - opens[recent]
        if not math.isnan(body):
            squares, count = squares + body * body, count + 1
    return squares / count
