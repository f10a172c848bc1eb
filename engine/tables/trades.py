"""Grouping fills into trades, each from flat to flat."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from tapewalk.arrays import Floats, Integers, frozen
from tapewalk.engine.core.codes import REASONS, ROLL
from tapewalk.engine.tables.logs import FinishedLog, pieces
from tapewalk.jit.kernels import kernel

TRADE = np.dtype(
    [
        ("first_fill", np.int64),  # a row of the log; -1 while there is no trade
        ("last_fill", np.int64),
        ("units", float),  # entered, as shares of the last fill's candle
        ("shares", float),  # what one share of the run's first candle had become by then
        ("entered", float),  # units times price, of the fills that added to it
        ("left", float),  # and of those that took from it
        ("invested", float),  # this and the rest are in the account's money
        ("pnl", float),
        ("costs", float),
        ("is_open", bool),
        ("ambiguous", bool),
    ],
    align=True,
)


def trade_pieces(log: FinishedLog, splits: Floats | None) -> Iterator[np.ndarray]:
    """Arrays of `TRADE`, a few at a time, as they close; the open ones last.

    `splits` is the shares that one first share has become, by asset and candle.
    """
    current = np.zeros(len(log.last) + 1, TRADE)  # each asset's trade, and a blank
    current["first_fill"] = -1
    extras, scales = log.extras if len(log.extras) else None, frozen(log.last["scale"])
    ambiguous = np.append(log.ambiguous_fills, len(log.fills))
    for piece in pieces(len(log.fills)):
        closed = np.empty(len(log.fills[piece]), TRADE)
        to_come = ambiguous[ambiguous.searchsorted(piece.start) :]
        yield closed[: _add_fills(log.fills, extras, scales, splits, to_come, piece.start, current, closed)]
    yield _marked(current[current["first_fill"] >= 0], log, splits)


@kernel
def _add_fills(
    fills: Any,
    extras: Any,
    scales: Floats,
    splits: Floats | None,
    ambiguous: Integers,
    begin: int,
    current: Any,
    closed: Any,
) -> int:
    """Add `len(closed)` fills from `begin` to their assets' trades. Returns how many of those moved to `closed`."""
    count = passed = 0
    for row in range(begin, begin + len(closed)):
        fill = fills[row]
        asset, units, price, position = fill["asset"], fill["units"], fill["price"], fill["position"]
        trade, scale, offset, charges, income = current[asset], scales[asset], 0.0, fill["fee"], 0.0
        if extras is not None:
            extra = extras[row]
            scale, offset, income = extra["scale"], extra["offset"], extra["income"]
            charges += extra["financing"]
        if splits is not None:
            shares = splits[asset, fill["candle"]]
            if trade["first_fill"] >= 0:
                trade["units"] *= shares / trade["shares"]
            trade["shares"] = shares
        if trade["first_fill"] < 0:
            trade["first_fill"] = row
        trade["last_fill"] = row
        trade["pnl"] += income - units * price * scale - charges
        trade["costs"] += charges + units * (price - fill["quote"]) * scale
        while ambiguous[passed] <= row:
            trade["ambiguous"], passed = True, passed + 1
        if fill["reason"] == ROLL:
            continue
        if units * position > 0:
            trade["units"] += units
            trade["entered"] += units * price
            trade["invested"] += abs(units * (price + offset)) * scale
        else:
            trade["left"] -= units * price
        if position == 0:
            closed[count], count = trade, count + 1
            current[asset] = current[-1]
    return count


def _marked(trades: np.ndarray, log: FinishedLog, splits: Floats | None) -> np.ndarray:
    """Unfinished trades as if they closed at the last price, with what came since their last fills."""
    fills = log.fills[trades["last_fill"]]
    held, last = fills["position"], log.last[fills["asset"]]
    trades["is_open"] = is_open = held != 0
    if splits is not None:
        growth = np.where(is_open, splits[fills["asset"], -1] / trades["shares"], 1.0)
        trades["units"] *= growth
        held = held * growth
    trades["left"] += held * last["price"]
    trades["pnl"] += held * last["price"] * last["scale"] + (last["income"] - last["financing"]) * is_open
    trades["costs"] += last["financing"] * is_open
    trades["ambiguous"] |= last["is_ambiguous"] & is_open
    return trades


def trade_returns(trades: np.ndarray) -> Floats:
    """NaN for a contract that was entered at a price of 0."""
    pnl, invested = trades["pnl"], trades["invested"]
    return np.divide(pnl, invested, out=np.full(len(pnl), np.nan), where=invested > 0)  # type: ignore[no-any-return]


def trade_columns(log: FinishedLog, splits: Floats | None, last_row: int) -> dict[str, Any]:
    """The trades, by entry. Units and prices are those of a trade's last candle. Reasons and tags are numbers."""
    trades = np.concatenate([*trade_pieces(log, splits)])
    if len(log.last) > 1:
        trades = trades.take(np.argsort(trades["first_fill"]))
    fills, first, last, is_open = log.fills, trades["first_fill"], trades["last_fill"], trades["is_open"]
    return {
        "asset": fills["asset"][first],
        "units": trades["units"],
        "entry_price": trades["entered"] / trades["units"],
        "exit_price": trades["left"] / trades["units"],
        "pnl": trades["pnl"],
        "return": trade_returns(trades),
        "costs": trades["costs"],
        "is_open": is_open,
        "exit_reason": np.where(is_open, len(REASONS), fills["reason"][last]),
        "entry_index": fills["candle"][first],
        "exit_index": np.where(is_open, last_row, fills["candle"][last]),
        "tag": log.tags[first],
        "exit_tag": np.where(is_open, 0, log.tags[last]),
        "ambiguous": trades["ambiguous"],
        "first_fill": first,
        "last_fill": last,
    }
