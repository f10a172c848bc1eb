"""What vendors call the columns of a candle."""

import functools
import re
import unicodedata

# Each role's names, best first, in lower case and without spaces, punctuation, accents or the word "price".
_NAMES = {
    "time": "unix unixtimestamp unixtime epoch opentime timeopen opentimestamp starttime timeperiodstart timestamp "
    "datetime transacttime tradetime gmttime localtime utctime timeutc time start ts t mts tsevent windowstart "
    "snappedat createdat fundingtime calctime czas zeit uhrzeit hora heure 时间",
    "close_time": "closetime timeclose closetimestamp closingtime endtime timeend endtimestamp timeperiodend barend",
    "date": "date tradedate tradingdate tradingday day dtyyyymmdd dt observationdate data datum fecha 日期 日付",
    "open": "open opening o pxopen openprc first otwarcie eroffn eroffnung eroffnungskurs erster ouverture ouv "
    "apertura abertura 开盘 开盘价 始値",
    "high": "high highest h pxhigh max maximum najwyzszy hoch plushaut maximo maxima massimo 最高 最高价 高値 "
    "askhi high1",
    "low": "low lowest l pxlow min minimum najnizszy tief plusbas minimo minima 最低 最低价 安値 bidlo low1",
    "close": "close closing closelast c pxlast last zamkniecie schluss schlusskurs zuletzt cloture dernier cierre "
    "fechamento chiusura ultimo 收盘 收盘价 終値 settle settlement prc trdprc1",
    "adj_close": "adjclose adjustedclose closeadj closeadjusted adjusted adjclosing adjustmentclose adjprice",
    "unadjusted_close": "unadjustedclose unadjclose closeunadj closeunadjusted",
    "dividend": "dividend divcash dividendamount exdividend cashdividend divamt dividends",
    "split": "split splitfactor splitcoefficient splitratio splits stocksplit stocksplits",
    "price": "price tradeprice p px",
    "bid": "bid bestbid bidpx bidpx00",
    "ask": "ask offer bestask askpx askpx00",
    "volume": "volume basevolume vol v volumefrom totalvolume realvolume volumetraded tradedvolume totaltradedquantity "
    "sharestraded pxvolume wolumen volumen stucke 成交量 出来高 tickvolume tickvol acvoluns",
    "size": "size qty quantity amount basesize q sz",
    "id": "tradeid aggtradeid tid id",
    "symbol": "permno symbol ticker asset pair productid instrument tic tscode 股票代码 instrumentid hdinstrumentid",
}
_RANKED = {name: (role, rank) for role, names in _NAMES.items() for rank, name in enumerate(names.split())}
ROLES = tuple(_NAMES)
TIMES = ("time", "date")
# These name a row's asset only where the rows bear that out.
VAGUE_SYMBOLS = ("code", "name", "stock", "security", "company", "contract", "coin", "market", "id", "代码")

_QUOTE_WORDS = {"quote", "currency", "to", "usd", "usdt", "usdc", "busd", "eur", "dollar", "notional", "ccy"}
_PART_WORDS = {"taker", "buy", "sell", "bid", "ask", "up", "down", "ma", "sma", "ema", "avg", "average", "adj"}
_PART_WORDS |= {"adjusted", "unadjusted", "weighted", "delta", "change", "ratio", "relative", "balance", "mean", "z"}


def words(name: str) -> list[str]:
    """The lower-case words of `adjClose`, `<OPEN>`, `4. close` or `Volume_(BTC)`."""
    return list(_words(name))


@functools.lru_cache(maxsize=4096)
def _words(name: str) -> tuple[str, ...]:
    plain = "".join(char for char in unicodedata.normalize("NFKD", name) if not unicodedata.combining(char))
    spaced = re.sub(r"^\d+[a-z]?\. ", "", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", plain))
    return tuple(re.findall(r"[^\W_]+|%", spaced.lower()))


def key(name: str) -> str:
    return "".join(_words(name))


@functools.lru_cache(maxsize=4096)
def ranked_role(name: str) -> tuple[str, int] | None:
    """What a column holds, and how plainly its name says so (0 is plainest)."""
    own = words(name)
    without_unit = words(re.sub(r"[(\[][^%]*[)\]]\s*$", "", name))
    for penalty, parts in ((0, own), (0, [word for word in own if word != "price"]), (50, without_unit)):
        if found := _RANKED.get("".join(parts)):
            return (
                None if found[0] == "volume" and penalty and is_quote_volume(name) else (found[0], found[1] + penalty)
            )
    return None


def role_of(name: str) -> str | None:
    found = ranked_role(name)
    return found[0] if found else None


def side_of(name: str) -> str | None:
    """`bid_open` for `BidOpen`, `bid.o` or `open_bid`, and so on; None for other names."""
    own = key(name)
    for side in ("bid", "ask"):
        if side in own and (role := role_of(own.replace(side, ""))) in ("open", "high", "low", "close"):
            return f"{side}_{role}"
    return None


def is_volume(name: str) -> bool:
    """Whether a column may hold a candle's whole volume, in either currency."""
    own = words(name)
    is_named = role_of(name) == "volume" or "volume" in own or key(name) == "volumeto"
    return is_named and not _PART_WORDS.intersection(own) and "%" not in own


def is_quote_volume(name: str) -> bool:
    return bool(_QUOTE_WORDS.intersection(words(name))) or key(name) == "volumeto"


def adds_up(name: str) -> bool:
    """Whether a longer candle's value is the sum of the shorter ones'."""
    own = set(words(name))
    counted = {"volume", "turnover", "trades", "count"} & own or role_of(name) in ("volume", "size", "dividend")
    return bool(counted) and not own & {"ma", "sma", "ema", "avg", "average", "mean", "weighted", "ratio", "change"}
