"""What a run's timing and selection added to merely holding the same assets at the same exposure.

The holder's exposure to an asset is the run's average so far, plus an even share of whatever the run has held beyond
that. So the two hold the same in total, and a market's drift favours neither. The average of the whole run would not
do: it knows where prices went, and so makes any rule that buys dips look skilful on a random walk.

Exposure from close to open and from open to close is matched apart, as shares earn more overnight than by day.
"""

import math
from collections.abc import Collection, Iterable, Iterator
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tapewalk.arrays import Floats, frozen
from tapewalk.engine.core.codes import NEVER
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.holdings import Dealings, dealings_in_pieces, fills_by_asset, return_bases
from tapewalk.reports.metrics.numeric import NEGLIGIBLE

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

CONVINCING_T = 1.96  # luck passes it once in 40
_MOST_PERIODS = 4096  # in a longer run, consecutive candles are summed
_SAME = 0.03  # a run that strays from holding by less than this share of its own swings is holding
_RECENT = 20  # candles that tell the usual size of a move
_OWN, _BY_WEIGHT, _BY_UNITS = range(3)
_Holder = tuple[float, float]  # the run's average exposure so far, and what is added to it to catch up
# The candles seen, the position, the last close; the holders of units and of a weight over gaps, and over bodies.
_Progress = tuple[float, float, float, _Holder, _Holder, _Holder, _Holder]
_NOTHING_YET: _Progress = (0.0, 0.0, 0.0, (0.0, 0.0), (0.0, 0.0), (0.0, 0.0), (0.0, 0.0))


class Edge(NamedTuple):
    """Returns are means a year, not compounded, after fees and slippage, and without interest or funding."""

    t: float  # the t-statistic of `added`; 0 for a run that merely holds
    added: float  # by timing and selection
    market: float  # what holding made
    is_holding: bool
    first_fill: int  # the row after which the two are compared
    market_path: Floats  # the holder's returns, summed over equal periods


def edge_of(record: "Record", periods_per_year: float) -> Edge:
    assets = (dealings_in_pieces(record, asset, fills) for asset, fills in fills_by_asset(record))
    return _edge(assets, int(record.fill_rows[0]) if record.fill_count else 0, return_bases(record), periods_per_year)


def measure_edge(assets: Collection[Dealings], bases: Floats, periods_per_year: float) -> Edge:
    """Of other fills than a run's own."""
    first = min((int(asset.rows[0]) for asset in assets if len(asset.rows)), default=0)
    return _edge((iter([asset]) for asset in assets), first, bases, periods_per_year)


def _edge(assets: Iterable[Iterator[Dealings]], first: int, bases: Floats, periods_per_year: float) -> Edge:
    """Holding is keeping either a share of equity or a number of units: whichever the run follows more closely."""
    sums, bases = np.zeros((3, min(max(len(bases) - 1, 1), _MOST_PERIODS))), frozen(bases)
    for pieces in assets:
        asset, row, progress = next(pieces), first, _NOTHING_YET
        counts = _count_closes(asset.closes[first:])
        for following in pieces:
            end = int(following.rows[0])
            used, progress = _add_returns(asset, bases, (row, end), counts, progress, sums)
            asset, row = asset.continued(used, following), end
        _add_returns(asset, bases, (row, len(bases)), counts, progress, sums)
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
def _count_closes(closes: Floats) -> tuple[int, int]:
    """How many there are, and how many of those are 0 or less."""
    count = signed = 0
    for row in range(len(closes)):
        count += closes[row] == closes[row]
        signed += closes[row] <= 0
    return count, signed


@kernel
def _add_returns(
    asset: Dealings, bases: Floats, span: tuple[int, int], counts: tuple[int, int], progress: _Progress, sums: Floats
) -> tuple[int, _Progress]:
    """Add to `sums` what the run made on one asset over a span of rows, and what either holder did.

    Its first candle only sets the holders up. Returns how many fills were used, and the progress to go on from.
    """
    opens, closes, rows, positions, quotes, costs, at_open = asset
    seen, position, last, gap_units, gap_weight, body_units, body_weight = progress
    left, has_weights, periods = counts[0] - 1.0, counts[1] == 0, sums.shape[1] / max(len(closes) - 1, 1)
    fill, due = 0, rows[0] if len(rows) else NEVER
    for row in range(span[0], span[1]):
        now = np.uint64(row)  # unsigned, which saves Numba's check for a negative index
        open_, close, base = opens[now], closes[now], bases[np.uint64(max(row - 1, 0))]
        if math.isnan(close) or not base > 0:
            continue
        gap, body, over_gap, over_body = open_ - last, close - open_, position, position
        profit, inside = position * (close - last), 0.0
        while due <= row:
            gain = (positions[fill] - position) * (close - quotes[fill])
            if at_open[fill]:
                over_body = positions[fill]
            else:
                inside += gain
            profit, position, fill = profit + gain - costs[fill], positions[fill], fill + 1
            due = rows[fill] if fill < len(rows) else NEVER
        if seen == 0:
            gap_units = body_units = (position, 0.0)
            gap_weight = body_weight = (position * close / (bases[now] if bases[now] > 0 else base), 0.0)
        else:
            if inside != 0 and body != 0:  # what was held for part of the candle counts by its share in the move
                over_body += inside * body / _usual_square(opens, closes, row)
            period, per_base = np.uint64(int((row - 1) * periods)), 1 / base
            by_units = (_held(gap_units) * gap + _held(body_units) * body) * per_base
            by_weight = (_held(gap_weight) * gap + _held(body_weight) * body) / last if has_weights else by_units
            sums[_OWN, period] += profit * per_base
            sums[_BY_UNITS, period] += by_units
            sums[_BY_WEIGHT, period] += by_weight
            shares, weight = (1 / (seen + 1), 1 / (left - seen if left - seen > 1 else 1.0)), last * per_base
            gap_units, body_units = _follow(gap_units, over_gap, shares), _follow(body_units, over_body, shares)
            gap_weight = _follow(gap_weight, over_gap * weight, shares)
            body_weight = _follow(body_weight, over_body * weight, shares)
        seen, last = seen + 1, close
    return fill, (seen, position, last, gap_units, gap_weight, body_units, body_weight)


@routine(inline=True)
def _held(holder: _Holder) -> float:
    return holder[0] + holder[1]


@routine(inline=True)
def _follow(holder: _Holder, exposure: float, shares: tuple[float, float]) -> _Holder:
    """Take in one more exposure of the run. `shares` are 1 over the candles so far, and over those to come."""
    beyond = exposure - holder[0]
    return holder[0] + beyond * shares[0], holder[1] + beyond * shares[1]


@routine(inline=True)
def _usual_square(opens: Floats, closes: Floats, row: int) -> float:
    """The mean square of the moves from open to close, in this candle and a few before it."""
    squares, count = 0.0, 0
    for recent in range(max(row - _RECENT, 0), row + 1):
        body = closes[recent] - opens[recent]
        if not math.isnan(body):
            squares, count = squares + body * body, count + 1
    return squares / count
