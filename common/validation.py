"""Checking what users pass: numbers, choices and names."""

import difflib
import math
import numbers
from collections.abc import Iterable, Sequence
from typing import Any

from tapewalk.errors import SettingError

_MOST_LISTED = 30


def is_number(value: object) -> bool:
    """Python's or NumPy's, and not a boolean. NaN and infinity count."""
    return isinstance(value, float | int | numbers.Real) and not isinstance(value, bool)


def is_finite(value: Any) -> bool:
    return is_number(value) and -math.inf < value < math.inf


def is_whole(value: Any, least: float = -math.inf, most: float = math.inf) -> bool:
    """An integer within both bounds."""
    return isinstance(value, int | numbers.Integral) and not isinstance(value, bool) and least <= int(value) <= most


def check_whole(name: str, value: Any, least: int, most: float = math.inf) -> None:
    if not is_whole(value, least, most):
        raise SettingError(f"{name} must be a whole number {span_words(least, most)}, not {value!r}")


def span_words(least: float, most: float) -> str:
    return f"of at least {least}" if most == math.inf else f"from {least} to {most:,}"


def check_choice(name: str, value: Any, choices: Sequence[Any]) -> None:
    if value not in choices:
        raise SettingError(f"{name} must be {' or '.join(map(repr, choices))}, not {value!r}")


def nearest(name: object, known: Iterable[str]) -> str | None:
    """The known name that a mistyped one may stand for."""
    folded = {each.casefold(): each for each in known}
    return next((folded[match] for match in difflib.get_close_matches(str(name).casefold(), folded, n=1)), None)


def suggest(name: object, known: Iterable[str]) -> str:
    """The end of a message about an unknown name: the nearest valid one, or else all of them."""
    names = list(known)
    if (match := nearest(name, names)) is not None:
        return f"did you mean {match!r}?"
    if not names:
        return "there are none"
    return f"choose from {', '.join(names[:_MOST_LISTED])}" + (", ..." if names[_MOST_LISTED:] else "")
