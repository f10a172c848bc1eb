"""Each month, hold the mix of assets that varied least over a window of returns, without shorts.

python minimum_variance.py TABLE, such as raw_dividends_splits.csv.gz: a row for each date and ticker.
"""

import sys

import numpy as np
import pandas as pd

from tapewalk import Market, Strategy, backtest, read_portfolio


def least_variance(covariance: np.ndarray) -> np.ndarray:
    """Weights of at least 0 that add up to 1, by coordinate descent on w'Cw / 2 - sum(w)."""
    weights = np.zeros(len(covariance))
    for _ in range(2000):
        for asset in range(len(weights)):
            slope = (covariance[asset] * weights).sum() - 1
            weights[asset] = max(weights[asset] - slope / covariance[asset, asset], 0.0)
    return weights / weights.sum()


class MinimumVariance(Strategy):
    window: int = 126

    def prepare(self, candles: pd.DataFrame) -> None:
        self.returns = candles.close.ffill().pct_change()
        self.warmup = self.window

    def on_candle(self, market: Market) -> None:
        if market.new_month:
            returns = self.returns[-self.window :]
            # An asset that is listed for part of the window has NaN, and one that no longer trades has zeros.
            columns = np.array([asset.column for asset in market.assets if asset.tradable])
            columns = columns[(returns[:, columns] ** 2).sum(axis=0) > 0]
            for asset in market.assets:
                asset.target(0)
            if len(columns) > 1:
                weights = least_variance(np.cov(returns[:, columns].T))
                for place in range(len(columns)):
                    market.assets[columns[place]].target_weight(weights[place])


if __name__ == "__main__":
    print(backtest(MinimumVariance(), read_portfolio(sys.argv[1]), fee=0.0005))
