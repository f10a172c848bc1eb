"""A written date, in each order that it may be meant in."""

import datetime
import re

_MONTHS = ("january", "february", "march", "april", "may", "june", "july", "august", "september", "october")
_MONTHS_BY_NAME = {name[:size]: n for n, name in enumerate((*_MONTHS, "november", "december"), 1) for size in (3, 4, 9)}


def date_fields(date: str) -> list[str]:
    if date.isdigit():
        return [date[:4], date[4:6], date[6:]]
    return [*re.findall("[0-9]+|[a-z]+", date.lower()), "1"][:3]


def date_of(fields: list[str], order: str) -> datetime.date | None:
    year, month, day = (fields[order.index(part)] for part in "ymd")
    if not year.isdigit() or len(year) not in (2, 4):
        return None
    century = 0 if len(year) == 4 else 2000 if 2000 + int(year) <= datetime.date.today().year + 5 else 1900
    try:
        return datetime.date(century + int(year), _MONTHS_BY_NAME.get(month) or int(month), int(day))
    except ValueError:
        return None


def unclear(date: str) -> str:
    mark, year = re.findall(r"\D+", date)[0], "%Y" if re.search(r"\d{4}", date) else "%y"
    return (
        f"{date!r} may be day first or month first, and no date in the file tells which; "
        f"set `date_format` to '%d{mark}%m{mark}{year}' or '%m{mark}%d{mark}{year}'"
    )
