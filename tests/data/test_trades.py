import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError
from tapewalk.data import read_candles
from tapewalk.data.readers.formats import csv_files

START = 1_704_067_200  # 2024-01-01
TRADES = [(1, 100.0, 1.0), (1, 103.0, 2.0), (400, 98.0, 0.5), (899, 101.0, 1.5), (2700, 105.0, 1.0), (2700, 104.0, 3.0)]
CANDLES = {"2024-01-01 00:00": [100, 103, 98, 101, 5], "2024-01-01 00:45": [105, 105, 104, 104, 4]}


@pytest.mark.parametrize("direction", [1, -1], ids=["oldest first", "newest first"])
@pytest.mark.parametrize(
    ("header", "row"),
    [
        pytest.param("", "{s},{p},{q}", id="bitcoincharts"),
        pytest.param("", "{s}.25,{p},{q},b,m,,{n}", id="kraken"),
        pytest.param("", "{n},{p},{q},{money},{s}000,True,True", id="binance"),
        pytest.param("", "{n},{p},{q},{n},{n},{s}000000,false,true", id="binance aggregated"),
        pytest.param("id,price,qty,quote_qty,time,is_buyer_maker", "{n},{p},{q},{money},{s}000,true", id="futures"),
        pytest.param("trade_id,side,size,price,time", "{n},buy,{q},{p},{t:%Y-%m-%dT%H:%M:%S}.5Z", id="coinbase"),
        pytest.param("ID,MTS,AMOUNT,PRICE", "{n},{s}000,-{q},{p}", id="signed sizes"),
    ],
)
def test_trades_become_candles_and_empty_intervals_none(tmp_path, header, row, direction):
    rows = [
        row.format(n=900_000_000 + n, s=START + s, t=pd.Timestamp(START + s, unit="s"), p=p, q=q, money=p * q)
        for n, (s, p, q) in enumerate(TRADES)
    ]
    (tmp_path / "trades.csv").write_text("\n".join([header, *rows[::direction]]))
    candles = read_candles(tmp_path / "trades.csv", interval="15m")
    assert {f"{time:%Y-%m-%d %H:%M}": list(values) for time, values in candles.iterrows()} == CANDLES
    with pytest.raises(DataError, match=r"trades, not candles.*`interval`"):
        read_candles(tmp_path / "trades.csv")


def random_trades(count):
    rng = np.random.default_rng(0)
    times = START + np.sort(rng.integers(0, 20 * 900, count))
    return pd.DataFrame({"time": times, "price": rng.integers(90, 110, count) + 0.5, "size": rng.integers(1, 9, count)})


def by_pandas(trades):
    grouped = trades.set_axis(pd.to_datetime(trades["time"], unit="s", utc=True)).resample("15min")
    return grouped["price"].ohlc().assign(volume=grouped["size"].sum())


@pytest.mark.parametrize("direction", [1, -1])
def test_a_candle_may_span_parts_and_files(tmp_path, monkeypatch, direction):
    monkeypatch.setattr(csv_files, "_BLOCK_BYTES", 20_000)
    trades = random_trades(10_000)
    trades[:4321][::direction].to_csv(tmp_path / "b.csv", index=False)
    trades[4321:][::direction].to_csv(tmp_path / "a.csv", index=False)
    assert np.array_equal(read_candles(tmp_path / "*.csv", interval="15m"), by_pandas(trades))


def test_trades_in_a_frame_or_parquet(tmp_path):
    trades = random_trades(1000)
    trades.to_parquet(tmp_path / "a.parquet")
    for source in (trades, tmp_path / "a.parquet"):
        assert np.array_equal(read_candles(source, interval="15m"), by_pandas(trades))


def test_ids_order_trades_and_repeats_count_once():
    trades = random_trades(1000).assign(trade_id=range(1000))
    pages = pd.concat([trades[400:], trades[:600]]).sample(frac=1, random_state=0).reset_index(drop=True)
    assert np.array_equal(read_candles(pages, interval="15m"), by_pandas(trades))


def test_overlapping_files_and_bad_prices_are_refused(tmp_path):
    trades = random_trades(100)
    trades[:60].to_csv(tmp_path / "a.csv", index=False)
    trades[40:].to_csv(tmp_path / "b.csv", index=False)
    with pytest.raises(DataError, match="count twice"):
        read_candles(tmp_path / "*.csv", interval="15m")
    trades.loc[7, "price"] = 0
    trades.to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(DataError, match="line 9: the price is 0"):
        read_candles(tmp_path / "a.csv", interval="15m")
