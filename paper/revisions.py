"""Holding what a source says now against what the journal saw."""

from typing import NamedTuple

import numpy as np

from tapewalk.arrays import Floats
from tapewalk.data import FIELDS
from tapewalk.data.adjustments import UNADJUSTED_CLOSE
from tapewalk.data.checks import PRICES
from tapewalk.data.column_names import side_of
from tapewalk.errors import DataError
from tapewalk.paper.candle_rows import RowFormat

_RECENT = 20  # the common candles that tell whether the source has changed its scale
_FEWEST = 3
_SAME, _ROUNDED, _ONE_FACTOR, _UNLIKE = 1e-9, 1e-4, 1e-3, 0.05  # relative differences
_MOST_LOGGED = 1000  # of one reading: the latest


class Revision(NamedTuple):
    time: str
    asset: str
    field: str
    kept: float  # NaN for a candle that came after its time had passed
    seen: float


def rescale(seen: Floats, kept: Floats, form: RowFormat) -> dict[str, float]:
    """Bring the source's rows to the journal's scale, in place. Returns the factor of each asset that needed one.

    After a split or a dividend, a vendor multiplies all earlier prices. Taken as they come, later ones would jump.
    """
    factors: dict[str, float] = {}
    quotients = _quotients(seen, kept)
    priced = [name for name in form.kinds if name in (*PRICES, "dividend") or side_of(name)]
    for number, asset in enumerate(form.assets):
        place = {name: form.columns(name).start + number for name in form.kinds}
        ratios = quotients[:, [place[name] for name in FIELDS]]
        ratios = ratios[np.isfinite(ratios[:, :4]).all(axis=1)][-_RECENT:]
        if len(ratios) < _FEWEST or abs((factor := float(np.median(ratios[:, :4]))) - 1) <= _SAME:
            continue
        if np.mean(np.abs(ratios[:, :4] / factor - 1) < _ONE_FACTOR) > 0.9:
            factors[asset], volumes = factor, ratios[:, 4][np.isfinite(ratios[:, 4])]
            seen[:, [place[name] for name in priced]] *= factor
            seen[:, place["volume"]] *= np.median(volumes) if len(volumes) else 1.0
        elif np.median(np.abs(ratios[:, :4] - 1)) > _UNLIKE:
            whose = f" of {asset}" if form.is_portfolio else ""
            raise DataError(
                f"the source's prices{whose} are unlike the journal's at the same times: is it this market?"
            )
    return factors


def revisions_in(seen: Floats, kept: Floats, form: RowFormat, is_rescaled: bool) -> list[Revision]:
    """Values that have changed, and the closes of candles that the journal went on without."""
    seen = seen[seen[:, 0].searchsorted(kept[0, 0]) : seen[:, 0].searchsorted(kept[-1, 0], "right")]
    places = _places(seen, kept)
    is_known = kept[:, 0][places] == seen[:, 0]
    tolerance = _ROUNDED if is_rescaled or UNADJUSTED_CLOSE in form.kinds else _SAME
    found = []
    for order, name in enumerate(FIELDS):
        old, new = kept[:, form.columns(name)][places], seen[:, form.columns(name)]
        old = old if is_known.all() else np.where(is_known[:, None], old, np.nan)
        rows, assets = np.nonzero(old != new)
        old, new = old[rows, assets], new[rows, assets]
        differs = (np.abs(new - old) > tolerance * np.abs(old)) | (np.isnan(old) & ~np.isnan(new) & (name == "close"))
        found += [(rows[at], assets[at], order, old[at], new[at]) for at in np.flatnonzero(differs)[-_MOST_LOGGED:]]
    found = sorted(found)[-_MOST_LOGGED:]
    times = form.times(seen[[own[0] for own in found], 0])
    return [
        Revision(time.isoformat(), form.assets[asset], FIELDS[order], float(old), float(new))
        for time, (_, asset, order, old, new) in zip(times, found, strict=True)
    ]


def _places(seen: Floats, kept: Floats) -> slice | np.ndarray:
    """For each row of the source, the journal's at or after its time; a slice if they run side by side."""
    start = int(kept[:, 0].searchsorted(seen[0, 0])) if len(seen) else 0
    if np.array_equal(kept[start : start + len(seen), 0], seen[:, 0]):
        return slice(start, start + len(seen))
    return kept[:, 0].searchsorted(seen[:, 0])


def _quotients(seen: Floats, kept: Floats) -> Floats:
    """The journal's latest rows over the source's of the same times."""
    seen = seen[: seen[:, 0].searchsorted(kept[-1, 0], "right")][-10 * _RECENT :]
    kept = kept[kept[:, 0].searchsorted(seen[:, 0])]
    with np.errstate(all="ignore"):
        return (kept / seen)[kept[:, 0] == seen[:, 0]]  # type: ignore[no-any-return]
