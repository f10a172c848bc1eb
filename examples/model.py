"""A scikit-learn model on recent returns and an extra column of the candles, such as a sentiment score."""

import numpy as np
import pandas as pd
from sklearn.linear_model import LogisticRegression

from tapewalk import Market, Strategy
from tapewalk.indicators import returns, zscore


class Model(Strategy):
    column: str = "sentiment"
    confidence: float = 0.52

    def features(self, candles: pd.DataFrame) -> np.ndarray:
        moves = [zscore(returns(candles.close, lag), 200) for lag in (1, 4, 16)]
        return np.nan_to_num(np.column_stack([*moves, candles[self.column]]))

    def fit(self, candles: pd.DataFrame) -> None:
        # Labels may look ahead here: `fit` gets only the candles before the start.
        rises = (candles.close.shift(-1) > candles.close).to_numpy()
        self.model = LogisticRegression().fit(self.features(candles)[:-1], rises[:-1])

    def prepare(self, candles: pd.DataFrame) -> None:
        self.chance = self.model.predict_proba(self.features(candles))[:, 1]

    def on_candle(self, market: Market) -> None:
        market.target_weight(1 if self.chance[-1] > self.confidence else 0)
