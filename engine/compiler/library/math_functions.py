"""The `math` and `statistics` modules, and pandas' test for a missing value."""

import math
import statistics
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.engine.compiler.kinds import NONE, NUMBERS, TIMES
from tapewalk.engine.compiler.library.numbers import emit_c_function
from tapewalk.engine.compiler.library.primitives import fail
from tapewalk.engine.compiler.rules import PURE, emits, for_each, primitive, rule
from tapewalk.engine.compiler.values import Value

_FROM_C = [
    "exp",
    "expm1",
    "log",
    "log2",
    "log10",
    "log1p",
    "sin",
    "cos",
    "tan",
    "asin",
    "acos",
    "atan",
    "sinh",
    "cosh",
    "tanh",
    "erf",
    "erfc",
]
PURE |= {
    math.hypot,
    math.fsum,
    math.prod,
    math.isclose,
    math.gcd,
    math.comb,
    math.factorial,
    math.fmod,
    math.modf,
    math.pow,
}
PURE |= {math.atan2, math.degrees, math.radians, math.gamma, math.lgamma, math.isqrt}
PURE |= {getattr(statistics, name) for name in ("mean", "fmean", "median", "stdev", "pstdev", "variance", "pvariance")}


def _classify(test: str, emitter: Any, number: Value, /) -> Any:
    size = emitter.declare("double", "llvm.fabs.f64", f"double {emitter.double(number)}")
    return emitter.flag(emitter.code.op(f"fcmp {test} double {size}, 0x7FF0000000000000"))


for _function, _test in ((math.isnan, "uno"), (math.isinf, "oeq"), (math.isfinite, "one")):
    emits(_function, NUMBERS)(partial(_classify, _test))


@primitive()
def square_root(emitter: Any, number: Value) -> Any:
    return emitter.real(emitter.declare("double", "llvm.sqrt.f64", f"double {emitter.double(number)}"))


@rule(math.sqrt, NUMBERS)
def _sqrt(number: Any, /) -> Any:
    return fail("the square root of a negative number") if number < 0 else square_root(number)


@rule(math.fabs, NUMBERS)
def _fabs(number: Any, /) -> Any:
    return abs(float(number))


@emits(math.copysign, NUMBERS, NUMBERS)
def _copysign(emitter: Any, size: Value, sign: Value, /) -> Any:
    emitter.fail_if(emitter.code.op(f"fcmp uno double {emitter.double(sign)}, 0.0"), "the sign of NaN")
    return emitter.real(
        emitter.declare("double", "llvm.copysign.f64", *(f"double {emitter.double(each)}" for each in (size, sign)))
    )


@rule(math.log, NUMBERS, NUMBERS)
def _log_to_base(number: Any, base: Any, /) -> Any:
    return math.log(number) / math.log(base)


@primitive()
def _from_c(emitter: Any, function: Value, number: Value) -> Any:
    return emit_c_function(emitter, function.constant.__name__, number)


def _checked(function: Any, number: Any) -> Any:
    result = _from_c(function, number)
    if not (math.isfinite(result) or math.isnan(number)):
        fail("a math function's result is not finite")
    return result


for_each([getattr(math, name) for name in _FROM_C], _checked, NUMBERS)


@rule(pd.isna, (NONE, str, *NUMBERS, *TIMES))
def _is_missing(value: Any, /) -> Any:
    return value is None or (isinstance(value, float) and math.isnan(value))


@rule(pd.isna, np.ndarray)
def _are_missing(values: Any, /) -> Any:
    return np.isnan(values)


@rule(pd.notna, (NONE, str, *NUMBERS, *TIMES, np.ndarray))
def _is_there(value: Any, /) -> Any:
    return ~pd.isna(value) if isinstance(value, np.ndarray) else not pd.isna(value)
