"""Trials and folds as JSON values and as CSV."""

import dataclasses
import math
from typing import Any

import pandas as pd

from tapewalk.reports.csv_export import as_cell
from tapewalk.research.optimize.sweep_result import Sweep


def for_json(value: Any) -> Any:
    if isinstance(value, dict):
        return {str(key): for_json(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [*map(for_json, value)]
    if isinstance(value, float):
        return value if math.isfinite(value) else None
    if isinstance(value, pd.Timestamp):
        return value.isoformat()
    return value if value is None or isinstance(value, int | str) else str(value)


def records(table: pd.DataFrame) -> list[dict[str, Any]]:
    return [*map(for_json, table.to_dict("records"))]


def sweep_json(table: Sweep) -> dict[str, Any]:
    verdict = for_json(dataclasses.asdict(table.verdict)) | {"text": str(table.verdict)}
    return {"best": for_json(table.findings and table.findings.best), "verdict": verdict, "trials": records(table)}


def as_csv(table: pd.DataFrame) -> str:
    """Times are in UTC, and users' text stays text for a spreadsheet."""

    def cells(values: "pd.Series[Any]") -> "pd.Series[Any]":
        if values.dtype.kind == "M":
            return values.dt.tz_convert("UTC") if values.dt.tz else values
        if values.dtype.kind in "fiub":
            return values
        return values.map(lambda value: value if isinstance(value, int | float | None) else as_cell(str(value)))

    columns = [cells(values).rename(as_cell(str(name))) for name, values in table.items()]
    return pd.concat(columns, axis=1).to_csv(index=False, lineterminator="\n")
