"""How the largest exchanges page, where ccxt's `features` say otherwise or say nothing.

Each entry follows the `fetch_ohlcv` of that exchange in ccxt's source, from which its regional variants inherit.
"""

from dataclasses import dataclass
from typing import Any

DAY = 86_400_000
_SAFE_PAGE = 100  # candles, where ccxt does not know the exchange's limit
_SAFE_DAYS = 90


@dataclass(frozen=True)
class Paging:
    most: int | None = None  # candles in the span that one request covers, if fewer than `features` says
    most_days: int | None = None
    by_until: bool = False  # with a `limit`, the exchange ignores the span and sends its latest candles
    in_contracts: bool = False  # the volume is a number of contracts
    is_exact: bool = False  # a request covers just the span asked for, so what it lacks does not exist
    is_known: bool = True

    def sizes(self, client: Any, market: dict[str, Any], step: int) -> tuple[int, int]:
        """The candles to ask for; and those to ask for where a page that lacks some must be proof of their absence."""
        features = (client.features or {}).get(market["type"]) or {}
        features = features.get("inverse" if market.get("inverse") else "linear") or features
        size = (features.get("fetchOHLCV") or {}).get("limit") or _SAFE_PAGE
        size = min(size, self.most or size, self.most_days * DAY // step if self.most_days else size)
        return size, size if self.is_known else min(size, _SAFE_PAGE, _SAFE_DAYS * DAY // step)


_AS_FEATURES_SAY = ("binance", "bybit", "coinbase", "gate", "htx", "kraken", "kucoin", "okx", "upbit")
_PAGING = {
    **{(name, kind): Paging() for name in _AS_FEATURES_SAY for kind in ("spot", "linear", "inverse")},
    ("binance", "inverse"): Paging(most_days=200),
    # Asked for more than its history endpoint serves, ccxt moves the start of the span later.
    ("bitget", "spot"): Paging(most=100),
    ("coinbaseexchange", "spot"): Paging(is_exact=True),
    ("mexc", "spot"): Paging(most=500),
    **{
        (name, kind): paging
        for kind in ("linear", "inverse")
        for name, paging in (
            ("bitget", Paging(most=100, most_days=90)),
            ("gate", Paging(in_contracts=True)),
            ("htx", Paging(most_days=700, by_until=True)),
            ("kucoin", Paging(most=200, in_contracts=True)),
            ("mexc", Paging(in_contracts=True)),
        )
    },
}


def paging_of(client: Any, market: dict[str, Any]) -> Paging:
    kind = "inverse" if market.get("inverse") else "linear" if market.get("contract") else "spot"
    names = (client.id, *(base.__name__ for base in type(client).__mro__))
    return next((_PAGING[name, kind] for name in names if (name, kind) in _PAGING), Paging(is_known=False))


def timeframes_of(client: Any, market: dict[str, Any]) -> list[str]:
    """The exchange's intervals, less those that this kind of market lacks."""
    kind = "swap" if market.get("contract") else "spot"
    listed = list(client.timeframes or ())
    for options in (client.options, client.options.get("fetchOHLCV")):
        by_kind = options.get("timeframes") if isinstance(options, dict) else None
        if isinstance(by_kind, dict) and isinstance(own := by_kind.get(kind), dict):
            return [name for name in listed if own.get(name) is not None]
    return listed
