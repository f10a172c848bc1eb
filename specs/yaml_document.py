"""A YAML file as plain values, each of which remembers its line."""

import contextlib
import os
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import yaml

from tapewalk.errors import SettingError, SpecError

MOST_BYTES = 1_000_000
MOST_VALUES = 100_000
_MERGE = "tag:yaml.org,2002:merge"
Place = tuple[str | int, ...]


class _Loader(yaml.SafeLoader):
    """Numbers as traders write them (1e-3, 3_000_000), and nothing else taken for one: ON, 010 and 9:30 are not."""

    yaml_implicit_resolvers: dict[Any, Any] = {}  # noqa: RUF012


for _tag, _pattern in {
    "null": r"~|null|Null|NULL|",
    "bool": r"true|True|TRUE|false|False|FALSE",
    "float": r"[-+]?(\d[\d_]*\.?[\d_]*|\.\d[\d_]*)([eE][-+]?\d{1,3})?",
    "merge": "<<",
}.items():
    _Loader.add_implicit_resolver(f"tag:yaml.org,2002:{_tag}", re.compile(f"^(?:{_pattern})$"), None)


def _scalar(node: yaml.ScalarNode) -> Any:
    kind, text = node.tag.rpartition(":")[2], node.value
    if kind in ("float", "int"):
        text = text.replace("_", "")
        if text.lstrip("+-").isdigit():
            return int(text)
        number = float(text)
        return int(number) if "e" in text.lower() and number.is_integer() and abs(number) < 2**53 else number
    if kind not in ("null", "bool", "str"):
        raise ValueError(f"the tag {node.tag} is not supported")
    return {"null": None, "bool": text.lower() == "true", "str": text}[kind]


class _Dumper(yaml.SafeDumper):
    """Quotes text that either kind of loader would take for something else."""


_Dumper.add_implicit_resolver("tag:yaml.org,2002:float", _Loader.yaml_implicit_resolvers[None][2][1], None)


def as_yaml(values: Any) -> str:
    return yaml.dump(values, Dumper=_Dumper, sort_keys=False, allow_unicode=True)


def path_within(folder: Path, path: str | os.PathLike[str]) -> Path:
    """Where a path in a spec leads. One that was written on Windows may have backslashes."""
    own = folder / Path(path).expanduser()
    return own if os.path.exists(own) else folder / Path(os.fspath(path).replace("\\", "/")).expanduser()


class Document:
    def __init__(self, path: Path, overrides: Iterable[str] = ()) -> None:
        """Read a file, and apply overrides of the form `broker.fee=0.001`."""
        self.path = path
        self._origins: dict[Place, str] = {}
        try:
            with path.open("rb") as file:
                text = file.read(MOST_BYTES + 1)
        except OSError as error:
            raise SpecError(f"{path}: {error.strerror}") from None
        if len(text) > MOST_BYTES:
            raise SpecError(f"{path}: a spec may have at most {MOST_BYTES:,} bytes")
        self.values = self._parse(text, (), None)
        if not isinstance(self.values, dict):
            raise SpecError(f"{path}: a spec is a YAML mapping with the keys version, data and strategies")
        for override in overrides:
            self._expand_data()
            self._override(override)
        self._expand_data()

    def _expand_data(self) -> None:
        """`data: FILE` is short for `data: {path: FILE}`."""
        if isinstance(self.values.get("data"), str):
            self.values["data"] = {"path": self.values["data"]}

    def error(self, place: Sequence[str | int], problem: str) -> SpecError:
        """An error at a key, which names the file and the line."""
        known = next(
            (tuple(place[:depth]) for depth in range(len(place), 0, -1) if tuple(place[:depth]) in self._origins), ()
        )
        key = ".".join(map(str, place))
        return SpecError(f"{self._origins.get(known, self.path)}: {key + ': ' if key else ''}{problem}")

    @contextlib.contextmanager
    def blaming(self, *place: str | int) -> Iterator[None]:
        """Within the block, a setting that cannot be used is an error at this key."""
        try:
            yield
        except SettingError as error:
            raise self.error(place, str(error)) from None

    def _parse(self, text: str | bytes, place: Place, origin: str | None) -> Any:
        try:
            root = yaml.compose(text, _Loader)
            if root is not None and (count := _size(root, {})) > MOST_VALUES:
                amount = "without end" if count == float("inf") else f"to {count:,} values"
                raise SpecError(f"{origin or self.path}: its aliases expand {amount}; the limit is {MOST_VALUES:,}")
            return root and self._build(root, place, origin)
        except yaml.MarkedYAMLError as error:
            mark = error.problem_mark
            hint = "; indent with spaces, not tabs" if "'\\t'" in str(error.problem) else ""
            hint += "; put a Windows path in single quotes" if "double-quoted" in str(error.context) else ""
            if isinstance(text, bytes) and "\N{NO-BREAK SPACE}".encode() in text:
                hint += "; the file has no-break spaces, which YAML does not take for spaces"
            where = origin or f"{self.path}, line {mark.line + 1 if mark else 1}"
            raise SpecError(f"{where}: not valid YAML: {error.problem}{hint}") from None
        except yaml.YAMLError as error:
            raise SpecError(
                f"{origin or self.path}: not text in UTF-8; save it as that ({str(error).splitlines()[0]})"
            ) from None
        except RecursionError:
            raise SpecError(f"{origin or self.path}: it is nested too deeply") from None

    def _build(self, node: yaml.Node, place: Place, origin: str | None) -> Any:
        if isinstance(node, yaml.ScalarNode):
            try:
                return _scalar(node)
            except ValueError as error:
                raise self.error(place, str(error)) from None
        if isinstance(node, yaml.SequenceNode):
            return [self._build(item, (*place, row), origin) for row, item in enumerate(node.value)]
        merged: dict[str, Any] = {}
        own: dict[str, Any] = {}
        for key, item in node.value:
            if key.tag == _MERGE:
                for part in reversed(item.value if isinstance(item, yaml.SequenceNode) else [item]):
                    if not isinstance(part, yaml.MappingNode):
                        raise self.error(place, "<< merges a mapping")
                    merged |= self._build(part, place, origin)
                continue
            if not isinstance(key, yaml.ScalarNode):
                raise self.error(place, "a key must be a name")
            self._origins[(*place, key.value)] = origin or f"{self.path}, line {key.start_mark.line + 1}"
            if key.value in own:
                raise self.error((*place, key.value), "this key is given twice")
            own[key.value] = self._build(item, (*place, key.value), origin)
        return merged | own

    def _override(self, override: str) -> None:
        key, equals, text = override.partition("=")
        place, origin = tuple(key.strip().split(".")), f"--set {override}"
        if not equals or not all(place):
            raise SpecError(f"{origin}: write KEY=VALUE, such as broker.fee=0.001")
        parent = self.values
        for depth, name in enumerate(place[:-1], 1):
            if parent.get(name) is None:
                parent[name], self._origins[place[:depth]] = {}, origin
            parent = parent[name]
            if not isinstance(parent, dict):
                raise SpecError(f"{origin}: {'.'.join(place[:depth])} has no keys")
        self._origins[place] = origin
        # YAML reserves these signs, with which a date format or a glob may begin.
        parent[place[-1]] = text if text.startswith(("%", "*", "@")) else self._parse(text, place, origin)


def _size(node: yaml.Node, known: dict[int, float]) -> float:
    """How many values a node expands to, found without expanding it."""
    if id(node) not in known:
        known[id(node)] = float("inf")  # if it contains itself
        children = [] if isinstance(node, yaml.ScalarNode) else node.value
        known[id(node)] = 1 + sum(_size(child[1] if isinstance(child, tuple) else child, known) for child in children)
    return known[id(node)]
