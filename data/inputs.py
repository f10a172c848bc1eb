"""Whatever a backtest may be given, as checked candles."""

import contextlib
import glob
import os
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.data.adjustments import FACTOR, UNADJUSTED_CLOSE, UNADJUSTED_VOLUME
from tapewalk.data.candles import as_candles, is_clean, is_labelled
from tapewalk.data.checks import FIELDS
from tapewalk.data.portfolio import as_panel, is_portfolio
from tapewalk.data.readers.formats.arrow import as_pandas
from tapewalk.errors import DataError, SettingError


def checked_candles(candles: Any, adjust: bool = True, contracts: bool | Collection[str] = False) -> pd.DataFrame:
    """One asset's candles or a panel, from frames of any shape, a dict of them, or a path.

    The prices of `contracts`, which is True for all assets or holds some names, may be zero or negative.
    """
    signed = bool(contracts)
    if isinstance(candles, pd.DataFrame) and candles.shape[1] == len(FIELDS) and is_clean(candles, signed):
        return candles
    if not isinstance(candles, pd.DataFrame):
        candles = as_pandas(candles)
    if not adjust:
        _refuse_adjusted(candles)
    is_table = isinstance(candles, pd.DataFrame) and not isinstance(candles.columns, pd.MultiIndex)
    if isinstance(candles, str | os.PathLike) or (is_table and not is_labelled(candles)):
        frame = _read(candles, adjust, signed)
    elif is_portfolio(candles):
        frame = as_panel(candles, adjust=adjust, signed=signed)
    else:
        frame = as_candles(candles, adjust=adjust, signed=signed)
    if signed and contracts is not True and isinstance(frame.columns, pd.MultiIndex):
        _refuse_unsigned(pd.DataFrame(frame["low"]).drop(columns=list(contracts or ()), errors="ignore"))
    return _with_weekly_rule(frame, candles)


def _with_weekly_rule(frame: pd.DataFrame, given: Any) -> pd.DataFrame:
    """Keep the `freq` of pandas' weeks, which tells that they end on their dates."""
    parts = given.values() if isinstance(given, Mapping) else [given]
    rule = getattr(getattr(next(iter(parts)), "index", None), "freq", None)
    if isinstance(rule, pd.offsets.Week) and getattr(frame.index, "freq", None) is None:
        with contextlib.suppress(ValueError):  # some weeks were dropped
            frame = frame.set_axis(pd.DatetimeIndex(frame.index, freq=rule))
    return frame


def _read(source: Any, adjust: bool, signed: bool) -> pd.DataFrame:
    from tapewalk.data.readers.portfolios import portfolio_with_findings, read_either
    from tapewalk.data.readers.raw_table import ReadOptions

    options = ReadOptions(adjust=adjust, signed=signed)
    if not isinstance(source, pd.DataFrame):
        is_glob = glob.has_magic(os.fspath(source)) and not os.path.exists(source)
        return read_either(source, None, options, may_be_assets=is_glob)[0]
    if source.empty:
        raise DataError("there are no candles")
    frame = (portfolio_with_findings if is_portfolio(source) else read_either)(source, None, options)[0]
    frame.attrs = frame.attrs | source.attrs
    return frame


def _refuse_adjusted(candles: Any) -> None:
    for frame in candles.values() if isinstance(candles, Mapping) else [candles]:
        names = frame.columns.get_level_values(0) if isinstance(frame, pd.DataFrame) else ()
        if UNADJUSTED_CLOSE in names and "close" in names and FACTOR not in names:
            ratios = np.asarray(frame["close"] / frame[UNADJUSTED_CLOSE])
            if UNADJUSTED_VOLUME in names:  # the splits that a vendor has applied stay applied
                ratios = ratios * np.asarray(frame["volume"] / frame[UNADJUSTED_VOLUME])
            if (np.abs(ratios - 1) > 1e-12).any():
                raise SettingError("these prices are adjusted already; give adjust=False to the reader of the file")


def _refuse_unsigned(lows: pd.DataFrame) -> None:
    if (bad := lows.to_numpy() <= 0).any():
        row, asset = np.argwhere(bad)[0]
        raise DataError(
            f"asset {lows.columns[asset]}: the low of {lows.index[row]} is {lows.to_numpy()[row, asset]:.10g}, but a "
            "price must be positive, unless the asset is a contract (it has a `multiplier` or a `margin`)"
        )
