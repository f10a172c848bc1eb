"""The walk-forward tables of docs/paper.md: `python benchmarks/coins_table.py [coins] [futures] [--seeds N]`.

Each fold trains on all the candles before it, and one account trades the folds in turn. `--rl YAML` tries other
parameters of the policy, as in `--rl "{train: {shrinkage: 3}}"`.
"""

import argparse
import sys
import warnings
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import yaml
from harness import EXAMPLES, SHARED
from paper_table import spread
from run import print_line

from tapewalk import Result, Strategy, TapewalkWarning
from tapewalk.reports.verdict import verdict_on
from tapewalk.runner.backtest import Backtester
from tapewalk.specs.spec import Spec
from tapewalk.strategies import FromWeights, Policy, Trend

FOLDS = {"coins": (2019, 2020, 2021, 2022), "futures": (2006, 2010, 2014, 2018)}


def coins(changes: Mapping[str, Any]) -> tuple[Backtester, dict[str, Strategy]]:
    overrides = [f"split={FOLDS['coins'][0]}-01-01", "check=false"]
    overrides += [f"strategies.rl.{name}={value}" for name, value in changes.items()]
    spec = Spec(EXAMPLES / "coins.yaml", data=SHARED / "data/coins/*.csv.gz", overrides=overrides)
    listed = spec.feed.frame["close"].resample("D").last().notna()
    return spec.tester, {"equal weights, daily": FromWeights(listed.div(listed.sum(axis=1), axis=0))} | spec.strategies


def futures(changes: Mapping[str, Any]) -> tuple[Backtester, dict[str, Strategy]]:
    """The example's policy, but both ways and with the contracts' own costs."""
    sys.path.insert(0, str(EXAMPLES))
    from futures_trend import load

    markets, terms = load(SHARED / "data/futures")
    tester = Backtester(markets, start=f"{FOLDS['futures'][0]}-01-01", cash=1e8, leverage=100, check=False, **terms)
    example = Spec(EXAMPLES / "coins.yaml", data="unused.csv").strategies["rl"]
    same = {"indicators": example.indicators, "train": example.train, "short": True}
    return tester, {"trend": Trend(short=True), "rl": Policy(**same | dict(changes))}


def walk(tester: Backtester, strategy: Strategy, years: tuple[int, ...]) -> Result:
    if not isinstance(strategy, Policy):
        return tester.run(strategy)
    firsts = [tester.feed.row_of("start", f"{year}-01-01", 0) for year in years]
    spans = zip(firsts, [*firsts[1:], tester.feed.length], strict=True)
    return tester.run_segments([tester.segment(strategy, slice(first), first, until) for first, until in spans])


def figures(result: Result, years: tuple[int, ...]) -> list[float]:
    returns, stats = result.returns, result.stats
    folds = returns.groupby(np.searchsorted(years, pd.DatetimeIndex(returns.index).year, "right"))
    yearly = stats["sharpe"] / (returns.mean() / returns.std())
    whole = [stats[name] for name in ("sharpe", "volatility", "max_drawdown")]
    return [*(yearly * folds.mean() / folds.std()), *whole, stats.edge.t]


def print_table(tester: Backtester, strategies: Mapping[str, Strategy], years: tuple[int, ...], seeds: int) -> None:
    columns = ["Strategy", *(f"From {year}" for year in years), "Sharpe", "Volatility", "Max drawdown", "Edge t"]
    print()
    print_line([*columns, "Verdict"])
    print_line(["---"] * (len(columns) + 1))
    for name, strategy in strategies.items():
        seeded = map(strategy.with_seed, range(seeds)) if isinstance(strategy, Policy) else [strategy]
        results = [walk(tester, each, years) for each in seeded]
        verdicts = dict.fromkeys(verdict_on(result, result.stats).headline for result in results)
        table = np.array([figures(result, years) for result in results]).T
        cells = [spread(row) if place == len(years) else f"{np.median(row):.2f}" for place, row in enumerate(table)]
        print_line([name, *cells, "; ".join(verdicts)])


if __name__ == "__main__":
    tables = {"coins": coins, "futures": futures}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--seeds", type=int, default=5)
    parser.add_argument("--rl", type=yaml.safe_load, default={})
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no table {min(unknown)}")
    warnings.simplefilter("ignore", TapewalkWarning)
    for table in arguments.tables or tables:
        print_table(*tables[table](arguments.rl), FOLDS[table], arguments.seeds)
