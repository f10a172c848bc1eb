"""What one look at a source found."""

from collections.abc import Mapping
from typing import NamedTuple

import pandas as pd


class Reading(NamedTuple):
    """By asset. The name "" stands for a lone asset, or for a table of several."""

    closed: Mapping[str, pd.DataFrame]
    forming: Mapping[str, pd.Timestamp]  # the opening of a candle that has not closed
    now: pd.Timestamp  # by the source's clock
    written: pd.Timestamp | None  # when a file last changed
    overdue: float | None  # seconds since an exchange's next candle was due to close; negative before then
