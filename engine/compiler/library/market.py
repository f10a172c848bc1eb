"""The market and its assets. Their properties and methods are the engine's own, as Numba compiled them."""

import operator
from collections.abc import Iterator
from typing import Any

from tapewalk.engine.compiler import engine_calls
from tapewalk.engine.compiler.kinds import INTEGERS, Key, Method
from tapewalk.engine.compiler.library.containers import place_in
from tapewalk.engine.compiler.library.primitives import fail
from tapewalk.engine.compiler.rules import emits, primitive, rule
from tapewalk.engine.compiler.values import Value
from tapewalk.engine.core.native_helpers import refuse
from tapewalk.engine.core.recorded_values import name_key
from tapewalk.engine.core.state import State
from tapewalk.engine.market import Assets, Market, market_at, market_of
from tapewalk.errors import OrderError


def _row(state: State) -> int:
    return state.now


def _asset_count(state: State) -> int:
    return state.assets.count


def market_named(state: State, name: str) -> Market:
    key, number = name_key(name), 0
    while state.assets[number].name_key != key:
        number += 1
        if number == state.assets.count:
            refuse(OrderError, "", number)
    return Market(state, state.assets[number])


@primitive()
def present_row(emitter: Any) -> Any:
    return engine_calls.emit_function(emitter, _row)


@primitive()
def _count(emitter: Any) -> Any:
    return engine_calls.emit_function(emitter, _asset_count)


@primitive()
def _market_at(emitter: Any, column: Value) -> Any:
    return engine_calls.emit_function(emitter, market_at, column)


@emits("__getattr__", Market)
def _attribute(emitter: Any, market: Value, name: Value, /) -> Any:
    if name.constant.startswith("_") or not hasattr(Market, name.constant):
        emitter.refuse(f"the market has no {name.constant!r}")
    emitter.market_names.add(name.constant)
    if name.constant == "assets":  # those of an asset would be other objects than the market's
        main = engine_calls.emit_function(emitter, market_of)
        emitter.fail_if(emitter.code.op(f"icmp ne i64 {main.word}, {market.word}"), "it reads an asset's assets")
        return emitter.make(Assets, "0")
    if name.constant in _METHODS:
        return emitter.record([market], Key(Method, Method, name.constant))
    return engine_calls.emit_member(emitter, name.constant, market, (), {})


_METHODS = [name for name in dir(Market) if not name.startswith("_") and callable(getattr(Market, name))]
for _name in _METHODS:
    emits(_name, Market)(
        lambda emitter, market, /, *arguments, _name=_name, **keywords: engine_calls.emit_member(
            emitter, _name, market, arguments, keywords
        )
    )


@rule("__same__", bool)
def _check_sameness(is_same: bool, /) -> None:
    if is_same and _count() == 1:
        fail("it compares the market with its only asset")


@rule(len, Assets)
def _length(_: Any, /) -> Any:
    return _count()


@rule("__iter__", Assets)
def _each_asset(_: Any, /) -> Iterator[Any]:
    for column in range(_count()):
        yield _market_at(column)


@rule(operator.getitem, Assets, INTEGERS)
def _by_place(_: Any, column: int, /) -> Any:
    return _market_at(place_in(_count(), column))


@emits(operator.getitem, Assets, str)
def _by_name(emitter: Any, _: Value, name: Value, /) -> Any:
    return engine_calls.emit_function(emitter, market_named, name)
