"""The Python blocks of the README and the manual run, page by page, and their links lead somewhere."""

import re
import shutil
import textwrap

import pytest

from tapewalk.data import synthetic_candles
from tapewalk.specs.spec import Spec

from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text(encoding="utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "python")], ids=lambda page: page.name)
def test_the_code_of_a_page_runs(page, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    synthetic_candles(20_000).to_csv("btc.csv", index_label="time")
    namespace = {"__name__": "__main__"}
    for block in blocks(page, "python"):
        exec(compile(block, page.name, "exec"), namespace)
    assert len(namespace) > 2


def anchors(page):
    """As GitHub makes them of the headings."""
    headings = re.findall(r"^#+ (.*)", page.read_text(encoding="utf-8"), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_the_links_of_a_page_lead_somewhere(page):
    links = re.findall(r"\]\((?!https?:|#)([^)#]+)", page.read_text(encoding="utf-8"))
    assert [link for link in links if not (page.parent / link).exists()] == []
    sections = re.findall(r"\]\((?!https?:)([^)#]*)#([^)]+)", page.read_text(encoding="utf-8"))
    assert [link for link in sections if link[1] not in anchors(page.parent / (link[0] or page.name))] == []


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")], ids=lambda page: page.name)
def test_the_specs_of_a_page_are_valid(page, tmp_path):
    """A fragment gets the keys that every spec needs."""
    shutil.copy(ROOT / "examples/crossover.py", tmp_path)
    for written in blocks(page, "yaml"):
        is_strategy = written.startswith("rl:")
        block = f"strategies:\n{textwrap.indent(written, '  ')}" if is_strategy else written
        needed = {"data": "btc.csv", "strategies": "{hold: {use: buy_and_hold}}"}
        added = "".join(f"{key}: {value}\n" for key, value in needed.items() if f"\n{key}:" not in f"\n{block}")
        (tmp_path / "spec.yaml").write_text(block + added, encoding="utf-8")
        assert Spec(tmp_path / "spec.yaml").strategies
