"""The page's tables, as text that the template only has to lay out."""

import calendar
import functools
import math
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from tapewalk.reports import formatting
from tapewalk.reports.formatting import plain
from tapewalk.reports.summary import NamedResult, correlations

_MOST_ROWS = 1000
_LONGEST_PHRASE = 32  # a longer cell may wrap
_GAIN, _LOSS, _ALIKE, _OPPOSED = "21,149,107", "217,67,63", "37,99,235", "234,115,23"


class Cell(NamedTuple):
    text: str
    order: float | None = None  # what it sorts by, if not its text
    tone: str = ""  # its CSS class
    shade: str = ""  # "red,green,blue,opacity"


class HtmlTable(NamedTuple):
    headers: list[str]
    rows: list[list[Cell]]
    caption: str = ""
    words: tuple[int, ...] = (0,)  # the columns that hold text, and so align left
    links: list[dict[str, Any]] | None = None  # each row's `asset`, and for a trade the candles `from` and `to`


def _texts(values: Iterable[Any], write: Callable[[Any], str] = plain) -> list[Cell]:
    cell = functools.cache(lambda value: Cell(write(value)))  # most columns repeat a few texts
    return list(map(cell, values.to_numpy(object) if isinstance(values, pd.Series) else values))


def _numbers(values: Iterable[float], write: Callable[[float], str], *, signed: bool = False) -> list[Cell]:
    def tone(value: float) -> str:
        return "gain" if signed and value > 0 else "loss" if signed and value < 0 else ""

    @functools.cache
    def cell(value: float) -> Cell:
        return Cell(write(value), float(f"{value:.9g}") if math.isfinite(value) else None, tone(value))

    return [cell(value if value == value else math.nan) for value in values]


def _table(columns: dict[str, list[Cell]], words: Iterable[str], caption: str = "", links: Any = None) -> HtmlTable:
    places = tuple(place for place, name in enumerate(columns) if name in words)
    return HtmlTable(list(columns), [list(row) for row in zip(*columns.values(), strict=True)], caption, places, links)


def _shaded(text: str, strength: float, positive: str, negative: str) -> Cell:
    if math.isnan(strength):
        return Cell(text)
    return Cell(text, shade=f"{positive if strength > 0 else negative},{min(abs(strength), 1) * 0.55:.2f}")


def monthly(run: NamedResult) -> HtmlTable:
    months, years = run.stats.monthly_returns, run.stats.yearly_returns
    scale = max(float(months.abs().quantile(0.95)), 1e-6)
    by_month = {(period.year, period.month): value for period, value in zip(months.index, months, strict=True)}
    rows = []
    for period, total in zip(years.index, years, strict=True):
        values = [by_month.get((period.year, month)) for month in range(1, 13)]
        cells = [Cell("") if v is None else _shaded(formatting.percent(v, 1), v / scale, _GAIN, _LOSS) for v in values]
        rows.append(
            [Cell(str(period.year)), *cells, *_numbers([total], lambda v: formatting.percent(v, 1), signed=True)]
        )
    return HtmlTable(["", *calendar.month_abbr[1:], "Year"], rows)


def drawdowns(run: NamedResult) -> HtmlTable:
    worst, write = run.stats.worst_drawdowns(), formatting.time_writer(run.record.times)
    columns = {
        "Depth": _numbers(worst["depth"], formatting.percent, signed=True),
        "Peak": _texts(worst["peak"], write),
        "Trough": _texts(worst["trough"], write),
        "Recovered": _texts(worst["recovery"], lambda time: "not yet" if pd.isna(time) else write(time)),
        "Length": _numbers(worst["days"], formatting.duration),
    }
    return _table(columns, ["Depth"])


def trades(run: NamedResult, limit: int) -> HtmlTable:
    record, caption = run.record, ""
    rows = np.arange(len(record.trades))
    if len(rows) > limit:
        ends, pnl = max(limit // 10, 1), record.trades["pnl"].to_numpy()
        ranked = np.argpartition(pnl, [ends, len(rows) - ends - 1])
        rows = np.unique(np.concatenate([ranked[:ends], ranked[-ends:], rows[2 * ends - limit :]]))
        caption = f"Of {len(pnl):,} trades, the {ends} best, the {ends} worst and the latest {limit - 2 * ends}."
    shown, moves = record.trades.iloc[rows], run.stats.excursions.iloc[rows]
    times = [record.times[:100], shown["entry_time"], shown["exit_time"].dropna()]  # fills may fall inside candles
    write = formatting.time_writer(pd.DatetimeIndex(pd.concat(map(pd.Series, times))))
    is_open = shown["is_open"].to_numpy(bool)
    columns = {
        "No.": _numbers(rows + 1, formatting.count),
        "Asset": _texts(shown["asset"]),
        "Side": _texts("long" if units > 0 else "short" for units in shown["units"]),
        "Entry": _texts(shown["entry_time"], write),
        "Exit": _texts(shown["exit_time"], write),
        "Units": _numbers(shown["units"].abs(), formatting.exact),
        "Entry price": _numbers(shown["entry_price"], formatting.exact),
        "Exit price": _numbers(shown["exit_price"], formatting.exact),
        "Profit": _numbers(shown["pnl"], formatting.money, signed=True),
        "Return": _numbers(shown["return"], formatting.percent, signed=True),
        "Worst": _numbers(np.fmin(moves["worst"], shown["return"]), formatting.percent),
        "Best": _numbers(np.fmax(moves["best"], shown["return"]), formatting.percent),
        "Ended by": _texts(
            "still open" if held else formatting.reason(reason, tag)
            for held, reason, tag in zip(is_open, shown["exit_reason"], shown["exit_tag"], strict=True)
        ),
    }
    if not record.is_portfolio:
        del columns["Asset"]
    if (shown["tag"] != "").any():
        columns["Tag"] = _texts(shown["tag"], formatting.short)
    if doubtful := int(record.trades["ambiguous"].sum()):
        columns["Ambiguous"] = [Cell("yes", tone="doubt") if met else Cell("no") for met in shown["ambiguous"]]
        caption += f" {formatting.counted(doubtful, 'trade')} met an ambiguous candle, where the worst is assumed."
    spans = zip(shown["asset"], shown["entry_index"], shown["exit_index"], strict=True)
    links = [{"asset": plain(asset), "from": first, "to": last} for asset, first, last in spans]
    caption += " Worst and Best are the furthest price moves from the first fill, or the Return where that is further."
    return _table(columns, ["No.", "Asset", "Side", "Entry", "Exit", "Ended by", "Tag", "Ambiguous"], caption, links)


def assets(run: NamedResult, limit: int) -> HtmlTable:
    """What each asset of a portfolio contributed, the best first."""
    record = run.record
    totals = record.trades.groupby("asset", observed=True).agg(
        trades=("pnl", "size"), pnl=("pnl", "sum"), costs=("costs", "sum")
    )
    totals["value"] = record.fills.groupby("asset", observed=True)["value"].sum()
    totals = totals.sort_values("pnl", ascending=False)
    caption = f"{len(totals):,} of {formatting.counted(len(record.assets), 'asset')} traded. Open trades count."
    if len(totals) > limit:
        totals = pd.concat([totals.head(limit // 2), totals.tail(limit // 2)])
        caption += f" The {limit // 2} best and the {limit // 2} worst are shown."
    columns = {
        "Asset": _texts(totals.index),
        "Profit": _numbers(totals["pnl"], formatting.money, signed=True),
        "Trades": _numbers(totals["trades"], formatting.count),
        "Value traded": _numbers(totals["value"], formatting.money),
        "Costs": _numbers(totals["costs"], formatting.money),
    }
    return _table(columns, ["Asset"], caption, [{"asset": plain(asset)} for asset in totals.index])


def rejections(run: NamedResult) -> HtmlTable:
    times = run.record.rejections.groupby("reason", observed=True)["time"].agg(["size", "min", "max"])
    write = formatting.time_writer(run.record.times)
    columns = {
        "Reason": _texts(times.index),
        "Orders": _numbers(times["size"], formatting.count),
        "First": _texts(times["min"], write),
        "Last": _texts(times["max"], write),
    }
    return _table(columns, ["Reason"])


def orders(run: NamedResult, limit: int) -> HtmlTable:
    """The latest orders and targets, with their fates."""
    record = run.record
    shown = record.orders.tail(limit)
    columns = {
        "Placed": _texts(shown["time"], formatting.time_writer(record.times)),
        "Asset": _texts(shown["asset"]),
        "Kind": _texts(str(kind).replace("_", " ") for kind in shown["kind"]),
        "Units": _numbers(shown["units"], formatting.exact),
        "Weight": _numbers(shown["weight"], formatting.percent),
        **_levels(shown),
        "Filled": _numbers(shown["filled"], formatting.exact),
        "Status": _texts(shown["status"]),
        "Reason": _texts(shown["reason"]),
        "Tag": _texts(shown["tag"], formatting.short),
    }
    counts = record.orders["status"].value_counts()
    caption = ", ".join(f"{count:,} {status}" for status, count in counts[counts > 0].items()) + "."
    if len(record.orders) > limit:
        caption += f" The latest {limit:,} are shown."
    return _order_table(run, columns, caption)


def next_orders(run: NamedResult, limit: int) -> HtmlTable:
    standing = run.record.next_orders
    shown = standing.head(limit)
    columns = {
        "Asset": _texts(shown["asset"]),
        "Units": _numbers(shown["units"], formatting.exact),
        **_levels(shown),
        "Tag": _texts(shown["tag"], formatting.short),
    }
    return _order_table(run, columns, f"The first {limit:,} of {len(standing):,}." * (len(standing) > limit))


def cuts(run: NamedResult, limit: int) -> HtmlTable:
    """The weights that lost most to the account's limits."""
    every = run.record.cuts
    shown = every.loc[(every["weight"] - every["cut_to"]).abs().nlargest(limit).index.sort_values()]
    columns = {
        "Time": _texts(shown["time"], formatting.time_writer(run.record.times)),
        "Asset": _texts(shown["asset"]),
        "Weight asked": _numbers(shown["weight"], formatting.percent),
        "Cut to": _numbers(shown["cut_to"], formatting.percent),
    }
    return _order_table(run, columns, f"The {limit:,} largest of {len(every):,} cuts." * (len(every) > limit))


def _levels(orders: pd.DataFrame) -> dict[str, list[Cell]]:
    return {name.title(): _numbers(orders[name], formatting.exact) for name in ("limit", "stop")}


def _order_table(run: NamedResult, columns: dict[str, list[Cell]], caption: str) -> HtmlTable:
    """Without the columns that say nothing."""
    kept = {
        name: cells
        for name, cells in columns.items()
        if any(cell.text not in ("", formatting.DASH) for cell in cells)
        and (name != "Asset" or run.record.is_portfolio)
    }
    return _table(kept, ["Placed", "Time", "Asset", "Kind", "Status", "Reason", "Tag"], caption)


def correlation(runs: list[NamedResult]) -> HtmlTable:
    rows = [
        [Cell(run.name), *(_shaded(formatting.number(value), value, _ALIKE, _OPPOSED) for value in row)]
        for run, row in zip(runs, correlations(runs), strict=True)
    ]
    return HtmlTable(["", *(run.name for run in runs)], rows)


def of_frame(frame: pd.DataFrame, limit: int = _MOST_ROWS) -> HtmlTable:
    """A caller's table. Its index is shown unless it is just unnamed row numbers."""
    caption = f"The first {limit:,} of {len(frame):,} rows." if len(frame) > limit else ""
    frame = frame.head(limit)
    index = frame.index
    levels = [] if index.name is None and index.dtype.kind in "iu" else range(index.nlevels)
    parts = [(index.names[level] or "", pd.Series(index.get_level_values(level))) for level in levels]
    parts += list(frame.items())
    headers = [plain(" ".join(map(str, name)) if isinstance(name, tuple) else name) for name, _ in parts]
    rows = [list(row) for row in zip(*(_column(name, values) for name, values in parts), strict=True)]
    words = tuple(place for place, (_, values) in enumerate(parts) if not _is_numeric(values))
    return HtmlTable(headers, rows, caption, words)


def _is_numeric(values: "pd.Series[Any]") -> bool:
    """Numbers, or numbers that the caller has already written out, such as "12.5%"."""
    return values.dtype.kind in "fiu" or bool(values.astype(str).str.fullmatch(r"[-+<>]?[\d,.]*(e[-+]\d+)?%?").all())


def _column(name: object, values: "pd.Series[Any]") -> list[Cell]:
    if values.dtype.kind in "fiu":
        numbers = values.to_numpy(np.float64, na_value=np.nan)
        if values.dtype.kind != "f":
            return _numbers(numbers, lambda value: f"{value:.0f}" if math.isfinite(value) else formatting.DASH)
        return _numbers(numbers, lambda value: formatting.money(value) if not abs(value) < 1000 else f"{value:z.4g}")
    if values.dtype.kind == "M":
        return _texts(values, formatting.time_writer(pd.DatetimeIndex(values.dropna())))
    texts = [formatting.DASH if pd.api.types.is_scalar(value) and pd.isna(value) else plain(value) for value in values]
    tones = {"yes": "good", "no": "bad"} if name == "Survives" else {}
    return [Cell(text, tone="sentence" if len(text) > _LONGEST_PHRASE else tones.get(text, "")) for text in texts]
