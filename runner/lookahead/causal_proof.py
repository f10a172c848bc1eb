"""Proving that a `prepare` cannot look ahead, which saves running it again on prefixes.

It is run on stand-ins for the candles that hold no data and allow only causal operations: our indicators, arithmetic
row by row, and pandas' backward-looking methods. Any other use of a stand-in ends the proof.
"""

import copy
from typing import Any, NoReturn

import numpy as np
import pandas as pd

from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import CONTEXT, Strategy
from tapewalk.indicators.internal.apply import StandIn

_NUMBERS = frozenset({int, float, bool, np.float64, np.int64})
_PLAIN = _NUMBERS | {str, type(None)}
_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "and", "or", "xor")
_COMPARISONS = ("lt", "le", "gt", "ge", "eq", "ne")
_OPERATORS = (*_ARITHMETIC, *(f"r{name}" for name in _ARITHMETIC), *_COMPARISONS, "neg", "abs", "invert")
_CONVERSIONS = ("bool", "array", "float", "int", "index", "repr", "format", "reduce_ex")
_REFUSED = (*_CONVERSIONS, "len", "iter", "setitem", "contains")
# Methods, by the keywords that they may be given. Their arguments must be numbers or causal series.
_ROW_BY_ROW = {
    **dict.fromkeys(("abs", "cummax", "cummin", "cumprod", "cumsum", "ffill", "to_numpy", "isna", "notna"), ()),
    **{"fillna": ("value",), "clip": ("lower", "upper"), "where": ("other",), "round": ("decimals",)},
}
_LAGS = ("shift", "diff", "pct_change")
_WINDOWS = {
    "rolling": ("window", "min_periods"),
    "ewm": ("span", "alpha", "com", "adjust", "min_periods"),
    "expanding": (),
}
_SUMMARIES = ("mean", "sum", "std", "var", "min", "max", "median")


class _Unproven(BaseException):
    """Not an Exception, so that a strategy's own `except` does not take it."""


class _Opaque:
    """Refuses all but what a subclass allows, `isinstance` included. The stand-ins of a proof share `doubts`."""

    def __init__(self, doubts: list[bool]) -> None:
        vars(self)["_doubts"] = doubts

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        self._doubts.append(True)
        raise _Unproven

    def __getattr__(self, name: str) -> Any:
        self._refuse()

    def _result(self, *operands: Any) -> "_Causal":
        if not all(type(each) in _NUMBERS or type(each) is _Causal for each in operands):
            self._refuse()
        return _Causal(self._doubts)

    __class__ = property(_refuse)
    __setattr__ = __getitem__ = _refuse


for _name in _REFUSED:
    setattr(_Opaque, f"__{_name}__", _Opaque._refuse)


class _Causal(_Opaque, StandIn):
    """A series in which no row depends on a later candle."""

    def outputs(self, inputs: tuple[Any, ...], count: int) -> list[Any]:
        return [self._result(*inputs) for _ in range(count)]

    def __getattr__(self, name: str) -> Any:
        def method(*values: Any, **named: Any) -> Any:
            allowed = _ROW_BY_ROW.get(name, _WINDOWS.get(name, ("periods",)))
            result = self._result(*values, *named.values())
            if len(values) > min(len(allowed), 2 if name == "clip" else 1) or not named.keys() <= set(allowed):
                self._refuse()
            if name in _LAGS and any(type(lag) is not int or lag < 0 for lag in (*values, *named.values())):
                self._refuse()
            return _Window(self._doubts) if name in _WINDOWS else result

        if name == "values":
            return self
        return method if name in _ROW_BY_ROW or name in _LAGS or name in _WINDOWS else self._refuse()

    def __array_ufunc__(self, function: np.ufunc, how: str, *operands: Any, **options: Any) -> "_Causal":
        if how != "__call__" or options or function.signature or function.nout != 1:
            self._refuse()
        return self._result(*operands)

    def __array_function__(self, function: Any, _: Any, operands: Any, options: Any) -> "_Causal":
        return self._result(*operands) if function is np.where and len(operands) == 3 else self._refuse()


for _name in _OPERATORS:
    setattr(_Causal, f"__{_name}__", _Causal._result)


class _Window(_Opaque):
    def __getattr__(self, name: str) -> Any:
        return (lambda: _Causal(self._doubts)) if name in _SUMMARIES else self._refuse()


class _Candles(_Opaque):
    def __init__(self, doubts: list[bool], columns: pd.Index) -> None:
        vars(self).update(_doubts=doubts, _columns=columns)

    def __getitem__(self, name: Any) -> _Causal:  # type: ignore[override]
        return _Causal(self._doubts) if type(name) is str and name in self._columns else self._refuse()

    def __getattr__(self, name: str) -> Any:
        return self._refuse() if hasattr(pd.DataFrame, name) else self[name]


def _is_open_to_view(value: Any) -> bool:
    """Whether a value has no place in which a series could hide from being made a view."""
    kind = type(value)
    if issubclass(kind, tuple | list | dict):
        return all(map(_is_open_to_view, value.values() if issubclass(kind, dict) else value))
    return kind in _PLAIN or kind is _Causal or (kind is np.ndarray and value.dtype != object)


def prove_causal(fitted: Strategy, feed: Feed) -> set[str] | None:
    """None if there is no proof. Else the attributes that hold no data of the candles at all."""
    twin, doubts = copy.copy(fitted), list[bool]()
    try:
        twin.prepare(_Candles(doubts, feed.frame.columns))  # type: ignore[arg-type]
    except (_Unproven, Exception):
        return None
    stored = {name: value for name, value in vars(twin).items() if name != CONTEXT}
    if doubts or not _is_open_to_view(stored):
        return None
    return {name for name, value in stored.items() if not _holds_series(value)}


def _holds_series(value: Any) -> bool:
    kind = type(value)
    if issubclass(kind, tuple | list | dict):
        return any(map(_holds_series, value.values() if issubclass(kind, dict) else value))
    return kind is _Causal
