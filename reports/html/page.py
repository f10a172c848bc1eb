"""The report: one HTML file that needs no network."""

import os
import re
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from tapewalk.common.files import write_whole
from tapewalk.common.version import __version__
from tapewalk.errors import SettingError
from tapewalk.reports import formatting, summary
from tapewalk.reports.formatting import plain
from tapewalk.reports.html import charts, tables
from tapewalk.reports.html.encoding import Store
from tapewalk.reports.html.price_chart import MOST_CANDLES, tape
from tapewalk.reports.html.templates import templates
from tapewalk.reports.section import Section
from tapewalk.reports.summary import NamedResult, Results

# Plotly takes half of the 10 MB that a page may weigh. These are shared among the page's strategies.
_TAPE_BYTES = 2_200_000
_TRADE_ROWS = 900
_CHARTED_ASSETS = 8
_UNLIMITED = 10**12


def write_report(
    path: str | os.PathLike[str],
    results: Results,
    *,
    title: str | None = None,
    notes: Iterable[str] = (),
    sections: Iterable[Section] = (),
) -> Path:
    """Write the page for `results`, with `notes` at its top and `sections` after its statistics. Returns its path.

    An earlier file at `path` is replaced only once the new one is complete.
    """
    final = Path(path).expanduser()
    if final.is_dir():
        raise SettingError(f"{final} is a folder: name a file, such as {final / 'report.html'}")
    page = render(results, title, notes, sections)
    try:
        write_whole(final, page)
    except OSError as error:
        raise SettingError(f"cannot write {final}: {error.strerror or error}") from error
    return final


def render(results: Results, title: str | None, notes: Iterable[str], sections: Iterable[Section]) -> bytes:
    from plotly.offline import get_plotlyjs

    page, runs = _Page(), summary.runs_of(results)
    extra = [page.section(section) for section in sections]
    if not runs and not extra:
        raise SettingError("a report needs at least one result or section")
    whole = _fit_whole(runs)
    here = Path(__file__).parent
    template = templates().get_template("page.html")
    text = template.render(
        title=plain(
            title or (runs[0].name if len(runs) == 1 else "Strategy comparison" if runs else extra[0]["title"])
        ),
        notes=[plain(note) for note in ([notes] if isinstance(notes, str) else notes)],
        overview=page.overview(runs) if runs else None,
        strategies=[page.strategy(run, place, len(runs), whole) for place, run in enumerate(runs)],
        sections=extra,
        version=__version__,
        format_version=summary.FORMAT_VERSION,
        style=(here / "page.css").read_text(encoding="utf-8"),
        scripts=[
            get_plotlyjs(),
            *((here / name).read_text(encoding="utf-8") for name in ("price_chart.js", "page.js")),
        ],
        data=page.store.dumps(page.charts),
    )
    return text.encode(errors="replace")


def _charted_assets(run: NamedResult, among: int) -> list[str]:
    """The asset, or a portfolio's most traded."""
    if not run.record.is_portfolio:
        return list(run.record.assets)
    traded = run.record.fills.groupby("asset", observed=True)["value"].sum().to_dict()
    ranked = sorted(run.record.assets, key=lambda asset: -traded.get(asset, 0.0))
    return ranked[: min(_CHARTED_ASSETS, max(3 * _CHARTED_ASSETS // among, 1))]


def _fit_whole(runs: list[NamedResult]) -> bool:
    """Whether no candle chart needs thinning. It takes a trial, since runs on the same candles store them once."""
    trial = Store()
    for run in runs:
        for asset in _charted_assets(run, len(runs)):
            if len(run.record.times) > MOST_CANDLES:
                return False
            tape(trial, run.record, asset, _UNLIMITED)
            if trial.size > _TAPE_BYTES:
                return False
    return True


class _Page:
    """Collects the charts' data while the template's values are put together. A chart is known by its place."""

    def __init__(self) -> None:
        self.store = Store()
        self.charts: list[Any] = []

    def add(self, chart: Mapping[str, Any] | None) -> dict[str, int] | None:
        if chart is None:
            return None
        self.charts.append(chart)
        return {"place": len(self.charts) - 1, "height": int(chart.get("layout", {}).get("height") or 400)}

    def overview(self, runs: list[NamedResult]) -> dict[str, Any]:
        facts = [summary.assumption_texts(run) for run in runs]
        assumptions = {label: [own[label][0] for own in facts] for label in facts[0]}
        rolling = charts.rolling_sharpe(self.store, runs)
        shared = [label for label in ("Span", "Candles", "Return basis", "Fee") if len(set(assumptions[label])) == 1]
        subtitle = [facts[0][label][label != "Span"] for label in shared]
        if len({len(run.record.assets) for run in runs}) == 1 and runs[0].record.is_portfolio:
            subtitle.insert(1, formatting.counted(len(runs[0].record.assets), "asset"))
        return {
            "subtitle": subtitle,
            "performance": self.add(charts.performance(self.store, runs)),
            "groups": summary.figure_rows(runs, brief=False),
            "rolling": rolling and {"chart": self.add(rolling[0]), "window": rolling[1]},
            "correlation": tables.correlation(runs) if len(runs) > 1 else None,
            "assumptions": assumptions,
            "one_trial": summary.ONE_TRIAL,
        }

    def strategy(self, run: NamedResult, place: int, among: int, whole: bool) -> dict[str, Any]:
        record, stats = run.record, run.stats
        points, rows = max(2000 // among, 100), min(max(_TRADE_ROWS // among, 10), 500)
        return {
            "name": run.name,
            "colour": charts.colour(place),
            "verdict": summary.verdict(run),
            "figures": {
                "Total return": formatting.percent(stats["total_return"], 1),
                "Sharpe": formatting.number(stats["sharpe"]),
                "Max drawdown": formatting.percent(stats["max_drawdown"], 1),
            }
            | (
                {"CAGR": formatting.percent(stats["cagr"], 1), "Closed trades": f"{stats['trades']:,}"}
                if among == 1
                else {}
            ),
            "is_portfolio": record.is_portfolio,
            "tapes": self.tapes(run, among, whole),
            "leverage": self.add(charts.leverage(self.store, run, place, points)) if record.is_portfolio else None,
            "assets": tables.assets(run, rows) if record.is_portfolio and record.fill_count else None,
            "monthly": tables.monthly(run),
            "drawdowns": tables.drawdowns(run),
            "histogram": self.add(charts.trade_histogram(record.trades)),
            "trades": tables.trades(run, rows),
            "rejections": tables.rejections(run) if record.rejection_count else None,
            "curves": [
                (name, self.add(chart)) for name, chart in charts.learning_curves(self.store, run, place, points)
            ],
        }

    def tapes(self, run: NamedResult, among: int, whole: bool) -> list[dict[str, Any]]:
        assets, total = _charted_assets(run, among), len(run.record.assets)
        found = []
        for asset in assets:
            data, caption = tape(
                self.store, run.record, asset, _UNLIMITED if whole else _TAPE_BYTES // among // len(assets)
            )
            if len(assets) < total:
                caption = f"Charted: the {len(assets)} most traded of {total:,} assets. {caption}"
            self.charts.append(data)
            found.append({"place": len(self.charts) - 1, "asset": plain(asset), "caption": caption})
        return found

    def section(self, section: Section) -> dict[str, Any]:
        return {
            "title": plain(section.title),
            "paragraphs": [text for text in re.split(r"\n\s*\n", section.text) if text.strip()],
            "charts": [self.add(self.store.pack(figure)) for figure in section.figures],
            "table": None if section.table is None else tables.of_frame(section.table),
        }
