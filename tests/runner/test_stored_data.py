"""Whatever a hook can reach from `self` ends at the present, is shown to be state, or is refused."""

import collections
import dataclasses
import datetime
import functools
from types import SimpleNamespace

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from tapewalk import LookAheadError, Strategy, backtest, read_candles, walk_forward
from tapewalk.data import join_extra, synthetic_candles
from tapewalk.engine.alignment import first_rows

from support import both_ways, shared

DAYS = synthetic_candles(300, interval="1d", price=100, seed=3)
HOURS = synthetic_candles(24 * 20, interval="1h", price=100, seed=4)
NEW_YORK = "America/New_York"


class Passed(Strategy):
    data: object = None

    def on_candle(self, market):
        market.record("seen", self.data[-1])


def seen(strategy, candles=DAYS, **settings):
    return backtest(strategy, candles, **{"compiled": False} | settings).recorded["seen"].to_numpy()


def reading(read, store=None, **attributes):
    """A strategy that records `read(self.x)`, where x is stored by `prepare`, or else passed in."""

    class Reads(Strategy):
        x: object = None

        def on_candle(self, market):
            market.record("seen", read(self.x))

    if store is not None:
        Reads.prepare = lambda self, candles: setattr(self, "x", store(candles))
    return Reads(**attributes)


@dataclasses.dataclass(frozen=True, slots=True)
class Frozen:
    values: object


class Helper:
    def __init__(self, values):
        self.inner = {"deep": [(values,)]}
        self.itself = self


def last(x):
    return x[-1]


CONTAINERS = {
    "Polars Series": (lambda s: pl.Series(s.to_numpy()), last),
    "Polars DataFrame": (lambda s: pl.DataFrame({"a": s.to_numpy()}), lambda x: x["a"][-1]),
    "Polars LazyFrame": (lambda s: pl.LazyFrame({"a": s.to_numpy()}), lambda x: x["a"][-1]),
    "Arrow array": (lambda s: pa.array(s.to_numpy()), last),
    "Arrow table": (lambda s: pa.table({"a": s.to_numpy()}), lambda x: x["a"][-1]),
    "tuple": (tuple, last),
    "deque": (collections.deque, last),
    "list of rows": (lambda s: [[value, 0] for value in s], lambda x: x[-1][0]),
    "list of records": (lambda s: s.to_frame("a").to_dict("records"), lambda x: x[-1]["a"]),
    "record array": (lambda s: s.to_frame("a").to_records(index=False), lambda x: x["a"][-1]),
    "masked array": (lambda s: np.ma.masked_invalid(s.to_numpy()), last),
    "in a deque": (lambda s: collections.deque([s]), lambda x: x[0][-1]),
    "in a namespace": (lambda s: SimpleNamespace(a=s), lambda x: x.a[-1]),
    "in a frozen dataclass": (Frozen, lambda x: x.values[-1]),
    "in an object": (Helper, lambda x: x.itself.inner["deep"][0][0][-1]),
    "after 200 plain items": (lambda s: [*range(200), s], lambda x: x[200][-1]),
    "ten lists down": (
        lambda s: functools.reduce(lambda inner, _: [inner], range(10), s),
        lambda x: functools.reduce(lambda inner, _: inner[0], range(10), x)[-1],
    ),
}
CLOSED = {
    "closure": (lambda s: (lambda values: lambda: values[-1])(s.to_numpy()), lambda x: x()),
    "default argument": (lambda s: lambda values=s: values.iloc[-1], lambda x: x()),
    "partial": (lambda s: functools.partial(np.take, s.to_numpy()), lambda x: x(-1)),
    "bound method": (lambda s: s.to_numpy().item, lambda x: x(-1)),
    "iterator": (lambda s: reversed(s.tolist()), next),
    "generator": (lambda s: (value for value in s.tolist()[::-1]), next),
    "rolling window": (lambda s: s.rolling(5), lambda x: x.mean().iloc[-1]),
    "dict by row": (lambda s: dict(enumerate(s)), lambda x: x[len(DAYS) - 1]),
    "transposed": (lambda s: np.array([s, s]), lambda x: x[0, -1]),
    "long table": (lambda s: pd.concat({"A": s, "B": s}), lambda x: x.iloc[-1]),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_a_series_in_any_container_ends_at_the_present(name):
    wrap, read = CONTAINERS[name]
    np.testing.assert_array_equal(seen(reading(read, lambda c: wrap(c.close))), DAYS.close)
    np.testing.assert_array_equal(seen(reading(read, x=wrap(DAYS.close))), DAYS.close)
    with pytest.raises(LookAheadError, match=r"self\.x"):
        seen(reading(read, lambda c: wrap(c.close.shift(-1))))


@pytest.mark.parametrize("name", CLOSED)
def test_a_series_that_cannot_become_a_view_is_refused(name):
    wrap, read = CLOSED[name]
    for strategy in (reading(read, lambda c: wrap(c.close)), reading(read, x=wrap(DAYS.close))):
        with pytest.raises(LookAheadError, match=r"self\.x"):
            seen(strategy)


@both_ways
@pytest.mark.parametrize("is_passed", [False, True])
def test_a_polars_series_is_a_view_on_aapl(is_passed, compiled):
    candles = read_candles(shared("data/stocks/AAPL.csv"))

    class Above(Strategy):
        mean: object = None

        def on_candle(self, market):
            market.target_weight(1 if market.close[-1] > self.mean[-1] else 0)

    class Stores(Above):
        def prepare(self, candles):
            self.mean = pl.Series(candles.close.to_numpy()).rolling_mean(50)

    polars = Above(pl.Series(candles.close.to_numpy()).rolling_mean(50)) if is_passed else Stores()
    result = backtest(polars, candles, compiled=compiled)
    is_long = (candles.close > candles.close.rolling(50).mean()).shift(fill_value=False)
    assert (result.position > 0).tolist() == is_long.tolist()


@pytest.mark.parametrize("wrap", [np.asarray, list, pl.Series, pd.Series])
@pytest.mark.parametrize("rows", [slice(1, None), slice(50, None), slice(180, None)])
def test_a_bare_array_of_another_length_is_refused(wrap, rows):
    with pytest.raises(LookAheadError, match=r"self\.data has \d+ rows for 300 candles"):
        seen(Passed(wrap(DAYS.close.to_numpy()[rows])))


def test_a_bare_array_one_row_short_is_refused_on_a_few_candles_too():
    with pytest.raises(LookAheadError, match="4 rows for 5 candles"):
        seen(Passed(np.arange(4.0)), DAYS[:5])


@pytest.mark.parametrize("count", [5, 300])
def test_a_parameter_cannot_be_read_ahead_from_the_front(count):
    class Peeks(Passed):
        def on_candle(self, market):
            market.record("seen", self.data[min(market.index + 1, count - 1)])

    with pytest.raises(LookAheadError):
        seen(Peeks(DAYS.close.to_numpy()[:count]), DAYS[:count])


def test_a_bare_array_is_refused_once_a_null_row_was_dropped_and_one_with_times_is_aligned():
    frame = pd.read_csv(shared("data/stocks/PTR.csv"), index_col=0, parse_dates=True)
    with pytest.raises(LookAheadError, match=r"self\.data"):
        seen(Passed(frame["Volume"].to_numpy()), frame)
    np.testing.assert_array_equal(seen(Passed(frame["Volume"]), frame), frame["Volume"].dropna())


@pytest.mark.parametrize("dated_by", ["index", "column"])
def test_a_bare_array_is_refused_once_the_rows_were_sorted_and_one_with_times_is_aligned(dated_by):
    newest_first = DAYS[::-1]
    frame = newest_first if dated_by == "index" else newest_first.reset_index()
    with pytest.raises(LookAheadError, match="dropped or sorted"):
        seen(Passed(newest_first.close.to_numpy()), frame)
    np.testing.assert_array_equal(seen(Passed(newest_first.close), frame), DAYS.close)
    np.testing.assert_array_equal(seen(Passed(DAYS.close.to_numpy()), DAYS.reset_index()), DAYS.close)


def test_tables_of_settings_and_buffers_stay_state():
    class Keeps(Strategy):
        weights: object = np.random.default_rng(0).random(50)
        levels: tuple = (90, 100, 110)
        holidays: object = DAYS.index[::7]

        def prepare(self, candles):
            self.ring, self.log = np.zeros(290), []

        def on_candle(self, market):
            self.ring[market.index % 290] = market.close[-1]
            self.log.append(market.time in self.holidays)
            market.record("seen", self.weights.sum() + self.levels[-1] + 0 * self.ring[-1])

    np.testing.assert_allclose(seen(Keeps()), Keeps.weights.sum() + 110)


@pytest.mark.parametrize(
    "dated",
    [
        lambda s: s,
        lambda s: s.tz_localize(None),
        lambda s: s.tz_localize(None).to_period("D"),
        lambda s: s.set_axis(s.index.date),
        lambda s: s.set_axis(s.index.strftime("%Y-%m-%d")),
        lambda s: s.sample(frac=1, random_state=0),
    ],
    ids=["zoned", "naive", "periods", "dates", "text", "shuffled"],
)
def test_data_with_times_is_aligned_by_time(dated):
    values = DAYS.close.iloc[1:250].drop(DAYS.index[100])
    expected = values.reindex(DAYS.index).ffill()
    np.testing.assert_array_equal(seen(Passed(dated(values))), expected)
    np.testing.assert_array_equal(seen(Passed(dated(values)), DAYS[20:200]), expected[20:200])


def test_a_column_of_times_aligns_a_table():
    table = pl.DataFrame({"date": DAYS.index.date[1:].tolist(), "a": DAYS.close.to_numpy()[1:]})
    np.testing.assert_array_equal(seen(reading(lambda x: x["a"][-1], x=table)), [np.nan, *DAYS.close[1:]])


def test_flags_are_false_before_their_first_row():
    assert seen(Passed(pd.Series(True, DAYS.index[2:])), DAYS[:4]).tolist() == [0, 0, 1, 1]


def session(days=5):
    """Half hours from 09:30 to 16:00 in New York, from Monday 4 March 2024."""
    opens = [
        pd.date_range(f"{day:%F} 09:30", periods=13, freq="30min") for day in pd.bdate_range("2024-03-04", periods=days)
    ]
    return pd.DataFrame({"close": 100.0}, opens[0].append(opens[1:]).tz_localize(NEW_YORK))


def test_times_without_a_zone_follow_the_candles():
    candles = session()
    values = pd.Series(np.arange(65.0), candles.index.tz_localize(None))[3:]
    np.testing.assert_array_equal(seen(Passed(values), candles), [np.nan] * 3 + [*range(3, 65)])


def test_a_value_dated_by_the_day_shows_from_that_days_last_close():
    daily = pd.Series([1.0, 2, 3, 4], pd.to_datetime(["2024-03-04", "2024-03-05", "2024-03-08", "2024-03-09"]))
    expected = [np.nan] * 12 + [1] * 13 + [2] * 39 + [3] + [4] * 13  # Saturday's waits for Monday's first close
    np.testing.assert_array_equal(seen(Passed(daily), session(6)), expected)


def test_neither_an_outage_nor_the_end_of_the_data_ends_a_day():
    times = HOURS.index.delete(range(24 * 9 + 10, 24 * 10))[:-5]
    rows = first_rows(HOURS.index[::24][[8, 9, 19]], times)
    assert rows.tolist() == [24 * 9 - 1, 24 * 9 + 10, len(times)]


def test_a_day_of_a_zone_that_is_behind_has_not_ended_with_the_candles_day():
    dates = pd.bdate_range("2024-03-04", periods=5)
    assert first_rows(dates.tz_localize(NEW_YORK), dates.tz_localize("Asia/Tokyo")).tolist() == [1, 2, 3, 4, 5]
    assert first_rows(dates.tz_localize("Asia/Tokyo"), dates.tz_localize(NEW_YORK)).tolist() == [0, 1, 2, 3, 4]


def test_faster_data_shows_its_last_row_within_each_candle():
    minutes = pd.Series(np.arange(180.0), pd.date_range(HOURS.index[0], periods=180, freq="min"))
    assert seen(Passed(minutes), HOURS[:3]).tolist() == [59, 119, 179]


def test_slower_intraday_data_is_refused_but_may_be_joined():
    slow = HOURS.close.resample("4h").last().rename("slow")
    for strategy in (Passed(slow), reading(last, lambda c: c.close.resample("4h").last())):
        with pytest.raises(LookAheadError, match=r"slower.*join_extra"):
            seen(strategy, HOURS)

    class Joins(Passed):
        def prepare(self, candles):
            self.joined = join_extra(candles, self.data, lag="4h")["slow"]

        def on_candle(self, market):
            market.record("seen", self.joined[-1])

    expected = slow.shift().reindex(HOURS.index, method="ffill")
    for check in (True, "thorough"):
        np.testing.assert_array_equal(seen(Joins(slow), HOURS, check=check), expected)


def test_what_prepare_resamples_by_the_day_shows_when_the_day_has_closed():
    closes = seen(reading(last, lambda c: c.close.resample("D").last()), HOURS)
    np.testing.assert_array_equal(closes, HOURS.close.where(HOURS.index.hour == 23).ffill())
    with pytest.raises(LookAheadError):
        seen(reading(last, lambda c: c.close.resample("MS").last()))


@pytest.mark.parametrize(
    ("data", "use"),
    [
        (HOURS.close, lambda data, c: data.shift(-1).reindex(c.index)),
        (HOURS.close, lambda data, c: (c.close > c.open) & (data > data.median())),
        (HOURS.close.to_numpy(), lambda data, c: c.close * np.roll(data, -1)),
        (pl.Series(HOURS.close.to_numpy()), lambda data, c: data.shift(-1) > data),
        (HOURS.close.resample("D").last(), lambda data, c: data.reindex(c.index, method="ffill")),
        (HOURS.close.resample("4h").last(), lambda data, c: data.reindex(c.index, method="ffill")),
    ],
)
def test_prepare_cannot_look_ahead_in_data_that_was_passed_in(data, use):
    class Uses(Passed):
        def prepare(self, candles):
            self.made = use(self.data, candles)

        def on_candle(self, market):
            market.record("seen", self.made[-1])

    with pytest.raises(LookAheadError, match=r"self\.made looks ahead"):
        seen(Uses(data), HOURS)


def test_fit_sees_no_later_rows_of_data_that_was_passed_in():
    class Learns(Passed):
        def fit(self, candles):
            self.top, self.history = self.data.max(), candles.close[-20:]

        def on_candle(self, market):
            market.record("seen", self.top + 0 * self.data[-1] * self.history.mean())

    class Precomputes(Passed):
        def fit(self, candles):
            self.data = self.data * 2

    rising = pd.Series(np.arange(300.0), DAYS.index)
    assert set(seen(Learns(rising), start=100)) == {99}
    folds = walk_forward(Learns(rising), DAYS, train=100, test=100, compiled=False, workers=1, resume=False)
    assert set(folds.recorded["seen"]) == {99, 199}
    with pytest.raises(LookAheadError, match="ends with the training"):
        seen(Precomputes(rising), start=100)


def test_a_dict_by_date_ends_at_the_present():
    class Looks(Passed):
        days: int = 0

        def on_candle(self, market):
            market.record("seen", self.data.get(market.time.date() + datetime.timedelta(self.days), 0) + len(self.data))

    by_date = dict(zip(DAYS.index.date, DAYS.close, strict=True))
    np.testing.assert_array_equal(seen(Looks(by_date)), DAYS.close + np.arange(1, 301))
    with pytest.raises(LookAheadError, match="not known yet"):
        seen(Looks(by_date, days=1))


def test_what_prepare_sets_on_the_class_is_checked_too():
    class Shares(Strategy):
        def prepare(self, candles):
            type(self).top = candles.close.max()

        def on_candle(self, market):
            market.target(market.close[-1] < self.top)

    with pytest.raises(LookAheadError, match=r"self\.top"):
        backtest(Shares(), DAYS, compiled=False)


def test_a_choice_between_objects_is_state_like_any_other():
    def choose(c):
        rules = [Frozen(1), SimpleNamespace(values=1)]
        return rules[int(c.close.iloc[-1] > 2 * c.close.iloc[0])]

    with pytest.raises(LookAheadError):
        seen(reading(lambda x: x.values, choose))


def test_what_is_known_at_the_first_decision_may_be_used():
    strategy = reading(float, lambda c: c.close.iloc[:100].mean())
    assert set(seen(strategy, start=99)) == {DAYS.close.iloc[:100].mean()}
    with pytest.raises(LookAheadError):
        seen(strategy, start=98)


def test_a_leak_that_begins_with_the_traded_candles_is_caught():
    def later(c):
        return np.where(np.arange(len(c)) < 250, c.close, np.roll(c.close, -1))

    with pytest.raises(LookAheadError):
        seen(reading(last, later), start=250)


def test_hooks_may_not_read_the_brokers_funding_rates():
    class Peeks(Strategy):
        def on_candle(self, market):
            market.target(self.broker.funding.iloc[-1])

    with pytest.raises(LookAheadError, match="funding holds later rates"):
        backtest(Peeks(), DAYS, funding=pd.Series(0.001, DAYS.index))


def test_a_prepare_that_fails_on_any_other_candles_is_refused():
    def only_these(c):
        assert c.equals(DAYS)
        return c.close.shift(-1)

    with pytest.raises(LookAheadError, match="cannot be checked"):
        seen(reading(last, only_these))


def test_the_check_leaves_the_global_random_numbers_as_they_would_be():
    def draws(check):
        np.random.seed(1)
        return seen(reading(lambda x: x[-1] + np.random.rand(), lambda c: np.random.rand(len(c))), check=check)

    np.testing.assert_array_equal(draws(True), draws(False))


def test_unseeded_noise_hides_no_leak_and_is_no_leak_itself():
    def noise(c):
        return np.random.default_rng().random(len(c))

    assert len(set(seen(reading(last, noise)))) == len(DAYS)
    with pytest.raises(LookAheadError, match="looks ahead"):
        seen(reading(last, lambda c: noise(c) + 1e-6 * np.roll(c.close, -1)))
