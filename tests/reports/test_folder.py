import json
import os

import pandas as pd
import pytest

from tapewalk import SettingError
from tapewalk.reports import Section, check_folder, write_results

OURS = {"report.html", "stats.json", "equity.csv", "fills.csv", "trades.csv", ".tapewalk-manifest.json"}


def snapshot(folder):
    return {path.name: path.is_file() and path.read_bytes() for path in folder.iterdir()}


@pytest.fixture
def small(follow):
    return {"small": follow([1, 0], [100, 101, 103])}


def test_the_files_read_back_exactly(pair, tmp_path):
    assert write_results(tmp_path, pair, files={"spec.yaml": "é", "policy.npz": b"\0"}) == tmp_path / "report.html"
    assert set(snapshot(tmp_path)) == OURS | {"spec.yaml", "policy.npz"}
    stored = json.loads((tmp_path / "stats.json").read_text())
    assert (stored["version"], stored["strategies"]["fast"]["sharpe"]) == (1, pair["fast"].stats["sharpe"])
    equity = pd.read_csv(tmp_path / "equity.csv", index_col="time", engine="pyarrow")
    assert equity["slow"].to_dict() == pair["slow"].equity.to_dict()
    for kind, column in (("fills", "price"), ("trades", "pnl")):
        table = pd.read_csv(tmp_path / f"{kind}.csv", engine="pyarrow")
        assert table[column][table["strategy"] == "slow"].tolist() == getattr(pair["slow"], kind)[column].tolist()


def test_names_are_neither_paths_nor_formulas(small, tmp_path):
    names = ["../up", "=cmd()", "@x", "Case", "case", 'a,"b"', "time"]
    write_results(tmp_path / "out", dict.fromkeys(names, small["small"]))
    assert set(snapshot(tmp_path)) == {"out"} and set(snapshot(tmp_path / "out")) == OURS
    cells = ["../up", "'=cmd()", "'@x", "Case", "case", 'a,"b"']
    assert pd.read_csv(tmp_path / "out/equity.csv").columns.tolist() == ["time", *cells, "time (equity)"]
    assert pd.read_csv(tmp_path / "out/trades.csv")["strategy"].tolist() == [*cells, "time"]
    assert list(json.loads((tmp_path / "out/stats.json").read_text())["strategies"]) == names


def test_awkward_runs_are_written(awkward, tmp_path):
    write_results(tmp_path, awkward)
    assert pd.read_csv(tmp_path / "equity.csv").count().tolist() == [30, 4, 1, 30, 6]
    write_results(tmp_path, {"idle": awkward["no trades"]})
    assert pd.read_csv(tmp_path / "fills.csv").empty


def test_a_rerun_removes_our_stale_files_and_no_others(small, tmp_path):
    write_results(tmp_path, small, files={"stale.txt": "ours", "edited.txt": "ours"})
    for name in ("edited.txt", "notes.txt"):
        (tmp_path / name).write_text("theirs")
    write_results(tmp_path, {}, sections=[Section("Sweep")])
    assert set(snapshot(tmp_path)) == {"report.html", ".tapewalk-manifest.json", "edited.txt", "notes.txt"}


@pytest.mark.parametrize("after_a_run", [False, True])
def test_a_file_we_did_not_write_is_not_overwritten(small, tmp_path, after_a_run):
    if after_a_run:
        write_results(tmp_path, small)
    (tmp_path / "trades.csv").write_text("my own trades")
    before = snapshot(tmp_path)
    for attempt in (lambda: check_folder(tmp_path), lambda: write_results(tmp_path, small, title="new")):
        with pytest.raises(SettingError, match=r"holds trades\.csv"):
            attempt()
    assert snapshot(tmp_path) == before


def test_a_user_s_file_with_the_same_content_stays_theirs(small, tmp_path):
    (tmp_path / "spec.yaml").write_text("same")
    write_results(tmp_path, small, files={"spec.yaml": "same"})
    write_results(tmp_path, small)
    assert (tmp_path / "spec.yaml").read_text() == "same"


@pytest.mark.parametrize(("function", "calls", "error"), [("replace", 13, KeyboardInterrupt), ("fsync", 8, OSError)])
def test_a_failure_at_any_step_leaves_the_earlier_results(small, follow, tmp_path, monkeypatch, function, calls, error):
    write_results(tmp_path, small, files={"old.txt": "old"})
    before, real, other = snapshot(tmp_path), getattr(os, function), {"other": follow([2], [100, 90, 80])}
    for failing in range(calls):
        countdown = iter(range(failing, -99, -1))

        def faulty(*arguments, countdown=countdown):
            real(*arguments)
            if next(countdown) == 0:
                raise error

        monkeypatch.setattr(os, function, faulty)
        with pytest.raises((KeyboardInterrupt, SettingError)):
            write_results(tmp_path, other)
        assert snapshot(tmp_path) == before, failing


def test_a_rerun_mends_what_a_kill_left(small, follow, tmp_path, monkeypatch):
    write_results(tmp_path, small, files={"old.txt": "old"})
    real, countdown = os.replace, iter(range(9, -99, -1))

    def dying(source, target):
        if next(countdown) <= 0:  # and so nothing can be undone either
            raise SystemExit
        real(source, target)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(os, "replace", dying)
        write_results(tmp_path, {"other": follow([2], [100, 90, 80])})
    write_results(tmp_path, small)
    assert set(snapshot(tmp_path)) == OURS


@pytest.mark.parametrize("name", ["../spec.yaml", "Report.html", ".tapewalk-manifest.json", ""])
def test_extra_files_need_plain_names_of_their_own(small, tmp_path, name):
    with pytest.raises(SettingError, match="plain file name"):
        write_results(tmp_path, small, files={name: ""})


def test_a_file_is_no_folder(small, tmp_path):
    (tmp_path / "out").write_text("mine")
    for attempt in (check_folder, lambda path: write_results(path, small)):
        with pytest.raises(SettingError, match="is a file"):
            attempt(tmp_path / "out")
