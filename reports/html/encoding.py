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


def _narrowed(values: Any) -> "np.ndarray[Any, Any]":
    """To seven digits, or in two bytes if all are small whole numbers. Infinity becomes a gap."""
    wide = np.asarray(values, np.float64)
    singles = np.where(np.abs(wide) < _WIDEST_FLOAT32, wide, np.nan).astype("<f4")
    is_small = (np.abs(singles) < 2**15).all() and (singles == np.rint(singles)).all()
    return singles.astype("<i2") if is_small else singles


def _without_repeats(values: "np.ndarray[Any, Any]") -> "list[np.ndarray[Any, Any]]":
    """The values, or if that is shorter: each run of equal ones once, and the place and length of each longer run."""
    bits = values.view(f"i{values.itemsize}")
    starts = np.flatnonzero(np.append(True, bits[1:] != bits[:-1])[: len(bits)])
    lengths = np.diff(starts, append=len(values))
    longer = np.flatnonzero(lengths > 1)
    if len(starts) * values.itemsize + 8 * len(longer) + 16 >= values.nbytes:
        return [values]
    return [values[starts], np.column_stack([longer, lengths[longer]]).astype("<i4")]


def stored_size(values: Any) -> int:
    """The bytes that `Store.numbers` takes for these."""
    return sum(part.nbytes for part in _without_repeats(_narrowed(values)))


class Store:
    """The page's arrays. `page.js` replaces each reference with the array that it names."""

    def __init__(self) -> None:
        self._places: dict[bytes, int] = {}
        self.size = 0  # in bytes

    def _place(self, values: "np.ndarray[Any, Any]") -> int:
        data = values.tobytes()
        self.size += 0 if data in self._places else len(data)
        return self._places.setdefault(data, len(self._places))

    def numbers(self, values: Any) -> dict[str, Any]:
        """To seven digits, which is all that a chart shows."""
        narrow = _narrowed(values)
        return {"$": [narrow.dtype.str[1:], *map(self._place, _without_repeats(narrow))]}

    def exact(self, values: Any) -> dict[str, Any]:
        return {"$": ["f8", self._place(np.asarray(values, "<f8"))]}

    def times(self, times: Any) -> dict[str, Any]:
        return {"$": ["time", self._place(wall_clock(times).astype("<f8"))]}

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
