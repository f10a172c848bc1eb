"""Tapewalk's indicators on windows. Compiled code calls their kernels on columns of floats, and else Python."""

from functools import partial
from typing import Any

import numpy as np

import tapewalk.indicators as indicators
from tapewalk.arrays import read_only
from tapewalk.engine.compiler import python_calls
from tapewalk.engine.compiler.kinds import array_key
from tapewalk.engine.compiler.layout import STRIDE, WORD, WRITEABLE
from tapewalk.engine.compiler.library.numpy.arrays import FLOAT, empty, rows_of
from tapewalk.engine.compiler.library.primitives import fail, peek, poke
from tapewalk.engine.compiler.rules import PURE, emits, rule
from tapewalk.engine.compiler.values import Value
from tapewalk.indicators.internal.apply import compute_several
from tapewalk.indicators.internal.validation import multiple, whole

_BY_KERNELS = """sma ema wma atr bollinger cci keltner supertrend adx macd rsi stochastic rolling_max rolling_min
    correlation returns rolling_sum stdev zscore obv mfi"""
PURE |= {indicators.donchian, indicators.rolling_rank, indicators.crossings}


def _indicator(function: Any, emitter: Any, /, *arguments: Value, **keywords: Value) -> Any:
    kinds = [kind for value in (*arguments, *keywords.values()) for kind in value.kinds]
    if any(
        kind.family in (list, tuple) or (kind.family is np.ndarray and kind.key != array_key(FLOAT, 1))
        for kind in kinds
    ):
        return python_calls.emit_call(emitter, function, arguments, keywords)
    return emitter.inline(emitter.closure_of(function), arguments, keywords)


for _name in _BY_KERNELS.split():
    emits(getattr(indicators, _name))(partial(_indicator, getattr(indicators, _name)))


@rule(whole, (int, np.int64))
def _whole(value: Any, name: str = "", least: int = 1) -> Any:
    return int(value) if least <= value <= 2**60 else fail("an indicator's period is out of range")


@rule(multiple, (int, float, np.int64, np.float64))
def _multiple(value: Any, name: str) -> Any:
    return float(value) if 0 <= value < np.inf else fail("an indicator's multiple is out of range")


@rule(read_only, np.ndarray)
def _read_only(values: Any) -> Any:
    poke(locked := rows_of(values, 0, len(values)), WRITEABLE, 0)
    return locked


@rule(None, np.ndarray)
def _column(values: Any, length: int) -> Any:
    if len(values) != length:
        fail("an indicator's inputs are not equally long")
    return values if peek(values, STRIDE) == WORD else values.copy()


@emits(compute_several)
def _compute(emitter: Any, count: Value, formula: Value, inputs: Value, /, *settings: Value) -> Any:
    length = emitter.call(len, emitter.field(inputs, 0))
    columns = [emitter.call(_column, each, length) for each in emitter.parts(inputs)]
    outputs = [emitter.call(empty, length, emitter.constant(FLOAT)) for _ in range(count.constant)]
    emitter.call(formula, *columns, *settings, *outputs)
    return emitter.record(outputs, where="outputs")
