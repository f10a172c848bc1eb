"""Made-up portfolios for the tests of rules and learners."""

import numpy as np
import pandas as pd


def portfolio_of(changes, interval="1D", opening_share=0.0):
    """Candles with these log returns, a column an asset. `opening_share` of each return comes before its open."""
    times = pd.date_range("2020-01-01", periods=len(changes), freq=interval, tz="UTC")
    assets = {}
    for column, own in enumerate(np.transpose(changes)):
        close = 100 * np.exp(own.cumsum())
        opens = close * np.exp((opening_share - 1) * own)
        prices = {"open": opens, "high": np.maximum(opens, close), "low": np.minimum(opens, close), "close": close}
        assets[chr(ord("A") + column)] = pd.DataFrame(prices | {"volume": 1000.0}, times)
    return assets


def noise(rows, assets, seed=0, deviation=0.02):
    return np.random.default_rng(seed).normal(0, deviation, (rows, assets))


def t_statistic(returns):
    return returns.mean() / returns.std() * np.sqrt(len(returns))
