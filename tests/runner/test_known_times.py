"""A figure shows neither before the end of the month that labels it, nor before the day on which it was filed."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, Strategy, backtest
from tapewalk.data import as_panel, join_extra, read_series
from tapewalk.strategies import BuyAndHold, FromSignals, FromWeights

DAYS = pd.DataFrame({"close": 100.0}, pd.date_range("2024-01-01", "2024-06-30", tz="UTC"))
PANEL = as_panel({"AAA": DAYS, "BBB": DAYS})
MONTHS = pd.period_range("2024-01", periods=4, freq="M", name="date")
FROM_MARCH = pd.DataFrame({"AAA": [0.0, 0, 1, 1], "BBB": 0.0}, MONTHS).rename_axis(columns="ticker")
FIGURES = pd.Series([1.0, 2, 3, 4], MONTHS, name="figure")
REPORTS = pd.DataFrame({"date": ["2023-12-31", "2024-03-31"], "ticker": "AAA", "figure": [2.0, 3]})
FILED = ["2024-02-05", "2024-05-06"]


def day(time):
    return f"{time:%Y-%m-%d}"


def saved(table, folder, suffix="csv"):
    getattr(table, f"to_{suffix}")(path := folder / f"table.{suffix}")
    return path


SPELLINGS = {
    "periods": lambda table, _: table,
    "text": lambda table, _: table.set_axis(MONTHS.astype(str)),
    "a column of periods": lambda table, _: table.reset_index(),
    "stacked": lambda table, _: table.stack(),
    "long": lambda table, _: table.stack().rename("weight").reset_index(),
    "csv": saved,
    "parquet": lambda table, folder: saved(table, folder, "parquet"),
}


def first_seen(data, read=lambda data: data[-1]):
    """The day at whose close a hook first reads 3."""

    class Reads(Strategy):
        data: object = None

        def on_candle(self, market):
            market.record("seen", read(self.data))

    return day(backtest(Reads(data), DAYS, compiled=False).recorded["seen"].eq(3).idxmax())


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_a_row_of_weights_signals_or_members_for_march_acts_when_march_has_ended(spell, tmp_path):
    table, daily = spell(FROM_MARCH, tmp_path), pd.DataFrame({"AAA": 1.0}, DAYS.index)
    runs = [
        backtest(FromWeights(table), PANEL),
        backtest(FromSignals(table), PANEL),
        backtest(FromWeights(daily), PANEL, universe=table),
    ]
    assert [day(run.fills.time.iloc[0]) for run in runs] == ["2024-04-01"] * 3


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_the_lag_of_a_fact_for_march_counts_from_its_last_day(spell, tmp_path):
    joined = join_extra(PANEL, spell(FROM_MARCH, tmp_path), lag="2d", name="fact")
    assert day(joined["fact"]["AAA"].idxmax()) == "2024-04-02"


def test_a_series_of_months_shows_from_their_ends_through_every_door(tmp_path):
    from_file = read_series(saved(FIGURES, tmp_path))
    named = read_series(saved(FIGURES.set_axis(MONTHS.strftime("%b %Y")), tmp_path), date_format="%b %Y")
    for values in (FIGURES, from_file, named):
        assert day(join_extra(DAYS, values, lag="2d").figure.eq(3).idxmax()) == "2024-04-02"
        assert day(join_extra(PANEL, values, lag="2d").figure.AAA.eq(3).idxmax()) == "2024-04-02"
        assert first_seen(values) == "2024-03-31"
        assert day(backtest(FromWeights((values >= 3) * 1.0), DAYS).fills.time.iloc[0]) == "2024-04-01"
        held = backtest(BuyAndHold(units=1), DAYS, start=60, end=120, currency="EUR", fx={"EUR": values})
        assert held.equity.diff()[["2024-03-30", "2024-03-31"]].tolist() == [0, 100]


def test_a_deposit_for_march_still_arrives_as_march_begins(tmp_path):
    deposits = backtest(BuyAndHold(units=1), DAYS, deposits=read_series(saved(FIGURES, tmp_path))).deposits
    assert deposits["2024-03-01"] == 3


@pytest.mark.parametrize(
    "name", ["filing_date", "reportedDate", "rdq", "Publish Date", "ann_date", "report_date", "filed"]
)
@pytest.mark.parametrize("convert", [list, pd.to_datetime])
def test_a_report_shows_from_its_filing_and_not_from_the_end_of_its_quarter(name, convert, tmp_path):
    reports = REPORTS.assign(**{name: convert(FILED)})
    assert day(join_extra(PANEL, reports, lag="1d").figure.AAA.eq(3).idxmax()) == "2024-05-07"
    one = reports.drop(columns="ticker")
    values = read_series(saved(one.set_index("date"), tmp_path))
    assert day(join_extra(DAYS, values, lag="1d").figure.eq(3).idxmax()) == "2024-05-07"
    frame = one.drop(columns="date").set_axis(pd.to_datetime(one.date))
    assert day(join_extra(DAYS, frame, lag="1d").figure.eq(3).idxmax()) == "2024-05-07"
    assert first_seen(one, lambda data: data["figure"][-1]) == "2024-05-06"


@pytest.mark.parametrize("name", ["reported_revenue", "shares_available", "public_float", "earnings", "reported"])
def test_an_amount_as_large_as_an_epoch_is_no_date_of_publication(name):
    reports = REPORTS.assign(**{name: [1_710_000_000, 1_715_000_000]})
    assert day(join_extra(PANEL, reports, lag="1d").figure.AAA.eq(3).idxmax()) == "2024-04-01"
    assert first_seen(reports, lambda data: data["figure"][-1]) == "2024-03-31"


def test_daily_rows_that_carry_the_date_of_a_past_or_a_coming_report_keep_their_own_dates():
    daily = pd.DataFrame({"date": DAYS.index, "ticker": "AAA", "figure": np.arange(len(DAYS), dtype=float)})
    for when in ("2023-11-01", "2024-08-01"):
        table = daily.assign(announced=pd.Timestamp(when))
        assert day(join_extra(PANEL, table, lag="1d").figure.AAA.eq(3).idxmax()) == "2024-01-05"
        assert first_seen(table, lambda data: data["figure"][-1]) == "2024-01-04"


def test_months_as_whole_numbers_in_two_columns_or_as_intervals_show_from_their_ends():
    assert first_seen(FIGURES.set_axis([202401, 202402, 202403, 202404])) == "2024-03-31"
    edges = pd.date_range("2023-12-31", periods=5, freq="ME")
    assert first_seen(FIGURES.set_axis(pd.IntervalIndex.from_breaks(edges))) == "2024-03-31"
    apart = pd.DataFrame({"Year": 2024, "Month": [1, 2, 3, 4], "figure": FIGURES.to_numpy()})
    assert first_seen(apart, lambda data: data["figure"][-1]) == "2024-03-31"
    with pytest.raises(LookAheadError, match="is not known yet"):
        first_seen({202401: 1.0, 202402: 2.0}, lambda data: data[202401])


@pytest.mark.parametrize("read", [lambda holder: holder.data.iloc[-1], lambda holder: holder.data.values[-5:].mean()])
def test_a_series_without_times_that_is_read_from_its_end_by_position_is_refused(read):
    class Reads(Strategy):
        data: object = None

        def on_candle(self, market):
            market.record("seen", read(self))

    with pytest.raises(LookAheadError, match="has 100 rows for 182 candles"):
        backtest(Reads(pd.Series(np.random.default_rng(0).normal(size=100))), DAYS, compiled=False)


@pytest.mark.parametrize("name", ["disclosure_date", "realtime_start", "submitted", "pub_date", "knowledge_date"])
def test_other_names_for_the_day_of_publication(name):
    figure = join_extra(PANEL, REPORTS.assign(**{name: FILED}), lag="1d")["figure"]["AAA"]
    assert day(figure.first_valid_index()) == "2024-02-06"
