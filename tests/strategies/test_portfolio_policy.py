import sys
from types import SimpleNamespace
from unittest import mock

import numpy as np
import pandas as pd
import pytest
from portfolios import noise, portfolio_of, t_statistic

from tapewalk import backtest
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import Feed
from tapewalk.errors import LookAheadError, PolicyError, SettingError
from tapewalk.specs.spec import Spec
from tapewalk.strategies import Policy, Trend
from tapewalk.strategies.rl import features, tensorflow_setup
from tapewalk.strategies.rl.panel import Panel
from tapewalk.strategies.rl.panel_features import measure_panel
from tapewalk.strategies.rl.sharpe_gradient import SharpeTrainer

from support import ROOT, shared

QUICK = {"episodes": 1600, "members": 1}
SMALL = portfolio_of(noise(400, 4))


def learner(train=(), **others):
    return Policy(train=QUICK | dict(train), **others)


def measured(names, assets):
    return measure_panel(features.resolve(names, {}), Panel(Feed.of(assets).frame, Broker()))


def led_by_the_others(seed):
    """Each asset follows what the others did the day before, and its own past tells next to nothing."""
    shocks = noise(2000, 12, seed)
    others = (shocks.sum(axis=1, keepdims=True) - shocks) / np.sqrt(11)
    return portfolio_of(shocks + 0.12 * np.roll(others, 1, axis=0))


def test_a_signal_that_only_shows_across_assets_is_learned_and_carries_over_to_others(tmp_path):
    run, path = {"start": 1000, "fee": 0.0002, "check": False}, tmp_path / "policy.npz"
    across = backtest(learner(short=True, save=path), led_by_the_others(0), **run)
    alone = backtest(learner(short=True, indicators=["rule", "move(1)"]), led_by_the_others(0), **run)
    assert t_statistic(across.returns) > 5 > 2.5 > t_statistic(alone.returns)
    others = {f"new {name}": own * 1000 for name, own in led_by_the_others(1).items()}
    assert t_statistic(backtest(Policy(load=path), others, **run).returns) > 5


def test_a_signal_in_an_extra_column_is_learned():
    changes = noise(1200, 4)
    hints = 1e-4 * (np.roll(changes, -1, axis=0) + 3 * noise(1200, 4, seed=1))
    assets = {
        name: own.assign(funding=hint) for (name, own), hint in zip(portfolio_of(changes).items(), hints.T, strict=True)
    }
    result = backtest(learner(short=True, indicators=["column(funding)"]), assets, start=600)
    assert t_statistic(result.returns) > 8


def test_a_signal_that_no_weighted_sum_can_hold_is_learned():
    changes, hints = noise(1200, 4), noise(1200, 4, seed=1, deviation=1)
    changes[1:] += 0.008 * (abs(hints[:-1]) - np.sqrt(2 / np.pi))
    assets = {name: own.assign(hint=hints[:, at]) for at, (name, own) in enumerate(portfolio_of(changes).items())}
    policy = Policy(short=True, indicators=["column(hint)"], train={"shrinkage": 3})
    assert t_statistic(backtest(policy, assets, start=600, check=False).returns) > 7


def test_noise_gives_no_edge_and_positions_do_not_fade():
    runs = [
        backtest(learner(short=True), portfolio_of(noise(1500, 6, seed)), start=600, check=False) for seed in range(4)
    ]
    assert abs(t_statistic(pd.concat(run.returns for run in runs))) < 2.5
    # Signals of 0.3 on six unrelated assets make 0.3 x 0.2 / sqrt(6) a year.
    assert min(run.stats["volatility"] for run in runs) > 0.8 * 0.3 * 0.2 / np.sqrt(6)


def test_held_to_its_start_it_is_the_trend_rule():
    held = backtest(learner({"shrinkage": 1e6}), SMALL, start=200)
    np.testing.assert_allclose(held.weights, backtest(Trend(), SMALL, start=200).weights, atol=0.002)


def test_a_fee_makes_it_trade_less():
    free, dear = (backtest(learner({"fee": fee}), led_by_the_others(0), start=1500, check=False) for fee in (0, 0.02))
    assert dear.fills.units.abs().sum() < free.fills.units.abs().sum() / 2


def test_it_copes_with_listings_holes_and_a_collapse_and_sees_no_later_candle():
    changes = noise(4 * 300, 4, deviation=0.01)
    changes[900:920, 3] = -0.6
    assets = portfolio_of(changes, "6h")
    assets |= {"B": assets["B"][850:], "C": assets["C"].drop(assets["C"].index[300:400]), "D": assets["D"][:920]}
    policy = learner(indicators=["portfolio", "rank(move(2)@1w)", lambda candles: np.log(candles.close).diff()])
    result = backtest(policy, assets, start=800, fee=0.001, compiled=True)
    assert result.position.any().all()
    assert (result.weights.min().min(), len(result.rejections), result.position["D"].iloc[-1]) == (0, 0, 0)
    earlier = {name: own[: result.times[85]] for name, own in assets.items()}
    plain = backtest(policy, earlier, start=800, fee=0.001, compiled=False, check=False)
    assert plain.equity.equals(result.equity[:86])


def test_an_own_indicator_that_looks_ahead_is_caught_even_if_it_gets_no_weight():
    with pytest.raises(LookAheadError):
        backtest(learner(indicators=[lambda candles: 1e-9 * candles.close.shift(-1)]), SMALL, start=200)


@pytest.mark.filterwarnings("error")
def test_an_asset_outside_the_universe_changes_nothing():
    spells = dict.fromkeys("ABC", ("2019-01-01", None)) | {"D": ("2030-01-01", None), "C": ("2020-09-01", None)}
    other = SMALL | {"D": portfolio_of(noise(400, 1, seed=5))["A"]}
    first, second = (backtest(learner(), own, start=200, universe=spells) for own in (SMALL, other))
    assert first.equity.equals(second.equity)


def test_inputs_do_not_depend_on_an_assets_price_or_volatility():
    wild = {name: own * 1e-6 for name, own in portfolio_of(noise(400, 4) * [0.1, 1, 5, 2]).items()}
    np.testing.assert_allclose(measured(["portfolio"], wild), measured(["portfolio"], SMALL), atol=1e-9)


def test_market_and_rank_are_the_mean_and_the_place_among_listed_assets():
    assets = SMALL | {"D": SMALL["D"][100:]}
    own, market, rank = np.moveaxis(measured(["move(5)", "market(move(5))", "rank(move(5))"], assets), -1, 0)
    logs = np.log(SMALL["A"].close)
    expected = np.tanh(logs.diff(5) / np.sqrt(5 * (logs.diff() ** 2).ewm(span=60, min_periods=20).mean()))
    np.testing.assert_allclose(own[:, 0], expected)
    assert market[[50, 300], 0] == pytest.approx([own[50, :3].mean(), own[300].mean()])
    assert rank[50, :3][own[50, :3].argsort()].tolist() == [-1, 0, 1]
    assert rank[300][own[300].argsort()] == pytest.approx([-1, -1 / 3, 1 / 3, 1])


def test_a_slower_indicator_shows_once_its_candle_has_closed():
    close = SMALL["A"].close
    expected = np.sign(close.resample("W").last().diff(2)).reindex(close.index, method="ffill")
    np.testing.assert_array_equal(measured(["direction(2)@1w"], SMALL)[:, 0, 0], expected)
    np.testing.assert_array_equal(
        features.measure(features.resolve(["direction(2)@1w"], {}), SMALL["A"])[:, 0], expected
    )


def test_one_asset_can_be_held_as_a_share_of_equity():
    weights = backtest(learner(volatility=0, short=True), SMALL["A"], start=200, fill="close").weights
    assert -1 - 1e-9 <= weights.min().min() < -0.2 < 0.2 < weights.max().max() <= 1 + 1e-9


def test_it_trains_without_tensorflow_and_a_resumed_run_ends_as_an_unbroken_one(monkeypatch):
    monkeypatch.setattr("tapewalk.strategies.rl.problems.tensorflow", None)
    advance = SharpeTrainer.advance

    def interrupted(self, reached):
        if len(reached.log):
            raise KeyboardInterrupt
        return advance(self, reached)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(SharpeTrainer, "advance", interrupted)
        backtest(learner(), SMALL, start=200)
    later = {name: pd.concat([own[:200], own[200:] * 2]) for name, own in SMALL.items()}
    resumed, unbroken, other = (
        backtest(policy, assets, start=200, check=False).strategy.artifacts()
        for policy, assets in ((learner(), SMALL), (learner(reuse=False), later), (learner().with_seed(1), SMALL))
    )
    assert resumed == unbroken != other


def test_a_saved_policy_trades_the_same_and_keeps_its_guards(tmp_path):
    path = tmp_path / "policy.npz"
    trained = backtest(learner(volatility=0.1, short=True, every="2d", save=path), SMALL, start=200)
    assert backtest(Policy(load=path), SMALL, start=200).equity.equals(trained.equity)
    with pytest.raises(PolicyError, match="allow_training_candles"):
        backtest(Policy(load=path), SMALL, start=100)
    with pytest.raises(PolicyError, match=r"2d.*1w.*allow_other_interval"):
        backtest(Policy(load=path), portfolio_of(noise(400, 2), "7D"), start=200)
    with pytest.raises(SettingError, match="leave out volatility"):
        Policy(load=path, volatility=0.3)


@pytest.mark.parametrize(
    ("parameters", "settings", "message"),
    [
        ({"max_units": 2}, {}, "max_units is for one asset"),
        ({"method": "exact", "short": True}, {}, "leave one out"),
        ({"train": {"dropout": 0.5}}, {}, "belongs to the exact or paper method"),
        ({"indicators": ["column(funding)"]}, {}, r"no numbers for column\(funding\)"),
        ({"indicators": ["rank(market(move(5)))"]}, {}, "no indicator"),
        ({"indicators": ["move(5)@4h"]}, {}, "4h is not slower"),
        ({"indicators": [lambda candles: candles.close[["A"]]]}, {}, "a column for each asset"),
        ({}, {"start": 40}, "too few candles"),
        ({}, {"start": 1}, "too few candles"),
        ({"volatility": 0}, {"multiplier": 10}, "set volatility above 0"),
    ],
)
def test_a_wrong_setting_is_named(parameters, settings, message):
    with pytest.raises((SettingError, PolicyError), match=message):
        backtest(Policy(**parameters), SMALL, **{"start": 200} | settings)


def test_an_indicator_across_assets_needs_a_portfolio():
    with pytest.raises(PolicyError, match="compares assets"):
        backtest(Policy(indicators=["rank(move(5))"]), SMALL["A"], start=300)


@pytest.mark.filterwarnings("ignore::tapewalk.TapewalkWarning")
def test_the_coins_example_runs_through_two_collapses():
    overrides = ["split=2022-01-01", "strategies.rl.seeds=[0]", "compiled=true"]
    spec = Spec(ROOT / "examples/coins.yaml", data=shared("data/collapses") / "*.csv.gz", overrides=overrides)
    assert list(spec.strategies) == ["hold", "trend", "rl"]
    result = spec.tester.run(spec.seeded("rl")[0])
    assert result.fill_count > 50
    assert result.returns.abs().max() < 0.2


@pytest.mark.parametrize("is_imported", [False, True])
def test_starting_tensorflow_reserves_no_gpu_memory(monkeypatch, is_imported):
    tf = mock.MagicMock()
    tf.config.list_physical_devices.return_value = ["gpu"]
    monkeypatch.setitem(sys.modules, "tensorflow", tf)
    if not is_imported:
        monkeypatch.setattr(tensorflow_setup, "sys", SimpleNamespace(modules={}, stderr=sys.stderr))
    tensorflow_setup.tensorflow.__wrapped__()
    hidden, grown = (
        mock.call.config.set_visible_devices([], "GPU"),
        mock.call.config.experimental.set_memory_growth("gpu", True),
    )
    assert tf.mock_calls.index(grown if is_imported else hidden) < tf.mock_calls.index(mock.call.constant(0))
    assert (hidden in tf.mock_calls) != is_imported


def test_a_saved_policy_keeps_its_tolerance(tmp_path):
    saved = backtest(learner(tolerance=0.05, save=tmp_path / "p.npz"), SMALL, start=300)
    loaded, eager = (backtest(Policy(load=tmp_path / "p.npz", tolerance=own), SMALL, start=300) for own in (None, 0))
    assert loaded.fills.equals(saved.fills) and len(eager.fills) > len(saved.fills)
