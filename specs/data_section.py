"""The `data:` section of a spec: where candles come from, and how to read them."""

import datetime
import glob
import os
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

import pandas as pd
from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, model_validator

from tapewalk.common.validation import suggest
from tapewalk.data import as_panel, download_candles, join_extra, parse_interval, read_candles, read_detail, read_series
from tapewalk.data.column_names import key
from tapewalk.data.date_ranges import OutsideSpan, span_of
from tapewalk.data.extra_columns import join_facts
from tapewalk.data.readers.facts import WIDE, read_facts, read_table
from tapewalk.data.readers.formats.files import find_files, naming, stem
from tapewalk.data.readers.long_tables import coded_symbols, symbol_column
from tapewalk.data.readers.portfolios import are_pieces, holds_several, portfolio_with_findings, read_either
from tapewalk.data.readers.raw_table import ReadOptions, sample
from tapewalk.data.readers.read import checked, read_values, until
from tapewalk.data.timezones import zone_named
from tapewalk.engine.inputs.dated import read_by_name
from tapewalk.errors import DataError
from tapewalk.specs.yaml_document import path_within

_PERCENT = re.compile(r"(?i)%|per ?cent|(?<![a-z])pct(?![a-z])")
Table = TypeVar("Table", "pd.Series[float]", pd.DataFrame)


def _interval(text: str) -> str:
    parse_interval(text)
    return text


def _lag(value: object) -> str:
    text = "0s" if value in (0, "0") else str(value)
    parse_interval(text, allow_zero=True)
    return text


def _zone(name: str) -> str:
    zone_named(name)
    return name


def _moment(value: object) -> str | None:
    """YAML makes a date, a time or a number of what was typed; as text, it saves and loads unchanged."""
    text = value.isoformat() if isinstance(value, datetime.date) else None if value is None else str(value)
    span_of(text, None, "UTC")
    return text


def _path(value: object) -> object:
    return os.fspath(value) if isinstance(value, os.PathLike) else value


def _assets(value: object) -> object:
    """Every way to write assets as a mapping of names to sections, but a glob."""
    if isinstance(value, list) and all(isinstance(path, str) for path in value):
        if len({stem(Path(path)) for path in value}) < len(value):
            raise ValueError("two files have the same name; write a mapping of names to files")
        value = {stem(Path(path)): path for path in value}
    if not isinstance(value, Mapping):
        return _path(value)
    if any(not isinstance(name, str | int) or isinstance(name, bool) for name in value):
        raise ValueError('put the assets\' names in quotes, as in "ON": YAML reads a bare ON, NO or NULL as a value')
    return {str(name): {"path": own} if isinstance(own, str | os.PathLike) else own for name, own in value.items()}


def _extras(value: object) -> object:
    """Every way to write extra files as a list."""
    if not isinstance(value, Mapping):
        return value
    if value and all(isinstance(own, Mapping) for own in value.values()):
        return [{"name": name, **own} for name, own in value.items()]
    return [value]


FilePath = Annotated[str, BeforeValidator(_path), Field(min_length=1)]
Moment = Annotated[str | None, BeforeValidator(_moment)]


class _Reading(BaseModel):
    """The options of `read_candles` that any file may need."""

    model_config = ConfigDict(
        extra="forbid", frozen=True, populate_by_name=True, serialize_by_alias=True, coerce_numbers_to_str=True
    )

    timezone: Annotated[str, AfterValidator(_zone)] | None = None
    columns: dict[str, str] | list[str] | None = None
    date_format: str | None = None
    decimal: Literal[".", ","] | None = None
    encoding: str = "utf-8"
    sheet: str | None = None

    def _options(self, zone: str | None = None) -> dict[str, Any]:
        """`zone` stands in for a `timezone` that is not given."""
        return {name: getattr(self, name) for name in _Reading.model_fields} | {"timezone": self.timezone or zone}


class SeriesFile(_Reading):
    """A file with a time and a number on each row."""

    path: FilePath
    column: str | None = None
    percent: bool = Field(False, description="The file's 4 means 4%")

    def read(self, folder: Path, zone: str | None) -> "pd.Series[float]":
        values = read_series(path_within(folder, self.path), self.column, **self._options(zone))
        is_unsaid = "percent" not in self.model_fields_set and _PERCENT.search(str(values.name))
        if is_unsaid and not self._has_signs(values, folder):
            raise DataError(f"{self.path}: its column is {values.name!r}; say `percent: true` if its 4 means 4%")
        return self._as_fractions(values, folder)

    def read_by_name(self, folder: Path, zone: str | None) -> pd.DataFrame:
        """A column for each asset or currency, from a wide table or a long one."""
        table = read_by_name(path_within(folder, self.path), checked(ReadOptions(**self._options(zone))), self.column)
        return self._as_fractions(table, folder)

    def _as_fractions(self, values: Table, folder: Path) -> Table:
        return values / 100 if self.percent and not self._has_signs(values, folder) else values

    def _has_signs(self, values: Table, folder: Path) -> bool:
        """Whether the file writes these values as `4%`, which is read as a fraction already."""
        table = read_table(path_within(folder, self.path), checked(ReadOptions(**self._options())))
        names = {key(str(name)) for name in (self.column, *pd.DataFrame(values).columns) if name}
        own = [at for at, name in enumerate(table.names) if name.strip() == getattr(values, "name", None)]
        own = own or [at for at, name in enumerate(table.names) if key(name) in names]
        own = own or [at for at, name in enumerate(table.names) if key(name).endswith("rate")]  # of a long table
        return any(text.endswith("%") for at in own or range(len(table.names)) for text in sample(table.cells[at]))

    def read_prices(self, folder: Path, source: "AssetSpec") -> "pd.Series[float]":
        """Its one series; or of a file of candles, the closes, as `source` would read them."""
        try:
            return self.read(folder, source.timezone)
        except DataError:
            if self.column is not None:
                raise
        path, options = path_within(folder, self.path), self._options(source.timezone)
        return read_candles(path, interval=source.interval, adjust=source.adjust is not False, **options)["close"]


class ExtraSpec(_Reading):
    """A second file, whose values are known `lag` after their times."""

    path: FilePath
    lag: Annotated[str, BeforeValidator(_lag)]
    column: str | None = None  # by default, every numeric one
    name: str | None = None  # of the one column, or before the names of several

    def is_by_asset(self, folder: Path, assets: Collection[str]) -> bool:
        """Whether the file has a row or a column for each asset of a portfolio."""
        table = read_table(path_within(folder, self.path), checked(ReadOptions(**self._options())))
        if (position := symbol_column(table)) is None:
            return self.column is None and not set(assets).isdisjoint(table.names)
        names = coded_symbols(table.keep(table.cells[position].notna().to_numpy()), position)[1]
        return len(names) > 1 or names[0] in assets

    def join(self, candles: pd.DataFrame, folder: Path) -> pd.DataFrame:
        def choose(names: Sequence[str]) -> Sequence[str]:
            return names if self.column is None else [self.column]

        path, options = path_within(folder, self.path), checked(ReadOptions(**self._options()))
        if candles.columns.nlevels > 1 and self.is_by_asset(folder, candles.columns.unique(1)):
            fields = read_facts(path, options)
            if self.column is not None and self.column not in fields:
                raise DataError(f"{path}: there is no column {self.column!r}; {suggest(self.column, fields)}")
            fields = {name: fields[name] for name in choose(list(fields))}
            with naming(path):
                return join_facts(candles, fields, self.lag, self.name or (stem(path) if WIDE in fields else None))
        values = read_values(path, options, choose)
        if self.name is not None:
            values.columns = [self.name] if values.shape[1] == 1 else [f"{self.name}_{own}" for own in values.columns]
        with naming(path):
            return join_extra(candles, values, lag=self.lag)


class DetailSpec(_Reading):
    """A file of shorter candles, trades or quotes, on which orders are matched."""

    path: FilePath
    stamped: Literal["open", "close"] | None = None

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str | os.PathLike) else value

    def read(self, path: Path, source: "AssetSpec") -> pd.DataFrame:
        options = self._options(source.timezone) | {"stamped": self.stamped, "adjust": source.adjust is not False}
        return source.cut_short(read_detail(path, **options), source.timezone)  # type: ignore[no-any-return]


class AssetSpec(_Reading):
    """One asset's candles: a file, or a market on an exchange."""

    path: FilePath | None = None
    exchange: str | None = None
    symbol: str | None = None
    interval: Annotated[str, AfterValidator(_interval)] | None = None
    start: Moment = Field(None, alias="from")
    end: Moment = Field(None, alias="to")
    adjust: bool | None = None  # None adjusts, unless the section above says otherwise
    stamped: Literal["open", "close"] | None = None
    calendar: str | None = None  # the exchange whose sessions `interval` follows
    detail: DetailSpec | None = None
    extra: Annotated[list[ExtraSpec], BeforeValidator(_extras)] = []

    def _check_source(self) -> None:
        if self.path is not None and (self.exchange or self.symbol):
            raise ValueError("give either `path`, or `exchange` and `symbol`")
        if self.path is None and self.exchange is None:
            raise ValueError("say where the candles are, with `path`, `assets` or `exchange`")
        needed = {"symbol": self.symbol, "interval": self.interval, "from": self.start}
        if self.path is None and (missing := [f"`{name}`" for name, value in needed.items() if value is None]):
            raise ValueError(f"`exchange` also needs {' and '.join(missing)}")
        span_of(self.start, self.end, "UTC")

    def _candles(self, folder: Path, is_portfolio: bool = False) -> pd.DataFrame:
        if self.path is None:
            first, stop = span_of(self.start, self.end, self.timezone or "UTC")
            assert self.symbol and self.interval and first  # by _check_source
            candles = download_candles(self.exchange, self.symbol, self.interval, first, stop)
            candles = until(candles.tz_convert(zone_named(self.timezone or "UTC")), self._reading(), self.symbol)
        else:
            path = path_within(folder, self.path)
            read = portfolio_with_findings if is_portfolio else read_either
            candles = read(path, self.interval, self._reading())[0]
            times = pd.DatetimeIndex(candles.index)
            first = span_of(self.start, self.end, times.tz)[0]
            candles = candles.iloc[first and times.searchsorted(first) :]
            if candles.empty:
                raise OutsideSpan(f"{path} has no candles between `from` and `to`: the last is that of {times[-1]}")
        for extra in self.extra:
            candles = extra.join(candles, folder)
        return candles

    def cut_short(self, values: Any, zone: str | None) -> Any:
        """Finer data without what follows `to`, which a last candle that `interval` makes would otherwise take in."""
        times = values.index
        if self.end is None or self.interval is None or not isinstance(times, pd.DatetimeIndex):
            return values
        stop: Any = span_of(None, self.end, times.tz if zone is None else zone_named(zone))[1]
        count = times.searchsorted(stop if times.tz else stop.tz_localize(None))
        return values.iloc[:count] if count else values

    def _reading(self) -> ReadOptions:
        own = ReadOptions(**self._options(), adjust=self.adjust is not False, stamped=self.stamped)
        return checked(replace(own, calendar=self.calendar, until=self.end))

    def absolute(self, folder: Path) -> Self:
        """The same section, usable from any folder."""
        changes: dict[str, Any] = {} if self.path is None else {"path": _absolute(folder, self.path)}
        if self.detail is not None:
            changes["detail"] = self.detail.model_copy(update={"path": _absolute(folder, self.detail.path)})
        if self.extra:
            changes["extra"] = [own.model_copy(update={"path": _absolute(folder, own.path)}) for own in self.extra]
        return self.model_copy(update=changes)


class DataSpec(AssetSpec):
    """One file or market, or `assets`, for which the other keys are defaults."""

    assets: Annotated[dict[str, AssetSpec] | str | None, BeforeValidator(_assets)] = None
    universe: FilePath | None = None  # spells of membership, or a mask

    @model_validator(mode="before")
    @classmethod
    def _from_path(cls, value: object) -> object:
        return {"path": value} if isinstance(value, str | os.PathLike) else value

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.assets is None:
            self._check_source()
        elif self.path is not None or self.symbol is not None:
            raise ValueError("with `assets`, each asset gives its own `path` or `symbol`")
        elif not self.assets:
            raise ValueError("`assets` is empty")
        elif not isinstance(self.assets, str):
            for name, own in self.assets.items():
                try:
                    self._with_defaults(own)._check_source()
                except ValueError as error:
                    raise ValueError(f"asset {name}: {error}") from None
        return self

    def load(self, folder: Path) -> pd.DataFrame | dict[str, pd.DataFrame]:
        """The candles, or each asset's. Paths are relative to `folder`."""
        if self.assets is None:
            return self._candles(folder)
        assets = self.assets
        if isinstance(assets, str):
            files = find_files(path_within(folder, assets))
            if holds_several(files[0], self._reading()):
                return self.model_copy(update={"path": assets})._candles(folder, is_portfolio=True)
            assets = {stem(file): AssetSpec(path=str(file.absolute())) for file in files}  # type: ignore[call-arg]
            if len(assets) < len(files):
                raise DataError(f"two files that match {self.assets} have one name; map names to files under `assets`")
        by_asset = [extra for extra in self.extra if extra.is_by_asset(folder, assets)]
        defaults = self.model_copy(update={"extra": [extra for extra in self.extra if extra not in by_asset]})
        frames, absent = {}, []
        for name, own in assets.items():
            try:
                frames[name] = defaults._with_defaults(own)._candles(folder)
            except OutsideSpan as error:
                absent.append(error)
        if absent and not (frames and isinstance(self.assets, str)):  # a glob may match what was not listed then
            raise absent[0]
        if not by_asset:
            return frames
        panel = as_panel(frames, signed=True)
        for extra in by_asset:
            panel = extra.join(panel, folder)
        return panel

    def load_detail(self, folder: Path) -> pd.DataFrame | dict[str, pd.DataFrame] | None:
        """What `detail` names. For a portfolio it is a glob of files that are named after their assets."""
        found = {}
        if self.detail is not None:
            path = path_within(folder, self.detail.path)
            is_portfolio = self.assets is not None or (
                self.path is not None and holds_several(find_files(path_within(folder, self.path))[0], self._reading())
            )
            if not is_portfolio:
                return self.detail.read(path, self)
            found = {stem(file): self.detail.read(file, self) for file in find_files(path)}
        for name, own in self.assets.items() if isinstance(self.assets, dict) else ():
            if own.detail is not None:
                found[name] = own.detail.read(path_within(folder, own.detail.path), self._with_defaults(own))
        return found or None

    def load_universe(self, folder: Path) -> Path | None:
        return None if self.universe is None else path_within(folder, self.universe)

    def with_file(self, path: str | os.PathLike[str]) -> Self:
        """The same reading of another file, or of other assets' files. `path` is relative to the working folder."""
        kept = self.model_dump(exclude_unset=True, exclude={"path", "assets", "exchange", "symbol", "detail"})
        if self.exchange is not None:  # there they say what to fetch, not what to keep
            kept = {name: value for name, value in kept.items() if name not in ("from", "to")}
        is_glob = glob.has_magic(os.fspath(path)) and not Path(path).exists()
        is_several = is_glob and (self.assets is not None or not are_pieces(find_files(path)))
        return self.model_validate({**kept, "assets" if is_several else "path": _absolute(Path.cwd(), os.fspath(path))})

    def absolute(self, folder: Path) -> Self:
        own = super().absolute(folder)
        if self.universe is not None:
            own = own.model_copy(update={"universe": _absolute(folder, self.universe)})
        if isinstance(self.assets, str):
            return own.model_copy(update={"assets": _absolute(folder, self.assets)})
        if self.assets is not None:
            return own.model_copy(update={"assets": {name: a.absolute(folder) for name, a in self.assets.items()}})
        return own

    def _with_defaults(self, asset: AssetSpec) -> AssetSpec:
        # By value, not by what was set, so that a spec saved with every key means the same.
        defaults = {name: field.default for name, field in AssetSpec.model_fields.items()}
        inherited = {name: getattr(self, name) for name, value in defaults.items() if getattr(asset, name) == value}
        if asset.path is not None:
            inherited.pop("exchange", None)
        inherited.pop("detail", None)
        return asset.model_copy(update={**inherited, "extra": [*self.extra, *asset.extra]})


def _absolute(folder: Path, path: str) -> str:
    return os.path.abspath(path_within(folder.resolve(), path))
