"""Dividends and splits, from vendors' columns: applied to the prices once, or kept for the account."""

from collections.abc import Mapping
from fractions import Fraction
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.data.adjustments import CUMULATIVE, FACTOR, UNADJUSTED_CLOSE, UNADJUSTED_VOLUME, awaits_adjusting
from tapewalk.data.checks import PRICES, QUOTES
from tapewalk.data.column_names import key, role_of
from tapewalk.data.readers.raw_table import ReadNotes
from tapewalk.errors import DataError, warn

_PLAIN_SPLIT = 0.2  # in logs: a split this large shows in the prices, whatever else happened that night
_LARGEST_DIVIDEND = 1.2  # a larger step of an adjusted close's factor is a split


def with_actions(candles: pd.DataFrame, adjust: bool, findings: ReadNotes) -> pd.DataFrame:
    if not awaits_adjusting(tuple(candles.columns.tolist())):
        return candles
    columns = {
        name: own.to_numpy(np.float64, na_value=np.nan) for name, own in candles.items() if own.dtype.kind != "O"
    }
    changed = apply_actions(columns, candles.index, adjust, findings)
    return candles.drop(columns="adj_close", errors="ignore").assign(**changed)


def apply_actions(
    columns: Mapping[Any, Floats], times: pd.Index, adjust: bool, findings: ReadNotes
) -> dict[str, Floats]:
    """The columns of one asset that change, or are new."""
    close, adjusted = columns["close"], columns.get("adj_close")
    names = {role_of(str(name)): str(name) for name in reversed(list(columns))}
    dividends, splits = (_events(columns, names.get(role), none) for role, none in (("dividend", 0), ("split", 1)))
    products = [name for name in columns if key(str(name)) in CUMULATIVE]
    if products and splits is None and adjusted is None and (dividends is None or FACTOR not in products):
        own = pd.Series(columns[products[0]]).where(lambda own: own > 0).ffill()
        splits = (own / own.shift()).fillna(1.0).to_numpy() ** CUMULATIVE[key(str(products[0]))]
    if adjusted is not None and np.isnan(adjusted).any():
        if not np.isnan(adjusted).all():
            raise DataError(f"the candle of {times[np.isnan(adjusted)][0]} has no adjusted close, but others do")
        adjusted = None
    if (adjusted is None and dividends is None and splits is None) or close.min() <= 0:
        return {}

    # yfinance's columns come beside prices that are adjusted for splits, and without `Adj Close` for dividends too.
    is_yfinance = key(names["split"]) == "stocksplits" if "split" in names else names.get("dividend") == "Dividends"
    pending, applied = _sorted_splits(np.ones(len(close)) if splits is None else splits, columns, is_yfinance)
    if adjusted is not None and (pending != 1).any() and np.array_equal(adjusted, close):
        adjusted = None
    if adjusted is not None:
        is_adjusted = np.allclose(adjusted, close, rtol=1e-9, atol=0)
    else:
        is_adjusted = (is_yfinance and (pending == 1).all()) or (applied != 1).any()
        if is_adjusted and not is_yfinance and dividends is not None and dividends.any():
            warn("the prices do not move at the splits, so they are taken as adjusted already, for dividends too")
    owed = np.zeros(len(close)) if dividends is None or is_adjusted else dividends
    factor = 1 / _later(pending * (1 + owed / close)) if adjusted is None else adjusted / close

    changed = {name: np.full(len(close), np.nan) for name in products}  # or they would tell of later splits
    later_splits = _later(applied)
    if (applied != 1).any():
        changed[UNADJUSTED_VOLUME] = columns["volume"] / later_splits
    if adjust or UNADJUSTED_VOLUME in changed or (factor == 1).all():
        changed[UNADJUSTED_CLOSE] = columns.get(UNADJUSTED_CLOSE, close * later_splits)
    if (factor == 1).all():
        findings.notes["prices"] = "no dividend or split is left to adjust for"
    elif adjust:
        findings.notes["prices"] = "adjusted by the " + (
            "dividends and splits" if adjusted is None else "adjusted close"
        )
        target = close * factor if adjusted is None else adjusted
        quoted = [name for name in columns if name in (*QUOTES["bid"], *QUOTES["ask"]) or role_of(str(name)) in QUOTES]
        # A price equal to the close must stay equal to it, which scaling alone would not ensure.
        changed |= {name: columns[name] / close * target for name in (*PRICES, *quoted)}
    else:
        findings.notes["prices"] = "not adjusted: a backtest pays the dividends and follows the splits"
        if adjusted is not None:
            implied_dividends, implied_splits = _implied(close, adjusted, pending, owed)
            owed = implied_dividends if dividends is None else owed
            pending = implied_splits if splits is None else pending
        changed |= {FACTOR: factor, "dividend": owed, "split": pending}
    return changed


def _events(columns: Mapping[Any, Floats], name: str | None, none: float) -> Floats | None:
    """A column of events, with `none` on other candles. One that stays from candle to candle is something else."""
    if name is None or np.isnan(columns[name]).all():
        return None
    values = np.where(np.isnan(columns[name]) | (columns[name] == 0), none, columns[name])
    is_event = values != none
    repeats = np.count_nonzero(is_event[1:] & (values[1:] == values[:-1]))
    if (repeats > 2 and repeats > is_event.sum() / 2) or (len(values) > 20 and is_event.mean() > 0.5):
        return None
    if (bad := (values < 0) | np.isinf(values)).any():
        raise DataError(f"{name!r} is {values[bad.argmax()]:.10g} in one row; it cannot be negative or infinite")
    return values


def _sorted_splits(splits: Floats, columns: Mapping[Any, Floats], is_yfinance: bool) -> tuple[Floats, Floats]:
    """The splits at which the prices jump, and those that a vendor has applied to them. Each is 1 elsewhere."""
    rows = np.flatnonzero(splits[1:] != 1) + 1
    sizes, jumps = np.log(splits[rows]), np.log(columns["close"][rows - 1] / columns["open"][rows])
    is_plain, shown = np.abs(sizes) > _PLAIN_SPLIT, jumps / sizes
    if is_plain.any() and np.median(shown[is_plain]) < -0.5:  # some vendors write old shares for one new
        sizes, shown, splits = -sizes, -shown, 1 / splits
    usually = np.median(shown[is_plain]) > 0.5 if is_plain.any() else not is_yfinance
    jumps_at = np.where(is_plain, shown > 0.5, usually)
    pending, applied = np.ones(len(splits)), np.ones(len(splits))
    pending[rows[jumps_at]], applied[rows[~jumps_at]] = splits[rows[jumps_at]], splits[rows[~jumps_at]]
    return pending, applied


def _later(steps: Floats) -> Floats:
    """For each row, the product of the steps after it."""
    return np.append(np.cumprod(steps[:0:-1])[::-1], 1.0)


def _implied(close: Floats, adjusted: Floats, splits: Floats, dividends: Floats) -> tuple[Floats, Floats]:
    """The dividends and the splits that the steps of an adjusted close stand for, beyond the known ones."""
    factor = adjusted / close
    steps = np.append(1.0, factor[1:] / factor[:-1]) / splits / (1 + dividends / close)
    decimals = next((count for count in range(2, 7) if np.array_equal(adjusted.round(count), adjusted)), 7)
    noise = np.maximum(2 * 10.0**-decimals / adjusted, 1e-4)
    is_split = np.abs(np.log(steps)) > np.log(_LARGEST_DIVIDEND) + noise
    implied_splits = splits.copy()
    for row in np.flatnonzero(is_split):
        step = max(steps[row], 1 / steps[row])
        simple = float(Fraction(step).limit_denominator(4))
        step = simple if abs(simple / step - 1) < max(noise[row], 0.002) else step
        implied_splits[row] = step if steps[row] > 1 else 1 / step
    before = np.append(close[0], close[:-1]) / splits
    return np.where(~is_split & (steps > 1 + noise), before * (1 - 1 / steps), 0.0), implied_splits
