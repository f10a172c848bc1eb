"""Rates and instruments' settings, from the tables that people have."""

import pandas as pd
import pytest

from tapewalk import SettingError, backtest, stress
from tapewalk.specs.provenance import resolved_spec
from tapewalk.specs.spec import Spec
from tapewalk.strategies import BuyAndHold
from tapewalk.testing import candle_table

FLAT = candle_table(100, 100, 100, 100)
ASSETS = {"A": FLAT, "B": FLAT}
FUNDING = "time,asset,rate\n" + "".join(
    f"2024-01-03 08:00,{name},{rate}\n" for name, rate in (("A", 0.01), ("B", 0.02), ("C", 0.5))
)
FX = "date,currency,usd\n" + "".join(
    f"2024-01-0{day},EUR,{euro}\n2024-01-0{day},JPY,0.01\n" for day, euro in enumerate([1, 1, 1, 1.5], 1)
)


@pytest.fixture
def spec_of(tmp_path):
    pd.concat(ASSETS, names=["asset", "time"]).to_csv(tmp_path / "prices.csv")

    def build(keys, rates):
        (tmp_path / "rates.csv").write_text(rates, encoding="utf-8")
        text = f"data: prices.csv\n{keys}\nstrategies: {{hold: {{use: buy_and_hold, units: 1}}}}"
        (tmp_path / "spec.yaml").write_text(text, encoding="utf-8")
        return Spec(tmp_path / "spec.yaml")

    return build


def run(spec):
    return spec.tester.run(spec.strategies["hold"])


def test_funding_may_be_a_long_table_that_lists_more_assets(spec_of, tmp_path):
    assert run(spec_of("broker: {funding: {path: rates.csv}}", FUNDING)).financing == pytest.approx(1 + 2)
    table = pd.read_csv(tmp_path / "rates.csv")
    for funding in (table, table.set_index(["time", "asset"]), table.pivot(index="time", columns="asset")["rate"]):
        assert backtest(BuyAndHold(units=1), ASSETS, funding=funding).financing == pytest.approx(1 + 2)


def test_exchange_rates_may_be_one_long_or_wide_table(spec_of, tmp_path):
    keys = "broker: {currency: {A: EUR, B: JPY}, fx: {path: rates.csv}}"
    assert run(spec_of(keys, FX)).stats["profit"] == pytest.approx(50)
    table = pd.read_csv(tmp_path / "rates.csv")
    result = backtest(BuyAndHold(units=1), ASSETS, currency={"A": "EUR", "B": "JPY"}, fx=table)
    assert result.stats["profit"] == pytest.approx(50)
    wide = table.pivot(index="date", columns="currency", values="usd").to_csv()
    assert run(spec_of(keys, wide)).stats["profit"] == pytest.approx(50)


def test_a_file_of_percentages_is_read_as_such_when_the_spec_says_so(spec_of):
    bills = "date,yield\n2024-01-01,3.6525\n2024-01-02,3.6525\n"
    spec = spec_of("broker: {cash_rate: {path: rates.csv, percent: true}}", bills)
    assert spec.settings["cash_rate"].tolist() == pytest.approx([0.036525] * 2)
    assert "cash rate from 3.65% to 3.65%" in " ".join(str(run(spec)).split())


def test_a_saved_spec_finds_its_risk_free_rates_from_another_folder(spec_of, tmp_path):
    spec = spec_of("risk_free: {path: rates.csv}", "date,rate\n2024-01-01,0.04\n2024-01-02,0.05\n")
    (tmp_path / "out").mkdir()
    (tmp_path / "out/spec.yaml").write_text(resolved_spec(spec), encoding="utf-8")
    assert Spec(tmp_path / "out/spec.yaml").settings["risk_free"].tolist() == [0.04, 0.05]


def test_a_table_of_instruments_may_list_more_than_the_run_has():
    fees = pd.Series({"A": 1.0, "B": 2.0, "C": 4.0})
    assert backtest(BuyAndHold(units=1), ASSETS, fee_per_unit=fees).stats["fees"] == 3
    table = stress(BuyAndHold(units=1), ASSETS, fee_per_unit=fees, shuffles=2, workers=1).table
    assert table.loc["doubled costs", "total_return"] == pytest.approx(-6 / 100_000)


@pytest.mark.parametrize("fees", [pd.Series({"A": 1.0, "b": 2.0, "C": 4.0}), {"A": 1.0, "B": 2.0, "C": 4.0}])
def test_a_misspelt_asset_is_still_refused(fees):
    with pytest.raises(SettingError, match="fee_per_unit names the unknown asset"):
        backtest(BuyAndHold(units=1), ASSETS, fee_per_unit=fees)
