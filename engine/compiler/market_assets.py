"""`market.assets` in compiled code: indexing by place or name, `len` and `for`."""

import operator
from typing import Any

from numba.core import types
from numba.core.imputils import lower_builtin

from tapewalk.engine.core.native_helpers import refuse
from tapewalk.engine.core.recorded_values import name_key
from tapewalk.engine.market import Assets, Market, market_at
from tapewalk.errors import OrderError
from tapewalk.jit.classes import CollectionType, FacadeType
from tapewalk.jit.functions import Routine, primitive

MARKET = FacadeType("Market")


def _by_place(assets: Assets, column: int) -> Market:
    count = assets._state.assets.count
    if not -count <= column < count:
        refuse(OrderError, "", column)
    return market_at(assets._state, column + count if column < 0 else column)


def _by_name(assets: Assets, name: str) -> Market:
    state, key, number = assets._state, name_key(name), 0
    while state.assets[number].name_key != key:
        number += 1
        if number == state.assets.count:
            refuse(OrderError, "", number)
    return Market(state, state.assets[number])


def _markets(assets: Assets) -> list[Market]:
    return [market_at(assets._state, column) for column in range(assets._state.assets.count)]


_LOOKUPS = {
    types.int64: Routine(_by_place, on_disk=True, forceinline=True),
    types.unicode_type: Routine(_by_name, on_disk=True),
}
_MARKETS = Routine(_markets, on_disk=True)
_COUNT = Routine(Assets.__len__, on_disk=True)


@primitive(operator.getitem)
def _look_up(assets: Any, key: Any) -> Any:
    lookup = _LOOKUPS.get(types.unliteral(key)) if isinstance(assets, CollectionType) else None
    return lookup and lookup.as_primitive(assets, types.unliteral(key))


@primitive(len)
def _count(assets: Any) -> Any:
    return _COUNT.as_primitive(assets) if isinstance(assets, CollectionType) else None


@lower_builtin("getiter", CollectionType)  # type: ignore[untyped-decorator]
def _iterate(context: Any, builder: Any, signature: Any, values: Any) -> Any:
    listed = types.List(MARKET)
    markets = _MARKETS.emit(context, builder, signature.args, values)
    iterator = context.get_function("getiter", signature.return_type(listed))(builder, (markets,))
    context.nrt.decref(builder, listed, markets)
    return iterator
