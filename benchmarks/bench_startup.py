"""Fresh processes: a user's script and the command line, with an empty cache and with a full one."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

from harness import SHARED, Row, best, timed
from workloads import label, random_walk

READ = """
import pandas as pd
candles = pd.read_parquet("candles.parquet")
"""
STRATEGY = """
from tapewalk import Strategy, backtest
from tapewalk.indicators import sma

class Mine(Strategy):
    def prepare(self, candles):
        self.average = sma(candles.close, 30)

    def on_candle(self, market):
        market.target(4 if market.close[-1] > self.average[-1] else 0)

class WithExits(Mine):
    def on_candle(self, market):
        if market.position == 0 and market.close[-1] > self.average[-1]:
            market.buy(4, stop_loss_pct=0.02, take_profit_pct=0.04)
"""
OURS = STRATEGY + READ + 'print(backtest({}(), candles, cash=1e9, fee=0.001).stats["sharpe"])'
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
SPY = SHARED / "data/stocks/SPY.csv"
OURS_ON_SPY = f"""{STRATEGY}
from tapewalk import read_candles
print(backtest(WithExits(), read_candles({str(SPY)!r}), fee=0.001))
"""
BACKTESTING_ON_SPY = f"""
import pandas as pd
from backtesting import Backtest, Strategy

class WithExits(Strategy):
    def init(self):
        self.average = self.I(lambda: self.data.Close.s.rolling(30).mean())

    def next(self):
        if not self.position and (close := self.data.Close[-1]) > self.average[-1]:
            self.buy(size=4, sl=0.98 * close, tp=1.04 * close)

print(Backtest(pd.read_csv({str(SPY)!r}, index_col=0, parse_dates=True), WithExits, cash=1e5, commission=0.001).run())
"""
SPEC = "data: candles.parquet\nbroker: {cash: 1e9, fee: 0.001}\nstrategies: {mine: {use: 'strategy.py:Mine'}}"
KINDS = {"Mine": "targets", "WithExits": "orders with exits"}
PEER = "vectorbt, from_order_func"


def python(folder, *arguments, cache="cache"):
    environment = os.environ | {"TAPEWALK_CACHE": str(folder / cache), "NUMBA_CACHE_DIR": str(folder / cache / "numba")}
    subprocess.run([sys.executable, *arguments], cwd=folder, env=environment, check=True, capture_output=True)


def with_empty_cache(run, name):
    return min(timed(partial(run, cache=f"{name}{turn}")) for turn in range(2))


def first_on_spy(folder):
    """Each of ours has an empty cache."""
    ours, theirs = partial(python, folder, "-c", OURS_ON_SPY), partial(python, folder, "-c", BACKTESTING_ON_SPY)
    pairs = [(timed(partial(ours, cache=f"spy{turn}")), timed(theirs)) for turn in range(8)]
    seconds, their_seconds = map(min, zip(*pairs, strict=True))
    return Row(
        "First after installing: a CSV file, exits, the table", "SPY", seconds, "backtesting.py", their_seconds, 1
    )


def rows():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        scripts = {f"{kind}.py": OURS.format(kind) for kind in KINDS}
        for file, text in (scripts | {"theirs.py": THEIRS, "strategy.py": STRATEGY, "spec.yaml": SPEC}).items():
            (folder / file).write_text(text)
        theirs, command = (
            partial(python, folder, "theirs.py"),
            partial(python, folder, "-m", "tapewalk", "run", "spec.yaml"),
        )
        python(folder, "-c", "import vectorbt, tapewalk.specs.spec")  # writes Python's own bytecode, as pip would
        random_walk(10_000).to_parquet(folder / "candles.parquet")

        if SPY.exists():
            yield first_on_spy(folder)
        their_times = with_empty_cache(theirs, "theirs"), best(theirs)
        for kind, words in KINDS.items():
            ours = partial(python, folder, f"{kind}.py")
            yield Row(f"First after installing, {words}", "10k", with_empty_cache(ours, kind), PEER, their_times[0], 3)
            ours()
            yield Row(f"Fresh process, {words}", "10k", best(ours, 5), PEER, their_times[1], 5)
        random_walk(100_000).to_parquet(folder / "candles.parquet")
        ours = partial(python, folder, "WithExits.py")
        yield Row("First large run, orders with exits", "100k", with_empty_cache(ours, "large"), PEER, their_times[0])
        ours()
        yield Row("Fresh process, orders with exits", "100k", best(ours), PEER, their_times[1])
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
