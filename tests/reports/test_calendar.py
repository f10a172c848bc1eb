import dateutil
import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapewalk import backtest, read_candles
from tapewalk.data import resample, synthetic_candles
from tapewalk.reports import calendar_of
from tapewalk.strategies import BuyAndHold

from support import BITFINEX, shared

COINBASE = "coinbase_btcusd_1d_2014-12_2018-08.csv.gz"
ZONES = [None, "UTC", "America/New_York", "America/Sao_Paulo", "America/Havana", "Asia/Kolkata", "Pacific/Auckland"]


def yearly(times):
    return calendar_of(times).periods_per_year


def test_crypto_trades_every_day():
    assert yearly(pd.date_range("2024-01-01 07:00", periods=2000, freq="15min", tz="UTC")) == 96 * 365


@pytest.mark.parametrize("zone", ["America/New_York", "UTC", "dateutil/America/New_York"])
def test_a_stock_session(zone):
    if zone.startswith("dateutil") and pd.__version__.startswith("2.") and dateutil.__version__ >= "4":
        pytest.skip("pandas 2 cannot use the zones of this dateutil")
    times = pd.date_range("2024-01-01", "2024-06-01", freq="15min", tz="America/New_York")
    times = times[times.indexer_between_time("09:30", "15:45")]
    assert yearly(times[times.day_of_week < 5].tz_convert(zone)) == 26 * 252


def test_currencies_that_open_on_sunday_evening():
    times = pd.date_range("2024-01-01", "2024-06-01", freq="h", tz="UTC")
    hours = times.day_of_week * 24 + times.hour
    assert yearly(times[(hours < 4 * 24 + 22) | (hours >= 6 * 24 + 22)]) == 24 * 252


@pytest.mark.parametrize(
    ("step", "count", "expected"),
    [
        ("D", 3, 365),
        ("D", 100, 365),
        ("B", 100, 252),
        ("B", 3, 252),
        ("W", 3, 52),
        ("W-FRI", 100, 52),
        ("MS", 2, 12),
        ("BME", 50, 12),
        ("2W", 50, 26),
        ("QS", 20, 4),
        ("YS", 20, 1),
        ("3D", 50, 365 / 3),
    ],
)
def test_daily_and_slower_candles(step, count, expected):
    assert yearly(pd.date_range("2024-02-01", periods=count, freq=step, tz="Europe/London")) == expected


def test_a_few_days_without_a_break_count_as_round_the_clock():
    times = pd.date_range("2024-01-01", periods=4 * 24, freq="h")
    assert (yearly(times), yearly(times.delete(30))) == (24 * 365, 24 * 252)


@pytest.mark.parametrize(
    ("name", "expected"), [(BITFINEX, 96 * 365), ("data/oanda_eurusd_1h_bid_2007_2018.csv.gz", 24 * 252)]
)
def test_real_candles(name, expected):
    assert yearly(pd.read_csv(shared(name), index_col=0, parse_dates=True).index) == expected


def test_a_few_days_of_a_market_that_never_closes():
    assert yearly(pd.date_range("2024-01-02 19:45", periods=32 * 4, freq="15min", tz="UTC")) == 35_040
    assert yearly(pd.date_range("2024-01-05 12:00", periods=60, freq="h", tz="UTC").delete(30)) == 24 * 365


def test_a_week_of_shares():
    assert yearly(pd.bdate_range("2017-03-06", "2017-03-10", tz="UTC")) == 252


def test_a_run_of_two_days_takes_the_schedule_of_the_candles_before_it():
    times = pd.bdate_range("2017-01-02", "2017-03-08", tz="UTC")
    shares = synthetic_candles(len(times)).set_axis(times)
    assert backtest(BuyAndHold(), shares, start="2017-03-06").stats["periods_per_year"] == 252


def test_a_futures_week_has_five_sessions():
    times = pd.date_range("2024-01-07 18:00", "2024-03-29 16:00", freq="h", tz="America/New_York")
    hours = times.day_of_week * 24 + times.hour
    times = times[(times.hour != 17) & ((hours < 4 * 24 + 17) | (hours >= 6 * 24 + 18))]
    assert yearly(times) == yearly(times[: 5 * 23]) == yearly(times.tz_convert("Asia/Tokyo")) == 23 * 252


def test_a_six_day_week_is_counted_without_its_outages():
    times = pd.date_range("2020-01-01", "2023-12-31", tz="UTC")
    times = times[times.day_of_week != 5]
    assert yearly(times) == yearly(times.delete(range(300, 400))) == round(365.25 * 6 / 7)


def test_daily_currencies_with_sunday_stubs():
    assert yearly(resample(read_candles(shared("data/oanda_eurusd_1h_bid_2007_2018.csv.gz")), "1d").index) == 311


def test_shares_beside_a_coin_that_lists_late():
    shares, coin = (read_candles(shared(f"data/{name}")) for name in ("stocks/SPY.csv", COINBASE))
    times = shares.index.union(coin["2017-06-01":"2017-12-31"].index)
    assert yearly(times) == pytest.approx(len(times) / 10, abs=1)


def test_the_paper_s_windows_keep_their_35_040():
    times = read_candles(shared(BITFINEX)).index
    assert [yearly(part) for part in (times[times < "2016-09-25"], times[times >= "2016-09-25"])] == [35_040] * 2


@given(
    zone=st.sampled_from(ZONES),
    unit=st.sampled_from(["s", "ms", "us", "ns"]),
    start=st.sampled_from(["1969-12-20", "2017-02-10", "2017-10-08", "2017-10-30"]),
    step=st.sampled_from(["30min", "1h", "7h"]),
    kept=st.sampled_from([0.9, 1]),
    closed=st.sampled_from([5, 7]),
    seed=st.integers(0, 1000),
)
def test_whole_and_five_day_weeks_go_by_the_median_date(zone, unit, start, step, kept, closed, seed):
    times = pd.date_range(start, periods=700, freq=step, tz=zone, unit=unit)
    times = times[(np.random.default_rng(seed).random(700) < kept) & (times.day_of_week < closed)]
    days = 365 if times.day_of_week.nunique() == 7 else 252
    assert yearly(times) == pd.Series(times.date).value_counts().median() * days
    assert calendar_of(times).years == pytest.approx((times[-1] - times[0]) / pd.Timedelta(days=365.25))
