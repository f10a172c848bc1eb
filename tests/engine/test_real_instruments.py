"""The examples on real futures and rates, against plain pandas."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import backtest, read_candles
from tapewalk.specs.load_strategy import load_file

from support import ROOT, shared

pytestmark = pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")


def test_the_ten_month_rule_equals_pandas():
    candles = read_candles(shared("data/stocks/SPY.csv")).tz_localize(None)
    bills = pd.read_csv(shared("data/us/tbill_3m.csv.gz"), index_col=0, parse_dates=True).percent / 100
    strategy = load_file(ROOT / "examples/ten_month_rule.py").TenMonthRule()
    result = backtest(strategy, candles, calendar="XNYS", cash_rate=bills)

    month_ends = candles.close.groupby(candles.index.to_period("M")).tail(1)
    signal = (month_ends > month_ends.rolling(10).mean()).reindex(candles.index, method="ffill").fillna(False)
    by_day, by_night = signal.shift(1, fill_value=False).astype(bool), signal.shift(2, fill_value=False).astype(bool)
    years = candles.index.to_series().diff().dt.days / 365.25
    interest = bills.dropna().reindex(candles.index, method="ffill").shift() * years
    night = (candles.open / candles.close.shift()).where(by_night, 1 + interest).fillna(1)
    growth = (night * (candles.close / candles.open).where(by_day, 1)).cumprod()
    assert len(result.trades) > 3 and result.cash_interest > 0
    assert result.equity.to_numpy() == pytest.approx(100_000 * growth.to_numpy(), rel=1e-9)


def test_the_trend_follower_on_25_futures_equals_pandas():
    folder, example = shared("data/futures"), load_file(ROOT / "examples/futures_trend.py")
    markets, settings = example.load(folder)
    result = backtest(example.FuturesTrend(), markets, cash=1e7, leverage=100, fill="close", **settings | {"fee": 0})
    assert (len(markets), settings["currency"].nunique(), result.rejection_count) == (25, 5, 0)

    def table(field):
        return pd.DataFrame({name: own[field] for name, own in markets.items()}).sort_index().tz_localize(None)

    closes, trades, rolls = table("close").ffill(), table("close").notna(), table("roll").fillna(0)
    fx = settings["fx"].ffill().reindex(closes.index, method="ffill")
    rates = pd.DataFrame({name: fx[settings["currency"][name]] for name in closes})
    point_values, fees = (rates * settings[name][closes.columns] for name in ("multiplier", "fee_per_unit"))
    contracts = np.sign(closes.diff(250)) * 0.001 / (closes.diff().abs().rolling(60).mean() * point_values)
    contracts = contracts.replace([0, np.inf, -np.inf], np.nan).to_numpy()
    gains, fees = (closes.diff() * point_values).fillna(0).to_numpy(), fees.to_numpy()
    trades, rolls, new_months = trades.to_numpy(), rolls.to_numpy(), ~closes.index.to_period("M").duplicated()
    opens = table("open").to_numpy()
    assert np.array_equal(opens[trades], closes.to_numpy()[trades])

    equity, held, wanted, expected = 1e7, np.zeros(25), np.zeros(25), []
    for row in range(len(closes)):
        # A market that was closed at the decision trades at its next price, before that day's rate is known.
        before, held = held, np.where(trades[row], wanted, held)
        equity += (
            before @ gains[row] - np.abs(held - before) @ fees[row - 1] - 2 * (np.abs(held) * rolls[row]) @ fees[row]
        )
        if new_months[row]:
            wanted = np.where(np.isnan(contracts[row]), wanted, contracts[row] * equity)
        before, held = held, np.where(trades[row], wanted, held)
        equity -= np.abs(held - before) @ fees[row]
        expected.append(equity)
    assert result.equity.to_numpy() == pytest.approx(expected, rel=1e-9)


def test_back_adjusted_changes_are_those_of_the_contract_held():
    rows = pd.read_csv(shared("data/futures/prices.csv.gz"), index_col="date", parse_dates=True).query(
        "asset == 'SP500'"
    )
    rows = rows.loc["2015":].dropna(subset="price")
    changes = rows.price.diff().where(rows.price_contract == rows.price_contract.shift()).dropna().groupby("date").sum()
    found = load_file(ROOT / "examples/futures_trend.py").continuous(rows).close.diff().tz_localize(None)
    assert found[changes.index[1:]].to_numpy() == pytest.approx(changes[1:].to_numpy(), abs=1e-9)
