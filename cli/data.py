"""`tapewalk inspect` and `tapewalk download`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

if TYPE_CHECKING:
    import pandas as pd

_LISTED = 10
_COLUMNS_HELP = "Every column in order (time,open,close,high,low,volume), or some by name (close=Kurs,time=Tag)."


def inspect(
    file: Annotated[str, typer.Argument(help="A file of candles, trades or quotes, or a quoted glob.")],
    interval: Annotated[str | None, typer.Option(help="Make candles of this length, such as 15m.")] = None,
    timezone: Annotated[str | None, typer.Option(help="The zone of times that name none; otherwise UTC.")] = None,
    columns: Annotated[str | None, typer.Option(help=_COLUMNS_HELP)] = None,
    date_format: Annotated[str | None, typer.Option(help="How times are written, such as %d/%m/%Y.")] = None,
    adjust: Annotated[bool, typer.Option(help="Adjust prices for dividends and splits.")] = True,
    decimal: Annotated[str | None, typer.Option(help="The decimal mark, a point or a comma.")] = None,
    encoding: Annotated[str, typer.Option(help="The encoding of a text file.")] = "utf-8",
    sheet: Annotated[str | None, typer.Option(help="The sheet of a workbook.")] = None,
    stamped: Annotated[str | None, typer.Option(help="close, if the times are those at which candles close.")] = None,
    calendar: Annotated[str | None, typer.Option(help="The exchange whose sessions --interval follows.")] = None,
    everything: Annotated[bool, typer.Option("--all", help=f"List all findings, not the {_LISTED} worst.")] = False,
) -> None:
    """Show how a file is read: its span, interval, gaps and suspect prices."""
    from tapewalk.data.readers.portfolios import read_either
    from tapewalk.data.readers.raw_table import ReadOptions
    from tapewalk.data.readers.read import checked

    reading = (timezone, _columns(columns), date_format, decimal, encoding, sheet, adjust, stamped, calendar)
    candles, findings = read_either(file, interval, checked(ReadOptions(*reading)), may_be_assets=True)
    listed = None if everything else _LISTED
    sections = {"file": [file]} | {name: [note] for name, note in findings.notes.items()}
    sections |= _overview(candles, findings.notes.get("zone"))
    sections |= {"gaps": _gaps(candles, listed), "suspect prices": _suspects(candles, listed)}
    for name, lines in sections.items():
        for label, line in zip([name.capitalize(), *[""] * len(lines)], lines, strict=False):
            typer.echo(f"{label:<16}{''.join(char if char.isprintable() else ascii(char)[1:-1] for char in line)}")


def download(
    exchange: Annotated[str, typer.Argument(help="A ccxt id, such as coinbaseexchange or binance.")],
    symbol: Annotated[str, typer.Argument(help="A market, such as BTC/USD.")],
    interval: Annotated[str, typer.Argument(help="The candles' length, such as 15m or 1d.")],
    start: Annotated[str, typer.Option("--from", help="The first date or time, in UTC.")],
    end: Annotated[str | None, typer.Option("--to", help="The last date, or the time to stop at; else now.")] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv, .csv.gz or .parquet file to write or extend.")] = None,
) -> None:
    """Download an exchange's candles to a file. Run it again to resume or to extend the file."""
    from tapewalk.data import data_notice, download_to, parse_interval
    from tapewalk.data.intervals import format_interval

    name = "_".join([exchange.lower(), symbol.upper(), format_interval(parse_interval(interval))])
    path = out or Path(re.sub(r"\W+", "-", name) + ".csv")
    candles = download_to(path, exchange, symbol, interval, start, end)
    typer.echo(f"{path}: {len(candles):,} candles, {_span(candles)}")
    if notice := data_notice(candles):
        typer.echo(notice, err=True)


def _columns(text: str | None) -> dict[str, str] | list[str] | None:
    if text is None:
        return None
    parts = [part.strip() for part in text.strip("[]{} ").split(",")]
    pairs = [re.split(r"\s*[=:]\s*", part, maxsplit=1) for part in parts]
    return {pair[0]: pair[1] for pair in pairs} if all(len(pair) == 2 for pair in pairs) else parts


def _span(candles: "pd.DataFrame") -> str:
    from tapewalk.data.quality import brief

    return f"{brief(candles.index[0])} to {brief(candles.index[-1])}"


def _overview(candles: "pd.DataFrame", zone_note: str | None) -> dict[str, list[str]]:
    from tapewalk.data import FIELDS, interval_of
    from tapewalk.data.intervals import format_interval

    def values(row: int) -> list[str]:
        own, prefix = candles.iloc[row], ""
        if candles.columns.nlevels > 1:
            asset = own["close"].first_valid_index()
            own, prefix = own.xs(asset, level=1), f"{asset}: "
        return [prefix + ", ".join(f"{name} {own[name]:.10g}" for name in FIELDS).replace("nan", "none")]

    assets = [prefix.strip() for prefix, _ in _assets(candles, _LISTED)] if candles.columns.nlevels > 1 else []
    count = len(candles["close"].columns) if assets else 1
    return {
        "assets": [f"{count:,}: {', '.join(assets)}" + (", ..." if count > len(assets) else "")] if assets else [],
        "zone": [f"{candles.index[0].tz}" + (f" ({zone_note})" if zone_note else "")],
        "other columns": [", ".join(map(str, candles.columns.unique(0)[len(FIELDS) :])) or "none"],
        "candles": [f"{len(candles):,}"],
        "interval": [format_interval(interval_of(candles.index)) if len(candles) > 1 else "unknown"],
        "span": [_span(candles)],
        "first": values(0),
        "last": values(-1),
    }


def _assets(candles: "pd.DataFrame", most: int | None = None) -> Iterator[tuple[str, "pd.DataFrame"]]:
    """Each asset's candles, with what begins a line about it."""
    import pandas as pd

    from tapewalk.data import FIELDS

    if candles.columns.nlevels == 1:
        yield "", candles
        return
    tables = {name: candles[name] for name in FIELDS}
    for asset in candles.columns.unique(1)[:most]:
        if len(own := pd.DataFrame({name: table[asset] for name, table in tables.items()}).dropna(subset="close")):
            yield f"{asset} ", own


def _gaps(candles: "pd.DataFrame", listed: int | None) -> list[str]:
    from tapewalk.data import find_gaps
    from tapewalk.data.quality import brief

    gaps = [(prefix, gap) for prefix, own in _assets(candles) for gap in find_gaps(own).to_dict("records")]
    if not gaps:
        return ["none"]
    large, missing = (sum(gap[name] for _, gap in gaps) for name in ("is_large", "missing"))
    longest = sorted(gaps, key=lambda found: -found[1]["missing"])[:listed]
    lines = [
        f"{name}{brief(gap['after'])} to {brief(gap['before'])}: {gap['missing']:,} missing" for name, gap in longest
    ]
    return [
        f"{len(gaps):,}, of which {large:,} large; {missing:,} candles missing",
        *lines,
        *_more(len(gaps) - len(lines)),
    ]


def _suspects(candles: "pd.DataFrame", listed: int | None) -> list[str]:
    from tapewalk.data import find_suspects
    from tapewalk.data.quality import brief, severity

    suspects: list[Any] = [
        (prefix, *row) for prefix, own in _assets(candles) for row in find_suspects(own).to_numpy().tolist()
    ]
    lines = [
        f"{prefix}{brief(time)}: {field} {price:.10g}, after a close of {last:.10g}"
        for prefix, time, field, price, last in sorted(suspects, key=lambda row: -severity(row[3], row[4]))[:listed]
    ]
    return [f"{len(suspects) or 'none'}", *lines, *_more(len(suspects) - len(lines))]


def _more(count: int) -> list[str]:
    return [f"and {count:,} more (--all lists them)"] if count else []
