"""One market's candles from an exchange, a page at a time, through ccxt."""

import contextlib
import functools
import time
from collections.abc import Callable, Iterable, Iterator
from typing import Any

from tapewalk.common.validation import nearest
from tapewalk.errors import DataError, MissingExtraError

Rows = list[list[float]]

_DAY = 86_400_000
_RETRY_WAITS = (1, 2, 4, 8, 16, 32, 60, 60)  # seconds
_RETRIES_UNREACHED = 2  # an exchange that has never answered is not waited for long
_SAFE_PAGE = 100  # candles, where ccxt does not know the exchange's limit


class Exchange:
    """Times are Unix milliseconds. Nothing is imported or requested until a page is."""

    def __init__(self, exchange: Any, symbol: str, on_wait: Callable[[str], None]) -> None:
        """`exchange` is a ccxt id, or a ccxt client."""
        self.name = exchange.lower() if isinstance(exchange, str) else str(exchange.id)
        self._given, self._symbol, self._on_wait = exchange, symbol, on_wait
        self._has_answered = False

    def pages(self, start: int, end: int, length: int) -> Iterator[tuple[Rows, int]]:
        """Candles that open from `start` to before `end` and fit into `length`, and the time each page has reached."""
        timeframe, step = self._timeframe(length)
        symbol, limit = self._market
        fetch = functools.partial(self._client.fetch_ohlcv, symbol, timeframe, limit=limit)
        while start < end:
            page = sorted(
                (row[:6] for row in self._request(functools.partial(fetch, since=start))), key=lambda row: row[0]
            )
            page = [row for row in page if row[0] >= start]
            # Coinbase leaves out intervals without trades, so only an empty page proves its whole span empty.
            start = min(int(page[-1][0]) + step if page else start + limit * step, end)
            yield [row for row in page if row[0] < end], start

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
        for name in self._client.timeframes or ():
            with contextlib.suppress(Exception):  # ccxt lists a few names that it cannot parse itself
                steps[name] = self._client.parse_timeframe(name) * 1000
        fitting = [name for name, step in steps.items() if step and length % step == 0 and _DAY % step == 0]
        if not fitting:
            raise DataError(f"{self.name} has no candles that make up this interval; it has {', '.join(steps)}")
        longest = max(fitting, key=steps.__getitem__)
        return longest, steps[longest]

    @functools.cached_property
    def _market(self) -> tuple[str, int]:
        """ccxt's name for the symbol, and the most candles in a page."""
        markets = self._request(self._client.load_markets)
        spellings = (self._symbol, self._symbol.upper())
        known = next((name for name in spellings if name in markets or name in self._client.markets_by_id), None)
        if known is None:
            raise DataError(f"{self.name} has no market {self._symbol!r}{_hint(self._symbol.upper(), markets)}")
        market = self._client.market(known)
        features = (self._client.features or {}).get(market["type"]) or {}
        features = features.get("inverse" if market.get("inverse") else "linear") or features
        return market["symbol"], (features.get("fetchOHLCV") or {}).get("limit") or _SAFE_PAGE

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
                if not (wait and is_hopeful and isinstance(error, ccxt.NetworkError)):
                    verb = "could not be reached" if isinstance(error, ccxt.NetworkError) else "refused"
                    verb = "keeps limiting the rate" if is_limited else verb
                    raise DataError(f"{self.name} {verb}: {' '.join(str(error).split())[:300]}") from None
                self._on_wait(f"{self.name} {'limits the rate' if is_limited else 'did not answer'}; waiting {wait} s")
                time.sleep(wait)
            else:
                self._has_answered = True
                return answer


def _hint(name: str, names: Iterable[str]) -> str:
    return f"; did you mean {match}?" if (match := nearest(name, names)) else ""
