"""Causal indicators."""

from tapewalk.indicators.windows import returns, sma, stdev, zscore

__all__ = ["returns", "sma", "stdev", "zscore"]
