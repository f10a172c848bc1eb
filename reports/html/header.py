"""The top of the page: what was traded, what holding it made, and each strategy's main figures."""

from tapewalk.data.intervals import format_interval, interval_of
from tapewalk.engine.broker import COSTS
from tapewalk.reports import formatting, summary
from tapewalk.reports.formatting import counted, figure_named, percent, plain
from tapewalk.reports.metrics.statistics import judge
from tapewalk.reports.summary import NamedResult

_NAMED_ASSETS = 4
_INTERVALS = {"1h": "hourly", "1d": "daily", "1w": "weekly", "1mo": "monthly"}


def _traded(run: NamedResult) -> str:
    record = run.record
    if not record.is_portfolio:
        return plain(record.candles.attrs.get("name") or "One asset")
    names = ", ".join(map(plain, record.assets[:_NAMED_ASSETS]))
    return f"{counted(len(record.assets), 'asset')} ({names}, …)" if record.assets[_NAMED_ASSETS:] else names


def _candles(run: NamedResult) -> str:
    times = run.record.times
    if len(times) < 2:
        return counted(len(times), "candle")
    interval = format_interval(interval_of(times))
    if interval in _INTERVALS:
        return f"{len(times):,} {_INTERVALS[interval]} candles"
    return f"{len(times):,} candles of {interval}"


def _holding(run: NamedResult) -> str:
    """What buying and holding the run's own assets made, whatever benchmark it was given."""
    is_default = run.stats.benchmark is not None and run.stats.benchmark.name.startswith("buy and hold")
    return percent((run.stats if is_default else judge(run.record))["benchmark_return"], 1)


def _costs(run: NamedResult, fee: str) -> str:
    """A fee of 0% is not named beside other costs, where it would read as free trading."""
    given = run.record.broker.describe()
    others = [plain(f"{name.replace('_', ' ')} {given[name]}") for name in COSTS if name in given and name != "fee"]
    return ", ".join(others if others and "fee" not in given else [fee, *others])


def facts(run: NamedResult) -> list[str]:
    texts, holding = summary.assumption_texts(run), _holding(run)
    return [
        _traded(run),
        _candles(run),
        texts["Span"][0],
        _costs(run, texts["Fee"][1]),
        texts["Return basis"][1] if run.record.basis != "equity" else "",
        f"buy and hold made {holding}" if holding != formatting.DASH else "",
    ]


def card_figures(run: NamedResult, is_alone: bool) -> dict[str, str]:
    basis = run.record.basis
    names = ["total_return", *(["account_return"] if basis == "per_unit" else []), "sharpe", "max_drawdown"]
    figures = {}
    for name in [*names, "cagr", "trades"] if is_alone else names:
        figure, value = figure_named(name, basis), run.stats[name]
        figures[figure.label] = percent(value, 1) if figure.write is percent else figure.write(value)
    return figures
