"""Random orders and brokers, for the engine's properties."""

import numpy as np
import pandas as pd
from hypothesis import strategies as st

from tapewalk import Strategy, testing
from tapewalk.runner.backtest import Backtester

NAMES = ("A", "B", "C")
CANDLE, ASSET, ACTION, SIZE, LIMIT, STOP, LOSS, GAIN, TRAIL, EXPIRES, LINK = range(11)
BUY, SELL, TARGET, WEIGHT, AT_CLOSE, CANCEL, CANCEL_ALL, EXITS = range(8)
OCO, REDUCE_ONLY, CUT_TO_FIT = 1, 2, 3


class Orders(Strategy):
    """Plays a table of orders, whose levels are offsets from the last close; 0 stands for none."""

    table: tuple
    side: int = 1
    names: tuple = ("asset",)
    signed: bool = False  # prices may be zero or negative
    shares: tuple = ()  # by candle, what splits have made of one share, in which the table is written

    def prepare(self, candles):
        # Padded, so that neither array is about as long as the candles and taken for a series.
        self.rows, self.size = np.append(np.ravel(self.table), np.zeros(999)), len(self.table)
        self.splits = np.array([*self.shares, *[1.0] * 999])
        self.last, self.split = 0, 1.0

    def level(self, asset, offset):
        price = asset.close[-1] + self.side * offset / self.split
        return price if offset != 0 and (price > 0 or self.signed) else None

    def on_candle(self, market):
        self.split = self.splits[market.index]
        for start in range(self.size):
            row = self.rows[11 * start : 11 * start + 11]
            asset = market.assets[self.names[int(row[ASSET]) % len(self.names)]]
            if row[CANDLE] == market.index:
                self.act(asset, row)

    def act(self, asset, row):
        action, size = row[ACTION], row[SIZE] * self.side * self.split
        way = -1 if action == SELL else 1
        loss, gain = self.level(asset, -way * row[LOSS]), self.level(asset, way * row[GAIN])
        trail = row[TRAIL] / 100 if row[TRAIL] else None
        if action in (BUY, SELL):
            limit, stop = self.level(asset, row[LIMIT]), self.level(asset, row[STOP])
            expires, link = int(row[EXPIRES]) if row[EXPIRES] else None, self.last if row[LINK] == OCO else None
            reduces = row[LINK] == REDUCE_ONLY
            if reduces:
                loss, gain, trail = None, None, None
            if way * self.side > 0:
                self.last = asset.buy(
                    abs(size),
                    limit=limit,
                    stop=stop,
                    expires=expires,
                    oco=link,
                    stop_loss=loss,
                    take_profit=gain,
                    trail_pct=trail,
                    reduce_only=reduces,
                    cut_to_fit=row[LINK] == CUT_TO_FIT,
                )
            else:
                self.last = asset.sell(
                    abs(size),
                    limit=limit,
                    stop=stop,
                    expires=expires,
                    oco=link,
                    stop_loss=loss,
                    take_profit=gain,
                    trail_pct=trail,
                    reduce_only=reduces,
                    cut_to_fit=row[LINK] == CUT_TO_FIT,
                )
        elif action == TARGET:
            asset.target(size)
        elif action == WEIGHT:
            asset.target_weight(size / 8 / self.split, row[TRAIL] / 100)
        elif action == AT_CLOSE:
            self.last = asset.buy(abs(size), at_close=True) if size > 0 else asset.sell(abs(size), at_close=True)
        elif action == CANCEL:
            asset.cancel(self.last)
        elif action == CANCEL_ALL:
            asset.cancel_all()
        else:
            asset.set_exits(stop_loss=loss, take_profit=gain, trail_pct=trail)


def tables(
    actions=(BUY, SELL) * 3 + tuple(range(8)),
    trails=(0, 0, 2, 5),
    candles=12,
    links=(0, 0, OCO, OCO, REDUCE_ONLY, CUT_TO_FIT),
):
    offset, distance = st.just(0) | st.integers(-5, 5), st.just(0) | st.integers(-1, 6)
    columns = [st.integers(0, candles), st.integers(0, 2), st.sampled_from(actions), st.integers(-9, 9), offset, offset]
    columns += [distance, distance, st.sampled_from(trails), st.integers(0, 3), st.sampled_from(links)]
    return st.lists(st.tuples(*columns), min_size=8, max_size=30).map(tuple)


brokers = st.fixed_dictionaries(
    {"cash": st.sampled_from([1000, 300, 10_000])},
    optional={
        "fee": st.just(0.002),
        "maker_fee": st.just(-0.001),
        "fee_per_order": st.just(1.0),
        "slippage": st.just(0.003),
        "leverage": st.just(4),
        "maintenance_margin": st.just(0.1),
        "lot": st.sampled_from([1, 0.3]),
        "multiplier": st.just(2),
        "volume_share": st.just(0.3),
        "interest": st.just(5.0),
        "borrow_rate": st.just(5.0),
        "deposits": st.just({"amount": 10, "every": "day"}),
        "min_fee": st.just(1.5),
        "max_fee_share": st.just(0.01),
        "min_value": st.just(150),
        "cash_rate": st.just(0.9),
        "allow_short": st.just(False),
        "tick": st.just(0.5),
        "fill": st.just("close"),
        "limit_fill": st.just("touch"),
    },
)
portfolios = testing.portfolios(NAMES, 8, 16)


def run(table, candles, side=1, signed=False, shares=(), **options):
    names = NAMES if isinstance(candles, dict) else ("asset",)
    return Backtester(candles, **{"compiled": True, "check": False, **options}).run(
        Orders(table, side, names, signed, tuple(shares))
    )


def assert_same(one, other):
    pd.testing.assert_frame_equal(one.fills, other.fills, check_exact=True)
    pd.testing.assert_frame_equal(one.rejections, other.rejections, check_exact=True)
    assert one.equity.tolist() == other.equity.tolist()
