"""One series for a futures market, from its single contracts."""

import itertools
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, Integers
from tapewalk.common.times import first_instants
from tapewalk.data.adjustments import CONTRACT_CLOSE
from tapewalk.data.checks import PRICES
from tapewalk.data.portfolio import as_panel, assets_of
from tapewalk.data.quality import brief
from tapewalk.data.readers.portfolios import portfolio_with_findings
from tapewalk.data.readers.raw_table import ReadOptions, plain_text
from tapewalk.data.readers.read import as_frame
from tapewalk.data.timezones import written_times
from tapewalk.errors import DataError


def back_adjust(contracts: Any, held: "pd.Series[Any] | None" = None) -> pd.DataFrame:
    """Candles whose changes are those of the contract held, with `roll` at 1 on each close at which it changes.

    `contracts` is a dict of each contract's candles or closes, or a table or a path that `read_portfolio` reads, in
    which a column `contract` may name them. `held` names the contract to hold from each close on. Without it, a roll
    comes at the first close at which the next contract traded more, or else at the last close that the two share.
    Earlier prices are shifted by each roll's gap, so they may be negative; `contract_close` is the contract's own.
    """
    panel = _panel(contracts)
    times, names = pd.DatetimeIndex(panel.index), assets_of(panel)
    close, volume = panel["close"].to_numpy().T, panel["volume"].to_numpy().T
    first, sequence, deadlines = _by_volume(close, volume, names) if held is None else _as_told(held, times, names)
    first += int(np.isnan(close[sequence[0], first:]).argmin())
    rolls: list[int] = []
    for old, new, deadline in zip(sequence, sequence[1:], deadlines, strict=False):
        earliest = rolls[-1] if rolls else first
        shared = earliest + np.flatnonzero(~np.isnan(close[old, earliest:] + close[new, earliest:]))
        if not shared.size:
            raise DataError(
                f"contracts {names[old]} and {names[new]} have no close in common from {brief(times[earliest])} on, "
                "so the gap of their roll is unknown; add both prices for one candle"
            )
        rolls.append(int(shared[max(int(shared.searchsorted(deadline, "right")) - 1, 0)]))
    rows = np.arange(first, len(times))
    turn = np.searchsorted(rolls, rows)  # the candle of a roll is still the old contract's
    own = np.array(sequence)[turn]
    gaps = close[sequence[1:], rolls] - close[sequence[:-1], rolls]
    shifts = np.append(np.cumsum(gaps[::-1])[::-1], 0.0)[turn]
    columns = {name: panel[name].to_numpy()[rows, own] + shifts for name in PRICES}
    columns |= {"volume": volume[own, rows], "roll": np.isin(rows, rolls) * 1.0, CONTRACT_CLOSE: close[own, rows]}
    return pd.DataFrame(columns, index=times[first:]).dropna(subset="close")


def _panel(contracts: Any) -> pd.DataFrame:
    if isinstance(contracts, Mapping):
        frames = {name: own.to_frame("close") if isinstance(own, pd.Series) else own for name, own in contracts.items()}
        return as_panel(frames, signed=True)
    columns = None
    if hasattr(contracts, "columns") and not isinstance((contracts := as_frame(contracts)).columns, pd.MultiIndex):
        columns = next(({"symbol": name} for name in contracts.columns if "contract" in str(name).lower()), None)
    return portfolio_with_findings(contracts, None, ReadOptions(columns=columns, signed=True))[0]


def _in_order(close: Floats, volume: Floats, names: list[str]) -> tuple[list[int], Integers]:
    """The contracts that may be held, by their last candles; and each one's last row.

    Those that still trade when the data ends are told apart by when they were the busiest, or else by their first rows.
    """
    is_listed = ~np.isnan(close)
    ends, starts = close.shape[1] - 1 - is_listed[:, ::-1].argmax(axis=1), is_listed.argmax(axis=1)
    listed, traded = np.flatnonzero(is_listed.any(axis=1)).tolist(), np.nan_to_num(volume)
    if not np.isnan(volume[listed]).all(axis=1).any() and np.ptp(volume[~np.isnan(volume)]) > 0:
        is_busiest = (traded == traded.max(axis=0)) & (traded > 0) & (is_listed.sum(axis=0) > 1)
        heydays = {own: np.median(np.flatnonzero(is_busiest[own])) for own in listed if is_busiest[own].any()}
        is_uncovered = ~is_listed[list(heydays)].any(axis=0)
        needed = [own for own in listed if own in heydays or (is_listed[own] & is_uncovered).any()]
        return sorted(needed, key=lambda own: (ends[own], heydays.get(own, np.inf), starts[own])), ends
    order = sorted(listed, key=lambda own: (ends[own], starts[own], names[own]))
    for one, other in itertools.pairwise(order):
        if (ends[one], starts[one]) == (ends[other], starts[other]) and not (names[one] + names[other]).isdigit():
            raise DataError(
                f"contracts {names[one]} and {names[other]} have the same dates, and no volumes tell which comes "
                "first; pass `held`, or leave the later one out"
            )
        if ends[one] == close.shape[1] - 1:
            break
    return order, ends


def _by_volume(close: Floats, volume: Floats, names: list[str]) -> tuple[int, list[int], list[int]]:
    """The first row, the contracts that are held in turn, and the row of each roll at the latest."""
    order, ends = _in_order(close, volume, names)
    sequence, deadlines = order[:1], list[int]()
    for new in order[1:]:
        old, earliest = sequence[-1], deadlines[-1] + 1 if deadlines else 0
        busier: Integers = earliest + np.flatnonzero(volume[new, earliest:] > volume[old, earliest:])
        if not busier.size and ends[old] == close.shape[1] - 1:  # it is still the one to hold
            break
        sequence.append(new)
        deadlines.append(int(busier[0] if busier.size else ends[old]))
    return 0, sequence, deadlines


def _as_told(held: "pd.Series[Any]", times: pd.DatetimeIndex, names: list[str]) -> tuple[int, list[int], list[int]]:
    if not isinstance(held, pd.Series) or not isinstance(held.index, pd.DatetimeIndex) or held.isna().all():
        raise DataError("`held` must be a Series of contracts' names, with a DatetimeIndex")
    held = held.dropna().sort_index(kind="stable")
    stamps = pd.DatetimeIndex(written_times(held))
    stamps = first_instants(stamps, times.tz) if stamps.tz is None else stamps
    outdated = max(int(np.count_nonzero(stamps < times[0])) - 1, 0)  # rows that a later one replaced before any price
    outdated += bool(stamps[outdated] < times[0] and times[0] in stamps)
    rows, told = times.searchsorted(stamps[outdated:]), list(map(plain_text, held.iloc[outdated:]))
    if unknown := sorted({name for name, row in zip(told, rows, strict=True) if row < len(times)} - set(names)):
        raise DataError(f"`held` names the contract {unknown[0]}, which has no prices")
    # Of two rows at one time the first is the old contract's.
    changes = [at for at, name in enumerate(told) if rows[at] < len(times) and (at == 0 or name != told[at - 1])]
    if not changes:
        raise DataError("`held` begins after the contracts' last candle")
    return int(rows[0]), [names.index(told[at]) for at in changes], rows[changes[1:]].tolist()
