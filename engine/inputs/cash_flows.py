"""Deposits and funding rates, placed on the candles."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import ticks
from tapewalk.common.validation import is_finite, is_number, suggest
from tapewalk.data.intervals import DAY, parse_interval
from tapewalk.engine.alignment import are_opening_times, closing_times, refuse_unclear_weeks
from tapewalk.engine.broker import Broker, TableColumn, check_names
from tapewalk.engine.core.codes import NEVER
from tapewalk.engine.feed import CLOSES, Feed
from tapewalk.engine.inputs.dated import by_name, dated_numbers, naming, span_of
from tapewalk.errors import SettingError

PERIODS = {"day": "D", "week": "W", "month": "M", "quarter": "Q", "year": "Y"}
_LONGEST_CLOSURE = pd.Timedelta(days=5)
_LATE_STAMP = pd.Timedelta(seconds=30)  # exchanges stamp funding when they have booked it


def _is_regular(deposits: Any) -> bool:
    return isinstance(deposits, Mapping) and bool(deposits.keys() & {"amount", "every"})


def _deposits_inside(deposits: "pd.Series[float]", feed: Feed, first: int) -> "pd.Series[float]":
    """Those that fall to a traded candle. The data may begin after as long a closure as any within it."""
    times = feed.times
    if first == 0:
        longest = pd.Timedelta(int(np.diff(feed.ticks).max(initial=1)), unit=feed.unit)
        after = times[0] - min(longest, max(_LONGEST_CLOSURE, feed.interval))
    else:
        after = times[first - 1]
    return deposits[(deposits.index > after) & (deposits.index <= times[-1])]


def deposit_amounts(deposits: Any, feed: Feed, first: int) -> Floats:
    """The money paid in at each candle's close: that of the first candle to open at or after its time."""
    if not _is_regular(deposits):
        inside = _deposits_inside(dated_numbers("deposits", deposits, feed.zone), feed, first)
        return np.bincount(feed.rows(pd.DatetimeIndex(inside.index)), inside.to_numpy(), feed.length).astype(float)
    amount, every = deposits.get("amount"), deposits.get("every")
    if len(deposits) != 2 or not is_finite(amount):
        raise SettingError("regular deposits take a finite `amount` and `every`, and nothing else")
    if every not in PERIODS:
        raise SettingError(f"deposits cannot come every {every!r}; {suggest(every, PERIODS)}")
    passed = np.diff(feed.times[first:].tz_localize(None).to_period(PERIODS[every]).asi8).clip(0)
    is_coarser = feed.interval > parse_interval("3mo" if every == "quarter" else every)  # else closed days bring none
    return np.append(np.zeros(first + 1), amount * (passed if is_coarser else passed > 0))


def _funding_by_asset(funding: Any, feed: Feed) -> dict[str, "pd.Series[float]"]:
    if isinstance(funding, pd.DataFrame):
        by_asset: dict[str, Any] = TableColumn(
            {str(name): rates.dropna() for name, rates in by_name("funding", funding).items()}
        )
        if not feed.is_portfolio and (own := feed.frame.attrs.get("name")) in by_asset:  # as its file is named
            by_asset = {feed.names[0]: by_asset[own]}
    elif isinstance(funding, Mapping) and any(not is_number(rates) for rates in funding.values()):
        by_asset = dict(funding)
    else:
        return dict.fromkeys(feed.names, dated_numbers("funding", funding, feed.zone))
    check_names("funding", by_asset, feed.names)
    named = [name for name in feed.names if name in by_asset]
    return {name: dated_numbers(f"funding of {name!r}", by_asset[name], feed.zone) for name in named}


def _as_if_opening(rates: "pd.Series[float]", feed: Feed) -> "pd.Series[float]":
    """For candles dated by their ends: each payment as far after its candle's time as it lies into that candle."""
    closes, opens = (ticks(own.as_unit("us")) for own in (closing_times(feed.times, feed.interval), feed.times))
    length = feed.interval // pd.Timedelta(1, "us")
    edges, instants = np.append(closes[0] - length, closes), ticks(pd.DatetimeIndex(rates.index).as_unit("us"))
    is_inside = (edges[0] <= instants) & (instants < edges[-1])
    rows = edges.searchsorted(instants[is_inside], "right") - 1
    share = (instants[is_inside] - edges[rows]) / np.diff(edges)[rows]
    room = np.minimum(np.diff(opens, append=opens[-1] + length), length)
    moved = pd.to_datetime(opens[rows] + (share * room[rows]).astype(np.int64), unit="us", utc=True)
    return pd.Series(rates.to_numpy(float)[is_inside], moved)


def _funding_inside(rates: "pd.Series[float]", feed: Feed, first: int) -> "pd.Series[float]":
    if feed.interval > DAY and not are_opening_times(feed.times, feed.interval):
        with naming("funding"):
            refuse_unclear_weeks(rates.index, feed.times)
        rates = _as_if_opening(rates, feed)
    return rates[(rates.index >= feed.times[first]) & (rates.index < feed.times[-1] + feed.interval)]


def funding_schedules(funding: Any, feed: Feed, first: int) -> dict[str, tuple[Integers, Floats]]:
    """By asset, the times in nanoseconds and the rates. A stamp a moment away from a minute stands for that minute."""
    found: dict[str, Any] = {}
    for name, rates in _funding_by_asset(funding, feed).items():
        if feed.interval > _LATE_STAMP:
            rates = rates.set_axis(pd.DatetimeIndex(rates.index).tz_convert("UTC").round("min"))
        inside = _funding_inside(rates, feed, first)
        found[name] = np.append(ticks(pd.DatetimeIndex(inside.index).as_unit("ns")), NEVER), inside.to_numpy(copy=True)
    return found


def check_schedules(broker: Broker, feed: Feed, first: int) -> None:
    """Refuse deposits or funding of which nothing falls in the run."""
    schedules = {}
    if broker.deposits is not None and not _is_regular(broker.deposits):
        deposits = dated_numbers("deposits", broker.deposits, feed.zone)
        schedules["deposits"] = deposits, _deposits_inside(deposits, feed, first)
    if broker.funding is not None:
        for name, rates in _funding_by_asset(broker.funding, feed).items():
            if not np.isnan(feed.prices[feed.names.index(name)][CLOSES][first:]).all():
                whose = f"funding of {name!r}" if feed.is_portfolio else "funding"
                schedules[whose] = rates, _funding_inside(rates, feed, first)
    for name, (given, inside) in schedules.items():
        if inside.empty and not given.empty:
            raise SettingError(
                f"{name}: the times run {span_of(given.index)}, wholly outside the traded candles, which run "
                f"{span_of(feed.times[first:])}; check their dates and unit, or leave the setting out"
            )
