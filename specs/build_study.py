"""From a spec's `sweep:` section to a study, with each mistake named by its line."""

import contextlib
from collections.abc import Callable, Mapping
from typing import Any

from tapewalk.common.validation import suggest
from tapewalk.engine.strategy import Strategy
from tapewalk.errors import SettingError
from tapewalk.research.optimize.constraints import constraint
from tapewalk.research.optimize.parameter_binding import ParameterBinder, setting_named, with_key
from tapewalk.research.optimize.search_space import Axis, Range, Space
from tapewalk.research.optimize.study import Study
from tapewalk.specs.broker_section import BrokerSpec, broker_settings
from tapewalk.specs.load_strategy import checked_parameter
from tapewalk.specs.spec import Spec
from tapewalk.specs.sweep_section import RangeSpec, SweepSpec
from tapewalk.specs.validation import validated
from tapewalk.specs.yaml_document import Place


def _section(spec: Spec) -> SweepSpec:
    if spec.model.sweep is None:
        raise spec.document.error((), "the key 'sweep' is missing; add one such as  sweep: {grid: {period: [10, 20]}}")
    return spec.model.sweep


def swept_name(spec: Spec) -> str:
    """The strategy that `sweep:` is about: the one it names, or the only one that the grid fits."""
    section, names = _section(spec), list(spec.strategies)
    if section.strategy is None:
        if len(names) > 1:
            names = [name for name in names if _fits(spec.strategies[name], section)]
        if len(names) != 1:
            raise spec.document.error(("sweep",), f"say which `strategy` to sweep: {', '.join(spec.strategies)}")
    elif section.strategy not in names:
        raise spec.document.error(("sweep", "strategy"), f"there is no such one; {suggest(section.strategy, names)}")
    name = section.strategy or names[0]
    if spec.model.strategies[name].seeds:
        raise spec.document.error(("strategies", name, "seeds"), "a swept strategy takes one seed; leave this key out")
    return name


def _fits(strategy: Strategy, section: SweepSpec) -> bool:
    with contextlib.suppress(SettingError):
        return bool([setting_named(type(strategy), name) for name in section.grid])
    return False


def study_of(spec: Spec, name: str, keywords: Mapping[str, Any], notify: Callable[[str], None]) -> Study:
    """A mistake in the grid, and its size, show before any candle is read."""
    section, strategy = _section(spec), spec.strategies[name]
    grid = {key: _values(spec, strategy, key, given) for key, given in section.grid.items()}
    with spec.document.blaming("sweep", "grid"):
        Space(grid).check_size(section.samples)
        fixed = ParameterBinder(strategy, grid).fixed
    with spec.document.blaming("sweep", "where"):
        constraint(section.where, grid, fixed)
    options, tester = section.model_dump(exclude={"strategy", "grid"}), spec.tester
    if tester.basis == "per_unit":
        options["statistics"] = ["account_return", *section.statistics]
    with spec.document.blaming("sweep"):
        return Study(strategy, tester.feed, grid, {**spec.settings, **options, **keywords}, notify)


def _values(spec: Spec, strategy: Strategy, name: str, given: Any) -> Range | list[Any]:
    place = ("sweep", "grid", name)
    with spec.document.blaming(*place):
        setting = setting_named(type(strategy), name)
        if not isinstance(given, dict):
            values = given if isinstance(given, list) else [given]
            return [*Axis(name, [_checked(spec, strategy, name, setting, value, place) for value in values]).listed]
        span = Range(**validated(RangeSpec, given, spec.document, place).model_dump())
        _checked(spec, strategy, name, setting, Axis(name, span).at(0), place)
        return span


def _checked(spec: Spec, strategy: Strategy, name: str, setting: str | None, value: Any, place: Place) -> Any:
    if setting is not None:
        checked = getattr(validated(BrokerSpec, {setting: value}, spec.document, place), setting)
        if not isinstance(value, dict):  # only a mapping can name a file, whose times need the candles' zone
            return checked
        return broker_settings({setting: checked}, spec.folder, spec.source, str(spec.feed.zone))[setting]
    head, *keys = name.split(".")
    checked = checked_parameter(type(strategy), head, with_key(None, keys, value), spec.document, place)
    for key in keys:
        checked = checked[key]
    return checked


def studies_of(spec: Spec, keywords: Mapping[str, Any], notify: Callable[[str], None]) -> dict[str, Study]:
    """One for every strategy and seed. Only the swept strategy has anything to choose; the others are just fitted."""
    swept = swept_name(spec) if spec.model.sweep else None
    chosen = {swept: study_of(spec, swept, keywords, notify)} if swept else {}
    return {
        title: chosen.get(name) or Study(strategy, spec.tester.feed, {}, {**spec.settings, **keywords}, notify)
        for name in spec.strategies
        for title, strategy in spec.titled(name).items()
    }
