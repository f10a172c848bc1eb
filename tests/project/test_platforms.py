"""What goes wrong on Windows alone. Nearly all of it is checked everywhere."""

import json
import os
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest

from tapewalk import SettingError, backtest
from tapewalk.common import files
from tapewalk.common.locks import locked
from tapewalk.data import synthetic_candles
from tapewalk.paper import PaperTrader
from tapewalk.paper import trader as trading
from tapewalk.reports import check_folder, write_results
from tapewalk.research.optimize.checkpoints import CheckpointStore
from tapewalk.strategies import Momentum

CANDLES = synthetic_candles(60, interval="1d", price=100, seed=1)
SPEC = {"data": "candles.csv", "strategies": {"own": {"use": "momentum", "period": 3, "units": 1}}}
on_windows = pytest.mark.skipif(sys.platform != "win32", reason="other systems rename open files")


def python(*arguments, cwd, **environment):
    command = [sys.executable, *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | environment, capture_output=True, check=False)


@pytest.fixture(scope="module")
def results():
    return {"own": backtest(Momentum(period=3, units=1), CANDLES, compiled=False)}


def test_a_glob_reaches_the_command_whole_and_the_results_are_written(tmp_path):
    folder = tmp_path / "Börse [日本] 1"
    folder.mkdir()
    CANDLES[:30].to_csv(folder / "btc-2024-01.csv")
    CANDLES[30:].to_csv(folder / "btc-2024-02.csv")
    (folder / "spec.yaml").write_text(json.dumps(SPEC | {"title": "日本"}), encoding="utf-8")
    command = "-m", "tapewalk", "run", "spec.yaml", "--data", "btc-*.csv", "--out", "out"
    done = python(*command, cwd=folder, PYTHONIOENCODING="cp1252")
    assert done.returncode == 0, done.stderr
    times = pd.read_csv(folder / "out/equity.csv").time
    assert (len(times), times[0], times[59]) == (60, "2024-01-01 00:00:00Z", "2024-02-29 00:00:00Z")
    again = python("-m", "tapewalk", "run", "out/spec.yaml", cwd=folder, PYTHONIOENCODING="cp1252")
    assert (again.returncode, again.stdout) == (0, done.stdout), again.stderr


@pytest.mark.parametrize("arguments", [["run"], ["download"], ["paper", "spec.yaml"]])
def test_a_missing_argument_is_named(arguments, tmp_path):
    done = python("-m", "tapewalk", *arguments, cwd=tmp_path)
    assert done.returncode == 2 and b"Missing" in done.stderr


def test_a_result_can_be_printed_in_any_encoding(results):
    text = f"{results['own']}\n{results['own'].stats}"
    assert text.isascii() and "-" * 20 in text


def test_the_workers_of_a_killed_sweep_end(tmp_path):
    source = """
import os, time
from tapewalk import Strategy, sweep
from tapewalk.data import synthetic_candles

class Waits(Strategy):
    size: int = 1

    def prepare(self, candles):
        if os.getpid() != PARENT:
            print("in a worker", flush=True)
            time.sleep(600)

    def on_candle(self, market):
        market.target(self.size)

PARENT = os.getpid()
sweep(Waits, synthetic_candles(50, price=100), {"size": range(1, 61)}, workers=2, compiled=False, check=False)
"""
    with subprocess.Popen([sys.executable, "-c", source], cwd=tmp_path, stderr=subprocess.PIPE) as parent:
        assert any(b"in a worker" in line for line in parent.stderr)
        parent.kill()
        parent.communicate(timeout=300)  # the pipe closes with the last process that has it


def test_a_folder_is_held_by_one_at_a_time_and_freed_by_a_kill(tmp_path):
    source = "import pathlib, time; from tapewalk.common.locks import locked\n"
    source += "with locked(pathlib.Path()): print(flush=True); time.sleep(600)"
    has_entered = threading.Event()

    def enter():
        with locked(tmp_path):
            has_entered.set()

    holder = subprocess.Popen([sys.executable, "-c", source], cwd=tmp_path, stdout=subprocess.PIPE)
    with holder, ThreadPoolExecutor() as pool:
        holder.stdout.readline()
        waiting = pool.submit(enter)
        was_early = has_entered.wait(0.5)
        holder.kill()
        waiting.result()
    assert has_entered.is_set() and not was_early


def test_a_void_checkpoint_is_deleted_so_that_the_next_is_kept(tmp_path):
    read, records = tmp_path / "levels.txt", np.zeros(1)
    for row, content in enumerate([b"old", b"new"]):
        read.write_bytes(content)
        CheckpointStore(tmp_path, "key").add("trials", np.array([row]), records, [str(read)])
    assert [rows.tolist() for rows, _ in CheckpointStore(tmp_path, "key").load("trials", records.dtype)] == [[1]]


def test_a_script_at_the_top_of_an_environment_is_the_user_s():
    assert not os.path.join(sys.prefix, "strategy.py").startswith(files.installed_folders())


@on_windows
def test_a_file_that_is_open_for_a_moment_is_waited_for(tmp_path, monkeypatch):
    files.write_whole(tmp_path / "page.html", b"old")
    with open(tmp_path / "page.html", "rb") as scanner:
        monkeypatch.setattr(files.time, "sleep", lambda _: scanner.close())
        files.write_whole(tmp_path / "page.html", b"new")
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == {"page.html": b"new"}


@on_windows
def test_a_table_that_is_open_is_named_before_the_run_and_nothing_changes(results, tmp_path):
    write_results(tmp_path, results)
    before = {path.name: path.read_bytes() for path in tmp_path.iterdir()}
    with open(tmp_path / "fills.csv", "rb"):
        for attempt in (lambda: check_folder(tmp_path), lambda: write_results(tmp_path, results, title="new")):
            with pytest.raises(SettingError, match=r"fills\.csv is open in another program"):
                attempt()
    assert {path.name: path.read_bytes() for path in tmp_path.iterdir()} == before


@on_windows
def test_paper_trading_goes_on_while_a_table_is_open(tmp_path, monkeypatch):
    (tmp_path / "spec.yaml").write_text(json.dumps(SPEC), encoding="utf-8")
    CANDLES[:50].to_csv(tmp_path / "candles.csv")
    decisions, notices = [], []
    monkeypatch.setattr(files, "_PAUSES", (0,))

    def sleep(seconds):
        if seconds and len(decisions) == 4:
            spreadsheet.close()
            raise KeyboardInterrupt
        if seconds:
            CANDLES[:53].to_csv(tmp_path / "candles.csv")

    listeners = {"on_decision": decisions.append, "notify": notices.append}
    with PaperTrader(tmp_path / "spec.yaml", tmp_path / "out", **listeners) as trader:
        trader.once()
        CANDLES[:51].to_csv(tmp_path / "candles.csv")
        monkeypatch.setattr(trading.time, "sleep", sleep)
        with open(tmp_path / "out/equity.csv", "rb") as spreadsheet, pytest.raises(KeyboardInterrupt):
            trader.follow()
    assert sum("equity.csv is open in another program" in notice for notice in notices) == 1
    assert len(pd.read_csv(tmp_path / "out/equity.csv")) == 4
