"""The rest of a spec works forward as it does in a backtest."""

import numpy as np
import pandas as pd
import pytest

from tapewalk.data import resample, synthetic_candles
from tapewalk.specs.spec import Spec

MINUTES = synthetic_candles(70 * 4, interval="15m", price=100, seed=8).round(3)
CANDLES = resample(MINUTES, "1h")
TIMES = CANDLES.index
SWING = """
    def on_candle(self, market):
        for asset in market.assets:
            if market.index % 3 == 0 and asset.tradable:
                asset.cancel_all()
                asset.buy(2, stop_loss_pct=0.002, take_profit_pct=0.004)
                asset.buy(1, limit=asset.close[-1] * 0.2)
"""
AFTER_SPLIT = np.where(np.arange(70) >= 62, 0.5, 1.0)[:, None]
RAW = CANDLES.mul(AFTER_SPLIT).assign(dividend=0.1 * (TIMES[65] == TIMES), split=1.0 + (TIMES[62] == TIMES))
LONG = pd.concat([CANDLES.assign(symbol="A", sector="oil"), CANDLES.assign(symbol="B", sector="gas")]).sort_index()
CRASH = CANDLES.mul(np.where(np.arange(70) >= 62, 0.1, 1.0)[:, None])
CASES = {
    "fills at the close": (CANDLES, SWING, {}, {"fill": "close"}),
    "money": (CANDLES, SWING, {}, {"deposits": {str(TIMES[64]): 50}, "funding": {"path": "rates.csv"}}),
    "detail": (CANDLES, SWING, {"detail": "minutes.csv"}, {}),
    "extra columns": (CANDLES, SWING, {"extra": {"path": "rates.csv", "lag": "1h"}}, {}),
    "raw prices": (RAW, SWING, {"adjust": False}, {}),
    "a long table with text": (LONG, SWING, {"universe": "members.csv"}, {}),
    "ruin": (CRASH, "\n    def on_candle(self, market):\n        market.target_weight(3)", {}, {"leverage": 3}),
}


def test_a_split_in_a_file_that_is_adjusted_as_it_is_read_is_no_loss(desk):
    desk.specify({"use": "buy_and_hold", "units": 10})
    result = desk.feed(RAW.assign(dividend=0.0), [60, 62, 64, 70])
    assert result.equity.tolist()[1:] == pytest.approx(
        100_000 + 10 * (CANDLES.close[60:].to_numpy() - CANDLES.open.iloc[60])
    )


@pytest.mark.parametrize("case", CASES)
def test_it_goes_forward_as_in_a_backtest(desk, case):
    table, code, data, broker = CASES[case]
    desk.write(MINUTES, "minutes.csv")
    desk.write(pd.DataFrame({"rate": 0.001}, TIMES[::4]), "rates.csv")
    (desk.folder / "members.csv").write_text(f"ticker,start,end\nA,{TIMES[0]},\nB,{TIMES[0]},{TIMES[65]}\n")
    desk.specify(code=code, data={"path": "candles.csv", **data}, broker=broker, compiled=False)
    for last in (59, 61, 69):
        desk.write(table.loc[: TIMES[last]])
        with desk.trader() as trader:
            trader.step()
            result = trader.results["own"]
    spec = Spec(desk.spec, overrides=[f"split={TIMES[59].isoformat()}"])
    expected = spec.tester.run(spec.strategies["own"])
    pd.testing.assert_frame_equal(result.candles, expected.candles, check_freq=False, check_like=True)
    pd.testing.assert_frame_equal(result.fills, expected.fills)
    assert [decision.equity for decision in desk.decisions] == pytest.approx(expected.equity.tolist())
    assert expected.fill_count > 1 and desk.decisions[-1].ruined == (case == "ruin") and not desk.notices
