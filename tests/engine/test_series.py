"""What hooks can read: series that end at the present, and the calendar."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, Strategy, StrategyError, backtest
from tapewalk.testing import candle_table

from support import both_ways

CANDLES = candle_table(1, 2, 3, 4, 5)
NAN = np.nan


class Reads(Strategy):
    def prepare(self, candles):
        self.doubled, self.big = candles.close * 2, (candles.close > 1).to_numpy()
        self.count, self.listed = np.arange(len(candles)), candles.close.tolist()
        self.single = candles.close.to_numpy(np.float32)

    def on_candle(self, market):
        market.record("now", self.doubled[-1])
        market.record("before", self.listed[-2] + self.single[-2] + self.count[-2])
        market.record("flag", self.big[-2])
        market.record("window", len(market.close[-3:]) * 100 + np.nansum(market.close[-3:-1]))


@both_ways
def test_series_end_at_the_present_and_start_with_blanks(compiled):
    found = backtest(Reads(), CANDLES, compiled=compiled).recorded
    np.testing.assert_array_equal(found["now"], [2, 4, 6, 8, 10])
    np.testing.assert_array_equal(found["before"], [NAN, 2, 5, 8, 11])
    np.testing.assert_array_equal(found["flag"], [0, 0, 1, 1, 1])
    np.testing.assert_array_equal(found["window"], [300, 301, 303, 305, 307])


def hook(on_candle, prepare=lambda self, candles: None):
    return type("Hook", (Strategy,), {"on_candle": on_candle, "prepare": prepare})()


@pytest.mark.parametrize(
    "misuse",
    [
        lambda m: m.close[-2:].__setitem__(0, 1),
        lambda m: m.close > 3,
        lambda m: m.close == 3,
        lambda m: bool(m.close),
        lambda m: np.mean(m.close),
        lambda m: list(m.close),
        lambda m: m.close.iloc[-1],
    ],
)
def test_a_series_cannot_be_written_or_taken_whole(misuse):
    with pytest.raises(StrategyError):
        backtest(hook(lambda self, market: misuse(market)), CANDLES, compiled=False)


def test_series_inside_containers_and_frames_are_views_too():
    def prepare(self, candles):
        self.by_name, self.frame = {"a": [candles.close]}, candles.assign(word=list("abcde")[: len(candles)])

    def on_candle(self, market):
        assert self.by_name["a"][0][-1] == self.frame["close"][-1] == self.frame.low[-1] == market.index + 1
        assert self.frame.word[-1] == "abcde"[market.index]

    assert isinstance(backtest(hook(on_candle, prepare), CANDLES, compiled=False).strategy.frame, pd.DataFrame)


@both_ways
def test_state_that_is_as_long_as_the_candles_by_chance_stays_state(compiled):
    def prepare(self, candles):
        self.ring = np.zeros(5)

    def on_candle(self, market):
        self.ring[market.index] = market.close[-1]

    assert backtest(hook(on_candle, prepare), CANDLES, compiled=compiled).strategy.ring.tolist() == [1, 2, 3, 4, 5]


@both_ways
def test_a_signal_passed_as_a_parameter_ends_at_the_present(compiled):
    class Follows(Strategy):
        signal: np.ndarray

        def on_candle(self, market):
            market.target(self.signal[-1])

    assert backtest(Follows(np.arange(5.0)), CANDLES, compiled=compiled).position.tolist() == [0, 0, 1, 2, 3]


@pytest.mark.parametrize("check", [True, False])
def test_an_array_of_almost_the_right_length_is_refused(check):
    strategy = hook(lambda self, market: None, lambda self, candles: setattr(self, "x", np.diff(candles.close)))
    with pytest.raises(LookAheadError, match=r"self.x has [\d,]+ rows for 3,000 candles"):
        backtest(strategy, candle_table(*range(1, 3001)), check=check)


def test_fit_sees_only_what_precedes_the_start_and_warmup_delays_the_first_decision():
    class Learns(Strategy):
        warmup = 3

        def fit(self, candles):
            assert (self.start, self.broker.fill) == (CANDLES.index[len(candles)], "close")
            self.seen = candles.close.sum()

        def on_candle(self, market):
            market.target(self.seen)

    result = backtest(Learns(), CANDLES, start="2024-01-03", fill="close")
    assert result.position.tolist() == [0, 3, 3]
    assert backtest(Learns(), CANDLES, start=0.25, end="2024-01-04", fill="close").position.tolist() == [0, 0, 1]


class Calendar(Strategy):
    def on_candle(self, market):
        market.record("date", market.year * 10_000 + market.month * 100 + market.day)
        market.record("clock", market.weekday * 10_000 + market.hour * 100 + market.minute)
        market.record("new", market.new_day + 2 * market.new_week + 4 * market.new_month)


@both_ways
@pytest.mark.parametrize(("zone", "unit"), [("America/New_York", "s"), ("Asia/Kolkata", "ns"), ("UTC", "us")])
def test_the_calendar_is_that_of_the_datas_zone(zone, unit, compiled):
    steps = np.random.default_rng(0).choice([15, 45, 600, 3000, 60_000], 8000)
    times = (
        (pd.Timestamp("1950-01-01", tz="UTC") + pd.to_timedelta(steps.cumsum(), "min")).tz_convert(zone).as_unit(unit)
    )
    found = backtest(Calendar(), pd.DataFrame({"close": 1.0}, times), compiled=compiled).recorded
    local = times.tz_localize(None).to_series()
    day, week, month = (local.dt.to_period(period) for period in "DWM")
    assert found["date"].tolist() == local.dt.strftime("%Y%m%d").astype(int).tolist()
    assert found["clock"].tolist() == (times.day_of_week * 10_000 + times.hour * 100 + times.minute).tolist()
    assert (
        found["new"].tolist()
        == ((day != day.shift()) + 2 * (week != week.shift()) + 4 * (month != month.shift())).tolist()
    )


@pytest.mark.parametrize(
    "end", ["2024-01-02", "2024-01", "2024-01-02 05:00", pd.Timestamp("2024-01-03", tz="Asia/Tokyo")]
)
def test_an_end_is_read_as_pandas_reads_it(end):
    candles = candle_table(*[1] * 2000, interval="30m").tz_convert("Asia/Tokyo")
    assert backtest(Calendar(), candles, end=end).equity.index.equals(candles.loc[:end].index)


def test_a_result_does_not_change_with_the_callers_candles():
    candles = candle_table(1, 2, 3)
    result = backtest(Calendar(), candles)
    candles.iloc[:, 3] = 9.0
    assert result.candles.close.tolist() == [1, 2, 3]


@pytest.mark.parametrize("wrap", [np.asarray, lambda values: values, pd.Series.to_frame])
def test_a_series_that_is_passed_in_still_ends_at_the_present_under_end(wrap):
    class Follows(Strategy):
        signal: object

        def on_candle(self, market):
            market.record("seen", np.sum(self.signal[-1:]))

    assert backtest(Follows(wrap(CANDLES.close)), CANDLES, end=3, compiled=False).series["seen"].tolist() == [1, 2, 3]
