"""What each earlier release stored still opens. A folder under `stored/` was written by the release that it names."""

import shutil
from pathlib import Path

import pandas as pd
import pytest

from tapewalk import backtest
from tapewalk.reports import write_results
from tapewalk.specs.provenance import changes_since_saved
from tapewalk.specs.spec import Spec
from tapewalk.strategies import Policy


@pytest.fixture(params=sorted(Path(__file__).with_name("stored").iterdir()), ids=lambda folder: folder.name)
def stored(request, tmp_path):
    return shutil.copytree(request.param, tmp_path / request.param.name)


def test_its_spec_and_its_policy_trade_as_they_did(stored):
    spec, fills = Spec(stored / "spec.yaml"), pd.read_csv(stored / "out/fills.csv", index_col="strategy")
    (notice,) = changes_since_saved(spec)  # other candles would raise
    assert f"tapewalk {stored.name}" in notice
    strategies = {"momentum": spec.strategies["momentum"], "rl": Policy(load=stored / "out/rl-policy.npz")}
    for name, strategy in strategies.items():
        result = backtest(strategy, spec.feed.frame, **spec.settings)
        for column in ("units", "price", "fee"):
            assert result.fills[column].tolist() == pytest.approx(fills.loc[name, column].tolist())


def test_its_output_folder_is_still_ours_to_replace(stored):
    spec = Spec(stored / "spec.yaml")
    write_results(stored / "out", {"again": spec.tester.run(spec.strategies["momentum"])})
    assert set(pd.read_csv(stored / "out/fills.csv")["strategy"]) == {"again"}
    assert not (stored / "out/rl-policy.npz").exists()
