"""Data that was passed to a strategy ends with the candles that `fit`, or a rerun of `prepare`, is given."""

import contextlib
from collections.abc import Collection
from typing import Any

import numpy as np
import pandas as pd

from tapewalk.arrays import Integers
from tapewalk.data.intervals import DAY, MONTH, interval_of
from tapewalk.engine.alignment import as_times, cautious_rows
from tapewalk.engine.attributes import SEQUENCES, Path, value_at
from tapewalk.engine.period_prices import days_after
from tapewalk.errors import LookAheadError
from tapewalk.runner.lookahead.containers import chosen_rows, table_of
from tapewalk.runner.lookahead.probes import Probe
from tapewalk.runner.lookahead.shocks import Future, other_values
from tapewalk.runner.lookahead.survey import Survey, follows_the_candles
from tapewalk.runner.lookahead.written_times import is_meant_for_times, time_names

_CLOSED = 2.5 * DAY  # a period's last price may come as long before its end


class Inputs:
    """For each series or dated table among a strategy's leaves, the candle from which each of its rows is known."""

    def __init__(self, survey: Survey, lags: Collection[pd.Timedelta] = ()) -> None:
        """`lags` are those after which `prepare` has told `join_extra` that values are known."""
        self._survey = survey
        self.rows: dict[Path, Integers] = {}
        for path in survey.bare(survey.series):
            if not survey.may_be_state(path):
                self.rows[path] = np.arange(len(survey.series[path]))
        for path, stamps in survey.stamps.items():
            with contextlib.suppress(LookAheadError):  # some rows have no time
                self.rows[path] = self._known_from(stamps, survey.periods.get(path))
                least = survey.periods[path] - _CLOSED if path in survey.foreseeing else pd.Timedelta(0)
                if (credible := [lag for lag in lags if lag >= least]) and isinstance(stamps, pd.DatetimeIndex):
                    lag = min(credible) - (_CLOSED if min(credible) >= MONTH else pd.Timedelta(0))  # February is short
                    self.rows[path] = np.minimum(self.rows[path], survey.feed.rows(stamps + lag))

    def _known_from(self, labels: pd.Index, period: pd.Timedelta | None) -> Integers:
        feed, stamps = self._survey.feed, as_times(labels)
        if stamps is None or follows_the_candles(stamps, feed, feed.length):
            return np.arange(len(labels))
        if period is not None and isinstance(stamps, pd.DatetimeIndex):
            return cautious_rows(days_after(stamps, period) - DAY, feed.times)
        try:
            return cautious_rows(stamps, feed.times)
        except LookAheadError:  # slower candles, or values that may be: each is known when the next is due
            distinct = pd.DatetimeIndex(stamps.unique().dropna().sort_values())
            length = interval_of(distinct) if len(distinct) > 1 else pd.Timedelta(0)
            return cautious_rows(stamps + (length - pd.Timedelta(1, "us")), feed.times, sparse=True)

    def until(self, strategy: Any, count: float, probe: Probe | None = None) -> dict[Path, Any]:
        """Substitutes for a copy's data, with the rows that are known at the close of the first `count` candles.

        Those after a probe's cut have its future. Where values cannot be replaced, those rows are left out.
        """
        found = {}
        for path, rows in self.rows.items():
            value, keep = value_at(strategy, path), rows < count
            with contextlib.suppress(TypeError):  # a container that cannot be cut
                other = chosen_rows(value, keep)
                if probe is not None and probe.future is not None and (later := rows[keep] >= probe.cut).any():
                    is_keyed = path in self._survey.stamps and isinstance(other, SEQUENCES)  # its rows hold their times
                    other = chosen_rows(other, ~later) if is_keyed else _with_future(other, later, probe.future)
                if other is not value:
                    found[path] = other
        return found


def _with_future(value: Any, later: np.ndarray, future: Future) -> Any:
    if isinstance(value, pd.Series | pd.DataFrame):
        table = other_values(pd.DataFrame(value), later, future)
        if isinstance(value, pd.Series):
            return pd.Series(table.iloc[:, 0], name=value.name)
        for place in time_names(value.columns):  # times are known in advance, however they are written
            if is_meant_for_times(pd.Index(value.iloc[:, place])):
                table.isetitem(place, value.iloc[:, place].array)
        return table
    if type(value) in (np.ndarray, list) and (values := np.asarray(value)).dtype.kind in "biuf":
        table = other_values(pd.DataFrame(values.reshape(len(values), -1)), later, future)
        values = table.to_numpy(copy=True).reshape(values.shape)
        return values.tolist() if type(value) is list else values
    if type(value).__module__.startswith("polars.") and (table := table_of(value)) is not None:
        return type(value)(_with_future(table, later, future))
    return chosen_rows(value, ~later)
