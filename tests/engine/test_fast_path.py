"""Compiled hooks go from candle to candle by a short cut, which must give what the whole loop gives."""

import itertools

import numpy as np
import pandas as pd
import pytest

from tapewalk import Strategy
from tapewalk.data import synthetic_candles
from tapewalk.engine.compiler import rehearsal
from tapewalk.runner.backtest import Backtester

TARGET, WEIGHT, ORDER, BRACKET, TRAILED, TARGET_WITH_EXITS = WAYS = range(6)
BROKERS = [
    {},
    {"fee": 0.001, "slippage": 0.002, "fee_per_order": 0.5},
    {"leverage": 30, "fee": 0.0005},
    {"leverage": 30, "maintenance_margin": 0.02},
    {"leverage": 30, "maintenance_margin": 0.01, "margin_mode": "isolated"},
    {"lot": 3, "min_fee": 1, "tick": 0.25, "allow_short": False},
    {"multiplier": 5, "margin": 40, "maintenance_margin": 0.01},
]


class Restless(Strategy):
    way: int = TARGET
    most: float = 1.0  # times its equity

    def on_candle(self, market):
        self.seen = market.equity + market.cash
        turn = market.index * 7919 % 101
        if turn > 30:
            return
        weight = self.most * (turn % 7 - 3) / 3
        units = weight * market.equity / market.close[-1]
        if self.way == WEIGHT:
            market.target_weight(weight)
        elif self.way in (TARGET, TARGET_WITH_EXITS):
            market.target(units)
            if self.way == TARGET_WITH_EXITS:
                market.set_exits(stop_loss_pct=0.01, take_profit_pct=0.004)
        else:
            loss, gain = (0.01, 0.004) if self.way == BRACKET else (None, None)
            trail, change = 0.005 if self.way == TRAILED else None, units - market.position
            if change > 0:
                market.buy(change, stop_loss_pct=loss, take_profit_pct=gain, trail_pct=trail, expires=2)
            else:
                market.sell(-change, stop_loss_pct=loss, take_profit_pct=gain, trail_pct=trail, expires=2)


@pytest.mark.parametrize("broker", BROKERS, ids=lambda broker: ",".join(broker) or "plain")
def test_the_short_cut_gives_what_the_whole_loop_gives(broker, monkeypatch):
    monkeypatch.setattr(rehearsal, "rows_to_check", lambda *_: 0)  # or Python would play these candles both times
    reasons = set()
    for way, seed in itertools.product(WAYS, range(3)):
        candles = synthetic_candles(300, seed=seed, price=100, interval="1d")
        candles.iloc[100:103] = [*[candles.close.iloc[99]] * 4, 0.0]  # a halt
        strategy = Restless(way, 0.95 * broker.get("leverage", 1))
        fast, whole = (Backtester(candles, compiled=each, start=5, **broker).run(strategy) for each in (True, False))
        pd.testing.assert_frame_equal(fast.fills, whole.fills, check_exact=True)
        pd.testing.assert_frame_equal(fast.orders, whole.orders, check_exact=True)
        pd.testing.assert_frame_equal(fast.exit_levels, whole.exit_levels, check_exact=True)
        np.testing.assert_array_equal(fast.equity_values, whole.equity_values)
        assert fast.strategy.seen == whole.strategy.seen
        reasons |= set(whole.fills.reason)
    assert reasons >= {"target", "market", "take_profit", "trailing_stop"}
    assert "leverage" not in broker or reasons & {"liquidation", "ruin"}
