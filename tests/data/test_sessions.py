"""Sessions, zones and the end of a span: when each candle and each value is known."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, SettingError
from tapewalk.data import as_panel, join_extra, read_candles, read_series, resample, slower, synthetic_candles
from tapewalk.data.adjustments import separate
from tapewalk.data.sessions import trading_days
from tapewalk.specs.data_section import DataSpec

from support import shared

NEW_YORK = "America/New_York"


def counting(times):
    return pd.DataFrame({"close": np.arange(1.0, len(times) + 1)}, index=times)


def sessions(*days, first="09:30", last="15:30"):
    parts = [pd.date_range(f"{day} {first}", f"{day} {last}", freq="30min", tz=NEW_YORK) for day in days]
    return parts[0].append(parts[1:])


@pytest.mark.parametrize("zone", [NEW_YORK, "UTC"])
def test_hours_count_from_the_open_given_a_calendar(zone):
    candles = counting(sessions("2024-03-08", "2024-03-11").tz_convert(zone))  # the clocks change in between
    hourly = resample(candles, "1h", calendar="XNYS").tz_convert(NEW_YORK)
    assert hourly.index.strftime("%H:%M").tolist() == [f"{hour:02}:30" for hour in range(9, 16)] * 2
    assert hourly["close"].tolist()[:7] == [2, 4, 6, 8, 10, 12, 13]


def test_no_candle_straddles_the_open_or_the_close():
    hourly = resample(counting(sessions("2024-03-08", first="08:00", last="17:30")), "1h", calendar="XNYS")
    assert hourly.index.strftime("%H:%M").tolist()[:3] == ["07:30", "08:30", "09:30"]
    assert hourly.index.strftime("%H:%M").tolist()[-3:] == ["15:30", "16:00", "17:00"]


def test_a_session_that_begins_the_evening_before_is_one_day():
    times = pd.date_range("2024-01-07 18:00", "2024-01-12 16:00", freq="h", tz=NEW_YORK)
    times = times[times.hour != 17]
    daily = resample(counting(times), "1d", calendar="CMES")
    assert (daily.index.day.tolist(), daily["close"].tolist()) == ([8, 9, 10, 11, 12], [23, 46, 69, 92, 115])
    assert np.bincount(trading_days(times, "CMES") - 19730).tolist() == [23] * 5


def test_a_day_shows_at_the_close_of_its_session_even_a_half_day():
    times = sessions("2024-11-27").append(sessions("2024-11-29", last="12:30"))
    seen = slower(counting(times), "1d", calendar="XNYS")["close"]
    np.testing.assert_array_equal(seen, [np.nan] * 12 + [13] * 7 + [20])


def test_a_week_of_weekdays_shows_at_friday_s_close():
    candles = counting(pd.bdate_range("2024-03-11", "2024-04-02", tz="UTC"))
    seen = slower(candles, "1w")["close"]
    assert seen["2024-03-21":"2024-03-25"].tolist() == [5, 10, 10]
    assert slower(candles, "1mo")["close"]["2024-03-29"] == 15
    holiday = candles.drop(pd.Timestamp("2024-03-29", tz="UTC"))
    assert slower(holiday, "1w")["close"]["2024-03-28"] == 10
    assert slower(holiday, "1w", calendar="XNYS")["close"][["2024-03-15", "2024-03-28"]].tolist() == [5, 14]


@pytest.mark.parametrize(
    ("times", "interval", "calendar"),
    [
        (sessions("2024-11-27", "2024-11-29", first="08:00", last="17:00"), "1d", "XNYS"),
        (sessions("2024-11-27", "2024-11-29", first="08:00", last="17:00"), "2h", "XNYS"),
        (
            pd.bdate_range("2024-03-18", periods=14, tz="UTC").append(pd.date_range("2024-04-05", periods=9, tz="UTC")),
            "1w",
            None,
        ),
    ],
)
def test_later_candles_change_nothing_that_was_seen(times, interval, calendar):
    candles = counting(times)
    whole = slower(candles, interval, calendar=calendar)
    for count in range(1, len(times)):
        np.testing.assert_array_equal(slower(candles[:count], interval, calendar=calendar), whole[:count])


def test_a_calendar_that_cannot_be_meant_is_refused():
    with pytest.raises(SettingError, match="did you mean 'XNYS'"):
        resample(counting(sessions("2024-03-08")), "1h", calendar="XNYSS")
    with pytest.raises(SettingError, match="runs from 1997"):
        resample(counting(sessions("1990-03-08")), "1h", calendar="XTKS")


def test_real_minutes_make_the_regular_session_s_hours():
    path = shared("data/us/spy_1m_2025-07.csv.gz")
    minutes = read_candles(path, timezone=NEW_YORK)
    hourly = read_candles(path, timezone=NEW_YORK, interval="1h", calendar="XNYS")
    assert hourly.loc["2025-07-03 12:30", "volume"] == minutes["2025-07-03 12:30":"2025-07-03 12:59"]["volume"].sum()
    assert hourly["volume"].sum() == minutes["volume"].sum()


@pytest.mark.parametrize("change", [lambda values: values, lambda values: (values * 2).to_frame().dropna()])
def test_a_value_stamped_without_a_zone_is_not_seen_before_its_time(tmp_path, change):
    (tmp_path / "mood.csv").write_text("time,mood\n2024-01-02 15:00,1\n")
    joined = join_extra(counting(sessions("2024-01-02")), change(read_series(tmp_path / "mood.csv")), lag="0s")
    assert f"{joined['mood'].first_valid_index():%H:%M}" == "15:00"


def test_a_value_stamped_in_utc_is_seen_from_that_instant(tmp_path):
    (tmp_path / "mood.csv").write_text("time,mood\n2024-01-02 15:00Z,1\n")
    joined = join_extra(counting(sessions("2024-01-02")), read_series(tmp_path / "mood.csv"), lag="0s")
    assert f"{joined['mood'].first_valid_index():%H:%M}" == "10:00"


@pytest.mark.parametrize(
    ("stored", "keys", "last"),
    [
        ("1d", {"interval": "1w", "to": "2024-01-09"}, "2024-01-09 23:00"),
        ("1h", {"interval": "1d", "to": "2024-01-09T10:00"}, "2024-01-09 09:00"),
        ("trades", {"interval": "1mo", "to": "2024-01-09"}, "2024-01-09 23:00"),
        ("1w", {"to": "2024-01-09"}, "2024-01-07 23:00"),
        ("4h", {"to": "2024-01-09T10:00"}, "2024-01-09 07:00"),
    ],
)
def test_nothing_after_to_gets_into_a_candle(tmp_path, stored, keys, last):
    hourly = synthetic_candles(24 * 30, interval="1h")
    table = hourly["close"].rename("price") if stored == "trades" else resample(hourly, stored)
    table.to_csv(tmp_path / "a.csv")
    candles = DataSpec.model_validate({"path": "a.csv", **keys}).load(tmp_path)
    assert candles["close"].iloc[-1] == pytest.approx(hourly.loc[last, "close"])


def markets(**zones):
    days = {name: pd.bdate_range("2024-01-01", periods=30, tz=zone) for name, zone in zones.items()}
    return {
        name: counting(pd.date_range("2024-01-01", periods=40) if name == "coin" else own) for name, own in days.items()
    }


def test_a_market_does_not_trade_at_a_close_from_before_another_s():
    visible, adjustments = separate(as_panel(markets(tokyo="Asia/Tokyo", york=NEW_YORK)))
    assert len(visible.columns.unique(0)) == 5
    adjustments.check_fill("next_open")
    with pytest.raises(SettingError, match=r"tokyo's daily close comes about 14 hour.* york.*next_open"):
        adjustments.check_fill("close")
    assert separate(as_panel(markets(york=NEW_YORK, toronto="America/Toronto")))[1] is None


def test_nor_at_an_open_from_before_it():
    separate(as_panel(markets(tokyo="Asia/Tokyo", coin="UTC")))[1].check_fill("next_open")
    separate(as_panel(markets(sydney="Australia/Sydney", york=NEW_YORK)))[1].check_fill("next_open")
    with pytest.raises(SettingError, match=r"sydney's next open comes about 1 hour.* coin"):
        separate(as_panel(markets(sydney="Australia/Sydney", coin="UTC")))[1].check_fill("next_open")


def test_a_few_whole_days_that_open_at_different_hours_are_refused_too():
    days = pd.date_range("2024-01-01", periods=8, tz="UTC")
    with pytest.raises(DataError, match="would see the future"):
        as_panel({"A": counting(days), "B": counting(days + pd.Timedelta(hours=16))})
