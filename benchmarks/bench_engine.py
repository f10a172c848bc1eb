"""Single runs, from a DataFrame in to statistics out, with every default check on."""

import math
import warnings
from dataclasses import replace
from functools import partial

import peers
import workloads
from harness import BITFINEX, SHARED, Row, best, compare
from workloads import CASH, FEE, Bracket, Ladder, Momentum, Rebalance, Reversion, label, random_walk

from tapewalk import backtest, read_candles
from tapewalk.reports import MAIN_FIGURES

SIGNALS = {
    Momentum: {"raptorbt, signals": peers.raptor_momentum, "vectorbt, signals": peers.vectorbt_momentum},
    Bracket: {"vectorbt, signals": peers.vectorbt_bracket},  # raptorbt's signals do not enter again after a stop
    Reversion: {"vectorbt, from_orders": peers.vectorbt_reversion},
}
EVENTS = {
    Momentum: {
        "vectorbt, from_order_func": peers.vectorbt_events_momentum,
        "raptorbt, class": peers.raptor_class_momentum,
    },
    Bracket: {"vectorbt, from_order_func": peers.vectorbt_events_bracket},
}
REAL = {"bitcoin": BITFINEX, "EUR/USD": SHARED / "data/oanda_eurusd_1h_bid_2007_2018.csv.gz"}
SPELLINGS = {
    "Momentum by `buy` and `sell`": workloads.OrderingMomentum,
    "Momentum, checked by reruns": workloads.OpaqueMomentum,
    "Momentum as a signal, checked by reruns": workloads.SignalMomentum,
    "Momentum from a window in the hook": workloads.WindowMomentum,
}


def run(strategy, candles, **settings):
    result = backtest(strategy, candles, cash=CASH, fee=FEE, **settings)
    for name in MAIN_FIGURES:
        result.stats[name]
    return result.equity_values[-1]


def on(candles, functions):
    return {name: partial(function, candles) for name, function in functions.items()}


def check_same_work():
    candles = random_walk(10_000)
    others = on(candles, SIGNALS[Momentum] | EVENTS[Momentum])
    others |= {name: partial(run, kind(), candles) for name, kind in SPELLINGS.items()}
    for name, other in others.items():
        if not math.isclose(other() - CASH, run(Momentum(), candles) - CASH, rel_tol=1e-4):
            raise AssertionError(f"{name} does not do the same work")


def single_runs():
    for count in (10_000, 100_000, 1_000_000):
        candles, size, target = random_walk(count), label(count), 2 if count == 10_000 else 5
        for kind in (Momentum, Bracket):
            ours = partial(run, kind(), candles)
            headline = 10 if count == 1_000_000 or (kind, count) == (Momentum, 100_000) else target
            yield compare(kind.__name__, size, ours, on(candles, SIGNALS[kind]), headline)
            if count > 10_000:
                yield compare(f"{kind.__name__}, event-driven peers", size, ours, on(candles, EVENTS[kind]), 25)
        for work, kind in SPELLINGS.items():
            own_target = None if kind is workloads.WindowMomentum else target  # it adds up 30 times as much
            yield compare(work, size, partial(run, kind(), candles), on(candles, SIGNALS[Momentum]), own_target)
        classes = on(candles, {"raptorbt, class": peers.raptor_class_momentum})
        yield compare("Momentum as plain Python", size, partial(run, Momentum(), candles, compiled=False), classes, 2)


def real_candles():
    for name, file in REAL.items():
        if file.exists():
            candles = read_candles(file).fillna(1.0)
            for kind, functions in SIGNALS.items():
                yield compare(
                    f"{kind.__name__}, real {name}",
                    label(len(candles)),
                    partial(run, kind(), candles),
                    on(candles, functions),
                )


def growth(work: str, strategy, count: int, make=random_walk) -> Row:
    """Beside ten of our own runs of a tenth the size: a ratio near 1 is linear."""
    small, large = make(count // 10), make(count)
    row = compare(
        work, label(count), partial(run, strategy, large), {"10 runs of a tenth": partial(run, strategy, small)}
    )
    return replace(row, peer_seconds=10 * best(partial(run, strategy, small)))


def rows():
    warnings.simplefilter("ignore")
    yield from single_runs()
    check_same_work()
    yield from real_candles()
    yield growth("Momentum (the input is 480 MB)", Momentum(), 10_000_000)
    candles = random_walk(2000)
    ladders = {"backtesting.py": partial(peers.backtesting_ladder, candles)}
    yield compare("A resting order on every candle", "2k", partial(run, Ladder(), candles), ladders)
    yield growth("A resting order on every candle", Ladder(), 1_000_000)
    for count, length, every in ((20, 1000, 20), (500, 5000, 20), (500, 5000, 1)):
        assets = {f"S{number:03}": random_walk(length, number) for number in range(count)}
        theirs = {"vectorbt, from_orders": partial(peers.vectorbt_rebalance, assets, every)}
        work = f"Rebalance every {every} candles" if every > 1 else "Rebalance every candle"
        yield compare(
            work,
            f"{count} x {label(length)}",
            partial(run, Rebalance(every), assets),
            theirs,
            2 if count == 500 else None,
        )
