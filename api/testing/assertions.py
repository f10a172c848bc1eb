"""What should hold for any strategy, as assertions. `settings` are those of `backtest`."""

import math
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.data.portfolio import Candles
from tapewalk.engine.results import Record
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import LookAheadError
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.compare import first_difference
from tapewalk.runner.execute import Segment
from tapewalk.runner.lookahead.randomness import Dice
from tapewalk.runner.lookahead.shocks import Future, other_future

_CUTS = 6
_COMPARED = ["time", "asset", "units", "price", "fee", "reason"]


def _divergence(one: Record, other: Record, rows: int | None = None) -> pd.Timestamp | None:
    """The first time, in the first `rows` candles, at which two runs differ by more than rounding."""
    times = one.times[:rows]
    pairs = [(one.equity_values, other.equity_values), (one.position, other.position)]
    pairs += [(values, other.recorded.get(name, values * np.nan)) for name, values in one.recorded.items()]
    found = [times[row] for a, b in pairs if (row := first_difference(a, np.asarray(b)[: len(times)])) is not None]
    first, second = (run.fills.loc[run.fill_rows < len(times), _COMPARED] for run in (one, other))
    shorter, longer = sorted((first, second), key=len)
    differing = [first_difference(longer[name], shorter[name]) for name in _COMPARED] if len(shorter) else []
    found += [longer["time"].iloc[row] for row in (*differing, len(shorter)) if row is not None and row < len(longer)]
    return min(found, default=None)


def assert_no_lookahead(strategy: Strategy, candles: Candles, **settings: Any) -> None:
    """`prepare` passes the thorough check, and replacing the later candles changes no earlier decision."""
    # Fills at the close make a decision show on its own candle, before the replaced ones begin.
    tester = Backtester(candles, **(settings | {"fill": "close"}))
    first, length = tester.first, tester.feed.length
    fitted = tester.segment(strategy, slice(first), first, length).fitted

    def run(frame: pd.DataFrame, check: Any) -> Record:
        with Dice().kept(), Dice(seed=0).replayed():
            return tester.with_prices(frame).run_segments([Segment(fitted, length)], check)

    frame = tester.feed.frame
    try:
        original = run(frame, "thorough" if settings.get("check", True) else False)
    except LookAheadError as error:
        raise AssertionError(f"{type(strategy).__name__} looks ahead. {error}") from error
    traded = first + np.unique(original.fill_rows)
    rows = [*traded[np.linspace(0, len(traded) - 1, min(_CUTS, len(traded)), dtype=int)]]
    rows += [*np.linspace(first, length - 1, _CUTS, dtype=int)]
    for cut in sorted({int(row) + 1 for row in rows} - {length}):
        for way in (Future.BOOM, Future.CRASH):
            changed = run(other_future(frame, cut, way), settings.get("check", True) and length < 2000)
            if (time := _divergence(original, changed, cut - first)) is not None:
                assert_deterministic(strategy, candles, **settings)
                name, later = type(strategy).__name__, tester.feed.times[cut]
                raise AssertionError(
                    f"{name} looks ahead: replacing the candles from {later} changes what it did at {time}"
                )


def assert_deterministic(strategy: Strategy, candles: Candles, **settings: Any) -> None:
    tester = Backtester(candles, **settings)
    if (time := _divergence(tester.run(strategy), tester.run(strategy))) is not None:
        raise AssertionError(f"two runs of {type(strategy).__name__} differ at {time}; seed its random numbers")


def assert_compiled_equals_plain(strategy: Strategy, candles: Candles, **settings: Any) -> None:
    """Raises CompileError if the hooks do not compile."""
    compiled, plain = (Backtester(candles, **(settings | {"compiled": way})).run(strategy) for way in (True, False))
    if (time := _divergence(compiled, plain)) is not None:
        raise AssertionError(f"{type(strategy).__name__} compiled and as plain Python differ at {time}")


def assert_position_within(result: Record, lowest: float = -math.inf, highest: float = math.inf) -> None:
    """No asset's position, in units, was ever outside the bounds: not even between two fills of one candle."""
    fills = result.fills
    outside = fills[
        (fills["position"] < lowest - 1e-9 * abs(lowest)) | (fills["position"] > highest + 1e-9 * abs(highest))
    ]
    if len(outside):
        time, asset, position = outside.iloc[0][["time", "asset", "position"]]
        raise AssertionError(f"at {time} the position in {asset} was {position:g}, outside {lowest:g} to {highest:g}")


def assert_books_balance(result: Record) -> None:
    """The trades' profits, the deposits and the interest on cash add up to the change in equity."""
    change = result.equity_values[-1] - result.capital - result.deposits.sum() - result.cash_interest
    profit, scale = result.trades["pnl"].sum(), result.capital + result.fills["value"].sum()
    if not abs(change - profit) <= 1e-9 * scale:
        raise AssertionError(f"equity changed by {change}, but the trades made {profit}")
