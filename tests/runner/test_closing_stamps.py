"""Candles that are stamped at their ends show nothing of the period after them."""

import pandas as pd
import pytest

from tapewalk import SettingError, Strategy, TapewalkError, backtest, read_candles
from tapewalk.strategies import BuyAndHold, FromWeights

DAYS = pd.date_range("2023-01-02", "2024-06-30")
WORKING_DAYS = pd.bdate_range(DAYS[0], DAYS[-1])


def numbered(times):
    """Each value is its own time, as yyyymmddhh."""
    return pd.Series(times.strftime("%Y%m%d%H").astype(float), times)


def flat(times):
    return pd.DataFrame({"close": 1.0}, times)


class Sees(Strategy):
    given: pd.Series

    def on_candle(self, market):
        market.record("seen", self.given[-1])


def seen(given, times):
    return backtest(Sees(numbered(given)), flat(times)).recorded["seen"].tolist()


ENDS = {rule: pd.date_range(DAYS[0], DAYS[-1], freq=rule) for rule in ("ME", "BME", "QE", "W", "W-FRI", "W-WED", "2W")}
ENDS |= {f"every {step} days": WORKING_DAYS[2::step] for step in (3, 5, 21)}


@pytest.mark.parametrize("times", ENDS.values(), ids=list(ENDS))
def test_a_period_that_is_dated_by_its_end_shows_its_own_last_day(times):
    assert seen(WORKING_DAYS, times) == numbered(WORKING_DAYS).asof(times).tolist()


@pytest.mark.parametrize("rule", ["MS", "BMS", "QS", "W-MON", "3D"])
def test_a_period_that_is_dated_by_its_start_does_too(rule):
    times = pd.date_range("2023-05-01", "2024-04-01", freq=rule)
    last_days = times[1:] - pd.Timedelta(days=1)
    days = WORKING_DAYS if rule == "BMS" else DAYS
    for own, expected in zip(seen(days, times), numbered(days).asof(last_days), strict=False):
        assert own == expected or (rule == "BMS" and own < expected)  # which may leave a day or two to the next


@pytest.mark.parametrize(("hour", "last"), [(0, 23), (9, 23), (16, 16), (21, 21)])
def test_a_session_shows_no_hour_of_the_next_day(hour, last):
    days = WORKING_DAYS[:20]
    expected = numbered(days + pd.Timedelta(hours=last)).tolist()
    assert seen(pd.date_range(days[0], periods=700, freq="h"), days + pd.Timedelta(hours=hour)) == expected


@pytest.mark.parametrize("rule", ["ME", "W-FRI"])
def test_so_it_does_when_the_dates_of_new_york_are_written_in_utc(rule):
    times, days = (own.tz_localize("America/New_York") for own in (ENDS[rule], WORKING_DAYS))
    shown = pd.Series(seen(days, times.tz_convert("UTC")), ENDS[rule])
    own = numbered(WORKING_DAYS).asof(ENDS[rule])  # whose day in New York goes on after that of UTC
    assert shown.between(numbered(WORKING_DAYS).shift().asof(ENDS[rule]), own).all()


def test_weights_of_a_month_s_last_day_act_on_its_last_working_day():
    weights = pd.Series([1.0, 0.0], pd.to_datetime(["2023-04-30", "2023-09-30"]))
    fills = backtest(FromWeights(weights), flat(ENDS["BME"]), fill="close").fills
    assert fills.time.dt.strftime("%m-%d").tolist() == ["04-28", "09-29"]


def test_a_purchase_at_a_month_s_end_converts_at_that_day_s_rate():
    settings = {"currency": "EUR", "fx": {"EUR": numbered(DAYS)}, "cash": 1e10, "fill": "close"}
    assert backtest(BuyAndHold(units=1), flat(ENDS["ME"]), **settings).fills.value.tolist() == [2023013100]


@pytest.mark.parametrize("rule", ["ME", "BME", "MS"])
@pytest.mark.parametrize(("day", "paid"), [("2023-03-10", 0.01), ("2023-04-10", 0), ("2023-02-10", 0)])
def test_funding_falls_on_the_month_in_which_it_is_due(rule, day, paid):
    times = pd.date_range("2023-01-01", periods=6, freq=rule)
    held_in_march = FromWeights(pd.Series([1.0, 0.0], times[1:3]))
    result = backtest(held_in_march, flat(times), cash=1, funding=pd.Series(0.01, pd.to_datetime([day])))
    assert result.financing == pytest.approx(paid)


@pytest.mark.parametrize("rule", ["W-FRI", "W", "ME"])
def test_saying_that_they_are_stamped_at_their_closes_changes_nothing_that_is_seen(rule):
    times = read_candles(flat(ENDS[rule]), stamped="close").index
    assert seen(WORKING_DAYS, times) == seen(WORKING_DAYS, ENDS[rule])


@pytest.mark.parametrize("rule", ["W-MON", "MS"])
def test_periods_that_open_at_midnight_further_east_are_not_taken_to_end_then(rule):
    times = pd.date_range("2023-02-01", periods=8, freq=rule, tz="Asia/Hong_Kong").tz_convert("UTC")
    hours = pd.date_range(DAYS[0], DAYS[-1], freq="h", tz="UTC")
    assert seen(hours, times)[:-1] == numbered(times[1:] - pd.Timedelta(hours=1)).tolist()


def undated_weeks(rule):
    """As from a file, which does not keep pandas' rule."""
    return pd.DatetimeIndex(list(pd.date_range("2023-02-01", periods=30, freq=rule)))


@pytest.mark.parametrize("rule", ["W-SUN", "W-THU"])
@pytest.mark.parametrize(
    "run",
    [
        lambda weeks, days: backtest(Sees(days), weeks),
        lambda weeks, days: backtest(FromWeights(days), weeks),
        lambda weeks, days: backtest(BuyAndHold(), weeks, funding=days),
        lambda weeks, days: backtest(BuyAndHold(), weeks, currency="EUR", fx={"EUR": days}),
    ],
    ids=["a series", "weights", "funding", "fx"],
)
def test_days_are_not_guessed_into_weeks_that_may_begin_or_end_on_their_dates(rule, run):
    with pytest.raises(TapewalkError, match=r"(Sun|Thurs)days, on which a week may begin or end"):
        run(flat(undated_weeks(rule)), pd.Series(0.001, DAYS))


@pytest.mark.parametrize("rule", ["W-SUN", "W-THU"])
def test_such_weeks_take_values_that_are_dated_as_they_are(rule):
    weeks = undated_weeks(rule)
    assert seen(weeks[:-1].insert(0, weeks[0] - pd.Timedelta(days=7)), weeks)[:-1] == numbered(weeks[:-1]).tolist()


@pytest.mark.parametrize("rule", ["MS", "W-MON"])
def test_a_period_s_rate_that_is_dated_by_its_start_is_refused(rule):
    rates = numbered(pd.date_range("2022-12-01", "2024-07-01", freq=rule))
    settings = {"currency": "EUR", "cash": 1e10, "fill": "close", "start": "2023-05-01"}
    with pytest.raises(SettingError, match="dated by the period's start"):
        backtest(BuyAndHold(units=1), flat(DAYS), fx={"EUR": rates}, **settings)
    result = backtest(BuyAndHold(units=1), flat(DAYS), fx={"EUR": rates.asfreq("D").ffill()}, **settings)
    assert result.fills.value.tolist() == [2023050100]


def test_sundays_that_lost_their_rule_in_a_change_of_zone_are_refused_too():
    with pytest.raises(TapewalkError, match="Sundays, on which a week may begin or end"):
        seen(WORKING_DAYS, ENDS["W"].tz_localize("America/New_York").tz_convert("UTC"))


@pytest.mark.parametrize(
    "form", [pd.DataFrame, lambda own: {name: each.to_frame("close") for name, each in own.items()}]
)
def test_a_portfolio_keeps_the_rule_of_pandas_weeks(form):
    closes = flat(ENDS["W"]).close
    weights = pd.DataFrame({"AAA": [0.5]}, pd.to_datetime(["2023-03-08"]))
    fills = backtest(FromWeights(weights), form({"AAA": closes, "BBB": closes[3:]}), fill="close").fills
    assert fills.time.dt.strftime("%m-%d").tolist() == ["03-12"]
