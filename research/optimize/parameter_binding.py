"""From a point of a grid to a strategy and its broker settings."""

import copy
import inspect
from collections.abc import Iterable, Mapping
from typing import Any

from tapewalk.common.validation import suggest
from tapewalk.engine.broker import Broker
from tapewalk.engine.strategy import Strategy, parameter_names
from tapewalk.errors import SettingError, StrategyError
from tapewalk.research.optimize.constraints import Point
from tapewalk.research.parallel.code_hash import digest_of

_SETTINGS = tuple(Broker.__dataclass_fields__)


def arguments_of(cls: Any) -> tuple[str, ...]:
    """What its constructor takes: its annotated parameters, unless it has one of its own with other arguments."""
    own = list(inspect.signature(cls.__init__).parameters.values())[1:]
    named = [each.name for each in own if each.kind in (each.POSITIONAL_OR_KEYWORD, each.KEYWORD_ONLY)]
    takes_any = any(each.kind is each.VAR_KEYWORD for each in own)
    return tuple(dict.fromkeys([*named, *(parameter_names(cls) if takes_any else ())]))


def setting_named(cls: type[Strategy], name: str) -> str | None:
    """The broker setting that a name in a grid stands for; None if it is the strategy's, which comes first."""
    arguments = arguments_of(cls)
    if isinstance(name, str):
        if name.partition(".")[0] in arguments:
            return None
        if name.removeprefix("broker.") in _SETTINGS:
            return name.removeprefix("broker.")
        if hasattr(cls, name) and not callable(getattr(cls, name)) and name not in parameter_names(cls):
            raise SettingError(f"{name} is not a parameter of {cls.__name__}; annotate it ({name}: int = ...)")
    raise SettingError(
        f"{name!r} is neither a parameter of {cls.__name__} nor a broker setting; "
        + suggest(name, [*arguments, *_SETTINGS])
    )


class ParameterBinder:
    """Makes each trial's strategy. An instance, given in place of the class, supplies the parameters that are fixed."""

    def __init__(self, strategy: type[Strategy] | Strategy, names: Iterable[str]) -> None:
        self.cls = strategy if isinstance(strategy, type) else type(strategy)
        if not issubclass(self.cls, Strategy):
            raise StrategyError(f"pass a subclass of tapewalk.Strategy, or an instance of one, not {strategy!r:.60}")
        self.fits = self.cls.fit is not Strategy.fit
        self.settings = {name: setting for name in names if (setting := setting_named(self.cls, name))}
        if len(set(self.settings.values())) < len(self.settings):
            raise SettingError("the grid names a broker setting twice")
        self._model = None if isinstance(strategy, type) else strategy
        self._given: dict[str, Any] = {}
        self._added: dict[str, Any] = {}  # attributes that were set after the constructor had run
        if self._model is not None and any(name not in self.settings for name in names):
            self._take_apart(self._model)
            self._model = None

    def _take_apart(self, model: Strategy) -> None:
        """Each trial must go through the constructor, which may check or derive things from the parameters."""
        own, arguments = vars(model), arguments_of(self.cls)
        self._given = {name: value for name, value in own.items() if name in arguments}
        try:
            made = vars(self.cls(**self._given))
            same = made.keys() <= own.keys() and all(
                own[name] is value or digest_of(own[name]) == digest_of(value) for name, value in made.items()
            )
        except Exception:
            same = False
        if not same:
            raise SettingError(
                f"this {self.cls.__name__} cannot be made again from its attributes: "
                "pass its class, and put the fixed parameters in the grid"
            )
        self._added = {name: value for name, value in own.items() if name not in made}

    @property
    def fixed(self) -> dict[str, Any]:
        """The value that each parameter has unless the grid gives another."""
        holder = self.cls if self._model is None else self._model
        return {name: getattr(holder, name) for name in arguments_of(self.cls) if hasattr(holder, name)} | self._given

    def strategy(self, point: Point) -> Strategy:
        if self._model is not None:
            return copy.copy(self._model)
        values = dict(self._given)
        for name, value in point.items():
            if name not in self.settings:
                head, *keys = name.split(".")
                values[head] = with_key(values.get(head, getattr(self.cls, head, None)), keys, value) if keys else value
        strategy = self.cls(**values)
        vars(strategy).update(self._added)
        return strategy

    def broker_settings(self, point: Point) -> dict[str, Any]:
        return {setting: point[name] for name, setting in self.settings.items()}


def with_key(mapping: Mapping[str, Any] | None, keys: list[str], value: Any) -> Any:
    """A parameter that is a mapping, with one key changed: `train.rate` in a grid."""
    if not keys:
        return value
    return {**(mapping or {}), keys[0]: with_key((mapping or {}).get(keys[0]), keys[1:], value)}
