"""Finer candles, trades or quotes, checked against the candles that they lie in."""

from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from tapewalk import data
from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.common.times import first_instants, per_second, ticks
from tapewalk.data.candles import column
from tapewalk.data.checks import PRICES, QUOTES
from tapewalk.data.intervals import DAY, calendar_step, format_interval, interval_of
from tapewalk.data.quotes import enclosed, sides, twice_as_far
from tapewalk.data.timezones import written_times
from tapewalk.engine.broker import check_names
from tapewalk.engine.inputs.dated import span_of
from tapewalk.errors import DataError, SettingError
from tapewalk.jit.kernels import kernel

_PRICE_COLUMNS = frozenset({*PRICES, "price", "bid", "ask", *QUOTES["bid"], *QUOTES["ask"]})
_ROUNDING = 1e-6
_STRAY = 0.02  # of the price
_OFF_QUOTE = 0.05  # of the candles
_MEND = "give detail of the same market, zone, hours and adjustment, or make the candles from it with `resample`"
Columns = Sequence[Floats]  # open, high, low, close
Mask = NDArray[np.bool_]


class Detail(NamedTuple):
    """One asset's. A trade or a quote is a flat candle."""

    ticks: Integers
    nanoseconds_a_tick: int
    prices: Columns
    volume: Floats | None
    quotes: tuple[Columns, Columns] | None  # bid and ask
    starts: Integers  # by candle, its first row
    ends: Integers  # and the row after its last; equal where detail is missing
    reach: tuple[Floats, Floats] | None  # with quotes, each candle's lowest bid and highest ask

    def with_doubled_spreads(self) -> "Detail":
        assert self.quotes is not None
        quotes = list(twice_as_far(self.quotes[0], self.prices)), list(twice_as_far(self.quotes[1], self.prices))
        return self._replace(quotes=quotes, reach=_reach(quotes, self.starts, self.ends))


def _reach(quotes: tuple[Columns, Columns], starts: Integers, ends: Integers) -> tuple[Floats, Floats]:
    return _each(np.minimum, quotes[0][2], starts, ends), _each(np.maximum, quotes[1][1], starts, ends)


def details_of(
    given: Any,
    times: pd.DatetimeIndex,
    interval: pd.Timedelta,
    candles: Mapping[str, Columns],
    real_shares: Floats | None,
    quotes: tuple[Floats, Floats] | None,
) -> dict[str, Detail]:
    """By asset name. `given` is one asset's detail, or a dict of them.

    `real_shares` is that of adjusted candles, and `quotes` are the candles' own.
    """
    names = list(candles)
    if not isinstance(given, Mapping):
        if len(names) > 1:
            raise SettingError(f"a portfolio takes its detail by asset, as in detail={{{names[0]!r}: minutes}}")
        given = {names[0]: given}
    check_names("detail", given, names)
    found = {}
    for name, source in given.items():
        try:
            place = names.index(name)
            shares = None if real_shares is None else real_shares[place]
            spreads = quotes and [side[:, place] - candles[name] for side in quotes]
            found[name] = _detail(data.read_detail(source), times, interval, candles[name], shares, spreads)
        except DataError as error:
            raise DataError(f"the detail{f' of {name}' if len(names) > 1 else ''}: {error}") from None
    return found


def _detail(
    frame: pd.DataFrame,
    times: pd.DatetimeIndex,
    interval: pd.Timedelta,
    candles: Columns,
    shares: Floats | None,
    spreads: Sequence[Floats] | None,
) -> Detail:
    """`spreads` are the candles' bids and asks, less their prices."""
    stamps = pd.DatetimeIndex(written_times(frame))
    stamps = first_instants(stamps, times.tz) if stamps.tz is None else stamps
    if per_second(stamps) < per_second(times):
        stamps = stamps.as_unit(times.unit)
    starts, ends = _rows_within(stamps, times, interval)
    ends = np.where(np.isnan(candles[3]), starts, ends)
    if (starts == ends).all():
        raise DataError(f"it runs {span_of(stamps)}, wholly outside the candles, which run {span_of(times)}; {_MEND}")

    if shares is not None:
        frame = _adjusted_alike(frame, starts, ends, candles[0], shares)
    volume, quotes = None, None
    if "close" not in frame and "price" not in frame:
        bid, ask = column(frame, "bid"), column(frame, "ask")
        prices, quotes = [(bid + ask) / 2] * 4, ([bid] * 4, [ask] * 4)
        is_whole = _check_quotes(bid, ask, starts, ends, times, candles)
    else:
        are_candles = "close" in frame
        prices = [column(frame, name if are_candles else "price") for name in PRICES]
        volume = column(frame, name) if (name := "volume" if are_candles else "size") in frame else None
        if are_candles and (both := sides(frame)) is not None:
            quotes = list(both[0][:, 0]), list(both[1][:, 0])
        is_full = partial(_is_full, stamps, interval, ends - starts) if are_candles else bool
        is_whole = _check_prices(prices, starts, ends, is_full, times, candles)
    if volume is not None and np.isnan(volume[0]) and np.isnan(volume).all():
        volume = None
    ends = np.where(is_whole, ends, starts)
    if quotes is None and spreads is not None:
        quotes = _shifted(prices, spreads[0], starts, ends), _shifted(prices, spreads[1], starts, ends)
    reach = None if quotes is None else _reach(quotes, starts, ends)
    return Detail(ticks(stamps), 10**9 // per_second(stamps), prices, volume, quotes, starts, ends, reach)


def _adjusted_alike(
    frame: pd.DataFrame, starts: Integers, ends: Integers, opens: Floats, shares: Floats
) -> pd.DataFrame:
    """Detail that is nearer to the prices as they were traded than to the candles, scaled as those were."""
    names = [name for name in frame if name in _PRICE_COLUMNS]
    has_rows = starts < ends
    own, adjusted = column(frame, names[0])[starts[has_rows]], opens[has_rows]
    if np.abs(own * shares[has_rows] - adjusted).sum() >= np.abs(own - adjusted).sum():
        return frame
    factors = np.repeat(shares, np.diff(starts[1:], prepend=0, append=len(frame)))
    return frame.assign(**{str(name): column(frame, name) * factors for name in names})


def _shifted(prices: Columns, gaps: Floats, starts: Integers, ends: Integers) -> list[Floats]:
    """Detail moved to a side: as far as its candle's open lies from that side, and at the end as far as its close."""
    gaps, has_rows = np.nan_to_num(gaps), starts < ends
    moved = np.array(prices) + np.repeat(gaps[0], np.diff(starts[1:], prepend=0, append=len(prices[0])))
    lasts = ends[has_rows] - 1
    moved[3, lasts] = prices[3][lasts] + gaps[3, has_rows]
    return list(enclosed(moved))


def _rows_within(
    stamps: pd.DatetimeIndex, times: pd.DatetimeIndex, interval: pd.Timedelta
) -> tuple[Integers, Integers]:
    opens = ticks(times.as_unit(stamps.unit))
    if interval < DAY:
        closes = opens + interval // pd.Timedelta(1, stamps.unit)
    else:
        closes = ticks(first_instants(times.tz_localize(None) + calendar_step(interval), times.tz).as_unit(stamps.unit))
    return _spans(ticks(stamps), opens, frozen(closes, np.int64))


@kernel
def _spans(stamps: Integers, opens: Integers, closes: Integers) -> tuple[Integers, Integers]:
    """Each candle's first row and the row after its last."""
    starts, ends = np.empty(len(opens), np.int64), np.empty(len(opens), np.int64)
    row = usual = 0
    for candle in range(len(opens)):
        while row < len(stamps) and stamps[row] < opens[candle]:
            row += 1
        close = min(closes[candle], opens[candle + 1]) if candle + 1 < len(opens) else closes[candle]
        starts[candle] = row
        if row + usual <= len(stamps) and usual > 0 and stamps[row + usual - 1] < close:  # most are like the one before
            row += usual
        while row < len(stamps) and stamps[row] < close:
            row += 1
        ends[candle], usual = row, row - starts[candle]
    return starts, ends


def _each(reduction: np.ufunc, values: Floats, starts: Integers, ends: Integers) -> Floats:
    """For each candle, of its rows; NaN without any."""
    found, has_rows = np.full(len(starts), np.nan), starts < ends
    if has_rows.any():
        first, last = starts[has_rows], ends[has_rows]
        if np.array_equal(first[1:], last[:-1]):
            found[has_rows] = reduction.reduceat(values[: last[-1]], first)
        else:
            found[has_rows] = reduction.reduceat(values[: last[-1]], np.column_stack([first, last]).ravel()[:-1])[::2]
    return frozen(found)


def _is_full(stamps: pd.DatetimeIndex, interval: pd.Timedelta, counts: Integers) -> Mask:
    """Which candles have a finer one for every moment."""
    fine = interval_of(stamps) if len(stamps) > 1 else interval / 2
    if fine > interval and counts.max() == 1:
        raise DataError(f"its {format_interval(fine)} candles are longer than those traded; give finer ones")
    return counts >= interval / fine


def _check_prices(
    fine: Columns,
    starts: Integers,
    ends: Integers,
    is_full: Callable[[], Any],
    times: pd.DatetimeIndex,
    candles: Columns,
) -> Mask:
    """Which candles their detail adds up to. It may fall short of one only where some of it may be missing."""
    has_rows = starts < ends
    own = (
        fine[0].take(starts, mode="clip"),
        _each(np.maximum, fine[1], starts, ends),
        _each(np.minimum, fine[2], starts, ends),
        fine[3].take(ends - 1, mode="clip"),
    )
    rounding = _ROUNDING * np.maximum(np.abs(candles[1]), np.abs(candles[2]))
    differs = np.array([np.abs(one - other) > rounding for one, other in zip(own, candles, strict=True)]) & has_rows
    if not differs.any():
        return has_rows
    contradicts = differs & is_full()
    contradicts[1] |= own[1] > candles[1] + rounding
    contradicts[2] |= own[2] < candles[2] - rounding
    if contradicts.any():
        row = int(contradicts.any(axis=0).argmax())
        field = next(field for field in (1, 2, 0, 3) if contradicts[field, row])
        raise DataError(
            f"it contradicts the candle of {times[row]}: its {PRICES[field]} is {own[field][row]:.10g}, "
            f"and the candle's {candles[field][row]:.10g}; {_MEND}"
        )
    is_whole: Mask = has_rows & ~differs.any(axis=0)
    return is_whole


def _check_quotes(
    bid: Floats, ask: Floats, starts: Integers, ends: Integers, times: pd.DatetimeIndex, candles: Columns
) -> Mask:
    """Which candles their quotes cover.

    Candles may be of bids, mids or trades; quotes move between trades, and some trades print away from them. So quotes
    contradict the candles only if one strays far, or if they often come no nearer than a spread and a usual range.
    """
    high, low = candles[1], candles[2]
    slack = np.nanmedian(high - low) + _each(np.maximum, ask - bid, starts, ends) + _ROUNDING * np.abs(high)
    top, bottom = _each(np.maximum, bid, starts, ends), _each(np.minimum, ask, starts, ends)
    lowest, highest = _each(np.minimum, bid, starts, ends), _each(np.maximum, ask, starts, ends)
    far = slack + (high - low) + _STRAY * np.abs(high)
    is_above, is_below = top > high + far, bottom < low - far
    all_above, all_below = lowest > high + slack, highest < low - slack
    if np.count_nonzero(all_above | all_below) > _OFF_QUOTE * np.count_nonzero(starts < ends):
        is_above, is_below = is_above | all_above, is_below | all_below
    if (is_above | is_below).any():
        row = int((is_above | is_below).argmax())
        quote = f"a bid of {top[row]:.10g}" if is_above[row] else f"an ask of {bottom[row]:.10g}"
        raise DataError(
            f"it contradicts the candle of {times[row]}: it has {quote}, and the candle runs from {low[row]:.10g} to "
            f"{high[row]:.10g}; {_MEND}"
        )
    is_whole: Mask = (highest >= high - slack) & (lowest <= low + slack) & ~(all_above | all_below)
    return is_whole
