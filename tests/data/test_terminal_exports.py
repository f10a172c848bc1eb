"""Files as CRSP, Refinitiv, Tushare, Bloomberg and MetaTrader write them."""

import pandas as pd
import pytest

from tapewalk import DataError, read_candles, read_portfolio
from tapewalk.data import FIELDS, join_extra, read_series
from tapewalk.indicators import sma


@pytest.fixture
def file(tmp_path):
    def write(*lines):
        (path := tmp_path / "data.csv").write_text("\n".join(lines) + "\n")
        return path

    return write


@pytest.mark.parametrize("names", ["OPEN_PRC,HIGH_1,LOW_1,TRDPRC_1,ACVOL_UNS", "OPENPRC,ASKHI,BIDLO,PRC,VOL"])
def test_prices_of_trades_come_before_the_middle_of_the_closing_quotes(file, names):
    rows = [f"2024-01-0{day},178,183,177,180,5000,180.2,180.4" for day in (2, 3)]
    assert read_candles(file(f"date,{names},BID,ASK", *rows))[list(FIELDS)].iloc[0].tolist() == [
        178,
        183,
        177,
        180,
        5000,
    ]


def test_a_permno_follows_a_company_through_a_change_of_ticker(file):
    rows = ["1,FB,2022-06-08,196", "2,KO,2022-06-08,62", "1,META,2022-06-09,184", "2,KO,2022-06-09,61"]
    assert read_portfolio(file("PERMNO,Ticker,date,PRC", *rows)).close.to_dict("list") == {
        "1": [196, 184],
        "2": [62, 61],
    }


@pytest.mark.parametrize(
    ("name", "values"), [("adj_factor", [3, 3, 6]), ("CFACPR", [2, 2, 1]), ("AdjustmentClose", [50, 50.5, 51])]
)
def test_a_running_factor_adjusts_prices_and_tells_of_no_later_split(file, name, values):
    rows = [
        f"2024-01-0{day},{c},{c},{c},{c},{own}" for day, c, own in zip((2, 3, 4), (100, 101, 51), values, strict=True)
    ]
    candles = read_candles(file(f"date,open,high,low,close,{name}", *rows))
    assert candles.close.tolist() == [50, 50.5, 51] and (name not in candles or candles[name].isna().all())


@pytest.mark.parametrize(("zone", "hour"), [("UTC+8", 1), ("GMT-5", 14), ("US/Eastern", 14), ("ET", 14), ("JST", 0)])
def test_a_zone_in_the_name_of_the_times(file, zone, hour):
    candles = read_candles(file(f"Time ({zone}),close", "2024-01-02 09:30,1", "2024-01-02 09:31,2"))
    assert candles.index[0] == pd.Timestamp(f"2024-01-02 {hour}:30", tz="UTC")


@pytest.mark.parametrize("header", [",AAPL,,MSFT", "Date,AAPL,Date,MSFT"])
@pytest.mark.parametrize("read", [read_portfolio, lambda path: read_series(path, "MSFT")])
def test_series_with_dates_of_their_own_are_not_joined_by_row(file, header, read):
    with pytest.raises(DataError, match="columns 1 and 3 hold different dates"):
        read(file(header, "2024-01-02,185,2024-01-09,375", "2024-01-03,184,2024-01-10,382"))


def test_metatrader_s_blank_side_is_the_last_one(file):
    ticks = ["00:00:01.100\t1.1000\t1.1002", "00:00:02.100\t\t1.1010", "00:00:03.100\t1.1008\t", "00:01:03.1\t1.1\t1.2"]
    path = file(
        "<DATE>\t<TIME>\t<BID>\t<ASK>\t<LAST>\t<VOLUME>\t<FLAGS>", *(f"2024.01.02\t{own}\t\t\t6" for own in ticks)
    )
    assert read_candles(path, interval="1m")[["bid_high", "ask_high"]].iloc[0].tolist() == [1.1008, 1.101]


@pytest.mark.parametrize("change", [lambda own: own.rolling(1).mean(), lambda own: sma(own, 1), lambda own: own * 1])
def test_a_month_s_figure_waits_for_its_end_whatever_is_worked_out_from_it(file, change):
    months = change(read_series(file("month,cpi", "2023-12,12", "2024-01,1", "2024-02,2")))
    days = pd.DataFrame({"close": 100.0}, pd.date_range("2024-01-01", "2024-02-10"))
    assert join_extra(days, months, lag="1d", name="cpi").cpi[["2024-01-31", "2024-02-01"]].tolist() == [12, 1]


@pytest.mark.parametrize("first", ["Date", "Name", ""])
@pytest.mark.parametrize("below", [["Currency,USD,EUR"], ["Exchange,NASDAQ,XETRA", "CURRENCY,U$,E"]])
def test_rows_that_describe_the_assets_do_not_name_them(file, first, below):
    closes = read_portfolio(file(f"{first},AAPL,SAP", *below, "2024-01-02,100,50", "2024-01-03,101,51")).close
    assert closes.to_dict("list") == {"AAPL": [100, 101], "SAP": [50, 51]}
