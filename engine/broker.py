"""The account, costs and rules of a run."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any, Literal, TypeAlias

import pandas as pd

from tapewalk.common.validation import is_number, suggest
from tapewalk.errors import SettingError

PerAsset: TypeAlias = float | Mapping[str, float]
Schedule: TypeAlias = pd.Series | Mapping[Any, Any]

# Name: whether 0 is allowed, the bound it must stay under, and what it means.
_NUMBERS = {
    "cash": (False, math.inf, "an amount above 0"),
    "fee_per_unit": (True, math.inf, "an amount of 0 or more"),
    "fee_per_order": (True, math.inf, "an amount of 0 or more"),
    "slippage": (True, 1, "a share of the price from 0 to under 1 (0.001 is 0.1%)"),
    "leverage": (False, math.inf, "a multiple of equity above 0"),
    "maintenance_margin": (True, 1, "a share of exposure from 0 to under 1"),
    "interest": (True, math.inf, "a yearly rate of 0 or more (0.05 is 5%)"),
    "borrow_rate": (True, math.inf, "a yearly rate of 0 or more (0.05 is 5%)"),
    "volume_share": (False, 1 + 1e-12, "a share of a candle's volume above 0, up to 1"),
    "lot": (False, math.inf, "a number of units above 0"),
    "multiplier": (False, math.inf, "a number above 0"),
}
_OPTIONAL = ("maker_fee", "volume_share", "lot")
COSTS = ("fee", "maker_fee", "fee_per_unit", "fee_per_order", "slippage")
PER_ASSET = ("lot", "multiplier", "borrow_rate")
_CHOICES = {"fill": ("next_open", "close"), "limit_fill": ("through", "touch")}


@dataclasses.dataclass(frozen=True, eq=False)
class Broker:
    """Shares and rates are fractions: 0.001 is 0.1%. A `PerAsset` setting is a number, or a number by name."""

    cash: float = 100_000
    fee: float = 0  # on the value of a fill
    maker_fee: float | None = None  # instead, when a limit or take-profit fills at its own price; negative is a rebate
    fee_per_unit: float = 0
    fee_per_order: float = 0
    slippage: float = 0
    leverage: float = 1
    maintenance_margin: float = 0  # liquidate when equity falls below this share of gross exposure
    interest: float = 0  # yearly, on negative cash
    borrow_rate: PerAsset = 0  # yearly, on the value of shorts
    funding: Schedule | None = None  # rates by time, or such a Series by asset; longs pay a positive rate
    volume_share: float | None = None  # the most of a candle's volume that fills may take
    lot: PerAsset | None = None
    multiplier: PerAsset = 1
    deposits: Schedule | None = None  # amounts by time, or {"amount": 100, "every": "month"}
    fill: Literal["next_open", "close"] = "next_open"
    limit_fill: Literal["through", "touch"] = "through"

    def __post_init__(self) -> None:
        for name, value in vars(self).items():
            if value is not _DEFAULTS[name] and not (value is None and name in _OPTIONAL):
                check_setting(name, value)
        if self.maintenance_margin * self.leverage >= 1:
            raise SettingError(
                f"maintenance_margin must be under 1 / leverage ({1 / self.leverage:g}), "
                "or a position at full leverage is liquidated as it opens"
            )

    def describe(self) -> dict[str, str]:
        """The settings that differ from their defaults, as text."""
        changed = {
            name: value
            for name, value in vars(self).items()
            if isinstance(value, pd.Series | pd.DataFrame) or value != _DEFAULTS[name]
        }
        return {name: _as_text(value) for name, value in changed.items()}


_DEFAULTS = {field.name: field.default for field in dataclasses.fields(Broker)}


def check_setting(name: str, value: Any) -> None:
    if name in _CHOICES and value not in _CHOICES[name]:
        raise SettingError(f"{name} cannot be {value!r}; {suggest(value, _CHOICES[name])}")
    if name in ("fee", "maker_fee") and not (is_number(value) and -1 < value < 1):
        raise SettingError(f"{name} must be a share of a fill's value under 1 (0.001 is 0.1%), not {value!r}")
    if name in _NUMBERS:
        allows_zero, bound, meaning = _NUMBERS[name]
        for number in value.values() if name in PER_ASSET and isinstance(value, Mapping) else [value]:
            if not (is_number(number) and 0 <= number < bound and (allows_zero or number > 0)):
                raise SettingError(f"{name} must be {meaning}, not {number!r}")


def _as_text(value: Any) -> str:
    if is_number(value):
        return f"{value:,.10g}"
    if isinstance(value, str):
        return value
    if isinstance(value, Mapping) and len(value) <= 3:
        return ", ".join(f"{key} {_as_text(item)}" for key, item in value.items())
    return "1 entry" if len(value) == 1 else f"{len(value):,} entries"
