"""Figures of a whole week or year, passed in under names that do not say so, show only once the period has ended."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, Strategy, backtest
from tapewalk.data import join_extra, resample, synthetic_candles

DAYS = synthetic_candles(1100, interval="1d", price=100, seed=3)  # 2024 to 2026
RELATED = (DAYS.close * synthetic_candles(1100, interval="1d", price=3, seed=4).close).to_frame("close")
WEEKLY = resample(RELATED, "1w").close.rename("other")  # dated by Mondays
YEARLY = {2024: 0.1, 2025: -0.2, 2026: 0.3}


def seen(data, read=lambda data, market: data[-1], candles=DAYS):
    class Reads(Strategy):
        data: object = None

        def on_candle(self, market):
            market.record("seen", read(self.data, market))

    return backtest(Reads(data), candles, compiled=False).recorded["seen"]


@pytest.mark.parametrize("data", [WEEKLY, WEEKLY.pct_change(), 1 / WEEKLY, WEEKLY.diff() > 0, WEEKLY.iloc[::-1]])
@pytest.mark.parametrize("candles", [DAYS, {"A": DAYS, "B": DAYS[200:] * 2}], ids=["one asset", "portfolio"])
def test_weeks_of_a_related_market_dated_by_their_mondays_are_refused(data, candles):
    with pytest.raises(LookAheadError, match=r"self\.data has prices for every 1w.*slower"):
        seen(data * 1.0, candles=candles)


@pytest.mark.parametrize("data", [WEEKLY.shift(), WEEKLY.pct_change().shift(), WEEKLY.rolling(10).mean().shift()])
def test_the_same_weeks_show_from_the_monday_after(data):
    assert seen(data).loc["2025-03-03":"2025-03-09"].tolist() == [data["2025-03-03"]] * 7


@pytest.mark.parametrize("figure", ["mean", "max", "min"])
@pytest.mark.parametrize("rule", ["MS", "QS"])
def test_a_few_months_own_figures_are_refused_on_their_first_days_and_show_when_shifted(figure, rule):
    data = DAYS.close[:550].resample(rule).agg(figure).rename("level")
    with pytest.raises(LookAheadError, match=r"self\.data has prices for every"):
        seen(data, candles=DAYS[:550])
    assert seen(data.shift(), candles=DAYS[:550])["2024-07-01"] == data[:"2024-06-30"].iloc[-1]


def test_a_weekly_figure_that_is_unrelated_to_the_market_shows_from_its_date():
    survey = pd.Series(np.random.default_rng(0).normal(size=len(WEEKLY)), WEEKLY.index)
    assert seen(survey)["2025-03-03"] == survey["2025-03-03"]


@pytest.mark.parametrize("key", [int, str, np.int64])
def test_a_dict_by_year_shows_a_year_from_its_last_close(key):
    by_year = {key(year): value for year, value in YEARLY.items()}
    with pytest.raises(LookAheadError, match="is not known yet"):
        seen(by_year, lambda data, market: data[key(market.year)])
    last_year = seen(by_year, lambda data, market: data.get(key(market.year - 1), 0))
    assert last_year[["2024-12-31", "2025-01-01", "2026-01-01"]].tolist() == [0, 0.1, -0.2]


def test_a_series_by_year_is_aligned_to_the_ends_of_its_years():
    values = seen(pd.Series(YEARLY)).fillna(0)
    assert values[["2024-12-30", "2024-12-31", "2025-12-30", "2025-12-31"]].tolist() == [0, 0.1, 0.1, -0.2]


@pytest.mark.parametrize("sizes", [{2000: 1.0, 2010: 2.0, 2020: 3.0}, {2000: 1.0}, {2000: 1.0, 2001: 1.0}])
def test_price_levels_and_a_calendar_of_years_are_settings(sizes):
    assert set(seen(sizes, lambda data, market: sum(data.values()))) == {sum(sizes.values())}


OWN_WEEKS = resample(DAYS, "1w")


@pytest.mark.parametrize(
    ("data", "candles"),
    [
        (OWN_WEEKS.assign(prev_close=OWN_WEEKS.close.shift()), DAYS),
        (OWN_WEEKS.to_dict("index"), DAYS),
        (pd.DataFrame({"A": OWN_WEEKS.close, "CASH": 1.0}), pd.DataFrame({"A": DAYS.close, "CASH": 1.0})),
        (OWN_WEEKS.close.shift(-1, freq="D"), OWN_WEEKS),
        (OWN_WEEKS.close, resample(DAYS, "1mo")),
    ],
    ids=["beside last week's", "as records", "beside a constant", "by Sundays on weeks", "on months"],
)
def test_a_week_s_close_that_is_dated_by_its_start_is_refused_in_any_company(data, candles):
    with pytest.raises(LookAheadError, match=r"self\.data has prices for every 1w"):
        seen(data, candles=candles)


class Joins(Strategy):
    data: object
    lag: str

    def prepare(self, candles):
        self.joined = join_extra(candles, self.data.rename("extra"), lag=self.lag)["extra"].to_numpy()[0:]

    def on_candle(self, market):
        market.record("seen", self.joined[-1])


def test_a_lag_must_cover_the_period_of_such_prices():
    with pytest.raises(LookAheadError, match=r"self\.joined looks ahead"):
        backtest(Joins(OWN_WEEKS.close, "1d"), DAYS)
    values = backtest(Joins(OWN_WEEKS.close, "1w"), DAYS).recorded["seen"]
    assert values["2025-03-03"] == DAYS.close["2025-03-02"]


def test_a_lag_says_when_its_own_values_are_known_and_excuses_no_others():
    class AlsoFills(Joins):
        closes: object

        def prepare(self, candles):
            super().prepare(candles)
            self.today = self.closes.reindex(candles.index, method="ffill")

    hours = synthetic_candles(500, interval="1h")
    closes = hours.close.resample("D").last()
    mood = pd.Series(np.arange(len(closes)), closes.index)
    assert backtest(Joins(mood, "4h"), hours).recorded["seen"].iloc[[27, 28]].tolist() == [0, 1]
    with pytest.raises(LookAheadError, match=r"self\.today looks ahead"):
        backtest(AlsoFills(mood, "1d", closes), hours)


@pytest.mark.parametrize(
    ("closes", "lag", "zone"),
    [
        (RELATED.close.resample("MS").last().shift(), "0s", "UTC"),
        (RELATED.close.resample("MS").first(), "1d", "UTC"),
        (RELATED.close.resample("MS").last(), "1mo", "America/New_York"),
    ],
    ids=["shifted", "sampled", "a month later in another zone"],
)
def test_a_true_lag_is_believed_of_monthly_closes(closes, lag, zone):
    class JoinsCloses(Joins):
        def prepare(self, candles):
            self.joined = join_extra(candles, self.data, lag=self.lag)["other_close"].to_numpy()[0:]

    hours = synthetic_candles(5000, interval="4h", seed=3).tz_convert(zone)
    values = backtest(JoinsCloses(closes.rename("other_close"), lag), hours).recorded["seen"]
    assert set(values["2025-03-10"]) == {closes["2025-02-01" if lag == "1mo" else "2025-03-01"]}


def test_monthly_settings_are_no_prices_whatever_their_names():
    limits = {day: {"low": 30 + day.month, "high": 70} for day in DAYS.index[DAYS.index.day == 1]}
    assert seen(limits, lambda data, market: len(data)).iloc[-1] == len(limits)
