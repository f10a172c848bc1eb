import io
import json
import re

import pytest
from rich.cells import cell_len
from rich.console import Console

from tapewalk.reports import as_html, as_json, as_text, comparison, write_report


def words(text):
    return " ".join(text.split())


def cells(text, label):
    return [cell for line in text.splitlines() if line.startswith(f"{label}  ") for cell in line[len(label) :].split()]


def test_the_table_has_a_column_per_strategy_then_correlations_and_assumptions(pair):
    text = as_text(pair)
    assert cells(text, "Sharpe") == [f"{result.stats['sharpe']:.2f}" for result in pair.values()]
    assert cells(text, "fast") == ["1.00", f"{pair['fast'].returns.corr(pair['slow'].returns):.2f}"]
    for phrase in (
        "returns on equity",
        "8,760 candles a year",
        "fills at the next open",
        "fee 0.1%",
        "0 rejected orders",
    ):
        assert phrase in words(text)


@pytest.mark.parametrize("name", ["s{}", "a strategy with a very long name indeed, number {}" * 2, "戦略その{}" * 4])
@pytest.mark.parametrize("count", [1, 3, 8, 14])
def test_no_number_is_cut_at_80_columns(pair, name, count):
    text = as_text({name.replace("{}", str(number)): pair["fast"] for number in range(count)})
    assert max(map(cell_len, text.splitlines())) <= 80
    assert "…" not in text
    assert cells(text, "Total return") == [f"{pair['fast'].stats['total_return']:.2%}"] * count


def test_names_stay_text(pair):
    results = {"[red]x[/red] :smile:": pair["fast"], "\x1b[2J<b>": pair["slow"]}
    screen = io.StringIO()
    Console(file=screen, width=120).print(comparison(results))
    assert "[red]x[/red] :smile:" in screen.getvalue()
    assert "\x1b" not in screen.getvalue()
    assert "2J&lt;b&gt;" in as_html(results) and "2J<b>" not in as_html(results)


def test_what_differs_between_runs_is_said_for_each(trend, pair):
    text = words(as_text({"dear": pair["fast"], "free": trend(fee=0)}))
    assert re.search(r"dear: fee 0\.1%.* free: fee 0%", text)


def test_undefined_figures_are_dashes_and_nulls(awkward):
    text = as_text(awkward)
    assert not re.search(r"\b(nan|inf|None)\b", text + as_html(awkward))
    assert cells(text, "Sharpe")[:3] == ["-"] * 3
    assert "ruin: Ruined. Equity ran out on 2024-01-04" in text
    stored = json.loads(json.dumps(as_json(awkward), allow_nan=False))
    assert stored["strategies"]["flat"]["sharpe"] is None
    assert stored["strategies"]["ruin"]["total_return"] == pytest.approx(-1.6)
    assert stored["assumptions"]["ruin"]["ruined_at"] == "2024-01-04T00:00:00+00:00"


def test_runs_of_different_spans_correlate_over_what_they_share(trend, pair):
    results = {"whole": pair["fast"], "late": trend(10, start="2024-02-01")}
    expected = results["whole"].returns.corr(results["late"].returns)
    assert as_json(results)["correlations"]["whole"]["late"] == pytest.approx(expected)


def test_a_run_s_notes_are_wherever_it_is_shown(follow, tmp_path):
    prices = [100.0 + day % 3 for day in range(60)]
    clean, broken = follow([1], prices), follow([1], [*prices[:30], 1.0, *prices[31:]])
    (note,) = broken.notes
    start = note.partition(";")[0]
    assert words(as_text({"a": broken, "b": broken})).count(start) == 1
    assert f"b: {start}" in words(as_text({"a": clean, "b": broken}))
    assert start in as_html({"b": broken})
    for results in ({"b": broken}, {"a": clean, "b": broken}):
        assert write_report(tmp_path / "page.html", results).read_text("utf-8").count(start) == 1
