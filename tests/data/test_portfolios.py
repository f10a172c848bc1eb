"""Every shape of the same portfolio must read the same."""

import numpy as np
import pandas as pd
import pytest

from tapewalk import DataError, SettingError, TapewalkWarning
from tapewalk.cli.data import inspect
from tapewalk.data import (
    FIELDS,
    as_candles,
    as_panel,
    fingerprint,
    join_extra,
    read_portfolio,
    resample,
    synthetic_candles,
)
from tapewalk.data.inputs import checked_candles
from tapewalk.data.readers.formats import files
from tapewalk.data.universe import members
from tapewalk.engine.alignment import first_rows
from tapewalk.specs.data_section import DataSpec

from support import call, shared

# Each of these tickers is also a name of a column, or of a missing value.
TICKERS = ["C", "LOW", "NA", "T", "V"]
ASSETS = {
    name: synthetic_candles(30, seed=n, interval="1d", price=20 * 2**n)[n:].round(2) for n, name in enumerate(TICKERS)
}
LONG = pd.concat(ASSETS, names=["ticker", "date"]).reset_index()
WIDE = LONG.pivot(index="date", columns="ticker", values="close").rename_axis(columns=None)


def assert_holds(panel, fields=FIELDS):
    assert panel.index.tolist() == WIDE.index.tolist() and panel["close"].columns.tolist() == TICKERS
    for field in fields:
        np.testing.assert_array_equal(panel[field], LONG.pivot(index="date", columns="ticker", values=field))
        assert panel[field].to_numpy().T.flags.c_contiguous
    assert as_panel(panel) is panel


def a_file_each(folder):
    for name, candles in ASSETS.items():
        candles.to_csv(folder / f"{name}.csv")


def yfinance(folder, by_ticker):
    frame = pd.concat(ASSETS, axis=1, names=["Ticker", "Price"], sort=True).rename(columns=str.title, level=1)
    (frame if by_ticker else frame.swaplevel(axis=1)).rename_axis("Date").to_csv(folder / "a.csv")


@pytest.mark.parametrize(
    "write",
    [
        lambda folder: LONG.to_csv(folder / "a.csv"),
        lambda folder: LONG.sample(frac=1, random_state=0).to_csv(folder / "a.csv", sep=";", decimal=",", index=False),
        lambda folder: pd.concat([LONG, LONG[:9]]).to_parquet(folder / "a.parquet"),
        lambda folder: LONG.rename(columns={"ticker": "Name"}).to_csv(
            folder / "a.csv", date_format="%d/%m/%Y", na_rep="x"
        ),
        lambda folder: [
            own.to_parquet(folder / f"{day}.parquet") for day, own in LONG.groupby(LONG["date"].dt.day // 10)
        ],
        lambda folder: pd.concat(
            [own.add_prefix(f"{name}_") for name, own in ASSETS.items()], axis=1, sort=True
        ).to_csv(folder / "a.csv"),
        lambda folder: yfinance(folder, by_ticker=False),
        lambda folder: yfinance(folder, by_ticker=True),
        a_file_each,
    ],
)
def test_files(tmp_path, monkeypatch, write):
    monkeypatch.setattr(files, "_PART_ROWS", 40)
    write(tmp_path)
    assert_holds(read_portfolio(tmp_path / "*"))
    assert_holds(checked_candles(tmp_path / "*"))
    assert_holds(checked_candles(DataSpec.model_validate({"assets": "*"}).load(tmp_path)))


@pytest.mark.parametrize(
    "table",
    [
        LONG,
        LONG.set_index("date"),
        LONG.set_index(["date", "ticker"]),
        LONG.astype({"ticker": "category", "date": str}),
    ],
)
def test_long_frames(table):
    before = table.copy()
    assert_holds(checked_candles(table))
    pd.testing.assert_frame_equal(table, before)


def test_polars_frames():
    polars = pytest.importorskip("polars")
    table = polars.from_pandas(LONG).with_columns(polars.col("date").dt.date())
    assert_holds(checked_candles(table))
    assert_holds(read_portfolio(table.lazy()))
    assert_holds(checked_candles(polars.from_pandas(WIDE.reset_index())), ["close"])
    np.testing.assert_array_equal(as_candles(table.filter(ticker="C")), ASSETS["C"])


def test_a_wide_table_is_closes_and_each_field_can_be_changed_alone(tmp_path):
    WIDE[:12].to_csv(tmp_path / "a.csv")
    WIDE[10:][::-1].to_csv(tmp_path / "b.csv")
    for panel in (read_portfolio(tmp_path / "*.csv"), checked_candles(WIDE), checked_candles(WIDE[::-1].reset_index())):
        assert_holds(panel, ["close"])
        assert panel["volume"].isna().all(axis=None)
        panel.loc[panel.index[-1], ("high", "C")] = 999
        np.testing.assert_array_equal(panel["open"], WIDE)


@pytest.mark.parametrize("names", ["AAPL,C,MSFT,V", "C,V", "aapl,c,v", "O,H,L,C,V", "OPEN,LOW,T", "7203,6758,9984"])
def test_tickers_are_not_taken_for_one_asset_s_fields(read, tmp_path, names):
    names = names.split(",")
    table = WIDE.iloc[:, : len(names)].set_axis(names, axis=1)
    with pytest.raises(DataError, match=r"several assets.*read_portfolio"):
        read(table.to_csv())
    assert read_portfolio(tmp_path / "candles.csv")["close"].columns.tolist() == names


@pytest.mark.parametrize(
    "table",
    [
        ASSETS["C"].set_axis(list("wxyzu"), axis=1),
        ASSETS["C"].iloc[:, :4].set_axis(list("wxyz"), axis=1),
        WIDE.pct_change(),
    ],
    ids=["candles under unknown names", "without a volume", "returns"],
)
def test_numbers_that_are_no_closes_are_no_wide_table(table):
    for reader in (checked_candles, read_portfolio):
        with pytest.raises(DataError, match="`columns`"):
            reader(table)


def test_one_asset_in_letters_is_still_one():
    assert checked_candles(ASSETS["C"].set_axis(list("OHLCV"), axis=1)).columns.tolist() == list(FIELDS)


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda own: pd.concat([own, own[3:4].assign(volume=1.0)]), "line 5 and .*line 142 are different candles of C"),
        (lambda own: own.assign(low=own["low"].mask(own.index == 7, 0)), "line 9 .*the low is 0"),
        (lambda own: own.assign(open=own["open"].mask(own.index == 7, 5)), "line 9 .*the open 5 is outside"),
        (lambda own: own.assign(ticker=own["ticker"].mask(own.index == 7)), "line 9: the asset's name"),
    ],
)
def test_a_bad_row_is_named(tmp_path, change, message):
    change(LONG).to_csv(tmp_path / "a.csv", index=False)
    with pytest.raises(DataError, match=message):
        read_portfolio(tmp_path / "a.csv")


def test_spaces_make_no_other_asset_and_other_slips_are_reported():
    assert_holds(read_portfolio(LONG.assign(ticker=LONG["ticker"].mask(LONG.index == 7, " C "))))
    with pytest.warns(TapewalkWarning, match="'C' and 'c' are read as different assets"):
        read_portfolio(LONG.assign(ticker=LONG["ticker"].mask(LONG.index == 7, "c")))
    with pytest.warns(TapewalkWarning, match="left out: Remarks"):
        assert_holds(read_portfolio(WIDE.assign(Remarks="checked")), ["close"])


def test_assets_of_different_intervals_in_one_table_are_refused():
    both = {"A": synthetic_candles(720, interval="1h"), "B": synthetic_candles(30, interval="1d")}
    with pytest.raises(DataError, match="would see the future"):
        read_portfolio(pd.concat(both, names=["ticker"]).reset_index())


def test_a_slice_of_a_panel_is_a_panel_although_an_asset_has_no_candle_in_it():
    assert as_panel(read_portfolio(LONG)[:3])["close"].count().tolist() == [3, 2, 1, 0, 0]


def test_text_columns_are_fields():
    table = LONG.assign(sector=np.where((LONG["ticker"] == "C") & (LONG["date"] < "2024-01-10"), "Banks", "Other"))
    by_asset = {name: own.drop(columns="ticker").set_index("date") for name, own in table.groupby("ticker")}
    for panel in (read_portfolio(table), as_panel(by_asset)):
        assert_holds(panel)
        assert panel["sector"]["C"].tolist() == ["Banks"] * 9 + ["Other"] * 21
        assert resample(panel, "1w")["sector"]["C"].tolist()[:2] == ["Banks", "Other"]
        assert fingerprint(panel) != fingerprint(read_portfolio(table.assign(sector="Other")))


EARNINGS = pd.DataFrame(
    {"date": ["2024-01-05", "2024-01-08", "2024-01-20"], "ticker": ["C", "V", "C"], "eps": [1, 2, 3]}
)


def test_facts_by_asset_show_from_when_they_were_known(tmp_path):
    EARNINGS.to_csv(tmp_path / "eps.csv", index=False)
    LONG.to_csv(tmp_path / "long.csv")
    (tmp_path / "each").mkdir()
    a_file_each(tmp_path / "each")
    wide, extra = EARNINGS.pivot(index="date", columns="ticker", values="eps"), {"path": "eps.csv", "lag": "2d"}
    for panel in (
        join_extra(LONG, EARNINGS, lag="2d"),
        join_extra(ASSETS, wide, lag="2d", name="eps"),
        join_extra(WIDE, EARNINGS.set_index(["ticker", "date"])["eps"], lag="2d"),
        DataSpec.model_validate({"path": "long.csv", "extra": extra}).load(tmp_path),
        DataSpec.model_validate({"assets": "each/*.csv", "extra": extra}).load(tmp_path),
    ):
        np.testing.assert_array_equal(panel["eps"]["C"], [np.nan] * 6 + [1] * 15 + [3] * 9)
        assert panel["eps"].count().tolist() == [24, 0, 0, 0, 21]
    with pytest.raises(SettingError, match="`lag`"):
        join_extra(LONG, EARNINGS)


def test_facts_without_a_time_or_without_an_asset():
    for sectors in ({"C": "Banks"}, pd.DataFrame({"ticker": ["C"], "sector": ["Banks"]})):
        assert (join_extra(LONG, sectors, name="sector")["sector"] == "Banks").sum().tolist() == [30, 0, 0, 0, 0]
    rate = pd.Series([0.05], pd.to_datetime(["2024-01-28"]), name="rate")
    assert join_extra(LONG, rate, lag="1d")["rate"].count().tolist() == [2] * 5


SPELLS = pd.DataFrame(
    {
        "ticker": ["C", "V", "C", "GONE"],
        "start": ["2020-01-01", "2024-01-03", "2024-01-05", None],
        "end": ["2024-01-03", None, None, None],
    }
)
MASK = pd.DataFrame(
    {"V": [False, True, True], "C": [True, False, True]}, pd.to_datetime(["2023-12-31", "2024-01-03", "2024-01-05"])
)


@pytest.mark.parametrize(
    "universe",
    [
        SPELLS,
        SPELLS.set_axis(["Symbol", "Date added", "Date removed"], axis=1),
        {"C": [("2020-01-01", "2024-01-03"), ("2024-01-05", None)], "V": ("2024-01-03", None)},
        MASK,
        MASK.astype(int).rename_axis("date"),
        MASK.stack().loc[lambda own: own].index.to_frame(index=False, name=["date", "ticker"]),
    ],
)
def test_members(universe, tmp_path):
    sources = [universe]
    if isinstance(universe, pd.DataFrame):
        universe.to_csv(tmp_path / "a.csv", index=isinstance(universe.index, pd.DatetimeIndex))
        sources.append(tmp_path / "a.csv")
    for source in sources:
        mask = members(source, WIDE.index[:6], ["C", "T", "V"], first_rows)
        assert mask.astype(int).tolist() == [[1, 1, 0, 0, 1, 1], [0] * 6, [0, 0, 1, 1, 1, 1]]


@pytest.mark.parametrize(
    ("universe", "message"),
    [
        ({"X": ("2020", None)}, "names none of the assets"),
        ({"C": ("2030", None)}, "no member"),
        ({"C": ("2024", "2020")}, "ends before it starts"),
        (WIDE, "a mask of true and false"),
    ],
)
def test_a_universe_that_cannot_be_meant(universe, message):
    with pytest.raises(DataError, match=message):
        members(universe, WIDE.index, TICKERS, first_rows)


def test_inspect_shows_a_portfolio(tmp_path):
    LONG.to_csv(tmp_path / "a.csv")
    assert "5: C, LOW, NA, T, V" in call(inspect, tmp_path / "a.csv").stdout


@pytest.mark.filterwarnings("ignore:.*are left out")
def test_real_wide_and_long_tables():
    assert (
        read_portfolio(shared("more-formats/wide_closes.csv")).loc["1989-12-29", ("close", "AAPL")].item() == 0.117203
    )
    assert read_portfolio(shared("more-formats/long_stocks.csv")).loc["2000-01-01", ("close", "MSFT")].item() == 39.81


def test_a_vendor_s_rare_impossible_opens_are_moved_with_a_notice():
    with pytest.warns(TapewalkWarning) as said:
        panel = read_portfolio(shared("data/us/sp500_daily.csv.gz"))
    assert "moved to the edge" in str(said[0].message)
    assert panel["close"].shape[1] == 640 and panel.loc["2016-11-30", ("open", "ALXN")].item() == 126.2099


def test_random_walks_from_one_level_are_not_mistaken_for_a_high_and_a_low():
    for seed in range(40):
        closes = 100 * np.exp(np.random.default_rng(seed).normal(0, 0.01, (30, 6)).cumsum(axis=0))
        assert checked_candles(pd.DataFrame(closes, WIDE.index, list("ABDEFG")))["close"].shape == (30, 6)


def test_a_column_of_any_name_that_tells_the_rows_of_a_date_apart_names_the_assets():
    assert_holds(read_portfolio(LONG.rename(columns={"ticker": "Firm"})))
