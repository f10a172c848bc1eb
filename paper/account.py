"""A spec's strategies on a journal: starting it, taking it up again, and adding closes to it."""

import contextlib
import copy
import dataclasses
import io
import itertools
import sys
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import Strategy, overrides
from tapewalk.paper.candle_rows import RowFormat
from tapewalk.paper.decisions import Decision, decisions_of
from tapewalk.paper.expectation import growth_of
from tapewalk.paper.fitting import fit_anew, restored
from tapewalk.paper.journal import Journal, JournalError
from tapewalk.paper.replay import CHECKS, Replay, Replayer
from tapewalk.paper.seen_feed import SESSION_COLUMNS, SeenFeed
from tapewalk.research.optimize.export import records
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.result import Result
from tapewalk.specs.spec import Spec

_DECIDING_KEYS = ("data", "split", "end", "broker", "returns", "strategies")
_FOR_STATISTICS = {"risk_free": 0.0, "periods_per_year": None, "benchmark": None}
# A catch-up replays each close by itself, but for no more closes than this, nor more rows in all.
_MOST_REPLAYS, _MOST_ROWS = 1000, 50_000_000


def identity_of(spec: Spec) -> dict[str, Any]:
    """What makes a spec the same one. Paths are as they were written, so that its folder can move."""
    values = spec.model.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    values["data"] = spec.source.model_dump(mode="json", by_alias=True, exclude_defaults=True)
    return {key: values.get(key) for key in _DECIDING_KEYS}


def check_same_spec(spec: Spec, journal: Journal) -> None:
    then, now = journal.fact("spec"), identity_of(spec)
    if then is not None and (changed := [f"`{key}`" for key in now if then.get(key) != now[key]]):
        raise JournalError(
            f"the journal in {journal.path.parent} was started with another spec, which differs in "
            f"{' and '.join(changed)}; restore that spec, or choose another folder"
        )


def settings_on(spec: Spec, feed: Feed, **changes: Any) -> dict[str, Any]:
    """The spec's keywords of `backtest` for these candles, with its files read anew and some keys changed."""
    twin = copy.copy(spec)
    vars(twin).pop("settings", None)
    twin.feed, twin.model = feed, spec.model.model_copy(update=changes)
    return twin.settings


class PaperAccounts:
    """One for each strategy and seed. In memory they change only once the journal has."""

    def __init__(self, spec: Spec, journal: Journal, form: RowFormat, first: int) -> None:
        self.spec, self.journal, self.form, self.first = spec, journal, form, first
        self.strategies = {title: own for name in spec.strategies for title, own in spec.titled(name).items()}
        self.rows = np.asfortranarray(journal.rows("candles", form.width))
        self.results: dict[str, Result] = {}  # of the last replay
        self.feed: Feed | None = None  # and its candles
        self._told = journal.rows("sessions", SESSION_COLUMNS)
        self._replayers: list[Replayer] = []

    @classmethod
    def resumed(cls, spec: Spec, journal: Journal) -> "PaperAccounts":
        return cls(spec, journal, RowFormat(**journal.fact("format")), journal.fact("first"))

    @classmethod
    def started(cls, spec: Spec, journal: Journal, candles: pd.DataFrame, now: pd.Timestamp) -> "PaperAccounts":
        """Backtest and fit on the candles so far, and make the first decision at the last of them."""
        assets = spec.source.assets
        is_raw = any(
            own.adjust is False for own in (spec.source, *(assets.values() if isinstance(assets, dict) else ()))
        )
        self = cls(spec, journal, RowFormat.of(candles, is_raw), len(candles) - 1)
        rows = self.form.rows(candles)
        tester = self._tester(rows)
        with contextlib.redirect_stdout(io.StringIO()):
            expected = self._backtests(tester.feed)
        with contextlib.redirect_stdout(sys.stderr):
            fitted = {name: fit_anew(strategy, tester) for name, strategy in self.strategies.items()}
        self._replayers = [Replayer(name, own[0], np.empty((0, len(CHECKS))), []) for name, own in fitted.items()]

        def write_start() -> None:
            journal.set_fact("spec", identity_of(spec))
            journal.set_fact("first", self.first)
            for name, (_, learned) in fitted.items():
                journal.extend(f"learned by {name}", learned)
                journal.add_rows(f"backtest of {name}", expected.get(name, np.empty(0)))

        self._decide(tester, rows, now, False, write_start)
        return self

    @property
    def last_time(self) -> pd.Timestamp:
        return self.form.times(self.rows[-1:, 0])[0]

    def lacks_backtest(self, strategy: Strategy) -> bool:
        return self.spec.model.split is None and overrides(strategy, "fit")

    def _backtests(self, feed: Feed) -> dict[str, Floats]:
        end = self.spec.model.end or self.spec.source.end
        tester = Backtester(feed, **settings_on(self.spec, feed, end=end, **_FOR_STATISTICS))
        results = {name: tester.run(own) for name, own in self.strategies.items() if not self.lacks_backtest(own)}
        return {name: growth_of(result)[result.first_decision :] for name, result in results.items()}

    def _tester(self, rows: Floats) -> Backtester:
        source, folder = self.spec.source, self.spec.folder
        feed = Feed.of(self.form.candles(rows), contracts=True)  # the source has checked the signs of its prices
        feed = feed.with_detail(source.load_detail(folder)).with_universe(source.load_universe(folder))
        settings = settings_on(self.spec, feed, split=None, end=None, **_FOR_STATISTICS)
        return Backtester(feed, **settings | {"start": self.first})

    def _replays(self, tester: Backtester, feed: SeenFeed) -> list[Replay]:
        if not self._replayers:
            journal, count = self.journal, len(self.strategies)
            last = [Decision.from_json(line) for _, line in journal.decisions(journal.decision_count - count)]
            standing = {decision.strategy: decision.orders or [] for decision in last}
            with contextlib.redirect_stdout(sys.stderr):
                self._replayers = [
                    Replayer(
                        name,
                        restored(strategy, tester, journal.content(f"learned by {name}")),
                        journal.rows(f"checks of {name}", len(CHECKS)),
                        standing[name],
                    )
                    for name, strategy in self.strategies.items()
                ]
        self.feed = feed
        return [replayer.replay(tester, feed) for replayer in self._replayers]

    def verify(self) -> None:
        """Replay the journal as it stands."""
        tester = self._tester(self.rows)
        replays = self._replays(tester, SeenFeed(tester.feed, len(self.rows), self._told))
        self.results = {name: replay.result for name, replay in zip(self.strategies, replays, strict=True)}

    def add(self, new: Floats, now: pd.Timestamp, is_late: bool) -> Iterator[None]:
        """Decide at each of some new candles, in order. Yields whenever the journal has gained decisions."""
        rows = np.asfortranarray(np.concatenate([self.rows, new]))
        tester = self._tester(rows)
        replays = min(len(new), _MOST_REPLAYS, max(_MOST_ROWS // (len(rows) * len(self.form.assets)), 1))
        for count in range(len(rows) - replays + 1, len(rows) + 1):
            self._decide(tester, rows[:count], now, is_late or count < len(rows))
            yield

    def _decide(
        self, tester: Backtester, rows: Floats, now: pd.Timestamp, is_late: bool, also: Callable[[], None] | None = None
    ) -> None:
        journal, feed = self.journal, SeenFeed(tester.feed, len(rows), self._told)
        replays = dict(zip(self.strategies, self._replays(tester, feed), strict=True))
        known = max(len(self.rows) - self.first, 0)
        told, printed = feed.told_from(self.first + known), journal.fact("printed", {})
        by_strategy = [decisions_of(name, own.result, known, now, is_late) for name, own in replays.items()]
        decisions = itertools.chain.from_iterable(zip(*by_strategy, strict=True))
        with journal.transaction():
            if also is not None:
                also()
            journal.set_fact("format", dataclasses.asdict(self.form))
            journal.set_fact("printed", {name: len(replay.printed) for name, replay in replays.items()})
            journal.add_rows("candles", rows[len(self.rows) :])
            journal.add_rows("sessions", told)
            for name, replay in replays.items():
                journal.add_rows(f"checks of {name}", replay.checks[known:])
            journal.add_decisions((own.strategy, own.time.isoformat(), own.as_json()) for own in decisions)
        self.rows, self._told = rows, np.concatenate([self._told, told])
        for replayer, (name, replay) in zip(self._replayers, replays.items(), strict=True):
            replayer.checks = np.concatenate([replayer.checks, replay.checks[known:]])
            replayer.standing, self.results[name] = records(replay.result.next_orders), replay.result
            for line in replay.printed[printed.get(name, 0) :]:
                print(line, file=sys.stderr)
