"""The workloads in other backtesters, from a DataFrame in to statistics out. Each returns its final equity."""

import contextlib
import io
import os

os.environ["RAPTORBT_NO_VERSION_CHECK"] = "1"  # or raptorbt calls out to the network

import backtesting
import numba
import numpy as np
import pandas as pd
import raptorbt
import talib
import vectorbt as vbt
from vectorbt.portfolio import nb as events
from workloads import CASH, FEE, rising


def _arrays(candles):
    return [candles.index.as_unit("ns").asi8, *(candles[name].to_numpy() for name in candles.columns[:5])]


def _next(signal):
    return np.concatenate(([signal[0] * 0], signal[:-1])).astype(signal.dtype)


def _raptor_config():
    config = raptorbt.BacktestConfig(initial_capital=CASH, fees=FEE, fill_timing="next_bar_open", money_decimals=6)
    return config.with_close_open_at_end(False)


def _raptor_signals(candles, entries, exits, instrument):
    """It sizes by share of capital, so this asks for about six units in lots of four."""
    shares = 6 / CASH * candles["close"].to_numpy()
    result = raptorbt.run_single_backtest(
        *_arrays(candles), entries, exits, config=_raptor_config(), position_sizes=shares, instrument_config=instrument
    )
    return result.metrics.sharpe_ratio, result.metrics.end_value


def _above(candles):
    close = candles["close"].to_numpy()
    return close > talib.SMA(close, 30) + 1e-5


def _crossings(candles):
    close = candles["close"].to_numpy()
    return rising(talib.SMA(close, 10), talib.SMA(close, 30))


def raptor_momentum(candles):
    above = _above(candles)
    return _raptor_signals(candles, above, ~above, raptorbt.InstrumentConfig(lot_size=4))[1]


class _RaptorMomentum(raptorbt.Strategy):
    def on_start(self, ctx):
        self.closes, self.average = ctx.close.tolist(), talib.SMA(ctx.close, 30).tolist()
        self.long = False

    def on_bar(self, ctx):
        close = self.closes[ctx.idx]
        if (close > self.average[ctx.idx] + 1e-5) != self.long:
            self.long = not self.long
            self.enter(size_frac=6 * close / CASH) if self.long else self.close_position()


def raptor_class_momentum(candles):
    instrument = raptorbt.InstrumentConfig(lot_size=4)
    result = raptorbt.run_strategy_backtest(
        _RaptorMomentum, *_arrays(candles), config=_raptor_config(), instrument_config=instrument, bar_stamp="close"
    )
    return result.metrics.end_value


def _judged(portfolio):
    portfolio.sharpe_ratio(), portfolio.max_drawdown()
    return portfolio.final_value()


def _naive(candles):
    """vectorbt is many times slower on times with a zone."""
    return candles.tz_localize(None)


def _vectorbt_signals(candles, entries, **options):
    candles = _naive(candles)
    prices = {name: candles[name] for name in ("open", "high", "low")}
    return _judged(
        vbt.Portfolio.from_signals(
            candles["close"],
            _next(entries),
            price=candles["open"],
            init_cash=CASH,
            fees=FEE,
            freq="15min",
            **prices,
            **options,
        )
    )


def vectorbt_momentum(candles):
    above = _above(candles)
    return _vectorbt_signals(candles, above, exits=_next(~above), size=4)


def vectorbt_bracket(candles):
    return _vectorbt_signals(
        candles, _crossings(candles), size=4, sl_stop=0.02, tp_stop=0.04, stop_entry_price="fillprice"
    )


def vectorbt_reversion(candles):
    strength = talib.RSI(candles["close"].to_numpy(), 14)
    side = pd.Series(np.where(strength < 30, 0.5, np.where(strength > 70, -0.5, np.nan))).ffill()
    size = side.where(side != side.shift()).shift().to_numpy()
    return _vectorbt_weights(candles["close"], candles["open"], size)


def _vectorbt_weights(close, price, size, **options):
    close, price = _naive(close), _naive(price)
    options |= {"size_type": "targetpercent", "init_cash": CASH, "fees": FEE, "freq": "15min"}
    return _judged(vbt.Portfolio.from_orders(close, size, price=price, val_price=price, **options))


def vectorbt_rebalance(assets, every):
    close, price = (pd.DataFrame({name: frame[field] for name, frame in assets.items()}) for field in ("close", "open"))
    size = np.full(close.shape, np.nan)
    size[1::every] = 1 / len(assets)
    return _vectorbt_weights(close, price, size, group_by=True, cash_sharing=True, call_seq="auto")


@numba.njit
def _momentum_order(c, opens, average):
    wanted = 4.0 if c.i > 0 and c.close[c.i - 1, 0] > average[c.i - 1] + 1e-5 else 0.0
    if wanted == c.position_now:
        return events.order_nothing_nb()
    return events.order_nb(size=wanted - c.position_now, price=opens[c.i], fees=FEE)


@numba.njit
def _bracket_order(c, opens, highs, lows, crossings, entry):
    if c.position_now == 0:
        if c.i == 0 or not crossings[c.i - 1]:
            return events.order_nothing_nb()
        entry[0] = opens[c.i]
        return events.order_nb(size=4.0, price=opens[c.i], fees=FEE)
    if lows[c.i] <= entry[0] * 0.98:
        return events.order_nb(size=-4.0, price=min(opens[c.i], entry[0] * 0.98), fees=FEE)
    if highs[c.i] > entry[0] * 1.04:
        return events.order_nb(size=-4.0, price=max(opens[c.i], entry[0] * 1.04), fees=FEE)
    return events.order_nothing_nb()


def _vectorbt_events(candles, decide, *arrays):
    return _judged(
        vbt.Portfolio.from_order_func(_naive(candles["close"]), decide, *arrays, init_cash=CASH, freq="15min")
    )


def vectorbt_events_momentum(candles):
    return _vectorbt_events(
        candles, _momentum_order, candles["open"].to_numpy(), talib.SMA(candles["close"].to_numpy(), 30)
    )


def vectorbt_events_bracket(candles):
    return _vectorbt_events(candles, _bracket_order, *_arrays(candles)[1:4], _crossings(candles), np.zeros(1))


class _Ladder(backtesting.Strategy):
    def init(self):
        pass

    def next(self):
        self.buy(size=1, limit=self.data.Close[-1] * 0.9)


def backtesting_ladder(candles):
    test = backtesting.Backtest(candles.rename(columns=str.title), _Ladder, cash=CASH, commission=FEE)
    with contextlib.redirect_stderr(io.StringIO()):  # its progress bar
        return test.run()["Equity Final [$]"]
