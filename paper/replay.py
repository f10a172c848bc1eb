"""Running one strategy over the journal's candles, and holding it to what it decided before."""

import contextlib
import io
import math
from typing import Any, NamedTuple

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.engine.feed import Feed
from tapewalk.engine.inputs.run_setup import RunSetup
from tapewalk.engine.run import Run
from tapewalk.engine.strategy import Strategy
from tapewalk.engine.tables.logs import log_of
from tapewalk.engine.tables.orders import TERMS, order_rows
from tapewalk.engine.turns import finish
from tapewalk.errors import StrategyError
from tapewalk.jit import backend
from tapewalk.paper.decisions import Rows
from tapewalk.research.optimize.export import records
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.execute import Segment, play
from tapewalk.runner.prepare import Check
from tapewalk.runner.result import Result

# Each candle has a number for each of these. They are compared with a tolerance, which no hash could be: a model's
# last digits may change with the number of rows that it is given.
CHECKS = ("orders", "orders", "fills", "equity")
_PLACED, _ORDER_TERMS, _FILLS, _EQUITY = range(4)
_TOLERANCE = 1e-8


class ReplayError(StrategyError):
    """A replay disagrees with a decision in the journal."""


class Replay(NamedTuple):
    result: Result
    checks: Floats  # by traded candle
    printed: list[str]


class Replayer:
    def __init__(self, name: str, fitted: Strategy, checks: Floats, standing: Rows) -> None:
        """`checks` are the journal's, and `standing` its orders after the last close."""
        self.name, self.fitted, self.checks, self.standing = name, fitted, checks, standing
        self._played = 0  # candles, over all replays

    def replay(self, tester: Backtester, feed: Feed) -> Replay:
        """Trade all of the feed from the start. Raises if that disagrees with the journal."""
        known = len(self.checks)
        # With one new candle there is no future to see, and what repaints shows below.
        check = tester.check and (not known or feed.length - tester.first > known + 1)
        run, result, printed = self._play(tester, feed, feed.length, check)
        checks = _checks_of(run, result)
        differs = ~np.isclose(checks[:known], self.checks, _TOLERANCE, _TOLERANCE)
        if "splits" in run.setup.tables:  # a split rewrites the orders that rest
            differs[:, _ORDER_TERMS] = False
        if differs.any():
            row, column = divmod(int(differs.argmax()), len(CHECKS))
            raise self._disagreement(result, row, f"it gives other {CHECKS[column]}")
        if known:
            then = result if known == len(checks) else self._play(tester, feed, tester.first + known, False)[1]
            if not _are_alike(orders := records(then.next_orders), self.standing):
                found = f"it leaves {_listed(orders)}, and the journal {_listed(self.standing)}"
                raise self._disagreement(result, known - 1, found)
        return Replay(result, checks, printed)

    def _play(self, tester: Backtester, feed: Feed, until: int, check: Check) -> tuple[Run, Result, list[str]]:
        self._played += (until - tester.first) * len(feed.names)
        compiled = False if tester.compiled is None and self._played <= backend.SMALL else tester.compiled
        segment, output = Segment(self.fitted, until), io.StringIO()
        try:
            with contextlib.redirect_stdout(output):
                run, last = finish(play([segment], RunSetup(feed, tester.broker, tester.first), compiled, check))
        except StrategyError:
            if check or not tester.check:
                raise
            return self._play(tester, feed, until, tester.check)  # only the check tells some state from a series
        result = Result(run, last.strategy, tester.basis, segment.is_compiled, last.series)
        return run, result, output.getvalue().splitlines()

    def _disagreement(self, result: Result, row: int, found: str) -> ReplayError:
        return ReplayError(
            f"a replay of {self.name} disagrees with the journal at the candle of {result.times[row]}: {found}. "
            "The strategy repaints, is random or was edited, or a file that it or the broker reads has changed. "
            "Restore it, or start a new journal"
        )


def _checks_of(run: Run, result: Result) -> Floats:
    checks = np.zeros((len(result.times), len(CHECKS)))

    def summed(rows: np.ndarray, *columns: np.ndarray) -> Any:
        """By candle. Weights tell the assets and the columns apart, and the logarithm keeps small numbers in sight."""
        weighted = sum(math.sqrt(place) * np.arcsinh(np.nan_to_num(own) * 1e6) for place, own in enumerate(columns, 2))
        return np.bincount(rows["candle"], weighted * np.sqrt(rows["asset"] + 1.5), len(checks))

    orders, fills = order_rows(run, log_of(run)), result.fill_log
    orders = orders[orders["id"] > 0]  # a target that proves to be met leaves the log, so its fills stand for it
    checks[:, _PLACED] = summed(orders, np.sign(orders["units"]))
    checks[:, _ORDER_TERMS] = summed(orders, *(orders[name] for name in TERMS))
    checks[:, _FILLS] = summed(fills, fills["units"], fills["price"])
    checks[:, _EQUITY] = result.equity_values
    return checks


def _are_alike(orders: Rows, others: Rows) -> bool:
    def numbers(rows: Rows) -> Floats:
        return np.array([[row[name] for name in ("units", "limit", "stop")] for row in rows], float)

    is_same_assets = [row["asset"] for row in orders] == [row["asset"] for row in others]
    return is_same_assets and np.allclose(numbers(orders), numbers(others), 1e-6, 0, equal_nan=True)


def _listed(orders: Rows) -> str:
    def order(row: dict[str, Any]) -> str:
        return f"{row['units']:+.8g}" + "".join(f" {name} {row[name]:.8g}" for name in ("stop", "limit") if row[name])

    return f"the orders [{', '.join(map(order, orders[:5]))}{', ...' * (len(orders) > 5)}]" if orders else "no order"
