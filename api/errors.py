"""What a user's data, spec, strategy or order can cause."""

import sys
import warnings


class TapewalkError(Exception):
    """Base of every error that a user can mend. Its message says how."""


class DataError(TapewalkError):
    """Candles or another input file cannot be read, or are not valid."""


class SettingError(TapewalkError, ValueError):
    """An argument or a strategy's parameter has a value that cannot be used."""


class SpecError(TapewalkError):
    """A YAML spec is not valid."""


class MissingExtraError(TapewalkError, ImportError):
    """A feature needs an optional dependency."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(feature, extra)
        self.feature, self.extra = feature, extra

    def __str__(self) -> str:
        return f'{self.feature} needs the {self.extra} extra: pip install ".[{self.extra}]" in the Tapewalk checkout'


class StrategyError(TapewalkError):
    """A strategy raised an exception, or used the market in a way that is refused."""


class OrderError(StrategyError):
    """An order is malformed. One that is merely unaffordable is a recorded rejection instead."""


class LookAheadError(StrategyError):
    """A strategy tried to read, or computed something from, candles that had not closed yet."""


class CompileError(StrategyError):
    """A hook cannot run compiled, and `compiled=True` insisted."""


class PolicyError(TapewalkError):
    """A policy cannot be trained, loaded or traded."""


class TapewalkWarning(UserWarning):
    """Something about a run that its user should know, such as rejected orders."""


def warn(message: str) -> None:
    """Warn at the user's own line."""
    frame, depth = sys._getframe(), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("tapewalk."):
        frame, depth = frame.f_back, depth + 1
    warnings.warn(message, TapewalkWarning, stacklevel=depth)
