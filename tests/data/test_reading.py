"""Every spelling of the same three candles must read the same."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pyarrow as pa
import pytest

from tapewalk import DataError
from tapewalk.data import FIELDS, as_candles, read_candles

from spellings import EXPECTED, HEADER, ROW, ROWS, SECONDS, TIMES, VALUES, assert_expected, lines, text


@pytest.mark.parametrize(
    "time",
    [
        "{t:%Y-%m-%dT%H:%M:%SZ}",
        "{t:%Y-%m-%dT%H:%M:%S}.000000000Z",
        "{t:%Y-%m-%d %H:%M:%S}+00",
        "{t:%Y-%m-%d %H:%M:%S} UTC",
        "{t:%Y/%m/%d %H:%M}",
        "{t:%d/%m/%Y %H:%M}",
        "{t:%m/%d/%y %I:%M %p}",
        "{t:%y/%m/%d %H:%M}",
        "{t:%d.%m.%Y %H:%M:%S}.000 GMT+0000",
        '"{t:%b %d, %Y %I:%M:%S %p}"',
        '"{t:%a, %d %B %Y %H:%M:%S} GMT"',
        "{t:%d-%b-%y %H:%M}",
        "{t:%Y}年{t:%m}月{t:%d}日 {t:%H:%M}",
        "{t:%Y%m%d %H%M%S}",
        "{t:%Y%m%d  %H:%M:%S}",
        "{t:%Y%m%d%H%M}",
        "{t:%Y%m%d%H%M%S}",
        "{s}",
        "{s}.0",
        '"{s:,}"',
        "{s}000",
        "{s}000000",
        "{s}000000000",
        "4530{d}.5625",
    ],
)
def test_times(read, time):
    assert_expected(read(text(row=time + ",{o},{h},{l},{c},{v}")))


@pytest.mark.parametrize(
    ("header", "row"),
    [
        ("Date,Time,Open,High,Low,Last,Volume", "{t:%m/%d/%Y},{t:%H:%M},{o},{h},{l},{c},{v}"),
        ("Date, Time, Open, High, Low, Last, Volume", "{t:%Y/%m/%d}, {t:%H:%M:%S}.0, {o}, {h}, {l}, {c}, {v}"),
        ("<DATE>;<TIME>;<OPEN>;<HIGH>;<LOW>;<CLOSE>;<VOL>", "{t:%Y%m%d};{t:%H%M};{o};{h};{l};{c};{v}"),
        ("Date|Open|High|Low|Close|Volume", ROW.replace(",", "|")),
        (",Open Time,Open,High,Low,Close,Volume,Close Time", "{n},{s}000,{o},{h},{l},{c},{v},{s}999"),
        (",open,high,low,close,volume", ROW),
        ("open,high,low,close,volume", ROW),
        (",0,1,2,3,4,5", "{n},{s}000,{o},{h},{l},{c},{v}"),
        ("Index,AAPL.Open,AAPL.High,AAPL.Low,AAPL.Close,AAPL.Volume", ROW),
        ("time_period_start,price_open,price_high,price_low,price_close,volume_traded", ROW),
        ("Date,Open (USD),High (USD),Low (USD),Close* (USD),Volume", ROW),
        ("date,1. open,2. high,3. low,4. close,5. volume", ROW),
        ("Datum;Erster;Hoch;Tief;Schlusskurs;Stücke", ROW.replace(",", ";")),
        ("time,high,low,open,volumefrom,volumeto,close", "{s},{h},{l},{o},{v},{q},{c}"),
        ("unix,date,open,high,low,close,Volume USD,Volume BTC", "{s},{t:%Y-%m-%d},{o},{h},{l},{c},{q},{v}"),
        ("unix,open,high,low,close,Volume BTC,Volume USD", "{s},{o},{h},{l},{c},{q},{v}"),
        ("unix,date,open,high,low,close,volume", "{s:.5E},{t:%m/%d/%Y %H:%M},{o},{h},{l},{c},{v}"),
        (
            "timeOpen;timeClose;timeHigh;priceOpen;priceHigh;priceLow;priceClose;volume",
            "{s};{s};{s};{o};{h};{l};{c};{v}",
        ),
        (
            "Date,Series,Prev Close,Open,High,Low,Last,Close,Deliverable Volume,Volume",
            "{s},EQ,9,{o},{h},{l},9,{c},9,{v}",
        ),
        ("id,open,high,low,close,vol,amount", "{s},{o},{h},{l},{c},{q},{v}"),
        ("time,open,high,low,close,tick_volume,real_volume", "{s},{o},{h},{l},{c},{v},0"),
        ("time,open,high,low,close,Volume MA,Volume", "{s},{o},{h},{l},{c},7,{v}"),
        ("Date,Open,High,Low,Close,Volume", '{s},"${o:,}","${h:,}","${l:,}","${c:,}","{v:,.0f}"'),
        (
            "Price,Close,High,Low,Open,Volume\nTicker,7203.T,7203.T,7203.T,7203.T,7203.T\nDatetime,,,,,",
            "{s},{c},{h},{l},{o},{v}",
        ),
        ("Report, 2024\nFrom,2024-01-12,To,2024-01-14\n\n" + HEADER, ROW),
        (None, ROW),
        (None, "{s},{o},{c},{h},{l},{v},{q}"),
        (None, "{s},{l},{h},{o},{c},{v}"),
        (None, "{s},{o},{h},{l},{c},{a},{v},12"),
        (None, "EURUSD,{t:%Y.%m.%d},{t:%H:%M},{o},{h},{l},{c},{v}"),
        (None, "{s}000,{o},{h},{l},{c},{v},{s}999,{q},5,1,1,0"),
    ],
)
def test_layouts(read, header, row):
    assert_expected(read(text(header, row)))


@pytest.mark.parametrize(
    "change",
    [
        lambda own: "\ufeff" + own.replace("\n", "\r\n"),
        lambda own: own.replace("\n", "\r"),
        lambda own: own.replace("\n", "\n\n") + ",,,,,\n  \n",
        lambda own: own.replace("\n", ",\n"),
        lambda own: own + "Total,1,2,3,4,5\n",
        lambda own: own + '"Downloaded from a vendor as of 01-15-2024 09:00am CST"\n',
        lambda own: own + own,
        lambda own: own.replace("volume\n", "volume\n" + "2023-01-01 00:00,,,,,\n" * 200),
        lambda own: own + "2024-01-15 13:30,null,null,null,null,null\n",
        lambda own: "\n".join([HEADER, *reversed(own.splitlines()[1:])]),
        lambda own: "sep=;\n" + own.replace(",", ";").replace(".", ",").replace(";1050", ";1.050"),
        lambda own: own.replace(",", "\t").replace(".", ",").replace("2500000", "2\u00a0500\u00a0000"),
        lambda own: own.replace("1500.0", "1.5K").replace("2500000.0", "2.50M"),
    ],
)
def test_saved_again(read, change):
    assert_expected(read(change(text())))


@pytest.mark.parametrize(
    ("suffix", "compress"),
    [
        ("gz", gzip.compress),
        ("bz2", bz2.compress),
        ("XZ", lzma.compress),
        ("zst", lambda raw: pa.compress(raw, "zstd", asbytes=True)),
    ],
)
def test_compressed(read, suffix, compress):
    packed = compress(text().encode())
    assert_expected(read(packed, f"candles.csv.{suffix}"))
    assert_expected(read(compress(EXPECTED.to_parquet()), f"candles.parquet.{suffix}"))
    with pytest.raises(DataError, match="cannot be read"):
        read(packed[:-20], f"cut.csv.{suffix}")


def test_zip(tmp_path):
    with zipfile.ZipFile(tmp_path / "month.zip", "w") as archive:
        archive.writestr("month.csv", text())
        archive.writestr("status.txt", "no gaps")
    assert_expected(read_candles(tmp_path / "month.zip"))


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.parquet", lambda path: EXPECTED.to_parquet(path)),
        ("a.feather", lambda path: EXPECTED.reset_index().to_feather(path)),
        ("a.xlsx", lambda path: EXPECTED.tz_localize(None).to_excel(path, startrow=2, startcol=1)),
        ("a.jsonl", lambda path: EXPECTED.reset_index().to_json(path, orient="records", lines=True, date_format="iso")),
        *[
            ("a.json", lambda path, orient=orient: EXPECTED.to_json(path, orient=orient, date_format="iso"))
            for orient in ("columns", "index", "split", "table")
        ],
        ("a.json", lambda path: EXPECTED.reset_index().to_json(path, date_format="iso")),
    ],
)
def test_as_pandas_saves_them(tmp_path, name, write):
    write(tmp_path / name)
    assert_expected(read_candles(tmp_path / name))


BY_FIELD = EXPECTED.to_dict("list")


@pytest.mark.parametrize(
    "document",
    [
        ROWS,
        [["time", *FIELDS], *ROWS],
        {"code": "0", "data": {"list": [list(map(str, row)) for row in ROWS[::-1]]}},
        {"s": "ok", "t": SECONDS, **{name[0]: values for name, values in BY_FIELD.items()}},
        {"chart": {"result": [{"meta": {}, "timestamp": SECONDS, "indicators": {"quote": [BY_FIELD]}}], "error": None}},
        {
            "candles": [
                {"time": row[0], "volume": row[5], "mid": dict(zip("ohlc", row[1:5], strict=True))} for row in ROWS
            ]
        },
        {
            "Meta Data": {"2. Symbol": "X"},
            "Series": {str(t): dict(zip(FIELDS, v, strict=True)) for t, v in zip(TIMES, VALUES, strict=True)},
        },
    ],
)
def test_json_of_apis(read, document):
    assert_expected(read(json.dumps(document, indent=1), "answer.json"))


def test_pieces_join_whatever_their_units_and_order(tmp_path):
    folder = tmp_path / "btc [copy]"
    folder.mkdir()
    rows = [lines(f"{{s}}{zeros},{{o}},{{h}},{{l}},{{c}},{{v}}") for zeros in ("000", "000000")]
    (folder / "b.csv").write_text("\n".join(rows[0][:2]))
    (folder / "a.csv").write_text("\n".join(rows[1][1:]))
    assert_expected(read_candles(folder / "*.csv"))
    (folder / "c.csv").write_text(rows[0][0].replace("1500.0", "7"))
    with pytest.raises(DataError, match=r"b\.csv and .*c\.csv are different candles at 2024-01-12 13:30"):
        read_candles(folder / "*.csv")


def test_one_piece_settles_the_dates_of_another(tmp_path):
    rows = lines("{t:%d/%m/%Y %H:%M},{o},{h},{l},{c},{v}")
    (tmp_path / "a.csv").write_text(f"{HEADER}\n{rows[0]}")
    (tmp_path / "b.csv").write_text("\n".join([HEADER, *rows[1:]]))
    assert_expected(read_candles(tmp_path / "*.csv"))


def test_epochs_may_change_unit_midway_or_lie_near_1970(read):
    assert_expected(read(text(row="{s}000,{o},{h},{l},{c},{v}").replace(f"{SECONDS[2]}000", f"{SECONDS[2]}000000")))
    candles = read("time,close\n-86400000,1\n86400000,2\n1000000000000,3\n")
    assert [time.year for time in candles.index] == [1969, 1970, 2001]


def test_a_split_is_no_loss(read):
    content = "Date,Open,High,Low,Close,Adj Close,Volume\n2024-01-02,98,104,96,100,50,7\n2024-01-03,50,52,49,51,51,9\n"
    np.testing.assert_allclose(read(content), [[49, 52, 48, 50, 7, 100], [50, 52, 49, 51, 9, 51]])
    raw = as_candles(read(content, adjust=False))
    assert (raw["close"].tolist(), raw["adj_factor"].tolist()) == ([100, 51], [0.5, 1])


def test_closes_only_and_no_volume(read):
    candles = read("observation_date,Price\n2024-01-02,5\n2024-01-03,.\n2024-01-04,6\n")
    np.testing.assert_array_equal(candles, [[5, 5, 5, 5, np.nan], [6, 6, 6, 6, np.nan]])
    assert read(text(HEADER.replace("volume", "Volume USD")))["volume"].isna().all()
    assert read(text(row="{s},{o},{h},{l},{c},-1"))["volume"].isna().all()
    assert read("observation_date,SP500\n2024-01-02,4742.83\n")["close"].tolist() == [4742.83]
    assert read("1704067200;5,5;1,5\n1704067201;6,5;2,5\n", interval="1m")["volume"].tolist() == [4]
    assert_expected(read(text(HEADER.replace("volume", "Volume USD")), columns={"volume": "Volume USD"}))
    assert read(text("date,price,mood", "{s},{c},{n}"), interval="1d")["mood"].tolist() == [0, 1, 2]


def test_other_numeric_columns_are_kept(read):
    candles = read(text(HEADER + ",Note,Mood,Change %,Flag,Mood", ROW + ",fine,{n},-{n}.5%,True,7"))
    assert candles.iloc[1, 5:].to_dict() == {"Mood": 1, "Change %": -0.015, "Flag": 1, "Mood_2": 7}


def test_the_result_can_be_changed(read):
    candles = read(text())
    candles.iloc[0, 3] = 1
    assert candles["close"].iloc[0] == 1
