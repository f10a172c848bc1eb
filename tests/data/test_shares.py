"""Dividends and splits are applied once, or kept for the account; futures are joined at their rolls."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, SettingError
from tapewalk.data import (
    FIELDS,
    as_candles,
    as_panel,
    back_adjust,
    data_notice,
    read_candles,
    read_portfolio,
    resample,
    slower,
)
from tapewalk.data.adjustments import separate
from tapewalk.data.inputs import checked_candles

from support import shared


def daily(closes, **columns):
    times = pd.date_range("2024-01-01", periods=len(closes), tz="UTC", name="time")
    return pd.DataFrame({**dict.fromkeys(FIELDS[:4], closes), "volume": 100.0, **columns}, times, dtype=float)


def raw(dividend="divCash", split="splitFactor"):
    return daily([100, 100, 98, 49], **{dividend: [0, 0, 2, 0], split: [1, 1, 1, 2]})


@pytest.mark.parametrize(
    "names", [("divCash", "splitFactor"), ("dividend_amount", "split_coefficient"), ("Ex-Dividend", "Split Ratio")]
)
def test_a_dividend_and_a_split_are_no_loss(names, read):
    for candles in (as_candles(raw(*names)), read(raw(*names)[::-1].to_csv())):
        np.testing.assert_allclose(candles["close"], 49)
        for again in (as_candles(candles), read(candles.to_csv()), as_candles(candles[::-1])):
            np.testing.assert_allclose(again["close"], 49)


def test_the_account_learns_of_real_shares_and_a_strategy_does_not():
    visible, adjustments = separate(as_candles(raw()))
    assert visible.columns.tolist() == [*FIELDS, "divCash", "splitFactor", "actions_settled"]
    np.testing.assert_allclose(adjustments.real_shares, [[0.49, 0.49, 0.5, 1]])
    assert (adjustments.splits, adjustments.dividends) == (None, None)
    assert separate(daily([1, 2]))[1] is None


@pytest.mark.parametrize("adjust", [True, False])
def test_what_a_strategy_sees_is_not_adjusted_again_when_it_makes_slower_candles(adjust):
    frame = daily([100, 100, 98, 98], dividend=[0, 0, 2, 0])
    for candles in (as_candles(frame, adjust=adjust), as_panel({"A": frame, "B": frame}, adjust=adjust)):
        visible = separate(candles)[0]
        np.testing.assert_array_equal(slower(visible, "1d")["close"][1:], visible["close"][1:])
        np.testing.assert_array_equal(checked_candles(visible)["close"], visible["close"])


def test_raw_prices_stay_raw_and_carry_what_is_due(read):
    candles = read(raw().to_csv(), adjust=False)
    for own in (candles, checked_candles(candles), read(candles.to_csv()), checked_candles(raw(), adjust=False)):
        visible, adjustments = separate(own)
        assert visible["close"].tolist() == [100, 100, 98, 49] and "adj_factor" not in visible
        assert (adjustments.dividends.tolist(), adjustments.splits.tolist()) == ([[0, 0, 2, 0]], [[1, 1, 1, 2]])
    assert data_notice(as_candles(daily([100] * 30 + [25] * 5, split=[1] * 30 + [4, 1, 1, 1, 1]), adjust=False)) is None
    with pytest.raises(SettingError, match="adjusted already"):
        checked_candles(as_candles(raw()), adjust=False)


def test_an_adjusted_close_alone_tells_what_is_due():
    adjustments = separate(as_candles(daily([100, 100, 98, 49], adj_close=[49] * 4), adjust=False))[1]
    np.testing.assert_allclose([adjustments.dividends[0], adjustments.splits[0]], [[0, 0, 2, 0], [1, 1, 1, 2]])


@pytest.mark.parametrize("adjust", [True, False])
def test_yfinance_s_prices_are_not_adjusted_again(adjust):
    frame = daily([49] * 4, **{"Dividends": [0, 0, 1, 0], "Stock Splits": [0, 0, 0, 2]})
    visible, adjustments = separate(as_candles(frame, adjust=adjust))
    assert visible["close"].tolist() == [49] * 4 and (adjustments.dividends, adjustments.splits) == (None, None)
    assert (adjustments.real_shares.tolist(), adjustments.real_volume.tolist()) == (
        [[0.5, 0.5, 0.5, 1]],
        [[50, 50, 50, 100]],
    )


def test_yfinance_s_close_beside_an_adjusted_one_owes_dividends_and_no_splits():
    frame = daily([50, 50, 49, 49], **{"Adj Close": [49] * 4, "Dividends": [0, 0, 1, 0], "Stock Splits": [0, 0, 0, 2]})
    np.testing.assert_allclose(as_candles(frame)["close"], 49)
    adjustments = separate(as_candles(frame, adjust=False))[1]
    assert (adjustments.dividends.tolist(), adjustments.splits) == ([[0, 0, 1, 0]], None)


@pytest.mark.parametrize(("closes", "split"), [([25, 25], 4), ([100, 25], 4), ([100, 25], 0.25), ([100, 25], "4:1")])
def test_the_prices_tell_what_a_split_column_means(closes, split):
    assert as_candles(daily(closes).assign(split=[None, split]))["close"].tolist() == [25, 25]


def test_a_dividend_that_stays_from_row_to_row_is_no_payment():
    assert as_candles(daily([100] * 6, dividend=[2] * 6))["close"].tolist() == [100] * 6


def test_an_open_high_and_low_that_are_adjusted_already_are_not_adjusted_twice(read):
    candles = read("Date,Open,High,Low,Close,Adj Close\n2024-01-02,100,101,99,102.5,100\n")
    np.testing.assert_allclose(candles.iloc[0, :4], [100, 101, 99, 100])


def test_a_split_in_a_later_piece_adjusts_the_earlier_ones(tmp_path):
    raw()[:2].to_csv(tmp_path / "a.csv")
    raw()[2:].to_csv(tmp_path / "b.csv")
    np.testing.assert_allclose(read_candles(tmp_path / "*.csv")["close"], 49)


def test_longer_raw_candles_have_their_splits_and_dividends_at_an_open():
    frame = daily([100, 100, 98, 49] + [49] * 6, dividend=[0, 0, 2] + [0] * 7, split=[1, 1, 1, 2] + [1] * 6)
    for candles in (as_candles(frame, adjust=False), as_panel({"A": frame, "B": daily([5] * 10)}, adjust=False)):
        visible, adjustments = separate(resample(candles, "1w"))
        assert np.ravel(visible["open"].to_numpy().T)[:2].tolist() == [49, 49]
        assert (adjustments.splits[0].tolist(), adjustments.dividends[0].tolist()) == ([2, 1], [1, 0])


@pytest.mark.parametrize(("name", "adjusted"), [("tiingo_AAPL", "adjClose"), ("alphavantage_IBM", "adjusted_close")])
def test_vendors_own_adjusted_closes_equal_ours_from_their_columns(name, adjusted):
    path = shared(f"more-formats/{name}.csv")
    table = pd.read_csv(path)
    theirs, ours = read_candles(path), read_candles(table.drop(columns=[own for own in table if "adj" in own]))
    assert sorted(theirs["close"]) == pytest.approx(sorted(table[adjusted]))
    np.testing.assert_allclose(ours["close"].pct_change(), theirs["close"].pct_change(), atol=1e-3)
    assert not [own for own in separate(theirs)[0] if "adj" in own]


@pytest.mark.filterwarnings("ignore:.*was widened")
def test_adjusted_prices_of_real_shares_earn_the_total_return():
    path = shared("data/us/raw_dividends_splits.csv.gz")
    closes = read_portfolio(path)["close"]
    for asset, own in pd.read_csv(path).groupby("asset"):
        total = (own["split"] * (own["close"] + own["dividend"]) / own["close"].shift()).prod()
        assert closes[asset].dropna().iloc[-1] / closes[asset].dropna().iloc[0] == pytest.approx(total, rel=1e-9)


def test_only_contracts_may_have_prices_of_zero_or_less():
    assets = {"oil": daily([-5, 0, 2]), "share": daily([1, 2, 3])}
    assert checked_candles(assets, contracts=["oil"])["close"]["oil"].tolist() == [-5, 0, 2]
    for contracts in (False, ["share"]):
        with pytest.raises(DataError, match=r"asset oil.*`multiplier`"):
            checked_candles(assets, contracts=contracts)


MARCH, JUNE = daily([100, 101, 103, 102], volume=[9, 9, 4, 1]), daily([110, 112, 113, 115, 118], volume=[1, 2, 8, 9, 9])


@pytest.mark.parametrize(
    ("contracts", "held", "closes", "rolls"),
    [
        ({"M": JUNE, "H": MARCH}, None, [110, 111, 113, 115, 118], [0, 0, 1, 0, 0]),
        ({"H": MARCH["close"], "M": JUNE["close"]}, None, [113, 114, 116, 115, 118], [0, 0, 0, 1, 0]),
        (
            pd.concat({"H": MARCH, "M": JUNE}, names=["contract"]).reset_index(),
            pd.Series(["H", "M"], pd.to_datetime(["2024-01-01", "2024-01-02"])),
            [111, 112, 113, 115, 118],
            [0, 1, 0, 0, 0],
        ),
    ],
    ids=["by volume", "at the last common close", "as told"],
)
def test_a_back_adjusted_series_moves_as_the_contract_held(contracts, held, closes, rolls):
    visible, adjustments = separate(back_adjust(contracts, held))
    assert (visible["close"].tolist(), adjustments.rolls.tolist()) == (closes, [rolls])
    own = np.where(np.arange(5) <= rolls.index(1), MARCH["close"].reindex(JUNE.index), JUNE["close"])
    np.testing.assert_array_equal(visible["close"] + adjustments.contract_offsets[0], own)


def test_contracts_without_a_common_close_are_refused():
    with pytest.raises(DataError, match="H and M have no close in common"):
        back_adjust({"H": MARCH[:2], "M": JUNE[3:]})


def test_raw_prices_under_yfinance_s_names_keep_their_dividends():
    raw = daily([100, 98, 49], **{"Dividends": [0, 2, 0], "Stock Splits": [0, 0, 2]})
    assert as_candles(raw).close.tolist() == pytest.approx([49, 49, 49])


@pytest.mark.parametrize("adjust", [True, False])
def test_a_portfolio_that_is_saved_with_to_csv_reads_back_whole(tmp_path, adjust):
    raw = daily([100, 98, 49], dividend=[0, 2, 0], split=[1, 1, 2])
    saved = as_panel({"A": raw, "B": raw.assign(dividend=0.0)}, adjust=adjust)
    saved.to_csv(tmp_path / "saved.csv")
    pd.testing.assert_frame_equal(
        read_portfolio(tmp_path / "saved.csv"), saved, check_freq=False, check_index_type=False
    )
