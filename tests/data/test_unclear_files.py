"""What a file leaves unclear or gets wrong is refused with its line, or settled by an option."""

import json

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, SettingError, TapewalkWarning
from tapewalk.data import FIELDS, read_candles, synthetic_candles
from tapewalk.data.readers.formats import csv_files

from spellings import EXPECTED, HEADER, ROW, ROWS, assert_expected, text


def test_an_irregular_line_far_down_is_read_or_named(read, monkeypatch):
    monkeypatch.setattr(csv_files, "_BLOCK_BYTES", 50_000)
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


def test_an_open_just_outside_the_range_widens_it(read):
    with pytest.warns(TapewalkWarning, match=r"candles\.csv: line 3 .*widened"):
        assert read(text().replace("1051.0", "1040"))["low"].iloc[1] == 1040


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "a.xlsx") as book:
        pd.DataFrame({"About": ["Prices"]}).to_excel(book, sheet_name="Notes")
        for name, factor in (("A", 2), ("B", 1)):
            (EXPECTED * factor).tz_localize(None).to_excel(book, sheet_name=name)
    with pytest.raises(DataError, match="`sheet`: 'Notes', 'A', 'B'"):
        read_candles(tmp_path / "a.xlsx")
    assert_expected(read_candles(tmp_path / "a.xlsx", sheet="B"))
