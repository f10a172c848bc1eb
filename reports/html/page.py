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
from tapewalk.reports.figure_rows import figure_rows
from tapewalk.reports.formatting import plain
from tapewalk.reports.html import charts, header, holdings, tables
from tapewalk.reports.html.encoding import Store
from tapewalk.reports.html.equity_chart import equity_chart
from tapewalk.reports.html.price_chart import MOST_CANDLES, TEXT_BYTES, PriceCharts
from tapewalk.reports.html.templates import templates
from tapewalk.reports.notes import notes_of, shared_and_own
from tapewalk.reports.section import Section
from tapewalk.reports.summary import NamedResult, Results

_PAGE_BYTES = 10_000_000
# Plotly takes half of that. These allowances are shared among the page's strategies.
_CHART_BYTES = 2_600_000  # for candles and holdings
_HOLDINGS_BYTES = 800_000
_SMALLEST_CHART = 2500
_TRADE_ROWS = 900
_UNLIMITED = 10**12
_SCRIPTS = ("price_chart.js", "price_traces.js", "equity_chart.js", "holdings.js", "page.js")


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

    runs, sections = summary.runs_of(results), list(sections)
    if not runs and not sections:
        raise SettingError("a report needs at least one result or section")
    here, (shared_notes, own_notes) = Path(__file__).parent, notes_of(runs)
    title = title or (runs[0].name if len(runs) == 1 else "Strategy comparison" if runs else sections[0].title)
    fixed = {
        "title": plain(title),
        "notes": dict.fromkeys([*map(plain, [notes] if isinstance(notes, str) else notes), *shared_notes]),
        "own_notes": own_notes,
        "version": __version__,
        "format_version": summary.FORMAT_VERSION,
        "style": (here / "page.css").read_text(encoding="utf-8"),
        "scripts": [get_plotlyjs(), *((here / name).read_text(encoding="utf-8") for name in _SCRIPTS)],
    }
    # The tables of dozens of strategies leave less than the usual allowances.
    for share in (1, 0.6, 0.15):
        text = templates().get_template("page.html").render(fixed | _Page(runs, share).values(sections))
        page = text.encode(errors="replace")
        if len(page) < _PAGE_BYTES or len(runs) < 2:
            break
    return page


def _charted_assets(run: NamedResult, budget: int, listed: set[str]) -> list[str]:
    """The asset, or a portfolio's traded ones, the most traded first. Those `listed` always get a chart."""
    record = run.record
    if not (record.is_portfolio and record.fill_count):
        return list(record.assets[:1])
    traded = record.fills.groupby("asset", observed=True)["value"].sum()
    ranked = list(traded.sort_values(ascending=False, kind="stable").index)
    kept = {ranked[0], *(asset for asset in ranked if plain(asset) in listed)}
    others = [asset for asset in ranked if asset not in kept]
    kept.update(others[: max(budget // _SMALLEST_CHART - len(kept), 0)])
    return [asset for asset in ranked if asset in kept]


def _fit_whole(runs: list[NamedResult]) -> bool:
    """Whether no candle chart needs thinning. It takes a trial, since runs on the same candles store them once."""
    trial, text = Store(), 0
    for run in runs:
        if len(run.record.times) > MOST_CANDLES:
            return False
        price_charts = PriceCharts(trial, run.record, _UNLIMITED)
        for asset in _charted_assets(run, _UNLIMITED, set()):
            price_charts.data(asset, _UNLIMITED)
            text += TEXT_BYTES
            if trial.size + text > _CHART_BYTES - _HOLDINGS_BYTES * run.record.is_portfolio:
                return False
    return True


class _Page:
    """Collects the charts' data while the template's values are put together. A chart is known by its place."""

    def __init__(self, runs: list[NamedResult], share: float) -> None:
        """`share` is how much of the allowances it may use."""
        self.runs, self.store = runs, Store()
        self.charts: list[Any] = []
        each = share / max(len(runs), 1)
        self.chart_bytes = _UNLIMITED if share == 1 and _fit_whole(runs) else int(_CHART_BYTES * each)
        self.holdings_bytes = int(_HOLDINGS_BYTES * each)
        self.rows, self.points = min(max(int(_TRADE_ROWS * each), 3), 500), max(int(2000 * each), 60)

    def values(self, sections: list[Section]) -> dict[str, Any]:
        return {
            "sections": [self.section(section) for section in sections],
            "overview": self.overview(self.runs) if self.runs else None,
            "strategies": [self.strategy(run, place) for place, run in enumerate(self.runs)],
            "data": self.store.dumps(self.charts),
        }

    def add(self, chart: Mapping[str, Any] | None) -> dict[str, int] | None:
        if chart is None:
            return None
        self.charts.append(chart)
        return {"place": len(self.charts) - 1, "height": int(chart.get("layout", {}).get("height") or 400)}

    def overview(self, runs: list[NamedResult]) -> dict[str, Any]:
        facts = [summary.assumption_texts(run) for run in runs]
        labels = dict.fromkeys(label for own in facts for label in own)
        rolling = charts.rolling_sharpe(self.store, runs)
        subtitle, own_facts = shared_and_own([header.facts(run) for run in runs])
        return {
            "subtitle": subtitle,
            "own_facts": own_facts,
            "equity": self.add(equity_chart(self.store, runs)),
            "groups": figure_rows(runs, brief=False),
            "rolling": rolling
            and {"chart": self.add(rolling[0]), "window": rolling[1], "label": charts.basis_label("sharpe", runs)},
            "correlation": tables.correlation(runs) if len(runs) > 1 else None,
            "assumptions": {label: [own.get(label, (formatting.DASH,))[0] for own in facts] for label in labels},
            "one_trial": summary.ONE_TRIAL,
            # A strategy that only holds is there for comparison, and its tab has little to show.
            "opened": next((place for place, run in enumerate(runs) if run.stats["trades"]), 0),
        }

    def strategy(self, run: NamedResult, place: int) -> dict[str, Any]:
        record, before = run.record, self.store.size
        trades, by_tag = tables.trades(run, self.rows), summary.tag_table(run)
        portfolio = self.portfolio(run, place) if record.is_portfolio else None
        budget = self.chart_bytes - (self.store.size - before)
        order_rows = max(self.rows // 5, 1)
        curves = charts.learning_curves(self.store, run, place, self.points)
        return {
            "name": run.name,
            "colour": charts.colour(place),
            "verdict": summary.verdict(run),
            "figures": header.card_figures(run, len(self.runs) == 1),
            "basis": " per unit" if record.basis == "per_unit" else "",
            "is_portfolio": record.is_portfolio,
            **self.price_charts(run, budget, {link["asset"] for link in trades.links or ()}),
            "portfolio": portfolio,
            "monthly": tables.monthly(run),
            "drawdowns": tables.drawdowns(run),
            "histogram": self.add(charts.trade_histogram(record.trades)),
            "trades": trades,
            "tags": None if by_tag is None else tables.of_frame(by_tag, self.rows),
            "orders": tables.orders(run, order_rows),
            "next_orders": tables.next_orders(run, order_rows),
            "cuts": tables.cuts(run, order_rows),
            "rejections": tables.rejections(run) if record.rejection_count else None,
            "curves": [(title, hint, self.add(chart)) for title, hint, chart in curves],
        }

    def portfolio(self, run: NamedResult, place: int) -> dict[str, Any] | None:
        if not run.record.fill_count:
            return None
        weights, weights_caption = holdings.weights_chart(self.store, run.record, self.points)
        snapshots, snapshots_caption = holdings.snapshots(self.store, run.record, self.holdings_bytes)
        return {
            "weights": self.add(weights),
            "weights_caption": weights_caption,
            "snapshots": self.add(snapshots),
            "snapshots_caption": snapshots_caption,
            "leverage": self.add(charts.leverage(self.store, run, place, self.points)),
            "assets": tables.assets(run, self.rows),
        }

    def price_charts(self, run: NamedResult, budget: int, listed: set[str]) -> dict[str, Any]:
        """Each asset gets an equal share of what is left, so the most traded come last and have what others spare."""
        assets, end, places = _charted_assets(run, budget, listed), self.store.size + budget, {}
        price_charts = PriceCharts(self.store, run.record, budget)
        for done, asset in enumerate(reversed(assets)):
            share = (end - self.store.size - done * TEXT_BYTES) // (len(assets) - done)
            self.charts.append(price_charts.data(asset, share))
            places[asset] = len(self.charts) - 1
        traded = run.record.fills["asset"].nunique() if run.record.is_portfolio else 1
        return {
            "price_charts": [(places[asset], plain(asset), asset == assets[0]) for asset in sorted(assets)],
            "uncharted": f"The page has room to chart {len(assets):,} of the {traded:,} assets traded."
            * (len(assets) < traded),
        }

    def section(self, section: Section) -> dict[str, Any]:
        return {
            "title": plain(section.title),
            "paragraphs": [text for text in re.split(r"\n\s*\n", section.text) if text.strip()],
            "charts": [self.add(self.store.pack(figure)) for figure in section.figures],
            "table": None if section.table is None else tables.of_frame(section.table),
        }
