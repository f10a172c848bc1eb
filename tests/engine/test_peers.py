"""On real candles we agree with pandas, backtesting.py and vectorbt, wherever their rules are ours."""

import backtesting
import numpy as np
import pandas as pd
import pytest
from pytest import approx

from tapewalk import Strategy, backtest, read_candles
from tapewalk.indicators import sma
from tapewalk.specs.spec import Spec
from tapewalk.strategies import Momentum

from support import BITFINEX, ROOT, shared

CASH, FEE = 1e6, 0.001
pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


@pytest.fixture(scope="module")
def candles():
    return read_candles(shared(BITFINEX))


def theirs(candles, decide):
    strategy = type("Theirs", (backtesting.Strategy,), {"init": lambda self: None, "next": decide})
    return backtesting.Backtest(candles.rename(columns=str.title), strategy, cash=CASH, commission=FEE).run()


def assert_same_trades(result, stats):
    ours, trades = result.trades[~result.trades.is_open], stats["_trades"]
    assert len(ours) == len(trades) > 100
    pairs = {"entry_index": "EntryBar", "exit_index": "ExitBar", "units": "Size", "entry_price": "EntryPrice"}
    for mine, other in (pairs | {"exit_price": "ExitPrice", "pnl": "PnL"}).items():
        np.testing.assert_allclose(ours[mine], trades[other], rtol=1e-9, atol=1e-9, err_msg=mine)
    assert result.equity.iloc[-1] == approx(stats["Equity Final [$]"], abs=1e-5)


def test_the_papers_baselines_are_a_few_lines_of_pandas(candles):
    spec = Spec(ROOT / "examples" / "paper.yaml", data=shared(BITFINEX))
    close = candles.close
    above = close > close.rolling(30).mean() + 1e-9
    for name, held, sharpe in (("hold", close * 0 + 2, 2.83), ("momentum", 4 * above, 2.36)):
        result = spec.tester.run(spec.strategies[name])
        expected = (held.shift() * close.pct_change())["2016-09-25":][1:]
        np.testing.assert_allclose(result.returns, expected, atol=1e-11)
        assert result.stats["sharpe"] == approx(sharpe, abs=0.02)


def test_momentum_equals_backtesting_py(candles):
    # Whole hundred-millionths make the comparison with the mean exact, ties included.
    ticks = (candles.close * 1e8).round().astype("int64").to_numpy()
    sums = np.convolve(ticks, np.ones(30, np.int64))[: len(ticks)]
    ties = 30 * ticks == sums
    above = np.where(ties, candles.close > sma(candles.close, 30), 30 * ticks > sums) & (np.arange(len(ticks)) >= 29)
    assert ties.sum() < 10

    def decide(self):
        if above[len(self.data) - 1] != bool(self.position):
            self.position.close() if self.position else self.buy(size=4)

    assert_same_trades(backtest(Momentum(30, 4), candles, cash=CASH, fee=FEE), theirs(candles, decide))


class Bracket(Strategy):
    side: int = 1

    def on_candle(self, market):
        if market.position == 0 and market.index % 7 == 3:
            loss, gain = market.close[-1] * (1 - 0.0203 * self.side), market.close[-1] * (1 + 0.0407 * self.side)
            if self.side > 0:
                market.buy(4, stop_loss=loss, take_profit=gain)
            else:
                market.sell(4, stop_loss=loss, take_profit=gain)


@pytest.mark.parametrize("side", [1, -1])
def test_brackets_equal_backtesting_py(side):
    candles = read_candles(shared("data/binance_btcusdt_15m_2024.csv.gz"))

    def decide(self):
        if not self.position and (len(self.data) - 1) % 7 == 3:
            close = self.data.Close[-1]
            (self.buy if side > 0 else self.sell)(
                size=4, sl=close * (1 - 0.0203 * side), tp=close * (1 + 0.0407 * side)
            )

    assert_same_trades(backtest(Bracket(side), candles, cash=CASH, fee=FEE), theirs(candles, decide))


class Limits(Strategy):
    def on_candle(self, market):
        if market.index > 0:
            if market.position == 0:
                market.buy(4, limit=market.close[-1] * 0.99713, expires=1)
            else:
                market.sell(4, limit=market.close[-1] * 1.00317, expires=1)


def test_limit_orders_equal_backtesting_py(candles):
    def decide(self):
        for order in self.orders:
            order.cancel()
        if self.position:
            self.sell(size=4, limit=self.data.Close[-1] * 1.00317)
        else:
            self.buy(size=4, limit=self.data.Close[-1] * 0.99713)

    assert_same_trades(backtest(Limits(), candles, cash=CASH, fee=FEE, limit_fill="touch"), theirs(candles, decide))


class Rebalances(Strategy):
    by_weight: bool = True

    def on_candle(self, market):
        if market.index % 21 == 0:
            for asset in market.assets:
                if self.by_weight:
                    asset.target_weight(1 / len(market.assets))
                else:
                    asset.target(0.9 * CASH / len(market.assets) / asset.close[-1])


@pytest.mark.parametrize(("by_weight", "fee"), [(True, 0), (False, FEE)])
def test_a_portfolio_equals_vectorbt(by_weight, fee):
    """vectorbt sizes weights before costs, so with a fee the comparison is in units."""
    import vectorbt

    assets = {name: read_candles(shared(f"data/stocks/{name}.csv")) for name in ("AAPL", "BA", "JPM", "KO", "XOM")}
    opens, closes = (
        pd.DataFrame({name: frame[field] for name, frame in assets.items()}) for field in ("open", "close")
    )
    size = np.full(closes.shape, np.nan)
    size[1::21] = 0.2 if by_weight else (0.18 * CASH / closes).to_numpy()[:-1:21]
    options = {"size_type": "targetpercent" if by_weight else "targetamount", "price": opens, "val_price": opens}
    options |= {"group_by": True, "cash_sharing": True, "call_seq": "auto", "init_cash": CASH, "fees": fee}
    portfolio = vectorbt.Portfolio.from_orders(closes, size, **options)
    result = backtest(Rebalances(by_weight), assets, cash=CASH, fee=fee)
    np.testing.assert_allclose(result.equity, portfolio.value(), rtol=1e-9)
    np.testing.assert_allclose(result.position, portfolio.assets(), rtol=1e-7)
