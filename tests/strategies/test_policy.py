import json
import subprocess
import sys

import numpy as np
import pytest

from tapewalk import backtest
from tapewalk.errors import LookAheadError, PolicyError, SettingError
from tapewalk.strategies.rl import features, storage, training_cache
from tapewalk.strategies.rl.policy import Policy
from tapewalk.strategies.rl.rewards import Ladder, RewardCosts, payoffs
from tapewalk.strategies.rl.settings import Training
from tapewalk.strategies.rl.training import Trainer

from support import last_return

RUN = {"start": 4000, "cash": 1e7}
LONGER = {"episodes": 64 * 150}  # three rounds


def fitted(strategy, candles, **settings):
    return backtest(strategy, candles, **RUN | {"check": False} | settings).strategy


@pytest.fixture
def rounds(monkeypatch):
    """The updates done before each round of training, so far."""
    done, advance = [], Trainer.advance
    monkeypatch.setattr(Trainer, "advance", lambda self, state: done.append(len(state.log)) or advance(self, state))
    return done


@pytest.fixture
def saved(policy, planted, tmp_path):
    path = tmp_path / "policy.npz"
    return path, backtest(policy(save=path), planted, **RUN)


def test_it_runs_compiled_and_moves_a_step_at_a_time(policy, planted):
    ladder = policy(min_units=-0.5, max_units=0.5, step=0.25)
    result = backtest(ladder, planted, compiled=True, **RUN)
    assert set(result.position) == {-0.5, -0.25, 0, 0.25, 0.5}
    assert set(result.fills.units) == {-0.25, 0.25}
    assert result.equity.equals(backtest(ladder, planted, compiled=False, **RUN).equity)


@pytest.mark.parametrize(
    ("costs", "method"),
    [({}, "paper"), ({"fee": 0.001}, "exact"), ({"slippage": 0.001}, "exact"), ({"fee_per_order": 1}, "exact")],
)
def test_the_exact_method_is_the_default_with_costs(policy, planted, costs, method):
    assert fitted(policy(None), planted, **costs).trained.training["settings"]["method"] == method


def test_a_fee_makes_the_exact_method_trade_less(policy, planted):
    free, dear = (backtest(policy("exact"), planted, fee=fee, **RUN) for fee in (0, 0.005))
    assert dear.fill_count < free.fill_count / 2


def test_a_cost_factor_trains_as_dearer_costs_would(policy, planted):
    factor = fitted(policy("exact", {"cost_factor": 2}), planted, fee=0.001)
    assert factor.artifacts() == fitted(policy("exact", reuse=False), planted, fee=0.002).artifacts()


def test_mirroring_adds_the_market_upside_down(gapped):
    trend, ladder = features.resolve(["trend(2)"], {}), Ladder(0, 1, 1)

    def problem(candles):
        pay = payoffs(candles, RewardCosts({"fee": 0.001}), 1)
        return features.measure(trend, candles)[700:-1].astype("f4"), pay.rows(700)

    (inputs, pay), (turned_inputs, turned_pay) = problem(gapped), problem(features.upside_down(gapped))
    trainer = Trainer([inputs, turned_inputs], pay, np.zeros(len(inputs), bool), ladder, Training("exact", mirror=True))
    assert np.corrcoef(inputs.ravel(), turned_inputs.ravel())[0, 1] < -0.999
    assert set(np.diff(trainer.starts)) == {1, 96}  # no episode runs from one market into the other
    for ours, expected in zip(trainer.data[1:4], turned_pay, strict=True):
        assert np.median(abs(ours[len(inputs) :] * trainer.unit - expected)) < 0.05 * expected.std()


def test_the_curves_show_the_reward_rising(policy, planted):
    curves = fitted(policy(train=LONGER), planted).curves
    assert list(curves) == ["loss", "reward"]
    assert (curves["reward"].index.name, curves["reward"].index[-1]) == ("episodes", 9600)
    assert curves["reward"].iloc[-1] > curves["reward"].iloc[0]


def test_validation_keeps_the_best_round_and_does_not_train_on_its_slice(policy, planted):
    def train(candles, episodes=9600):
        return fitted(policy(train={"episodes": episodes, "validation": 0.25}), candles)

    whole = train(planted)
    best = whole.curves["validation Sharpe, a candle"].idxmax()
    np.testing.assert_array_equal(whole.trained.network.hidden, train(planted, int(best)).trained.network.hidden)
    changed = planted.copy()
    changed.iloc[3300:] *= 2
    assert train(changed).curves["loss"].equals(whole.curves["loss"])


def test_a_policy_is_reused_when_nothing_has_changed_and_only_then(policy, planted, rounds):
    def trains(strategy, candles=planted, **settings):
        rounds.clear()
        fitted(strategy, candles, **settings)
        return bool(rounds)

    changed = planted.copy()
    changed.iloc[10, changed.columns.get_loc("volume")] += 1
    assert trains(policy())
    assert not trains(policy())
    assert not trains(policy(), planted[:5000], cash=2e7)
    assert trains(policy(reuse=False))
    assert trains(policy(), changed)
    assert trains(policy(), planted.shift(freq="1D"))
    assert trains(policy(), fill="close")
    assert trains(policy(), fee=0.001)
    assert trains(policy(train={"seed": 1}))
    assert trains(policy(train={"episodes": 1024}))


def test_a_change_in_what_an_indicator_reads_retrains(policy, planted, rounds):
    sign = 1

    def signed(candles):
        return sign * last_return(candles)

    first = backtest(policy(indicators=[signed]), planted, **RUN)
    sign = -1
    second = backtest(policy(indicators=[signed]), planted, **RUN)
    assert len(rounds) == 2
    assert min(first.equity.iloc[-1], second.equity.iloc[-1]) > 1e7


def test_damage_in_the_cache_costs_only_time(policy, planted, cache):
    first = fitted(policy(), planted).artifacts()
    (path,) = cache.iterdir()
    path.write_bytes(b"")
    path.with_suffix(".checkpoint").write_bytes(b"PK")
    assert fitted(policy(), planted).artifacts() == first


@pytest.mark.parametrize(
    "stop", [KeyboardInterrupt, SystemExit]
)  # the second saves nothing on its way out, like a kill
@pytest.mark.parametrize(("method", "train"), [("paper", {"validation": 0.25}), ("exact", {"members": 2})])
def test_a_resumed_run_ends_as_an_unbroken_one(policy, planted, monkeypatch, cache, rounds, stop, method, train):
    strategy, advance = policy(method, LONGER | train), Trainer.advance

    def interrupted(self, progress):
        if len(progress.log) == 128:
            raise stop
        return advance(self, progress)

    with monkeypatch.context() as patch, pytest.raises(stop):
        patch.setattr(training_cache, "CHECKPOINT_SECONDS", 0 if stop is SystemExit else 1e9)
        patch.setattr(Trainer, "advance", interrupted)
        fitted(strategy, planted)
    resumed = fitted(strategy, planted).artifacts()
    assert rounds == [0, 64, 128]
    assert [path.suffix for path in cache.iterdir()] == [".npz"]
    assert resumed == fitted(policy(method, LONGER | train, reuse=False), planted).artifacts()


def test_a_diverging_run_is_stopped(policy, planted, cache):
    with pytest.raises(PolicyError, match=r"diverged.*train.rate"):
        fitted(policy(train={"rate": 1e6}), planted)
    assert not cache.exists()


def test_a_saved_policy_replays_without_tensorflow(saved, planted, tmp_path):
    path, result = saved
    planted.to_pickle(tmp_path / "candles")
    script = """
import sys
sys.modules["tensorflow"] = None
import pandas, tapewalk
from tapewalk.errors import MissingExtraError
from tapewalk.strategies import Policy
candles = pandas.read_pickle("candles")
result = tapewalk.backtest(Policy(load="policy.npz"), candles, start=4000, cash=1e7, compiled=False)
print(float(result.equity.iloc[-1]), *result.strategy.curves)
try:
    tapewalk.backtest(Policy(), candles, start=4000)
except MissingExtraError as error:
    print(error.extra)
"""
    child = subprocess.run([sys.executable, "-c", script], cwd=path.parent, capture_output=True, text=True, check=True)
    assert child.stdout.split() == [str(result.equity.iloc[-1]), "loss", "reward", "rl"]


def test_a_file_of_format_1_opens(tmp_path, planted):
    header = {
        **{"format": "tapewalk policy", "version": 1, "indicators": ["price_gap(12)"], "code": {}},
        **{"holdings": {"lowest": 0, "highest": 1, "step": 1}, "interval_seconds": 900, "training": {}, "curves": {}},
        "span": ["2020-01-01T00:00:00+00:00", "2021-01-01T00:00:00+00:00"],
    }
    # One unit passes the indicator on when it is positive, and buys; otherwise the bias sells.
    hidden, output = [[[1, 0, 0, 0]]], [[[0, 1e-6], [0, 0], [1, 0]]]
    np.savez(
        tmp_path / "old", header=np.bytes_(json.dumps(header)), scales=[[0.0], [1.0]], hidden=hidden, output=output
    )
    result = backtest(Policy(load=tmp_path / "old.npz"), planted, fill="close")
    gap = planted.close / planted.close.rolling(12).mean()
    assert (result.position == (gap > gap.rolling(96).mean())).all()


def test_training_candles_and_other_intervals_are_refused_unless_asked_for(saved, planted):
    path, hourly = saved[0], planted[::4].shift(freq="100D")
    with pytest.raises(PolicyError, match="allow_training_candles"):
        backtest(Policy(load=path), planted, start=3999)
    with pytest.raises(PolicyError, match=r"15m.*1h.*allow_other_interval"):
        backtest(Policy(load=path), hourly)
    assert backtest(Policy(load=path, allow_training_candles=True), planted, cash=1e7).fill_count
    assert backtest(Policy(load=path, allow_other_interval=True), hourly, cash=1e7).fill_count


def test_a_damaged_or_newer_file_is_named(saved):
    path = saved[0]
    content, arrays = path.read_bytes(), storage.unpack(path)
    flipped = bytearray(content)
    flipped[content.index(arrays["hidden"].tobytes()) + 5] ^= 1
    cut_network = storage.pack(arrays | {"output": arrays["output"][..., 1:]})
    for damaged in (b"", b"text", content[:-30], flipped, cut_network, storage.pack({"other": [1]})):
        path.write_bytes(damaged)
        with pytest.raises(PolicyError, match="damaged"):
            storage.read_policy(path)
    path.write_bytes(storage.pack({"header": np.bytes_('{"format": "tapewalk policy", "version": 3}')}))
    with pytest.raises(PolicyError, match=r"format 3.*upgrade"):
        storage.read_policy(path)


def test_saving_never_overwrites_another_kind_of_file(policy, planted, tmp_path, rounds):
    path = tmp_path / "btc.csv"
    path.write_text("precious")
    with pytest.raises(PolicyError, match="kept"):
        fitted(policy(save=path), planted)
    assert (path.read_text(), rounds) == ("precious", [])


def test_each_seed_saves_its_own_file(policy, tmp_path):
    original = policy(save=tmp_path / "rl.npz")
    twin = original.with_seed(3)
    assert (twin.train["seed"], twin.save.name) == (3, "rl-seed3.npz")
    assert "seed" not in original.train


def test_a_loaded_policy_needs_the_same_own_indicator(policy, planted, tmp_path):
    path, source = tmp_path / "own.npz", tmp_path / "mine.py"
    trained = backtest(policy(indicators=[last_return], save=path), planted, **RUN)
    with pytest.raises(PolicyError, match="needs your indicator last_return"):
        backtest(Policy(load=path), planted, **RUN)
    source.write_text("def last_return(candles):  # laid out anew\n  return candles.close.pct_change( )\n")
    assert backtest(Policy(load=path, indicator_file=source), planted, **RUN).equity.equals(trained.equity)
    source.write_text("def last_return(candles):\n    return candles.close.pct_change(2)\n")
    with pytest.raises(PolicyError, match="has changed"):
        backtest(Policy(load=path, indicator_file=source), planted, **RUN)


def test_an_own_indicator_that_looks_ahead_is_caught(policy, planted):
    with pytest.raises(LookAheadError):
        backtest(policy(indicators=[lambda candles: last_return(candles).shift(-1)]), planted, **RUN)


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"train": {"episode": 5}}, "did you mean 'episodes'"),
        ({"train": {"episodes": 0}}, "train.episodes must be a whole number from 1"),
        ({"train": {"seed": 1.5}}, "train.seed"),
        ({"train": {"rate": float("nan")}}, "train.rate"),
        ({"train": {"dropout": 0.2}}, "0 or 0.5"),
        ({"train": 1000}, "must be a dict"),
        ({"method": "ppo"}, "'paper' or 'exact'"),
        ({"indicators": "paper"}, "must be a list"),
        ({"step": 3}, "whole number of steps"),
        ({"max_units": 0}, "whole number of steps"),
        ({"load": "a.npz", "train": {"seed": 1}}, "leave out train"),
    ],
)
def test_a_wrong_setting_is_named(parameters, message):
    with pytest.raises(SettingError, match=message):
        Policy(**parameters)


def test_settings_that_cannot_work_together_are_refused(policy, planted):
    with pytest.raises(SettingError, match="belongs to the exact method"):
        fitted(policy(train={"entropy": 0.1}), planted)
    with pytest.raises(SettingError, match="upside down"):
        fitted(policy("exact", {"mirror": True}, indicators=[last_return]), planted)
    with pytest.raises(PolicyError, match="whole lots of 2"):
        fitted(policy(), planted, lot=2)
