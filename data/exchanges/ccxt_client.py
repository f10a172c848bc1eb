"""One market's candles from an exchange, a page at a time, through ccxt."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple

from tapewalk.common.validation import nearest
from tapewalk.data.exchanges.paging import DAY, paging_of, timeframes_of
from tapewalk.errors import DataError, MissingExtraError, warn

Rows = list[list[float]]

_RETRY_WAITS = (1, 2, 4, 8, 16, 32, 60, 60)  # seconds
_RETRIES_UNREACHED = 2  # an exchange that has never answered is not waited for long


class Page(NamedTuple):
    rows: Rows
    reached: int  # no candle that opens before this time is still to come
    step: int  # how long each of its candles lasts


class Exchange:
    """Times are Unix milliseconds. Nothing is imported or requested until a page is."""

    def __init__(self, exchange: Any, symbol: str) -> None:
        """`exchange` is a ccxt id, or a ccxt client."""
        self.name = exchange.lower() if isinstance(exchange, str) else str(exchange.id)
        self._given, self._symbol = exchange, symbol
        self._on_wait: Callable[[str], None] = lambda message: None
        self._has_answered = False

    @property
    def settings(self) -> str:
        """What besides the symbol decides which candles a caller's own client gets."""
        options = getattr(self._given, "options", None)
        if options is None:
            return ""
        deciding = {name: options.get(name) for name in ("defaultType", "defaultSubType", "uta", "fetchOHLCV")}
        return repr((deciding, getattr(self._given, "isSandboxModeEnabled", False)))

    def pages(self, start: int, end: int, length: int, on_wait: Callable[[str], None]) -> Iterator[Page]:
        """Candles that open from `start` to before `end` and fit into `length`."""
        self._on_wait = on_wait
        timeframe, step = self._timeframe(length)
        paging = paging_of(self._client, self._market)
        full, sure = paging.sizes(self._client, self._market, step)
        if self._market.get("contractSize") not in (None, 1) and not paging.is_known:
            warn(f"{self.name} may count the volume of {self._symbol} in contracts, not in units of the asset")

        def fetch(size: int) -> Rows:
            span = {"params": {"until": start + size * step - 1}} if paging.by_until else {"limit": size}
            call = functools.partial(self._client.fetch_ohlcv, self._market["symbol"], timeframe, since=start, **span)
            return sorted((row[:6] for row in self._request(call) if row[0] >= start), key=lambda row: row[0])

        size = full
        while start < end:
            page = fetch(size)
            # An exchange may leave out intervals without trades, but also look at less than was asked for, or send
            # the latest candles of the span. So missing ones are asked for alone before they are taken not to exist.
            while (missing := (int(page[0][0]) - start) // step if page else size) and min(missing, sure) < size:
                if paging.is_exact:
                    break
                size = min(missing, sure)
                earlier = fetch(size)
                if earlier or missing > sure:
                    page = earlier
            start = min(int(page[-1][0]) + step if page else start + size * step, end)
            size = full if page else sure
            rows = [self._in_units(row) if paging.in_contracts else row for row in page if row[0] < end]
            yield Page(rows, start, step)

    def _in_units(self, row: list[float]) -> list[float]:
        """A candle whose volume counts contracts. An inverse one is worth a sum of money, not some of the asset."""
        size = abs(self._market.get("contractSize") or 1)
        if self._market.get("inverse"):
            size /= (row[2] + row[3] + row[4]) / 3
        return [*row[:5], row[5] and row[5] * size]

    @functools.cached_property
    def _client(self) -> Any:
        try:
            import ccxt
        except ImportError:
            raise MissingExtraError("Downloading candles", "download") from None
        if not isinstance(self._given, str):
            return self._given
        if self.name not in ccxt.exchanges:
            raise DataError(f"ccxt knows no exchange {self.name!r}{_hint(self.name, ccxt.exchanges)}")
        return getattr(ccxt, self.name)({"requests_trust_env": True})  # so that HTTPS_PROXY is obeyed

    def _timeframe(self, length: int) -> tuple[str, int]:
        """The exchange's longest interval that makes up ours. Exchanges differ on when weeks and months start."""
        if not self._client.has.get("fetchOHLCV"):
            raise DataError(f"{self.name} serves no candles")
        steps = {}
        for name in timeframes_of(self._client, self._market):
            with contextlib.suppress(Exception):  # ccxt lists a few names that it cannot parse itself
                steps[name] = self._client.parse_timeframe(name) * 1000
        fitting = [name for name, step in steps.items() if step and length % step == 0 and DAY % step == 0]
        if not fitting:
            raise DataError(f"{self.name} has no candles that make up this interval; it has {', '.join(steps)}")
        longest = max(fitting, key=steps.__getitem__)
        return longest, steps[longest]

    @functools.cached_property
    def _market(self) -> dict[str, Any]:
        markets = self._request(self._client.load_markets)
        spellings = (self._symbol, self._symbol.upper())
        known = next((name for name in spellings if name in markets or name in self._client.markets_by_id), None)
        if known is None:
            raise DataError(f"{self.name} has no market {self._symbol!r}{_hint(self._symbol.upper(), markets)}")
        return dict(self._client.market(known))

    def _request(self, call: Callable[[], Any]) -> Any:
        import ccxt

        waits = iter(enumerate(_RETRY_WAITS))
        while True:
            try:
                answer = call()
            except ccxt.BaseError as error:
                is_limited = isinstance(error, ccxt.RateLimitExceeded | ccxt.DDoSProtection)
                tries, wait = next(waits, (0, 0))
                is_hopeful = is_limited or self._has_answered or tries < _RETRIES_UNREACHED
                if not (wait and is_hopeful and isinstance(error, ccxt.OperationFailed)):
                    verb = "could not be reached" if isinstance(error, ccxt.OperationFailed) else "refused"
                    verb = "keeps limiting the rate" if is_limited else verb
                    raise DataError(f"{self.name} {verb}: {' '.join(str(error).split())[:300]}") from None
                self._on_wait(f"{self.name} {'limits the rate' if is_limited else 'did not answer'}; waiting {wait} s")
                time.sleep(wait)
            else:
                self._has_answered = True
                return answer


def _hint(name: str, names: Iterable[str]) -> str:
    return f"; did you mean {match}?" if (match := nearest(name, names)) else ""
