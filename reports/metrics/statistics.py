"""The statistics of a run, or of any equity curve, each computed when it is first asked for."""

import weakref
from collections.abc import Callable, Iterator, Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any

import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.common.rates import rates_on_candles
from tapewalk.common.validation import is_finite, is_whole
from tapewalk.errors import SettingError
from tapewalk.reports.metrics import risk, significance, trading
from tapewalk.reports.metrics.annualization import Rates, calendar_from, calendar_of
from tapewalk.reports.metrics.benchmark import (
    BENCHMARK_FIGURES,
    RELATIVE_FIGURES,
    Benchmark,
    aligned,
    benchmark_figures,
    buy_and_hold,
    named_asset,
    relative_figures,
)
from tapewalk.reports.metrics.edge import Edge, edge_of
from tapewalk.reports.metrics.equity_curve import Track, checked_curve, track_of
from tapewalk.reports.metrics.excursions import EXCURSION_FIGURES, excursion_figures, trade_excursions
from tapewalk.reports.metrics.main_figures import MAIN_FIGURES

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

# Figures that are computed together: their names, and the function that gives their values in that order.
Group = tuple[tuple[str, ...], Callable[[Any], tuple[float, ...]]]


def _by_name(*groups: Group) -> dict[str, Group | None]:
    return dict.fromkeys(MAIN_FIGURES) | {name: group for group in groups for name in group[0]}


def _account_return(stats: Any) -> float:
    return stats["total_return"] if stats._record.basis == "equity" else trading.account_return(stats._record)


_CURVE: tuple[Group, ...] = (
    (risk.DRAWDOWN_FIGURES, lambda stats: risk.drawdown_figures(stats.track)),
    (risk.TAIL_FIGURES, lambda stats: risk.tail_figures(stats.track)),
    (risk.SHAPE_FIGURES, lambda stats: risk.shape_figures(stats.track)),
    (("periods_per_year",), lambda stats: (stats.track.calendar.periods_per_year,)),
)
_RELATIVE: tuple[Group, ...] = (
    (BENCHMARK_FIGURES, lambda stats: benchmark_figures(stats.track, stats.benchmark)),
    (RELATIVE_FIGURES, lambda stats: relative_figures(stats.track, stats.benchmark)),
)
_TRADING: tuple[Group, ...] = (
    (("account_return",), lambda stats: (_account_return(stats),)),
    (trading.TRADE_FIGURES, lambda stats: stats._trade_totals.figures()),
    (EXCURSION_FIGURES, lambda stats: excursion_figures(stats._record)),
    (trading.EXPOSURE_FIGURES, lambda stats: trading.exposure_figures(stats._record)),
    (trading.COST_FIGURES, lambda stats: trading.cost_figures(stats._record, stats.track.calendar.years)),
)
_OF_CURVE, _OF_PAIR, _OF_RUN = (
    _by_name(*_CURVE),
    _by_name(*_CURVE, *_RELATIVE),
    _by_name(*_CURVE, *_RELATIVE, *_TRADING),
)


class _Source:
    """The record behind some statistics, held without a cycle.

    A result keeps its statistics. If they kept it in turn, its arrays would wait for the garbage collector, and a loop
    of backtests would pile up gigabytes. So they use it while it lives, and a shallow twin of it afterwards.
    """

    def __init__(self, record: "Record") -> None:
        self._original, self._twin = weakref.ref(record), object.__new__(type(record))
        vars(self._twin).update(vars(record))

    def record(self) -> "Record":
        return self._original() or self._twin

    def __reduce__(self) -> tuple[Any, ...]:
        return _Source, (self._twin,)


class Statistics(Mapping[str, float]):
    """A read-only mapping from a figure's name to a plain number, NaN where undefined. Returns are fractions.

    Made by `statistics` and `judge`. Tables and intervals are attributes and methods, so `dict(stats)` stays quick.
    """

    def __init__(self, track: Track, record: "Record | None" = None, benchmark: Benchmark | None = None) -> None:
        self.track, self._benchmark = track, benchmark
        self._source = None if record is None else _Source(record)
        self._known = track.main_figures()
        self._intervals: dict[tuple[object, ...], significance.Intervals] = {}

    @property
    def _record(self) -> "Record | None":
        return self._source.record() if self._source else None

    def _run(self, purpose: str) -> "Record":
        if (record := self._record) is None:
            raise SettingError(f"{purpose} need the trades of a run, and an equity curve has none")
        return record

    @cached_property
    def _session_days(self) -> Integers | None:
        """The date of each candle's session, where that may differ from the date on the clock."""
        record, yearly = self._record, self.track.calendar.periods_per_year
        if record is None or not yearly > 365 or (yearly % 365 == 0 and record.broker.calendar is None):
            return None
        calendar = record.broker.calendar if isinstance(record.broker.calendar, str) else None
        return record._feed.sessions((calendar,)).days[0, -len(self.track.times) :]

    @property
    def _groups(self) -> dict[str, Group | None]:
        return _OF_RUN if self._source else _OF_CURVE if self._benchmark is None else _OF_PAIR

    def __getitem__(self, name: str) -> float:
        if name not in self._known and (group := self._groups[name]):
            names, compute = group
            self._known.update(zip(names, compute(self), strict=True))
        return self._known[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self._groups)

    def __len__(self) -> int:
        return len(self._groups)

    def __contains__(self, name: object) -> bool:
        return name in self._groups

    def __repr__(self) -> str:
        return "\n".join(f"{name:<27}{value:>14.6g}" for name, value in self.items())

    @cached_property
    def benchmark(self) -> Benchmark | None:
        """What alpha and beta are measured against: its `name` and `values`."""
        if self._benchmark is None and self._record is not None:
            return buy_and_hold(self._record)
        return self._benchmark

    @cached_property
    def excursions(self) -> pd.DataFrame:
        """For each row of the run's trades, the `worst` and `best` price move from its first fill, as fractions."""
        return trade_excursions(self._run("excursions"))

    @cached_property
    def _trade_totals(self) -> trading.TradeTotals:
        return trading.TradeTotals(self._run("figures by tag"))

    @cached_property
    def by_tag(self) -> pd.DataFrame:
        """`profit` and the trades' figures for each tag of their entries. Empty if no trade has a tag."""
        return self._trade_totals.by_tag()

    @cached_property
    def edge(self) -> Edge:
        """What timing and selection `added` a year to the `market`'s own return, and the `t`-statistic of that."""
        return edge_of(self._run("edges over holding"), self.track.calendar.periods_per_year)

    @property
    def drawdown(self) -> "pd.Series[float]":
        """The fall from the highest close so far, at each close: 0 or negative."""
        return pd.Series(self.track.drawdown, self.track.times, name="drawdown", copy=True)

    @property
    def monthly_returns(self) -> "pd.Series[float]":
        """By month of the data's zone, or of a run's sessions. A month without candles is left out."""
        return risk.period_returns(self.track, "M", self._session_days)

    @property
    def yearly_returns(self) -> "pd.Series[float]":
        return risk.period_returns(self.track, "Y", self._session_days)

    def worst_drawdowns(self, count: int = 5) -> pd.DataFrame:
        """The deepest first: `depth`, `peak`, `trough`, `recovery` (NaT if there is none yet) and `days`."""
        return risk.worst_drawdowns(self.track, count)

    def rolling_sharpe(self, window: int) -> "pd.Series[float]":
        """The annual Sharpe ratio of the last `window` returns, at each close that has so many."""
        if not is_whole(window, 2):
            raise SettingError(f"window must be a whole number of candles above 1, not {window!r}")
        return pd.Series(risk.rolling_sharpe(self.track, window), self.track.times[window:], name="sharpe")

    def bootstrap(
        self, confidence: float = 0.95, *, samples: int = 1000, block: int | None = None, seed: int = 0
    ) -> significance.Intervals:
        """Intervals for `.sharpe` and `.max_drawdown`, from resampling the returns in blocks of `block` candles."""
        key = (confidence, samples, block, seed)
        if key not in self._intervals:
            self._intervals[key] = significance.bootstrap(self.track, *key)
        return self._intervals[key]


def statistics(
    equity: "pd.Series[float]",
    *,
    capital: float | None = None,
    risk_free: "float | pd.Series[float]" = 0,
    periods_per_year: float | None = None,
    benchmark: "pd.Series[float] | None" = None,
) -> Statistics:
    """The statistics of an account's value at each close, indexed by time.

    `capital` is what it started with (by default its first value), `risk_free` an annual rate such as 0.04 or a Series
    of them by time, and `benchmark` a Series of prices or equity at the same interval.
    """
    times, values, guard = checked_curve(equity, "equity")
    if capital is not None and not (is_finite(capital) and capital > 0):
        raise SettingError(f"capital must be a positive number, not {capital!r}")
    start = float(values[0] if capital is None else capital)
    track = Track(
        times, values, start, calendar_of(times, periods_per_year), yearly_rates(risk_free, times), guard=guard
    )
    return Statistics(track, None, None if benchmark is None else aligned(benchmark, track))


def judge(
    record: "Record",
    *,
    risk_free: "float | pd.Series[float]" = 0,
    periods_per_year: float | None = None,
    benchmark: "pd.Series[float] | str | None" = None,
) -> Statistics:
    """The statistics of a run from its first decision, on its return basis, with those of its trades and costs.

    `benchmark` is a Series of prices or equity, or the name of one of its assets; by default, buying and holding them.
    """
    known = record._feed.times
    calendar = calendar_from(known, len(known) - len(record.times), periods_per_year)
    track = track_of(record, calendar, yearly_rates(risk_free, record.times))
    if benchmark is None:
        return Statistics(track, record)
    if isinstance(benchmark, str):
        return Statistics(track, record, named_asset(record, benchmark, track))
    return Statistics(track, record, aligned(benchmark, track))


def yearly_rates(risk_free: "float | pd.Series[float] | None", times: "pd.Index[Any]") -> Rates:
    """The setting `risk_free`, checked. A Series gives each return the rate in force at the candle before."""
    if isinstance(risk_free, pd.Series):
        if not isinstance(times, pd.DatetimeIndex):
            raise SettingError("a Series of risk-free rates needs equity that is indexed by time")
        return rates_on_candles("risk_free", risk_free, times)[:-1]
    if risk_free is not None and not (is_finite(risk_free) and -1 < risk_free < 1):
        raise SettingError(f"risk_free is an annual rate as a fraction, such as 0.04 for 4%, not {risk_free!r}")
    return float(risk_free or 0)
