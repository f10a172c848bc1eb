"""TA-Lib's functions, in both of its interfaces, on stand-ins."""

import functools
import importlib
import sys
from typing import Any

from tapewalk.runner.lookahead.proof.frames import TracedFrame, cell_by_cell
from tapewalk.runner.lookahead.proof.stand_in import (
    Opaque,
    Rule,
    is_constant,
)
from tapewalk.runner.lookahead.proof.values import Values

# Left out are those that a chart shifts, or that mark turning points.
TA_LIB = frozenset(
    """
    AD ADD ADOSC ADX ADXR APO AROON AROONOSC ATR AVGDEV AVGPRICE BBANDS BETA BOP CCI CMO CORREL DEMA DIV DX EMA
    HT_DCPERIOD HT_DCPHASE HT_PHASOR HT_SINE HT_TRENDLINE HT_TRENDMODE KAMA LINEARREG LINEARREG_ANGLE
    LINEARREG_INTERCEPT LINEARREG_SLOPE LN LOG10 MA MACD MACDEXT MACDFIX MAMA MAX MEDPRICE MFI MIDPOINT MIDPRICE MIN
    MINMAX MINUS_DI MINUS_DM MOM MULT NATR OBV PLUS_DI PLUS_DM PPO ROC ROCP ROCR ROCR100 RSI SAR SAREXT SMA SQRT STDDEV
    STOCH STOCHF STOCHRSI SUB SUM T3 TEMA TRANGE TRIMA TRIX TSF TYPPRICE ULTOSC VAR WCLPRICE WILLR WMA
    """.split()  # noqa: SIM905
)


def ta_lib_rule(function: Any) -> Rule | None:
    if type(function).__module__.startswith("talib.") and hasattr(function, "output_names"):
        return _ta_lib(name, True) if _is_in_ta_lib(name := function.info["name"]) else None
    is_its_own = str(getattr(function, "__module__", "")).startswith("talib") and _is_in_ta_lib(
        name := function.__name__
    )
    return _ta_lib(name, False) if is_its_own and getattr(sys.modules["talib"], name) is function else None


def _ta_lib(name: str, is_abstract: bool) -> Rule:
    def rule(some: Opaque, *values: Any, **named: Any) -> Any:
        outputs = _ta_lib_outputs(name)
        if is_abstract and values and type(values[0]) is TracedFrame:
            frame, settings = values[0], [*values[1:], *named.values()]
            some._require(is_constant(settings) and "prices" not in named and not frame._is_of_assets())
            read = {"open", "high", "low", "close", "volume", *(each for each in settings if type(each) is str)}
            lead = max(column._lead for key, column in frame._table.items() if key in read)
            some._require(lead <= 0 or frame._rows.periods_of)  # it need not read the column that looks ahead
            table = {output: Values(frame._rows, lead) for output in outputs}
            return TracedFrame(frame._rows, table) if len(outputs) > 1 else table[outputs[0]]
        arguments = [*values, *named.values()]
        some._require(all(type(each) is not TracedFrame for each in arguments))
        result = cell_by_cell(some, *arguments)
        kinds = {each._kind for each in arguments if type(each) is Values}
        kind = kinds.pop() if len(kinds) == 1 and (not is_abstract or kinds == {"numpy"}) else "other"
        results = [result._but(kind=kind) for _ in outputs]
        return results[0] if len(outputs) == 1 else results if is_abstract else tuple(results)

    return rule


@functools.cache
def _ta_lib_outputs(name: str) -> list[str]:
    return list(importlib.import_module("talib.abstract").Function(name).output_names)


def _is_in_ta_lib(name: str) -> bool:
    return name in TA_LIB or name.startswith("CDL")
