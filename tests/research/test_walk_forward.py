import pickle

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, SettingError, Strategy, backtest, walk_forward
from tapewalk.data import synthetic_candles
from tapewalk.engine.feed import Feed
from tapewalk.research.optimize.folds import cut_folds

from support import both_ways

GRID = {"fast": [2, 5, 9], "slow": [15, 40]}


def folds_of(candles, start=0, train=None, test=None, folds=None, gap=0, anchored=False):
    return cut_folds(Feed.of(candles), start, train, test, folds, gap, anchored)


@pytest.mark.parametrize(
    ("plan", "expected"),
    [
        ({"train": 40, "test": 25}, [(0, 40, 40, 65), (25, 65, 65, 90), (50, 90, 90, 100)]),
        ({"train": 0.4, "test": 0.3, "gap": 5}, [(0, 40, 45, 75), (30, 70, 75, 100)]),
        ({"train": "10h", "test": "450min", "gap": "1h"}, [(0, 40, 44, 74), (30, 70, 74, 100)]),
        ({"train": 40, "folds": 2, "anchored": True}, [(0, 40, 40, 70), (0, 70, 70, 100)]),
        ({"start": 60, "folds": 2, "gap": 2}, [(0, 58, 60, 80), (20, 78, 80, 100)]),
        ({"start": 60, "train": 10, "test": 50}, [(50, 60, 60, 100)]),
        ({}, [(first - 50, first, first, first + 10) for first in range(50, 100, 10)]),
    ],
)
def test_folds(candles, plan, expected):
    assert folds_of(candles.iloc[:100], **plan) == expected


def test_months_follow_the_calendar_across_weekends_and_daylight_saving():
    daily = synthetic_candles(366, interval="1d").tz_localize(None).tz_localize("America/New_York")
    daily = daily[daily.index.day_of_week < 5]
    folds = folds_of(daily, train="3mo", test="2mo")
    assert [f"{daily.index[fold.test_from]:%m-%d}" for fold in folds] == ["04-01", "06-03", "08-01", "10-01", "12-02"]
    assert [f"{daily.index[fold.train_from]:%m-%d}" for fold in folds] == ["01-01", "03-01", "05-01", "07-01", "09-02"]


@pytest.mark.parametrize(
    ("plan", "message"),
    [
        ({"train": 2000}, "no candle is left to test"),
        ({"train": "1y"}, "no candle is left to test"),
        ({"train": 2000, "gap": "1h"}, "no candle is left to test"),
        ({"train": 1500, "start": 1000}, "do not fit"),
        ({"train": 2}, "fewer than 3"),
        ({"train": -5}, "train must be"),
        ({"test": "soon"}, "test: 'soon' is not an interval"),
        ({"test": 10, "folds": 3}, "not both"),
        ({"train": 500, "test": 1}, "about 1,500 folds"),
        ({"validation": 1}, "validation is a share"),
        ({"grid": {"fee": [0, 0.001]}}, "one account"),
    ],
)
def test_bad_plans(cross, candles, plan, message):
    with pytest.raises(SettingError, match=message):
        walk_forward(cross, candles, **plan)


def test_each_fold_trades_the_best_of_its_training_window(cross, candles):
    settings = {"cash": 1000, "fee": 1e-4}
    result = walk_forward(cross, candles, GRID, train=600, test=350, gap=20, **settings)
    assert result.equity.index.equals(candles.index[620:])
    for fold, first in zip(result.folds.itertuples(), range(620, 2000, 350), strict=True):
        window = {"start": first - 620, "end": first - 20}
        sharpes = {
            (fast, slow): backtest(cross(fast, slow), candles, **window, **settings).stats["sharpe"]
            for fast in GRID["fast"]
            for slow in GRID["slow"]
        }
        assert (fold.fast, fold.slow) == max(sharpes, key=sharpes.get)
        assert fold.train_sharpe == pytest.approx(max(sharpes.values()))
        alone = backtest(cross(fold.fast, fold.slow), candles, start=first, end=min(first + 350, 2000), **settings)
        pd.testing.assert_series_equal(result.position[alone.times[1:]], alone.position.iloc[1:], check_freq=False)
    assert len(result.folds[["fast", "slow"]].drop_duplicates()) > 1
    assert (1 + result.folds.test_return).prod() == pytest.approx(result.equity.iloc[-1] / 1000)


def test_later_candles_change_nothing_before_them(cross, candles):
    changed = candles.copy()
    changed.iloc[1400:, :4] = changed.iloc[1400:, :4].to_numpy()[::-1] * 1.5
    one, other = (walk_forward(cross, frame, GRID, train=600, test=400) for frame in (candles, changed))
    pd.testing.assert_frame_equal(one.folds.iloc[:3, :9], other.folds.iloc[:3, :9])
    pd.testing.assert_series_equal(one.equity.iloc[:800], other.equity.iloc[:800])


def test_with_nothing_to_choose_it_is_the_plain_backtest(cross, candles):
    result = walk_forward(cross, candles, {"fast": [2]}, train=500, test=50, fee=0.001)
    pd.testing.assert_series_equal(result.equity, backtest(cross(2), candles, start=500, fee=0.001).equity)


class Learner(Strategy):
    """Holds as many units as its last training candle's volume."""

    sign: int = 1

    def fit(self, candles):
        self.seen = (candles.index[0], candles.index[-1])
        self.units = self.sign * candles.volume.iloc[-1]
        assert self.seen[1] < self.start

    def on_candle(self, market):
        market.target(self.units)


def test_a_change_of_position_at_a_join_is_paid_for(candles):
    flat = pd.DataFrame(100.0, candles.index[:40], ["open", "high", "low", "close"])
    flat["volume"] = np.repeat([2.0, 2.0, 5.0, 9.0], 10)
    result = walk_forward(Learner(), flat, train=10, test=10, cash=1000, fee=0.01, compiled=False)
    assert list(result.fills.units) == [2, 3]
    assert result.equity.iloc[-1] == pytest.approx(1000 - 0.01 * 100 * 5)
    assert list(result.folds.test_return) == pytest.approx([-2 / 1000, 0, -3 / 998])


class Remembers(Strategy):
    holding = False

    def fit(self, candles):
        pass

    def on_candle(self, market):
        if not self.holding:
            market.buy(2)
            self.holding = True


@both_ways
@pytest.mark.parametrize(("takes_over", "units"), [(False, [2, -2, 2, -2, 2]), (True, [2, 2, 2])])
def test_a_strategy_that_keeps_state_starts_each_fold_flat(candles, compiled, takes_over, units):
    strategy = Remembers()
    strategy.takes_over = takes_over
    result = walk_forward(strategy, candles[:40], train=10, test=10, cash=1e9, compiled=compiled)
    assert result.fills.units.tolist() == units
    assert ("began flat after 2 joins" in str(result)) != takes_over


class Counts(Remembers):
    held = 0.0

    def on_fill(self, market, fill):
        self.held += fill.units

    def on_candle(self, market):
        market.buy(10 - self.held)


@both_ways
def test_a_fresh_copy_does_not_hear_of_the_close_before_it(candles, compiled):
    result = walk_forward(Counts(), candles[:40], train=10, test=10, cash=1e9, compiled=compiled)
    assert result.fills.units.tolist() == [10, -10, 10, -10, 10]
    assert result.fills.order.min() == 0


def test_fit_sees_its_training_window_alone_and_trials_trade_what_it_did_not_see(candles):
    fits = []

    class Watched(Learner):
        def fit(self, candles):
            super().fit(candles)
            fits.append((*self.seen, self.start))

    plan = {"train": 100, "test": 50, "gap": 10, "end": 210, "validation": 0.2}
    walk_forward(Watched, candles, {"sign": [1, -1]}, compiled=False, workers=1, **plan)
    rows = {tuple(candles.index.get_indexer(each)) for each in fits}
    assert rows == {(0, 79, 80), (50, 129, 130), (0, 99, 110), (50, 149, 160)}


def test_folds_fitted_in_processes(candles):
    settings = {"folds": 3, "end": 200, "compiled": False}
    here = walk_forward(Learner, candles, {"sign": [1, -1]}, workers=1, **settings)
    there = walk_forward(Learner, candles, {"sign": [1, -1]}, workers=1, pool="processes", **settings)
    pd.testing.assert_series_equal(there.equity, here.equity)
    pd.testing.assert_frame_equal(there.folds, here.folds)


def test_a_leak_is_an_error(candles):
    class Leaky(Strategy):
        def prepare(self, candles):
            self.next = candles.close.shift(-1)

        def on_candle(self, market):
            market.target(1)

    with pytest.raises(LookAheadError):
        walk_forward(Leaky, candles)


def test_it_shows_like_any_result(cross, candles, tmp_path):
    result = walk_forward(cross, candles, GRID, folds=3)
    assert "Sharpe" in repr(result)
    assert "3 folds" in repr(result)
    assert "test_sharpe" in result._repr_html_()
    result.report(tmp_path / "walk.html")
    page = (tmp_path / "walk.html").read_text("utf-8")
    assert all(part in page for part in ("Folds", "In sample against out of sample", '"type":"heatmap"'))
    pd.testing.assert_frame_equal(pickle.loads(pickle.dumps(result.folds)), result.folds)
