"""Checks of an indicator's parameters, which also give each the one type that its kernel is compiled for."""

from typing import Any

from tapewalk.common.validation import is_finite
from tapewalk.errors import SettingError

# Longer than any data, and short enough for kernels to add periods together.
_LONGEST = 2**60


def whole(value: Any, name: str = "period", least: int = 1) -> int:
    if type(value) is int and least <= value <= _LONGEST:
        return value
    if not (is_finite(value) and value >= least and value % 1 == 0):
        raise SettingError(f"{name} must be a whole number of at least {least}, not {value!r}")
    return min(int(value), _LONGEST)


def multiple(value: Any, name: str) -> float:
    if not (is_finite(value) and value >= 0):
        raise SettingError(f"{name} must be a finite number of at least 0, not {value!r}")
    return float(value)
