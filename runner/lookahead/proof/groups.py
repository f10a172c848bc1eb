"""Stand-ins for windows, groups and periods of rows. Each wraps the series `_of`."""

from typing import Any

import pandas as pd

from tapewalk.engine.attributes import is_plain
from tapewalk.runner.lookahead.proof.stand_in import Opaque, RowSet, is_constant, is_pure

CUMULATIVE = ("cumsum", "cumprod", "cummax", "cummin")
LAGS = ("shift", "diff", "pct_change")
_FIGURES = ("sum", "mean", "std", "var", "min", "max", "median", "count")
_OF_WINDOWS = (*_FIGURES, "quantile", "rank", "skew", "kurt", "sem", "apply", "corr", "cov")
_OF_PERIODS = (*_FIGURES, "first", "last", "prod")
WINDOWS = {  # with their leading arguments
    "rolling": ("window", "min_periods", "center", "win_type"),
    "ewm": ("com", "span", "halflife", "alpha", "min_periods", "adjust", "ignore_na"),
    "expanding": ("min_periods",),
}


class Windowed(Opaque):
    def __init__(self, series: Any, name: str, /, *values: Any, **named: Any) -> None:
        series._require(len(values) <= len(WINDOWS[name]) and named.keys() <= {*WINDOWS[name], "closed"})
        named |= dict(zip(WINDOWS[name], values, strict=False))
        series._require(all(is_plain(type(each)) for each in named.values()))
        ahead = 0
        if named.get("center"):
            series._require(type(named["window"]) is int and "closed" not in named and series._rows.counts_leads)
            ahead = (named["window"] - 1) // 2
        super().__init__(series._rows, _of=series._but(lead=series._lead_after(ahead)), _ahead=ahead)

    def __getattr__(self, name: str) -> Any:
        def summary(*values: Any, **named: Any) -> Any:
            arguments, result = [*values, *named.values()], self._of._but()
            if name == "apply":
                self._require(is_pure(arguments.pop(0)))
            elif name in ("corr", "cov"):
                self._require(arguments and type(other := arguments.pop(0)) is type(result) and "pairwise" not in named)
                self._require(other._lead <= 0 and result._lead <= 0 and not self._ahead)
                result = result._with(other, by_rows=True)
            self._require(all(is_constant(each) if name == "apply" else is_plain(type(each)) for each in arguments))
            return result

        return summary if name in _OF_WINDOWS else self._refuse()


class Groups(Opaque):
    """Rows grouped by what is known at each, such as its day. Only earlier rows of a group may be used."""

    def __getattr__(self, name: str) -> Any:
        def running(*values: Any, **named: Any) -> Any:
            steps = [*values, *named.values()]
            self._require(named.keys() <= {"periods"} and len(steps) <= (name in LAGS) and self._of._lead <= 0)
            self._require(all(type(step) is int and step >= 0 for step in steps))
            return self._of._but(ndim=1, columns=None) if name == "cumcount" else self._of._but()

        return running if name in (*CUMULATIVE, *LAGS, "cumcount", "ffill") else self._refuse()


class Resampled(Opaque):
    """`resample`. Unless a period is labelled with its end, its figure is one period ahead of its label."""

    def __init__(self, series: Any, rule: Any, *, closed: Any = None, label: Any = None) -> None:
        series._require(is_constant([rule, closed, label]) and series._lead <= 0 and series._kind == "pandas")
        sides: Any = pd.Grouper(freq=rule, closed=closed, label=label)
        series._require((sides.closed, sides.label) != ("right", "left"))
        lead = 0 if (sides.closed, sides.label) == ("left", "right") else 1
        rows = series._rows.all.periods.setdefault((rule, sides.closed, sides.label), RowSet(series._rows.proof))
        rows.counts_leads, rows.periods_of = True, series._rows.all
        series._require(series._rows is series._rows.all)
        super().__init__(rows, _of=series._but(rows=rows, lead=lead))

    def agg(self, name: Any) -> Any:
        return self._of._but() if type(name) is str and name in _OF_PERIODS else self._refuse()

    def __getattr__(self, name: str) -> Any:
        return (lambda: self.agg(name)) if name in _OF_PERIODS else self._refuse()
