"""What pandas 3 gives for nothing and pandas 2 does not. `.ci/lowest` runs these under pandas 2."""

import contextlib
import io
import zoneinfo

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, Strategy, backtest, read_candles, sweep
from tapewalk.data import as_panel, fingerprint, synthetic_candles
from tapewalk.indicators import atr, sma
from tapewalk.reports import write_results
from tapewalk.strategies import Blend, BuyAndHold, FromWeights, Momentum

PLAIN = {"compiled": False}


@pytest.fixture
def own():
    return synthetic_candles(200, interval="1d", price=100, seed=1)


class Scribbles(Strategy):
    """It writes to whatever it gets, and holds one unit."""

    period: int = 3
    given: pd.Series | None = None

    def fit(self, candles):
        candles.iloc[:, :] = 1.0

    def prepare(self, candles):
        average = sma(candles.iloc[:, 3], 5)
        average.iloc[:] = average.to_numpy() + 1
        self.average = average
        candles.iloc[:, :] = 1.0
        if self.given is not None:
            self.given.iloc[:] = 0.0

    def on_candle(self, market):
        market.target(1)
        market.record("average", self.average[-1])


@pytest.mark.parametrize("check", [False, True, "thorough"])
def test_what_prepare_writes_reaches_neither_the_caller_nor_the_fills(own, check):
    before, given = own.copy(), own.close * 2
    result = backtest(Scribbles(given=given), own, start=10, check=check, **PLAIN)
    assert result.fills.price.tolist() == [before.open.iloc[11]]
    pd.testing.assert_frame_equal(own, before)
    pd.testing.assert_series_equal(given, before.close * 2)


def test_nor_a_portfolio_s(own):
    class Scales(Strategy):
        def prepare(self, candles):
            candles.iloc[:, :] = 1.0

        def on_candle(self, market):
            for asset in market.assets:
                asset.target(1)

    panel = as_panel({"A": own, "B": own * 2})
    before = panel.copy()
    assert backtest(Scales(), panel, **PLAIN).fills.price.tolist() == [own.open.iloc[1], 2 * own.open.iloc[1]]
    pd.testing.assert_frame_equal(panel, before)


def test_nor_the_other_trials_of_a_sweep(own):
    class Shifts(Strategy):
        step: int = 0

        def prepare(self, candles):
            self.average = sma(candles.close, 5)
            self.average += 1
            candles.loc[:, "close"] += 1
            self.close = candles.close

        def on_candle(self, market):
            market.target(1 if self.close[-1] > self.average[-1] else 0)

    is_held = (own.close > own.close.rolling(5).mean()).astype(int)
    table = sweep(Shifts, own, {"step": range(4)}, workers=1, resume=False, **PLAIN)
    assert table.fills.tolist() == [is_held.diff().abs()[:-1].sum()] * 4


def test_nor_the_other_strategies_of_a_blend(own):
    class Flattens(Strategy):
        def prepare(self, candles):
            candles.iloc[:, :] = 1.0

        def on_candle(self, market):
            pass

    class Keeps(Flattens):
        def prepare(self, candles):
            seen.append(candles.close.iloc[-1])

    seen = []
    backtest(Blend([Flattens(), Keeps()]), own, check=False, **PLAIN)
    assert set(seen) == {own.close.iloc[-1]}


def test_a_result_is_changed_neither_by_its_candles_nor_by_its_own_series(own):
    first, second = (backtest(Momentum(period=3, units=1), candles, **PLAIN) for candles in (own.copy(), own))
    own.iloc[:, :] = 1.0
    for table in (second.equity, second.returns, second.candles, second.position, second.exposure):
        table.iloc[100:] = 0.0
    pd.testing.assert_frame_equal(second.trades, first.trades)
    pd.testing.assert_series_equal(pd.Series(dict(second.stats)), pd.Series(dict(first.stats)))


def through_a_column(candles):
    table = candles.assign(later=0.0)
    view = table["later"]
    table.loc[:, "later"] = candles.close.shift(-1)
    return view


def through_a_column_that_was_behind(candles):
    table = candles.assign(earlier=candles.close.shift(1))
    view = table["earlier"]
    table.loc[:, "earlier"] = candles.close
    return view.shift(-1)


def through_an_array(candles):
    values = np.zeros(len(candles))
    view = pd.Series(values, candles.index)
    values[(candles.close > candles.open).to_numpy()] = 1
    return view.shift(-1, fill_value=0)


@pytest.mark.parametrize("make", [through_a_column, through_a_column_that_was_behind, through_an_array])
def test_the_future_is_refused_where_a_view_shows_it(own, make):
    class Stores(Strategy):
        def prepare(self, candles):
            self.signal = make(candles)

        def on_candle(self, market):
            market.target(1 if self.signal[-1] > 0.5 else 0)

    with pytest.raises(LookAheadError) if pd.__version__.startswith("2.") else contextlib.nullcontext():
        backtest(Stores(), own, **PLAIN)


@pytest.mark.parametrize("unit", ["s", "ms", "us", "ns"])
def test_the_unit_of_times_and_the_library_of_their_zone_change_nothing(own, unit):
    named = own.tz_convert("America/New_York")
    other = own.set_axis(own.index.as_unit(unit).tz_convert(zoneinfo.ZoneInfo("America/New_York")))
    assert fingerprint(other) == fingerprint(named)
    assert atr(named.high, other.low, other.close).equals(atr(named.high, named.low, named.close))
    one, same = (backtest(BuyAndHold(units=1), candles, **PLAIN).stats for candles in (named, other))
    assert (one["sharpe"], one["cagr"]) == (same["sharpe"], same["cagr"])


def test_a_missing_cell_among_text_stays_missing():
    rows = "date,open,high,low,close,volume\n2024-01-02,1,2,1,2,\n2024-01-03,2,3,2,3,1.5K\n"
    candles = read_candles(pd.read_csv(io.StringIO(rows), dtype=object))
    assert candles.volume.isna().tolist() == [True, False] and candles.volume.iloc[1] == 1500


def test_a_spell_may_end_in_the_year_9999(own):
    class Holds(Strategy):
        def on_candle(self, market):
            for asset in market.assets:
                asset.target(1 if asset.tradable else 0)

    spells = {"A": ("1600-01-01", "9999-12-31"), "B": ("2024-01-11", None)}
    fills = backtest(Holds(), {"A": own, "B": own}, universe=spells, **PLAIN).fills
    assert fills.time.tolist() == own.index[[1, 11]].tolist()


def test_hooks_that_read_the_time_compile_across_daylight_saving():
    class AtTen(Strategy):
        def on_candle(self, market):
            market.target(1 if market.time.hour == 10 else 0)

    candles = synthetic_candles(72, interval="1h", start="2024-11-02", price=100).tz_convert("America/New_York")
    result = backtest(AtTen(), candles, compiled=True)
    assert result.compiled and result.fills.time.dt.hour.tolist() == [11, 12] * 3


def test_series_with_a_frequency_lose_no_rows_when_they_are_joined(own, tmp_path):
    daily = own.asfreq("D")
    spans = {"early": daily[:120], "late": daily[80:]}
    write_results(tmp_path, {name: backtest(BuyAndHold(), part, **PLAIN) for name, part in spans.items()})
    assert pd.read_csv(tmp_path / "equity.csv").count().tolist() == [200, 120, 120]
    weights = {"A": pd.Series([0.2, 0.4, 0.2], daily.index[10:13]), "B": pd.Series([0.4, 0.2, 0.4], daily.index[11:14])}
    fills = backtest(FromWeights(weights), {"A": own, "B": own}, **PLAIN).fills
    assert fills.time[fills.asset == "B"].tolist() == own.index[12:15].tolist()
