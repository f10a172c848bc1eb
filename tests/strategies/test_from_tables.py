"""Weights and signals from tables."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, LookAheadError, SettingError, backtest
from tapewalk.data import read_portfolio, synthetic_candles
from tapewalk.specs.spec import Spec
from tapewalk.strategies import FromSignals, FromWeights
from tapewalk.testing import candle_table

from support import both_ways, shared

DAYS = pd.bdate_range("2024-01-01", "2024-04-30")
ASSETS = {name: synthetic_candles(len(DAYS), seed=n, interval="1d").set_axis(DAYS) for n, name in enumerate("ABC")}
# 31 March is a Sunday.
WEIGHTS = pd.DataFrame(
    {"C": [0.5, np.nan, -0.3], "A": [0.5, 0.8, 0.2]}, pd.date_range("2024-01-31", periods=3, freq="ME")
)


def by_pandas(closes, weights):
    """The equity, from 1, of trading to each row of weights at the close of its date."""
    equity, units, cash = [], 0.0 * closes.iloc[0].fillna(0), 1.0
    for day, prices in closes.ffill().fillna(1).iterrows():
        equity.append(cash + units @ prices)
        if day in weights.index:
            units = equity[-1] * weights.loc[day].reindex(closes.columns).fillna(0) / prices
            cash = equity[-1] - units @ prices
    return equity


def trades(result):
    return [(f"{fill.time:%m-%d}", fill.asset, np.sign(fill.units)) for fill in result.fills.itertuples()]


@both_ways
def test_a_row_acts_once_at_the_first_close_that_shows_it(compiled):
    result = backtest(FromWeights(WEIGHTS), ASSETS, cash=1, fill="close", compiled=compiled, check="thorough")
    closes = pd.DataFrame({name: candles["close"] for name, candles in ASSETS.items()})
    acted = WEIGHTS.set_axis(pd.to_datetime(["2024-01-31", "2024-02-29", "2024-04-01"]))
    np.testing.assert_allclose(result.equity, by_pandas(closes, acted), rtol=1e-9)


def test_every_shape_of_weights_trades_alike(tmp_path):
    long = WEIGHTS.rename_axis(index="date", columns="ticker").stack().dropna().rename("weight")
    WEIGHTS.to_csv(tmp_path / "wide.csv")
    long.to_csv(tmp_path / "long.csv")
    shapes = [
        WEIGHTS[::-1],
        WEIGHTS.to_period("M"),
        WEIGHTS.assign(GONE=0.0),
        WEIGHTS.reset_index(),
        long,
        long.reset_index(),
    ]
    expected = backtest(FromWeights(WEIGHTS), ASSETS).equity
    for weights in (*shapes, dict(WEIGHTS.items()), tmp_path / "wide.csv", str(tmp_path / "long.csv")):
        pd.testing.assert_series_equal(backtest(FromWeights(weights), ASSETS).equity, expected)


def test_a_spec_names_a_table_of_prices_and_one_of_weights(tmp_path):
    pd.concat(ASSETS, names=["ticker", "date"]).to_csv(tmp_path / "prices.csv")
    WEIGHTS.to_csv(tmp_path / "weights.csv")
    (tmp_path / "spec.yaml").write_text(
        "data: prices.csv\nstrategies:\n  mine: {use: from_weights, weights: weights.csv}\n"
    )
    spec = Spec(tmp_path / "spec.yaml")
    assert trades(spec.tester.run(spec.strategies["mine"])) == trades(backtest(FromWeights(WEIGHTS), ASSETS))


def test_a_run_that_starts_between_rows_takes_up_the_last_one():
    assert trades(backtest(FromWeights(WEIGHTS), ASSETS, start="2024-03-11"))[0] == ("03-12", "A", 1)


def test_a_dated_row_waits_for_the_day_s_last_close_and_slower_intraday_rows_are_refused():
    hourly = synthetic_candles(72, interval="1h")
    daily = pd.Series([1.0], pd.to_datetime(["2024-01-02"]))
    assert backtest(FromWeights(daily), hourly).fills["time"].tolist() == [pd.Timestamp("2024-01-03", tz="UTC")]
    slower = pd.Series(0.5, hourly.index[4::4])
    with pytest.raises(LookAheadError, match="sparse=True"):
        backtest(FromWeights(slower), hourly)
    assert backtest(FromWeights(slower, sparse=True), hourly).fills["time"].iloc[0] == hourly.index[5]


@pytest.mark.parametrize(
    ("weights", "error", "message"),
    [
        (WEIGHTS.rename(columns={"A": "AA"}), SettingError, "names 'AA', which has no candles; did you mean 'A'"),
        (pd.concat([WEIGHTS, WEIGHTS]), DataError, "two rows for 2024-01-31"),
        (WEIGHTS * np.inf, DataError, "infinite for C"),
        (WEIGHTS.reset_index(drop=True), DataError, "no column of times"),
        (None, DataError, "give a table"),
    ],
)
def test_weights_that_cannot_be_meant(weights, error, message):
    with pytest.raises(Exception, match=message) as raised:
        backtest(FromWeights(weights), ASSETS)
    assert isinstance(raised.value, error) or isinstance(raised.value.__cause__, error)


@pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")
def test_monthly_weights_on_the_s_and_p_table_equal_pandas():
    path = shared("data/us/sp500_daily.csv.gz")
    closes = pd.read_csv(path, parse_dates=["date"]).pivot(index="date", columns="asset", values="close")
    monthly = closes.groupby(closes.index.to_period("M")).tail(1)
    has_holes = (monthly.isna() & monthly.ffill().notna() & closes.bfill().loc[monthly.index].notna()).any()
    monthly = monthly.loc[:, ~has_holes]  # pandas would sell those on days when they have no price
    weights = (monthly.pct_change(6).rank(axis=1, ascending=False, method="first") <= 50) / 50
    result = backtest(FromWeights(weights), read_portfolio(path), cash=1, fill="close")
    np.testing.assert_allclose(result.equity, by_pandas(closes, weights), rtol=1e-9)


def flags(candles, *rows):
    return pd.Series(np.isin(np.arange(len(candles)), rows), candles.index)


@both_ways
def test_signals_enter_once_and_leave(compiled):
    candles = candle_table(100, 100, 110, 120, 125, 100, 100, 100)
    strategy = FromSignals(flags(candles, 0, 1, 5), flags(candles, 3, 5), short_entries=flags(candles, 6), units=2)
    fills = backtest(strategy, candles, compiled=compiled, check="thorough").fills
    assert fills[["units", "price"]].to_numpy().tolist() == [[2, 100], [-2, 125], [-2, 100]]


@both_ways
def test_signals_share_equity_by_name_and_carry_exits(compiled):
    assets = {
        "A": candle_table(100, 100, "100/100/80/85", 85),
        "B": candle_table(50, 50, 50, 50),
        "C": candle_table(9, 9, 9, 9),
    }
    entries = pd.DataFrame({"B": flags(assets["A"], 1), "A": flags(assets["A"], 0)})
    fills = backtest(FromSignals(entries, stop_loss_pct=0.1), assets, cash=1000, compiled=compiled).fills
    assert fills[["asset", "units", "price"]].to_numpy().tolist() == [["A", 5, 100], ["B", 10, 50], ["A", -5, 90]]


def test_signals_must_be_true_or_false():
    candles = candle_table(100, 100, 100)
    with pytest.raises(Exception, match="true or false, not -1"):
        backtest(FromSignals(-1.0 * flags(candles, 1)), candles)


@pytest.mark.parametrize(
    "table",
    [
        WEIGHTS.to_dict(),
        WEIGHTS.to_dict("index"),
        {f"{day:%Y-%m-%d}": row.dropna().to_dict() for day, row in WEIGHTS.iterrows()},
        {f"{day:%Y-%m}": row.dropna().to_dict() for day, row in WEIGHTS.iterrows()},
        dict(WEIGHTS.iterrows()),
    ],
    ids=["by asset", "by date", "by text", "by month", "series by date"],
)
def test_weights_in_nested_dicts_are_the_same_table(table):
    expected = by_pandas(pd.DataFrame({name: own.close for name, own in ASSETS.items()}), WEIGHTS.iloc[:2])[:60]
    result = backtest(FromWeights(table), ASSETS, fill="close", cash=1)
    assert result.equity.tolist()[:60] == pytest.approx(list(expected))


@pytest.mark.parametrize("kind", [dict, pd.Series])
def test_assets_may_be_named_by_numbers(kind):
    closes = pd.DataFrame({10001: 100.0, 10002: 50.0}, DAYS[:3])
    result = backtest(FromWeights(kind({10001: 0.5})), closes, cash=1005, fee={10001: 0.01})
    assert result.fills[["asset", "units", "fee"]].values.tolist() == [["10001", pytest.approx(5), pytest.approx(5)]]
