"""Files of one value for each time, such as funding rates and deposits."""

import pandas as pd
import pytest

from tapewalk import DataError
from tapewalk.data import read_series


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
