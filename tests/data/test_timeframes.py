from collections import namedtuple

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tapewalk import DataError, SettingError
from tapewalk.data import as_panel, join_extra, resample, slower, synthetic_candles

from support import PANDAS_RULES


def closes(times, values=None, zone="UTC"):
    times = pd.DatetimeIndex(times).tz_localize(zone)
    return pd.DataFrame({"close": np.arange(1.0, len(times) + 1) if values is None else values}, index=times)


@pytest.mark.parametrize("zone", ["UTC", "America/New_York", "Asia/Kolkata"])
@pytest.mark.parametrize(("ours", "theirs"), [("1h", "h"), ("1d", "D"), ("1w", "W-MON"), ("1mo", "MS"), ("3mo", "QS")])
def test_resampling_equals_pandas(zone, ours, theirs):
    candles = synthetic_candles(35_000, start="2024-01-02").tz_convert(zone).assign(mood=range(35_000), trades=2)
    candles = candles.drop(candles.index[500:900])
    grouped = candles.resample(theirs, closed="left", label="left")
    expected = grouped.agg(PANDAS_RULES | {"mood": "last", "trades": "sum"}).dropna().astype(float)
    pd.testing.assert_frame_equal(resample(candles, ours), expected, check_freq=False)


def test_hours_follow_the_clock_over_daylight_saving():
    candles = synthetic_candles(72, interval="1h", start="2024-03-09 05:00").tz_convert("America/New_York")
    assert set(resample(candles, "4h").index.hour) == {0, 4, 8, 12, 16, 20}


def test_candles_cannot_be_split():
    for interval in ("5m", "20m"):
        with pytest.raises(DataError, match=f"15m candles cannot make {interval}"):
            resample(synthetic_candles(50), interval)
    with pytest.raises(SettingError, match="5m is not slower"):
        slower(synthetic_candles(50), "5m")


def test_an_hour_shows_when_its_last_candle_closes():
    candles = closes(pd.date_range("2024-01-01 09:45", periods=5, freq="15min"), [99, 100, 101, 102, 110])
    np.testing.assert_array_equal(slower(candles, "1h")["close"], [np.nan, 99, 99, 99, 110])


def test_after_a_session_or_a_hole_it_shows_from_the_next_candle():
    times = ["2024-01-04 15:45", "2024-01-05 09:30", "2024-01-05 09:45", "2024-01-05 15:45", "2024-01-08 09:30"]
    np.testing.assert_array_equal(slower(closes(times, zone="America/New_York"), "1d")["close"], [np.nan, 1, 1, 1, 4])


@pytest.mark.parametrize(
    ("own", "interval", "ends"), [("h", "1d", "%H 23"), ("D", "1w", "%a Sun"), ("MS", "1y", "%m 12")]
)
def test_periods_end_by_the_clock_of_the_zone(own, interval, ends):
    times = pd.date_range("2024-03-01", periods=300, freq=own, tz="America/New_York")
    candles = pd.DataFrame({"close": np.arange(1.0, 301)}, index=times)
    pattern, last = ends.split()
    expected = candles["close"].where(times.strftime(pattern) == last).ffill()
    np.testing.assert_array_equal(slower(candles, interval)["close"], expected)


def test_results_of_a_function():
    candles = closes(pd.date_range("2024-01-01", periods=6, freq="30min"))
    Parts = namedtuple("Parts", "mean flag array")
    parts = slower(
        candles, "1h", lambda own: Parts(own.close.rolling(2).mean().dropna(), own.close > 2, own.open.values)
    )
    np.testing.assert_array_equal(parts.mean, [np.nan, np.nan, np.nan, 3, 3, 5])
    assert parts.flag.tolist() == [False, False, False, True, True, True]
    np.testing.assert_array_equal(parts.array, [np.nan, 1, 1, 3, 3, 5])
    with pytest.raises(SettingError, match="each of its 3 candles"):
        slower(candles, "1h", lambda own: np.diff(own.close))


def test_each_asset_keeps_its_own_last_candle():
    candles = closes(pd.date_range("2024-01-01", periods=8, freq="30min"))
    panel = as_panel({"A": candles, "B": candles.iloc[[2, 6, 7]]})
    for seen in (slower(panel, "1h")["close"], slower(panel, "1h", lambda own: own.close.to_numpy())):
        np.testing.assert_array_equal(seen["A"], [np.nan, 2, 2, 4, 4, 6, 6, 8])
        np.testing.assert_array_equal(seen["B"], [np.nan, np.nan, np.nan, 3, 3, 3, 3, 8])


@settings(max_examples=100)
@given(
    steps=st.lists(st.sampled_from([1, 1, 1, 2, 3, 4, 7, 96]), min_size=1, max_size=12),
    unit=st.sampled_from(["15min", "1h", "24h"]),
    interval=st.sampled_from(["30m", "1h", "90m", "4h", "1d", "1w", "1mo"]),
    start=st.sampled_from(["2024-03-10 05:00Z", "2024-11-03 04:00Z", "2018-02-18 00:30Z"]),
    zone=st.sampled_from(["UTC", "America/New_York", "America/Sao_Paulo"]),
    is_panel=st.booleans(),
)
def test_later_candles_change_nothing_earlier(steps, unit, interval, start, zone, is_panel):
    times = pd.DatetimeIndex(pd.Timestamp(start) + np.cumsum([0, *steps]) * pd.Timedelta(unit)).tz_convert(zone)
    candles = synthetic_candles(len(times)).set_axis(times)
    if is_panel:
        candles = as_panel({"A": candles, "B": candles[1::2]})

    def prepare(own):
        return np.column_stack(slower(own, interval, lambda slow: (slow, slow.close.cumsum())))

    whole = prepare(candles)
    for count in range(1, len(times)):
        np.testing.assert_array_equal(prepare(candles[:count]), whole[:count])


def test_an_extra_value_shows_once_it_is_known():
    candles = closes(pd.date_range("2024-01-01", periods=6, freq="12h"))
    mood = pd.Series([7, np.nan, 8], pd.to_datetime(["2024-01-01 00:00", "2024-01-01 06:00", "2024-01-01 13:00"]))
    np.testing.assert_array_equal(
        join_extra(candles, mood.rename("mood"), lag="1d")["mood"], [np.nan, np.nan, 7, 7, 8, 8]
    )
    with pytest.raises(DataError, match="another `name`"):
        join_extra(candles, mood.rename("Close"), lag="1d")
    with pytest.raises(DataError, match="no value is known"):
        join_extra(candles, mood, lag="1w")


def test_a_lag_of_a_month_is_a_calendar_month():
    candles = closes(pd.date_range("2024-01-31", periods=3, freq="12h"))
    joined = join_extra(candles, pd.Series([1.0], pd.to_datetime(["2024-01-01"])), lag="1mo")
    np.testing.assert_array_equal(joined["extra"], [np.nan, np.nan, 1])
