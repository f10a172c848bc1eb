"""All that a strategy's results can depend on: its code and whatever that refers to, as one hash."""

import contextlib
import dis
import functools
import hashlib
import importlib
import importlib.util
import re
import sys
import types
from collections.abc import Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.common.files import file_digest
from tapewalk.common.user_code import is_users, library_folders

_SIMPLE = frozenset({int, float, complex, bool, str, bytes, range, type(None), type(...)})
_CLASS_NOISE = frozenset({"__dict__", "__weakref__", "__slotnames__", "_abc_impl", "__firstlineno__"})
_DEEPEST = 100
_IMMUTABLE_TYPE = 1 << 8  # the flag of the interpreter's own classes


def digest_of(value: Any) -> str:
    return CodeHash(value).digest


@functools.lru_cache(maxsize=4096)
def _references(code: types.CodeType) -> tuple[tuple[str, ...], tuple[tuple[str, int, Any], ...]]:
    """The globals that some code reads, and its imports: the module, the leading dots and the names taken."""
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    names = [step.argval for step in steps if step.opname in ("LOAD_GLOBAL", "LOAD_NAME", "STORE_GLOBAL")]
    imports = [
        (step.argval, steps[place - 2].argval, steps[place - 1].argval)
        for place, step in enumerate(steps)
        if step.opname == "IMPORT_NAME"
    ]
    for inner in code.co_consts:
        if isinstance(inner, types.CodeType):
            names += _references(inner)[0]
            imports += _references(inner)[1]
    return tuple(dict.fromkeys(names)), tuple(imports)


class CodeHash:
    """Walks from a value through the user's classes, functions, globals and modules. A library counts by its version.

    The named `packages` are walked too, although they are installed.
    """

    def __init__(self, value: Any, packages: Iterable[str] = ()) -> None:
        self.definitions: list[Any] = []  # the user's classes and functions
        self.imported: dict[str, types.ModuleType] = {}  # the user's modules that are imported inside functions
        self.files: dict[str, None] = {}  # of source
        self._packages = set(packages)
        self._hash = hashlib.sha256()
        self._seen: dict[int, Any] = {}
        self._formula_words: dict[str, None] = {}
        self._add(value, 0)
        # A formula, such as statsmodels' "y ~ np.log(x)", names globals that no code refers to.
        self.in_formulas = [
            (
                function,
                {word: function.__globals__[word] for word in self._formula_words if word in function.__globals__},
            )
            for function in self.definitions
            if isinstance(function, types.FunctionType)
            and not self._formula_words.keys().isdisjoint(function.__globals__)
        ]
        self._add([names for _, names in self.in_formulas], 0)
        self._note([file_digest(file) for file in self.files])
        self.digest = self._hash.hexdigest()[:32]

    def _note(self, *facts: Any) -> None:
        self._hash.update(repr(facts).encode(errors="backslashreplace"))

    def _walks(self, module: str | None) -> bool:
        return is_users(module) or str(module).partition(".")[0] in self._packages

    def _add(self, value: Any, depth: int) -> None:
        kind = type(value)
        for text in value if kind in (list, tuple) else [value]:
            if type(text) is str and "~" in text:
                self._formula_words |= dict.fromkeys(re.findall(r"[A-Za-z_]\w*(?=[.(])", text))
        if kind in _SIMPLE:
            return self._note(value)
        if kind in (list, tuple) and _SIMPLE.issuperset(map(type, value)):
            return self._note(value)
        if id(value) in self._seen:
            return self._note("again", self._seen[id(value)][0])
        if kind is not tuple:  # equal tuples are one object or two, as it happens
            self._seen[id(value)] = len(self._seen), value
        self._note(kind.__name__)
        for part in self._parts(value) if depth < _DEEPEST else ():
            self._add(part, depth + 1)
        self._note("end")

    def _parts(self, value: Any) -> Iterable[Any]:
        kind = type(value)
        if kind in (list, tuple):
            return list(value)
        if kind in (dict, types.MappingProxyType):
            return list(value.items())
        if kind in (set, frozenset):  # their order differs between processes
            return sorted(value, key=repr if _SIMPLE.issuperset(map(type, value)) else digest_of)
        if kind is np.ndarray:
            return self._array(value)
        if isinstance(value, pd.Series | pd.DataFrame | pd.Index):
            return _table(value)
        if isinstance(value, types.ModuleType):
            return self._module(value)
        if isinstance(value, type | types.FunctionType):
            return self._definition(value)
        if isinstance(value, types.CodeType):
            return value.co_code, value.co_consts, value.co_names, value.co_varnames, value.co_exceptiontable
        return _insides(value)

    def _array(self, values: np.ndarray) -> Iterable[Any]:
        if values.dtype.hasobject:
            return values.shape, values.tolist()
        self._hash.update(np.ascontiguousarray(values).reshape(-1).view(np.uint8).data)
        return values.shape, str(values.dtype)

    def _module(self, module: types.ModuleType) -> Iterable[Any]:
        if not self._walks(module.__name__):
            return module.__name__, _version(module.__name__)
        self.files[getattr(module, "__file__", None) or ""] = None
        return [item for item in vars(module).items() if not item[0].startswith(("__", "@"))]

    def _definition(self, value: Any) -> Iterator[Any]:
        yield value.__qualname__
        is_walked = self._walks(value.__module__) or _is_homeless(value)
        # A library's wrapper may hold the user's function in its closure.
        if isinstance(value, types.FunctionType) and (is_walked or "<locals>" in value.__code__.co_qualname):
            for cell in value.__closure__ or ():
                with contextlib.suppress(ValueError):
                    yield cell.cell_contents
        if not is_walked:
            yield value.__module__, _version(value.__module__)
        elif isinstance(value, type):
            self.definitions.append(value)
            yield value.__bases__
            yield from (item for item in list(vars(value).items()) if item[0] not in _CLASS_NOISE)
        else:
            self.definitions.append(value)
            yield from self._function(value)

    def _function(self, function: types.FunctionType) -> Iterator[Any]:
        code, scope = function.__code__, function.__globals__
        self.files[code.co_filename] = None
        yield code, function.__defaults__, function.__kwdefaults__, vars(function)
        names, imports = _references(code)
        yield from ((name, scope[name]) for name in names if name in scope)
        for name, dots, taken in imports:
            with contextlib.suppress(Exception):  # the trial that reaches this import will report it
                name = importlib.util.resolve_name("." * dots + name, scope.get("__package__"))
                yield from self._import(name, taken or ())

    def _import(self, name: str, taken: tuple[str, ...]) -> Iterator[Any]:
        top = name.partition(".")[0]
        if top not in sys.modules:
            found = importlib.util.find_spec(top)
            if (
                found is None
                or found.origin in ("built-in", "frozen")
                or str(found.origin).startswith(library_folders())
            ):
                return
        elif not self._walks(top):
            return
        __import__(name, fromlist=taken)
        parents = [name.rsplit(".", cut)[0] for cut in range(name.count(".") + 1)]
        for each in (*parents, *(f"{name}.{part}" for part in taken)):
            if each in sys.modules:
                self.imported[each] = sys.modules[each]
                yield sys.modules[each]


def _is_homeless(value: Any) -> bool:
    """A class or function that `exec` made, with no module of its own."""
    if isinstance(value, type):
        return value.__module__ == "builtins" and not value.__flags__ & _IMMUTABLE_TYPE
    return value.__module__ in (None, "builtins")


def _version(module: str | None) -> str:
    return str(getattr(sys.modules.get(str(module).partition(".")[0]), "__dict__", {}).get("__version__"))


def _table(value: Any) -> Iterable[Any]:
    if isinstance(value, pd.DataFrame):
        return value.index, value.columns, *(column.reset_index(drop=True) for _, column in value.items())
    values = value.to_numpy(f"M8[{value.dtype.unit}]" if isinstance(value.dtype, pd.DatetimeTZDtype) else None)
    return str(value.dtype), values, value.index if isinstance(value, pd.Series) else None


def _insides(value: Any) -> Iterable[Any]:
    """Of any other object: the function that it wraps, or what pickle would keep of it."""
    if isinstance(value, property):
        return value.fget, value.fset
    if isinstance(value, staticmethod | classmethod):
        return (value.__func__,)
    if isinstance(value, functools.cached_property):
        return (value.func,)
    if isinstance(value, types.MethodType):
        return value.__func__, value.__self__
    own = getattr(value, "__dict__", None)
    own = own if isinstance(own, Mapping) else {}
    if callable(value) and "__wrapped__" in own and not is_users(type(value).__module__):  # lru_cache, numba.njit
        return own["__wrapped__"], own.get("targetoptions")
    try:
        reduced = value.__reduce_ex__(4)
        if isinstance(reduced, str):
            return (reduced,)
        return [list(part) if isinstance(part, Iterator) else part for part in reduced]
    except Exception:  # a lock, a connection or an open file
        return type(value), own
