"""`tapewalk new` and `tapewalk schema`: a start for a strategy of one's own."""

import importlib.util
import json
import keyword
import re
from pathlib import Path
from typing import Annotated

import typer

from tapewalk.errors import SettingError

_STRATEGY = '''\
import pandas as pd

from tapewalk import Market, Strategy
from tapewalk.indicators import sma


class {title}(Strategy):
    """Hold a share of equity while the close is above its average."""

    period: int = 30  # annotated attributes are parameters
    weight: float = 1

    def prepare(self, candles: pd.DataFrame) -> None:
        self.average = sma(candles.close, self.period)

    def on_candle(self, market: Market) -> None:
        # [-1] is now, [-2] the candle before, [-20:] a window.
        market.target_weight(self.weight if market.close[-1] > self.average[-1] else 0)
'''
_SPEC = """\
version: 1
data: {{path: {module}_synthetic.csv}}  # a random walk; name a file of real candles here
broker: {{cash: 100000, fee: 0.001}}
strategies:
  hold: {{use: buy_and_hold}}
  {module}: {{use: {module}.py:{title}, period: 30}}
"""
_TEST = """\
from hypothesis import given, settings
from {module} import {title}

from tapewalk import backtest, testing

STRATEGY = {title}(period=3)  # a short period, so that it trades on a few candles


def test_it_buys_at_the_open_after_a_close_above_the_average() -> None:
    candles = testing.candle_table(100, 100, "100/103/100/103", "104/105/103/105")
    assert backtest(STRATEGY, candles).fills.price.tolist() == [104]


@settings(deadline=None, derandomize=True, max_examples=20)
@given(candles=testing.candles(min_size=10, max_size=60))
def test_it_is_sound_on_any_candles(candles):  # type: ignore[no-untyped-def]
    testing.assert_position_within(backtest(STRATEGY, candles), lowest=0)
    testing.assert_no_lookahead(STRATEGY, candles)
    testing.assert_deterministic(STRATEGY, candles)
    testing.assert_compiled_equals_plain(STRATEGY, candles)
"""


def new(name: Annotated[str, typer.Argument(metavar="NAME", help="Such as breakout or MeanReversion.")]) -> None:
    """Write a strategy, its spec, its property test and synthetic candles into this folder."""
    words = re.sub(r"(?<=[a-z0-9])(?=[A-Z])|[-\s]+", "_", name.removesuffix(".py")).lower()
    module, title = words, words.title().replace("_", "")
    if not (module.isidentifier() and module.isascii() and title.isidentifier()) or any(
        map(keyword.iskeyword, (module, title))
    ):
        raise SettingError(f"{name!r} cannot name a Python file and class; use letters, digits and underscores")
    texts = {f"{module}.py": _STRATEGY, f"{module}.yaml": _SPEC, f"test_{module}.py": _TEST}
    candles = Path(f"{module}_synthetic.csv")
    if taken := [file for file in (*texts, candles.name) if Path(file).exists()]:
        raise SettingError(f"{', '.join(taken)} would be overwritten; choose another name")
    if importlib.util.find_spec(module) or module in ("strategy", "market", "hold"):
        raise SettingError(f"the name {module} is taken; choose another, such as my_{module}")

    from tapewalk.data import synthetic_candles

    synthetic_candles(5000, interval="1h", price=1000).round(2).to_csv(candles, index_label="time")
    for file, text in texts.items():
        Path(file).write_text(text.format(module=module, title=title), encoding="utf-8")
    print(f"Wrote {', '.join(texts)} and {candles}. Now try:\n  tapewalk run {module}.yaml\n  pytest test_{module}.py")


def schema() -> None:
    """Print the JSON Schema of specs, for editors."""
    from tapewalk.specs.spec import SpecModel

    found = SpecModel.model_json_schema()
    found["properties"]["data"]["anyOf"].append({"type": "string"})  # short for {path: ...}
    print(json.dumps(found, indent=1))
