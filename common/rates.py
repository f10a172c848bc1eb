"""Yearly rates that change with time, such as a Treasury bill's."""

from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.times import first_instants
from tapewalk.errors import SettingError

_HOLIDAYS, _A_MONTH = pd.Timedelta(days=7), pd.Timedelta(days=31)
_FEW_CHANGES = 12  # rates; so short a series lists changes, of which the last stays in force


def rates_on_candles(name: str, rates: "pd.Series[Any]", times: pd.DatetimeIndex) -> Floats:
    """The rate in force as each candle opens: the latest by then. Times without a zone are in the candles' zone."""
    rates = _checked(name, rates)
    stamps = pd.DatetimeIndex(rates.index)
    if times.tz is None:
        stamps = stamps.tz_localize(None)
    elif stamps.tz is None:
        stamps = first_instants(stamps, times.tz)
    span = f"its rates run from {stamps[0]:%Y-%m-%d} to {stamps[-1]:%Y-%m-%d}"
    if stamps[0] > min(times[0] + _HOLIDAYS, times[-1]):
        raise SettingError(
            f"{name} has no rate for the first candle, {times[0]:%Y-%m-%d}: {span}; add earlier ones, or `start` later"
        )
    which, time = ("last", times[-1]) if len(stamps) > _FEW_CHANGES else ("first", times[0])
    if len(stamps) > 1 and time - stamps[-1] > max(3 * (stamps[1:] - stamps[:-1]).max(), _A_MONTH):
        raise SettingError(f"{name} ends long before the {which} candle, {time:%Y-%m-%d}: {span}; add later ones")
    begins = times.searchsorted((stamps.tz_convert("UTC") if times.tz else stamps).ceil(times.unit).as_unit(times.unit))
    begins[0] = 0
    return np.repeat(rates.to_numpy(), np.diff(begins, append=len(times)))


def _checked(name: str, rates: "pd.Series[Any]") -> "pd.Series[float]":
    """As numbers on rising times, without the empty ones."""
    try:
        if rates.index.dtype.kind in "fiub":
            raise TypeError
        index = rates.index.to_timestamp() if isinstance(rates.index, pd.PeriodIndex) else rates.index
        times = pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"))
    except (TypeError, ValueError):
        raise SettingError(f"{name} must be indexed by time: convert its index with pandas.to_datetime") from None
    try:
        known = rates.astype(np.float64).set_axis(times)[times.notna()].dropna().sort_index(kind="stable")
    except (TypeError, ValueError) as error:
        raise SettingError(f"{name} must hold numbers: {error}") from None
    if known.empty:
        raise SettingError(f"{name} holds no rate")
    if (largest := known.abs().max()) >= 1:
        raise SettingError(
            f"{name} holds {largest:g}, but a rate is a fraction, such as 0.04 for 4%: divide percentages by 100"
        )
    return known
