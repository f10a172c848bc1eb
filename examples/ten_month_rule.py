"""Hold an asset while its month-end close is above its 10-month mean; else hold cash, which earns the T-bill rate.

python ten_month_rule.py CANDLES RATES, such as SPY.csv and FRED's DTB3, which is in percent.
"""

import sys
from collections import deque

import pandas as pd

from tapewalk import Market, Strategy, backtest, read_candles
from tapewalk.data import read_series


class TenMonthRule(Strategy):
    months: int = 10

    def prepare(self, candles: pd.DataFrame) -> None:
        self.closes: deque[float] = deque(maxlen=self.months)

    def on_candle(self, market: Market) -> None:
        if market.month_ends:
            self.closes.append(market.close[-1])
            if len(self.closes) == self.months:
                market.target_weight(1 if market.close[-1] > sum(self.closes) / self.months else 0)


if __name__ == "__main__":
    bills = read_series(sys.argv[2]) / 100
    print(backtest(TenMonthRule(), read_candles(sys.argv[1]), calendar="XNYS", cash_rate=bills, risk_free=bills))
