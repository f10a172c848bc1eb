"""A finished run priced again with other fills: each a candle later, or without its best trades."""

from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, shares_of
from tapewalk.reports import main_figures
from tapewalk.reports.metrics.edge import measure_edge
from tapewalk.reports.metrics.holdings import Dealings, dealings_of, fills_by_asset, reinvested_shares, return_bases
from tapewalk.runner.result import Result

_MOST_LEFT_OUT, _SHARE_LEFT_OUT = 5, 0.05


class Outcome(NamedTuple):
    """The figures by which a stress test compares runs."""

    total_return: float
    sharpe: float
    max_drawdown: float
    edge_t: float

    @property
    def has_gained(self) -> bool:
        return self.total_return > 0 and self.sharpe > 0

    @classmethod
    def of(cls, figures: Mapping[str, float], edge_t: float) -> "Outcome":
        return cls(figures["total_return"], figures["sharpe"], figures["max_drawdown"], edge_t)


class Repricer:
    """Positions keep their share of the run's own equity, and each fill keeps its costs."""

    def __init__(self, result: Result) -> None:
        self._result, self._assets, self._bases = result, dealings_of(result), return_bases(result)
        self._growths = [reinvested_shares(asset.close, None, asset.dividends) for asset, _ in fills_by_asset(result)]
        self._own = _profits(self._assets, self._growths, len(self._bases))

    def late(self) -> Outcome:
        """A fill at an open moves to the next open, and any other to the next close."""
        return self._outcome([_delayed(asset) for asset in self._assets])

    def without_best_trades(self) -> tuple[Outcome, int, int]:
        """Also how many trades were left out, and of how many. The best add most to the return."""
        numbers = [np.cumsum(np.append(0.0, asset.positions[:-1]) == 0) - 1 for asset in self._assets]
        gains = [self._gains(asset, trades) for asset, trades in zip(self._assets, numbers, strict=True)]
        every = np.concatenate(gains)
        count = min(max(int(len(every) * _SHARE_LEFT_OUT), 1), _MOST_LEFT_OUT)
        is_kept = np.ones(len(every), bool)
        is_kept[np.argsort(-every)[:count]] = False
        by_asset = np.split(is_kept, np.cumsum([len(each) for each in gains])[:-1])
        rest = [asset.only(kept[trades]) for asset, trades, kept in zip(self._assets, numbers, by_asset, strict=True)]
        return self._outcome(rest), count, len(every)

    def _gains(self, asset: Dealings, trades: np.ndarray) -> Floats:
        """Each trade's profit over what the account had before it."""
        profits = np.bincount(trades, -np.diff(asset.positions, prepend=0.0) * asset.quotes - asset.costs)
        profits[-1] += asset.positions[-1] * asset.closes[~np.isnan(asset.closes)][-1]
        entries = asset.rows[np.flatnonzero(np.diff(trades, prepend=-1))]
        return profits / self._bases[np.maximum(entries - 1, 0)]

    def _outcome(self, assets: list[Dealings]) -> Outcome:
        track, bases = self._result.stats.track, self._bases[:-1]
        change = (_profits(assets, self._growths, len(self._bases)) - self._own)[1:]
        change = shares_of(change, bases)
        returns = track.returns + change[len(change) - len(track.returns) :]
        figures = main_figures(returns, 1.0, track.calendar, track.risk_free, returns)
        return Outcome.of(figures, measure_edge(assets, self._bases, track.calendar.periods_per_year).t)


def _delayed(asset: Dealings) -> Dealings:
    candles = np.flatnonzero(~np.isnan(asset.closes))
    asset = asset.only(asset.rows < candles[-1])
    rows = candles[np.searchsorted(candles, asset.rows, "right")]
    return asset._replace(rows=rows, quotes=np.where(asset.at_open, asset.opens[rows], asset.closes[rows]))


def _profits(assets: list[Dealings], growths: list[Floats | None], length: int) -> Floats:
    """What was made in each candle, after the costs of its fills.

    A held unit has its dividends reinvested, by `growths`. The account keeps them in cash, and so holds ever fewer.
    """
    profits = np.zeros(length)
    for asset, growth in zip(assets, growths, strict=True):
        closes = pd.Series(asset.closes).ffill().bfill().to_numpy()
        growth = np.ones(length) if growth is None else growth
        traded = np.diff(asset.positions * growth[asset.rows], prepend=0.0)
        profits[1:] += (np.bincount(asset.rows, traded, length).cumsum() / growth)[:-1] * np.diff(closes)
        gains = traded / growth[asset.rows] * (closes[asset.rows] - asset.quotes)
        profits += np.bincount(asset.rows, gains - asset.costs, length)
    return profits
