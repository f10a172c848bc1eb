"""What a run leaves behind. Tables are built when they are first asked for."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.data import FIELDS, data_notice
from tapewalk.engine.attributes import Path
from tapewalk.engine.core.recorded_values import name_key, noted_names
from tapewalk.engine.core.state import NO_ORDER, REASONS, REFUSALS
from tapewalk.engine.feed import CLOSES
from tapewalk.engine.run import Run
from tapewalk.engine.strategy import Strategy
from tapewalk.engine.trades import trade_columns
from tapewalk.engine.views import as_array
from tapewalk.jit.structs import as_records


class UnitValues(NamedTuple):
    """What one unit of an asset was worth, in the terms of its fills, at each traded candle."""

    open: np.ndarray
    high: np.ndarray
    low: np.ndarray
    close: np.ndarray
    multiplier: float
    is_contract: bool
    rate: np.ndarray | None  # the account's money for one of its currency, at each close
    dividends: np.ndarray | None  # paid in cash
    splits: np.ndarray | None  # that change positions


Basis = Literal["equity", "per_unit"]
_LOGS = ("fills", "rejections", "levels", "notes")
_TRADE_COLUMNS = ("units", "entry_price", "exit_price", "pnl", "return", "costs", "is_open", "exit_reason")


class Record:
    """Times are the opening times of candles. Money is in the account's currency, and units are signed."""

    def __init__(self, run: Run, strategy: Strategy, basis: Basis, compiled: bool, series: Mapping[Path, Any]) -> None:
        journal, feed = run.state.journal, run.feed
        self.strategy, self.basis, self.compiled = strategy, basis, compiled
        self.broker, self.capital = run.broker, float(run.broker.cash)
        self.assets, self.is_portfolio = feed.names, feed.is_portfolio
        self.times = feed.times[run.first :] if run.first else feed.times
        self.equity_values = run.equity
        self.first_decision = min(run.first_decision, feed.length - 1) - run.first
        self.cash_interest = 0.0
        self.fill_count: int = journal.fills.count
        self.rejection_count: int = journal.rejections.count
        self.ambiguous_candles: int = journal.ambiguous
        self.ruined_at: pd.Timestamp | None = feed.times[journal.ruined_at] if journal.ruined_at >= 0 else None
        self.returns_follow_equity = basis == "equity" and run.deposits is None
        self._run, self._feed, self._first, self._prepared = run, feed, run.first, series
        self._deposits, self._multipliers = run.deposits, run.multipliers

    @cached_property
    def _logs(self) -> dict[str, Any]:
        """The engine's own rows, with candles counted from the first traded one, and assets as they were passed."""
        state, columns = self._run.state, np.array([*self._feed.columns, -1])
        logs: dict[str, Any] = {name: as_records(getattr(state.journal, name)) for name in _LOGS}
        for rows in logs.values():
            rows["candle"] -= self._first
            rows["asset"] = columns[rows["asset"]]
        assets = [state.assets[number] for number in self._feed.numbers.tolist()]
        logs["last_prices"] = np.array([asset.price for asset in assets])
        logs["unpaid"] = np.array([asset.financing for asset in assets])
        logs["names"] = noted_names(state)
        return logs

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_logs": self._logs, "_run": None}

    def _table(self, rows: np.ndarray, **columns: Any) -> pd.DataFrame:
        return pd.DataFrame({"time": self.times[rows["candle"]], "asset": self._names(rows["asset"]), **columns})

    def _names(self, columns: np.ndarray) -> Any:
        return pd.array(self.assets, dtype="str").take(columns)

    def _by_asset(self, values: np.ndarray, name: str) -> Any:
        """A DataFrame for a portfolio, else a Series, from one row per asset."""
        if self.is_portfolio:
            return pd.DataFrame(values.T, self.times, list(self.assets), copy=False)
        return pd.Series(values[0], self.times, name=name, copy=False)

    @cached_property
    def candles(self) -> pd.DataFrame:
        """The traded ones."""
        return self._feed.frame.iloc[self._first :]

    split_factors: np.ndarray | None = None

    def unit_values(self, column: int) -> UnitValues:
        open_, high, low, close = (values[self._first :] for values in self._feed.prices[column][:4])
        return UnitValues(open_, high, low, close, self._multipliers[column], False, None, None, None)

    def holding_prices(self, field: str) -> np.ndarray:
        return np.array([prices[FIELDS.index(field)][self._first :] for prices in self._feed.prices]).T

    @property
    def fill_log(self) -> np.ndarray:
        return self._logs["fills"]  # type: ignore[no-any-return]

    @property
    def fill_rows(self) -> np.ndarray:
        return self.fill_log["candle"]

    @cached_property
    def notes(self) -> list[str]:
        return [notice] if (notice := data_notice(self.candles)) else []

    @cached_property
    def equity(self) -> "pd.Series[float]":
        """At each close."""
        return pd.Series(self.equity_values, self.times, name="equity")

    @cached_property
    def deposits(self) -> "pd.Series[float]":
        rows = np.flatnonzero(self._paid_in)
        return pd.Series(self._paid_in[rows], self.times[rows], name="deposits")

    @cached_property
    def _paid_in(self) -> np.ndarray:
        if self._deposits is None:
            return np.zeros(len(self.times))
        amounts = self._deposits[self._first :]
        return amounts if self.ruined_at is None else amounts * (self.times < self.ruined_at)

    @cached_property
    def return_values(self) -> np.ndarray:
        before = np.concatenate(([self.capital + self._paid_in[0]], self.equity_values[1:]))[:-1]
        profit = self.equity_values[1:] - self._paid_in[1:] - before
        base = before if self.basis == "equity" else self._feed.prices[0][CLOSES][self._first : -1]
        return np.divide(profit, base, out=np.zeros_like(profit), where=base > 0)  # type: ignore[no-any-return]

    @cached_property
    def returns(self) -> "pd.Series[float]":
        """One fewer than the candles, on the run's basis. Deposits do not count as gains."""
        return pd.Series(self.return_values, self.times[1:], name="returns")

    @cached_property
    def _positions(self) -> np.ndarray:
        fills, candles = self._logs["fills"], len(self.times)
        latest = np.zeros((len(self.assets), candles), np.int64)  # of the fills so far, counted from 1
        np.maximum.at(latest, (fills["asset"], fills["candle"]), np.arange(1, len(fills) + 1))
        return np.concatenate(([0.0], fills["position"]))[np.maximum.accumulate(latest, axis=1, out=latest)]

    @cached_property
    def position(self) -> Any:
        """Units held at each close: a Series, or for a portfolio a DataFrame with a column per asset."""
        return self._by_asset(self._positions.copy(), "position")

    @cached_property
    def exposure(self) -> "pd.Series[float]":
        """The gross value of the positions at each close."""
        closes = self.candles["close"].ffill().to_numpy().reshape(len(self.times), -1).T
        values = np.abs(self._positions) * closes * np.array(self._multipliers)[:, None]
        return pd.Series(np.nansum(values, axis=0), self.times, name="exposure")

    @cached_property
    def financing(self) -> float:
        """Interest and funding paid; negative if received."""
        return float(self._logs["fills"]["financing"].sum() + self._logs["unpaid"].sum())

    @cached_property
    def fills(self) -> pd.DataFrame:
        rows = self._logs["fills"]
        size = rows["units"] * np.array(self._multipliers)[rows["asset"]]
        return self._table(
            rows,
            **{name: rows[name] for name in ("units", "price", "fee")},
            slippage=np.abs(size * (rows["price"] - rows["quote"])),
            value=np.abs(size * rows["price"]),
            order=np.maximum(rows["order"], NO_ORDER),
            reason=pd.array(REASONS, dtype="str").take(rows["reason"]),
            position=rows["position"],
        )

    @cached_property
    def trades(self) -> pd.DataFrame:
        """From flat to flat. An open trade is marked at the last close, and has no `exit_time`."""
        logs, multipliers = self._logs, np.array(self._multipliers, float)
        columns = trade_columns(logs["fills"], multipliers, logs["last_prices"], logs["unpaid"], len(self.times) - 1)
        return pd.DataFrame(
            {
                "asset": self._names(columns["asset"]),
                "entry_time": self.times[columns["entry_index"]],
                "exit_time": self.times[columns["exit_index"]].where(~columns["is_open"]),
                **{name: columns[name] for name in (*_TRADE_COLUMNS, "entry_index", "exit_index")},
            }
        )

    @cached_property
    def rejections(self) -> pd.DataFrame:
        rows = self._logs["rejections"]
        return self._table(rows, units=rows["units"], reason=pd.array(REFUSALS, dtype="str").take(rows["reason"]))

    @cached_property
    def exit_levels(self) -> pd.DataFrame:
        """A row for each change of a position's stop or take-profit; NaN for none."""
        rows = self._logs["levels"]
        return self._table(
            rows, **{name: np.where(rows[name] > 0, rows[name], np.nan) for name in ("stop_loss", "take_profit")}
        )

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """What `market.record` wrote, by name; NaN where it was not called. Assets' own records make a DataFrame."""
        notes, found = self._logs["notes"], {}
        for name in self._logs["names"]:
            rows = notes[notes["name_key"] == name_key(name)]
            by_asset = (rows["asset"] >= 0).any()
            values = np.full((len(self.assets) if by_asset else 1, len(self.times)), np.nan)
            rows = rows[rows["asset"] >= 0] if by_asset else rows
            values[rows["asset"], rows["candle"]] = rows["value"]
            found[name] = self._by_asset(values, name) if by_asset else pd.Series(values[0], self.times, name=name)
        return found

    @cached_property
    def series(self) -> dict[str, Any]:
        """The numeric series that `prepare` stored and `market.record` wrote, but for names that start with `_`."""
        found: dict[str, Any] = {}
        for path, value in self._prepared.items():
            name, values = self._title(path), as_array(value)[self._first : self._feed.length]
            if name.startswith("_") or values.dtype == object:
                continue
            if values.ndim == 1:
                found[name] = pd.Series(values, self.times, name=name)
            elif values.ndim == 2:
                per_asset = self.is_portfolio and values.shape[1] == len(self.assets)
                found[name] = pd.DataFrame(
                    values, self.times, getattr(value, "columns", self.assets if per_asset else None)
                )
        return found | self.recorded

    def _title(self, path: Path) -> str:
        fields = getattr(getattr(self.strategy, path[0], None), "_fields", None)
        return ".".join(map(str, (path[0], fields[path[1]], *path[2:]) if fields else path))
