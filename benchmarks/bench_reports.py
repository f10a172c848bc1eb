"""Statistics beside empyrical or beside the run that they judge, and the report beside its budget of two seconds."""

import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import empyrical
import pandas as pd
from harness import BITFINEX, Row, best, compare, peak_mb, timed
from workloads import CASH, FEE, Rebalance, random_walk
from workloads import Momentum as UsersMomentum

from tapewalk import Result, backtest, read_candles
from tapewalk.data import synthetic_candles
from tapewalk.reports import MAIN_FIGURES, statistics, write_report, write_results
from tapewalk.strategies import Momentum

UNTIL_COMPILED = 2  # seconds of repeats: the first small calls of a process run as plain Python
PERIODS = 96 * 365
TWELVE = (*MAIN_FIGURES, "value_at_risk", "conditional_value_at_risk", "alpha", "beta", "information_ratio")


def empyrical_seven(returns: pd.Series) -> list[float]:
    annual = (empyrical.cagr, empyrical.annual_volatility, empyrical.sharpe_ratio, empyrical.sortino_ratio)
    figures = [figure(returns, annualization=PERIODS) for figure in (*annual, empyrical.calmar_ratio)]
    return [*figures, empyrical.cum_returns_final(returns), empyrical.max_drawdown(returns)]


def empyrical_twelve(returns: pd.Series, market: pd.Series) -> list[float]:
    return [
        *empyrical_seven(returns),
        empyrical.value_at_risk(returns),
        empyrical.conditional_value_at_risk(returns),
        *empyrical.alpha_beta_aligned(returns, market, annualization=PERIODS),
        empyrical.excess_sharpe(returns, market),
    ]


def figures(candles: pd.DataFrame, size: str, target: float | None) -> Iterator[Row]:
    """We start from equity and find the calendar; empyrical is handed the returns and the candles a year."""
    equity, prices = momentum(candles).equity, candles["close"]
    returns, market = equity.pct_change()[1:], prices.pct_change()[1:]

    def ours(names: tuple[str, ...], benchmark: pd.Series | None = None) -> list[float]:
        stats = statistics(equity, benchmark=benchmark)
        return [stats[name] for name in names]

    seven, twelve = lambda: empyrical_seven(returns), lambda: empyrical_twelve(returns, market)
    yield compare("Seven statistics", size, lambda: ours(MAIN_FIGURES), {"empyrical": seven}, None, UNTIL_COMPILED)
    yield compare(
        "Twelve statistics", size, lambda: ours(TWELVE, prices), {"empyrical": twelve}, target, UNTIL_COMPILED
    )


def momentum(candles: pd.DataFrame):
    return backtest(Momentum(period=30, units=4), candles, cash=1e9, fee=0.001)


def all_statistics(work: str, size: str, run: Callable[[], Result]) -> Row:
    """Every figure of a fresh result, and its printed table and verdict. Peak MB is what they add to the run's."""

    def judge(result: Result) -> object:
        return dict(result.stats), str(result)

    first, *later = (timed(partial(judge, run())) for _ in range(6))
    added = peak_mb(lambda: judge(run())) - (own := peak_mb(run))
    return Row(f"All statistics, {work}", size, min(later), f"3 runs ({own:.0f} MB)", 3 * best(run), 1, first, added)


def large_runs() -> Iterator[Row]:
    run = partial(backtest, cash=CASH, fee=FEE)
    yield all_statistics("Momentum", "10M candles", partial(run, UsersMomentum(), random_walk(10_000_000)))
    assets = {f"S{number:03}": random_walk(5000, number) for number in range(500)}
    for work, every in (("rebalanced every 20 candles", 20), ("rebalanced every candle", 1)):
        yield all_statistics(work, "500 x 5k", partial(run, Rebalance(every), assets))


def pages(candles: pd.DataFrame, size: str, folder: Path) -> Iterator[Row]:
    """Each call includes a fresh backtest, so that no table or figure is already computed."""

    def page() -> Path:
        return write_report(folder / "page.html", {"momentum": momentum(candles)})

    def results() -> Path:
        return write_results(folder / "out", {"momentum": momentum(candles)})

    first = timed(page)
    work = f"Backtest and report ({(folder / 'page.html').stat().st_size / 1e6:.1f} MB)"
    yield Row(work, size, best(page), "a budget", 2.0, 1, first, peak_mb(page))
    if len(candles) < 1_000_000:
        return
    equity = momentum(candles).equity
    baseline = timed(lambda: equity.to_csv(folder / "equity.csv"))
    yield Row("Backtest and output folder", size, best(results), "pandas, the equity's CSV alone", baseline)


def rows() -> Iterator[Row]:
    inputs = {"10k candles": synthetic_candles(10_000), "1M candles": synthetic_candles(1_000_000)}
    if BITFINEX.exists():
        inputs["76k Bitfinex candles"] = read_candles(BITFINEX)
    for size, candles in inputs.items():
        yield from figures(candles, size, 10 if len(candles) == 1_000_000 else None)
    yield from large_runs()
    with tempfile.TemporaryDirectory() as folder:
        for size in ("10k candles", "1M candles"):
            yield from pages(inputs[size], size, Path(folder))
