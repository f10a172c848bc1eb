"""Backtests, specs, sweeps and walk-forward tests."""
