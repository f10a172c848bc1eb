import pandas as pd
import pytest

from tapewalk.cli.data import inspect
from tapewalk.data import as_panel, data_notice, find_gaps, find_suspects, synthetic_candles

from support import call


def stock_hours():
    """A year of New York sessions, seen from UTC."""
    candles = synthetic_candles(96 * 365).tz_convert("America/New_York").between_time("09:30", "15:45")
    return candles[candles.index.day_of_week < 5].tz_convert("UTC")


def currency_hours():
    candles = synthetic_candles(24 * 365, interval="1h")
    week = candles.tz_convert("America/New_York").index.tz_localize(None) + pd.Timedelta(hours=7)
    return candles[week.day_of_week < 5]


@pytest.mark.parametrize("make", [stock_hours, currency_hours, lambda: stock_hours()[:200], lambda: stock_hours()[:1]])
def test_nights_and_weekends_are_no_gaps(make):
    assert find_gaps(make()).empty
    assert data_notice(make()) is None


def test_a_holiday_is_a_small_gap_and_a_fortnight_a_large_one():
    candles = stock_hours().tz_convert("America/New_York")
    candles = candles.drop(candles.loc["2024-07-04"].index).drop(candles["2024-09-02":"2024-09-13"].index)
    assert find_gaps(candles)[["missing", "is_large"]].to_numpy().tolist() == [[26, False], [260, True]]


def test_the_notice_names_the_worst_of_each():
    candles = synthetic_candles(2000)
    flawed = candles.drop(candles.index[96:192]).drop(candles.index[500:502])
    flawed.loc["2024-01-10 12:00", "low"] = 0.06
    assert find_gaps(flawed)["missing"].tolist() == [96, 2]
    notice = data_notice(as_panel({"A": candles[300:], "B": flawed}))
    assert (
        "1 large gap (B 2024-01-01 23:45 to 2024-01-03) and 1 suspect price (B low 0.06 on 2024-01-10 12:00" in notice
    )


def test_an_unadjusted_split_is_suspect():
    candles = synthetic_candles(500, interval="1d", volatility=0.25)
    candles.iloc[300:, :4] /= 2
    assert find_suspects(candles)["time"].tolist() == [candles.index[300]]


def test_inspect(tmp_path):
    candles = synthetic_candles(2000).assign(**{"[red]\x1b[2Jmood": 1})
    candles.loc["2024-01-10 12:00", "low"] = 0.06
    candles.drop(candles.index[96:192]).rename(columns={"close": "Kurs"})[::-1].to_csv(tmp_path / "a.csv")
    output = " ".join(call(inspect, tmp_path / "a.csv", "--columns", "close=Kurs").output.split())
    for part in (
        "close = Kurs",
        "newest first",
        "Candles 1,904 Interval 15m Span 2024-01-01 to 2024-01-21 19:45",
        "2024-01-01 23:45 to 2024-01-03: 96 missing",
        "2024-01-10 12:00: low 0.06",
        r"[red]\x1b[2Jmood",
    ):
        assert part in output
