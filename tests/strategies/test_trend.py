import numpy as np
import pandas as pd
import pytest
from portfolios import noise, portfolio_of

from tapewalk import backtest, read_portfolio, testing
from tapewalk.common.frames import without_frequency
from tapewalk.errors import SettingError
from tapewalk.strategies import Trend

from support import shared

ASSETS = portfolio_of(noise(400, 3) * [0.1, 1, 3])


def rule_in_pandas(closes, volatility=0.2):
    signs = sum(np.sign(closes.diff(days)).fillna(0) for days in (10, 20, 40, 80, 160)) / 5
    yearly = np.sqrt(365.25 * (np.log(closes).diff() ** 2).ewm(span=60, min_periods=20).mean())
    return (signs * (volatility / yearly).clip(upper=1)).div(yearly.count(axis=1), axis=0).fillna(0)


def closes_of(assets):
    return pd.DataFrame({name: without_frequency(own.close) for name, own in assets.items()})


@pytest.mark.parametrize("short", [False, True])
def test_its_weights_are_the_mean_sign_over_the_volatility(short):
    assets = ASSETS | {"C": ASSETS["C"][150:]}
    result = backtest(Trend(short=short), assets, fill="close", compiled=True)
    expected = rule_in_pandas(closes_of(assets)).clip(lower=-1 if short else 0)
    np.testing.assert_allclose(result.weights.fillna(0), expected, atol=1e-9)


def test_without_a_volatility_each_asset_has_an_equal_share():
    rising = portfolio_of(abs(noise(200, 4)))
    assert backtest(Trend(volatility=0), rising, fill="close").weights.iloc[-1].tolist() == pytest.approx([0.25] * 4)


def test_it_does_not_short_what_the_broker_forbids():
    weights = backtest(Trend(short=True), ASSETS, allow_short={"B": False}).weights
    assert weights["B"].min() == 0 > weights["C"].min()


def test_hourly_candles_are_traded_once_a_day_as_their_days_would_be():
    hourly = portfolio_of(noise(24 * 60, 2, deviation=0.005), "1h")
    result = backtest(Trend(), hourly, fill="close", check="thorough")
    assert set(result.fills.time.dt.hour) == {23}
    expected = rule_in_pandas(closes_of(hourly).resample("D").last()).clip(lower=0)
    np.testing.assert_allclose(result.weights.resample("D").last(), expected, atol=1e-9)


def test_a_contract_is_sized_by_its_points_wherever_back_adjusting_has_put_its_prices():
    def positions(shift):
        moved = {
            name: own.assign(**{field: own[field] + shift for field in ("open", "high", "low", "close")})
            .assign(contract_close=own.close)
            .assign(roll=0.0)
            for name, own in ASSETS.items()
        }
        return backtest(Trend(short=True), moved, multiplier=50, leverage=100, fill="close")

    result = positions(-100)
    np.testing.assert_allclose(result.position, positions(500).position, rtol=1e-6, atol=1e-9)
    closes = closes_of(ASSETS)
    points = np.sqrt(365.25 * (closes.diff() ** 2).ewm(span=60).mean()).iloc[-1]
    sign = sum(np.sign(closes.diff(days)).iloc[-1] for days in (10, 20, 40, 80, 160)) / 5
    expected = sign * 0.2 / 3 * result.equity.iloc[-1] / (50 * points)
    np.testing.assert_allclose(result.position.iloc[-1], expected, rtol=1e-3)


@pytest.mark.filterwarnings("error")
def test_only_members_and_listed_assets_share_the_risk():
    rising = portfolio_of(abs(noise(300, 4)))
    rising["D"] = rising["D"][:200]
    spells = {name: ("2019-01-01", "2020-06-01" if name == "C" else None) for name in rising}
    weights = backtest(Trend(periods=(5,), volatility=0), rising, fill="close", universe=spells).weights["A"]
    assert weights.iloc[[100, 190, 250]].tolist() == pytest.approx([1 / 4, 1 / 3, 1 / 2])


@pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")
def test_a_coin_that_collapses_and_lists_again_starts_anew():
    coins = read_portfolio(shared("data/collapses") / "*.csv.gz")
    result = backtest(Trend(), coins, fee=0.001)
    assert (result.position["LUNA"]["2022-05-12":"2022-06-19"] == 0).all()
    assert result.position["LUNA"]["2022-06-20":].any()
    testing.assert_books_balance(result)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"periods": ()}, "periods must be"),
        ({"periods": 20}, "periods must be"),
        ({"volatility": 20}, "0.2 is 20%"),
        ({"every": "daily"}, "not an interval"),
        ({"short": "no"}, "true or false"),
        ({"tolerance": -1}, "tolerance must be"),
    ],
)
def test_a_wrong_setting_is_named(parameters, message):
    with pytest.raises(SettingError, match=message):
        backtest(Trend(**parameters), ASSETS)
