"""A model that is refitted now and then must not learn from returns that end after the refit."""

import numpy as np
import pytest

from tapewalk import LookAheadError, Strategy, backtest
from tapewalk.data import synthetic_candles

DAYS = synthetic_candles(700, interval="1d", seed=1)
HORIZON = 5


class Refitted(Strategy):
    every: object = 60
    gap: int = 0
    blank: float = np.nan

    def prepare(self, candles):
        inputs = np.column_stack([candles.close.pct_change(lag).fillna(0) for lag in (1, 5, 20)])
        outcome = candles.close.pct_change(HORIZON).shift(-HORIZON).fillna(0).to_numpy()
        is_refit = candles.index.day == 1 if self.every == "month" else np.arange(len(candles)) % self.every == 0
        self.forecast = np.full(len(candles), self.blank)
        for row in 100 + np.flatnonzero(is_refit[100:]):
            known = slice(row - self.gap)
            self.forecast[row:] = inputs[row:] @ np.linalg.lstsq(inputs[known], outcome[known], rcond=None)[0]

    def on_candle(self, market):
        market.target_weight(1 if self.forecast[-1] > 0 else 0)


@pytest.mark.parametrize("start", [None, 310])
@pytest.mark.parametrize("blank", [np.nan, 0.0])
@pytest.mark.parametrize("every", [21, 30, 50, 60, 63, 100, "month"])
def test_outcomes_that_overlap_a_refit_are_refused_also_when_trading_starts_after_the_first(every, blank, start):
    with pytest.raises(LookAheadError, match=r"self\.forecast looks ahead"):
        backtest(Refitted(every, 0, blank), DAYS, start=start, compiled=False)
    assert len(backtest(Refitted(every, HORIZON, blank), DAYS, start=start, compiled=False).fills)


def test_a_leak_in_only_some_months_is_found_although_the_others_differ_by_their_times_alone():
    class Interpolated(Strategy):
        def prepare(self, candles):  # a month that ends on a weekend is bridged from the one after it
            self.level = candles.close.resample("ME").last().shift().reindex(candles.index).interpolate()

        def on_candle(self, market):
            market.target_weight(1 if self.level[-1] > self.level[-2] else 0)

    with pytest.raises(LookAheadError, match=r"self\.level looks ahead"):
        backtest(Interpolated(), DAYS[DAYS.index.day_of_week < 5], check="thorough")
