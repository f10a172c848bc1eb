"""Momentum in the S&P 500, among the members of each day and among those known to have stayed to the end.

python sp500_momentum.py FOLDER, which holds sp500_daily.csv.gz (a row for each date and ticker) and
sp500_membership.csv.gz (ticker, start_date, end_date).
"""

import sys
from pathlib import Path

import pandas as pd

from tapewalk import Market, Result, Strategy, backtest, read_portfolio
from tapewalk.indicators import top


class Winners(Strategy):
    """Each month, hold the members that rose most over the last year but its last month."""

    count: int = 50
    warmup = 252

    def prepare(self, candles: pd.DataFrame) -> None:
        self.momentum = candles.close.shift(21) / candles.close.shift(252)

    def on_candle(self, market: Market) -> None:
        if market.new_month:
            for asset in market.assets:
                asset.target(0)
            for column in top(market, self.momentum[-1], self.count):
                market.assets[column].target_weight(1 / self.count)


def compare(folder: Path) -> dict[str, Result]:
    prices = read_portfolio(folder / "sp500_daily.csv.gz")
    spells = pd.read_csv(folder / "sp500_membership.csv.gz")
    last_day = f"{prices.index[-1]:%Y-%m-%d}"
    survivors = spells[(spells.start_date <= last_day) & ~(spells.end_date <= last_day)]
    universes = {"members at the time": spells, "survivors (biased)": survivors}
    return {name: backtest(Winners(), prices, universe=own, fee=0.0005) for name, own in universes.items()}


if __name__ == "__main__":
    for name, result in compare(Path(sys.argv[1])).items():
        print(f"{name:<20} {result.stats['cagr']:6.1%} a year, Sharpe {result.stats['sharpe']:.2f}")
