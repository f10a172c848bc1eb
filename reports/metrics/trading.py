"""The figures that need a run's trades, fills and positions."""

import math
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.engine.tables.logs import pieces
from tapewalk.engine.tables.trades import trade_returns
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
_TOTALS: Any = np.dtype(
    [(name, np.int64) for name in ("first_fill", "open", "closed", "wins", "with_return")]
    + [(name, float) for name in ("profit", "won", "lost", "pnl", "days", "returns", "best", "worst")]
)
_MERGERS: dict[str, np.ufunc] = {"best": np.maximum, "worst": np.minimum}


def account_return(record: "Record", candles: int | None = None) -> float:
    """The growth of equity over the run or its first `candles`, whatever the return basis. Deposits are no gain."""
    if record.broker.deposits is None:
        return float(record.equity_values[:candles][-1] / record.capital - 1)
    return float(np.prod(1 + record.account_returns[: len(record.times[:candles]) - 1]) - 1)


class TradeTotals:
    """Sums over the trades of each tag, from which every figure of trades follows."""

    def __init__(self, record: "Record") -> None:
        log = record._log
        self._texts, self._totals = log.texts, np.zeros(len(log.texts), _TOTALS)
        self._totals["first_fill"], self._totals["best"], self._totals["worst"] = record.fill_count, -np.inf, np.inf
        for trades in record.trade_pieces():
            first = trades["first_fill"]
            tags, days = log.tags[first].astype(np.int64), record.days_between(first, trades["last_fill"])
            _add_trades(trades, tags, trade_returns(trades), days, self._totals)

    def figures(self) -> tuple[float, ...]:
        every = {name: _MERGERS.get(name, np.add).reduce(self._totals[name], keepdims=True) for name in _TOTALS.fields}
        return tuple(values.item() for values in _trade_figures(every))

    def by_tag(self) -> pd.DataFrame:
        """A row for each tag of the trades' entries, the most profitable first. `profit` counts open trades too."""
        tags = np.flatnonzero(self._totals["closed"] + self._totals["open"])
        tags = tags[np.argsort(self._totals["first_fill"][tags])]
        if not any(self._texts[tag] for tag in tags):
            return pd.DataFrame([], pd.Index([], name="tag"), ["profit", *TRADE_FIGURES])
        totals = self._totals[tags]
        columns = {"profit": totals["profit"], **dict(zip(TRADE_FIGURES, _trade_figures(totals), strict=True))}
        table = pd.DataFrame(columns, pd.Index([self._texts[tag] for tag in tags], name="tag"))
        return table.sort_values("profit", ascending=False, kind="stable")


@kernel
def _add_trades(trades: Any, tags: Integers, returns: Floats, days: Floats, totals: Any) -> None:
    for row in range(len(trades)):
        trade, total, pnl, gain = trades[row], totals[tags[row]], trades[row]["pnl"], returns[row]
        total["first_fill"] = min(total["first_fill"], trade["first_fill"])
        total["profit"] += pnl
        if trade["is_open"]:  # it has not won or lost yet
            total["open"] += 1
            continue
        # A trade that left at its entry price can be a rounding error away from zero, and is neither a win nor a loss.
        decided = 0.0 if abs(gain) < NEGLIGIBLE else pnl
        total["closed"] += 1
        total["wins"] += decided > 0
        total["won"] += max(decided, 0.0)
        total["lost"] -= min(decided, 0.0)
        total["pnl"] += pnl
        total["days"] += days[row]
        if not math.isnan(gain):
            total["with_return"] += 1
            total["returns"] += gain
            total["best"], total["worst"] = max(total["best"], gain), min(total["worst"], gain)


def _trade_figures(totals: Any) -> tuple[np.ndarray, ...]:
    """The `TRADE_FIGURES`, each with a value for each row of totals."""

    def over(name: str, divisor: str) -> Any:
        return totals[name] / np.where(totals[divisor] > 0, totals[divisor], np.nan)

    return (
        totals["closed"],
        totals["open"],
        over("wins", "closed"),
        over("won", "lost"),
        over("pnl", "closed"),
        over("returns", "with_return"),
        *(np.where(totals["with_return"] > 0, totals[name], np.nan) for name in ("best", "worst")),
        over("days", "closed"),
    )


def exposure_figures(record: "Record") -> tuple[float, ...]:
    """As `record.exposure` gives them, without its tables of every asset at every close."""
    equity, leverage, held = frozen(record.equity_values), 0.0, 0
    is_held = np.zeros(len(equity), bool) if len(record.assets) > 1 else None
    for asset, fills in fills_by_asset(record):
        prices = asset.close
        if asset.offsets is not None:  # after a close's roll, the next candle's contract is held
            prices = prices + np.append(asset.offsets[1:], asset.offsets[-1])
        shares = None if asset.splits is None else np.cumprod(asset.splits)
        rates = None if asset.rate is None else frozen(asset.rate)
        own, held = _add_leverage(frozen(prices), shares, rates, fills, equity, is_held)
        leverage += own * asset.multiplier
    count = len(equity) - record.first_decision
    return (held if is_held is None else int(np.count_nonzero(is_held))) / count, leverage / count


@kernel
def _add_leverage(
    prices: Floats, shares: Floats | None, rates: Floats | None, fills: Any, equity: Floats, is_held: Any
) -> tuple[float, int]:
    """The sum over all closes of one asset's value over equity, and the closes at which it is held, which it marks."""
    total = price = 0.0
    held = 0
    for fill in range(len(fills)):
        units, begin = abs(fills[fill]["position"]), fills[fill]["candle"]
        if units > 0:
            end = fills[fill + 1]["candle"] if fill + 1 < len(fills) else len(prices)
            held += end - begin
            if shares is not None:
                units /= shares[begin]
            for row in range(np.uint64(begin), np.uint64(end)):
                if prices[row] == prices[row]:
                    price = abs(prices[row]) * (1.0 if shares is None else shares[row])
                if is_held is not None:
                    is_held[row] = True
                if equity[row] > 0:
                    total += units * price * (1.0 if rates is None else rates[row]) / equity[row]
    return total, held


def cost_figures(record: "Record", years: float) -> tuple[float, ...]:
    sums = np.zeros(3)
    for piece in pieces(record.fill_count):
        sums += [amounts.sum() for amounts in record.fill_amounts(piece).values()]
    fees, slippage, traded = sums.tolist()
    equity, financing = record.equity_values[record.first_decision :], float(record.financing)
    deposits = 0.0 if record.broker.deposits is None else float(record.deposits.sum())
    final = float(equity[-1])
    profit = final - record.capital - deposits
    turnover = ratio(ratio(traded, mean(equity if final > 0 else np.maximum(equity, 0.0))), years)
    costs = fees + slippage + financing
    return final, profit, turnover, fees, slippage, financing, costs, ratio(profit + fees, traded)
