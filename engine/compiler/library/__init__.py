"""Every operation that compiles, with the kinds that it takes. tests/engine/compiler holds each to CPython.

Most rules are written in the Python that the compiler knows, from the few operations in `primitives.py`.
"""

import importlib

from tapewalk.engine.compiler.rules import RULES as ALL_RULES

# The first rule that fits wins, so the general ones come last.
_MODULES = """numbers math_functions text containers mappings keywords iteration sorting times numpy.arrays
    numpy.creation numpy.arithmetic numpy.statistics numpy.ta_lib numpy.indicators series market objects comparisons"""
for _name in _MODULES.split():
    importlib.import_module(f"{__name__}.{_name}")

__all__ = ["ALL_RULES"]
