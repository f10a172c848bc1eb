"""The shape of the source tree. import-linter holds its layers."""

import ast
import collections
import graphlib

from tapewalk.common.files import OWN_FOLDER, own_sources

SOURCES = {
    ".".join(("tapewalk", *path.relative_to(OWN_FOLDER).with_suffix("").parts)).removesuffix(".__init__"): path
    for path in own_sources()
}


def nodes(module, kind):
    return [node for node in ast.walk(ast.parse(SOURCES[module].read_bytes())) if isinstance(node, kind)]


def imported_by(module):
    named = [(node.module, alias.name) for node in nodes(module, ast.ImportFrom) for alias in node.names]
    found = {f"{parent}.{name}" if f"{parent}.{name}" in SOURCES else parent for parent, name in named}
    return (found | {alias.name for node in nodes(module, ast.Import) for alias in node.names}) & SOURCES.keys()


def test_no_files_import_each_other_in_a_circle():
    order = graphlib.TopologicalSorter({module: imported_by(module) for module in SOURCES}).static_order()
    assert len(list(order)) == len(SOURCES) > 100


def test_no_folder_has_more_than_twenty_source_files():
    counts = collections.Counter(path.parent.name for path in SOURCES.values())
    assert max(counts.values()) <= 20, counts


def test_no_class_name_has_two_meanings():
    homes = collections.defaultdict(set)
    for module in SOURCES:
        for node in nodes(module, ast.ClassDef):
            homes[node.name].add(module)
    assert {name: modules for name, modules in homes.items() if len(modules) > 1} == {}
