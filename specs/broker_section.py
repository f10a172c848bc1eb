"""The `broker:` section of a spec: the fields of `Broker`, with files in place of Series."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any, Literal

from pydantic import ValidationInfo, create_model, field_validator

from tapewalk.data.readers.raw_table import SeveralAssets
from tapewalk.engine import broker
from tapewalk.specs.data_section import AssetSpec, SeriesFile
from tapewalk.specs.validation import SpecSection


class RegularDeposits(SpecSection):
    amount: float
    every: Literal["day", "week", "month", "quarter", "year"]


# What YAML may hold for a setting: by its name, or else by its type in `Broker`.
_WRITTEN_AS: dict[Any, Any] = {
    "funding": SeriesFile | dict[str, SeriesFile] | None,
    "fx": SeriesFile | dict[str, float | SeriesFile] | None,
    "deposits": RegularDeposits | SeriesFile | dict[str, float] | None,
    broker.PerAsset: float | dict[str, float],
    broker.OptionalPerAsset: float | dict[str, float | None] | None,
    broker.NamePerAsset: str | dict[str, str] | None,
    broker.FlagPerAsset: bool | dict[str, bool],
    broker.Rate: float | SeriesFile,
}


def _usable(value: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, SeriesFile):
        broker.check_setting(str(info.field_name), value)
    return value


def _declared(name: str) -> Any:
    kind, default = broker.TYPES[name], broker.DEFAULTS[name]
    return _WRITTEN_AS.get(name) or _WRITTEN_AS.get(kind, kind), float(default) if type(default) is int else default


BrokerSpec = create_model(
    "BrokerSpec",
    __base__=SpecSection,
    __module__=__name__,
    __doc__="The account, costs and rules. Shares and rates are fractions: 0.001 is 0.1%.",
    __validators__={"_usable": field_validator("*")(_usable)},
    **{name: _declared(name) for name in broker.TYPES},
)


def broker_settings(given: Mapping[str, Any], folder: Path, source: AssetSpec, candles_zone: str) -> dict[str, Any]:
    """Keywords of `backtest`. Times that name no zone are in the candles'; those of funding, in the data's if given."""

    def read(file: SeriesFile, name: str) -> Any:
        zone, is_for_all = (source.timezone if name == "funding" else None) or candles_zone, file is given[name]
        if is_for_all and name == "fx":
            return file.read_by_name(folder, zone)
        try:
            return file.read(folder, zone)
        except SeveralAssets:
            if is_for_all and name == "funding":
                return file.read_by_name(folder, zone)
            raise

    def plain(value: Any, name: str) -> Any:
        if isinstance(value, SeriesFile):
            return source.cut_short(read(value, name), candles_zone) if name in ("funding", "fx") else read(value, name)
        if isinstance(value, dict | SpecSection):
            return {key: plain(item, name) for key, item in dict(value).items()}
        return value

    return {name: plain(value, name) for name, value in given.items()}
