"""Trading days, and what a candle is known to end."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import SettingError, Strategy, backtest, read_candles

from support import BITFINEX, both_ways, shared

NEW_YORK = "America/New_York"


class Watches(Strategy):
    def on_candle(self, market):
        market.record("new_day", market.new_day)
        market.record("new_week", market.new_week)
        market.record("left", market.candles_left)
        market.record("session", market.session_ends)
        market.record("week", market.week_ends)
        market.record("month", market.month_ends)


def watch(times, **settings):
    return pd.DataFrame(backtest(Watches(), pd.DataFrame({"close": 1.0}, times), **settings).recorded)


def when(flags, form="%a %H:%M"):
    return flags.index[flags > 0].strftime(form).tolist()


def weekdays(first, last, opens="09:30", closes="15:30", zone=NEW_YORK):
    times = pd.date_range(first, f"{last} 23:59", freq="30min", tz=zone)
    times = times[times.indexer_between_time(opens, closes)]
    return times[times.day_of_week < 5]


def futures(first, last):
    """Hourly, from Sunday 18:00 to Friday 17:00, less an hour each evening."""
    times = pd.date_range(f"{first} 18:00", f"{last} 16:00", freq="h", tz=NEW_YORK)
    shifted = times.tz_localize(None) + pd.Timedelta(hours=6)
    return times[(times.hour != 17) & (shifted.day_of_week < 5)]


def test_a_day_of_a_market_that_never_closes_ends_at_midnight():
    times = read_candles(shared(BITFINEX)).index
    seen = watch(times)
    assert seen.left.tolist() == (95 - times.hour * 4 - times.minute // 15).tolist()
    assert set(when(seen.week)) == {"Sun 23:45"}
    assert seen.loc["2016-08-02", ["session", "week", "month"]].sum().sum() == 0


@both_ways
def test_a_futures_week_has_five_sessions(compiled):
    seen = watch(futures("2024-01-07", "2024-01-12"), compiled=compiled)
    assert when(seen.new_day) == [f"{day} 18:00" for day in ("Sun", "Mon", "Tue", "Wed", "Thu")]
    assert when(seen.session) == [f"{day} 16:00" for day in ("Mon", "Tue", "Wed", "Thu", "Fri")]
    assert (seen.left.tolist(), when(seen.new_week)) == ([*range(22, -1, -1)] * 5, ["Sun 18:00"])


@pytest.mark.parametrize("zone", [NEW_YORK, "UTC", "Asia/Tokyo"])
def test_sessions_keep_their_hours_through_daylight_saving_in_any_zone(zone):
    seen = watch(futures("2024-02-04", "2024-04-26").tz_convert(zone)).tz_convert(NEW_YORK)
    assert (when(seen.session, "%H"), when(seen.week)) == (["16"] * 60, ["Fri 16:00"] * 12)
    assert when(seen.month, "%m-%d") == ["02-29", "03-29"]


@pytest.mark.parametrize("times", [weekdays("2024-07-08", "2024-10-18"), futures("2024-07-07", "2024-10-18")])
@pytest.mark.parametrize("last", ["2024-08-14 12:00", "2024-08-15 23:00", "2024-08-28 23:00", "2024-09-20 10:00"])
def test_neither_an_outage_nor_the_end_of_the_data_is_announced(times, last):
    last = pd.Timestamp(last, tz=NEW_YORK)
    expected = watch(times).loc[:last]
    for cut in (times[times <= last], times[(times <= last) | (times > last + pd.Timedelta(days=9))]):
        pd.testing.assert_frame_equal(watch(cut).loc[:last], expected, check_freq=False)


def test_an_end_that_was_not_announced_is_reported():
    times = weekdays("2024-07-08", "2024-08-30")
    times = times[(times.date != pd.Timestamp("2024-08-14").date()) | (times.hour < 12)]
    (note,) = backtest(Watches(), pd.DataFrame({"close": 1.0}, times)).notes
    assert note.startswith("1 session was over before") and "calendar=" in note


def test_half_days_are_believed_on_common_holidays_and_where_they_are_a_habit():
    times = weekdays("2024-06-03", "2024-08-30")
    days = times.strftime("%m-%d")
    for half_days in (["07-03"], ["06-12", "07-23", "08-15"]):
        ends = watch(times[~days.isin(half_days) | (times.hour < 13)]).session
        assert [end[:5] for end in when(ends, "%m-%d %H") if end.endswith("12")] == half_days


def test_a_break_for_lunch_is_not_counted():
    times = weekdays("2024-06-03", "2024-06-14", "09:00", "14:30", "Asia/Tokyo")
    times = times.delete(times.indexer_between_time("11:30", "12:00"))
    for settings in ({}, {"calendar": "XTKS"}):
        assert watch(times, **settings).left.tolist() == [*range(9, -1, -1)] * 10


def test_a_week_of_currencies_ends_on_friday():
    times = pd.date_range("2024-02-04 17:00", "2024-04-26 16:00", freq="h", tz=NEW_YORK)
    times = times[(times.tz_localize(None) + pd.Timedelta(hours=7)).day_of_week < 5]
    seen = watch(times.tz_convert("UTC"))
    assert when(seen.week.tz_convert(NEW_YORK)) == ["Fri 16:00"] * 12


@pytest.mark.parametrize("calendar", [None, "XNYS"])
def test_real_weeks_and_months_end_on_their_last_days(calendar):
    times = read_candles(shared("data/stocks/SPY.csv")).index
    seen, local = watch(times, calendar=calendar)[:-1], times.tz_localize(None)
    for name, period in (("week", "W"), ("month", "M")):
        periods = local.to_period(period)
        assert np.array_equal(seen[name], periods[:-1] != periods[1:])
    assert seen.session.all()


def test_a_calendar_knows_half_days_and_holidays_even_at_the_last_candle():
    seen = watch(
        weekdays("2024-11-25", "2024-11-27").append(weekdays("2024-11-29", "2024-11-29", closes="12:30")),
        calendar="XNYS",
    )
    assert (when(seen.session)[-2:], when(seen.week), when(seen.month)) == (
        ["Wed 15:30", "Fri 12:30"],
        ["Fri 12:30"],
        ["Fri 12:30"],
    )
    assert when(watch(pd.bdate_range("2024-03-25", "2024-03-28"), calendar="XNYS").month, "%d") == ["28"]


def test_with_a_calendar_a_session_ends_at_its_close_though_trading_goes_on():
    seen = watch(weekdays("2024-06-03", "2024-06-04", "04:00", "19:30"), calendar="XNYS")
    assert (when(seen.session), when(seen.new_day)) == (["Mon 15:30", "Tue 15:30"], ["Mon 04:00", "Tue 04:00"])


def test_each_asset_may_have_its_own_calendar():
    class Each(Strategy):
        def on_candle(self, market):
            for asset in market.assets:
                asset.record("week", asset.week_ends)

    assets = dict.fromkeys(["NY", "TK"], pd.DataFrame({"close": 1.0}, pd.bdate_range("2024-03-25", "2024-03-29")))
    seen = backtest(Each(), assets, calendar={"NY": "XNYS", "TK": "XTKS"}).recorded["week"]
    assert (when(seen.NY, "%a")[0], when(seen.TK, "%a")) == ("Thu", ["Fri"])


def test_an_unknown_calendar_is_refused_before_the_run():
    with pytest.raises(SettingError, match="did you mean 'XNYS'"):
        watch(weekdays("2024-06-03", "2024-06-04"), calendar="XNYSE")
