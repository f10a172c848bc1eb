"""Equity, fills and trades as CSV, in which users' names stay text for a spreadsheet."""

import re
from typing import Any

import pandas as pd

from tapewalk.common.frames import without_frequency
from tapewalk.reports.summary import NamedResult

_FORMULA = re.compile(r"\s*[=+\-@\uff1d\uff0b\uff0d\uff20]|[\t\r\n]")


def as_cell(text: str) -> str:
    """A spreadsheet runs a cell that starts like a formula, unless an apostrophe comes first."""
    return f"'{text}" if _FORMULA.match(text) else text


def sheets(runs: list[NamedResult]) -> dict[str, bytes]:
    """One file of each kind for all strategies, so that no name has to become part of a path."""
    if not runs:
        return {}
    zone = runs[0].record.times.tz
    curves = [without_frequency(run.record.equity.tz_convert(zone)) for run in runs]
    equity = pd.concat(curves, axis=1, ignore_index=True, sort=True)
    names = ["time (equity)" if run.name == "time" else run.name for run in runs]
    files = {"equity.csv": _csv(equity.reset_index().set_axis(["time", *names], axis=1))}
    for kind in ("fills", "trades"):
        tables = [_named(getattr(run.record, kind), run.name, zone) for run in runs]
        files[f"{kind}.csv"] = _csv(pd.concat([table for table in tables if len(table)] or tables[:1]))
    return files


def _named(table: pd.DataFrame, name: str, zone: Any) -> pd.DataFrame:
    times = {str(key): values.dt.tz_convert(zone) for key, values in table.items() if values.dtype.kind == "M"}
    named = table.assign(**times)
    named.insert(0, "strategy", name)
    return named


def _csv(table: pd.DataFrame) -> bytes:
    import pyarrow as pa
    import pyarrow.csv

    columns = [_arrow(values) for _, values in table.items()]
    sink = pa.BufferOutputStream()
    pyarrow.csv.write_csv(pa.table(columns, names=[as_cell(str(name)) for name in table.columns]), sink)
    return bytes(sink.getvalue())


def _arrow(values: "pd.Series[Any]") -> Any:
    import pyarrow as pa
    import pyarrow.compute as pc

    if values.dtype.kind == "M":
        # In UTC, since a column whose offset changes with the seasons does not read back as times.
        # Arrow is not told so: on Windows it has no zone database, and wants one even for UTC.
        times = values.dt.tz_convert(None)
        seconds = times.dt.as_unit("s")
        stamps = pa.array(seconds if (seconds.eq(times) | times.isna()).all() else times)
        return pc.binary_join_element_wise(stamps.cast(pa.string()), "Z", "")
    if values.dtype.kind in "fiub":
        return pa.array(values)
    codes, texts = pd.factorize(values)
    return pa.array([as_cell(str(text)) for text in texts], pa.string()).take(pa.array(codes, mask=codes < 0))
