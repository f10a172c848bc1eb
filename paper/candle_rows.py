"""Candles as the rows of numbers that a journal stores: the opening time in microseconds, then each field by asset."""

from dataclasses import dataclass, field
from typing import Any, Self

import numpy as np
import pandas as pd

from tapewalk.arrays import Floats
from tapewalk.common.times import ticks
from tapewalk.data.adjustments import CONTRACT_CLOSE, FACTOR, RESERVED, UNADJUSTED_CLOSE
from tapewalk.data.portfolio import assets_of, panel_from
from tapewalk.engine.feed import SOLE_ASSET
from tapewalk.errors import DataError

# Readers give raw prices these columns only once there has been a dividend or a split; until then they stand for:
_ACTIONS = {FACTOR: np.nan, "dividend": 0.0, "split": 1.0}


@dataclass
class RowFormat:
    """Fixed by the candles at the start, but for `texts`, to which new ones are added."""

    kinds: dict[str, str]  # by field, the type of its column
    assets: list[str]
    is_portfolio: bool
    zone: str
    name: str | None
    texts: list[str] = field(default_factory=list)  # a cell of text is stored as its place here

    @classmethod
    def of(cls, candles: pd.DataFrame, is_raw: bool) -> Self:
        is_portfolio = candles.columns.nlevels > 1
        names = candles.columns.get_level_values(0)
        if CONTRACT_CLOSE in names:
            raise DataError("each roll rewrites the past of a back-adjusted future, so paper-trade the contract itself")
        kinds = {
            str(name): {"O": "text", "b": "bool", "i": "int64"}.get(kind.kind, "float64")
            for name, kind in zip(names, candles.dtypes, strict=True)
        }
        if is_raw and (UNADJUSTED_CLOSE in kinds or FACTOR in kinds):
            kinds |= dict.fromkeys(_ACTIONS, "float64")
        assets = assets_of(candles) if is_portfolio else [SOLE_ASSET]
        return cls(kinds, assets, is_portfolio, str(pd.DatetimeIndex(candles.index).tz), candles.attrs.get("name"))

    @property
    def width(self) -> int:
        return 1 + len(self.kinds) * len(self.assets)

    def columns(self, name: str) -> slice:
        start = 1 + list(self.kinds).index(name) * len(self.assets)
        return slice(start, start + len(self.assets))

    def times(self, stamps: Floats) -> pd.DatetimeIndex:
        return pd.DatetimeIndex(stamps.astype(np.int64).view("M8[us]"), tz="UTC", name="time").tz_convert(self.zone)

    def rows(self, candles: pd.DataFrame) -> Floats:
        """Fields and assets that the source has gained since the start are left out."""
        if (candles.columns.nlevels > 1) != self.is_portfolio:
            raise DataError("the source held one asset at the start and holds several now, or the reverse")
        rows = np.empty((len(candles), self.width), order="F")
        rows[:, 0] = ticks(pd.DatetimeIndex(candles.index).as_unit("us"))
        for name, kind in self.kinds.items():
            if name not in candles and (name in RESERVED or (name in _ACTIONS and FACTOR in self.kinds)):
                rows[:, self.columns(name)] = _ACTIONS.get(name, np.nan)
                continue
            if name not in candles:
                raise DataError(f"the source has lost the column {name!r}, which the journal's candles have")
            table: Any = candles[name]
            table = table.reindex(columns=self.assets) if self.is_portfolio else table
            values = self._places(table.to_numpy(object)) if kind == "text" else table.to_numpy(float, na_value=np.nan)
            rows[:, self.columns(name)] = values.reshape(len(rows), -1)
        return rows

    def _places(self, cells: np.ndarray) -> Floats:
        codes, found = pd.factorize(cells.ravel())
        texts = [str(text) for text in found]
        self.texts += sorted(set(texts) - set(self.texts))
        return np.append(pd.Index(self.texts, dtype=object).get_indexer(pd.Index(texts)), np.nan)[codes]

    def candles(self, rows: Floats) -> pd.DataFrame:
        times = self.times(rows[:, 0])
        tables = {name: self._typed(rows[:, self.columns(name)].T, kind) for name, kind in self.kinds.items()}
        if self.is_portfolio:
            return panel_from(tables, times, self.assets)
        frame = pd.DataFrame({name: table[0] for name, table in tables.items()}, times, copy=False)
        frame.attrs = {"name": self.name} if self.name else {}
        return frame

    def _typed(self, values: Floats, kind: str) -> np.ndarray:
        if kind == "text":
            return np.array([*self.texts, None], object)[np.nan_to_num(values, nan=-1).astype(np.intp)]
        if kind != "float64" and np.isfinite(values).all() and (values.astype(kind) == values).all():
            return values.astype(kind, order="C")
        return np.ascontiguousarray(values)
