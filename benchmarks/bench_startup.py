"""Fresh processes: a user's script and the command line, with an empty cache and with a full one."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import Row, best, timed
from workloads import label, random_walk

READ = """
import pandas as pd
candles = pd.read_parquet("candles.parquet")
"""
STRATEGY = """
from tapewalk import Strategy
from tapewalk.indicators import sma

class Mine(Strategy):
    def prepare(self, candles):
        self.average = sma(candles.close, 30)

    def on_candle(self, market):
        market.target(4 if market.close[-1] > self.average[-1] else 0)
"""
OURS = (
    STRATEGY
    + READ
    + """
from tapewalk import backtest
print(backtest(Mine(), candles, cash=1e9, fee=0.001).stats["sharpe"])
"""
)
THEIRS = (
    READ
    + """
import numba
import vectorbt as vbt
from vectorbt.portfolio import nb

@numba.njit
def decide(c, opens, average):
    wanted = 4.0 if c.i > 0 and c.close[c.i - 1, 0] > average[c.i - 1] else 0.0
    if wanted == c.position_now:
        return nb.order_nothing_nb()
    return nb.order_nb(size=wanted - c.position_now, price=opens[c.i], fees=0.001)

close = candles.close.tz_localize(None)
arrays = candles.open.to_numpy(), close.rolling(30).mean().to_numpy()
print(vbt.Portfolio.from_order_func(close, decide, *arrays, init_cash=1e9, freq="15min").sharpe_ratio())
"""
)
SPEC = "data: candles.parquet\nbroker: {cash: 1e9, fee: 0.001}\nstrategies: {mine: {use: 'mine.py:Mine'}}"
PEER = "vectorbt, from_order_func"


def python(folder, *arguments, cache="cache"):
    environment = os.environ | {"TAPEWALK_CACHE": str(folder / cache), "NUMBA_CACHE_DIR": str(folder / cache / "numba")}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        for file, text in {"ours.py": OURS, "theirs.py": THEIRS, "mine.py": STRATEGY, "spec.yaml": SPEC}.items():
            (folder / file).write_text(text)
        ours, theirs = partial(python, folder, "ours.py"), partial(python, folder, "theirs.py")
        command = partial(python, folder, "-m", "tapewalk", "run", "spec.yaml")
        python(folder, "-c", "import vectorbt, tapewalk.research.spec")  # writes Python's own bytecode, as pip would

        random_walk(10_000).to_parquet(folder / "candles.parquet")
        cold = [min(timed(partial(run, cache=f"cold{turn}")) for turn in range(2)) for run in (ours, theirs)]
        yield Row("Fresh process, first after installing", "10k", cold[0], PEER, cold[1], 3)
        ours(), theirs()
        yield Row("Fresh process", "10k", best(ours, 5), PEER, best(theirs), 5)
        for count in (10_000, 1_000_000):
            random_walk(count).to_parquet(folder / "candles.parquet")
            first = timed(command)
            yield Row(
                "`tapewalk run`, whole table", label(count), best(command), PEER, best(theirs), first_seconds=first
            )
        show_help = partial(python, folder, "-m", "tapewalk", "--help")
        yield Row(
            "`tapewalk --help`",
            "",
            best(show_help),
            "`import pandas`",
            best(partial(python, folder, "-c", "import pandas")),
        )
