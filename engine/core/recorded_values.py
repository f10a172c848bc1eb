"""The values that `market.record` writes, under names that compiled code can store."""

import functools

from tapewalk.engine.core.native_helpers import code_point, refuse
from tapewalk.engine.core.state import Asset, State
from tapewalk.errors import StrategyError
from tapewalk.jit.functions import compiled_as, routine
from tapewalk.jit.structs import append, as_records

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


@routine
def note(state: State, asset: Asset, name: str, value: float) -> None:
    journal, key = state.journal, name_key(name)
    row = append(journal.notes)
    row.candle, row.asset, row.name_key, row.value = state.now, asset.number, key, value
    for known in range(journal.note_keys.count):
        if journal.note_keys[known].value == key:
            return
    if journal.note_keys.count == MOST_RECORDED_NAMES:
        refuse(StrategyError, "market.record takes at most {} different names", MOST_RECORDED_NAMES)
    append(journal.note_keys).value = key
    for place in range(len(name)):
        append(journal.note_names).value = code_point(name, place)
    append(journal.note_names).value = -1


def noted_names(state: State) -> list[str]:
    names = [""]
    for point in as_records(state.journal.note_names)["value"]:
        if point < 0:
            names.append("")
        else:
            names[-1] += chr(point)
    return names[:-1]
