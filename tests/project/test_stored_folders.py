"""An output folder of 0.2.0, whole but for its page: its spec repeats the run, and its files keep their shape."""

import json
import shutil
from pathlib import Path

import pandas as pd
import pytest

from tapewalk.cli.run import run
from tapewalk.cli.sweep import sweep

from support import call

WRITTEN_IN = "/tmp/stored/portfolio"  # the folder that the saved spec names


@pytest.fixture
def folder(tmp_path):
    own = shutil.copytree(Path(__file__).parent / "stored/0.2.0/portfolio", tmp_path / "portfolio")
    saved = (own / "out/spec.yaml").read_text(encoding="utf-8")
    (own / "saved.yaml").write_text(saved.replace(WRITTEN_IN, own.as_posix()), encoding="utf-8")
    return own


def contents(out):
    tables = {name: pd.read_csv(out / f"{name}.csv") for name in ("equity", "fills", "trades")}
    return tables, json.loads((out / "stats.json").read_text(encoding="utf-8"))


def test_its_spec_repeats_every_table_and_the_new_files_take_the_place_of_the_old(folder):
    tables, stats = contents(folder / "out")
    answer = call(run, folder / "saved.yaml", "--out", folder / "out")
    assert answer.exit_code == 0
    assert "has changed" not in answer.output
    new_tables, new_stats = contents(folder / "out")
    for name, table in tables.items():
        pd.testing.assert_frame_equal(new_tables[name].iloc[:, : table.shape[1]], table, check_dtype=False)
    assert new_stats.keys() >= stats.keys()
    for name, figures in stats["strategies"].items():
        assert new_stats["strategies"][name].keys() >= figures.keys()
        for figure in ("total_return", "sharpe", "max_drawdown", "trades", "costs"):
            assert new_stats["strategies"][name][figure] == pytest.approx(figures[figure])


def test_its_sweep_section_still_runs(folder):
    stored = contents(folder / "out")[1]["strategies"]["guarded"]
    call(sweep, folder / "saved.yaml", "--out", folder / "sweep", "--workers", 1)
    trials = pd.read_csv(folder / "sweep/trials.csv", index_col="period")
    assert trials.index.tolist() == [5, 10, 15]
    assert trials.loc[5, "total_return"] == pytest.approx(stored["total_return"])
