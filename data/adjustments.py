"""What candles carry for the account and not for the strategy: real shares, dividends, splits, rolls and hours."""

import functools
from collections.abc import Hashable
from dataclasses import dataclass, fields, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats, frozen
from tapewalk.data.checks import panel_labels
from tapewalk.data.column_names import key, role_of
from tapewalk.errors import SettingError

UNADJUSTED_CLOSE = "unadjusted_close"  # beside adjusted prices: the close as it was traded
UNADJUSTED_VOLUME = "unadjusted_volume"  # likewise, where a vendor has scaled the volume
FACTOR = "adj_factor"  # beside raw prices, with `dividend` and `split`: what would adjust them
CONTRACT_CLOSE = "contract_close"  # beside a back-adjusted future, with `roll`: the held contract's own close
OPENS_AT, CLOSES_AT = "opens_at", "closes_at"  # of daily candles that met by their dates: hours after the row's time
RESERVED = frozenset({UNADJUSTED_CLOSE, UNADJUSTED_VOLUME, FACTOR, CONTRACT_CLOSE, OPENS_AT, CLOSES_AT})
# Stands in for those beside dividends and splits, so that `prepare` cannot apply them again. 0 for raw prices, else 1.
SETTLED = "actions_settled"
# Vendors' running products of splits (Tushare's, CRSP's), each with the power that makes its step a split's ratio.
CUMULATIVE = {"adjfactor": 1, "cfacpr": -1, "dlycumfacpr": -1}
_RAW = frozenset({FACTOR, "dividend", "split"})


@functools.lru_cache(maxsize=256)
def awaits_adjusting(names: tuple[Hashable, ...]) -> bool:
    """Whether columns of these names hold a vendor's adjusted close, dividends or splits that no reader has seen to."""
    roles = {role_of(str(name)) for name in names}
    is_settled = UNADJUSTED_CLOSE in names or SETTLED in names or _RAW.issubset(names)
    has_events = not roles.isdisjoint(("dividend", "split")) or any(key(str(name)) in CUMULATIVE for name in names)
    return "adj_close" in roles or (has_events and not is_settled)


@dataclass(frozen=True)
class Adjustments:
    """Tables by asset and candle; each is None where it would change nothing."""

    real_shares: Floats | None = None  # in one unit of the prices
    real_volume: Floats | None = None
    splits: Floats | None = None  # new shares for one old, before the open
    dividends: Floats | None = None  # for each unit held into the open, after the split
    rolls: Floats | None = None  # 1 where a future rolls at the close
    contract_offsets: Floats | None = None  # the held contract's price, less the back-adjusted one
    note: str = ""
    stale_close: str = ""  # what is wrong with filling at the close on which a strategy decides
    stale_open: str = ""  # and with filling at the next open

    def head(self, count: int) -> Self:
        tables = {own.name: getattr(self, own.name) for own in fields(self)}
        return replace(self, **{name: frozen(own[:, :count]) for name, own in tables.items() if np.ndim(own) == 2})  # type: ignore[arg-type]

    def check_fill(self, fill: str) -> None:
        """Refuse fills at prices that came before a close that the strategy has seen."""
        if self.stale_open:
            raise SettingError(f"{self.stale_open}; use candles shorter than a day, which meet by the instant")
        if self.stale_close and fill == "close":
            raise SettingError(f'{self.stale_close}; use fill="next_open", or orders with at_close=True')


def separate(candles: pd.DataFrame) -> tuple[pd.DataFrame, Adjustments | None]:
    """Checked candles without the columns that tell of later splits and rolls, and what the account needs of those."""
    labels = candles.columns
    is_panel = isinstance(labels, pd.MultiIndex)
    names = labels.unique(0).tolist() if is_panel else labels.tolist()
    if RESERVED.isdisjoint(names):
        return candles, None

    def table(name: str) -> Floats:
        return np.atleast_2d(candles[name].to_numpy(np.float64, na_value=np.nan).T)

    close, found, notes = table("close"), {}, []
    is_raw = ~np.isnan(table(FACTOR)) if _RAW.issubset(names) else np.zeros(close.shape, bool)
    if UNADJUSTED_CLOSE in names:
        unadjusted = table(UNADJUSTED_CLOSE)
        shares = _carried(close / np.where(unadjusted > 0, unadjusted, np.nan), 1.0)
        found["real_shares"] = _unless_all(shares, 1.0)
        if (~np.isnan(unadjusted) & ~is_raw).any() and (found["real_shares"] is not None or not is_raw.any()):
            notes.append("Prices are adjusted for dividends and splits.")
    if UNADJUSTED_VOLUME in names:
        volume = table(UNADJUSTED_VOLUME)
        found["real_volume"] = frozen(np.where(np.isnan(volume), table("volume"), volume))
    if is_raw.any():
        splits, dividends = table("split"), table("dividend")
        found["splits"] = _unless_all(np.where(is_raw & (splits > 0), splits, 1.0), 1.0)
        found["dividends"] = _unless_all(np.where(is_raw & (dividends > 0), dividends, 0.0), 0.0)
        subject = "Other assets' prices" if notes else "Prices"
        notes.append(f"{subject} are raw: dividends are paid in cash, and splits change positions.")
    if CONTRACT_CLOSE in names and "roll" in names:
        offsets = table(CONTRACT_CLOSE) - close
        found["rolls"] = _unless_all(np.where(~np.isnan(offsets) & (table("roll") > 0), 1.0, 0.0), 0.0)
        # Over a holiday, the contract held is that of the next candle, as the last close may have been a roll.
        found["contract_offsets"] = _unless_all(_carried(offsets[:, ::-1], 0.0)[:, ::-1], 0.0)
        notes.append("Futures are back-adjusted, and each roll is charged as two fills.")
    stale = ("", "")
    if is_panel and OPENS_AT in names and CLOSES_AT in names:
        hours = np.asarray((candles.index - candles.index[0]) / pd.Timedelta(hours=1))
        stale = _stale_prices(candles["close"].columns, table(OPENS_AT) + hours, table(CLOSES_AT) + hours)
    adjustments = Adjustments(**found, note=" ".join(notes), stale_close=stale[0], stale_open=stale[1])
    return _visible(candles, [name for name in names if name not in RESERVED], is_raw.any(axis=1)), adjustments


def _visible(candles: pd.DataFrame, names: list[Hashable], is_raw: Any) -> pd.DataFrame:
    kept = candles.columns.get_level_values(0).isin(names)
    visible = candles.iloc[:, : kept.sum()] if kept[: kept.sum()].all() else candles.loc[:, kept]
    is_marked = awaits_adjusting(tuple(names))
    if not isinstance(candles.columns, pd.MultiIndex):
        return visible.assign(**{SETTLED: 1.0 - is_raw[0]}) if is_marked else visible
    assets = candles.columns.unique(1)
    if is_marked:
        marks = pd.DataFrame(np.repeat(1.0 - is_raw[:, None], len(candles), 1).T, index=candles.index, copy=False)
        visible, names = pd.concat([visible, marks], axis=1, ignore_index=True), [*names, SETTLED]
    return visible.set_axis(panel_labels(names, assets.tolist()), axis=1)


def _carried(values: Floats, default: float) -> Floats:
    """Over the candles that an asset lacks."""
    return pd.DataFrame(values.T).ffill().bfill().fillna(default).to_numpy().T if np.isnan(values).any() else values


def _unless_all(values: Floats, default: float) -> Floats | None:
    return None if np.abs(values - default).max() < 1e-12 else frozen(values)


def _stale_prices(assets: pd.Index, opens: Floats, closes: Floats) -> tuple[str, str]:
    """Which asset's close, and which one's next open, comes before another's close."""

    def earlier(hours: Floats, others: Floats, what: str) -> str:
        lead = np.nan_to_num(np.fmax.reduce(others, axis=0) - hours)
        if not lead.size or lead.max() <= 0:
            return ""
        asset, row = divmod(int(lead.argmax()), lead.shape[1])
        return (
            f"{assets[asset]}'s {what} comes about {lead.max():.0f} hour(s) before the close of "
            f"{assets[int(np.nanargmax(others[:, row]))]}, so it would trade at a price from before the decision"
        )

    return earlier(closes, closes, "daily close"), earlier(opens[:, 1:], closes[:, :-1], "next open")
