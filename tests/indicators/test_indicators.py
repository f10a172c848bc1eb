"""What holds for every indicator."""

import math
import os
import subprocess
import sys
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose, assert_array_equal

from tapewalk import SettingError, indicators
from tapewalk.jit.kernels import Kernel

# Each takes high, low, close, volume and a period.
CALLS = {
    "sma": lambda h, lo, c, v, n: indicators.sma(c, n),
    "ema": lambda h, lo, c, v, n: indicators.ema(c, n),
    "wma": lambda h, lo, c, v, n: indicators.wma(c, n),
    "rolling_sum": lambda h, lo, c, v, n: indicators.rolling_sum(c, n),
    "stdev": lambda h, lo, c, v, n: indicators.stdev(c, n),
    "zscore": lambda h, lo, c, v, n: indicators.zscore(c, n),
    "rolling_min": lambda h, lo, c, v, n: indicators.rolling_min(c, n),
    "rolling_max": lambda h, lo, c, v, n: indicators.rolling_max(c, n),
    "rolling_rank": lambda h, lo, c, v, n: indicators.rolling_rank(c, n),
    "correlation": lambda h, lo, c, v, n: indicators.correlation(c, v, n),
    "returns": lambda h, lo, c, v, n: indicators.returns(c, n),
    "rsi": lambda h, lo, c, v, n: indicators.rsi(c, n),
    "macd": lambda h, lo, c, v, n: indicators.macd(c, 2, 4, n),
    "bollinger": lambda h, lo, c, v, n: indicators.bollinger(c, n),
    "atr": lambda h, lo, c, v, n: indicators.atr(h, lo, c, n),
    "adx": lambda h, lo, c, v, n: indicators.adx(h, lo, c, n),
    "stochastic": lambda h, lo, c, v, n: indicators.stochastic(h, lo, c, n),
    "cci": lambda h, lo, c, v, n: indicators.cci(h, lo, c, n),
    "donchian": lambda h, lo, c, v, n: indicators.donchian(h, lo, n),
    "keltner": lambda h, lo, c, v, n: indicators.keltner(h, lo, c, n, 3),
    "supertrend": lambda h, lo, c, v, n: indicators.supertrend(h, lo, c, n, 1),
    "mfi": lambda h, lo, c, v, n: indicators.mfi(h, lo, c, v, n),
    "vwap": lambda h, lo, c, v, n: indicators.vwap(h, lo, c, v, n),
    "vwap from the start": lambda h, lo, c, v, n: indicators.vwap(h, lo, c, v, anchor=None),
    "obv": lambda h, lo, c, v, n: indicators.obv(c, v),
    "crossings": lambda h, lo, c, v, n: indicators.crossings(c, (h + lo) / 2),
}
WITHOUT_PERIOD = ("vwap from the start", "obv", "crossings")
IN_PRICE_UNITS = "sma ema wma rolling_sum stdev rolling_min rolling_max macd bollinger atr donchian keltner vwap"
RECURSIVE = ("ema", "rsi", "macd", "atr", "adx", "keltner", "supertrend")
every = pytest.mark.parametrize("name", CALLS)
with_period = pytest.mark.parametrize("name", [name for name in CALLS if name not in WITHOUT_PERIOD])


def candles(length, seed=0):
    """Rows of high, low, close and volume."""
    random = np.random.default_rng(seed)
    close = np.exp(random.normal(0, 0.01, length).cumsum())
    above, below, volume = random.random((3, length))
    return np.array([close * (1 + above / 100), close * (1 - below / 100), close, volume])


def parts(result):
    return result if isinstance(result, tuple) else (result,)


def run(name, inputs, period):
    """One row for each output."""
    return np.array(parts(CALLS[name](*inputs, period)))


def test_the_table_holds_every_indicator():
    others = {"sharing", "top", "bottom", "crossed_above", "crossed_below"}
    assert {name for name in indicators.__all__ if name.islower()} - others <= set(CALLS)


@st.composite
def rough_candles(draw):
    inputs = candles(draw(st.integers(0, 120)), draw(st.integers(0, 99)))
    if draw(st.booleans()):
        inputs = inputs.round(2)
    blemishes = st.tuples(st.integers(0, 120), st.integers(1, 20), st.sampled_from([np.nan, np.inf, 1e15, 0.0, 1.1]))
    for start, length, value in draw(st.lists(blemishes, max_size=3)):
        inputs[draw(st.sampled_from([slice(None), 0, 1, 2, 3])), start : start + length] = value
    return inputs


@every
@settings(max_examples=25)
@given(inputs=rough_candles(), period=st.integers(2, 20))
def test_every_prefix_gives_the_same_bits(name, inputs, period):
    whole = run(name, inputs, period)
    for cut in range(inputs.shape[1]):
        part, expected = run(name, inputs[:, :cut], period), whole[:, :cut]
        assert ((part.view(np.int64) == expected.view(np.int64)) | (np.isnan(part) & np.isnan(expected))).all()


@with_period
@pytest.mark.parametrize("fault", [np.nan, np.inf, -np.inf])
def test_after_a_bad_candle_it_is_as_if_the_data_began_there(name, fault):
    for row in range(40, 46):  # every place in a block
        inputs = candles(120)
        inputs[:, row] = fault
        result, afresh = run(name, inputs, 5), run(name, inputs[:, row + 1 :], 5)
        assert np.isnan(result[:, row]).all()
        assert np.isfinite(result[:, row + 20 :]).all()
        known = ~np.isnan(afresh)
        assert_allclose(result[:, row + 1 :][known], afresh[known], rtol=1e-9, atol=1e-12)
        if name not in ("returns", "stochastic"):  # one reads only its ends, and the other's k need not wait for d
            assert np.isnan(result[:, row + 1 :][~known]).all()


@every
@given(inputs=rough_candles(), period=st.integers(2, 20))
@settings(max_examples=25)
def test_no_output_is_infinite(name, inputs, period):
    assert not np.isinf(run(name, inputs, period)).any()


@with_period
def test_a_spike_is_forgotten(name):
    inputs = candles(1200)
    spiked = inputs.copy()
    spiked[:, 100] = 1e18
    after = 1000 if name in RECURSIVE else 112
    assert_allclose(run(name, spiked, 6)[:, after:], run(name, inputs, 6)[:, after:], rtol=1e-12, atol=1e-15)


@every
def test_tiny_prices_give_the_same_values(name):
    inputs = candles(2000)
    expected = run(name, inputs, 10)
    inputs[:3] *= 1e-9
    tiny = run(name, inputs, 10)
    if name.split()[0] in IN_PRICE_UNITS.split():
        tiny *= 1e9
    elif name == "supertrend":
        tiny[0] *= 1e9
    assert_allclose(tiny, expected, rtol=1e-9, atol=1e-11)


@every
def test_a_series_gives_series_on_its_index(name):
    inputs, times = candles(60), pd.date_range("2024", periods=60, tz="UTC")
    outputs = parts(CALLS[name](*(pd.Series(row, times, name="close") for row in inputs), 5))
    for output, expected in zip(outputs, run(name, inputs, 5), strict=True):
        pd.testing.assert_series_equal(output, pd.Series(expected, times), check_exact=True)
        output.iloc[0] = 7
        assert output.shift(1).iloc[1] == 7


@every
@pytest.mark.parametrize("order", "CF")
def test_each_asset_is_computed_over_its_own_candles(name, order):
    tables = np.stack([candles(80, seed) for seed in range(4)], axis=2)
    tables[:, :30, 1] = tables[:, 70:, 1] = tables[:, [40, 41, 55, 79], 2] = tables[:, :, 3] = np.nan
    arrays = [np.array(table, order=order) for table in tables]
    result = run(name, arrays, 4)
    for asset in range(4):
        present = ~np.isnan(tables[2, :, asset])
        assert_array_equal(result[:, present, asset], run(name, tables[:, present, asset], 4))
        assert np.isnan(result[:, ~present, asset]).all()
    labels = {"index": pd.date_range("2024", periods=80), "columns": list("DCBA")}
    outputs = parts(CALLS[name](*(pd.DataFrame(array, **labels) for array in arrays), 4))
    for output, expected in zip(outputs, result, strict=True):
        pd.testing.assert_frame_equal(output, pd.DataFrame(expected, **labels), check_exact=True)


@every
def test_inputs_are_left_as_they_were(name):
    inputs = list(candles(50))
    run(name, inputs, 3)
    assert_array_equal(inputs, candles(50))
    assert all(row.flags.writeable for row in inputs)


@with_period
@pytest.mark.parametrize("period", [31, 10**9, 10**30])
def test_a_period_longer_than_the_data_gives_nan_and_takes_no_memory(name, period):
    run(name, candles(30), 3)
    tracemalloc.start()
    result = run(name, candles(30), period)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert np.isnan(result).all()
    assert peak < 100_000


@with_period
def test_bad_periods_are_refused(name):
    for period in (0, -3, 2.5, math.nan, math.inf, "5", True, [5]):
        with pytest.raises(SettingError, match="whole number"):
            run(name, candles(30), period)


@with_period
def test_whole_periods_of_any_type_are_taken(name):
    for period in (5.0, np.int32(5), np.float32(5), np.uint8(5)):
        assert_array_equal(run(name, candles(30), period), run(name, candles(30), 5))


def test_each_kernel_is_compiled_for_one_signature():
    inputs = candles(60)
    locked = inputs.copy()
    locked.setflags(write=False)
    for name in CALLS:
        for variant in (inputs, locked, inputs[:, ::2], inputs.astype("f4"), inputs[:, :1], inputs.reshape(4, 20, 3)):
            run(name, variant, 3)
    modules = [module for name, module in sys.modules.items() if name.startswith("tapewalk.indicators.")]
    kernels = {value for module in modules for value in vars(module).values() if isinstance(value, Kernel)}
    counts = {k.__name__: len(each.signatures) for k in kernels for each in k.dispatchers.values()}
    assert max(counts.values()) == 1, counts


def test_the_kernels_mean_the_same_as_plain_python(tmp_path):
    """Run uncompiled, NumPy also checks every index that the kernels use."""
    script = (
        "import runpy, sys, numpy as np; here = runpy.run_path(sys.argv[1]); inputs = here['candles'](47);"
        "np.savez(sys.argv[2], **{name: here['run'](name, inputs, 4) for name in here['CALLS']})"
    )
    command = [sys.executable, "-W", "ignore", "-c", script, __file__, tmp_path / "plain.npz"]
    subprocess.run(command, env=os.environ | {"NUMBA_DISABLE_JIT": "1"}, check=True)
    with np.load(tmp_path / "plain.npz") as plain:
        for name in CALLS:
            np.testing.assert_array_equal(run(name, candles(47), 4), plain[name], err_msg=name)
