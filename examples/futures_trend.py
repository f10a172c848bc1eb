"""Follow the trend of many futures, in several currencies, with equal risk in each.

python futures_trend.py FOLDER, which holds pysystemtrade's data as prices.csv.gz, instruments.csv.gz and fx.csv.gz.
"""

import sys
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from tapewalk import Market, Strategy, backtest
from tapewalk.data import back_adjust


class FuturesTrend(Strategy):
    """Each month, go long what rose over `lookback` candles and short what fell."""

    lookback: int = 250
    risk: float = 0.001  # of equity: what a usual day of one market should move
    window: int = 60  # candles that say what a usual day is

    def prepare(self, candles: pd.DataFrame) -> None:
        # Back-adjusted prices keep their differences, not their ratios.
        closes = candles.close.ffill()
        self.direction = np.sign(closes.diff(self.lookback))
        self.usual_move = closes.diff().abs().rolling(self.window).mean()

    def on_candle(self, market: Market) -> None:
        if market.new_month:
            for asset in market.assets:
                direction, move = self.direction[-1, asset.column], self.usual_move[-1, asset.column]
                if abs(direction) == 1 and move > 0:
                    asset.target(direction * self.risk * market.equity / (move * asset.point_value))


def continuous(rows: pd.DataFrame) -> pd.DataFrame:
    """One market's back-adjusted candles, from the prices of its held contract and of the next."""
    contracts = pd.concat(
        rows[[f"{which}_contract", which]].set_axis(["contract", "close"], axis=1) for which in ("forward", "price")
    )
    closes = contracts.dropna().groupby(["contract", "date"]).close.last()
    return back_adjust({str(name): closes[name] for name in closes.index.unique(0)}, rows.price_contract.astype(str))


def load(folder: Path) -> tuple[dict[str, pd.DataFrame], dict[str, Any]]:
    """Candles by market, and the settings that describe their contracts."""
    prices = pd.read_csv(folder / "prices.csv.gz", index_col="date", parse_dates=True).query("date >= '2000'")
    terms = pd.read_csv(folder / "instruments.csv.gz", index_col="Instrument")
    rates = pd.read_csv(folder / "fx.csv.gz", parse_dates=["date"]).pivot(
        index="date", columns="currency", values="usd"
    )
    settings = {
        "multiplier": terms.Pointsize,
        "currency": terms.Currency,
        "fx": rates.assign(USD=1.0),
        "fee_per_unit": terms.PerBlock,
        "fee": terms.Percentage,
    }
    return {str(name): continuous(rows) for name, rows in prices.groupby("asset")}, settings


if __name__ == "__main__":
    markets, contracts = load(Path(sys.argv[1]))
    print(backtest(FuturesTrend(), markets, cash=10_000_000, leverage=100, lot=1, **contracts))
