"""The quick ways of reading a column of text give what the slow ones do, and give way to them."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, read_candles
from tapewalk.data import synthetic_candles


def written(tmp_path, times, closes=None, separator=";"):
    rows = zip(times, closes or ["1.5"] * len(times), strict=True)
    path = tmp_path / "prices.csv"
    path.write_text("\n".join(map(separator.join, [("time", "close"), *rows])), encoding="utf-8")
    return path


@pytest.mark.parametrize(
    "pattern",
    ["%d.%m.%Y %H:%M:%S.%f", "%m/%d/%Y %I:%M:%S.%f %p", "%d %b %Y %H:%M:%S.%f", "%Y.%m.%d\u00a0%H:%M:%S.%f"],
)
@pytest.mark.parametrize("is_padded", [True, False])
def test_times_are_read_whether_or_not_they_are_written_alike(tmp_path, pattern, is_padded):
    times = pd.date_range("2023-12-01", periods=400, freq="28987250ms", tz="UTC")
    texts = [text.removesuffix("000") if is_padded else text.lstrip("0") for text in times.strftime(pattern)]
    assert (read_candles(written(tmp_path, texts)).index == times).all()


@pytest.mark.parametrize("date", ["29.02.2023", "31.04.2024", "00.01.2024", "15.13.2024", "15.0x.2024"])
def test_a_day_that_does_not_exist_is_refused_by_its_line(tmp_path, date):
    with pytest.raises(DataError, match=f"line 3: '{date}' is not a time"):
        read_candles(written(tmp_path, ["29.02.2020", date, "30.06.2024"]))


def test_an_offset_that_changes_in_the_last_row_counts(tmp_path):
    times = ["2024-03-08 09:30:00-05:00", "2024-03-09 09:30:00-05:00", "2024-03-11 09:30:00-04:00"]
    assert read_candles(written(tmp_path, times)).index.strftime("%H:%M").tolist() == ["09:30"] * 3


@pytest.mark.parametrize(
    ("texts", "values"),
    [
        (["12,5", "13", "0,25"], [12.5, 13, 0.25]),
        (["1.234,5", "2\u00a0345,25", "1,5e3"], [1234.5, 2345.25, 1500]),
        ([" $12.5", "$1,234.50", "US$3"], [12.5, 1234.5, 3]),
        (["1.5k", "2.25M", "50.5%"], [1500, 2.25e6, 0.505]),
    ],
)
def test_numbers_as_people_write_them(tmp_path, texts, values):
    path = written(tmp_path, ["2024-01-01", "2024-01-02", "2024-01-03"], texts)
    assert read_candles(path)["close"].tolist() == values


@pytest.mark.parametrize("text", ["1,2,3", "1-2", "12€50", "1.2,5"])
def test_a_cell_of_digits_and_marks_that_is_no_number_is_refused(tmp_path, text):
    path = written(tmp_path, ["2024-01-01", "2024-01-02", "2024-01-03"], ["12,5", text, "13,25"])
    with pytest.raises(DataError, match=r"line 3: 'close' is .* not a number"):
        read_candles(path)


def test_a_file_that_threads_share_keeps_its_rows_and_line_numbers(tmp_path):
    candles, path = synthetic_candles(10_000).round(2), tmp_path / "prices.csv"
    candles.to_csv(path)
    np.testing.assert_array_equal(read_candles(path), candles)
    candles.iloc[9000, 1] = 1.0
    candles.to_csv(path)
    with pytest.raises(DataError, match=r"line 9002 .* the high 1 is below"):
        read_candles(path)


def test_a_separator_that_ends_each_line_adds_no_column(tmp_path):
    path = tmp_path / "prices.csv"
    path.write_text("2024.01.02,03:00,10,12,9,11,174,\n2024.01.02,04:00,11,13,10,12,99,\n", encoding="utf-8")
    assert read_candles(path).columns.tolist() == ["open", "high", "low", "close", "volume"]
