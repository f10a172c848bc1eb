"""Candles for tests: from a small table, or drawn by Hypothesis."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from tapewalk.data import FIELDS, as_candles, parse_interval
from tapewalk.errors import DataError, MissingExtraError

if TYPE_CHECKING:
    from hypothesis.strategies import SearchStrategy

_VOLUME = 1000.0
_START = "2024-01-01"


def _times(steps: Any, start: str, interval: str) -> pd.DatetimeIndex:
    first = pd.Timestamp(start)
    first = first if first.tz else first.tz_localize("UTC")
    return pd.DatetimeIndex(first + pd.to_timedelta(np.asarray(steps) * pd.Timedelta(parse_interval(interval))))


def candle_table(*rows: str | float | Sequence[float], start: str = _START, interval: str = "1d") -> pd.DataFrame:
    """Candles from rows such as "100/106/94/101", (100, 106, 94, 101, 5000) with a volume, or 100 for a flat one."""
    table = []
    for row in rows:
        numbers = [float(cell) for cell in (row.split("/") if isinstance(row, str) else np.atleast_1d(row))]
        if len(numbers) not in (1, 4, 5):
            raise DataError(f"a row is a price, or open/high/low/close and perhaps a volume; not {row!r}")
        table.append([*(numbers * 4)[:4], numbers[4] if len(numbers) == 5 else _VOLUME])
    return as_candles(pd.DataFrame(table, _times(range(len(table)), start, interval), list(FIELDS)))


def _strategies() -> Any:
    try:
        from hypothesis import strategies
    except ImportError:
        raise MissingExtraError("Generating candles", "testing") from None
    return strategies


def _walk(moves: list[tuple[int, ...]], first: int, tick: float, interval: str, start: str) -> pd.DataFrame:
    """Prices are whole ticks, so that they often meet each other, and the levels of orders, exactly."""
    gap, body, above, below, volume, skipped = np.array(moves).T
    closes = np.empty(len(moves))
    opens, price = closes.copy(), first
    for row in range(len(moves)):
        opens[row] = price = max(price + gap[row], 2)
        closes[row] = price = max(price + body[row], 2)
    highs, lows = np.maximum(opens, closes) + above, np.maximum(np.minimum(opens, closes) - below, 1)
    columns = [opens * tick, highs * tick, lows * tick, closes * tick, volume.astype(float)]
    return pd.DataFrame(np.array(columns).T, _times(np.cumsum(skipped + 1) - 1, start, interval), list(FIELDS))


def candles(
    min_size: int = 2, max_size: int = 100, *, price: float = 100, interval: str = "1h", start: str = _START
) -> "SearchStrategy[pd.DataFrame]":
    """A Hypothesis strategy for valid candles near `price`, with gaps in price and time, flats, spikes and no volume.

    Prices move in ticks of a hundredth of `price`. A failing example shrinks towards a few flat candles.
    """
    st = _strategies()
    step, wick = st.integers(-3, 3), st.integers(0, 3)
    volume, hole = st.sampled_from([1000, 0, 1, 10, 250, 50_000]), st.sampled_from([0] * 9 + [1, 2, 30])
    ordinary = st.tuples(st.just(0), step, wick, wick, volume, hole)
    flat = st.tuples(*[st.just(0)] * 4, volume, hole)
    gapped = st.tuples(st.integers(-10, 10), step, wick, wick, volume, hole)
    spiked = st.tuples(step, st.integers(-25, 25), st.integers(0, 40), st.integers(0, 40), volume, hole)
    moves = st.lists(
        st.one_of(flat, ordinary, ordinary.map(tuple), gapped, spiked), min_size=min_size, max_size=max_size
    )
    found: SearchStrategy[pd.DataFrame] = moves.map(lambda drawn: _walk(drawn, 100, price / 100, interval, start))
    return found


def portfolios(
    names: Sequence[str] = ("A", "B", "C"), min_size: int = 2, max_size: int = 50, **options: Any
) -> "SearchStrategy[dict[str, pd.DataFrame]]":
    """A Hypothesis strategy for assets by name that list late, have holes and stop trading at different times."""
    each = candles(min_size, max_size, **options)
    found: SearchStrategy[dict[str, pd.DataFrame]] = _strategies().fixed_dictionaries(dict.fromkeys(names, each))
    return found
