"""Saying where and why hooks run as plain Python."""

import linecache
import os
from collections.abc import Mapping, Sequence
from typing import Any

from tapewalk.common.files import installed_folders
from tapewalk.engine.compiler.frames import Closure, is_ours
from tapewalk.engine.compiler.kinds import title_of
from tapewalk.engine.compiler.values import Value

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "truediv": "/", "floordiv": "//", "mod": "%", "pow": "**"}
_OPERATORS |= {"lt": "<", "le": "<=", "eq": "==", "ne": "!=", "gt": ">", "ge": ">=", "is_": "`is`", "contains": "`in`"}
_OPERATORS |= {"and_": "&", "or_": "|", "invert": "~", "getitem": "indexing", "setitem": "assigning an item"}


def describe(function: Any, arguments: Sequence[Value], keywords: Mapping[str, Value]) -> str:
    name = function if isinstance(function, str) else getattr(function, "__name__", "a call")
    kinds = [" or ".join(title_of(kind.key) for kind in each.kinds) for each in arguments]
    if function is getattr and isinstance(arguments[1].constant, str):
        return f".{arguments[1].constant} of a {kinds[0]}"
    name = {"each": "a loop"}.get(name) or _OPERATORS.get(name) or _OPERATORS.get(name.removeprefix("i"), name)
    return f"{name} with ({', '.join([*kinds, *(f'{keyword}=' for keyword in keywords)])})"


def place_in_source(calls: Sequence[tuple[Closure, int]], reason: str) -> str:
    """A reason, at the innermost line that is the user's own."""
    lines = [(closure, line) for closure, line in calls if not is_ours(closure.home)]
    own = [
        (closure, line)
        for closure, line in lines
        if not closure.code.co_filename.startswith(("<string>", *installed_folders()))
        and not str(closure.home.__module__).startswith("tapewalk.")
    ]
    for closure, line in own[-1:] or lines[:1]:
        source = linecache.getline(closure.code.co_filename, line).strip()
        return f"{os.path.basename(closure.code.co_filename)}, line {line}: {reason}" + (
            source and f" (`{source:.90}`)"
        )
    return reason
