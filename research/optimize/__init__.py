"""Sweeps, walk-forward tests and measures of overfitting."""
