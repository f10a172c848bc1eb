"""Tapewalk: event-driven backtests of plain Python strategies, at compiled speed.

The public names are imported on first use, so that `tapewalk --help` needs no NumPy, pandas or Numba.
"""

from typing import TYPE_CHECKING

from tapewalk.common.lazy import lazy_names
from tapewalk.common.version import __version__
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
    "__version__",
    "backtest",
    "paper_trade",
    "read_candles",
    "read_portfolio",
    "stress",
    "sweep",
    "walk_forward",
]

if TYPE_CHECKING:
    from tapewalk.data import read_candles, read_portfolio
    from tapewalk.engine.market import Fill, Market
    from tapewalk.engine.strategy import Strategy
    from tapewalk.paper import paper_trade
    from tapewalk.research.optimize.sweep import Range, sweep
    from tapewalk.research.optimize.walk_forward import walk_forward
    from tapewalk.research.stress.stress import stress
    from tapewalk.runner.backtest import backtest
    from tapewalk.runner.result import Result
else:
    _HOMES = {
        "Fill": "engine.market",
        "Market": "engine.market",
        "Range": "research.optimize.sweep",
        "Result": "runner.result",
        "Strategy": "engine.strategy",
        "backtest": "runner.backtest",
        "paper_trade": "paper",
        "read_candles": "data",
        "read_portfolio": "data",
        "stress": "research.stress.stress",
        "sweep": "research.optimize.sweep",
        "walk_forward": "research.optimize.walk_forward",
    }
    _HOMES |= dict.fromkeys(("data", "indicators", "paper", "reports", "strategies", "testing"), "")
    __getattr__ = lazy_names(__name__, _HOMES)

    def __dir__() -> list[str]:
        return __all__
