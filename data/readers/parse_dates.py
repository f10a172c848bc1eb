"""A written date, in each order that it may be meant in."""

import datetime
import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from tapewalk.data.readers.text_columns import Matches

_MONTHS = ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october")
_MONTHS_BY_NAME = {name[:size]: n for n, name in enumerate((*_MONTHS, "november", "december"), 1) for size in (3, 4, 9)}
_FIELDS = r"(?i)^(?P<first>\d{1,4}|[a-z]+)[^\da-z]*(?P<second>\d\d?|[a-z]+)[^\da-z]*(?P<third>\d{0,4})[^\da-z]*$"


def dates_by_order(dates: pa.Array, orders: Sequence[str]) -> dict[str, Any]:
    """For each order, such as "dmy", the days that some texts mean in it; NaT where they mean none."""
    groups, readings = Matches(dates, _FIELDS), {}
    fields = [groups.coded(name) for name in ("first", "second", "third")]
    for order in orders:
        year, month, day = (
            np.array([number(text.lower() or "1") for text in texts], np.int64)[rows]
            for number, (texts, rows) in zip(
                (_year, _month, _day), (fields[order.index(p)] for p in "ymd"), strict=True
            )
        )
        months = (year - 1970) * 12 + month - 1
        first, last = int(months.min()), int(months.max())
        begins = np.arange(first, last + 2).astype("M8[M]").astype("M8[D]")
        days = begins[months - first] + (day - 1).astype("m8[D]")
        is_date = (year > 0) & (month > 0) & (day > 0) & (days < begins[months - first + 1])
        readings[order] = np.where(is_date, days, np.datetime64("NaT", "D"))
    return readings


def _year(text: str) -> int:
    """This and the next two give 0 for a text that is none."""
    if not text.isdigit() or len(text) not in (2, 4):
        return 0
    return int(text) + (0 if len(text) == 4 else 2000 if 2000 + int(text) <= datetime.date.today().year + 5 else 1900)


def _month(text: str) -> int:
    return int(text) if text.isdigit() and int(text) <= 12 else _MONTHS_BY_NAME.get(text, 0)


def _day(text: str) -> int:
    return int(text) if text.isdigit() else 0


def unclear(date: str) -> str:
    mark, year = re.findall(r"\D+", date)[0], "%Y" if re.search(r"\d{4}", date) else "%y"
    return (
        f"{date!r} may be day first or month first, and no date in the file tells which; "
        f"write the year first, or set `date_format` to '%d{mark}%m{mark}{year}' or '%m{mark}%d{mark}{year}'"
    )
