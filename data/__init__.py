"""Candles: what a valid one is, and where they come from."""
