from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from tapewalk import SettingError
from tapewalk.indicators import bollinger, ema, sharing, sma, vwap

ROWS = 10_000
ROOM_FOR_TWO = 2.5 * 8 * ROWS

pytestmark = pytest.mark.usefixtures("copy_on_write")


@pytest.fixture
def candles():
    values = 1 + np.random.default_rng(0).random((ROWS, 2))
    return pd.DataFrame(values, pd.date_range("2024", periods=ROWS, freq="h"), ["close", "volume"]).copy()


def same(first, second):
    return np.shares_memory(first.to_numpy(), second.to_numpy())


def test_only_the_same_call_is_shared(candles):
    with sharing(candles):
        first = sma(candles.close, 5)
        assert same(first, sma(candles["close"], period=5.0))
        assert same(bollinger(candles.close).lower, bollinger(candles.close).lower)
        assert same(vwap(*[candles.close] * 4), vwap(*[candles.close] * 4))
        others = [sma(candles.close, 6), ema(candles.close, 5), sma(candles.volume, 5)]
        others += [sma(candles.close.iloc[part], 5) for part in (slice(-1), slice(1, None), slice(None, None, -1))]
        assert not any(same(first, other) for other in others)
    assert not same(first, sma(candles.close, 5))
    assert_array_equal(first, sma(candles.close, 5))


def test_the_same_values_on_other_times_keep_their_own(candles):
    moved = candles.close.shift(5, freq="h")
    expected = vwap(*[moved] * 4)
    with sharing(candles):
        sma(candles.close, 5), vwap(*[candles.close] * 4)
        assert sma(moved, 5).index.equals(moved.index)
        assert_array_equal(vwap(*[moved] * 4), expected)


def test_indicators_of_shared_results_are_shared(candles):
    with sharing(candles):
        assert same(ema(sma(candles.close, 5), 3), ema(sma(candles.close, 5), 3))


def test_a_portfolio_is_shared():
    columns = pd.MultiIndex.from_product([["close", "volume"], ["A", "B", "C"]])
    candles = pd.DataFrame(np.random.default_rng(0).random((50, 6)), columns=columns).copy()
    with sharing(candles):
        first = sma(candles.close, 5)
        assert same(first, sma(candles.close, 5))
        first.iloc[-1, 0] = -1
        assert sma(candles.close, 5).iloc[-1, 0] > 0


def test_a_series_that_its_owner_changes_is_not_shared(candles):
    own = candles.close * 2
    with sharing(candles):
        sma(own, 1)
        own.iloc[0] = -1
        assert sma(own, 1).iloc[0] == -1


def test_writing_to_the_candles_gives_new_results(candles):
    with sharing(candles):
        sma(candles.close, 1)
        candles.iloc[0, 0] = -1
        assert sma(candles.close, 1).iloc[0] == -1


@pytest.mark.parametrize(
    "write",
    [
        lambda series: series.iloc.__setitem__(-1, 0),
        lambda series: series.__setitem__(series > 0, 0),
        lambda series: series.__imul__(0),
        lambda series: series.clip(upper=0, inplace=True),
        lambda series: series.mask(series > 0, 0, inplace=True),
    ],
)
def test_a_caller_can_write_to_its_result_without_spoiling_it(candles, write):
    expected = sma(candles.close, 5)
    with sharing(candles):
        mine, kept = sma(candles.close, 5), sma(candles.close, 6)
        write(mine)
        assert mine.iloc[-1] == sma(mine, 1).iloc[-1] == 0
        assert_array_equal(sma(candles.close, 5), expected)
    write(kept)
    assert kept.iloc[-1] == 0


def test_an_array_is_the_callers_own(candles):
    close = candles.close.to_numpy()
    with sharing([close]):
        sma(close, 1)[:] = 0
        assert_array_equal(sma(close, 1), close)


def test_the_least_recently_used_goes_first(candles):
    with sharing(candles, ROOM_FOR_TWO):
        two, three = sma(candles.close, 2), sma(candles.close, 3)
        sma(candles.close, 2), sma(candles.close, 4)
        assert same(two, sma(candles.close, 2))
        assert not same(three, sma(candles.close, 3))


def test_a_result_too_large_to_keep_evicts_nothing(candles):
    with sharing(candles, ROOM_FOR_TWO):
        first = sma(candles.close, 2)
        assert not same(bollinger(candles.close).upper, bollinger(candles.close).upper)
        assert same(first, sma(candles.close, 2))


def test_a_reused_address_is_not_mistaken_for_the_result_that_had_it(candles):
    expected = [ema(sma(candles.close, period), 3).iloc[-1] for period in range(1, 40)]
    with sharing(candles, ROOM_FOR_TWO):
        assert [ema(sma(candles.close, period), 3).iloc[-1] for period in range(1, 40)] == expected


def test_nesting(candles):
    other = candles * 2
    with sharing(candles):
        outer = sma(candles.close, 5)
        with sharing({"other": other, "again": candles}):
            assert same(outer, sma(candles.close, 5))
            inner = sma(other.close, 5)
            assert same(inner, sma(other.close, 5))
        assert same(outer, sma(candles.close, 5))
        assert not same(inner, sma(other.close, 5))


def test_threads_share_and_agree(candles):
    def trial(number):
        return ema(sma(candles.close, 1 + number % 5), 1 + number % 3).iloc[-1]

    expected = [trial(number) for number in range(600)]
    with sharing(candles, 3 * ROOM_FOR_TWO), ThreadPoolExecutor(4) as pool:
        assert list(pool.map(trial, range(600))) == expected
        assert same(sma(candles.close, 9), pool.submit(sma, candles.close, 9).result())


def test_a_bad_limit_is_refused(candles):
    with pytest.raises(SettingError, match="max_bytes"), sharing(candles, -1):
        pass
