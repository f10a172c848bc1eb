"""Indicators of price and volume."""

from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, read_only
from tapewalk.errors import SettingError
from tapewalk.indicators.internal.apply import compute
from tapewalk.indicators.internal.cache import recall
from tapewalk.indicators.internal.steps import at, is_finite, typical_price
from tapewalk.indicators.internal.validation import whole
from tapewalk.indicators.internal.window_kernels import window_sums, window_weighted_means
from tapewalk.indicators.internal.wrapping import Values, unwrap
from tapewalk.indicators.oscillators import typical_prices
from tapewalk.jit.kernels import kernel

# Typical prices this close, as a share of the price, differ by rounding alone.
_ROUNDING = 1e-14


def obv(close: Values, volume: Values) -> Values:
    """On-balance volume: the first volume, plus that of every rising candle, less that of every falling one."""
    return compute(_obv, (close, volume))


def mfi(high: Values, low: Values, close: Values, volume: Values, period: int = 14) -> Values:
    """The money flow index: the share of money traded on a rising typical price, from 0 to 100; 50 if none flowed."""
    return compute(_mfi, (high, low, close, volume), whole(period))


def vwap(
    high: Values, low: Values, close: Values, volume: Values, period: int | None = None, *, anchor: Any = "day"
) -> Values:
    """The typical price weighted by volume, over the last `period` candles or else since the session began.

    `anchor` says when sessions begin: each "day", "week" or "month" in the zone of the inputs' index, where a boolean
    series is true, or, with None, only at the first candle. NaN while there has been no volume.
    """
    candles = (high, low, close, volume)
    if period is not None:
        if not (isinstance(anchor, str) and anchor == "day"):
            raise SettingError("vwap takes a period or an anchor, not both")
        return compute(_rolling_vwap, candles, whole(period))
    return compute(_session_vwap, (*candles, _sessions(anchor, close)))


def _sessions(anchor: Any, close: Values) -> Values:
    """A number for each row that changes when a session begins, so that it survives the skipping of rows."""
    if anchor is None:
        rows = unwrap(close)
        return recall("one session", [rows], lambda: [np.zeros(rows.shape[:1])])[0]
    if not isinstance(anchor, str):
        starts = unwrap(anchor)
        if starts.dtype != bool or starts.ndim != 1:
            raise SettingError("as a series, vwap's anchor must be booleans that are true where a session begins")
        return anchor.cumsum() if isinstance(anchor, pd.Series) else starts.cumsum()
    if anchor not in ("day", "week", "month"):
        raise SettingError(f'vwap\'s anchor must be "day", "week", "month", None or booleans, not {anchor!r}')
    times = getattr(close, "index", None)
    if not isinstance(times, pd.DatetimeIndex):
        raise SettingError(
            f"vwap needs times to start again each {anchor}: pass Series on a DatetimeIndex, a period, or anchor=None"
        )
    # Sessions are shared too, or a sweep could not share the VWAP that is computed from them.
    return recall((anchor, str(times.dtype)), [times.view("i8")], lambda: [_calendar_sessions(times, anchor)])[0]


def _calendar_sessions(times: pd.DatetimeIndex, anchor: str) -> Floats:
    dates = times.tz_localize(None).to_numpy().astype("datetime64[M]" if anchor == "month" else "datetime64[D]")
    numbers = dates.view(np.int64)
    # Day 0 was a Thursday, and weeks begin on Monday.
    return ((numbers + 3) // 7 if anchor == "week" else numbers).astype(np.float64)


@kernel
def _obv(close: Floats, volume: Floats, out: Floats) -> None:
    total, error, previous = 0.0, 0.0, -np.inf
    for i in range(len(close)):
        if not is_finite(close[i] + volume[i]):
            out[i] = np.nan
            continue
        flow = volume[i] * (1.0 * (close[i] > previous) - 1.0 * (close[i] < previous))
        # Knuth's two-sum recovers what each addition rounds away.
        rounded = total + flow
        added = rounded - total
        error += (total - (rounded - added)) + (flow - added)
        total, previous = rounded, close[i]
        out[i] = total + error


def _mfi(high: Floats, low: Floats, close: Floats, volume: Floats, period: int, out: Floats) -> None:
    inflow, outflow = np.empty((2, len(close)))
    _money_flows(high, low, close, volume, inflow, outflow)
    window_sums(read_only(inflow), period, out)
    window_sums(read_only(outflow), period, inflow)
    _share_of_flow(inflow, out)


@kernel
def _money_flows(high: Floats, low: Floats, close: Floats, volume: Floats, inflow: Floats, outflow: Floats) -> None:
    for i in range(min(1, len(close))):
        inflow[i] = outflow[i] = np.nan
    for i in range(len(close) - 1):
        now = at(i + 1)
        price = typical_price(high[now], low[now], close[now])
        change = price - typical_price(high[i], low[i], close[i])
        money, noise = price * volume[now] + 0 * change, _ROUNDING * abs(price)
        inflow[now], outflow[now] = money * (change > noise), money * (change < -noise)


@kernel
def _share_of_flow(outflow: Floats, inflow: Floats) -> None:
    """Overwrites `inflow`."""
    for i in range(len(inflow)):
        total = inflow[i] + outflow[i]
        inflow[i] = 50.0 if total == 0 else 100 * (inflow[i] / total)


@kernel
def _session_vwap(high: Floats, low: Floats, close: Floats, volume: Floats, sessions: Floats, out: Floats) -> None:
    session, anchor, money, traded = np.nan, 0.0, 0.0, 0.0
    for i in range(len(close)):
        price = typical_price(high[i], low[i], close[i])
        if not is_finite(price + volume[i]):
            out[i] = np.nan
            continue
        if sessions[i] != session or traded == 0:
            session, anchor, money, traded = sessions[i], price, 0.0, 0.0
        money += (price - anchor) * volume[i]
        traded += volume[i]
        out[i] = anchor + money / traded


def _rolling_vwap(high: Floats, low: Floats, close: Floats, volume: Floats, period: int, out: Floats) -> None:
    prices = np.empty(len(close))
    typical_prices(high, low, close, prices)
    window_weighted_means(read_only(prices), volume, period, out)
