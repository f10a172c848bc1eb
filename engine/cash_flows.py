"""Deposits and funding rates, placed on the candles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.validation import is_finite, is_number, suggest
from tapewalk.engine.broker import Schedule
from tapewalk.engine.feed import Feed
from tapewalk.errors import SettingError

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}


def _on_candles(name: str, schedule: Any, feed: Feed, first: int) -> np.ndarray:
    """Each number, added to the first candle that opens at or after its time. Times outside the run do not count."""
    try:
        if not isinstance(schedule, pd.Series):
            schedule = pd.Series(dict(schedule))
        if not isinstance(schedule.index, pd.DatetimeIndex):
            if any(map(is_number, schedule.index)):
                raise TypeError("its keys are numbers")
            times = [feed.moment(time).tz_convert("UTC") for time in schedule.index]
            schedule = schedule.set_axis(pd.DatetimeIndex(times, tz="UTC"))
        amounts = schedule.to_numpy(dtype=float)
    except (TypeError, ValueError) as error:
        raise SettingError(f"{name} must map times to numbers: {error}") from error
    if not np.isfinite(amounts).all() or schedule.index.hasnans:
        raise SettingError(
            f"{name} has no finite number, or no time, at {schedule.index[np.argmin(np.isfinite(amounts))]}"
        )
    times = schedule.index
    rows = feed.rows(times)
    start = feed.times[first] if times.tz is not None else feed.times[first].tz_localize(None)
    inside = (times >= start) & (rows < feed.length)
    return np.bincount(rows[inside], amounts[inside], feed.length).astype(float)


def deposit_amounts(deposits: Schedule, feed: Feed, first: int) -> np.ndarray:
    """The money paid in at each candle's close."""
    if not (isinstance(deposits, Mapping) and deposits.keys() & {"amount", "every"}):
        return _on_candles("deposits", deposits, feed, first)
    amount, every = deposits.get("amount"), deposits.get("every")
    if len(deposits) != 2 or not is_finite(amount):
        raise SettingError("regular deposits take a finite `amount` and `every`, and nothing else")
    if every not in PERIODS:
        raise SettingError(f"deposits cannot come every {every!r}; {suggest(every, PERIODS)}")
    periods = feed.times.tz_localize(None).to_period(PERIODS[every])
    amounts = np.zeros(feed.length)
    amounts[first + 1 :][periods[first + 1 :] != periods[first:-1]] = amount
    return amounts


def funding_rates(funding: Schedule, feed: Feed, first: int) -> dict[str, np.ndarray]:
    """By asset, the rate that is due at each candle's open."""
    by_asset: dict[Any, Any]
    if isinstance(funding, pd.DataFrame):
        by_asset = {name: rates.dropna() for name, rates in funding.items()}
    elif isinstance(funding, Mapping) and any(not is_number(rates) for rates in funding.values()):
        by_asset = dict(funding)
    else:
        by_asset = dict.fromkeys(feed.names, funding)
    return {name: _on_candles("funding", rates, feed, first) for name, rates in by_asset.items()}
