import csv
import json

import pytest
import typer
from typer.testing import CliRunner

from tapewalk import SpecError, StrategyError, backtest
from tapewalk.cli import sweep as commands
from tapewalk.strategies import Momentum

from support import ROOT

app = typer.Typer()
app.command()(commands.sweep)
app.command()(commands.walk_forward)

SPEC = """\
data: candles.csv
broker: {cash: 1000}
strategies:
  hold: {use: buy_and_hold, units: 1}
  trend: {use: momentum, units: 2}
sweep:
  grid:
    period: {from: 10, to: 30, step: 10}
walk_forward: {train: 10d, test: 4d}
"""


@pytest.fixture
def run(tmp_path, candles, monkeypatch):
    monkeypatch.chdir(tmp_path)
    candles.to_csv("candles.csv")
    (tmp_path / "spec.yaml").write_text(SPEC)
    return lambda *words: CliRunner().invoke(app, words, catch_exceptions=False)


def test_sweep_as_json(run, candles):
    values = json.loads(run("sweep", "spec.yaml", "--json", "--set", "sweep.grid.fee=[0, 0.001]").stdout)
    expected = [
        backtest(Momentum(period, 2), candles, cash=1000, fee=fee).stats["sharpe"]
        for period in (10, 20, 30)
        for fee in (0, 0.001)
    ]
    assert [row["sharpe"] for row in values["trials"]] == pytest.approx(expected)
    assert values["best"].items() <= values["trials"][expected.index(max(expected))].items()
    assert values["strategies"]["trend (winner)"]["sharpe"] == pytest.approx(max(expected))
    assert 0 <= values["verdict"]["pbo"] <= 1


def test_the_saved_spec_repeats_the_sweep(run, tmp_path):
    first = run("sweep", "spec.yaml", "--out", "out").stdout
    assert "Deflated Sharpe ratio" in first
    assert "How far to trust the winner" in (tmp_path / "out/report.html").read_text("utf-8")
    trials = csv.DictReader((tmp_path / "out/trials.csv").read_text().splitlines())
    assert [row["period"] for row in trials] == ["10", "20", "30"]
    assert run("sweep", "out/spec.yaml").stdout == first


def test_walk_forward_compares_all_strategies_on_the_test_windows(run, tmp_path, candles):
    values = json.loads(run("walk-forward", "spec.yaml", "--json", "--out", "out").stdout)
    gain = candles.close.iloc[-1] - candles.open.iloc[961]
    assert values["strategies"]["hold"]["total_return"] == pytest.approx(gain / 1000)
    assert [fold["test_start"][:10] for fold in values["folds"]["trend"]] == ["2024-01-11", "2024-01-15", "2024-01-19"]
    assert len((tmp_path / "out/folds.csv").read_text().splitlines()) == 7


@pytest.mark.parametrize("command", ["sweep", "walk-forward"])
def test_the_example(run, command):
    assert "period" in run(command, str(ROOT / "examples/sweep.yaml"), "--data", "candles.csv").stdout


def test_text_stays_text_and_prints_stay_out_of_json(run, tmp_path):
    (tmp_path / "mine.py").write_text(
        "from tapewalk.strategies import Momentum\n"
        "class Mine(Momentum):\n    name: str = ''\n    def fit(self, candles):\n        print('fitting')\n"
    )
    words = ["--set", "strategies.trend.use=mine.py:Mine", "--set", "sweep.grid.name=['=1+1', '[bold]x']"]
    assert "[bold]x" in run("sweep", "spec.yaml", "--workers", "1", *words).stdout
    assert json.loads(run("sweep", "spec.yaml", "--workers", "1", "--json", "--out", "out", *words).stdout)
    assert "'=1+1" in (tmp_path / "out/trials.csv").read_text()


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("sweep.grid.period={from: 1, to: 5e9}", "sweep.grid: the grid has 5,000,000,000 combinations"),
        ("sweep.grid.period=[10, ten]", "sweep.grid.period: expected a whole number"),
        ("sweep.grid.period={from: 1, to: 3, step: 0.5}", "expected a whole number"),
        ("sweep.grid.period={from: 9, to: 1}", "lower end"),
        ("sweep.grid.period={from: 1, too: 9}", "did you mean 'to'"),
        ("sweep.grid.fee=[2]", "fee must be"),
        ("sweep.grid={units: [1, 2]}", "which `strategy`"),
        ("sweep.where=perod > 1", "sweep.where: .*did you mean 'period'"),
        ("sweep.strategy=trent", "did you mean 'trend'"),
        ("sweep=", "'sweep' is missing"),
    ],
)
def test_a_mistake_is_named_before_the_candles_are_read(run, override, message):
    with pytest.raises(SpecError, match=message):
        run("sweep", "spec.yaml", "--set", override, "--data", "absent.csv")


def test_aliases_that_expand_without_bound_are_refused(run, tmp_path):
    levels = "".join(f"    a{n + 1}: &a{n + 1} [{', '.join([f'*a{n}'] * 10)}]\n" for n in range(12))
    (tmp_path / "spec.yaml").write_text(SPEC.replace("  grid:\n", f"  grid:\n    a0: &a0 [1]\n{levels}"))
    with pytest.raises(SpecError, match=r"expand to [\d,]+ values"):
        run("sweep", "spec.yaml")


def test_if_every_trial_fails_so_does_the_command(run):
    with pytest.raises(StrategyError, match="every trial failed"):
        run("sweep", "spec.yaml", "--set", "sweep.grid.period=[0, -1]")
