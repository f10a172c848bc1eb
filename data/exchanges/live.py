"""A market's latest candles, and which of them have closed by the exchange's own clock."""

import contextlib
import email.utils
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.data.exchanges.ccxt_client import Exchange
from tapewalk.data.exchanges.download import candles_from, fetched_candles, part_of, rows_of
from tapewalk.data.intervals import format_interval
from tapewalk.data.periods import periods_of

SETTLING = pd.Timedelta(seconds=5)  # for an exchange to add a candle's last trades, unless it has begun the next
_NEXT_CANDLE_WAIT = pd.Timedelta(minutes=1)  # instead, on an exchange that is known to show forming candles
_LAST_PART_WAIT = pd.Timedelta(minutes=5)  # for the last of the exchange's shorter candles that make up one of ours
_OVERLAP = 20  # candles that are fetched again, to see revisions


class Latest(NamedTuple):
    closed: pd.DataFrame | None
    forming: pd.Timestamp | None  # the opening of the candle after those, if the exchange has begun it
    now: pd.Timestamp  # by the exchange's clock
    next_close: pd.Timestamp  # in the past, if that candle is overdue


class LiveMarket(Exchange):
    def __init__(self, exchange: Any, symbol: str, length: pd.Timedelta) -> None:
        super().__init__(exchange, symbol)
        self._length, self._title = length, f"{self.name} {symbol} {format_interval(length)}"
        self._skew = pd.Timedelta(0)  # of the exchange's clock, as the date of its last answer showed it
        self._shows_forming = False

    def share_client(self, other: "LiveMarket") -> None:
        """So that markets of one exchange count against one rate limit."""
        self._client = other._client

    def since(self, first: pd.Timestamp) -> Latest:
        """All candles from a time on. The older ones come through the cache of downloads."""
        stop = self._opening(min(self._now(), pd.Timestamp.now("UTC")) - _OVERLAP * self._length)
        if first >= stop:
            return self._latest(first, first)
        older = fetched_candles(self._given, self._symbol, self._length, self._opening(first), stop, True)
        if older is None:
            return self._latest(stop, stop)
        last = older.index[-1]  # it may have been cut short, on an exchange whose days do not begin at midnight
        latest = self._latest(last, last)
        closed = pd.concat([older.iloc[:-1] if latest.closed is not None else older, latest.closed])
        return latest._replace(closed=closed.loc[first.tz_convert("UTC") :])

    def after(self, last: pd.Timestamp) -> Latest:
        """The candles that follow a known one, and a few before it. None comes from the cache."""
        last = last.tz_convert("UTC")
        return self._latest(last - _OVERLAP * self._length, last)

    def _latest(self, first: pd.Timestamp, last: pd.Timestamp) -> Latest:
        now = self._now()  # before the candles are asked for, so that what has closed by it is whole in the answer
        start, end = (int(time.timestamp() * 1000) for time in (first, now))
        pages = [rows_of(page) for page in self.pages(start, end + 1, part_of(self._length), lambda wait: None)]
        self._note_skew()
        if not any(map(len, pages)):
            return Latest(None, None, now, last + 2 * self._length)
        rows = np.concatenate(pages)
        candles, periods = candles_from(rows, self._length, self._title)
        is_whole = pd.Timestamp(rows[-1, 0] + rows[-1, -1], unit="ms", tz="UTC") >= periods.ends[-1]
        self._shows_forming |= now < periods.ends[-1]
        wait = _LAST_PART_WAIT if not is_whole else _NEXT_CANDLE_WAIT if self._shows_forming else SETTLING
        wait = min(wait, self._length / 2)
        count = len(candles) - (now < periods.ends[-1] + wait)
        closed = candles.iloc[:count].loc[first.tz_convert("UTC") :]
        forming = candles.index[count] if count < len(candles) else None
        next_close = periods.ends[-1] + (self._length if forming is None else pd.Timedelta(0))
        return Latest(closed if len(closed) else None, forming, now, next_close)

    def _opening(self, time: pd.Timestamp) -> pd.Timestamp:
        return periods_of(pd.DatetimeIndex([time]).tz_convert("UTC").as_unit("us"), self._length).starts[0]

    def _now(self) -> pd.Timestamp:
        if self._client.has.get("fetchTime") and (stamp := self._request(self._client.fetch_time)):
            return pd.Timestamp(int(stamp), unit="ms", tz="UTC")
        if "_market" not in vars(self) and self._market:  # the first request
            self._note_skew()
        return pd.Timestamp.now("UTC") + self._skew

    def _note_skew(self) -> None:
        headers = {str(name).lower(): value for name, value in (self._client.last_response_headers or {}).items()}
        with contextlib.suppress(KeyError, TypeError, ValueError):
            self._skew = pd.Timestamp(email.utils.parsedate_to_datetime(headers["date"])) - pd.Timestamp.now("UTC")
