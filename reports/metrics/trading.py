"""The figures that need a run's trades, fills and positions."""

import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.holdings import fills_by_asset
from tapewalk.reports.metrics.numeric import NEGLIGIBLE, mean, ratio

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

TRADE_FIGURES = (
    "trades",
    "open_trades",
    "win_rate",
    "profit_factor",
    "expectancy",
    "average_trade",
    "best_trade",
    "worst_trade",
    "holding_days",
)
EXPOSURE_FIGURES = ("exposure", "average_leverage")
COST_FIGURES = ("final_equity", "profit", "turnover", "fees", "slippage", "financing", "costs", "break_even_fee")


def account_return(record: "Record", candles: int | None = None) -> float:
    """The growth of equity over the run or its first `candles`, whatever the return basis. Deposits are no gain."""
    equity, growth, since = record.equity_values[:candles], 1.0, record.capital
    if record.broker.deposits is not None:
        deposits = record.deposits[: record.times[len(equity) - 1]]
        for row, amount in zip(record.times.get_indexer(deposits.index), deposits, strict=True):
            growth, since = (growth * (equity[row] - amount) / since, equity[row]) if row else (1.0, since + amount)
    return float(growth * equity[-1] / since - 1)


def _trade_columns(trades: Any) -> dict[str, Any]:
    days = (trades["exit_time"] - trades["entry_time"]).to_numpy() / pd.Timedelta(days=1).to_timedelta64()
    return {"days": days, **{name: np.asarray(trades[name]) for name in ("is_open", "pnl", "return")}}


def trade_figures(record: "Record") -> tuple[float, ...]:
    return _of_trades(_trade_columns(record.trade_columns()))


def _of_trades(trades: Mapping[str, Any]) -> tuple[float, ...]:
    """Of closed trades: an open one has not won or lost yet."""
    closed = ~trades["is_open"]
    count = int(np.count_nonzero(closed))
    if not count:
        return (0, len(closed), *[math.nan] * (len(TRADE_FIGURES) - 2))
    pnl, returns = trades["pnl"][closed], trades["return"][closed]
    # A trade that left at its entry price can be a rounding error away from zero, and is neither a win nor a loss.
    decided = np.where(np.abs(returns) < NEGLIGIBLE, 0.0, pnl)
    won, lost = float(np.maximum(decided, 0.0).sum()), float(np.minimum(decided, 0.0).sum())
    returns = returns[~np.isnan(returns)]  # a contract that was entered at a price of 0 has none
    return (
        count,
        len(closed) - count,
        int(np.count_nonzero(decided > 0)) / count,
        won / -lost if lost else math.nan,
        mean(pnl),
        mean(returns),
        float(np.fmax.reduce(returns, initial=np.nan)),
        float(np.fmin.reduce(returns, initial=np.nan)),
        mean(trades["days"][closed]),
    )


def figures_by_tag(record: "Record") -> pd.DataFrame:
    """A row for each tag of the trades' entries, the most profitable first. `profit` counts open trades too."""
    trades, rows = record.trades, {}
    if (trades["tag"] != "").any():
        columns = _trade_columns(trades)
        for tag, own in trades.groupby("tag", sort=False).indices.items():
            rows[tag] = (columns["pnl"][own].sum(), *_of_trades({name: each[own] for name, each in columns.items()}))
    table = pd.DataFrame([*rows.values()], pd.Index([*rows], name="tag"), ["profit", *TRADE_FIGURES])
    return table.sort_values("profit", ascending=False, kind="stable")


def exposure_figures(record: "Record") -> tuple[float, ...]:
    """As `record.exposure` gives them, without its tables of every asset at every close."""
    equity, leverage = frozen(record.equity_values), 0.0
    is_held = np.zeros(len(equity), bool)
    for asset, fills in fills_by_asset(record):
        rows, units = frozen(fills["candle"], np.int64), np.abs(fills["position"]) * asset.multiplier
        prices = asset.close if asset.offsets is None else asset.close + asset.offsets
        if asset.splits is not None:
            shares = np.cumprod(asset.splits)
            prices, units = prices * shares, units / shares[rows]
        rates = None if asset.rate is None else frozen(asset.rate)
        leverage += _add_leverage(frozen(prices), rates, rows, units, equity, is_held)
    count = len(equity) - record.first_decision
    return int(np.count_nonzero(is_held)) / count, leverage / count


@kernel
def _add_leverage(
    prices: Floats, rates: Floats | None, rows: Integers, units: Floats, equity: Floats, is_held: Any
) -> float:
    """The sum over all closes of one asset's value over equity. Marks the closes at which it is held."""
    total = price = 0.0
    for fill in range(len(rows)):
        if units[fill] > 0:
            for row in range(rows[fill], rows[fill + 1] if fill + 1 < len(rows) else len(prices)):
                price = abs(prices[row]) if prices[row] == prices[row] else price
                is_held[row] = True
                if equity[row] > 0:
                    total += units[fill] * price * (1.0 if rates is None else rates[row]) / equity[row]
    return total


def cost_figures(record: "Record", years: float) -> tuple[float, ...]:
    fees, slippage, traded = (float(amounts.sum()) for amounts in record.fill_amounts().values())
    equity, financing = record.equity_values[record.first_decision :], float(record.financing)
    deposits = 0.0 if record.broker.deposits is None else float(record.deposits.sum())
    final = float(equity[-1])
    profit = final - record.capital - deposits
    turnover = ratio(ratio(traded, mean(equity if final > 0 else np.maximum(equity, 0.0))), years)
    costs = fees + slippage + financing
    return final, profit, turnover, fees, slippage, financing, costs, ratio(profit + fees, traded)
