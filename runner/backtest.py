"""Running a strategy on candles."""

import copy
from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import Any

import pandas as pd

from tapewalk.common.validation import check_choice, is_number, suggest
from tapewalk.data.portfolio import Candles
from tapewalk.engine.broker import DEFAULTS, Broker
from tapewalk.engine.feed import Feed, Moment
from tapewalk.engine.inputs.cash_flows import check_schedules
from tapewalk.engine.inputs.run_setup import RunSetup
from tapewalk.engine.results import Basis
from tapewalk.engine.strategy import Strategy, working_copy
from tapewalk.engine.turns import Task, finish
from tapewalk.errors import SettingError, warn
from tapewalk.reports import statistics
from tapewalk.reports.metrics.benchmark import check_asset
from tapewalk.runner.execute import Segment, play
from tapewalk.runner.prepare import Check, fit
from tapewalk.runner.result import Result

_STATS_OPTIONS = ("risk_free", "periods_per_year", "benchmark")
_OPTIONS = ("start", "end", "returns", "compiled", "check", "adjust", "detail", "universe", *_STATS_OPTIONS)


def backtest(
    strategy: Strategy,
    candles: Candles,
    *,
    start: Moment = None,
    end: Moment = None,
    returns: Basis = "equity",
    compiled: bool | None = None,
    check: Check = True,
    adjust: bool = True,
    detail: Any = None,
    universe: Any = None,
    **settings: Any,
) -> Result:
    """Run a strategy on one asset's candles, or on a dict of them by name.

    Candles before `start` feed `fit` and warm indicators up; those after `end` are left out. Each is a time, a share
    of the candles (0.7) or a number of them. `compiled=True` insists on compiled hooks, and False runs them as Python.
    `check=False` skips the look-ahead check. `adjust=False` leaves prices raw, and pays their dividends in cash.
    `detail` is finer candles, trades or quotes to match orders on, and `universe` says which assets may be held when.
    `settings` are the fields of `Broker`, such as `cash`, `fee`, `slippage` and `leverage`; and for the statistics
    `risk_free`, `periods_per_year` and `benchmark`.
    """
    settings |= {"adjust": adjust, "detail": detail, "universe": universe}
    tester = Backtester(candles, start=start, end=end, returns=returns, compiled=compiled, check=check, **settings)
    check_schedules(tester.broker, tester.feed, tester.first)
    result = tester.run(strategy)
    for notice in result.notices_for(type(strategy).__name__):
        warn(notice)
    return result


class Backtester:
    """Candles and settings, checked once, for any number of runs. It takes the keywords of `backtest`."""

    def __init__(self, candles: Candles | Feed, **settings: Any) -> None:
        for name in settings:
            if name not in DEFAULTS and name not in _OPTIONS:
                raise SettingError(f"there is no setting {name!r}; {suggest(name, (*DEFAULTS, *_OPTIONS))}")
        self.broker = Broker(**{name: value for name, value in settings.items() if name not in _OPTIONS})
        self.stats_options: Mapping[str, Any] = {name: settings[name] for name in _STATS_OPTIONS if name in settings}
        self.basis: Basis = _choice(settings, "returns", ("equity", "per_unit"))
        self.compiled: bool | None = _choice(settings, "compiled", (None, True, False))
        self.check: Check = _choice(settings, "check", (True, False, "thorough"))

        if isinstance(candles, Feed):
            feed = candles
        else:
            feed = Feed.of(candles, _choice(settings, "adjust", (True, False)), self.broker.contracts)
            check_schedules(self.broker, feed, 0)
            for name in ("start", "end"):
                if type(moment := settings.get(name)) is int and _could_be_a_year(moment, feed, name == "end"):
                    warn(f'{name}={moment} is taken as a number of candles; for the year, write {name}="{moment}"')
        feed = feed.with_detail(settings.get("detail")).with_universe(settings.get("universe"))
        if feed.extras.adjustments is not None:
            feed.extras.adjustments.check_fill(self.broker.fill)
        self.feed = feed.before(max(last := feed.row_of("end", settings.get("end"), feed.length), 1))
        self.first = self.feed.row_of("start", settings.get("start"), 0)
        if self.first >= last:
            span = " and ".join(
                f"{name}={settings[name]}" for name in ("start", "end") if settings.get(name) is not None
            )
            raise SettingError(
                f"no candle is left to trade with {span}: they run from {feed.times[0]} to {feed.times[-1]}"
            )
        if self.basis == "per_unit" and len(feed.names) > 1:
            raise SettingError('returns="per_unit" divides by one price, so it takes one asset')
        if self.broker.calendar is not None:
            self.feed.sessions(self.setup.calendars)
        self._check_stats_options()

    @cached_property
    def setup(self) -> RunSetup:
        return RunSetup(self.feed, self.broker, self.first)

    def with_prices(self, frame: pd.DataFrame) -> "Backtester":
        """The same settings on other candles at the same times."""
        other = copy.copy(self)
        other.feed = self.feed.with_prices(frame)
        other.setup = RunSetup(other.feed, self.broker, self.first)
        return other

    def _check_stats_options(self) -> None:
        """Raise now what the statistics would raise after the run."""
        options = {name: value for name, value in self.stats_options.items() if value is not None}
        if isinstance(options.get("benchmark"), str):
            check_asset(options.pop("benchmark"), self.feed.names)
        if is_number(rate := options.get("risk_free")) and rate == 0:
            del options["risk_free"]
        if options:
            statistics(pd.Series(1.0, self.feed.times[self.first :]), **options)

    def segment(self, strategy: Strategy, training: slice, first: int, until: int) -> Segment:
        """A copy of a strategy, fitted on some rows, to trade the rows from `first` to `until`."""
        fitted = working_copy(strategy, self.broker, self.feed, first)
        fit(fitted, self.feed, training)
        return Segment(fitted, until)

    def run(self, strategy: Strategy, check: Check | None = None) -> Result:
        return self.run_segments([self.segment(strategy, slice(self.first), self.first, self.feed.length)], check)

    def run_segments(self, segments: Sequence[Segment], check: Check | None = None) -> Result:
        """Trade segments one after another on one account, from `first`. The last must end with the candles."""
        return finish(self.task(segments, check))

    def task(self, segments: Sequence[Segment], check: Check | None = None) -> Task[Result]:
        """`run_segments`, for playing together with other runs."""
        check = self.check if check is None else check
        run, last = yield from play(segments, self.setup, self.compiled, check)
        fallback_reason = next((segment.fallback_reason for segment in segments if segment.fallback_reason), "")
        series = last.series if len(segments) == 1 else {}
        result = Result(run, last.strategy, self.basis, all(segment.is_compiled for segment in segments), series)
        result.stats_options, result.fallback_reason = self.stats_options, fallback_reason
        return result


def _could_be_a_year(number: int, feed: Feed, may_be_later: bool) -> bool:
    is_both = 1900 < number < 2100 and number <= feed.length
    return is_both and feed.times[0].year <= number and (may_be_later or number <= feed.times[-1].year)


def _choice(settings: Mapping[str, Any], name: str, choices: tuple[Any, ...]) -> Any:
    """A setting that has a few values, of which the first is its default."""
    value = settings.get(name, choices[0])
    check_choice(name, value, choices)
    return value
