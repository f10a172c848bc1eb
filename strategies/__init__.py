"""The built-in strategies. They use nothing that a user's strategy cannot."""

from typing import TYPE_CHECKING

from tapewalk.common.lazy import lazy_names
from tapewalk.strategies.baselines import BuyAndHold, Momentum

__all__ = ["BuyAndHold", "Momentum", "Policy", "SharpeAscent"]

if TYPE_CHECKING:
    from tapewalk.strategies.rl.policy import Policy
    from tapewalk.strategies.sharpe_ascent import SharpeAscent
else:
    __getattr__ = lazy_names(__name__, {"Policy": "rl.policy", "SharpeAscent": "sharpe_ascent"})
