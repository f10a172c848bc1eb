"""A run's fills and prices in one measure, so that profit is always units times a change of price."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.engine.core.codes import AT_CLOSE, DELISTED, EPSILON, MARKET, ROLL, RUIN, TARGET, WEIGHT, WITHDRAWAL
from tapewalk.engine.tables.logs import pieces
from tapewalk.jit.functions import routine
from tapewalk.jit.kernels import kernel

if TYPE_CHECKING:
    from tapewalk.engine.results import Record, UnitValues

Mask = NDArray[np.bool_]
# A bit for each reason of a fill.
_AT_THE_CLOSE = 1 << AT_CLOSE | 1 << DELISTED | 1 << WITHDRAWAL
_AT_THE_DECISION = 1 << MARKET | 1 << TARGET | 1 << WEIGHT


class Holding(NamedTuple):
    """The price of holding an asset: in the account's currency, with dividends reinvested and splits undone."""

    opens: Floats
    closes: Floats  # NaN where it has no candle
    shares: Floats | None = None  # how many traded units one held unit has become
    per_point: Floats | None = None  # what it gains as the traded price rises by 1


def reinvested_shares(closes: Floats, splits: Floats | None, dividends: Floats | None) -> Floats | None:
    """What one first share has become at each close; None where that is always 1."""
    if dividends is None:
        return None if splits is None else np.cumprod(splits, dtype=np.float64)
    return np.cumprod((1 + np.nan_to_num(dividends / closes)) * (1.0 if splits is None else splits), dtype=np.float64)


def holding_of(asset: "UnitValues") -> Holding:
    with np.errstate(invalid="ignore"):  # a contract beside raw shares may close at 0
        shares = reinvested_shares(asset.close, asset.splits, asset.dividends)
    if asset.rate is None:
        if shares is None:
            return Holding(asset.open, asset.close)
        return Holding(asset.open * shares, asset.close * shares, shares, shares)
    if asset.is_contract:  # only its profit is converted
        known = pd.Series(asset.close).ffill().bfill().to_numpy()
        gains = np.cumsum(np.nan_to_num(np.diff(known, prepend=0.0) * asset.rate))
        closes = np.where(np.isnan(asset.close), np.nan, gains)
        return Holding(closes + (asset.open - asset.close) * asset.rate, closes, None, asset.rate)
    size, at_open = 1.0 if shares is None else shares, np.append(asset.rate[:1], asset.rate[:-1])
    return Holding(asset.open * size * at_open, asset.close * size * asset.rate, shares, asset.rate * size)


def fills_by_asset(record: "Record") -> Iterator[tuple["UnitValues", NDArray[Any]]]:
    """Each asset that was traded, with its rows of the engine's log of fills."""
    return ((record.unit_values(column), fills) for column, fills in record._log.fills_by_asset())


@routine(inline=True)
def fill_moment(reason: int, quote: float, open_: float, close: float, fills_at_close: bool) -> tuple[bool, bool]:
    """Whether a fill came at its candle's open, and whether at its close."""
    closing = _AT_THE_CLOSE | (_AT_THE_DECISION if fills_at_close else 0) | (1 << RUIN if quote == close else 0)
    at_close = (closing >> reason) & 1 == 1
    return (not at_close) & (abs(quote - open_) <= EPSILON * abs(quote)), at_close


class Dealings(NamedTuple):
    """One asset's `Holding` prices, and its fills in those terms, in time order."""

    opens: Floats
    closes: Floats
    rows: Integers  # the candle of each fill
    positions: Floats  # after it
    quotes: Floats  # before slippage
    costs: Floats  # its fee and slippage
    at_open: Mask

    def only(self, kept: Mask) -> "Dealings":
        return self._replace(**{name: getattr(self, name)[kept] for name in self._fields[2:]})

    def continued(self, begin: int, more: "Dealings") -> "Dealings":
        """Its fills from `begin` on, and then some more."""
        pairs = zip(self._fields[2:], self[2:], more[2:], strict=True)
        return self._replace(**{name: np.concatenate((own[begin:], other)) for name, own, other in pairs})


def dealings_of(record: "Record") -> list[Dealings]:
    """One for each asset that was traded."""
    return [_dealings(record, asset, holding_of(asset), fills) for asset, fills in fills_by_asset(record)]


def dealings_in_pieces(record: "Record", asset: "UnitValues", fills: NDArray[Any]) -> Iterator[Dealings]:
    holding = holding_of(asset)
    return (_dealings(record, asset, holding, fills[piece]) for piece in pieces(len(fills)))


def _dealings(record: "Record", asset: "UnitValues", holding: Holding, fills: NDArray[Any]) -> Dealings:
    rows, at_open = np.empty(len(fills), np.int64), np.empty(len(fills), bool)
    positions, quotes, costs = np.empty((3, len(fills)))
    own = Dealings(frozen(asset.open), frozen(asset.close), rows, positions, quotes, costs, at_open)
    rates = None if asset.rate is None else frozen(asset.rate)
    _read_fills(fills, asset.multiplier, rates, record.broker.fill == "close", own)
    if holding.shares is not None:
        positions /= holding.shares[rows]
    if holding.per_point is not None:
        inside = holding.closes[rows] + (quotes - asset.close[rows]) * holding.per_point[rows]
        quotes = np.where(at_open, holding.opens[rows], inside)
    return Dealings(frozen(holding.opens), frozen(holding.closes), rows, positions, quotes, costs, at_open)


@kernel
def _read_fills(fills: Any, multiplier: float, rates: Floats | None, fills_at_close: bool, dealings: Dealings) -> None:
    """Fill in `dealings`, which has the prices as they were traded."""
    opens, closes, rows, positions, quotes, costs, at_open = dealings
    for place in range(len(fills)):
        fill = fills[place]
        row, reason, quote, position = fill["candle"], fill["reason"], fill["quote"], fill["position"]
        if reason == ROLL and position == 0:  # the position goes on in the next contract
            position = -fill["units"]
        slipped = fill["units"] * (fill["price"] - quote) * multiplier
        rows[place], positions[place], quotes[place] = row, position * multiplier, quote
        costs[place] = fill["fee"] + slipped * (1.0 if rates is None else rates[row])
        at_open[place] = fill_moment(reason, quote, opens[row], closes[row], fills_at_close)[0]


def return_bases(record: "Record") -> Floats:
    """At each close, the money by which the next candle's profit is divided to give its return."""
    if record.basis == "equity":
        return record.equity_values
    asset = record.unit_values(0)
    return asset.close if asset.rate is None else asset.close * asset.rate
