"""Tapewalk: event-driven backtests of plain Python strategies, at compiled speed.

The public names are imported on first use, so that `tapewalk --help` needs no NumPy, pandas or Numba.
"""

from typing import TYPE_CHECKING

from tapewalk.errors import (
    CompileError,
    DataError,
    LookAheadError,
    OrderError,
    PolicyError,
    SettingError,
    SpecError,
    StrategyError,
    TapewalkError,
    TapewalkWarning,
)
from tapewalk.lazy import lazy_names

__version__ = "0.2.0"
__all__ = [
    "CompileError",
    "DataError",
    "Fill",
    "LookAheadError",
    "Market",
    "OrderError",
    "PolicyError",
    "Range",
    "Result",
    "SettingError",
    "SpecError",
    "Strategy",
    "StrategyError",
    "TapewalkError",
    "TapewalkWarning",
    "backtest",
    "read_candles",
    "sweep",
    "walk_forward",
]

if TYPE_CHECKING:
    from tapewalk.data import read_candles
    from tapewalk.engine.market import Fill, Market
    from tapewalk.engine.strategy import Strategy
    from tapewalk.research.backtest import backtest
    from tapewalk.research.result import Result
    from tapewalk.research.sweep import Range, sweep
    from tapewalk.research.walk_forward import walk_forward
else:
    _HOMES = {
        "Fill": "engine.market",
        "Market": "engine.market",
        "Range": "research.sweep",
        "Result": "research.result",
        "Strategy": "engine.strategy",
        "backtest": "research.backtest",
        "read_candles": "data",
        "sweep": "research.sweep",
        "walk_forward": "research.walk_forward",
    }
    _HOMES |= dict.fromkeys(("data", "indicators", "reports", "strategies", "testing"), "")
    __getattr__ = lazy_names(__name__, _HOMES)

    def __dir__() -> list[str]:
        return __all__
