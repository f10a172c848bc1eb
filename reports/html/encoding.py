"""Charts' data on its way into the page: arrays stored once and in binary, and text that stays text."""

import base64
import datetime
import json
import math
import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats

_TAG = re.compile("<(?!br>)")
_WIDEST_FLOAT32 = 3e38


def label(text: object) -> str:
    """Text that Plotly, which reads a little HTML in any string, shows as it is."""
    return str(text).replace("&", "&amp;").replace("<", "&lt;").replace("%{", "%&#123;")


def wall_clock(times: Any) -> Floats:
    """Milliseconds since 1970 on the data's own clock, since Plotly knows no zones."""
    local = pd.DatetimeIndex(times).tz_localize(None).to_numpy()
    return np.asarray((local - np.datetime64(0, "s")) / np.timedelta64(1, "ms"))


class Store:
    """The page's arrays. `page.js` replaces each reference with the array that it names."""

    def __init__(self) -> None:
        self._places: dict[bytes, int] = {}

    @property
    def size(self) -> int:
        """In bytes."""
        return sum(map(len, self._places))

    def _keep(self, kind: str, values: Any) -> dict[str, Any]:
        return {"$array": self._places.setdefault(values.tobytes(), len(self._places)), "kind": kind}

    def numbers(self, values: Any) -> dict[str, Any]:
        """To seven digits, which is all that a chart shows. Infinity becomes a gap."""
        wide = np.asarray(values, np.float64)
        return self._keep("f4", np.where(np.abs(wide) < _WIDEST_FLOAT32, wide, np.nan).astype("<f4"))

    def exact(self, values: Any) -> dict[str, Any]:
        return self._keep("f8", np.asarray(values, "<f8"))

    def times(self, times: Any) -> dict[str, Any]:
        return self._keep("time", wall_clock(times).astype("<f8"))

    def pack(self, value: Any, key: str = "") -> Any:
        """A caller's figure as JSON values. No tag but <br> survives in its text, except in a hover template."""
        if isinstance(value, Mapping):
            return {str(name): self.pack(part, str(name)) for name, part in value.items()}
        if isinstance(value, pd.Series | pd.Index | pd.api.extensions.ExtensionArray) and value.dtype.kind == "M":
            return self.times(value)
        if isinstance(value, pd.Series | pd.Index | pd.DataFrame | pd.api.extensions.ExtensionArray):
            value = value.to_numpy()
        if isinstance(value, np.ndarray) and value.ndim == 1 and value.dtype.kind in "Mf":
            return self.times(value) if value.dtype.kind == "M" else self.exact(value)
        if isinstance(value, list | tuple | range) or (isinstance(value, np.ndarray) and value.ndim):
            return [self.pack(part, key) for part in value]
        return _scalar(value, key)

    def dumps(self, charts: Any) -> str:
        """JSON that no text in it can break out of a script element."""
        arrays = [base64.b64encode(data).decode() for data in self._places]
        text = json.dumps({"charts": charts, "arrays": arrays}, allow_nan=False, separators=(",", ":"))
        return text.replace("<", "\\u003c")


def _scalar(value: Any, key: str) -> Any:
    if value is None or value is pd.NaT or value is pd.NA:
        return None
    if isinstance(value, datetime.date | np.datetime64):
        return str(pd.Timestamp(value).tz_localize(None))
    if isinstance(value, np.generic | np.ndarray):
        value = value.item()
    if isinstance(value, int | float):
        return value if math.isfinite(value) else None
    return str(value) if key == "hovertemplate" else _TAG.sub("&lt;", str(value))
