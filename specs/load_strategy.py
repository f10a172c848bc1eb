"""From a spec's `use:` and parameters to a strategy."""

import contextlib
import hashlib
import importlib
import sys
import types
import typing
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from pydantic import PydanticUserError, TypeAdapter

from tapewalk import strategies
from tapewalk.common.validation import suggest
from tapewalk.engine.strategy import Strategy, parameter_names
from tapewalk.engine.tracebacks import blame
from tapewalk.errors import SettingError, TapewalkError
from tapewalk.specs.validation import validated
from tapewalk.specs.yaml_document import Document, Place, path_within

BUILT_IN = {
    "buy_and_hold": "BuyAndHold",
    "momentum": "Momentum",
    "trend": "Trend",
    "policy": "Policy",
    "sharpe_ascent": "SharpeAscent",
    "from_weights": "FromWeights",
    "from_signals": "FromSignals",
}
USER_MODULE_PREFIX = "tapewalk_user_"


def load_file(path: Path) -> types.ModuleType:
    """Run a user's file as a module, once for each content. It can import the files beside it."""
    source = path.read_bytes()
    name = USER_MODULE_PREFIX + hashlib.sha256(bytes(path) + source).hexdigest()[:12]
    if name not in sys.modules:
        if str(path.parent) not in sys.path:
            sys.path.insert(0, str(path.parent))
        module = sys.modules[name] = types.ModuleType(name)
        module.__file__ = str(path)
        try:
            exec(compile(source, path, "exec"), vars(module))
        except Exception as error:
            del sys.modules[name]
            raise blame(error, f"while {path.name} was loaded") from error
    return sys.modules[name]


def source_file(use: str, folder: Path) -> Path | None:
    """The user's file that a `use:` names, if it names one."""
    file = use.rpartition(":")[0]
    return path_within(folder, file).resolve() if file.endswith(".py") else None


def find_class(use: str, folder: Path) -> type[Strategy]:
    """A built-in name, `file.py:Class` or `package.module:Class`."""
    if use in BUILT_IN:
        return typing.cast(type[Strategy], getattr(strategies, BUILT_IN[use]))
    home, _, name = use.rpartition(":")
    if not home:
        mend = f"name its class too: {use}:MyStrategy" if use.endswith(".py") else suggest(use, BUILT_IN)
        raise SettingError(f"there is no built-in strategy {use!r} (your own is file.py:Class); {mend}")
    try:
        path = source_file(use, folder)
        module = load_file(path) if path else importlib.import_module(home)
    except TapewalkError:
        raise
    except (OSError, ImportError, TypeError) as error:
        raise SettingError(f"cannot load {home}: {error}") from None
    classes = {key: each for key, each in vars(module).items() if isinstance(each, type) and issubclass(each, Strategy)}
    classes.pop("Strategy", None)
    if name not in classes:
        raise SettingError(f"{home} has no strategy {name!r}; {suggest(name, classes)}")
    return classes[name]


def _annotation(cls: type, name: str) -> Any:
    """A parameter's type, if pydantic can check it."""
    with contextlib.suppress(NameError, TypeError, PydanticUserError):
        kind = typing.get_type_hints(cls)[name]
        TypeAdapter(kind)
        return kind
    return Any


def checked_parameter(cls: type[Strategy], name: str, value: Any, document: Document, place: Place) -> Any:
    """A parameter's value from a spec, checked against its annotation. A path is taken from the spec's folder."""
    if name not in parameter_names(cls):
        raise document.error(place, f"{cls.__name__} has no such parameter; {suggest(name, parameter_names(cls))}")
    value = validated(_annotation(cls, name), value, document, place)
    return path_within(document.path.parent, value).resolve() if isinstance(value, Path) else value


def build_strategy(use: str, given: Mapping[str, Any], document: Document, place: Place) -> Strategy:
    with document.blaming(*place, "use"):
        cls = find_class(use, document.path.parent)
    values = {name: checked_parameter(cls, name, value, document, (*place, name)) for name, value in given.items()}
    try:
        return cls(**values)
    except (TapewalkError, TypeError, ValueError) as error:
        raise document.error(place, str(error)) from error
