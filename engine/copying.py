"""Copies of a strategy that share nothing that a run could change."""

import copy
import types
from typing import Any, TypeVar

import pandas as pd

from tapewalk.common.frames import lazy_copy
from tapewalk.common.user_code import Mentions, cached, mentions, nested_code
from tapewalk.engine.attributes import CONTEXT, KIND, SEQUENCES, Alias, Path, fields_of, is_plain, leaves, put

S = TypeVar("S")

HOOKS = ("on_candle", "on_fill")
# The methods of scikit-learn, LightGBM, XGBoost, Keras and statsmodels that are known to leave a model as it is.
_READING_METHODS = frozenset(
    {
        *("predict", "predict_proba", "predict_log_proba", "predict_on_batch", "inplace_predict", "decision_function"),
        *("transform", "inverse_transform", "score", "score_samples", "forecast", "get_forecast", "get_prediction"),
        *("summary", "get_params", "feature_importance", "feature_name", "get_feature_names_out"),
    }
)


def is_model(value: Any) -> bool:
    """Whether a leaf is a library's model or transformer."""
    if isinstance(value, type | types.ModuleType) or type(value).__module__.startswith(("pandas.", "tapewalk.")):
        return False
    try:
        return hasattr(value, "predict") or hasattr(value, "fit")
    except Exception:
        return False


def mentioned_in(strategy: Any, values: dict[Path, Any], methods: tuple[str, ...]) -> Mentions:
    """What some of a strategy's methods name, with those of the objects among its leaves."""
    helpers = dict.fromkeys(value for path, value in values.items() if path[-1] is KIND)
    return mentions((type(strategy), *helpers), methods)


def copy_for(strategy: S, methods: tuple[str, ...], memo: dict[int, Any] | None = None) -> S:
    """A copy on which these methods may run. It shares the models that they only read, as copying one may change it."""
    twin: Any = object.__new__(type(strategy))
    own = fields_of(strategy) if CONTEXT in vars(strategy) else class_state(type(strategy)) | fields_of(strategy)
    vars(twin).update(vars(strategy))
    for name in [name for name in own if name not in vars(twin)]:
        put(twin, (name,), own[name])
    changing = {name: value for name, value in own.items() if not is_plain(type(value))}
    if changing:
        memo = {} if memo is None else memo
        memo[id(strategy)] = twin
        _copy_leaves(twin, methods, memo)
        for name, value in changing.items():
            put(twin, (name,), _duplicate(value, memo))
    return twin  # type: ignore[no-any-return]


def _copy_leaves(twin: Any, methods: tuple[str, ...], memo: dict[int, Any]) -> None:
    """Note each leaf's copy in `memo`, so that one that cannot be copied does not make its container shared."""
    values = leaves(twin)
    if CONTEXT in vars(twin):
        memo[id(vars(twin)[CONTEXT])] = vars(twin)[CONTEXT]
    later = []
    for value in values.values():
        if is_plain(type(value)) or type(value) is Alias or id(value) in memo:
            continue
        if isinstance(value, pd.Series | pd.DataFrame):
            memo[id(value)] = lazy_copy(value)
        elif type(value) in (*SEQUENCES, dict):  # of plain values
            memo[id(value)] = copy.copy(value)
        elif is_model(value):
            memo[id(value)] = _duplicate(value, memo) if may_change(value, twin, values, methods) else value
        elif not isinstance(value, types.MethodType):
            later.append(value)
    for value in later:
        memo[id(value)] = _duplicate(value, memo)


def may_change(model: Any, strategy: Any, values: dict[Path, Any], methods: tuple[str, ...]) -> bool:
    """Whether these methods name anything that a model can do, beside predicting."""
    named = mentioned_in(strategy, values, methods)
    words = set(named.words)
    for value in values.values():
        if isinstance(value, types.FunctionType):
            words.update(*(code.co_names for code in nested_code(value.__code__)))
        elif isinstance(value, types.MethodType):
            words.add(value.__name__)
    return not named.assigned.isdisjoint(getattr(model, "__dict__", ())) or any(
        "fit" in word.split("_") or callable(getattr(type(model), word, None))
        for word in words - _READING_METHODS
        if word[:2] != "__"
    )


def _duplicate(value: Any, memo: dict[int, Any]) -> Any:
    known = len(memo)
    try:
        return copy.deepcopy(value, memo)
    except Exception:  # an open file, a lock or a connection can only be shared
        for half_made in list(memo)[known:]:
            if half_made != id(memo):
                del memo[half_made]
        return value


@cached
def own_classes(cls: type) -> tuple[type, ...]:
    """A strategy's class and its bases, the most basic first, without `Strategy` itself."""
    return tuple(base for base in cls.__mro__[-2::-1] if base.__module__ != "tapewalk.engine.strategy")


def class_state(cls: type) -> dict[str, Any]:
    """Objects made in the class body, which every run would otherwise share."""
    attributes: dict[str, Any] = {}
    for base in own_classes(cls):
        attributes |= vars(base)
    return {
        name: value
        for name, value in attributes.items()
        if _is_stateful(type(value)) and name[:2] != "__" and name != "_abc_impl"
    }


@cached
def _is_stateful(kind: type) -> bool:
    """A list, an array, a random generator or a model; not a method, a property or a class."""
    return not (is_plain(kind) or hasattr(kind, "__get__") or issubclass(kind, type))
