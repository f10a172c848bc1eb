"""`tapewalk demo`."""

import importlib.util
from pathlib import Path

from tapewalk.cli.options import AsJson, OutFolder
from tapewalk.errors import MissingExtraError

NOTE = "These candles are synthetic: a random walk with a pattern planted in it. They say nothing about real markets."


def demo(out: OutFolder = None, as_json: AsJson = False) -> None:
    """Compare buy-and-hold, momentum and a learned policy on synthetic candles. It downloads nothing."""
    from tapewalk.cli import output
    from tapewalk.cli.compare import compare
    from tapewalk.data import synthetic_candles
    from tapewalk.engine.feed import Feed
    from tapewalk.specs.spec import Spec

    candles = synthetic_candles(40_000, seed=1, autocorrelation=-0.04).round(2)
    candles.attrs["name"] = "A synthetic coin"
    spec = Spec(Path(__file__).with_name("demo.yaml"), data=(out or Path()) / "candles.csv")
    spec.feed = Feed.of(candles)
    if not importlib.util.find_spec("tensorflow"):
        del spec.strategies["rl"], spec.model.strategies["rl"]
        output.notify(str(MissingExtraError("The third strategy, a learned policy,", "rl")))
    compare(spec, out, as_json, [NOTE], {"candles.csv": candles.to_csv(index_label="time")} if out else {})
