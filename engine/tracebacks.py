"""Telling users which of their lines raised, and at which candle."""

import builtins
import functools
import traceback
from pathlib import Path
from typing import Any

from tapewalk.common.files import installed_folders
from tapewalk.errors import StrategyError, TapewalkError


@functools.cache
def _strategy_error(name: str) -> type[Exception]:
    """A StrategyError that is also the built-in exception it stands for."""
    members = {"__str__": Exception.__str__, "__reduce__": lambda error: (_remade, (name, *error.args))}
    return type(name, (StrategyError, getattr(builtins, name)), {**members, "__module__": "tapewalk"})


def _remade(name: str, *arguments: Any) -> Exception:
    return _strategy_error(name)(*arguments)


def _users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The innermost line that is not ours and, if there is one, not a library's either."""
    frames = [
        (frame, line)
        for frame, line in traceback.walk_tb(error.__traceback__)
        if not frame.f_globals.get("__name__", "").startswith(("tapewalk.", "functools"))
    ]
    own = [
        (frame, line)
        for frame, line in frames
        if not frame.f_code.co_filename.startswith(installed_folders())
        and not frame.f_code.co_filename.endswith((".pyx", ".pxi"))
    ]
    chosen = own[-1:] or frames[:1]
    return traceback.StackSummary.extract(iter(chosen))[0] if chosen else None


def blame(error: Exception, when: str) -> Exception:
    """The error to raise, from `error`, for what a hook raised. `when` completes "It happened ..."."""
    frame = _users_frame(error)
    where = f", in {Path(frame.filename).name}, line {frame.lineno}" if frame else ""
    source = f":\n    {frame.line}" if frame and frame.line else "."
    tail = f"\nIt happened {when}{where}{source}"
    if isinstance(error, TapewalkError):
        return type(error)(f"{error}{tail}") if len(error.args) == 1 else error
    kind = type(error)
    is_built_in = kind.__module__ == "builtins" and kind is not Exception
    takes_text = not isinstance(error, UnicodeError | ExceptionGroup)
    return (_strategy_error(kind.__name__) if is_built_in and takes_text else StrategyError)(
        f"{kind.__name__}: {error}{tail}"
    )
