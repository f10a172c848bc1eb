"""Every operation that compiles, with the kinds that it takes. tests/engine/compiler holds each to CPython.

Most rules are written in the Python that the compiler knows, from the few operations in `primitives.py`.
"""

import importlib

from tapewalk.engine.compiler.rules import RULES as ALL_RULES

# The first rule that fits wins, so the general ones come last.
for _name in (
    "numbers",
    "math_functions",
    "text",
    "containers",
    "mappings",
    "keywords",
    "ta_lib",
    "own_indicators",
    "iteration",
    "sorting",
    "times",
    "arrays",
    "array_math",
    "series",
    "market",
    "objects",
    "comparisons",
):
    importlib.import_module(f"{__name__}.{_name}")

__all__ = ["ALL_RULES"]
