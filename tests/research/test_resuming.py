"""Killed and interrupted sweeps, and killed workers."""

import functools
import importlib
import json
import os
import re
import sys

import numpy as np
import pandas as pd
import pytest

from tapewalk import TapewalkWarning, sweep, walk_forward
from tapewalk.research.parallel.code_hash import digest_of

SOURCE = """
import os
import re
from pathlib import Path
from tapewalk import Strategy

SCALE = 1

class Logged(Strategy):
    size: int = 1

    def prepare(self, candles):
        import lazy_helper
        if str(self.size) == os.environ.get("STOP_AT") and len(candles) > 70:
            raise KeyboardInterrupt
        with open("calls.log", "a") as log:
            print(self.size, file=log)
        # Only one trial shows a change, so that no spot check could notice it.
        odd = self.size == 5
        self.units = self.size * (SCALE * lazy_helper.factor() * int(Path("factor.txt").read_text()) if odd else 1)

    def on_candle(self, market):
        market.target(self.units if market.index % (self.size + 1) == 0 else 0)
"""


@pytest.fixture
def project(tmp_path, monkeypatch, candles):
    """Runs a sweep of 30 trials from files, imported afresh; returns the table and the trials that ran."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    (tmp_path / "logged.py").write_text(SOURCE)
    (tmp_path / "lazy_helper.py").write_text("def factor():\n    return 1\n")
    (tmp_path / "factor.txt").write_text("1")

    def run(stop_at="", scale=1, frame=candles.iloc[:100], method=sweep, **settings):
        for name in ("logged", "lazy_helper"):
            sys.modules.pop(name, None)
        module = importlib.import_module("logged")
        module.SCALE = scale
        monkeypatch.setenv("STOP_AT", str(stop_at))
        (tmp_path / "calls.log").write_text("")
        settings = {"resume": tmp_path / "kept", "workers": 1, "compiled": False, "check": False} | settings
        table = method(module.Logged, frame, {"size": range(1, 31)}, **settings)
        return table, [*map(int, (tmp_path / "calls.log").read_text().split())]

    yield run
    for name in ("logged", "lazy_helper"):
        sys.modules.pop(name, None)


def interrupt(project, **settings):
    with pytest.raises(KeyboardInterrupt):
        project(stop_at=28, **settings)


def test_an_interrupted_sweep_goes_on(project, tmp_path):
    expected, _ = project()
    interrupt(project)
    with pytest.warns(TapewalkWarning, match="Resuming"):
        table, calls = project()
    pd.testing.assert_frame_equal(table, expected)
    assert table.verdict == expected.verdict
    assert 5 not in calls
    assert len(calls) < 10
    assert not list((tmp_path / "kept").iterdir())


def test_an_interrupted_walk_forward_test_goes_on(project):
    expected, every = project(method=walk_forward)
    interrupt(project, method=walk_forward)
    with pytest.warns(TapewalkWarning, match="Resuming"):
        result, calls = project(method=walk_forward)
    pd.testing.assert_frame_equal(result.folds, expected.folds)
    assert len(calls) < len(every) - 90  # three folds had finished


@pytest.mark.parametrize("change", ["class", "helper", "file", "global", "candles", "setting"])
def test_trials_of_other_code_or_data_are_never_mixed_in(project, tmp_path, candles, change):
    interrupt(project)
    edits = {"class": ("logged.py", "(SCALE *", "(2 *"), "helper": ("lazy_helper.py", "1", "2")}
    if edit := (edits | {"file": ("factor.txt", "1", "2")}).get(change):
        (tmp_path / edit[0]).write_text((tmp_path / edit[0]).read_text().replace(*edit[1:]))
    frame = candles.iloc[:100].copy()
    frame.iloc[50, frame.columns.get_loc("volume")] += change == "candles"
    _, calls = project(scale=2 if change == "global" else 1, frame=frame, interest=0.1 * (change == "setting") or 0)
    assert set(calls) == set(range(1, 31))


def test_a_dependence_that_no_hash_sees_is_caught_by_running_a_trial_again(project, tmp_path, monkeypatch):
    (tmp_path / "logged.py").write_text(SOURCE.replace("else 1)", "else int(os.environ['FACTOR']))"))
    monkeypatch.setenv("FACTOR", "1")
    interrupt(project)
    monkeypatch.setenv("FACTOR", "2")
    with pytest.warns(TapewalkWarning, match="Starting afresh"):
        assert set(project()[1]) == set(range(1, 31))


def test_a_damaged_journal_loses_only_its_damaged_lines(project, tmp_path):
    expected, _ = project()
    interrupt(project)
    (journal,) = (tmp_path / "kept").iterdir()
    journal.write_bytes(journal.read_bytes().replace(b'"rows": [', b'"rows": [1', 1)[:-20])
    with pytest.warns(TapewalkWarning, match="Resuming"):
        pd.testing.assert_frame_equal(project()[0], expected)


def test_a_folder_that_cannot_be_written_does_not_stop_the_sweep(project, tmp_path):
    with pytest.warns(TapewalkWarning, match="cannot be kept for resuming"):
        assert len(project(resume=tmp_path / "factor.txt" / "kept")[0]) == 30


def made(source, **names):
    exec(source, names)
    return digest_of(names["f"])


@pytest.mark.parametrize(
    "source",
    [
        "f = lambda: N",
        "g = lambda: N\nf = lambda: [g() for _ in 'a']",
        "def f(n=N): pass",
        "f = (lambda n: lambda: n)(N)",
        "class f:\n    limit = N\n    def method(self): pass",
        "class f:\n    @property\n    def value(self): return N",
        "class B:\n    def method(self): return N\nclass f(B):\n    def other(self): pass",
        "g = functools.cache(lambda: N)\nf = lambda: g",
        "import numba\ng = numba.njit(lambda: N)\nf = lambda: g",
        "f = functools.partial(max, N)",
        "f = {'a': [np.full(3, N)], 'b': {N, 'x'}}",
        "f = pd.DataFrame({'a': ['x', 'y']}, pd.date_range('2020', periods=2, freq=f'{N}h', tz='UTC'))",
        "f = np.random.default_rng(N)",
    ],
)
def test_the_hash_follows_whatever_code_refers_to(source):
    one, same, other = (made(source, N=value, functools=functools, np=np, pd=pd) for value in (1, 1, 2))
    assert one == same != other


def test_a_killed_script_resumes_and_its_workers_need_no_guard(script, tmp_path):
    source = """
        import json, os, time
        from tapewalk import Strategy, sweep
        from tapewalk.data import synthetic_candles

        NAMES = {"a", "b", "c"}
        os.environ["PARENT"] = str(os.getpid())

        def workers_seen():
            return {name.split("-")[1] for name in os.listdir("calls")} - {os.environ["PARENT"]}

        class Plain(Strategy):
            size: int = 1

            def prepare(self, candles):
                os.mkdir(f"calls/{self.size}-{os.getpid()}-{len(NAMES)}-{os.urandom(8).hex()}")
                if self.size == 38 and os.environ["KILL"] == "yes":
                    os._exit(9)
                # The worker that starts first waits for the other, or it might do all the work.
                deadline = time.monotonic() + 120
                while len(workers_seen()) == 1 and time.monotonic() < deadline:
                    time.sleep(0.05)

            def on_candle(self, market):
                market.target(self.size * (market.index % 2))

        workers = 1 if os.environ["KILL"] == "yes" else 2
        candles, settings = synthetic_candles(100, price=100), dict(compiled=False, check=False, resume="kept")
        table = sweep(Plain, candles, {"size": range(1, 61)}, workers=workers, **settings)
        print(json.dumps([list(table.fills), os.getpid()]))
    """
    (tmp_path / "calls").mkdir()
    assert script(source, KILL="yes", PYTHONHASHSEED="1").returncode == 9
    (tmp_path / "calls").rename(tmp_path / "earlier")
    (tmp_path / "calls").mkdir()
    done = script(source, KILL="no", PYTHONHASHSEED="2")
    fills, parent = json.loads(done.stdout)
    assert fills == [98] * 60
    kept = int(re.search(r"Resuming an interrupted run: (\d+) trials", done.stderr)[1])
    lost = len([*(tmp_path / "earlier").iterdir()]) - kept
    assert 0 < lost <= (60 - kept) // 2  # one batch, whose size follows the clock, but is at most half of what waits
    calls = [[*map(int, path.name.split("-")[:2])] for path in (tmp_path / "calls").iterdir()]
    assert len(calls) == 60 - kept + 2  # one kept trial is verified, and the winner runs again
    assert len({pid for _, pid in calls} - {parent}) == 2


def test_a_killed_worker_loses_nothing_and_a_deadly_trial_is_a_row(cross, candles, tmp_path):
    class Mortal(cross):
        def prepare(self, candles):
            if self.fast == 3 and not (tmp_path / "died").exists():
                (tmp_path / "died").touch()
                os._exit(1)
            if self.fast == 4:
                os._exit(1)
            super().prepare(candles)

    settings = {"compiled": False, "check": False, "end": 100}
    with pytest.warns(TapewalkWarning, match="1 of 3 trials failed.*worker died"):
        table = sweep(Mortal, candles, {"fast": [2, 3, 4]}, pool="processes", workers=1, **settings)
    assert list(table.sharpe[:2]) == list(sweep(cross, candles, {"fast": [2, 3]}, **settings).sharpe)
