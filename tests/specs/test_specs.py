"""Reading specs: as people type them, and with one clear message for each mistake."""

import dataclasses
import textwrap

import pandas as pd
import pytest

from tapewalk import SpecError, StrategyError
from tapewalk.specs.provenance import changes_since_saved, resolved_spec
from tapewalk.specs.spec import Spec
from tapewalk.testing import candle_table

from support import PANDAS_RULES

SPEC = """\
version: 1
data: {path: btc.csv}
split: 0.2
broker:
  cash: 1000
  fee: 0.001
strategies:
  hold: {use: buy_and_hold, units: 2}
  mine:
    use: mine.py:Mine
    size: 3
"""
MINE = """\
from tapewalk import Strategy

class Mine(Strategy):
    size: int = 1
    label: str = "010"
    band: tuple[float, float] = (0, 1)
    seed: int = 0

    def on_candle(self, market):
        market.target(self.size + self.seed)
"""


@pytest.fixture
def write(tmp_path):
    candle_table(100, 100, 100, 110, 120).to_csv(tmp_path / "btc.csv", index_label="time")
    (tmp_path / "mine.py").write_text(MINE)

    def write(text=SPEC, encoding="utf-8"):
        (tmp_path / "spec.yaml").write_bytes(text.encode(encoding))
        return tmp_path / "spec.yaml"

    return write


def final_equity(spec, name="mine"):
    return spec.tester.run(spec.strategies[name]).equity.iloc[-1]


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        (SPEC, "utf-8"),
        (SPEC.replace("\n", "\r\n"), "utf-8-sig"),
        (SPEC, "utf-16"),
        (SPEC.replace("0.001", "1e-3").replace("1000", "1_000").replace("size: 3", "size: 03"), "utf-8"),
        (SPEC.replace("{path: btc.csv}", "btc.csv").replace("0.2", "2024-01-02"), "utf-8"),
        (
            SPEC.replace("units: 2}", "units: 2}\n  base: &base {use: mine.py:Mine}").replace(
                "use: mine.py:Mine\n", "<<: *base\n"
            ),
            "utf-8",
        ),
    ],
)
def test_a_spec_runs_however_it_is_typed(write, text, encoding):
    assert final_equity(Spec(write(text, encoding))) == pytest.approx(1000 + 3 * 20 - 0.3)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("fee:", "fees:", r"line 6: broker.fees: unknown key; did you mean 'fee'\?"),
        ("broker:", "brokr:", r"line 4: brokr: unknown key; did you mean 'broker'"),
        ("{path:", "{pth:", r"line 2: data.pth: unknown key; did you mean 'path'"),
        ("0.001", "0.1%", r"line 6: broker.fee: expected a number, not '0.1%'; write a plain number"),
        ("0.001", "2", r"line 6: broker.fee: fee must be .*0.001 is 0.1%"),
        ("1000", "-5", r"line 5: broker.cash: cash must be an amount above 0"),
        ("fee: 0.001", "fill: clse", r"line 6: broker.fill: .*did you mean 'close'"),
        ("fee: 0.001", "cash: 5", r"line 6: broker.cash: this key is given twice"),
        ("fee: 0.001", "deposits: {amount: 5, evry: month}", r"line 6: broker.deposits.evry: .*did you mean 'every'"),
        ("buy_and_hold", "buy_and_hld", r"line 8: strategies.hold.use: .*did you mean 'buy_and_hold'"),
        ("size: 3", "sise: 3", r"line 11: strategies.mine.sise: .*did you mean 'size'"),
        ("size: 3", "size: 3.5", r"line 11: strategies.mine.size: expected a whole number, not 3.5"),
        ("size: 3", "size: yes", r"line 11: strategies.mine.size: expected a whole number, not 'yes'"),
        (":Mine", ":Mien", r"line 10: strategies.mine.use: .*did you mean 'Mine'"),
        ("mine.py", "gone.py", r"line 10: strategies.mine.use: cannot load gone.py"),
        ("{use: buy_and_hold, units: 2}", "{units: 2}", r"line 8: strategies.hold: the key 'use' is missing"),
        (
            "buy_and_hold, units: 2",
            "policy, train: {episode: 5}",
            r"line 8: strategies.hold.train.episode: .*'episodes'",
        ),
        ("units: 2", "seeds: [1, 2]", r"line 8: strategies.hold.seeds: this strategy has no `seed`"),
        ("version: 1", "version: 2", r"line 1: version: .*upgrade"),
        ("  cash", "\tcash", r"line 5: not valid YAML.*spaces, not tabs"),
        ("0.2", "2030-01-01", r"line 3: split: it leaves no candle to trade"),
        ("0.2", "70", r"line 3: split: expected a date .* or a share"),
        ("0.2", "01/02/2024", r"line 3: split: .*year first"),
        ("size: 3", "size: !!python/object:os.system x", r"line 11: .*is not supported"),
    ],
)
def test_a_mistake_is_named_with_its_line(write, old, new, message):
    with pytest.raises(SpecError, match=rf"spec.yaml, {message}"):
        Spec(write(SPEC.replace(old, new))).tester  # noqa: B018


def test_aliases_that_expand_without_bound_are_refused_with_the_count(write):
    bomb = "a0: &a0 [1, 1, 1, 1, 1, 1, 1, 1, 1]\n" + "".join(
        f"a{n}: &a{n} [{f'*a{n - 1}, ' * 9}]\n" for n in range(1, 12)
    )
    with pytest.raises(SpecError, match=r"expand to [\d,]{14,} values"):
        Spec(write(bomb))
    with pytest.raises(SpecError, match="without end"):
        Spec(write("a: &a [*a]"))


def test_overrides_change_keys_and_are_blamed_for_their_own_mistakes(write):
    assert final_equity(Spec(write(), overrides=["broker.fee=0", "strategies.mine.size=1"])) == 1020
    with pytest.raises(SpecError, match=r"--set broker.fe=0: broker.fe: unknown key; did you mean 'fee'"):
        Spec(write(), overrides=["broker.fe=0"])


def test_an_error_in_a_users_file_names_its_line(write, tmp_path):
    (tmp_path / "mine.py").write_text("x = 1\nimport not_installed\n")
    with pytest.raises(StrategyError, match=r"(?s)not_installed.*mine.py, line 2"):
        Spec(write())


def test_every_broker_setting_is_reachable(write, tmp_path):
    from tapewalk.engine.broker import Broker
    from tapewalk.specs.broker_section import BrokerSpec

    assert {name: field.default for name, field in BrokerSpec.model_fields.items()} == dataclasses.asdict(Broker())
    pd.Series([0.01], pd.to_datetime(["2024-01-04"]), name="rate").to_csv(tmp_path / "funding.csv", index_label="time")
    text = """\
        data: {assets: {ON: btc.csv}}
        broker: {cash: 1000, funding: {ON: {path: funding.csv}}, deposits: {2024-01-03: 50}, multiplier: {ON: 2}}
        strategies: {mine: {use: mine.py:Mine, band: [1, 2]}}
    """
    spec = Spec(write(textwrap.dedent(text)))
    assert (final_equity(spec), spec.strategies["mine"].band) == (pytest.approx(1000 + 50 + 2 * 20 - 2.2), (1, 2))


def test_a_resolved_spec_repeats_from_anywhere_and_notices_changes(write, tmp_path):
    original = Spec(write(), overrides=["strategies.mine.size=2"])
    saved = tmp_path / "elsewhere" / "spec.yaml"
    saved.parent.mkdir()
    saved.write_text(resolved_spec(original))
    again = Spec(saved)
    assert (final_equity(again), again.strategies["mine"].label) == (final_equity(original), "010")
    assert changes_since_saved(again) == []
    (tmp_path / "mine.py").write_text(MINE + "\n# edited\n")
    assert changes_since_saved(Spec(saved)) == ["The code of mine has changed since this spec was saved."]
    candle_table(1, 2, 3, 4, 5).to_csv(tmp_path / "btc.csv", index_label="time")
    with pytest.raises(SpecError, match="the candles have changed"):
        changes_since_saved(Spec(saved))


def test_a_resolved_spec_notices_a_change_in_a_module_or_a_file_that_a_strategy_uses(write, tmp_path):
    (tmp_path / "sizes.py").write_text("def size():\n    return 1\n")
    (tmp_path / "levels.txt").write_text("1")
    (tmp_path / "uses.py").write_text(
        "from pathlib import Path\nfrom sizes import size\nfrom tapewalk import Strategy\n"
        "class Uses(Strategy):\n    levels: Path\n    def on_candle(self, market):\n        market.target(size())\n"
    )
    overrides = ["strategies={uses: {use: 'uses.py:Uses', levels: levels.txt}}"]
    (tmp_path / "saved.yaml").write_text(resolved_spec(Spec(write(SPEC), overrides=overrides)))
    assert changes_since_saved(Spec(tmp_path / "saved.yaml")) == []
    for name in ("sizes.py", "levels.txt"):
        with (tmp_path / name).open("a") as file:
            file.write("\n2")
        assert name in changes_since_saved(Spec(tmp_path / "saved.yaml"))[-1]


def test_an_override_may_be_a_date_format_and_a_setting_must_fit_the_assets(write):
    assert Spec(write(SPEC), overrides=["data.date_format=%d/%m/%Y"]).source.date_format == "%d/%m/%Y"
    with pytest.raises(SpecError, match=r"line 4: broker: lot names the unknown asset 'AAPL'"):
        final_equity(Spec(write(SPEC), overrides=["broker.lot={AAPL: 1}"]))


@pytest.mark.parametrize(("zone", "delay"), [("America/New_York", 1), ("Asia/Tokyo", 10), ("UTC", 1)])
def test_other_files_without_a_zone_never_run_ahead_of_the_candles(write, tmp_path, zone, delay):
    candles = candle_table(*(100 + row % 7 for row in range(30)), interval="1h").tz_localize(None)
    candles.to_csv(tmp_path / "btc.csv", index_label="time")
    pd.Series(range(30), candles.index, name="row").to_csv(tmp_path / "rows.csv", index_label="time")
    (tmp_path / "paid.csv").write_text("date,amount\n2024-01-01,5\n2024-01-02,7\n")
    changes = [f"data.timezone={zone}", "data.extra={path: rows.csv, lag: 1h}", "split=0", "benchmark.path=btc.csv"]
    spec = Spec(write(), overrides=[*changes, "broker.deposits.path=paid.csv"])
    assert spec.feed.frame["row"].iloc[-1] == 29 - delay
    result = spec.tester.run(spec.strategies["hold"])
    assert result.deposits.to_dict() == {result.times[0]: 5, result.times[24]: 7}
    assert result.stats.benchmark.values.tolist() == candles.close.tolist()


def test_currencies_rates_and_detail_come_from_files(tmp_path):
    fine = candle_table(100, 100, "100/106/100/104", "104/104/94/101", interval="12h")
    fine.to_csv(tmp_path / "fine.csv", index_label="time")
    fine.resample("1D").agg(PANDAS_RULES).to_csv(tmp_path / "days.csv", index_label="time")
    (tmp_path / "eur.csv").write_text("time,rate\n2024-01-01,2\n2024-01-02,3\n")
    (tmp_path / "bills.csv").write_text("time,rate\n2024-01-01,0.36525\n2024-01-02,0\n")
    (tmp_path / "spec.yaml").write_text(
        "data: {path: days.csv, detail: {path: fine.csv}}\n"
        "broker: {cash: 1000, currency: EUR, fx: {EUR: {path: eur.csv}}, cash_rate: {path: bills.csv}}\n"
        "risk_free: {path: bills.csv}\n"
        "strategies: {mine: {use: buy_and_hold, units: 1}}\n"
    )
    spec = Spec(tmp_path / "spec.yaml")
    assert final_equity(spec) == pytest.approx(1000 + 1 - 2 * 100 + 3 * 101)
    assert list(spec.feed.extras.details) == ["asset"]
