"""The check that every DataFrame of candles gets."""

import numpy as np
import pandas as pd

from tapewalk.data.checks import FIELDS, Floats, all_valid, frozen, ticks
from tapewalk.errors import DataError

_FLOAT = np.dtype(np.float64)


def as_candles(frame: pd.DataFrame) -> pd.DataFrame:
    """Checked candles: float64 open, high, low, close, volume, then other numeric columns, on rising, zone-aware times.

    A frame that is already so is returned itself; no frame is ever changed.
    """
    if isinstance(frame, pd.DataFrame) and is_clean(frame):
        return frame
    frame = frame.rename(columns=lambda name: name.lower() if str(name).lower() in FIELDS else name)
    if "volume" not in frame:
        frame = frame.assign(volume=np.nan)
    others = frame.drop(columns=list(FIELDS)).select_dtypes(["number", "bool"])
    frame = pd.concat([frame[list(FIELDS)].astype(float), others], axis=1).sort_index()
    if isinstance(frame.index, pd.DatetimeIndex) and frame.index.tz is None:
        frame = frame.tz_localize("UTC")
    if not is_clean(frame):
        raise DataError("the candles are not valid")
    return frame


def is_clean(frame: pd.DataFrame) -> bool:
    index, names = frame.index, frame.columns.tolist()
    if not isinstance(index, pd.DatetimeIndex) or index.tz is None or tuple(names[:5]) != FIELDS:
        return False
    arrays = [_stored(frame, position) for position in range(len(names))]
    if any(values.dtype != _FLOAT for values in arrays[:5]):
        return False
    if len(names) > 5 and (len(set(names)) < len(names) or any(values.dtype.kind not in "fiub" for values in arrays)):
        return False
    return all_valid(frozen(ticks(index)), *map(frozen, arrays[:5]))


def column(frame: pd.DataFrame, name: str) -> Floats:
    """A column of checked candles as a contiguous, read-only float64 array; not a copy, if it is stored so."""
    return frozen(np.asarray(_stored(frame, frame.columns.get_loc(name)), dtype=_FLOAT))


def _stored(frame: pd.DataFrame, position: object) -> Floats:
    # `frame[name]` builds a Series, and five of those cost more than checking 50,000 candles.
    values: Floats = frame._get_column_array(position)  # type: ignore[operator]
    return values
