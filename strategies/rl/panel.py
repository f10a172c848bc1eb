"""A portfolio as a rule or a learner sees it: a row for each decision, and each asset with its own history."""

from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import DAYS_A_YEAR, per_day, ticks
from tapewalk.data import FIELDS, interval_of, slower
from tapewalk.data.adjustments import SETTLED
from tapewalk.data.checks import PRICES
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import SOLE_ASSET
from tapewalk.strategies.rl.features import recent_mean

_LONGEST_ABSENCE = 10  # rows, and days: an asset that is away for longer comes back as a new one
_CONTRACT_SHIFT = 1e6  # times its first change
_LEAST_TICK = 5e-6  # of the price; a smaller change is rounding


def step_length(candles: pd.DataFrame, every: pd.Timedelta) -> pd.Timedelta:
    """The time between two decisions: `every`, unless the candles are longer."""
    return max(every, interval_of(candles.index)) if len(candles) > 1 else every


def grown_shares(candles: pd.DataFrame) -> Floats | None:
    """By candle and asset, what one first share has become by splits and dividends; None if no prices are raw."""
    if not {SETTLED, "split", "dividend"}.issubset(candles.columns.get_level_values(0)):
        return None
    settled, split, dividend, close = (
        candles[field].to_numpy(float).reshape(len(candles), -1) for field in (SETTLED, "split", "dividend", "close")
    )
    if not (is_raw := (settled == 0) & (close > 0)).any():
        return None
    paid = np.divide(dividend, close, out=np.zeros(close.shape), where=is_raw & (dividend > 0))
    return np.asarray((np.where(is_raw & (split > 0), split, 1.0) * (1 + paid)).cumprod(axis=0))


def reinvested(candles: pd.DataFrame) -> pd.DataFrame:
    """With raw prices scaled to those of one first share, so that a split or a dividend is no fall."""
    if (shares := grown_shares(candles)) is None:
        return candles
    scaled = candles.copy()
    for field in PRICES:
        scaled[field] = candles[field] * shares.reshape(candles[field].shape)
    return scaled


def at_each_step(
    candles: pd.DataFrame, every: pd.Timedelta, compute: Callable[[pd.DataFrame], Floats], calendar: Any = None
) -> tuple[Integers, Floats]:
    """For each candle, the number of the last `every`-long candle that has closed, and its row of `compute`.

    Before the first they are -1 and 0. Steps end with the sessions of the broker's `calendar`, if all assets have one.
    """
    candles, calendar = reinvested(candles), calendar if isinstance(calendar, str) else None
    if len(candles) < 2 or interval_of(candles.index) >= every:
        return np.arange(len(candles)), compute(candles)
    # As a frame with numbered columns, or `slower` would repeat an absent asset's last value for good.
    steps, values = slower(
        candles, every, lambda slow: (np.arange(len(slow)), pd.DataFrame(compute(slow))), calendar=calendar
    )
    return steps.fillna(-1).to_numpy(np.int64), values.fillna(0.0).to_numpy()


def step_candles(candles: pd.DataFrame, every: pd.Timedelta, calendar: Any = None) -> tuple[pd.DataFrame, Integers]:
    """The `every`-long candles that have closed, and for each the row of `candles` at whose close it is decided on."""
    seen: list[pd.DataFrame] = []

    def keep(slow: pd.DataFrame) -> Floats:
        seen.append(slow)
        return np.zeros((len(slow), 1))

    steps = np.maximum.accumulate(at_each_step(candles, every, keep, calendar)[0])
    count = steps.max(initial=-1) + 1
    return seen[0].iloc[:count], steps.searchsorted(np.arange(count))


class Panel:
    """Tables with a row for each of `candles` and a column for each asset. No row depends on a later one.

    A contract's back-adjusted prices keep their differences and not their ratios. So they are shifted far above zero,
    where ratios are differences in another unit; and a share of equity means a share at that shifted price.
    """

    def __init__(self, candles: pd.DataFrame, broker: Broker) -> None:
        self.candles, self.is_portfolio = candles, isinstance(candles.columns, pd.MultiIndex)
        self.names = asset_names(candles)
        self.contracts = contract_flags(broker, self.names)
        close = self.table("close")
        self.shift = np.array([_shift(own) if flag else 0.0 for own, flag in zip(close.T, self.contracts, strict=True)])
        self._days = ticks(pd.DatetimeIndex(candles.index)) / per_day(pd.DatetimeIndex(candles.index))

        rows, present = np.arange(len(close))[:, None], ~np.isnan(close)
        self._latest = np.maximum.accumulate(np.where(present, rows, -1))
        absence = np.minimum(rows - self._latest, self._days[:, None] - self._days[self._latest])
        self.listed = (self._latest >= 0) & (absence <= _LONGEST_ABSENCE)
        self.price = self.carried(close + self.shift)
        self._spells = list(self._find_spells(present))

        self.volatility = self.by_asset(self._yearly_volatility)
        self.active = self.volatility > 0  # those that may be held
        if self.is_portfolio and self.has("member"):
            self.active &= self.table("member") > 0

    def has(self, field: str) -> bool:
        return field in self.candles.columns.get_level_values(0)

    def table(self, field: str) -> Floats:
        return np.ascontiguousarray(self.candles[field].to_numpy(float).reshape(-1, len(self.names)))

    def carried(self, table: Floats) -> Floats:
        """Over an asset's holidays, its values at its last candle. NaN while it is not listed."""
        return np.where(self.listed, np.take_along_axis(table, self._latest, axis=0), np.nan)

    def by_asset(self, compute: Callable[[Integers, int], Any], *shape: int) -> Floats:
        """The table of `compute(rows, column)`, which is called for each unbroken listing of each asset."""
        table = np.full((*self.listed.shape, *shape), np.nan)
        for column, rows in self._spells:
            table[rows, column] = compute(rows, column)
        table = table[self._latest, np.arange(len(self.names))]
        table[~self.listed] = np.nan
        return table

    def own_candles(self, *extra: str) -> Callable[[Integers, int], pd.DataFrame]:
        """A function for `by_asset`: one listing's candles, with these extra columns."""
        tables = {field: self.table(field) + (self.shift if field in PRICES else 0) for field in (*FIELDS, *extra)}
        return lambda rows, column: pd.DataFrame(
            {field: table[rows, column] for field, table in tables.items()}, self.candles.index[rows]
        )

    def _find_spells(self, present: Any) -> Iterator[tuple[int, Integers]]:
        for column in np.flatnonzero(present.any(axis=0)).tolist():
            rows = np.flatnonzero(present[:, column])
            for spell in np.split(rows, 1 + np.flatnonzero(~self.listed[rows[1:] - 1, column])):
                yield column, spell

    def _yearly_volatility(self, rows: Integers, column: int) -> Floats:
        changes = np.diff(np.log(self.price[rows, column]), prepend=np.nan)
        years = np.diff(self._days[rows], prepend=np.nan) / DAYS_A_YEAR
        return np.sqrt(recent_mean(changes**2) / recent_mean(years))


def asset_names(candles: pd.DataFrame) -> list[str]:
    return candles["close"].columns.tolist() if isinstance(candles.columns, pd.MultiIndex) else [SOLE_ASSET]


def contract_flags(broker: Broker, names: list[str]) -> tuple[bool, ...]:
    named = broker.contracts
    return tuple(name in named if isinstance(named, set) else named for name in names)


def _shift(close: Floats) -> float:
    prices = close[~np.isnan(close)]
    changes = np.abs(np.diff(prices))
    if not (changes := changes[changes > _LEAST_TICK * np.abs(prices[:-1])]).size:
        return 1 - float(prices[0]) if len(prices) else 0.0
    return float(_CONTRACT_SHIFT * changes[0] - prices[0])
