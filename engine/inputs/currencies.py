"""The rate of each asset's currency, at each candle's close."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.validation import is_finite, is_number
from tapewalk.data.intervals import DAY, format_interval, interval_of
from tapewalk.data.readers.known_times import with_last_days
from tapewalk.engine.alignment import are_opening_times, first_rows
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import CLOSES, Feed
from tapewalk.engine.inputs.dated import by_name, dated_numbers, naming, span_of
from tapewalk.engine.period_prices import regular_interval
from tapewalk.errors import SettingError

_STALE = pd.Timedelta(days=10)
_MOMENT = pd.Timedelta(1, "us")


class Currencies(NamedTuple):
    rates: Floats  # a row for each currency
    rows: list[int]  # by asset, its row counted from 1; 0 for the account's own currency


def currencies_of(broker: Broker, feed: Feed, first: int) -> Currencies | None:
    """None if every asset is in the account's currency."""
    fx: Any = {} if broker.fx is None else broker.fx
    if not isinstance(fx, Mapping | pd.DataFrame):
        raise SettingError('fx must give each currency its rates, as in fx={"JPY": series}')
    fx = by_name("fx", fx) if isinstance(fx, pd.DataFrame) else fx
    named = broker.by_asset("currency", feed.names)
    for asset, currency in zip(feed.names, named, strict=True):
        if currency is not None and currency not in fx:
            raise SettingError(
                f"{asset!r} is in {currency}, which has no rate: give fx={{{currency!r}: series}}, the account's money "
                f"for one {currency}; or fx={{{currency!r}: 1}} if that is the account's own currency"
            )
    foreign = [currency for currency in fx if not (is_number(fx[currency]) and fx[currency] == 1)]
    unnamed = [asset for asset, currency in zip(feed.names, named, strict=True) if currency is None]
    if unnamed and (unused := [currency for currency in foreign if currency not in named]):
        raise SettingError(
            f"fx has rates for {unused[0]}, but no asset is in it, and {', '.join(map(repr, unnamed[:5]))} "
            f"{'has' if len(unnamed) == 1 else 'have'} no currency: give currency={{{unnamed[0]!r}: {unused[0]!r}}} "
            "or the like, or leave those rates out"
        )
    used = [currency for currency in foreign if currency in named]
    if not used:
        return None
    rates = [
        _on_closes(str(currency), fx[currency], feed, first, [at for at, own in enumerate(named) if own == currency])
        for currency in used
    ]
    return Currencies(np.array(rates), [used.index(own) + 1 if own in used else 0 for own in named])


def _on_closes(currency: str, given: Any, feed: Feed, first: int, columns: list[int]) -> Floats:
    """Rates are read as candles' closes: one stamped with an opening time counts from the end of its own interval."""
    name = f"fx[{currency!r}]"
    if is_number(given):
        if not (is_finite(given) and given > 0):
            raise SettingError(f"{name} must be above 0, not {given!r}")
        return np.full(feed.length, float(given))
    rates = dated_numbers(name, with_last_days(given), feed.zone, may_lack=True)
    if (rates <= 0).any():
        raise SettingError(f"{name} must be above 0, but is {rates.min():g} at {rates.idxmin()}")
    stamps = pd.DatetimeIndex(rates.index)
    own = interval_of(stamps.unique()) if stamps.nunique() > 1 else feed.interval
    if own > max(feed.interval, DAY) and regular_interval(stamps) is not None and are_opening_times(stamps, own):
        raise SettingError(
            f"{name} has a rate every {format_interval(own)}, dated by the period's start, and a period's close or "
            "mean is not known then. Date each by the period's last day; or, if they are the rates of their dates, "
            'pass `rates.asfreq("D").ffill()`'
        )
    if feed.interval >= max(own, DAY):  # such candles may be stamped at their ends
        with naming(name):
            begins = first_rows(stamps, feed.times)
    else:
        # The first candle to close once each rate is known; or the last to open before its time, if that closes later.
        begins = feed.rows(stamps + (min(own, DAY) - feed.interval))
        begins = np.maximum(begins, feed.rows(stamps + _MOMENT) - 1)
    # A run may begin inside the first rate's own day, as no earlier one can be had.
    since = min(begins[0], feed.rows(stamps[:1])[0]) if len(rates) else feed.length
    until = feed.rows(stamps[-1:] + max(_STALE, 2 * own))[0] if len(rates) else feed.length
    for column in columns:
        for start, stop in ((first, since), (max(first, until), feed.length)):
            if (has_candle := ~np.isnan(feed.prices[column][CLOSES][start:stop])).any():
                raise SettingError(
                    f"{feed.names[column]!r} has no {currency} rate at {feed.times[start + has_candle.argmax()]}, as "
                    f"{name} runs {span_of(stamps)}; give rates for all its candles, or narrow the run with `start` "
                    "and `end`"
                )
    if rates.empty:
        return np.ones(feed.length)
    begins[0] = 0
    return np.repeat(rates.to_numpy(), np.diff(begins, append=feed.length))
