"""Files that grow, lag, are rewritten or go away."""

import os

import pandas as pd
import pytest

from tapewalk import DataError, backtest
from tapewalk.data import resample, synthetic_candles
from tapewalk.paper import trader as trading
from tapewalk.strategies import Momentum

CANDLES = synthetic_candles(1200, interval="1h", price=100, seed=4).round(3)
PRICES = ["open", "high", "low", "close"]


def date_file(path, time):
    os.utime(path, (time.timestamp(), time.timestamp()))


def test_a_half_written_line_waits_and_a_grown_file_gives_the_same_candles(desk):
    text, path = CANDLES.to_csv(index_label="time", lineterminator="\n"), desk.folder / "candles.csv"
    ends = [place + 1 for place, letter in enumerate(text) if letter == "\n"]
    desk.specify()
    with desk.trader() as trader:
        for end in (ends[1100] + 9, ends[1101] - 3, ends[1101], ends[1104] - 1):
            path.write_text(text[:end], newline="")
            assert trader.step() == {ends[1101] - 3: 0, ends[1104] - 1: 2}.get(end, 1)
        pd.testing.assert_frame_equal(trader.results["own"].candles, CANDLES.iloc[1099:1103], check_freq=False)
        path.write_text(text[: ends[1105]].replace(f",{CANDLES.volume.iloc[5]}\n", ",7\n", 1), newline="")
        trader.step()
    assert desk.notices == [f"The source has revised the candle of {CANDLES.index[5]}; the journal's is kept."]


def test_a_row_that_was_written_before_its_close_waits_for_the_next_writing(desk):
    desk.specify()
    with desk.trader() as trader:
        desk.write(CANDLES.iloc[:50])
        for minutes, decided in ((59, [48]), (60, [48, 49])):
            date_file(desk.folder / "candles.csv", CANDLES.index[49] + pd.Timedelta(minutes=minutes))
            trader.step()
            assert desk.times == CANDLES.index[decided].tolist()


def test_a_daily_candle_closes_with_its_calendars_session(desk):
    candles = CANDLES.iloc[:20].set_axis(pd.bdate_range(end="2024-03-28", periods=20))
    desk.specify(data={"path": "candles.csv", "calendar": "XNYS"})
    desk.write(candles)
    with desk.trader() as trader:
        for written, day in (("15:59", 27), ("16:01", 28)):
            date_file(desk.folder / "candles.csv", pd.Timestamp(f"2024-03-28 {written}", tz="America/New_York"))
            trader.step()
            assert desk.times[-1].day == day


def test_a_candle_made_of_shorter_ones_waits_for_the_last_of_them(desk):
    desk.specify(data={"path": "candles.csv", "interval": "4h"})
    result = desk.feed(CANDLES, [42, 43, 44, 47])
    pd.testing.assert_frame_equal(result.candles, resample(CANDLES, "4h").iloc[9:11], check_freq=False)


def test_a_revised_or_belated_candle_is_logged_once_and_the_journals_is_kept(desk):
    desk.specify()
    seen = CANDLES.iloc[:55].drop(CANDLES.index[52])
    desk.feed(seen, [50, 54])
    revised = CANDLES.copy()
    revised.loc[CANDLES.index[51], "high"] = 500
    desk.feed(revised, [56, 57])
    result = desk.once()
    assert result.candles.high.tolist() == CANDLES.high.iloc[[49, 50, 51, 53, 54, 55, 56]].tolist()
    logged = pd.read_csv(desk.journal / "revisions.csv").fillna(0)
    assert logged[["field", "kept", "seen"]].values.tolist() == [
        ["high", CANDLES.high.iloc[51], 500],
        ["close", 0, CANDLES.close.iloc[52]],
    ]
    assert len(desk.notices) == 1 and "2 candles" in desk.notices[0]


def test_a_split_that_rewrites_the_file_is_no_loss(desk):
    desk.specify({"use": "buy_and_hold", "units": 10})
    desk.feed(CANDLES, [50, 52])
    halved = (CANDLES[PRICES] / 2).assign(volume=CANDLES.volume * 2)
    desk.feed(halved, [53])
    result = desk.feed(halved, [54])
    assert result.equity.iloc[-1] == pytest.approx(100_000 + 10 * (CANDLES.close.iloc[53] - CANDLES.open.iloc[50]))
    assert result.candles.volume.tolist() == pytest.approx(CANDLES.volume.iloc[49:54].tolist())
    assert len(desk.notices) == 1 and "multiplied by 2," in desk.notices[0]


def test_another_markets_file_is_refused(desk):
    desk.specify()
    desk.feed(CANDLES, [50])
    with pytest.raises(DataError, match="unlike the journal's"):
        desk.feed(synthetic_candles(60, interval="1h", price=30, seed=5), [60])


def test_other_columns_keep_their_types_and_the_candles_their_zone(desk):
    candles = CANDLES.iloc[:60].assign(trades=range(60), is_news=True).tz_convert("Asia/Tokyo")
    desk.specify(data="candles.parquet")
    for count in (50, 52):
        candles.iloc[:count].to_parquet(desk.folder / "candles.parquet")
        with desk.trader() as trader:
            trader.step()
            result = trader.results["own"]
    expected = backtest(Momentum(3, 1), desk.folder / "candles.parquet", start=49)
    pd.testing.assert_frame_equal(result.candles, expected.candles, check_freq=False)


@pytest.mark.parametrize("assets", ["*.csv", ["A.csv", "B.csv"]])
def test_a_portfolio_waits_for_a_slow_asset_and_never_delists_a_silent_one(desk, assets):
    desk.specify({"use": "buy_and_hold", "units": 1}, data={"assets": assets})
    long_ago = pd.Timestamp.now("UTC") - pd.Timedelta(minutes=31)
    with desk.trader() as trader:
        for counts, is_old, decided in (
            ((50, 50), False, 1),
            ((53, 50), False, 0),
            ((53, 53), False, 3),
            ((55, 53), True, 2),
            ((56, 53), False, 1),
            ((57, 57), False, 1),
        ):
            for name, count in zip("AB", counts, strict=True):
                desk.write(CANDLES.iloc[:count], f"{name}.csv")
                if is_old:
                    date_file(desk.folder / f"{name}.csv", long_ago)
            assert trader.step() == decided
        assert trader.results["own"].candles.close.B.isna().tolist() == [False] * 4 + [True] * 3 + [False]
    assert [decision.position for decision in desk.decisions[1:]] == [{"A": 1, "B": 1}] * 7


def test_a_source_that_dies_is_one_message_and_is_caught_up_with(desk, monkeypatch):
    path = desk.folder / "candles.csv"
    events = [path.unlink, lambda: None, lambda: desk.write(CANDLES.iloc[:52])]

    def sleep(seconds):
        if not events:
            raise KeyboardInterrupt
        events.pop(0)()

    monkeypatch.setattr(trading.time, "sleep", sleep)
    desk.specify()
    desk.write(CANDLES.iloc[:50])
    with desk.trader() as trader, pytest.raises(KeyboardInterrupt):
        trader.follow()
    assert [notice.split(".csv ")[-1] for notice in desk.notices] == [
        "does not exist. Trying again until it works; nothing is lost.",
        "The source works again.",
    ]
    assert len(pd.read_csv(desk.journal / "equity.csv")) == 3
    path.unlink()
    with pytest.raises(DataError, match="does not exist"):
        desk.once()


def test_an_asset_that_appears_after_the_start_is_noted_once(desk):
    table = pd.concat({"A": CANDLES[:60], "B": CANDLES[:60], "NEW": CANDLES[52:60]}, names=["ticker", "time"])
    desk.specify({"use": "buy_and_hold"})
    with desk.trader() as trader:
        for count in (50, 55, 60):
            table[table.index.get_level_values("time") < CANDLES.index[count]].to_csv(desk.folder / "candles.csv")
            trader.step()
        assert set(trader.results["own"].fills.asset) == {"A", "B"}
    assert len([line for line in desk.notices if "the source gained NEW" in line]) == 1
