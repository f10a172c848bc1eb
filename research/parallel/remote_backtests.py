"""Running whole backtests on a Dask cluster, such as one for each training seed."""

import contextlib
import threading
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from tapewalk.engine.strategy import Strategy
from tapewalk.errors import StrategyError, warn
from tapewalk.research.parallel.scheduler import LOST, Scheduler
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.result import Result

_turn = threading.Lock()  # threads of one worker have random seeds and globals in common


class _Backtests:
    fits = True

    def __init__(self, tester: Backtester, strategies: Sequence[Strategy]) -> None:
        self.feed, self._tester, self._strategies = tester.feed, tester, strategies

    def opened(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()

    def run(self, places: Sequence[int]) -> list[Result]:
        with _turn:
            return [self._tester.run(self._strategies[place]) for place in places]


def run_on_cluster(
    tester: Backtester, strategies: Mapping[str, Strategy], client: Any, notify: Callable[[str], None] = warn
) -> dict[str, Result]:
    """`tester.run` for each strategy, on a Dask client or at a scheduler's address. The first error is raised.

    A file that a strategy writes stays on its worker; what it learned comes back in `result.strategy`.
    """
    names, members = list(strategies), list(strategies.values())
    found: dict[str, Result] = {}
    with Scheduler(_Backtests(tester, members), members, None, None, client, notify) as scheduler:
        for places, results in scheduler.each("run", np.arange(len(names)), lambda places: (places.tolist(),)):
            if results is None:
                raise StrategyError(f"{names[places[0]]} cannot be run: {LOST}")
            found |= {names[place]: result for place, result in zip(places, results, strict=True)}
    return {name: found[name] for name in names}
