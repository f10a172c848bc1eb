"""The figures that need a run's trades, fills and positions."""

import math
from typing import TYPE_CHECKING

import numpy as np
import pandas as pd

from tapewalk.reports.metrics.numeric import mean, ratio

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


def trade_figures(record: "Record") -> tuple[float, ...]:
    """Of closed trades: an open one has not won or lost yet."""
    trades = record.trades
    closed = ~trades["is_open"].to_numpy(bool)
    count = int(closed.sum())
    if not count:
        return (0, len(trades), *[math.nan] * (len(TRADE_FIGURES) - 2))
    pnl, returns = trades["pnl"].to_numpy()[closed], trades["return"].to_numpy()[closed]
    # A trade that left at its entry price can be a rounding error away from zero, and is neither a win nor a loss.
    decided = np.abs(returns) >= 1e-12
    won, lost = pnl[decided & (pnl > 0)], pnl[decided & (pnl < 0)]
    held = (trades["exit_time"] - trades["entry_time"]).to_numpy()[closed] / pd.Timedelta(days=1).to_timedelta64()
    return (
        count,
        len(trades) - count,
        len(won) / count,
        float(won.sum() / -lost.sum()) if len(lost) else math.nan,
        mean(pnl),
        mean(returns),
        float(returns.max()),
        float(returns.min()),
        mean(held),
    )


def exposure_figures(record: "Record") -> tuple[float, ...]:
    gross, equity = (values[record.first_decision :] for values in (record.exposure.to_numpy(), record.equity_values))
    leverage = np.divide(gross, equity, out=np.zeros(len(gross)), where=equity > 0)
    return int(np.count_nonzero(gross)) / len(gross), mean(leverage)


def cost_figures(record: "Record", years: float) -> tuple[float, ...]:
    fees, slippage, traded = (float(record.fills[name].to_numpy().sum()) for name in ("fee", "slippage", "value"))
    final, financing = float(record.equity_values[-1]), float(record.financing)
    profit = final - record.capital - float(record.deposits.sum())
    turnover = ratio(ratio(traded, mean(np.maximum(record.equity_values[record.first_decision :], 0.0))), years)
    costs = fees + slippage + financing
    return final, profit, turnover, fees, slippage, financing, costs, ratio(profit + fees, traded)
