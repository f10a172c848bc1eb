"""Running prepared strategies through the loop: compiled where that gives Python's own answer, else as Python."""

import copy
import traceback
from collections.abc import Sequence
from dataclasses import dataclass, field

from tapewalk.engine.attributes import Path, leaves, viewing
from tapewalk.engine.broker import Broker
from tapewalk.engine.calendar import WALL_CLOCK_FIELDS
from tapewalk.engine.compiler.compile_hooks import program_for
from tapewalk.engine.feed import Feed
from tapewalk.engine.run import Run
from tapewalk.engine.strategy import Strategy, overrides
from tapewalk.engine.tracebacks import blame
from tapewalk.errors import CompileError
from tapewalk.runner.lookahead.check import alike
from tapewalk.runner.prepare import Check, Prepared, prepare


@dataclass
class Segment:
    """A fitted strategy, and the row before which it trades. A walk-forward test is several, on one account."""

    fitted: Strategy
    until: int
    fallback_reason: str = ""  # why it must run as plain Python
    state: set[Path] = field(default_factory=set)  # arrays that proved to be state, though as long as the candles
    is_closed_out: bool = False  # its hooks kept state, which the next segment starts without, so that one starts flat


class _Again(Exception):
    """A segment has been corrected, and the run must start over."""


def play(
    segments: Sequence[Segment], feed: Feed, broker: Broker, first: int, compiled: bool | None, check: Check
) -> tuple[Run, Prepared]:
    """The finished run, and its last segment's strategy."""
    while True:
        run = Run(feed, broker, first)
        try:
            for segment in segments:
                prepared = prepare(segment.fitted, feed, check)
                fresh = None if segment is segments[-1] else copy.copy(prepared.strategy)
                _play_segment(run, segment, prepared, compiled)
                if fresh is not None:
                    _hand_over(run, segment, prepared, fresh)
        except _Again:
            continue
        return run, prepared


def _hand_over(run: Run, segment: Segment, prepared: Prepared, fresh: Strategy) -> None:
    """The last decision at market still fills, and the position keeps its exits; but no order outlives its strategy."""
    market, before, after = run.market, leaves(fresh), leaves(prepared.strategy)
    state = (before.keys() | after.keys()) - prepared.series.keys()
    keeps_state = not all(path in before and path in after and alike(before[path], after[path]) for path in state)
    segment.is_closed_out = keeps_state and not fresh.takes_over and run.state.journal.ruined_at < 0
    if segment.is_closed_out:
        run.go_flat()
    for order in market.orders:
        if order.limit > 0 or order.stop > 0:
            market.cancel(order.id)


def _play_segment(run: Run, segment: Segment, prepared: Prepared, compiled: bool | None) -> None:
    for path in segment.state:
        del prepared.series[path]
    strategy, name = prepared.strategy, type(prepared.strategy).__name__
    with viewing(strategy, prepared.series, run.state) as views:
        if compiled is not False and not segment.fallback_reason:
            if _play_compiled(run, segment, prepared):
                return
            if compiled and not prepared.doubtful - segment.state:
                raise CompileError(f"{name} cannot run compiled: {segment.fallback_reason}")
        try:
            on_fill = strategy.on_fill if overrides(strategy, "on_fill") else None
            run.play(strategy.on_candle, on_fill, prepared.warmup, segment.until)
        except Exception as error:
            misused = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
            for path in prepared.doubtful - segment.state:
                if any(views[path] is each for each in misused):
                    segment.state.add(path)
                    segment.fallback_reason = ""
                    raise _Again from None
            raise blame(error, f"in {name} at the candle of {_now(run)}") from error
    if compiled:
        raise CompileError(f"{name} cannot run compiled: {segment.fallback_reason}")


def _play_compiled(run: Run, segment: Segment, prepared: Prepared) -> bool:
    """False if the hooks do not compile."""
    program, values = program_for(prepared.strategy)
    if program.fallback_reason:
        segment.fallback_reason = program.fallback_reason
        return False
    if program.rewriter.attributes & WALL_CLOCK_FIELDS:
        run.use_calendar()
    hooks = program.addresses["on_candle"], program.addresses["on_fill"]
    try:
        with program.loaded(prepared.strategy, values, run.feed.zone) as address:
            run.play_compiled(address, *hooks, prepared.warmup, segment.until)
    except Exception as error:
        # Plain Python either raises it too, with a traceback, or shows that only compiled code trips here.
        segment.fallback_reason = (
            f"at the candle of {_now(run)} compiled code met what only Python can go on from ({error})"
        )
        raise _Again from None
    return True


def _now(run: Run) -> str:
    return str(run.feed.times[min(run.state.now, run.feed.length - 1)])
