"""The journal as a file. A folder under `stored/` was written in the format whose number it has."""

import contextlib
import shutil
import sqlite3
from pathlib import Path

import pytest

from tapewalk import backtest, read_candles
from tapewalk.data import synthetic_candles
from tapewalk.paper import JournalError, PaperTrader
from tapewalk.paper.journal import VERSION
from tapewalk.specs.spec import Spec

CANDLES = synthetic_candles(400, price=100, seed=6)
STORED = Path(__file__).with_name("stored")


@pytest.fixture
def started(desk):
    desk.specify()
    desk.feed(CANDLES, [50])
    return desk


@pytest.mark.parametrize("version", range(1, VERSION + 1))
def test_a_stored_journal_goes_on(version, tmp_path):
    folder, new = shutil.copytree(STORED / str(version), tmp_path / "moved"), []
    with PaperTrader(folder / "spec.yaml", folder, on_decision=new.append, notify=pytest.fail) as trader:
        assert trader.step() == 5 and len(new) == 10
        decisions = trader.decisions()
    for name, strategy in Spec(folder / "spec.yaml").strategies.items():
        expected = backtest(strategy, read_candles(folder / "candles.csv"), start=99, fee=0.001)
        assert [own.equity for own in decisions if own.strategy == name] == pytest.approx(expected.equity.tolist())


def test_a_second_trader_is_refused_while_readers_are_not(started):
    with started.trader():
        with pytest.raises(JournalError, match="another process is using the journal"):
            started.trader()
        with contextlib.closing(sqlite3.connect(started.journal / "journal.sqlite")) as database:
            assert database.execute("SELECT strategy FROM decisions").fetchall() == [("own",)]


@pytest.mark.parametrize(
    ("change", "key"),
    [
        ({"broker": {"fee": 0.1}}, "broker"),
        ({"data": "other.csv"}, "data"),
        ({"strategy": {"use": "momentum", "period": 4, "units": 1}}, "strategies"),
    ],
)
def test_another_spec_is_refused_but_not_another_title(started, change, key):
    started.specify(**change)
    with pytest.raises(JournalError, match=f"another spec, which differs in `{key}`;"):
        started.trader()
    started.specify(title="Renamed")
    assert len(started.feed(CANDLES, [51]).times) == 2


def test_a_full_disk_is_one_message_and_loses_nothing(started):
    started.write(CANDLES.iloc[:90])
    with started.trader() as trader:
        trader._journal._execute("PRAGMA max_page_count = 1")  # SQLite then fails as it does on a full disk
        with pytest.raises(JournalError, match=r"disk is full\. What it holds is intact; free some space"):
            trader.step()
        assert len(started.decisions) < 41
        trader._journal._execute("PRAGMA max_page_count = 100000")
        trader.step()
    assert started.times == CANDLES.index[49:90].tolist()


@pytest.mark.parametrize(
    ("statement", "message"),
    [("PRAGMA user_version = 99", "a later Tapewalk"), ("PRAGMA application_id = 1", "not a Tapewalk journal")],
)
def test_a_file_of_another_format_is_refused(started, statement, message):
    with contextlib.closing(sqlite3.connect(started.journal / "journal.sqlite")) as database:
        database.execute(statement)
    with pytest.raises(JournalError, match=message):
        started.trader()


def test_a_damaged_file_or_a_file_for_a_folder_is_refused(started):
    (started.journal / "journal.sqlite").write_text("time,close\n" * 100)
    with pytest.raises(JournalError, match="is damaged"):
        started.trader()
    with pytest.raises(JournalError, match="cannot keep a journal in"):
        PaperTrader(started.spec, started.spec)
