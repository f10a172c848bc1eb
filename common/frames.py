"""What pandas 3 does by default and pandas 2 does not: copying on write, a type for text, and comparing times."""

from typing import Any, TypeVar

import numpy as np
import pandas as pd

T = TypeVar("T", bound=pd.Series | pd.DataFrame)

_IS_PANDAS_2 = pd.__version__.startswith("2.")
# pandas 3's "str". In pandas 2 that name means Python's objects, and makes a missing value the text "nan".
TEXT: Any = "string[pyarrow_numpy]" if pd.__version__.startswith("2.2.") else pd.StringDtype("pyarrow", np.nan)


def copies_on_write() -> bool:
    """pandas 3 always does. In pandas 2 it is a setting of the whole process, and so the user's to choose."""
    return not _IS_PANDAS_2 or pd.options.mode.copy_on_write is True  # it may also be "warn"


def lazy_copy(table: T) -> T:
    """A copy that neither sees nor makes writes to the original. Where pandas allows, they share memory until then."""
    return table.copy(deep=not copies_on_write())  # type: ignore[return-value]


def head_of(frame: pd.DataFrame, count: int) -> pd.DataFrame:
    """A `lazy_copy` of the first rows."""
    return frame.iloc[:count] if copies_on_write() else frame.iloc[:count].copy()


def same_labels(first: pd.Index, second: pd.Index) -> bool:
    """`equals`, to which in pandas 2 the same times differ if their units do, or the libraries of their zones."""
    if first.equals(second):
        return True
    if not (isinstance(first, pd.DatetimeIndex) and isinstance(second, pd.DatetimeIndex)):
        return False
    return str(first.tz) == str(second.tz) and len(first) == len(second) and bool((first == second).all())


def without_frequency(values: Any) -> Any:
    """For series that are to be joined. pandas 2 loses rows if their times have a `freq` and are not in nanoseconds."""
    if isinstance(values, pd.Series) and isinstance(values.index, pd.DatetimeIndex) and values.index.freq:
        return values.set_axis(pd.DatetimeIndex(values.index, freq=None))  # type: ignore[arg-type]
    return values
