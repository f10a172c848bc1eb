"""Running prepared strategies through the loop: compiled where that pays and gives Python's answer, else as Python."""

import copy
import traceback
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

from tapewalk.engine.attributes import Path, leaves, viewing
from tapewalk.engine.feed import Feed
from tapewalk.engine.inputs.run_setup import RunSetup
from tapewalk.engine.run import Run
from tapewalk.engine.strategy import Strategy, overrides
from tapewalk.engine.tracebacks import blame
from tapewalk.engine.turns import Task
from tapewalk.errors import CompileError
from tapewalk.jit import backend
from tapewalk.runner.compare import alike
from tapewalk.runner.prepare import Check, Prepared, prepare

_SEEN: weakref.WeakSet[type] = weakref.WeakSet()  # the classes that have run in this process


@dataclass
class Segment:
    """A fitted strategy, and the row before which it trades. A walk-forward test is several, on one account."""

    fitted: Strategy
    until: int
    is_compiled: bool = False
    fallback_reason: str = ""  # why it ran as plain Python, although compiling was tried
    compiled_until: int = 0  # with that reason: the row up to which its compiled hooks got
    printed_until: int = 0  # the row up to which its hooks' output has been written
    state: set[Path] = field(default_factory=set)  # arrays that proved to be state, though as long as the candles
    undo: list[Callable[[], None]] = field(default_factory=list)  # of its hooks' changes to globals and the like
    is_closed_out: bool = False  # its hooks kept state, which the next segment starts without, so that one starts flat


class _Again(Exception):
    """A segment has been corrected, and the run must start over."""


def expect_many_runs(cls: type) -> None:
    """Compile a class from its first run on, as a sweep should."""
    _SEEN.add(cls)


def _should_compile(segments: Sequence[Segment], feed: Feed, compiled: bool | None) -> bool:
    """Whether to compile the hooks. A class's first run is quicker without, if it is small."""
    cls, is_large = type(segments[0].fitted), feed.length * len(feed.names) > backend.SMALL
    is_open = compiled is None and not getattr(cls, "_is_plain", False)  # a built-in that is known not to compile
    pays = compiled or (is_open and (is_large or len(segments) > 1 or cls in _SEEN))
    expect_many_runs(cls)
    is_possible = bool(pays or is_large) and backend.compile_from_now_on()
    if compiled and not is_possible:
        raise CompileError(f"{cls.__name__} cannot run compiled: {backend.failure}")
    return bool(pays) and is_possible


def play(
    segments: Sequence[Segment], setup: RunSetup, compiled: bool | None, check: Check
) -> Task[tuple[Run, Prepared]]:
    """The finished run, and its last segment's strategy."""
    feed = setup.feed
    compiles = _should_compile(segments, feed, compiled)
    while True:
        run = Run(feed, setup.broker, setup.first, setup)
        try:
            for segment in segments:
                prepared = prepare(segment.fitted, feed, check)
                fresh = None if segment is segments[-1] else copy.copy(prepared.strategy)
                yield from _play_segment(run, segment, prepared, compiles, insists=bool(compiled))
                if fresh is not None:
                    _hand_over(run, segment, prepared, fresh)
            return run, prepared
        except (_Again, backend.CompilerFailure):
            compiles = compiles and _should_compile(segments, feed, compiled)
            for segment in reversed(segments):
                while segment.undo:
                    segment.undo.pop()()


def _hand_over(run: Run, segment: Segment, prepared: Prepared, fresh: Strategy) -> None:
    """The last decision at market still fills, and the position keeps its exits; but no order outlives its strategy."""
    before, after = leaves(fresh), leaves(prepared.strategy)
    state = (before.keys() | after.keys()) - prepared.series.keys()
    keeps_state = not all(path in before and path in after and alike(before[path], after[path]) for path in state)
    segment.is_closed_out = keeps_state and not fresh.takes_over and not run.is_ruined
    if segment.is_closed_out:
        run.go_flat()
    run.cancel_resting_orders()


def _play_segment(run: Run, segment: Segment, prepared: Prepared, compiles: bool, insists: bool) -> Task[None]:
    for path in segment.state:
        del prepared.series[path]
    name = type(prepared.strategy).__name__
    with viewing(prepared.strategy, prepared.series, run.state) as views:
        play_plain = partial(_play_plain, run, segment, prepared, views)
        segment.is_compiled = compiles and (yield from _play_compiled(run, segment, prepared, play_plain))
        # Python's own error is the one to raise, if compiled hooks stopped at what may be one.
        if not segment.is_compiled:
            play_plain(segment.until)
    if insists and not segment.is_compiled:
        raise CompileError(f"{name} cannot run compiled: {segment.fallback_reason}")


def _play_plain(run: Run, segment: Segment, prepared: Prepared, views: dict[Path, Any], until: int) -> None:
    strategy = prepared.strategy
    try:
        on_fill = strategy.on_fill if overrides(strategy, "on_fill") else None
        run.play(strategy.on_candle, on_fill, prepared.warmup, until)
    except backend.CompilerFailure:
        raise
    except Exception as error:
        misused = [frame.f_locals.get("self") for frame, _ in traceback.walk_tb(error.__traceback__)]
        for path in prepared.doubtful - segment.state:
            if any(views[path] is each for each in misused):
                segment.state.add(path)
                segment.fallback_reason = ""
                raise _Again from None
        raise blame(error, f"in {type(strategy).__name__} at the candle of {_now(run)}") from error
    segment.printed_until = until


def _play_compiled(run: Run, segment: Segment, prepared: Prepared, play_plain: Callable[[int], None]) -> Task[bool]:
    """Play as far as compiled hooks can. Says whether that was to the end."""
    with backend.compiling():
        from tapewalk.engine.compiler import rehearsal
        from tapewalk.engine.compiler.hooks import Stopped, hooks_for

    if backend.failure:  # since the run began
        raise backend.CompilerFailure
    until = segment.compiled_until if segment.fallback_reason else segment.until
    if until <= run.state.now:
        return not segment.fallback_reason
    try:
        hooks = hooks_for(prepared.strategy, run)
        if checked := rehearsal.rows_to_check(hooks, run, prepared.warmup, until):
            hooks.save()
            segment.undo.append(hooks.roll_back)
            rehearsal.check(hooks, run, prepared.warmup, checked, partial(play_plain, checked))
            if run.state.now >= until:
                return not segment.fallback_reason
            hooks = hooks_for(prepared.strategy, run)
    except Stopped as stopped:
        if not str(stopped):
            raise _Again from None
        segment.fallback_reason, segment.compiled_until = str(stopped), 0
        return False
    segment.undo.append(hooks.roll_back)
    try:
        yield from hooks.play(prepared.warmup, until)
    except Stopped as stopped:
        # A hook has stopped halfway. The next time, Python takes over just before that candle.
        segment.compiled_until = 0 if segment.fallback_reason else run.state.now
        segment.fallback_reason = str(stopped)
        raise _Again from None
    hooks.write_output(segment.printed_until)
    segment.printed_until = max(until, segment.printed_until)
    return not segment.fallback_reason


def _now(run: Run) -> str:
    return str(run.feed.times[min(run.state.now, run.feed.length - 1)])
