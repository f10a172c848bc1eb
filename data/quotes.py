"""The bid and the ask of candles that have them."""

import functools
from collections.abc import Hashable
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, frozen
from tapewalk.data.checks import PRICES, QUOTES
from tapewalk.data.column_names import role_of, side_of


def sides(candles: pd.DataFrame) -> tuple[Floats, Floats] | None:
    """The bid's and the ask's prices by (open, high, low, close), asset and time; None without such columns.

    A plain `bid` and `ask` are those at the close, and earlier in the candle they lie half their spread from the
    price. Beside the four prices of one side, the candles are the other. Where a quote is missing or crossed, the last
    close's spread holds; before the first, there is none.
    """
    labels = candles.columns
    names = _quote_columns(tuple((labels.unique(0) if isinstance(labels, pd.MultiIndex) else labels).tolist()))
    if not names:
        return None

    def tables(own: tuple[Hashable, ...]) -> Floats:
        return np.array([np.atleast_2d(candles[name].to_numpy(np.float64, na_value=np.nan).T) for name in own])

    prices, bid, ask = tables(PRICES), tables(names[0]), tables(names[1])
    is_firm = ((bid <= ask) & ((bid > 0) | (prices[2] <= 0)))[[0, -1]].all(axis=0) & ~np.isnan(bid + ask).any(axis=0)
    if len(bid) == 1:
        half = (ask - bid) / 2
        bid, ask = np.concatenate([prices[:3] - half, bid]), np.concatenate([prices[:3] + half, ask])
    bid, ask = enclosed(bid), enclosed(ask)
    if is_firm.all():
        return frozen(bid), frozen(ask)
    gaps = (pd.DataFrame(np.where(is_firm, side[3] - prices[3], np.nan).T).ffill().fillna(0.0) for side in (bid, ask))
    bid, ask = (np.where(is_firm, side, prices + gap.to_numpy().T) for side, gap in zip((bid, ask), gaps, strict=True))
    return frozen(bid), frozen(ask)


def enclosed(prices: Floats) -> Floats:
    """Widen, in place, the high and the low of (open, high, low, close) to take in all four."""
    prices[1], prices[2] = prices.max(axis=0), prices.min(axis=0)
    return prices


def twice_as_far(side: Any, prices: Any) -> Floats:
    """Bids or asks, by open, high, low and close, at double their distance from the prices."""
    return frozen(enclosed(2 * np.asarray(side) - prices))


@functools.lru_cache(maxsize=256)
def _quote_columns(names: tuple[Hashable, ...]) -> tuple[tuple[Hashable, ...], ...]:
    found = {side_of(str(name)) or role_of(str(name)): name for name in names}
    for wanted in (QUOTES.values(), [("bid",), ("ask",)], [("bid_close",), ("ask_close",)]):
        if all(role in found for roles in wanted for role in roles):
            return tuple(tuple(found[role] for role in roles) for roles in wanted)
    own = [tuple(map(found.get, roles)) for roles in QUOTES.values()]
    if any(None not in side for side in own):
        return tuple(PRICES if None in side else side for side in own)
    return ()
