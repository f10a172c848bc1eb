from pathlib import Path

import numpy as np
import pytest
import yaml
from pydantic import ValidationError

from tapewalk import DataError
from tapewalk.data import synthetic_candles
from tapewalk.specs.data_section import DataSpec

CANDLES = synthetic_candles(96 * 4)
EXCHANGE = "{exchange: coinbaseexchange, symbol: BTC/USD, interval: 1h, from: 2014-12-01, to: 2017-06-14 12:00:00}"


def spec(text):
    return DataSpec.model_validate(yaml.safe_load(text))


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "stocks").mkdir()
    CANDLES.to_csv(tmp_path / "stocks/BRK.B.csv.gz")
    (CANDLES * 2).to_csv(tmp_path / "stocks/7203.csv")
    (tmp_path / "mood.csv").write_text("date,score,Close\n2024-01-01,1,5\n2024-01-02,2,6\n")
    return tmp_path


def test_a_file_with_an_interval_and_a_span(folder):
    candles = spec(r"{path: 'stocks\BRK.B.csv.gz', interval: 1d, from: 2024-01-02, to: 2024-01-03}").load(folder)
    assert candles["close"].tolist() == CANDLES["close"].iloc[[191, 287]].tolist()
    with pytest.raises(DataError, match="no candles between"):
        spec("{path: stocks/7203.csv, from: 2025}").load(folder)


@pytest.mark.parametrize(
    "assets", ["stocks/*", "[stocks/7203.csv, stocks/BRK.B.csv.gz]", "{7203: stocks/7*, BRK.B: {path: stocks/B*}}"]
)
def test_assets_inherit_the_options(folder, assets):
    frames = spec(f"{{interval: 1d, assets: {assets}}}").load(folder)
    assert {name: own["open"].iloc[1] / CANDLES["open"].iloc[96] for name, own in frames.items()} == {
        "7203": 2,
        "BRK.B": 1,
    }


@pytest.mark.parametrize(
    ("extra", "name"),
    [
        ("{path: mood.csv, lag: 1d, column: score}", "score"),
        ("[{path: mood.csv, lag: 24h, column: score, name: x}]", "x"),
        ("{mood: {path: mood.csv, lag: 1d}}", "mood_score"),
    ],
)
def test_extra_files(folder, extra, name):
    candles = spec(f"{{path: stocks/7203.csv, extra: {extra}}}").load(folder)
    np.testing.assert_array_equal(candles[name], np.repeat([np.nan, 1, 2, 2], 96))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("{}", "say where"),
        ("{path: a.csv, intervall: 1h}", "intervall"),
        ("{path: a.csv, interval: 15}", "not an interval"),
        ("{path: a.csv, timezone: Nowhere}", "not known"),
        ("{path: a.csv, from: 1/2/2024}", "write a date"),
        ("{path: a.csv, exchange: binance}", "either"),
        ("{path: a.csv, assets: '*.csv'}", "each asset"),
        ("{exchange: binance, symbol: BTC/USDT}", "needs `interval` and `from`"),
        ("{assets: {A: {symbol: BTC/USDT}}}", "asset A: say where"),
        ("{assets: {ON: on.csv}}", "in quotes"),
        ("{path: a.csv, extra: {path: b.csv}}", "lag"),
    ],
)
def test_mistakes(text, message):
    with pytest.raises(ValidationError, match=message):
        spec(text)


def test_another_file_replaces_the_source_and_keeps_the_options(folder, monkeypatch):
    monkeypatch.chdir(folder)
    assert len(spec(EXCHANGE).with_file("stocks/7203.csv").load(Path("elsewhere"))) == 96
    assert list(spec("{assets: {A: a.csv}}").with_file("stocks/*").load(Path("elsewhere"))) == ["7203", "BRK.B"]
    assert len(spec("{assets: {A: a.csv}, interval: 1d}").with_file(Path("stocks/7203.csv")).load(Path())) == 4


@pytest.mark.parametrize("options", [{}, {"exclude_unset": True}, {"exclude_none": True}, {"exclude_defaults": True}])
def test_a_saved_section_means_the_same_anywhere(folder, options):
    def saved(own):
        return spec(yaml.safe_dump(own.absolute(folder).model_dump(mode="json", **options)))

    assert saved(spec(EXCHANGE)) == spec(EXCHANGE)
    own = spec("{assets: {A: stocks/7203.csv}, interval: 1h, extra: {m: {path: mood.csv, lag: 0}}}")
    assert saved(own).load(Path("elsewhere"))["A"].equals(own.load(folder)["A"])
