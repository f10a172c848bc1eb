import math
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from pytest import approx

from tapewalk import DataError, SettingError
from tapewalk.reports import (
    MAIN_FIGURES,
    calendar_of,
    candle_moments,
    main_figures,
    probabilistic_sharpe,
    statistics,
)

from support import BITFINEX, modules_loaded_by, shared


def daily(values, start="2024-01-01"):
    return pd.Series(values, pd.date_range(start, periods=len(values), tz="UTC"), dtype=float)


def grown(returns):
    return daily(100 * np.cumprod([1, *(1 + np.asarray(returns))]))


def stock(name):
    return pd.read_csv(shared(f"data/stocks/{name}.csv"), index_col="Date", parse_dates=True)["Adj Close"].dropna()


def bitcoin():
    frame = pd.read_csv(shared(BITFINEX), index_col=0, parse_dates=True)
    return frame["close"]


def test_drawdown_is_measured_from_the_first_value():
    assert statistics(daily([1, 0.8, 0.88]))["max_drawdown"] == approx(-0.2)


def test_starting_cash_is_the_first_peak_and_the_base_of_the_first_return():
    stats = statistics(daily([95, 90, 99]), capital=100)
    assert stats["max_drawdown"] == approx(-0.1)
    assert stats["total_return"] == approx(-0.01)
    assert stats["volatility"] == approx(np.std([-0.1, 0.1], ddof=1) * math.sqrt(365))


def test_cagr_uses_elapsed_years():
    times = pd.Timestamp("2020-01-01") + pd.to_timedelta([0, 730.5], unit="D")
    assert statistics(pd.Series([100, 121], times))["cagr"] == approx(0.1)


def test_sharpe_and_sortino_of_four_returns():
    stats = statistics(grown([0.02, -0.01, 0.03, -0.01]), periods_per_year=1)
    assert (stats["sharpe"], stats["sortino"]) == approx((0.363803, 1.06066), abs=1e-6)


def test_the_risk_free_rate_compounds_down_to_the_candle():
    returns = np.array([0.02, -0.01, 0.03, -0.01])
    stats = statistics(grown(returns), periods_per_year=2, risk_free=0.0201)  # 1% a candle
    assert stats["sharpe"] == approx(-0.0025 / returns.std(ddof=1) * math.sqrt(2))
    assert stats["sortino"] == approx(-0.0025 / math.sqrt(2 * 0.02**2 / 4) * math.sqrt(2))


@pytest.mark.parametrize("rate", [0, 0.01])
def test_a_ratio_over_nothing_is_undefined(rate):
    stats = statistics(grown([rate] * 2000))
    for name in ("sharpe", "sortino", "calmar", "skew", "kurtosis", "probabilistic_sharpe"):
        assert math.isnan(stats[name]), name
    assert stats["max_drawdown"] == 0
    assert stats.worst_drawdowns().empty
    assert stats.rolling_sharpe(50).isna().all()
    assert math.isnan(stats.bootstrap().sharpe[0])


def test_one_candle_has_no_rates():
    defined = {name: value for name, value in statistics(daily([100])).items() if not math.isnan(value)}
    assert defined == {"total_return": 0, "max_drawdown": 0, "longest_drawdown_days": 0}


@pytest.mark.parametrize("rest", [0, -20])
def test_after_ruin_returns_are_zero(rest):
    stats = statistics(daily([100, 50, rest, rest]), periods_per_year=1)
    assert stats["total_return"] == stats["max_drawdown"] == approx(rest / 100 - 1)
    assert stats["cagr"] == -1
    assert stats["volatility"] == approx(np.std([-0.5, rest / 50 - 1, 0], ddof=1))


@given(st.integers(3, 1500), st.integers(0, 2**32), st.sampled_from([-0.003, 0, 0.003]), st.floats(50, 200))
def test_the_one_pass_equals_the_definitions(size, seed, drift, capital):
    equity = grown(np.random.default_rng(seed).normal(drift, 0.01, size - 1))
    values = equity.to_numpy()
    returns = values[1:] / np.append(capital, values[1:-1]) - 1
    stats = statistics(equity, capital=capital, periods_per_year=4)
    assert stats["sharpe"] == approx(returns.mean() / returns.std(ddof=1) * 2, abs=1e-9)
    assert stats["max_drawdown"] == approx((values / np.maximum.accumulate(values).clip(capital)).min() - 1)
    if returns.min() < 0:
        assert stats["sortino"] == approx(returns.mean() / np.sqrt(np.mean(returns.clip(max=0) ** 2)) * 2, abs=1e-9)
    calendar = calendar_of(equity.index, 4)
    np.testing.assert_equal(main_figures(values, capital, calendar), {name: stats[name] for name in MAIN_FIGURES})
    assert main_figures(values, capital, calendar, returns=returns)["sharpe"] == approx(stats["sharpe"], abs=1e-9)


@pytest.mark.parametrize("busy", [1, 0.12, 0.03])
def test_the_tail_of_a_long_series(busy):
    random = np.random.default_rng(1)
    returns = random.normal(0, 0.001, 120_000) * (random.random(120_000) < busy)
    stats = statistics(pd.Series(np.cumprod(np.append(1, 1 + returns))))
    assert stats["value_at_risk"] == approx(np.percentile(returns, 5), abs=1e-12)
    assert stats["conditional_value_at_risk"] == approx(np.sort(returns)[:6000].mean())


@pytest.mark.parametrize(("prices", "periods"), [(lambda: stock("SPY"), 252), (bitcoin, 96 * 365)])
def test_figures_match_empyrical_on_real_returns(prices, periods):
    empyrical = pytest.importorskip("empyrical")
    equity = prices()
    returns, stats = equity.pct_change().dropna(), statistics(equity, risk_free=0.03)
    hurdle = 1.03 ** (1 / periods) - 1
    # Given the real number of returns a year, empyrical's years are elapsed ones too.
    elapsed = len(returns) / ((equity.index[-1] - equity.index[0]) / pd.Timedelta(days=365.25))
    expected = {
        "total_return": empyrical.cum_returns_final(returns),
        "cagr": empyrical.cagr(returns, annualization=elapsed),
        "calmar": empyrical.calmar_ratio(returns, annualization=elapsed),
        "volatility": empyrical.annual_volatility(returns, annualization=periods),
        "sharpe": empyrical.sharpe_ratio(returns, hurdle, annualization=periods),
        "sortino": empyrical.sortino_ratio(returns, hurdle, annualization=periods),
        "max_drawdown": empyrical.max_drawdown(returns),
        "value_at_risk": empyrical.value_at_risk(returns),
        "conditional_value_at_risk": empyrical.conditional_value_at_risk(returns),
        "skew": returns.skew(),
        "kurtosis": returns.kurt(),
        "periods_per_year": periods,
    }
    assert {name: stats[name] for name in expected} == approx(expected, rel=1e-8)
    for ours, period in ((stats.monthly_returns, "monthly"), (stats.yearly_returns, "yearly")):
        assert ours.to_numpy() == approx(empyrical.aggregate_returns(returns, period).to_numpy())
    rolling = empyrical.roll_sharpe_ratio(returns[:500], 100, risk_free=hurdle, annualization=periods)
    assert stats.rolling_sharpe(100)[rolling.index].to_numpy() == approx(rolling.to_numpy(), abs=1e-6)


def test_benchmark_figures_match_the_references_on_real_returns():
    empyrical, quantstats = pytest.importorskip("empyrical"), pytest.importorskip("quantstats")
    equity, market = stock("AAPL"), stock("SPY")  # SPY starts earlier and ends later
    returns, others = equity.pct_change().dropna(), market[equity.index].pct_change().dropna()
    stats = statistics(equity, benchmark=market)
    assert stats["beta"] == approx(empyrical.beta(returns, others))
    assert stats["alpha"] == approx(quantstats.stats.greeks(returns, others)["alpha"])
    assert (1 + stats["alpha"] / 252) ** 252 - 1 == approx(empyrical.alpha(returns, others))
    assert stats["correlation"] == approx(returns.corr(others))
    assert stats["information_ratio"] == approx(empyrical.excess_sharpe(returns, others) * math.sqrt(252))
    assert stats["benchmark_return"] == approx(empyrical.cum_returns_final(others))
    assert stats["benchmark_sharpe"] == approx(empyrical.sharpe_ratio(others))
    assert stats["benchmark_max_drawdown"] == approx(empyrical.max_drawdown(others))


def test_the_worst_drawdowns_match_quantstats_on_real_returns():
    quantstats = pytest.importorskip("quantstats")
    equity = stock("SPY")
    theirs = quantstats.stats.drawdown_details(equity / equity.cummax() - 1).nsmallest(5, "max drawdown")
    ours = statistics(equity).worst_drawdowns()
    assert ours["depth"].tolist() == approx((theirs["max drawdown"].astype(float) / 100).tolist())
    assert ours["trough"].tolist() == pd.to_datetime(theirs["valley"]).tolist()


def test_a_drawdown_runs_from_its_peak_to_its_recovery():
    equity = daily([100, 90, 80, 95, 100, 120, 114, 108])
    stats, times = statistics(equity), equity.index
    first, second = stats.worst_drawdowns().to_dict("records")
    assert first == {"depth": approx(-0.2), "peak": times[0], "trough": times[2], "recovery": times[4], "days": 4}
    assert (second["depth"], second["peak"], second["recovery"], second["days"]) == (approx(-0.1), times[5], pd.NaT, 2)
    assert stats["longest_drawdown_days"] == 4


def test_months_follow_the_zone_of_the_data_and_skip_holes():
    times = pd.DatetimeIndex(["2024-01-31 22:00", "2024-01-31 23:00", "2024-02-01 00:00", "2024-04-02 00:00"])
    months = statistics(pd.Series([100, 110, 99, 198], times.tz_localize("America/New_York"))).monthly_returns
    assert {str(month): value for month, value in months.items()} == approx(
        {"2024-01": 0.1, "2024-02": -0.1, "2024-04": 1}
    )


def test_a_benchmark_that_rests_at_weekends_is_compared_on_shared_dates():
    equity = grown(np.random.default_rng(0).normal(0, 0.01, 200))
    market = equity[equity.index.day_of_week < 5].tz_localize(None).tz_localize("America/New_York")
    stats = statistics(equity, benchmark=market)
    assert (stats["beta"], stats["correlation"], stats["alpha"]) == approx((1, 1, 0), abs=1e-9)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda equity: equity[50:], "does not cover"),
        (lambda equity: equity[::7], "resample one of them"),
        (lambda equity: equity.shift(999, freq="D"), "shares no candles"),
        (lambda equity: equity.pct_change(), "not its returns"),
    ],
)
def test_a_benchmark_that_cannot_be_compared_is_refused(change, message):
    equity = grown(np.random.default_rng(0).normal(0, 0.01, 200))
    with pytest.raises(DataError, match=message):
        statistics(equity, benchmark=change(equity))


def test_the_probabilistic_sharpe_ratio_of_the_paper():
    assert probabilistic_sharpe(0.458, 24, -2.448, 10.164) == approx(0.913, abs=5e-4)
    assert probabilistic_sharpe(0.2, 100, 0, 3, benchmark=0.2) == 0.5


def test_moments_match_scipy():
    scipy = pytest.importorskip("scipy.stats")
    returns = np.random.default_rng(0).standard_t(5, 500) / 100
    expected = (returns.mean() / returns.std(ddof=1), 500, scipy.skew(returns), scipy.kurtosis(returns, fisher=False))
    assert candle_moments(grown(returns).to_numpy()) == approx(expected)
    assert statistics(grown(returns))["probabilistic_sharpe"] == approx(probabilistic_sharpe(*expected))


@pytest.mark.parametrize("size", [2000, 60_000])
def test_the_bootstrap_gives_the_textbook_interval_for_independent_returns(size):
    returns = np.random.default_rng(0).normal(0.0002, 0.005, size)
    stats = statistics(pd.Series(np.cumprod(np.append(1, 1 + returns))), periods_per_year=252)
    error = 1.96 * math.sqrt(252 / size)
    assert stats.bootstrap().sharpe == approx((stats["sharpe"] - error, stats["sharpe"] + error), abs=0.2 * error)


def test_the_bootstrap_equals_stitching_the_returns_themselves():
    returns = np.random.default_rng(5).normal(0, 0.02, 120)
    starts = np.random.default_rng(7).integers(120, size=(40, 20))
    paths = returns[(starts[..., None] + np.arange(6)) % 120].reshape(40, -1)
    curves = np.cumprod(1 + paths, axis=1)
    falls = (curves / np.maximum.accumulate(curves, axis=1).clip(1)).min(axis=1) - 1
    intervals = statistics(grown(returns), periods_per_year=1).bootstrap(0.9, samples=40, block=6, seed=7)
    assert intervals.max_drawdown == approx(np.quantile(falls, [0.05, 0.95]))
    assert intervals.sharpe == approx(np.quantile(paths.mean(axis=1) / paths.std(axis=1, ddof=1), [0.05, 0.95]))


@pytest.mark.parametrize(
    "saved",
    [
        lambda equity: equity[::-1],
        lambda equity: equity.to_frame(),
        lambda equity: equity.astype("Int64"),
        lambda equity: equity.set_axis(equity.index.date),
        lambda equity: equity.set_axis(equity.index.strftime("%Y-%m-%d")),
        lambda equity: equity.tz_localize(None).to_period("D"),
    ],
)
def test_equity_as_users_keep_it_gives_the_same_figures(saved):
    equity = daily([100, 103, 99, 104, 101, 108, 107, 111])
    assert dict(statistics(saved(equity))) == approx(dict(statistics(equity)))


def test_without_dates_only_what_needs_them_is_undefined():
    stats = statistics(pd.Series([100, 80, 121]))
    assert stats["max_drawdown"] == approx(-0.2)
    assert math.isnan(stats["sharpe"])
    assert statistics(pd.Series([100, 80, 121]), periods_per_year=1)["cagr"] == approx(0.1)


@pytest.mark.parametrize(
    ("equity", "message"),
    [
        (daily([]), "empty"),
        (daily([1, np.nan, 2]), "nan at 2024-01-02"),
        (daily([0, 5, 3]), "whole account"),
        (daily([0.01, -0.02, 0.01]), "not its returns"),
        (pd.concat([daily([1, 2]), daily([3])]), "two values at 2024-01-01"),
        (pd.Series([1, 2], ["01/02/2024", "02/02/2024"]), "indexed by time"),
        (pd.Series(["a", "b"]), "numbers"),
        (pd.DataFrame({"a": [1], "b": [2]}), "Series"),
    ],
)
def test_bad_equity_is_refused(equity, message):
    with pytest.raises(DataError, match=message):
        statistics(equity)


@pytest.mark.parametrize("setting", [{"capital": 0}, {"risk_free": 4}, {"risk_free": "4%"}, {"periods_per_year": 0}])
def test_bad_settings_are_refused(setting):
    with pytest.raises(SettingError, match=next(iter(setting))):
        statistics(daily([1, 2]), **setting)


def test_statistics_are_a_read_only_mapping_of_plain_numbers():
    equity = daily([100, 103, 99, 104, 101])
    stats, expected = statistics(equity), equity.pct_change().skew()
    equity.iloc[2] = 1.0
    assert pickle.loads(pickle.dumps(stats))["skew"] == approx(expected)
    assert {type(value) for value in stats.values()} == {float}
    assert "trades" not in stats and stats.get("trades") is None
    with pytest.raises(TypeError):
        stats["sharpe"] = 3


def test_importing_loads_nothing_that_draws():
    assert not {"rich", "plotly", "jinja2"} & modules_loaded_by("import tapewalk.reports")


@pytest.mark.parametrize("seed", range(20))
def test_the_longest_drawdown_is_the_longest_in_the_table(seed):
    random = np.random.default_rng(seed)
    equity = daily(100 + random.integers(-2, 3, random.integers(2, 30)).cumsum())
    stats = statistics(equity, capital=100)
    assert stats["longest_drawdown_days"] == max(stats.worst_drawdowns(99)["days"], default=0)
