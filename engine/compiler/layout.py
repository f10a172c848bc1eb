"""How values lie in memory, in words of 64 bits.

A slot is two words: a tag, which gives the kind, and a word that is the value itself or the address of a record below.
A tuple, an object or a table is a row of slots.
"""

import datetime as dt
import enum
import struct
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.engine.compiler.kinds import FLOATS, NONE, Constant, Key

WORD, SLOT = 8, 16  # bytes

# The header, which hooks get in place of `self`. The slots of the roots follow it.
TOP, KEPT, CROWDED, END, CALLBACK, REQUEST, EXIT, ROOTS = range(8)
# A list or a deque. Its items begin at FIRST, somewhere between BASE and LIMIT.
LENGTH, VERSION, FIRST, BASE, LIMIT, MAXLEN, LIST_WORDS = range(7)
# A dict or a set, with LENGTH and VERSION too; and its entries, which begin with the slots of a key and a value.
ENTRIES, USED, CAPACITY, BUCKETS, FACTORY_SLOT, _, DICT_WORDS = range(2, 9)
HASH, NEXT, ENTRY_WORDS = range(4, 7)
# An array, whose LENGTH is its number of rows. OWNER is 0 for a series, a block's address, or minus an index.
STRIDE, DATA, OWNER, WRITEABLE, COLUMNS, COLUMN_STRIDE = range(1, 7)  # and a length and a stride for each further axis
BLOCK_MARGIN = 64  # bytes before an array's data, which begin with its size; NumPy's loops suspect close neighbours
# Text: LENGTH, then this, then 32-bit code points.
TEXT_HASH, TEXT_WORDS = 1, 2
HASH_MASK = (1 << 40) - 1

EPOCH = dt.datetime(1970, 1, 1)
_FLOAT, _INTEGER = struct.Struct("d"), struct.Struct("q")
_MICROSECOND = dt.timedelta(microseconds=1)


def array_words(dimensions: int) -> int:
    return COLUMNS + 2 * (dimensions - 1)


def hash_text(text: str) -> int:
    total = 0
    for character in text:
        total = (total * 31 + ord(character)) & HASH_MASK
    return total


def text_record(text: str) -> bytes:
    points = text.encode("utf-32-le", "surrogatepass")
    return struct.pack("qq", len(text), hash_text(text)) + points + bytes(-len(points) % WORD)


def word_of(value: Any, key: Key) -> int:
    """A scalar as one word. Times are in nanoseconds, since 1970 in UTC or since midnight; a date is in days.

    The last bit of a time of day is its `fold`.
    """
    family = key.family
    if family in FLOATS:
        return int(_INTEGER.unpack(_FLOAT.pack(value))[0])
    if family in (NONE, Constant, enum.Enum):
        return 0
    if family in (pd.Timestamp, pd.Timedelta):
        return int(value.value)
    if family is dt.datetime:
        value = value.replace(tzinfo=None) - (value.utcoffset() or dt.timedelta()) - EPOCH
    elif family is dt.time:
        return int(1000 * ((dt.datetime.combine(EPOCH, value) - EPOCH) // _MICROSECOND) + value.fold)
    elif family is dt.date:
        return int((value - EPOCH.date()).days)
    return int(1000 * (value // _MICROSECOND) if isinstance(value, dt.timedelta) else value)


def scalar_of(word: int, key: Key) -> Any:
    """The reverse of `word_of`."""
    family = key.family
    if family in FLOATS:
        return family(_FLOAT.unpack(_INTEGER.pack(word))[0])
    if family in (int, bool, np.int32, np.int64, np.bool_):
        return key.cls(word)
    if family in (NONE, Constant, enum.Enum):
        return key.detail and key.detail.value
    if family is pd.Timestamp:
        zone, unit = key.detail
        return pd.Timestamp(word, tz="UTC").tz_convert(zone.value).as_unit(unit)
    if family is pd.Timedelta:
        return pd.Timedelta(word).as_unit(key.detail)
    if family is dt.date:
        return EPOCH.date() + dt.timedelta(word)
    span = word // 1000 * _MICROSECOND
    if family is dt.datetime:
        zone = key.detail[0].value
        return EPOCH + span if zone is None else (EPOCH.replace(tzinfo=dt.UTC) + span).astimezone(zone)
    return (EPOCH + span).time().replace(fold=word & 1) if family is dt.time else span
