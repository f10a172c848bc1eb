"""From what a proof or the reruns found to what hooks may read, and the errors that say why not."""

import functools
from dataclasses import dataclass, field
from typing import Any

import pandas as pd

from tapewalk.engine.attributes import Path, label
from tapewalk.errors import LookAheadError
from tapewalk.runner.lookahead.check import Leak, LookAheadCheck
from tapewalk.runner.lookahead.differences import WHOLE, Place
from tapewalk.runner.lookahead.proof.trace import Trace, proven
from tapewalk.runner.lookahead.reruns import Reruns
from tapewalk.runner.lookahead.survey import Survey

_MEND = (
    "Learn thresholds and models in `fit(self, candles)`, which sees only the candles before `start`. "
    "`check=False` skips this check."
)
_UNREPEATABLE = (
    "differs between two runs of `prepare` on the same candles, so it cannot be checked for look-ahead. "
    "Seed its random numbers, or make it in `fit` or `__init__`"
)
_INCOMPARABLE = (
    "was made or changed by `prepare`, which sees all candles, and does not show its state, so it cannot be checked "
    "for look-ahead. Make it in `fit` or `__init__`"
)


@dataclass
class CheckOutcome:
    columns: dict[Path, dict[Any, str]] = field(default_factory=dict)  # that raise these errors if a hook reads them
    refused: dict[Path, str] = field(default_factory=dict)  # in words that follow the attribute's name
    constants: set[Path] = field(default_factory=set)  # series that do not come from the candles


def from_proof(trace: Trace, stored: Survey) -> CheckOutcome | None:
    """None if the trace proves nothing about what was really stored."""
    if (found := proven(trace, stored)) is None:
        return None
    outcome = CheckOutcome(constants=found.constants)
    for place, lead in found.ahead.items():
        when = "the next candle" if lead == 1 else f"candles up to {lead:,} later"
        finding = f"each value is worked out from {when}, by a negative shift or a centred window"
        _accuse(place, f"{finding}. Shift it back by {lead:,}, to where it is known", stored, outcome)
    return outcome


def from_reruns(reruns: Reruns, floor: int, thorough: bool, seconds: float) -> CheckOutcome:
    check, given, stored = LookAheadCheck(reruns), reruns.given, reruns.stored
    check.run(floor, thorough, seconds, functools.partial(_is_fatal, stored=stored))
    outcome = CheckOutcome(refused=dict.fromkeys(reruns.incomparable, _INCOMPARABLE), constants=reruns.fixed_length)
    for place, finding in check.findings.items():
        _accuse(place, _describe(place, finding, given, stored), stored, outcome)
    for place in check.unrepeatable:
        if _is_fatal(place, stored):
            paths = [path for path in stored.values if path[: len(place.path)] == place.path]
            outcome.refused |= dict.fromkeys(paths, _UNREPEATABLE)
        else:
            _withhold(place, f"{_name(place, stored)} {_UNREPEATABLE}.", stored, outcome)
    return outcome


def _is_fatal(place: Place, stored: Survey) -> bool:
    """A named column of a DataFrame may be for a chart only. An asset's is no such thing."""
    return place.column is WHOLE or (stored.feed.is_portfolio and place.column in stored.feed.names)


def _name(place: Place, stored: Survey) -> str:
    return stored.name(place.path) + ("" if place.column is WHOLE else f"[{place.column!r}]")


def _accuse(place: Place, finding: str, stored: Survey, outcome: CheckOutcome) -> None:
    message = f"{_name(place, stored)} looks ahead: {finding}. {_MEND}"
    if _is_fatal(place, stored):
        raise LookAheadError(message)
    _withhold(place, message, stored, outcome)


def _withhold(place: Place, message: str, stored: Survey, outcome: CheckOutcome) -> None:
    """Of a table by field and asset, the whole field goes: a leak that shows for one asset is in all."""
    labels, names = stored.series[place.path].columns, [place.column]
    if isinstance(labels, pd.MultiIndex):
        fields = [part for part in place.column if part not in stored.feed.names]
        names = [name for name in labels if [part for part in name if part not in stored.feed.names] == fields]
    outcome.columns.setdefault(place.path, {}).update(dict.fromkeys(names, message))


def _describe(place: Place, finding: Leak, given: Survey, stored: Survey) -> str:
    times = stored.feed.times
    change = f"changes when the candles after {times[finding.cut - 1]} are left out or replaced"
    if place.path in stored.series:
        text = (
            f"its value at {times[finding.row]} {change}. The usual causes are a negative shift, a centred window, a "
            "backward fill, a figure of the whole series or day, or a `resample` that is not shifted "
            "(`tapewalk.data.slower` does that right)"
        )
    else:
        text = (
            f"it {change}. The usual causes are a mean, a threshold, a choice of assets or a model computed from all "
            "candles, or rows picked out of a series (store one row per candle)"
        )
    if passed := next(iter(given.stamps), None):
        text += f". Later rows of {label(passed)} were changed too: `tapewalk.data.join_extra` joins such data safely"
    return text
