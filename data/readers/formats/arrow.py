"""Tables of Polars and Arrow, as pandas'."""

from typing import Any

import pandas as pd


def as_pandas(table: Any) -> Any:
    """A Polars or Arrow table as a pandas frame, without a copy where that can be. Anything else is returned itself."""
    library = type(table).__module__.partition(".")[0]
    if library == "polars" and hasattr(table, "lazy"):
        table, library = table.lazy().collect().to_arrow(), "pyarrow"
    if library == "pyarrow" and hasattr(table, "schema"):
        frame: pd.DataFrame = table.to_pandas(date_as_object=False, split_blocks=True, use_threads=False)
        return frame
    return table
