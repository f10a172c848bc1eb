"""A track record: the curve, returns and times that every figure is computed from."""

from dataclasses import dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.frames import lazy_copy
from tapewalk.errors import DataError
from tapewalk.reports.metrics.annualization import Annualization, Rates, years_of
from tapewalk.reports.metrics.main_figures import Pieces, compound, main_figures, returns_of
from tapewalk.reports.metrics.numeric import mean

if TYPE_CHECKING:
    from tapewalk.engine.results import Record


@dataclass(eq=False)
class Track:
    times: "pd.Index[Any]"
    equity: Floats
    capital: float
    calendar: Annualization
    risk_free: Rates
    own_returns: Floats | None = None  # where returns are not just the ratios of `equity`
    guard: object = None  # see `Curve`

    @cached_property
    def returns(self) -> Floats:
        return returns_of(self.equity, self.capital) if self.own_returns is None else self.own_returns

    @cached_property
    def growth(self) -> Floats:
        """What 1 of starting capital has become at each close."""
        return self.equity / self.capital if self.own_returns is None else compound(self.own_returns)

    @cached_property
    def drawdown(self) -> Floats:
        peaks = np.maximum.accumulate(self.growth)
        np.maximum(peaks, 1.0, out=peaks)
        np.divide(self.growth, peaks, out=peaks)
        return np.subtract(peaks, 1.0, out=peaks)

    @property
    def pieces(self) -> Pieces:
        return Pieces(self.equity, self.capital) if self.own_returns is None else Pieces(self.own_returns)

    @property
    def excess(self) -> tuple[Pieces, float]:
        """Returns, and the risk-free return of one candle that is still to be taken off them."""
        return excess_of(self.pieces, self.calendar, self.risk_free)

    @property
    def mean_risk_free(self) -> float:
        return mean(self.risk_free) if isinstance(self.risk_free, np.ndarray) else self.risk_free

    def main_figures(self) -> dict[str, float]:
        return main_figures(self.equity, self.capital, self.calendar, self.risk_free, self.own_returns)

    def rates(self, returns: slice | Integers) -> Rates:
        """The risk-free rate for some of the returns."""
        return self.risk_free[returns] if isinstance(self.risk_free, np.ndarray) else self.risk_free

    def dated(self, purpose: str) -> pd.DatetimeIndex:
        if not isinstance(self.times, pd.DatetimeIndex):
            raise DataError(f"{purpose} need equity that is indexed by time")
        return self.times


def excess_of(returns: Pieces, calendar: Annualization, risk_free: Rates) -> tuple[Pieces, float]:
    if isinstance(risk_free, np.ndarray) and returns.size:
        return Pieces(calendar.excess(np.concatenate([*returns]), risk_free)[0]), 0.0
    return returns, 0.0 if isinstance(risk_free, np.ndarray) else calendar.per_candle(risk_free)


def track_of(record: "Record", calendar: Annualization, risk_free: Rates) -> Track:
    """A run from its first decision. `calendar` and `risk_free` are those of all its candles."""
    times, equity, first = record.times, record.equity_values, record.first_decision
    returns = None if record.returns_follow_equity else record.return_values
    if not first:
        return Track(times, equity, record.capital, calendar, risk_free, returns)
    pays_at_once = record.broker.fill == "close"  # the costs of the first decision fall in its own candle
    if returns is not None:
        before, returns = returns[first - 1], returns[first:].copy()
        returns[:1] += before * (1 + returns[:1]) * pays_at_once
    times, rates = times[first:], risk_free[first:] if isinstance(risk_free, np.ndarray) else risk_free
    capital = float(equity[first - pays_at_once])
    return Track(times, equity[first:], capital, calendar._replace(years=years_of(times)), rates, returns)


class Curve(NamedTuple):
    times: "pd.Index[Any]"
    values: Floats
    # Figures are computed later, by when the caller may have edited their Series in place. While this second Series
    # over the same values lives, pandas copies them before it writes.
    guard: object


def checked_curve(curve: object, name: str, *, gaps: bool = False) -> Curve:
    """The rising times and the values of a user's equity or prices. With `gaps`, missing values are dropped."""
    if isinstance(curve, pd.DataFrame) and curve.shape[1] == 1:
        curve = curve.iloc[:, 0]
    elif isinstance(curve, list | tuple) or (isinstance(curve, np.ndarray) and curve.ndim == 1):
        curve = pd.Series(curve)
    if not isinstance(curve, pd.Series):
        raise DataError(f"{name} must be a pandas Series, one value a candle, not {type(curve).__name__}")
    if curve.empty:
        raise DataError(f"{name} is empty")
    if curve.dtype.kind not in "fiuO":
        raise DataError(f"{name} must hold numbers, not {curve.dtype}")
    curve = lazy_copy(curve)
    try:
        values: Any = (curve if curve.dtype == np.float64 else curve.astype(np.float64)).to_numpy()
    except (TypeError, ValueError) as error:
        raise DataError(f"{name} must hold numbers: {error}") from None
    lowest = values.min()
    if gaps and np.isnan(lowest):
        return checked_curve(curve.dropna(), name)
    times = _as_times(curve.index, name)
    if isinstance(times, pd.DatetimeIndex):
        if not times.is_monotonic_increasing:
            if times.hasnans:
                raise DataError(f"{name} has a row without a time")
            order = times.argsort()
            times, values = times[order], values[order]
        if not times.is_unique:
            raise DataError(f"{name} has two values at {times[times.duplicated()][0]}")
    if not (lowest > 0 and values.max() < np.inf):
        _check_ruin(times, values, name)
    return Curve(times, values, curve)


def _as_times(index: "pd.Index[Any]", name: str) -> "pd.Index[Any]":
    if isinstance(index, pd.PeriodIndex):
        return index.to_timestamp()
    if isinstance(index, pd.DatetimeIndex) or index.dtype.kind in "fiu":
        return index
    try:
        return pd.DatetimeIndex(pd.to_datetime(index, format="ISO8601"))
    except (TypeError, ValueError):
        raise DataError(
            f"{name} must be indexed by time, not by values such as {index[0]!r}: convert them with pandas.to_datetime"
        ) from None


def _check_ruin(times: "pd.Index[Any]", values: Floats, name: str) -> None:
    """A curve may reach zero or less only by ruin, after which it stays put."""
    if not (finite := np.isfinite(values)).all():
        row = int(np.argmin(finite))
        raise DataError(f"{name} is {values[row]} at {times[row]}: drop or fill such rows")
    row = int(np.argmax(values <= 0))
    if row == 0 or (values[row:] != values[row]).any():
        raise DataError(
            f"{name} is {values[row]:g} at {times[row]}, and no return can be measured from there: "
            "pass the value of the whole account, not its returns or its profit"
        )
