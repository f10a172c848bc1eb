"""The built-in strategies. They use nothing that a user's strategy cannot."""

import importlib
from typing import TYPE_CHECKING

from tapewalk.strategies.baselines import BuyAndHold, Momentum

__all__ = ["BuyAndHold", "Momentum", "Policy", "SharpeAscent"]

if TYPE_CHECKING:
    from tapewalk.strategies.rl.policy import Policy
    from tapewalk.strategies.sharpe_ascent import SharpeAscent
else:
    _LEARNERS = {"Policy": "rl.policy", "SharpeAscent": "sharpe_ascent"}

    def __getattr__(name: str) -> object:
        if name not in _LEARNERS:
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        return getattr(importlib.import_module(f"{__name__}.{_LEARNERS[name]}"), name)
