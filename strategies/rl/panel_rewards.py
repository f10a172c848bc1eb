"""What a portfolio's weights earn from one decision to the next, after the engine's costs."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import DAYS_A_YEAR, per_day, ticks
from tapewalk.data.adjustments import Adjustments
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import Feed, FeedExtras
from tapewalk.engine.inputs.cash_flows import funding_schedules
from tapewalk.engine.inputs.trade_costs import trade_costs
from tapewalk.jit.kernels import kernel
from tapewalk.strategies.rl.panel import Panel, grown_shares, reinvested
from tapewalk.strategies.rl.rewards import RewardCosts, find_holes

_USUAL_TRADE = 0.25  # of a whole position: the size at which costs that are not proportional are taken


class WeightPayoffs(NamedTuple):
    """By decision and asset, for each share of equity. The last step, which has no outcome yet, is left out."""

    move: Floats  # the price's return from this decision's fill to the next one's
    long: Floats  # lost by holding until then: funding
    short: Floats  # likewise for a short, with the cost of borrowing
    buy: Floats  # lost by buying: fees, slippage and spread
    sell: Floats


def weight_payoffs(
    candles: pd.DataFrame,
    rows: Integers,
    panel: Panel,
    sizes: Floats,
    broker: Broker,
    costs: RewardCosts,
    offsets: Floats | None = None,
) -> WeightPayoffs:
    """`panel` has a step for each of the `rows` of `candles`, and `sizes` are its whole positions.

    `offsets` take back-adjusted prices to the real ones, on which costs are charged.
    """
    adjustments = None if offsets is None else Adjustments(contract_offsets=frozen(offsets))
    feed, names = Feed(candles, extras=FeedExtras(adjustments)), panel.names
    fills, quotes = _fills(reinvested(candles), rows, panel, broker.fill == "close")
    holes = find_holes(panel.candles.index)
    holes = holes | np.append(holes[1:], False)  # an order from before a hole fills after it
    counts = np.isfinite(quotes[1:] / quotes[:-1]) & ~holes[:, None]
    price = np.where(counts, quotes[:-1], 1.0)

    money = _USUAL_TRADE * broker.cash * np.where(sizes[:-1] > 0, sizes[:-1], 1 / len(names))
    units = money / (price * [own or 1.0 for own in broker.by_asset("multiplier", names)])
    if (shares := grown_shares(candles)) is not None:
        units *= np.take_along_axis(shares, fills[:-1], axis=0)
    buy, sell = (cost / money for cost in trade_costs(feed, costs.broker, fills[:-1], units))

    times = pd.DatetimeIndex(candles.index[rows])
    years = np.diff(ticks(times))[:, None] / per_day(times) / DAYS_A_YEAR
    borrow = years * np.where(panel.contracts, 0.0, broker.by_asset("borrow_rate", names))
    funding = _funding(broker, feed, times) * abs(price - panel.shift) / price
    tables = quotes[1:] / price - 1, funding, borrow - funding, buy, sell
    return WeightPayoffs(*(np.where(counts, table, 0.0) for table in tables))


def _fills(candles: pd.DataFrame, rows: Integers, panel: Panel, at_close: bool) -> tuple[Integers, Floats]:
    """By decision and asset, the row and the price of its fill. An asset that trades no more keeps its last close."""
    decided = np.repeat(rows[:, None], len(panel.names), axis=1)
    if at_close:
        return decided, panel.price
    opens, last = candles["open"].to_numpy(float).reshape(-1, len(panel.names)), len(candles) - 1
    own_rows = np.where(np.isnan(opens), last, np.arange(len(opens))[:, None])
    fills = np.minimum.accumulate(own_rows[::-1])[::-1][np.minimum(rows + 1, last)]
    quotes = np.take_along_axis(opens, fills, axis=0) + panel.shift
    stays_listed = panel.listed & np.take_along_axis(panel.listed, rows.searchsorted(fills) - 1, axis=0)
    return fills, np.where(stays_listed & (fills > decided) & ~np.isnan(quotes), quotes, panel.price)


def _funding(broker: Broker, feed: Feed, times: pd.DatetimeIndex) -> Floats:
    """The sum of each asset's rates from each close to the next. One due at a close is paid on the old position."""
    sums, closes = np.zeros((len(times), len(feed.names))), ticks((times + feed.interval).as_unit("ns"))
    if broker.funding is not None:
        for name, (due, rates) in funding_schedules(broker.funding, feed, 0).items():
            sums[:, feed.names.index(name)] = np.append(0, rates.cumsum())[due.searchsorted(closes, "right")]
    return np.diff(sums, axis=0)


@kernel(heavy=True)
def _earn(weights: Floats, pay: Floats, returns: Floats, own: Floats, carried: Floats) -> None:
    for episode in range(weights.shape[0]):
        for step in range(1, weights.shape[1]):
            before, now, last_move = weights[episode, step - 1], weights[episode, step], pay[episode, step - 1, 0]
            terms, equity, total = pay[episode, step], 1.0, 0.0
            for asset in range(len(now)):
                equity += before[asset] * last_move[asset]
            dilution = 1 / max(equity, 0.1)
            for asset in range(len(now)):
                move, long, short = terms[0, asset], terms[1, asset], terms[2, asset]
                buy, sell = terms[3, asset], terms[4, asset]
                drift = (1 + last_move[asset]) * dilution
                trade = now[asset] - before[asset] * drift
                gain, cost = move - (long if now[asset] > 0 else -short), buy if trade > 0 else -sell
                total += now[asset] * gain - trade * cost
                own[episode, step - 1, asset], carried[episode, step - 1, asset] = gain - cost, cost * drift
            returns[episode, step - 1] = total


def portfolio_returns(weights: Any, pay: Any) -> tuple[Any, Any, Any]:
    """The returns of `weights`, which are by episode, step and asset; an episode's first step has none.

    `pay` is a `WeightPayoffs` stacked along its last axis but one. After the returns come their slopes in their own
    step's weights, and in those of the step before; leaving out the effect through equity, which is of second order.
    """
    own, carried = np.empty((2, *weights[:, 1:].shape), weights.dtype)
    returns = np.empty(own.shape[:2], weights.dtype)
    _earn(weights, pay, returns, own, carried)
    return returns, own, carried
