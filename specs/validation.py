"""Checking part of a document against a type, with one message that names the line and the mend."""

import contextlib
import json
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, PydanticUserError, TypeAdapter, ValidationError

from tapewalk.common.validation import suggest
from tapewalk.specs.yaml_document import Document, Place

T = TypeVar("T")
_UNKNOWN_KEY = ("extra_forbidden", "unexpected_keyword_argument")
_WORDS = {"a valid integer": "a whole number", "a valid string": "text", "a valid array": "a list", "a valid": "a"}
_WORDS |= {"an object": "a mapping", "a boolean": "true or false"}


class SpecSection(BaseModel):
    """A part of a spec. Unknown keys are refused."""

    model_config = ConfigDict(extra="forbid", frozen=True)


def validated(kind: type[T], value: Any, document: Document, place: Place) -> T:
    """Strictly, as JSON is: a list may be a tuple and text a path, but text is never a number."""
    adapter = TypeAdapter(kind)
    try:
        return adapter.validate_json(json.dumps(value), strict=True)
    except ValidationError as error:
        # Each branch of a union reports; the one that got furthest into the value is the one that was meant.
        problems = [(_keys_in(value, each["loc"]), each) for each in error.errors()]
        keys, problem = max(problems, key=lambda pair: (len(pair[0]), pair[1]["type"] in _UNKNOWN_KEY))
        if problem["type"] in _UNKNOWN_KEY:
            message = f"unknown key; {suggest(keys[-1], _names_at(adapter, keys[:-1]))}"
        elif problem["type"] == "missing":
            message = f"the key {problem['loc'][-1]!r} is missing"
        elif problem["type"] == "value_error":
            message = problem["msg"].removeprefix("Value error, ")
        else:
            message = _wrong_value([each for found, each in problems if found == keys])
        raise document.error((*place, *keys), message) from None


def _wrong_value(problems: list[Any]) -> str:
    given = problems[0]["input"]
    wanted = " or ".join(dict.fromkeys(each["msg"].removeprefix("Input should be ") for each in problems))
    for theirs, ours in _WORDS.items():
        wanted = wanted.replace(theirs, ours)
    message = f"expected {wanted}"
    message += f", not {given!r:.60}" if given is not None else ", but it is empty"
    choices = problems[0].get("ctx", {}).get("expected", "").replace(" or ", ", ").replace("'", "").split(", ")
    if problems[0]["type"] == "literal_error" and "did you" in (hint := suggest(given, choices)):
        return f"{message}; {hint}"
    if isinstance(given, str) and given.strip("%$ ").replace(",", "").replace(".", "").isdigit():
        message = message.replace(" or a mapping", "")
        return f"{message}; write a plain number, without quotes (0.001 for 0.1%, 100000 for 100,000)"
    return message


def _keys_in(value: Any, location: tuple[Any, ...]) -> Place:
    """The part of pydantic's location that is in the document: it also names the branches of unions."""
    keys = []
    for key in location:
        if (isinstance(value, dict) and key in value) or (isinstance(value, list) and key in range(len(value))):
            keys.append(key)
            value = value[key]
    return tuple(keys)


def _names_at(adapter: TypeAdapter[Any], keys: Place) -> list[str]:
    root: dict[str, Any] = {}
    with contextlib.suppress(PydanticUserError):
        root = adapter.json_schema()

    def branches(schema: Any) -> list[dict[str, Any]]:
        if not isinstance(schema, dict):
            return []
        if "$ref" in schema:
            return branches(root["$defs"][schema["$ref"].rpartition("/")[2]])
        return [schema, *(found for each in schema.get("anyOf", ()) for found in branches(each))]

    schemas = branches(root)
    for key in keys:
        inner = [
            each.get("properties", {}).get(key) or each.get("additionalProperties") or each.get("items")
            for each in schemas
        ]
        schemas = [found for each in inner for found in branches(each)]
    return [name for each in schemas for name in each.get("properties", ())]
