"""What a policy sees of the market: named indicators, and the user's own."""

import ast
import copy
import functools
import hashlib
import inspect
import re
import textwrap
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import numpy.typing as npt
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.frames import lazy_copy, same_labels
from tapewalk.common.validation import nearest, suggest
from tapewalk.data import slower
from tapewalk.data.intervals import format_interval, parse_interval
from tapewalk.errors import PolicyError, SettingError
from tapewalk.indicators import returns, sma, stdev, zscore

OwnIndicator = Callable[[pd.DataFrame], Any]

_SCORED_OVER = 96
_RECENT_SPAN, _RECENT_FEWEST = 60, 20  # candles
LIMIT = 30.0  # deviations; beyond any z-score over 672 candles


def _ratio(above: Floats, below: Floats) -> Floats:
    """A flat stretch gives 0 / 0, which counts as no change."""
    return np.divide(above, below, out=np.ones(len(above)), where=below != 0)


def _score(values: Floats, period: int = _SCORED_OVER) -> Floats:
    return np.asarray(zscore(values, period))


def _gap(values: Floats, period: int) -> Floats:
    return _score(_ratio(values, sma(values, period)) - 1)


def _average_gap(close: Floats, fast: int, slow: int) -> Floats:
    return _score(sma(close, fast) / sma(close, slow) - 1)


def _gap_change(close: Floats, period: int) -> Floats:
    stretch = close / sma(close, period)
    return _score(stretch / sma(stretch, 12))


def _deviation(close: Floats, period: int) -> Floats:
    return np.asarray(stdev(returns(close), period))


def _volatility_score(close: Floats, period: int) -> Floats:
    return _score(_deviation(close, period))


def _volatility_gap(close: Floats, fast: int, slow: int) -> Floats:
    return _gap(_deviation(close, fast), slow)


def _trend(close: Floats, period: int) -> Floats:
    # A random walk strays from its mean over n candles by sqrt(n / 3) deviations of a return.
    spread = _deviation(close, max(period, 672)) * np.sqrt(period / 3)
    return np.asarray(np.arcsinh(np.log(close / sma(close, period)) / np.maximum(spread, 1e-12)))


def _turbulence(close: Floats, fast: int, slow: int) -> Floats:
    return 2 * np.log(np.maximum(_ratio(_deviation(close, fast), _deviation(close, slow)), 0.1))


def recent_mean(values: Floats) -> Floats:
    """The exponential mean by which volatility is judged."""
    return pd.Series(values).ewm(span=_RECENT_SPAN, min_periods=_RECENT_FEWEST).mean().to_numpy()


def _log_return(close: Floats, period: int) -> Floats:
    changes = np.full(len(close), np.nan)
    changes[period:] = np.log(close[period:] / close[: max(len(close) - period, 0)])
    return changes


def direction(close: Floats, period: int) -> Floats:
    return np.asarray(np.sign(_log_return(close, period)))


def _move(close: Floats, period: int) -> Floats:
    spread = np.sqrt(period * recent_mean(_log_return(close, 1) ** 2))
    return np.asarray(np.tanh(_log_return(close, period) / np.maximum(spread, 1e-30)))


# Name to the column it reads and its formula, whose other arguments are periods.
_FAMILIES: dict[str, tuple[str, Callable[..., Floats]]] = {
    "price_gap": ("close", _gap),
    "average_gap": ("close", _average_gap),
    "gap_change": ("close", _gap_change),
    "volume_score": ("volume", _score),
    "volume_gap": ("volume", _gap),
    "volatility_score": ("close", _volatility_score),
    "volatility_gap": ("close", _volatility_gap),
    "trend": ("close", _trend),
    "turbulence": ("close", _turbulence),
    "direction": ("close", direction),
    "move": ("close", _move),
}
_OF_ONE_CANDLE = ("direction", "move")  # families that a period of 1 makes sense for
_GAPS = (
    *("price_gap(12)", "price_gap(96)", "price_gap(672)"),
    *("average_gap(4/36)", "average_gap(12/96)", "gap_change(12)", "gap_change(96)"),
)
_RULE = tuple(f"direction({n})" for n in (10, 20, 40, 80, 160))
GROUPS = {
    "paper": (
        *_GAPS,
        *("volume_score(12)", "volume_score(96)", "volume_score(672)"),
        *("volume_gap(12)", "volume_gap(96)", "volume_gap(672)"),
        *("volatility_score(12)", "volatility_score(96)", "volatility_score(672)"),
        *("volatility_gap(12/96)", "volatility_gap(96/672)"),
    ),
    "price": (
        *_GAPS,
        "turbulence(12/96)",
        "turbulence(96/672)",
        *(f"trend({n})" for n in (2, 4, 12, 32, 96, 288, 672)),
    ),
    "rule": _RULE,
    "portfolio": (
        *_RULE,
        *(f"move({n})" for n in (1, 5, 20, 60)),
        *(f"{across}(move({n}))" for across in ("market", "rank") for n in (1, 5, 20, 60)),
    ),
}


@dataclass(frozen=True)
class Indicator:
    name: str
    compute: OwnIndicator
    reads_volume: bool = False
    code: str | None = None  # of a user's own: a hash of its source, empty if that cannot be had
    column: str = ""  # the extra column that it is
    across: str = ""  # "market" or "rank", of what `compute` gives for each asset

    @property
    def base(self) -> str:
        """The name of what `compute` gives."""
        return self.name[len(self.across) + 1 : -1] if self.across else self.name

    @property
    def needs_scaling(self) -> bool:
        return self.code is not None or (bool(self.column) and self.across != "rank")

    def __deepcopy__(self, memo: dict[int, Any]) -> "Indicator":
        """A built-in one has no state, and the look-ahead check copies a strategy dozens of times."""
        return self if self.code is None else replace(self, compute=copy.deepcopy(self.compute, memo))


def _built_in(name: str) -> Indicator | None:
    """A family or a column; on slower candles, as in `move(4)@1w`; or across assets, as in `rank(move(4))`."""
    if match := re.fullmatch(r"\s*(market|rank)\((.+)\)\s*", name):
        if (inner := _built_in(match[2])) is None or inner.across:
            return None
        return replace(inner, name=f"{match[1]}({inner.name})", across=match[1])
    if match := re.fullmatch(r"(.+\))\s*@\s*(\w+)\s*", name):
        if (inner := _built_in(match[1])) is None:
            return None
        interval = format_interval(parse_interval(match[2]))
        slow = f"{inner.base}@{interval}"
        compute = functools.partial(_on_slower, inner.compute, interval)
        return replace(inner, name=f"{inner.across}({slow})" if inner.across else slow, compute=compute)
    if match := re.fullmatch(r"\s*column\((.+)\)\s*", name):
        column = match[1].strip()
        return Indicator(f"column({column})", functools.partial(_apply, np.asarray, column, ()), column=column)
    return _of_family(name)


def _on_slower(compute: OwnIndicator, interval: str, candles: pd.DataFrame) -> Floats:
    return np.asarray(slower(candles, interval, compute))


def _of_family(name: str) -> Indicator | None:
    # Periods are parted by a slash, since YAML would split `[average_gap(4, 36)]` at the comma.
    match = re.fullmatch(r"(\w+)\((\d{1,9}(?:[/,]\d{1,9})*)\)", name.replace(" ", ""))
    if not match or match[1] not in _FAMILIES:
        return None
    field, formula = _FAMILIES[match[1]]
    periods = [int(period) for period in re.split("[/,]", match[2])]
    wanted = list(inspect.signature(formula).parameters)[1:]
    if len(periods) != len(wanted) or min(periods) < (1 if match[1] in _OF_ONE_CANDLE else 2):
        least = "1 candle" if match[1] in _OF_ONE_CANDLE else "2 candles"
        raise SettingError(f"indicator {name!r}: write {match[1]}({'/'.join(wanted)}), with {least} or more in each")
    canonical = f"{match[1]}({'/'.join(map(str, periods))})"
    return Indicator(canonical, functools.partial(_apply, formula, field, periods), field == "volume")


def _apply(formula: Callable[..., Floats], field: str, periods: Sequence[int], candles: pd.DataFrame) -> Floats:
    return formula(candles[field].to_numpy(float), *periods)


def _own(name: str, function: OwnIndicator) -> Indicator:
    """Saved policies hold this hash, so it is of the source alone: bytecode changes with Python's version."""
    try:
        source = ast.unparse(ast.parse(textwrap.dedent(inspect.getsource(function))))  # without comments or layout
    except (OSError, TypeError, SyntaxError):
        return Indicator(name, function, code="")
    return Indicator(name, function, code=hashlib.sha256(source.encode()).hexdigest()[:16])


def check_list(wanted: Any) -> None:
    if not isinstance(wanted, list | tuple) or not all(isinstance(item, str) or callable(item) for item in wanted):
        raise SettingError(f"indicators must be a list of names and functions, such as ['paper'], not {wanted!r}")


def resolve(wanted: Sequence[str | OwnIndicator], own: Mapping[str, Any]) -> tuple[Indicator, ...]:
    """The indicators for groups, built-in names, functions, and names of functions in `own`."""
    found: list[Indicator] = []
    for item in wanted:
        if callable(item):
            found.append(_own(getattr(item, "__name__", type(item).__name__), item))
        elif item in GROUPS:
            found.extend(resolve(GROUPS[item], {}))
        elif indicator := _built_in(item):
            found.append(indicator)
        elif callable(own.get(item)):
            found.append(_own(item, own[item]))
        else:
            known = [*GROUPS, *(name for group in GROUPS.values() for name in group), *own]
            hint = f" (did you mean {match}?)" if (match := nearest(item, known)) else ""
            raise SettingError(
                f"no indicator {item!r}{hint}: name a group ({', '.join(GROUPS)}), a function in indicator_file, "
                f"column(NAME), or one of {', '.join(_FAMILIES)} with its periods, as in average_gap(4/36), "
                "move(4)@1w, market(move(20)) or rank(move(20))"
            )
    if not found:
        raise SettingError("indicators is empty: a policy needs at least one")
    names = [indicator.name for indicator in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SettingError(f"indicators has two called {twice}: list each once, and give each function its own name")
    return tuple(found)


def universe_field(indicators: Sequence[Indicator]) -> str:
    """The name "member", unless a user's function that does not read that field might compare non-members.

    A run shows the history of assets outside the universe only to a strategy that names the field.
    """
    codes = [getattr(each.compute, "__code__", None) for each in indicators if each.code is not None]
    return "member" if all(code and "member" in (*code.co_names, *code.co_consts) for code in codes) else ""


def check_columns(indicators: Sequence[Indicator], candles: pd.DataFrame) -> None:
    fields = [str(name) for name in candles.columns.unique(0)]
    for each in indicators:
        if each.reads_volume and not (candles["volume"].to_numpy() > 0).any():
            raise PolicyError(f"the candles have no volume, which {each.name} needs: set indicators to [price]")
        if each.column and each.column not in fields:
            raise PolicyError(f"the candles have no numbers for {each.name}; {suggest(each.column, fields)}")
        if each.column and candles[each.column].to_numpy().dtype.kind not in "fiub":
            raise PolicyError(f"{each.name} must hold numbers: turn its text into them with a function of your own")


def measure(indicators: Sequence[Indicator], candles: pd.DataFrame) -> Floats:
    """A row per candle and a column per indicator, NaN where one has no value."""
    check_columns(indicators, candles)
    if name := next((each.name for each in indicators if each.across), None):
        raise PolicyError(f"indicator {name} compares assets: pass a portfolio, or leave it out")
    table = np.empty((len(candles), len(indicators)))
    for column, indicator in enumerate(indicators):
        values = indicator.compute(candles if indicator.code is None else lazy_copy(candles))
        misplaced = isinstance(values, pd.Series) and not same_labels(values.index, candles.index)
        if misplaced or np.shape(values) != (len(candles),):
            raise PolicyError(f"indicator {indicator.name} must return one number for each candle, in their order")
        table[:, column] = values
    return table


def upside_down(candles: pd.DataFrame) -> pd.DataFrame:
    """The market in which every rise was a fall, around the same middle price."""
    square = candles["close"].median() ** 2
    sources = {"open": "open", "high": "low", "low": "high", "close": "close"}
    return candles.assign(**{field: square / candles[source] for field, source in sources.items()})


def warm_up(indicators: Sequence[Indicator], table: Floats) -> int:
    """The first row by which every indicator has had a value."""
    known = np.isfinite(table)
    for indicator, rows in zip(indicators, known.T, strict=True):
        if not rows.any():
            raise PolicyError(f"too few candles: indicator {indicator.name} has no value in any of {len(table):,}")
    return int(known.argmax(axis=0).max())


def scaling(indicators: Sequence[Indicator], table: Floats) -> Floats:
    """Each column's centre and spread in training. Built-in indicators are scaled already, and get 0 and 1."""
    scales = np.array([np.zeros(len(indicators)), np.ones(len(indicators))])
    for column, indicator in enumerate(indicators):
        values = table[np.isfinite(table[:, column]), column]
        if indicator.needs_scaling and len(values):
            scales[:, column] = values.mean(), values.std() if np.ptp(values) else 1.0
    return scales


def as_inputs(table: Floats, scales: Floats) -> npt.NDArray[np.float32]:
    """What the network is given: always finite, with 0, the usual value, where an indicator has none."""
    with np.errstate(all="ignore"):
        scaled = np.clip((table - scales[0]) / scales[1], -LIMIT, LIMIT)
    return np.where(np.isfinite(table) & np.isfinite(scaled), scaled, 0).astype(np.float32)
