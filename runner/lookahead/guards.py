"""What hooks hold in place of attributes that would show them the future."""

from collections.abc import Iterator, Mapping
from typing import Any, NoReturn, Self

from tapewalk.engine.core.state import State
from tapewalk.errors import LookAheadError

_ARITHMETIC = ("add", "sub", "mul", "truediv", "floordiv", "mod", "pow", "matmul", "and", "or", "xor")
OPERATORS = (
    *_ARITHMETIC,
    *(f"r{name}" for name in _ARITHMETIC),
    *("lt", "le", "gt", "ge", "eq", "ne", "neg", "pos", "abs", "invert", "round"),
)
CONVERSIONS = ("bool", "array", "float", "int", "index", "format", "len", "iter", "next", "contains", "call")


class Refused:
    """Any use of it raises."""

    __slots__ = ("_message",)

    def __init__(self, message: str, state: State | None = None) -> None:
        self._message = message

    def _refuse(self, *_: Any, **__: Any) -> NoReturn:
        raise LookAheadError(self._message)

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        self._refuse()

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self


for _name in (*OPERATORS, *CONVERSIONS, "getitem", "setitem"):
    setattr(Refused, f"__{_name}__", Refused._refuse)


class DatedDict(Mapping[Any, Any]):
    """A dict by date or time that ends at the present. Asking for a later key raises."""

    def __init__(self, name: str, values: Mapping[Any, Any], rows: Mapping[Any, int], state: State) -> None:
        """`rows` has the first candle at which each key shows."""
        self._name, self._values, self._rows, self._state = name, values, rows, state

    def __getitem__(self, key: Any) -> Any:
        if self._rows.get(key, 0) > self._state.now:
            raise LookAheadError(
                f"{self._name}[{key!r}] is not known yet: a value dated by a day, a month or a year shows from its "
                "last close. Keep dates that are known in advance in a set, and date a value by the day it was known"
            )
        return self._values[key]

    def __iter__(self) -> Iterator[Any]:
        return (key for key in self._values if self._rows.get(key, 0) <= self._state.now)

    def __len__(self) -> int:
        return sum(1 for _ in self)

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return self
