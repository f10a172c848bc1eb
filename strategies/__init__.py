"""The built-in strategies. Only `Blend` uses anything that a user's strategy cannot."""

from typing import TYPE_CHECKING

from tapewalk.common.lazy import lazy_names
from tapewalk.strategies.baselines import BuyAndHold, Momentum

__all__ = ["Blend", "BuyAndHold", "FromSignals", "FromWeights", "Momentum", "Policy", "SharpeAscent", "Trend"]

if TYPE_CHECKING:
    from tapewalk.strategies.blend import Blend
    from tapewalk.strategies.from_signals import FromSignals
    from tapewalk.strategies.from_weights import FromWeights
    from tapewalk.strategies.rl.policy import Policy
    from tapewalk.strategies.sharpe_ascent import SharpeAscent
    from tapewalk.strategies.trend import Trend
else:
    _HOMES = {
        "Blend": "blend",
        "FromSignals": "from_signals",
        "FromWeights": "from_weights",
        "Policy": "rl.policy",
        "SharpeAscent": "sharpe_ascent",
        "Trend": "trend",
    }
    __getattr__ = lazy_names(__name__, _HOMES)
