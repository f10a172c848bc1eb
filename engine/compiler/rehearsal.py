"""Holding new compiled hooks to Python on the first candles of a run: the same orders, records and state."""

import collections
from collections.abc import Callable
from typing import Any

import numpy as np

from tapewalk.engine.compiler.hooks import CompiledHooks, Stopped
from tapewalk.engine.compiler.inference import ITEMS, KEYS, VALUES, Slot, member
from tapewalk.engine.compiler.kinds import IMMUTABLE, RECORDS, Instance, key_of
from tapewalk.engine.compiler.program import OUR_BUG
from tapewalk.engine.market import Market
from tapewalk.engine.run import Run
from tapewalk.engine.turns import finish
from tapewalk.jit.structs import as_records

_DECISIONS, _FEWEST_ROWS = 20_000, 100  # a portfolio's candle is a decision for each asset


def rows_to_check(hooks: CompiledHooks, run: Run, warmup: int, until: int) -> int:
    """The row up to which a run should be checked; 0 if its program has been, at about this length."""
    first = max(run.first, warmup)
    rows = min(until - first, max(_DECISIONS // len(run.feed.names), _FEWEST_ROWS))
    return first + rows if run.state.now == run.first and rows > 2 * hooks.program.checked_rows else 0


def check(hooks: CompiledHooks, run: Run, warmup: int, until: int, play_plain: Callable[[], None]) -> None:
    """Play up to a row compiled, on the side, and then for real as Python. Raises Stopped if they differ."""
    rehearsal = Run(run.feed, run.broker, run.first, run.setup)
    trial = CompiledHooks(hooks.program, hooks.values[0], rehearsal, run.state)
    finish(trial.play(warmup, until))
    compiled = _outcome(trial, rehearsal)
    trial.roll_back()
    play_plain()
    plain = _outcome(trial, run)
    for name in compiled:
        if compiled[name] != plain[name]:
            hooks.program.fallback_reason = f"compiled, its {name} differed from Python's; {OUR_BUG}"
            raise Stopped(hooks.program.fallback_reason)
    hooks.program.checked_rows = until - max(run.first, warmup)


def _bits(values: np.ndarray) -> Any:
    if values.dtype.names:
        return [_bits(values[name]) for name in values.dtype.names]
    return values.shape, (np.where(values != values, np.nan, values) if values.dtype == float else values).tobytes()


def _outcome(hooks: CompiledHooks, run: Run) -> dict[str, Any]:
    state: Any = run.state
    seen: dict[int, Any] = {}
    logs = [getattr(state.log, name) for name, kind in state.log._fields_ if hasattr(kind, "item")]
    return {
        "state": [
            _picture(value, slot, seen)
            for value, (_, slot) in zip(hooks.values, hooks.program.roots.values(), strict=True)
        ],
        "equity": _bits(run.equity[: state.now - run.first]),
        "fills or records": [_bits(as_records(log)) for log in logs],
        "orders": _bits(as_records(state.orders)),
    }


def _picture(value: Any, slot: Slot, seen: dict[int, Any]) -> Any:
    """All of a value that hooks can tell, with the exact classes and what is shared, in a form that compares."""
    key = key_of(value)
    if key not in slot.kinds or key.family in IMMUTABLE:
        return key, repr(value) if key.family in IMMUTABLE else None
    slots = slot.kinds[key].root.slots
    if key.family in RECORDS:
        return key, [_picture(member(value, name), inner, seen) for name, inner in slots.items()]
    if isinstance(value, np.ndarray):
        return key, _bits(value), value.flags.writeable
    if isinstance(value, Market):
        return key, value._asset.number
    if id(value) in seen:
        return seen[id(value)][0]
    if key.family in (list, collections.deque, dict, set, Instance):
        seen[id(value)] = len(seen), value
    if key.family is Instance:
        return key, [_picture(member(value, name), inner, seen) for name, inner in slots.items()]
    if key.family in (list, collections.deque):
        return key, [_picture(item, slots[ITEMS], seen) for item in value]
    if key.family is dict:
        return key, [
            (_picture(name, slots[KEYS], seen), _picture(item, slots[VALUES], seen)) for name, item in value.items()
        ]
    return key, sorted(map(repr, value)) if key.family is set else None
