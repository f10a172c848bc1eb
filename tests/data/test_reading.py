"""Every spelling of the same three candles must read the same, and what is unclear must be refused."""

import bz2
import gzip
import json
import lzma
import zipfile

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest

from tapewalk import DataError, SettingError, TapewalkWarning
from tapewalk.data import FIELDS, as_candles, read_candles, read_series, synthetic_candles, text_tables

VALUES = [
    [1000.5, 1100.25, 990.0, 1050.75, 1500.0],
    [1051.0, 1200.0, 1040.5, 1190.0, 2500000.0],
    [1189.5, 1195.0, 1101.0, 1120.0, 300.0],
]
TIMES = pd.date_range("2024-01-12 13:30", periods=3, freq="D", tz="UTC", name="time", unit="us")
EXPECTED = pd.DataFrame(VALUES, index=TIMES, columns=list(FIELDS))
HEADER = "time,open,high,low,close,volume"
ROW = "{t:%Y-%m-%d %H:%M},{o},{h},{l},{c},{v}"


def lines(row):
    rows = zip(TIMES, VALUES, strict=True)
    return [
        row.format(t=t, s=int(t.timestamp()), q=v * c, o=o, h=h, l=low, c=c, v=v, n=n, d=n + 3, a=(h + low) / 2)
        for n, (t, (o, h, low, c, v)) in enumerate(rows)
    ]


def text(header=HEADER, row=ROW):
    return "\n".join([header, *lines(row)] if header else lines(row)) + "\n"


@pytest.fixture
def read(tmp_path):
    def read(content, name="candles.csv", **options):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return read_candles(tmp_path / name, **options)

    return read


def assert_expected(candles):
    pd.testing.assert_frame_equal(candles[list(FIELDS)], EXPECTED, check_freq=False)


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
        "{t:%Y年%m月%d日 %H:%M}",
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


SECONDS = [int(time.timestamp()) for time in TIMES]
ROWS = [[second, *values] for second, values in zip(SECONDS, VALUES, strict=True)]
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


def test_an_irregular_line_far_down_is_read_or_named(read, monkeypatch):
    monkeypatch.setattr(text_tables, "_BLOCK_BYTES", 50_000)
    candles = synthetic_candles(3000)
    rows = candles.to_csv().splitlines()
    assert np.array_equal(read("\n".join([*rows[:300], "  ", *rows[300:], "End of report"])), candles)
    with pytest.raises(DataError, match=r"line 3003 has 3 fields, not 6"):
        read("\n".join([*rows[:300], "  ", *rows[300:], "2030-01-01,1.5,2.5"]))
    with pytest.raises(DataError, match=r"line 3003 \(2030.*high 1 is below"):
        read("\n".join([*rows[:300], "  ", *rows[300:], "2030-01-01 00:00:00+00:00,1,1,2,1,1"]))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("1200.0", "1000", r"line 3 \(2024-01-13 13:30.*the high 1000 is below the low 1040.5"),
        ("1040.5", "0", "line 3 .*the low is 0, but a price must be positive"),
        ("1051.0", "", "line 3 .*the open is missing"),
        ("1051.0", "#REF!", "line 3: 'open' is '#REF!', which is not a number"),
        ("1190.0", "1300", "line 3 .*the close 1300 is outside"),
        ("2500000.0", "-1", "line 3 .*the volume is -1"),
        ("01-13", "01-12", "line 2 and line 3 are different candles at 2024-01-12 13:30"),
        ("01-13", "13-13", "line 3: '2024-13-13 13:30' is not a time"),
        ("2024-01-13 13:30", "", "line 3: the time is missing"),
        ("2024-01-13 13:30", "2024-01-13 13:30Z", "line 3: .* only one has an offset"),
        (" 13:30", " 13:30 IST", "line 2: the zone .* `timezone`"),
        ("high", "top", "no column for high among .*`columns`"),
        ("volume", "close", "two columns may be the close"),
    ],
)
def test_refusals_name_the_line(read, old, new, message):
    with pytest.raises(DataError, match=r"candles\.csv: " + message):
        read(text().replace(old, new))


@pytest.mark.parametrize(
    ("content", "name", "message"),
    [
        ("", "a.csv", "empty"),
        (HEADER, "a.csv", "no rows of data"),
        ("<html><body>Too many requests</body></html>", "a.csv", "no rows of data"),
        ('{"error": "limit"}', "a.json", "no rows of data"),
        ("[[1, 2", "a.json", "not valid JSON"),
        (json.dumps({"A": ROWS, "B": ROWS}), "a.json", "several tables"),
        ("text", "a.parquet", "cannot be read"),
        ("text", "a.xlsx", "cannot be read"),
        ("text", "a.pkl", "not read"),
        (text().encode("utf-16"), "a.csv", "`encoding`"),
        (text("symbol," + HEADER, "A," + ROW) + text(None, "B," + ROW), "a.csv", "several assets"),
        (text(None, "{s},{h},{o},{c},{l},{v}"), "a.csv", "do not show their order.*`columns`"),
        (text(None, "{s},{o},{h},{l},{c},{c},{v}"), "a.csv", "five hold prices.*`columns`"),
        (text(row="{s:.5E},{o},{h},{l},{c},{v}"), "a.csv", "line 2: a spreadsheet has rounded"),
        ("time,close\n1,5\n2,6\n", "a.csv", "is not a time"),
    ],
)
def test_files_that_are_no_candles(read, content, name, message):
    with pytest.raises(DataError, match=message):
        read(content, name)


def test_options_settle_what_the_file_cannot(read):
    unclear = "date,close\n01/02/2024,1.5\n02/02/2024,2.5\n"
    with pytest.raises(DataError, match=r"line 2: '01/02/2024' may be day first.*`date_format` to '%d/%m/%Y'"):
        read(unclear)
    assert read(unclear, date_format="%m/%d/%Y").index[0] == pd.Timestamp("2024-01-02", tz="UTC")
    assert read(unclear.replace("4,", "4 09:30,"), date_format="%d/%m/%Y").index[0] == pd.Timestamp("2024-02-01 09:30Z")

    unclear = "date;close\n2024-01-02;1,234\n2024-01-03;1,240\n"
    with pytest.raises(DataError, match=r"line 2: the comma in '1,234'.*`decimal`"):
        read(unclear)
    assert [read(unclear, decimal=mark)["close"].iloc[0] for mark in ",."] == [1.234, 1234]

    assert_expected(read(text().encode("utf-16"), encoding="UTF-16"))
    unknown = text("Tag,A,B,X,Kurs,Menge")
    names = dict(zip(["time", *FIELDS], ["Tag", "A", "B", "X", "Kurs", "Menge"], strict=True))
    for columns in (names, {theirs: ours for ours, theirs in names.items()}, list(names)):
        assert_expected(read(unknown, columns=columns))
    for options in ({"timezone": "Mars/Olympus"}, {"encoding": "runes"}, {"decimal": ";"}, {"interval": "soon"}):
        with pytest.raises(SettingError):
            read(text(), **options)


def test_unnamed_columns_with_the_close_first_are_refused(read):
    candles = synthetic_candles(50)
    content = candles[["close", "high", "low", "open", "volume"]].to_csv(header=False)
    with pytest.raises(DataError, match="close seems to come before the open"):
        read(content)
    assert np.array_equal(read(content, columns=["time", "close", "high", "low", "open", "volume"]), candles)


def test_zones(read):
    assert read(text(), timezone="America/New_York").index[0] == pd.Timestamp("2024-01-12 18:30Z")
    assert read(text(row="{s},{o},{h},{l},{c},{v}"), timezone="Asia/Tokyo").index[0].hour == 22
    assert read(text().replace(":30", ":30 US/Eastern")).index[0] == pd.Timestamp("2024-01-12 18:30Z")
    assert read(text().replace("time", "Time (EET)")).index[0] == pd.Timestamp("2024-01-12 11:30Z")
    london = "date,close\n2024-03-28 00:00:00+00:00,1\n2024-04-02 00:00:00+01:00,2\n"
    for options in ({}, {"date_format": "%Y-%m-%d %H:%M:%S%z"}):
        assert read(london, **options).index.day_name().tolist() == ["Thursday", "Tuesday"]
    for time in ("2024-11-03 01:30", "2024-03-10 02:30"):
        with pytest.raises(DataError, match=f"line 3: daylight saving makes '{time}"):
            read(f"time,close\n2024-01-01 00:00,1\n{time},2\n", timezone="America/New_York")


def test_a_split_is_no_loss(read):
    content = "Date,Open,High,Low,Close,Adj Close,Volume\n2024-01-02,98,104,96,100,50,7\n2024-01-03,50,52,49,51,51,9\n"
    np.testing.assert_allclose(read(content), [[49, 52, 48, 50, 7], [50, 52, 49, 51, 9]])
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


def test_an_open_just_outside_the_range_widens_it(read):
    with pytest.warns(TapewalkWarning, match=r"candles\.csv: line 3 .*widened"):
        assert read(text().replace("1051.0", "1040"))["low"].iloc[1] == 1040


def test_the_result_can_be_changed(read):
    candles = read(text())
    candles.iloc[0, 3] = 1
    assert candles["close"].iloc[0] == 1


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Prices"]}).to_excel(book, sheet_name="Notes")
        for name, factor in (("A", 2), ("B", 1)):
            (EXPECTED * factor).tz_localize(None).to_excel(book, sheet_name=name)
    with pytest.raises(DataError, match="`sheet`: 'Notes', 'A', 'B'"):
        read_candles(tmp_path / "a.xlsx")
    assert_expected(read_candles(tmp_path / "a.xlsx", sheet="B"))


@pytest.mark.parametrize(
    ("content", "column"),
    [
        ("calc_time,funding_interval_hours,last_funding_rate\n1704096000000,8,-0.0002\n1704067200000,8,0.0001\n", None),
        ("2024-01-01 00:00,0.0001\n2024-01-01 04:00,\n2024-01-01 08:00,-2e-4\n", None),
        ("when;x;y\n2024-01-01 00:00;3;0,01%\n2024-01-01 08:00;4;-0,02%\n", "Y"),
    ],
)
def test_series(tmp_path, content, column):
    (tmp_path / "rates.csv").write_text(content)
    expected = {pd.Timestamp("2024-01-01 00:00Z"): 0.0001, pd.Timestamp("2024-01-01 08:00Z"): -0.0002}
    assert list(read_series(tmp_path / "rates.csv", column).items()) == list(expected.items())


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("date,a,b\n2024-01-01,1,2\n", "choose one of 'a', 'b' with `column`"),
        ("date,amount\n2024-01-01,100\n2024-01-01,100\n", "line 3 repeats the time"),
        ("date,amount\n2024-01-01,100\n2024-01-02,100\n2024-01-03,ten\n", "line 4: 'amount' is 'ten'"),
    ],
)
def test_unclear_series(tmp_path, content, message):
    (tmp_path / "a.csv").write_text(content)
    with pytest.raises(DataError, match=message):
        read_series(tmp_path / "a.csv")
