"""DataFrames as users pass them: one asset, several, and generated ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tapewalk import DataError, SettingError
from tapewalk.data import (
    FIELDS,
    as_candles,
    as_panel,
    column,
    fingerprint,
    interval_of,
    is_portfolio,
    parse_interval,
    synthetic_candles,
)

from support import modules_loaded_by


@pytest.fixture
def candles():
    return synthetic_candles(30, interval="1d")


def test_importing_stays_light():
    assert not {"exchange_calendars", "ccxt", "pydantic"} & modules_loaded_by(
        "import tapewalk.data as d; d.read_candles"
    )


def test_clean_candles_pass_without_a_copy(candles):
    assert as_candles(candles) is candles
    assert len(as_candles(candles[:1])) == 1
    titled = candles.rename(columns=str.title).tz_localize(None)
    close = column(as_candles(titled), "close")
    assert np.shares_memory(close, titled["Close"].to_numpy())
    assert close.flags.c_contiguous and not close.flags.writeable


def ccxt_rows(candles):
    return [[int(time.timestamp()) * 1000, *values] for time, values in candles.iterrows()]


@pytest.mark.parametrize(
    "change",
    [
        lambda own: own.rename(columns=str.title).tz_localize(None).iloc[:, ::-1],
        lambda own: pd.concat({"AAPL": own.rename(columns=str.title)}, axis=1),
        lambda own: pd.concat({"C": own.rename(columns=str.title)}, axis=1).swaplevel(axis=1),
        lambda own: pd.concat({"SPY": own}, names=["symbol", "timestamp"]),
        lambda own: own.assign(note="text").iloc[::-1],
        lambda own: own.reset_index().astype(str),
        lambda own: own.reset_index().iloc[[3, *range(30)]],
        lambda own: own.set_axis(own.index.date),
        lambda own: own.tz_localize(None).to_period("D"),
        lambda own: own.astype("Float64"),
        lambda own: own.astype("float64[pyarrow]"),
        lambda own: own.astype(object),
        lambda own: own.reindex(pd.date_range("2023-12-25", "2024-02-10", tz="UTC")),
        lambda own: pd.DataFrame(ccxt_rows(own)),
        lambda own: pd.DataFrame(ccxt_rows(own)).set_index(0),
        lambda own: pd.DataFrame(ccxt_rows(own), columns=["timestamp", *FIELDS]),
    ],
)
def test_frames_as_libraries_return_them(candles, change):
    given = change(candles)
    before = given.copy()
    assert not is_portfolio(given)
    checked = as_candles(given)
    assert checked.columns.tolist() == list(FIELDS)
    assert checked.index.tolist() == candles.index.tolist()
    assert np.array_equal(checked.to_numpy(), candles.to_numpy())
    checked.iloc[0, 0] = 1
    pd.testing.assert_frame_equal(given, before)


def test_unit_zone_and_other_columns_are_kept(candles):
    given = candles.tz_convert("Asia/Tokyo").assign(Signal=True, name="x", day=3).drop(columns="volume")
    checked = as_candles(given.set_axis(given.index.as_unit("s")))
    assert (checked.index.unit, str(checked.index.tz), checked["Signal"].dtype) == ("s", "Asia/Tokyo", bool)
    assert checked.columns.tolist() == [*FIELDS, "Signal", "day"]
    assert checked["volume"].isna().all()


def test_an_adjusted_close_is_applied_once(candles):
    adjusted = as_candles(as_candles(candles.assign(**{"Adj Close": candles["close"] / 2})))
    np.testing.assert_allclose(adjusted, (candles * [0.5, 0.5, 0.5, 0.5, 1]).assign(unadjusted=candles["close"]))


@given(row=st.integers(0, 29), field=st.sampled_from(FIELDS[:4]), price=st.sampled_from([np.nan, np.inf, 0, -1]))
def test_any_bad_price_is_refused_with_its_row(row, field, price):
    candles = synthetic_candles(30)
    candles.loc[candles.index[row], field] = price
    with pytest.raises(DataError, match=rf"^row {row} \(2024.*the {field} is"):
        as_candles(candles)
    with pytest.raises(DataError, match=rf"^asset B: row {row} "):
        as_panel({"A": synthetic_candles(30), "B": candles})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: own[:0], "no candles"),
        (lambda own: own * np.nan, "no candles"),
        (lambda own: own.reset_index(drop=True), "needs times"),
        (lambda own: own.drop(columns="low"), "no column for low"),
        (lambda own: own.set_axis([pd.NaT, *own.index[1:]]), "row 0: the time is missing"),
        (lambda own: own.set_axis([own.index[1], *own.index[1:]]), "row 0 and row 1 are different"),
        (lambda own: "btc.csv", "read_candles"),
    ],
)
def test_frames_that_are_no_candles(candles, change, message):
    with pytest.raises(DataError, match=message):
        as_candles(change(candles))


@given(st.lists(st.sets(st.integers(0, 14), min_size=1), min_size=1, max_size=4))
def test_a_panel_is_an_outer_join(rows):
    frames = {f"S{-n}": synthetic_candles(15, seed=n).iloc[sorted(own)] for n, own in enumerate(rows)}
    frames["S0"] = frames["S0"].assign(mood=1.0)
    panel = as_panel(frames)
    expected = pd.concat(frames, axis=1, sort=True).swaplevel(axis=1)
    expected = expected.reindex(columns=pd.MultiIndex.from_product([[*FIELDS, "mood"], list(frames)]))
    pd.testing.assert_frame_equal(panel, expected, check_names=False, check_freq=False)
    block = panel.to_numpy().T.reshape(6, len(rows), -1)
    assert block.flags.c_contiguous and np.shares_memory(block, panel.to_numpy())
    assert is_portfolio(panel) and as_panel(panel) is panel
    pd.testing.assert_frame_equal(as_panel(panel.iloc[::-1]), panel)


def test_several_tickers_from_yfinance_or_in_rows(candles):
    frames = {"B": candles, "A": candles[5:] * 2}
    wide = pd.concat({name: own.rename(columns=str.title) for name, own in frames.items()}, axis=1, sort=True)
    for frame in (wide, wide.swaplevel(axis=1), pd.concat(frames), pd.concat(frames).swaplevel()):
        assert is_portfolio(frame)
        pd.testing.assert_frame_equal(as_panel(frame), as_panel(frames), check_freq=False)


def test_daily_candles_meet_by_date_and_finer_ones_by_instant(candles):
    zones = ("Europe/London", "America/New_York", "Asia/Tokyo")
    sessions = candles[candles.index.day_of_week < 5]
    panel = as_panel({zone: sessions.tz_localize(None).tz_localize(zone) for zone in zones})
    assert panel.index.equals(sessions.index) and panel.notna().all(axis=None)
    hourly = synthetic_candles(30, interval="1h")
    assert as_panel({zone: hourly.tz_convert(zone) for zone in zones}).index.equals(hourly.index)


def test_candles_that_overlap_other_assets_are_refused(candles):
    hourly = synthetic_candles(720, interval="1h")
    for other in (candles, hourly.shift(freq="30min")):
        with pytest.raises(DataError, match="would see the future"):
            as_panel({"A": other, "B": hourly})


@pytest.mark.parametrize(
    ("text", "seconds"), [("30s", 30), ("15m", 900), ("15 min", 900), ("4H", 14400), ("1wk", 604800)]
)
def test_intervals(text, seconds):
    assert parse_interval(text).total_seconds() == seconds


@pytest.mark.parametrize("text", ["", "15", "0m", "-1h", "1.5h", "15M", "1ss", "999999999d", 15, None])
def test_bad_intervals(text):
    with pytest.raises(SettingError):
        parse_interval(text)


@pytest.mark.parametrize(("freq", "interval"), [("B", "1d"), ("bh", "1h"), ("W", "1w"), ("BMS", "1M"), ("QE", "3mo")])
def test_interval_of(freq, interval):
    assert interval_of(pd.date_range("2024-03-01", periods=40, freq=freq, tz="Europe/Paris")) == parse_interval(
        interval
    )


@pytest.mark.parametrize("planted", [0, 0.2])
def test_generated_candles(planted):
    candles = synthetic_candles(200_000, seed=3, autocorrelation=planted)
    returns = np.log(candles["close"]).diff()
    assert as_candles(candles) is candles
    assert returns.autocorr() == pytest.approx(planted, abs=0.015)
    assert returns.abs().autocorr(10) > 0.1
    assert returns.std() * np.sqrt(96 * 365.25) == pytest.approx(0.6, rel=0.1)
    assert candles[:100].equals(synthetic_candles(100, seed=3, autocorrelation=planted))


def test_generated_prices_stay_in_range():
    assert synthetic_candles(50_000, interval="1d")["close"].between(400, 4e6).all()


def test_fingerprint_follows_content_not_storage(candles):
    same = [candles, candles.tz_localize(None), candles.set_axis(candles.index.as_unit("ns"))]
    nudged = candles.copy()
    nudged.iloc[7, 4] += 1e-9
    different = [nudged, candles.tz_convert("Asia/Tokyo"), candles.shift(freq="1s"), {"A": candles}, {"B": candles}]
    assert len(set(map(fingerprint, same))) == 1
    assert len(set(map(fingerprint, [candles, *different]))) == 6


def daily(zone, hour=0, weekdays=7):
    candles = synthetic_candles(60, interval="1d", start=f"2024-01-01 {hour:02}:00").tz_localize(None).tz_localize(zone)
    return candles[candles.index.day_of_week < weekdays]


@pytest.mark.parametrize("other", [daily("UTC", 16), daily("America/New_York"), daily("Asia/Tokyo")])
def test_whole_days_that_open_at_different_hours_are_refused(other):
    with pytest.raises(DataError, match="would see the future"):
        as_panel({"coin": daily("UTC"), "other": other})


@pytest.mark.parametrize("zone", ["America/New_York", "Europe/London", "Asia/Tokyo", "Australia/Sydney"])
def test_a_coin_and_a_share_meet_by_their_dates(zone):
    assert len(as_panel({"coin": daily("UTC"), "share": daily(zone, weekdays=5)})) == 60
