"""The interface that every strategy implements."""

import functools
import inspect
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any, Self

import pandas as pd

from tapewalk.common.validation import suggest
from tapewalk.engine.attributes import CONTEXT as CONTEXT
from tapewalk.engine.broker import Broker
from tapewalk.engine.copying import HOOKS, copy_for, own_classes
from tapewalk.engine.feed import Feed
from tapewalk.errors import SettingError, StrategyError

if TYPE_CHECKING:
    from tapewalk.engine.market import Fill, Market

CAUSAL_PREPARES: set[Callable[..., None]] = set()
_METHODS = ("fit", "prepare", *HOOKS)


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
        return copy_for(self, _methods_to_run(self))

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return copy_for(self, _methods_to_run(self), memo)


def _methods_to_run(strategy: Strategy) -> tuple[str, ...]:
    """The methods that are still to run on a copy."""
    return _METHODS[1:] if "learned" in vars(strategy).get(CONTEXT, ()) else _METHODS


def parameter_names(cls: type) -> tuple[str, ...]:
    return _parameter_names(cls)


@functools.lru_cache(maxsize=1024)
def _parameter_names(cls: type) -> tuple[str, ...]:
    annotations: dict[str, Any] = {}
    for base in own_classes(cls):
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
    twin = copy_for(strategy, _METHODS)
    vars(twin)[CONTEXT] = {"broker": broker, "tick": int(feed.ticks[first]), "unit": feed.unit, "zone": feed.zone}
    return twin
