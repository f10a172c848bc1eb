"""What indicators take, and what they refuse."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from tapewalk import SettingError
from tapewalk.indicators import bollinger, correlation, macd, obv, sma, stdev, supertrend, vwap

NAN = np.nan
SERIES = pd.Series([1.0, 2, 4], pd.date_range("2024", periods=3))
FRAME = pd.DataFrame({"A": SERIES, "B": -SERIES})


@pytest.mark.parametrize(
    "values",
    [
        [1, 0, 1, 1],
        (True, False, True, True),
        [Decimal(1), 0, 1.0, True],
        np.array([1, 0, 1, 1], dtype="u1"),
        np.array([1, 0, 1, 1], dtype=">f8"),
        np.array([1.0, 1, 0, 1])[::-1],
        pd.Series([True, False, True, True]),
        pd.Series([1, 0, 1, 1], dtype="int64[pyarrow]"),
        pd.Index([1, 0, 1, 1]),
    ],
)
def test_any_kind_of_numbers(values):
    assert_array_equal(sma(values, 2), [NAN, 0.5, 0.5, 1])


@pytest.mark.parametrize(
    "values",
    [
        [1, None, 1, 1],
        pd.Series([1, None, 1, 1], dtype="Int64"),
        pd.Series([True, None, True, True], dtype="boolean"),
        np.ma.masked_equal([1, 9, 1, 1], 9),
    ],
)
def test_any_kind_of_missing_value(values):
    assert_array_equal(sma(values, 2), [NAN, NAN, NAN, 1])


@pytest.mark.parametrize("shape", [(0,), (0, 3), (3, 0)])
def test_empty_inputs(shape):
    assert sma(np.empty(shape), 2).shape == shape


def test_one_series_serves_every_asset():
    result = correlation(SERIES, FRAME, 3)
    assert list(result.columns) == ["A", "B"]
    assert_allclose(result.iloc[-1], [1, -1])


def test_an_array_beside_a_series_takes_its_index():
    assert obv(SERIES.to_numpy(), SERIES).index.equals(SERIES.index)


def test_outputs_have_names():
    assert bollinger([1, 3], 2, 1).upper[-1] == 3
    assert bollinger([1, 3], 2, 1).lower[-1] == 1
    assert macd(SERIES)._fields == ("macd", "signal", "histogram")


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: obv([1, 2, 3], [1, 2]), "equally long, not 3 and 2"),
        (lambda: obv(SERIES, SERIES.shift(1, freq="D")), "same index"),
        (lambda: obv(SERIES, SERIES.reset_index(drop=True)), "same index"),
        (lambda: obv(FRAME, FRAME[["B", "A"]]), "same order"),
        (lambda: obv(FRAME, np.ones((3, 3))), "not 2 and 3 columns"),
        (lambda: sma(5.0, 2), "not float"),
        (lambda: sma(np.float64(5), 2), "0 dimensions"),
        (lambda: sma(None, 2), "not NoneType"),
        (lambda: sma(bollinger(SERIES), 2), "pick one of upper, middle, lower"),
        (lambda: sma(np.ones((2, 2, 2)), 2), "3 dimensions"),
        (lambda: sma([[1, 2], [3]], 2), "every row"),
        (lambda: sma(["a", "b"], 2), "must be numbers"),
        (lambda: sma(pd.Series(["a", "b"]), 2), "must be numbers"),
        (lambda: sma(SERIES.index, 2), "must be numbers"),
        (lambda: sma([1j, 2j], 2), "must be numbers"),
        (lambda: stdev(SERIES, 1, ddof=1), "at least 2"),
        (lambda: stdev(SERIES, 2, ddof=-1), "ddof"),
        (lambda: macd(SERIES, 26, 12), "shorter"),
        (lambda: bollinger(SERIES, 2, NAN), "deviations"),
        (lambda: supertrend(SERIES, SERIES, SERIES, 2, -1), "multiplier"),
        (lambda: vwap([1], [1], [1], [1]), "needs times"),
        (lambda: vwap(*[SERIES] * 4, anchor="year"), "not 'year'"),
        (lambda: vwap(*[SERIES] * 4, anchor=SERIES), "booleans"),
        (lambda: vwap(*[SERIES] * 4, 2, anchor="week"), "not both"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(SettingError, match=message):
        call()
