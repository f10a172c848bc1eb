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
from tapewalk.common.validation import nearest
from tapewalk.errors import PolicyError, SettingError
from tapewalk.indicators import returns, sma, stdev, zscore

OwnIndicator = Callable[[pd.DataFrame], Any]

_SCORED_OVER = 96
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
}
_GAPS = (
    *("price_gap(12)", "price_gap(96)", "price_gap(672)"),
    *("average_gap(4/36)", "average_gap(12/96)", "gap_change(12)", "gap_change(96)"),
)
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
}


@dataclass(frozen=True)
class Indicator:
    name: str
    compute: OwnIndicator
    reads_volume: bool = False
    code: str | None = None  # of a user's own: a hash of its source, empty if that cannot be had

    def __deepcopy__(self, memo: dict[int, Any]) -> "Indicator":
        """A built-in one has no state, and the look-ahead check copies a strategy dozens of times."""
        return self if self.code is None else replace(self, compute=copy.deepcopy(self.compute, memo))


def _built_in(name: str) -> Indicator | None:
    # Periods are parted by a slash, since YAML would split `[average_gap(4, 36)]` at the comma.
    match = re.fullmatch(r"(\w+)\((\d{1,9}(?:[/,]\d{1,9})*)\)", name.replace(" ", ""))
    if not match or match[1] not in _FAMILIES:
        return None
    field, formula = _FAMILIES[match[1]]
    periods = [int(period) for period in re.split("[/,]", match[2])]
    wanted = list(inspect.signature(formula).parameters)[1:]
    if len(periods) != len(wanted) or min(periods) < 2:
        raise SettingError(f"indicator {name!r}: write {match[1]}({'/'.join(wanted)}), with 2 candles or more in each")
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
                f"or one of {', '.join(_FAMILIES)} with its periods, as in average_gap(4/36)"
            )
    if not found:
        raise SettingError("indicators is empty: a policy needs at least one")
    names = [indicator.name for indicator in found]
    if twice := next((name for name in names if names.count(name) > 1), None):
        raise SettingError(f"indicators has two called {twice}: list each once, and give each function its own name")
    return tuple(found)


def measure(indicators: Sequence[Indicator], candles: pd.DataFrame) -> Floats:
    """A row per candle and a column per indicator, NaN where one has no value."""
    if (name := next((i.name for i in indicators if i.reads_volume), None)) and not (candles["volume"] > 0).any():
        raise PolicyError(f"the candles have no volume, which {name} needs: set indicators to [price]")
    table = np.empty((len(candles), len(indicators)))
    for column, indicator in enumerate(indicators):
        values = indicator.compute(candles)
        misplaced = isinstance(values, pd.Series) and not values.index.equals(candles.index)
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
        if indicator.code is not None and len(values):
            scales[:, column] = values.mean(), values.std() if np.ptp(values) else 1.0
    return scales


def as_inputs(table: Floats, scales: Floats) -> npt.NDArray[np.float32]:
    """What the network is given: always finite, with 0, the usual value, where an indicator has none."""
    with np.errstate(all="ignore"):
        scaled = np.clip((table - scales[0]) / scales[1], -LIMIT, LIMIT)
    return np.where(np.isfinite(table) & np.isfinite(scaled), scaled, 0).astype(np.float32)
