"""The account, costs and rules of a run. Each setting is declared here and nowhere else."""

import dataclasses
import math
from collections.abc import Callable, Mapping, Sequence
from functools import cached_property
from typing import Annotated, Any, Literal, NamedTuple, TypeAlias, get_args, get_origin, get_type_hints

import numpy as np
import pandas as pd

from tapewalk.common.validation import is_number, suggest
from tapewalk.errors import SettingError

PerAsset: TypeAlias = float | Mapping[str, float]
OptionalPerAsset: TypeAlias = float | Mapping[str, float | None] | None
NamePerAsset: TypeAlias = str | Mapping[str, str] | None
FlagPerAsset: TypeAlias = bool | Mapping[str, bool]
Rate: TypeAlias = float | pd.Series
Dated: TypeAlias = pd.Series | Mapping[Any, Any] | None
_BY_ASSET = (PerAsset, OptionalPerAsset, NamePerAsset, FlagPerAsset)


class TableColumn(dict[str, Any]):
    """Values by asset from a Series or a DataFrame. It may list more assets than a run has, if it lacks none."""


class _Range(NamedTuple):
    allows: Callable[[Any], bool]
    meaning: str


def _numbers(meaning: str, low: float = 0, high: float = math.inf, *, from_low: bool = False) -> _Range:
    return _Range(lambda value: is_number(value) and (low < value < high or (from_low and value == low)), meaning)


_FEE = _numbers("a share of a fill's value under 1 (0.001 is 0.1%)", -1, 1)
_AMOUNT = _numbers("an amount of 0 or more", from_low=True)
_POSITIVE_AMOUNT = _numbers("an amount above 0")
_YEARLY = _numbers("a yearly rate of 0 or more (0.05 is 5%)", from_low=True)
_SHARE_OF_VALUE = _numbers("a share of an order's value above 0 and under 1", 0, 1)
_SLIPPAGE = _numbers("a share of the price from 0 to under 1 (0.001 is 0.1%)", 0, 1, from_low=True)
_IMPACT = _numbers("a share of the price, 0 or more", from_low=True)
_SHARE_OF_EXPOSURE = _numbers("a share of exposure from 0 to under 1", 0, 1, from_low=True)
_FLAG = _Range(lambda value: isinstance(value, bool | np.bool_), "True or False")
_SHARE_OF_VOLUME = _numbers("a share of a candle's volume above 0, up to 1", 0, 1 + 1e-12)
_NAME = _Range(lambda value: isinstance(value, str) and bool(value), "a name")


@dataclasses.dataclass(frozen=True, eq=False)
class Broker:
    """Shares and rates are fractions: 0.001 is 0.1%. A setting per asset is a value, or a value by asset name.

    Such a setting's money is in the asset's currency, and its units and prices are those of real shares.
    """

    cash: Annotated[float, _POSITIVE_AMOUNT] = 100_000
    fee: Annotated[PerAsset, _FEE] = 0
    maker_fee: Annotated[OptionalPerAsset, _FEE] = None  # instead, when a limit fills at its own price
    fee_per_unit: Annotated[PerAsset, _AMOUNT] = 0
    fee_per_order: Annotated[PerAsset, _AMOUNT] = 0
    min_fee: Annotated[PerAsset, _AMOUNT] = 0
    max_fee_share: Annotated[OptionalPerAsset, _SHARE_OF_VALUE] = None
    slippage: Annotated[PerAsset, _SLIPPAGE] = 0
    impact: Annotated[PerAsset, _IMPACT] = 0  # for all the volume
    leverage: Annotated[float, _numbers("a multiple of equity above 0")] = 1
    maintenance_margin: Annotated[float, _SHARE_OF_EXPOSURE] = 0
    margin_mode: Literal["cross", "isolated"] = "cross"
    allow_short: Annotated[FlagPerAsset, _FLAG] = True
    interest: Annotated[Rate, _YEARLY] = 0  # on negative cash
    cash_rate: Annotated[Rate, _numbers("a yearly rate under 1 (0.05 is 5%)", -1, 1)] = 0
    borrow_rate: Annotated[PerAsset, _YEARLY] = 0  # on the value of shorts
    funding: Dated = None  # rates by time, or such a Series by asset; longs pay a positive rate
    volume_share: Annotated[OptionalPerAsset, _SHARE_OF_VOLUME] = None
    lot: Annotated[OptionalPerAsset, _numbers("a number of units above 0")] = None
    tick: Annotated[OptionalPerAsset, _numbers("a step of the price above 0")] = None
    min_value: Annotated[PerAsset, _AMOUNT] = 0
    multiplier: Annotated[OptionalPerAsset, _numbers("a number above 0")] = None
    margin: Annotated[OptionalPerAsset, _POSITIVE_AMOUNT] = None  # for one contract
    currency: Annotated[NamePerAsset, _NAME] = None
    fx: Dated = None  # by currency, the account's money for one unit: a number or a Series
    calendar: Annotated[NamePerAsset, _NAME] = None
    deposits: Dated = None  # amounts by time, or {"amount": 100, "every": "month"}
    fill: Literal["next_open", "close"] = "next_open"
    limit_fill: Literal["through", "touch"] = "through"

    def __post_init__(self) -> None:
        for name, value in self.given.items():
            if name in PER_ASSET and isinstance(value, pd.Series):
                value = TableColumn(zip(map(str, value.index), value.tolist(), strict=True))
                self.given[name] = vars(self)[name] = value
            elif name in PER_ASSET and type(value) is dict and not all(isinstance(asset, str) for asset in value):
                self.given[name] = vars(self)[name] = value = {str(asset): own for asset, own in value.items()}
            check_setting(name, value)
        if self.maintenance_margin * self.leverage >= 1:
            raise SettingError(
                f"maintenance_margin must be under 1 / leverage ({1 / self.leverage:g}), "
                "or a position at full leverage is liquidated as it opens"
            )

    @cached_property
    def given(self) -> dict[str, Any]:
        """The settings that are not their very defaults."""
        values = vars(self)
        return {name: values[name] for name, default in DEFAULTS.items() if values[name] is not default}

    def of_asset(self, setting: str, name: str) -> Any:
        value = getattr(self, setting)
        return value.get(name, DEFAULTS[setting]) if isinstance(value, Mapping) else value

    def by_asset(self, setting: str, names: Sequence[str]) -> list[Any]:
        """A setting's value for each asset of a run."""
        value = getattr(self, setting)
        if not isinstance(value, Mapping):
            return [value] * len(names)
        check_names(setting, value, names)
        return [value.get(name, DEFAULTS[setting]) for name in names]

    @property
    def contracts(self) -> bool | set[str]:
        """The names of the assets that have a multiplier or a margin; True if all have."""
        names: set[str] = set()
        for value in (self.multiplier, self.margin):
            if isinstance(value, Mapping):
                names |= {name for name, own in value.items() if own is not None}
            elif value is not None:
                return True
        return names

    def describe(self) -> dict[str, str]:
        """The settings that differ from their defaults, as text."""
        return {
            name: _as_text(value, name)
            for name, value in self.given.items()
            if isinstance(value, pd.Series | pd.DataFrame | Mapping) or value != DEFAULTS[name]
        }


DEFAULTS = {field.name: field.default for field in dataclasses.fields(Broker)}
TYPES = get_type_hints(Broker)
_RANGES: dict[str, Any] = {field.name: getattr(field.type, "__metadata__", ()) for field in dataclasses.fields(Broker)}
PER_ASSET = frozenset(name for name, kind in TYPES.items() if kind in _BY_ASSET)
COSTS = ("fee", "maker_fee", "fee_per_unit", "fee_per_order", "min_fee", "slippage", "impact")


def check_setting(name: str, value: Any) -> None:
    kind = TYPES[name]
    if get_origin(kind) is Literal and not (isinstance(value, str) and value in get_args(kind)):
        raise SettingError(f"{name} cannot be {value!r}; {suggest(value, get_args(kind))}")
    if not _RANGES[name] or (kind == Rate and isinstance(value, pd.Series)):
        return
    allows, meaning = _RANGES[name][0]
    for asset, own in value.items() if name in PER_ASSET and isinstance(value, Mapping) else [(None, value)]:
        if not (allows(own) or (own is None and DEFAULTS[name] is None)):
            whose = "" if asset is None else f" of {asset!r}"
            raise SettingError(f"{name}{whose} must be {meaning}, not {own!r:.60}")


def check_names(setting: str, given: Mapping[str, Any], names: Sequence[str]) -> None:
    known = set(names)
    if isinstance(given, TableColumn) and known <= given.keys():
        return
    for name in given:
        if name not in known:
            mend = suggest(name, names)
            mend += ". For one asset, give the value by itself" * (len(names) == 1)
            raise SettingError(f"{setting} names the unknown asset {name!r}; {mend}")


def _as_text(value: Any, setting: str) -> str:
    if is_number(value):
        return f"{value:,.10g}"
    if not isinstance(value, Mapping | pd.Series | pd.DataFrame):
        return str(value)
    if isinstance(value, Mapping) and len(value) <= 3:
        return ", ".join(f"{key} {_as_text(item, setting)}" for key, item in value.items())
    if setting in PER_ASSET:
        return "by asset"
    if TYPES[setting] == Rate:  # the range shows a file of percentages that are all under 1
        rates = pd.Series(value).astype(float)
        return f"from {rates.min():.2%} to {rates.max():.2%}"
    return "1 entry" if len(value) == 1 else f"{len(value):,} entries"
