"""Keeping assets outside the universe out of what `prepare` works out across assets, such as ranks."""

import copy
from collections.abc import Callable
from typing import Any, cast

import numpy as np
import pandas as pd

from tapewalk.common.frames import lazy_copy
from tapewalk.data import FIELDS
from tapewalk.data.portfolio import panel_from
from tapewalk.engine.attributes import leaves
from tapewalk.engine.copying import mentioned_in
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import CAUSAL_PREPARES, Strategy, overrides
from tapewalk.errors import TapewalkError, warn
from tapewalk.strategies.blend import Blend


def feed_for_prepare(fitted: Strategy, feed: Feed, run: Callable[[Strategy, pd.DataFrame], None]) -> Feed:
    """The feed itself, in which a new member has a history; or only members' candles, if others' would sway theirs.

    `run` prepares a strategy. One that reads the field `member` is trusted with it, and an asset that it names, such as
    an index to compare with, stays in sight.
    """
    members = feed.extras.members
    if members is None or members.all() or not feed.is_portfolio or not overrides(fitted, "prepare"):
        return feed
    given = leaves(fitted)
    words = mentioned_in(fitted, given, ("prepare",)).words | {own for own in given.values() if isinstance(own, str)}
    if "member" in words or _is_built_in(fitted):
        return feed
    is_hidden = ~members & ~np.isnan(feed.frame["close"].to_numpy().T)
    is_hidden[[name in words for name in feed.names]] = False
    if not is_hidden.any():
        return feed
    tables = {field: feed.frame[field].to_numpy().T for field in feed.frame.columns.unique(0)}
    shown = {field: own if field == "member" else np.where(is_hidden, np.nan, own) for field, own in tables.items()}
    hiding = panel_from(
        {field: np.ascontiguousarray(shown[field]) for field in (*FIELDS, *shown)}, feed.times, feed.names
    )

    def stored(candles: pd.DataFrame) -> dict[Any, Any]:
        run(strategy := copy.copy(fitted), lazy_copy(candles))
        return leaves(strategy)

    whole = stored(feed.frame)
    try:
        hidden = stored(hiding)
    except TapewalkError:  # such as a model that takes no NaN
        return feed
    # Until an asset's own first hidden candle, only another's can make a difference to it.
    is_intact = (members & ~np.logical_or.accumulate(is_hidden, axis=1)).T
    if not any(_differs(value, hidden.get(path), is_intact) for path, value in whole.items()):
        return feed
    warn(
        f"{type(fitted).__name__}.prepare compares assets, so it got only the candles of the universe's members, and a "
        "new member has no history. To keep that, leave others out yourself: scores.where(candles.member).rank(axis=1)"
    )
    return Feed(hiding, feed.uncut, feed.reordered, feed.extras)


def _is_built_in(strategy: Strategy) -> bool:
    """Whether all that it prepares is prepared by our own code, which heeds the universe."""
    if (prepare := getattr(strategy.prepare, "__func__", None)) is Blend.prepare:
        return all(map(_is_built_in, cast(Blend, strategy).strategies))
    return prepare in CAUSAL_PREPARES or prepare is Strategy.prepare


def _differs(first: Any, second: Any, is_intact: Any) -> bool:
    """Whether a series of all assets, or one with a column for each, is not the same where it should be."""
    if not isinstance(first, pd.DataFrame | pd.Series | np.ndarray) or np.shape(first) != np.shape(second):
        return False
    if first.shape not in (is_intact.shape, is_intact.shape[:1]) or np.asarray(first).dtype.kind not in "fiub":
        return False
    is_same = np.isclose(np.asarray(first, float), np.asarray(second, float), rtol=1e-9, atol=0, equal_nan=True)
    return bool((~is_same & (is_intact if first.ndim == 2 else True)).any())
