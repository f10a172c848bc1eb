"""Following a source: what is new, what was revised, and when to look again."""

import contextlib
import dataclasses
import math
import os
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Self

import pandas as pd

from tapewalk import reports
from tapewalk.arrays import Floats
from tapewalk.common.files import FileInUse, file_digest
from tapewalk.data.portfolio import assets_of
from tapewalk.errors import DataError, SettingError
from tapewalk.paper.account import PaperAccounts, check_same_spec
from tapewalk.paper.decisions import Decision
from tapewalk.paper.journal import Journal
from tapewalk.paper.results_folder import REVISIONS, write_folder
from tapewalk.paper.revisions import rescale, revisions_in
from tapewalk.paper.sources import Arrivals, Sources
from tapewalk.reports.formatting import counted, plain
from tapewalk.research.parallel.code_hash import CodeHash
from tapewalk.runner.result import Result
from tapewalk.specs.provenance import inputs_of
from tapewalk.specs.spec import Spec

OnDecision = Callable[[Decision], object]
_WRITING_SHARE = 0.25  # of the time, at most, goes to the report
_RETRY = 5.0  # seconds between looks at a source that has failed


def _to_stderr(line: str) -> None:
    print(line, file=sys.stderr)


def paper_trade(
    spec: str | os.PathLike[str] | Spec,
    journal: str | os.PathLike[str],
    *,
    once: bool = False,
    on_decision: OnDecision = print,
    notify: Callable[[str], object] = _to_stderr,
) -> dict[str, Result]:
    """Trade a spec's strategies forward on paper, with a journal in the folder `journal`. No order is sent.

    `on_decision` gets each strategy's `Decision` at each close, and `notify` lines about the source. With `once` it
    does what is due and returns the results so far, by strategy; otherwise it goes on until it is interrupted.
    """
    with PaperTrader(spec, journal, on_decision=on_decision, notify=notify) as trader:
        if once:
            trader.once()
        else:
            trader.follow()
        return trader.results


class PaperTrader:
    """`paper_trade`, for a loop of your own. It holds the journal until it is closed."""

    def __init__(
        self,
        spec: str | os.PathLike[str] | Spec,
        journal: str | os.PathLike[str],
        *,
        on_decision: OnDecision = print,
        notify: Callable[[str], object] = _to_stderr,
    ) -> None:
        self._spec = spec if isinstance(spec, Spec) else Spec(spec)
        self._on_decision, self._notify = on_decision, notify
        self._sources = Sources(self._spec.source, self._spec.folder)
        self._journal = Journal(Path(journal).expanduser())
        with contextlib.ExitStack() as stack:
            stack.callback(self.close)
            check_same_spec(self._spec, self._journal)
            reports.check_folder(self._journal.path.parent, [REVISIONS], inputs_of(self._spec))
            self._accounts = PaperAccounts.resumed(self._spec, self._journal) if self._journal.fact("spec") else None
            stack.pop_all()
        self._compared: tuple[pd.DataFrame, Floats] | None = None  # the source's last candles, and them as rows
        self._is_written, self._is_first_step = False, True

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def close(self) -> None:
        self._journal.close()

    @property
    def results(self) -> dict[str, Result]:
        """By strategy: one backtest from the start to the last close."""
        if self._accounts is None:
            return {}
        if not self._accounts.results:
            self._accounts.verify()
        return dict(self._accounts.results)

    def decisions(self) -> list[Decision]:
        """All that the journal holds."""
        return [Decision.from_json(line) for _, line in self._journal.decisions()]

    def step(self) -> int:
        """Look at the source once, and decide at each close that is new. Returns their number."""
        accounts, count = self._accounts, 0
        arrivals = self._sources.read(None if accounts is None else accounts.last_time)
        if accounts is None:
            self._start(arrivals)
            count = 1
        elif arrivals is not None:
            new, is_late = self._new_rows(accounts, arrivals)
            self._show(is_late=bool(count := len(new)))  # what a killed process left unshown
            for _ in accounts.add(new, arrivals.reading.now, is_late) if count else ():
                self._is_written = False
                self._show()
        if self._is_first_step and self.results:
            self._note_edits()
        self._is_first_step = False
        self._show()
        return count

    def write(self) -> None:
        """Bring the report and the tables up to date."""
        if self._accounts is not None and self.results and not self._is_written:
            write_folder(self._accounts)
            self._is_written = True

    def once(self) -> None:
        """Do what is due. Called at the very close, as by cron, it gives the exchange a moment to finish the candle."""
        self.step()
        if wait := self._sources.until_settled:
            time.sleep(wait)
            self.step()
        self.write()

    def follow(self) -> None:
        """Go on until interrupted. A source that fails after the first look is reported once, and tried again."""
        failure, next_writing, is_blocked = None, 0.0, False
        self.step()
        try:
            while True:
                if not self._is_written and (began := time.monotonic()) >= next_writing:
                    is_blocked = self._write_unless_open(is_blocked)
                    next_writing = began + (time.monotonic() - began) / _WRITING_SHARE
                time.sleep(_RETRY if failure else self._sources.pause)
                try:
                    self.step()
                except DataError as error:
                    if failure is None:
                        self._notify(f"{error}. Trying again until it works; nothing is lost.")
                    failure = error
                else:
                    if failure is not None:
                        self._notify("The source works again.")
                    failure = None
        except KeyboardInterrupt:
            self.write()
            raise

    def _write_unless_open(self, was_blocked: bool) -> bool:
        """A table that is open in a spreadsheet must not stop the trading. Says whether one is."""
        try:
            self.write()
        except SettingError as error:
            if not isinstance(error.__cause__, FileInUse):
                raise
            if not was_blocked:
                self._notify(f"{error}. Trading goes on, and the report follows then.")
            return True
        return False

    def _start(self, arrivals: Arrivals | None) -> None:
        if arrivals is None or not (count := arrivals.complete(None)):
            raise DataError("the source has no closed candle to start from")
        candles = arrivals.candles.iloc[:count]
        self._accounts = PaperAccounts.started(self._spec, self._journal, candles, arrivals.reading.now)
        if arrivals.reading.written is not None and arrivals.reading.forming:
            forming = min(arrivals.reading.forming.values())
            self._notify(f"The candle of {forming} may have been written before it closed, so it is left for later.")

    def _new_rows(self, accounts: PaperAccounts, arrivals: Arrivals) -> tuple[Floats, bool]:
        """The candles to decide at, and whether a later one has closed."""
        if self._compared is None or self._compared[0] is not arrivals.candles:
            self._compared = arrivals.candles, self._compare(accounts, arrivals)
        rows, times, reading = self._compared[1], arrivals.candles.index, arrivals.reading
        known = int(rows[:, 0].searchsorted(accounts.rows[-1, 0], "right"))
        if known == len(rows):
            return rows[:0], False
        count = max(arrivals.complete(accounts.last_time), known)
        if count < len(rows) and self._has_waited(arrivals, times[count]):
            count = len(rows)
        is_stale = reading.written is None and reading.now >= times[count - 1] + 2 * arrivals.interval
        return rows[known:count], count < len(rows) or is_stale

    def _has_waited(self, arrivals: Arrivals, candle: pd.Timestamp) -> bool:
        """Whether to go on without the assets that lack a candle. The wait outlasts a restart."""
        since = arrivals.reading.written or candle + arrivals.interval
        waiting = self._journal.fact("waiting")
        if waiting is not None and waiting[0] == candle.isoformat():
            since = pd.Timestamp(waiting[1])
        else:
            self._journal.set_fact("waiting", [candle.isoformat(), since.isoformat()])
        return arrivals.reading.now >= since + arrivals.patience

    def _compare(self, accounts: PaperAccounts, arrivals: Arrivals) -> Floats:
        """The source's rows, on the journal's scale. What it has changed is logged."""
        journal, form = self._journal, accounts.form
        rows = form.rows(arrivals.candles)
        listed = assets_of(arrivals.candles) if form.is_portfolio else []
        if new := sorted(set(listed) - {*form.assets, *(ignored := journal.fact("ignored", []))}):
            journal.set_fact("ignored", [*ignored, *new])
            self._note(
                f"After the candle of {accounts.last_time}, the source gained {plain(', '.join(new))}. "
                "A journal trades only the assets that it began with; start a new one to take in others."
            )
        factors, before = rescale(rows, accounts.rows, form), journal.fact("factors", {})
        for asset, factor in factors.items():
            if not math.isclose(factor, before.get(asset, 1.0), rel_tol=1e-4):
                journal.set_fact("factors", before := before | {asset: factor})
                self._note(
                    f"After the candle of {accounts.last_time}, the source rescaled its earlier prices"
                    f"{f' of {plain(asset)}' if form.is_portfolio else ''}, as for a split or a dividend. "
                    f"Its prices are multiplied by {factor:.6g}, to go on from the journal's."
                )
        if found := revisions_in(rows, accounts.rows, form, bool(factors)):
            with journal.transaction():
                found = [own for own in found if journal.add_revision(own, arrivals.reading.now.isoformat())]
        if found:
            times, self._is_written = sorted({own.time for own in found}), False
            which = "the candle" if len(times) == 1 else f"{counted(len(times), 'candle')}, the last being that"
            self._notify(f"The source has revised {which} of {pd.Timestamp(times[-1])}; the journal's is kept.")
        return rows

    def _note_edits(self) -> None:
        """An edit that changes no past decision may still have been made with hindsight."""
        assert self._accounts is not None
        code = {
            name: sorted(map(file_digest, CodeHash(type(own)).files)) for name, own in self._spec.strategies.items()
        }
        if (before := self._journal.fact("code")) != code:
            for title in [title for title in before or () if code.get(title) != before[title]]:
                self._note(f"The code of {plain(title)} was edited by the candle of {self._accounts.last_time}.")
            self._journal.set_fact("code", code)

    def _note(self, line: str) -> None:
        self._journal.set_fact("notes", [*self._journal.fact("notes", []), line])
        self._is_written = False
        self._notify(line)

    def _show(self, is_late: bool = False) -> None:
        """Hand over each decision that nobody has had. It is marked first, as a repeat could be an order sent twice."""
        for number, line in self._journal.decisions(self._journal.fact("shown", 0)):
            decision = Decision.from_json(line)
            decision = dataclasses.replace(decision, late=True) if is_late else decision
            self._mark_shown(number)
            try:
                self._on_decision(decision)
            except Exception:
                self._mark_shown(number - 1)
                raise

    def _mark_shown(self, number: int) -> None:
        with self._journal.transaction(is_durable=False):
            self._journal.set_fact("shown", number)
