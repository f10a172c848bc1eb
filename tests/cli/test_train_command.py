import json
import subprocess
import sys
import time

import pytest

from tapewalk.cli.run import run
from tapewalk.cli.train import train
from tapewalk.errors import PolicyError, SettingError, SpecError
from tapewalk.specs.spec import Spec
from tapewalk.strategies.rl import storage

from support import BITFINEX, ROOT, call, shared

SPEC = """
data: {path: btc.csv}
split: 2024-02-11 16:00
broker: {cash: 10000000}
strategies:
  hold: {use: buy_and_hold}
  rl: {use: policy, train: {episodes: 4096, episode_length: 24, batch: 64, rate: 0.01}}
"""

pytestmark = pytest.mark.usefixtures("cache")


@pytest.fixture
def spec(tmp_path, planted):
    planted.to_csv(tmp_path / "btc.csv")
    (tmp_path / "spec.yaml").write_text(SPEC)
    return tmp_path / "spec.yaml"


def test_run_reuses_what_train_made_and_reports_seeds_by_their_median(spec, tmp_path):
    seeds = ("--set", "strategies.rl.seeds=[0, 1, 2]")
    trained = call(train, spec, "--out", tmp_path / "policies", *seeds)
    assert trained.stderr.count("Training on 4,096 episodes") == 3
    assert "rl-seed2: paper method, candles from 2024-01-01 to 2024-02-11" in trained.stdout
    assert storage.read_policy(tmp_path / "policies/rl-seed2.npz").training["settings"]["seed"] == 2

    ran = call(run, spec, "--json", *seeds)
    assert (ran.stderr.count("Reusing"), ran.stderr.count("Training")) == (3, 0)
    figures = json.loads(ran.stdout)["strategies"]
    assert figures["rl"]["sharpe"] == sorted(figures[f"rl (seed {seed})"]["sharpe"] for seed in range(3))[1]
    assert "Training" in call(train, spec, "--fresh").stderr


def test_a_spec_can_name_own_indicators_from_a_file(spec, tmp_path):
    (tmp_path / "mine.py").write_text("def last_return(candles):\n    return candles.close.pct_change()\n")
    own = ("--set", "strategies.rl.indicator_file=mine.py", "--set", "strategies.rl.indicators=[last_return]")
    call(train, spec, "--out", tmp_path, *own)
    assert storage.read_policy(tmp_path / "rl.npz").indicators == ("last_return",)


def test_mistakes_are_named_before_any_training(spec, tmp_path, cache):
    (tmp_path / "rl.npz").write_text("precious")
    with pytest.raises(PolicyError, match="kept"):
        call(train, spec, "--out", tmp_path)
    with pytest.raises(SpecError, match="episodes"):
        call(train, spec, "--set", "strategies.rl.train.episods=5")
    with pytest.raises(SettingError, match="no policy to train"):
        call(train, spec, "--set", "strategies.rl={use: momentum}")
    assert not cache.exists()


def test_a_killed_run_resumes_to_the_same_policy(spec, tmp_path, cache):
    longer = ["--set", "strategies.rl.train.episodes=150000"]
    script = """
import typer
from tapewalk.cli.train import train
from tapewalk.strategies.rl import training_cache
training_cache.CHECKPOINT_SECONDS = 0
typer.run(train)
"""
    with subprocess.Popen([sys.executable, "-c", script, spec, *longer], stderr=subprocess.DEVNULL) as child:
        while child.poll() is None and not list(cache.glob("[!.]*.checkpoint")):
            time.sleep(0.005)
        child.kill()
    assert "Resuming" in call(train, spec, "--out", tmp_path / "resumed", *longer).stderr
    call(train, spec, "--out", tmp_path / "unbroken", "--fresh", *longer)
    assert (tmp_path / "resumed/rl.npz").read_bytes() == (tmp_path / "unbroken/rl.npz").read_bytes()


@pytest.mark.parametrize(
    ("name", "method", "fill"), [("paper", "paper", "close"), ("after-fees", "exact", "next_open")]
)
def test_the_examples_train_on_real_candles_before_their_split(name, method, fill):
    overrides = ["strategies.rl.train.episodes=256"]
    spec = Spec(ROOT / f"examples/{name}.yaml", data=shared(BITFINEX), overrides=overrides)
    result = spec.tester.run(spec.strategies["rl"], check=False)
    trained = result.strategy.trained
    assert (trained.training["settings"]["method"], result.broker.fill, result.basis) == (method, fill, "per_unit")
    assert (str(trained.last), str(result.times[0])) == ("2016-09-24 23:45:00+00:00", "2016-09-25 00:00:00+00:00")
