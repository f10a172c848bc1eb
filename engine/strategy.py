"""The interface that every strategy implements."""

import copy
import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from tapewalk.common.validation import suggest
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import Feed
from tapewalk.errors import SettingError, StrategyError

if TYPE_CHECKING:
    from tapewalk.engine.market import Fill, Market

CONTEXT = "_tapewalk_context"
CAUSAL_PREPARES: set[Callable[..., None]] = set()
_IMMUTABLE = frozenset({int, float, bool, str, type(None)})


class _FromRun:
    """An attribute that a run provides, unless the strategy uses the name for something of its own."""

    def __init__(self, read: Callable[[Any], Any]) -> None:
        self._read = read

    def __get__(self, strategy: Any, owner: type | None = None) -> Any:
        if strategy is None:
            return self
        if CONTEXT not in vars(strategy):
            raise AttributeError("self.broker and self.start are known only during a backtest")
        return self._read(vars(strategy)[CONTEXT])


class Strategy:
    """Subclass this and write `on_candle`. Annotated class attributes are parameters: `Trend(period=50)`.

    A backtest works on a copy, so the object you pass is never changed; `result.strategy` is the copy.
    """

    warmup = 0
    """Candles that pass, counted from the first of the data, before the first `on_candle`."""
    takes_over = False
    """True if it can go on from a position that it did not open, although its hooks keep state: see `walk_forward`."""

    broker: Any = _FromRun(lambda run: run["broker"])
    """In `fit` and `prepare`: the run's `Broker`, with its costs."""
    start: Any = _FromRun(lambda run: pd.Timestamp(run["tick"], unit=run["unit"], tz=run["zone"]))
    """In `fit` and `prepare`: the opening time of the first traded candle."""

    def __init__(self, *values: Any, **named: Any) -> None:
        title, names = type(self).__name__, parameter_names(type(self))
        if len(values) > len(names):
            raise SettingError(f"{title} has {len(names)} parameters, but was given {len(values)}")
        for name, value in zip(names, values, strict=False):
            if name in named:
                raise SettingError(f"{title} was given {name!r} twice")
            named[name] = value
        for name, value in named.items():
            if name not in names:
                annotate = f"annotate it ({name}: {type(value).__name__} = ...) to make it one"
                mend = annotate if hasattr(type(self), name) else suggest(name, names)
                raise SettingError(f"{title} has no parameter {name!r}; {mend}")
            setattr(self, name, value)

    def fit(self, candles: pd.DataFrame) -> None:
        """Learn from the candles before `start`, once a run or fold."""

    def prepare(self, candles: pd.DataFrame) -> None:
        """Store indicators. It sees all candles, and is run again on prefixes to check that it does not look ahead."""

    def on_fill(self, market: "Market", fill: "Fill") -> None:
        """React to a fill, at the close of the settled candle, just before `on_candle`."""

    def on_candle(self, market: "Market") -> None:
        """Decide, at each candle's close."""
        raise NotImplementedError

    def __repr__(self) -> str:
        shown = (f"{name}={value!r}" for name, value in parameters(self).items() if len(repr(value)) <= 60)
        return f"{type(self).__name__}({', '.join(shown)})"

    def __copy__(self) -> Self:
        """A copy that shares nothing that a run could change."""
        twin = object.__new__(type(self))
        memo: dict[int, Any] = {id(self): twin}
        for name, value in (_class_state(type(self)) | vars(self)).items():
            vars(twin)[name] = value if name == CONTEXT else _duplicate(value, memo)
        return twin


def _duplicate(value: Any, memo: dict[int, Any]) -> Any:
    if type(value) in _IMMUTABLE:
        return value
    if isinstance(value, pd.Series | pd.DataFrame):
        return value.copy(deep=False)  # pandas copies on write
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # an open file, a lock or a connection can only be shared
        return value


def _own_classes(cls: type) -> list[type]:
    return [base for base in reversed(cls.__mro__) if base not in (object, Strategy)]


def _class_state(cls: type) -> dict[str, Any]:
    """Objects made in the class body, which every run would otherwise share."""
    attributes = {name: value for base in _own_classes(cls) for name, value in vars(base).items() if name[:2] != "__"}
    return {name: value for name, value in attributes.items() if _is_stateful(value)}


def _is_stateful(value: Any) -> bool:
    """A list, an array, a random generator or a model; not a method, a property or a class."""
    return type(value) not in _IMMUTABLE and not callable(value) and not hasattr(type(value), "__get__")


def parameter_names(cls: type) -> tuple[str, ...]:
    return _parameter_names(cls)


@functools.lru_cache(maxsize=1024)
def _parameter_names(cls: type) -> tuple[str, ...]:
    annotations: dict[str, Any] = {}
    for base in _own_classes(cls):
        annotations |= inspect.get_annotations(base)
    return tuple(name for name, kind in annotations.items() if name[0] != "_" and "ClassVar" not in str(kind))


def parameters(strategy: Strategy) -> Mapping[str, Any]:
    return {name: getattr(strategy, name) for name in parameter_names(type(strategy)) if hasattr(strategy, name)}


def causal(prepare: Callable[[Any, pd.DataFrame], None]) -> Callable[[Any, pd.DataFrame], None]:
    """Mark a built-in strategy's `prepare` as unable to look ahead. Only the thorough check then runs it again."""
    CAUSAL_PREPARES.add(prepare)
    return prepare


def overrides(strategy: Strategy, hook: str) -> bool:
    return hook in vars(strategy) or getattr(type(strategy), hook) is not getattr(Strategy, hook)


def working_copy(strategy: Strategy, broker: Broker, feed: Feed, first: int) -> Strategy:
    """The copy that one run, which trades from the row `first`, may change."""
    if isinstance(strategy, type) and issubclass(strategy, Strategy):
        raise StrategyError(f"pass a strategy, not its class: {strategy.__name__}()")
    if not isinstance(strategy, Strategy):
        raise StrategyError(f"a strategy must be an instance of a subclass of tapewalk.Strategy, not {type(strategy)}")
    if not overrides(strategy, "on_candle"):
        raise StrategyError(f"{type(strategy).__name__} must define on_candle(self, market)")
    twin = copy.copy(strategy)
    vars(twin)[CONTEXT] = {"broker": broker, "tick": int(feed.ticks[first]), "unit": feed.unit, "zone": feed.zone}
    return twin
