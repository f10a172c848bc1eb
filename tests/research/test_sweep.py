import os
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest

from tapewalk import LookAheadError, SettingError, Strategy, StrategyError, TapewalkWarning, backtest, sweep
from tapewalk.data import synthetic_candles
from tapewalk.engine.compiler import hooks
from tapewalk.indicators import sma
from tapewalk.reports import MAIN_FIGURES
from tapewalk.research.optimize import trials
from tapewalk.research.optimize.study import Study
from tapewalk.research.optimize.sweep import Range
from tapewalk.strategies import BuyAndHold

GRID = {"fast": [3, 5, 8, 13], "slow": [20, 30, 50], "fee": [0, 0.001]}


def assert_rows_equal_backtests(table, run):
    for row in table.itertuples():
        result = run(row)
        expected = [result.stats[name] for name in MAIN_FIGURES]
        np.testing.assert_array_equal([getattr(row, name) for name in MAIN_FIGURES], expected)
        assert row.fills == len(result.fills)


@pytest.mark.parametrize(
    "settings",
    [
        {},
        {"start": 0.3, "end": "2024-01-18", "slippage": 1e-4, "risk_free": 0.03},
        {"returns": "per_unit", "fill": "close", "periods_per_year": 1000},
        {"deposits": {"amount": 100, "every": "week"}, "compiled": False, "end": 800},
    ],
)
def test_a_row_equals_the_single_backtest(cross, candles, settings):
    table = sweep(cross, candles, GRID, cash=500, **settings)
    assert isinstance(table, pd.DataFrame)
    assert list(table.columns) == [*GRID, *MAIN_FIGURES, "fills", "rejections", "error"]
    assert len(table) == 24
    assert_rows_equal_backtests(
        table, lambda row: backtest(cross(row.fast, row.slow), candles, cash=500, fee=row.fee, **settings)
    )
    assert table.best == table.loc[table.sharpe.idxmax(), list(GRID)].to_dict()
    assert table.best_result.stats["sharpe"] == table.sharpe.max()


def test_threads_and_processes_give_the_same_table(cross, candles):
    alone = sweep(cross, candles, GRID, workers=1)
    for pool in ("threads", "processes"):
        table = sweep(cross, candles, GRID, workers=2, pool=pool)
        pd.testing.assert_frame_equal(table, alone, check_exact=True)
        assert table.verdict == alone.verdict
        assert type(table.best_result.strategy) is cross


def test_a_portfolio(candles):
    assets = {"a": candles, "b": synthetic_candles(1500, seed=2, price=50)}
    table = sweep(BuyAndHold, assets, {"units": [1.0, 2.0]}, compiled=False)
    assert_rows_equal_backtests(table, lambda row: backtest(BuyAndHold(row.units), assets, compiled=False))


@pytest.mark.usefixtures("copy_on_write")
def test_one_compilation_and_shared_indicators(candles):
    seen = []

    class Above(Strategy):
        period: int = 5
        units: int = 1

        def prepare(self, candles):
            self.average = sma(candles.close, self.period)
            if len(candles) == 2000:
                seen.append(self.average.to_numpy())

        def on_candle(self, market):
            market.target(self.units if market.close[-1] > self.average[-1] else 0)

    sweep(Above, candles, {"period": [5, 9], "units": range(1, 9)}, workers=1)
    assert len(hooks._PROGRAMS[Above]) == 1
    assert len({values.ctypes.data for values in seen}) == 2


def test_an_instance_gives_the_fixed_parameters(cross, candles):
    model = cross(slow=33, units=2.0)
    model.warmup = 100

    def single(row):
        strategy = cross(row.fast, 33, 2.0)
        strategy.warmup = 100
        return backtest(strategy, candles)

    table = sweep(model, candles, {"fast": [3, 30, 40]}, where="fast < slow")
    assert list(table.fast) == [3, 30]
    assert_rows_equal_backtests(table, single)
    assert "fast" not in vars(model)


def test_a_constructor_runs_for_each_trial(cross, candles):
    class Doubled(cross):
        def __init__(self, period=5, size=1.0):
            self.period, self.fast, self.slow, self.units = period, period, 2 * period, size

    table = sweep(Doubled(7), candles, {"period": [4, 9]}, compiled=False)
    assert_rows_equal_backtests(table, lambda row: backtest(cross(row.period, 2 * row.period), candles))
    with pytest.raises(SettingError, match="cannot be made again"):  # it does not keep `size` under that name
        sweep(Doubled(7, 3.0), candles, {"period": [4, 9]})


def test_names_that_clash_and_keys_of_a_mapping(candles):
    class Sized(Strategy):
        volatility: float = 1.0
        leverage: float = 1.0
        sizes: dict = {"base": 1.0, "extra": 10.0}  # noqa: RUF012

        def on_candle(self, market):
            market.target(self.volatility * self.leverage * self.sizes["base"] + self.sizes["extra"])

    grid = {"volatility": [2.0], "leverage": [3.0], "broker.leverage": [5.0], "sizes.base": [7.0]}
    table = sweep(Sized, candles.iloc[:50], grid, compiled=False, where="broker.leverage > leverage")
    assert list(table.columns[:4]) == ["strategy.volatility", "leverage", "broker.leverage", "sizes.base"]
    assert table.best == {name: values[0] for name, values in grid.items()}
    assert table.best_result.position.iloc[-1] == 2 * 3 * 7 + 10
    assert table.best_result.broker.leverage == 5


def test_other_objectives_and_statistics(cross, candles):
    grid = {"fast": [3, 5, 8]}
    stats = [backtest(cross(fast), candles).stats for fast in grid["fast"]]
    table = sweep(cross, candles, grid, maximize="-trades", statistics=["win_rate"])
    assert list(table.win_rate) == [each["win_rate"] for each in stats]
    assert table.best_result.stats["trades"] == min(each["trades"] for each in stats) == table.top(1).trades.item()
    table = sweep(cross, candles, grid, maximize=lambda stats: stats["trades"] * 2)
    assert list(table.objective) == [2 * each["trades"] for each in stats]


@pytest.mark.parametrize(
    ("keywords", "message"),
    [
        ({"maximize": "sharp"}, "did you mean 'sharpe'"),
        ({"workers": 0}, "workers must be"),
        ({"samples": 0}, "samples must be"),
        ({"risk_free": 4}, "annual rate"),
        ({"fees": 0.1}, "no setting 'fees'"),
        ({"search": "optuna"}, "needs `samples`"),
    ],
)
def test_a_bad_setting_is_one_error(cross, candles, keywords, message):
    with pytest.raises(SettingError, match=message):
        sweep(cross, candles, {"fast": [3, 5]}, **keywords)


def test_a_trial_that_raises_is_a_row(cross, candles):
    with pytest.warns(TapewalkWarning, match="1 of 3 trials failed.*fast=0"):
        table = sweep(cross, candles, {"fast": [3, 0, 5]})
    assert list(table.error.isna()) == list(table.sharpe.notna()) == [True, False, True]
    assert "period must be" in table.error[1]
    assert table.verdict.trials == 2
    with pytest.warns(TapewalkWarning), pytest.raises(StrategyError, match="every trial failed"):
        _ = sweep(cross, candles, {"fast": [0]}).best


def test_a_ruined_trial_cannot_win(candles):
    prices = pd.Series([100.0] * 60 + [200, 400, 800, 1600, 400, 40], candles.index[:66])
    frame = pd.DataFrame(dict.fromkeys(["open", "high", "low", "close"], prices))
    with pytest.warns(TapewalkWarning, match="1 of 2 trials lost everything"):
        table = sweep(BuyAndHold, frame, {"units": [0.1, 20.0]}, cash=1000, leverage=2, maximize="volatility")
    assert table.volatility[1] > table.volatility[0]
    assert table.best == {"units": 0.1}


class Peeking(Strategy):
    shift: int = 0
    size: int = 1
    leaks_at: tuple = ()

    def prepare(self, candles):
        shift = -1 if (self.shift, self.size) == self.leaks_at else self.shift
        self.rising = (candles.close.diff() > 0).shift(shift).astype(float)

    def on_candle(self, market):
        market.target(self.size if self.rising[-1] > 0 else 0)


def test_a_leak_that_loses_is_an_error_of_the_whole_sweep(candles):
    with pytest.raises(LookAheadError, match=r"shift=-1.*self\.rising looks ahead"):
        sweep(Peeking, candles, {"shift": range(-1, 30), "size": range(-12, 0)})


def test_a_leak_in_one_trial_is_caught_as_the_winner(candles):
    grid = {"shift": range(1, 15), "size": range(1, 15)}
    with pytest.raises(LookAheadError, match="shift=7, size=9"):
        sweep(Peeking(leaks_at=(7, 9)), candles, grid)
    assert sweep(Peeking(leaks_at=(7, 9)), candles, grid, check=False).best == {"shift": 7, "size": 9}


def test_thorough_checks_every_trial(candles):
    with pytest.raises(LookAheadError, match="shift=2, size=-3"):
        sweep(Peeking(leaks_at=(2, -3)), candles[:200], {"shift": range(1, 4), "size": range(-9, 0)}, check="thorough")


def test_state_as_long_as_many_candles_is_no_leak(cross, candles):
    class Buffered(cross):
        def prepare(self, candles):
            super().prepare(candles)
            self.buffer = np.zeros(1500)

    assert sweep(Buffered, candles, {"fast": range(2, 18)}).error.isna().all()


def test_global_random_numbers_keep_a_strategy_out_of_threads(candles):
    class Noisy(Strategy):
        seed: int = 0

        def prepare(self, candles):
            np.random.seed(self.seed)
            self.noise = np.array([np.random.random() for _ in range(len(candles))])

        def on_candle(self, market):
            market.target(self.noise[-1])

    table = sweep(Noisy, candles, {"seed": range(80)}, workers=4, pool="threads", check=False)
    assert_rows_equal_backtests(table, lambda row: backtest(Noisy(row.seed), candles, check=False))


def test_a_sweep_leaves_the_global_random_numbers_alone(cross, candles):
    np.random.seed(5)
    sweep(cross, candles, {"fast": [3, 4]})
    assert np.random.random() == np.random.RandomState(5).random()


def test_an_unrepeatable_winner_is_reported(candles):
    class Fickle(Strategy):
        size: int = 1

        def on_candle(self, market):
            market.target(self.size * os.urandom(1)[0] / 256)

    with pytest.warns(TapewalkWarning, match="another result when it was run again"):
        sweep(Fickle, candles.iloc[:100], {"size": [1, 2]}, compiled=False)


@pytest.mark.usefixtures("copy_on_write")
def test_memory_does_not_follow_trials_times_candles(cross, monkeypatch):
    candles = synthetic_candles(20_000, price=100)

    def peak(count):
        tracemalloc.start()
        sweep(cross, candles, {"units": np.linspace(1, 2, count)}, workers=1)
        found = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        return found

    peak(2)
    in_groups = peak(420)
    monkeypatch.setattr(trials, "_LARGEST_GROUP", 1)  # how full a group gets follows the clock
    few = peak(20)
    assert peak(420) - few < 400 * 1000  # a trial's equity alone is 160,000 bytes
    assert in_groups - few < 16 * 600_000  # with its fills and indicators


class Fragile(Strategy):
    period: int = 5

    def prepare(self, candles):
        self.average = sma(candles.close, self.period)

    def on_candle(self, market):
        if market.index == 100 + self.period:
            print(self.period)
            market.buy(1 if self.period % 4 else -1)
        if market.index % self.period == 0:
            market.target(1 if market.close[-1] > self.average[-1] else -1)


def test_trials_that_are_played_together_give_what_each_gives_alone(candles, capsys):
    study = Study(Fragile, candles, {"period": range(2, 22)}, {"check": False}, print)
    points, window = [{"period": period} for period in range(2, 22)], trials.Window(0, 0, 0, len(candles))
    backtest(Fragile(), candles, compiled=True)
    capsys.readouterr()
    runner = study.runner
    runner.suits_threads, runner._group_size, found = True, 20, {}
    batch = runner.measure(points, window, False)
    assert sorted(map(int, capsys.readouterr().out.split())) == [*range(2, 22)]
    for place, point in enumerate(points):
        if point["period"] % 4:
            found[place] = backtest(Fragile(**point), candles).stats["total_return"]
        else:
            assert "units must be finite and not negative" in batch.errors[place]
    assert len(batch.errors) == 5
    assert batch.records["figures"][[*found], 0].tolist() == [*found.values()]


def test_the_verdict_goes_wherever_the_table_is_shown(cross, candles):
    table = sweep(cross, candles, GRID)
    for shown in (str(table), table._repr_html_(), repr(table.sort_values("sharpe").head(3))):
        assert table.verdict.headline in shown
        assert "Deflated Sharpe ratio" in shown
        assert "Probability of backtest overfitting" in shown
    assert pickle.loads(pickle.dumps(table)).verdict == table.verdict
    assert "Deflated" not in repr(pd.concat([table, sweep(cross, candles, {"fast": [2]})]))


def test_the_report_keeps_a_parameters_text_as_text(cross, candles, tmp_path):
    class Named(cross):
        name: str = ""

    table = sweep(Named, candles, {"name": ["<img src=x>", "b"], "fast": [3, 5], "slow": [20, 30]})
    page = table.report(tmp_path / "sweep.html").read_text("utf-8")
    assert page.count('"type":"heatmap"') == 3
    assert "In sample against out of sample" in page
    assert "<img src=x>" not in page + table._repr_html_()


def test_the_progress_bar(cross, candles, capsys):
    sweep(cross, candles, GRID, progress=True)
    out, err = capsys.readouterr()
    assert "24/24" in err
    assert not out


def test_optuna_closes_in_on_the_best(cross, candles):
    pytest.importorskip("optuna")
    grid = {"units": Range(0.0, 100.0), "fast": range(1, 10**6), "slow": [20]}

    def search(workers):
        return sweep(
            cross,
            candles.iloc[:100],
            grid,
            search="optuna",
            samples=64,
            where="units > 10",
            maximize=lambda stats: -abs(stats["average_leverage"] * 1000 - 70),
            workers=workers,
            pool="threads",
        )

    table = search(1)
    assert len(table) == 64
    assert (table.units > 10).all()
    # Leverage x 1000 is about the units. Of random draws, the median would be 22 away from 70.
    assert (table.units[32:] - 70).abs().median() < 12
    pd.testing.assert_frame_equal(search(3), table)
    assert len(sweep(cross, candles, {"fast": [2, 3, 4]}, search="optuna", samples=20)) == 3
