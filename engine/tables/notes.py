"""What should be said wherever a result is shown."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from tapewalk.data.quality import brief
from tapewalk.engine.core.codes import MONTH_ENDS, SESSION_ENDS, WEEK_ENDS
from tapewalk.engine.feed import CLOSES
from tapewalk.engine.inputs.run_setup import RunSetup

_ENDINGS = {SESSION_ENDS: "session", WEEK_ENDS: "week", MONTH_ENDS: "month"}
_MOST_NAMED = 3
_FAR_BELOW = 10  # times
_FEW_PAYMENTS, _LONG_WITHOUT_FUNDING = 3, pd.Timedelta(days=10)


def counted(count: int, noun: str) -> str:
    return f"1 {noun} was" if count == 1 else f"{count:,} {noun}s were"


def cuts_note(cuts: pd.DataFrame) -> str:
    time, asset, weight, cut_to = cuts.iloc[0]
    return (
        f"{counted(len(cuts), 'weight')} cut to fit the account's leverage or margin, first at {brief(time)} "
        f"({asset}: from {weight:.4g} to {cut_to:.4g})"
    )


def levels_note(levels: np.ndarray, setup: RunSetup) -> str:
    """A first stop-loss or take-profit that looks like a share of the price, given where a price belongs."""
    for level in levels[:1]:
        close = setup.feed.prices[level["asset"]][CLOSES][setup.first + level["candle"]]
        for name in ("stop_loss", "take_profit"):
            if 0 < level[name] < min(1, close / _FAR_BELOW):
                return (
                    f"`{name}` is a price, and {level[name]:g} is far below the close of {close:g}. "
                    f"For a share of the entry price, use `{name}_pct`."
                )
    return ""


def _listed(names: Sequence[str]) -> str:
    return ", ".join(names[:_MOST_NAMED]) + (", ..." if names[_MOST_NAMED:] else "")


def universe_note(setup: RunSetup) -> str:
    """The assets that have candles and may never be held, as a universe that spells them otherwise would cause."""
    members = setup.feed.extras.members
    names = [] if members is None else [setup.feed.names[row] for row in np.flatnonzero(~members.any(axis=1))]
    return (
        f"{counted(len(names), 'asset')} never in the universe, and so never held ({_listed(names)})." if names else ""
    )


def funding_note(setup: RunSetup) -> str:
    """The assets whose regular funding rates begin long after their traded candles do, or stop long before."""
    feed, names = setup.feed, []
    for name, (nanoseconds, _) in setup.funding.items():
        rows = setup.first + np.flatnonzero(~np.isnan(feed.prices[feed.names.index(name)][CLOSES][setup.first :]))
        if len(paid := nanoseconds[:-1]) > _FEW_PAYMENTS and len(rows):
            gap = max(paid[0] - feed.times[rows[0]].value, feed.times[rows[-1]].value - paid[-1])
            names += [name] * bool(gap > max(_LONG_WITHOUT_FUNDING.value, 2 * np.median(np.diff(paid))))
    whose = f" of {_listed(names)}" if feed.is_portfolio else ""
    return f"The funding rates{whose} cover only part of the run, and none is charged in the rest." if names else ""


def delistings_note(names: Sequence[str]) -> str:
    return f"{counted(len(names), 'position')} closed as delisted, at the last close in the data ({_listed(names)})."


def candles_without_detail(setup: RunSetup) -> int:
    """The traded candles at which some asset that has detail lacks it, or part of it."""
    feed = setup.feed
    if not feed.extras.details:
        return 0
    lacks = np.zeros(feed.length, bool)
    for name, detail in feed.extras.details.items():
        has_candle = ~np.isnan(feed.prices[feed.names.index(name)][CLOSES])
        lacks |= has_candle & (detail.starts == detail.ends)[: feed.length]
    return int(lacks[setup.first :].sum())


def session_notes(setup: RunSetup, endings_read: int) -> list[str]:
    """The sessions, weeks or months whose end the hooks waited for in vain."""
    notes = []
    for bit, noun in _ENDINGS.items():
        if endings_read & bit and (count := setup.feed.sessions(setup.calendars).unannounced(bit)):
            mend = '; give a calendar, such as calendar="XNYS", if they are holidays' * (setup.calendars[0] is None)
            notes.append(
                f"{counted(count, noun)} over before the candle due to end it, so {noun}_ends did not say so{mend}."
            )
    return notes
