"""Checks of an indicator's parameters, which also give each the one type that its kernel is compiled for."""

import math
from numbers import Real
from typing import Any

from tapewalk.errors import SettingError

# Longer than any data, and short enough for kernels to add periods together.
_LONGEST = 2**60


def _is_number(value: Any) -> bool:
    return isinstance(value, Real) and not isinstance(value, bool)


def whole(value: Any, name: str = "period", least: int = 1) -> int:
    if type(value) is int and least <= value <= _LONGEST:
        return value
    if not (_is_number(value) and least <= value < math.inf and value % 1 == 0):
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return min(int(value), _LONGEST)


def multiple(value: Any, name: str) -> float:
    if not (_is_number(value) and 0 <= value < math.inf):
        raise SettingError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)
