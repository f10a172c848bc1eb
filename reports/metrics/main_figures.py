"""The figures that every run and every trial of a sweep needs, from plain arrays."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.jit.kernels import kernel
from tapewalk.reports.metrics.annualization import Annualization, Rates
from tapewalk.reports.metrics.numeric import NEGLIGIBLE, ratio

MAIN_FIGURES = ("total_return", "cagr", "volatility", "sharpe", "sortino", "calmar", "max_drawdown")
_BLOCK = 256
_PIECE = 1 << 15


class Moments(NamedTuple):
    """Of the returns of one candle, in the order that `probabilistic_sharpe` takes them."""

    sharpe: float
    size: int
    skew: float
    kurtosis: float  # raw: 3 for a normal distribution


def main_figures(
    equity: Floats, capital: float, calendar: Annualization, risk_free: Rates = 0.0, returns: Floats | None = None
) -> dict[str, float]:
    """The `MAIN_FIGURES` of N closing equities, unchecked. `returns` (N - 1), if given, stand in for the equity's."""
    if isinstance(risk_free, np.ndarray):
        excess_returns, _ = calendar.excess(returns_of(equity, capital) if returns is None else returns, risk_free)
        ratios = main_figures(equity, capital, calendar, 0.0, excess_returns)
        return main_figures(equity, capital, calendar, 0.0, returns) | {
            key: ratios[key] for key in ("sharpe", "sortino")
        }
    if returns is not None:
        equity, capital, returns = compound(returns), 1.0, frozen(returns)
    count, hurdle = len(equity) - 1, calendar.per_candle(risk_free)
    centre, total, squares, shortfalls, trough = _one_pass(frozen(equity), float(capital), returns, hurdle)
    excess = centre + total / count - hurdle if count else math.nan
    deviation = math.sqrt(max(squares - total * total / count, 0.0) / (count - 1)) if count > 1 else math.nan
    downside = math.sqrt(shortfalls / count) if count else math.nan
    growth, scale = float(equity[-1] / capital), math.sqrt(calendar.periods_per_year)
    cagr = annual_growth(growth, calendar.years)
    return {
        "total_return": growth - 1,
        "cagr": cagr,
        "volatility": deviation * scale,
        "sharpe": ratio(excess, deviation) * scale,
        "sortino": ratio(excess, downside) * scale,
        "calmar": ratio(cagr, 1 - trough),
        "max_drawdown": trough - 1,
    }


def annual_growth(growth: float, years: float) -> float:
    """-1 once everything is lost; NaN over a span so short that a year of it overflows."""
    if not years > 0:
        return math.nan
    if growth <= 0:
        return -1.0
    exponent = math.log(growth) / years
    return math.expm1(exponent) if exponent < 700 else math.nan


def compound(returns: Floats) -> Floats:
    """The growth of 1, a value longer than `returns`. It stays where a loss of 100% or more leaves it."""
    curve = np.empty(len(returns) + 1)
    curve[0] = 1.0
    np.add(returns, 1.0, out=curve[1:])
    if curve.min() <= 0:
        curve[int(np.argmax(curve <= 0)) + 1 :] = 1.0
    return np.cumprod(curve, out=curve)


def returns_of(equity: Floats, capital: float) -> Floats:
    """N - 1 returns: the first is from `capital`, and those after ruin are 0."""
    returns = np.empty(len(equity) - 1)
    _fill_returns(frozen(equity), float(capital), returns)
    return returns


class Pieces:
    """Returns, a few at a time, so that a long run's never take memory all at once.

    With `capital`, `values` are the equity from which they come; without, they are the returns themselves.
    """

    def __init__(self, values: Floats, capital: float | None = None) -> None:
        self._values, self._capital, self.size = values, capital, len(values) - (capital is not None)

    @property
    def begins(self) -> range:
        return range(0, self.size, _PIECE)

    def at(self, rows: Integers) -> Floats:
        """Those of some rising rows."""
        if self._capital is None:
            return self._values[rows]
        pairs = np.empty(2 * len(rows))
        pairs[::2], pairs[1::2] = self._values.take(rows), self._values.take(rows + 1)
        return returns_of(pairs, pairs[0] if rows[0] else self._capital)[::2]

    def __iter__(self) -> Iterator[Floats]:
        for begin in self.begins:
            if self._capital is None:
                yield frozen(self._values[begin : begin + _PIECE])
            else:
                equity = self._values[begin : begin + _PIECE + 1]
                yield frozen(returns_of(equity, equity[0] if begin else self._capital))


def candle_moments(
    equity: Floats | None = None, capital: float | None = None, *, returns: Floats | None = None, hurdle: float = 0.0
) -> Moments:
    """The per-candle Sharpe ratio, count, skew and raw kurtosis of `returns`, or of those of `equity`.

    `hurdle` is the risk-free return of one candle. Skew and kurtosis have no small-sample correction.
    """
    if returns is not None:
        return moments_of(Pieces(returns), hurdle)
    if equity is None:
        raise TypeError("candle_moments needs equity or returns")
    return moments_of(Pieces(equity, equity[0] if capital is None else capital), hurdle)


def moments_of(returns: Pieces, hurdle: float) -> Moments:
    count = returns.size
    if count < 2:
        return Moments(math.nan, count, math.nan, math.nan)
    # Each piece is summed about its own mean, and those sums are moved to the mean of all: one pass, and as exact.
    sizes, means, squares, cubes, fourths = np.array([_central_sums(piece) for piece in returns]).T
    average = float(means[0] + sizes @ (means - means[0]) / count)
    away = means - average
    second = float((squares + sizes * away**2).sum() / count)
    third = float((cubes + 3 * away * squares + sizes * away**3).sum() / count)
    fourth = float((fourths + 4 * away * cubes + 6 * away**2 * squares + sizes * away**4).sum() / count)
    deviation = math.sqrt(second * count / (count - 1))
    if deviation < NEGLIGIBLE:
        return Moments(math.nan, count, math.nan, math.nan)
    return Moments((average - hurdle) / deviation, count, third / second**1.5, fourth / second**2)


@kernel(reorder_sums=True)
def _one_pass(
    equity: Floats, capital: float, returns: Floats | None, hurdle: float
) -> tuple[float, float, float, float, float]:
    """A centre, the sums of returns less it and of their squares, squared shortfalls, and the least equity / peak.

    Sums are taken about the first return, so that steady growth has a deviation of zero and not of rounding.
    """
    size = len(equity)
    centre = total = squares = shortfalls = 0.0
    if size > 1:
        centre = equity[1] / capital - 1.0 if returns is None else returns[0]
        shortfalls = (centre - hurdle) * (centre - hurdle) if centre < hurdle else 0.0
    peak, trough = capital, 1.0
    # Positive floats are in the order of their bits, and LLVM finds extremes several at a time only of integers.
    bits, extremes = equity.view(np.int64), np.empty(2)
    extreme_bits = extremes.view(np.int64)
    begin, end = 0, 2 if size > 1 else size
    while begin < size:
        low = high = bits[begin]
        for step in range(end - begin if begin else 0):
            row = np.uint64(begin + step)  # unsigned, or Numba's check for negative indices stops vectorising
            now, previous = equity[row], np.uint64(begin + step - 1)
            if returns is None:
                change = now / equity[previous] - 1.0 if equity[previous] > 0 else 0.0
            else:
                change = returns[previous]
            shortfall = change - hurdle if change < hurdle else 0.0
            total += change - centre
            squares += (change - centre) * (change - centre)
            shortfalls += shortfall * shortfall
            own = bits[row]
            low, high = own if own < low else low, own if own > high else high
        extreme_bits[0], extreme_bits[1] = low, high
        lowest, highest = extremes[0], max(extremes[1], peak)
        if begin and (highest == peak or lowest >= highest * trough):
            peak, trough = highest, lowest / peak if lowest < peak * trough else trough
        else:  # the order matters, and a running peak cannot be vectorised
            for step in range(end - begin):
                now = equity[np.uint64(begin + step)]
                peak = now if now > peak else peak
                if now < peak * trough:
                    trough = now / peak
        begin, end = end, end + _BLOCK if end + _BLOCK < size else size
    return centre, total, squares, shortfalls, trough


@kernel
def _fill_returns(equity: Floats, capital: float, returns: Floats) -> None:
    for row in range(len(returns)):
        returns[row] = equity[row + 1] / equity[row] - 1.0 if equity[row] > 0 else 0.0
    if len(returns):
        returns[0] = equity[1] / capital - 1.0 if capital > 0 else 0.0


@kernel(reorder_sums=True)
def _central_sums(returns: Floats) -> tuple[int, float, float, float, float]:
    """The count, the mean, and the sums of the second, third and fourth powers about it."""
    total = second = third = fourth = 0.0
    for row in range(len(returns)):
        total += returns[row]
    average = total / len(returns)
    for row in range(len(returns)):
        distance = returns[row] - average
        square = distance * distance
        second += square
        third += square * distance
        fourth += square * square
    return len(returns), average, second, third, fourth
