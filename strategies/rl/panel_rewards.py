"""What a portfolio's weights earn from one decision to the next, after the engine's costs."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import DAYS_A_YEAR, per_day, ticks
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import Feed
from tapewalk.engine.inputs.cash_flows import funding_schedules
from tapewalk.engine.inputs.trade_costs import trade_costs
from tapewalk.strategies.rl.panel import Panel
from tapewalk.strategies.rl.rewards import RewardCosts, find_holes

_USUAL_TRADE = 0.25  # of a whole position: the size at which costs that are not proportional are taken


class WeightPayoffs(NamedTuple):
    """By decision and asset, for each share of equity. The last step, which has no outcome yet, is left out."""

    move: Floats  # the price's return up to the next decision
    long: Floats  # lost by holding until then: funding
    short: Floats  # likewise for a short, with the cost of borrowing
    buy: Floats  # lost by buying: its costs, and the part of the move that came before its fill
    sell: Floats


def weight_payoffs(
    candles: pd.DataFrame, rows: Integers, panel: Panel, sizes: Floats, broker: Broker, costs: RewardCosts
) -> WeightPayoffs:
    """`panel` has a step for each of the `rows` of `candles`, and `sizes` are its whole positions."""
    feed, names, price = Feed(candles), panel.names, panel.price[:-1]
    close, opens = (candles[field].to_numpy(float).reshape(-1, len(names)) for field in ("close", "open"))
    counts = np.isfinite(panel.price[1:] / price) & ~find_holes(panel.candles.index)[:, None]
    price = np.where(counts, price, 1.0)

    if broker.fill == "close":
        fills, gap = np.repeat(rows[:-1, None], len(names), axis=1), np.zeros(price.shape)
    else:
        own_rows = np.where(np.isnan(close), len(close) - 1, np.arange(len(close))[:, None])
        fills = np.minimum.accumulate(own_rows[::-1])[::-1][np.minimum(rows[:-1] + 1, len(close) - 1)]
        gap = np.nan_to_num((np.take_along_axis(opens, fills, axis=0) + panel.shift) / price - 1)
        gap[fills > rows[1:, None]] = 0  # no fill before the next decision, and no move

    money = _USUAL_TRADE * broker.cash * np.where(sizes[:-1] > 0, sizes[:-1], 1 / len(names))
    units = money / (price * [own or 1.0 for own in broker.by_asset("multiplier", names)])
    buy, sell = (cost / money for cost in trade_costs(feed, costs.broker, fills, units))

    times = pd.DatetimeIndex(candles.index[rows])
    years = np.diff(ticks(times))[:, None] / per_day(times) / DAYS_A_YEAR
    borrow = years * np.where(panel.contracts, 0.0, broker.by_asset("borrow_rate", names))
    funding = _funding(broker, feed, times) * abs(price - panel.shift) / price
    tables = panel.price[1:] / price - 1, funding, borrow - funding, buy + gap, sell - gap
    return WeightPayoffs(*(np.where(counts, table, 0.0) for table in tables))


def _funding(broker: Broker, feed: Feed, times: pd.DatetimeIndex) -> Floats:
    """The sum of each asset's rates from each close to the next. One due at a close is paid on the old position."""
    sums, closes = np.zeros((len(times), len(feed.names))), ticks((times + feed.interval).as_unit("ns"))
    if broker.funding is not None:
        for name, (due, rates) in funding_schedules(broker.funding, feed, 0).items():
            sums[:, feed.names.index(name)] = np.append(0, rates.cumsum())[due.searchsorted(closes, "right")]
    return np.diff(sums, axis=0)


def portfolio_returns(weights: Floats, pay: WeightPayoffs) -> tuple[Floats, Floats]:
    """The return of each step but the first, and its trades as shares of equity. The last axes are step and asset."""
    grown = weights * (1 + pay.move)
    equity = 1 + np.einsum("...a,...a->...", weights, pay.move)[..., None]
    trades = weights[..., 1:, :] - (grown / np.maximum(equity, 0.1))[..., :-1, :]
    held, (move, long, short, buy, sell) = weights[..., 1:, :], (table[..., 1:, :] for table in pay)
    earned = held * (move - np.where(held > 0, long, -short)) - trades * np.where(trades > 0, buy, -sell)
    return earned.sum(axis=-1), trades
