"""The tables of docs/paper.md.

`python benchmarks/paper_table.py [paper] [after-fees] [validation] [--data FILE] [--later FILE]`.

The paper's learner is trained with ten seeds, and the others with five. Policies are cached, so a second run takes
seconds.
"""

import argparse
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np
import pandas as pd
from harness import BITFINEX, EXAMPLES, SHARED
from run import print_line

from tapewalk import Result, backtest, read_candles
from tapewalk.specs.spec import Spec
from tapewalk.strategies import Policy, SharpeAscent
from tapewalk.strategies.rl import features
from tapewalk.strategies.rl.network import follow

BINANCE = SHARED / "data/binance_btcusdt_15m_2024.csv.gz"
SEEDS, PAPER_SEEDS = range(5), range(10)
COLUMNS = ["Sum of returns", "Volatility", "Sharpe", "Deepest fall of the sum", "Max drawdown", "Mean drawdown"]
COLUMNS += ["Mean coins", "Coins traded a day"]


def figures(result: Result) -> list[float]:
    sums, growth = result.returns.cumsum(), (1 + result.returns).cumprod()
    fall, drawdown = sums - sums.cummax().clip(lower=0), growth / growth.cummax().clip(lower=1) - 1
    stats, traded = result.stats, result.fills["units"].abs().sum() / len(sums) * 96
    risks = [fall.min(), stats["max_drawdown"], drawdown.mean()]
    return [sums.iloc[-1], stats["volatility"], stats["sharpe"], *risks, result.position.mean(), traded]


def spread(values: Iterable[float]) -> str:
    low, middle, high = np.quantile(list(values), [0, 0.5, 1])
    return f"{middle:.2f}" if low == high else f"{middle:.2f} ({low:.2f} to {high:.2f})"


def print_table(title: str, rows: Iterable[tuple[str, list[Result]]]) -> None:
    print(f"\n{title}\n")
    print_line(["Strategy", *COLUMNS])
    print_line(["---"] * (len(COLUMNS) + 1))
    for name, results in rows:
        print_line([name, *map(spread, zip(*map(figures, results), strict=True))])


def runs(spec: Spec) -> Iterator[tuple[str, list[Result]]]:
    for name in spec.strategies:
        yield name, [spec.tester.run(strategy) for strategy in spec.seeded(name).values()]


def example(name: str, data: Path, *overrides: str, seeds: range = SEEDS) -> Spec:
    return Spec(EXAMPLES / f"{name}.yaml", data=data, overrides=[f"strategies.rl.seeds={list(seeds)}", *overrides])


def paper(data: Path) -> None:
    for fee in (0, 0.001):
        spec = example("paper", data, f"broker.fee={fee}", "strategies.rl.train.fee=0", seeds=PAPER_SEEDS)
        results = dict(runs(spec))
        results["sharpe_ascent"] = [spec.tester.run(SharpeAscent(units=2, seed=seed)) for seed in SEEDS]
        print_table(f"The paper's set-up at a fee of {fee:.1%}; rl is trained without it", results.items())
        for other in ("hold", "momentum"):
            print(f"rl with {other}:", spread(run.returns.corr(results[other][0].returns) for run in results["rl"]))
        if not fee:
            print_other_ways(spec, results["rl"])


def print_other_ways(spec: Spec, results: list[Result]) -> None:
    """The same policies' Sharpe ratios, had they been traded by another reading of the paper."""
    candles, first, random = spec.feed.frame, spec.tester.first, np.random.default_rng(0)
    inputs = np.nan_to_num(features.measure(features.resolve(["paper"], {}), candles))[first:-1]
    moves = candles["close"].pct_change().to_numpy()[first + 1 :]

    def sharpe(result: Result, seen=inputs, held=2, dropout=False, sampled=False) -> float:
        (hidden,), (output,) = result.strategy.trained.network
        active = np.maximum((seen @ hidden[:, :18].T)[:, None] + hidden[:, 18:-1].T + hidden[:, -1], 0)
        active *= 2 * random.integers(0, 2, (len(seen), 1, len(hidden))) if dropout else 1
        logits = active @ output[:, :-1].T + output[:, -1]
        actions = (logits + random.gumbel(size=logits.shape) * sampled).argmax(axis=-1)
        returns = follow(np.clip(np.arange(5) + actions - 1, 0, 4), held) * moves
        return returns.mean() / returns.std() * np.sqrt(96 * 365)

    ways = {
        "as published": {},
        "dropout left on": {"dropout": True},
        "actions sampled": {"sampled": True},
        "starting from 0 coins": {"held": 0},
        "starting from 4 coins": {"held": 4},
        "inputs cut off at 3": {"seen": inputs.clip(-3, 3)},
        "z-scores by the sample deviation": {"seen": inputs * np.sqrt(95 / 96)},
    }
    print("By seed:", *(f"{result.stats['sharpe']:.2f}" for result in results))
    for name, way in ways.items():
        print_line([name, spread(sharpe(result, **way) for result in results)])


def after_fees(data: Path, binance: Path) -> None:
    spec = example("after-fees", data)
    results = dict(runs(spec))
    print_table("After fees, on the test period", results.items())
    if not binance.exists():
        print(f"\nThe table for 2024 is left out, as there is no {binance}; name one with --later")
    else:
        # The same policies, never retrained. The first 1,000 candles warm the indicators up.
        candles, settings = read_candles(binance), spec.settings | {"start": 1000, "end": None}
        later = {"hold": [backtest(spec.strategies["hold"], candles, **settings)]}
        later["rl"] = [replay(run, candles, settings) for run in results["rl"]]
        print_table("The same policies on Binance's BTC/USDT in 2024", later.items())


def replay(run: Result, candles: pd.DataFrame, settings: dict) -> Result:
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "policy.npz"
        path.write_bytes(run.strategy.artifacts()["policy.npz"])
        return backtest(Policy(load=path), candles, **settings)


def validation(data: Path) -> None:
    spec = example("after-fees", data, "split=2016-02-01", "end=2016-09-25")
    print_table("After fees, trained before 2016-02-01 and traded up to 2016-09-25", runs(spec))


if __name__ == "__main__":
    tables = {"paper": paper, "after-fees": lambda data: after_fees(data, arguments.later), "validation": validation}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tables", nargs="*", metavar="TABLE", help=", ".join(tables))
    parser.add_argument("--data", type=Path, default=BITFINEX)
    parser.add_argument("--later", type=Path, default=BINANCE)
    arguments = parser.parse_args()
    if unknown := set(arguments.tables) - set(tables):
        parser.error(f"no table {min(unknown)}")
    for name in arguments.tables or tables:
        tables[name](arguments.data)
