"""Stand-ins for fitted models."""

import functools
from typing import Any

import numpy as np

from tapewalk.engine.attributes import is_plain
from tapewalk.runner.lookahead.proof.frames import as_table
from tapewalk.runner.lookahead.proof.stand_in import (
    Opaque,
)
from tapewalk.runner.lookahead.proof.values import Values

_PREDICTIONS = {"predict": 1, "decision_function": 1, "score_samples": 1, "predict_proba": 2, "transform": 2}
_MODEL_LIBRARIES = ("sklearn", "lightgbm", "xgboost")


class Model(Opaque):
    """A fitted model that predicts each row from that row alone, and is not changed by it."""

    def __getattr__(self, name: str) -> Any:
        if name in _PREDICTIONS and hasattr(self._real, name):
            return functools.partial(self._predict, _PREDICTIONS[name])
        value = getattr(self._real, name) if name.endswith("_") and not name.startswith("_") else self
        self._require(is_plain(type(value)) or type(value) is np.ndarray)
        return value.copy() if type(value) is np.ndarray else value

    def __call__(self, rows: Any, *, training: bool = False) -> Any:
        self._require(training is False and _library_of(self._real) == "keras")
        return Tensor(self._rows, _of=self._predict(2, rows))

    def _predict(self, ndim: int, rows: Any, **named: Any) -> Values:
        rows = as_table(rows)
        self._require(type(rows) is Values and rows._ndim == 2 and all(is_plain(type(each)) for each in named.values()))
        ndim = 2 if _library_of(self._real) == "keras" else ndim
        return rows._but(ndim=ndim, kind="other", columns=None)  # type: ignore[no-any-return]


class Tensor(Opaque):
    def numpy(self) -> Any:
        return self._of


def _library_of(value: Any) -> str:
    return type(value).__module__.partition(".")[0]


def predicts_by_row(model: Any) -> bool:
    """Whether a model, and each part that it lists, is a library's own, with no function of the user's in it."""
    library = _library_of(model)
    if library == "keras":
        layers = getattr(model, "layers", ())
        return (
            type(model).__name__ != "Lambda"
            and not getattr(model, "stateful", False)
            and all(map(predicts_by_row, layers))
        )
    if library == "statsmodels":
        return type(model).__module__.startswith(
            ("statsmodels.regression.linear", "statsmodels.discrete.", "statsmodels.genmod.")
        ) and not hasattr(model.model, "formula")
    if library not in _MODEL_LIBRARIES:
        return False
    return all(map(_is_setting, model.get_params(deep=False).values() if hasattr(model, "get_params") else ()))


def _is_setting(value: Any) -> bool:
    if type(value) in (list, tuple, dict):
        return all(map(_is_setting, value.values() if type(value) is dict else value))
    return is_plain(type(value)) or type(value) in (np.ndarray, np.random.RandomState) or predicts_by_row(value)
