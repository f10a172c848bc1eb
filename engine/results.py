"""What a run leaves behind. Tables are built when they are first asked for."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Literal, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import shares_of
from tapewalk.common.frames import TEXT, lazy_copy
from tapewalk.common.times import per_day, ticks
from tapewalk.data.quality import notice_of
from tapewalk.engine.attributes import Path
from tapewalk.engine.columns import as_array
from tapewalk.engine.core.codes import DELISTED, FATES, MARKET, NEVER, NO_ORDER, REASONS, STATUSES, TARGET, WEIGHT
from tapewalk.engine.feed import CLOSES, VOLUMES
from tapewalk.engine.inputs.halts import halts_of
from tapewalk.engine.run import Run
from tapewalk.engine.strategy import Strategy
from tapewalk.engine.tables import notes
from tapewalk.engine.tables.holdings import HoldingTables
from tapewalk.engine.tables.logs import FinishedLog, log_of, pieces
from tapewalk.engine.tables.orders import KINDS, TERMS, order_rows, standing_rows
from tapewalk.engine.tables.trades import trade_columns, trade_pieces

Basis = Literal["equity", "per_unit"]
_WHY = [reason for _, reason in FATES]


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
    offsets: np.ndarray | None = None  # a back-adjusted future's real price, less its own


def _texts(texts: Sequence[str], numbers: np.ndarray) -> Any:
    return pd.array(texts, dtype=TEXT).take(numbers)


class Record:
    """Times are the opening times of candles. Money is in the account's currency, and units are signed."""

    def __init__(self, run: Run, strategy: Strategy, basis: Basis, compiled: bool, series: Mapping[Path, Any]) -> None:
        log, account, feed = run.state.log, run.state.account, run.feed
        self.strategy, self.basis, self.compiled = strategy, basis, compiled
        self.broker, self.capital = run.broker, float(run.broker.cash)
        self.assets, self.is_portfolio = feed.names, feed.is_portfolio
        self.times = feed.times[run.first :] if run.first else feed.times
        self.equity_values = run.equity
        self.first_decision = min(run.first_decision, feed.length - 1) - run.first
        self.dividends: float = account.dividends  # received in cash
        self.cash_interest: float = account.cash_interest
        self.fill_count: int = log.fills.count
        self.rejection_count: int = log.rejections.count
        self.cut_count: int = log.cuts.count
        self.ambiguous_candles: int = log.ambiguous
        self.ruined_at: pd.Timestamp | None = feed.times[log.ruined_at] if log.ruined_at >= 0 else None
        self.returns_follow_equity = basis == "equity" and "deposits" not in run.setup.tables
        self._run, self._feed, self._first, self._prepared = run, feed, run.first, series
        self._setup, self._flows, self._endings_read = run.setup, run.flows, run.state.clock.endings_read

    @cached_property
    def _log(self) -> FinishedLog:
        return log_of(self._run)

    @cached_property
    def _orders(self) -> np.ndarray:
        return order_rows(self._run, self._log)

    @cached_property
    def _standing(self) -> np.ndarray:
        return standing_rows(self._run)

    @cached_property
    def _holdings(self) -> HoldingTables:
        return HoldingTables(self._setup, self._log, self._flows)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_log": self._log, "_orders": self._orders, "_standing": self._standing, "_run": None}

    def _table(self, rows: np.ndarray, **columns: Any) -> pd.DataFrame:
        return pd.DataFrame(
            {"time": self.times[rows["candle"]], "asset": _texts(self.assets, rows["asset"]), **columns}
        )

    def _frame(self, values: np.ndarray) -> pd.DataFrame:
        return pd.DataFrame(values.T, self.times, list(self.assets), copy=False)

    def _by_asset(self, values: np.ndarray, name: str) -> Any:
        """A DataFrame for a portfolio, else a Series, from one row per asset."""
        return self._frame(values) if self.is_portfolio else pd.Series(values[0], self.times, name=name, copy=False)

    def unit_values(self, column: int) -> UnitValues:
        setup, first = self._setup, self._first
        open_, high, low, close = self._feed.prices[column][:VOLUMES]
        rate, tables = setup.rates_of(column), (setup.tables.get(name) for name in ("dividends", "splits", "offsets"))
        return UnitValues(
            open_[first:],
            high[first:],
            low[first:],
            close[first:],
            float(setup.multipliers[column]),
            setup.contracts[column],
            None if rate is None else rate[first:],
            *(None if table is None else table[column, first:] for table in tables),
        )

    def halts(self, column: int) -> np.ndarray:
        """Which traded candles of an asset are halts."""
        return halts_of(self._feed, column)[self._first :]

    @cached_property
    def candles(self) -> pd.DataFrame:
        """The traded ones."""
        candles = lazy_copy(self._feed.frame.iloc[self._first :])
        if not self.is_portfolio:  # the feed holds its labels as objects
            candles.columns = pd.Index(candles.columns.tolist(), name=candles.columns.name)
        return candles

    @cached_property
    def equity(self) -> "pd.Series[float]":
        """At each close."""
        return pd.Series(self.equity_values, self.times, name="equity", copy=True)

    @cached_property
    def deposits(self) -> "pd.Series[float]":
        rows = np.flatnonzero(self._paid_in) if "deposits" in self._setup.tables else np.empty(0, np.int64)
        return pd.Series(self._paid_in[rows], self.times[rows], name="deposits")

    @cached_property
    def _paid_in(self) -> np.ndarray:
        if "deposits" not in self._setup.tables:
            return np.broadcast_to(0.0, len(self.times))
        amounts = self._setup.tables["deposits"][self._first :]
        return amounts if self.ruined_at is None else amounts * (self.times < self.ruined_at)

    @cached_property
    def return_values(self) -> np.ndarray:
        if self.basis == "equity":
            return self.account_returns
        rates = self._setup.rates_of(0)
        closes = self._feed.prices[0][CLOSES] if rates is None else self._feed.prices[0][CLOSES] * rates
        # Interest on cash is the whole account's, and no unit's.
        profit = np.diff(self._holdings.profits()[0, 1:], prepend=0.0) if self.cash_interest else self._profits()[0]
        return shares_of(profit, closes[self._first : -1])

    def _profits(self) -> tuple[np.ndarray, np.ndarray]:
        """Of each candle after the first, and the equity before it."""
        before = np.concatenate(([self.capital + self._paid_in[0]], self.equity_values[1:]))[:-1]
        return self.equity_values[1:] - self._paid_in[1:] - before, before

    @cached_property
    def account_returns(self) -> np.ndarray:
        """`return_values` on equity, whatever the run's basis."""
        profit, before = self._profits()
        if self.broker.fill != "close" or "deposits" not in self._setup.tables:
            return shares_of(profit, before)
        # What fills at a decision cost is paid after that close's deposit, and so by the larger account.
        fills = self._log.fills
        costs = fills["fee"] + fills["units"] * (fills["price"] - fills["quote"]) * self._log.extra("scale")
        is_late = np.isin(fills["reason"], (MARKET, TARGET, WEIGHT)) & (self._paid_in[fills["candle"]] > 0)
        late = np.bincount(fills["candle"], costs * is_late, len(self.times))[1:]
        early = shares_of(profit + late, before)
        return np.asarray(early - (1 + early) * shares_of(late, self.equity_values[1:] + late))

    @cached_property
    def returns(self) -> "pd.Series[float]":
        """One fewer than the candles, on the run's basis. Deposits do not count as gains."""
        return pd.Series(self.return_values, self.times[1:], name="returns", copy=True)

    @cached_property
    def position(self) -> Any:
        """Units held at each close: a Series, or for a portfolio a DataFrame with a column per asset."""
        return self._by_asset(self._holdings.positions.copy(), "position")

    @cached_property
    def exposure(self) -> "pd.Series[float]":
        """The gross value of the positions at each close."""
        return pd.Series(np.abs(self._holdings.exposures).sum(axis=0), self.times, name="exposure")

    @cached_property
    def weights(self) -> pd.DataFrame:
        """Each position's value as a share of equity, at each close; negative when short."""
        values, equity = self._holdings.exposures, self.equity_values
        return self._frame(shares_of(values, equity))

    @cached_property
    def profit_by_asset(self) -> pd.DataFrame:
        """What each asset has made so far, after costs, at each close."""
        return self._frame(self._holdings.profits())

    @cached_property
    def financing(self) -> float:
        """Interest and funding paid; negative if received."""
        return float(self._log.extra("financing").sum() + self._log.last["financing"].sum())

    @property
    def fill_log(self) -> np.ndarray:
        """The fills as a record array of `FillRow`, with assets by column and candles by their row in `times`."""
        return self._log.fills

    @property
    def fill_rows(self) -> np.ndarray:
        """Each fill's row in `times`."""
        return self._log.fills["candle"]

    @cached_property
    def _fill_times(self) -> pd.DatetimeIndex:
        times = self.times[self.fill_rows]
        if not self._feed.extras.details:
            return times
        own = self._log.extra("nanoseconds")
        fine = pd.DatetimeIndex(np.where(own < NEVER, own, 0).view("M8[ns]"), tz="UTC").tz_convert(times.tz)
        times = times.as_unit("ns").where(own == NEVER, fine)
        coarse = times.as_unit(self.times.unit)
        return coarse if (coarse == times).all() else times

    def days_between(self, earlier: np.ndarray, later: np.ndarray) -> np.ndarray:
        """From some fills to others, given by their rows in `fill_log`."""
        times = self._fill_times if self._feed.extras.details else self.times
        if times is self.times:
            earlier, later = self.fill_rows[earlier], self.fill_rows[later]
        stamps = ticks(times)
        return np.asarray((stamps[later] - stamps[earlier]) / per_day(times))

    def fill_amounts(self, which: slice = slice(None)) -> dict[str, np.ndarray]:
        """The `fee`, `slippage` and `value` of each fill or some, without the cost of making `fills`."""
        log, rows = self._log, self._log.fills[which]
        size = rows["units"] * log.extra("scale", which)
        slippage, value = size * (rows["price"] - rows["quote"]), size * (rows["price"] + log.extra("offset", which))
        return {"fee": rows["fee"], "slippage": np.abs(slippage), "value": np.abs(value)}

    @cached_property
    def fills(self) -> pd.DataFrame:
        log, rows = self._log, self._log.fills
        return self._table(
            rows,
            time=self._fill_times,
            **{name: rows[name] for name in ("units", "price")},
            **self.fill_amounts(),
            order=np.maximum(rows["order"], NO_ORDER),
            reason=_texts(REASONS, rows["reason"]),
            position=rows["position"],
            tag=_texts(log.texts, log.tags),
        )

    def trade_pieces(self) -> Iterator[np.ndarray]:
        """The trades as arrays of `TRADE`, a few at a time: far cheaper than the table."""
        return trade_pieces(self._log, self._holdings.splits)

    @cached_property
    def trades(self) -> pd.DataFrame:
        """From flat to flat. An open trade is marked at the last close, and has no `exit_time`."""
        columns, tags = trade_columns(self._log, self._holdings.splits, len(self.times) - 1), self._log.texts
        texts = {"asset": self.assets, "tag": tags, "exit_tag": tags, "exit_reason": [*REASONS, ""]}
        columns |= {name: _texts(own, columns[name]) for name, own in texts.items()}
        leading = {
            "asset": columns.pop("asset"),
            "entry_time": self._fill_times[columns.pop("first_fill")],
            "exit_time": self._fill_times[columns.pop("last_fill")].where(~columns["is_open"]),
        }
        return pd.DataFrame(leading | columns)

    @cached_property
    def orders(self) -> pd.DataFrame:
        """Every order and target, at the time of the candle that placed it, with its terms and its fate."""
        rows = self._orders
        return self._table(
            rows,
            id=rows["id"],
            kind=_texts(KINDS, rows["kind"]),
            **{name: rows[name] for name in (*TERMS, "reduce_only")},
            tag=_texts(self._log.texts, rows["tag"]),
            status=_texts(STATUSES, rows["status"]),
            reason=_texts([*_WHY, "cut to fit"], np.where(rows["was_cut"], len(_WHY), rows["status"])),
            filled=rows["filled"],
        )

    @cached_property
    def next_orders(self) -> pd.DataFrame:
        """What stands after the last close: targets as trades sized at that close, open orders, and exits."""
        rows = self._standing
        terms = {name: rows[name] for name in ("units", "limit", "stop")}
        return pd.DataFrame(
            {"asset": _texts(self.assets, rows["asset"]), **terms, "tag": _texts(self._log.texts, rows["tag"])}
        )

    @cached_property
    def rejections(self) -> pd.DataFrame:
        rows = self._log.rejections
        return self._table(rows, units=rows["units"], reason=_texts(_WHY, rows["reason"]))

    @cached_property
    def cuts(self) -> pd.DataFrame:
        """The weights that the account could not afford, and what they were cut to."""
        rows = self._log.cuts
        return self._table(rows, weight=rows["weight"], cut_to=rows["cut_to"])

    @cached_property
    def exit_levels(self) -> pd.DataFrame:
        """A row for each change of a position's stop or take-profit; NaN for none."""
        rows = self._log.levels
        return self._table(rows, stop_loss=rows["stop_loss"], take_profit=rows["take_profit"])

    @cached_property
    def candles_without_detail(self) -> int:
        return notes.candles_without_detail(self._setup)

    @cached_property
    def notes(self) -> list[str]:
        """Sentences that belong wherever this result is shown."""
        adjustments, fills = self._feed.extras.adjustments, self._log.fills
        delisted = [
            self.assets[column]
            for piece in pieces(len(fills))
            for column in fills["asset"][piece][fills["reason"][piece] == DELISTED]
        ]
        lacking = self.candles_without_detail
        lines = [
            adjustments and adjustments.note,
            self.cut_count and f"{notes.cuts_note(self.cuts)}.",
            delisted and notes.delistings_note(delisted),
            notes.funding_note(self._setup),
            notes.levels_note(self._log.levels, self._setup),
            notes.universe_note(self._setup),
            lacking and f"{notes.counted(lacking, 'candle')} matched without detail, as it is missing or incomplete.",
            *notes.session_notes(self._setup, self._endings_read),
            notice_of(self._feed.frame.iloc[self._first :]),
        ]
        return [str(line) for line in lines if line]

    @cached_property
    def recorded(self) -> dict[str, Any]:
        """What `market.record` wrote, by name; NaN where it was not called. Assets' own records make a DataFrame."""
        written, found = self._log.recorded, {}
        for label in np.flatnonzero(np.bincount(written["label"])):
            name, rows = self._log.texts[label], written[written["label"] == label]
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
                found[name] = pd.Series(values, self.times, name=name, copy=True)
            elif values.ndim == 2:
                per_asset = self.is_portfolio and values.shape[1] == len(self.assets)
                found[name] = pd.DataFrame(
                    values, self.times, getattr(value, "columns", self.assets if per_asset else None), copy=True
                )
        return found | self.recorded

    def _title(self, path: Path) -> str:
        fields = getattr(getattr(self.strategy, path[0], None), "_fields", None)
        return ".".join(map(str, (path[0], fields[path[1]], *path[2:]) if fields else path))
