"""Tags, and the values that `market.record` writes, under numbers that compiled code can store."""

import functools

from tapewalk.engine.core.native_helpers import code_point, refuse, text_at
from tapewalk.engine.core.state import Asset, State
from tapewalk.errors import OrderError, StrategyError
from tapewalk.jit.functions import compiled_as, routine
from tapewalk.jit.structs import append

MOST_RECORDED_NAMES = 256


def _name_key(name: str) -> int:
    """A hash of a name that Python and compiled code agree on: two polynomials of 31 bits."""
    high = low = 1
    for place in range(len(name)):
        high = (high * 1_114_117 + code_point(name, place)) % 2_147_483_647
        low = (low * 2_000_003 + code_point(name, place)) % 2_147_483_629
    return high << 31 | low


name_key = functools.lru_cache(maxsize=4096)(_name_key)
compiled_as(name_key)(_name_key)


@routine(inline=False)
def _label_of(state: State, text: str) -> int:
    """The number of a text, from 1; a new one if this is its first use."""
    labels, key = state.labels, name_key(text)
    key = (key % 2_147_483_647 * 1_583_458_089 % 2_147_483_647) << 31 | key >> 31  # or "a1", "a2"... make a deep tree
    number, parent = min(labels.count, 1), 0
    while number != 0:
        label = labels[number - 1]
        if label.key == key:
            return number
        number, parent = label.smaller if key < label.key else label.larger, number
    label = append(labels)
    label.key, label.length = key, len(text)
    for place in range(0, len(text), 2):
        following = code_point(text, place + 1) if place + 1 < len(text) else 0
        append(label.points).value = following << 32 | code_point(text, place)
    if parent != 0 and key < labels[parent - 1].key:
        labels[parent - 1].smaller = labels.count
    elif parent != 0:
        labels[parent - 1].larger = labels.count
    return labels.count


def _tag_number(state: State, tag: str | None) -> int:
    if tag is None:
        return 0
    return _label_of(state, tag) if len(tag) else 0


def tag_number(state: State, tag: str | None) -> int:
    """0 for no tag."""
    if tag is None:
        return 0
    if not isinstance(tag, str):
        raise OrderError(f"a tag must be text, not {tag!r}")
    return _tag_number(state, tag)


compiled_as(tag_number, inline=True)(_tag_number)


@routine
def text_of(state: State, number: int) -> str:
    if number == 0:
        return ""
    label = state.labels[number - 1]
    return text_at(label.points.address, label.length)


@routine
def record_value(state: State, asset: Asset, name: str, value: float) -> None:
    log, number = state.log, _label_of(state, name)
    if not state.labels[number - 1].is_recorded:
        if log.recorded_names == MOST_RECORDED_NAMES:
            refuse(StrategyError, "market.record takes at most {} different names", MOST_RECORDED_NAMES)
        state.labels[number - 1].is_recorded = True
        log.recorded_names += 1
    row = append(log.recorded)
    row.candle, row.asset, row.label, row.value = state.now, asset.number, number, value
