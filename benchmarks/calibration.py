"""How often the verdicts pass luck, and how often they find skill: `python benchmarks/calibration.py [RUNS]`.

Strategies without skill trade real prices. Sweeps run on the same prices, shuffled. An edge is planted by letting a
strategy see the next candle's move through so much noise that its t-statistic is 4 on average.
"""

import itertools
import sys
import warnings
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd
from harness import SHARED

from tapewalk import Market, Strategy, TapewalkWarning, backtest, read_candles, sweep, walk_forward
from tapewalk.data import as_panel, resample
from tapewalk.engine.feed import Feed
from tapewalk.indicators import sma
from tapewalk.reports.formatting import percent
from tapewalk.reports.verdict import verdict_on
from tapewalk.research.optimize.shuffling import Shuffler
from tapewalk.strategies import SharpeAscent

Trial = Callable[[pd.DataFrame, np.random.Generator], bool]
PLANTED_T = 4
QUICKLY: dict[str, Any] = {"check": False, "resume": False, "workers": 1}
CROSSOVERS = {"fast": [2, 5, 10, 20, 40], "slow": [50, 80, 120, 200]}


class Follow(Strategy):
    """Holds what a table with a row for each candle says: shares of equity, or units."""

    wanted: Any = None
    in_units: bool = False
    choice: int = 0  # in a sweep, the table's layer

    def prepare(self, candles: pd.DataFrame) -> None:
        self.sizes = self.wanted[: len(candles), self.choice].copy()

    def on_candle(self, market: Market) -> None:
        for asset in market.assets:
            if asset.tradable and self.in_units:
                asset.target(self.sizes[-1][asset.column])
            elif asset.tradable:
                asset.target_weight(self.sizes[-1][asset.column])


class Crossover(Strategy):
    fast: int = 10
    slow: int = 50
    above: float = 1.0
    below: float = 0.0

    def prepare(self, candles: pd.DataFrame) -> None:
        close = candles["close"].ffill()
        lead = (sma(close, self.fast) - sma(close, self.slow)).to_numpy().reshape(len(candles), -1)
        self.weights = ((lead > 0) * self.above + (lead < 0) * self.below) / lead.shape[1]

    def on_candle(self, market: Market) -> None:
        for asset in market.assets:
            if asset.tradable:
                asset.target_weight(self.weights[-1][asset.column])


def markets() -> dict[str, list[pd.DataFrame]]:
    """Daily candles: 24 shares, 11 coins, EUR/USD whole and in three parts, and the shares and coins as portfolios."""
    data = SHARED / "data"
    shares = {path.stem: read_candles(path) for path in sorted(data.glob("stocks/*.csv"))}
    coins = {path.name[:-7]: resample(read_candles(path), "1d") for path in sorted(data.glob("coins/*.csv.gz"))}
    euro = resample(read_candles(data / "oanda_eurusd_1h_bid_2007_2018.csv.gz"), "1d")
    third = len(euro) // 3
    return {
        "Shares": [*shares.values()],
        "Coins": [read_candles(data / "coinbase_btcusd_1d_2014-12_2018-08.csv.gz"), *coins.values()],
        "Currencies": [euro, *(euro.iloc[first : first + third] for first in (0, third, 2 * third))],
        "Portfolios": [as_panel({name: shares[name] for name in shares if name != "SPY"}), as_panel(coins)],
    }


def field(candles: pd.DataFrame, name: str) -> np.ndarray:
    return candles[name].to_numpy().reshape(len(candles), -1)


def passes(result: Any) -> bool:
    return verdict_on(result, result.stats).headline == "Unlikely to be luck"


def sized(heads: np.ndarray, short: bool) -> np.ndarray:
    """Weights from tosses (candle, layer, asset). Shorts are small enough to outlive a coin that triples."""
    return (np.where(heads, 0.25, -0.25) if short else heads * 1.0) / heads.shape[2]


def tosses(candles: pd.DataFrame, random: np.random.Generator, layers: int = 1) -> np.ndarray:
    """A coin for each asset, tossed every 1, 5, 20 or 60 candles."""
    count, assets = field(candles, "close").shape
    every = random.choice([1, 5, 20, 60])
    return np.repeat(random.random((count // every + 1, layers, assets)) < 0.5, every, axis=0)[:count]


def informed(candles: pd.DataFrame, random: np.random.Generator) -> np.ndarray:
    """Tosses that call the next candle's move often enough for the planted t-statistic."""
    opens = field(candles, "open")
    moves = np.nan_to_num(np.pad(opens[2:] / opens[1:-1] - 1, ((0, 2), (0, 0))))  # from one fill to the next
    lead = PLANTED_T * np.sqrt(np.square(moves).sum()) / np.abs(moves).sum()
    return ((random.random(moves.shape) < (1 + lead) / 2) == (moves > 0))[:, None]


def coin(short: bool, in_units: bool = False) -> Trial:
    def trial(candles: pd.DataFrame, random: np.random.Generator) -> bool:
        wanted = sized(tosses(candles, random), short)
        if in_units:
            wanted *= 50_000 / np.nanmax(field(candles, "high"), axis=0)
        return passes(backtest(Follow(wanted, in_units), candles, check=False))

    return trial


def shuffled(candles: pd.DataFrame, random: np.random.Generator) -> pd.DataFrame:
    return Shuffler(Feed.of(candles), 0).feed(int(random.integers(2**32))).frame


def dips(candles: pd.DataFrame, random: np.random.Generator) -> bool:
    strategy = Crossover(1, int(random.choice([20, 50, 200])), above=0.0, below=1.0)
    return passes(backtest(strategy, shuffled(candles, random), check=False))


def swept(short: bool) -> Trial:
    def trial(candles: pd.DataFrame, random: np.random.Generator) -> bool:
        strategy = Crossover(above=0.25, below=-0.25) if short else Crossover()
        table = sweep(strategy, shuffled(candles, random), CROSSOVERS, **QUICKLY)
        return table.verdict.overfitted is False

    return trial


def walked(candles: pd.DataFrame, random: np.random.Generator) -> bool:
    grid = {"fast": [5, 20], "slow": [50, 120]}
    return passes(walk_forward(Crossover, shuffled(candles, random), grid, folds=3, **QUICKLY))


def learner(candles: pd.DataFrame, random: np.random.Generator) -> bool:
    return passes(backtest(SharpeAscent(epochs=200), shuffled(candles, random), start=0.5, check=False))


def planted(short: bool) -> Trial:
    def trial(candles: pd.DataFrame, random: np.random.Generator) -> bool:
        return passes(backtest(Follow(sized(informed(candles, random), short)), candles, check=False))

    return trial


def planted_in_sweep(candles: pd.DataFrame, random: np.random.Generator) -> bool:
    wanted = sized(np.concatenate([tosses(candles, random, 19), informed(candles, random)], axis=1), False)
    table = sweep(Follow(wanted), candles, {"choice": range(20)}, **QUICKLY)
    return table.verdict.overfitted is False


# What is tried, how, and the lowest and highest share of it that may pass.
ROWS: list[tuple[str, Trial, float, float]] = [
    ("A coin: long or flat", coin(False), 0, 0.06),
    ("A coin: long or short", coin(True), 0, 0.06),
    ("A coin: fixed units, or flat", coin(False, in_units=True), 0, 0.06),
    ("Buying dips, shuffled prices", dips, 0, 0.06),
    ("A learner (`SharpeAscent`), shuffled prices", learner, 0, 0.06),
    ("Walk-forward test of crossovers, shuffled prices", walked, 0, 0.06),
    ("Sweep of 20 crossovers, long or flat, shuffled prices", swept(False), 0, 0.08),
    ("Sweep of 20 crossovers, long or short, shuffled prices", swept(True), 0, 0.08),
    ("Planted edge: long or flat", planted(False), 0.8, 1),
    ("Planted edge: long or short", planted(True), 0.8, 1),
    ("Sweep of 19 coins and a planted edge", planted_in_sweep, 0.8, 1),
]


def pass_rate(trial: Trial, frames: list[pd.DataFrame], runs: int, seed: int) -> float:
    """NaN if the trial takes none of these markets: the learner trades one asset."""
    random = np.random.default_rng(seed)
    if trial is learner and not (frames := [candles for candles in frames if candles.columns.nlevels == 1]):
        return np.nan
    return float(np.mean([trial(candles, random) for candles in itertools.islice(itertools.cycle(frames), runs)]))


def table(runs: int) -> Iterator[list[str]]:
    """`runs` is for each row on each kind of market."""
    kinds = markets()
    yield ["Strategy", "Runs", *kinds, "All", "Target"]
    yield ["---"] * (len(kinds) + 4)
    for seed, (title, trial, lowest, highest) in enumerate(ROWS):
        rates = np.array([pass_rate(trial, each, runs, 10 * seed + kind) for kind, each in enumerate(kinds.values())])
        target = f"at least {lowest:.0%}" if lowest else f"at most {highest:.0%}"
        shares = [percent(rate, 1) for rate in (*rates, np.nanmean(rates))]
        yield [title, f"{runs * np.isfinite(rates).sum():,}", *shares, target]


if __name__ == "__main__":
    warnings.simplefilter("ignore", TapewalkWarning)
    for cells in table(int(sys.argv[1]) if sys.argv[1:] else 250):
        print(f"| {' | '.join(cells)} |", flush=True)
