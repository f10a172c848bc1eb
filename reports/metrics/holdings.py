"""A run's fills and prices in one measure, so that profit is always units times a change of price."""

import functools
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk.arrays import Floats, Integers
from tapewalk.engine.core.codes import EPSILON, REASONS

if TYPE_CHECKING:
    from tapewalk.engine.results import Record, UnitValues

Mask = NDArray[np.bool_]
_AT_THE_CLOSE, _AT_THE_DECISION = ("at_close", "delisted", "withdrawal"), ("market", "target")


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
    fills = record.fill_log
    if len(record.assets) == 1:
        yield from [(record.unit_values(0), fills)] if len(fills) else []
        return
    order = np.argsort(fills["asset"], kind="stable")
    ends = np.cumsum(np.bincount(fills["asset"], minlength=len(record.assets))).tolist()
    for column, (begin, end) in enumerate(zip([0, *ends], ends, strict=False)):
        if begin < end:
            yield record.unit_values(column), fills.take(order[begin:end])


def has_reason(fills: NDArray[Any], *reasons: str) -> Mask:
    return _among(reasons)[fills["reason"]]  # type: ignore[no-any-return]


@functools.cache
def _among(reasons: tuple[str, ...]) -> Mask:
    return np.isin(REASONS, reasons)


def fill_moments(record: "Record", asset: "UnitValues", fills: NDArray[Any]) -> tuple[Mask, Mask]:
    """Which fills came at their candle's open, and which at its close."""
    rows, quotes = fills["candle"], fills["quote"]
    at_close = has_reason(fills, *_AT_THE_CLOSE, *(_AT_THE_DECISION if record.broker.fill == "close" else ()))
    at_close |= has_reason(fills, "ruin") & (quotes == asset.close[rows])
    return ~at_close & (np.abs(quotes - asset.open[rows]) <= EPSILON * np.abs(quotes)), at_close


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


def dealings_of(record: "Record") -> list[Dealings]:
    """One for each asset that was traded."""
    return [_dealings(record, asset, fills) for asset, fills in fills_by_asset(record)]


def _dealings(record: "Record", asset: "UnitValues", fills: NDArray[Any]) -> Dealings:
    holding, rows, at_open = holding_of(asset), fills["candle"].copy(), fill_moments(record, asset, fills)[0]
    positions, quotes = fills["position"] * asset.multiplier, fills["quote"].copy()
    slipped = fills["units"] * (fills["price"] - quotes) * asset.multiplier
    rolls = np.flatnonzero(has_reason(fills, "roll") & (positions == 0))  # the position goes on in the next contract
    positions[rolls] = positions[rolls - 1]
    if holding.shares is not None:
        positions /= holding.shares[rows]
    if holding.per_point is not None:
        inside = holding.closes[rows] + (quotes - asset.close[rows]) * holding.per_point[rows]
        quotes = np.where(at_open, holding.opens[rows], inside)
    costs = fills["fee"] + (slipped if asset.rate is None else slipped * asset.rate[rows])
    return Dealings(holding.opens, holding.closes, rows, positions, quotes, costs, at_open)


def return_bases(record: "Record") -> Floats:
    """At each close, the money by which the next candle's profit is divided to give its return."""
    return record.equity_values if record.basis == "equity" else record.unit_values(0).close
