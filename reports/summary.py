"""What every view of several results says: their figures, correlations, assumptions and whether they could be luck."""

import itertools
import math
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol

import numpy as np
import pandas as pd

from tapewalk.reports import formatting
from tapewalk.reports.formatting import counted, plain
from tapewalk.reports.metrics.benchmark import Pair, returns_between, shared_rows
from tapewalk.reports.metrics.equity_curve import Track
from tapewalk.reports.metrics.main_figures import Pieces
from tapewalk.reports.metrics.statistics import Statistics
from tapewalk.reports.verdict import Verdict, verdict_on

if TYPE_CHECKING:
    from tapewalk.engine.results import Record

FORMAT_VERSION = 1
ONE_TRIAL = "Each is judged as a single trial: the best of many tries looks better than it is."
_BY_TAG = ("trades", "profit", "win_rate", "profit_factor", "average_trade")
_BASES = {"equity": "on equity", "per_unit": "per unit (profit over the previous close)"}
_FILLS = {"next_open": "at the next open", "close": "at the deciding close"}


class Judged(Protocol):
    """An engine `Record` that also has its statistics, as every result of `backtest` does."""

    @property
    def stats(self) -> Statistics: ...


Results = Mapping[str, Judged]


class NamedResult(NamedTuple):
    name: str  # safe on one line of a terminal
    record: "Record"
    stats: Statistics


def runs_of(results: Results) -> list[NamedResult]:
    records: Mapping[str, Any] = results
    return [NamedResult(plain(name), result, result.stats) for name, result in records.items()]


def verdict(run: NamedResult) -> Verdict:
    return verdict_on(run.record, run.stats)


def tag_table(run: NamedResult) -> pd.DataFrame | None:
    """The main figures of each tag, as text; None if no trade has one."""
    if (table := run.stats.by_tag).empty:
        return None
    figures = [formatting.figure_named(name) for name in _BY_TAG]
    texts = pd.DataFrame({figure.label: table[figure.name].map(figure.write) for figure in figures})
    return texts.rename(lambda tag: plain(tag) or "(no tag)").rename_axis("Tag")


def correlations(runs: list[NamedResult]) -> "np.ndarray[Any, Any]":
    """Of the runs' returns, over the candles that each pair shares."""
    matrix = np.empty((len(runs), len(runs)))
    for one, other in itertools.combinations_with_replacement(range(len(runs)), 2):
        matrix[one, other] = matrix[other, one] = _correlation(runs[one].stats.track, runs[other].stats.track)
    np.fill_diagonal(matrix, np.round(matrix.diagonal()))
    return matrix


def _correlation(one: Track, other: Track) -> float:
    returns = one.returns, other.returns
    if not one.times.equals(other.times):
        ours, theirs = shared_rows(pd.DatetimeIndex(one.times), pd.DatetimeIndex(other.times))
        if len(ours) < 3:
            return math.nan
        returns = returns_between(one, ours), returns_between(other, theirs)
    return Pair.of(*map(Pieces, returns)).correlation if len(returns[0]) > 1 else math.nan


def assumptions(run: NamedResult) -> dict[str, Any]:
    record, track = run.record, run.stats.track
    return {
        "start": record.times[0].isoformat(),
        "end": record.times[-1].isoformat(),
        "first_decision": track.times[0].isoformat(),
        "candles": len(record.times),
        "assets": len(record.assets),
        "capital": float(record.capital),
        "basis": record.basis,
        "periods_per_year": _finite(track.calendar.periods_per_year),
        "risk_free": track.mean_risk_free,
        "benchmark": run.stats.benchmark and run.stats.benchmark.name,
        "fill": record.broker.fill,
        "fee": _by_asset(record.broker.fee),
        "slippage": _by_asset(record.broker.slippage),
        "broker": _other_settings(record),
        "rejections": record.rejection_count,
        "cut_weights": record.cut_count,
        "ambiguous_candles": int(record.ambiguous_candles),
        "candles_without_detail": record.candles_without_detail,
        "ruined_at": None if record.ruined_at is None else record.ruined_at.isoformat(),
    }


def _by_asset(value: Any) -> float | dict[str, float]:
    return {name: float(each) for name, each in value.items()} if isinstance(value, Mapping) else float(value)


def _share(value: float | dict[str, float]) -> str:
    """As a percentage; by asset, the lowest and the highest."""
    ends = (
        sorted({min(value.values(), default=0), max(value.values(), default=0)}) if isinstance(value, dict) else [value]
    )
    return " to ".join(f"{end * 100:.6g}%" for end in ends) + " by asset" * isinstance(value, dict)


def _other_settings(record: "Record") -> dict[str, str]:
    return {
        name: text for name, text in record.broker.describe().items() if name not in ("cash", "fee", "slippage", "fill")
    }


def assumption_texts(run: NamedResult) -> dict[str, tuple[str, str]]:
    """By label, each assumption as a table's cell and as a phrase. An empty phrase is not worth a terminal's space."""
    facts, times = assumptions(run), run.record.times
    write, decided = formatting.time_writer(times), times[run.record.first_decision]
    span = f"{write(times[0])} to {write(times[-1])}"
    basis, fill = _BASES.get(facts["basis"], facts["basis"]), _FILLS.get(facts["fill"], facts["fill"])
    yearly = formatting.exact(run.stats["periods_per_year"])
    fee, slippage, risk_free = (_share(facts[name]) for name in ("fee", "slippage", "risk_free"))
    if isinstance(run.stats.track.risk_free, np.ndarray):
        risk_free = f"{formatting.percent(facts['risk_free'])} on average"
    others = plain(", ".join(f"{name.replace('_', ' ')} {text}" for name, text in facts["broker"].items()))
    cash, benchmark, ruin = formatting.money(facts["capital"]), plain(facts["benchmark"]), run.record.ruined_at
    deposits = formatting.money(float(run.record.deposits.sum())) if len(run.record.deposits) else ""
    return {
        "Span": (f"{span} {times.tz or ''}".strip(), span),
        "Candles": (formatting.count(len(times)), counted(len(times), "candle")),
        "First decision": (write(decided), f"figures from the first decision, {write(decided)}" * (decided > times[0])),
        "Return basis": (basis, f"returns {basis}"),
        "Candles a year": (yearly, f"{yearly} candles a year" if facts["periods_per_year"] else ""),
        "Risk-free rate": (risk_free, f"risk-free rate {risk_free}" if facts["risk_free"] else ""),
        "Benchmark": (benchmark, f"benchmark: {benchmark}"),
        "Starting cash": (cash, ""),
        "Net deposits": (deposits or "none", deposits and f"net deposits {deposits}"),
        "Market orders fill": (fill, f"fills {fill}"),
        "Fee": (fee, f"fee {fee}"),
        "Slippage": (slippage, f"slippage {slippage}"),
        "Other broker settings": (others or "defaults", others),
        "Rejected orders": (formatting.count(facts["rejections"]), counted(facts["rejections"], "rejected order")),
        "Ambiguous candles": (
            formatting.count(facts["ambiguous_candles"]),
            counted(facts["ambiguous_candles"], "ambiguous candle"),
        ),
        "Ruined": ("no", "") if ruin is None else (write(ruin), f"ruined on {write(ruin)}"),
    }


def assumption_lines(runs: list[NamedResult]) -> list[str]:
    """One line for what all runs share, and one for each run that has more to say."""
    phrases = [[phrase for _, phrase in assumption_texts(run).values() if phrase] for run in runs]
    shared = [phrase for phrase in phrases[0] if all(phrase in own for own in phrases)]
    lines = [f"Assumed: {'; '.join(shared)}."] if shared else []
    for run, own in zip(runs, phrases, strict=True):
        if rest := [phrase for phrase in own if phrase not in shared and not phrase.startswith("0 ")]:
            lines.append(f"{run.name}: {'; '.join(rest)}.")
    return lines


def _finite(value: float) -> float | None:
    return value if math.isfinite(value) else None


def as_json(results: Results) -> dict[str, Any]:
    """Every figure, correlation and assumption, by strategy, ready for `json.dumps`. Undefined figures are None."""
    runs, names = runs_of(results), [str(name) for name in results]
    named = dict(zip(names, runs, strict=True))
    tags = {name: _by_tag(run) for name, run in named.items() if len(run.stats.by_tag)}
    return {
        "version": FORMAT_VERSION,
        "strategies": {name: {key: _finite(value) for key, value in run.stats.items()} for name, run in named.items()},
        "correlations": {
            name: dict(zip(names, map(_finite, row), strict=True))
            for name, row in zip(names, correlations(runs).tolist(), strict=True)
        },
        "luck": {name: _luck(run) for name, run in named.items()},
        "assumptions": {name: assumptions(run) | {"notes": run.record.notes} for name, run in named.items()},
    } | ({"tags": tags} if tags else {})


def _by_tag(run: NamedResult) -> dict[Any, dict[Any, float | None]]:
    rows = run.stats.by_tag.to_dict("index")
    return {tag: {name: _finite(value) for name, value in row.items()} for tag, row in rows.items()}


def _luck(run: NamedResult) -> dict[str, Any]:
    intervals, judgement = run.stats.bootstrap(), verdict(run)
    return {
        "verdict": f"{judgement.headline}. {judgement.reason}",
        "edge": {name: _finite(getattr(run.stats.edge, name)) for name in ("t", "added", "market")},
        "confidence": intervals.confidence,
        "sharpe": [_finite(end) for end in intervals.sharpe],
        "max_drawdown": [_finite(end) for end in intervals.max_drawdown],
    }
