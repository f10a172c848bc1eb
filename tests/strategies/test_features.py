import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapewalk.errors import PolicyError, SettingError
from tapewalk.strategies.rl import features
from tapewalk.strategies.rl.rewards import episode_starts, find_holes

PAPER = features.resolve(["paper"], {})
EVERY = features.resolve(["paper", "trend(96)", "turbulence(12/96)"], {})


def test_the_papers_18_indicators_are_their_formulas_in_pandas(planted):
    p, v = planted.close, planted.volume

    def avg(x, n):
        return x.rolling(n).mean()

    def z(x, n=96):
        return (x - avg(x, n)) / x.rolling(n).std(ddof=0)

    def std(n):
        return p.pct_change().rolling(n).std(ddof=0)

    periods = (12, 96, 672)
    expected = [
        *(z(p / avg(p, n) - 1) for n in periods),
        *(z(avg(p, a) / avg(p, b) - 1) for a, b in ((4, 36), (12, 96))),
        *(z(p / avg(p, n) / avg(p / avg(p, n), 12)) for n in (12, 96)),
        *(z(v, n) for n in periods),
        *(z(v / avg(v, n) - 1) for n in periods),
        *(z(std(n)) for n in periods),
        *(z(std(a) / avg(std(a), b) - 1) for a, b in ((12, 96), (96, 672))),
    ]
    table = features.measure(PAPER, planted)
    np.testing.assert_allclose(table, pd.concat(expected, axis=1), atol=1e-6)
    assert features.warm_up(PAPER, table) == 96 + 671 + 95


@given(start=st.integers(0, 2500), length=st.integers(1, 2000), volume=st.sampled_from([0.0, 5.0]))
def test_a_flat_stretch_leaves_every_indicator_defined(planted, start, length, volume):
    candles = planted[:3000].copy()
    candles.iloc[start : start + length] = [*[candles.close.iloc[start]] * 4, volume]
    table = features.measure(EVERY, candles)
    first = features.warm_up(EVERY, table)
    assert first == features.warm_up(EVERY, features.measure(EVERY, planted[:3000]))
    assert (abs(table[first:]) < features.LIMIT).all()


def test_indicators_do_not_depend_on_the_size_of_prices(planted):
    tiny = planted.assign(close=planted.close * 2.0**-45)
    np.testing.assert_allclose(features.measure(EVERY, tiny), features.measure(EVERY, planted), atol=1e-9)


def test_a_users_indicator_is_scaled_and_never_gives_the_network_a_nan():
    indicators = features.resolve([lambda candles: candles.close], {})
    scales = features.scaling(indicators, np.array([[10.0], [np.nan], [30.0]]))
    inputs = features.as_inputs(np.array([[40], [np.nan], [-np.inf], [1e308]]), scales)
    assert inputs.ravel().tolist() == [2, 0, 0, features.LIMIT]


@pytest.mark.parametrize("volume", [np.nan, 0.0])
def test_no_volume_is_refused_unless_no_indicator_needs_it(planted, volume):
    candles = planted.assign(volume=volume)
    with pytest.raises(PolicyError, match="no volume"):
        features.measure(PAPER, candles)
    assert np.isfinite(features.measure(features.resolve(["price"], {}), candles)[-1]).all()


@pytest.mark.parametrize(
    ("wanted", "message"),
    [
        (["papr"], "did you mean paper"),
        (["average_gap(4)"], r"average_gap\(fast/slow\)"),
        (["price_gap(1)"], "2 candles or more"),
        ([], "at least one"),
        ([lambda candles: 1, lambda candles: 2], "two called <lambda>"),
    ],
)
def test_a_wrong_indicator_is_named(wanted, message):
    with pytest.raises(SettingError, match=message):
        features.resolve(wanted, {})


def test_an_indicator_of_the_wrong_length_is_refused(planted):
    with pytest.raises(PolicyError, match="one number for each candle"):
        features.measure(features.resolve([lambda candles: np.diff(candles.close)], {}), planted)


def test_episodes_cross_a_long_weekend_and_never_a_hole():
    days = pd.Timestamp("2024-01-01", tz="UTC") + pd.to_timedelta([0, 1, 2, 6, 7, 30, 31, 32], "D")
    assert episode_starts(find_holes(days), 2).tolist() == [0, 1, 2, 5]
    with pytest.raises(PolicyError, match="without a hole"):
        episode_starts(find_holes(days), 5)
