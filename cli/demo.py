"""`tapewalk demo`."""

from tapewalk.cli.options import AsJson, OutFolder
from tapewalk.errors import MissingExtraError

NOTE = (
    "These candles are synthetic: a random walk with a pattern planted for the learner to find. "
    "The figures say nothing about real markets."
)


def demo(out: OutFolder = None, as_json: AsJson = False) -> None:
    """Compare buy-and-hold, momentum and a learned policy on synthetic candles. It downloads nothing."""
    from tapewalk import reports, strategies
    from tapewalk.cli import output
    from tapewalk.data import synthetic_candles
    from tapewalk.research.backtest import Backtester

    if out is not None:
        reports.check_folder(out)
    candles = synthetic_candles(40_000, seed=1, autocorrelation=-0.04)
    tester = Backtester(candles, cash=1_000_000, start=0.7, fill="close", returns="per_unit")
    results = {
        "hold": tester.run(strategies.BuyAndHold(units=2)),
        "momentum": tester.run(strategies.Momentum(period=30, units=4)),
    }
    try:
        results["rl"] = tester.run(strategies.Policy(train={"episodes": 100_000, "seed": 0}))
    except MissingExtraError as error:
        output.notify([f"The third strategy is left out: {error}"])
    if as_json:
        output.print_json(reports.as_json(results) | {"notes": [NOTE]})
    else:
        print(NOTE)
        output.print_results(results)
    if out is not None:
        output.save_results(out, results, title="Tapewalk demo (synthetic candles)", notes=[NOTE], files={})
