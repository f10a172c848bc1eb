"""Finding the table in an API's answer or a saved frame."""

import itertools
import json
from collections.abc import Iterator
from typing import IO, Any, TypeGuard

import pandas as pd

from tapewalk.data.column_names import TIMES, role_of, words
from tapewalk.data.readers.raw_table import STATED_ZONE, padded
from tapewalk.errors import DataError

_PART_LINES = 100_000
_DEEPEST = 6


def json_frames(text: IO[str]) -> Iterator[pd.DataFrame]:
    """The table of a JSON document, or the parts of a file that has a row on each line."""
    lines = (line for line in text if line.strip())
    head = list(itertools.islice(lines, 2))
    try:
        if len(head) < 2 or not _is_whole(head[0]):
            yield _table(json.loads("".join(head) + text.read()))
            return
        rows = map(json.loads, itertools.chain(head, lines))
        while part := list(itertools.islice(rows, _PART_LINES)):
            yield _table(part)
    except (json.JSONDecodeError, RecursionError) as error:
        raise DataError(f"it is not valid JSON: {error}") from None


def _is_whole(line: str) -> bool:
    try:
        json.loads(line)
    except json.JSONDecodeError:
        return False
    return True


def _table(document: Any) -> pd.DataFrame:
    found = sorted(_tables(document, "", 0), key=lambda entry: (not _may_be_data(entry[1]), -entry[1].size))
    if not found:
        raise DataError("there are no rows of data in its JSON")
    (name, frame), *others = found
    if twins := [other_name for other_name, other in others if other.columns.equals(frame.columns)]:
        raise DataError(f"it holds several tables, such as {name!r} and {twins[0]!r}; keep one in a file")
    if zone := next(_stated_zones(document, 0), None):
        frame.attrs[STATED_ZONE] = zone
    return frame


def _stated_zones(node: Any, depth: int) -> Iterator[str]:
    """The values of keys such as Alpha Vantage's "6. Time Zone" and Twelve Data's "exchange_timezone"."""
    for name, value in node.items() if isinstance(node, dict) and len(node) < 50 and depth < 2 else ():
        if isinstance(value, str) and "".join(words(name)).endswith("timezone"):
            yield value
        yield from _stated_zones(value, depth + 1)


def _may_be_data(frame: pd.DataFrame) -> bool:
    return any(not isinstance(name, str) or role_of(name) for name in frame.columns)


def _tables(node: Any, name: str, depth: int) -> Iterator[tuple[str, pd.DataFrame]]:
    """Each table in the document, with the key that holds it."""
    if depth > _DEEPEST or not node:
        return
    if isinstance(node, list):
        if all(isinstance(row, list) and row and not isinstance(row[0], list | dict) for row in node):
            has_header = all(isinstance(cell, str) for cell in node[0]) and any(map(role_of, node[0]))
            node = padded(node, None)
            yield name, pd.DataFrame(node[1:], columns=node[0]) if has_header else pd.DataFrame(node)
        elif all(isinstance(row, list) for row in node):  # pages
            yield from _tables([row for page in node for row in page], name, depth + 1)
        elif all(isinstance(row, dict) for row in node):
            inner = list(_tables(node[0], name, depth + 1)) if len(node) == 1 else []
            is_nested = any(isinstance(value, dict) for value in node[0].values())
            yield from inner or [(name, pd.json_normalize(node) if is_nested else pd.DataFrame(node))]
    elif isinstance(node, dict):
        frame = _keyed_table(node)
        if frame is not None:
            yield name, frame
        else:
            for label, child in node.items():
                yield from _tables(child, label, depth + 1)


def _keyed_table(node: dict[str, Any]) -> pd.DataFrame | None:
    """The table that an object is: names beside rows, a list for each column, or rows or columns keyed by time."""
    names, rows = node.get("columns", node.get("column_names")), node.get("data")
    if _is_column(names) and isinstance(rows, list) and all(_is_column(row) and len(row) == len(names) for row in rows):
        index = node.get("index")
        return pd.DataFrame(rows, columns=names, index=index if _is_column(index) and len(index) == len(rows) else None)
    times = next((value for key, value in node.items() if role_of(key) in TIMES and _is_column(value)), None)
    if times:
        return pd.DataFrame(dict(_columns(node, len(times), 0)))
    if all(isinstance(value, dict) and _is_column(list(value.values())) for value in node.values()):
        if all(key[:1].isdigit() for key in node) and not any(map(role_of, node)):
            return pd.DataFrame.from_dict(node, orient="index")
        if all(key.lstrip("-")[:1].isdigit() for value in node.values() for key in value):
            return pd.DataFrame(node)
    return None


def _is_column(value: Any) -> TypeGuard[list[Any]]:
    return isinstance(value, list) and bool(value) and not isinstance(value[0], list | dict)


def _columns(node: Any, length: int, depth: int) -> Iterator[tuple[str, list[Any]]]:
    """The lists of that length, however deep: Yahoo keeps its prices three levels below its times."""
    if depth <= _DEEPEST and isinstance(node, dict | list):
        for key, value in node.items() if isinstance(node, dict) else (("", child) for child in node[:1]):
            if _is_column(value) and len(value) == length:
                yield key, value
            elif key != "meta":
                yield from _columns(value, length, depth + 1)
