"""Real scheduler and worker processes on loopback, which cannot see the user's folder."""

import json
import shutil
import subprocess
import sys
import time

import pandas as pd
import pytest

from tapewalk import LookAheadError, SettingError, TapewalkWarning, sweep, walk_forward
from tapewalk.research.parallel.remote_backtests import run_on_cluster
from tapewalk.runner.backtest import Backtester
from tapewalk.specs.load_strategy import load_file

distributed = pytest.importorskip("distributed")

STRATEGY = """
import os
import sizing_helper
from tapewalk import Strategy

class Remote(Strategy):
    lag: int = 1
    marker: str = ""

    def fit(self, candles):
        self.process = os.getpid()
        if self.lag == 7 and self.marker and not os.path.exists(self.marker):
            open(self.marker, "w").close()
            os._exit(1)

    def prepare(self, candles):
        from late_helper import change
        self.change, self.units = change(candles.close, self.lag), sizing_helper.units(self.lag)

    def on_candle(self, market):
        market.target(self.units if self.change[-1] > 0 else 0)
"""
SIZING = "import functools\nBASE = 1\n@functools.cache\ndef units(lag):\n    return BASE / lag\n"
SETTINGS = {"compiled": False, "end": 200}


@pytest.fixture(scope="module")
def address(tmp_path_factory):
    folder, processes = tmp_path_factory.mktemp("cluster"), []
    file = folder / "scheduler.json"

    def start(*words):
        options = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
        command = [sys.executable, "-m", "dask", *words, *options, "--scheduler-file", str(file)]
        processes.append(subprocess.Popen(command, cwd=folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "--port", "0")
        for _ in range(2):
            start("worker", "--nthreads", "2", "--no-nanny")
        with distributed.Client(scheduler_file=str(file), timeout=120, set_as_default=False) as client:
            client.wait_for_workers(2, timeout=120)
        yield json.loads(file.read_text())["address"]
    finally:
        for process in processes:
            process.kill()
            process.wait()


@pytest.fixture(scope="module")
def remote(tmp_path_factory):
    folder, path = tmp_path_factory.mktemp("user"), list(sys.path)
    (folder / "remote.py").write_text(STRATEGY)
    (folder / "sizing_helper.py").write_text(SIZING)
    (folder / "late_helper.py").write_text("def change(close, lag):\n    return close.diff(lag)\n")
    yield load_file(folder / "remote.py").Remote
    sys.path[:] = path
    shutil.rmtree(folder)


def jobs_on(client):
    def held():
        from tapewalk.research.parallel import serialization

        return len(serialization._open_jobs) + len(serialization._unopened)

    return sum(client.run(held).values())


def test_a_sweep_gives_the_same_table_and_errors(address, remote, candles, monkeypatch):
    monkeypatch.setattr(sys.modules["sizing_helper"], "BASE", 3)  # not what its file says
    grid = {"lag": range(12), "fee": [0, 0.001]}
    with pytest.warns(TapewalkWarning, match=r"sizing_helper\.py, line 5: return BASE / lag"):
        there = sweep(remote, candles, grid, client=address, **SETTINGS)
    with pytest.warns(TapewalkWarning):
        here = sweep(remote, candles, grid, workers=1, **SETTINGS)
    pd.testing.assert_frame_equal(there, here, check_exact=True)
    sys.modules["sizing_helper"].units.cache_clear()
    assert there.verdict == here.verdict
    assert there.best_result.strategy.process != here.best_result.strategy.process


def test_compiled_trials_and_an_open_client(address, cross, candles):
    grid = {"fast": range(2, 30)}
    with distributed.Client(address, set_as_default=False) as client:
        table = sweep(cross, candles, grid, client=client, compiled=True)
        assert jobs_on(client) == 0
    pd.testing.assert_frame_equal(table, sweep(cross, candles, grid), check_exact=True)


def test_a_leak_is_an_error(address, remote, candles):
    with pytest.raises(LookAheadError, match="lag=-1"):
        sweep(remote, candles, {"lag": [1, -1]}, client=address, **SETTINGS)


def test_folds(address, remote, candles):
    there, here = (
        walk_forward(remote, candles, {"lag": [1, 2]}, client=where, **SETTINGS) for where in (address, None)
    )
    pd.testing.assert_series_equal(there.equity, here.equity)
    assert there.strategy.process != here.strategy.process


def test_whole_backtests(address, remote, candles):
    tester, strategies = Backtester(candles, **SETTINGS), {f"lag {lag}": remote(lag) for lag in (3, 1, 2)}
    results = run_on_cluster(tester, strategies, address)
    assert list(results) == list(strategies)
    for name, result in results.items():
        assert type(result.strategy) is remote
        pd.testing.assert_frame_equal(result.trades, tester.run(strategies[name]).trades)


def test_a_job_leaves_the_cluster_with_its_client(address, candles):
    from tapewalk.research.parallel.dask_pool import Cluster
    from tapewalk.research.parallel.remote_backtests import _Backtests

    with distributed.Client(address, set_as_default=False) as watcher:
        with distributed.Client(address, set_as_default=False) as client:
            pool = Cluster(_Backtests(Backtester(candles), []), [], client, print)
            assert jobs_on(watcher) == 2
        for _ in range(200):
            time.sleep(0.05 * bool(jobs_on(watcher)))
        assert jobs_on(watcher) == 0
        pool.cleanup.close()


def test_an_empty_address_starts_no_cluster(cross, candles):
    with pytest.raises(SettingError, match="an address such as"):
        sweep(cross, candles, {"fast": [2]}, client="")


def test_a_killed_worker_loses_nothing(address, remote, candles, tmp_path):
    """The last test, as it leaves one worker."""
    strategy, grid = remote(marker=str(tmp_path / "died")), {"lag": range(1, 20)}
    there = sweep(strategy, candles, grid, client=address, **SETTINGS)
    assert (tmp_path / "died").exists()
    pd.testing.assert_frame_equal(there, sweep(strategy, candles, grid, workers=1, **SETTINGS))
