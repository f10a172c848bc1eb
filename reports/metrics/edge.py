"""What a run's timing and selection added to merely holding the same assets at the same exposure.

The holder's exposure to an asset is the run's average so far, plus an even share of whatever the run has held beyond
that. So the two hold the same in total, and a market's drift favours neither. The average of the whole run would not
do: it knows where prices went, and so makes any rule that buys dips look skilful on a random walk.
"""

import math
from collections.abc import Collection
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.holdings import Dealings
from tapewalk.reports.metrics.numeric import NEGLIGIBLE

CONVINCING_T = 1.96  # luck passes it once in 40
_MOST_PERIODS = 8192  # in a longer run, consecutive candles are summed
_SAME = 0.02  # a run that strays from holding by less than this share of its own swings is holding
_RECENT = 20  # candles that tell the usual size of a move
_OWN, _BY_WEIGHT, _BY_UNITS = range(3)


class Edge(NamedTuple):
    """Returns are means a year, not compounded, after fees and slippage, and without interest or funding."""

    t: float  # the t-statistic of `added`; 0 for a run that merely holds
    added: float  # by timing and selection
    market: float  # what holding made
    is_holding: bool
    market_path: Floats  # the holder's returns, summed over equal periods


def measure_edge(assets: Collection[Dealings], bases: Floats, years: float) -> Edge:
    """Holding is keeping either a share of equity or a number of units: whichever the run follows more closely."""
    sums = np.zeros((3, min(max(len(bases) - 1, 1), _MOST_PERIODS)))
    first = min((int(asset.rows[0]) for asset in assets if len(asset.rows)), default=0)
    for asset in assets:
        _add_returns(
            frozen(asset.closes), frozen(bases), asset.rows, asset.positions, asset.quotes, asset.costs, first, sums
        )
    begin = min(first * sums.shape[1] // max(len(bases) - 1, 1), sums.shape[1] - 1)
    own = sums[_OWN]
    market = min(sums[_BY_WEIGHT], sums[_BY_UNITS], key=lambda held: float((own - held).var()))
    added = (own - market)[begin:]
    is_holding = bool(added.std() <= max(_SAME * own[begin:].std(), NEGLIGIBLE))
    score = 0.0 if is_holding else t_statistic(added)
    per_year = 1 / years if years > 0 else math.nan
    return Edge(score, float(added.sum()) * per_year, float(market.sum()) * per_year, is_holding, market)


def t_statistic(values: Floats) -> float:
    """Of the mean, by the most doubtful of three errors: plain, allowing for runs (Newey and West), and for skew."""
    count, centred = len(values), values - values.mean()
    variance, lags = float(centred @ centred) / (count - 1), round(count ** (1 / 3))
    spans = np.convolve(centred, np.ones(lags + 1))
    with_runs = float(spans @ spans) / (lags + 1) / (count - 1)
    with_skew = variance - float(np.mean(centred**3) * values.mean()) / variance
    return float(values.mean()) * math.sqrt(count / max(variance, with_runs, with_skew))


@kernel
def _add_returns(
    closes: Floats,
    bases: Floats,
    rows: Integers,
    positions: Floats,
    quotes: Floats,
    costs: Floats,
    first: int,
    sums: Floats,
) -> None:
    """Add to `sums` what the run made on one asset, and what either holder did, after its first candle from `first`."""
    size, left, has_weights = len(closes), -1, True
    for row in range(first, size):
        left += not math.isnan(closes[row])
        has_weights &= not closes[row] <= 0
    periods = sums.shape[1] / max(size - 1, 1)
    fill = seen = 0
    position = last = mean_units = mean_weight = owed_units = owed_weight = 0.0
    for row in range(first, size):
        close, base = closes[row], bases[max(row - 1, 0)]
        if math.isnan(close) or not base > 0:
            continue
        move, units = close - last, position
        profit, traded = position * move, 0.0
        while fill < len(rows) and rows[fill] <= row:
            traded += (positions[fill] - position) * (close - quotes[fill])
            profit, position, fill = profit - costs[fill], positions[fill], fill + 1
        if seen == 0:
            mean_units, mean_weight = position, position * close / (bases[row] if bases[row] > 0 else base)
        else:
            if traded != 0:  # what was held for part of the candle counts by its share in the candle's move
                squares, moves = move * move, 1
                for earlier in range(max(row - _RECENT, 1), row):
                    step = closes[earlier] - closes[earlier - 1]
                    if not math.isnan(step):
                        squares, moves = squares + step * step, moves + 1
                units += traded * move * moves / squares if squares > 0 else 0.0
            period, per_base = int((row - 1) * periods), 1 / base
            by_units = (mean_units + owed_units) * move * per_base
            sums[_OWN, period] += (profit + traded) * per_base
            sums[_BY_UNITS, period] += by_units
            sums[_BY_WEIGHT, period] += (mean_weight + owed_weight) * move / last if has_weights else by_units
            more_units, more_weight = units - mean_units, units * last * per_base - mean_weight
            past, future = 1 / (seen + 1), 1 / max(left - seen, 1)
            mean_units, owed_units = mean_units + more_units * past, owed_units + more_units * future
            mean_weight, owed_weight = mean_weight + more_weight * past, owed_weight + more_weight * future
        seen, last = seen + 1, close
