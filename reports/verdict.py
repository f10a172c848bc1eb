"""Whether a run's result is skill, luck or the market's own, in plain words."""

import math
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tapewalk.reports import formatting
from tapewalk.reports.formatting import counted, number, percent
from tapewalk.reports.metrics.edge import CONVINCING_T, Edge
from tapewalk.reports.metrics.significance import FEWEST_RETURNS
from tapewalk.reports.metrics.statistics import Statistics

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

HOLDING = "holding the same assets at the same exposure"
_IMPLAUSIBLE_T, _IMPLAUSIBLE_SHARPE = 5.0, 2.0


class Verdict(NamedTuple):
    tone: str  # "good", "doubt", "bad" or "none"
    headline: str
    reason: str


def verdict_on(record: "Record", stats: Statistics) -> Verdict:
    """A result counts as more than luck only if its timing or selection beat merely holding what it traded."""
    if record.ruined_at is not None:
        return Verdict("bad", "Ruined", f"Equity ran out on {formatting.time_writer(record.times)(record.ruined_at)}.")
    if not record.fill_count:
        return Verdict("none", "Never traded", "There is nothing to judge.")
    if (late := getattr(record, "late_sharpe", None)) is not None:  # a stress test found it too good to be true
        reason = (
            f"A Sharpe of {number(stats['sharpe'])} is implausibly good, and a candle late it is {number(late)}. "
            "Check that no signal, column or model passed in knows a later candle."
        )
        return Verdict("bad", "Probable look-ahead", reason)
    if (among := getattr(record, "sweep_verdict", None)) and among.overfitted is not False:  # the best of many trials
        reason = among.reason[:1].upper() + among.reason[1:]
        return Verdict("doubt" if among.overfitted else "none", among.headline, reason)
    if stats["total_return"] <= -1:
        return Verdict("bad", "Lost everything", "One candle's return on this basis was -100% or worse.")
    if len(stats.track.times) <= FEWEST_RETURNS:
        return Verdict("none", "Too short to judge", f"Only {counted(len(stats.track.times), 'candle')}.")
    if math.isnan(stats["probabilistic_sharpe"]):
        return Verdict("none", "Cannot be judged", "Its returns do not vary.")
    if stats["sharpe"] <= 0 or stats["total_return"] <= 0:
        loss = "lost money" if stats["total_return"] < 0 else "did not beat the risk-free rate"
        if stats["total_return"] < 0 <= stats["profit"]:
            loss = "lost on this return basis"
        return Verdict("bad", "No edge shown", f"It {loss}.")
    edge = stats.edge
    reason = " ".join(filter(None, [market_s_part(edge), against_holding(edge, record, CONVINCING_T)]))
    if not edge.t >= CONVINCING_T:
        return Verdict("doubt", "Could be luck", reason)
    if is_implausible(stats):
        reason += " So good a result often comes from seeing the future: a stress test tries it a candle late."
    return Verdict("good", "Unlikely to be luck", reason)


def is_implausible(stats: Statistics) -> bool:
    """Whether the edge is both far beyond luck, and as a Sharpe ratio better than honest strategies often are."""
    score = stats.edge.t
    return score >= max(_IMPLAUSIBLE_T, _IMPLAUSIBLE_SHARPE * math.sqrt(stats.track.calendar.years))


def market_s_part(edge: Edge) -> str:
    """A sentence if holding explains at least half of a gain; else nothing."""
    if edge.is_holding or edge.added <= 0:
        return "The gain is the market's own."
    return "Most of the gain is the market's own." if edge.market >= edge.added else ""


def against_holding(edge: Edge, record: "Record", bar: float) -> str:
    """A sentence on what the run added, and on whether that clears the t-statistic `bar`."""
    if edge.is_holding:
        return "It kept the same exposure throughout, so there is no timing or selection to judge."
    skill = "Its timing and selection" if len(record.assets) > 1 else "Its timing"
    if edge.first_fill - record.first_decision > len(record.times) / 20:
        skill = f"From its first fill, {skill.lower()}"
    amount = f"{percent(abs(edge.added), 2 if abs(edge.added) < 0.1 else 0)} a year"
    if abs(edge.added) < 0.0005:
        amount = f"{np.format_float_positional(abs(edge.added) * 100, 2, fractional=False, trim='-')}% a year"
    amount += " per unit" if record.basis == "per_unit" else ""
    if edge.t <= 0:
        return f"{skill} made {amount} less than {HOLDING}."
    return f"{skill} made {amount} more than {HOLDING} (t-statistic {number(edge.t)}; the bar is {number(bar)})."
