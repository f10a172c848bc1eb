"""Layouts that look like candles and are not, or that mean something else than they seem to."""

import json

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, TapewalkWarning
from tapewalk.data import FIELDS, as_candles, data_notice, read_candles, read_detail, read_portfolio, synthetic_candles
from tapewalk.data.quotes import sides

from support import shared

NINJATRADER = """20240115 093000 4160000;{0};{1};{0};1
20240115 093001 0000000;{2};{0};{2};3
20240115 093059 5000000;{1};{1};{0};2
"""
DATABENTO = "ts_event,rtype,publisher_id,instrument_id,open,high,low,close,volume\n"


def rows(frame):
    return frame.to_numpy().tolist()


@pytest.mark.parametrize("prices", [(4800.25, 4800, 4800.5), (1.09505, 1.095, 1.0951)])
@pytest.mark.parametrize("has_fractions", [True, False])
def test_ninjatrader_s_ticks_are_trades(read, prices, has_fractions):
    content = NINJATRADER.format(*prices)
    content = content if has_fractions else "\n".join(line[:15] + line[23:] for line in content.splitlines())
    assert rows(read(content, interval="1m")) == [[prices[0], prices[2], prices[1], prices[1], 6]]
    with pytest.raises(DataError, match="trades, not candles"):
        read(content)


@pytest.mark.parametrize(
    ("header", "row", "hour"),
    [
        pytest.param("", "EUR/USD,20240115 09:30:{s}.123,{bid},{ask}", 9, id="TrueFX"),
        pytest.param("", "20240115 0930{s}123,{bid},{ask},0", 14, id="HistData"),
        pytest.param("time,ask,bid,askVolume,bidVolume", "2024-01-15 09:30:{s},{ask},{bid},1.5,2", 9, id="Dukascopy"),
    ],
)
def test_quotes_make_candles_of_each_side(read, tmp_path, header, row, hour):
    quotes = [("00", 1.0950, 1.0952), ("07", 1.0954, 1.0958), ("31", 1.0946, 1.0948), ("59", 1.0950, 1.0954)]
    content = "\n".join([header, *(row.format(s=s, bid=bid, ask=ask) for s, bid, ask in quotes)])
    candles = read(content, interval="1m")
    assert candles.index.tolist() == [pd.Timestamp(2024, 1, 15, hour, 30, tz="UTC")]
    np.testing.assert_allclose(candles[list(FIELDS)], [[1.0951, 1.0956, 1.0947, 1.0952, np.nan]])
    bid, ask = sides(candles)
    assert (bid.ravel().tolist(), ask.ravel().tolist()) == (
        [1.095, 1.0954, 1.0946, 1.095],
        [1.0952, 1.0958, 1.0948, 1.0954],
    )
    assert rows(read_detail(tmp_path / "candles.csv")) == [list(quote[1:]) for quote in quotes]
    with pytest.raises(DataError, match="quotes, not candles"):
        read(content)


def test_four_numbers_that_are_not_all_prices_are_no_candles(read):
    with pytest.raises(DataError, match="no known layout"):
        read("2024-01-15 09:30:00,1.0952,1.0950,2.5,0.1\n2024-01-15 09:30:01,1.0953,1.0951,3.5,0.2\n")


@pytest.mark.parametrize("name", ["{side}{field}", "{side}_{field}", "{field} {side}"])
def test_candles_of_both_sides_are_traded_at_the_middle(name):
    bid = synthetic_candles(5).iloc[:, :4]
    both = [
        (own.rename(columns=lambda field, side=side: name.format(side=side, field=field)))
        for side, own in (("Bid", bid), ("Ask", bid + 2))
    ]
    candles = as_candles(pd.concat(both, axis=1))
    np.testing.assert_allclose(candles.iloc[:, :4], bid + 1)
    np.testing.assert_array_equal(sides(candles)[1][:, 0].T, bid + 2)


def test_a_closing_bid_and_ask_give_the_spread_of_the_whole_candle():
    candles = pd.DataFrame(
        [[10, 12, 9, 11, 1, 10.9, 11.3], [10, 12, 9, 11, 1, 11.3, 10.9]], columns=[*FIELDS, "Bid", "Ask"]
    )
    bid, ask = sides(as_candles(candles.set_axis(pd.date_range("2024", periods=2))))
    np.testing.assert_allclose(bid[:, 0].T, [[9.8, 11.8, 8.8, 10.9], [9.9, 11.9, 8.9, 10.9]])  # the second is crossed
    np.testing.assert_allclose(ask[:, 0].T, [[10.2, 12.2, 9.2, 11.3], [10.3, 12.3, 9.3, 11.3]])


@pytest.mark.parametrize("prices", ["101000000000,102000000000,100500000000,101500000000", "101.0,102.0,100.5,101.5"])
def test_databento_s_prices_are_billionths_unless_they_are_decimals(read, prices):
    assert rows(read(f"{DATABENTO}1705311000000000000,33,1,17,{prices},5\n")[list(FIELDS)]) == [
        [101, 102, 100.5, 101.5, 5]
    ]


def test_two_instrument_ids_are_two_assets(read, tmp_path):
    content = "ts_event,rtype,publisher_id,instrument_id,price,size\n" + "".join(
        f"17053110{second:02}000000000,0,1,{name},{price}000000000,1\n"
        for second, name, price in [(0, 17, 100), (1, 18, 50), (5, 17, 101), (6, 18, 51), (7, 17, 99), (9, 18, 52)]
    )
    with pytest.raises(DataError, match=r"several assets.*read_portfolio"):
        read(content, interval="1m")
    panel = read_portfolio(tmp_path / "candles.csv", interval="1m")
    assert (panel["close"].iloc[0].to_dict(), panel["volume"].iloc[0].tolist()) == ({"17": 99, "18": 52}, [3, 3])


@pytest.mark.parametrize("early", ["0s", "1ms", "1s"])
@pytest.mark.parametrize("interval", ["15m", "1d", "1w"])
def test_closing_times_become_opening_times(read, interval, early):
    candles = synthetic_candles(20, interval=interval)
    closes = candles.index + (candles.index[1] - candles.index[0]) - pd.Timedelta(early)
    stamped = candles.set_axis(closes.rename("close_time"))
    by_option = read(stamped.rename_axis("time").to_csv(), stamped="close")
    for found in (read(stamped.to_csv()), as_candles(stamped), by_option):
        assert found.index.tolist() == candles.index.tolist()
    assert read(stamped.to_csv(), stamped="open").index.tolist() == closes.tolist()


def test_a_short_last_candle_opens_when_the_one_before_closed(read):
    content = "time,close\n" + "".join(f"2024-01-02 {time},1\n" for time in ("13:30", "14:30", "15:30", "16:00"))
    assert read(content, stamped="close").index.strftime("%H:%M").tolist() == ["12:30", "13:30", "14:30", "15:30"]
    daily = "close_time,close\n2024-01-02 16:00,1\n2024-01-03 16:00,1\n2024-01-04 16:00,1\n"
    assert read(daily).index.strftime("%d %H").tolist() == ["02 00", "03 00", "04 00"]


def test_the_zone_that_a_file_states_or_that_its_vendor_keeps(read):
    candle = {"1. open": "1", "2. high": "2", "3. low": "1", "4. close": "2", "5. volume": "9"}
    document = {"Meta Data": {"6. Time Zone": "US/Eastern"}, "Time Series (5min)": {"2024-07-15 09:30:00": candle}}
    for options in ({}, {"timezone": "UTC"}):
        assert read(json.dumps(document), "a.json", **options).index[0] == pd.Timestamp("2024-07-15 13:30Z")
    summer = pd.Timestamp("2024-07-15 14:30Z")
    assert read("20240715 093000;1.1;1.2;1.0;1.1;0\n").index[0] == summer
    assert read("2024.07.15,09:30,1.1,1.2,1.0,1.1,0\n", "DAT_MT_EURUSD_M1_2024.csv").index[0] == summer
    assert read("20240715 093000;1.1;1.2;1.0;1.1;300\n").index[0] == pd.Timestamp("2024-07-15 09:30Z")


def test_volume_in_contracts_becomes_units_of_the_asset(read):
    binance = "1704067200000,40000,40100,39900,40000,800,1704070799999,2.0,55,400,1.0,0\n"
    assert read(binance)[["volume", "contracts"]].iloc[0].tolist() == [2, 800]
    gate = [{"t": 1704067200, "v": 20000, "c": "40000", "h": "40100", "l": "39900", "o": "40000", "sum": "80010"}]
    assert read(json.dumps(gate), "a.json")["volume"].tolist() == [2]


def test_negative_prices_are_read_with_a_notice_and_a_lone_zero_is_not(read):
    with pytest.warns(TapewalkWarning, match=r"line 3 .*-5.*`multiplier`"):
        assert read("date,close\n2024-01-02,3\n2024-01-03,-5\n2024-01-04,0\n")["close"].tolist() == [3, -5, 0]
    with pytest.raises(DataError, match="must be positive"):
        read("date,close\n2024-01-02,3\n2024-01-04,0\n")


def test_candles_know_their_asset_s_name(read):
    assert read("date,close\n2024-01-02,3\n", "BRK.B.csv", interval="1w").attrs["name"] == "BRK.B"
    assert read("date,ticker,close\n2024-01-02,KO,3\n").attrs["name"] == "KO"


def test_tradestation():
    candles = read_candles(shared("more-formats/tradestation_TQQQ_15m.txt"))
    assert (f"{candles.index[0]:%H:%M}", candles["volume"].iloc[0]) == ("09:30", 11_150_036)


def test_suspensions_are_no_candles():
    assert len(read_candles(shared("more-formats/netease_600519.csv"))) == 297


@pytest.mark.parametrize(
    ("name", "day", "close"), [("akshare_qfq_600519", "2001-08-27", -133.11), ("eia_wti_daily", "2020-04-20", -36.98)]
)
def test_real_negative_prices(name, day, close):
    with pytest.warns(TapewalkWarning, match="negative"):
        candles = read_candles(shared(f"more-formats/{name}.csv"))
    assert candles.loc[day, "close"].item() == close
    assert "akshare" in name or "-36.98" in data_notice(candles)


def test_real_quotes_and_trades_as_detail():
    path = shared("data/ticks/ibm_quotes.csv.gz")
    raw, quotes = pd.read_csv(path), read_detail(path, timezone="America/New_York")
    assert rows(quotes) == rows(raw.loc[raw["bid"] <= raw["ask"], ["bid", "ask"]])
    trades = read_detail(pd.read_csv(shared("data/ticks/ibm_trades.csv.gz"), nrows=500))
    assert (len(trades), trades.iloc[0].to_dict()) == (500, {"price": 181.52, "size": 283})


def test_two_pairs_in_a_file_without_a_header_are_not_merged(read, tmp_path):
    content = "EUR/USD,20240115 09:30:00.123,1.0950,1.0952\nUSD/JPY,20240115 09:30:01.123,145.50,145.52\n"
    with pytest.raises(DataError, match="several assets"):
        read(content, interval="1m")
    assert rows(read_portfolio(tmp_path / "candles.csv", interval="1m")["ask_close"]) == [[1.0952, 145.52]]


def test_databento_s_json(read):
    header = {"ts_event": "1705311000000000000", "rtype": 33, "instrument_id": 17}
    assert read(json.dumps([{"hd": header, "close": "101500000000"}]), "a.json")["close"].tolist() == [101.5]


def test_a_closing_date_is_that_day_s_candle(read):
    assert read("close_time,close\n2024-01-02,1\n2024-01-03,2\n2024-01-04,2\n").index.day.tolist() == [2, 3, 4]
    content = "date,close_time,close\n2024-01-02,2024-01-02 10:00,1\n2024-01-02,2024-01-02 11:00,1\n"
    assert read(content).index.hour.tolist() == [9, 10]


@pytest.mark.parametrize(
    "volumes",
    [["200", "2", "80000", "1"], ["2", "80000", "80000", "1"], ["80000", "2"], ["2", "80000"]],
    ids=["OKX swap", "OKX spot", "Bybit inverse", "Bybit linear"],
)
def test_of_unnamed_volumes_that_in_units_of_the_asset_is_taken(read, volumes):
    candles = [[str(1704067200000 + 3600000 * hour), "40000", "40100", "39900", "40010", *volumes] for hour in (1, 0)]
    assert read(json.dumps(candles), "a.json")["volume"].tolist() == [2, 2]
