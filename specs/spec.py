"""YAML specs: what one may say, and reading one into candles, settings and strategies."""

import copy
import os
from collections.abc import Iterable
from functools import cached_property
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import ConfigDict, Field

from tapewalk.common.validation import suggest
from tapewalk.engine.broker import Broker
from tapewalk.engine.feed import Feed
from tapewalk.engine.inputs.cash_flows import check_schedules
from tapewalk.engine.inputs.run_setup import RunSetup
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import SettingError
from tapewalk.runner.backtest import Backtester
from tapewalk.specs.broker_section import BrokerSpec, broker_settings
from tapewalk.specs.data_section import DataSpec, SeriesFile
from tapewalk.specs.load_strategy import build_strategy
from tapewalk.specs.sweep_section import SweepSpec, WalkForwardSpec
from tapewalk.specs.validation import SpecSection, validated
from tapewalk.specs.yaml_document import Document

VERSION = 1


class StrategySpec(SpecSection):
    """`use` is a built-in name, `file.py:Class` or `package.module:Class`. Other keys are the class's parameters."""

    model_config = ConfigDict(extra="allow")
    use: str
    seeds: list[int] | None = Field(None, min_length=1, max_length=100)


class Provenance(SpecSection):
    """What a saved run was made from."""

    data: str = ""
    code: dict[str, str] = Field(default_factory=dict)
    files: dict[str, str] = Field(default_factory=dict)
    versions: dict[str, str] = Field(default_factory=dict)


class SpecModel(SpecSection):
    """A Tapewalk spec."""

    model_config = ConfigDict(title="Tapewalk spec")
    version: Literal[1] = 1
    title: str | None = None
    data: DataSpec | None = None
    split: str | float | None = Field(None, description="A time or a share of the candles: fit before it, trade after")
    end: str | float | None = Field(None, description="A time or a share of the candles: leave out those after it")
    broker: BrokerSpec = BrokerSpec()  # type: ignore[valid-type]
    returns: Literal["equity", "per_unit"] = "equity"
    risk_free: Annotated[float, Field(gt=-1, lt=1)] | SeriesFile = 0.0
    periods_per_year: float | None = Field(None, gt=0)
    benchmark: str | SeriesFile | None = Field(None, description="An asset's name, or a file of prices")
    compiled: bool | None = None
    check: bool = True
    strategies: dict[str, StrategySpec] = Field(min_length=1)
    sweep: SweepSpec | None = None
    walk_forward: WalkForwardSpec | None = None
    provenance: Provenance | None = None


class Spec:
    """A checked spec. `strategies` are built at once, so that a mistake shows before any candle is read."""

    def __init__(
        self, path: str | os.PathLike[str], *, data: str | os.PathLike[str] | None = None, overrides: Iterable[str] = ()
    ) -> None:
        document = self.document = Document(Path(path).expanduser(), overrides)
        self.folder = document.path.resolve().parent
        version = document.values.get("version", VERSION)
        if isinstance(version, int) and version > VERSION:
            raise document.error(("version",), f"this Tapewalk reads specs up to version {VERSION}; upgrade it")
        self.model = validated(SpecModel, document.values, document, ())
        self.replaces_data = data is not None
        self.source = self._source(data)
        self.strategies: dict[str, Strategy] = {
            name: build_strategy(entry.use, entry.model_extra or {}, document, ("strategies", name))
            for name, entry in self.model.strategies.items()
        }
        for name, entry in self.model.strategies.items():
            with document.blaming("strategies", name, "seeds"):
                _check_seeds(self.strategies[name], entry.seeds or [])

    def _source(self, file: str | os.PathLike[str] | None) -> DataSpec:
        source = self.model.data
        if file is not None:
            path = str(Path(file).expanduser().absolute())
            return source.with_file(path) if source else DataSpec.model_validate({"path": path})
        if source is None:
            raise self.document.error((), "the key 'data' is missing; add it, or pass --data FILE")
        return source

    def seeded(self, name: str) -> dict[int | None, Strategy]:
        """A strategy once for each of its `seeds`; under None if it has none."""
        strategy, seeds = self.strategies[name], self.model.strategies[name].seeds
        return {seed: _with_seed(strategy, seed) for seed in seeds} if seeds else {None: strategy}

    def titled(self, name: str) -> dict[str, Strategy]:
        """`seeded`, by the titles under which results are shown."""
        return {name if seed is None else f"{name} (seed {seed})": each for seed, each in self.seeded(name).items()}

    @cached_property
    def feed(self) -> Feed:
        source, named = self.source, self._broker.keys() & {"multiplier", "margin"}
        contracts = Broker(**{name: self._broker[name] for name in named}).contracts
        feed = Feed.of(source.load(self.folder), contracts=contracts)
        return feed.with_detail(source.load_detail(self.folder)).with_universe(source.load_universe(self.folder))

    @cached_property
    def _broker(self) -> dict[str, Any]:
        """The keys that were given."""
        section: Any = self.model.broker
        given = {name: getattr(section, name) for name in section.model_fields_set}
        if self.model.provenance and "impact" not in given and given.get("multiplier") == 1:
            del given["multiplier"]  # saved by 0.2.0 or earlier, in which it was the default and made no contract
        if "calendar" not in given and self.source.calendar is not None:
            given["calendar"] = self.source.calendar
        return given

    @cached_property
    def settings(self) -> dict[str, Any]:
        """The keywords of `backtest`."""
        model, benchmark, rate = self.model, self.model.benchmark, self.model.risk_free
        if isinstance(benchmark, str) and benchmark not in self.feed.names:
            raise self.document.error(("benchmark",), f"there is no such asset; {suggest(benchmark, self.feed.names)}")
        with self.document.blaming("end"):
            end = self._row("end", model.end, self.feed, self.feed.length)
        with self.document.blaming("split"):
            start = self._row("split", model.split, self.feed.before(max(end, 1)), 0)
        return {
            **broker_settings(self._broker, self.folder, self.source, str(self.feed.zone)),
            **model.model_dump(include={"returns", "periods_per_year", "compiled", "check"}),
            "risk_free": rate.read(self.folder, str(self.feed.zone)) if isinstance(rate, SeriesFile) else rate,
            "start": start,
            "end": end,
            "benchmark": (
                benchmark.read_prices(self.folder, self.source) if isinstance(benchmark, SeriesFile) else benchmark
            ),
        }

    def _row(self, name: str, moment: str | float | None, feed: Feed, default: int) -> int:
        if isinstance(moment, float) and not 0 <= moment <= 1:
            raise SettingError(f"expected a date such as 2020-01-31 or a share such as 0.7, not {moment:g}")
        row = feed.row_of(name, moment, default)
        if row == (0 if name == "end" else feed.length):
            raise SettingError(f"it leaves no candle to trade: they run from {feed.times[0]} to {feed.times[-1]}")
        return row

    @cached_property
    def tester(self) -> Backtester:
        """Runs strategies on this spec's candles and settings. It has `.feed`, `.first` and `.broker`."""
        feed, settings = self.feed, self.settings
        with self.document.blaming("broker"):
            tester = Backtester(feed, **settings)
            RunSetup(tester.feed, tester.broker, tester.first)  # it holds the settings against the assets
            check_schedules(tester.broker, tester.feed, tester.first)
        return tester


def _check_seeds(strategy: Strategy, seeds: list[int]) -> None:
    if len(set(seeds)) < len(seeds):
        raise SettingError("a seed is given twice")
    if seeds and not (hasattr(strategy, "with_seed") or hasattr(strategy, "seed")):
        raise SettingError("this strategy has no `seed` parameter")


def _with_seed(strategy: Any, seed: int) -> Any:
    if hasattr(strategy, "with_seed"):
        return strategy.with_seed(seed)
    twin = copy.copy(strategy)
    twin.seed = seed
    return twin
