"""Fitting a strategy once. What `fit` learned is kept in the journal, so that a restart need not learn it again."""

import contextlib
import io
import operator
import pickle
import sys
from typing import Any

import cloudpickle  # type: ignore[import-untyped,unused-ignore]

from tapewalk.engine.attributes import CONTEXT, KIND
from tapewalk.engine.strategy import Strategy, overrides, working_copy
from tapewalk.runner.backtest import Backtester
from tapewalk.runner.prepare import fit
from tapewalk.specs.load_strategy import USER_MODULE_PREFIX


class _LearnedPickler(cloudpickle.Pickler):  # type: ignore[misc]
    """Names the strategy, and what its file defines, in a way that holds when that file is edited or moved."""

    strategy: Strategy

    def persistent_id(self, value: Any) -> str | None:
        if value is self.strategy or value is KIND:
            return "<kind>" if value is KIND else "<strategy>"
        home = type(self.strategy).__module__
        if callable(value) and home.startswith(USER_MODULE_PREFIX) and getattr(value, "__module__", None) == home:
            with contextlib.suppress(AttributeError):
                if operator.attrgetter(value.__qualname__)(sys.modules[home]) is value:
                    return str(value.__qualname__)
        return None


class _LearnedUnpickler(pickle.Unpickler):
    strategy: Strategy

    def persistent_load(self, name: str) -> Any:
        if name.startswith("<"):
            return KIND if name == "<kind>" else self.strategy
        return operator.attrgetter(name)(sys.modules[type(self.strategy).__module__])


def _packed(value: Any, strategy: Strategy) -> bytes:
    """Empty for what cannot be stored."""
    file = io.BytesIO()
    pickler = _LearnedPickler(file, protocol=5)
    pickler.strategy = strategy
    try:
        pickler.dump(value)
    except Exception:  # any library's object may be there
        return b""
    return file.getvalue()


def fit_anew(strategy: Strategy, tester: Backtester) -> tuple[Strategy, bytes]:
    """A copy that is fitted on the candles before the start, and the attributes that this changed."""
    twin = working_copy(strategy, tester.broker, tester.feed, tester.first)
    learns = overrides(twin, "fit")
    before = {name: _packed(value, twin) for name, value in vars(twin).items() if learns and name != CONTEXT}
    fit(twin, tester.feed, slice(tester.first))
    if not learns:
        return twin, b""
    own = {name: value for name, value in vars(twin).items() if name != CONTEXT}
    changed = {
        name: value for name, value in own.items() if not before.get(name) or before[name] != _packed(value, twin)
    }
    return twin, _packed((changed, vars(twin)[CONTEXT]["learned"]), twin)


def restored(strategy: Strategy, tester: Backtester, learned: bytes) -> Strategy:
    """As it was after `fit_anew`. If that cannot be loaded, it is fitted again on the same candles."""
    if learned:
        twin = working_copy(strategy, tester.broker, tester.feed, tester.first)
        unpickler = _LearnedUnpickler(io.BytesIO(learned))
        unpickler.strategy = twin
        with contextlib.suppress(Exception):
            attributes, vars(twin)[CONTEXT]["learned"] = unpickler.load()
            vars(twin).update(attributes)
            return twin
    return fit_anew(strategy, tester)[0]
