"""The resolved spec that a run saves, from which it repeats; and what has changed since, when that is run again."""

import contextlib
import importlib.metadata
import os
import platform
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from pydantic_core import PydanticSerializationError, to_jsonable_python

from tapewalk.common.files import file_digest
from tapewalk.common.version import __version__
from tapewalk.data import fingerprint
from tapewalk.data.readers.formats.files import find_files
from tapewalk.engine.feed import Feed
from tapewalk.engine.strategy import parameters
from tapewalk.research.parallel.code_hash import CodeHash, digest_of
from tapewalk.specs.data_section import SeriesFile
from tapewalk.specs.load_strategy import source_file
from tapewalk.specs.spec import Provenance, Spec
from tapewalk.specs.validation import SpecSection
from tapewalk.specs.yaml_document import as_yaml, path_within

_LIBRARIES = ("numpy", "pandas", "numba", "tensorflow")
_WITH_RATES = ("broker", "benchmark", "risk_free")


def provenance_of(spec: Spec) -> Provenance:
    versions = {"tapewalk": __version__, "python": platform.python_version()}
    for library in _LIBRARIES:
        with contextlib.suppress(importlib.metadata.PackageNotFoundError):
            versions[library] = importlib.metadata.version(library)
    code = {title: file_digest(path) for name in spec.strategies for title, path in _files_of(spec, name).items()}
    files = {name: file_digest(path) for name, path in _files_of_rates(spec).items()}
    return Provenance(data=_data_hash(spec.feed), code=code, files=files, versions=versions)


def _files_of_rates(spec: Spec) -> dict[str, Path]:
    """Those of the broker, the benchmark and the risk-free rate, by their keys."""

    def found(key: str, value: Any) -> Iterator[tuple[str, Path]]:
        if isinstance(value, SeriesFile):
            yield from ((f"{key} ({file.name})", file) for file in find_files(path_within(spec.folder, value.path)))
        elif isinstance(value, dict | SpecSection):
            yield from (pair for name, item in dict(value).items() for pair in found(f"{key}.{name}", item))

    return dict(pair for key in _WITH_RATES for pair in found(key, getattr(spec.model, key)))


def _data_hash(feed: Feed) -> str:
    """Of the candles, and of the finer data within them if there is any."""
    details = [(each.ticks, each.prices, each.volume, each.quotes) for each in feed.extras.details.values()]
    return fingerprint(feed.frame) + (f"-{digest_of(details)[:16]}" if details else "")


def _files_of(spec: Spec, name: str) -> dict[str, Path]:
    """A strategy's own file, the user's modules that it uses, and the files that its parameters name."""
    strategy, own = spec.strategies[name], source_file(spec.model.strategies[name].use, spec.folder)
    paths = [Path(file) for file in CodeHash(type(strategy)).files]
    paths += [value for key, value in parameters(strategy).items() if isinstance(value, Path) and key != "save"]
    files = {f"{name} ({path.name})": path for path in paths if path != own and path.is_file()}
    return files if own is None else {name: own} | files


def resolved_spec(spec: Spec) -> str:
    """YAML with the defaults written out, every path absolute, and the hashes and versions of this run."""
    return as_yaml(_resolved(spec) | {"provenance": provenance_of(spec).model_dump()})


def inputs_of(spec: Spec) -> list[Path]:
    """The files that a spec names."""

    def texts(values: Any) -> list[str]:
        if isinstance(values, dict | list):
            return [
                text for value in (values.values() if isinstance(values, dict) else values) for text in texts(value)
            ]
        return [values] if isinstance(values, str) else []

    return [Path(text) for text in texts(_resolved(spec)) if os.path.isabs(text) and os.path.isfile(text)]


def _resolved(spec: Spec) -> dict[str, Any]:
    values = spec.model.model_dump(mode="json", by_alias=True, exclude_none=True)
    for section in ("sweep", "walk_forward"):  # their keys exclude each other, so defaults stay unwritten
        if section in values:
            values[section] = spec.document.values[section]
    values["data"] = spec.source.absolute(spec.folder).model_dump(mode="json", by_alias=True, exclude_defaults=True)
    for section in _WITH_RATES:
        _make_paths_absolute(values.get(section), spec.folder)
    for name, entry in values["strategies"].items():
        if path := source_file(entry["use"], spec.folder):
            entry["use"] = f"{path}:{entry['use'].rpartition(':')[2]}"
        entry |= spec.model.strategies[name].model_extra or {}
        for key, value in parameters(spec.strategies[name]).items():
            if isinstance(value, Path) or (key not in entry and _survives_yaml(value)):
                entry[key] = to_jsonable_python(value)
    return values


def _survives_yaml(value: Any) -> bool:
    try:
        return bool(to_jsonable_python(value, inf_nan_mode="null") == value) and value is not None
    except (PydanticSerializationError, ValueError):
        return False


def _make_paths_absolute(values: Any, folder: Path) -> None:
    for key, value in values.items() if isinstance(values, dict) else ():
        if key == "path" and isinstance(value, str):
            values[key] = str(path_within(folder, value).resolve())
        _make_paths_absolute(value, folder)


def changes_since_saved(spec: Spec) -> list[str]:
    """For a resolved spec, a line on each thing that may stop it repeating exactly. Other candles are an error."""
    saved = spec.model.provenance
    if saved is None:
        return []
    now = provenance_of(spec)
    if saved.data and saved.data != now.data and not spec.replaces_data:
        raise spec.document.error(
            ("provenance", "data"), "the candles have changed since this spec was saved; delete this key to run on them"
        )
    lines = [
        f"The code of {name} has changed since this spec was saved."
        for name, code in saved.code.items()
        if now.code.get(name, code) != code
    ]
    changed = [name for name, digest in saved.files.items() if now.files.get(name, digest) != digest]
    lines += [f"The file of {name} has changed since this spec was saved." for name in changed]
    if versions := [f"{name} {old}" for name, old in saved.versions.items() if now.versions.get(name, old) != old]:
        lines.append(f"This spec was saved with other versions ({', '.join(versions)}), so results may differ.")
    return lines
