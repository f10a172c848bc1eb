"""Data passed in as a parameter shows no future, however its times are written and whichever method reads it."""

import dataclasses
import datetime

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, Strategy, backtest
from tapewalk.data import join_extra, resample, synthetic_candles

DAYS = synthetic_candles(200, interval="1d", price=100, seed=3)
OTHER = synthetic_candles(200, interval="1d", price=50, seed=5)
HOURS = synthetic_candles(24 * 6 + 5, interval="1h", price=100, seed=4)


def seen(data, read=None, prepare=None, fit=None, candles=DAYS, **settings):
    """What hooks see: `read(data, market)`, the last row of `prepare(data, candles)`, or `fit(data)`."""

    class Uses(Strategy):
        data: object = None

    if prepare:
        Uses.prepare = lambda self, candles: setattr(self, "made", prepare(self.data, candles))
        Uses.on_candle = lambda self, market: market.record("seen", self.made[-1])
    elif fit:
        Uses.fit = lambda self, candles: setattr(self, "learned", fit(self.data))
        Uses.on_candle = lambda self, market: market.record("seen", self.learned)
        settings["start"] = 100
    else:
        Uses.on_candle = lambda self, market: market.record("seen", read(self.data, market))
    return backtest(Uses(data), candles, compiled=False, **settings).recorded["seen"].to_numpy()


def close(table, market):
    return table["close"][-1]


def last(series, market):
    return series[-1]


@pytest.mark.parametrize("use", [{"prepare": lambda x, c: np.append(x, 0)}, {"fit": np.mean}])
def test_an_array_one_row_short_is_refused_whichever_method_reads_it(use):
    with pytest.raises(LookAheadError, match=r"self\.data has 199 rows for 200 candles"):
        seen(np.diff(DAYS.close), **use)


@pytest.mark.parametrize(
    ("data", "read"),
    [
        (resample(DAYS, "1w"), close),
        (resample(OTHER, "1w"), close),
        (resample(OTHER, "1mo").reset_index(), close),
        (OTHER.close.resample("MS").last(), last),
        (OTHER.close.resample("2D").last(), last),
        (DAYS.close.resample("MS").last().rename("level"), last),
        (DAYS.close.resample("W", label="left").last(), last),
        (DAYS.close.resample("MS").last().to_dict(), lambda x, market: len(x)),
    ],
)
def test_prices_of_periods_dated_by_their_first_day_are_refused(data, read):
    with pytest.raises(LookAheadError, match=r"self\.data has prices for every.*slower.*join_extra"):
        seen(data, read)


@pytest.mark.parametrize(
    "data",
    [
        OTHER.close.resample("W").last(),
        OTHER.close.resample("W-FRI").last(),
        OTHER.close.resample("ME").last(),
        DAYS.close[::7],
        DAYS.close.resample("MS").last().shift(),
        pd.Series(np.linspace(0, 1, 6), pd.date_range(DAYS.index[0], periods=6, freq="MS"), name="weight"),
    ],
)
def test_slower_rows_that_are_known_on_their_date_show_from_it(data):
    np.testing.assert_array_equal(seen(data, last), data.reindex(DAYS.index, method="ffill"))


def test_prepare_and_fit_know_a_weeks_prices_only_from_its_end():
    weeks = resample(OTHER, "1w").close
    for leak in (lambda x, c: x.reindex(c.index, method="ffill"), lambda x, c: x, lambda x, c: x * 2):
        with pytest.raises(LookAheadError, match=r"self\.made"):
            seen(weeks, prepare=leak)
    shifted = seen(weeks, prepare=lambda x, c: x.shift().reindex(c.index, method="ffill"))
    np.testing.assert_array_equal(shifted, weeks.shift().reindex(DAYS.index, method="ffill"))
    joined = seen(weeks.rename("w"), prepare=lambda x, c: join_extra(c, x, lag="1w")["w"])
    assert set(joined[20:]) <= set(weeks)
    sundays = OTHER.close[:100][OTHER.index[:100].day_of_week == 6]
    assert set(seen(weeks, fit=lambda x: x.iloc[-1])) == {sundays.iloc[-1]}


@pytest.mark.parametrize(
    ("name", "written"),
    [
        ("Date", DAYS.index.strftime("%m/%d/%Y")),
        ("Datum", DAYS.index.strftime("%d.%m.%Y")),
        ("trade_date", DAYS.index.strftime("%Y%m%d").astype(int)),
        ("timestamp", DAYS.index.as_unit("ms").asi8),
    ],
)
def test_a_column_of_dates_aligns_a_table_however_it_is_written(name, written):
    newest_first = pd.DataFrame({name: written, "close": OTHER.close.to_numpy()})[::-1].reset_index(drop=True)
    np.testing.assert_array_equal(seen(newest_first, close), OTHER.close)
    np.testing.assert_array_equal(seen(newest_first.set_index(name), close), OTHER.close)
    assert set(seen(newest_first, fit=len)) == {100}

    def looked_up(table, candles):
        return table.set_index(name).close.reindex(written[: len(candles)]).to_numpy()

    np.testing.assert_array_equal(seen(newest_first, prepare=looked_up), OTHER.close)


@pytest.mark.parametrize("dates", [["01/02/2020", "01/03/2020", "01/04/2020"], ["first", "second", "third"]])
@pytest.mark.parametrize("use", [{"read": close}, {"fit": len}])
def test_dates_that_cannot_be_read_for_certain_are_refused(dates, use):
    with pytest.raises(LookAheadError, match=r"self\.data has times such as.*to_datetime"):
        seen(pd.DataFrame({"date": dates, "close": [1.0, 3, 2]}), **use)


def test_a_column_that_counts_is_no_column_of_times():
    table = pd.DataFrame({"time": range(200), "close": OTHER.close.to_numpy()})
    np.testing.assert_array_equal(seen(table, close), OTHER.close)


@pytest.mark.parametrize(
    ("key", "candles"),
    [
        (lambda time: f"{time:%Y-%m}", DAYS),
        (lambda time: (time.year, time.month), DAYS),
        (lambda time: ("BTC", time.year, time.month), DAYS),
        (lambda time: tuple(time.isocalendar()[:2]), DAYS),
        (lambda time: f"{time.year}Q{time.quarter}", DAYS),
        (lambda time: ("BTC", time.date()), HOURS),
        (lambda time: (time.year, time.month, time.day), HOURS),
        (lambda time: int(f"{time:%Y%m%d}"), HOURS),
    ],
)
def test_a_dict_by_period_shows_each_key_from_the_periods_end(key, candles):
    closes = {key(time): value for time, value in candles.close.items()}
    with pytest.raises(LookAheadError, match="not known yet"):
        seen(closes, lambda x, market: x[key(market.time)], candles=candles)
    step = candles.index[1] - candles.index[0]
    ended = np.cumsum([key(time) != key(time + step) for time in candles.index])
    np.testing.assert_array_equal(seen(closes, lambda x, market: len(x), candles=candles), ended)


def test_a_dict_of_slower_intraday_candles_is_refused_and_one_of_events_is_not():
    with pytest.raises(LookAheadError, match=r"self\.data has a row every 4h"):
        seen(HOURS.close.resample("4h").last().to_dict(), lambda x, market: len(x), candles=HOURS)
    events = HOURS.close.iloc[[3, 10, 31, 36, 80]]
    found = seen(events.to_dict(), lambda x, market: x.get(market.time, 0), candles=HOURS)
    np.testing.assert_array_equal(found, events.reindex(HOURS.index, fill_value=0))


@dataclasses.dataclass
class Quote:
    date: datetime.date
    close: float


@pytest.mark.parametrize(
    "rows",
    [
        lambda s: list(s.items()),
        lambda s: tuple(s[::-1].items()),
        lambda s: s.reset_index().to_dict("records"),
        lambda s: list(s.to_frame().itertuples()),
        lambda s: [Quote(time.date(), value) for time, value in s.items()],
        lambda s: [[int(time.timestamp() * 1000), value] for time, value in s.items()],
    ],
)
def test_a_list_of_dated_rows_is_refused_in_hooks_and_ends_with_the_candles_elsewhere(rows):
    data = rows(DAYS.close[::5])
    with pytest.raises(LookAheadError, match=r"self\.data is a list of dated rows"):
        seen(data, lambda x, market: len(x))
    assert set(seen(data, fit=len)) == {20}
    with pytest.raises(LookAheadError, match=r"self\.made looks ahead"):
        seen(data, prepare=lambda x, c: c.close * len(x))


def test_dated_rows_that_follow_the_candles_are_a_view_and_a_calendar_is_state():
    rows = list(DAYS.close.items())
    np.testing.assert_array_equal(seen(rows, lambda x, market: x[-1][1]), DAYS.close)
    closures = [(day, day + pd.Timedelta(days=2), "closed") for day in DAYS.index[::50]]
    assert set(seen(closures, lambda x, market: len(x))) == {4}


@pytest.mark.parametrize(
    ("data", "opened"),
    [((lambda s: lambda: s)(DAYS.close), lambda x: x()), (DAYS.close.rolling(5), lambda x: x.mean())],
)
def test_a_closed_object_that_holds_a_series_is_refused_in_prepare_and_fit(data, opened):
    with pytest.raises(LookAheadError, match=r"self\.data .* holds a whole series"):
        seen(data, prepare=lambda x, c: opened(x).shift(-1).reindex(c.index))
    with pytest.raises(LookAheadError, match=r"self\.data .* holds a whole series"):
        seen(data, fit=lambda x: opened(x).max())


def test_a_query_is_refused():
    relation = pytest.importorskip("duckdb").from_df(DAYS.reset_index()[["close"]])
    with pytest.raises(LookAheadError, match=r"self\.data .* holds a whole series"):
        seen(relation, lambda x, market: x.df().close.iloc[-1])


@pytest.mark.parametrize("count", [50, 24 * 5, len(HOURS)])
def test_yesterdays_close_is_honest_wherever_the_data_ends(count):
    candles = HOURS[:count]
    daily = candles.close.resample("D").last()
    found = seen(daily, prepare=lambda x, c: x.shift().reindex(c.index, method="ffill"), candles=candles)
    np.testing.assert_array_equal(found, daily.shift().reindex(candles.index, method="ffill"))
    with pytest.raises(LookAheadError, match="looks ahead"):
        seen(daily, prepare=lambda x, c: x.reindex(c.index, method="ffill"), candles=candles)
